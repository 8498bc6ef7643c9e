"""The result of an audit."""

import html
import io
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from rich.console import Console

from bench.auditing.suggestion import Suggestion
from bench.report import summary, terminal
from bench.verdicts import Findings


@dataclass(frozen=True, eq=False, repr=False)
class Audit:
    """What `bench.audit` gives. Printed, it is the summary; in a notebook, the report."""

    _findings: Findings
    _suggestion: Suggestion | None

    @property
    def verdict(self) -> str:
        return str(self.verdicts["verdict"][0])

    @property
    def cautions(self) -> list[str]:
        return str(self.verdicts["cautions"][0]).split()

    @property
    def verdicts(self) -> pd.DataFrame:
        return self._findings.verdicts

    @property
    def results(self) -> pd.DataFrame:
        return self._findings.run.results

    @property
    def groups(self) -> pd.DataFrame:
        return self._findings.groups

    @property
    def records(self) -> pd.DataFrame:
        return self._findings.records

    @property
    def suite(self) -> str | None:
        """YAML that compares defenses on this data, if it is a table or text."""
        return self._suggestion.text if self._suggestion else None

    def gate(self, max_tpr: float) -> int:
        """The exit status of `--max-tpr`: 0 within the limit, 3 past it, and 4 if it cannot tell."""
        status = self._findings.gate(max_tpr)[0]
        return 1 if self._findings.run.failed else status

    def assert_within(self, max_tpr: float) -> None:
        """For a test that holds a release: raises AssertionError unless the gate passes."""
        if self._findings.run.failed:
            raise AssertionError(f"An attack failed, so the gate cannot pass.\n{self}")
        if self.gate(max_tpr):
            raise AssertionError(f"{summary.gate_sentence(self._findings, max_tpr)}\n{self}")

    def save(self, folder: str | Path) -> None:
        """A run's folder. For a table or text, also `suite.yaml` and its private `data.parquet`."""
        from bench.report.files import write_run

        write_run(
            self._findings,
            Path(folder).expanduser(),
            also=self._suggestion.write if self._suggestion else None,
        )

    def __str__(self) -> str:
        console = Console(
            file=(text := io.StringIO()),
            width=terminal.WIDTH,
            highlight=False,
            markup=False,
            emoji=False,
            force_jupyter=False,
            force_terminal=False,
        )
        terminal.show_tables(self._findings, console)
        terminal.show_answer(self._findings, console)
        return text.getvalue().strip()

    __repr__ = __str__

    def _repr_html_(self) -> str:
        from bench.report.files import page

        style = "width: 100%; height: 50rem; border: 0"
        return f'<iframe srcdoc="{html.escape(page(self._findings))}" style="{style}"></iframe>'
