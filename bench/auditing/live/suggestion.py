"""A suite that compares defenses on an audit's own data."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
import yaml

from bench.auditing.attack_list import shipped
from bench.auditing.live.classifier import LiveClassifier
from bench.auditing.request import AuditRequest
from bench.records.tables import TableSchema
from bench.results.folder import private
from bench.tables.frames import storable

_MOST_COLUMNS = 5000


@dataclass(frozen=True, eq=False)
class SuggestedSuite:
    suite: dict[str, Any]
    table: pd.DataFrame
    learner: str
    """Which learner the suite has, as the end of a sentence."""

    @property
    def text(self) -> str:
        body = yaml.safe_dump(self.suite, sort_keys=False, default_flow_style=None, allow_unicode=True)
        return f"# This compares defenses on the audit's data, {self.learner}.\n{body}"

    def write(self, folder: Path) -> None:
        # A learner's settings, such as its class weights, may name a rare class.
        private(folder / "suite.yaml").write_text(self.text, encoding="utf-8")
        storable(self.table).to_parquet(private(folder / self.suite["datasets"][0]["path"]), index=False)


def suggest_suite(classifier: LiveClassifier, request: AuditRequest) -> SuggestedSuite | None:
    """None unless it classifies a table or texts."""
    records = classifier.records
    schema = records.spec.schema
    if not isinstance(schema, TableSchema) or len(schema.columns) > _MOST_COLUMNS:
        return None
    table = schema.cells(records.given_x).copy()
    dataset: dict[str, Any] = {"label_column": _unused_name("label", table)}
    table[dataset["label_column"]] = classifier.classes.labels_of(records.y)
    if records.names.persons is not None:
        owner = request.ids if request.persons is None else request.persons
        dataset["person"] = str(owner) if isinstance(owner, str | int) else _unused_name("person", table)
        table[dataset["person"]] = records.names.persons[records.number]
    texts = [column.name for column in schema.columns if column.kind == "text" and schema.has_cells]
    dataset["text"] = [name for name in texts if name != dataset.get("person")]
    dataset["groups"] = [name for name in records.names.groups if name in table]
    suite = shipped("suite").plain()
    suite["datasets"][0] |= {key: value for key, value in dataset.items() if value}
    return SuggestedSuite(suite, table, classifier.model.write_into(suite, request.attacks.registry))


def _unused_name(name: str, table: pd.DataFrame) -> str:
    while name in map(str.casefold, table.columns):
        name += "_"
    return name
