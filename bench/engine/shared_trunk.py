"""One trunk for all of a process's jobs, with its output for a split's rows kept in the cache."""

from dataclasses import dataclass

from filelock import Timeout

from bench.api import Array, Model
from bench.records import Records
from bench.seeds import digest
from bench.store.cache import Cache
from bench.store.identity import identity
from bench.store.sources import source_digest
from bench.training import trunk as trunks
from bench.training.hardware import Hardware

_ROWS_IN_AN_ENTRY = 256


@dataclass(eq=False)
class SharedTrunk:
    """It holds the last trunk used, so that memory stays bounded however many models a suite has."""

    cache: Cache
    hardware: Hardware
    _name: str = ""
    _trunk: trunks.Trunk | None = None
    _offered: Records | None = None

    def lend(self, model: Model, records: Records) -> None:
        if type(model).trunk is Model.trunk:
            return
        device = self.hardware.device
        code = [source_digest(trunks.__name__), identity(model)]
        name = digest(code, records.spec.shape, records.spec.classes, self.hardware.device_type)
        if self._trunk is not None and name == self._name:
            trunks.lend(self._trunk, model, records.spec, device)
        else:
            self._trunk = trunks.trunk_of(model, records.spec, device)
            self._name = name
            self._offered = None
        if self._trunk is not None and self._offered is not records:
            starts = range(0, len(records.x), _ROWS_IN_AN_ENTRY)
            parts = [records.x[start : start + _ROWS_IN_AN_ENTRY] for start in starts]
            self._trunk.offer([(x, _Entry(self.cache, name, self._trunk, x)) for x in parts])
            self._offered = records


@dataclass(eq=False)
class _Entry:
    """Fetches the trunk's output for some rows. If another worker is busy with them, it first gives None."""

    cache: Cache
    name: str
    trunk: trunks.Trunk
    x: Array
    _was_busy: bool = False

    def __call__(self) -> tuple[Array, Array] | None:
        key = digest("features", self.name, self.x)
        try:
            entry = self.cache.fetch(key, lambda: {"output": self.trunk.compute(self.x)}, wait=self._was_busy)
        except Timeout:
            self._was_busy = True
            return None
        return self.x, entry["output"]
