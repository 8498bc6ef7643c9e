"""An encoder that was fitted on the members gives them away, however little the model learns."""

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import bench

SIDE = 600


def audited(model, x, y, attacks=("threshold", "unknown-value")):
    members = (x[:SIDE], y[:SIDE])
    return bench.audit(model, members, (x[SIDE:], y[SIDE:]), attacks=attacks, progress=False)


def found(audit):
    row = audit.results.set_index("attack").loc["unknown-value"]
    assert row["status"] == "ok", row["reason"]
    return row["tpr_at_1pct_fpr"]


def texts_with_reference_numbers(repeats=1):
    rng = np.random.default_rng(0)
    y = rng.integers(0, 2, 2 * SIDE)
    words = [f"word{number}" for number in range(20)]
    shares = rng.dirichlet(np.full(20, 3), 2)
    texts = [
        " ".join(
            [*rng.choice(words, 6, p=shares[label]), f"REF{row // repeats}", f"own{row}" * (repeats > 1)]
        )
        for row, label in enumerate(y)
    ]
    return texts, y


def patients(dtype):
    rng = np.random.default_rng(0)
    y = rng.integers(0, 2, 2 * SIDE)
    x = pd.DataFrame({"age": rng.normal(y, 1), "street": [f"s{row // 2}" for row in range(2 * SIDE)]})
    return x.astype({"street": dtype}), y


def fitted(encoder, x, y):
    return make_pipeline(encoder, LogisticRegression(C=0.01)).fit(x[:SIDE], y[:SIDE])


def encoding_streets(**options):
    return make_column_transformer((OneHotEncoder(**options), ["street"]), remainder="passthrough")


def test_a_vocabulary_of_reference_numbers_fails_the_default_audit():
    texts, y = texts_with_reference_numbers()
    audit = audited(fitted(CountVectorizer(), texts, y), texts, y, attacks=None)
    assert found(audit) > 0.99
    assert audit.gate(0.05) == 3


def test_words_that_two_members_share_are_found_behind_rarer_ones():
    texts, y = texts_with_reference_numbers(repeats=2)
    assert found(audited(fitted(TfidfVectorizer(min_df=2), texts, y), texts, y)) > 0.95


def test_a_vocabulary_of_common_words_gives_nothing_away():
    texts, y = texts_with_reference_numbers()
    assert found(audited(fitted(CountVectorizer(min_df=10), texts, y), texts, y)) < 0.02


@pytest.mark.parametrize("dtype", [object, "string", "category"])
def test_rare_categories_are_found(dtype):
    x, y = patients(dtype)
    assert found(audited(fitted(encoding_streets(handle_unknown="ignore"), x, y), x, y)) > 0.95


def test_categories_that_are_pooled_with_unknown_ones_give_nothing_away():
    x, y = patients(object)
    encoder = encoding_streets(handle_unknown="infrequent_if_exist", min_frequency=10)
    assert found(audited(fitted(encoder, x, y), x, y)) < 0.02


@pytest.mark.parametrize(("min_df", "leaks"), [(1, True), (10, False)])
def test_random_answers_neither_hide_a_vocabulary_nor_feign_one(min_df, leaks):
    texts, y = texts_with_reference_numbers()
    model = fitted(CountVectorizer(min_df=min_df), texts, y)
    rng = np.random.default_rng(0)

    def noisy(rows):
        of_one = model.predict_proba(rows)[:, 1] + rng.normal(0, 1e-5, len(rows))
        return np.column_stack([1 - of_one, of_one])

    share = found(audited(noisy, texts, y))
    assert share > 0.95 if leaks else share < 0.03
