"""How often `bench.audit` says that a model of other rows leaks. Run it for the manual's figure."""

from collections import Counter

from sklearn.ensemble import RandomForestClassifier

import bench
from helpers import blobs

SIDES = [(150, 150), (300, 60), (500, 20), (60, 300)]


def verdict(seed):
    members, others = SIDES[seed % len(SIDES)]
    x, y = blobs(members + others + 200, seed=seed)
    model = RandomForestClassifier(5, random_state=seed).fit(x[-200:, :8], y[-200:])
    sides = (x[:members, :8], y[:members]), (x[members:-200, :8], y[members:-200])
    return bench.audit(model, *sides, references=4, progress=False).verdict


if __name__ == "__main__":
    seen = Counter()
    for seed in range(200):
        seen[verdict(seed)] += 1
        if seed % 20 == 19:
            print(dict(seen), flush=True)
