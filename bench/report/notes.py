"""What a reader must know beside a comparison. Each function gives no note where none is due."""

from collections.abc import Callable, Iterator, Sequence

from bench import metrics
from bench.report.wording import counted, listed
from bench.results.dataset import DatasetResults
from bench.results.manifest import AttackEntry, DataDescription
from bench.verdicts.cautions import lacks_blind_check
from bench.verdicts.guarantees import is_tuned, unit_of_epsilon

AUC = "AUC is how often an attack ranks a member above a non-member: 0.5 is guessing, and 1 is certainty."
TPR = (
    "TPR at 1% FPR is the share of members that an attack finds while wrongly flagging 1% of the others; "
    "guessing finds 1%."
)
_MOST_COLUMNS_NAMED = 30


def reads_scores(attack: AttackEntry) -> bool:
    return not {"probs", "signal", "tokens"}.isdisjoint(attack.needs)


_KINDS_OF_ATTACK: dict[str, Callable[[AttackEntry], bool]] = {
    "score-based": reads_scores,
    "label-only": lambda attack: "labels" in attack.needs and not reads_scores(attack),
    "reference-model": lambda attack: "references" in attack.needs or "base" in attack.needs,
    "adaptive": lambda attack: attack.adaptive,
}


def kind_of_attack(attack: AttackEntry) -> str:
    """The strongest of its kinds."""
    kinds = [kind for kind, is_of_kind in _KINDS_OF_ATTACK.items() if is_of_kind(attack)]
    return "with the weights" if "weights" in attack.needs else (kinds or ["other"])[-1]


def chance(dataset: DatasetResults) -> Iterator[str]:
    results = dataset.results
    attacks = max(1, results.loc[results["status"] != "n/a", "attack"].nunique())
    for each in sorted(results["members"].dropna().astype(int).unique(), reverse=True):
        yield (
            f"On {each:,} + {each:,} {dataset.data.unit}s, chance keeps {counted(attacks, 'attack')} "
            f"within an advantage of {metrics.chance_advantage(each, attacks):.3f}."
        )


def remarks(dataset: DatasetResults) -> Iterator[str]:
    """What the run or the audit itself had to say."""
    yield from dict.fromkeys(dataset.experiment.remarks)
    for label, entry in dataset.defenses.items():
        for remark in entry.audit.remarks if entry.audit else ():
            yield f"{label}: {remark}" if dataset.run.manifest.merged else remark


def merging(dataset: DatasetResults) -> Iterator[str]:
    if not dataset.run.manifest.merged or len(dataset.defenses) == 1:
        return
    rows_by_seeds: dict[str, list[str]] = {}
    for defense in dataset.defenses:
        seeds = dataset.seeds_of(defense)
        text = f"{'seed' if len(seeds) == 1 else 'seeds'} {', '.join(map(str, seeds))}"
        rows_by_seeds.setdefault(text, []).append(defense)
    if len(rows_by_seeds) == 1:
        (seeds_text,) = rows_by_seeds
        yield f"All rows share a split ({seeds_text}), so they can be compared record by record."
    else:
        rows = "; ".join(f"{', '.join(defenses)} ({text})" for text, defenses in rows_by_seeds.items())
        yield f"Only rows with a seed in common share a split, and compare record by record: {rows}."
    if dataset.shared_attacks != dataset.query_attacks:
        yield (
            f"Rows are ranked only on the attacks that all met: {', '.join(dataset.shared_attacks)}. "
            "A verdict counts every attack that its row met."
        )


def targets(dataset: DatasetResults) -> Iterator[str]:
    if panel := dataset.experiment.panel:
        fewer = dataset.results[dataset.results["targets"] < panel]
        for count, cells in fewer.groupby("targets"):
            attacks = ", ".join(cells["attack"].unique())
            yield f"{attacks}: costly, so run on {count} of each panel's {panel} models."


def confirmation(dataset: DatasetResults) -> Iterator[str]:
    for label, entry in dataset.attacks.items():
        if entry.confirms:
            yield f"{label} meets only the rows that the recommendation depends on; others may leak more."


def missing_files(dataset: DatasetResults) -> Iterator[str]:
    scored = dataset.results[dataset.results["status"] == "ok"]
    cells = scored[["defense", "attack"]].drop_duplicates().to_numpy()
    bare = dict.fromkeys(defense for defense, attack in cells if dataset.scores(defense, attack).empty)
    if bare:
        which = "this run" if len(bare) == scored["defense"].nunique() else ", ".join(bare)
        yield f"No scores were kept for {which}, so no class, group or record can be shown."
    elif len(scored) and dataset.rows.empty:
        yield "This run kept no labels, so no class was tested."
    if lacks_blind_check(dataset):
        yield "Members and non-members were not drawn at random, and were not checked for a shift."


def frontier(dataset: DatasetResults) -> Iterator[str]:
    if dataset.experiment.frontier:
        yield (
            "A defense is on the front if no other is as accurate and as near AUC 0.5, and better at one; "
            "one that learned nothing never is. Near neighbours may swap with the seed. "
            "Times are one worker's, with queries in a batch."
        )


def untried_kinds(dataset: DatasetResults) -> list[str]:
    """The kinds of attack that gave no scores against some defense."""
    results = dataset.results
    scored = results[(results["status"] == "ok") & results["attack"].isin(dataset.query_attacks)]
    met_by_row = [
        [dataset.attacks[label] for label in cells["attack"]] for _, cells in scored.groupby("defense")
    ]
    return [
        kind
        for kind, is_of_kind in _KINDS_OF_ATTACK.items()
        if not met_by_row or not all(any(map(is_of_kind, met)) for met in met_by_row)
    ]


def coverage(dataset: DatasetResults) -> Iterator[str]:
    if missing := untried_kinds(dataset):
        yield f"Kinds of attack that did not run on every row: {', '.join(missing)}. They may find more."


def references(dataset: DatasetResults) -> Iterator[str]:
    counts = dict.fromkeys(str(entry.references) for entry in dataset.attacks.values() if entry.references)
    if counts:
        yield (
            f"Unless its settings say otherwise, an attack's {' or '.join(counts)} "
            "references rerun the whole defense. That attacker knows every training row but the candidates."
        )


def settings(dataset: DatasetResults) -> Iterator[str]:
    with_parameters = (attack for attack in dataset.attacks.values() if _parameters(attack))
    spelled = dict.fromkeys(f"{attack.series} {_parameters(attack)}" for attack in with_parameters)
    if spelled:
        yield f"Attack settings: {'; '.join(spelled)}."


def _parameters(attack: AttackEntry) -> str:
    """Those that its label does not already give."""
    return " ".join(
        f"{name}={value['use'] if isinstance(value, dict) and 'use' in value else value}"
        for name, value in attack.plugin.items()
        if name != "use" and value is not None and f" {name}=" not in attack.label
    )


def outside_data(dataset: DatasetResults) -> Iterator[str]:
    if dataset.data.outside_data or any(entry.outside_data for entry in dataset.defenses.values()):
        yield "A pretrained model's outside data is not audited, and no ε covers it."


def units_of_epsilon(dataset: DatasetResults) -> str:
    """Such as "ε is for one record". Empty if no row has an ε."""
    rows_by_unit: dict[str, list[str]] = {}
    for defense in dataset.defenses:
        cells = dataset.cells(defense)
        if cells.reindex(columns=["epsilon", "epsilon_data_dependent"]).notna().any(axis=None):
            rows_by_unit.setdefault(unit_of_epsilon(cells), []).append(defense)
    text = "".join(f"ε is for one {unit}" for unit in rows_by_unit)
    if len(rows_by_unit) > 1:
        text = f"ε is for one person, but for one record in {listed(rows_by_unit['record'])}"
    tuned = [row for rows in rows_by_unit.values() for row in rows if is_tuned(dataset.cells(row))]
    return f"{text}, and does not cover the tuning of {', '.join(tuned)}" if tuned else text


def data_dependent_epsilon(dataset: DatasetResults) -> Iterator[str]:
    if dataset.has("epsilon_data_dependent"):
        yield "A data-dependent ε is unsanitised: it is computed from the private rows, and is no guarantee."


def columns_by_reading(data: DataDescription) -> dict[str, str]:
    """For each thing that was made of a file's columns, such as `number`, their names."""
    names: dict[str, list[str]] = {}
    for name, reading in data.reading.items():
        names.setdefault(reading, []).append(name)
    return {reading: listed(own, _MOST_COLUMNS_NAMED) for reading, own in names.items()}


def of_the_data(dataset: DatasetResults) -> Iterator[str]:
    yield from dataset.data.remarks[:_MOST_COLUMNS_NAMED]


def tuning(dataset: DatasetResults) -> Iterator[str]:
    if not dataset.has("tuned"):
        return
    chosen = dataset.results.dropna(subset="tuned").drop_duplicates(["defense", "seed"])
    for defense, rows in chosen.groupby("defense", sort=False):
        tried = len(dataset.defenses[str(defense)].tune or ())
        values = rows["tuned"].iloc[0]
        if rows["tuned"].nunique() > 1:
            values = ", ".join(f"{row.tuned} (seed {row.seed})" for row in rows.itertuples())
        yield f"{defense}: tuned to {values}, the best of {tried} on validation rows."


def of_defenses(dataset: DatasetResults) -> Iterator[str]:
    results = dataset.results
    for note, cells in results[results["notes"] != ""].groupby("notes", sort=False):
        yield f"{', '.join(cells['defense'].unique())}: {note}."


def of_attacks(dataset: DatasetResults) -> Iterator[str]:
    if dataset.has("attack_notes"):
        for note, cells in dataset.results.groupby("attack_notes", sort=False):
            yield f"{', '.join(cells['attack'].unique())}: {note}."


def failed_cells(dataset: DatasetResults) -> Iterator[str]:
    return cells_without_figures(dataset, statuses=["failed"])


def cells_without_figures(
    dataset: DatasetResults, statuses: Sequence[str] = ("failed", "n/a")
) -> Iterator[str]:
    results = dataset.results
    unscored = results[results["status"].isin(statuses)]
    for (status, reason), cells in unscored.groupby(["status", "reason"], sort=False):
        # Where a reason holds for all of several attacks, or of several defenses, they go unnamed.
        named = [
            kind for kind in ("attack", "defense") if not 1 < cells[kind].nunique() == results[kind].nunique()
        ]
        where = " on ".join(", ".join(cells[kind].unique()) for kind in named)
        yield f"{status} ({where or 'every cell'}): {reason}"
