"""What a reader must know beside a comparison."""

from collections.abc import Iterator
from typing import Any

from bench import metrics
from bench.results.section import Section
from bench.verdicts.cautions import lacks_blind_check

AUC = "AUC is how often an attack ranks a member above a non-member: 0.5 is guessing, and 1 is certainty."
TPR = (
    "TPR at 1% FPR is the share of members that an attack finds while wrongly flagging 1% of the others; "
    "guessing finds 1%."
)


def caption(section: Section) -> str:
    data, experiment = section.data, section.experiment
    sizes, seeds = data["sizes"], experiment["seeds"]
    if "non_members" in sizes:
        return f"{sizes['candidates']:,} members and {sizes['non_members']:,} non-members, as given"
    scored = f"{sizes['candidates']:,} + {sizes['candidates']:,} candidates"
    if experiment["split"]["evaluate"] == "validation":
        each = min(sizes["validation"], sizes["calibration"])
        scored = f"FOR TUNING: {each:,} + {each:,} validation rows"
    if canaries := experiment["canaries"]:
        kind = "mislabelled duplicates" if canaries["kind"] == "duplicate" else "mislabelled canaries"
        scored = (
            scored.replace("candidates", kind) if experiment["on_canaries"] else f"{scored} beside {kind}"
        )
    unusual = {
        f"features by {data.get('outside_data')}": data.get("outside_data"),
        "labels only": experiment["release"] == "labels",
        f"at most {experiment['budget']} queries a record": experiment["budget"],
        f"{data['repeats_dropped']:,} repeated rows dropped": data["repeats_dropped"],
    }
    models = dict.fromkeys(section.model_name(defense) for defense in section.labels("defenses"))
    return ", ".join(
        [
            f"{section.dataset}: profile {section.profile}",
            " or ".join(models),
            f"{sizes['train']:,} training "
            + ("persons or distinct rows" if data.get("repeats_kept") else "rows"),
            scored,
            f"seed {seeds[0]}" if len(seeds) == 1 else f"mean of {len(seeds)} seeds",
            *(text for text, applies in unusual.items() if applies),
        ]
    )


def chance(section: Section) -> Iterator[str]:
    if section.has("non_members"):  # an audit's sides are unequal
        return
    results = section.results
    attacks = max(1, results.loc[results["status"] != "n/a", "attack"].nunique())
    for each in sorted(results["members"].dropna().astype(int).unique(), reverse=True):
        yield (
            f"On {each:,} + {each:,} records, chance keeps {attacks} attack{'s' * (attacks > 1)} "
            f"within an advantage (adv) of {metrics.chance_advantage(each, attacks):.3f}."
        )


def merging(section: Section) -> Iterator[str]:
    yield from dict.fromkeys(section.experiment.get("remarks", []))
    if "merged" not in section.run.about:
        return
    by_seeds: dict[str, list[str]] = {}
    for defense in section.labels("defenses"):
        seeds = section.seeds_of(defense)
        by_seeds.setdefault(f"seed{'s' * (len(seeds) > 1)} {', '.join(map(str, seeds))}", []).append(defense)
    if len(by_seeds) == 1:
        yield f"All rows share a split ({next(iter(by_seeds))}), so they can be compared record by record."
    else:
        listed = "; ".join(f"{', '.join(defenses)} ({seeds})" for seeds, defenses in by_seeds.items())
        yield f"Only rows with a seed in common share a split, and compare record by record: {listed}."
    if section.shared_attacks != section.query_attacks:
        yield (
            f"Rows are ranked only on the attacks that all met: {', '.join(section.shared_attacks)}. "
            "A verdict counts every attack that its row met."
        )


def missing_files(section: Section) -> Iterator[str]:
    scored = section.results[section.results["status"] == "ok"]
    cells = scored[["defense", "attack"]].drop_duplicates().to_numpy()
    bare = dict.fromkeys(defense for defense, attack in cells if section.scores(defense, attack).empty)
    if bare:
        which = "this run" if len(bare) == scored["defense"].nunique() else ", ".join(bare)
        yield f"No scores were kept for {which}, so no class, group or record was tested."
    elif len(scored) and section.rows.empty:
        yield "This run kept no labels, so no class was tested."
    if lacks_blind_check(section):
        yield "Members and non-members were not drawn at random, and were not checked for a shift."


def frontier(section: Section) -> Iterator[str]:
    if section.shows_frontier:
        yield (
            "A defense is on the front if no other is as accurate and as near AUC 0.5, and better at one; "
            "one that learned nothing never is. Near neighbours may swap with the seed. "
            "Times are one worker's, with queries in a batch."
        )


def untried(section: Section) -> list[str]:
    """The kinds of attack that gave no scores against some defense."""
    results = section.results
    scored = results[(results["status"] == "ok") & results["attack"].isin(section.query_attacks)]
    rows = [set(cells["attack"]) for _, cells in scored.groupby("defense")] or [set()]
    missing = {
        kind
        for row in rows
        for kind, present in kinds([section.entry("attacks", name) for name in row]).items()
        if not present
    }
    return [kind for kind in kinds([]) if kind in missing]


def kinds(attacks: list[dict[str, Any]]) -> dict[str, bool]:
    return {
        "score-based": any("probs" in attack["needs"] for attack in attacks),
        "label-only": any(
            "labels" in attack["needs"] and "probs" not in attack["needs"] for attack in attacks
        ),
        "reference-model": any("references" in attack["needs"] for attack in attacks),
        "adaptive": any(attack["adaptive"] for attack in attacks),
    }


def coverage(section: Section) -> Iterator[str]:
    if missing := untried(section):
        yield f"Kinds of attack that did not run: {', '.join(missing)}. They may find more."


def references(section: Section) -> Iterator[str]:
    using = [attack for attack in section.experiment["attacks"] if "references" in attack["needs"]]
    if using and not section.has("non_members"):
        counts = dict.fromkeys(
            str(each.get("references", section.experiment["references"])) for each in using
        )
        yield (
            f"Unless its settings say otherwise, an attack's {' or '.join(counts)} "
            "references rerun the whole defense. That attacker knows every training row but the candidates."
        )


def settings(section: Section) -> Iterator[str]:
    attacks = section.experiment["attacks"]
    spelled = dict.fromkeys(
        f"{attack['series']} {text}" for attack in attacks if (text := _parameters(attack))
    )
    if spelled:
        yield f"Attack settings: {'; '.join(spelled)}."


def outside_data(section: Section) -> Iterator[str]:
    if section.data.get("outside_data") or any(
        entry.get("outside_data") for entry in section.experiment["defenses"]
    ):
        yield "A pretrained model's outside data is not audited, and no ε covers it."


def epsilon_of_one_row(section: Section) -> Iterator[str]:
    if section.has("epsilon") and (repeats := section.data.get("repeats_kept")):
        yield f"ε is for one row; the {repeats:,} that repeat another, or its person, are less protected."


def reading(data: dict[str, Any]) -> dict[str, str]:
    """For each thing that was made of a file's columns, their names."""
    made: dict[str, list[str]] = {}
    for name, kind in data.get("reading", {}).items():
        is_category = kind.startswith("category of ")
        made.setdefault("category" if is_category else kind, []).append(
            name + f" ({kind.split()[-1]})" * is_category
        )
    return {
        kind: ", ".join(names[:30]) + f" and {len(names) - 30:,} more" * (len(names) > 30)
        for kind, names in made.items()
    }


def left_out(section: Section) -> Iterator[str]:
    for kind, names in reading(section.data).items():
        if kind.startswith("left out") or "dropped" in kind:
            yield f"{names}: {kind}."


def tuning(section: Section) -> Iterator[str]:
    if not section.has("tuned"):
        return
    chosen = section.results.dropna(subset="tuned").drop_duplicates(["defense", "seed"])
    for defense, rows in chosen.groupby("defense", sort=False):
        tried, several = len(section.entry("defenses", str(defense))["tune"]), rows["tuned"].nunique() > 1
        values = dict.fromkeys(f"{row.tuned}" + f" (seed {row.seed})" * several for row in rows.itertuples())
        yield f"{defense}: tuned to {', '.join(values)}, the most accurate of {tried} on validation rows."
    yield "Tuning is not counted in ε."


def of_defenses(section: Section) -> Iterator[str]:
    results = section.results
    for note, cells in results[results["notes"] != ""].groupby("notes", sort=False):
        yield f"{', '.join(cells['defense'].unique())}: {note}."


def gaps(section: Section) -> Iterator[str]:
    results = section.results
    for (status, reason), cells in results[results["status"] != "ok"].groupby(
        ["status", "reason"], sort=False
    ):
        partly = [
            kind for kind in ("attack", "defense") if not cells[kind].nunique() == results[kind].nunique() > 1
        ]
        where = " on ".join(", ".join(cells[kind].unique()) for kind in partly)
        yield f"{status} ({where or 'every cell'}): {reason}"


def _parameters(attack: dict[str, Any]) -> str:
    return " ".join(
        f"{name}={value['use'] if isinstance(value, dict) and 'use' in value else value}"
        for name, value in attack["plugin"].items()
        if name != "use" and value is not None and f" {name}=" not in attack["label"]
    )
