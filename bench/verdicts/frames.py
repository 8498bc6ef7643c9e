"""A judged run as DataFrames: the rows of `results.csv`, `verdicts.csv`, `groups.csv` and `records.csv`."""

import math
from dataclasses import astuple
from typing import Any

import numpy as np
import pandas as pd

from bench.results.run import as_results
from bench.verdicts.evidence import highest_auc
from bench.verdicts.judged import JudgedDataset, JudgedRun
from bench.verdicts.matched import rankings_of
from bench.verdicts.verdict import Verdict

_GROUP_COLUMNS = [
    *("dataset", "defense", "attack", "group", "members", "non_members", "auc", "auc_low", "auc_high"),
    *("leaks", "tpr_at_1pct_fpr", "tpr_low", "tpr_high"),
]
_RECORD_COLUMNS = ["dataset", "defense", "seed", "record", "id", "label", "attack", "score", "fpr", "risk"]
_PANEL_COLUMNS = ["models", "auc", "tpr_at_1pct_fpr", "tpr_low", "tpr_high", "metric_value"]
_RANKING_COLUMNS = ["dataset", "defense", "records", "setting", "metric_value", "tpr_at_1pct_fpr", "tpr_high"]
_COLUMNS_WITH_WEIGHTS = ("verdict", "size", "attack", "auc", "tpr_at_1pct_fpr", "tpr_low", "tpr_high")


def results_frame(judged: JudgedRun) -> pd.DataFrame:
    """The run's results, with all that the verdict and the gate would otherwise need the scores for."""
    evidence_by_cell = {
        (dataset.name, defense, attack): evidence
        for dataset in judged.datasets
        for defense in dataset.defenses
        for attack, evidence in dataset.evidence(defense).items()
    }
    results = judged.run.results
    cells = results[["dataset", "defense", "attack"]].itertuples(False)
    of_cells = [evidence_by_cell.get(cell) for cell in cells]
    verdicts = {dataset.name: dataset.verdicts for dataset in judged.datasets}
    rows = results[["dataset", "defense"]].itertuples(False)
    return as_results(
        results.assign(
            exposed=[verdicts[dataset][defense].exposed for dataset, defense in rows],
            group_tpr=[each.group_exposure.tpr if each else math.nan for each in of_cells],
            group_tpr_low=[each.group_exposure.tpr_low if each else math.nan for each in of_cells],
            beats_chance=np.array([each.stored_test if each else None for each in of_cells], dtype=object),
        )
    )


def verdicts_frame(judged: JudgedRun) -> pd.DataFrame:
    rows = []
    for dataset in judged.datasets:
        for defense, verdict in dataset.verdicts.items():
            row = {"dataset": dataset.name} | _verdict_row(verdict)
            if defense in dataset.with_weights:
                with_weights = _verdict_row(dataset.with_weights[defense])
                row |= {f"weights_{name}": with_weights[name] for name in _COLUMNS_WITH_WEIGHTS}
            rows.append(row)
    return pd.DataFrame(rows)


def _verdict_row(verdict: Verdict) -> dict[str, Any]:
    highest = highest_auc(verdict.evidence.values())
    worst_group = verdict.worst_group
    return {
        "defense": verdict.defense,
        "verdict": verdict.kind,
        "cautions": " ".join(verdict.cautions),
        "attack": verdict.strongest.attack if verdict.strongest else "",
        "auc": verdict.auc,
        "tpr_at_1pct_fpr": verdict.tpr.value,
        "tpr_low": verdict.tpr.low,
        "tpr_high": verdict.tpr.high,
        "test_accuracy": verdict.accuracy,
        "baseline_accuracy": verdict.baseline,
        "worst_group": worst_group.name if worst_group else "",
        "worst_group_auc": worst_group.auc.mirrored().value if worst_group else math.nan,
        "epsilon": verdict.epsilon,
        "cause": verdict.cause,
        "size": verdict.size,
        "auc_attack": highest.attack if highest else "",
        "guarantee": verdict.guarantee.standing if verdict.guarantee else "",
        "unit": verdict.unit,
        "epsilon_unit": verdict.guarantee.unit if verdict.guarantee else "",
        "epsilon_omits": "tuning" if verdict.guarantee and verdict.guarantee.is_tuned else "",
        "test_error": verdict.error,
        "baseline_error": verdict.baseline_error,
        "metric": verdict.utility.metric,
        "metric_value": verdict.utility.value,
        "metric_baseline": verdict.utility.baseline,
        "test_roc_auc": verdict.roc_auc,
        "test_log_loss": verdict.log_loss,
        "precision": verdict.precision.value,
        "exposed": verdict.exposed,
    }


def groups_frame(judged: JudgedRun) -> pd.DataFrame:
    rows = [
        {
            "dataset": dataset.name,
            "defense": defense,
            "attack": group.attack,
            "group": group.name,
            "members": None if group.is_small else group.members,
            "non_members": None if group.is_small else group.non_members,
            "auc": group.auc.value,
            "auc_low": group.auc.low,
            "auc_high": group.auc.high,
            "leaks": group.beats_chance and not evidence.is_explained_by_shift,
            "tpr_at_1pct_fpr": group.tpr.value,
            "tpr_low": group.tpr.low,
            "tpr_high": group.tpr.high,
        }
        for dataset in judged.datasets
        for defense in dataset.defenses
        for evidence in dataset.evidence(defense).values()
        for group in evidence.groups
        if group.is_shown
    ]
    return pd.DataFrame(rows, columns=_GROUP_COLUMNS).astype({"members": "Int64", "non_members": "Int64"})


def records_frame(judged: JudgedRun) -> pd.DataFrame:
    parts = [exposed_members(dataset, defense) for dataset in judged.datasets for defense in dataset.defenses]
    return pd.concat([part for part in parts if len(part)] or parts[:1], ignore_index=True)


def exposed_members(dataset: JudgedDataset, defense: str) -> pd.DataFrame:
    """A row's members, the riskiest first. If they cannot be ranked, they are in the order of the records."""
    verdict = dataset.verdicts[defense]
    strongest = verdict.strongest
    by_seed = []
    for scores in dataset.scores_as_read(defense, strongest.attack) if strongest else ():
        members = scores[scores["member"]]
        non_member_scores = np.sort(scores.loc[~scores["member"], "score"])
        as_high = len(non_member_scores) - np.searchsorted(non_member_scores, members["score"])
        by_seed.append(members.assign(fpr=as_high / len(non_member_scores)))
    if strongest is None or not by_seed:
        return pd.DataFrame(columns=_RECORD_COLUMNS)
    key = ["seed", "record"]
    # In a panel, a record is a member of several targets.
    figures = pd.concat([*by_seed, verdict.risks]).groupby(
        key, as_index=False, sort=not verdict.can_rank_records
    )
    exposed = figures[["score", "fpr", "risk"]].mean()
    if verdict.can_rank_records:
        exposed = exposed.sort_values(["risk", "fpr", "score"], ascending=[False, True, False], kind="stable")
    exposed = exposed.join(dataset.first_rows, on=key)
    exposed = exposed.assign(dataset=dataset.name, defense=defense, attack=strongest.attack)
    return exposed.reindex(columns=_RECORD_COLUMNS)


def panel_frame(judged: JudgedRun) -> pd.DataFrame:
    """A row for each audited model that has a panel."""
    rows = [
        (verdict.panel.models, figures.auc.value, *astuple(figures.tpr), verdict.panel.metric_value)
        for dataset in judged.datasets
        for verdict in dataset.verdicts.values()
        if verdict.panel and (figures := verdict.panel_figures)
    ]
    return pd.DataFrame(rows, columns=_PANEL_COLUMNS).astype({"metric_value": float})


def ranking_frame(judged: JudgedRun) -> pd.DataFrame:
    """No row without a `limit`. A defense's figures are empty if no setting is within it."""
    rows = []
    for ranking in (ranking for dataset in judged.datasets for ranking in rankings_of(dataset)):
        for defense, choice in ranking.choices.items():
            row: dict[str, Any] = {
                "dataset": ranking.dataset.name,
                "defense": defense,
                "records": ranking.records,
            }
            if choice:
                row["setting"] = choice.setting
                row["metric_value"] = choice.verdict.utility.value
                row["tpr_at_1pct_fpr"] = choice.verdict.tpr.value
                row["tpr_high"] = choice.verdict.tpr.high
            rows.append(row)
    return pd.DataFrame(rows, columns=_RANKING_COLUMNS)
