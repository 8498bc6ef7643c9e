"""A table as text cells, and its division into panels that fit a page."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from rich.cells import cell_len

LEAK = "*"
_WIDEST_CELL = 20


def printable(text: str) -> str:
    """A label must not be able to send escape codes to a terminal."""
    return "".join(letter if letter.isprintable() or letter == "\n" else "?" for letter in text)


def length(text: str) -> int:
    return cell_len(printable(text))


@dataclass(frozen=True)
class Column:
    group: str
    """The heading that it shares with its neighbours, if any."""
    heading: str
    cells: list[str]
    shades: list[float] = field(default_factory=list)
    """The size of each cell's leak, from 0 to 1."""
    best: list[bool] = field(default_factory=list)
    is_left_aligned: bool = False

    @property
    def words(self) -> list[str]:
        """Where its heading may break."""
        return re.split(r" +|(?<=\w\w-)(?=\w{4})", self.heading.strip())

    @property
    def width(self) -> int:
        return min(_WIDEST_CELL, max(map(length, [*self.words, *self.cells])))


@dataclass
class Table:
    title: str
    caption: str
    rows: list[str]
    columns: list[Column]
    notes: list[str] = field(default_factory=list)
    row_heading: str = "defense"

    def __post_init__(self) -> None:
        # A column without a single figure is dropped.
        self.columns = [column for column in self.columns if set(column.cells) - {"", "–"}]

    @property
    def label_width(self) -> int:
        return max(map(length, [self.row_heading, *self.rows]))

    def lines(self, columns: list[Column]) -> list[tuple[str, ...]]:
        return list(zip(self.rows, *(column.cells for column in columns), strict=True))

    def panels(self, room: int) -> Iterator[list[Column]]:
        """A group of columns starts a new panel unless it fits whole."""
        panel: list[Column] = []
        for group in grouped(self.columns).values():
            for index, column in enumerate(group):
                tried = panel + ([column] if index else group)
                if panel and sum(widths(tried)) + len(tried) > room:
                    yield panel
                    panel = []
                panel.append(column)
        yield panel


def grouped(columns: list[Column]) -> dict[str, list[Column]]:
    groups: dict[str, list[Column]] = {}
    for column in columns:
        groups.setdefault(column.group, []).append(column)
    return groups


def widths(panel: list[Column]) -> list[int]:
    """A group's first column is widened until the group's name fits above it."""
    found = []
    for name, (first, *others) in grouped(panel).items():
        rest = [column.width for column in others]
        name_width = length(name) + 2 if name else 0
        found += [max(first.width, name_width - sum(rest) - len(rest)), *rest]
    return found
