"""Which commit of MemberBench is running."""

import json
import shutil
import subprocess
from importlib import metadata
from pathlib import Path

from bench.installation import DISTRIBUTIONS

_ROOT = Path(__file__).parents[2]
_DIGITS = 10


def revision(root: Path = _ROOT) -> str | None:
    """Of a checkout, with `+changes` if its code is not as committed, or of `pip install git+URL`."""
    if (root / ".git").exists() and shutil.which("git"):
        commit = _git(root, "rev-parse", "--verify", "HEAD")[:_DIGITS]
        changed = _git(root, "--no-optional-locks", "status", "--porcelain", "bench", "plugins", "suites")
        if not commit:
            return None
        return f"{commit}+changes" if changed else commit
    for installed in metadata.distributions(path=[str(root)]):
        origin = json.loads(installed.read_text("direct_url.json") or "{}")
        if (source := origin.get("vcs_info")) and installed.name in DISTRIBUTIONS:
            return str(source["commit_id"])[:_DIGITS]
    return None


def _git(root: Path, *arguments: str) -> str:
    return subprocess.run(["git", "-C", root, *arguments], capture_output=True, text=True).stdout.strip()
