"""What may make a verdict wrong. Each caution has a name, and a sentence that says what to do."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from bench.checks.blind import BlindCheck
from bench.results.dataset import DatasetResults, mean_of
from bench.results.manifest import AttackEntry, DefenseEntry
from bench.verdicts.evidence import Evidence
from bench.verdicts.guarantees import covers_the_attacks, unit_of_epsilon

SHIFTED = "shifted"
NEAR_DUPLICATES = "near-duplicates"
IDENTIFIER = "identifier"
MANY_CLASSES = "many-classes"
AT_BASELINE = "at-baseline"
CONSTANT_SCORES = "constant-scores"
CLAIM_EXCEEDED = "claim-exceeded"
NO_REFERENCES = "no-references"
UNLIKE_REFERENCES = "unlike-references"
NOT_PROBED = "not-probed"
UNTESTED_GROUP = "untested-group"
HOLDS_RECORDS = "holds-records"
REPEATED_PERSONS = "repeated-persons"
NAMES = (
    *(SHIFTED, NEAR_DUPLICATES, IDENTIFIER, MANY_CLASSES, AT_BASELINE, CONSTANT_SCORES, CLAIM_EXCEEDED),
    *(NO_REFERENCES, UNLIKE_REFERENCES, NOT_PROBED, UNTESTED_GROUP, HOLDS_RECORDS, REPEATED_PERSONS),
)
WEAK_ATTACKS = frozenset([NO_REFERENCES, UNLIKE_REFERENCES, NOT_PROBED])
"""Each of these says that the strongest attacks did not run, or not properly."""

WHY_IT_HOLDS = {
    NO_REFERENCES: "the strongest attacks did not run",
    UNLIKE_REFERENCES: "the strongest attacks lacked sound references",
    NOT_PROBED: "no attack probed its oracle",
    NEAR_DUPLICATES: "near copies of members may hide a leak",
    REPEATED_PERSONS: "the same persons may be on both sides",
    AT_BASELINE: "it may have been given the wrong inputs",
    UNTESTED_GROUP: "a group could not be tested",
    HOLDS_RECORDS: "whoever is handed the model can read records from it",
}
"""The cautions that can hold the gate, until the user waives them."""

_MANY_COPIES = 0.1
_TIMES_AS_MANY_AS_BY_CHANCE = 3
_AUC_OF_A_PROBE_THAT_ESCAPED = 0.9
_RANKS_ABOVE_Z = 2
_AUC_OF_A_WEAK_RANKER = 0.7
_SHARE_OF_A_GUESSERS_ACCURACY = 0.9
_CHECK_THE_INPUTS = "Check that x has the preprocessing, such as scaling, that the model expects"
_MOST_TIMES_THE_BASELINES_ERROR = 2.5
_LEAST_GAIN_IN_ERROR = 0.01


@dataclass(frozen=True)
class Caution:
    sentence: str
    holds_the_gate: bool


def is_explained_by(shift: BlindCheck, evidence: Evidence, entry: DefenseEntry) -> bool:
    """Whether a shift between the sides could explain this attack's figures.

    It always could for a model that knows its members' source far better than the blind check can.
    """
    if entry.audit and entry.audit.outdoes_the_blind_check:
        return True
    return not (evidence.auc.low > shift.auc_high or evidence.tpr.low > shift.tpr_high)


def lacks_blind_check(dataset: DatasetResults) -> bool:
    return dataset.sides_are_given and not any(split.blind for split in dataset.data.splits.values())


def cautions_of(
    dataset: DatasetResults, defense: str, evidence: Mapping[str, Evidence]
) -> dict[str, Caution]:
    """Those that apply to one row, by name."""
    entry = dataset.defenses[defense]
    # An attack that gave every record one score has shown nothing, so it does not count as having run.
    ran = [dataset.attacks[attack] for attack, own in evidence.items() if not own.is_constant]
    sentences = {
        SHIFTED: _shifted(dataset, evidence),
        NEAR_DUPLICATES: _near_duplicates(dataset),
        REPEATED_PERSONS: _repeated_persons(dataset),
        IDENTIFIER: _identifier(dataset),
        MANY_CLASSES: _many_classes(dataset),
        UNTESTED_GROUP: _untested_group(dataset),
        HOLDS_RECORDS: _holds_records(entry),
        AT_BASELINE: _at_baseline(dataset, defense),
        CONSTANT_SCORES: _constant_scores(dataset, evidence),
        CLAIM_EXCEEDED: _claim_exceeded(dataset, defense, evidence),
        NO_REFERENCES: _no_references(dataset, ran),
        UNLIKE_REFERENCES: _unlike_references(entry, ran),
        NOT_PROBED: _not_probed(entry, ran, evidence),
    }
    # A suite gives a defense the right inputs, and the defense may rightly be no better than the baseline.
    holding = WHY_IT_HOLDS.keys() - ({AT_BASELINE} if dataset.experiment.purpose == "comparison" else set())
    return {name: Caution(sentence, name in holding) for name, sentence in sentences.items() if sentence}


def _shifted(dataset: DatasetResults, evidence: Mapping[str, Evidence]) -> str:
    shift = dataset.data.shift
    if shift is None:
        return ""
    remedy = "Draw both at random from one pool"
    if dataset.data.shift_may_come_from_preprocessing:
        remedy = (
            "An encoder that was fitted on the members may cause that. Audit it with the model, on raw rows"
        )
    if any(each.is_from_the_panel for each in evidence.values()):
        remedy = "So the verdict rests on the panel, whose sides were drawn at random"
    evidence_of_it = f"a blind classifier has AUC {shift.auc:.2f}"
    return f"members and non-members differ without the model: {evidence_of_it}. {remedy}"


def _repeated_persons(dataset: DatasetResults) -> str:
    shared = next(filter(None, (split.fingerprint for split in dataset.data.splits.values())), None)
    if shared is None:
        return ""
    return (
        f"{shared.share:.0%} of non-members have the same {', '.join(shared.columns)} as a member, so the "
        "same persons seem to be on both sides, which hides leaks. Say whose each row is, by an id or by "
        "those columns, and split by person. If they describe a place or a thing, accept this caution"
    )


def _near_duplicates(dataset: DatasetResults) -> str:
    checks = [split.copies for split in dataset.data.splits.values() if split.copies]
    if not checks:
        return ""
    share = fmean(check.share for check in checks)
    by_chance = fmean(check.share_by_chance for check in checks)
    if share <= max(_MANY_COPIES, _TIMES_AS_MANY_AS_BY_CHANCE * by_chance):
        return ""
    return (
        f"{share:.0%} of non-members have a near copy in the training set, which hides leaks. "
        "Say whose each row is, so that a person stays on one side"
    )


def _identifier(dataset: DatasetResults) -> str:
    if not dataset.data.identifiers:
        return ""
    names = ", ".join(dataset.data.identifiers)
    return f"{names} looks like a row number or an id. Leave it out of the features"


def _many_classes(dataset: DatasetResults) -> str:
    if not dataset.data.labels_are_amounts:
        return ""
    return f"the {dataset.data.classes:,} labels look like amounts, not classes. Put them in a few bands"


def _untested_group(dataset: DatasetResults) -> str:
    groups = dataset.data.untested_groups
    if not groups:
        return ""
    others = f" and {len(groups) - 1} more" if len(groups) > 1 else ""
    return f"too few non-members are in {groups[0]}{others} to show a leak there. Give more of them"


def _holds_records(entry: DefenseEntry) -> str:
    if not (entry.audit and entry.audit.stored_records):
        return ""
    return (
        f"the model stores {' and '.join(entry.audit.stored_records)}, which anyone who is handed it can "
        "read. Choose a learner that keeps no rows, and drop rare values before encoding. "
        "If only its answers will be released, accept this caution"
    )


def learned_nothing(dataset: DatasetResults, defense: str) -> bool:
    return bool(_no_better_than_chance(dataset, defense))


def _at_baseline(dataset: DatasetResults, defense: str) -> str:
    if sentence := _no_better_than_chance(dataset, defense):
        return sentence
    # Weights for a rare class cost accuracy too, but they stop short of a coin's.
    cells = dataset.cells(defense)
    is_worse_than_a_coin = mean_of(cells, "test_accuracy") < _SHARE_OF_A_GUESSERS_ACCURACY / max(
        2, dataset.data.classes
    )
    if (
        dataset.experiment.purpose == "audit"
        and is_worse_than_a_coin
        and mean_of(cells, "test_roc_auc") < _AUC_OF_A_WEAK_RANKER
    ):
        return f"it ranks poorly, and is less accurate than guessing. {_CHECK_THE_INPUTS}"
    return ""


def _no_better_than_chance(dataset: DatasetResults, defense: str) -> str:
    cells = dataset.cells(defense)
    z = mean_of(cells, "test_ranking_z")
    if math.isnan(mean_of(cells, "test_accuracy")):
        error = mean_of(cells, "test_error")
        baseline = mean_of(cells, "baseline_error")
        # A model of a median or a quantile does not aim at the least squared error.
        ranks_on_the_right_scale = z > _RANKS_ABOVE_Z and error < _MOST_TIMES_THE_BASELINES_ERROR * baseline
        return (
            "" if ranks_on_the_right_scale else _error_at_baseline(error, baseline, dataset.defenses[defense])
        )
    sentence = "it ranks the classes no better than chance"
    if dataset.experiment.purpose == "comparison":
        return sentence if z * math.sqrt(cells["seed"].nunique()) <= _RANKS_ABOVE_Z else ""
    # With the wrong inputs, one side may still rank well by luck.
    if np.fmin(z, mean_of(cells, "member_ranking_z")) > _RANKS_ABOVE_Z:
        return ""
    return f"{sentence}. {_CHECK_THE_INPUTS}"


def _error_at_baseline(error: float, baseline: float, entry: DefenseEntry) -> str:
    if math.isnan(baseline) or baseline - error > _LEAST_GAIN_IN_ERROR * abs(baseline):
        return ""
    if entry.audit and entry.audit.base:
        return (
            f"its {entry.audit.error_measure} on non-members is no better than its base's. "
            "Either it overfits, or the texts are not in the form that it was trained on"
        )
    return (
        "its test error is no better than that of a model which ignores its input. Check that x has the "
        "preprocessing, and y the scale, that the model expects"
    )


def _constant_scores(dataset: DatasetResults, evidence: Mapping[str, Evidence]) -> str:
    constant = [attack for attack, own in evidence.items() if own.is_constant]
    # A probe that finds no jump in the answers has done its work, and most models have none.
    if len(constant) < len(evidence):
        constant = [attack for attack in constant if not dataset.attacks[attack].adaptive]
    return f"{', '.join(constant)} gave every record one score, which is no evidence" if constant else ""


def _claim_exceeded(dataset: DatasetResults, defense: str, evidence: Mapping[str, Evidence]) -> str:
    measured = max((own.epsilon_lower for own in evidence.values() if own.leaks), default=0)
    claimed = mean_of(dataset.cells(defense), "epsilon")
    if math.isnan(claimed) or measured <= claimed or not covers_the_attacks(dataset, defense):
        return ""
    if dataset.data.repeats_kept and dataset.data.unit == "record":
        advice = "Here some rows repeat. Remove the repeats, or say whose each row is"
    elif dataset.data.shift:
        advice = "The shift may explain that"
    else:
        advice = "Check the defense"
    unit = unit_of_epsilon(dataset.cells(defense))
    return f"attacks show ε ≥ {measured:.2f}, where {claimed:.3g} is claimed for one {unit}. {advice}"


def _no_references(dataset: DatasetResults, ran: list[AttackEntry]) -> str:
    with_references = [attack for attack in ran if "references" in attack.needs]
    needs = {need for attack in ran for need in attack.needs}
    if "base" in needs:
        return ""
    are_prompts_compared = "prompts" not in needs or any(
        "prompts" in attack.needs for attack in with_references
    )
    if "tokens" in needs and not (with_references and are_prompts_compared):
        return "no attack compared it with its base model, and such attacks usually find far more"
    if not with_references:
        return "no attack compared it with reference models, and such attacks usually find far more"
    answers_read = {need for attack in with_references for need in attack.needs} & {
        "labels",
        "probs",
        "signal",
    }
    if dataset.experiment.release == "probs" and answers_read == {"labels"}:
        return "only its labels were compared with references, and its probabilities usually show far more"
    return ""


def _unlike_references(entry: DefenseEntry, ran: list[AttackEntry]) -> str:
    if entry.audit and entry.audit.base and entry.audit.base.problem:
        return entry.audit.base.problem
    imitated = [attack.plugin.get("imitate") for attack in ran if "references" in attack.needs]
    if not imitated:
        return ""
    if entry.audit and entry.audit.references and entry.audit.references.problem:
        return f"{entry.audit.references.problem}. References must be trained from scratch, as the model was"
    if all(defense and defense != entry.plugin for defense in imitated):
        return "the references imitate another defense, which weakens the attack. Leave `imitate` out"
    return ""


def _not_probed(entry: DefenseEntry, ran: list[AttackEntry], evidence: Mapping[str, Evidence]) -> str:
    def evaded_the_oracle(attack: AttackEntry) -> bool:
        # One small change evades some oracles and not others. Only a high AUC shows that it did.
        found_the_jump = attack.adaptive and evidence[attack.label].auc.low >= _AUC_OF_A_PROBE_THAT_ESCAPED
        return attack.walks or found_the_jump

    if not entry.has_oracle or any(map(evaded_the_oracle, ran)):
        return ""
    return (
        "it recognises its training records, and no attack changed a record until it went unrecognised, "
        "which is where such defenses leak most"
    )
