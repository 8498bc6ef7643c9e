"""`bench.audit`, on models that their owners trained."""

import copy
import runpy
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from lightgbm import LGBMClassifier
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.metrics import roc_auc_score

import bench
from bench.api import InputError
from helpers import ROOT, blobs

X, Y = blobs(900)
MEMBERS, OTHERS = (X[:300], Y[:300]), (X[300:600], Y[300:600])


# Without the attacks that learn, which take most of the time and are tested on files.
brief_audit = partial(bench.audit, attacks=["threshold", "calibrated"], progress=False)


def forest(x=MEMBERS[0], y=MEMBERS[1], seed=0):
    return RandomForestClassifier(15, random_state=seed).fit(x, y)


def aucs(audit):
    return audit.results.set_index("attack").auc


def test_the_pipeline_example_leaks_and_its_folder_has_no_copy_of_the_rows():
    names = runpy.run_path(str(ROOT / "examples/audit/pipeline.py"))
    audit = names["audit"]
    assert (audit.verdict, audit.cautions) == ("leaks", [])
    unscored = audit.results[audit.results.status != "ok"]
    assert list(zip(unscored.attack, unscored.status, strict=True)) == [("unknown-value", "n/a")]
    assert aucs(audit)["calibrated"] > aucs(audit)["threshold"] + 0.05
    assert set(audit.records.id) == set(map(str, names["x_train"].index))
    assert "sex=Female" in set(audit.groups.group)
    assert audit.verdicts.defense[0] == "Pipeline"
    assert "&lt;h2&gt;Verdicts" in audit._repr_html_()
    assert (audit.gate(0.01), audit.gate("100%")) == (3, 0)
    with pytest.raises(AssertionError, match="calibrated"):
        audit.assert_within(0.01)

    audit.save("out")
    stored = {column for file in Path("out").glob("*.parquet") for column in pd.read_parquet(file).columns}
    assert stored and stored.isdisjoint(names["x_train"].columns)


def test_the_text_example_leaks():
    audit = runpy.run_path(str(ROOT / "examples/audit/text.py"))["audit"]
    assert (audit.verdict, audit.cautions) == ("leaks", [])


@pytest.mark.parametrize(("members", "others"), [(300, 300), (500, 20), (60, 500)])
def test_a_model_of_other_rows_is_cleared_at_any_ratio(members, others):
    """One audit in a hundred may raise a false alarm, so two of three must not. See audit_simulations.py."""
    model, verdicts = forest(X[600:], Y[600:]), []
    for seed in range(3):
        inside, outside = np.split(
            np.random.default_rng(seed).permutation(600)[: members + others], [members]
        )
        audit = brief_audit(model, (X[inside], Y[inside]), (X[outside], Y[outside]), 4)
        verdicts.append(audit.verdict)
        assert len(audit.records) == members
    assert verdicts.count("no-leak-found") >= 2


def test_a_shifted_test_set_is_inconclusive():
    model = LogisticRegression(C=0.01).fit(*blobs(600, 0.5))
    audit = brief_audit(model, blobs(600, 0.5), blobs(600, 0.15, seed=1), 2)
    assert (audit.verdict, audit.cautions[0], audit.gate("100%")) == ("inconclusive", "shifted", 4)


def test_references_get_the_users_rows_at_the_targets_size():
    def train(x, y, seed):
        seen.append((type(x), list(x.dtypes), len(x), type(y), seed))
        return LGBMClassifier(n_estimators=20, verbose=-1, n_jobs=1).fit(x, y)

    frame = (
        pd.DataFrame(X[:, :5]).add_prefix("f").assign(kind=pd.Categorical(np.where(X[:, 6] > 0, "a", "b")))
    )
    seen, y = [], pd.Series(np.array(list("wxyz"))[Y])
    audit = brief_audit(
        train(frame[:300], y[:300], 0), (frame[:300], y[:300]), (frame[300:].iloc[:, ::-1], y[300:]), 4, train
    )
    assert [call[:4] for call in seen[1:]] == [seen[0][:4]] * 4
    assert len({call[4] for call in seen}) == 5
    assert aucs(audit)["calibrated"] > 0.8


def test_a_torch_module_is_left_as_it_came():
    torch.manual_seed(0)
    module = torch.nn.Sequential(torch.nn.BatchNorm1d(30), torch.nn.Dropout(), torch.nn.Linear(30, 4))
    module[1].eval()
    before = copy.deepcopy(module)
    audit = brief_audit(module, (X[:300].astype(float), Y[:300]), (X[300:600].astype(float), Y[300:600]), 0)
    assert [layer.training for layer in module] == [True, False, True]
    assert all(map(torch.equal, module.state_dict().values(), before.state_dict().values()))
    own = before.eval()(torch.tensor(X[:600])).softmax(dim=1).detach()[np.arange(600), Y[:600]]
    assert aucs(audit)["threshold"] == pytest.approx(roc_auc_score(np.arange(600) < 300, own), abs=1e-4)


def test_the_model_gets_its_own_codes_and_any_column_can_be_saved():
    def model(x):
        seen.append(x.grade)
        return own.predict_proba(x[["a", "b"]].to_numpy())

    def side(rows, levels):
        grade = pd.Categorical(np.resize(levels, 300), levels, ordered=True)
        columns = {
            "grade": grade,
            "band": pd.cut(X[rows, 2], [-9, 0, 9]),
            "rare": pd.arrays.SparseArray([0] * 300),
        }
        return pd.DataFrame(X[rows, :2], columns=["a", "b"]).assign(**columns), Y[rows]

    seen, own = [], forest(X[:300, :2])
    brief_audit(
        model, side(slice(300), ["low", "high"]), side(slice(300, 600), ["extra", "low"]), 0, out="out"
    )
    assert (list(seen[0].cat.categories), seen[0].cat.ordered) == (["low", "high", "extra"], True)


AGREEING = """
from bench import hookimpl
from bench.api import Attack

class Agreeing(Attack):
    needs = {"labels", "references"}

    def score(self, target, candidates, ctx):
        for reference in ctx.references:
            assert (reference.model.labels(candidates.x) == candidates.y).mean() > 0.9
        return candidates.y

@hookimpl
def bench_attacks():
    return {"agreeing": Agreeing}
"""


@pytest.mark.parametrize("coded", [False, True])
def test_a_reference_keeps_its_columns_when_it_lacks_a_class_or_codes_them(coded):
    def train(x, y, seed):
        return forest(x, y - 10, seed) if coded else forest(x, y, seed).predict_proba

    x, y = blobs(600, 2)
    y = np.r_[0, y[1:] + 1] + 10 * coded
    classes = np.unique(y).tolist() if coded else None
    Path("agreeing.py").write_text(AGREEING)
    sides = (x[:300], y[:300]), (x[300:], y[300:])
    model = train(*sides[0], 0)
    audit = brief_audit(
        model, *sides, 2, train, classes=classes, attacks=["agreeing"], plugins=["agreeing.py"]
    )
    assert list(audit.results.status) == ["ok"]


def test_a_module_that_ends_in_a_sigmoid_is_not_given_another():
    module, y = torch.nn.Sequential(torch.nn.Linear(1, 1), torch.nn.Sigmoid()), (X[:, 0] > 0).astype(int)
    module[0].load_state_dict({"weight": torch.ones(1, 1), "bias": torch.zeros(1)})
    audit = brief_audit(module, (X[:300, :1], y[:300]), (X[300:, :1], y[300:]), 0)
    assert audit.verdicts.test_accuracy[0] == 1


def test_each_id_counts_once_and_as_a_member_if_it_is_on_both_sides():
    audit = brief_audit(forest(), MEMBERS, OTHERS, 0, ids=(np.arange(300) // 2, np.arange(100, 400)))
    assert (len(audit.records), audit.results.non_members[0]) == (150, 250)
    with pytest.raises(InputError, match="the same kind of x"):
        brief_audit(forest(), (pd.DataFrame(MEMBERS[0]), MEMBERS[1]), OTHERS)


def test_columns_follow_the_models_classes_and_a_wrong_order_is_noticed():
    model, names = forest(), np.array(["pear", "fig", "apple", "lime"])
    expected = aucs(brief_audit(model, MEMBERS, OTHERS, 0))["threshold"]
    sides = [(x, names[y]) for x, y in (MEMBERS, OTHERS)]
    with pytest.raises(InputError, match="another order; pass classes="):
        brief_audit(model.predict_proba, *sides)
    assert aucs(brief_audit(model.predict_proba, *sides, 0, classes=names))["threshold"] == expected


def test_a_class_that_the_model_never_saw_is_a_shift_and_no_crash():
    inside = Y[:400] != 3
    model = LogisticRegression(C=0.01).fit(X[:400][inside], Y[:400][inside])
    audit = brief_audit(model, (X[:400][inside], Y[:400][inside]), (X[400:], Y[400:]), 2)
    assert (set(audit.results.status), audit.cautions[0]) == ({"ok"}, "shifted")


def test_rows_on_both_sides_do_not_hide_the_leak():
    clean, mixed = (brief_audit(forest(), MEMBERS, others, 0) for others in (OTHERS, (X[:600], Y[:600])))
    assert aucs(mixed)["threshold"] == aucs(clean)["threshold"]
    assert "300 non-members equal a member" in str(mixed)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"model": RandomForestClassifier()}, "model was never fitted"),
        ({"model": RidgeClassifier().fit(*MEMBERS)}, "no predict_proba"),
        ({"model": lambda x: x[:, :4]}, "look like logits"),
        ({"model": lambda x: np.full((len(x), 4), 25)}, "percentages"),
        ({"model": lambda x: np.full((len(x), 4), np.nan)}, "missing"),
        ({"non_members": (X[:0], Y[:0])}, "non_members holds no non-members"),
        ({"non_members": MEMBERS}, "also members"),
        ({"members": (X[:300], Y[:299])}, "members has 300 rows and 299 labels"),
        ({"members": X}, "members must be a pair"),
        ({"members": (X[:300], Y[:300] + 10)}, "members has the label 10"),
        ({"references": 3}, "references is 3"),
        ({"name": " "}, "name is ' '"),
        ({"attacks": ["treshold"]}, "Did you mean 'threshold'"),
        ({"attacks": [{"use": "lira", "imitate": "none"}]}, "pass train= instead"),
        ({"plugins": ["absent.py"]}, "no Python file"),
        ({"groups": ["sex"]}, "groups names 'sex'"),
    ],
)
def test_bad_input_names_the_argument(change, cause):
    with pytest.raises(InputError, match=cause):
        brief_audit(**{"model": forest(), "members": MEMBERS, "non_members": OTHERS} | change)


def test_rows_that_were_left_out_are_no_near_duplicates():
    assert brief_audit(forest(), MEMBERS, (X[200:600], Y[200:600]), 0).cautions == ["no-references"]


def test_the_order_of_the_rows_cannot_make_a_leak_in_a_model_that_reads_its_batch():
    x, y = blobs(2400, 0.7)
    stranger = LogisticRegression().fit(x[1600:], y[1600:])

    def model(rows):
        batches = np.array_split(rows, len(rows) // 200 + 1)
        return stranger.predict_proba(np.concatenate([batch - batch.mean(axis=0) for batch in batches]))

    by_class = np.argsort(y[:800])
    assert (
        brief_audit(model, (x[by_class], y[by_class]), (x[800:1600], y[800:1600]), 0).verdict
        == "no-leak-found"
    )


def test_a_forgotten_scaler_holds_the_gate():
    x, y = blobs(1600)
    model = forest(x[:800], y[:800])
    raw = x * 10 + 100
    audit = brief_audit(model, (raw[:800], y[:800]), (raw[800:], y[800:]), 0)
    assert "at-baseline" in audit.cautions
    assert audit.gate(0.05, accept=["no-references"]) == 4
    audit.assert_within(0.05, accept=["no-references", "at-baseline"])


def test_an_exposed_rare_class_holds_the_gate():
    x, y = make_classification(8000, 12, n_informative=8, weights=[0.97], flip_y=0, random_state=0)
    model = RandomForestClassifier(20, min_samples_leaf=3, max_depth=8, random_state=0).fit(
        x[:4000], y[:4000]
    )
    audit = brief_audit(model, (x[:4000], y[:4000]), (x[4000:], y[4000:]), 4)
    rare = audit.groups.query("group == 'class=1' and attack == 'calibrated'").iloc[0]
    assert audit.verdicts.tpr_high[0] < 0.08 < rare.tpr_at_1pct_fpr
    assert audit.gate(0.08) in (3, 4)


def test_a_frame_may_have_an_index_of_two_levels_and_groups_may_be_an_index():
    x, y = blobs(200)
    frame = pd.DataFrame(x[:, :3], columns=list("abc")).assign(site=np.arange(200) % 2)
    frame.index = pd.MultiIndex.from_product([range(100), ["left", "right"]])
    model = LogisticRegression().fit(frame[:100], y[:100])
    sides = (frame[:100], y[:100]), (frame[100:], y[100:])
    audit = bench.audit(model, *sides, groups=frame.columns[3:], attacks=["threshold"], progress=False)
    assert audit.records.id.nunique() == 100
    assert "site=1" in set(audit.groups.group)
    with pytest.raises(InputError, match="groups must name"):
        bench.audit(model, *sides, groups=(y[:100], y[100:]))
