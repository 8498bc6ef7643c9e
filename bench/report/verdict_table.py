"""The table of verdicts: one line for each defense or audited model."""

import math
from collections.abc import Sequence
from dataclasses import replace

from bench.protocol.metric import ACCURACY
from bench.report.layout import Column, Table
from bench.report.presentation import presentation_of
from bench.report.tables import model_names, shade
from bench.report.wording import (
    MISSING,
    VERDICT_WORDS,
    claim,
    error_with_its_baseline,
    figure,
    metric_name,
    metric_style,
    rate_with_interval,
    verdict_words,
)
from bench.results.dataset import mean_of
from bench.verdicts import LEAKS, JudgedDataset, JudgedRun, Verdict, cautions
from bench.verdicts.comparisons import (
    TPR_AT_THE_LOWEST_RATE,
    BySeed,
    SeedFigures,
    spread,
    tpr_at_the_lowest_rate,
)
from bench.verdicts.evidence import highest_auc
from bench.verdicts.gate import Limit, rows_within
from bench.verdicts.ranking import can_be_ranked


def side_by_side(judged: JudgedRun) -> list[list[JudgedDataset]]:
    """The datasets of each table of verdicts. Audits share one, even where their records differ."""
    audits = judged.with_purpose("audit")
    tables = [[dataset] for dataset in judged.with_purpose("comparison")]
    return [*tables, audits] if audits else tables


def verdict_table(
    datasets: Sequence[JudgedDataset],
    limit: Limit | None = None,
    *,
    is_narrow: bool = False,
    shows_spread: bool = True,
) -> Table:
    """A narrow table says whether each row met references, and leaves other cautions to the summary."""
    rows = [(dataset, verdict) for dataset in datasets for verdict in dataset.verdicts.values()]
    verdicts = [verdict for _, verdict in rows]
    first = datasets[0]
    dependent = [mean_of(dataset.cells(each.defense), "epsilon_data_dependent") for dataset, each in rows]
    within = {dataset.name: rows_within(dataset, limit) for dataset in datasets}
    passes = [verdict.defense in within[dataset.name] for dataset, verdict in rows]
    shades = [
        shade(verdict.auc) if verdict.kind == LEAKS and not is_within else 0
        for verdict, is_within in zip(verdicts, passes, strict=True)
    ]
    with_weights = [_with_weights(dataset.with_weights.get(each.defense)) for dataset, each in rows]
    words = [
        verdict_words(verdict, is_short=is_narrow, is_within=is_within)
        for verdict, is_within in zip(verdicts, passes, strict=True)
    ]
    figures = _FigureColumns(datasets, shows_spread)
    columns = [
        Column(
            "", "model", [name for dataset in datasets for name in model_names(dataset)], is_left_aligned=True
        ),
        *figures.utilities(is_narrow=is_narrow),
        Column(
            "",
            "test error",
            [error_with_its_baseline(each, dataset.defenses[each.defense].audit) for dataset, each in rows],
        ),
        Column("", "ε", [figure(each.epsilon, ".2g" if each.epsilon < 10 else ".0f") for each in verdicts]),
        Column("", "data-dependent ε", [figure(epsilon, ".2g") for epsilon in dependent]),
        Column("", "verdict", words, shades, is_left_aligned=True),
        Column(
            "", "strongest attack", [_strongest_attack(verdict) for verdict in verdicts], is_left_aligned=True
        ),
        figures.auc(),
        figures.tpr(),
        *([figures.tpr_at_the_lowest_rate()] if shows_spread else []),
        Column("", "with weights", with_weights, is_left_aligned=True),
    ]
    if is_narrow:
        columns.append(
            Column("", "refs", [_references(verdict) for verdict in verdicts], is_left_aligned=True)
        )
    else:
        columns.append(
            Column("", "cautions", [" ".join(each.cautions) for each in verdicts], is_left_aligned=True)
        )
    caption = (
        presentation_of(first).caption()
        if len(datasets) == 1
        else "Each model has its own records or attacks"
    )
    if len(datasets) > 1:
        caption += "".join(
            f"; {each.defense} has {claim(each.guarantee)}" for each in verdicts if each.guarantee
        )
    if any("±" in cell for column in columns if not column.is_left_aligned for cell in column.cells):
        caption += "; ± is the standard deviation between seeds"
    labels = [verdict.defense for verdict in verdicts]
    return Table("Verdicts", caption, labels, columns, row_heading=presentation_of(first).row_heading)


def table_for_a_paper(datasets: Sequence[JudgedDataset]) -> Table:
    """Figures with their intervals, and no verdict. Cautions go in the caption, to keep it within a page."""
    table = verdict_table(datasets)
    rows_by_caution: dict[str, list[str]] = {}
    for dataset in datasets:
        for defense, verdict in dataset.verdicts.items():
            for caution in verdict.cautions:
                rows_by_caution.setdefault(caution, []).append(defense)
    sentences = [
        f"Caution {caution}: {'every row' if rows == table.rows else ', '.join(rows)}"
        for caution, rows in rows_by_caution.items()
    ]
    title = datasets[0].run.manifest.suite.title
    caption = table.caption
    if datasets[0].name.casefold() in title.casefold():
        caption = caption.removeprefix(f"{datasets[0].name}, ")
    auc = _FigureColumns(datasets, shows_spread=True).auc_with_its_interval()
    columns = [
        auc if column.heading == auc.heading else column
        for column in table.columns
        if column.heading not in ("verdict", "strongest attack", "with weights", "cautions")
    ]
    caption = ". ".join([caption, "Brackets give 95% intervals", *sentences])
    return replace(table, title=title, caption=caption, columns=columns)


class _FigureColumns:
    """The three main figures, with their spread between seeds, and with the best of each marked."""

    def __init__(self, datasets: Sequence[JudgedDataset], shows_spread: bool) -> None:
        rows = [(dataset, verdict) for dataset in datasets for verdict in dataset.verdicts.values()]
        self._verdicts = [verdict for _, verdict in rows]
        self._by_seed = [SeedFigures.of(dataset, verdict) for dataset, verdict in rows]
        self._at_the_lowest_rate = [tpr_at_the_lowest_rate(dataset, verdict) for dataset, verdict in rows]
        self._shows_spread = shows_spread
        self._is_one_contest = len(datasets) == 1 and datasets[0].shared_attacks == datasets[0].query_attacks

    def utilities(self, *, is_narrow: bool) -> list[Column]:
        """One column for each metric. An error has a column of its own, with its baseline."""
        utilities = [verdict.utility for verdict in self._verdicts]
        best = self._lowest([-utility.merit for utility in utilities])
        columns = []
        for name in dict.fromkeys(metric_name(utility) for utility in utilities if not utility.is_error):
            cells = [
                figure(utility.value, metric_style(utility))
                + self._spread(by_seed.utility, metric_style(utility))
                if metric_name(utility) == name
                else MISSING
                for utility, by_seed in zip(utilities, self._by_seed, strict=True)
            ]
            columns.append(Column("", "acc." if is_narrow and name == ACCURACY else name, cells, best=best))
        return columns

    def auc(self) -> Column:
        cells = [
            figure(verdict.auc, ".3f") + self._spread(by_seed.auc, ".3f")
            for verdict, by_seed in zip(self._verdicts, self._by_seed, strict=True)
        ]
        return Column("", "top AUC", cells, best=self._lowest([each.auc for each in self._verdicts]))

    def auc_with_its_interval(self) -> Column:
        column = self.auc()
        highest = [highest_auc(verdict.evidence.values()) for verdict in self._verdicts]
        cells = [
            f"{cell} ({each.auc.low:.2f}-{each.auc.high:.2f})" if each else cell
            for cell, each in zip(column.cells, highest, strict=True)
        ]
        return replace(column, cells=cells)

    def tpr_at_the_lowest_rate(self) -> Column:
        tprs = self._at_the_lowest_rate
        best = self._lowest([tpr.value for tpr in tprs]) if all(tpr.is_known for tpr in tprs) else []
        return Column("", TPR_AT_THE_LOWEST_RATE, list(map(rate_with_interval, tprs)), best=best)

    def tpr(self) -> Column:
        cells = [
            rate_with_interval(verdict.tpr, self._spread(by_seed.tpr, ".1%"))
            for verdict, by_seed in zip(self._verdicts, self._by_seed, strict=True)
        ]
        best = self._lowest([each.tpr.value for each in self._verdicts])
        return Column("", "TPR at 1% FPR", cells, best=best)

    def _spread(self, by_seed: BySeed, style: str) -> str:
        return f" ± {spread(by_seed):{style}}" if self._shows_spread and len(by_seed) > 1 else ""

    def _lowest(self, values: Sequence[float]) -> list[bool]:
        """Marks the best of the rows that can be ranked."""
        competes = [
            self._is_one_contest and len(values) > 1 and can_be_ranked(verdict) for verdict in self._verdicts
        ]
        ranked = [value for value, does_compete in zip(values, competes, strict=True) if does_compete]
        least = min(ranked, default=math.nan)
        return [does_compete and value == least for value, does_compete in zip(values, competes, strict=True)]


def _references(verdict: Verdict) -> str:
    if cautions.NO_REFERENCES in verdict.cautions:
        return "none"
    return "poor" if cautions.UNLIKE_REFERENCES in verdict.cautions else "yes"


def _with_weights(verdict: Verdict | None) -> str:
    if verdict is None:
        return MISSING
    words = VERDICT_WORDS[verdict.kind]
    return f"{words} {verdict.auc:.3f}" if verdict.kind == LEAKS else words


def _strongest_attack(verdict: Verdict) -> str:
    """With where the leak is, if the attack's AUC does not show it."""
    strongest = verdict.strongest
    text = strongest.attack if strongest else MISSING
    if strongest and strongest.leaks and not strongest.leaks_in_auc:
        test = strongest.surest_test
        text += f", in {test.where}" if test.kind == "group" else f" ({test.where} scores)"
    return f"{text} (some failed)" if verdict.failed_attacks else text
