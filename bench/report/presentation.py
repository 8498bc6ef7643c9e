"""All that an audit and a comparison say differently. `presentation_of` chooses between them, once."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar

from bench.report import findings, notes, rankings
from bench.report.findings import explanation, finding
from bench.report.layout import Column, Table
from bench.report.wording import (
    MISSING,
    VERDICT_WORDS,
    counted,
    error_with_its_baseline,
    listed,
    metric_name,
    metric_with_value,
)
from bench.results.dataset import DatasetResults
from bench.results.manifest import DataDescription
from bench.verdicts import INCONCLUSIVE, LEAKS, LEARNED_NOTHING, JudgedDataset, Verdict, cautions, ranking
from bench.verdicts.guarantees import BROKEN

_NAMES_OF_CANARIES = {"mislabelled": "mislabelled canaries", "duplicate": "mislabelled duplicates"}


@dataclass(frozen=True)
class Headline:
    """What was found, as both the summary and the report open with it."""

    text: str
    row: str | None = None
    """The one row that it is about, if it is not about all."""


@dataclass(frozen=True, eq=False)
class Presentation(ABC):
    dataset: JudgedDataset

    row_heading: ClassVar[str]
    heading_of_the_rows: ClassVar[str]
    source_of_given_sides: ClassVar[str]
    tool_for_epsilon: ClassVar[str]
    detailed_notes: ClassVar[Sequence[Callable[[DatasetResults], Iterator[str]]]] = ()
    compares_rows: ClassVar[bool] = False
    """Whether its plots set rows against one another, even if there is only one."""

    @abstractmethod
    def caption(self) -> str: ...

    @abstractmethod
    def place(self) -> str:
        """As in "Checks on adult"."""

    @abstractmethod
    def headlines(self) -> Iterator[Headline]: ...

    @abstractmethod
    def of_the_rows(self) -> Iterator[str]: ...

    @abstractmethod
    def of_the_data(self) -> str: ...

    def table(self, title: str, rows: Sequence[str], columns: list[Column], below: list[str]) -> Table:
        return Table(title, self.caption(), list(rows), columns, below, self.row_heading)

    def summary(self) -> list[str]:
        """What stands under the table of verdicts."""
        return [*(headline.text for headline in self.headlines()), *self.details()]

    def details(self) -> Iterator[str]:
        """The summary after its headlines."""
        yield from self.of_the_rows()
        yield from self._of_the_threat_model()
        yield from self._cautions()

    def _of_the_threat_model(self) -> Iterator[str]:
        dataset = self.dataset
        if dataset.data.unit == "person":
            yield "Members are persons here: all of a person's rows were scored together."
        if leaking := [name for name, verdict in dataset.with_weights.items() if verdict.kind == LEAKS]:
            yield f"With the weights, another threat model, an attack finds a leak in {listed(leaking)}."
        if units := notes.units_of_epsilon(dataset):
            yield f"The guarantee {units}."
        # Attacks on real rows measure far less than a true ε, so they seldom can refute a false one.
        unrefuted = [
            each for each in dataset.verdicts.values() if each.guarantee and each.guarantee.standing != BROKEN
        ]
        if any(each.measured_epsilon < each.epsilon / 2 for each in unrefuted):
            tool = self.tool_for_epsilon
            yield f"Attacks on real records seldom refute a false ε. To test one, use {tool}."

    def _cautions(self) -> Iterator[str]:
        rows_by_caution: dict[tuple[str, str], list[str]] = {}
        for verdict in self.dataset.verdicts.values():
            for name, caution in verdict.cautions.items():
                # A row's own line says enough of these two, unless they hold the gate.
                if caution.holds_the_gate or name not in (cautions.CONSTANT_SCORES, cautions.AT_BASELINE):
                    rows_by_caution.setdefault((name, caution.sentence), []).append(verdict.defense)
        for (name, sentence), rows in rows_by_caution.items():
            which = "" if len(rows) == self.rows_in_its_table() else f" ({listed(rows)})"
            yield f"Caution{which}, {name}: {sentence}."

    def rows_in_its_table(self) -> int:
        return len(self.dataset.verdicts)


class OfAudits(Presentation):
    row_heading = "model"
    heading_of_the_rows = "In detail"
    source_of_given_sides = "given by the model's owner"
    tool_for_epsilon = "bench.audit_epsilon"

    def caption(self) -> str:
        unit = "counted in persons" if self.dataset.data.unit == "person" else ""
        return ", ".join(
            filter(None, [self._sides(), unit, "as given", notes.units_of_epsilon(self.dataset)])
        )

    def _sides(self) -> str:
        sizes = self.dataset.data.sizes
        return f"{sizes.candidates:,} members and {sizes.non_members:,} non-members"

    def place(self) -> str:
        return f"in the {self.dataset.name}"

    def headlines(self) -> Iterator[Headline]:
        for name, verdict in self.dataset.verdicts.items():
            yield Headline(finding(verdict, f"the model “{name}”"), name)

    def in_brief(self) -> Iterator[str]:
        """Of one model: what was found, and all that could make that wrong."""
        dataset = self.dataset
        (verdict,) = dataset.verdicts.values()
        yield from (headline.text for headline in self.headlines())
        yield from filter(
            None,
            [
                _of_single_records(verdict),
                findings.of_the_utility(verdict, in_brief=True),
                self._of_the_error(verdict),
            ],
        )
        facts = dataset.defenses[verdict.defense].audit
        ran = f"The audit ran {counted(len(verdict.evidence), 'attack')} on {self._sides()}"
        if facts and (references := facts.references):
            ran += f". Its {references.count} references are {references.source}"
        yield f"{ran}."
        for source in (notes.remarks, notes.missing_files, notes.of_the_data, notes.failed_cells):
            yield from source(dataset)
        yield from self._of_the_threat_model()
        yield from self._cautions()

    def _of_the_error(self, verdict: Verdict) -> str:
        error = error_with_its_baseline(verdict, self.dataset.defenses[verdict.defense].audit)
        return "" if error == MISSING else f"On the non-members it has {error}."

    def of_the_rows(self) -> Iterator[str]:
        for name, verdict in self.dataset.verdicts.items():
            model = "the model" if self.rows_in_its_table() == 1 else f"“{name}”"
            facts = self.dataset.defenses[name].audit
            if facts and facts.queries_received is not None:
                yield f"The audit sent {model} {facts.queries_received:,} queries."
            if facts and (references := facts.references):
                ratio = references.distance_ratio
                of_the_ratio = "" if ratio is None else f" (distance ratio {ratio:.2f}; 1 is ideal)"
                yield f"The {references.count} references of {model} are {references.source}{of_the_ratio}."
            whose = "" if self.rows_in_its_table() == 1 else f"For “{name}”: "
            if of_the_utility := findings.of_the_utility(verdict):
                yield whose + of_the_utility
            if of_the_panel := findings.of_the_panel(verdict):
                yield whose + of_the_panel
            if of_records := _of_single_records(verdict):
                yield whose + of_records
            groups = {
                group.name for each in verdict.usable_evidence for group in each.groups if group.is_shown
            }
            if len(groups) > 1:
                yield f"The audit also looked for a leak within each of {len(groups):,} classes and groups."

    def of_the_data(self) -> str:
        sizes = self.dataset.data.sizes
        members = f"{sizes.candidates:,} members, which the model was trained on"
        return f"There were {members}, and {sizes.non_members:,} non-members, which it was not."

    def rows_in_its_table(self) -> int:
        """Audits share one table, even where their records differ."""
        return sum(len(experiment.defenses) for experiment in self.dataset.run.manifest.suite.experiments)


class _OfAComparison(Presentation):
    row_heading = "defense"
    heading_of_the_rows = "Each defense"
    source_of_given_sides = "the dataset's own training and test parts"
    tool_for_epsilon = "bench check DEFENSE"
    detailed_notes = (notes.chance, notes.references)
    compares_rows = True

    def caption(self) -> str:
        dataset = self.dataset
        data = dataset.data
        experiment = dataset.experiment
        seeds = experiment.seeds
        models = (
            model for defense in dataset.defenses for model in dataset.model_name(defense).split(" or ")
        )
        parts = [
            dataset.name,
            *([] if experiment.profile in dataset.name else [f"profile {experiment.profile}"]),
            " or ".join(dict.fromkeys(models)),
            f"{data.sizes.train:,} {_training_units(data)}",
            _scored_records(dataset),
            f"seed {seeds[0]}" if len(seeds) == 1 else f"mean of {len(seeds)} seeds",
        ]
        if experiment.panel:
            parts.append(f"panels of {experiment.panel} models")
        if data.outside_data:
            parts.append(f"features by {data.outside_data}")
        if experiment.release == "labels":
            parts.append("labels only")
        if experiment.budget:
            parts.append(f"at most {experiment.budget} queries a record")
        if units := notes.units_of_epsilon(dataset):
            parts.append(units)
        return ", ".join(parts)

    def place(self) -> str:
        return f"on {self.dataset.name}"

    def headlines(self) -> Iterator[Headline]:
        verdicts = list(self.dataset.verdicts.values())
        # Bare, a defense's name can read as a word of the sentence, and say the opposite.
        if len(verdicts) == 1:
            yield Headline(finding(verdicts[0], f"the defense “{verdicts[0].defense}” {self.place()}"))
            return
        leaking = sum(verdict.kind == LEAKS for verdict in verdicts)
        text = [
            f"On {self.dataset.name}, a leak was found in {leaking or 'none'} of {len(verdicts)} defenses."
        ]
        if worst := ranking.worst_leak(verdicts):
            text.append(finding(worst, f"the worst, “{worst.defense}”,"))
        broken = [each for each in verdicts if each.guarantee and each.guarantee.standing == BROKEN]
        if others := [each.defense for each in broken if each is not worst]:
            text.append(f"The attacks break the claimed guarantee of {listed(others)}.")
        has_a_limit = self.dataset.experiment.limit is not None
        text += rankings.winners(self.dataset) if has_a_limit else [_recommendation(verdicts)]
        yield Headline(" ".join(text))

    def of_the_rows(self) -> Iterator[str]:
        verdicts = list(self.dataset.verdicts.values())
        if len(verdicts) == 1:
            return
        contenders = ranking.contenders(verdicts)
        yield from rankings.of_idle_defenses(self.dataset)
        if self.dataset.experiment.limit is None and (choice := ranking.recommended(verdicts)):
            yield finding(choice, f"the recommended “{choice.defense}”")
            if unconfirmed := [verdict.defense for verdict in contenders[: contenders.index(choice)]]:
                metric = metric_name(choice.utility)
                yield f"Better in {metric}, but not yet attacked with references: {listed(unconfirmed)}."
        yield from _explained_together([verdict for verdict in verdicts if verdict.kind == INCONCLUSIVE])
        if not (ranking.worst_leak(verdicts) or contenders):
            yield from _explained_together(
                [verdict for verdict in verdicts if verdict.kind == LEARNED_NOTHING]
            )

    def of_the_data(self) -> str:
        return (
            f"Each defense was trained on {self.dataset.data.sizes.train:,} members of {self.dataset.name}."
        )


def presentation_of(dataset: JudgedDataset) -> Presentation:
    return OfAudits(dataset) if dataset.experiment.purpose == "audit" else _OfAComparison(dataset)


def _of_single_records(verdict: Verdict) -> str:
    if verdict.kind == INCONCLUSIVE:
        return ""
    return " ".join(filter(None, [findings.of_the_exposed(verdict), findings.of_the_precision(verdict)]))


def _recommendation(verdicts: list[Verdict]) -> str:
    if choice := ranking.recommended(verdicts):
        return (
            f"Recommended: “{choice.defense}”, with {metric_with_value(choice.utility)}. "
            "It was attacked with reference models."
        )
    if ranking.contenders(verdicts):
        return (
            "No defense is recommended yet. Those that leak little so far were not attacked with reference "
            "models like them, and such attacks usually find far more."
        )
    return "No defense is recommended: each leaks more than slightly, learned nothing, or has a caution."


def _explained_together(verdicts: list[Verdict]) -> Iterator[str]:
    """The first verdict's explanation, with every row that shares it."""
    if verdicts:
        text = explanation(verdicts[0])
        names = [verdict.defense for verdict in verdicts if explanation(verdict) == text]
        yield f"{listed(names)}: {VERDICT_WORDS[verdicts[0].kind]}. {text}"


def _training_units(data: DataDescription) -> str:
    if data.unit == "person":
        return "persons in training"
    return "distinct training rows" if data.repeats_kept else "training rows"


def _scored_records(dataset: DatasetResults) -> str:
    sizes = dataset.data.sizes
    experiment = dataset.experiment
    if experiment.split.evaluate == "validation":
        each = min(sizes.validation, sizes.calibration)
        return f"FOR TUNING: {each:,} + {each:,} validation rows"
    both_sides = f"{sizes.candidates:,} + {sizes.candidates:,}"
    if experiment.canaries is None:
        return f"{both_sides} candidates"
    kind = " and ".join(_NAMES_OF_CANARIES[kind] for kind in experiment.canaries.kinds)
    return f"{both_sides} {kind}" if experiment.canaries_beside else f"{both_sides} candidates beside {kind}"
