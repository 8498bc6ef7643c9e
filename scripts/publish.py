"""Copy a run's figures into docs/results, without its scores and its log: publish.py RUN DESTINATION."""

import sys
from dataclasses import replace
from pathlib import Path

from bench.results.run import Run, no_risks, no_rows, no_scores
from bench.verdicts import JudgedRun
from bench.verdicts.frames import results_frame


def publish(source: Path, destination: Path) -> None:
    run = Run.read(source)
    revision = run.manifest.revision
    if run.failed or run.manifest.merged or revision is None or revision.endswith("+changes"):
        raise SystemExit(f"{source} must be one run with no failed cell, from a clean checkout")
    destination.mkdir(parents=True, exist_ok=True)
    replace(
        run,
        results=results_frame(JudgedRun(run)),
        manifest=run.manifest.model_copy(update={"jobs": []}),
        scores=no_scores(),
        rows=no_rows(),
        risks=no_risks(),
    ).write(destination)


if __name__ == "__main__":
    publish(Path(sys.argv[1]), Path(sys.argv[2]))
