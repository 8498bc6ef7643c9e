"""Audit a text classifier, on made-up messages."""

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import bench

rng = np.random.default_rng(0)
topics = {"billing": ["invoice", "refund", "card"], "delivery": ["parcel", "late", "card"]}
labels = rng.choice(list(topics), 800).tolist()
texts = [
    " ".join([rng.choice(topics[label]), *(f"w{n}" for n in rng.integers(900, size=8))]) for label in labels
]
model = make_pipeline(TfidfVectorizer(), LogisticRegression()).fit(texts[:400], labels[:400])

audit = bench.audit(model, members=(texts[:400], labels[:400]), non_members=(texts[400:], labels[400:]))
print(audit)
