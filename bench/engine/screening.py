"""Which settings of a suite with a `limit` meet all of its attacks.

Every point of a grid is first screened on a small panel. Each defense's best within the limit then meets the
suite's attacks, on other rows and models. If it fails there, the next best takes its turn.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

from bench.protocol.panel import FEWEST_TARGETS
from bench.results.manifest import ScreenedSetting
from bench.seeds import derived_seed
from bench.suite import Experiment, Suite
from bench.verdicts import JudgedDataset, JudgedRun
from bench.verdicts.matched import is_within
from bench.verdicts.ranking import can_be_ranked
from bench.verdicts.search import Screened, best_within

ScreenedByDataset = Mapping[str, list[ScreenedSetting]]


def screening_of(suite: Suite) -> Suite:
    """It has no experiment if there is nothing to screen."""
    experiments = []
    for experiment in suite.experiments:
        in_grids = [entry for entry in experiment.defenses if entry.point]
        if experiment.screening and in_grids:
            # With a seed of its own, no luck of the screening carries over to the ranking.
            seed = derived_seed("screening", experiment.conditions.seeds[0]) % 2**31
            cheaper = {"panel": FEWEST_TARGETS, "seeds": (seed,), "measure_changed_queries": False}
            experiments.append(
                replace(
                    experiment,
                    conditions=experiment.conditions.model_copy(update=cheaper),
                    defenses=in_grids,
                    attacks=list(experiment.screening),
                    compare=[],
                    confirm=None,
                )
            )
    return replace(suite, experiments=experiments)


def screened_settings(screening: JudgedRun) -> ScreenedByDataset:
    return {
        dataset.name: [_as_screened(dataset, label) for label in dataset.defenses]
        for dataset in screening.datasets
    }


def _as_screened(dataset: JudgedDataset, label: str) -> ScreenedSetting:
    entry = dataset.defenses[label]
    verdict = dataset.verdicts[label]
    return ScreenedSetting(
        label=label,
        series=entry.series,
        point=entry.point,
        metric_value=None if math.isnan(verdict.utility.value) else verdict.utility.value,
        tpr=verdict.tpr if verdict.tpr.is_known and can_be_ranked(verdict) else None,
    )


def with_the_chosen_settings(suite: Suite, screened: ScreenedByDataset, so_far: JudgedRun | None) -> Suite:
    """With the rows of the run `so_far`, and the next setting of each defense that still needs one."""
    datasets = {dataset.name: dataset for dataset in so_far.datasets} if so_far else {}
    experiments = []
    for experiment in suite.experiments:
        if experiment.dataset.label in screened:
            chosen = _chosen(experiment, screened, datasets)
            defenses = [entry for entry in experiment.defenses if not entry.point or entry.label in chosen]
            experiment = replace(experiment, defenses=defenses)
        experiments.append(experiment)
    return replace(suite, experiments=experiments)


def _chosen(
    experiment: Experiment, screened: ScreenedByDataset, datasets: Mapping[str, JudgedDataset]
) -> set[str]:
    ordinary, *canaries = experiment.populations()
    chosen = {label for pair in experiment.compare for label in pair}
    if datasets:
        chosen |= datasets[ordinary].defenses.keys()
    for series in dict.fromkeys(each.series for each in screened[ordinary]):
        labels = [each.label for each in screened[ordinary] if each.series == series]
        for names in filter(None, [[ordinary], canaries]):
            figures = _figures(labels, [screened[name] for name in names])
            tested = [datasets[name] for name in names if name in datasets]
            if following := _next_to_test(float(experiment.conditions.limit or 0), figures, tested):
                chosen.add(following)
        if chosen.isdisjoint(labels):  # its nearest shows how far from the limit it is
            figures = _figures(labels, [screened[ordinary]])
            chosen.add(min(labels, key=lambda label: figures[label].leak))
    return chosen


def _figures(labels: Sequence[str], populations: Sequence[list[ScreenedSetting]]) -> dict[str, Screened]:
    """A setting's leak is its highest in any of them."""
    figures = {}
    for label in labels:
        own = [each for settings in populations for each in settings if each.label == label]
        merit = math.nan if own[0].metric_value is None else own[0].metric_value
        figures[label] = Screened(merit, max(each.tpr.value if each.tpr else math.inf for each in own))
    return figures


def _next_to_test(
    limit: float, figures: Mapping[str, Screened], tested: Sequence[JudgedDataset]
) -> str | None:
    met = [label for label in figures if tested and label in tested[0].verdicts]
    refuted = [label for label in met if not all(is_within(each, label, limit) for each in tested)]
    best = best_within(limit, figures, refuted)
    none_held = bool(met) and refuted == met
    if best is None and none_held:
        # The screening may be blind to this defense's leak, and its order then says nothing.
        return best_within(limit, {label: each for label, each in figures.items() if label not in met})
    return best
