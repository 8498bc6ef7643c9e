"""A suite that compares defenses on an audit's own data."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
import yaml

from bench.api import Array
from bench.auditing.attacking import shipped
from bench.auditing.rows import text_columns
from bench.results.folder import private


@dataclass(frozen=True, eq=False)
class Suggestion:
    suite: dict[str, Any]
    table: pd.DataFrame

    @property
    def text(self) -> str:
        return yaml.safe_dump(self.suite, sort_keys=False, default_flow_style=None, allow_unicode=True)

    def write(self, folder: Path) -> None:
        (folder / "suite.yaml").write_text(self.text, encoding="utf-8")
        self.table.apply(_storable).to_parquet(
            private(folder / self.suite["datasets"][0]["path"]), index=False
        )


def _storable(column: "pd.Series[Any]") -> "pd.Series[Any]":
    if isinstance(column.dtype, pd.SparseDtype):
        column = pd.Series(column.to_numpy(), column.index)
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column.astype("string").astype("category")
    return column.astype("string") if column.dtype.name in ("object", "interval") else column


def suggested(model: Any, table: pd.DataFrame | None, labels: Array, groups: list[str]) -> Suggestion | None:
    if table is None:
        return None
    suite, label = shipped("suite").plain(), "label"
    while label in map(str.casefold, table.columns):
        label += "_"
    columns = {
        "label_column": label,
        "text": text_columns(table),
        "groups": [name for name in groups if name in table],
    }
    suite["datasets"][0] |= {key: value for key, value in columns.items() if value}
    if estimator := _plain_estimator(model):
        suite["model"] |= estimator
    else:
        del suite["model"]
    return Suggestion(suite, table.assign(**{label: labels}))


def _plain_estimator(model: Any) -> dict[str, Any] | None:
    """A pipeline's last step, if it is scikit-learn's own and its settings can be written down."""
    last = model.steps[-1][1] if hasattr(model, "steps") else model
    if not type(last).__module__.startswith("sklearn."):
        return None
    try:
        defaults = type(last)().get_params(deep=False)
        options = {
            key: value
            for key, value in last.get_params(deep=False).items()
            if repr(value) != repr(defaults[key])
        }
        options.pop("random_state", None)
        return {"estimator": type(last).__name__, "options": yaml.safe_load(yaml.safe_dump(options))}
    except (TypeError, yaml.YAMLError):  # it wraps another estimator
        return None
