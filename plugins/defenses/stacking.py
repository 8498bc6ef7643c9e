import numpy as np
from pydantic import PositiveFloat, PositiveInt
from scipy.special import softmax

from bench.api import Array, Defense, DefenseContext, NotApplicable, State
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
        from sklearn.linear_model import LogisticRegression

        part = stratified_parts(ctx.rows.y, 3, ctx.rng("stacking parts"))
        first, second, third = (ctx.rows[part == index] for index in range(3))
        if len(np.unique(third.y)) < 2:
            raise NotApplicable("a third of the training rows holds only one class")
        state = {
            "network": ctx.train(first, name="first part"),
            "forest": fit_forest(second.x, second.y, ctx.spec.classes, ctx.rng("forest"), trees=self.trees),
        }
        top = LogisticRegression(C=self.inverse_penalty, max_iter=1000).fit(
            _base_probs(state, third.x), third.y
        )
        # A class that the third part lacks is never predicted. With two classes only the second has weights.
        weights, bias = np.zeros((ctx.spec.classes, top.coef_.shape[1])), np.full(ctx.spec.classes, -np.inf)
        bias[top.classes_] = 0
        weighted = top.classes_[-len(top.coef_) :]
        weights[weighted], bias[weighted] = top.coef_, top.intercept_
        return state | {"weights": weights, "bias": bias}

    def probs(self, state: State, x: Array) -> Array:
        return np.asarray(softmax(_base_probs(state, x) @ state["weights"].T + state["bias"], axis=1))


def _base_probs(state: State, x: Array) -> Array:
    return np.hstack([state["network"].probs(x), forest_probs(state["forest"], x)])
