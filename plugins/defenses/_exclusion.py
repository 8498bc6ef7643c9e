"""Dividing the rows among teachers, so that each record has one that never saw it."""

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from bench.api import Array, DefenseContext, NotApplicable, Samples
from bench.plugins._records import digests
from bench.plugins.defenses._duplicates import near_duplicates
from bench.plugins.defenses._shards import stratified_parts
from bench.training import Network


@dataclass(frozen=True, eq=False)
class Exclusion:
    distinct: Samples
    """The first copy of each input, whatever its labels."""
    shard: Array
    """Of each of those: the number of the teacher that never saw it."""
    rows_of_teachers: dict[str, Samples]
    """By each teacher's name."""

    @classmethod
    def of(cls, ctx: DefenseContext, shards: int) -> "Exclusion":
        _, first_copies, distinct_index = np.unique(
            digests(ctx.rows.x), axis=0, return_index=True, return_inverse=True
        )
        distinct = ctx.rows[first_copies]
        shard = stratified_parts(distinct, shards, ctx.rng("shards"))
        # A record is withheld from its own shard's teacher, and from those of its near-duplicates.
        withheld = shard[:, None] == np.arange(shards)
        records, duplicates = near_duplicates(distinct.x)
        withheld[records, shard[duplicates]] = True
        seen = ~withheld[distinct_index.ravel()]
        if ctx.rows.unit is not None:
            # A row that two persons share has the shard of one, and must not reach the other's teacher.
            person = ctx.rows.unit_numbers()
            teachers_of_person = np.zeros((person.max() + 1, shards), dtype=bool)
            teachers_of_person[person[first_copies], shard] = True
            seen &= ~teachers_of_person[person]
        if seen.sum(axis=0).min() < 2:
            raise NotApplicable("the training rows are near-duplicates of one another, so none can teach")
        return cls(
            distinct, shard, {f"all but shard {index}": ctx.rows[seen[:, index]] for index in range(shards)}
        )

    def soft_labels(self, teachers: list[Network], temperature: float) -> Array:
        """[distinct records, classes]: each from the teacher that never saw it."""
        labels = np.empty((len(self.distinct), teachers[0].spec.classes))
        for index, teacher in enumerate(teachers):
            logits = teacher.logits(self.distinct.x[self.shard == index])
            labels[self.shard == index] = softmax(logits / temperature, axis=1)
        return labels
