"""What `bench plan` prints."""

from collections import Counter
from collections.abc import Iterable, Iterator

from bench.engine.jobs import AttackJob, FitJob
from bench.engine.plan import Plan, PlannedCell, jobs_of
from bench.engine.planning import pending
from bench.engine.screening import screening_of
from bench.engine.worker import Worker
from bench.registry import Registry
from bench.report.notes import columns_by_reading
from bench.report.wording import counted
from bench.results.manifest import Sizes

_KINDS_OF_JOB = ("to fit", "to score", "cached", "n/a")


def describe_plan(plan: Plan, worker: Worker) -> Iterator[tuple[str, str]]:
    """Each line's heading and text."""
    waiting = {job.key for job in pending([*jobs_of(plan.cells), *plan.trials.values()], worker)}
    uncounted = set(waiting)  # a fit that two rows share belongs to the first
    total = Counter[str]()
    for dataset, data in plan.data.items():
        sizes = ", ".join(f"{name} {size:,}" for name, size in data.sizes if size is not None)
        yield dataset, f"profile {plan.suite.profile}, {data.classes:,} classes: {sizes}"
        for kind, names in columns_by_reading(data).items():
            yield "", f"{names}: {kind}"
        cells = [cell for cell in plan.cells if cell.dataset == dataset]
        for defense in dict.fromkeys(cell.defense for cell in cells):
            own = [cell for cell in cells if cell.defense == defense]
            counts = _count_cells(own, uncounted, data.sizes, worker.registry)
            uncounted -= {fit.key for job in jobs_of(own) for fit in job.fits}
            total += counts
            yield f"  {defense}", _spelled(counts)
    if counts := _count_fits((job.fit for job in plan.trials.values()), uncounted, worker.registry):
        total += counts
        yield "tune", f"the other values: {_spelled(counts)}"
    for attack in dict.fromkeys(cell.attack for cell in plan.confirmations):
        yield (
            "confirm",
            f"{attack} also meets the rows that the recommendation depends on, which is not counted",
        )
    for experiment in screening_of(plan.suite).experiments:
        yield (
            "limit",
            f"on {experiment.dataset.label}, {counted(len(experiment.defenses), 'setting')} are "
            f"first screened on {experiment.conditions.panel} models each, which is not counted. "
            "Only the best of each grid then run",
        )
    for experiment in plan.not_downloaded:
        count = len(experiment.defenses) * len(experiment.attacks) * len(experiment.conditions.seeds)
        yield (
            experiment.dataset.label,
            f"not downloaded yet, so its {count} cells are unchecked and not counted",
        )
    work = _spelled(total) or "nothing planned"
    yield "total", f"{len(plan.cells)} cells, {len(waiting)} jobs to run; {work}"


def _count_cells(
    cells: list[PlannedCell], waiting: set[str], sizes: Sizes, registry: Registry
) -> Counter[str]:
    jobs = [job for cell in cells for job in cell.attack_jobs]
    to_score = [job for job in jobs if job.key in waiting]
    counts = _count_fits((fit for job in jobs_of(cells) for fit in job.fits), waiting, registry)
    counts["to score"] = len(to_score)
    counts["cached"] = len(jobs) - len(to_score)
    counts["n/a"] = sum(not cell.attack_jobs for cell in cells)
    counts["trainings"] += sum(
        registry.create("attack", job.attack).own_trainings()
        for job in to_score
        if not job.fit.reference  # the same networks serve against all the targets of a panel
    )
    counts["queries"] = sum(_queries(job, sizes, registry) for job in to_score)
    return counts


def _count_fits(fits: Iterable[FitJob], waiting: set[str], registry: Registry) -> Counter[str]:
    to_fit = {fit.key: fit for fit in fits if fit.key in waiting}.values()
    trainings = sum(int(registry.create("defense", fit.defense).trainings()) for fit in to_fit)
    return +Counter({"to fit": len(to_fit), "trainings": trainings})


def _queries(job: AttackJob, sizes: Sizes, registry: Registry) -> int:
    attack = registry.create("attack", job.attack)
    records = 2 * min(sizes.candidates, attack.subset or sizes.candidates)
    if "known" in job.needs:
        records += 2 * min(sizes.known, attack.subset or sizes.known)
    if "spare" in job.needs:
        records += sizes.spare
    per_record: int = attack.queries_per_record()
    return int(records * min(per_record, job.budget or per_record))


def _spelled(counts: Counter[str]) -> str:
    """The work is an upper bound, since defenses share networks and an attack may stop early."""
    jobs = ", ".join(f"{counts[kind]:,} {kind}" for kind in _KINDS_OF_JOB if counts[kind])
    work = []
    if counts["trainings"]:
        work.append(counted(counts["trainings"], "training"))
    if counts["queries"]:
        work.append(f"{counts['queries']:,} queries")
    return f"{jobs}; at most {' and '.join(work)}" if work else jobs
