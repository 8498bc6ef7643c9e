"""No single record decides how a private table is read, or what is saved of it."""

import datetime
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bench
from bench.api import InputError, PrivacyBudget
from bench.preparing.given import GivenRows, Texts
from bench.preparing.private import prepare_privately

ROWS = 1500
RNG = np.random.default_rng(0)
TABLE = {
    "flag": RNG.integers(2, size=ROWS).tolist(),
    "smokes": (RNG.random(ROWS) < 0.5).tolist(),
    "dose": RNG.normal(size=ROWS).round(2).tolist(),
    "ward": RNG.choice(["north", "South ", "7"], ROWS).tolist(),
    "seen": [f"2024-03-{day:02} 12:00" for day in RNG.integers(1, 29, ROWS)],
    "born": [datetime.datetime(1980, 1, day) for day in RNG.integers(1, 29, ROWS)],
    "note": RNG.integers(5, size=ROWS).tolist(),
}
LABELS = RNG.integers(2, size=ROWS).tolist()
ODD_TEXTS = [
    "north\0 Ada",
    "\0",
    "2024-03-01 09:00-12:00",
    "2024-03-01 09:00:00.1234567",
    "9999-12-31",
    "1e999",
    "13/1/24",
]
ODD_CELLS = [None, True, 1, 1.0, -0.0, np.inf, 10**30, "1", "\ud83d", [1], datetime.date(1, 1, 1), *ODD_TEXTS]


def prepared(x, y=LABELS, budget=PrivacyBudget(8, 1e-5), text=("note",)):  # noqa: B008
    rows = GivenRows.of(x, y, persons=None, spare=None, classes=None, texts=Texts(text, None, "cpu"))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return prepare_privately(rows, budget, SameNoiseEverywhere(), takes_tokens=False)


class SameNoiseEverywhere:
    """Without noise, whatever differs between two tables is certain to."""

    integers = staticmethod(lambda high, size: np.zeros(size, dtype=int))
    normal = staticmethod(lambda centre, spread, count: np.zeros(count))


def assert_only_the_first_row_differs(first, second):
    def outline(rows):
        columns = [(each.kind, each.levels, each.marks_missing) for each in rows.encoding.columns]
        return columns, repr(rows.classes), rows.preparation

    assert outline(first) == outline(second)
    # The record may move a mean by its own small share.
    assert np.abs(first.rows.x[1:] - second.rows.x[1:]).max() < 0.2
    assert np.array_equal(first.rows.y[1:], second.rows.y[1:])


def with_first(column, cell):
    return TABLE | {column: [cell, *TABLE[column][1:]]}


@settings(max_examples=80)
@given(st.sampled_from(list(TABLE)), st.sampled_from(ODD_CELLS) | st.text(max_size=6) | st.floats())
def test_one_cell_of_pandas_changes_no_other_rows_reading(column, cell):
    """Pandas infers each column's type anew, as it would for a user."""
    try:
        changed = pd.DataFrame(with_first(column, cell))
    except UnicodeEncodeError:
        changed = pd.DataFrame(with_first(column, cell), dtype=object)
    assert_only_the_first_row_differs(prepared(pd.DataFrame(TABLE)), prepared(changed))


@given(
    st.sampled_from(
        [
            *((name, None) for name in TABLE),
            *(("ward", text) for text in ODD_TEXTS),
            *(("seen", text) for text in ODD_TEXTS),
            ("dose", np.inf),
        ]
    )
)
def test_one_cell_of_polars_changes_no_other_rows_reading(change):
    first = pl.DataFrame(TABLE)
    assert_only_the_first_row_differs(
        prepared(first), prepared(pl.DataFrame(with_first(*change), first.schema))
    )


def test_one_labels_spelling_is_not_saved():
    table = pd.DataFrame(TABLE)
    assert_only_the_first_row_differs(prepared(table), prepared(table, np.array([-0.0, *LABELS[1:]])))


def test_the_levels_of_a_categorical_type_are_paid_for():
    wards = pd.Series(["Ada's own", *TABLE["ward"][1:]]).astype("category")
    rows = prepared(pd.DataFrame({"ward": wards}), wards, text=())
    assert rows.encoding.columns[0].levels == ["7", "north", "south"]
    assert len(rows.classes) == 3


def test_no_unique_value_is_saved_in_many_fits():
    x = pd.DataFrame(
        {"email": [f"person{number}@example.org" for number in range(ROWS)], "dose": TABLE["dose"]}
    )
    rows = GivenRows.of(
        x.astype({"email": "category"}),
        LABELS,
        persons=None,
        spare=None,
        classes=[0, 1],
        texts=Texts((), None, "cpu"),
    )
    with pytest.warns(UserWarning, match="left out"):
        fits = [
            prepare_privately(
                rows, PrivacyBudget(3, 0.9 / ROWS), np.random.default_rng(seed), takes_tokens=False
            )
            for seed in range(150)
        ]
    assert not any(fit.encoding.columns[0].levels for fit in fits)


def test_a_large_delta_is_refused_and_the_default_follows_the_rows():
    x = RNG.normal(size=(100_000, 1))
    defense = {"use": "dp-sgd", "accountant": "rdp", "training": {"epochs": 1, "batch_size": 50_000}}
    options = {"model": {"use": "mlp", "hidden": []}}
    with pytest.raises(InputError, match="delta"):
        bench.fit(defense | {"delta": 1e-5}, x, x[:, 0] > 0, **options)
    assert bench.fit(defense, x, x[:, 0] > 0, **options).facts["delta"] == 1e-6
