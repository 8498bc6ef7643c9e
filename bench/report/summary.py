"""The answer in plain words: a line for each defense, a few sentences, and what to do next."""

import math
import shlex
from collections.abc import Iterator, Sequence
from importlib import resources

import yaml

from bench.report import notes
from bench.report.layout import Column, Table
from bench.report.tables import model_column, shade
from bench.results.section import mean_of
from bench.verdicts import INCONCLUSIVE, LEAKS, LEARNED_NOTHING, NO_LEAK_FOUND, Findings, Judged, Verdict
from bench.verdicts.evidence import FPR, Evidence, Interval
from bench.verdicts.findings import EXCEEDED, PASSED

WORDS = {
    LEAKS: "LEAKS",
    INCONCLUSIVE: "inconclusive",
    LEARNED_NOTHING: "learned nothing",
    NO_LEAK_FOUND: "no leak found",
}
_PLAIN_FROM_THE_LINE = ("at-baseline", "constant-scores")
_NAMED_AT_MOST = 4


def percent(share: float) -> str:
    return f"{share:.0%}" if 0.0995 <= share < 0.995 or share in (0, 1) else f"{share:.1%}"


def found(tpr: Interval) -> str:
    return (
        "–"
        if math.isnan(tpr.value)
        else f"{percent(tpr.value)} ({percent(tpr.low)[:-1]}-{percent(tpr.high)})"
    )


def _figure(value: float, style: str) -> str:
    return "–" if math.isnan(value) else format(value, style)


def _listed(names: Sequence[str]) -> str:
    more = len(names) - _NAMED_AT_MOST
    return ", ".join(names[:_NAMED_AT_MOST]) + f" and {more} more" * (more > 0)


def verdict_table(section: Judged) -> Table:
    verdicts = list(section.verdicts.values())
    shades = [
        shade(verdict.auc.value) * (verdict.word == LEAKS) if verdict.strongest else 0 for verdict in verdicts
    ]

    def best(figure: Sequence[float]) -> list[bool]:
        """The lowest, among the rows that can be ranked on the same attacks."""
        fair = section.shared_attacks == section.query_attacks
        rows = [verdict.defense in section.ranked and fair for verdict in verdicts]
        least = min((value for value, row in zip(figure, rows, strict=True) if row), default=math.nan)
        return [row and value == least for value, row in zip(figure, rows, strict=True)]

    accuracies, aucs, tprs = zip(
        *((each.accuracy, each.auc.value, each.tpr.value) for each in verdicts), strict=True
    )
    dependent = [mean_of(section.cells(name), "epsilon_data_dependent") for name in section.verdicts]
    columns = [
        model_column(section),
        Column(
            "", "accuracy", [_figure(each, ".1%") for each in accuracies], best=best([-a for a in accuracies])
        ),
        Column(
            "",
            "ε",
            [_figure(verdict.epsilon, ".2g" if verdict.epsilon < 10 else ".0f") for verdict in verdicts],
        ),
        Column("", "data-dependent ε", [_figure(epsilon, ".2g") for epsilon in dependent]),
        Column("", "verdict", [WORDS[verdict.word] for verdict in verdicts], shades, is_text=True),
        Column("", "strongest attack", [_attack(verdict) for verdict in verdicts], is_text=True),
        Column("", "AUC", [_figure(auc, ".3f") for auc in aucs], best=best(aucs)),
        Column("", "TPR at 1% FPR", [found(verdict.tpr) for verdict in verdicts], best=best(tprs)),
        Column(
            "",
            "with weights",
            [_apart(section.with_weights.get(name)) for name in section.verdicts],
            is_text=True,
        ),
        Column("", "cautions", [" ".join(verdict.cautions) for verdict in verdicts], is_text=True),
    ]
    return Table("Verdicts", notes.caption(section), list(section.verdicts), columns)


def _apart(verdict: Verdict | None) -> str:
    return (
        "–"
        if verdict is None
        else WORDS[verdict.word] + f" {verdict.auc.value:.3f}" * (verdict.word == LEAKS)
    )


def _attack(verdict: Verdict) -> str:
    """With the place of a leak that the AUC beside it does not show."""
    best, where = verdict.strongest, ""
    if best and best.leaks and not best.leaks_in_auc:
        surest = max(best.found, key=lambda each: abs(each.z))
        where = f", in {surest.where}" if surest.kind == "group" else ", where surest"
    return (best.attack if best else "–") + where + " (some failed)" * bool(verdict.failed)


def tests_passed(evidence: Evidence) -> str:
    if not evidence.leaks:
        return "no evidence" if evidence.constant else "no"
    kinds = {each.kind for each in evidence.found}
    return "yes" if "auc" in kinds else "where surest" if "end" in kinds else "in a group"


def explanation(verdict: Verdict) -> str:
    """What comes with a verdict."""
    if verdict.word == INCONCLUSIVE:
        # A shift's caution has its own remedy.
        remedy = "" if verdict.strongest else " Choose a model and attacks that apply."
        return f"{verdict.cause[0].upper()}{verdict.cause[1:].rstrip('.')}.{remedy}"
    if verdict.word == LEARNED_NOTHING:
        baseline = f"; always answering the commonest class gives {verdict.baseline:.1%}" * (
            verdict.baseline >= 0
        )
        return f"Its accuracy of {verdict.accuracy:.1%} is no better than ignoring the input{baseline}."
    if verdict.word == NO_LEAK_FOUND:
        members = f" or find {percent(verdict.tpr.high)} of members" if verdict.tpr.high >= 0 else ""
        return (
            f"That is no proof of privacy: these attacks may still reach AUC {verdict.most_auc:.2f}{members}."
        )
    return " ".join(_leak(verdict))


def _leak(verdict: Verdict) -> Iterator[str]:
    """The plainest sign of the leak first."""
    best, tpr, group = verdict.strongest, verdict.tpr, verdict.worst_group
    if best is None:
        return
    members = found(tpr).replace(" ", " of members ")
    finds = f"finds {members} while wrongly flagging 1% of others; guessing finds 1%."
    in_group = ""
    if group and group.beats_chance:
        auc = group.auc.mirrored()
        if auc.low > best.auc.high + 0.05 or all(each.kind == "group" for each in best.found):
            in_group = f"Within {group.name}, {group.attack} has AUC {auc.value:.2f}, where guessing has 0.5."
    if tpr.low > FPR:
        yield from filter(None, [f"{best.attack} {finds}", in_group])
        return
    if in_group:
        yield in_group
    elif best.leaks_in_auc:
        yield f"{best.attack} has AUC {best.auc.value:.2f}, where guessing has 0.5."
    else:
        yield f"{best.attack} beats chance on the records that it is surest of."
    if tpr.value >= 0:
        yield f"{f'Over all records, {best.attack}' if in_group else 'It'} {finds}"


def sentences(section: Judged) -> Iterator[str]:
    verdicts = list(section.verdicts.values())
    # Bare, a defense's name can read as a word of the sentence, and say the opposite.
    if worst := section.worst:
        yield f"{'The row ' * ('audit' not in section.run.about)}{worst.defense} LEAKS. {explanation(worst)}"
    alone = verdicts[0] if len(verdicts) == 1 and verdicts[0].word == NO_LEAK_FOUND else None
    if choice := alone or section.choice:
        lead = f"Most accurate with no leak found: the row {choice.defense} ({choice.accuracy:.1%})"
        yield f"{lead if len(verdicts) > 1 else f'{choice.defense}: no leak found'}. {explanation(choice)}"
    elif len(section.ranked) > 1 and {verdict.word for verdict in verdicts} <= {LEAKS, LEARNED_NOTHING}:
        least = min(section.ranked, key=lambda defense: section.trade_offs[defense].auc)
        yield f"Every defense that learned something leaks; the row {least} has the lowest AUC."
    for word in (INCONCLUSIVE, LEARNED_NOTHING):
        alike = [verdict for verdict in verdicts if verdict.word == word]
        if alike and (word == INCONCLUSIVE or not (worst or choice)):
            names = [verdict.defense for verdict in alike if explanation(verdict) == explanation(alike[0])]
            yield f"{_listed(names)}: {WORDS[word]}. {explanation(alike[0])}"
    if opened := [verdict for verdict in section.with_weights.values() if verdict.word == LEAKS]:
        names = [verdict.defense for verdict in opened]
        yield f"With the weights, which is another threat model, an attack finds a leak in {_listed(names)}."
    warned: dict[tuple[str, str], list[str]] = {}
    for verdict in verdicts:
        for caution in verdict.cautions.items():
            warned.setdefault(caution, []).append(verdict.defense)
    for (name, text), defenses in warned.items():
        if name not in _PLAIN_FROM_THE_LINE:
            yield f"Caution{f' ({_listed(defenses)})' * (len(defenses) < len(verdicts))}, {name}: {text}."


def next_step(findings: Findings, again: Sequence[str] = ()) -> tuple[str, str]:
    """What is left to try, and the command or step for it. `again` are the arguments of `bench run`."""
    about, sections = findings.run.about["suite"], findings.sections
    arguments = again or _arguments(about)
    advice = yaml.safe_load(resources.files("bench.suites").joinpath("_advice.yaml").read_bytes())
    missing = [kind for kind in advice if any(kind in notes.untried(section) for section in sections)]
    if all(section.experiment["release"] == "labels" for section in sections):
        missing = [kind for kind in missing if kind != "score-based"]
    usually = ", which usually find more" * (missing[:1] == ["reference-model"])
    others = f"; {' and '.join(missing[1:])} ones" * (len(missing) > 1)
    untried = f"Not tried: {missing[0]} attacks{usually}{others}." if missing else ""
    shifted = any("shifted" in each.cautions for section in sections for each in section.verdicts.values())
    if "audit" in findings.run.about:
        redraw = "audit again with non-members drawn at random from the members' own source"
        return untried, redraw if shifted else findings.run.about["audit"]["next"]
    if findings.run.failed:
        return untried, f"mend what failed, then {_command(arguments)}"
    if shifted:
        return untried, _command(arguments, "split.boundary=pooled")
    tried = {attack["plugin"]["use"] for section in sections for attack in section.experiment["attacks"]}
    if fresh := [kind for kind in missing if set(advice[kind]) - tried]:
        # The attack behind the worst leak stays, or that defense would seem safe in the next run.
        worst = [(section, section.worst.strongest) for section in sections if section.worst]
        kept = [section.entry("attacks", best.attack)["plugin"]["use"] for section, best in worst if best]
        offered = findings.run.about["plugins"].get("attack", {})
        own = [name for name, origin in offered.items() if origin["package"] != "memberbench"]
        attacks = ", ".join(dict.fromkeys([*advice[fresh[0]], *kept[:1], *own]))
        return untried, _command(arguments, f"attacks=[{attacks}]")
    if all(len(section.experiment["seeds"]) == 1 for section in sections):
        return untried, _command(arguments, "seeds=[0, 1, 2]")
    return untried, "open report.html for the groups and records that are most exposed"


def _command(arguments: Sequence[str], setting: str = "") -> str:
    """A new setting takes the place of an earlier one of its key."""
    words, key = ["bench", "run"], setting.partition("=")[0]
    for word in arguments:
        if words[-1] == "--set" and word.partition("=")[0].strip().lower() == key:
            words.pop()
        else:
            words.append(word)
    return shlex.join(words + ["--set", setting] * bool(setting))


def _arguments(suite: dict[str, str]) -> list[str]:
    """As far as a run's folder tells."""
    return [suite.get("source") or "SUITE", *["--profile", suite["profile"]] * (suite["profile"] != "quick")]


def gate_sentence(findings: Findings, max_tpr: float) -> str:
    status, reasons = findings.gate(max_tpr)
    limit, several = f"{max_tpr * 100:g}% of members at 1% FPR", len(findings.sections) > 1
    names = _listed([verdict.defense + f" on {dataset}" * several for dataset, verdict in reasons])
    if status == PASSED:
        is_weak = any("reference-model" in notes.untried(section) for section in findings.sections)
        return (
            f"Gate passed: none of these attacks finds more than {limit}."
            + " One with references may." * is_weak
        )
    if status == EXCEEDED:
        return f"Gate FAILED: an attack finds more than {limit} in {names}."
    is_wide = all(verdict.word != INCONCLUSIVE and not verdict.failed for _, verdict in reasons)
    return f"Gate undecided at {limit} for {names}." + " Score more records or seeds." * is_wide
