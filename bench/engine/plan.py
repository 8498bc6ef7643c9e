"""What a suite will run: its cells, and the jobs behind them. `planning` fills this in."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from bench.api.sizes import CanaryKind
from bench.engine.jobs import AttackJob, Measurement, RiskJob, UtilityJob
from bench.records import Names
from bench.results.manifest import DataDescription, ScreenedSetting
from bench.suite import Experiment, Suite


@dataclass(frozen=True)
class PlannedCell:
    """One row of the results. It has a job for each target, or none and the reason."""

    dataset: str
    defense: str
    attack: str
    seed: int
    utility_jobs: Sequence[UtilityJob] = ()
    attack_jobs: Sequence[AttackJob] = ()
    risk_job: RiskJob | None = None
    reason: str = ""
    tuned: str = ""
    """The values that `tune` chose."""
    is_provisional: bool = False
    """Whether it stands for a choice that `tune` has not yet made."""


@dataclass(frozen=True)
class PlannedSplit:
    """One seed's split of one dataset."""

    dataset: str
    seed: int
    key: str
    """Of its rows, in the cache."""
    checks_key: str
    """Of the checks of those rows."""
    names: Names
    sides_are_given: bool
    canaries: CanaryKind | None


@dataclass
class Plan:
    suite: Suite
    cells: list[PlannedCell] = field(default_factory=list)
    confirmations: list[PlannedCell] = field(default_factory=list)
    """The cells of the suite's `confirm`. Those that the recommendation depends on move to `cells`."""
    data: dict[str, DataDescription] = field(default_factory=dict)
    splits: list[PlannedSplit] = field(default_factory=list)
    trials: dict[str, UtilityJob] = field(default_factory=dict)
    """The jobs that `tune` chooses by, which must run before the others are known."""
    not_downloaded: list[Experiment] = field(default_factory=list)
    screened: Mapping[str, list[ScreenedSetting]] = field(default_factory=dict)
    """By dataset: what the screening found, if the suite has a `limit`."""
    titles: dict[str, str] = field(default_factory=dict)
    """For each job's key: what the progress display calls it."""


def jobs_of(cells: list[PlannedCell]) -> list[Measurement]:
    """Each once, since cells share jobs."""
    jobs = (job for cell in cells for job in (*cell.utility_jobs, *cell.attack_jobs, cell.risk_job))
    return list({job.key: job for job in jobs if job}.values())
