"""What a kind of model hands to the driver."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import replace
from types import ModuleType
from typing import Any

from bench.api import Array
from bench.auditing.references import References
from bench.auditing.request import AuditRequest, Train
from bench.auditing.trainers import PortableTrainer, Training
from bench.checks.blind import BlindCheck
from bench.checks.splits import Cues
from bench.protocol.needs import ThreatModel
from bench.protocol.split import Split
from bench.protocol.subject import Subject
from bench.results.manifest import AuditFacts

FROM_TRAIN = "from train="
CLONES = "clones of the model"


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

    @abstractmethod
    def references(self, count: int | None, shift: BlindCheck | None) -> References:
        """That many, or with None as many as suit the sides. `shift` is any that divides those."""

    @abstractmethod
    def facts(self, references: References) -> AuditFacts:
        """What the report says of the model, and what to do next. This is asked after the attacks."""

    def cues(self) -> Cues:
        """What the checks of the two sides read."""
        return Cues.of(self.split.records)

    @property
    def threat_model(self) -> ThreatModel:
        spec = self.split.records.spec
        return ThreatModel(
            is_image=spec.is_image,
            has_cells=spec.schema.has_cells,
            answers=self.subject.offers,
            has_spare_rows=False,
            releases_weights="weights" in self.subject.offers,
            attacker_can_train=False,
            no_references_because=self.lacks_references_because,
        )


class TrainableModel(AuditedModel):
    """One of which a function `train(x, y, seed)` can make others."""

    request: AuditRequest

    @abstractmethod
    def training(self, function: Train, rows: Array, seed: Any) -> Training:
        """The call of that function on the rows at these positions, in the user's own form."""

    @abstractmethod
    def as_reference(self, model: Any, trained_on: Array) -> Subject:
        """A newly trained model that takes the user's rows."""

    def request_about(self, model: Any) -> AuditRequest:
        """The same audit, of another model that was trained on the members."""
        return replace(self.request, model=model)


class FunctionTrainer(PortableTrainer):
    """Models from a function of the user's own rows and answers."""

    def __init__(self, audited: TrainableModel, function: Train, description: str) -> None:
        self.description = description
        self.device = audited.device
        self.scheduler = audited.request.scheduler
        self.audited = audited
        self.function = function

    def training(self, split: Split, seed: Any) -> Training:
        return self.audited.training(self.function, split.train, seed)

    def as_subject(self, model: Any, split: Split) -> Subject:
        return self.audited.as_reference(model, split.train)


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
