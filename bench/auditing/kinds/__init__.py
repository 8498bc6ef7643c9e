"""The kinds of model that can be audited. Each is a folder here, and `kind_of_model` alone tells them apart.

To add one, make a folder whose `__init__` sets `KIND` to a subclass of `Kind`. If the model is a Python
object that answers queries, subclass `LiveModel`, and override only what is particular to it. Every audit
imports every `__init__`, so none may import torch or another slow library. The command gives a model only as
a file of answers or as a language model's folder, so another kind of file also needs `cli/auditing.py`.
"""

import importlib
import pkgutil
from abc import ABC, abstractmethod
from functools import cache
from typing import Any, ClassVar, TypeVar, cast

from bench.auditing.audited import AuditedModel
from bench.auditing.request import AuditRequest


class Kind(ABC):
    order: ClassVar[int]
    """Kinds are asked in this order, and the first that recognises a model gets it.

    The narrower come first: a language model before any other torch module, and a plain function last.
    """

    @classmethod
    @abstractmethod
    def recognises(cls, model: Any) -> bool: ...

    @classmethod
    @abstractmethod
    def open(cls, request: AuditRequest) -> AuditedModel: ...


K = TypeVar("K", bound=type[Kind])


def kind_of_model(model: Any, among: K) -> K:
    """The model's kind, of those that are subclasses of `among`. The last kind recognises anything."""
    return cast(K, next(kind for kind in _kinds() if issubclass(kind, among) and kind.recognises(model)))


@cache
def _kinds() -> list[type[Kind]]:
    folders = pkgutil.iter_modules(__path__, f"{__name__}.")
    return sorted((importlib.import_module(each.name).KIND for each in folders), key=lambda kind: kind.order)
