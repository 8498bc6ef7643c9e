"""The tables of how well oracles exclude, on the records as they are and on changed queries."""

from collections.abc import Iterator
from typing import NamedTuple

from bench.report import notes
from bench.report.layout import Table
from bench.report.presentation import presentation_of
from bench.report.tables import figures
from bench.verdicts import JudgedDataset


class _Figure(NamedTuple):
    group: str
    heading: str
    column: str


_OF_AN_ORACLE = [
    _Figure("Oracle", "accuracy", "oracle_accuracy"),
    _Figure("Members", "right", "oracle_member_right"),
    _Figure("Members", "wrong", "oracle_member_wrong"),
    _Figure("Members", "missed", "oracle_member_missed"),
    _Figure("Non-members", "falsely excluded", "oracle_false_exclusion"),
]
_OF_THE_FIT = [
    _Figure("Calibration", "members right", "oracle_calibration_right"),
    _Figure("Shard", "model acc", "shard_accuracy"),
]
_ACCURACIES = [
    _Figure("Accuracy", "members", "member_accuracy"),
    _Figure("Accuracy", "others", "test_accuracy"),
]
_NOTE = (
    "A member is right if its own shard is excluded, and wrong if only others are. An oracle may "
    "have been fitted on the calibration members; no attack is scored on them."
)


def oracle_accuracy(dataset: JudgedDataset) -> Iterator[Table]:
    shown = [each for each in (*_OF_AN_ORACLE, *_OF_THE_FIT) if dataset.has(each.column)]
    names = [each.column for each in shown]
    defenses = [name for name in dataset.defenses if dataset.cells(name)[names].notna().any(axis=None)]
    if not defenses or dataset.experiment.canaries_beside:
        return
    rows = [dataset.cells(defense) for defense in defenses]
    columns = [figures(each.group, each.heading, rows, each.column) for each in shown]
    below = [_NOTE] if dataset.has("oracle_accuracy") else []
    below += notes.coverage(dataset)
    yield Table("Oracles and shards", presentation_of(dataset).caption(), defenses, columns, below)


def changed_queries(dataset: JudgedDataset) -> Iterator[Table]:
    if not dataset.has("changed_test_accuracy"):
        return
    for defense in dataset.defenses:
        measured = dataset.cells(defense).dropna(subset="changed_test_accuracy")
        by_attack = {str(attack): cells for attack, cells in measured.groupby("attack", sort=False)}
        if not by_attack:
            continue
        columns = [
            figures(each.group, each.heading, list(by_attack.values()), f"changed_{each.column}")
            for each in (*_ACCURACIES, *_OF_AN_ORACLE)
        ]
        title = f"{defense} on changed queries"
        yield Table(
            title,
            presentation_of(dataset).caption(),
            list(by_attack),
            columns,
            [*notes.coverage(dataset)],
            "attack",
        )
