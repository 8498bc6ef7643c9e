"""`bench audit FILE`."""

import re
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import roc_auc_score

from bench.auditing.kinds.file.reading import read_answer_file
from bench.auditing.side_files import SideFiles
from helpers import ROOT, blobs

NAMES = np.array(["cat", "dog", "emu"])


def predictions(members=300, others=300, gap=1.5):
    rng, member = np.random.default_rng(0), np.arange(members + others) < members
    y = rng.integers(3, size=len(member))
    probs = softmax(rng.normal(size=(len(y), 3)) + (1 + gap * member[:, None]) * np.eye(3)[y], axis=1)
    frame = pd.DataFrame({"id": [f"R{n}" for n in range(len(y))], "member": member * 1, "label": NAMES[y]})
    frame = frame.assign(
        sex=rng.choice(["Female", "Male"], len(y)),
        **{f"p_{n}": p for n, p in zip(NAMES, probs.T, strict=True)},
    )
    return frame, probs[np.arange(len(y)), y]


@pytest.fixture
def audit(cli):
    def call(frame, *options):
        frame.to_csv("answers.csv", index=False)
        return cli("audit", "answers.csv", "--out", "out", *options)

    return call


def test_every_record_is_scored_by_every_attack_without_torch(cli):
    frame, own = predictions(gap=2.5)
    frame.to_csv("answers.csv", index=False)
    command = [sys.executable, "-X", "importtime", "-m", "bench", "audit", "answers.csv", "--out", "out"]
    done = subprocess.run(
        [*command, "--id", "ID", "--group", "sex", "--max-tpr", "0.01"], capture_output=True, text=True
    )
    assert done.returncode == 3, done.stderr[-2000:]
    assert not re.search(r"\| +torch$", done.stderr, re.MULTILINE)

    finished = cli("report", "out")
    results, records = finished.results.set_index("attack"), finished.table("records")
    assert set(pd.read_parquet("out/scores.parquet").groupby("attack").record.nunique()) == {600}
    assert results.auc["threshold"] == pytest.approx(roc_auc_score(frame.member, own))
    assert (results.auc[["entropy", "logistic", "mlp-attack"]] > results.auc["threshold"] - 0.05).all()
    assert list(records.id) == list(frame.id[records.record])
    assert list(records.label) == list(frame.label[records.record])
    assert {"sex=Female", "class=emu"} < set(finished.table("groups").group)


def test_a_loss_needs_no_label_and_two_files_no_member_column(audit, cli):
    frame, own = predictions()
    frame["loss"] = -1000 * np.log(own)
    expected = roc_auc_score(frame.member, own)
    assert audit(frame[["member", "loss"]].assign(label=own)).results.auc[0] == pytest.approx(expected)
    for name, side in (("in.csv", 1), ("others.csv", 0)):
        frame.loc[frame.member == side, ["loss"]].to_csv(name, index=False)
    finished = cli("audit", "in.csv", "--non-members", "others.csv", "--out", "out")
    assert (finished.results.auc[0], finished.table("verdicts").verdict.item()) == (
        pytest.approx(expected),
        "leaks",
    )


def test_predictions_alone_get_the_gap_attack(audit):
    frame, _ = predictions()
    predicted = NAMES[frame.filter(like="p_").to_numpy().argmax(axis=1)]
    row = audit(frame[["member", "label"]].assign(prediction=np.char.upper(predicted))).results.iloc[0]
    assert (row.attack, row.auc) == (
        "gap",
        pytest.approx(roc_auc_score(frame.member, predicted == frame.label)),
    )


def test_each_way_of_writing_the_answers_reads_alike():
    def read(frame):
        frame.to_csv("answers.csv", index=False)
        file = read_answer_file(SideFiles(Path("answers.csv")))
        return file.sides.member.tolist(), file.y.tolist(), file.answers.probs.round(9).tolist()

    expected = [True, False, False], [1, 0, 1], [[0.1, 0.9], [0.75, 0.25], [0.5, 0.5]]
    assert (
        read(pd.DataFrame({"member": [1, 0, 0], "label": [1, 0, 1], "probability": [0.9, 0.25, 0.5]}))
        == expected
    )
    sides, columns = ["Train", "test", "test"], {"P_1.0": [0.9, 0.25, 0.5], "p_0": [0.1, 0.75, 0.5]}
    assert read(pd.DataFrame({"Label ": [1, 0, 1], **columns, "MEMBER": sides})) == expected


def test_a_harmless_model_with_few_non_members_is_cleared_and_a_skewed_test_set_is_not(audit):
    frame, own = predictions(2500, 100, gap=0)
    finished = audit(frame[["member", "label"]].assign(loss=-np.log(own)))
    assert finished.table("verdicts").verdict[0] == "no-leak-found"
    frame, _ = predictions(600, 600, gap=0)
    verdict = audit(frame[(frame.member == 0) | (frame.label != "emu")]).table("verdicts").iloc[0]
    assert (verdict.verdict, verdict.cautions) == ("inconclusive", "shifted no-references")


def test_an_id_on_both_sides_is_a_member(audit):
    frame, own = predictions()
    frame = frame[["id", "member"]].assign(loss=-own)
    finished = audit(pd.concat([frame, frame[:200].assign(member=0)]), "--id", "id")
    assert finished.results.non_members[0] == 300
    assert "200 non-members have a member's id" in finished.said


def test_rows_of_one_id_are_one_person(audit):
    frame, own = predictions()
    frame = frame[["id", "member"]].assign(loss=-own)
    finished = audit(pd.concat([frame] * 3), "--id", "id")
    assert finished.results.non_members[0] == 300
    assert finished.table("verdicts").unit[0] == "person"


def changed(column, row, value):
    return lambda frame: frame.assign(
        **{column: frame[column].astype(object).mask(frame.index == row, value)}
    )


def probabilities(change):
    return lambda frame: frame.assign(**change(frame.filter(like="p_")))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (probabilities(np.log), "look like logits"),
        (probabilities(lambda p: p * 100), "look like percentages"),
        (changed("p_cat", 3, 0.999), "not 1, at answers.csv:5"),
        (changed("p_dog", 3, None), "answers.csv:5: column 'p_dog' is empty"),
        (changed("label", 3, None), "answers.csv:5: column 'label' is empty"),
        (changed("member", 3, "maybe"), "column 'member' holds 'maybe'"),
        (lambda frame: frame[frame.member == 1], "holds no non-members"),
        (lambda frame: frame.drop(columns="member"), "no column 'member'"),
        (lambda frame: frame.drop(columns="p_emu"), "no column p_emu"),
        (lambda frame: frame[["member", "label"]], "has no answers"),
        (lambda frame: frame[["member", "label"]].assign(probability=0.5), "class 1 of 0/1"),
        (lambda frame: frame[["member"]].assign(label=1, probability=frame.p_cat * 100), "percentages"),
    ],
)
def test_a_bad_file_names_its_fault_and_writes_nothing(change, cause, audit):
    finished = audit(change(predictions(20, 20)[0]))
    assert (finished.status, Path("out").exists()) == (2, False)
    assert cause in finished.stderr


def test_a_pickled_model_is_never_opened(cli):
    Path("model.pkl").write_bytes(b"cos\nmkdir\n(S'unpickled'\ntR.")
    assert "save the table as CSV" in cli("audit", "model.pkl").stderr
    assert not Path("unpickled").exists()


def test_a_plugin_attack_runs_beside_the_others_and_a_changed_query_has_no_answer(audit):
    frame, _ = predictions()
    top = np.sort(frame.filter(like="p_").to_numpy(), axis=1)
    plugin = ("--plugin", ROOT / "examples/margin/memberbench_margin.py")
    aucs = audit(frame, *plugin).results.set_index("attack").auc
    assert aucs["margin"] == pytest.approx(roc_auc_score(frame.member, top[:, -1] - top[:, -2]))
    assert "threshold" in aucs
    finished = audit(
        frame, *plugin, "--attack", "{use: margin, power: 2}", "--attack", "nudge", "--name", "v2"
    )
    assert finished.results[["defense", "status"]].to_numpy().tolist() == [["v2", "ok"], ["v2", "n/a"]]


GATE = ("--max-tpr", "5%", "--accept", "no-references")
MEMBER = np.arange(4000) < 2000


def test_a_harmless_file_passes_only_if_the_lack_of_references_is_accepted(audit):
    frame = pd.DataFrame({"member": MEMBER, "loss": np.random.default_rng(0).exponential(size=4000)})
    assert (audit(frame, *GATE[:2]).status, audit(frame, *GATE).status) == (4, 0)


def test_members_at_the_end_that_the_auc_speaks_against_fail_the_gate_with_or_without_scores(audit, cli):
    rng = np.random.default_rng(0)
    of_members = np.where(rng.random(4000) < 0.2, -6, rng.uniform(1.5, 1.9, 4000))
    frame = pd.DataFrame({"member": MEMBER, "loss": 10 + np.where(MEMBER, of_members, rng.normal(size=4000))})
    finished = audit(frame, *GATE, "--attack", "threshold")
    assert (finished.status, finished.results.tpr_at_1pct_fpr[0]) == (3, pytest.approx(0.2, abs=0.02))
    Path("out/scores.parquet").unlink()
    assert cli("report", "out", *GATE).status == 3


def test_members_in_a_narrow_band_fail_the_gate(audit):
    rng = np.random.default_rng(0)
    loss = np.where(MEMBER, rng.normal(0.7, 0.002, 4000), rng.exponential(1, 4000))
    finished = audit(pd.DataFrame({"member": MEMBER, "loss": loss}), *GATE)
    assert (finished.status, finished.table("verdicts").attack[0]) == (3, "bands")
    assert finished.results.tpr_at_1pct_fpr[0] < 0.01


def test_a_group_that_easy_records_hide_fails_the_gate_and_is_named(audit):
    rng = np.random.default_rng(0)
    easy = rng.random(4000) < 0.03
    loss = np.where(easy, 0.01, np.where(MEMBER, 0.5, 4)) * rng.uniform(0.5, 1, 4000)
    frame = pd.DataFrame({"member": MEMBER, "loss": loss, "kind": np.where(easy, "boilerplate", "prose")})
    finished = audit(frame, "--group", "kind", "--attack", "threshold", *GATE)
    assert finished.results.tpr_at_1pct_fpr[0] < 0.02
    assert (finished.status, "kind=prose" in finished.said) == (3, True)


def test_members_that_stand_out_only_within_their_group_are_found(audit):
    rng = np.random.default_rng(0)
    site = rng.integers(8, size=4000)
    loss = (site + np.where(MEMBER, 0, 1) + rng.random(4000)) % 8  # each loss is as common on both sides
    frame = pd.DataFrame({"member": MEMBER, "loss": loss, "site": site})
    without, within = (
        audit(frame, *more).results.set_index("attack").auc for more in ((), ("--group", "site"))
    )
    assert without.max() < 0.55
    assert within["bands"] > 0.95


def test_an_exact_loss_beside_rounded_probabilities_is_read_and_other_columns_are_named(audit):
    label = np.arange(4000) % 2
    loss = np.random.default_rng(0).uniform(1, 2, 4000) * np.where(MEMBER, 1e-4, 1e-3)
    frame = pd.DataFrame({"member": MEMBER, "label": label, "probability": label, "loss": loss, "ward": 7})
    finished = audit(frame, *GATE)
    assert (finished.status, finished.table("verdicts").auc[0]) == (3, 1)
    assert "not used: ward." in finished.said


def test_probabilities_beside_predictions_are_read_or_refused_and_never_passed_over(audit):
    frame, own = predictions()
    frame["prediction"] = NAMES[frame.filter(like="p_").to_numpy().argmax(axis=1)]
    finished = audit(frame.rename(columns=lambda name: name.replace("p_", "prob_")), "--attack", "threshold")
    assert finished.results.auc[0] == pytest.approx(roc_auc_score(frame.member, own))
    refused = audit(frame[["member", "label", "prediction"]].assign(confidence=own))
    assert (refused.status, "'confidence'" in refused.stderr) == (2, True)


@pytest.fixture
def answers_of_forests():
    """Writes the answers of a forest that was trained on some of 2,000 records, and gives the option."""
    x, y = blobs(2000)

    def write(name, trained_on, form="probabilities", depth=6, shuffled=False):
        forest = RandomForestClassifier(20, max_depth=depth, random_state=len(name))
        probs = forest.fit(x[trained_on], y[trained_on]).predict_proba(x)
        frame = pd.DataFrame({"id": np.arange(2000), "member": trained_on, "label": y})
        if form == "loss":
            frame = frame.drop(columns="label").assign(loss=-np.log(probs[np.arange(2000), y]))
        else:
            frame = frame.join(pd.DataFrame(probs).add_prefix("p_"))
        (frame.sample(frac=1, random_state=0) if shuffled else frame).to_csv(name, index=False)
        return "--reference", name

    return write


@pytest.mark.parametrize("form", ["probabilities", "loss"])
@pytest.mark.parametrize("paired", [True, False])
def test_reference_files_give_the_reference_attacks(form, paired, answers_of_forests, cli):
    answers_of_forests("model.csv", np.arange(2000) < 1000, form)
    halves = np.random.default_rng(0).random((5, 2000)) < 0.5
    masks = [halves[0], halves[1], ~halves[0], ~halves[1]] if paired else halves
    options = [
        word
        for number, mask in enumerate(masks, 1)
        for word in answers_of_forests("r" * number + ".csv", mask, form, shuffled=True)
    ]
    attacks = ("--attack", "threshold", "--attack", "calibrated")
    finished = cli(
        "audit", "model.csv", *options, *attacks, "--id", "id", "--out", "out", "--max-tpr", "100%"
    )
    assert finished.status == 0
    assert finished.results.auc[1] > finished.results.auc[0] + 0.04


def test_reference_files_that_would_mislead_are_refused_or_hold_the_gate(answers_of_forests, cli):
    member, half = np.arange(2000) < 1000, np.arange(2000) % 2 == 0
    answers_of_forests("model.csv", member)

    def audit(*references):
        options = (word for reference in references for word in reference)
        return cli("audit", "model.csv", *options, "--attack", "lira", "--out", "out", "--max-tpr", "100%")

    other = answers_of_forests("other.csv", ~half)
    assert "audited model's own" in audit(answers_of_forests("a.csv", member), other).stderr
    assert "random folds" in audit(other).stderr
    assert "same order" in audit(answers_of_forests("a.csv", half, shuffled=True), other).stderr
    assert "lacks the probabilities" in audit(answers_of_forests("a.csv", half, "loss"), other).stderr
    stumps = audit(answers_of_forests("a.csv", half, depth=1), answers_of_forests("bb.csv", ~half, depth=1))
    assert (stumps.status, stumps.table("verdicts").cautions[0]) == (4, "unlike-references")


def test_references_cannot_clear_a_file_of_predicted_classes(cli):
    x, y = blobs(2000)
    half = np.arange(2000) % 2 == 0
    for name, member in {"model": np.arange(2000) < 1000, "first": half, "second": ~half}.items():
        prediction = RandomForestClassifier(5, random_state=0).fit(x[member], y[member]).predict(x)
        pd.DataFrame({"member": member, "label": y, "prediction": prediction}).to_csv(
            f"{name}.csv", index=False
        )
    finished = cli("audit", "model.csv", "--reference", "first.csv", "--reference", "second.csv")
    assert (finished.status, "probabilities" in finished.stderr) == (2, True)


def test_reference_files_in_another_order_hold_the_gate(answers_of_forests, cli):
    half = np.arange(2000) % 2 == 0
    answers_of_forests("model.csv", np.arange(2000) < 1000, "loss")
    first = answers_of_forests("a.csv", half, "loss", shuffled=True)
    second = answers_of_forests("bb.csv", ~half, "loss", shuffled=True)
    command = ("audit", "model.csv", *first, *second, "--attack", "lira", "--out", "out", "--max-tpr", "100%")
    assert (cli(*command).status, cli(*command, "--id", "id").status) == (4, 0)


def test_a_group_without_non_members_holds_the_gate(audit):
    ward = np.where(np.arange(4000) < 30, "rare", "common")
    frame = pd.DataFrame(
        {"member": MEMBER, "ward": ward, "loss": np.random.default_rng(0).exponential(size=4000)}
    )
    finished = audit(frame, *GATE, "--group", "ward", "--attack", "threshold")
    assert "untested-group" in finished.table("verdicts").cautions[0]
    assert (finished.status, "ward=rare" in finished.said) == (4, True)


@pytest.mark.parametrize(("non_members", "is_held"), [(3, True), (30, False)])
def test_rare_values_count_together_when_they_lack_non_members(audit, non_members, is_held):
    row = np.arange(4000)
    is_rare = np.isin(row, np.r_[row[MEMBER][:30], row[~MEMBER][:non_members]])
    ward = np.where(is_rare, np.char.add("ward ", row.astype(str)), "common")
    frame = pd.DataFrame(
        {"member": MEMBER, "ward": ward, "loss": np.random.default_rng(0).exponential(size=4000)}
    )
    finished = audit(frame, *GATE, "--group", "ward", "--attack", "threshold")
    assert ("untested-group" in finished.table("verdicts").cautions[0]) == is_held


def test_the_later_rows_of_an_id_are_audited_too(audit):
    row = np.arange(4000)
    is_exposed = MEMBER & (row % 2 == 1)
    loss = np.where(is_exposed, 0, 1 + np.random.default_rng(0).exponential(size=4000))
    frame = pd.DataFrame({"member": MEMBER, "id": row // 2, "loss": loss})
    assert audit(frame, *GATE, "--id", "id", "--attack", "threshold").status == 3


def test_a_score_beside_predictions_is_not_passed_over(audit):
    frame = pd.DataFrame({"member": MEMBER, "label": [0, 1] * 2000, "prediction": 1, "y_score": 0.7})
    assert "y_score" in audit(frame).stderr


def test_columns_under_other_names_are_listed_and_then_given_their_roles(audit):
    frame, own = predictions()
    theirs = pd.DataFrame({"is_train": frame.member, "nll": -np.log(own), "loss": 0})
    refusal = audit(theirs.drop(columns="loss")).stderr
    assert "is_train, nll" in refusal
    assert "--column" in refusal
    finished = audit(theirs, "--column", "member=is_train", "--column", "loss=NLL")
    assert finished.results.auc[0] == pytest.approx(roc_auc_score(frame.member, own))
    assert audit(theirs, "--column", "side=is_train").status == 2


def test_saved_series_a_workbook_and_another_encoding_are_read(cli):
    frame, own = predictions()
    loss = pd.Series(-np.log(own), name="loss")
    loss[:300].to_csv("in.csv")
    loss[300:].to_csv("others.csv")
    frame[["member"]].assign(loss=loss).to_excel("answers.xlsx")
    frame[["member"]].assign(loss=loss).to_csv("wide.csv", encoding="utf-16")
    assert "--encoding" in cli("audit", "wide.csv").stderr
    for files in ("in.csv --non-members others.csv", "answers.xlsx", "wide.csv --encoding utf-16"):
        finished = cli("audit", *files.split(), "--attack", "threshold", "--out", "out")
        assert finished.results.auc[0] == pytest.approx(roc_auc_score(frame.member, own))


def test_an_infinite_loss_ranks_last(audit):
    frame, own = predictions()
    own[own < 0.1] = 0
    with np.errstate(divide="ignore"):
        finished = audit(frame[["member"]].assign(loss=-np.log(own)))
    assert finished.results.auc[0] == pytest.approx(roc_auc_score(frame.member, own))


def test_probabilities_without_labels_are_attacked_by_their_confidence_and_take_no_references(audit):
    frame = predictions()[0].drop(columns="label")
    finished = audit(frame)
    confidence = frame.filter(like="p_").max(axis=1)
    assert finished.results.auc[0] == pytest.approx(roc_auc_score(frame.member, confidence))
    assert "true labels" in audit(frame, "--reference", "answers.csv").stderr


def test_a_probability_may_have_its_own_threshold_but_not_contradict_the_prediction(audit):
    rng = np.random.default_rng(0)
    of_one = rng.random(4000)
    frame = pd.DataFrame({"member": MEMBER, "label": (rng.random(4000) < of_one) * 1})
    tuned = frame.assign(probability=of_one, prediction=(of_one > 0.3) * 1)
    assert audit(tuned, "--attack", "gap").status == 0
    confidence = frame.assign(probability=np.maximum(of_one, 1 - of_one), prediction=(of_one > 0.5) * 1)
    assert "probability of class 1" in audit(confidence).stderr


def test_predictions_that_lost_their_leading_zeros_are_refused(audit):
    month = np.arange(4000) % 12 + 1
    frame = pd.DataFrame({"member": MEMBER, "label": [f"{each:02}" for each in month], "prediction": month})
    assert "Write them alike" in audit(frame).stderr


def test_ids_written_na_are_gaps(audit):
    frame, own = predictions()
    frame = frame[["id", "member"]].assign(loss=-own)
    frame.loc[::2, "id"] = "NA"
    finished = audit(frame, "--id", "id")
    assert (finished.results.non_members[0], finished.table("verdicts").unit[0]) == (300, "record")


def test_predicted_labels_are_not_expanded_to_rows_by_classes(audit):
    rng = np.random.default_rng(0)
    label = rng.integers(5000, size=20_000)
    frame = pd.DataFrame({"member": np.arange(20_000) % 2, "label": label, "prediction": label // 2 * 2})
    tracemalloc.start()
    status = audit(frame).status
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert status == 0
    assert peak < 20_000 * 5000


def test_a_leak_of_who_is_no_member_is_named_as_that(audit):
    spread = np.where(MEMBER, 0.3, 0.5)
    frame = pd.DataFrame({"member": MEMBER, "loss": np.random.default_rng(0).normal(3, spread)})
    finished = audit(frame, "--attack", "threshold")
    assert finished.table("verdicts").verdict[0] == "leaks"
    assert "not trained on" in finished.said
