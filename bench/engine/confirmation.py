"""Choosing the rows that the suite's `confirm` attack must meet.

References take long to train, so only a row that would otherwise be recommended gets them. If it then leaks
more than slightly, the next best takes its turn.
"""

from bench.engine.plan import Plan, PlannedCell
from bench.verdicts import JudgedRun
from bench.verdicts.ranking import contenders


def next_confirmations(plan: Plan, judged: JudgedRun) -> list[PlannedCell]:
    """For each dataset whose best row is not yet confirmed, that row's cells. Empty when all are."""
    cells = []
    for dataset in judged.datasets:
        for verdict in contenders(dataset.verdicts.values()):
            own = [
                cell
                for cell in plan.confirmations
                if cell.dataset == dataset.name and cell.defense == verdict.defense
            ]
            is_confirmed = any(dataset.attacks[attack].confirms for attack in verdict.evidence)
            if own or is_confirmed:  # otherwise the attack did not apply to this row
                cells += own
                break
    return cells
