"""How often sound models pass the gate at 5% with no waiver. Run it for the manual's figures."""

import sys
import time

import numpy as np
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

import bench

CASES = {
    "5% positives": {"intercept": -3.9},
    "balanced class weights": {"intercept": -1.9, "class_weight": "balanced"},
    "a time-ordered split": {"drift": 0.6},
    "1,000 rows": {"rows": 1000},
}


def sound_audit(seed, rows=5000, intercept=0.0, drift=0.0, class_weight=None, **options):
    """Of a logistic regression on a split of 80 to 20. The first and the last column drift."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, 4)) + np.linspace(0, drift, rows)[:, None] * [0.3, 0, 0, 1]
    y = (rng.random(rows) < expit(intercept + 1.5 * x[:, 0] + 0.5 * x[:, 1])).astype(int)
    cut = rows * 4 // 5
    model = LogisticRegression(class_weight=class_weight).fit(x[:cut], y[:cut])
    return bench.audit(model, (x[:cut], y[:cut]), (x[cut:], y[cut:]), progress=False, **options)


if __name__ == "__main__":
    first_seed = int(sys.argv[1]) if sys.argv[1:] else 0
    for name, case in CASES.items():
        started = time.perf_counter()
        audits = (sound_audit(seed, **case) for seed in range(first_seed, first_seed + 20))
        held = [(audit.verdict, audit.cautions) for audit in audits if audit.gate(0.05) != 0]
        print(
            f"{name}: {20 - len(held)} of 20 pass, in {time.perf_counter() - started:.0f} s", held, flush=True
        )
