"""Each guide works as it is written, with its trainings cut short and nothing installed or fetched."""

import re
import runpy
import shlex
import subprocess
import sys
from collections import Counter
from pathlib import Path
from pydoc_data.topics import topics

import pandas as pd
import pytest

import language_models
from helpers import ROOT

BRIEFLY = ["training.epochs=2", "split.train=300", "settings.dp-sgd={accountant: rdp, training: {epochs: 1}}"]
_BLOCK = re.compile(r'```(\w+)(?: title="(.*?)")?\n(.*?)```', re.DOTALL)


@pytest.fixture
def follow(cli, install):
    def run_line(line, brief):
        program, *arguments = shlex.split(line)
        if program == "bench":
            changes = [word for each in brief for word in ("--set", each)] if arguments[0] == "run" else []
            finished = cli(*arguments, *changes)
            assert finished.status == 0, finished.stdout + finished.stderr
        elif program == "python":
            runpy.run_path(arguments[0])
        elif program == "pytest":
            subprocess.run([sys.executable, "-m", "pytest", "-q", *arguments], check=True)
        elif arguments[:2] == ["install", "-e"]:
            (module,) = Path(arguments[2]).glob("memberbench_*.py")
            install(module.stem, module.read_text(encoding="utf-8"))
        else:
            assert line == "pip install pytest"

    def follow_the_guide(name, replacements=(), brief=BRIEFLY):
        """Gives the names that its blocks of Python define."""
        text = (ROOT / f"docs/guides/{name}.md").read_text(encoding="utf-8")
        for old, new in replacements:
            assert old in text
            text = text.replace(old, new)
        names = {}
        for language, title, block in _BLOCK.findall(text):
            if title:
                Path(title).write_text(block, encoding="utf-8")
            elif language == "python":
                exec(block, names)
            elif language == "sh":
                for line in block.splitlines():
                    run_line(line, brief)
        return names

    return follow_the_guide


def test_a_first_comparison(follow):
    follow("first-comparison")
    assert list(pd.read_csv("first/results.csv").status) == ["ok"] * 6


def test_a_new_attack(follow):
    follow("new-attack")
    results = pd.read_csv("runs/attacks-quick/results.csv")
    assert list(results.status[results.attack == "margin"]) == ["ok", "ok"]


def test_a_defense_for_a_paper(follow):
    follow("defense-for-a-paper", brief=[*BRIEFLY, "panel=4"])
    assert set(pd.read_csv("paper/ranking.csv").defense) == {"smoothed", "stop-early", "subsample"}
    assert "smoothed" in Path("paper/table.tex").read_text(encoding="utf-8")


def test_audit_and_repair(follow):
    names = follow("audit-and-repair")
    assert names["audit"].gate("5%") == 3
    assert names["repair"].audit.gate("5%") == 0
    assert names["mended"].get_params() == names["repair"].model.get_params()


def test_a_gate_in_ci(follow):
    follow("gate-in-ci")
    assert 'class="answer met"' in Path("privacy/report.html").read_text(encoding="utf-8")


def test_a_language_model(follow):
    """A tiny model stands in for distilgpt2, and knows the commonest words of the texts."""
    counts = Counter(" ".join(topics.values()).split())
    words = [word for word, _ in counts.most_common(100) if word != "user"]
    language_models.base().save_pretrained("base")
    language_models.tokenizer(words=words).save_pretrained("base")
    follow("language-model", [("distilbert/distilgpt2", "base")])
    results = pd.read_csv("runs/audit-my-model/results.csv").set_index("attack")
    assert results.status["token-excess"] == "ok"
