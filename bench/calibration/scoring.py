"""From the signals of a target and its references to membership scores."""

import threading

import numpy as np
from cachetools import LRUCache, cached

from bench.api import Array
from bench.calibration.features import SignalBank
from bench.calibration.membership import round_size
from bench.calibration.stacking import Stacker
from bench.seeds import digest

_MOST_MOCK_TARGETS = 8
_MOST_TRAINING_ROWS = 100_000
_STACKERS_REMEMBERED = 64  # more than a panel has rounds


def calibrate(signals: Array, members: Array, y: Array, log_probs: Array | None = None) -> Array:
    """See `bench.api.calibrate`."""
    signals = np.atleast_3d(np.asarray(signals, dtype=np.float64))
    members = np.asarray(members, dtype=bool)
    _check_shapes(signals, members, len(y))
    bank = SignalBank(signals, members, y, log_probs)
    target = bank.features_of_target()
    if round_size(members) == len(members):  # no reference can play the target, so none can be learned from
        return np.asarray(target.scores[:, 0])
    return _stacker_of(bank, target.scores.shape[1]).log_odds(target.all)


def _all_but_the_target(bank: SignalBank, score_columns: int) -> str:
    return digest(bank.signals[1:], bank.members, np.asarray(bank.y), bank.log_probs, score_columns)


# In a panel, the targets of one round have the same references.
@cached(LRUCache(_STACKERS_REMEMBERED), key=_all_but_the_target, lock=threading.Lock())
def _stacker_of(bank: SignalBank, score_columns: int) -> Stacker:
    affordable_pairs = max(1, _MOST_TRAINING_ROWS // (2 * len(bank.y)))
    mock_targets = min(len(bank.members), _MOST_MOCK_TARGETS, 2 * affordable_pairs)
    features = np.array([bank.features_of_reference(index).all for index in range(mock_targets)])
    return Stacker.fit(features, bank.members[:mock_targets], score_columns)


def _check_shapes(signals: Array, members: Array, records: int) -> None:
    references = len(signals) - 1
    fits = members.shape == (references, records) and signals.shape[1] == records
    if not fits or not np.isfinite(signals).all():
        raise ValueError("signals must be finite, with a row for the target and then one for each reference")
    if not (members.any(axis=0) & ~members.all(axis=0)).any():
        raise ValueError("some record must be a member of one reference, and not of another")
