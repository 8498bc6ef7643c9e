"""Which tables a run shows, and in what order."""

from bench.report import evidence, tables
from bench.report.layout import Table
from bench.report.section import Section
from bench.results.run import Run


def all_tables(run: Run) -> list[Table]:
    makers = (
        *(tables.comparison, evidence.low_rates, evidence.paired),
        *(tables.oracles, tables.changed_queries, evidence.exposed),
    )
    return [table for section in Section.all_of(run) for make in makers for table in make(section)]


def terminal_tables(run: Run) -> list[Table]:
    """Fewer, with the comparison last, where it stays on the screen."""
    makers = (tables.changed_queries, tables.oracles, evidence.paired, evidence.low_rates, tables.comparison)
    return [table for section in Section.all_of(run) for make in makers for table in make(section)]
