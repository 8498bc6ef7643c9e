"""`bench.audit`, on models that their owners trained."""

import copy
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from lightgbm import LGBMClassifier
from sklearn.ensemble import RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import roc_auc_score

import bench
from bench.api import InputError
from bench.auditing import attacking
from helpers import ROOT, blobs

X, Y = blobs(900)
MEMBERS, OTHERS = (X[:300], Y[:300]), (X[300:600], Y[300:600])


@pytest.fixture
def briefly(monkeypatch):
    """Without the attacks that learn, which take most of the time and are tested on files."""
    listed = attacking.shipped("attacks")
    brief, real = listed.merged(listed.holding({"probabilities": ["threshold"]})), attacking.shipped
    monkeypatch.setattr(attacking, "shipped", lambda key: brief if key == "attacks" else real(key))


def forest(x=MEMBERS[0], y=MEMBERS[1], seed=0):
    return RandomForestClassifier(15, random_state=seed).fit(x, y)


def aucs(audit):
    return audit.results.set_index("attack").auc


def test_the_pipeline_example_leaks_and_its_suite_runs():
    names = runpy.run_path(str(ROOT / "examples/audit/pipeline.py"))
    audit = names["audit"]
    assert (audit.verdict, audit.cautions, set(audit.results.status)) == ("leaks", [], {"ok"})
    assert aucs(audit)["calibrated"] > aucs(audit)["threshold"] + 0.05
    assert set(audit.records.id) == set(map(str, names["x_train"].index))
    assert "sex=Female" in set(audit.groups.group)
    assert "Pipeline LEAKS" in str(audit)
    assert "&lt;h2&gt;Verdicts" in audit._repr_html_()
    assert (audit.gate(0.01), audit.gate(1)) == (3, 0)
    with pytest.raises(AssertionError, match="Gate FAILED"):
        audit.assert_within(0.01)

    audit.save("out")
    assert Path("out/data.parquet").stat().st_mode & 0o077 == 0
    results = bench.run("out/suite.yaml", overrides=["attacks=[gap]", "defenses=[none]"], progress=False)
    assert results.test_accuracy[0] > 0.6


def test_the_text_example_leaks(briefly):
    audit = runpy.run_path(str(ROOT / "examples/audit/text.py"))["audit"]
    assert (audit.verdict, audit.cautions) == ("leaks", [])
    assert "text: [text]" in audit.suite


@pytest.mark.parametrize(("members", "others"), [(300, 300), (500, 20), (60, 500)])
def test_a_model_of_other_rows_is_cleared_at_any_ratio(members, others, briefly):
    """One audit in twenty may raise a false alarm, so two of three must not. See audit_simulations.py."""
    model, verdicts = forest(X[600:], Y[600:]), []
    for seed in range(3):
        inside, outside = np.split(
            np.random.default_rng(seed).permutation(600)[: members + others], [members]
        )
        audit = bench.audit(model, (X[inside], Y[inside]), (X[outside], Y[outside]), 4)
        verdicts.append(audit.verdict)
        assert len(audit.records) == members
        assert ("References have" in str(audit)) == (others < members)
    assert verdicts.count("no-leak-found") >= 2


def test_a_shifted_test_set_is_inconclusive(briefly):
    model = LogisticRegression(C=0.01).fit(*blobs(600, 0.5))
    audit = bench.audit(model, blobs(600, 0.5), blobs(600, 0.15, seed=1), 2)
    assert (audit.verdict, audit.cautions[0], audit.gate(1)) == ("inconclusive", "shifted", 4)


def test_references_get_the_users_rows_at_the_targets_size(briefly):
    def train(x, y, seed):
        seen.append((type(x), list(x.dtypes), len(x), type(y), seed))
        return LGBMClassifier(n_estimators=20, verbose=-1, n_jobs=1).fit(x, y)

    frame = (
        pd.DataFrame(X[:, :5]).add_prefix("f").assign(kind=pd.Categorical(np.where(X[:, 6] > 0, "a", "b")))
    )
    seen, y = [], pd.Series(np.array(list("wxyz"))[Y])
    audit = bench.audit(
        train(frame[:300], y[:300], 0), (frame[:300], y[:300]), (frame[300:].iloc[:, ::-1], y[300:]), 4, train
    )
    assert [call[:4] for call in seen[1:]] == [seen[0][:4]] * 4
    assert len({call[4] for call in seen}) == 5
    assert aucs(audit)["calibrated"] > 0.8


def test_a_torch_module_is_left_as_it_came_and_cannot_be_cloned(briefly):
    torch.manual_seed(0)
    module = torch.nn.Sequential(torch.nn.BatchNorm1d(30), torch.nn.Dropout(), torch.nn.Linear(30, 4))
    module[1].eval()
    before = copy.deepcopy(module)
    audit = bench.audit(module, (X[:300].astype(float), Y[:300]), (X[300:600].astype(float), Y[300:600]))
    assert [layer.training for layer in module] == [True, False, True]
    assert all(map(torch.equal, module.state_dict().values(), before.state_dict().values()))
    own = before.eval()(torch.tensor(X[:600])).softmax(dim=1).detach()[np.arange(600), Y[:600]]
    assert aucs(audit)["threshold"] == pytest.approx(roc_auc_score(np.arange(600) < 300, own), abs=1e-4)
    assert list(audit.results.status) == ["ok", "n/a", "n/a", "n/a"]
    assert "Next: pass train=" in str(audit)


def test_references_that_were_not_trained_anew_give_no_all_clear(briefly):
    results = bench.audit(FrozenEstimator(forest()), MEMBERS, OTHERS, 2).results
    assert list(results.status[1:]) == ["n/a"] * 3
    assert "pass train=" in results.reason[1]


def test_columns_follow_the_models_classes_and_a_wrong_order_is_noticed(briefly):
    model, names = forest(), np.array(["pear", "fig", "apple", "lime"])
    expected = aucs(bench.audit(model, MEMBERS, OTHERS, 0))["threshold"]
    sides = [(x, names[y]) for x, y in (MEMBERS, OTHERS)]
    with pytest.raises(InputError, match="another order; pass classes="):
        bench.audit(model.predict_proba, *sides)
    assert aucs(bench.audit(model.predict_proba, *sides, classes=names))["threshold"] == expected


def test_a_class_that_the_model_never_saw_is_a_shift_and_no_crash(briefly):
    inside = Y[:400] != 3
    model = LogisticRegression(C=0.01).fit(X[:400][inside], Y[:400][inside])
    audit = bench.audit(model, (X[:400][inside], Y[:400][inside]), (X[400:], Y[400:]), 2)
    assert (set(audit.results.status), audit.cautions[0]) == ({"ok"}, "shifted")


def test_rows_on_both_sides_do_not_hide_the_leak(briefly):
    clean, mixed = (bench.audit(forest(), MEMBERS, others, 0) for others in (OTHERS, (X[:600], Y[:600])))
    assert aucs(mixed)["threshold"] == aucs(clean)["threshold"]
    assert "300 non-members equal a member" in str(mixed)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"model": RandomForestClassifier()}, "model was never fitted"),
        ({"model": LinearRegression()}, "no predict_proba"),
        ({"model": lambda x: x[:, :4]}, "look like logits"),
        ({"model": lambda x: np.full((len(x), 4), 25)}, "percentages"),
        ({"model": lambda x: np.full((len(x), 4), np.nan)}, "missing"),
        ({"non_members": (X[:0], Y[:0])}, "non_members holds no non-members"),
        ({"non_members": MEMBERS}, "also members"),
        ({"members": (X[:300], Y[:299])}, "members has 300 rows and 299 labels"),
        ({"members": X}, "members must be a pair"),
        ({"members": (X[:300], Y[:300] + 10)}, "members has the label 10"),
        ({"references": 3}, "references is 3"),
        ({"groups": ["sex"]}, "groups names 'sex'"),
    ],
)
def test_bad_input_names_the_argument(change, cause):
    with pytest.raises(InputError, match=cause):
        bench.audit(**{"model": forest(), "members": MEMBERS, "non_members": OTHERS} | change)
