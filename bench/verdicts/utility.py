"""The one figure that says what a row's model is worth."""

from dataclasses import dataclass

from bench.protocol.metric import ACCURACY
from bench.results.dataset import DatasetResults, mean_of


@dataclass(frozen=True)
class Utility:
    metric: str
    value: float
    """On the non-members. NaN if it was not measured."""
    baseline: float
    """That of a model which ignores its input, or of a language model's base."""
    column: str
    """Where the results have the value."""
    is_error: bool = False
    """Whether lower is better."""

    @property
    def merit(self) -> float:
        """Higher is better."""
        return -self.value if self.is_error else self.value


def utility_of(dataset: DatasetResults, defense: str) -> Utility:
    """Merged rows may have different metrics. They are then compared by what all of them have."""
    cells = dataset.cells(defense)

    def from_columns(metric: str, column: str, baseline: str, *, is_error: bool = False) -> Utility:
        return Utility(metric, mean_of(cells, column), mean_of(cells, baseline), column, is_error)

    figures = dataset.results.reindex(columns=["metric", "test_accuracy", "test_error"])
    metrics = figures.dropna(how="all")["metric"]
    if metrics.nunique() == 1 and metrics.notna().all():
        return from_columns(metrics.iloc[0], "metric_value", "metric_baseline")
    facts = dataset.defenses[defense].audit
    if facts and facts.error_measure:
        return from_columns(facts.error_measure, "test_error", "baseline_error", is_error=True)
    return from_columns(ACCURACY, "test_accuracy", "baseline_accuracy")
