"""Run in an environment that has only the light distribution: it must be small, and run the README."""

import re
import subprocess
import sys
import sysconfig
from importlib.util import find_spec
from pathlib import Path

import bench

MOST_MEGABYTES = 700
README = Path(__file__).parents[1] / "README.md"


def command(*arguments: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        [Path(sys.executable).with_name("bench"), *arguments], capture_output=True, text=True
    )


def main() -> None:
    assert find_spec("torch") is None, "this environment has torch"
    site = Path(sysconfig.get_path("purelib"))
    assert Path(bench.__file__).is_relative_to(site), "bench is not the installed one"
    megabytes = sum(path.lstat().st_blocks * 512 for path in site.rglob("*")) / 1e6
    assert megabytes < MOST_MEGABYTES, f"the light install takes {megabytes:.0f} MB"

    (example,) = re.findall(r"```python\n(.*?)```", README.read_text(encoding="utf-8"), re.DOTALL)
    names: dict = {}
    exec(example, names)
    assert names["audit"].verdict == "leaks"
    names["repair"].audit.assert_within("5%")
    names["repair"].save("repaired")
    assert command("report", "repaired", "--max-tpr", "5%").returncode == 0

    lines = [f"{row % 2},{row / 1000 + (0 if row % 2 else 0.5)}" for row in range(1, 1000)]
    Path("answers.csv").write_text("\n".join(["member,loss", *lines]), encoding="utf-8")
    assert command("audit", "answers.csv", "--max-tpr", "5%").returncode == 3

    for arguments in (["run", "first-look"], ["plan", "rq3"], ["check", "threshold"], ["list", "mlp"]):
        refused = command(*arguments)
        assert refused.returncode == 2 and "pip install" in refused.stderr, refused.stderr
    print(f"The light install takes {megabytes:.0f} MB.")


if __name__ == "__main__":
    main()
