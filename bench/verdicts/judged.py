"""A run with its verdicts. Each is worked out once, when it is first asked for."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from bench.results.dataset import DatasetResults
from bench.results.manifest import Purpose
from bench.results.run import Run
from bench.verdicts import ranking
from bench.verdicts.evidence import Evidence, gather_evidence
from bench.verdicts.verdict import Verdict, decide


class _Question(NamedTuple):
    dataset: str
    defense: str
    attacks: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class JudgedDataset(DatasetResults):
    gathered: dict[_Question, dict[str, Evidence]] = field(default_factory=dict)
    """The evidence so far, whose tests are the costly part of a verdict."""

    def decide(self, defense: str, attacks: Sequence[str]) -> Verdict:
        question = _Question(self.name, defense, tuple(attacks))
        if question not in self.gathered:
            self.gathered[question] = gather_evidence(self, defense, attacks)
        return decide(self, defense, attacks, self.gathered[question])

    @cached_property
    def verdicts(self) -> dict[str, Verdict]:
        """Against an attacker who sends queries."""
        return {defense: self.decide(defense, self.query_attacks) for defense in self.defenses}

    @cached_property
    def with_weights(self) -> dict[str, Verdict]:
        """Against an attacker who has the weights, for each defense that such an attack met."""
        cells = self.results[self.results["attack"].isin(self.weight_attacks)]
        met = cells.loc[cells["status"] != "n/a", "defense"].unique()
        return {defense: self.decide(defense, self.weight_attacks) for defense in met}

    @cached_property
    def on_shared_attacks(self) -> dict[str, Verdict]:
        """Merged rows may have met different attacks. Only those that all met give a fair order."""
        if self.shared_attacks == self.query_attacks:
            return self.verdicts
        return {defense: self.decide(defense, self.shared_attacks) for defense in self.defenses}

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
    gathered: dict[_Question, dict[str, Evidence]] = field(default_factory=dict)
    """As in `JudgedDataset`. Runs with the same results and scores may share it."""

    @cached_property
    def datasets(self) -> list[JudgedDataset]:
        return [JudgedDataset(self.run, each, self.gathered) for each in self.run.manifest.suite.experiments]

    def keep_evidence_of(self, earlier: "JudgedRun") -> None:
        """Of the same run when it had fewer cells, for each defense whose own cells are as they were."""
        before = {dataset.name: dataset for dataset in earlier.datasets}
        now = {dataset.name: dataset for dataset in self.datasets}
        for question, evidence in earlier.gathered.items():
            old, new = (each[question.dataset].cells(question.defense) for each in (before, now))
            if old.reset_index(drop=True).equals(new.reset_index(drop=True)):
                self.gathered[question] = evidence

    def with_purpose(self, purpose: Purpose) -> list[JudgedDataset]:
        return [dataset for dataset in self.datasets if dataset.experiment.purpose == purpose]

    @property
    def cautions(self) -> set[str]:
        """The name of every caution that any row has."""
        verdicts = [verdict for dataset in self.datasets for verdict in dataset.verdicts.values()]
        return {name for verdict in verdicts for name in verdict.cautions}
