"""How an audited model compares with the one that was audited before it."""

from dataclasses import dataclass
from itertools import pairwise

from bench.metrics.intervals import Interval
from bench.results.run import GROUP_PREFIX
from bench.verdicts import cautions
from bench.verdicts.evidence import highest_auc
from bench.verdicts.judged import JudgedDataset, JudgedRun
from bench.verdicts.verdict import INCONCLUSIVE, LEAKS, Verdict

MORE = "more"
LESS = "less"
MIXED = "mixed"
UNCLEAR = "unclear"
LESS_BUT_WEAKER_AUDIT = "less-but-weaker-audit"

_WEAKEN_AN_AUDIT = {
    cautions.UNLIKE_REFERENCES,
    cautions.NOT_PROBED,
    cautions.NEAR_DUPLICATES,
    cautions.REPEATED_PERSONS,
    cautions.AT_BASELINE,
    cautions.NO_REFERENCES,
}


@dataclass(frozen=True, eq=False)
class ReleaseChange:
    earlier: Verdict
    later: Verdict
    """Both count only the attacks that both models met."""
    change: str
    has_same_records: bool
    left_out: list[str]
    """The attacks that only one of the two met."""


@dataclass(frozen=True, eq=False)
class _Audited:
    dataset: JudgedDataset
    verdict: Verdict


def audit_order(judged: JudgedRun) -> list[str]:
    """The audited models' labels, in the order in which they were given. The last is the newest."""
    labels = [label for dataset in judged.with_purpose("audit") for label in dataset.verdicts]
    return [label for label in judged.run.manifest.audit_order if label in labels] or labels


def newest_audit(judged: JudgedRun) -> tuple[JudgedDataset, Verdict]:
    """The one that is gated."""
    label = audit_order(judged)[-1]
    dataset = next(each for each in judged.datasets if label in each.defenses)
    return dataset, dataset.verdicts[label]


def release_changes(judged: JudgedRun) -> list[ReleaseChange]:
    """Each audit against the one before it."""
    audits = {
        name: _Audited(dataset, verdict)
        for dataset in judged.with_purpose("audit")
        for name, verdict in dataset.verdicts.items()
    }
    return [_change(audits[earlier], audits[later]) for earlier, later in pairwise(audit_order(judged))]


def top_auc(verdict: Verdict) -> Interval:
    highest = highest_auc(verdict.evidence.values())
    return Interval(highest.auc.value, highest.auc.low, verdict.auc_high) if highest else Interval()


def _change(earlier: _Audited, later: _Audited) -> ReleaseChange:
    in_common = [attack for attack in later.verdict.evidence if attack in earlier.verdict.evidence]
    left_out = [
        attack for attack in {**earlier.verdict.evidence, **later.verdict.evidence} if attack not in in_common
    ]
    before, after = (
        each.dataset.decide(each.verdict.defense, in_common) if left_out else each.verdict
        for each in (earlier, later)
    )
    has_risen = after.kind == LEAKS and _is_clearly_above(after, before)
    has_fallen = before.kind == LEAKS and _is_clearly_above(before, after)
    if has_risen:
        change = MIXED if has_fallen else MORE
    elif not has_fallen:
        change = UNCLEAR
    elif _is_weaker(later, earlier):
        change = LESS_BUT_WEAKER_AUDIT
    elif left_out and _is_clearly_above(later.verdict, after):  # its own attacks find more
        change = UNCLEAR
    else:
        change = LESS
    return ReleaseChange(before, after, change, earlier.dataset is later.dataset, left_out)


def _is_clearly_above(one: Verdict, other: Verdict) -> bool:
    """Whether the intervals lie apart: in AUC, in the TPR, or in the TPR within a group."""
    highest_elsewhere = max([other.tpr.high, *(group.tpr.high for group in other.exposed_groups)])
    return (
        top_auc(one).low > top_auc(other).high
        or one.tpr.low > other.tpr.high
        or any(group.tpr.low > highest_elsewhere for group in one.exposed_groups)
    )


def _is_weaker(later: _Audited, earlier: _Audited) -> bool:
    """Whether the later audit may have missed what the earlier one could see."""
    new_cautions = later.verdict.cautions.keys() - earlier.verdict.cautions.keys()
    if new_cautions & _WEAKEN_AN_AUDIT or later.verdict.failed_attacks or later.verdict.kind == INCONCLUSIVE:
        return True
    return bool(_means(earlier) - _means(later))


def _means(audited: _Audited) -> set[str]:
    """What an audit could look at: its kinds of group and of answer, whole persons, and its references."""
    dataset = audited.dataset
    means = {
        column for column in dataset.rows.columns if column == "label" or column.startswith(GROUP_PREFIX)
    }
    if dataset.data.unit == "person":
        means.add("persons")
    if facts := dataset.defenses[audited.verdict.defense].audit:
        means |= set(facts.answers)
        count = facts.references.count if facts.references else 0
        means |= {f"reference {number}" for number in range(count)}
    return means
