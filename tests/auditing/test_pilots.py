"""Costly attacks stop early only where that changes no answer, and threads change nothing at all."""

import numpy as np
import pytest
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.tree import DecisionTreeClassifier

import bench
import bench.cores
from bench.auditing import references
from bench.auditing.pilots import Lead
from bench.protocol.attack import Scores
from bench.report.scope import what_was_tested


def sides(each, noise=1.0):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(2 * each, 6)).astype("f4")
    y = (x[:, 0] + noise * rng.logistic(size=len(x)) > 0).astype(int)
    return (x[:each], y[:each]), (x[each:], y[each:])


def scores_of(audit, attack):
    scores = audit.judged.run.scores
    return scores[scores["attack"] == attack].set_index("record")["score"].sort_index()


def scored(each, shift=0.0, share_found=0.0):
    member = np.arange(2 * each) < each
    score = np.tile(np.random.default_rng(1).normal(size=each), 2) + shift * member
    score[: int(share_found * each)] = 100
    return Scores(np.arange(2 * each), member, score, 0, [])


@pytest.mark.parametrize(
    ("lead", "pilot", "goes_on"),
    [
        (scored(2000, shift=2), scored(300, shift=0.5), False),
        (scored(2000, shift=2), scored(300, shift=2), True),
        (scored(2000, shift=2), scored(300, share_found=0.5), True),  # a lower AUC, but more members
        (scored(2000, shift=9), scored(300, shift=9), False),  # nothing is left to find
        (scored(2000), scored(1000), False),
        (scored(2000), scored(300), True),  # too few to clear it at 5%
        (scored(2000), scored(1000, shift=0.2), True),
        (scored(2000, shift=0.4), scored(1000, share_found=0.045), True),
    ],
)
def test_a_pilot_goes_on_if_it_may_lead_or_change_the_gate(lead, pilot, goes_on):
    assert Lead.of([lead]).is_challenged_by(pilot, is_weakened=False) == goes_on


class Blurred(KNeighborsClassifier):
    """Its probabilities are random, and its labels are those of the nearest row."""

    def predict_proba(self, x):
        labels = super().predict_proba(x).argmax(axis=1)
        sureness = 0.6 + 0.3 * np.abs(np.sin(1e4 * np.asarray(x, dtype=float).sum(axis=1)))
        return np.where(labels[:, None] == np.arange(2), sureness[:, None], 1 - sureness[:, None])


def test_the_attack_that_sees_through_masked_probabilities_scores_as_in_full():
    members, others = sides(700)
    model = Blurred(1).fit(*members)
    piloted, in_full = (
        bench.audit(model, members, others, references=4, in_full=each, progress=False)
        for each in (False, True)
    )
    assert scores_of(piloted, "calibrated-labels").equals(scores_of(in_full, "calibrated-labels"))
    assert piloted.verdicts["auc"][0] == in_full.verdicts["auc"][0] > 0.7


@pytest.fixture(scope="module")
def leaking():
    members, others = sides(1000)
    wide = [
        (np.c_[x, np.random.default_rng(seed).normal(size=(1000, 60))], y)
        for seed, (x, y) in enumerate([members, others])
    ]
    model = ExtraTreesClassifier(5, random_state=0).fit(*wide[0])
    return model, *wide


def test_a_far_weaker_attack_stops_and_the_report_says_so(leaking):
    audit = bench.audit(*leaking, references=4, progress=False)
    members = audit.results.set_index("attack")["members"]
    assert (members["noise"], members["calibrated"]) == (300, 1000)
    assert audit.gate(0.05) == 3
    (extents,) = (each.text for each in what_was_tested(audit.judged.datasets[0]) if "300" in each.text)
    assert "noise" in extents


class Rounded(LogisticRegression):
    """Its probabilities tell only the label, so only views show how sure it is."""

    def predict_proba(self, x):
        return 0.1 + 0.8 * super().predict_proba(x).round()


@pytest.mark.parametrize(
    ("learner", "views"), [(LogisticRegression(), 2), (Rounded(), 8), (KNeighborsRegressor(1), 8)]
)
def test_views_go_on_only_where_they_may_tell_more_or_the_audit_is_in_full(learner, views, leaking):
    _, members, others = leaking
    model = learner.fit(*members)
    piloted, in_full = (
        bench.audit(model, members, others, references=4, in_full=each, progress=False)
        .results.set_index("attack")
        .loc["calibrated"]
        for each in (False, True)
    )
    assert (piloted["queries"], in_full["queries"]) == ((1 + views) * 2000, 9 * 2000)
    assert piloted["auc"] == pytest.approx(in_full["auc"], abs=0.005)
    assert piloted["auc_low"] > 0.5


def test_many_classes_are_read_in_parts_to_the_same_scores(monkeypatch):
    (x, _), (other_x, _) = sides(300)
    members, others = ((each, np.arange(300) % 30) for each in (x, other_x))
    model = KNeighborsClassifier().fit(*members)
    attacks = ["threshold", "entropy", "bands", "rmia"]
    whole = bench.audit(model, members, others, attacks=attacks, references=2, progress=False).judged
    monkeypatch.setattr("bench.records.records._VALUES_AT_ONCE", 1 << 14)
    monkeypatch.setattr("bench.plugins.attacks._signals._PROBABILITIES_AT_ONCE", 1 << 11)
    monkeypatch.setattr("bench.verdicts.permutation_tests._Z_SCORES_AT_ONCE", 1 << 14)
    in_parts = bench.audit(model, members, others, attacks=attacks, references=2, progress=False).judged
    assert in_parts.run.scores.equals(whole.run.scores)
    evidence = [each.datasets[0].evidence("KNeighborsClassifier")["rmia"] for each in (in_parts, whole)]
    assert evidence[0].significant == evidence[1].significant != []


@pytest.mark.parametrize(
    "model",
    [
        DecisionTreeClassifier(random_state=0),
        # Its folds draw from NumPy's global generator, which threads would share.
        CalibratedClassifierCV(DecisionTreeClassifier(), cv=KFold(2, shuffle=True)),
    ],
)
def test_threads_change_no_score(model, monkeypatch):
    members, others = sides(300)
    model.fit(*members)
    audits = []
    for cores in (1, 4):
        for module in (bench.cores, references):
            monkeypatch.setattr(module, "core_count", lambda cores=cores: cores)
        audits.append(bench.audit(model, members, others, references=4, progress=False).judged.run)
    assert audits[0].scores.equals(audits[1].scores)
    assert audits[0].risks.equals(audits[1].risks)


def test_a_strict_limit_that_only_a_subset_leaves_open_passes_in_full():
    members, others = sides(6000)
    model = LogisticRegression().fit(*members)
    attacks = ["rmia", {"use": "noise", "subset": 300}]
    options = {"attacks": attacks, "references": 2, "progress": False}
    with pytest.raises(AssertionError, match="in_full"):
        bench.audit(model, members, others, **options).assert_within(0.025)
    bench.audit(model, members, others, in_full=True, **options).assert_within(0.025)


def test_every_member_gets_a_risk_although_calibrated_scores_a_subset():
    members, others = sides(1000)
    attacks = [{"use": "calibrated", "subset": 200}]
    audit = bench.audit(
        DecisionTreeClassifier().fit(*members), members, others, attacks=attacks, progress=False
    )
    assert audit.results["members"].tolist() == [200]
    assert audit.records["risk"].notna().sum() == 1000


def test_labels_come_free_unless_predict_decides_otherwise():
    class Counted(LogisticRegression):
        threshold = 0.5
        rows_predicted = 0

        def predict(self, x):
            self.rows_predicted += len(x)
            return (self.predict_proba(x)[:, 1] > self.threshold).astype(int)

    members, others = sides(200)
    asked = {}
    for threshold in (0.5, 0.7):
        model = Counted().fit(*members)
        model.threshold = threshold
        bench.audit(model, members, others, attacks=["noise"], progress=False)
        asked[threshold] = model.rows_predicted
    assert asked[0.5] == 400
    assert asked[0.7] > 16 * 400
