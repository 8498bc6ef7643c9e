"""The result of a repair."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from bench.auditing.repair.ladders import Settings
from bench.auditing.repair.search import Trial, Winner
from bench.auditing.request import AuditRequest
from bench.auditing.result import Audit
from bench.report import terminal
from bench.results.repairs import RepairFacts, TriedCandidate
from bench.verdicts import JudgedRun
from bench.verdicts.gate import Limit
from bench.verdicts.repairs import as_a_candidate, leak_and_utility


@dataclass(frozen=True, eq=False, repr=False)
class Repair:
    """What `Audit.repair` gives. Printed, it is the change with its effect; in a notebook, the report."""

    model: Any
    """Fitted on the members, and of your own kind unless a defense won. None if nothing passes."""
    settings: dict[str, Any]
    """What was changed, by the names that `set_params` or your `train` takes."""
    audit: Audit | None
    """A whole audit of `model`, with references that the search never used. None if nothing passes."""
    candidates: pd.DataFrame
    """All that was tried, after the audited model's own row: `settings`, `metric_value`, `tpr_at_1pct_fpr`,
    `tpr_high` and `passes`."""
    _reported: JudgedRun
    """The run of `audit`, or else that of the model as it was. Either tells of the search."""
    _limit: Limit

    @classmethod
    def of_a_model_that_passes(cls, judged: JudgedRun, request: AuditRequest, limit: Limit) -> "Repair":
        figures = leak_and_utility(judged)
        own = as_a_candidate(judged, "chosen")
        facts = RepairFacts(max_tpr=limit.max_tpr, before=figures, after=figures, candidates=[own])
        audit = Audit(_with_the_search(judged, facts), request)
        return cls(request.model, {}, audit, _frame([{}], facts.candidates), audit.judged, limit)

    @classmethod
    def of_a_search(
        cls,
        original: JudgedRun,
        limit: Limit,
        trials: Sequence[Trial],
        winner: Winner | None,
    ) -> "Repair":
        facts = RepairFacts(
            max_tpr=limit.max_tpr,
            before=leak_and_utility(original),
            after=leak_and_utility(winner.judged) if winner else None,
            candidates=[as_a_candidate(original, "over"), *(trial.as_stored() for trial in trials)],
        )
        tried: list[Settings] = [{}, *(trial.candidate.settings for trial in trials)]
        frame = _frame(tried, facts.candidates)
        if winner is None:
            return cls(None, {}, None, frame, _with_the_search(original, facts), limit)
        audit = Audit(_with_the_search(winner.judged, facts), winner.request)
        return cls(
            winner.model, winner.candidate.settings_of(winner.model), audit, frame, audit.judged, limit
        )

    def save(self, folder: str | Path) -> None:
        """Write the folder of `audit`, whose report also shows the search. The model itself is not saved.

        Parameters
        ----------
        folder
            A new folder, or that of an earlier run. If nothing passes, it gets the audit of the model as it
            was.
        """
        from bench.report.files import write_run

        write_run(self._reported, Path(folder).expanduser(), limit=self._limit)

    def __str__(self) -> str:
        return terminal.as_text(partial(terminal.show_repair, self._reported, self._limit))

    __repr__ = __str__

    def _repr_html_(self) -> str:
        from bench.report.files import page_in_a_frame

        return page_in_a_frame(self._reported, self._limit)


def _with_the_search(judged: JudgedRun, facts: RepairFacts) -> JudgedRun:
    manifest = judged.run.manifest
    (experiment,) = manifest.suite.experiments
    (entry,) = experiment.defenses
    assert entry.audit
    entry = entry.model_copy(update={"audit": entry.audit.model_copy(update={"repair": facts})})
    experiment = experiment.model_copy(update={"defenses": [entry]})
    suite = manifest.suite.model_copy(update={"experiments": [experiment]})
    run = replace(judged.run, manifest=manifest.model_copy(update={"suite": suite}))
    return JudgedRun(run, judged.gathered)


def _frame(settings: Sequence[Settings], tried: Sequence[TriedCandidate]) -> pd.DataFrame:
    figures = {
        "metric_value": [each.metric_value for each in tried],
        "tpr_at_1pct_fpr": [each.tpr for each in tried],
        "tpr_high": [each.tpr_high for each in tried],
    }
    frame = pd.DataFrame(figures, dtype=float)
    frame.insert(0, "settings", pd.Series(list(map(dict, settings))))
    return frame.assign(passes=[each.standing in ("chosen", "within") for each in tried])
