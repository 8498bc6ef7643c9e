import lightgbm
import numpy as np

from bench import hookimpl
from bench.api import Learner


class LightGbm(Learner):
    """LightGBM's boosted trees, kept as text."""

    libraries = ("lightgbm",)
    trees: int = 100

    def fit(self, x, y, seed):
        fitted = lightgbm.LGBMClassifier(n_estimators=self.trees, random_state=seed, verbose=-1).fit(x, y)
        return {"text": fitted.booster_.model_to_string()}

    def probs(self, state, x):
        answer = lightgbm.Booster(model_str=state["text"]).predict(x)
        return np.c_[1 - answer, answer] if answer.ndim == 1 else answer


@hookimpl
def bench_models():
    return {"lightgbm": LightGbm}
