"""Which tables a run shows, and in what order."""

from bench.report import details, tables
from bench.report.layout import Table
from bench.verdicts import Judged

_MAKERS = (
    *(tables.comparison, details.low_rates, details.worst_groups, details.paired),
    *(tables.oracles, tables.changed_queries),
)


def all_tables(section: Judged) -> list[Table]:
    """A note stands under the first table that has it, and under no other."""
    made, said = [table for make in _MAKERS for table in make(section)], set[str]()
    for table in made:
        table.notes = [note for note in table.notes if note not in said]
        said |= set(table.notes)
    return made
