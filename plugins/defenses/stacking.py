import numpy as np
from pydantic import PositiveFloat, PositiveInt
from scipy.special import softmax

from bench.api import Array, Defense, DefenseContext, NotApplicable, State, logistic_regression
from bench.plugins._forest import fit_forest, forest_probs
from bench.plugins._papers import ML_LEAKS
from bench.plugins.defenses._shards import stratified_parts


class Stacking(Defense):
    """Model stacking: a network, a forest, and logistic regression over both, on three disjoint parts."""

    paper = ML_LEAKS
    libraries = ("scikit-learn",)

    trees: PositiveInt = 100
    inverse_penalty: PositiveFloat = 1
    """The logistic regression's C."""

    def fit(self, ctx: DefenseContext) -> State:

        part = stratified_parts(ctx.rows, 3, ctx.rng("stacking parts"))
        first, second, third = (ctx.rows[part == index] for index in range(3))
        if len(np.unique(third.y)) < 2:
            raise NotApplicable("a third of the training rows holds only one class")
        state = {
            "network": ctx.train(first, name="first part"),
            "forest": fit_forest(second.x, second.y, ctx.spec.classes, ctx.rng("forest"), trees=self.trees),
        }
        combiner = logistic_regression(1 / self.inverse_penalty, max_iter=1000)
        combiner.fit(_base_probs(state, third.x), third.y)
        weights = np.zeros((ctx.spec.classes, combiner.coef_.shape[1]))
        bias = np.full(ctx.spec.classes, -np.inf)  # a class that the third part lacks is never predicted
        bias[combiner.classes_] = 0
        # With two classes, scikit-learn gives weights to the second only.
        weighted_classes = combiner.classes_[-len(combiner.coef_) :]
        weights[weighted_classes] = combiner.coef_
        bias[weighted_classes] = combiner.intercept_
        return state | {"weights": weights, "bias": bias}

    def probs(self, state: State, x: Array) -> Array:
        return np.asarray(softmax(_base_probs(state, x) @ state["weights"].T + state["bias"], axis=1))


def _base_probs(state: State, x: Array) -> Array:
    """[rows, 2·classes]: the network's probabilities, then the forest's."""
    return np.hstack([state["network"].probs(x), forest_probs(state["forest"], x)])
