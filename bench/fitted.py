"""A fitted defense in use, and its folder."""

import hashlib
import json
import tempfile
import warnings
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from numpy.typing import ArrayLike

from bench import __version__
from bench.api import Array, Defense, InputError, Learner, Model, Preparation, Recipe, Spec, State, as_inputs
from bench.calibration.probabilities import Recalibration
from bench.protocol.target import Deployed
from bench.records.containers import as_numpy_rows
from bench.registry import Registry
from bench.store.codec import decode, encode
from bench.store.defense_manifest import DefenseManifest
from bench.store.identity import outside_identity
from bench.store.probes import Probes, changed_libraries, library_versions
from bench.tables import Encoding
from bench.tables.frames import column_names, encoded, in_order
from bench.tables.text import EncoderRecord
from bench.training import Network
from bench.training.hardware import Hardware
from bench.training.learned import restored
from bench.training.trunk import head_spec

_MANIFEST = "defense.json"
_ARRAYS = "arrays.safetensors"
_ORACLE_WARNING = "This folder holds an oracle, which reveals who is in the training set. Keep it private."


@dataclass(frozen=True, eq=False)
class Fitted:
    """What `bench.fit` and `bench.load` give."""

    defense: Defense
    """The plugin, with its parameters."""
    model: Model
    """The architecture or the learner."""
    spec: Spec
    """The shape of a record as the defense takes it, and the number of classes."""
    classes: Array
    """The labels, in the order of the columns of `predict_proba`."""
    facts: dict[str, float | str]
    """What the defense reported, such as the `epsilon` spent."""
    notes: list[str]
    """What the defense had to say."""
    state: State = field(repr=False)
    """What the defense's `fit` gave."""
    columns: list[str] | None = None
    """The names of a DataFrame's columns, by which those of a query are matched."""
    encoding: Encoding | None = None
    """How its categories, dates, missing values and text became features."""
    recipe: Recipe | None = None
    """The `training` that it was fitted with, by which an audit trains its references."""
    preparation: Preparation = field(default_factory=Preparation)
    """What its classes, encoding and calibration cost. The `epsilon` of `facts` includes this."""
    knows_persons: bool = False
    """Whether it was fitted with `persons`."""
    device: str = "cpu"
    """Where its networks run."""
    recalibration: Recalibration | None = None
    """What turns the defense's own probabilities into calibrated ones."""
    plugins: tuple[Path, ...] = ()
    """The files that its plugins come from, if they are not installed."""

    @property
    def deployed(self) -> Deployed:
        """The defense as attacks meet it, which takes `features` and gives class numbers."""
        return Deployed(self.defense, self.state, self.spec, recalibration=self.recalibration)

    @property
    def shareable_facts(self) -> dict[str, float | str]:
        """`facts` without the data-dependent ε, which is itself computed from the private rows."""
        return {name: value for name, value in self.facts.items() if name != "epsilon_data_dependent"}

    def predict(self, x: ArrayLike) -> Array:
        """Classify rows, through the defense.

        Parameters
        ----------
        x
            Rows in the form that was given to `fit`.

        Returns
        -------
        Array
            A label for each, as labels were given to `fit`.
        """
        return self.classes[self.deployed.labels(self.features(x))]

    def predict_proba(self, x: ArrayLike) -> Array:
        """Give each class's probability, through the defense.

        Parameters
        ----------
        x
            Rows in the form that was given to `fit`.

        Returns
        -------
        Array
            [rows, classes] probabilities, in the order of `classes`.
        """
        return self.deployed.probs(self.features(x))

    def features(self, x: ArrayLike) -> Array:
        """Encode rows as the defense takes them.

        Parameters
        ----------
        x
            Rows in the form that was given to `fit`.

        Returns
        -------
        Array
            uint8 images, or a float32 table.
        """
        x = as_numpy_rows(x)
        if self.encoding and self.columns is None and column_names(x):  # it was fitted on an array
            x = np.asarray(x)
        x = in_order(x, self.columns, "x") if self.encoding is None else encoded(x, self.encoding, "x")
        queries = as_inputs(np.asarray(x), "x", surely_images=self.spec.is_image)
        if queries.shape[1:] != self.spec.shape:
            raise InputError(f"x has shape {np.shape(x)}; expected a batch of records of {self.spec.shape}")
        return queries

    def save(self, folder: str | Path) -> None:
        """Write a folder that only its owner can read. It holds no pickle.

        Parameters
        ----------
        folder
            It must be new or empty.
        """
        folder = Path(folder).expanduser()
        if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
            raise InputError(f"{folder} already exists and is not an empty folder; save to a new one")
        tree, arrays = encode(self.state, learner_only_predicts=_only_predicts(self.model))
        payload = safetensors.numpy.save(arrays)
        manifest = self._manifest(tree, hashlib.sha256(payload).hexdigest())
        if manifest.warning:
            warnings.warn(f"{folder}: {manifest.warning}", stacklevel=2)
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".draft-", dir=folder.parent) as scratch:
            draft = Path(scratch) / "defense"
            draft.mkdir(mode=0o700)
            (draft / _ARRAYS).write_bytes(payload)
            (draft / _MANIFEST).write_text(manifest.model_dump_json() + "\n", encoding="utf-8")
            if folder.exists():
                folder.rmdir()  # Windows cannot replace even an empty folder
            draft.rename(folder)

    def _manifest(self, state: Any, sha256: str) -> DefenseManifest:
        registry = Registry.discover(self.plugins)
        return DefenseManifest(
            warning=_ORACLE_WARNING if self.deployed.homes is not None else "",
            memberbench=__version__,
            libraries=library_versions(),
            defense=registry.describe(self.defense),
            model=registry.describe(self.model),
            training=self.recipe,
            trunk_files=_trunk_files(self.model, self.spec),
            shape=self.spec.shape,
            classes=self.classes.tolist(),
            columns=self.columns,
            encoding=self.encoding and replace(self.encoding, device=None),
            encoder=_encoder_record(self.encoding),
            preparation=self.preparation,
            recalibration=self.recalibration,
            knows_persons=self.knows_persons,
            facts=self.shareable_facts,
            notes=self.notes,
            probes=Probes.of(self.deployed.probs, self.spec),
            sha256=sha256,
            state=state,
        )


def _only_predicts(model: Model) -> bool:
    return isinstance(model, Learner) and model.only_predicts


def _encoder_record(encoding: Encoding | None) -> EncoderRecord | None:
    if encoding is None or encoding.encoder_in_use is None:
        return None
    return EncoderRecord.of(encoding.encoder_in_use, encoding.device)


def _trunk_files(model: Model, spec: Spec) -> list[str | None]:
    """Digests of the files that a frozen trunk is built from. The trunk itself is not saved."""
    return [] if head_spec(model, spec) is spec else list(outside_identity(model)[1])


def load(folder: str | Path, *, device: str = "auto", plugins: Iterable[str | Path] = ()) -> Fitted:
    """Open a saved defense.

    Parameters
    ----------
    folder
        What `Fitted.save` wrote, in this release or an earlier one.
    device
        `auto`, `cpu`, `cuda`, `cuda:N` or `mps`.
    plugins
        The files of any plugins that it was fitted with, and that are not installed.

    Returns
    -------
    Fitted
        It answers as it did when it was saved. If it would not, `bench.api.InputError` is raised.

    Examples
    --------
    ```py
    labels = bench.load("private-model").predict(x_test)
    ```
    """
    folder = Path(folder).expanduser()
    device = Hardware.choose(device).device
    stored: dict[str, Any] = {}
    try:
        stored |= json.loads((folder / _MANIFEST).read_bytes())
        manifest = DefenseManifest.of_any_format(stored)
        fitted = _restored(manifest, (folder / _ARRAYS).read_bytes(), device, Registry.discover(plugins))
        _check_answers(fitted, manifest)
    except Exception as error:  # another version of a library may raise anything
        cause = f"{error} is missing" if isinstance(error, KeyError) else str(error).rstrip(".")
        versions = changed_libraries(stored.get("libraries") or {})
        raise InputError(f"cannot load the defense in {folder}: {cause}. {versions}".strip()) from error
    return fitted


def _restored(manifest: DefenseManifest, payload: bytes, device: str, registry: Registry) -> Fitted:
    if hashlib.sha256(payload).hexdigest() != manifest.sha256:
        raise InputError(f"{_ARRAYS} is damaged, or belongs to another defense")
    model = registry.create("model", manifest.model, is_fitted=True)
    spec = Spec(manifest.shape, len(manifest.classes))
    if manifest.trunk_files and manifest.trunk_files != outside_identity(model)[1]:
        raise InputError("the weights of its frozen trunk are not the ones that it was fitted on")

    def restore(parts: State) -> Network:
        return restored(parts, model, spec, device)

    return Fitted(
        registry.create("defense", manifest.defense),
        model,
        spec,
        np.array(manifest.classes),
        manifest.facts,
        manifest.notes,
        decode(
            manifest.state,
            safetensors.numpy.load(payload),
            restore,
            learner_only_predicts=_only_predicts(model),
        ),
        manifest.columns,
        manifest.encoding and replace(manifest.encoding, device=device),
        manifest.training,
        manifest.preparation,
        manifest.knows_persons,
        device,
        manifest.recalibration,
        registry.files,
    )


def _check_answers(fitted: Fitted, manifest: DefenseManifest) -> None:
    if manifest.encoder and fitted.encoding:
        now = _encoder_record(fitted.encoding)
        if now is None or not now.matches(manifest.encoder):
            raise InputError(f"the encoder {fitted.encoding.encoder} is not the one that it was fitted with")
    if manifest.probes and not manifest.probes.are_repeated_by(fitted.deployed.probs, fitted.spec):
        raise InputError("it no longer answers as it did when saved, so a library or a plugin has changed")
