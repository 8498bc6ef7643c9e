"""The manual's examples work as they are written."""

import re
from pathlib import Path

from bench.suite import load_suite

ROOT = Path(__file__).parents[1]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL)


def test_the_example_suites_load(registry):
    examples = blocks("docs/suites.md", "yaml")
    assert examples
    for text in examples:
        Path("example.yaml").write_text(text)
        assert load_suite("example.yaml", registry).experiments[0].defenses


def test_the_example_plugins_run(run, install):
    hook = '@hookimpl\ndef bench_defenses():\n    return {"softened": Softened}\n'
    install("examples", "\n".join([*blocks("docs/plugins.md", "python"), hook]))
    finished = run("defenses: [none, softened]\nattacks: [margin]")
    assert list(finished.results.status) == ["ok", "ok"]
    assert finished.about["networks_trained"] == 1
