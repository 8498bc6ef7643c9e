"""Write the results page, and the README's table, from the runs in docs/results. `--check` only compares."""

import re
import sys
from pathlib import Path
from typing import Any

import claims
import jinja2
import yaml

from bench import metrics
from bench.report import details, markdown, notes, tables
from bench.results.run import Run
from bench.verdicts import Judged

ROOT = Path(__file__).parents[1]
RESULTS = ROOT / "docs/results"
_TABLES = {
    "comparison": tables.comparison,
    "oracles": tables.oracles,
    "changed-queries": tables.changed_queries,
    "low-rates": details.low_rates,
}
_HEADLINE = re.compile(r"(?<=<!-- headline -->\n).*?(?=<!-- /headline -->)", re.DOTALL)


def pages() -> dict[Path, str]:
    manifest: dict[str, Any] = yaml.safe_load((RESULTS / "runs.yaml").read_bytes())
    runs = {name: Run.read(RESULTS / name) for name in manifest["runs"]}
    if failed := [name for name, run in runs.items() if run.failed]:
        raise SystemExit(f"these runs have failed cells: {', '.join(failed)}")

    def sections_of(name: str) -> list[Judged]:
        return list(Judged.all_of(runs[name])) if name in runs else []

    def tables_of(name: str) -> str:
        wanted = [_TABLES[kind] for kind in manifest["runs"][name]["tables"]]
        made = (table for section in sections_of(name) for make in wanted for table in make(section))
        return markdown.render(made, heading_level=3)

    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    templates.globals |= {
        "claims": claims,
        "notes": notes,
        "metrics": metrics,
        "sections_of": sections_of,
        "tables_of": tables_of,
    }
    page = templates.get_template("results_page.md.jinja").render(manifest, finished=runs)
    headline = templates.get_template("headline.md.jinja").render()
    readme = _HEADLINE.sub(lambda _: headline, (ROOT / "README.md").read_text(encoding="utf-8"))
    return {RESULTS / "README.md": page, ROOT / "README.md": readme}


if __name__ == "__main__":
    for path, text in pages().items():
        if "--check" not in sys.argv:
            path.write_text(text, encoding="utf-8")
        elif path.read_text(encoding="utf-8") != text:
            raise SystemExit(f"{path} is out of date; run python scripts/results_page.py")
