"""The verdict on one row: a defense, or an audited model."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import astuple, dataclass, replace

import pandas as pd

from bench.metrics.intervals import Interval
from bench.results.dataset import DatasetResults, mean_of
from bench.results.manifest import DEFAULT_PRIOR, AuditedPanel, PanelFigures
from bench.verdicts.cautions import (
    CLAIM_EXCEEDED,
    CONSTANT_SCORES,
    NO_REFERENCES,
    UNLIKE_REFERENCES,
    WEAK_ATTACKS,
    Caution,
    cautions_of,
    is_explained_by,
    learned_nothing,
)
from bench.verdicts.evidence import Evidence, highest_auc
from bench.verdicts.groups import Group, most_exposed_first
from bench.verdicts.guarantees import Guarantee, judge_guarantee
from bench.verdicts.panels import beside_a_shift
from bench.verdicts.risks import count_exposed, precision, risks_of
from bench.verdicts.utility import Utility, utility_of

INCONCLUSIVE = "inconclusive"
LEAKS = "leaks"
LEARNED_NOTHING = "learned-nothing"
NO_LEAK_FOUND = "no-leak-found"

SLIGHT = "slight"
MODERATE = "moderate"
SEVERE = "severe"


@dataclass(frozen=True)
class _SizeBound:
    auc: float
    tpr: float

    def is_reached_by(self, evidence: Evidence) -> bool:
        return evidence.auc.value >= self.auc or evidence.tpr.value >= self.tpr


# A moderate leak also keeps a row from being recommended.
_MODERATE_FROM = _SizeBound(auc=0.6, tpr=0.05)
_SEVERE_FROM = _SizeBound(auc=0.8, tpr=0.2)


@dataclass(frozen=True, eq=False)
class Verdict:
    defense: str
    kind: str
    """One of the four verdicts."""
    cause: str
    """Why it is inconclusive, if it is."""
    cautions: Mapping[str, Caution]
    evidence: Mapping[str, Evidence]
    strongest: Evidence | None
    utility: Utility
    roc_auc: float
    log_loss: float
    accuracy: float
    baseline: float
    error: float
    """For a model without classes, in place of the accuracy."""
    baseline_error: float
    unit: str
    """`record` or `person`."""
    guarantee: Guarantee | None
    failed_attacks: Sequence[str]
    """Any of these may have been the strongest."""
    panel: AuditedPanel | None
    prior: float
    risks: pd.DataFrame
    exposed: float
    """How many members have a risk of a half or more. NaN without references."""
    can_rank_records: bool
    """Without references or a base, a model's answers rank its exposed records no better than chance."""

    @property
    def precision(self) -> Interval:
        """Of the strongest attack at 1% FPR, if the `prior` is the share of members among those it tries."""
        return Interval(*(precision(tpr, self.prior) for tpr in astuple(self.tpr)))

    @property
    def panel_figures(self) -> PanelFigures | None:
        """The panel's strongest attack over all records. The upper end of its TPR is the highest of any."""
        overall = [each for each in self.panel.figures if not each.group] if self.panel else []
        if not overall:
            return None
        strongest = max(overall, key=lambda each: each.tpr.low)
        high = max(each.tpr.high for each in overall)
        return strongest.model_copy(update={"tpr": replace(strongest.tpr, high=high)})

    @property
    def rests_on_its_panel(self) -> bool:
        return any(each.is_from_the_panel for each in self.evidence.values())

    @property
    def epsilon(self) -> float:
        return self.guarantee.epsilon if self.guarantee else math.nan

    @property
    def measured_epsilon(self) -> float:
        """The lower bound that the attacks give."""
        return max((each.epsilon_lower for each in self.evidence.values()), default=0)

    @property
    def usable_evidence(self) -> list[Evidence]:
        return [each for each in self.evidence.values() if not each.is_constant]

    @property
    def size(self) -> str:
        """How large the leak is, by the attacks that beat chance. Empty if there is none."""
        leaking = [each for each in self.evidence.values() if each.leaks]
        if not leaking:
            return ""
        if any(map(_SEVERE_FROM.is_reached_by, leaking)):
            return SEVERE
        if any(map(_MODERATE_FROM.is_reached_by, leaking)):
            return MODERATE
        return SLIGHT

    @property
    def lacks_the_strongest_attacks(self) -> bool:
        return not WEAK_ATTACKS.isdisjoint(self.cautions)

    @property
    def may_be_worse(self) -> bool:
        """Whether the strongest attacks might have put the leak in a larger size."""
        return self.size in (SLIGHT, MODERATE) and self.lacks_the_strongest_attacks

    @property
    def auc(self) -> float:
        """The highest of any attack. Every table and plot shows this one."""
        highest = highest_auc(self.evidence.values())
        return highest.auc.value if highest else math.nan

    @property
    def auc_high(self) -> float:
        """The most that any of these attacks can truly have."""
        return max((each.auc.high for each in self.usable_evidence), default=1)

    @property
    def tpr(self) -> Interval:
        """The strongest attack's. Each end is the highest of any attack, as the gate reads them."""
        if self.strongest is None or not self.strongest.tpr.is_known:
            return Interval()
        known = [each for each in self.usable_evidence if each.tpr.is_known]
        low = max(each.tpr.low for each in known if each.leaks or each is self.strongest)
        return Interval(self.strongest.tpr.value, low, max(each.tpr_high_either_way for each in known))

    @property
    def exposed_groups(self) -> list[Group]:
        """The classes and groups in which any attack beats chance, the most exposed first."""
        groups = [group for each in self.usable_evidence for group in each.groups]
        return most_exposed_first(group for group in groups if group.beats_chance)

    @property
    def worst_group(self) -> Group | None:
        """The one that every output names. If none leaks, it is the strongest attack's most exposed one."""
        groups = [group for group in self.exposed_groups if self.evidence[group.attack].leaks]
        if not groups and self.strongest:
            groups = most_exposed_first(self.strongest.groups)
        return groups[0] if groups else None


def decide(
    dataset: DatasetResults, defense: str, attacks: Sequence[str], evidence: Mapping[str, Evidence]
) -> Verdict:
    """The verdict that the evidence of these attacks supports. The first rule that applies wins."""
    cells = dataset.cells(defense)
    own_cells = cells[cells["attack"].isin(attacks)]
    shift = dataset.data.shift
    if shift:
        evidence = {
            attack: replace(
                each, is_explained_by_shift=is_explained_by(shift, each, dataset.defenses[defense])
            )
            for attack, each in evidence.items()
        }
    cautions = cautions_of(dataset, defense, evidence)
    facts = dataset.defenses[defense].audit
    # A panel of true references draws its own sides, so no shift divides them.
    panel = facts.panel if facts else None
    is_trusted = UNLIKE_REFERENCES not in cautions and not dataset.data.shift_may_come_from_preprocessing
    if shift and panel and panel.can_clear and is_trusted:
        evidence = {attack: beside_a_shift(each, panel) for attack, each in evidence.items()}
        cautions = cautions_of(dataset, defense, evidence)
    strongest = _strongest(evidence.values())

    cause = ""
    if strongest is None:
        kind = INCONCLUSIVE
        reasons = list(own_cells.loc[own_cells["status"] != "ok", "reason"])
        if CONSTANT_SCORES in cautions:
            reasons.insert(0, cautions[CONSTANT_SCORES].sentence)
        reason = next(filter(None, reasons), "none that only queries the model ran")
        cause = f"no attack gave usable scores: {reason}"
    elif strongest.leaks:
        kind = LEAKS
    elif shift and not any(each.is_from_the_panel for each in evidence.values()):
        kind = INCONCLUSIVE
        cause = (
            "the two sides differ even without the model, so an attack may only be recognising their source"
        )
    elif learned_nothing(dataset, defense):
        kind = LEARNED_NOTHING
    else:
        kind = NO_LEAK_FOUND
    risks = risks_of(dataset, defense, strongest.tpr.low if strongest and strongest.leaks else 0)
    return Verdict(
        defense,
        kind,
        cause,
        cautions,
        evidence,
        strongest,
        utility=utility_of(dataset, defense),
        roc_auc=mean_of(cells, "test_roc_auc"),
        log_loss=mean_of(cells, "test_log_loss"),
        accuracy=mean_of(cells, "test_accuracy"),
        baseline=mean_of(cells, "baseline_accuracy"),
        error=mean_of(cells, "test_error"),
        baseline_error=mean_of(cells, "baseline_error"),
        unit=dataset.data.unit,
        guarantee=judge_guarantee(
            dataset,
            defense,
            evidence.values(),
            is_refuted=CLAIM_EXCEEDED in cautions,
        ),
        failed_attacks=list(own_cells.loc[own_cells["status"] == "failed", "attack"].unique()),
        panel=panel,
        prior=facts.prior if facts else DEFAULT_PRIOR,
        risks=risks,
        can_rank_records=not risks.empty or NO_REFERENCES not in cautions or dataset.experiment.lacks_risks,
        exposed=count_exposed(dataset, defense, risks),
    )


def _strongest(evidence: Iterable[Evidence]) -> Evidence | None:
    """Of the attacks that beat chance, the one that finds the most members. AUC decides among equals."""
    evidence = list(evidence)
    if leaking := [each for each in evidence if each.leaks]:
        return max(leaking, key=lambda each: (each.tpr.value if each.tpr.is_known else -1, each.auc.value))
    return highest_auc([each for each in evidence if each.is_from_the_panel] or evidence)
