"""The progress bar of long work, in a terminal or a notebook."""

from collections.abc import Iterable, Iterator
from typing import TypeVar

from rich.console import Console
from rich.progress import track

T = TypeVar("T")


def tracked(steps: Iterable[T], title: str, total: int, *, show: bool) -> Iterator[T]:
    yield from track(steps, title, total, console=Console(stderr=True, quiet=not show), disable=not show)
