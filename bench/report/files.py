"""Filling a run's folder."""

from pathlib import Path

from bench.report import html, latex, markdown
from bench.report.contents import all_tables
from bench.report.plots import plots
from bench.results.run import Run, replacing


def write_run(run: Run, folder: Path) -> None:
    with replacing(folder) as draft:
        run.write(draft)
        _write_report(run, draft)


def rewrite_report(run: Run, folder: Path) -> None:
    with replacing(folder) as draft:
        _write_report(run, draft)


def _write_report(run: Run, folder: Path) -> None:
    made, drawn = all_tables(run), [(plot, plot.image("png")) for plot in plots(run)]
    (folder / "tables.md").write_text(markdown.render(made), encoding="utf-8")
    (folder / "tables.tex").write_text(latex.render(made), encoding="utf-8")
    (folder / "report.html").write_text(html.render(run.about, made, drawn), encoding="utf-8")
    (folder / "plots").mkdir()
    for plot, png in drawn:
        (folder / "plots" / f"{plot.name}.png").write_bytes(png)
        (folder / "plots" / f"{plot.name}.pdf").write_bytes(plot.image("pdf"))
