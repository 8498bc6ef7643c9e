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
    return Turn(job.fit.split, str(job.attack) if isinstance(job, AttackJob) else "")


class Backlog:
    """Jobs, by their index in a list. The list's order holds, but each worker keeps to a turn of its own."""

    def __init__(self, jobs: Sequence[Job]) -> None:
        indices = {job.key: index for index, job in enumerate(jobs)}
        self.needs = [[indices[fit.key] for fit in job.fits if fit.key in indices] for job in jobs]
        self.running: set[int] = set()
        self._turns = [None if isinstance(job, FitJob) else turn_of(job) for job in jobs]
        self._graph = TopologicalSorter(dict(enumerate(self.needs)))
        self._graph.prepare()
        self._ready = set(self._graph.get_ready())
        self._last_turn: Turn | None = None

    @property
    def has_ready(self) -> bool:
        return bool(self._ready)

    def take(self) -> int:
        """Prefers a fit, then the turn that was just served, then a turn that no other worker has."""
        taken_turns = {self._turns[index] for index in self.running}

        def preference(index: int) -> tuple[bool, bool, bool, int]:
            turn = self._turns[index]
            return turn is not None, turn != self._last_turn, turn in taken_turns, index

        index = min(self._ready, key=preference)
        self._ready.remove(index)
        self.running.add(index)
        return index

    def done(self, index: int) -> None:
        self.running.remove(index)
        self._graph.done(index)
        self._ready.update(self._graph.get_ready())
        self._last_turn = self._turns[index]
