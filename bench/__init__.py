"""MemberBench: does this defense really stop membership inference, and at what cost?

`bench.run` runs a suite, and `bench.audit` attacks a model that you already have. `bench.fit` fits one
defense to arrays, and `bench.load` opens a saved one. `bench.audit_epsilon` tests a claimed ε.
"""

import pkgutil
from typing import Any

import pluggy

from bench._imports import watch_imports
from bench.installation import saying_what_to_install

__version__ = "1.0.0"
__all__ = ["audit", "audit_epsilon", "fit", "hookimpl", "load", "run"]

hookimpl = pluggy.HookimplMarker("memberbench")
"""Marks a function that offers plugins, such as `bench_attacks`."""

watch_imports()  # every plugin imports this package, so none is missed

_ON_FIRST_USE = {
    "audit": "bench.auditing.from_python:audit",
    "audit_epsilon": "bench.auditing.epsilon:audit_epsilon",
    "fit": "bench.fitting:fit",
    "load": "bench.fitted:load",
    "run": "bench.runner:run",
}


def __getattr__(name: str) -> Any:
    """These import torch or pandas, which a plugin's hooks and `bench list` must not wait for."""
    if name not in _ON_FIRST_USE:
        raise AttributeError(f"module 'bench' has no attribute {name!r}")
    with saying_what_to_install(f"bench.{name}"):
        return pkgutil.resolve_name(_ON_FIRST_USE[name])
