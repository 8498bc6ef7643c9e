"""Running a plugin's contract, and saying what to change."""

import tempfile
from dataclasses import dataclass
from pathlib import Path

from bench.api import InputError, NotApplicable, Plugin
from bench.protocol.target import ContractError
from bench.registry import kind_of
from bench.registry.blame import blamed_line
from bench.store.cache import Cache
from bench.store.folders import data_folder
from bench.testing.contracts import CONTRACTS, NoSuchRule, Trial


@dataclass(frozen=True)
class Finding:
    """How a plugin fared under one rule."""

    rule: str
    """What the plugin must do."""
    status: str
    """`ok`, `n/a` or `failed`."""
    advice: str = ""
    """What to change, or why the rule did not apply."""


def check(plugin: Plugin, *, data_dir: Path | None = None) -> list[Finding]:
    """Hold a plugin to the rules of its kind, on small made-up data.

    Parameters
    ----------
    plugin
        With its parameters, such as `Margin(power=2)`.
    data_dir
        Where a dataset's files are, if not in the usual folder.

    Returns
    -------
    list[Finding]
        One for each rule. If the first fails, the rest are not tested.
    """
    if not isinstance(plugin, Plugin):
        raise InputError(f"expected a plugin with its parameters, such as MyAttack(), not {plugin!r}")
    findings: list[Finding] = []
    with tempfile.TemporaryDirectory() as folder:
        cache = Cache(Path(folder))
        cache.prepare()
        trial = Trial(plugin, cache, data_folder(data_dir))
        for rule, holds in CONTRACTS[kind_of(plugin)].items():
            if findings and findings[0].status != "ok":
                break
            try:
                findings.append(Finding(rule, "ok", holds(trial) or ""))
            except NoSuchRule:
                continue
            except NotApplicable as reason:
                findings.append(Finding(rule, "n/a", str(reason)))
            except (ContractError, InputError) as error:
                findings.append(Finding(rule, "failed", str(error)))
            except (Exception, SystemExit) as error:
                file, line = blamed_line(error)
                advice = f"mend {file}:{line}, which raised {type(error).__name__}: {error}"
                findings.append(Finding(rule, "failed", advice))
    return findings


def assert_contract(plugin: Plugin, *, data_dir: Path | None = None) -> None:
    """Raise `AssertionError` if a plugin breaks a rule, or declines to run at all.

    Parameters
    ----------
    plugin, data_dir
        As for `check`.

    Examples
    --------
    ```py
    def test_margin():
        bench.testing.assert_contract(Margin())
    ```
    """
    findings = check(plugin, data_dir=data_dir)
    if broken := [each for each in findings if each.status == "failed" or findings[0].status != "ok"]:
        raise AssertionError("\n".join(f"{each.rule}: {each.advice}" for each in broken))
