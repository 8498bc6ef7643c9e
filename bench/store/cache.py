"""Results by key: one checksummed file each, written under a lock and renamed into place."""

import hashlib
import json
import re
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import safetensors.numpy
from filelock import FileLock

from bench.api import State
from bench.store.codec import Restore, decode, encode

FORMAT = 1
_CHECKSUM_BYTES = 32
_KEY = re.compile("[0-9a-f]{64}")


class CacheError(Exception):
    """The cache cannot be written, so the run cannot go on."""


@dataclass(frozen=True)
class Cache:
    """A folder of states, each stored under its key."""

    root: Path

    @property
    def folder(self) -> Path:
        return self.root / f"entries-{FORMAT}"

    def prepare(self) -> None:
        self.root.mkdir(parents=True, exist_ok=True)
        self.folder.mkdir(mode=0o700, exist_ok=True)  # its entries reveal who is a member

    def entries(self) -> list[Path]:
        """The files of all entries, including those of other formats."""
        return [path for path in self.root.glob("entries-*/*") if _KEY.fullmatch(path.name)]

    def clear(self) -> None:
        """Delete every entry. Locks stay, since a run may hold one, and so do the user's own files."""
        for path in [*self.entries(), *self.root.glob("entries-*/*.draft")]:
            path.unlink(missing_ok=True)

    def discard(self, key: str) -> None:
        (self.folder / key).unlink(missing_ok=True)

    def has(self, key: str) -> bool:
        return self._payload(key) is not None

    def checksum(self, key: str) -> str:
        """It tells an entry from another that was once stored under the same key."""
        with (self.folder / key).open("rb") as file:
            return file.read(_CHECKSUM_BYTES).hex()

    def read(self, key: str, restore: Restore = dict) -> State | None:
        """The state under a key, or None if the entry is missing or damaged."""
        payload = self._payload(key)
        if payload is None:
            return None
        arrays = safetensors.numpy.load(payload)
        state: State = decode(json.loads(arrays["tree"].tobytes()), arrays, restore)
        return state

    def fetch(
        self, key: str, compute: Callable[[], State], restore: Restore = dict, *, wait: bool = True
    ) -> State:
        """Read an entry, computing and storing it first if it is missing.

        If another process is computing it, wait for that; without `wait`, raise `filelock.Timeout`.
        """
        state = self.read(key, restore)
        if state is not None:
            return state
        lock = FileLock(self.folder / f"{key}.lock", blocking=wait)
        try:
            lock.acquire()
        except TimeoutError:
            raise
        except OSError as error:
            raise self._unwritable(error) from error
        try:
            if not self.has(key):
                self.write(key, compute())
        finally:
            lock.release()
        # Always read back, so that a first run and a cached one see the very same values.
        state = self.read(key, restore)
        if state is None:
            raise CacheError(f"an entry just written to {self.folder} could not be read back")
        return state

    def _payload(self, key: str) -> bytes | None:
        try:
            stored = (self.folder / key).read_bytes()
        except FileNotFoundError:
            return None
        payload = stored[_CHECKSUM_BYTES:]
        return payload if stored[:_CHECKSUM_BYTES] == _checksum(key, payload) else None

    def write(self, key: str, state: State) -> None:
        tree, arrays = encode(state)
        arrays["tree"] = np.frombuffer(json.dumps(tree).encode(), np.uint8)
        payload = safetensors.numpy.save(arrays)
        draft = self.folder / f"{key}.{uuid.uuid4().hex}.draft"  # a lock may not hold across machines
        try:
            draft.write_bytes(_checksum(key, payload) + payload)
            draft.replace(self.folder / key)
        except OSError as error:
            raise self._unwritable(error) from error
        finally:
            draft.unlink(missing_ok=True)

    def _unwritable(self, error: OSError) -> CacheError:
        return CacheError(f"cannot write to the cache {self.root}: {error.strerror}")


def _checksum(key: str, payload: bytes) -> bytes:
    checksum = hashlib.sha256(key.encode())
    checksum.update(payload)
    return checksum.digest()
