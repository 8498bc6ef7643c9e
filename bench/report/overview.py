"""The first screen of an audit's report: a privacy officer's questions, answered with no code or jargon."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from bench.metrics.intervals import Interval
from bench.report import notes, wording
from bench.report.repairs import ShownRepair
from bench.report.scope import Fact
from bench.report.wording import capitalised, percent
from bench.verdicts import INCONCLUSIVE, LEAKS, LEARNED_NOTHING, JudgedDataset, Verdict, cautions, gate
from bench.verdicts.verdict import SLIGHT

_OUTCOMES = {
    gate.PASSED: "The limit was met.",
    gate.EXCEEDED: "The limit was not met.",
    gate.UNDECIDED: "The limit was not shown to be met.",
    gate.CELL_FAILED: "The limit was not shown to be met.",
}
_IN_PLAIN_WORDS: dict[gate.Cause, str] = {
    "failed-attack": "one of the attacks broke down",
    "refuted-epsilon": "the attacks disprove the privacy guarantee that is claimed for the model",
    "finds": "an attack finds at least {share} of {whom}",
    "may-find": "an attack may find up to {share} of {whom}",
    "panel-finds": "in models trained in the same way, an attack finds at least {share} of {whom}",
    "panel-may-find": "in models trained in the same way, an attack may find up to {share} of {whom}",
    "inconclusive": "the attacks could not tell whether the model leaks",
    "caution": "{why}",
    "few-records": "there were too few records to measure the leak",
    "untested-groups": "no group was tested by itself",
}
_DOUBTS = cautions.WHY_IT_HOLDS | {
    cautions.UNLIKE_REFERENCES: "the strongest attacks lacked sound models to compare it with",
    cautions.NOT_PROBED: "no attack tried to slip past its defense",
    cautions.NEAR_DUPLICATES: "near copies of training records may hide a leak",
    cautions.REPEATED_PERSONS: "the same people may be both inside and outside the training data",
    cautions.SHIFTED: "the training records differ from the others in more than having been trained on",
    cautions.CLAIM_EXCEEDED: _IN_PLAIN_WORDS["refuted-epsilon"],
}
_NOT_MEASURED = "This audit could not measure that."
_NAMES_OF_METRICS = {"ROC AUC": "score for ranking cases (ROC AUC)"}


@dataclass(frozen=True)
class Bar:
    """One share of the training data that attacks found."""

    label: str
    share: Interval


@dataclass(frozen=True)
class Waiver:
    caution: str
    what: str
    reason: str
    """Empty if none was given, and the report then has a line to write it on."""


@dataclass(frozen=True, eq=False)
class Overview:
    dataset: JudgedDataset
    verdict: Verdict
    gate_result: gate.GateResult | None
    """None if no limit was set."""

    @property
    def headline(self) -> str:
        if self.gate_result is None:
            return f"{self._finding()} No limit was set, so this is neither a pass nor a fail."
        conditions = []
        if self._passes and self.gate_result.waived:
            conditions.append(f"with {wording.counted(len(self.gate_result.waived), 'waiver')}")
        if self._passes and self._has_only_labels:
            conditions.append("but only for the model's decisions, and not for its scores")
        return ", ".join([_OUTCOMES[self.gate_result.status].removesuffix("."), *conditions]) + "."

    @property
    def max_tpr(self) -> float | None:
        return self.gate_result.limit.max_tpr if self.gate_result else None

    def answers(self) -> Iterator[Fact]:
        if self.gate_result:
            yield Fact("What is the limit?", self._of_the_limit(self.gate_result))
        yield Fact("What did the attacks find?", self._of_the_leak())
        yield Fact(f"How many {self._units} are exposed?", self._of_the_exposed())
        yield Fact("Which group fares worst?", self._of_the_worst_group())
        yield Fact("How often is an attacker right?", self._of_the_precision())
        yield Fact("What was changed, and at what cost?", self._of_the_change())
        if doubts := self._of_the_doubts():
            yield Fact("What could make this wrong?", doubts)
        yield Fact("What should happen next?", self._of_the_next_step())

    def waivers(self) -> list[Waiver]:
        if self.gate_result is None:
            return []
        reasons = self.gate_result.limit.reasons
        return [
            Waiver(name, capitalised(_DOUBTS[name]), reasons.get(name, ""))
            for name in self.gate_result.waived
        ]

    def bars(self) -> list[Bar]:
        verdict = self.verdict
        if verdict.kind == INCONCLUSIVE:
            return []
        bars = [] if verdict.rests_on_its_panel else [Bar("This model", verdict.tpr)]
        if (group := verdict.worst_group) and group.beats_chance:
            bars.append(Bar(f"Its worst group, {group.name}", group.tpr))
        elif share := self._share_in_an_unnamed_group:
            bars.append(Bar("Its worst group, at most", Interval(share, share, share)))
        if (panel := verdict.panel_figures) and cautions.UNLIKE_REFERENCES not in verdict.cautions:
            bars.append(Bar("Models that are trained in the same way", panel.tpr))
        if (repair := self._repair) and repair.chosen_change and (before := repair.facts.before.tpr):
            label = (
                "Such models before the change" if repair.facts.before.is_of_a_panel else "Before the change"
            )
            bars.append(Bar(label, Interval(before, before, before)))
        return [bar for bar in bars if bar.share.is_known]

    @property
    def end_of_the_axis(self) -> float:
        highest = max([self.max_tpr or 0, *(bar.share.high for bar in self.bars())])
        return next((end for end in (0.1, 0.2, 0.5) if highest < 0.9 * end), 1)

    @property
    def _passes(self) -> bool:
        return self.gate_result is not None and self.gate_result.status == gate.PASSED

    @property
    def _has_only_labels(self) -> bool:
        return self.dataset.experiment.release == "labels"

    @property
    def _share_in_an_unnamed_group(self) -> float:
        """A folder without its scores keeps the groups' figures, but not their names."""
        shares = (each.group_exposure.tpr for each in self.verdict.usable_evidence)
        return max((share for share in shares if share > 0), default=0)

    @property
    def _units(self) -> str:
        return "people" if self.verdict.unit == "person" else "records"

    @property
    def _repair(self) -> ShownRepair | None:
        facts = self.dataset.defenses[self.verdict.defense].audit
        return ShownRepair(facts.repair, self.verdict.utility) if facts and facts.repair else None

    def _finding(self) -> str:
        verdict = self.verdict
        if verdict.kind == LEAKS:
            return f"The model has {'at least ' if verdict.may_be_worse else ''}a {verdict.size} leak."
        if verdict.kind == INCONCLUSIVE:
            return "The attacks could not tell whether the model leaks."
        if verdict.kind == LEARNED_NOTHING:
            return "No leak was found, but the model does not seem to have learned anything."
        if verdict.lacks_the_strongest_attacks:
            return "No leak was found, but the strongest attacks could not be run properly."
        return "No leak was found."

    def _of_the_limit(self, result: gate.GateResult) -> str:
        text = (
            f"An attacker must find no more than {result.limit.max_tpr * 100:g}% of the {self._units} "
            "that the model was trained on, overall and in every group."
        )
        if result.cleared_by_a_panel:
            return f"{text} This model alone has too few records to show that, but models trained like it do."
        waivable = [each for each in result.objections if each.caution]
        others = [each for each in result.objections if not each.caution]
        if reasons := [self._of_an_objection(each) for each in [*others[:1], *waivable]]:
            return f"{text} But {', and '.join(reasons)}."
        return text

    def _of_an_objection(self, objection: gate.Objection) -> str:
        return _IN_PLAIN_WORDS[objection.cause].format(
            share="" if math.isnan(objection.share) else percent(objection.share),
            whom="those in one group" if objection.group else "them",
            why=_DOUBTS.get(objection.caution),
        )

    def _of_the_leak(self) -> str:
        verdict = self.verdict
        tpr = verdict.tpr
        if verdict.kind == INCONCLUSIVE or not tpr.is_known:
            return f"{self._finding()} The share of the training data that they find could not be measured."
        where = "In models trained like it, the" if verdict.rests_on_its_panel else "The"
        text = (
            f"{self._finding()} {where} strongest attack picks out {percent(tpr.value)} of the "
            f"{self._units} in the training data, while it wrongly picks 1% of the others. "
            "Guessing would pick out 1%."
        )
        if verdict.kind != LEAKS:
            return f"{text} The true share could be as high as {percent(tpr.high)}."
        if verdict.size != SLIGHT and tpr.value < gate.USUAL_LIMIT:
            return f"{text} The leak shows more in other measures, which the appendix gives."
        return text

    def _of_the_doubts(self) -> str:
        doubts = [_DOUBTS[name] for name in self.verdict.cautions if name in _DOUBTS]
        if self.verdict.failed_attacks:
            doubts.append(_IN_PLAIN_WORDS["failed-attack"])
        if self._has_only_labels:
            doubts.append("only the model's decisions were attacked, and its scores usually tell far more")
        sentences = [f"{capitalised(doubt)}." for doubt in doubts]
        if not self._has_only_labels and any(notes.remarks(self.dataset)):
            sentences.append("The appendix has remarks on how the audit read its input.")
        return " ".join(sentences)

    def _of_the_exposed(self) -> str:
        if math.isnan(self.verdict.exposed):
            return _NOT_MEASURED
        exposed = round(self.verdict.exposed)
        members = self.dataset.data.sizes.candidates
        return (
            f"{f'{exposed:,}' if exposed else 'None'} of the {members:,} in the training data would be found "
            "more often than not."
        )

    def _of_the_worst_group(self) -> str:
        group = self.verdict.worst_group
        if self.verdict.kind == INCONCLUSIVE:
            return _NOT_MEASURED
        if group is None and (share := self._share_in_an_unnamed_group):
            return f"In one group, whose name was not kept, an attack may pick out {percent(share)}."
        if group is None:
            return "This audit has no figures for single groups."
        if not group.beats_chance:
            return "No leak showed in any one of the groups that were tested."
        return f"Those with {group.name}. An attack picks out {percent(group.tpr.value)} of them."

    def _of_the_precision(self) -> str:
        verdict = self.verdict
        if verdict.kind == INCONCLUSIVE or not verdict.precision.is_known:
            return _NOT_MEASURED
        return (
            f"Suppose that {verdict.prior * 100:g}% of the {self._units} that an attacker tries were in the "
            f"training data. Of those that it picks out, {percent(verdict.precision.value)} then really were."
        )

    def _of_the_change(self) -> str:
        repair = self._repair
        if repair is None or (repair.facts.after and not repair.chosen_change):
            return "Nothing was changed."
        before = repair.facts.before
        after = repair.facts.after
        tried = wording.counted(len(repair.facts.candidates) - 1, "change")
        if after is None:
            return f"Nothing. Of the {tried} that were tried, none was shown to meet {repair.limit}."
        metric = wording.metric_name(self.verdict.utility)
        return (
            f"The model was trained again, with the best of {tried} to its training. Its "
            f"{_NAMES_OF_METRICS.get(metric, metric)} went from {repair.metric(before.metric_value)} to "
            f"{repair.metric(after.metric_value)}. The appendix gives the change."
        )

    def _of_the_next_step(self) -> str:
        if self.gate_result is None:
            return "Decide on a limit, and have the model held to it before it is released."
        if self._passes and self._has_only_labels:
            return "Release nothing but the model's decisions. To release its scores, audit those first."
        if self._passes:
            return "The limit allows a release. Audit the model again whenever it is trained anew."
        if self.gate_result.status == gate.EXCEEDED:
            return "Do not release this model. Have it trained so that it leaks less, and audit the new one."
        return (
            "Hold the release until a further audit settles the question. The appendix says what that needs."
        )
