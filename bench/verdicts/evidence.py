"""What each attack shows about one defense, over all seeds."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from statistics import NormalDist

import numpy as np
import pandas as pd

from bench import metrics
from bench.api import Array
from bench.metrics.intervals import auc_spread
from bench.results.run import GROUP_PREFIX
from bench.results.section import Section
from bench.verdicts.family import LEVELS, Finding, family, ranked

FPR = 0.01


@dataclass(frozen=True)
class Interval:
    value: float = math.nan
    low: float = math.nan
    high: float = math.nan

    def mirrored(self) -> "Interval":
        """An AUC, read the way up that puts it above a half."""
        return Interval(1 - self.value, 1 - self.high, 1 - self.low) if self.value < 0.5 else self


@dataclass(frozen=True)
class Group:
    attack: str
    name: str
    members: int
    non_members: int
    auc: Interval
    beats_chance: bool


@dataclass(frozen=True, eq=False)
class Evidence:
    attack: str
    auc: Interval
    """Mirrored: an attack that is reliably wrong tells as much as one that is right."""
    tpr: Interval
    """At 1% FPR."""
    inverted: bool
    """Whether low scores have proved to mean member."""
    constant: bool
    epsilon_lower: float
    found: Sequence[Finding]
    """Its tests that beat chance."""
    groups: Sequence[Group] = ()
    explained: bool = field(default=False)
    """Whether the sides differ as much without the model."""

    @property
    def leaks(self) -> bool:
        return bool(self.found) and not self.explained

    @property
    def leaks_in_auc(self) -> bool:
        return self.leaks and any(each.kind == "auc" for each in self.found)


def highest_auc(evidence: Iterable[Evidence]) -> Evidence | None:
    """Chance on a small subset cannot displace a leak."""
    usable = (each for each in evidence if not each.constant)
    return max(usable, key=lambda each: (each.leaks_in_auc, each.auc.value), default=None)


def weigh(section: Section, defense: str, attacks: Sequence[str]) -> dict[str, Evidence]:
    """For each of these attacks that gave scores. They share one chance in twenty of a false alarm."""
    row = section.cells(defense)
    row = row[(row["status"] == "ok") & row["attack"].isin(attacks)]
    cells = {str(attack): found for attack, found in row.groupby("attack", sort=False)}
    scores = {attack: section.scores(defense, attack) for attack in cells}
    # In merged runs, some cells may have kept their scores and others not.
    scores = {name: found for name, found in scores.items() if found["seed"].nunique() == len(cells[name])}
    findings, groups = _from_scores(section, scores) if scores else ([], [])
    for attack in cells.keys() - scores.keys():
        findings += _from_figures(attack, cells[attack], len(cells) * (1 + bool(scores)), section.sides_given)
    return {
        attack: _evidence(
            found,
            scores.get(attack),
            [each for each in findings if each.attack == attack and each.beats_chance],
            [group for group in groups if group.attack == attack],
            section.sides_given,
        )
        for attack, found in cells.items()
    }


def _evidence(
    cells: pd.DataFrame,
    scores: pd.DataFrame | None,
    found: list[Finding],
    groups: list[Group],
    same_records: bool,
) -> Evidence:
    inverted = _is_inverted(found)
    if scores is None:
        tprs = _stored_tprs(cells)
    else:
        tprs = np.array([_tpr(part, inverted) for _, part in scores.groupby("seed")])
    return Evidence(
        str(cells["attack"].iloc[0]),
        _mean(cells[["auc", "auc_low", "auc_high"]].to_numpy(float), same_records).mirrored(),
        _mean(tprs, same_records),
        inverted,
        bool((cells["advantage"] == 0).all()) if scores is None else _is_constant(scores),
        float(cells["epsilon_lower"].mean()) if found else 0.0,
        found,
        groups,
    )


def _is_constant(scores: pd.DataFrame) -> bool:
    seeds = scores.groupby("seed")["score"]
    return bool((seeds.min() == seeds.max()).all())


def _is_inverted(found: list[Finding]) -> bool:
    """The end that holds the members, failing that the whole order, and failing that a group."""
    ends = [each for each in found if each.kind == "end" and each.z > 0]
    if ends:
        return max(ends, key=lambda each: each.z).where == "bottom"
    ordered = sorted(
        (each for each in found if each.kind != "end"), key=lambda e: (e.kind != "auc", -abs(e.z))
    )
    return bool(ordered) and ordered[0].z < 0


def _tpr(scores: pd.DataFrame, inverted: bool) -> tuple[float, float, float]:
    member = scores["member"].to_numpy()
    if FPR * (~member).sum() < 1:
        return math.nan, math.nan, math.nan
    roc = metrics.Roc.of(scores["score"].to_numpy() * (-1 if inverted else 1), member)
    return roc.reachable(FPR), *metrics.tpr_interval(roc, FPR, split_ties=True)


def _stored_tprs(cells: pd.DataFrame) -> Array:
    """Where ties kept the stored figure short of 1% FPR, only the advantage bounds what a coin adds."""
    columns = ["tpr_at_1pct_fpr", "tpr_low_1pct", "tpr_high_1pct", "fpr_reached_1pct", "advantage"]
    tpr, low, high, reached, advantage = cells.reindex(columns=columns).to_numpy(float).T
    tied = reached <= FPR - 1 / _non_members(cells) + 1e-9
    return np.column_stack([tpr, low, np.where(tied, np.clip(FPR + advantage, high, 1), high)])


def _non_members(cells: pd.DataFrame) -> float:
    """The sides are equal unless a run says otherwise."""
    counts = cells.reindex(columns=["non_members"])["non_members"].fillna(cells["members"])
    return float(counts.min())


def _mean(intervals: Array, same_records: bool) -> Interval:
    """Over seeds. It narrows only where each seed draws membership anew."""
    value, reach = intervals[:, 0].mean(), np.abs(intervals[:, 1:] - intervals[:, :1])
    below, above = (reach.sum(axis=0) if same_records else np.linalg.norm(reach, axis=0)) / len(intervals)
    return Interval(float(value), float(value - below), float(value + above))


def _from_scores(section: Section, scores: dict[str, pd.DataFrame]) -> tuple[list[Finding], list[Group]]:
    """Seeds are pooled by each record's rank within its seed."""
    records = pd.concat(scores.values())[["seed", "record", "member"]]
    # A record whose side is given is the same trial in every seed.
    records = records.drop_duplicates("record" if section.sides_given else ["seed", "record"])
    index, member = pd.MultiIndex.from_frame(records[["seed", "record"]]), records["member"].to_numpy()
    ranks = {}
    for attack, found in scores.items():
        rank = found.groupby("seed")["score"].transform(lambda score: ranked(score.to_numpy()))
        rank.index = pd.MultiIndex.from_frame(found[["seed", "record"]])
        if (rank := rank.reindex(index)).notna().any():
            ranks[attack] = rank.to_numpy(float)
    groups = _groups(section.rows.reindex(index))
    findings = family(ranks, member, groups)
    beyond = {(each.attack, each.where) for each in findings if each.kind == "group" and each.beats_chance}
    return findings, [
        _group(attack, name, rank[rows], member[rows], (attack, name) in beyond)
        for attack, rank in ranks.items()
        for name, rows in groups.items()
    ]


def _groups(rows: pd.DataFrame) -> dict[str, Array]:
    names = {"label": "class"} | {
        n: n.removeprefix(GROUP_PREFIX) for n in rows.columns if n.startswith(GROUP_PREFIX)
    }
    return {
        f"{name}={value}": np.asarray(positions)
        for column, name in names.items()
        if column in rows
        for value, positions in rows.groupby(column).indices.items()
    }


def _group(attack: str, name: str, rank: Array, member: Array, beats_chance: bool) -> Group:
    rank, member = rank[~np.isnan(rank)], member[~np.isnan(rank)]
    auc = Interval()
    if member.any() and not member.all():
        auc = Interval(metrics.Roc.of(rank, member).auc, *metrics.auc_interval(rank, member))
    return Group(attack, name, int(member.sum()), int((~member).sum()), auc, beats_chance)


def _from_figures(attack: str, cells: pd.DataFrame, attacks: int, same_records: bool) -> Iterator[Finding]:
    """Without scores there is nothing to permute, so each attack gets an equal share of each level."""

    def finding(kind: str, where: str, z: float, sides: int) -> Finding:
        return Finding(
            attack, kind, where, z, abs(z) > NormalDist().inv_cdf(1 - LEVELS[kind] / sides / attacks)
        )

    each, seeds = float(cells["members"].min()), 1 if same_records else len(cells)
    others = _non_members(cells)
    spread = auc_spread(each, others, seeds)
    yield finding("auc", "", (float(cells["auc"].mean()) - 0.5) / spread, 2)
    if cells["tpr_at_1pct_fpr"].notna().all():
        # Square roots steady the variance of small counts.
        tpr, fpr = (math.asin(math.sqrt(rate)) for rate in (cells["tpr_at_1pct_fpr"].mean(), FPR))
        where = "bottom" if cells["inverted"].mean() > 0.5 else "top"
        yield finding("end", where, max(0, 2 * (tpr - fpr) / math.sqrt((1 / each + 1 / others) / seeds)), 1)
    # The bound on ε is a stricter test than its own level, and the only one here that sees sure non-members.
    yield Finding(attack, "end", "bottom", 0, bool((cells["epsilon_lower"] > 0).mean() > 0.5))
