"""Calling a user's model, and leaving it as it was."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bench.api import Array, InputError, NotApplicable, Rows
from bench.auditing.audited import AuditedModel, libraries_of
from bench.auditing.kinds import Kind, kind_of_model
from bench.auditing.request import AuditRequest, Train
from bench.auditing.trainers import ReferenceTrainer
from bench.protocol.needs import NO_NETWORK
from bench.protocol.split import Split
from bench.records import Records
from bench.records.containers import as_array, count, is_tensor
from bench.registry import Registry

if TYPE_CHECKING:
    from bench.auditing.live.audit import LiveAudit
    from bench.auditing.live.families import Family
    from bench.training import Network


@dataclass(frozen=True, eq=False)
class Conventions:
    """How the user's model and its references are to be called."""

    sklearn_config: Mapping[str, Any] = field(default_factory=dict)
    """scikit-learn keeps it for each thread, and the audit's own work does not use it."""
    tokenizer: Any = None
    output_widths: frozenset[int] = frozenset()
    """How many outputs would suit the labels, to find the answer among several that a module gives."""

    def applied(self) -> Any:
        import sklearn

        return sklearn.config_context(**self.sklearn_config)


def live_model(model: Any, what: str, conventions: Conventions) -> "LiveModel":
    return kind_of_model(model, among=LiveModel)(model, what, conventions)


def learner_behind(model: Any) -> Any:
    """The estimator that a method such as `model.predict` belongs to, or else the model itself."""
    is_method = getattr(model, "__name__", "") in ("predict", "predict_proba")
    return getattr(model, "__self__", model) if is_method else model


def as_released(train: Train, audited_model: Any) -> Train:
    """If only a model's `predict` is audited, the same holds for the models that `train` gives."""
    if getattr(audited_model, "__name__", "") != "predict":
        return train
    return lambda *arguments: train(*arguments).predict


class LiveModel(Kind):
    """Anything with `predict_proba` or `predict`, or that can be called.

    A kind must set `order` and `recognises`. The usual others are `answer`, `may_give_logits` and
    `own_trainer`, and the rest have defaults that suit most models.
    """

    task: str | None = None
    """`classifier` or `regressor`, if the model says so. Otherwise its outputs tell."""
    may_give_logits = False
    releases_weights = False
    has_oracle = False
    trains_alike_in_threads = False
    """As in `Subject`."""
    device = "cpu"
    reported: Mapping[str, float | str] = {}
    """This, `device` and `has_oracle` are as in `AuditedModel`."""

    def __init__(self, model: Any, what: str, conventions: Conventions) -> None:
        """`what` names it in errors."""
        if isinstance(model, type):
            raise InputError(f"{what} is the class {model.__name__}; pass a fitted one")
        self.model = model
        self.learner = learner_behind(model)
        self.what = what
        self.conventions = conventions
        self.queries = 0
        self.output_names: list[Any] | None = None
        """The columns of its last answer, if that was a DataFrame."""

    @classmethod
    def recognises(cls, model: Any) -> bool:
        """Any kind but the last must narrow this."""
        return True

    @classmethod
    def open(cls, request: AuditRequest) -> AuditedModel:
        from bench.auditing.live.audit import LiveAudit  # it imports scikit-learn

        return LiveAudit(cls, request)

    # What it is.

    def name(self, registry: Registry) -> str:
        """Its label in tables."""
        return str(getattr(self.learner, "__name__", type(self.learner).__name__)).strip("<>")

    def description(self, registry: Registry) -> str:
        """As in "the model is ..."."""
        return f"of the class {type(self.learner).__name__}"

    def parts(self) -> Iterable[object]:
        """The objects that it is made of, whose libraries the report names."""
        return [self.learner]

    def stored_records(self, split: Split) -> list[str]:
        """A phrase for each way in which the object itself holds its training records."""
        return []

    def feature_names(self) -> list[str] | None:
        """The columns that it was fitted on, in their order, if it says."""
        names = getattr(self.learner, "feature_names_in_", None)
        # In any other class, these two may well name the features that it makes of its columns.
        libraries = libraries_of([self.learner])
        if "catboost" in libraries:
            names = getattr(self.learner, "feature_names_", None)
        if "lightgbm" in libraries and hasattr(self.learner, "feature_name"):
            names = self.learner.feature_name()
        return None if names is None else list(names)

    def listed_classes(self) -> list[Any] | None:
        """The class of each of its outputs, if it says."""
        listed = getattr(self.model, "classes_", None)
        return self.output_names or (None if listed is None else list(np.asarray(listed).tolist()))

    def network(self, records: Records) -> "Network":
        raise NotApplicable(NO_NETWORK)

    # How others like it are made.

    def own_trainer(self, audit: "LiveAudit") -> ReferenceTrainer | None:
        """A way to train references of its own kind, without the user's `train`."""
        return None

    def own_family(self) -> "Family | None":
        """Learners of its own kind that may stand in for it, if those of `own_trainer` are unlike it."""
        return None

    # How it is asked.

    def input_of_records(self, records: Records, positions: Array) -> Any:
        return records.given_rows(positions)

    def input_of_queries(self, records: Records, queries: Rows) -> Any:
        return records.spec.schema.decode(queries)

    @property
    def has_own_labels(self) -> bool:
        """Whether `predict` stands beside its probabilities. A tuned threshold makes the two differ."""
        return hasattr(self.model, "predict_proba") and hasattr(self.model, "predict")

    def outputs(self, rows: Any, method: Callable[[Any], Any] | None = None) -> Array:
        """[rows, outputs]: probabilities, logits, labels or amounts. `method` is by default `answer`."""
        with self.asked_about(rows):
            answer = (method or self.answer)(rows)
        if not method and isinstance(answer, pd.DataFrame) and not isinstance(answer.columns, pd.RangeIndex):
            self.output_names = answer.columns.tolist()
        outputs = as_array(answer)
        if outputs.dtype == object:  # as pandas keeps text
            outputs = np.array(outputs.tolist())
        if outputs.ndim not in (1, 2) or len(outputs) != count(rows) or outputs.dtype == object:
            raise InputError(
                f"{self.what} must give one row of probabilities, one label or one amount for each record, "
                f"not {outputs.dtype} {outputs.shape}. For any other model, pass loss="
            )
        return outputs.reshape(len(outputs), -1)

    def answer(self, rows: Any) -> Any:
        """Whatever the user's model gives for rows in their own form."""
        model = self.model
        if hasattr(model, "predict_proba"):
            return model.predict_proba(rows)
        if self.task == "classifier" and not callable(model):
            raise InputError(
                f"{self.what} has no predict_proba. Pass a function that gives its scores as probabilities; "
                "or, if only its labels will be released, model.predict"
            )
        if not (callable(model) or hasattr(model, "predict")):
            raise InputError(
                f"{self.what} has no predict_proba or predict, and is no torch module or function. Pass a "
                "function that gives its answers, or pass loss="
            )
        answer = model.predict(rows) if hasattr(model, "predict") else model(rows)
        holds_tensors = isinstance(answer, tuple | Mapping) and any(
            map(is_tensor, answer.values() if isinstance(answer, Mapping) else answer)
        )
        return main_output(answer, count(rows), self.conventions.output_widths) if holds_tensors else answer

    def ready_to_answer(self) -> AbstractContextManager[None]:
        """Whatever must hold while it answers, and be undone afterwards."""
        return nullcontext()

    @contextmanager
    def asked_about(self, rows: Any) -> Iterator[None]:
        """Wraps every call of the model."""
        from sklearn.exceptions import NotFittedError

        try:
            with self.conventions.applied(), self.ready_to_answer():
                yield
        except NotFittedError as error:
            raise InputError(
                f"{self.what} was never fitted; audit the one that was trained on the members"
            ) from error
        self.queries += count(rows)


def main_output(output: Any, rows: int, widths: Collection[int]) -> Any:
    """The answer among all that a module returns: its `logits`, or the one tensor that suits the labels."""
    if isinstance(output, Mapping) and "logits" in output:
        return output["logits"]
    output = getattr(output, "logits", output)
    if is_tensor(output):
        return output
    parts = tuple(output.values()) if isinstance(output, Mapping) else output
    if not isinstance(parts, tuple | list):
        parts = ()
    of_rows = [part.reshape(rows, -1) for part in parts if is_tensor(part) and part.shape[:1] == (rows,)]
    suitable = [part for part in of_rows if part.shape[1] in widths]
    candidates = of_rows if len(of_rows) == 1 else suitable
    # Logits beside their own softmax are one answer.
    if candidates and all(_is_its_softmax(candidates[0], other) for other in candidates[1:]):
        return candidates[0]
    raise InputError(
        f"the module returns a {type(output).__name__}, and it is unclear which part holds the logits. "
        "Return them alone or under the key 'logits', or pass a function that gives the probabilities"
    )


def _is_its_softmax(first: Any, second: Any) -> bool:
    if first.shape != second.shape or first.shape[1] == 1:
        return False
    return bool((first.float().softmax(dim=1) - second.float()).abs().max() < 0.01)
