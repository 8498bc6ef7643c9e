"""From finished jobs to the rows of a run's files."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import pandas as pd

from bench import metrics
from bench.engine.jobs import Job, Outcome
from bench.engine.planner import Plan
from bench.results.run import as_results, no_scores
from bench.store.cache import Cache


def collect(plan: Plan, outcomes: Mapping[str, Outcome], cache: Cache) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The results, and the scores behind them."""

    def unfinished(job: Job) -> dict[str, str]:
        outcome = outcomes.get(job.key, Outcome())
        if outcome.status == "ok":
            outcome = Outcome("failed", "it did not finish")
        return {"status": outcome.status, "reason": " ".join(outcome.reason.split())}

    applicable = {
        (cell.dataset, cell.attack)
        for cell in plan.cells
        if cell.audit and outcomes.get(cell.audit.key, Outcome()).status != "n/a"
    }
    attacks = Counter(dataset for dataset, _ in applicable)
    rows, scores = [], []
    for cell in plan.cells:
        names = {"dataset": cell.dataset, "defense": cell.defense, "attack": cell.attack, "seed": cell.seed}
        utility = cache.read(cell.measure.key) if cell.measure and not cell.is_provisional else None
        scored = cache.read(cell.audit.key) if cell.audit else None
        row: dict[str, Any] = dict(utility or {}) | names | {"profile": plan.suite.profile}
        row.setdefault("train_rows", plan.data[cell.dataset]["sizes"]["train"])
        row |= {"tuned": cell.tuned} if cell.tuned and not cell.is_provisional else {}
        if cell.measure is None or cell.audit is None:
            row |= {"status": "n/a", "reason": cell.reason}
        elif utility is None or scored is None:
            row |= unfinished(cell.audit if utility else cell.measure)
        else:
            row |= {"status": "ok", "reason": "", "queries": scored["queries"]}
            row |= scored["figures"] | metrics.figures(
                scored["score"],
                scored["member"],
                attacks=attacks[cell.dataset],
                delta=utility.get("delta", 0),
            )
            scores.append(
                pd.DataFrame(names | {name: scored[name] for name in ("record", "member", "score")})
            )
        rows.append(row)

    return as_results(rows), pd.concat(scores, ignore_index=True) if scores else no_scores()
