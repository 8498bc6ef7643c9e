"""Regressors, losses, loaders and other forms of model. Each must read as its plain form does."""

import io
import runpy
from functools import partial
from types import SimpleNamespace

import numpy as np
import pandas as pd
import polars
import pytest
import sklearn
import torch
from sklearn.compose import make_column_transformer
from sklearn.datasets import make_friedman1, make_multilabel_classification
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.metrics import roc_auc_score, root_mean_squared_error
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from torch import nn
from torch.utils.data import DataLoader, SubsetRandomSampler, TensorDataset

import bench
from bench.api import InputError
from helpers import ROOT, blobs, mixed_table

brief_audit = partial(bench.audit, attacks=["threshold", "calibrated"], references=4, progress=False)
plain_audit = partial(bench.audit, attacks=["threshold"], progress=False)
X, Y = blobs(600)
FEATURES, AMOUNTS = make_friedman1(900, noise=2, random_state=0)
MEMBER = np.arange(600) < 300


def sides(x=X, y=Y):
    return (x[:300], y[:300]), (x[300:600], y[300:600])


def aucs(audit):
    return audit.results.set_index("attack").auc


def regressor(rows=slice(300), y=AMOUNTS):
    return RandomForestRegressor(10, random_state=0).fit(FEATURES[rows], y[rows])


def test_the_regressor_example_leaks_and_gives_its_error_beside_the_baseline():
    names = runpy.run_path(str(ROOT / "examples/audit/regressor.py"))
    audit, truth = names["audit"], names["y_test"]
    assert (audit.verdict, audit.cautions, audit.gate(0.05)) == ("leaks", [], 3)
    assert aucs(audit)["calibrated"] > aucs(audit)["threshold"] + 0.08
    error = root_mean_squared_error(truth, names["model"].predict(names["x_test"]))
    baseline = root_mean_squared_error(truth, np.full(len(truth), names["y_train"].mean()))
    assert list(audit.verdicts.loc[0, ["test_error", "baseline_error"]]) == pytest.approx([error, baseline])
    assert all(f"{value:.3g}" in str(audit) for value in (error, baseline))


def test_a_regressor_of_other_rows_does_not_leak_and_one_with_the_wrong_inputs_cannot_pass():
    harmless = brief_audit(regressor(slice(600, 900)), *sides(FEATURES, AMOUNTS))
    assert (harmless.verdict, harmless.gate(0.2, "unlike-references")) == ("no-leak-found", 0)
    unscaled = brief_audit(regressor(), *sides(FEATURES * 100, AMOUNTS))
    assert ("at-baseline" in unscaled.cautions, unscaled.gate(0.5)) == (True, 4)


@pytest.mark.parametrize("y", [AMOUNTS, AMOUNTS.round().astype(int), (AMOUNTS // 6).astype(int)])
def test_a_function_of_amounts_is_read_as_its_regressor_is(y):
    model = regressor(y=y)
    expected = roc_auc_score(MEMBER, -np.abs(model.predict(FEATURES[:600]) - y[:600]))
    for given in (model, model.predict, lambda rows: model.predict(rows)[:, None]):
        assert aucs(plain_audit(given, *sides(FEATURES, y)))["threshold"] == pytest.approx(expected)


def test_a_regressor_that_is_a_function_gets_stand_ins_as_strong_as_clones():
    model = regressor()
    cloned, hidden = (
        brief_audit(each, *sides(FEATURES, AMOUNTS)) for each in (model, lambda x: model.predict(x))
    )
    assert aucs(hidden)["calibrated"] > aucs(cloned)["calibrated"] - 0.04


def test_a_torch_regressor_of_several_outputs_is_read_by_its_error():
    module, y = nn.Linear(10, 2), np.column_stack([AMOUNTS, -AMOUNTS])
    by_output = np.abs(module(torch.tensor(FEATURES[:600]).float()).detach().numpy() - y[:600])
    errors = np.linalg.norm(by_output / by_output.mean(axis=0), axis=1)
    audit = plain_audit(module, *sides(FEATURES, y))
    assert aucs(audit)["threshold"] == pytest.approx(roc_auc_score(MEMBER, -errors))


def squared_error(model, x, y):
    return ((np.column_stack([probs[:, 1] for probs in model.predict_proba(x)]) - y) ** 2).mean(axis=1)


def test_a_multi_label_model_needs_a_loss_and_then_gets_references():
    x, y = make_multilabel_classification(900, random_state=0)
    model, harmless = (
        RandomForestClassifier(10, random_state=0).fit(x[s], y[s]) for s in (slice(300), slice(600, 900))
    )
    with pytest.raises(InputError, match="loss="):
        brief_audit(model, *sides(x, y))
    audit = brief_audit(model, *sides(x, y), loss=squared_error)
    losses = squared_error(model, x[:600], y[:600])
    assert aucs(audit)["threshold"] == pytest.approx(roc_auc_score(MEMBER, -losses), abs=1e-3)
    assert (audit.cautions, aucs(audit)["calibrated"] > 0.9) == ([], True)
    assert audit.verdicts.test_error[0] == pytest.approx(losses[300:].mean())
    assert audit.verdicts.baseline_error[0] > audit.verdicts.test_error[0]
    assert brief_audit(harmless, *sides(x, y), loss=squared_error).verdict == "no-leak-found"


def test_with_a_loss_the_model_and_the_answers_may_be_anything():
    answers = [["word"] * (1 + row % 3) for row in range(600)]
    seen = set(X[:300, 0].tolist())

    def loss(model, x, y):
        assert all(isinstance(answer, list) for answer in y)
        return [1 - (row[0] in model) + row[1] / 100 for row in x.tolist()]

    audit = brief_audit(seen, *sides(X, answers), loss=loss, train=lambda x, y, seed: set(x[:, 0].tolist()))
    assert aucs(audit).min() > 0.99
    assert "no-references" in brief_audit(seen, *sides(X, answers), loss=loss).cautions
    with pytest.raises(InputError, match="reduction"):
        brief_audit(seen, *sides(X, answers), loss=lambda model, x, y: 0.5)


def test_a_plugins_changed_query_to_a_regressor_keeps_its_own_true_answer(tmp_path):
    (tmp_path / "moved.py").write_text(
        "from dataclasses import replace\nfrom bench import hookimpl\nfrom bench.api import Attack\n"
        "class Moved(Attack):\n    needs = {'signal'}\n"
        "    def score(self, target, rows, ctx):\n"
        "        return target.signal(replace(rows, x=rows.x + 0.25))\n"
        "@hookimpl\ndef bench_attacks():\n    return {'moved': Moved}\n"
    )
    model = Ridge().fit(FEATURES[:300], AMOUNTS[:300])
    audit = bench.audit(model, *sides(FEATURES, AMOUNTS), attacks=["moved"], plugins=["moved.py"])
    expected = roc_auc_score(MEMBER, -np.abs(model.predict(FEATURES[:600] + 0.25) - AMOUNTS[:600]))
    assert aucs(audit)["moved"] == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("names", [np.arange(4), np.array([3, 7, 8, 20]), np.array(["d", "c", "b", "a"])])
def test_a_function_of_labels_meets_the_label_attacks(names):
    model = RandomForestClassifier(10, random_state=0).fit(X[:300], names[Y[:300]])
    expected = roc_auc_score(MEMBER, model.predict(X) == names[Y])
    listed = plain_audit(lambda x: list(model.predict(x)), *sides(X, names[Y]), attacks=["gap", "threshold"])
    assert aucs(listed)["gap"] == pytest.approx(expected)
    assert list(listed.results.status) == ["ok", "n/a"]
    audit = brief_audit(model.predict, *sides(X, names[Y]), attacks=["calibrated"])
    assert (audit.cautions, aucs(audit)["calibrated"] > expected) == ([], True)


def test_a_function_of_labels_gets_stand_ins_and_class_numbers_need_the_classes():
    model, names = RandomForestClassifier(10, random_state=0).fit(X[:300], Y[:300]), np.array(list("dcba"))
    with pytest.raises(InputError, match="classes="):
        plain_audit(lambda x: model.predict(x), *sides(X, names[Y]))
    audit = brief_audit(
        lambda x: model.predict(x), *sides(X, names[Y]), classes=names, attacks=["gap", "calibrated"]
    )
    assert audit.verdicts.test_accuracy[0] == model.score(X[300:], Y[300:])
    assert aucs(audit)["calibrated"] > aucs(audit)["gap"]


class Packed(nn.Module):
    def __init__(self, pack):
        super().__init__()
        torch.manual_seed(0)
        self.layer, self.pack = nn.Linear(30, 4), pack

    def forward(self, rows):
        return self.pack(self.layer(rows), rows)


def signals_of(model, x=X):
    return plain_audit(model, *sides(x)).records.sort_values("record").score.abs().to_numpy()


@pytest.mark.parametrize(
    "pack",
    [
        lambda logits, rows: (logits, rows),
        lambda logits, rows: (rows, logits),
        lambda logits, rows: (logits.sum(), logits, logits.softmax(1)),
        lambda logits, rows: {"features": rows[:, :4], "logits": logits},
        lambda logits, rows: {"out": logits},
        lambda logits, rows: SimpleNamespace(logits=logits),
        lambda logits, rows: logits.log_softmax(1),
    ],
)
def test_a_modules_logits_are_found_among_its_outputs(pack):
    np.testing.assert_allclose(
        signals_of(Packed(pack)), signals_of(Packed(lambda logits, _: logits)), atol=1e-4
    )


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_gets_no_second_softmax(dtype):
    expected = signals_of(Packed(lambda logits, _: logits))
    ends_in_softmax = Packed(lambda logits, _: logits.softmax(1)).to(dtype)
    for model, x in [
        (ends_in_softmax, X),
        (Packed(lambda logits, _: logits.softmax(1).float()).to(dtype), torch.tensor(X).to(dtype)),
        (lambda rows: ends_in_softmax(torch.tensor(rows).to(dtype)), X),
    ]:
        np.testing.assert_allclose(signals_of(model, x), expected, atol=0.06)


@pytest.mark.parametrize(
    ("model", "y", "remedy"),
    [
        (Packed(lambda logits, rows: (rows[:, :4], logits)), Y, "'logits'"),
        (Packed(lambda logits, rows: logits.sigmoid()), Y, "last layer"),
        (Packed(lambda logits, rows: logits[:, :, None].expand(-1, -1, 3)), Y, "loss="),
        (lambda rows: rows[:, :4], Y, "softmax"),
        (lambda rows: rows[:, 0], Y % 2, "sigmoid"),
        (lambda rows: 1 / (1 + np.exp(rows[:, 0])), Y, "every class"),
    ],
)
def test_an_output_that_could_be_misread_is_refused_with_its_own_remedy(model, y, remedy):
    with pytest.raises(InputError, match=remedy) as refusal:
        plain_audit(model, *sides(X, y))
    assert ("softmax" in str(refusal.value)) == (remedy == "softmax")


def test_the_loaders_example_runs_with_sound_references(monkeypatch):
    monkeypatch.setattr(
        "bench.auditing.panel._MOST_MODELS", 8
    )  # it leaks near 5%, and would grow for minutes
    audit = runpy.run_path(str(ROOT / "examples/audit/torch_loaders.py"))["audit"]
    assert audit.verdicts.test_accuracy[0] > 0.9
    assert (set(audit.results.status), "no-references" in audit.cautions) == ({"ok"}, False)


def test_datasets_and_loaders_read_as_their_tensors_do(fashion):
    x, y = torch.tensor(fashion.x[:200]).permute(0, 3, 1, 2) / 255, torch.tensor(fashion.y[:200])
    module = nn.Sequential(nn.Flatten(), nn.Linear(28 * 28, 10))
    whole, parts = TensorDataset(x, y), (slice(90), slice(90, 200))
    halves = [TensorDataset(x[part], y[part]) for part in parts]
    as_dicts = [[{"image": image, "label": int(label)} for image, label in half] for half in halves]

    def collate(items):
        return torch.stack([image for image, _ in items]), torch.stack([label for _, label in items])

    ids = np.arange(90), np.arange(90, 200)
    expected = plain_audit(module, *((x[part], y[part]) for part in parts), ids=ids).records
    for given in (
        halves,
        [DataLoader(half, 32, shuffle=True, drop_last=True) for half in halves],
        [DataLoader(whole, 32, sampler=SubsetRandomSampler(range(200)[part])) for part in parts],
        [DataLoader(half, 32, shuffle=True, collate_fn=collate) for half in halves],
        [DataLoader(half) for half in as_dicts],
    ):
        pd.testing.assert_frame_equal(plain_audit(module, *given, ids=ids).records, expected)

    class Augmented(TensorDataset):
        def __getitem__(self, index):
            return x[index] + torch.rand(1), y[index]

    with pytest.raises(InputError, match="augmentation"):
        plain_audit(module, Augmented(x, y), halves[1])


def test_a_hugging_face_classifier_is_asked_through_its_tokenizer():
    from tokenizers import Tokenizer, models, pre_tokenizers
    from transformers import BertConfig, BertForSequenceClassification, PreTrainedTokenizerFast, pipeline

    rng, words = np.random.default_rng(0), [f"w{number}" for number in range(40)]
    texts = [" ".join(rng.choice(words, rng.integers(2, 30))) for _ in range(600)]
    core = Tokenizer(
        models.WordLevel({word: n for n, word in enumerate(["[PAD]", "[UNK]", *words])}, "[UNK]")
    )
    core.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=core, pad_token="[PAD]", unk_token="[UNK]")
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 8}
    config = BertConfig(
        vocab_size=42,
        max_position_embeddings=16,
        id2label={0: "well", 1: "ill"},
        initializer_range=1.0,
        **sizes,
    )
    model = BertForSequenceClassification(config).eval()
    one_by_one = [tokenizer(text, truncation=True, max_length=16, return_tensors="pt") for text in texts]
    logits = np.array([model(**inputs).logits[0].tolist() for inputs in one_by_one])
    expected = roc_auc_score(MEMBER, (logits[:, 1] - logits[:, 0]) * (2 * (Y % 2) - 1))
    labels = np.array(["well", "ill"])[Y % 2]
    audits = [
        plain_audit(model, *sides(texts, Y % 2), tokenizer=tokenizer),
        plain_audit(model, *sides(pd.Series(texts), labels), tokenizer=tokenizer),
        plain_audit(pipeline("text-classification", model, tokenizer=tokenizer), *sides(texts, labels)),
    ]
    assert [aucs(audit)["threshold"] for audit in audits] == pytest.approx([expected] * 3, abs=1e-3)
    with pytest.raises(InputError, match="tokenizer="):
        plain_audit(model, *sides(texts, labels))


def test_a_polars_frame_reads_as_a_pandas_one_and_reaches_the_model_as_polars():
    frame, labels = mixed_table(600)
    frame = frame.drop(columns="seen").assign(dose=X[:, 0])
    columns = make_column_transformer((OneHotEncoder(), ["town"]), (SimpleImputer(), ["age", "dose"]))
    model = make_pipeline(columns, RandomForestClassifier(5, random_state=0)).fit(frame[:300], Y[:300] % 2)
    rows, kinds = polars.from_pandas(frame), set()

    def ask(x):
        kinds.add((type(x), tuple(x.schema.items())))
        return model.predict_proba(x)

    expected = brief_audit(model, *sides(frame, Y % 2), groups=["town"])
    found = brief_audit(model, *sides(rows, polars.Series(Y % 2)), groups=["town"])
    pd.testing.assert_frame_equal(found.groups, expected.groups)
    assert set(plain_audit(ask, *sides(rows, Y % 2), attacks=["nudge", "noise"]).results.status) == {"ok"}
    assert kinds == {(polars.DataFrame, tuple(rows.schema.items()))}
    assert len(bench.fit("none", rows, labels, spare=0.2, training={"epochs": 1}).predict(rows)) == 600


def test_scikit_learns_configuration_reaches_the_model_and_its_clones():
    x = pd.DataFrame(X[:, :3], columns=list("abc"))
    with sklearn.config_context(transform_output="pandas"):
        scaled = make_column_transformer((StandardScaler(), ["a"]), remainder="passthrough")
        model = make_pipeline(SimpleImputer(), scaled, RandomForestClassifier(5)).fit(x[:300], Y[:300])
        audit = brief_audit(model, *sides(x))
        assert sklearn.get_config()["transform_output"] == "pandas"
    assert "clones of the model" in audit.summary(full=True)


def test_a_reference_whose_fold_lacks_a_rare_class_still_trains():
    class NeedsEveryClass(RandomForestClassifier):
        def fit(self, x, y):
            if len(set(y)) < 5:
                raise ValueError("a class is missing")
            return super().fit(x, y)

    y = np.r_[4, Y[1:]]
    model = NeedsEveryClass(10, random_state=0).fit(X[:300], y[:300])
    for train in (None, lambda x, y, seed: NeedsEveryClass(10, random_state=seed).fit(x, y)):
        audit = brief_audit(model, *sides(X, y), train=train)
        assert ("stand-ins" in str(audit), audit.cautions) == (False, [])
        assert list(audit.results.members) == [300, 299]  # no reference can lack the one record of its class


def test_an_audit_prints_on_a_windows_console(monkeypatch):
    options = {"spare": blobs(100, seed=1), "training": {"epochs": 1}, "seed": 0}
    fitted = bench.fit({"use": "dp-sgd", "accountant": "rdp"}, X[:300], Y[:300], **options)
    assert str(plain_audit(fitted, *sides())).isascii()
    monkeypatch.setattr("sys.stdout", console := io.TextIOWrapper(io.BytesIO(), encoding="cp1252"))
    print(plain_audit(fitted, *sides(), name="模型 é"), flush=True)
    assert "é".encode("cp1252") in console.buffer.getvalue()
