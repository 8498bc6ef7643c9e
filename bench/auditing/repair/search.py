"""The search of a repair: screen the candidates, audit the best, and go on to the next if that one fails."""

import logging
import math
import time
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from bench.api import NotApplicable
from bench.auditing.driver import judge
from bench.auditing.references import shareable_cause
from bench.auditing.repair.candidates import Candidate
from bench.auditing.repair.screening import Measured, Screening
from bench.auditing.request import AuditRequest
from bench.progress import tracked
from bench.report import findings
from bench.results.repairs import Standing, TriedCandidate
from bench.verdicts import LEARNED_NOTHING, JudgedRun, cautions
from bench.verdicts.gate import PASSED, Limit, apply_gate
from bench.verdicts.search import Screened, best_within

_MOST_AUDITS_OF_ONE_LIST = 5


@dataclass(frozen=True, eq=False)
class Winner:
    candidate: Candidate
    model: Any
    request: AuditRequest
    judged: JudgedRun


@dataclass(eq=False)
class Trial:
    """How one candidate has fared so far."""

    candidate: Candidate
    measured: Measured | None = None
    standing: Standing = "failed"
    reason: str = ""
    leaked_in_its_audit: bool = False

    def as_stored(self) -> TriedCandidate:
        tried = TriedCandidate(change=self.candidate.change, standing=self.standing, reason=self.reason)
        if self.measured is None:
            return tried
        figures = {
            "metric_value": None if math.isnan(self.measured.metric_value) else self.measured.metric_value,
            "tpr": self.measured.worst.tpr.value,
            "tpr_high": self.measured.leak,
        }
        return tried.model_copy(update=figures)


@dataclass(eq=False)
class Search:
    screening: Screening
    limit: Limit
    metric_is_an_error: bool
    progress: bool
    trials: list[Trial] = field(default_factory=list)
    errors: list[Exception] = field(default_factory=list)

    def among(self, candidates: Sequence[Candidate]) -> Winner | None:
        trials = [Trial(candidate) for candidate in candidates]
        self.trials += trials
        with warnings.catch_warnings(record=True):
            warnings.simplefilter("ignore")  # a model that is stopped early warns that it did not converge
            for trial in tracked(trials, "Screening candidates", len(trials), show=self.progress):
                self._screen(trial)
            winner = self._audit_the_best(trials)
        # What would have won, and was passed over for another's failure, has not been shown to pass.
        least_merit = max(
            (self._merit(each) for each in trials if each.standing == "chosen"), default=-math.inf
        )
        for trial in trials:
            if trial.standing == "within" and self._merit(trial) > least_merit:
                trial.standing = "passed-over"
        return winner

    def _audit_the_best(self, trials: Sequence[Trial]) -> Winner | None:
        for _ in range(_MOST_AUDITS_OF_ONE_LIST):
            best = self._best(trials)
            if best is None:
                return None
            if winner := self._audit(best):
                return winner
        return None

    def _screen(self, trial: Trial) -> None:
        try:
            if trial.measured is None:
                trial.measured = self.screening.measure(trial.candidate)
            else:
                trial.measured = self.screening.measure_again(trial.candidate, trial.measured)
        except Exception as error:
            self._note_the_failure(trial, error)
            return
        trial.standing = "within" if trial.measured.leak <= self.limit.max_tpr else "over"
        if trial.measured.holds_records and cautions.HOLDS_RECORDS not in self.limit.accepted:
            trial.standing = "holds-records"

    def _best(self, trials: Sequence[Trial]) -> Trial | None:
        """Only a candidate that would win gets a larger panel, and only if its margin holds the limit."""
        while True:
            refuted = [trial for trial in trials if trial.leaked_in_its_audit]
            running = [trial for trial in trials if trial.standing in ("within", "over")]
            screened = {trial: self._as_screened(trial) for trial in [*running, *refuted]}
            best = best_within(self.limit.max_tpr, screened, refuted)
            if best is None or best.standing == "within":
                return best
            self._screen(best)

    def _as_screened(self, trial: Trial) -> Screened:
        assert trial.measured
        leak = trial.measured.least_leak if trial.standing == "over" else trial.measured.leak
        return Screened(self._merit(trial), leak)

    def _merit(self, trial: Trial) -> float:
        assert trial.measured
        return -trial.measured.metric_value if self.metric_is_an_error else trial.measured.metric_value

    def _audit(self, trial: Trial) -> Winner | None:
        try:
            model = trial.candidate.fitted_on_the_members()
            request = replace(trial.candidate.request_about(model), started=time.perf_counter())
            judged = judge(request)
        except Exception as error:
            self._note_the_failure(trial, error)
            return None
        (dataset,) = judged.datasets
        (verdict,) = dataset.verdicts.values()
        gate = apply_gate(judged, self.limit)
        if gate.status == PASSED and verdict.kind != LEARNED_NOTHING:
            trial.standing = "chosen"
            return Winner(trial.candidate, model, request, judged)
        trial.standing = "refuted"
        trial.reason = (
            findings.of_an_objection(gate.objections[0]) if gate.objections else "it learned nothing"
        )
        trial.leaked_in_its_audit = any(each.share > self.limit.max_tpr for each in gate.objections)
        return None

    def _note_the_failure(self, trial: Trial, error: Exception) -> None:
        """A learner may refuse one setting and take the others."""
        trial.standing = "failed"
        trial.reason = shareable_cause(error)
        self.errors.append(error)
        if not isinstance(error, NotApplicable):
            logging.getLogger("bench").warning("The candidate %s failed: %s", trial.candidate.change, error)
