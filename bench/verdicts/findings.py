"""A run's verdicts, as objects and as the rows of its files."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bench.api import InputError
from bench.results.run import Run
from bench.results.section import Section
from bench.verdicts.evidence import Evidence, highest_auc
from bench.verdicts.verdict import INCONCLUSIVE, LEAKS, LEARNED_NOTHING, NO_LEAK_FOUND, Verdict, decide

PASSED, EXCEEDED, UNDECIDED = 0, 3, 4
_GROUP_COLUMNS = [
    "dataset",
    "defense",
    "attack",
    "group",
    "members",
    "non_members",
    "auc",
    "auc_low",
    "auc_high",
]
_RECORD_COLUMNS = ["dataset", "defense", "seed", "record", "id", "label", "attack", "score", "fpr"]


class TradeOff(NamedTuple):
    auc: float
    accuracy: float


class Judged(Section):
    """A section with its verdicts."""

    @cached_property
    def verdicts(self) -> dict[str, Verdict]:
        return {defense: decide(self, defense, self.query_attacks) for defense in self.labels("defenses")}

    @cached_property
    def with_weights(self) -> dict[str, Verdict]:
        """Against an attacker who has the weights, for each defense that such an attack met."""
        results = self.results
        met = results.loc[
            results["attack"].isin(self.weight_attacks) & (results["status"] != "n/a"), "defense"
        ]
        return {defense: decide(self, defense, self.weight_attacks) for defense in met.unique()}

    def evidence(self, defense: str) -> dict[str, Evidence]:
        """Under both threat models."""
        apart = self.with_weights.get(defense)
        return {**self.verdicts[defense].evidence, **(apart.evidence if apart else {})}

    @cached_property
    def comparable(self) -> dict[str, Verdict]:
        """On only the attacks that every defense met, which is what a ranking may use."""
        if self.shared_attacks == self.query_attacks:
            return self.verdicts
        return {defense: decide(self, defense, self.shared_attacks) for defense in self.labels("defenses")}

    @cached_property
    def trade_offs(self) -> dict[str, TradeOff]:
        """A defense on which an attack failed has none: that attack may have been the strongest."""
        return {
            defense: TradeOff(best.auc.value, verdict.accuracy)
            for defense, verdict in self.comparable.items()
            if (best := highest_auc(verdict.evidence.values()))
            and not verdict.failed
            and verdict.accuracy >= 0
        }

    @cached_property
    def ranked(self) -> list[str]:
        """The defenses that can be ranked: they learned something, and the measurement speaks."""
        return [
            defense
            for defense in self.trade_offs
            if self.comparable[defense].word not in (INCONCLUSIVE, LEARNED_NOTHING)
            and "at-baseline" not in self.comparable[defense].cautions
        ]

    @cached_property
    def front(self) -> list[str]:
        return pareto_front({defense: self.trade_offs[defense] for defense in self.ranked})

    @property
    def choice(self) -> Verdict | None:
        """The most accurate defense in which no attack found a leak."""
        clear = (self.verdicts[name] for name in self.ranked if self.verdicts[name].word == NO_LEAK_FOUND)
        return max(clear, key=lambda verdict: verdict.accuracy, default=None)

    @property
    def worst(self) -> Verdict | None:
        leaking = (verdict for verdict in self.verdicts.values() if verdict.word == LEAKS)
        return max(
            leaking, key=lambda each: (round(np.nan_to_num(each.tpr.low), 1), each.auc.value), default=None
        )

    def exposed(self, defense: str) -> pd.DataFrame:
        """Its members under its strongest attack, the most exposed first."""
        if (best := self.verdicts[defense].strongest) is None:
            return pd.DataFrame(columns=_RECORD_COLUMNS)
        scores = self.scores(defense, best.attack)
        scores = scores.assign(score=-scores["score"]) if best.inverted else scores
        parts = [scores[:0].assign(fpr=0.0)]
        for _, rows in scores.groupby("seed"):
            members, others = rows[rows["member"]], np.sort(rows.loc[~rows["member"], "score"])
            parts.append(
                members.assign(fpr=(len(others) - np.searchsorted(others, members["score"])) / len(others))
            )
        found = pd.concat(parts).sort_values(["fpr", "score"], ascending=[True, False], kind="stable")
        found = found.join(self.rows, on=["seed", "record"])
        return found.assign(dataset=self.dataset, defense=defense, attack=best.attack).reindex(
            columns=_RECORD_COLUMNS
        )


def pareto_front(points: dict[str, TradeOff]) -> list[str]:
    def beaten(one: TradeOff) -> bool:
        return any(
            other != one and other.auc <= one.auc and other.accuracy >= one.accuracy
            for other in points.values()
        )

    return [label for label, point in points.items() if not beaten(point)]


@dataclass(frozen=True, eq=False)
class Findings:
    run: Run

    @cached_property
    def sections(self) -> list[Judged]:
        return Judged.all_of(self.run)

    @property
    def _all(self) -> list[tuple[Judged, Verdict]]:
        return [(section, verdict) for section in self.sections for verdict in section.verdicts.values()]

    @cached_property
    def verdicts(self) -> pd.DataFrame:
        return pd.DataFrame(
            [
                {"dataset": section.dataset}
                | _row(verdict)
                | _weights_row(section.with_weights.get(verdict.defense))
                for section, verdict in self._all
            ]
        )

    @cached_property
    def groups(self) -> pd.DataFrame:
        rows = [
            (
                *(
                    section.dataset,
                    verdict.defense,
                    group.attack,
                    group.name,
                    group.members,
                    group.non_members,
                ),
                *(
                    group.auc.value,
                    group.auc.low,
                    group.auc.high,
                    group.beats_chance and not evidence.explained,
                ),
            )
            for section, verdict in self._all
            for evidence in section.evidence(verdict.defense).values()
            for group in evidence.groups
        ]
        return pd.DataFrame(rows, columns=[*_GROUP_COLUMNS, "leaks"])

    @cached_property
    def records(self) -> pd.DataFrame:
        parts = [section.exposed(verdict.defense) for section, verdict in self._all]
        return pd.concat([part for part in parts if len(part)] or parts[:1], ignore_index=True)

    def gate(self, max_tpr: float) -> tuple[int, list[tuple[str, Verdict]]]:
        """The exit status for a limit on the TPR at 1% FPR, and the datasets and verdicts that set it."""
        check_rate(max_tpr, "max_tpr")
        statuses: dict[int, list[tuple[str, Verdict]]] = {}
        for section, verdict in self._all:
            statuses.setdefault(_status(verdict, max_tpr), []).append((section.dataset, verdict))
        return next(
            (status, statuses[status]) for status in (EXCEEDED, UNDECIDED, PASSED) if status in statuses
        )


def check_rate(rate: float, name: str) -> float:
    if not 0 <= rate <= 1:
        raise InputError(f"{name} is {rate:g}; expected a share of the members from 0 to 1, such as 0.05")
    return rate


def _status(verdict: Verdict, max_tpr: float) -> int:
    if verdict.word == INCONCLUSIVE:
        return UNDECIDED
    leaking = [each.tpr for each in verdict.evidence.values() if each.leaks]
    if verdict.tpr.low > max_tpr or (
        math.isnan(verdict.tpr.low) and any(tpr.low > max_tpr for tpr in leaking)
    ):
        return EXCEEDED
    # An attack that failed, or that leaks on too few records to have a TPR, may be past any limit.
    unknown = verdict.failed or any(math.isnan(tpr.value) for tpr in leaking)
    return PASSED if verdict.tpr.high <= max_tpr and not unknown else UNDECIDED


def _row(verdict: Verdict) -> dict[str, Any]:
    best, group = verdict.strongest, verdict.worst_group
    return {
        "defense": verdict.defense,
        "verdict": verdict.word,
        "cautions": " ".join(verdict.cautions),
        "attack": best.attack if best else "",
        "auc": verdict.auc.value,
        "tpr_at_1pct_fpr": verdict.tpr.value,
        "tpr_low": verdict.tpr.low,
        "tpr_high": verdict.tpr.high,
        "test_accuracy": verdict.accuracy,
        "baseline_accuracy": verdict.baseline,
        "worst_group": group.name if group else "",
        "worst_group_auc": group.auc.mirrored().value if group else math.nan,
        "epsilon": verdict.epsilon,
        "cause": verdict.cause,
    }


def _weights_row(verdict: Verdict | None) -> dict[str, Any]:
    kept = ("verdict", "attack", "auc", "tpr_at_1pct_fpr", "tpr_low", "tpr_high")
    return {f"weights_{name}": _row(verdict)[name] for name in kept} if verdict else {}
