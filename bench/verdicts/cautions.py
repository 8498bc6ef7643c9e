"""What may make a verdict wrong, each with what to do about it."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from statistics import fmean

from bench.results.section import Section, mean_of
from bench.verdicts.blind import BAR
from bench.verdicts.evidence import Evidence, Interval

_MANY_COPIES, _TIMES_AS_MANY = 0.1, 3


@dataclass(frozen=True)
class Shift:
    """How well a classifier that never sees the model tells the sides apart."""

    auc: Interval
    tpr_high: float

    def explains(self, evidence: Evidence) -> bool:
        return not (evidence.auc.low > self.auc.high or evidence.tpr.low > self.tpr_high)


def _checked(section: Section, name: str) -> float:
    """The mean over the seeds' splits. NaN where it was not checked."""
    values = [split[name] for split in section.data.get("splits", {}).values() if name in split]
    return fmean(values) if values else math.nan


def shift_of(section: Section) -> Shift | None:
    if not _checked(section, "blind_z") > BAR:
        return None
    auc = Interval(*(_checked(section, f"blind_auc{end}") for end in ("", "_low", "_high")))
    return Shift(auc, _checked(section, "blind_tpr_high"))


def lacks_blind_check(section: Section) -> bool:
    return section.sides_given and math.isnan(_checked(section, "blind_z"))


def of_the_data(section: Section) -> Iterator[tuple[str, str]]:
    if shift := shift_of(section):
        yield (
            "shifted",
            f"members and non-members differ without the model: a blind classifier has AUC "
            f"{shift.auc.value:.2f}. Draw both at random from one pool",
        )
    share = _checked(section, "near_copies")
    if share > max(_MANY_COPIES, _TIMES_AS_MANY * _checked(section, "near_copies_by_chance")):
        yield (
            "near-duplicates",
            f"{share:.0%} of non-members have a near copy in the training set, which hides leaks. "
            "Keep one row for each person",
        )
    if names := section.data.get("identifiers"):
        yield (
            "identifier",
            f"{', '.join(names)} looks like a row number or an id. Leave it out of the features",
        )
    if section.data.get("labels_are_amounts"):
        yield (
            "many-classes",
            f"the {section.data['classes']:,} labels look like amounts, not classes. Put them in a few bands",
        )


def of_a_defense(
    section: Section, defense: str, evidence: Mapping[str, Evidence]
) -> Iterator[tuple[str, str]]:
    cells = section.cells(defense)
    if is_at_baseline(section, defense):
        yield "at-baseline", "test accuracy is no better than always answering the commonest class"
    if constant := [attack for attack, each in evidence.items() if each.constant]:
        yield "constant-scores", f"{', '.join(constant)} gave every record one score, which is no evidence"
    bound, claimed = (
        max((each.epsilon_lower for each in evidence.values()), default=0),
        mean_of(cells, "epsilon"),
    )
    if bound > claimed:
        cause = "The shift may explain that" if shift_of(section) else "Check the defense"
        if section.data.get("repeats_kept"):
            cause = "That ε is for one row, and here rows repeat or share a person. Keep one row for each"
        yield "claim-exceeded", f"attacks show ε ≥ {bound:.2f}, where {claimed:.3g} is claimed. {cause}"


def is_at_baseline(section: Section, defense: str) -> bool:
    """Also within the luck of a model that answers at random, which needs no count of the classes' rows."""
    cells = section.cells(defense)
    accuracy, baseline = mean_of(cells, "test_accuracy"), mean_of(cells, "baseline_accuracy")
    if math.isnan(accuracy):
        return False
    # Canaries are left out of accuracy.
    ordinary = section.dataset.removesuffix(" (canaries)" * section.experiment.get("on_canaries", False))
    guess, sizes = 1 / section.data["classes"], section.run.about["data"][ordinary]["sizes"]
    tested = sizes.get("non_members") or sizes["candidates"] + sizes["known"]
    if section.experiment["split"].get("evaluate") == "validation":
        tested = min(sizes["validation"], sizes["calibration"])
    luck = 2 * math.sqrt(guess * (1 - guess) / (tested * cells["seed"].nunique()))
    return accuracy <= baseline + 1e-12 or accuracy <= guess + luck
