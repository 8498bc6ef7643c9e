"""The hooks. All but the last map names to plugin classes, or to lazy "module:Class" strings."""

from collections.abc import Mapping, Sequence
from typing import Any

import pluggy

from bench import hookimpl

PROJECT = hookimpl.project_name
hookspec = pluggy.HookspecMarker(PROJECT)

Offered = Mapping[str, type | str] | None


@hookspec
def bench_datasets() -> Offered:
    """Subclasses of `bench.api.Dataset`."""


@hookspec
def bench_models() -> Offered:
    """Subclasses of `bench.api.Model`."""


@hookspec
def bench_oracles() -> Offered:
    """Subclasses of `bench.api.Oracle`."""


@hookspec
def bench_defenses() -> Offered:
    """Subclasses of `bench.api.Defense`."""


@hookspec
def bench_attacks() -> Offered:
    """Subclasses of `bench.api.Attack`."""


@hookspec
def bench_ladders() -> Mapping[str, Sequence[Mapping[str, Any]]] | None:
    """For a class such as "xgboost.XGBClassifier", the settings that a repair tries, the mildest first."""
