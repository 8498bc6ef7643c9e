"""How each audited release compares with the one before it, as a sentence and as a table."""

from collections.abc import Iterator

from bench.report.layout import Column, Table
from bench.report.wording import (
    MISSING,
    claim,
    figure,
    listed,
    metric_name,
    metric_style,
    percent,
    rate_with_interval,
    verdict_words,
)
from bench.verdicts import JudgedRun, Verdict, releases
from bench.verdicts.releases import ReleaseChange, release_changes, top_auc

_CHANGES = {
    releases.MORE: "{later} leaks more than {earlier}",
    releases.LESS: "{later} leaks less than {earlier}",
    releases.MIXED: "{later} leaks more than {earlier} by one measure, and less by another",
    releases.UNCLEAR: "No clear change in the leak was found from {earlier} to {later}",
    releases.LESS_BUT_WEAKER_AUDIT: (
        "Less was found in {later} than in {earlier}, but its audit was weaker, so it may leak as much"
    ),
}


def sentence(change: ReleaseChange) -> str:
    earlier = change.earlier
    later = change.later
    lead = _CHANGES[change.change].format(earlier=earlier.defense, later=later.defense)
    if not (earlier.tpr.is_known and later.tpr.is_known):
        return f"{lead}."
    attacks = "under the attacks that both met, " if change.left_out else ""
    found = f"went from {percent(earlier.tpr.value)} to {percent(later.tpr.value)}"
    return f"{lead}: {attacks}the share of members found {found}."


def tables(judged: JudgedRun) -> Iterator[Table]:
    for change in release_changes(judged):
        verdicts = (change.earlier, change.later)
        columns = [
            Column("", "verdict", [*map(verdict_words, verdicts), ""], is_left_aligned=True),
            *_utility_columns(change),
            Column(
                "", "guarantee", [*(claim(each.guarantee) if each.guarantee else "" for each in verdicts), ""]
            ),
            Column("", "top AUC", [*map(_auc, verdicts), _less(change.later.auc, change.earlier.auc, ".3f")]),
            Column(
                "",
                "TPR at 1% FPR",
                [
                    *(rate_with_interval(verdict.tpr) for verdict in verdicts),
                    _less(change.later.tpr.value, change.earlier.tpr.value, ".1%"),
                ],
            ),
        ]
        rows = [change.earlier.defense, change.later.defense, "change"]
        title = f"{change.later.defense} against {change.earlier.defense}"
        yield Table(title, sentence(change), rows, columns, list(_notes(change)), "model")


def _utility_columns(change: ReleaseChange) -> list[Column]:
    earlier = change.earlier
    later = change.later
    if earlier.utility.metric == later.utility.metric:
        values = [earlier.utility.value, later.utility.value]
        return [_with_change(metric_name(later.utility), values, metric_style(later.utility))]
    return [
        _with_change("accuracy", [earlier.accuracy, later.accuracy], ".1%"),
        _with_change("ROC AUC", [earlier.roc_auc, later.roc_auc], ".3f"),
        _with_change("test error", [earlier.error, later.error], ".3g"),
    ]


def _with_change(heading: str, values: list[float], style: str) -> Column:
    earlier, later = values
    return Column("", heading, [figure(earlier, style), figure(later, style), _less(later, earlier, style)])


def _less(later: float, earlier: float, style: str) -> str:
    return figure(later - earlier, f"+z{style}")


def _auc(verdict: Verdict) -> str:
    auc = top_auc(verdict)
    return f"{auc.value:.3f} ({auc.low:.2f}-{auc.high:.2f})" if auc.is_known else MISSING


def _notes(change: ReleaseChange) -> Iterator[str]:
    yield "A change is clear only where the two intervals lie apart, over all records or within a group."
    if change.left_out:
        yield f"Only one of the two met {listed(change.left_out)}, so this table leaves that out."
    if not change.has_same_records:
        yield "The two audits had other records or attacks, which may explain part of a change."
