"""Running an audit's attacks on its model and on its panel's, on every core and with pilots."""

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from bench.api import Attack
from bench.auditing.audited import AuditedModel
from bench.auditing.pilots import Lead, Pilot
from bench.auditing.references import References
from bench.auditing.request import AttackList
from bench.cores import side_by_side
from bench.engine.outcome import Outcome, attempt
from bench.progress import Bars, tracked
from bench.protocol.attack import Scores, attack_identity, compared_by, is_costly, run_attack
from bench.protocol.needs import ThreatModel
from bench.protocol.panel import Panel
from bench.protocol.split import Split
from bench.protocol.subject import Subject, TrainedReference
from bench.suite import Entry

SEED = 0
_MOST_RECORDS_A_SIDE_IN_A_PANEL = 50_000

Work = TypeVar("Work", "Planned", "Turn")
Result = TypeVar("Result")


@dataclass(frozen=True, eq=False)
class Planned:
    """An attack on the audited model."""

    entry: Entry[Attack]
    references: Sequence[TrainedReference]
    pilots: Sequence[Pilot] = ()
    """Those that are still to come."""

    @property
    def likely_cost(self) -> int:
        """The queries about each record, to the model and to its references."""
        return (1 + len(self.references)) * self.entry.plugin.queries_per_record()


@dataclass(frozen=True, eq=False)
class Turn:
    """An attack on one model of the panel."""

    entry: Entry[Attack]
    target: TrainedReference


@dataclass(frozen=True, eq=False)
class Attempt:
    outcome: Outcome
    scores: Scores | None = None
    stopped_at: int | None = None
    """The records a side of the pilot after which it stopped, if it did."""

    def after(self, pilot: "Attempt") -> "Attempt":
        """With the time and the queries of that pilot added."""
        outcome = replace(self.outcome, seconds=self.outcome.seconds + pilot.outcome.seconds)
        scores = self.scores
        if scores and pilot.scores:
            scores = replace(scores, queries=scores.queries + pilot.scores.queries)
        return replace(self, outcome=outcome, scores=scores)


@dataclass(frozen=True, eq=False)
class Attacking:
    audited: AuditedModel
    references: References
    attacks: AttackList
    threat_model: ThreatModel
    progress: bool

    def the_model(self, planned: Sequence[Planned], *, has_a_shift: bool) -> Mapping[str, Attempt]:
        """By label. The cheap attacks come first, since what they find decides which pilots could stop."""
        attempts: dict[str, Attempt] = {}

        def lead() -> Lead:
            # Across a shift, an attack's figures may not be the model's.
            finished = [] if has_a_shift else [each for each in attempts.values() if not each.stopped_at]
            return Lead.of([each.scores for each in finished if each.scores])

        with Bars(show=self.progress) as bars:

            def run(waiting: Sequence[Planned]) -> None:
                for each, ended in self._on_every_core(lambda each: self._next_stage(each, bars), waiting):
                    label = each.entry.label
                    attempts[label] = ended.after(attempts[label]) if label in attempts else ended

            run([each for each in planned if not is_costly(each.entry.plugin)])
            of_the_cheap = lead()
            waiting = [
                replace(each, pilots=self._pilots(each.entry, of_the_cheap))
                for each in planned
                if each.entry.label not in attempts
            ]
            while waiting:
                # Started first, the longest leave no core idle at the end.
                run(sorted(waiting, key=lambda each: each.likely_cost, reverse=True))
                piloted = [each for each in waiting if each.pilots]
                waiting = list(_going_on(piloted, attempts, lead())) if piloted else []
        return attempts

    def the_panel(self, panel: Panel, turns: Sequence[Turn]) -> list[Scores | None]:
        """For each turn. None where the attack fails, or does not apply."""
        # One target of each round goes first, since the others reuse what it learns from the references.
        in_order = sorted(turns, key=lambda turn: panel.place_in_its_round(turn.target))
        attempts = self._on_every_core(lambda turn: self._in_a_panel(panel, turn), in_order)
        by_turn = dict(tracked(attempts, "Attacking the panel's models", len(turns), show=self.progress))
        return [by_turn[turn].scores for turn in turns]

    def _on_every_core(
        self, run: Callable[[Work], Result], work: Sequence[Work]
    ) -> Iterator[tuple[Work, Result]]:
        """An attack of the user's own runs alone, since it was promised seeded global generators."""
        models = [self.audited.subject, *(each.model for each in self.references.models)]
        suit_threads = all(model.answers_in_threads for model in models)
        together = [each for each in work if suit_threads and self.attacks.is_default(each.entry)]
        with warnings.catch_warnings(record=True):
            warnings.resetwarnings()  # a forest installs every filter anew for each of its trees
            warnings.simplefilter("ignore")  # threads undo each other's filters
            yield from zip(together, side_by_side(run, together), strict=True)
        yield from ((each, run(each)) for each in work if each not in together)

    def _pilots(self, entry: Entry[Attack], lead: Lead) -> list[Pilot]:
        """Those that could stop, and would save at least half of the work if they did."""
        if not self.audited.answers_changed_queries:  # then no attack costs enough
            return []
        split = self.audited.split
        in_full = len(split.balanced(split.candidates, entry.plugin.subset))
        return [
            pilot
            for pilot in self.attacks.pilots_of(entry)
            if lead.may_be_settled_by(pilot.records_a_side)
            and 2 * len(split.balanced(split.candidates, pilot.records_a_side)) <= in_full
        ]

    def _next_stage(self, planned: Planned, bars: Bars) -> Attempt:
        split = self.audited.split
        attack = planned.entry.plugin
        title = f"Attacking with {planned.entry.label}"
        pilot = next(iter(planned.pilots), None)
        if pilot:
            attack = attack.model_copy(update=pilot.settings)
            title += ", a pilot"
        rows = len(split.scored_rows(split.balanced(split.candidates, attack.subset)))
        with bars.passing(title, rows * attack.queries_per_record()) as advance:
            ended = self._attempt(attack, self.audited.subject, split, planned.references, advance)
        return replace(ended, stopped_at=pilot.records_a_side if pilot else None)

    def _in_a_panel(self, panel: Panel, turn: Turn) -> Attempt:
        attack = turn.entry.plugin
        subset = attack.subset or (_MOST_RECORDS_A_SIDE_IN_A_PANEL if self.attacks.pilots else None)
        split = panel.split_of(turn.target)
        if "references" not in attack.required():
            return self._attempt(attack.model_copy(update={"subset": subset}), turn.target.model, split, [])
        # On the records that it scored in the audited model, every answer is already known.
        own_split = self.audited.split
        scored = own_split.balanced(compared_by(self.references.models, own_split.candidates), subset)
        return self._attempt(
            attack.model_copy(update={"subset": None}),
            turn.target.model,
            replace(split, candidates=scored),
            panel.references_of(turn.target),
        )

    def _attempt(
        self,
        attack: Attack,
        target: Subject,
        split: Split,
        references: Sequence[TrainedReference],
        on_queries: Callable[[int], None] | None = None,
    ) -> Attempt:
        scores = None

        def score() -> None:
            nonlocal scores
            scores = run_attack(
                attack,
                target,
                split,
                references,
                identity=attack_identity(SEED, self.attacks.registry.name_of(attack)),
                needs=self.threat_model.granted(attack),
                device=self.audited.device,
                on_queries=on_queries,
            )

        outcome = attempt(score)
        return Attempt(outcome, scores)


def _going_on(piloted: Sequence[Planned], attempts: Mapping[str, Attempt], lead: Lead) -> Iterator[Planned]:
    """A pilot without scores goes on too, since it may have failed for its size alone."""
    for each in piloted:
        scores = attempts[each.entry.label].scores
        is_weakened = each.pilots[0].weakens(each.entry.plugin)
        if scores is None or lead.is_challenged_by(scores, is_weakened=is_weakened):
            yield replace(each, pilots=each.pilots[1:])
