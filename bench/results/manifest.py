"""`run.json`: what was run, on which data, and with what. `upgrades` brings older formats to this one."""

from dataclasses import astuple
from typing import Any, Literal

import numpy as np
from pydantic import Field

from bench.checks.blind import SHIFTED_ABOVE_Z, BlindCheck
from bench.checks.splits import SplitChecks
from bench.metrics.intervals import Interval
from bench.protocol.needs import ANSWERS, ThreatModel
from bench.results.repairs import RepairCall, RepairFacts
from bench.results.stored import Stored

FORMAT = 4
DEFAULT_PRIOR = 0.1

Purpose = Literal["audit", "comparison"]


class PluginEntry(Stored):
    """One entry of a suite, with every parameter filled in."""

    label: str
    plugin: dict[str, Any]
    """`use`, and the parameters."""
    note: str = ""
    series: str = ""
    """The label without its grid's values."""
    point: dict[str, Any] = {}
    """Its values in the grid."""
    about: str = ""
    needs: list[str] = []
    files: list[str] | None = None
    """Short digests of the files that it names. None if they were not recorded."""


class AttackEntry(PluginEntry):
    adaptive: bool = False
    walks: bool = False
    references: int | None = None
    """How many reference models it had, if it needs any."""
    confirms: bool = False
    """Whether it is the suite's `confirm`, which meets only the rows that the recommendation depends on."""
    stopped_at: int | None = None
    """In an audit, the records a side of the pilot after which it stopped."""


class AuditedReferences(Stored):
    """The reference models of an audit."""

    source: str
    """What they are, such as "clones of the model"."""
    count: int
    distance_ratio: float | None = None
    problem: str = ""
    """Why they cannot be trusted. Empty if they can."""


class PanelFigures(Stored):
    """What one attack finds in an audit's panel."""

    attack: str
    group: str = ""
    """Empty for all the records."""
    targets: int
    auc: Interval
    tpr: Interval
    """At 1% FPR. Its upper end is that of either direction, and allows for few references."""
    tpr_for_the_gate: float
    """What a group is held to: its TPR with that allowance, or its upper end if it has under 100 records."""
    least_width: float
    """What no number of models would take from that interval."""
    model_leaks_more: bool = False
    """Whether the attack found clearly more in the audited model, over all records or in any group."""


class AuditedPanel(Stored):
    """An audit's references, each attacked in turn."""

    models: int
    can_clear: bool
    """Whether they were trained as the model was, on as many rows, and it leaks no more than they do."""
    metric_value: float | None = None
    """Their metric or error on the records that they were not trained on."""
    figures: list[PanelFigures]


class ModelIdentity(Stored):
    """What tells an audited model from any other."""

    kind: str
    """Such as "a RandomForestClassifier"."""
    digest: str
    digest_of: str
    """Such as "its answers on these records"."""


class BaseModelFacts(Stored):
    """The model that an audited language model was fine-tuned from."""

    problem: str = ""
    """Why a comparison with it cannot clear the model. Empty if it can."""


class AuditFacts(Stored):
    """What is known of an audited model besides its figures."""

    identity: ModelIdentity | None = None
    finished: str = ""
    """When it was audited, which a merged run would not otherwise keep for each model."""
    queries_received: int | None = None
    """The rows that the model itself was asked about. None for saved answers."""
    references: AuditedReferences | None = None
    panel: AuditedPanel | None = None
    prior: float = DEFAULT_PRIOR
    """The share of members among the people whom an attacker tries."""
    base: BaseModelFacts | None = None
    answers: list[str] = []
    """What the attacks could read of the model's answers: `probabilities`, `losses` or `labels`."""
    error_measure: str = ""
    """For a model without classes, what its `test_error` is, such as "RMSE"."""
    outdoes_the_blind_check: bool = False
    """Whether it may know its members' source far better than that check can, as a language model does."""
    stored_records: list[str] = []
    """Phrases for what the model's object holds of its training records."""
    not_tested: list[str] = []
    """Sentences on what an audit of this kind of model leaves out."""
    remarks: list[str] = []
    next_step: str = ""
    """Unless it is to repair the model."""
    repair_call: RepairCall = RepairCall()
    repair: RepairFacts | None = None
    """The search that led to this model, or that found nothing better."""


class DefenseEntry(PluginEntry):
    """One row of the tables: a defense, or an audited model."""

    model: dict[str, Any] = {}
    model_name: str = ""
    training: dict[str, Any] = {}
    """The suite's recipe, before the defense's own changes."""
    outside_data: bool = False
    tune: list[str] | None = None
    """The values that were tried. None if they were not recorded."""
    family: str = ""
    """What a ranking calls it."""
    is_undefended: bool = False
    has_oracle: bool = False
    audit: AuditFacts | None = None


class ScreenedSetting(Stored):
    """What a small panel found for one point of a defense's grid."""

    label: str
    series: str
    point: dict[str, Any]
    metric_value: float | None
    tpr: Interval | None
    """At 1% FPR. None if it was not measured, or if the model learned nothing."""


class SplitRule(Stored):
    boundary: str = "pooled"
    """`pooled`, `official`, or for an audit `given`."""
    evaluate: str = "candidates"


class CanaryRule(Stored):
    kinds: list[str]
    count: int | None = None


class ExperimentEntry(Stored):
    """All that ran on one dataset. A dataset's canaries count as a dataset of their own."""

    name: str
    profile: str
    defenses: list[DefenseEntry]
    attacks: list[AttackEntry]
    dataset: PluginEntry | None = None
    split: SplitRule = SplitRule()
    seeds: list[int] = [0]
    release: str = "probs"
    budget: int | None = None
    panel: int | None = None
    """How many models each row has, if each is the target in turn."""
    canaries: CanaryRule | None = None
    canaries_beside: str = ""
    """For a dataset's canaries, the name of the experiment on its ordinary records."""
    lacks_risks: bool = False
    """Whether it is from a format that had none. Its records keep their order by the strongest attack."""
    measure_changed_queries: bool = False
    frontier: bool = False
    paper_plots: bool = False
    limit: float | None = None
    """The TPR at 1% FPR within which the defenses are ranked."""
    screened: list[ScreenedSetting] = []
    """With a `limit`, every point of every grid. Only those that might be the best are among `defenses`."""
    compare: list[list[str]] = []
    remarks: list[str] = []

    @property
    def purpose(self) -> Purpose:
        """An audit is of models that came with their members. A comparison trains its own."""
        return "audit" if self.split.boundary == "given" else "comparison"


class Sizes(Stored):
    """The rows of each part. `known` and `candidates` count the members, beside as many non-members."""

    train: int
    calibration: int = 0
    spare: int = 0
    validation: int = 0
    known: int = 0
    candidates: int
    non_members: int | None = None
    """Of an audit, whose sides may be unequal."""


class DataDescription(Stored):
    digest: str
    classes: int
    sizes: Sizes
    unit: Literal["record", "person"] = "record"
    """What the sizes count, and what the verdicts are about."""
    shape: list[int] = []
    repeats_kept: int = 0
    """The rows that repeat another row, or its person."""
    reading: dict[str, str] = {}
    """What was made of each column of a file, in words for the reader."""
    outside_data: str = ""
    identifiers: list[str] = []
    """The features that look like ids."""
    remarks: list[str] = []
    """What the dataset had to say, such as that it left a column out."""
    has_cells: bool = False
    labels_are_amounts: bool = False
    untested_groups: list[str] = []
    """An audit's classes and groups that have members, and too few non-members to compare them with."""
    splits: dict[int, SplitChecks] = {}
    """By seed."""

    @property
    def shift(self) -> BlindCheck | None:
        """The blind check's mean over the seeds, if it tells members from non-members."""
        checks = [astuple(split.blind) for split in self.splits.values() if split.blind]
        if not checks:
            return None
        mean = BlindCheck(*np.mean(checks, axis=0).tolist())
        return mean if mean.z > SHIFTED_ABOVE_Z else None

    @property
    def shift_may_come_from_preprocessing(self) -> bool:
        return any(split.may_come_from_preprocessing for split in self.splits.values())

    def threat_model(self, release: str) -> ThreatModel:
        """What a suite offers an attacker on this data, whatever the defense."""
        return ThreatModel(
            is_image=len(self.shape) == 3,
            has_cells=self.has_cells,
            answers={"labels"} if release == "labels" else ANSWERS,
            has_known_rows=self.sizes.known > 0,
            has_spare_rows=self.sizes.spare > 0,
        )


class SuiteDescription(Stored):
    name: str
    title: str
    profile: str
    experiments: list[ExperimentEntry]
    source: str = ""
    """What `bench run` takes to run it again."""


class PluginOrigin(Stored):
    package: str
    version: str


class JobLog(Stored):
    job: str
    status: str
    reason: str = ""
    trained: int = 0
    seconds: float = 0
    traceback: str = Field("", exclude=True)
    """It may quote a record, so it goes to a private file."""


class MergedRun(Stored):
    """One of the runs behind a merged one."""

    suite: str
    libraries: dict[str, str]
    device: str
    precision: str
    finished: str
    revision: str | None = None


class StoredLimit(Stored):
    """The gate's limit, if one was set when the run was written."""

    max_tpr: float
    accepted: list[str] = []
    reasons: dict[str, str] = {}
    """For each of those, if the user gave one."""


class Manifest(Stored):
    """A new field needs a value for merged runs too, in `merging/runs.py`."""

    format: int = FORMAT
    suite: SuiteDescription
    data: dict[str, DataDescription]
    """By the name of each experiment."""
    plugins: dict[str, dict[str, PluginOrigin]] = {}
    """By kind, and then by name."""
    libraries: dict[str, str] = {}
    revision: str | None = None
    device: str = "cpu"
    precision: str = ""
    """Of the host's own training. Empty for an audit."""
    workers: int | None = None
    threads: int | None = None
    seconds: float | None = None
    finished: str = ""
    networks_trained: int = 0
    jobs: list[JobLog] = []
    merged: list[MergedRun] = []
    audit_order: list[str] = []
    """The labels of merged audits, in the order in which they were given."""
    limit: StoredLimit | None = None
