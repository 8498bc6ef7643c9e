"""An estimator in scikit-learn's style, alone or in a pipeline. Its references are clones."""

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

from bench.auditing.audited import CLONES, FunctionTrainer
from bench.auditing.kinds.estimator.clones import adjusted_clone, fitted_clone, is_estimator, parts_of
from bench.auditing.kinds.estimator.stored_records import stored_records
from bench.auditing.live.model import Conventions, LiveModel, as_released, learner_behind
from bench.auditing.trainers import ReferenceTrainer
from bench.protocol.split import Split

if TYPE_CHECKING:
    from bench.auditing.live.audit import LiveAudit
    from bench.auditing.live.families import Family

_LIBRARIES_THAT_SUIT_THREADS = ("sklearn", "xgboost", "lightgbm")
_SETTINGS_OF_A_DEVICE = ("device", "device_type", "task_type")


class Estimator(LiveModel):
    order = 50

    @classmethod
    def recognises(cls, model: Any) -> bool:
        return is_estimator(learner_behind(model))

    def __init__(self, model: Any, what: str, conventions: Conventions) -> None:
        super().__init__(model, what, conventions)
        has_tags = hasattr(self.learner, "__sklearn_tags__")
        self.task = (
            self.learner.__sklearn_tags__().estimator_type
            if has_tags
            else getattr(self.learner, "_estimator_type", None)
        )
        parts = list(self.parts())
        self.trains_alike_in_threads = all(map(_suits_threads, parts))
        settings = [part.get_params(deep=False) for part in parts if is_estimator(part)]
        devices = [
            str(own[name]).lower() for own in settings for name in _SETTINGS_OF_A_DEVICE if own.get(name)
        ]
        self.device = next((device for device in devices if device.startswith(("cuda", "gpu", "mps"))), "cpu")

    def parts(self) -> Iterator[Any]:
        return parts_of(self.learner)

    def stored_records(self, split: Split) -> list[str]:
        return stored_records(self.learner, split)

    def own_trainer(self, audit: "LiveAudit") -> ReferenceTrainer:
        trainer = FunctionTrainer(audit, as_released(partial(fitted_clone, self.learner), self.model), CLONES)
        trainer.is_safe_in_threads = self.trains_alike_in_threads
        return trainer

    def own_family(self) -> "Family":
        from bench.auditing.live.families import Family

        # A clone has the model's own form, and may be far off only in its length or its weights.
        return Family(
            "adjusted clones of the model",
            lambda capacity: adjusted_clone(self.learner, capacity),
            takes_user_rows=True,
            most_capacity=1024,
            is_the_models_own=True,
        )


def _suits_threads(part: object) -> bool:
    """liblinear and libsvm keep one random generator for all threads, as an unknown library may."""
    module = type(part).__module__
    if not is_estimator(part):
        return not (isinstance(part, str) and part == "liblinear")
    return module.startswith(_LIBRARIES_THAT_SUIT_THREADS) and not module.startswith("sklearn.svm")


KIND = Estimator
