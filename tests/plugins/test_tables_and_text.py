"""The approximate oracle, the edge walk and the views, on tables and text."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.spatial.distance import cdist
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier

import bench
from bench.api import Samples, Schema
from bench.plugins.attacks._table_walks import Terrain
from bench.plugins.attacks.edge_walk import _INVALID_ROWS
from bench.plugins.oracles._nearest_rows import fit_index, nearest_by_shard
from bench.tables.text import text_features

TOWN = slice(3, 7)
WALK = {"use": "edge-walk", "queries": 55, "label": "edge-walk"}


def table(count, seed):
    """Three measurements, of which one is whole, then a category of four levels, and a flag."""
    rng = np.random.default_rng(seed)
    amounts = rng.normal(size=(count, 2)) * [1, 50]
    town = np.eye(4)[rng.integers(4, size=count)]
    x = np.column_stack([amounts, rng.integers(900, size=count), town, rng.random(count) < 0.3])
    return x.astype("f4"), (x[:, 0] + town[:, 0] + rng.logistic(size=count) > 0).astype(int)


def is_valid(x):
    has_one_town = (x[:, TOWN].sum(axis=1) == 1).all()
    return has_one_town and np.isin(x[:, 3:], (0, 1)).all() and (x[:, 2] % 1 == 0).all()


def test_a_view_moves_a_categorys_features_together():
    x, _ = table(500, 0)
    schema = Schema.guess(x)
    assert list(schema.parts) == [0, 1, 2, 3, 3, 3, 3, 4]
    view = schema.view(x, 0.3, np.random.default_rng(0))
    assert is_valid(view)
    assert (view[:, 0] != x[:, 0]).mean() == pytest.approx(0.3, abs=0.06)


def test_a_view_of_a_text_exchanges_a_share_of_its_words():
    rng = np.random.default_rng(0)
    x = text_features([" ".join(f"w{word}" for word in rng.integers(900, size=12)) for _ in range(300)], None)
    schema = Schema.guess(x)
    assert [column.kind for column in schema.columns] == ["text"]
    view = schema.view(x, 0.3, rng)
    assert (view[x != 0] != 0).mean() == pytest.approx(0.7, abs=0.03)
    assert ((view != 0) != (x != 0)).any(axis=1).mean() > 0.9


def test_the_lookup_equals_a_plain_search_and_a_tenth_of_strangers_match():
    x, y = table(1500, 0)
    strangers, _ = table(1500, 1)
    homes = np.arange(1500)[:, None] % 3 == np.arange(3)
    state = fit_index(Samples(x, y), Schema.guess(x), homes, radius=None)
    scales = np.r_[x[:, :3].std(axis=0), np.ones(5)]
    distances = cdist(strangers / scales, x / scales)
    expected = np.column_stack([distances[:, own].min(axis=1) for own in homes.T])
    assert nearest_by_shard(state, strangers)[0] == pytest.approx(expected**2, abs=1e-3)
    assert (expected.min(axis=1) <= state["radius"]).mean() == pytest.approx(0.1, abs=0.04)


def test_a_walk_keeps_to_valid_rows():
    x, _ = table(500, 0)
    rng = np.random.default_rng(0)
    path = Terrain.of(x, Schema.guess(x), rng).path(0, x, rng)
    assert all(is_valid(path.rows_at(np.full(500, position))) for position in (0.03, 0.5, 1))


@cache
def shielded(seed):
    training = {"epochs": 5, "min_steps": 0}
    defense = {"use": "miashield", "shards": 3}
    return bench.fit(defense, *table(900, seed), spare=table(200, 9), training=training, seed=0)


def aucs(model, members, others, attacks, **options):
    result = bench.audit(model, members, others, attacks=attacks, progress=False, **options)
    return result.results.set_index("attack").auc


def test_miashield_on_a_table_withstands_a_nudge_and_falls_to_the_walk():
    members, others = table(900, 0), table(900, 1)
    found = aucs(shielded(0), members, others, ["threshold", "nudge", WALK])
    assert found[["threshold", "nudge"]].to_numpy() == pytest.approx(0.5, abs=0.06)
    assert found["edge-walk"] > 0.85
    assert aucs(shielded(2), members, others, [WALK])["edge-walk"] == pytest.approx(0.5, abs=0.06)


def test_a_walk_says_when_it_left_the_valid_rows():
    def note(columns):
        x, y = table(400, 0)
        x = np.column_stack([x, np.random.default_rng(0).random((400, 20)) < 0.5])[:, columns]
        model = LogisticRegression(max_iter=500).fit(x[:200], y[:200])
        result = bench.audit(model, (x[:200], y[:200]), (x[200:], y[200:]), attacks=[WALK], progress=False)
        return _INVALID_ROWS in " ".join(result.summary(full=True).split())

    assert (note(slice(8)), note(slice(3, None))) == (False, True)


def test_views_show_what_one_label_cannot_and_noise_moves_categories():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.choice(list("abcd"), (1200, 12))).add_prefix("c")
    x = pd.get_dummies(frame).to_numpy("f4")
    y = (x[:, 0] + x[:, 4] + rng.logistic(size=1200) > 0.5).astype(int)

    def train(x, y, seed):
        return KNeighborsClassifier(3).fit(x, y)

    attacks = [
        {"use": "calibrated-labels", "label": "with views"},
        {"use": "calibrated-labels", "table_views": 0, "label": "without"},
        {"use": "noise", "copies": 8, "label": "noise"},
    ]
    found = aucs(train(x[:600], y[:600], 0), (x[:600], y[:600]), (x[600:], y[600:]), attacks, train=train)
    assert found["with views"] > found["without"] + 0.1
    assert found["noise"] > 0.6


def test_a_network_leaves_columns_of_0_and_1_unscaled():
    x, y = table(400, 0)
    fitted = bench.fit("none", x, y, spare=table(400, 1), training={"epochs": 1, "min_steps": 0}, seed=0)
    scaled = first_layer_input(fitted, x)
    assert scaled[:, :3].std(axis=0) == pytest.approx(1, abs=0.15)
    assert np.array_equal(scaled[:, 3:], x[:, 3:])


def first_layer_input(fitted, x):
    seen = []
    module = fitted.state["network"].module().cpu()
    first = next(layer for layer in module.modules() if type(layer).__name__ == "Linear")
    first.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0].numpy().copy()))
    module(torch.tensor(x))
    return seen[0]
