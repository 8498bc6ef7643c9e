"""Write the results pages, and the README's table, from the runs in docs/results. `--check` only compares."""

import re
import sys
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd
import yaml

import leaderboard
from bench.report import details, markdown, plots, tables, wording
from bench.results.dataset import mean_of
from bench.results.run import Run
from bench.verdicts import JudgedDataset, JudgedRun
from bench.verdicts.evidence import highest_auc

ROOT = Path(__file__).parents[1]
RESULTS = ROOT / "docs/results"
_TABLES = {
    "comparison": tables.comparison,
    "oracles": details.oracle_accuracy,
    "changed-queries": details.changed_queries,
}
_HEADLINE = re.compile(r"(?<=<!-- headline -->\n).*?(?=<!-- /headline -->)", re.DOTALL)


def tables_of(datasets: Iterable[JudgedDataset], kinds: list[str]) -> str:
    return markdown.render(
        table for dataset in datasets for kind in kinds for table in _TABLES[kind](dataset)
    )


@dataclass(frozen=True, eq=False)
class LanguageAudit:
    verdict: str
    top_auc: float
    figures: pd.DataFrame
    """The rows of its results, by attack."""

    @classmethod
    def read(cls, name: str) -> "LanguageAudit":
        folder = RESULTS / "language-models" / name
        verdict = pd.read_csv(folder / "verdicts.csv").iloc[0]
        return cls(verdict["verdict"], verdict["auc"], Run.read(folder).results.set_index("attack"))


def language_figures(names: Iterable[str]) -> dict[str, Any]:
    audits = {name: LanguageAudit.read(name) for name in names}
    mean_aucs = pd.concat([audit.figures["auc"] for audit in audits.values()], axis=1).dropna().mean(axis=1)
    return {
        "language": audits,
        "language_aucs": mean_aucs.sort_values(ascending=False),
        "control": LanguageAudit.read("control"),
    }


def manifest() -> dict[str, Any]:
    listed: dict[str, Any] = yaml.safe_load((RESULTS / "runs.yaml").read_bytes())
    return listed


def published_tracks() -> dict[str, leaderboard.Track]:
    return {name: leaderboard.Track.read(RESULTS / "leaderboard" / name) for name in manifest()["tracks"]}


def datasets_of_the_papers_runs() -> dict[str, JudgedDataset]:
    """Each of those runs has one."""
    return {name: JudgedRun(Run.read(RESULTS / name)).datasets[0] for name in manifest()["runs"]}


def mean(dataset: JudgedDataset, defense: str, column: str, attack: str | None = None) -> float:
    return mean_of(dataset.cells(defense, attack), column)


def pages() -> dict[Path, str]:
    tracks = published_tracks()
    datasets = datasets_of_the_papers_runs()
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    templates.globals |= {"manifest": manifest(), "tracks": tracks, "datasets": datasets}
    templates.globals |= {
        "leaderboard": leaderboard,
        "wording": wording,
        "tables_of": tables_of,
        "mean": mean,
        "highest_auc": highest_auc,
    }
    templates.filters["percent"] = "{:.1%}".format
    templates.filters["auc"] = "{:.3f}".format

    def render(template: str, **values: Any) -> str:
        return templates.get_template(f"{template}.md.jinja").render(values)

    readme = _HEADLINE.sub(lambda _: render("headline"), (ROOT / "README.md").read_text(encoding="utf-8"))
    language = language_figures(manifest()["language_models"])
    return {
        ROOT / "README.md": readme,
        RESULTS / "README.md": render("results_page"),
        RESULTS / "paper.md": render("paper_page"),
        RESULTS / "language-models.md": render("language_page", **language),
        **{RESULTS / "leaderboard" / name / "README.md": render("track_page", name=name) for name in tracks},
        **{RESULTS / name / "README.md": render("run_page", name=name) for name in datasets},
    }


def draw_the_plots() -> None:
    """Their bytes depend on matplotlib's version, so `--check` leaves them out."""
    listed = manifest()
    by_heading = {listed["tracks"][name]["heading"]: track for name, track in published_tracks().items()}
    leaderboard.plot(by_heading).savefig(RESULTS / "leaderboard.png")
    for name, dataset in datasets_of_the_papers_runs().items():
        if wanted := listed["runs"][name].get("plots"):
            experiment = dataset.experiment.model_copy(update={"paper_plots": True})
            for plot in plots.plots(replace(dataset, experiment=experiment), 1):
                if (stem := plot.name.removeprefix("1-")) in wanted:
                    (RESULTS / name / f"{stem}.png").write_bytes(plots.image(plot.figure, "png"))


if __name__ == "__main__":
    if "--check" not in sys.argv:
        draw_the_plots()
    for path, text in pages().items():
        if "--check" not in sys.argv:
            path.write_text(text, encoding="utf-8")
        elif not path.exists() or path.read_text(encoding="utf-8") != text:
            raise SystemExit(f"{path} is out of date; run python scripts/results_page.py")
