"""The part of `run.json` that tells of a repair. It is shareable, so it quotes no value of any record."""

from typing import Literal

from bench.results.stored import Stored

Standing = Literal["chosen", "within", "over", "refuted", "passed-over", "holds-records", "failed"]
"""`within` and `over` are by the screening alone. A `refuted` candidate was within, and failed its audit. One
that is `passed-over` was within, and had no audit, since others like it had failed theirs."""


class RepairCall(Stored):
    """The Python that repairs an audited model. The defaults suit one whose answers came in a file."""

    audit: str = "bench.audit(model, members, non_members)"
    further_arguments: list[str] = []

    def written(self, max_tpr: float, accepted: frozenset[str] = frozenset()) -> str:
        waivers = [f"accept={sorted(accepted)!r}"] if accepted else []
        arguments = [f'"{max_tpr * 100:g}%"', *self.further_arguments, *waivers]
        return f"{self.audit}.repair({', '.join(arguments)})"


class LeakAndUtility(Stored):
    """A model's figures before or after a repair. None stands for one that could not be measured."""

    metric_value: float | None
    tpr: float | None
    """At 1% FPR, over all records."""
    is_of_a_panel: bool = False
    """Whether the leak is that of the recipe's panel, which is steadier than the one model's."""
    worst_group: str = ""
    """Empty unless a class or group is more exposed than the whole."""
    tpr_in_the_worst_group: float | None = None


class TriedCandidate(Stored):
    change: str
    """Its settings in words. Empty for the audited model's own."""
    standing: Standing
    metric_value: float | None = None
    """On the records that its panel's models were not trained on."""
    tpr: float | None = None
    """At 1% FPR, under the attack and in the group with the highest `tpr_high`."""
    tpr_high: float | None = None
    """That TPR with a margin for chance, as it was held to the limit."""
    reason: str = ""
    """Why it was refuted, or why it failed."""


class RepairFacts(Stored):
    max_tpr: float
    before: LeakAndUtility
    after: LeakAndUtility | None
    """None if nothing passed. The audit is then that of the model as it was."""
    candidates: list[TriedCandidate]
