"""The defenses at a matched leak, as tables and in words."""

from collections.abc import Callable, Iterator

from bench.report.layout import Column, Table
from bench.report.wording import (
    MISSING,
    figure,
    listed,
    metric_name,
    metric_style,
    metric_with_value,
    rate_with_interval,
)
from bench.verdicts import JudgedDataset, JudgedRun
from bench.verdicts.comparisons import (
    TPR,
    TPR_AT_THE_LOWEST_RATE,
    SeedFigures,
    spread,
    tpr_at_the_lowest_rate,
)
from bench.verdicts.matched import (
    Choice,
    Ranking,
    grids_without_effect,
    no_better_than_undefended,
    rankings_of,
)

_RECORDS = {"ordinary": "ordinary records", "canaries": "canaries"}
_AT_AN_EDGE = "†"


def tables(judged: JudgedRun) -> list[Table]:
    return [_table(ranking) for dataset in judged.datasets for ranking in rankings_of(dataset)]


def _table(ranking: Ranking) -> Table:
    choices = list(ranking.choices.values())

    def cells(of_a_choice: Callable[[Choice], str], otherwise: str = MISSING) -> list[str]:
        return [of_a_choice(choice) if choice else otherwise for choice in choices]

    def at_the_lowest_rate(choice: Choice) -> str:
        return rate_with_interval(tpr_at_the_lowest_rate(choice.dataset, choice.verdict))

    metric = metric_name(next(iter(ranking.dataset.verdicts.values())).utility)
    is_first = [place == 0 and choice is not None for place, choice in enumerate(choices)]
    columns = [
        Column("", "setting", cells(_setting, "none is within"), is_left_aligned=True),
        Column("", metric, cells(_metric), best=is_first),
        Column("", TPR, cells(lambda choice: rate_with_interval(choice.verdict.tpr))),
        Column("", TPR_AT_THE_LOWEST_RATE, cells(at_the_lowest_rate)),
    ]
    caption = f"Each defense's best setting on {ranking.dataset.name}. Brackets give 95% intervals"
    if any("±" in cell for cell in columns[1].cells):
        caption += ", and ± the standard deviation between seeds"
    if any(choice and choice.is_at_an_edge for choice in choices):
        caption += (
            f". A setting with {_AT_AN_EDGE} lies at the edge of its grid, and one beyond may be better"
        )
    return Table(f"Ranking {_within(ranking)}", caption, list(ranking.choices), columns)


def _setting(choice: Choice) -> str:
    return choice.setting + (_AT_AN_EDGE if choice.is_at_an_edge else "")


def _metric(choice: Choice) -> str:
    utility = choice.verdict.utility
    by_seed = SeedFigures.of(choice.dataset, choice.verdict).utility
    text = figure(utility.value, metric_style(utility))
    return f"{text} ± {spread(by_seed):{metric_style(utility)}}" if len(by_seed) > 1 else text


def _within(ranking: Ranking) -> str:
    return f"within {ranking.limit * 100:g}% on {_RECORDS[ranking.records]}"


def winners(dataset: JudgedDataset) -> Iterator[str]:
    for ranking in rankings_of(dataset):
        best = next(iter(ranking.choices.values()))
        if best is None:
            yield f"No setting is {_within(ranking)}."
        else:
            metric = metric_with_value(best.verdict.utility)
            yield f"The best {_within(ranking)} is “{best.entry.label}”, with {metric}."


def of_idle_defenses(dataset: JudgedDataset) -> Iterator[str]:
    if labels := list(no_better_than_undefended(dataset)):
        yield f"These did nothing measurable, and may leak as much as plain training: {listed(labels)}."
    if grids := list(grids_without_effect(dataset)):
        yield f"The grid did nothing, since all its points have the same figures: {listed(grids)}."
