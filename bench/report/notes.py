"""What a reader must know beside a comparison."""

from collections.abc import Iterator
from typing import Any

from bench import metrics
from bench.report.section import Section


def chance(section: Section) -> Iterator[str]:
    attacks = section.attack_count
    for each in sorted(section.results["members"].dropna().astype(int).unique(), reverse=True):
        yield (
            f"On {each:,} + {each:,} records, chance keeps {attacks} attack{'s' * (attacks > 1)} "
            f"within AUC 0.5 ± {section.chance_auc(each):.3f} and advantage (adv) "
            f"{metrics.chance_advantage(each, attacks):.3f}, for 19 in 20 harmless defenses."
        )


def frontier(section: Section) -> Iterator[str]:
    if section.shows_frontier:
        yield (
            "A defense is on the front if no other is as accurate and as near AUC 0.5, and better at one; "
            "near neighbours may swap with the seed. Times are one worker's, with queries in a batch."
        )


def coverage(section: Section) -> Iterator[str]:
    attacks, results = section.experiment["attacks"], section.results
    done = set(results.loc[results["status"] == "ok", "attack"])
    ran = [attack for attack in attacks if attack["label"] in done]
    kinds = {
        "score-based": any("probs" in attack["needs"] for attack in ran),
        "label-only": any("probs" not in attack["needs"] for attack in ran),
        "reference-model": any("references" in attack["needs"] for attack in ran),
        "adaptive probes of the defense": any(attack["adaptive"] for attack in ran),
    }
    if missing := [kind for kind, present in kinds.items() if not present]:
        yield f"Kinds of attack that did not run: {', '.join(missing)}. They may find more."


def references(section: Section) -> Iterator[str]:
    if any("references" in attack["needs"] for attack in section.experiment["attacks"]):
        yield (
            f"Unless its settings say otherwise, an attack's {section.experiment['references']} "
            "references rerun the whole defense. That attacker knows every training row but the candidates."
        )


def settings(section: Section) -> Iterator[str]:
    attacks = section.experiment["attacks"]
    spelled = dict.fromkeys(
        f"{attack['series']} {text}" for attack in attacks if (text := _parameters(attack))
    )
    if spelled:
        yield f"Attack settings: {'; '.join(spelled)}."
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
