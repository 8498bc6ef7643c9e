"""Repairs on Adult: their cost in ROC AUC and in time, and their leak by an independent measure."""

import time

import numpy as np
import pytest
from lightgbm import LGBMClassifier
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import roc_auc_score, roc_curve
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import bench
from bench.plugins.datasets.public_tables import Adult
from bench.store.folders import data_folder

DATA = data_folder(None)  # before the tests' fixtures hide it
LEARNERS = {
    "forest": lambda: RandomForestClassifier(random_state=0),
    "xgboost": lambda: pytest.importorskip("xgboost").XGBClassifier(),
    "lightgbm": lambda: LGBMClassifier(verbose=-1),
    "network": lambda: make_pipeline(StandardScaler(), MLPClassifier((64,), random_state=0)),
}
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


@pytest.fixture
def adult(timing):
    """Gives a draw's 4,000 members, 1,000 non-members and 10,000 fresh rows."""
    if not timing:
        pytest.skip("it needs Adult")
    rows = Adult().load(DATA).train

    def draw(number):
        order = np.random.default_rng(number).permutation(len(rows))
        return [(rows.x[part], rows.y[part]) for part in np.split(order[:15_000], [4000, 5000])]

    return draw


def repaired(learner, members, others):
    audit = bench.audit(learner.fit(*members), members, others, progress=False)
    started = time.perf_counter()
    return audit.repair("5%"), time.perf_counter() - started


def roc_auc(model, rows):
    return roc_auc_score(rows[1], model.predict_proba(rows[0])[:, 1])


def independent_tprs(model, members, others, models=40):
    """Overall and in each class, at 1% FPR: online LiRA on fresh clones, with none of the product's code."""
    x, y = (np.concatenate(parts) for parts in zip(members, others, strict=True))
    rng = np.random.default_rng(77)
    inside = np.concatenate(
        [rng.permutation(len(x)) % 5 != np.arange(5)[:, None] for _ in range(models // 5)]
    )
    signals = []
    for rows in inside:
        seeds = {
            name: int(rng.integers(2**31)) for name in model.get_params() if name.endswith("random_state")
        }
        probs = clone(model).set_params(**seeds).fit(x[rows], y[rows]).predict_proba(x)
        of_the_truth = probs[np.arange(len(x)), y].astype(float).clip(1e-6, 1 - 1e-6)
        signals.append(np.log(of_the_truth / (1 - of_the_truth)))
    signals = np.array(signals)
    scores = []
    for target, signal in enumerate(signals):
        others = np.arange(models) // 5 != target // 5
        sides = [inside[others], ~inside[others]]
        mean_in, mean_out = (signals[others].mean(axis=0, where=side) for side in sides)
        variance = ((signals[others] - np.where(sides[0], mean_in, mean_out)) ** 2).mean(axis=0) + 1e-9
        scores.append(((signal - mean_out) ** 2 - (signal - mean_in) ** 2) / variance)

    def tpr(records):
        fprs, tprs, _ = roc_curve(inside[:, records].ravel(), np.array(scores)[:, records].ravel())
        return np.interp(0.01, fprs, tprs)

    return [tpr(records) for records in (y >= 0, y == 0, y == 1)]


@pytest.mark.parametrize("name", LEARNERS)
def test_a_default_model_is_repaired_at_little_cost(name, adult, say):
    members, others, fresh = adult(0)
    model = LEARNERS[name]()
    repair, seconds = repaired(model, members, others)
    before, after = (max(independent_tprs(each, members, others)) for each in (model, repair.model))
    say(
        f"{name}: {repair.settings} in {seconds:.0f} s. ROC AUC {roc_auc(model, fresh):.3f} to "
        f"{roc_auc(repair.model, fresh):.3f}, and the worst class's TPR {before:.1%} to {after:.1%}"
    )
    assert before > 0.05  # so the measurement can see a leak
    assert roc_auc(repair.model, fresh) > roc_auc(model, fresh) - 0.01


def test_the_fixed_rule_of_sacro_ml_for_forests(adult, say):
    members, others, fresh = adult(0)
    model = RandomForestClassifier(min_samples_leaf=5, random_state=0).fit(*members)
    worst = max(independent_tprs(model, members, others))
    say(f"Leaves of five: ROC AUC {roc_auc(model, fresh):.3f}, and the worst class's TPR {worst:.1%}")
    assert worst > 0.01


def test_beside_one_audit_of_a_forest_by_sacro_ml(adult, say):
    members, others, _ = adult(0)
    lira, target = (
        pytest.importorskip(f"sacroml.attacks.{name}") for name in ("likelihood_attack", "target")
    )
    repair, seconds = repaired(LEARNERS["xgboost"](), members, others)
    forest = LEARNERS["forest"]().fit(*members)
    given = target.Target(
        model=forest, X_train=members[0], y_train=members[1], X_test=others[0], y_test=others[1]
    )
    started = time.perf_counter()
    lira.LIRAAttack(output_dir="sacro", write_report=False).attack(given)
    say(f"Repairing XGBoost: {seconds:.0f} s. SACRO-ML on a forest: {time.perf_counter() - started:.0f} s")
    assert repair.model is not None


def test_at_most_one_of_twenty_repairs_is_above_the_limit(adult, say):
    worst = []
    for draw in range(1, 21):
        members, others, _ = adult(draw)
        repair, _ = repaired(LEARNERS[["xgboost", "lightgbm"][draw % 2]](), members, others)
        worst.append(max(independent_tprs(repair.model, members, others)))
    say(f"The worst class's TPR in 20 repairs: {', '.join(f'{tpr:.1%}' for tpr in sorted(worst))}")
    assert sum(tpr > 0.05 for tpr in worst) <= 1
