"""Which job a free worker gets next."""

from collections.abc import Sequence
from graphlib import TopologicalSorter
from typing import NamedTuple

from bench.engine.jobs import AttackJob, FitJob, Job, Measurement


class Turn(NamedTuple):
    """Jobs of one turn send the same queries, which a process remembers for the networks that they share."""

    split: str
    attack: str


def turn_of(job: Measurement) -> Turn:
    if not isinstance(job, AttackJob):
        return Turn(job.fit.split, "")
    # Attacks with references mostly ask about the same views of the records.
    return Turn(job.fit.split, "any with references" if job.references else str(job.attack))


class _Visit(NamedTuple):
    """The jobs of one turn that meet one model."""

    turn: Turn | None
    """None for a fit."""
    fit: str


def _visit_of(job: Job) -> _Visit:
    return _Visit(None, job.key) if isinstance(job, FitJob) else _Visit(turn_of(job), job.fit.key)


class Backlog:
    """Jobs, by their index in a list. The list's order holds, but each worker keeps to a turn of its own."""

    def __init__(self, jobs: Sequence[Job]) -> None:
        indices = {job.key: index for index, job in enumerate(jobs)}
        self.needs = [[indices[fit.key] for fit in job.fits if fit.key in indices] for job in jobs]
        self.running: set[int] = set()
        self._visits = [_visit_of(job) for job in jobs]
        self._graph = TopologicalSorter(dict(enumerate(self.needs)))
        self._graph.prepare()
        self._ready = set(self._graph.get_ready())
        self._last = _Visit(None, "")

    @property
    def has_ready(self) -> bool:
        return bool(self._ready)

    def take(self) -> int:
        """Prefers a fit, then the turn that was just served, then a turn that no other worker has.

        Within a turn, it prefers a model that no other worker has, and then the one that was just served.
        """
        taken = {self._visits[index] for index in self.running}
        taken_turns = {visit.turn for visit in taken}

        def preference(index: int) -> list[int]:
            visit = self._visits[index]
            of_the_turn = [visit.turn is not None, visit.turn != self._last.turn, visit.turn in taken_turns]
            return [*of_the_turn, visit in taken, visit != self._last, index]

        index = min(self._ready, key=preference)
        self._ready.remove(index)
        self.running.add(index)
        return index

    def done(self, index: int) -> None:
        self.running.remove(index)
        self._graph.done(index)
        self._ready.update(self._graph.get_ready())
        self._last = self._visits[index]
