"""`audit.repair`: from a model that leaks to one that passes."""

import copy
import re
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier, VotingClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from sklearn.utils import all_estimators

import bench
from bench.api import InputError
from bench.auditing.driver import opened
from bench.auditing.repair import candidates
from bench.auditing.repair.common_categories import HeldBy, fitted_with
from bench.auditing.repair.ladders import ladders_of, learner_to_repair
from bench.verdicts.search import Screened, best_within
from helpers import visits

LIMIT = "10%"


def rows(count, seed=0):
    """One column decides most of the label, so a shallow tree is as good as a deep one."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(count, 4)).round(3)
    return x, (1.3 * x[:, 0] + rng.logistic(size=count) > 0).astype(int)


MEMBERS, OTHERS = rows(600), rows(600, seed=1)


def tree(x=MEMBERS[0], y=MEMBERS[1], seed=0, leaf=1):
    return RandomForestClassifier(10, min_samples_leaf=leaf, random_state=seed).fit(x, y)


def audit_of(model, members=MEMBERS, others=OTHERS, **options):
    return bench.audit(model, members, others, progress=False, **options)


@cache
def leaky_audit():
    return audit_of(tree())


@cache
def default_repair():
    return leaky_audit().repair(LIMIT)


def last_line(text):
    return str(text).splitlines()[-1].removeprefix("Next: ")


def test_a_repair_is_the_users_own_model_with_other_settings_and_passes():
    repair = default_repair()
    assert (leaky_audit().gate(LIMIT), repair.audit.gate(LIMIT)) == (3, 0)
    by_hand = clone(tree()).set_params(**repair.settings).fit(*MEMBERS)
    assert np.array_equal(repair.model.predict_proba(OTHERS[0]), by_hand.predict_proba(OTHERS[0]))
    fresh = rows(5000, seed=2)
    assert repair.model.score(*fresh) > tree().score(*fresh)


def test_the_best_of_those_that_pass_is_chosen_and_printed():
    repair = default_repair()
    tried = repair.candidates
    passing = tried[tried.passes]
    assert list(tried) == ["settings", "metric_value", "tpr_at_1pct_fpr", "tpr_high", "passes"]
    assert (tried.settings[0], tried.passes[0]) == ({}, False)
    assert passing.settings[passing.metric_value.idxmax()] == repair.settings
    assert (passing.tpr_high <= 0.1).all()
    assert len(str(repair).splitlines()) <= 6
    assert all(f"{name}={value!r}" in str(repair) for name, value in repair.settings.items())
    assert f"{repair.model.score(*OTHERS):.1%}" in str(repair)


@pytest.mark.plots
def test_the_folder_shows_the_search_also_when_it_is_rebuilt(cli):
    default_repair().save("out")
    assert cli("report", "out", "--out", "again", "--max-tpr", LIMIT).status == 0
    for folder in (Path("out"), Path("again")):
        assert (folder / "plots/1-repair-1.png").exists()
        report = (folder / "report.html").read_text(encoding="utf-8")
        assert report.count("min_samples_leaf=") >= len(default_repair().candidates)
    assert "min_samples_leaf=" in default_repair()._repr_html_()


def test_a_failed_audit_ends_in_the_call_that_repairs_it():
    assert last_line(leaky_audit()) == 'audit.repair("5%")'
    with pytest.raises(AssertionError) as raised:
        leaky_audit().assert_within(0.125)
    assert last_line(raised.value) == 'audit.repair("12.5%")'


def test_a_model_that_passes_is_returned_as_it_is_unless_it_was_fitted_again_since():
    model = tree(leaf=60)
    audit = audit_of(model)
    repair = audit.repair(LIMIT)
    assert (repair.model is model, repair.settings, len(repair.candidates)) == (True, {}, 1)
    assert ".repair(" not in last_line(audit)

    model.set_params(min_samples_leaf=1).fit(*MEMBERS)
    before = copy.deepcopy(model)
    assert audit.repair(LIMIT, settings={"min_samples_leaf": [50]}).settings == {"min_samples_leaf": 50}
    assert model.get_params() == before.get_params()
    assert np.array_equal(model.predict_proba(OTHERS[0]), before.predict_proba(OTHERS[0]))


def test_a_search_is_repaired_by_its_winner_and_a_repair_can_be_repaired_further():
    search = GridSearchCV(tree(), {"min_samples_leaf": [1]}, cv=2).fit(*MEMBERS)
    repair = audit_of(search).repair(LIMIT, settings={"min_samples_leaf": [50], "class_weight": [{0: 1.25}]})
    assert repair.model.min_samples_leaf == 50
    assert "1.25" not in str(repair)  # a list or a dict may hold the values of records
    with pytest.raises(AssertionError) as raised:
        repair.audit.assert_within("0.1%")
    assert last_line(raised.value) == 'audit.repair("0.1%")'


def test_weak_attacks_in_the_audit_do_not_weaken_the_repair():
    audit = audit_of(tree(), attacks=["threshold"], references=0)
    assert audit.gate(LIMIT, accept=["no-references"]) == 0
    repair = audit.repair(LIMIT, settings={"min_samples_leaf": [1, 50]}, accept=["no-references"])
    assert repair.settings == {"min_samples_leaf": 50}
    assert "calibrated" in set(repair.audit.results.attack)


def test_train_gets_the_settings_and_the_winners_references_are_fresh():
    seeds = {}

    def train(x, y, seed, leaf=1):
        seeds.setdefault(leaf, []).append(seed)
        return tree(x, y, seed, leaf)

    audit = audit_of(tree(), train=train)
    with pytest.raises(InputError) as raised:
        audit.repair(LIMIT)
    assert re.fullmatch(r'audit\.repair\("10%", settings=\{"leaf": \[[\d, ]+\]\}\)', last_line(raised.value))

    repair = audit.repair(LIMIT, settings={"leaf": [1, 50]})
    assert (repair.settings, repair.model.min_samples_leaf) == ({"leaf": 50}, 50)
    assert len(set(seeds[50])) == len(seeds[50]) > repair.audit.panel.models[0] + 1


class Telltale(ClassifierMixin, BaseEstimator):
    """With `tells`, it turns its answer round for a member with one cell changed, and for no whole record."""

    def __init__(self, tells=True):
        self.tells = tells

    def fit(self, x, y):
        self.linear_ = LogisticRegression().fit(x, y)
        self.classes_ = self.linear_.classes_
        self.sums_ = self.sums(x) if self.tells else np.empty((0, 5))
        return self

    @staticmethod
    def sums(x):
        """Of all the cells, and of all but each."""
        return (np.round(x * 1000) * [1, 1e4, 1e8, 1e11]) @ np.c_[np.ones(4), 1 - np.eye(4)]

    def predict_proba(self, x):
        is_seen = np.isin(self.sums(x), self.sums_)
        is_a_changed_member = is_seen.any(axis=1) & ~is_seen[:, 0]
        probs = self.linear_.predict_proba(x)
        return np.where(is_a_changed_member[:, None], probs[:, ::-1], probs)


def test_a_leak_that_the_screening_misses_is_refuted_by_the_whole_audit():
    audit = audit_of(Telltale().fit(*MEMBERS))
    repair = audit.repair(
        LIMIT, settings={"tells": [True]}, defenses=[{"use": "none", "training": {"epochs": 1}}]
    )
    tried = repair.candidates
    assert tried.tpr_high[1] < 0.1
    assert not tried.passes[1]
    assert not isinstance(repair.model, Telltale)


def test_if_nothing_passes_there_is_no_model_and_the_nearest_is_shown():
    regressor = DecisionTreeRegressor(random_state=0)
    members, others = (
        (x, x[:, 0] + np.random.default_rng(len(x)).normal(size=len(x))) for x, _ in (MEMBERS, rows(500, 1))
    )
    audit = audit_of(regressor.fit(*members), members, others)
    repair = audit.repair(LIMIT, settings={"min_samples_leaf": [1, 2]})
    assert (repair.model, repair.audit, repair.settings) == (None, None, {})
    assert not repair.candidates.passes.any()
    assert "min_samples_leaf=2" in str(repair)
    repair.save("out")
    assert pd.read_csv("out/verdicts.csv").verdict[0] == "leaks"

    mended = audit.repair(LIMIT)
    passing = mended.candidates[mended.candidates.passes]
    assert mended.settings == passing.settings[passing.metric_value.idxmin()]  # its metric is an error


def test_defenses_are_tried_unasked_if_no_setting_passes(monkeypatch):
    quick = [{"use": "dp-sgd", "epsilon": 2, "training": {"epochs": 3}}]
    monkeypatch.setattr(
        candidates, "of_the_usual_defenses", lambda audited: candidates.of_the_users_defenses(audited, quick)
    )
    repair = leaky_audit().repair(LIMIT, settings={"min_samples_leaf": [1]})
    assert repair.settings["defense"]["use"] == "dp-sgd"
    assert repair.model.facts["epsilon"] <= 2
    assert repair.audit.gate(LIMIT) == 0


def test_a_defense_takes_a_plain_list_of_texts():
    words = np.random.default_rng(0).choice(["good", "bad", *(f"word{n}" for n in range(8))], (300, 6))
    texts = [f"{' '.join(row)} ref{number * 7919 % 1009}" for number, row in enumerate(words)]
    y = (words == "good").any(axis=1)
    members, others = (texts[:150], y[:150]), (texts[150:], y[150:])
    model = make_pipeline(CountVectorizer(), LogisticRegression()).fit(*members)
    audited = opened(audit_of(model, members, others, references=0, attacks=["threshold"])._request)
    (candidate,) = candidates.of_the_users_defenses(audited, ["none"])
    assert (candidate.fitted_on_the_members().predict(others[0]) == others[1]).mean() > 0.7


def test_a_repair_answers_for_persons():
    table = visits(np.full(800, 3), columns=4)
    is_member = table.person < 400
    members, others = table.side(is_member), table.side(~is_member)
    audit = audit_of(
        tree(*members), members, others, persons=(table.person[is_member], table.person[~is_member])
    )
    repair = audit.repair(LIMIT, settings={"min_samples_leaf": [2, 150]})
    assert repair.settings == {"min_samples_leaf": 150}
    assert repair.audit.verdicts.unit[0] == "person"


def test_an_encoder_is_mended_so_that_it_holds_no_rare_value():
    def side(x, y, start):
        code = [
            f"SECRET{number}" if number % 2 else "usual"
            for number in np.random.default_rng(start).integers(10**9, size=len(x))
        ]
        return pd.DataFrame({"size": x[:, 0], "code": code}), x[:, 0] + x[:, 1]

    members, others = side(*MEMBERS, 0), side(*OTHERS, 1)
    encoder = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), ["code"]), remainder="passthrough"
    )
    model = make_pipeline(encoder, LinearRegression()).fit(*members)
    audit = audit_of(model, members, others)
    assert "holds-records" in audit.cautions
    repair = audit.repair(LIMIT)
    assert repair.audit.cautions == []
    assert repair.model[0].transformers_[0][1].categories_[0].tolist() == ["usual"]
    by_hand = clone(model).set_params(**repair.settings).fit(*members)
    assert np.array_equal(by_hand.predict(others[0]), repair.model.predict(others[0]))


@pytest.mark.parametrize("encoder", [OneHotEncoder(), OrdinalEncoder()])
def test_common_categories_are_counted_after_the_steps_before_the_encoder(encoder):
    x = np.array([["a", "p"]] * 3 + [[None, "q"], [None, "r"], [None, "s"], ["b", "t"]], dtype=object)
    filler = SimpleImputer(missing_values=None, strategy="constant", fill_value="gap")
    ignoring = (
        {"handle_unknown": "ignore"}
        if isinstance(encoder, OneHotEncoder)
        else {"handle_unknown": "use_encoded_value", "unknown_value": -1}
    )
    pipeline = make_pipeline(filler, clone(encoder).set_params(**ignoring), LogisticRegression())
    name = f"{type(encoder).__name__.lower()}__categories"
    y = [0, 1, 0, 1, 0, 1, 0]
    assert fitted_with(pipeline, {name: HeldBy(3)}, x, y, 0).get_params()[name] == [["a", "gap"], ["p"]]
    assert fitted_with(pipeline, {name: HeldBy(4)}, x, y, 0).get_params()[name] == [[""], [""]]


def test_neighbours_pass_only_if_their_stored_rows_are_accepted():
    audit = audit_of(KNeighborsClassifier(weights="distance").fit(*MEMBERS))
    many = {"n_neighbors": [100], "weights": "uniform"}
    useless = [{"use": "none", "training": {"epochs": 1, "lr": 1e-9}}]
    assert not isinstance(audit.repair(LIMIT, many, useless).model, KNeighborsClassifier)
    repair = audit.repair(LIMIT, many, accept=["holds-records"])
    assert repair.model.n_neighbors == 100
    assert "holds-records" in str(repair)


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"settings": {"min_sample_leaf": [5]}}, "min_samples_leaf"),
        ({"settings": {"max_depth": []}}, "max_depth"),
        ({"settings": [2, 3]}, "settings"),
        ({"settings": {"max_depth": range(1, 30), "min_samples_leaf": range(1, 30)}}, "841"),
        ({"settings": {"max_depth": [-3]}}, "max_depth"),
        ({"defenses": ["dp-sdg"]}, "dp-sgd"),
        ({"accept": ["holds-record"]}, "holds-records"),
    ],
)
def test_bad_input_names_its_cause(options, named):
    with pytest.raises(InputError, match=named):
        leaky_audit().repair(LIMIT, **options)


def test_what_a_plain_fit_cannot_give_needs_train():
    model = tree()
    audit = audit_of(lambda x: model.predict_proba(x))
    with pytest.raises(InputError) as raised:
        audit.repair("5%")
    assert last_line(raised.value) == last_line(audit)
    assert re.match(r"bench\.audit\(.*train=train\)\.repair\(.*settings=", last_line(audit))


def test_every_shipped_ladder_fits_and_changes_its_estimator(registry):
    x, y = np.abs(MEMBERS[0][:60]).round(), MEMBERS[1][:60]
    classes = dict(all_estimators(["classifier", "regressor"]))
    learners = [classes[name[8:]] for name in registry.ladders if name.removeprefix("sklearn.") in classes]
    assert len(learners) > 30
    for learner in [*(each() for each in learners), LGBMClassifier(verbose=-1)]:
        rungs = ladders_of(learner, registry).of_the_learner
        assert len(rungs) >= 4, learner
        fitted = fitted_with(learner, rungs[1], x, y + 1, 0)
        assert {name: fitted.get_params()[name] for name in rungs[1]} == rungs[1]


def test_ladders_reach_into_ensembles_and_searches_and_follow_the_users_values(registry):
    voters = VotingClassifier([("a", DecisionTreeClassifier()), ("b", LogisticRegression(C=30))])
    rungs = ladders_of(voters, registry).of_the_learner
    assert rungs[0] == {"a__min_samples_leaf": 5, "b__C": 10}
    search = GridSearchCV(Ridge(), {"alpha": [2]}).fit(*MEMBERS)
    assert ladders_of(learner_to_repair(search), registry).of_the_learner[0] == {"alpha": 6}
    booster = LGBMClassifier(min_data_in_leaf=1)
    assert "min_data_in_leaf" in ladders_of(booster, registry).of_the_learner[0]


def test_a_plugin_adds_a_ladder_for_another_library():
    ladders = {f"{__name__}.Telltale": [{"tells": False}]}
    Path("ladder.py").write_text(
        f"from bench import hookimpl\n\n@hookimpl\ndef bench_ladders():\n    return {ladders!r}\n"
    )
    audit = audit_of(Telltale().fit(*MEMBERS), plugins=["ladder.py"])
    assert audit.repair(LIMIT).settings == {"tells": False}


def test_a_cluster_trains_the_references_and_the_candidates_to_the_same_figures():
    distributed = pytest.importorskip("distributed")
    settings = {"min_samples_leaf": [1, 50]}
    with (
        distributed.LocalCluster(
            n_workers=1,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):

        def trainings():
            return sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())

        audit = audit_of(tree(), scheduler=cluster.scheduler_address)
        of_the_audit = trainings()
        repair = audit.repair(LIMIT, settings)
        assert of_the_audit == audit.panel.models[0]
        assert trainings() >= of_the_audit + 2 * 4 + repair.audit.panel.models[0]
    pd.testing.assert_frame_equal(repair.candidates, leaky_audit().repair(LIMIT, settings).candidates)


def test_the_search_takes_the_best_within_the_limit_and_below_all_that_were_refuted():
    screened = {
        "best": Screened(0.9, 0.2),
        "lucky": Screened(0.8, 0.04),
        "like it": Screened(0.75, 0.045),
        "safe": Screened(0.7, 0.02),
        "unmeasured": Screened(float("nan"), 0.01),
    }
    assert best_within(0.05, screened) == "lucky"
    assert best_within(0.05, screened, ["lucky"]) == "safe"
    assert best_within(0.005, screened) is None
