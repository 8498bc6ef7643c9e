"""The progress bars of long work, in a terminal or a notebook."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import TypeVar

from rich.console import Console
from rich.markup import escape
from rich.progress import Progress

T = TypeVar("T")


class Bars(Progress):
    """While it is open, it shows each piece of work that is under way, with the time that is left."""

    def __init__(self, *, show: bool) -> None:
        super().__init__(console=Console(stderr=True, quiet=not show), disable=not show)

    @contextmanager
    def passing(self, title: str, total: int) -> Iterator[Callable[[int], None]]:
        """A bar that goes when the block ends. It gives the function that moves it on."""
        task = self.add_task(escape(title), total=total)
        try:
            yield partial(self.advance, task)
        finally:
            self.remove_task(task)


def tracked(steps: Iterable[T], title: str, total: int, *, show: bool) -> Iterator[T]:
    with Bars(show=show) as bars:
        yield from bars.track(steps, total, description=title)
