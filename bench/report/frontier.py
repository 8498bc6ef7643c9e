"""Accuracy against the strongest attack, and the defenses that no other beats at both."""

from typing import NamedTuple

from bench.report.section import Section, mean_of


class TradeOff(NamedTuple):
    auc: float
    """Mirrored to lie at or above 0.5."""
    accuracy: float


def trade_offs(section: Section) -> dict[str, TradeOff]:
    """A defense on which an attack failed has none: that attack may have been the strongest."""
    found = {}
    for defense in section.labels("defenses"):
        row = section.cells(defense)
        if len(winner := section.strongest(defense)) and not (row["status"] == "failed").any():
            found[defense] = TradeOff(0.5 + abs(mean_of(winner, "auc") - 0.5), mean_of(row, "test_accuracy"))
    return found


def pareto_front(points: dict[str, TradeOff]) -> list[str]:
    def beaten(one: TradeOff) -> bool:
        return any(
            other != one and other.auc <= one.auc and other.accuracy >= one.accuracy
            for other in points.values()
        )

    return [label for label, point in points.items() if not beaten(point)]
