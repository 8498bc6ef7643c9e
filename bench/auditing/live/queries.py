"""Sending an attack's queries to a live model."""

import math
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from cachetools import LRUCache

from bench.api import Array, NotApplicable, Rows
from bench.auditing.live.model import LiveModel
from bench.auditing.references import shareable_cause
from bench.cores import core_count, side_by_side
from bench.protocol.target import ContractError
from bench.records import Records, fingerprints_of
from bench.records.containers import taken
from bench.records.records import batches_of, fingerprint_of_all
from bench.seeds import stream
from bench.tables.frames import are_cells

Ask = Callable[[Any, Array], Array]
"""From rows as the model takes them, and the record that each stands for, to an answer for each row."""

_ROWS_ASKED_AGAIN = 256
_MOST_BYTES_REMEMBERED = 32 << 20
_MOST_BYTES_OF_ONE_ANSWER = 1 << 20
_FEWEST_ROWS_FOR_A_THREAD = 4096
COPIES_OF_AN_ANSWER = 8  # that a model may hold as it works one out


def answers_on_records(ask: Ask, model: LiveModel, records: Records) -> Array:
    """The records are asked about in a random order.

    A model whose answers depend on the batch would otherwise treat the members, which come first, unlike
    the others.
    """
    order = stream("asking order").permutation(len(records))
    batches = _batches_to_ask(order, records, records.spec.classes)
    answers = np.concatenate([ask(model.input_of_records(records, batch), batch) for batch in batches])
    return np.asarray(answers[np.argsort(order)])


def _batches_to_ask(positions: Array, records: Records, answer_width: int) -> list[Array]:
    values_a_row = max(math.prod(records.spec.shape), COPIES_OF_AN_ANSWER * answer_width)
    return batches_of(positions, (values_a_row,))


class QueryClient:
    """Asks one model about records and changed rows. It remembers its answers, as far as memory allows."""

    def __init__(self, ask: Ask, model: LiveModel, records: Records, first_answers: Array) -> None:
        self.first_answers = first_answers
        self._ask = ask
        self._model = model
        self._records = records
        self._recent = LRUCache[object, Array](_MOST_BYTES_REMEMBERED, lambda answers: answers.nbytes)
        self._lock = threading.Lock()
        # Most attacks ask about the same records. A model that answers at random must be asked every time.
        some = stream("asked again").permutation(len(records))
        some = batches_of(some[: min(_ROWS_ASKED_AGAIN, len(some) // 2)], records.spec.shape)[0]
        again = ask(model.input_of_records(records, some), some)
        self._repeats = np.allclose(again, first_answers[some], atol=1e-5)
        self.suits_threads = model.trains_alike_in_threads and self._repeats

    def answers(self, queries: Rows, positions: Array | None = None) -> Array:
        """`positions` says which record each query is a copy of, where the answer depends on that."""
        return self.remembered(lambda: self._new_answers(queries, positions), "answers", queries, positions)

    def remembered(self, make: Callable[[], Array], what: str, queries: Rows, also: Array | None) -> Array:
        """Whatever `make` gives from this model's answers to these queries, and from the array `also`.

        Attacks share their views, and each target of a panel sends the same ones to its references.
        """
        if not self._repeats or are_cells(queries):
            return make()
        key = what, fingerprint_of_all(np.asarray(queries)), fingerprint_of_all(also)
        with self._lock:
            made = self._recent.get(key)
        if made is None:
            made = make()
        if made.nbytes > _MOST_BYTES_OF_ONE_ANSWER:
            return made
        with self._lock:
            self._recent[key] = made
        return made.copy()

    def _new_answers(self, queries: Rows, positions: Array | None) -> Array:
        records = self._records
        answers = np.empty((len(queries), *self.first_answers.shape[1:]), self.first_answers.dtype)

        def fill_in(batch: Array) -> None:
            of_records = np.full(len(batch), -1) if positions is None else positions[batch]
            if are_cells(queries):
                answers[batch] = self._of_changed(taken(queries, batch), of_records)
                return
            x = records.spec.as_queries(np.asarray(queries)[batch[0] : batch[-1] + 1])
            if positions is None:
                of_records = records.positions_of(x)
                is_changed = of_records < 0
            else:
                is_changed = fingerprints_of(x) != records.fingerprints[of_records]
            if not is_changed.all():
                answers[batch[~is_changed]] = self._of_records(of_records[~is_changed])
            if is_changed.any():
                answers[batch[is_changed]] = self._of_changed(x[is_changed], of_records[is_changed])

        threads = min(core_count(), len(queries) // _FEWEST_ROWS_FOR_A_THREAD) if self.suits_threads else 1
        width = math.prod(answers.shape[1:])
        shares = np.array_split(np.arange(len(queries)), max(1, threads))
        batches = [batch for share in shares for batch in _batches_to_ask(share, records, width)]
        list(side_by_side(fill_in, batches, in_threads=threads > 1))
        return answers

    def _of_records(self, positions: Array) -> Array:
        if self._repeats:
            return self.first_answers.take(positions, axis=0)
        with _without_its_message():
            return self._ask(self._model.input_of_records(self._records, positions), positions)

    def _of_changed(self, queries: Rows, positions: Array) -> Array:
        rows = self._model.input_of_queries(self._records, queries)
        # An encoder refuses a value that it has not seen, and a model that reads the index misses its type.
        with _without_its_message(refusals=(ValueError, LookupError, TypeError, AttributeError)):
            return self._ask(rows, positions)


@contextmanager
def _without_its_message(refusals: tuple[type[Exception], ...] = ()) -> Iterator[None]:
    """The model's own error is dropped, since the reason and traceback of a result are shared."""
    try:
        yield
    except refusals as error:
        raise NotApplicable(f"the model refuses its changed queries ({shareable_cause(error)})") from None
    except Exception as error:
        raise ContractError(f"the model failed on its queries ({shareable_cause(error)})") from None
