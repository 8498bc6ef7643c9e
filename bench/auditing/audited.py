"""What a kind of model hands to the driver."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from pathlib import Path
from types import ModuleType
from typing import Protocol

from bench.auditing.reference_choice import References
from bench.checks.splits import Cues
from bench.protocol.split import Split
from bench.protocol.subject import Subject
from bench.results.manifest import AuditFacts


class Suggestion(Protocol):
    """A suite that compares defenses on the audit's own data."""

    @property
    def text(self) -> str: ...

    def write(self, folder: Path) -> None: ...


class AuditedModel(ABC):
    """A fitted model with its records. To make one is to read the records, and to ask the model about them."""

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
    def references(self, count: int) -> References:
        """At most that many, in complementary pairs."""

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
