"""The way from an audit to its repair: what is refused, what is tried, and in which order."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NoReturn

from bench.api import InputError
from bench.auditing.audited import TrainableModel
from bench.auditing.driver import judge, opened
from bench.auditing.references import References
from bench.auditing.repair import candidates
from bench.auditing.repair.calls import WITH_A_TRAIN_FUNCTION, call_for
from bench.auditing.repair.candidates import Candidate, EstimatorCandidate
from bench.auditing.repair.ladders import Ladders, ladders_of, learner_to_repair
from bench.auditing.repair.result import Repair
from bench.auditing.repair.screening import Screening
from bench.auditing.repair.search import Search, Winner
from bench.auditing.request import AuditRequest
from bench.process import left_as_found
from bench.verdicts import JudgedDataset, JudgedRun, cautions
from bench.verdicts.gate import PASSED, Limit, apply_gate

_FAULTS_OF_THE_RECORDS = {cautions.NEAR_DUPLICATES, cautions.REPEATED_PERSONS, cautions.UNTESTED_GROUP}


@left_as_found()
def repair(judged: JudgedRun, given: AuditRequest, limit: Limit, settings: Any, defenses: Any) -> Repair:
    # Fewer attacks than the default ones could pass a model that leaks.
    request = replace(
        given,
        attacks=given.attacks.with_the_defaults(),
        references=given.references or None,
        started=time.perf_counter(),
    )
    audited = opened(request)
    if not isinstance(audited, TrainableModel):
        raise InputError("saved answers cannot be trained again; audit the model itself, and repair that")
    asked_for = _asked_for(audited, settings, defenses, limit)
    if not given.attacks.by_default or given.references == 0 or _has_changed_since(judged, audited):
        judged = judge(request)
    if apply_gate(judged, limit).status == PASSED:
        return Repair.of_a_model_that_passes(judged, request, limit)

    (dataset,) = judged.datasets
    (verdict,) = dataset.verdicts.values()
    holding = {name for name, each in verdict.cautions.items() if each.holds_the_gate} - limit.accepted
    _refuse_faults_of_the_records(dataset, holding)
    climbs_ladders = settings is None and request.train is None
    ladders = _ladders(audited) if climbs_ladders else Ladders([], [])
    if ladders.is_empty and not asked_for:
        _ask_for_settings(audited, limit)
    sets_parameters = request.train is None and (settings is not None or not ladders.is_empty)
    if sets_parameters and cautions.UNLIKE_REFERENCES in holding:
        _ask_for_settings(audited, limit, clones_are_like_it=False)

    screening = Screening(audited, dataset)
    search = Search(screening, limit, verdict.utility.is_error, request.progress)
    blames_an_encoder = cautions.HOLDS_RECORDS in holding or bool(screening.probes)
    lists = _in_order(audited, ladders, asked_for, blames_an_encoder, has_defenses=bool(defenses))
    winner = _first_winner(search, lists)
    return Repair.of_a_search(judged, limit, search.trials, winner)


def _refuse_faults_of_the_records(dataset: JudgedDataset, holding: set[str]) -> None:
    """Every candidate would fail its audit for them."""
    (verdict,) = dataset.verdicts.values()
    if cautions.SHIFTED in verdict.cautions and dataset.data.shift_may_come_from_preprocessing:
        raise InputError(f"no model could pass, since {verdict.cautions[cautions.SHIFTED].sentence}")
    for name in sorted(holding & _FAULTS_OF_THE_RECORDS):
        raise InputError(
            f"no setting can mend the caution {name}: {verdict.cautions[name].sentence}. "
            f"To repair the model in spite of it, pass accept=[{name!r}]"
        )


def _asked_for(audited: TrainableModel, settings: Any, defenses: Any, limit: Limit) -> list[Candidate]:
    asked_for = []
    if settings is not None:
        estimator = learner_to_repair(audited.request.model)
        if audited.request.train is None and estimator is None:
            _ask_for_settings(audited, limit)
        asked_for += candidates.of_the_users_settings(audited, estimator, settings)
    if defenses:
        asked_for += candidates.of_the_users_defenses(audited, defenses)
    return asked_for


def _has_changed_since(judged: JudgedRun, audited: TrainableModel) -> bool:
    """In a notebook, the same object is often fitted again after its audit."""
    (entry,) = judged.datasets[0].defenses.values()
    assert entry.audit
    return entry.audit.identity != audited.facts(References()).identity


def _ladders(audited: TrainableModel) -> Ladders:
    estimator = learner_to_repair(audited.request.model)
    return Ladders([], []) if estimator is None else ladders_of(estimator, audited.request.attacks.registry)


def _ask_for_settings(audited: TrainableModel, limit: Limit, *, clones_are_like_it: bool = True) -> NoReturn:
    call = call_for(audited, clones_are_like_it=clones_are_like_it)
    need = "a repair of this model needs to be told what to try"
    if call.audit == WITH_A_TRAIN_FUNCTION:
        need = (
            "a repair of this model needs a function that trains one like it, with the settings to try, "
            "such as def train(x, y, seed, epochs=20)"
        )
    if not clones_are_like_it:
        need = f"a plain `fit` does not give a model like this one, as when it had sample weights. So {need}"
    raise InputError(f"{need}:\n{call.written(limit.max_tpr, limit.accepted)}")


def _in_order(
    audited: TrainableModel,
    ladders: Ladders,
    asked_for: Sequence[Candidate],
    blames_an_encoder: bool,
    *,
    has_defenses: bool,
) -> Iterator[Sequence[Candidate]]:
    """A later list is tried only if none of the one before it passes."""
    estimator = learner_to_repair(audited.request.model)
    of_the_learner = [EstimatorCandidate(audited, estimator, rung) for rung in ladders.of_the_learner]
    with_the_encoders = [
        EstimatorCandidate(audited, estimator, {**encoder_rung, **rung})
        for encoder_rung in ladders.of_the_encoders
        for rung in [{}, *ladders.of_the_learner]
    ]
    if blames_an_encoder and with_the_encoders:
        yield [*with_the_encoders, *asked_for]
    else:
        yield [*of_the_learner, *asked_for]
        yield with_the_encoders
    if not has_defenses:
        yield candidates.of_the_usual_defenses(audited)


def _first_winner(search: Search, lists: Iterator[Sequence[Candidate]]) -> Winner | None:
    for listed in filter(None, lists):
        if winner := search.among(listed):
            return winner
        if all(trial.measured is None for trial in search.trials):
            raise InputError(
                f"every candidate failed, the first with: {search.errors[0]}"
            ) from search.errors[0]
    return None
