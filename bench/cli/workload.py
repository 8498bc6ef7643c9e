"""What `bench plan` prints."""

from collections import Counter
from collections.abc import Iterator

from bench.engine.jobs import Audit, Fit
from bench.engine.plan import pending
from bench.engine.planner import Cell, Plan
from bench.engine.worker import Worker
from bench.report.notes import reading

_COUNTED = ("to fit", "to score", "cached", "n/a")


def describe_plan(plan: Plan, worker: Worker) -> Iterator[tuple[str, str]]:
    waiting, total = (
        {job.key for job in pending([*plan.results(), *plan.trials.values()], worker)},
        Counter[str](),
    )
    counted: set[str] = set()  # a fit that two rows share belongs to the first
    for dataset, data in plan.data.items():
        sizes = ", ".join(f"{name} {size:,}" for name, size in data["sizes"].items())
        yield dataset, f"profile {plan.suite.profile}, {data['classes']:,} classes: {sizes}"
        yield from (("", f"{names}: {kind}") for kind, names in reading(data).items())
        cells = [cell for cell in plan.cells if cell.dataset == dataset]
        for defense in dict.fromkeys(cell.defense for cell in cells):
            own = [cell for cell in cells if cell.defense == defense]
            counts = _count(own, waiting - counted, data["sizes"], worker)
            counted |= {fit.key for cell in own if cell.audit for fit in cell.audit.fits}
            total += counts
            yield f"  {defense}", _spelled(counts)
    if fits := {job.fit.key: job.fit for job in plan.trials.values() if job.fit.key in waiting - counted}:
        total += (
            counts := Counter(
                {"to fit": len(fits), "trainings": sum(_trainings(fit, worker) for fit in fits.values())}
            )
        )
        yield "tune", f"the other values: {_spelled(counts)}"
    for experiment in plan.absent:
        count = len(experiment.defenses) * len(experiment.attacks) * len(experiment.conditions.seeds)
        yield (
            experiment.dataset.label,
            f"not downloaded yet, so its {count} cells are unchecked and not counted",
        )
    yield (
        "total",
        f"{len(plan.cells)} cells, {len(waiting)} jobs to run; {_spelled(total) or 'nothing planned'}",
    )


def _count(cells: list[Cell], waiting: set[str], sizes: dict[str, int], worker: Worker) -> Counter[str]:
    audits = [cell.audit for cell in cells if cell.audit]
    to_score = [audit for audit in audits if audit.key in waiting]
    fits = {fit.key: fit for audit in audits for fit in audit.fits if fit.key in waiting}
    return Counter(
        {
            "to fit": len(fits),
            "to score": len(to_score),
            "cached": len(audits) - len(to_score),
            "n/a": len(cells) - len(audits),
            "trainings": sum(_trainings(fit, worker) for fit in fits.values())
            + sum(worker.registry.create("attack", audit.attack).own_trainings() for audit in to_score),
            "queries": sum(_queries(audit, sizes, worker) for audit in to_score),
        }
    )


def _trainings(fit: Fit, worker: Worker) -> int:
    return int(worker.registry.create("defense", fit.defense).trainings())


def _queries(audit: Audit, sizes: dict[str, int], worker: Worker) -> int:
    attack = worker.registry.create("attack", audit.attack)
    parts = ["candidates", *["known"] * ("known" in audit.needs)]
    records = sum(2 * min(sizes[part], attack.subset or sizes[part]) for part in parts)
    records += sizes["spare"] * ("spare" in audit.needs)
    each: int = attack.queries_per_record()
    return records * min(each, audit.budget or each)


def _spelled(counts: Counter[str]) -> str:
    """Upper bounds: defenses share networks, and an attack may stop early."""
    jobs = ", ".join(f"{counts[what]:,} {what}" for what in _COUNTED if counts[what])
    units = {"trainings": "training" + "s" * (counts["trainings"] > 1), "queries": "queries"}
    work = " and ".join(f"{counts[what]:,} {unit}" for what, unit in units.items() if counts[what])
    return f"{jobs}; at most {work}" if work else jobs
