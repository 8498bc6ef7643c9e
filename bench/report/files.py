"""Filling a run's folder."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from bench.report import html, latex, markdown, summary
from bench.report.contents import all_tables
from bench.report.layout import Table
from bench.report.plots import image, plots
from bench.results.folder import private, replacing
from bench.results.run import OPTIONAL_FILES, write_csv
from bench.verdicts import Findings, Judged


def write_run(
    findings: Findings, folder: Path, *, pictures: bool = True, also: Callable[[Path], None] | None = None
) -> None:
    with replacing(folder, OPTIONAL_FILES) as draft:
        if also:
            also(draft)
        findings.run.write(draft, html.pictured(findings) if pictures else ())
        _write_report(findings, draft, pictures)


def rewrite_report(findings: Findings, folder: Path, *, pictures: bool = True) -> None:
    with replacing(folder) as draft:
        _write_report(findings, draft, pictures)


def page(findings: Findings) -> str:
    """The report alone, without the plots that only its folder needs."""
    parts = [html.Part(section, all_tables(section), []) for section in findings.sections]
    return html.render(findings, parts, pictures=False)


def _write_report(findings: Findings, folder: Path, pictures: bool) -> None:
    write_csv(findings.verdicts, folder / "verdicts.csv")
    write_csv(findings.groups, folder / "groups.csv")
    write_csv(findings.records, private(folder / "records.csv"))
    (folder / "plots").mkdir()
    parts, for_a_paper, every = [], [], []
    for number, section in enumerate(findings.sections, 1):
        drawn, made = (
            [(plot, image(plot.figure, "png")) for plot in plots(section, number)],
            all_tables(section),
        )
        for plot, png in drawn:
            (folder / "plots" / f"{plot.name}.png").write_bytes(png)
            (folder / "plots" / f"{plot.name}.pdf").write_bytes(image(plot.figure, "pdf"))
        verdicts = replace(summary.verdict_table(section), notes=list(summary.sentences(section)))
        parts.append(html.Part(section, made, drawn))
        every += [verdicts, *made]
        for_a_paper.append(
            (f"{findings.run.about['suite']['name']}-{number}", _for_a_paper(section, verdicts))
        )
    (folder / "tables.md").write_text(markdown.render(every), encoding="utf-8")
    (folder / "tables.tex").write_text(latex.render(every), encoding="utf-8")
    (folder / "table.tex").write_text(latex.floats(for_a_paper), encoding="utf-8")
    private(folder / "report.html").write_text(
        html.render(findings, parts, pictures=pictures), encoding="utf-8"
    )


def _for_a_paper(section: Judged, verdicts: Table) -> Table:
    """Cautions go in the caption, to keep it within a page's width."""
    warned = "".join(
        f". Caution for {name}: {', '.join(verdict.cautions)}"
        for name, verdict in section.verdicts.items()
        if verdict.cautions
    )
    return replace(
        verdicts,
        title=section.run.about["suite"]["title"],
        caption=verdicts.caption + warned,
        columns=[column for column in verdicts.columns if column.heading != "cautions"],
    )
