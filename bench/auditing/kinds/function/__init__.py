"""Any other model: a function, an object with `predict_proba` or `predict`, or what `loss` takes."""

import inspect
from collections.abc import Iterator

from bench.auditing.kinds import kind_of_model
from bench.auditing.live.model import LiveModel
from bench.registry import Registry


class Function(LiveModel):
    order = 100

    def description(self, registry: Registry) -> str:
        return "a function" if inspect.isroutine(self.learner) else super().description(registry)

    def parts(self) -> Iterator[object]:
        """It usually wraps a model of another kind, which it refers to or holds."""
        yield self.learner
        held = getattr(getattr(self.learner, "__self__", self.learner), "__dict__", {})
        if inspect.isfunction(self.learner):
            variables = inspect.getclosurevars(self.learner)
            held = {**variables.nonlocals, **variables.globals}
        for part in held.values():
            kind = kind_of_model(part, among=LiveModel)
            is_a_model = kind is not Function and not isinstance(part, type)
            yield from kind(part, self.what, self.conventions).parts() if is_a_model else [part]


KIND = Function
