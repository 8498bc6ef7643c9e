"""Filling a run's folder."""

from dataclasses import replace
from html import escape
from pathlib import Path

from bench.report import html, latex, markdown, rankings, records, releases
from bench.report.contents import all_tables
from bench.report.drawn import drawn_plots
from bench.report.presentation import presentation_of
from bench.report.verdict_table import side_by_side, table_for_a_paper, verdict_table
from bench.results.folder import FILES_OF_AN_OLDER_AUDIT, RANKING_FILE, make_private, private, replacing
from bench.results.run import OPTIONAL_FILES, has_unsafe_results
from bench.results.spreadsheets import write_csv
from bench.verdicts import JudgedRun, frames
from bench.verdicts.gate import Limit


def write_run(
    judged: JudgedRun,
    folder: Path,
    *,
    limit: Limit | None = None,
    pictures: bool = True,
) -> None:
    """Every file of a run."""
    manifest = judged.run.manifest
    if limit:
        manifest = manifest.model_copy(update={"limit": limit.as_stored()})
    with replacing(folder, [*OPTIONAL_FILES, RANKING_FILE]) as draft:
        run = replace(judged.run, results=frames.results_frame(judged), manifest=manifest)
        run.write(draft, records.pictured(judged) if pictures else ())
        _write_report(judged, draft, limit, pictures)


def rewrite_report(
    judged: JudgedRun, folder: Path, *, limit: Limit | None = None, pictures: bool = True
) -> None:
    """Only the files that follow from the measurements, unless those are unsafe to share."""
    # An older release, or a copy through git or an archive, may have left these open to everyone.
    for name in (*OPTIONAL_FILES, *(FILES_OF_AN_OLDER_AUDIT if judged.with_purpose("audit") else ())):
        make_private(folder / name)
    if has_unsafe_results(folder):
        write_run(judged, folder, limit=limit, pictures=pictures)
        return
    with replacing(folder) as draft:
        _write_report(judged, draft, limit, pictures)


def page_in_a_frame(judged: JudgedRun, limit: Limit | None = None) -> str:
    """The report for a notebook, without the plots that only its folder needs."""
    parts = [
        html.Part(dataset, all_tables(dataset), drawn_plots(dataset, number, for_a_folder=False))
        for number, dataset in enumerate(judged.datasets, 1)
    ]
    page = html.render(judged, parts, limit, in_a_folder=False)
    return f'<iframe srcdoc="{escape(page)}" style="width: 100%; height: 50rem; border: 0"></iframe>'


def _write_report(judged: JudgedRun, folder: Path, limit: Limit | None, pictures: bool) -> None:
    write_csv(frames.verdicts_frame(judged), folder / "verdicts.csv")
    write_csv(frames.groups_frame(judged), folder / "groups.csv")
    write_csv(frames.records_frame(judged), private(folder / "records.csv"))

    (folder / "plots").mkdir()
    parts = {}
    for number, dataset in enumerate(judged.datasets, 1):
        drawn = drawn_plots(dataset, number, for_a_folder=True)
        for plot in drawn:
            (folder / "plots" / f"{plot.name}.png").write_bytes(plot.png)
            (folder / "plots" / f"{plot.name}.pdf").write_bytes(plot.pdf or b"")
        parts[dataset.name] = html.Part(dataset, all_tables(dataset), drawn)

    limit = limit or Limit.from_stored(judged.run.manifest.limit)
    name = judged.run.manifest.suite.name
    ranked = rankings.tables(judged)
    if ranked:
        write_csv(frames.ranking_frame(judged), folder / RANKING_FILE)
    every_table = [*ranked, *releases.tables(judged)]
    for_a_paper = {f"{name}-ranking-{number}": table for number, table in enumerate(ranked, 1)}
    for number, datasets in enumerate(side_by_side(judged), 1):
        summary = [sentence for dataset in datasets for sentence in presentation_of(dataset).summary()]
        verdicts = replace(verdict_table(datasets, limit), notes=summary)
        every_table += [verdicts, *(table for dataset in datasets for table in parts[dataset.name].tables)]
        for_a_paper[f"{name}-{number}"] = table_for_a_paper(datasets)
    (folder / "tables.md").write_text(markdown.render(every_table), encoding="utf-8")
    (folder / "tables.tex").write_text(latex.render(every_table), encoding="utf-8")
    (folder / "table.tex").write_text(latex.floats(for_a_paper), encoding="utf-8")
    report = html.render(judged, list(parts.values()), limit, in_a_folder=True)
    (folder / "report.html").write_text(report, encoding="utf-8")
    private(folder / "records.html").write_text(records.render(judged, pictures=pictures), encoding="utf-8")
