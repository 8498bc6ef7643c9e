"""What a kind of model hands to the driver."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

import pandas as pd
import yaml

from bench.auditing.references import References
from bench.checks.blind import BlindCheck
from bench.checks.splits import Cues
from bench.protocol.split import Split
from bench.protocol.subject import Subject
from bench.results.folder import private
from bench.results.manifest import AuditFacts
from bench.tables.frames import storable


@dataclass(frozen=True, eq=False)
class Suggestion:
    """A suite that compares defenses on the audit's own data."""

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


class AuditedModel(ABC):
    """A fitted model with its records. Making one reads the records, and asks the model about them."""

    subject: Subject
    split: Split
    default_name = "model"
    answers_changed_queries = False
    lacks_references_because = ""
    """Empty unless it is known from the start that there will be none."""
    device = "cpu"
    libraries: Mapping[str, str] = {}
    """The versions of those that the model rests on."""
    reported: Mapping[str, float | str] = {}
    """What its defense reported when it was fitted, such as its ε."""
    has_oracle = False
    suggestion: Suggestion | None = None

    @abstractmethod
    def references(self, count: int | None, shift: BlindCheck | None) -> References:
        """That many, or with None as many as suit the sides. `shift` is any that divides those."""

    @abstractmethod
    def facts(self, references: References) -> AuditFacts:
        """What the report says of the model, and what to do next. This is asked after the attacks."""

    def cues(self) -> Cues:
        """What the checks of the two sides read."""
        return Cues.of(self.split.records)


def libraries_of(parts: Iterable[object]) -> dict[str, str]:
    """The version of each library that is one of these objects, or defines the class of one."""
    modules = set()
    for part in parts:
        modules |= (
            {part.__name__}
            if isinstance(part, ModuleType)
            else {each.__module__ for each in type(part).__mro__}
        )
    packages = {module.partition(".")[0] for module in modules} - sys.stdlib_module_names
    versions = {name: getattr(sys.modules.get(name), "__version__", None) for name in packages}
    versions.pop("sklearn", None)  # every run records it, as scikit-learn
    return {name: str(version) for name, version in versions.items() if version}
