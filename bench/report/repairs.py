"""A repair in words, in a table and in a plot."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

from bench.report import wording
from bench.report.layout import Column, Table
from bench.report.wording import capitalised, counted, percent
from bench.results.repairs import LeakAndUtility, RepairFacts, Standing, TriedCandidate
from bench.verdicts import JudgedDataset
from bench.verdicts.utility import Utility

STANDINGS: dict[Standing, str] = {
    "chosen": "chosen",
    "within": "within the limit",
    "over": "not shown to be within",
    "refuted": "failed its audit",
    "passed-over": "had no audit, since others failed theirs",
    "holds-records": "holds records",
    "failed": "could not be tried",
}
AS_AUDITED = "as first audited"


@dataclass(frozen=True)
class ShownRepair:
    facts: RepairFacts
    utility: Utility
    """Any one model's, which names the metric."""

    @property
    def limit(self) -> str:
        return f"the limit of {self.facts.max_tpr * 100:g}%"

    @property
    def chosen_change(self) -> str:
        """Empty if nothing passed, or if the model passed as it was."""
        return next((each.change for each in self.facts.candidates if each.standing == "chosen"), "")

    def summary(self) -> list[str]:
        facts = self.facts
        if facts.after is None:
            return list(self._of_no_model())
        if not self.chosen_change:
            return [f"The model already meets {self.limit}, so nothing was changed."]
        tried = counted(len(facts.candidates) - 1, "candidate")
        of_panels = (
            ", over models trained alike" if facts.before.is_of_a_panel and facts.after.is_of_a_panel else ""
        )
        metrics = [self.metric(each.metric_value) for each in (facts.before, facts.after)]
        return [
            f"Repaired: the best of {tried} meets {self.limit} in a fresh audit.",
            f"Change: {self.chosen_change}",
            f"{capitalised(wording.metric_name(self.utility))} on the non-members: "
            f"{metrics[0]} before, {metrics[1]} after.",
            f"Members found at 1% FPR{of_panels}: "
            f"{_found(facts.before)} before, {_found(facts.after)} after.",
        ]

    def _of_no_model(self) -> Iterator[str]:
        original, *tried = self.facts.candidates
        yield f"No model: none of {counted(len(tried), 'candidate')} was shown to meet {self.limit}."
        measured = [each for each in tried if each.tpr_high is not None]
        # One that holds records is no nearer for a low TPR.
        nearest = min(measured, key=lambda each: (each.standing == "holds-records", each.tpr_high))
        assert nearest.tpr is not None and nearest.tpr_high is not None
        yield f"Nearest: {nearest.change}"
        yield (
            f"Members found at 1% FPR: {_found(self.facts.before)} now, and {percent(nearest.tpr)} with it, "
            f"or up to {percent(nearest.tpr_high)}."
        )
        if nearest.standing != "over":
            yield f"It {STANDINGS[nearest.standing]}{': ' + nearest.reason if nearest.reason else ''}."
        yield (
            f"{capitalised(wording.metric_name(self.utility))}: {self.metric(original.metric_value)} now, "
            f"and {self.metric(nearest.metric_value)} with it."
        )

    def table(self) -> Table:
        tried = self.facts.candidates
        metrics = [self.metric(each.metric_value) for each in tried]
        columns = [
            Column("", wording.metric_name(self.utility), metrics),
            Column("", "TPR", [_rate(each.tpr) for each in tried]),
            Column("", "up to", [_rate(each.tpr_high) for each in tried]),
            Column("", "outcome", list(map(_outcome, tried)), is_left_aligned=True),
        ]
        caption = (
            "Each candidate was measured on a panel of its own. The TPR is at 1% FPR, in the class or group "
            "that fares worst. Only the best within the limit had a whole audit."
        )
        rows = [each.change or AS_AUDITED for each in tried]
        return Table("The repair's candidates", caption, rows, columns, row_heading="settings")

    def metric(self, value: float | None) -> str:
        utility = replace(self.utility, value=math.nan if value is None else value)
        return wording.figure(utility.value, wording.metric_style(utility))


def repairs_in(dataset: JudgedDataset) -> list[ShownRepair]:
    return [
        ShownRepair(entry.audit.repair, dataset.verdicts[label].utility)
        for label, entry in dataset.defenses.items()
        if entry.audit and entry.audit.repair
    ]


def _found(figures: LeakAndUtility) -> str:
    if not figures.worst_group:
        return _rate(figures.tpr)
    return f"{_rate(figures.tpr)} ({_rate(figures.tpr_in_the_worst_group)} of {figures.worst_group})"


def _rate(share: float | None) -> str:
    return wording.MISSING if share is None else percent(share)


def _outcome(candidate: TriedCandidate) -> str:
    words = STANDINGS[candidate.standing]
    return f"{words}: {candidate.reason}" if candidate.reason else words
