"""What the host hands to a plugin."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Protocol

import numpy as np

from bench.api.data import Samples, Spec
from bench.api.privacy import Preparation
from bench.api.recipe import Recipe
from bench.api.schema import Array, Rows

if TYPE_CHECKING:
    from pandas import DataFrame

    from bench.training import Network, Objective


class Target(Protocol):
    """A deployed defense or an audited model, as an attacker meets it."""

    def probs(self, x: Rows) -> Array:
        """Ask for probabilities. Needs `probs`.

        Parameters
        ----------
        x
            N records or changed copies, as features or as cells.

        Returns
        -------
        Array
            [N, classes] in float64.
        """

    def labels(self, x: Rows) -> Array:
        """Ask for predicted classes. Needs `labels` or `probs`.

        Parameters
        ----------
        x
            As for `probs`.

        Returns
        -------
        Array
            [N] class numbers. An audited model's are those of its own `predict`, with -1 for any that is no
            class.
        """

    def signal(self, rows: Samples, changed: "Rows | None" = None) -> Array:
        """Ask for the model's confidence in each record. Needs `signal` or `probs`.

        Parameters
        ----------
        rows
            N records, with their true answers.
        changed
            Changed copies of them to ask about instead, as features or as cells.

        Returns
        -------
        Array
            [N] log-odds of the true class, or minus the loss or the error.
        """

    @property
    def network(self) -> "Network":
        """The network behind the answers. Needs `weights`."""


@dataclass(frozen=True, eq=False)
class Reference:
    """A model that is trained like the target, and which of the candidates it was trained on."""

    model: Target
    """It answers as the target does, and has no budget."""
    members: Array
    """For each candidate, whether this model was trained on it."""


class Context(Protocol):
    """What both an attacker and a defender have."""

    @property
    def spec(self) -> Spec:
        """The shape and the schema of a record, and the number of classes."""

    @property
    def has_trunk(self) -> bool:
        """Whether the model has a frozen trunk. New inputs are then slow, and training never augments."""

    def train(
        self,
        rows: Samples,
        *,
        name: str = "main",
        recipe: Recipe | None = None,
        objective: "Objective | None" = None,
        teachers: "Sequence[Network]" = (),
    ) -> "Network":
        """Train the suite's model, or fetch it from the cache. An attack needs `train` for this.

        Parameters
        ----------
        rows
            What to train on. `rows.y` may be soft.
        name
            It seeds the network.
        recipe
            By default, `ctx.recipe`.
        objective
            Another loss or order of batches. The default is plain cross-entropy.
        teachers
            Networks that the objective may ask, as `run.teachers`.

        Returns
        -------
        Network
            A defense may put it in its state. An attacker's serves against every defense.
        """

    def note(self, text: str) -> None:
        """Say something under the table.

        Parameters
        ----------
        text
            Others may read it, so it must tell of no record.
        """


class AttackContext(Context, Protocol):
    """What an attacker has besides the target."""

    @property
    def rng(self) -> np.random.Generator:
        """The same stream against every defense."""

    @property
    def budget(self) -> int | None:
        """Queries allowed for each record, if the suite sets a limit."""

    @property
    def known(self) -> tuple[Samples, Array]:
        """Rows other than the candidates, and whether each is a member. Needs `known`."""

    @property
    def references(self) -> Sequence[Reference]:
        """Each candidate is a member of some of these, and not of others. In a run, and in an audit of equal
        sides, it is a member of exactly half. Needs `references`."""

    @property
    def spare(self) -> Samples:
        """Non-members that are no candidates. The defense may have used them too. Needs `spare`."""

    @property
    def recipe(self) -> Recipe:
        """The suite's recipe, without the defense's changes."""

    def cells(self, rows: Samples) -> "DataFrame":
        """Get records in their own form, to change a real cell or a real word. Needs `cells`.

        Parameters
        ----------
        rows
            Any of the candidates, the known rows or the spare rows.

        Returns
        -------
        DataFrame
            A copy, with a column for each of `spec.schema.columns`. Plain texts are in the column `text`.
            A target takes it, changed in any way, in place of features.

        Examples
        --------
        ```py
        moved = ctx.cells(candidates).assign(town="Oslo")
        change = target.signal(candidates) - target.signal(candidates, moved)
        ```
        """

    def has(self, need: str) -> bool:
        """Ask whether the attack got something.

        Parameters
        ----------
        need
            Such as `probs`.

        Returns
        -------
        bool
            True for every one of `needs`, and for those of `may_use` that the threat model offers.
        """


class DefenseContext(Context, Protocol):
    """What a defender has: its rows, and cached training."""

    @property
    def rows(self) -> Samples:
        """The training set."""

    @property
    def calibration(self) -> Array:
        """Positions in `rows` of members that no attack is scored on."""

    @property
    def spare(self) -> Samples:
        """Non-members that no attack is scored on."""

    @property
    def recipe(self) -> Recipe:
        """The suite's recipe, with the defense's `training` changes."""

    @property
    def has_gradients(self) -> bool:
        """False if the model is a `Learner`, which takes no objective."""

    @property
    def preparation(self) -> Preparation:
        """What was already spent of a private defense's budget. In a suite, that is nothing."""

    def rng(self, purpose: str) -> np.random.Generator:
        """Get a stream of random numbers.

        Parameters
        ----------
        purpose
            Any name. It and the seed fix the stream, which is the same for every defense.

        Returns
        -------
        Generator
            NumPy's.
        """

    def train_each(
        self,
        parts: Mapping[str, Samples],
        *,
        recipe: Recipe | None = None,
        objective: "Objective | None" = None,
    ) -> "list[Network]":
        """Train on several parts, which workers can share out among themselves.

        Parameters
        ----------
        parts
            The rows of each network, by its name.
        recipe, objective
            As for `train`.

        Returns
        -------
        list[Network]
            In the order of `parts`.
        """

    def report(self, **facts: float | str) -> None:
        """Add columns to the results.

        Parameters
        ----------
        **facts
            Tables show `epsilon`, which is for a record unless `unit="person"`.
        """


@dataclass(frozen=True, eq=False)
class Shards:
    """An ensemble as an oracle is fitted to it."""

    homes: Array
    """[training rows, shards]: true where that shard's model was trained on that row."""
    probs: Callable[[Array], Array]
    """Inputs to [N, shards, classes] probabilities."""

    @property
    def count(self) -> int:
        """How many models the ensemble has."""
        return int(self.homes.shape[1])


class Queries:
    """A batch that an oracle decides on. The shard models run only if it reads `probs`.

    Parameters
    ----------
    x
        The queries, as in `Samples.x`.
    shard_probs
        From inputs to [N, shards, classes] probabilities.
    """

    def __init__(self, x: Array, shard_probs: Callable[[Array], Array]) -> None:
        self.x = x
        self._shard_probs = shard_probs

    @cached_property
    def probs(self) -> Array:
        """[N, shards, classes]."""
        return self._shard_probs(self.x)
