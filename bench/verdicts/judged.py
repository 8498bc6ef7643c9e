"""A run with its verdicts. Each is worked out once, when it is first asked for."""

from dataclasses import dataclass
from functools import cached_property

from bench.results.dataset import DatasetResults
from bench.results.manifest import Purpose
from bench.results.run import Run
from bench.verdicts import ranking
from bench.verdicts.evidence import Evidence
from bench.verdicts.verdict import Verdict, decide


class JudgedDataset(DatasetResults):
    @cached_property
    def verdicts(self) -> dict[str, Verdict]:
        """Against an attacker who sends queries."""
        return {defense: decide(self, defense, self.query_attacks) for defense in self.defenses}

    @cached_property
    def with_weights(self) -> dict[str, Verdict]:
        """Against an attacker who has the weights, for each defense that such an attack met."""
        cells = self.results[self.results["attack"].isin(self.weight_attacks)]
        met = cells.loc[cells["status"] != "n/a", "defense"].unique()
        return {defense: decide(self, defense, self.weight_attacks) for defense in met}

    @cached_property
    def on_shared_attacks(self) -> dict[str, Verdict]:
        """Merged rows may have met different attacks. Only those that all met give a fair order."""
        if self.shared_attacks == self.query_attacks:
            return self.verdicts
        return {defense: decide(self, defense, self.shared_attacks) for defense in self.defenses}

    @cached_property
    def front(self) -> list[str]:
        ranked = filter(ranking.can_be_ranked, self.on_shared_attacks.values())
        return ranking.pareto_front(ranking.trade_offs(ranked))

    def evidence(self, defense: str) -> dict[str, Evidence]:
        """Under both threat models."""
        evidence = dict(self.verdicts[defense].evidence)
        if defense in self.with_weights:
            evidence |= self.with_weights[defense].evidence
        return evidence


@dataclass(frozen=True, eq=False)
class JudgedRun:
    run: Run

    @cached_property
    def datasets(self) -> list[JudgedDataset]:
        return JudgedDataset.all_of(self.run)

    def with_purpose(self, purpose: Purpose) -> list[JudgedDataset]:
        return [dataset for dataset in self.datasets if dataset.experiment.purpose == purpose]

    @property
    def cautions(self) -> set[str]:
        """The name of every caution that any row has."""
        verdicts = [verdict for dataset in self.datasets for verdict in dataset.verdicts.values()]
        return {name for verdict in verdicts for name in verdict.cautions}
