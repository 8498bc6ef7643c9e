"""What `bench.fit` or `bench.load` gave. Its references are the same defense, fitted again."""

import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from bench.auditing.live.model import Conventions, LiveModel, learner_behind
from bench.auditing.trainers import ReferenceTrainer
from bench.engine.defense_facts import as_columns
from bench.engine.descriptions import has_oracle
from bench.records import Records
from bench.records.records import batches_of
from bench.registry import Registry

if TYPE_CHECKING:
    from bench.auditing.live.audit import LiveAudit
    from bench.fitted import Fitted
    from bench.training import Network


class FittedDefense(LiveModel):
    order = 30
    learner: "Fitted"
    releases_weights = True
    has_own_labels = False
    """Its contract holds its labels to its probabilities."""

    @classmethod
    def recognises(cls, model: Any) -> bool:
        """Without importing torch: whoever has one has imported its class."""
        module = sys.modules.get("bench.fitted")
        return module is not None and isinstance(learner_behind(model), module.Fitted)

    def __init__(self, model: Any, what: str, conventions: Conventions) -> None:
        super().__init__(model, what, conventions)
        self.device = self.learner.device
        self.reported = as_columns(self.learner.shareable_facts)
        self.has_oracle = has_oracle(self.learner.defense)

    def name(self, registry: Registry) -> str:
        registry = Registry.discover(self.learner.plugins)
        return f"{registry.name_of(self.learner.model)} with {registry.name_of(self.learner.defense)}"

    def description(self, registry: Registry) -> str:
        fitted = self.learner
        registry = Registry.discover(fitted.plugins)
        return (
            f"the model {registry.name_of(fitted.model)} under the defense {registry.name_of(fitted.defense)}"
        )

    def parts(self) -> Iterator[object]:
        for name in ("torch", *self.learner.model.libraries, *self.learner.defense.libraries):
            yield sys.modules.get(name)

    def feature_names(self) -> list[str] | None:
        return self.learner.columns

    def listed_classes(self) -> list[Any]:
        return list(self.learner.classes.tolist())

    def network(self, records: Records) -> "Network":
        """An attack gives the network its own features, so those must be the ones that the network takes."""
        for batch in batches_of(np.arange(len(records)), records.spec.shape):
            if not np.array_equal(self.learner.features(records.given_rows(batch)), records.x[batch]):
                return super().network(records)
        return self.learner.deployed.network

    def own_trainer(self, audit: "LiveAudit") -> ReferenceTrainer | None:
        from bench.auditing.kinds.defense.refits import Refits  # it imports torch

        return Refits(audit, self.learner) if audit.split.records.names.classes else None


KIND = FittedDefense
