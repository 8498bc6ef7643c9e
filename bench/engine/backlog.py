"""Which job a free worker gets next."""

from collections.abc import Sequence
from graphlib import TopologicalSorter

from bench.engine.jobs import Audit, Fit, Job, Measure


def turn_of(job: Measure | Audit) -> tuple[str, str]:
    """Jobs of one turn send the same queries, which a process remembers for the networks they share."""
    return job.fit.split, str(job.attack) if isinstance(job, Audit) else ""


class Backlog:
    """Jobs, by their place in a list. Its order holds, but each worker keeps to a turn of its own."""

    def __init__(self, jobs: Sequence[Job]) -> None:
        places = {job.key: place for place, job in enumerate(jobs)}
        self.needs = [[places[fit.key] for fit in job.fits if fit.key in places] for job in jobs]
        self.running: set[int] = set()
        self._turns = [None if isinstance(job, Fit) else turn_of(job) for job in jobs]
        self._graph = TopologicalSorter(dict(enumerate(self.needs)))
        self._graph.prepare()
        self._ready = set(self._graph.get_ready())
        self._last_turn: tuple[str, str] | None = None

    @property
    def has_ready(self) -> bool:
        return bool(self._ready)

    def take(self) -> int:
        """A fit; else more of the turn just served; else a turn that is nobody's; else anybody's."""
        held = {self._turns[place] for place in self.running}

        def preference(place: int) -> tuple[bool, bool, bool, int]:
            turn = self._turns[place]
            return turn is not None, turn != self._last_turn, turn in held, place

        place = min(self._ready, key=preference)
        self._ready.remove(place)
        self.running.add(place)
        return place

    def done(self, place: int) -> None:
        self.running.remove(place)
        self._graph.done(place)
        self._ready.update(self._graph.get_ready())
        self._last_turn = self._turns[place]
