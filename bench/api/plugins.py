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
    """`dataset`, `model`, `oracle`, `defense` or `attack`."""
    needs: ClassVar[Set[str]] = frozenset()
    """`images`, `spare`, `gradients`; for attacks also `probs`, `signal`, `labels`, `cells` and so on."""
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
        """Read every row.

        Parameters
        ----------
        data_dir
            Where named datasets are kept.

        Returns
        -------
        Data
            Raise `InputError` instead if the data is missing or malformed.
        """

    def is_local(self, data_dir: Path) -> bool:
        """Say whether `load` can do without a download, which `bench plan` never starts.

        Parameters
        ----------
        data_dir
            As for `load`.

        Returns
        -------
        bool
            True by default.
        """
        return True


class Model(Plugin):
    """An architecture."""

    kind = "model"

    @abstractmethod
    def build(self, spec: Spec) -> "nn.Module":
        """Make a fresh network.

        Parameters
        ----------
        spec
            The shape of a record, and the number of classes.

        Returns
        -------
        Module
            From N×C×H×W pixels in 0..1, or N×D standardised features, to logits.
        """

    def rebuild(self, spec: Spec) -> "nn.Module":
        """Make the layers of `build`, for weights that were stored. Override this if `build` reads a file.

        Parameters
        ----------
        spec
            As for `build`.

        Returns
        -------
        Module
            Its weights are then replaced.
        """
        return self.build(spec)

    def trunk(self, spec: Spec) -> "nn.Module | None":
        """Make a fixed part that comes first. It is never trained, and runs once for each distinct input.

        Parameters
        ----------
        spec
            That of the records. `build` then gets the spec of the trunk's output, as a table's.

        Returns
        -------
        Module or None
            None, the default, if there is no trunk.
        """
        return None

    def outside_data(self) -> str:
        """The name of the pretrained weights that it starts from, if any. Tables mark it."""
        return ""


class Learner(Model):
    """A model that is not a torch network, such as a forest. Defenses that need `gradients` skip it."""

    only_predicts: ClassVar[bool] = False
    """Whether it only asks the scikit-learn classifiers in its state to predict. They are saved as arrays."""

    @abstractmethod
    def fit(self, x: Array, y: Array, seed: int) -> State:
        """Train on all the rows.

        Parameters
        ----------
        x
            float32 N×D, with pixels in 0..1.
        y
            It counts from 0, and holds every class, of two or more.
        seed
            For all of the learner's randomness.

        Returns
        -------
        State
            What `probs` needs.
        """

    @abstractmethod
    def probs(self, state: State, x: Array) -> Array:
        """Answer queries.

        Parameters
        ----------
        state
            What `fit` gave.
        x
            As for `fit`.

        Returns
        -------
        Array
            [N, the classes that `fit` saw] probabilities.
        """

    def build(self, spec: Spec) -> "nn.Module":
        """Raise `NotApplicable`, since a learner is no network.

        Parameters
        ----------
        spec
            As for `Model.build`.
        """
        raise NotApplicable(NO_GRADIENTS)


class Oracle(Plugin):
    """Decides which of an ensemble's models must not answer a query."""

    kind = "oracle"

    @abstractmethod
    def fit(self, shards: Shards, ctx: DefenseContext) -> State:
        """Build whatever `exclude` looks up.

        Parameters
        ----------
        shards
            The ensemble, and which of its models trained on each row.
        ctx
            The defense's own.

        Returns
        -------
        State
            The host stores it with the defense's.
        """

    @abstractmethod
    def exclude(self, state: State, queries: Queries) -> Array:
        """Decide which models must not answer each query.

        Parameters
        ----------
        state
            What `fit` gave.
        queries
            A batch.

        Returns
        -------
        Array
            A boolean [queries, shards] mask, true where a model is left out.
        """


class Defense(Plugin):
    """A way to train and to answer queries."""

    kind = "defense"
    noise_is_gaussian: ClassVar[bool] = False
    """Whether its ε rests on Gaussian noise alone, as DP-SGD's does. `bench check` then tests it tightly."""
    hides_confidence: ClassVar[bool] = False
    """Whether changing the probabilities is its defense. `bench.fit` then does not calibrate them."""
    answers_members_alike: ClassVar[bool] = False
    """Whether it is no surer of its own rows than of others, so that `bench.fit` can calibrate on those."""
    is_undefended: ClassVar[bool] = False
    """Whether it is plain training. A report says which other defenses leak no less."""

    training: RecipeChanges = RecipeChanges()
    """Changes to the suite's training recipe."""

    @abstractmethod
    def fit(self, ctx: DefenseContext) -> State:
        """Train on `ctx.rows`.

        Parameters
        ----------
        ctx
            The rows, and cached training.

        Returns
        -------
        State
            All that the answers depend on. The host stores it, and may use it in another process.

        Examples
        --------
        ```py
        def fit(self, ctx):
            return {"network": ctx.train(ctx.rows)}
        ```
        """

    @abstractmethod
    def probs(self, state: State, x: Array) -> Array:
        """Answer queries.

        Parameters
        ----------
        state
            What `fit` gave.
        x
            N queries, as in `Samples.x`.

        Returns
        -------
        Array
            [N, classes] probabilities.
        """

    def labels(self, state: State, x: Array) -> Array:
        """Classify queries. Override this where it is cheaper than `probs`.

        Parameters
        ----------
        state, x
            As for `probs`.

        Returns
        -------
        Array
            [N] classes, each the one that `probs` ranks first.
        """
        return np.asarray(self.probs(state, x).argmax(axis=1))

    def released_network(self, state: State) -> "Network | None":
        """Give the one network behind its answers, for an attack that needs `weights`.

        Parameters
        ----------
        state
            What `fit` gave.

        Returns
        -------
        Network or None
            None, the default, if there is no such network.
        """
        return None

    def homes(self, state: State) -> Array | None:
        """For a defense with an oracle, say which shard trained on what.

        Parameters
        ----------
        state
            What `fit` gave.

        Returns
        -------
        Array or None
            A [training rows, shards] mask, or None for any other defense.
        """
        return None

    def excluded(self, state: State, x: Array) -> Array | None:
        """For a defense with an oracle, say which shards it leaves out. The host grades that against `homes`.

        Parameters
        ----------
        state, x
            As for `probs`.

        Returns
        -------
        Array or None
            An [N, shards] mask, or None for any other defense.
        """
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
    """Which of `probs`, `signal`, `labels`, `known`, `spare` and `cells` it takes if offered."""
    adaptive: ClassVar[bool] = False
    """Whether it probes for the mechanism of a defense."""
    walks: ClassVar[bool] = False
    """Whether it changes a record step by step, until no oracle recognises it."""

    subset: PositiveInt | None = None
    """Score only this many members and as many non-members."""

    @abstractmethod
    def score(self, target: Target, candidates: Samples, ctx: AttackContext) -> Array:
        """Score each candidate by how likely it is to be a member.

        Parameters
        ----------
        target
            The model, which gives the answers that `needs` names.
        candidates
            Members and non-members, in a random order.
        ctx
            All else that the attacker has.

        Returns
        -------
        Array
            One finite number for each candidate. Higher means member.

        Examples
        --------
        ```py
        def score(self, target, candidates, ctx):
            return target.signal(candidates)
        ```
        """

    def queries_per_record(self) -> int:
        """The most that `score` asks about one record, for `bench plan`."""
        return 1

    def own_trainings(self) -> int:
        """How many networks `score` asks `ctx.train` for, for `bench plan`."""
        return 0

    def variants(self, x: Array, rng: np.random.Generator) -> Iterable[Array]:
        """Make the changed copies that `score` asks about, on which the host can measure the defense.

        Parameters
        ----------
        x
            Some records.
        rng
            The source of randomness.

        Returns
        -------
        Iterable[Array]
            Each is a changed copy of all of x. By default there are none.
        """
        return ()

    def variants_for(self, x: Array, spec: Spec, rng: np.random.Generator) -> Iterable[Array]:
        """Make those copies with the schema at hand. Override this in place of `variants` where they depend
        on it.

        Parameters
        ----------
        x, rng
            As for `variants`.
        spec
            It has the table's `schema`.

        Returns
        -------
        Iterable[Array]
            By default, those of `variants`.
        """
        return self.variants(x, rng)


class ReferenceAttack(Attack):
    """An attack that compares the target with the attacker's own models."""

    needs: ClassVar[Set[str]] = frozenset({"probs", "references"})

    references: int | None = Field(default=None, ge=2, le=1024, multiple_of=2)
    """How many, if not the suite's number. An audit rounds it up to whole rounds."""
    imitate: Defense | None = None
    """Build references with this defense, not the target's: a weaker attacker."""
