"""Which tables a run shows, and in what order."""

from bench.report import details, tables
from bench.report.layout import Table
from bench.verdicts import JudgedDataset

_MAKERS = (
    tables.comparison,
    details.low_rates,
    details.worst_groups,
    details.paired_comparisons,
    details.oracle_accuracy,
    details.changed_queries,
)


def all_tables(dataset: JudgedDataset) -> list[Table]:
    """A note stands under the first table that has it, and under no other."""
    made = [table for make in _MAKERS for table in make(dataset)]
    already_said: set[str] = set()
    for table in made:
        table.notes = [note for note in table.notes if note not in already_said]
        already_said |= set(table.notes)
    return made
