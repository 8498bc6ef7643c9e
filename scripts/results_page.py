"""Write the results pages, and the README's table, from the runs in docs/results. `--check` only compares."""

import re
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd
import yaml

import claims
import leaderboard
from bench.report import details, markdown, notes, tables, wording
from bench.results.run import Run
from bench.verdicts import JudgedDataset

ROOT = Path(__file__).parents[1]
RESULTS = ROOT / "docs/results"
_TABLES = {
    "comparison": tables.comparison,
    "oracles": details.oracle_accuracy,
    "low-rates": details.low_rates,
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


def pages() -> dict[Path, str]:
    manifest: dict[str, Any] = yaml.safe_load((RESULTS / "runs.yaml").read_bytes())
    runs = {name: Run.read(RESULTS / name) for name in manifest["runs"]}
    if failed := [name for name, run in runs.items() if run.failed]:
        raise SystemExit(f"these runs have failed cells: {', '.join(failed)}")
    found = leaderboard.tracks(RESULTS / "leaderboard")
    tracks = {name: found[name] for name in manifest["tracks"] if name in found}
    datasets = {name: list(JudgedDataset.all_of(run)) for name, run in runs.items()}
    datasets |= {name: [track.dataset] for name, track in tracks.items()}

    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    templates.globals |= {"claims": claims, "leaderboard": leaderboard, "notes": notes, "wording": wording}
    templates.globals |= {
        "manifest": manifest,
        "tracks": tracks,
        "datasets": datasets,
        "tables_of": tables_of,
    }

    def render(template: str, **values: Any) -> str:
        return templates.get_template(f"{template}.md.jinja").render(values)

    readme = _HEADLINE.sub(lambda _: render("headline"), (ROOT / "README.md").read_text(encoding="utf-8"))
    return {
        ROOT / "README.md": readme,
        RESULTS / "README.md": render("results_page"),
        RESULTS / "claims.md": render("claims_page"),
        RESULTS / "language-models.md": render(
            "language_page", **language_figures(manifest["language_models"])
        ),
        **{RESULTS / f"leaderboard/{name}.md": render("track_page", name=name) for name in tracks},
        **{
            RESULTS / name / "README.md": render("run_page", name=name, run_manifest=runs[name].manifest)
            for name in runs
        },
    }


if __name__ == "__main__":
    for path, text in pages().items():
        if "--check" not in sys.argv:
            path.write_text(text, encoding="utf-8")
        elif not path.exists() or path.read_text(encoding="utf-8") != text:
            raise SystemExit(f"{path} is out of date; run python scripts/results_page.py")
