"""An estimator in scikit-learn's style, alone or in a pipeline. Its references are clones."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import yaml

from bench.api import InputError
from bench.auditing.kinds.estimator.clones import adjusted_clone, is_estimator, parts_of, unfitted_clone
from bench.auditing.live.model import Conventions, LiveModel, learner_behind
from bench.auditing.reference_training import ReferenceTrainer
from bench.registry import Registry
from bench.suite.entries import Builder
from bench.suite.nodes import Node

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

    def own_trainer(self, audit: "LiveAudit") -> ReferenceTrainer:
        from bench.auditing.live.audit import FunctionTrainer

        def train(x: Any, y: Any, seed: int) -> Any:
            clone = unfitted_clone(self.learner, seed)
            clone.fit(x, y)
            return clone.predict if getattr(self.model, "__name__", "") == "predict" else clone

        return FunctionTrainer(audit, train, "clones of the model")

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

    def write_into(self, suite: dict[str, Any], registry: Registry) -> str:
        """A suite can name scikit-learn's own learners, if it accepts their settings."""
        is_pipeline = hasattr(self.learner, "steps")
        estimator = self.learner.steps[-1][1] if is_pipeline else self.learner
        if not type(estimator).__module__.startswith("sklearn."):
            return super().write_into(suite, registry)
        try:
            defaults = type(estimator)().get_params(deep=False)
            options = {
                key: value
                for key, value in estimator.get_params(deep=False).items()
                if repr(value) != repr(defaults[key]) and key != "random_state"
            }
            suite["model"] |= {
                "estimator": type(estimator).__name__,
                "options": yaml.safe_load(yaml.safe_dump(options)),
            }
            Builder(registry, {}).single("model", Node(None, "model").holding(suite["model"]))
        except (TypeError, yaml.YAMLError, InputError):  # it wraps another estimator, or has such a setting
            return super().write_into(suite, registry)
        other_steps = " but not your pipeline's other steps" if is_pipeline else ""
        return f"with your {type(estimator).__name__}{other_steps}"


def _suits_threads(part: object) -> bool:
    """liblinear and libsvm keep one random generator for all threads, as a library that we do not know may."""
    module = type(part).__module__
    if not is_estimator(part):
        return not (isinstance(part, str) and part == "liblinear")
    return module.startswith(_LIBRARIES_THAT_SUIT_THREADS) and not module.startswith("sklearn.svm")


KIND = Estimator
