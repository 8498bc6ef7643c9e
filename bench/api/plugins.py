"""The five kinds of plugin."""

from abc import abstractmethod
from collections.abc import Iterable, Set
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

import numpy as np
from pydantic import Field, PositiveInt

from bench.api.context import AttackContext, DefenseContext, Queries, Shards, Target
from bench.api.data import Data, Samples, Spec, State
from bench.api.errors import NotApplicable
from bench.api.privacy import PrivacyBudget
from bench.api.recipe import RecipeChanges
from bench.api.schema import Array
from bench.api.settings import Settings

if TYPE_CHECKING:
    from torch import nn

    from bench.training import Network

NO_GRADIENTS = "it needs gradients, and the model is not a network"


class Plugin(Settings):
    """A method and its parameters, which are its annotated fields."""

    kind: ClassVar[str]
    needs: ClassVar[Set[str]] = frozenset()
    """`images`, `spare`, `gradients`; for attacks also `probs`, `signal`, `labels`, `known` and so on."""
    paper: ClassVar[str] = ""
    """Where the method was published."""
    libraries: ClassVar[tuple[str, ...]] = ()
    """Distributions, besides NumPy and torch, whose upgrade must invalidate cached results."""

    def required(self) -> Set[str]:
        """`needs`. Override this where they depend on a parameter."""
        return self.needs


class Dataset(Plugin):
    """A source of labelled rows."""

    kind = "dataset"

    @abstractmethod
    def load(self, data_dir: Path) -> Data:
        """Read every row. Raise `InputError` if the data is missing or malformed."""

    def is_local(self, data_dir: Path) -> bool:
        """False while `load` would download, which `bench plan` does not do."""
        return True


class Model(Plugin):
    """An architecture."""

    kind = "model"

    @abstractmethod
    def build(self, spec: Spec) -> "nn.Module":
        """A fresh network from N×C×H×W pixels in 0..1, or N×D standardised features, to logits."""

    def rebuild(self, spec: Spec) -> "nn.Module":
        """The layers of `build`, for weights that were stored. Override this if `build` reads a file."""
        return self.build(spec)

    def trunk(self, spec: Spec) -> "nn.Module | None":
        """A fixed part that comes first. `build` then gets the spec of its output, as a table's.

        It is never trained, and the host runs it once for each distinct input.
        """
        return None

    def outside_data(self) -> str:
        """The name of the pretrained weights that it starts from, if any. Tables mark it."""
        return ""


class Learner(Model):
    """A model that is not a torch network, such as a forest. Defenses that need `gradients` skip it."""

    @abstractmethod
    def fit(self, x: Array, y: Array, seed: int) -> State:
        """x is float32 N×D, with pixels in 0..1. y counts from 0, and holds every class, two or more."""

    @abstractmethod
    def probs(self, state: State, x: Array) -> Array:
        """[N, the classes that `fit` saw] probabilities."""

    def build(self, spec: Spec) -> "nn.Module":
        raise NotApplicable(NO_GRADIENTS)


class Oracle(Plugin):
    """Decides which of an ensemble's models must not answer a query."""

    kind = "oracle"

    @abstractmethod
    def fit(self, shards: Shards, ctx: DefenseContext) -> State:
        """Build whatever `exclude` looks up."""

    @abstractmethod
    def exclude(self, state: State, queries: Queries) -> Array:
        """A boolean [queries, shards] mask, true where a model is left out."""


class Defense(Plugin):
    """A way to train and to answer queries."""

    kind = "defense"
    noise_is_gaussian: ClassVar[bool] = False
    """Whether its ε rests on Gaussian noise alone, as DP-SGD's does. `bench check` then tests it tightly."""

    training: RecipeChanges = RecipeChanges()
    """Changes to the suite's training recipe."""

    @abstractmethod
    def fit(self, ctx: DefenseContext) -> State:
        """Train on `ctx.rows`. The host stores the state, and may use it in another process."""

    @abstractmethod
    def probs(self, state: State, x: Array) -> Array:
        """[N, classes] probabilities."""

    def labels(self, state: State, x: Array) -> Array:
        """[N] classes. Override this where it is cheaper than `probs`."""
        return np.asarray(self.probs(state, x).argmax(axis=1))

    def released_network(self, state: State) -> "Network | None":
        """The one network behind its answers, which an attack that needs `weights` gets."""
        return None

    def homes(self, state: State) -> Array | None:
        """For a defense with an oracle: the [training rows, shards] mask of who trained on what."""
        return None

    def excluded(self, state: State, x: Array) -> Array | None:
        """For a defense with an oracle: its [N, shards] mask, which the host grades against `homes`."""
        return None

    def privacy_budget(self) -> PrivacyBudget | None:
        """Override this if `fit` counts `ctx.preparation` in the ε that it reports, and keeps within this."""
        return None

    def trainings(self) -> int:
        """How many networks `fit` asks for, for `bench plan`."""
        return 1


class Attack(Plugin):
    """Scores records by how likely they are to be members."""

    kind = "attack"
    needs: ClassVar[Set[str]] = frozenset({"probs"})
    may_use: ClassVar[Set[str]] = frozenset()
    """Which of `probs`, `signal`, `labels`, `known` and `spare` it takes if offered. See `ctx.has`."""
    adaptive: ClassVar[bool] = False
    """Whether it probes for the mechanism of a defense."""
    walks: ClassVar[bool] = False
    """Whether it changes a record step by step, until no oracle recognises it."""

    subset: PositiveInt | None = None
    """Score only this many members and as many non-members."""

    @abstractmethod
    def score(self, target: Target, candidates: Samples, ctx: AttackContext) -> Array:
        """One finite number for each candidate. Higher means member."""

    def queries_per_record(self) -> int:
        """The most that `score` asks about one record, for `bench plan`."""
        return 1

    def own_trainings(self) -> int:
        """How many networks `score` asks `ctx.train` for, for `bench plan`."""
        return 0

    def variants(self, x: Array, rng: np.random.Generator) -> Iterable[Array]:
        """The changed copies of x that it asks about, on which the host can measure the defense."""
        return ()

    def variants_for(self, x: Array, spec: Spec, rng: np.random.Generator) -> Iterable[Array]:
        """What the host calls. Override it in place of `variants` where they depend on `spec.schema`."""
        return self.variants(x, rng)


class ReferenceAttack(Attack):
    """An attack that compares the target with the attacker's own models."""

    needs: ClassVar[Set[str]] = frozenset({"probs", "references"})

    references: int | None = Field(default=None, ge=2, le=1024, multiple_of=2)
    """How many, if not the suite's number."""
    imitate: Defense | None = None
    """Build references with this defense, not the target's: a weaker attacker."""
