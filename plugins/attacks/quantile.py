from typing import TYPE_CHECKING

import numpy as np

from bench.api import Array, Attack, AttackContext, NotApplicable, Samples, Target
from bench.plugins.attacks._signals import one_hot, true_class

if TYPE_CHECKING:
    from bench.training import Network

_FOLDS, _FEWEST_ROWS = 3, 30


class Quantile(Attack):
    """Predict how sure the target would be of this record as a non-member, and score the excess."""

    needs = {"probs", "spare", "train"}
    paper = "Bertran et al., Scalable Membership Inference Attacks via Quantile Regression, NeurIPS 2023"
    libraries = ("scikit-learn",)

    def score(self, target: Target, candidates: Samples, ctx: AttackContext) -> Array:
        spare = ctx.spare
        if len(spare) < _FEWEST_ROWS:
            raise NotApplicable(f"it needs at least {_FEWEST_ROWS} spare rows")
        # The attacker's own networks say how hard a record is. None describes a row that it was trained on.
        fold = np.arange(len(spare)) % _FOLDS
        helpers = [ctx.train(spare[fold != index], name=f"helper {index}") for index in range(_FOLDS)]
        described = [_describe(helper, spare[fold == index], ctx) for index, helper in enumerate(helpers)]
        outside = np.argsort(fold, kind="stable")
        centre, spread = _regress(
            np.concatenate(described),
            margin(target.probs(spare.x), spare.y)[outside],
            [_describe(helper, candidates, ctx) for helper in helpers],
        )
        return np.asarray((margin(target.probs(candidates.x), candidates.y) - centre) / spread)

    def own_trainings(self) -> int:
        return _FOLDS


def margin(probs: Array, y: Array) -> Array:
    """The true class's log-probability, less the largest other. An exact 0 counts as the least seen."""
    logs = np.log(probs.clip(probs.min(where=probs > 0, initial=1) / 2))
    return np.asarray(true_class(logs, y) - np.where(one_hot(y, probs.shape[1]), -np.inf, logs).max(axis=1))


def _describe(helper: "Network", rows: Samples, ctx: AttackContext) -> Array:
    views = [rows.x, rows.x[:, :, ::-1]] if ctx.spec.is_image else [rows.x]
    answers = [helper.probs(x) for x in views]
    margins, mean = [margin(probs, rows.y) for probs in answers], np.mean(answers, axis=0)
    return np.column_stack(
        [*margins, np.abs(np.mean(margins, axis=0)), mean, one_hot(rows.y, ctx.spec.classes)]
    )


def _regress(features: Array, signal: Array, asked: list[Array]) -> tuple[Array, Array]:
    """A Gaussian's mean and deviation. Linear models, since overfitting would inflate the FPR."""
    from sklearn.linear_model import GammaRegressor, RidgeCV
    from sklearn.preprocessing import StandardScaler

    scaler = StandardScaler().fit(features)
    features, unknown = scaler.transform(features), scaler.transform(np.mean(asked, axis=0))
    centre = RidgeCV(np.logspace(0, 4, 9)).fit(features, signal)
    errors = np.abs(signal - centre.predict(features)) + 1e-6 * signal.std() + 1e-12
    return centre.predict(unknown), GammaRegressor(alpha=0.3).fit(features, errors).predict(unknown)
