"""The result of an audit."""

import html
import io
import sys
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

import pandas as pd
from rich.console import Console

from bench.api import InputError
from bench.auditing.audited import Suggestion
from bench.report import findings, terminal
from bench.verdicts import JudgedRun, frames
from bench.verdicts.gate import PASSED, GateStatus, Limit, Rate, apply_gate


class _AsciiConsole(io.StringIO):
    encoding = "ascii"


class Audit:
    """What `bench.audit` gives. Printed, it is the summary; in a notebook, the report."""

    def __init__(self, judged: JudgedRun, suggestion: Suggestion | None) -> None:
        self.judged = judged
        self._suggestion = suggestion

    @property
    def verdict(self) -> str:
        """`leaks`, `no-leak-found`, `inconclusive` or `learned-nothing`."""
        return str(self.verdicts["verdict"][0])

    @property
    def cautions(self) -> list[str]:
        """The names of the reasons why the verdict may be wrong."""
        return str(self.verdicts["cautions"][0]).split()

    @cached_property
    def verdicts(self) -> pd.DataFrame:
        """The one row of `verdicts.csv`."""
        return frames.verdicts_frame(self.judged)

    @cached_property
    def results(self) -> pd.DataFrame:
        """Each attack's figures, as in `results.csv`."""
        return frames.results_frame(self.judged)

    @cached_property
    def groups(self) -> pd.DataFrame:
        """The figures within each class and group, as in `groups.csv`."""
        return frames.groups_frame(self.judged)

    @cached_property
    def panel(self) -> pd.DataFrame:
        """One row with the leak and the utility of the references, each attacked in turn. No row without a
        panel."""
        return frames.panel_frame(self.judged)

    @cached_property
    def records(self) -> pd.DataFrame:
        """The members with their `risk`, the riskiest first, as in `records.csv`. Keep it private."""
        return frames.records_frame(self.judged)

    @property
    def suite(self) -> str | None:
        """YAML that compares defenses on this data, if it is a table or text."""
        return self._suggestion.text if self._suggestion else None

    def gate(self, max_tpr: Rate, accept: Iterable[str] = ()) -> int:
        """Hold the model to a limit.

        Parameters
        ----------
        max_tpr
            The highest TPR at 1% FPR that is allowed: a share such as 0.05, or a text such as "5%".
        accept
            The cautions to waive, by name.

        Returns
        -------
        int
            The gate's exit status: 0 passes, 3 is past the limit, 4 cannot tell, and 1 is a failed attack.
            Compare it with a number, or give it to `sys.exit`. Read as true or false, it raises `TypeError`.
        """
        return GateStatus(apply_gate(self.judged, Limit.checked(max_tpr, accept)).status)

    def assert_within(self, max_tpr: Rate, accept: Iterable[str] = ()) -> None:
        """Raise `AssertionError` unless the gate passes, so that a test can stop a release.

        Parameters
        ----------
        max_tpr, accept
            As for `gate`.
        """
        result = apply_gate(self.judged, Limit.checked(max_tpr, accept))
        if result.status != PASSED:
            raise AssertionError(f"{findings.of_the_gate(result)}\n{self}")

    def save(self, folder: str | Path, max_tpr: Rate | None = None, accept: Iterable[str] = ()) -> None:
        """Write a run's folder. For a table or text, it also gets the private `suite.yaml` and
        `data.parquet`.

        Parameters
        ----------
        folder
            A new folder, or that of an earlier run.
        max_tpr, accept
            As for `gate`. With them, the report says whether the limit was met.
        """
        from bench.report.files import write_run

        if accept and max_tpr is None:
            raise InputError("accept waives a caution for the gate, so it needs max_tpr")
        limit = None if max_tpr is None else Limit.checked(max_tpr, accept)
        also = self._suggestion.write if self._suggestion else None
        write_run(self.judged, Path(folder).expanduser(), limit=limit, also=also)

    def __str__(self) -> str:
        """Any console can print it: our own symbols are spelled out, and a user's are escaped if need be."""
        text = _AsciiConsole()
        console = Console(
            file=text,
            width=terminal.WIDTH,
            highlight=False,
            markup=False,
            emoji=False,
            force_jupyter=False,
            force_terminal=False,
        )
        terminal.show_tables(self.judged, console)
        terminal.show_answer(self.judged, console)
        encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
        summary = text.getvalue().strip().replace("\u00a0", " ")
        return summary.encode(encoding, "backslashreplace").decode(encoding)

    __repr__ = __str__

    def _repr_html_(self) -> str:
        from bench.report.files import page

        style = "width: 100%; height: 50rem; border: 0"
        return f'<iframe srcdoc="{html.escape(page(self.judged))}" style="{style}"></iframe>'
