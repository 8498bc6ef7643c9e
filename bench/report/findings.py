"""A verdict and a gate's result in words. The terminal, the tables and the report all take them from here."""

import math
from collections.abc import Iterator

from bench.metrics.columns import GATE_FPR
from bench.report import wording
from bench.report.wording import capitalised, listed, percent, percent_range
from bench.verdicts import INCONCLUSIVE, LEAKS, LEARNED_NOTHING, Evidence, Verdict, cautions, gate
from bench.verdicts.guarantees import BROKEN, FOR_RECORDS_ONLY, IN_DOUBT, Guarantee
from bench.verdicts.settling import Needed

_MOST_ROWS_EXPLAINED = 4
_ALMOST_ALL = 0.99
_OUTCOMES = {
    gate.PASSED: "Gate passed: {limit} was met.",
    gate.EXCEEDED: "Gate FAILED: {limit} was not met.",
    gate.UNDECIDED: "Gate undecided: {limit} was not shown to be met.",
    gate.CELL_FAILED: "Gate cannot pass, since an attack failed: {limit} was not shown to be met.",
}
_OBJECTIONS: dict[gate.Cause, str] = {
    "failed-attack": "{attack} failed",
    "refuted-epsilon": "the attacks refute its claimed ε",
    "finds": "{within}the attack {attack} finds at least {share:.1%} of members",
    "may-find": "{within}the attack {attack} may find up to {share:.1%} of members{needed}",
    "panel-finds": "{within}the attack {attack} finds at least {share:.1%} of members in a panel of "
    "models like it",
    "panel-may-find": "{within}the attack {attack} may find up to {share:.1%} of members in a panel of "
    "models like it{needed}",
    "inconclusive": "the verdict is inconclusive",
    "caution": "{why} (the caution {caution})",
    "few-records": "the attack {attack} scored under 100 non-members, too few for a rate of 1%",
    "untested-groups": "its classes and groups were never tested, so run it again",
}


def finding(verdict: Verdict, subject: str) -> str:
    """The verdict and its explanation. `subject` is such as "the model “v2”"."""
    if verdict.kind == LEAKS:
        size = f"at least a {verdict.size}" if verdict.may_be_worse else f"a {verdict.size}"
        headline = f"{capitalised(subject)} has {size} leak."
    elif verdict.kind == INCONCLUSIVE:
        headline = f"The attacks cannot tell whether {subject} leaks."
    elif verdict.kind == LEARNED_NOTHING:
        headline = f"No leak was found in {subject}, but it learned nothing."
    elif verdict.lacks_the_strongest_attacks:
        headline = f"No leak was found in {subject}, but the strongest attacks could not be run properly."
    else:
        headline = f"No leak was found in {subject}."
    return f"{headline} {explanation(verdict)}"


def explanation(verdict: Verdict) -> str:
    if verdict.kind == INCONCLUSIVE:
        cause = f"{capitalised(verdict.cause).rstrip('.')}."
        # A shift's caution has its own remedy.
        return cause if verdict.strongest else f"{cause} Choose a model and attacks that apply."
    if verdict.kind == LEARNED_NOTHING and not math.isnan(verdict.error):
        text = f"Its error of {verdict.error:.3g} is no better than its baseline's"
        return f"{text}, which is {verdict.baseline_error:.3g}."
    if verdict.kind == LEARNED_NOTHING:
        text = "It ranks the classes no better than chance"
        if math.isnan(verdict.roc_auc):
            return f"{text}, and its accuracy is {verdict.accuracy:.1%}."
        return f"{text}: its ROC AUC is {verdict.roc_auc:.2f}, where guessing has 0.5."
    if verdict.kind == LEAKS and verdict.strongest:
        return " ".join([*_of_a_leak(verdict, verdict.strongest), *_of_the_guarantee(verdict.guarantee)])
    text = f"That is no proof of privacy: these attacks may still reach AUC {verdict.auc_high:.2f}"
    return f"{text} or find {percent(verdict.tpr.high)} of members." if verdict.tpr.is_known else f"{text}."


def _of_a_leak(verdict: Verdict, strongest: Evidence) -> Iterator[str]:
    """The plainest sign of the leak comes first."""
    tpr = verdict.tpr
    finds = (
        f"finds {percent(tpr.value)} ({percent_range(tpr)}) of the {verdict.unit}s in the training data, "
        "while wrongly flagging 1% of others; guessing finds 1%."
    )
    in_a_group = _of_the_worst_group(verdict, strongest)
    if tpr.low > GATE_FPR:
        yield f"The attack {strongest.attack} {finds}"
        if in_a_group:
            yield in_a_group
        return
    if in_a_group:
        yield in_a_group
    elif strongest.leaks_in_auc:
        yield f"The attack {strongest.attack} has AUC {strongest.auc.value:.2f}, where guessing has 0.5."
    elif all(test.kind == "tail" and test.z < 0 for test in strongest.significant):
        yield (
            f"The attack {strongest.attack} can tell that some records were not trained on, since its "
            "extreme scores go to non-members. That discloses membership too, though it finds few members."
        )
        return
    else:
        yield f"The attack {strongest.attack} beats chance {where_it_beats_chance(strongest)}."
    if tpr.is_known:
        yield f"Over all records, {strongest.attack} {finds}" if in_a_group else f"It {finds}"


def _of_the_guarantee(guarantee: Guarantee | None) -> Iterator[str]:
    if guarantee is None:
        return
    claim = wording.claim(guarantee)
    most = f"up to {percent(guarantee.most_tpr)} of members"
    if guarantee.most_tpr > _ALMOST_ALL:
        most = "almost every member"
    if guarantee.standing == BROKEN:
        yield f"This breaks its guarantee of {claim}."
    elif guarantee.standing == FOR_RECORDS_ONLY:
        yield f"Its guarantee of {claim} does not cover a person."
    else:
        allows = f"Its guarantee of {claim} would allow an attack to find {most}"
        if guarantee.standing == IN_DOUBT:
            yield f"{allows}. This leak seems to go past that guarantee; more records would settle it."
        else:
            yield f"{allows}, so this leak does not break it."


def _of_the_worst_group(verdict: Verdict, strongest: Evidence) -> str:
    """Empty unless the group is more exposed than the whole, or is the only sign of the leak."""
    group = verdict.worst_group
    if group is None or not group.beats_chance:
        return ""
    stands_out = group.tpr.value > strongest.tpr.value or group.auc.mirrored().low > strongest.auc.high
    if not stands_out and any(test.kind != "group" for test in strongest.significant):
        return ""
    found = wording.rate_with_interval(group.tpr)
    auc = group.auc.mirrored().value
    return f"Within {group.name}, {group.attack} has AUC {auc:.2f} and finds {found} of members."


def where_it_beats_chance(evidence: Evidence) -> str:
    if not evidence.leaks:
        return "no evidence" if evidence.is_constant else "nowhere"
    kinds = {test.kind for test in evidence.significant}
    if "auc" in kinds:
        return "overall"
    return "in its extreme scores" if "tail" in kinds else "in a group"


def of_the_gate(result: gate.GateResult) -> str:
    limit = f"the limit of {result.limit.max_tpr * 100:g}% of members at 1% FPR"
    why = _of_a_pass(result) if result.status == gate.PASSED else _of_the_objections(result)
    sentences = [_OUTCOMES[result.status].format(limit=limit), *why]
    if result.earlier_releases:
        sentences.append(f"Only the last audit is gated, and not {listed(result.earlier_releases)}.")
    return " ".join(sentences)


def _of_a_pass(result: gate.GateResult) -> Iterator[str]:
    if any(dataset.with_weights for dataset in result.datasets):
        yield "It does not count attacks on the weights."
    if any(dataset.experiment.release == "labels" for dataset in result.datasets):
        yield "It holds only while the model releases nothing but labels."
    if result.cleared_by_a_panel:
        yield "The model's own records were too few to show that, but it is like its panel, which does."
    if result.exposed:
        yield (
            f"The limit is on the average, and {wording.counted(result.exposed, 'member')} would still be "
            "found more often than not."
        )
    if result.waived:
        yield f"That is only because these cautions were waived: {', '.join(result.waived)}."


def _of_the_objections(result: gate.GateResult) -> Iterator[str]:
    """For each of the first rows: every caution, and the first of its other objections."""
    by_row: dict[str, list[gate.Objection]] = {}
    for objection in result.objections:
        is_in_several = sum(objection.defense in dataset.verdicts for dataset in result.datasets) > 1
        row = f"{objection.defense} on {objection.dataset}" if is_in_several else objection.defense
        by_row.setdefault(row, []).append(objection)
    for row, objections in list(by_row.items())[:_MOST_ROWS_EXPLAINED]:
        waivable = [each for each in objections if each.caution]
        others = [each for each in objections if not each.caution]
        yield f"For {row}, {'; '.join(map(of_an_objection, [*waivable, *others[:1]]))}."
    if len(by_row) > _MOST_ROWS_EXPLAINED:
        yield f"It also holds {listed(list(by_row)[_MOST_ROWS_EXPLAINED:])}."
    if any(objection.caution for objection in result.objections):
        yield "To pass in spite of a caution, name it with --accept, or with accept= in Python."


def of_an_objection(objection: gate.Objection) -> str:
    within = f"within {objection.group}, " if objection.group else ""
    why = cautions.WHY_IT_HOLDS.get(objection.caution)
    words = vars(objection) | {"within": within, "why": why, "needed": _of_what_is_needed(objection.needed)}
    return _OBJECTIONS[objection.cause].format(**words)


def _of_what_is_needed(needed: Needed | None) -> str:
    if needed is None:
        return ""
    if needed.the_other_records:
        return "; it scored only some of the records, so audit again with in_full=True or --in-full"
    if needed.models:
        return f"; about {needed.models:,} models, as with references={needed.models}, would settle that"
    if needed.records:
        return f"; about {needed.records:,} records would settle that"
    return "; it lies too near the limit for more records or models to settle, so lower the leak"


def of_the_utility(verdict: Verdict, *, in_brief: bool = False) -> str:
    """Empty for a model without classes, unless it was given a metric."""
    utility = verdict.utility
    if utility.is_error or math.isnan(utility.value):
        return ""
    text = f"On the non-members it has {wording.metric_with_value(utility)}"
    if not math.isnan(utility.baseline):
        text += f", where ignoring the input gives {utility.baseline:{wording.metric_style(utility)}}"
    others = {
        "accuracy": wording.figure(verdict.accuracy, ".1%"),
        "ROC AUC": wording.figure(verdict.roc_auc, ".3f"),
        "log loss": wording.figure(verdict.log_loss, ".3g"),
    }
    others.pop(wording.metric_name(utility), None)
    known = [f"{name} {value}" for name, value in others.items() if value != wording.MISSING]
    return f"{text} ({', '.join(known)})." if known and not in_brief else f"{text}."


def of_the_panel(verdict: Verdict) -> str:
    """Empty unless the row is an audit with a panel."""
    figures = verdict.panel_figures
    if verdict.panel is None or figures is None:
        return ""
    return (
        f"In a panel of {verdict.panel.models} such references, {figures.attack} has AUC "
        f"{figures.auc.value:.2f} and finds {wording.rate_with_interval(figures.tpr)} of members."
    )


def of_the_exposed(verdict: Verdict) -> str:
    """What the leak means for single records."""
    if math.isnan(verdict.exposed):
        return (
            ""
            if verdict.can_rank_records
            else f"Without references, no {verdict.unit} can be ranked by its risk."
        )
    if not verdict.exposed:
        return "No member has a risk of 50% or more of being found."
    count = round(verdict.exposed)
    return (
        f"{wording.counted(count, 'member')} {'is' if count == 1 else 'are'} exposed, with a risk of 50% "
        "or more of being found."
    )


def of_the_precision(verdict: Verdict) -> str:
    if not verdict.precision.is_known:
        return ""
    return (
        f"If {verdict.prior * 100:g}% of those whom an attacker tries are members, so are "
        f"{wording.rate_with_interval(verdict.precision)} of those whom it flags."
    )
