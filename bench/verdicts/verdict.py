"""The verdict on one defense."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from bench.results.section import Section, mean_of
from bench.verdicts import cautions
from bench.verdicts.evidence import Evidence, Group, Interval, highest_auc, weigh

INCONCLUSIVE, LEAKS, LEARNED_NOTHING, NO_LEAK_FOUND = (
    "inconclusive",
    "leaks",
    "learned-nothing",
    "no-leak-found",
)


@dataclass(frozen=True, eq=False)
class Verdict:
    defense: str
    word: str
    cause: str
    """Of an inconclusive one."""
    cautions: Mapping[str, str]
    evidence: Mapping[str, Evidence]
    strongest: Evidence | None
    worst_group: Group | None
    accuracy: float
    baseline: float
    epsilon: float
    failed: Sequence[str]
    """The attacks that failed, any of which may have been the strongest."""

    @property
    def auc(self) -> Interval:
        return self.strongest.auc if self.strongest else Interval()

    @property
    def tpr(self) -> Interval:
        """The strongest attack's. The upper end is the highest of any attack, so that none slips a gate."""
        if self.strongest is None:
            return Interval()
        ends = [each.tpr.high for each in self.evidence.values() if not each.constant and each.tpr.high >= 0]
        return replace(self.strongest.tpr, high=max(ends)) if self.strongest.tpr.high >= 0 else Interval()

    @property
    def most_auc(self) -> float:
        """The most that any of these attacks can truly have."""
        return max((each.auc.high for each in self.evidence.values() if not each.constant), default=1)


def decide(section: Section, defense: str, attacks: Sequence[str]) -> Verdict:
    cells, evidence, shift = (
        section.cells(defense),
        weigh(section, defense, attacks),
        cautions.shift_of(section),
    )
    if shift:
        evidence = {name: replace(each, explained=shift.explains(each)) for name, each in evidence.items()}
    warned = dict([*cautions.of_the_data(section), *cautions.of_a_defense(section, defense, evidence)])
    best, own, cause = strongest(evidence.values()), cells[cells["attack"].isin(attacks)], ""
    if best is None:
        reasons = [warned.get("constant-scores"), *own.loc[own["status"] != "ok", "reason"]]
        word, cause = (
            INCONCLUSIVE,
            "no attack gave usable scores: "
            + next(filter(None, reasons), "none that only queries the model ran"),
        )
    elif best.leaks:
        word = LEAKS
    elif shift:
        word, cause = INCONCLUSIVE, "no attack beats a classifier that never sees the model"
    else:
        word = LEARNED_NOTHING if "at-baseline" in warned else NO_LEAK_FOUND
    return Verdict(
        defense,
        word,
        cause,
        warned,
        evidence,
        best,
        _worst_group(evidence.values(), best),
        accuracy=mean_of(cells, "test_accuracy"),
        baseline=mean_of(cells, "baseline_accuracy"),
        epsilon=mean_of(cells, "epsilon"),
        failed=list(own.loc[own["status"] == "failed", "attack"].unique()),
    )


def strongest(evidence: Iterable[Evidence]) -> Evidence | None:
    """Of the attacks that beat chance, the highest in AUC, unless another is clearly better at 1% FPR."""
    evidence = list(evidence)
    if not (leaking := [each for each in evidence if each.leaks]):
        return highest_auc(evidence)
    best = max(
        leaking,
        key=lambda each: (each.leaks_in_auc, each.auc.value if each.leaks_in_auc else _surest(each)),
    )
    better = [each for each in leaking if each.tpr.low > best.tpr.value]
    return max(better, key=lambda each: each.tpr.low, default=best)


def _surest(evidence: Evidence) -> float:
    return max(abs(each.z) for each in evidence.found)


def _worst_group(evidence: Iterable[Evidence], best: Evidence | None) -> Group | None:
    """By the low end of its interval, or a few records would win by luck."""
    leaking = [group for each in evidence if each.leaks for group in each.groups if group.beats_chance]
    others = [group for group in (best.groups if best else ()) if group.members and group.non_members]
    return max(leaking or others, key=lambda group: group.auc.mirrored().low, default=None)
