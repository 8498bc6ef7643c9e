"""Made-up panels, for their intervals' coverage and false alarms. Run it for the manual's figures."""

from dataclasses import dataclass

import numpy as np

from bench.calibration import calibrate
from bench.calibration.membership import other_rounds
from bench.calibration.shrinkage import shrunk
from bench.metrics.panels import Trials
from bench.metrics.roc import relative_ranks
from bench.protocol.split import Folds
from bench.verdicts.sign_flips import sign_flip_tests


@dataclass(frozen=True)
class Recipe:
    gap: float
    """The mean by which training lifts a record's signal. A few records are lifted far more."""
    models: int = 8
    folds: int = 2
    records: int = 1000
    classes: int = 4
    training_noise: float = 0.15
    """How far one model's leak strays from the recipe's, as a share."""


@dataclass
class MadeUpPanel:
    signals: np.ndarray
    members: np.ndarray
    y: np.ndarray
    folds: int

    @classmethod
    def of(cls, recipe, seed):
        """New records and new models. Each model also favours some classes."""
        rng = np.random.default_rng(seed)
        orders = [rng.permutation(recipe.records) for _ in range(recipe.models // recipe.folds)]
        members = np.zeros((recipe.models, recipe.records), dtype=bool)
        for model in range(recipe.models):
            members[model, Folds(recipe.folds).kept_by(model, orders[model // recipe.folds])] = True
        y = rng.integers(recipe.classes, size=recipe.records)
        ease = 2 * rng.normal(size=recipe.records)
        gaps = recipe.gap * rng.lognormal(-0.5 - ease / 4, 0.85)
        strength = rng.lognormal(0, recipe.training_noise, size=(recipe.models, 1))
        noise = rng.normal(size=members.shape) + 0.3 * rng.normal(size=(recipe.models, recipe.classes))[:, y]
        return cls(ease + strength * gaps * members + noise, members, y, recipe.folds)

    @property
    def trials(self):
        target, record = np.indices(self.members.shape)
        return Trials(record.ravel(), target.ravel())

    def scores(self, attack):
        if attack == "threshold":
            return self.signals.ravel()
        by_target = []
        for target in range(len(self.members)):
            references = other_rounds(target, len(self.members), self.folds)
            signals, members = self.signals[[target, *references]], self.members[references]
            if attack == "calibrated":
                by_target.append(calibrate(signals, members, self.y))
            else:
                by_target.append(shrunk(signals, members, signals[1:].mean(axis=0)).log_ratio)
        return np.ravel(by_target)


def coverage(recipe, attack, draws=300, fpr=0.01):
    """Of the AUC's and the TPR's intervals. The truth is the figure's mean over all the draws."""
    aucs, tprs = [], []
    for seed in range(draws):
        panel = MadeUpPanel.of(recipe, seed)
        score, member = panel.scores(attack), panel.members.ravel()
        aucs.append(panel.trials.auc(score, member))
        tprs.append(panel.trials.tpr(score, member, fpr))
    found = {}
    for name, intervals in {"auc": aucs, "tpr": tprs}.items():
        truth = np.mean([each.value for each in intervals])
        found[name] = float(np.mean([each.low <= truth <= each.high for each in intervals]).round(3))
    return found


def leaks(recipe, seed, attacks=("threshold", "likelihood")):
    panel = MadeUpPanel.of(recipe, seed)
    ranks = {attack: relative_ranks(panel.scores(attack)) for attack in attacks}
    labels = np.tile(panel.y, recipe.models)
    groups = {str(label): np.flatnonzero(labels == label) for label in range(recipe.classes)}
    tests = sign_flip_tests(
        ranks, panel.members.ravel(), groups, 1, panel.trials, set(attacks) - {"threshold"}
    )
    return any(test.beats_chance for test in tests)


SETTINGS = {
    "harmless": (Recipe(0), "likelihood"),
    "harmless, without references": (Recipe(0), "threshold"),
    "slight": (Recipe(0.5), "likelihood"),
    "severe": (Recipe(2), "likelihood"),
    "severe, without references": (Recipe(2), "threshold"),
    "severe, and very noisy in training": (Recipe(2, training_noise=0.4), "likelihood"),
    "a panel of 4": (Recipe(1, models=4), "calibrated"),
    "five folds": (Recipe(0.7, models=20, folds=5), "likelihood"),
    "two rounds of five folds": (Recipe(0.7, models=10, folds=5), "calibrated"),
}

if __name__ == "__main__":
    for name, setting in SETTINGS.items():
        print(f"{name}: {coverage(*setting)}", flush=True)
    print(f"canaries at 0.1% FPR: {coverage(Recipe(3, models=12, records=400), 'likelihood', fpr=0.001)}")
    for recipe, attack in [
        (Recipe(0), "likelihood"),
        (Recipe(0, classes=50), "likelihood"),
        (Recipe(0, 4), "calibrated"),
    ]:
        alarms = sum(leaks(recipe, seed, ("threshold", attack)) for seed in range(300))
        print(
            f"false alarms in 300, with {recipe.models} models and {recipe.classes} classes: {alarms}",
            flush=True,
        )
