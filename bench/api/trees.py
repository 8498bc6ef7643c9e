"""Decision trees as plain arrays, which outlive the versions of the library that grew them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bench.api.schema import Array


@dataclass(frozen=True, eq=False)
class Trees:
    """Any number of trees. Keep `vars(trees)` in a state, and make them again with `Trees(**that)`."""

    roots: Array
    """The first node of each tree."""
    children: Array
    """[nodes, 2]: where a row goes if its value is at most the threshold, and where otherwise."""
    feature: Array
    """The one that each node tests."""
    threshold: Array
    """What it is compared with."""
    vote_of: Array
    """For each leaf its row of `votes`, and -1 for any other node."""
    votes: Array
    """[distinct votes, outputs]. Most leaves of a forest are pure, so they share a few."""

    @classmethod
    def of_one(cls, children: Array, feature: Array, threshold: Array, values: Array) -> "Trees":
        """Make one tree.

        Parameters
        ----------
        children, feature, threshold
            As the fields. A leaf's first child is 0 or less.
        values
            [nodes, outputs]. Only those of the leaves are kept.

        Returns
        -------
        Trees
            It has one root.
        """
        is_leaf = children[:, 0] <= 0
        votes, of_leaves = np.unique(values[is_leaf], axis=0, return_inverse=True)
        vote_of = np.full(len(children), -1)
        vote_of[is_leaf] = of_leaves.ravel()
        return cls(np.zeros(1, dtype=int), children.astype(int), feature, threshold, vote_of, votes)

    @classmethod
    def joined(cls, parts: Sequence["Trees"]) -> "Trees":
        """Put trees together.

        Parameters
        ----------
        parts
            They have the same outputs.

        Returns
        -------
        Trees
            All of them, in their order.
        """
        first_nodes = np.cumsum([0, *(len(part.feature) for part in parts[:-1])])
        first_votes = np.cumsum([0, *(len(part.votes) for part in parts[:-1])])
        votes, place = np.unique(np.concatenate([part.votes for part in parts]), axis=0, return_inverse=True)
        vote_of = [
            np.where(part.vote_of < 0, -1, place.ravel()[part.vote_of + first])
            for part, first in zip(parts, first_votes, strict=True)
        ]
        placed = list(zip(parts, first_nodes, strict=True))
        return cls(
            np.concatenate([part.roots + first for part, first in placed], dtype=np.int32),
            np.concatenate([part.children + first for part, first in placed], dtype=np.int32),
            np.concatenate([part.feature for part in parts], dtype=np.int32),
            np.concatenate([part.threshold for part in parts]),
            np.concatenate(vote_of, dtype=np.int32),
            votes,
        )

    def total(self, x: Array) -> Array:
        """Add up the votes. Every row walks down every tree at once, until it reaches a leaf.

        Parameters
        ----------
        x
            [rows, features].

        Returns
        -------
        Array
            [rows, outputs].
        """
        values = np.ascontiguousarray(x)
        children = self.children.ravel()
        node = np.repeat(self.roots, len(x))
        row_start = np.tile(np.arange(len(x)) * values.shape[1], len(self.roots))
        walking = np.flatnonzero(self.vote_of[node] < 0)
        while len(walking):
            current = node[walking]
            goes_right = values.take(row_start[walking] + self.feature.take(current)) > self.threshold.take(
                current
            )
            child = children.take(2 * current + goes_right)
            if (child <= current).any():  # a damaged file could otherwise walk for ever
                raise ValueError("a stored tree has indices that lead outside it")
            node[walking] = child
            walking = walking[self.vote_of.take(child) < 0]
        total = np.zeros((len(x), self.votes.shape[1]))
        for leaves in self.vote_of[node].reshape(len(self.roots), len(x)):
            total += self.votes[leaves]
        return total
