"""Who was trained on what: `members` is a [references, records] matrix of booleans.

The host draws references in *rounds*. Every record is inside some model of a round and outside another, so
the models of one round give away each other's members.
"""

import numpy as np

from bench.api import Array


def round_size(members: Array) -> int:
    """The fewest consecutive references that make up rounds. Any other matrix counts as one round."""
    count = len(members)
    for size in range(2, count // 2 + 1):
        if count % size == 0:
            rounds = members.reshape(-1, size, members.shape[1])
            if rounds.any(axis=1).all() and not rounds.all(axis=1).any():
                return size
    return count


def other_rounds(model: int, models: int, size: int) -> Array:
    """The references of a model that plays the target."""
    return np.flatnonzero(np.arange(models) // size != model // size)


def sides_of(members: Array) -> Array:
    """[2, references, records]: where a reference was trained on a record, and then where it was not."""
    return np.array([members, ~members])


def side_means(signals: Array, members: Array) -> Array:
    """[2, ..., records]: the mean signal of the references that were trained on a record, and of the others.

    Both arguments are [..., references, records]. A record that lacks one side gets the other side's mean,
    moved by the mean gap between the two.
    """
    sides = sides_of(members)
    counts = sides.sum(axis=-2)
    means: Array = np.einsum("...ij,s...ij->s...j", signals, sides) / counts.clip(1)
    if counts.all():
        return means
    mean_gap = (means[0] - means[1])[counts.all(axis=0)].mean()
    return np.where(counts > 0, means, [means[1] + mean_gap, means[0] - mean_gap])


def side_means_by_round(signals: Array, members: Array) -> Array:
    """[2, rounds, records]."""
    shape = (-1, round_size(members), members.shape[1])
    return side_means(signals.reshape(shape), members.reshape(shape))
