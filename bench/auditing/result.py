"""The result of an audit."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd
from rich.console import Console

from bench.api import InputError
from bench.auditing.request import AuditRequest
from bench.report import findings, terminal
from bench.verdicts import JudgedRun, frames
from bench.verdicts.gate import PASSED, GateStatus, Limit, Rate, apply_gate

if TYPE_CHECKING:
    from bench.auditing.repair.result import Repair


class Audit:
    """What `bench.audit` gives. Printed, it is the summary; in a notebook, the report."""

    def __init__(self, judged: JudgedRun, request: AuditRequest) -> None:
        self.judged = judged
        self._request = request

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

    def gate(self, max_tpr: Rate, accept: Iterable[str] = ()) -> int:
        """Hold the model to a limit.

        Parameters
        ----------
        max_tpr
            The highest TPR at 1% FPR that is allowed: a share such as 0.05, or a text such as "5%".
        accept
            The cautions to waive, by name. A dict gives each one's reason, which a saved report shows.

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
        limit = Limit.checked(max_tpr, accept)
        result = apply_gate(self.judged, limit)
        if result.status != PASSED:
            raise AssertionError(f"{findings.of_the_gate(result)}\n{self._summary(limit)}")

    def repair(
        self,
        max_tpr: Rate,
        settings: Mapping[str, Any] | None = None,
        defenses: Sequence[str | Mapping[str, Any]] = (),
        accept: Iterable[str] = (),
    ) -> "Repair":
        """Find the best model, by the audit's metric, that passes the gate. Yours is left as it was.

        Parameters
        ----------
        max_tpr, accept
            As for `gate`.
        settings
            The values to try for each name, as in `{"epochs": [20, 10, 5]}`. They go to
            `train(x, y, seed, **settings)` if the audit had a `train`, and otherwise to `set_params`. The
            usual estimators need none.
        defenses
            Further candidates, as entries of a suite. Without them, a few are tried on a table or on texts if
            no setting passes.

        Returns
        -------
        Repair
            The new model with its settings and its audit, or no model if nothing passes.

        Examples
        --------
        ```py
        repair = audit.repair("5%")
        print(repair)
        model = repair.model
        ```
        """
        from bench.auditing.repair.driver import repair  # it audits, and so needs this class

        return repair(self.judged, self._request, Limit.checked(max_tpr, accept), settings, defenses)

    def save(self, folder: str | Path, max_tpr: Rate | None = None, accept: Iterable[str] = ()) -> None:
        """Write a run's folder.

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
        write_run(self.judged, Path(folder).expanduser(), limit=limit)

    def summary(self, *, full: bool = False) -> str:
        """Give the text that printing the audit shows.

        Parameters
        ----------
        full
            Whether to add the table of all attacks, and all that is known of the references.
        """
        return self._summary(None, full)

    def _summary(self, limit: Limit | None, full: bool = False) -> str:
        def show(console: Console) -> None:
            if full:
                terminal.show_tables(self.judged, console)
                terminal.show_answer(self.judged, console)
            else:
                terminal.show_audit_in_brief(self.judged, console)
            terminal.show_next_step(self.judged, console, limit)

        return terminal.as_text(show)

    def __str__(self) -> str:
        return self.summary()

    __repr__ = __str__

    def _repr_html_(self) -> str:
        from bench.report.files import page_in_a_frame

        return page_in_a_frame(self.judged)
