"""Fitting one defense to a user's arrays."""

import math
import secrets
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bench.api import Defense, InputError, Learner, Model, NotApplicable, PrivacyBudget, Recipe, Spec
from bench.engine.defender import UNSCALED, DefenseTrainer
from bench.engine.plugin_checks import check_model
from bench.engine.recalibrating import Recalibrator, mu_of, noise_for
from bench.fitted import Fitted
from bench.metrics.gaussian import gaussian_epsilon
from bench.preparing.given import PASS_SPARE, GivenRows, PreparedRows, Texts
from bench.preparing.plain import prepare_plainly
from bench.preparing.private import prepare_privately
from bench.protocol.needs import ThreatModel
from bench.protocol.split import Split
from bench.protocol.target import ContractError
from bench.registry import Registry
from bench.seeds import stream
from bench.suite import layers
from bench.suite.entries import Builder
from bench.suite.nodes import Node
from bench.suite.validation import validated
from bench.tables import Encoding
from bench.tables.frames import column_names, named
from bench.training.hardware import Hardware
from bench.training.layers import takes_tokens

Spare = float | tuple[ArrayLike, ArrayLike] | None
_PASS_PUBLIC_ROWS = (
    "Pass spare=(x, y), with rows that are truly public; a share of yours would not be protected"
)
_DELTA_WHERE_NONE_IS_REPORTED = 1e-6


def fit(
    defense: str | Mapping[str, Any],
    x: ArrayLike,
    y: ArrayLike,
    *,
    model: str | Mapping[str, Any] | None = None,
    training: Mapping[str, Any] | None = None,
    spare: Spare = None,
    classes: ArrayLike | None = None,
    persons: str | ArrayLike | None = None,
    text: Sequence[str] = (),
    encoder: str | None = None,
    seed: int | None = None,
    device: str = "auto",
    plugins: Iterable[str | Path] = (),
) -> Fitted:
    """Fit a defense to your own rows.

    Parameters
    ----------
    defense
        A name, or an entry as in a suite, such as `{"use": "dp-sgd", "epsilon": 3}`.
    x
        Images or features, as an array or a tensor, or a DataFrame.
    y
        A label for each row.
    model
        As in a suite. By default it is a small network that suits the rows.
    training
        Changes to the training recipe, as in a suite.
    spare
        Public rows as `(x, y)`, or a share of your rows to hold out. A private defense pays from its ε for
        all that it keeps besides public rows and `classes`.
    classes
        Every label that could occur. The list counts as public.
    persons
        Whose each row is: a column of x, or a value for each row. Any ε is then for a person.
    text
        The columns of a DataFrame that hold free text.
    encoder
        A sentence encoder for those columns. By default their words are hashed.
    seed
        Without one, a secret seed is drawn and not kept. Whoever knows it can recompute a private defense's
        noise.
    device
        `auto`, `cpu`, `cuda`, `cuda:N` or `mps`.
    plugins
        Files of plugins that are not installed, as for `bench.run`.

    Returns
    -------
    Fitted
        It predicts like a scikit-learn classifier, and can be saved.

    Examples
    --------
    ```py
    fitted = bench.fit({"use": "dp-sgd", "epsilon": 3}, x_train, y_train)
    probabilities = fitted.predict_proba(x_test)
    fitted.save("private-model")
    ```
    """
    for argument, value in {"defense": defense, "model": model}.items():
        if not isinstance(value, str | Mapping | None):
            raise InputError(
                f'{argument} must be a name, or settings such as {{"use": NAME}}. '
                "For a plugin of your own, also give its file under plugins="
            )
    hardware = Hardware.choose(device)
    texts = Texts([text] if isinstance(text, str) else list(text), encoder, hardware.device)
    given = GivenRows.of(x, y, persons=persons, spare=spare, classes=classes, texts=texts)
    registry = Registry.discover(plugins)
    builder = Builder(registry, {})
    default_model = Node(None, "model").holding(model or layers.default_model(for_a_table=given.is_table))
    plugin, own_model = builder.defense_alone(Node(None, "defense").holding(defense), default_model)
    if budget := plugin.privacy_budget():
        plugin = _with_a_safe_delta(plugin, budget.delta, given.units)
    job = _Fit(
        plugin,
        own_model or builder.single("model", default_model),
        validated(Recipe, Node(None, "training").holding(training or {}), "training"),
        given,
        registry,
        hardware,
        secrets.randbits(256) if seed is None else int(seed),
    )
    if budget := plugin.privacy_budget():
        return job.privately(budget)
    fitted = job.plainly()
    if "epsilon" not in fitted.facts:
        return fitted
    safer = _with_a_safe_delta(plugin, float(fitted.facts.get("delta", 0)), given.units)
    return _with_preparation_on_top(replace(job, defense=safer), fitted)


def _with_a_safe_delta(defense: Defense, delta: float, units: int) -> Defense:
    """With a δ of one over the number of records, a mechanism may publish one of them whole."""
    if delta * units < 1:
        return defense
    safe = float(f"1e-{math.ceil(math.log10(units)) + 1}")
    if "delta" in type(defense).model_fields.keys() - defense.model_fields_set:
        return defense.model_copy(update={"delta": safe})
    raise InputError(
        f"delta is {delta:g}, which is not below one over the {units:,} records or persons, so it "
        f"would allow some to be given away whole. Use {safe:g}"
    )


@dataclass(frozen=True, eq=False)
class _Fit:
    defense: Defense
    model: Model
    recipe: Recipe
    given: GivenRows
    registry: Registry
    hardware: Hardware
    seed: int

    def plainly(self) -> Fitted:
        prepared = prepare_plainly(self.given, stream(self.seed, "spare"))
        self._check(prepared, f"They are rows that it does not train on. {PASS_SPARE}")
        fitted = self._fitted(prepared, may_scale_by_its_rows=True)
        if not prepared.encoding or "epsilon" in fitted.facts:  # no ε covers a count of its texts
            return fitted
        cut = prepared.encoding.cut_texts(named(self.given.x, None, "x"))
        return replace(fitted, notes=[*fitted.notes, *(f"{name}: {told}" for name, told in cut.items())])

    def privately(self, budget: PrivacyBudget) -> Fitted:
        threat_model = ThreatModel(has_spare_rows=self.given.public is not None)
        if reason := threat_model.unmet_need(self.defense, self.registry):
            raise InputError(f"{reason}. {_PASS_PUBLIC_ROWS}")
        rng = stream(self.seed, "preparation", repr(self.defense), repr(budget))
        prepared = prepare_privately(self.given, budget, rng, takes_tokens=self._takes_tokens())
        self._check(prepared, _PASS_PUBLIC_ROWS)
        if self.defense.privacy_budget() and not self.defense.hides_confidence:
            # The defense leaves room for the calibration as it does for all else that the host spends.
            mu = math.hypot(prepared.preparation.mu, mu_of(noise_for(budget, self.given.units), budget))
            prepared = replace(prepared, preparation=replace(prepared.preparation, mu=mu))
        return self._fitted(prepared, may_scale_by_its_rows=False)

    def _takes_tokens(self) -> bool:
        """Whether the model has an embedding layer, whose inputs must not be scaled."""
        if isinstance(self.model, Learner) or np.ndim(self.given.x) != 2:
            return False
        spec = Spec(np.shape(self.given.x)[1:], 2)
        check_model(self.model, spec, self.registry)
        return takes_tokens(self.model.build(spec), np.zeros((1, *spec.shape)))

    def _check(self, prepared: PreparedRows, advice_on_spare_rows: str) -> None:
        spec = Spec(prepared.rows.x.shape[1:], len(prepared.classes))
        check_model(self.model, spec, self.registry)
        threat_model = ThreatModel(is_image=spec.is_image, has_gradients=not isinstance(self.model, Learner))
        if reason := threat_model.unmet_need(self.defense, self.registry):
            raise InputError(f"{self.registry.name_of(self.defense)} cannot be fitted: {reason}")
        threat_model = replace(threat_model, has_spare_rows=len(prepared.spare) > 0)
        if reason := threat_model.unmet_need(self.defense, self.registry):
            raise InputError(f"{reason}. {advice_on_spare_rows}")

    def _fitted(self, prepared: PreparedRows, *, may_scale_by_its_rows: bool) -> Fitted:
        classes = prepared.classes
        encoding = prepared.encoding
        split = Split.for_fitting(
            prepared.rows, prepared.spare, len(classes), self.seed, encoding.schema() if encoding else None
        )
        if may_scale_by_its_rows and self.given.is_table:
            split = replace(split, unused=split.train)
        trainer = DefenseTrainer(
            self.defense, self.model, self.recipe, self.hardware, preparation=prepared.preparation
        )
        try:
            result = trainer.train(split, self.seed)
            recalibration = Recalibrator(trainer, split, self.seed).of(result)
        except (NotApplicable, ContractError) as error:
            raise InputError(str(error)) from error
        is_scaled = encoding is not None and encoding.is_scaled
        notes = [note for note in result.notes if not (is_scaled and note == UNSCALED)]
        return Fitted(
            self.defense,
            self.model,
            result.spec,
            classes,
            result.facts,
            [*notes, *_notes_on_the_data(self.model, encoding)],
            result.state,
            column_names(self.given.x),
            encoding,
            self.recipe,
            prepared.preparation,
            knows_persons=self.given.unit is not None,
            device=self.hardware.device,
            recalibration=recalibration,
            plugins=self.registry.files,
        )


def _with_preparation_on_top(job: _Fit, first: Fitted) -> Fitted:
    """For a defense that reports an ε and has no `privacy_budget`. The two costs are simply added."""
    delta = float(first.facts.get("delta", 0)) or _DELTA_WHERE_NONE_IS_REPORTED
    # Its own ε may be for replacing a record, so the preparation must cover that too.
    fitted = job.privately(PrivacyBudget(float(first.facts["epsilon"]), delta, replaces=True))
    cost = fitted.preparation
    if not cost.mu:
        return fitted
    total = {
        "epsilon": float(fitted.facts["epsilon"]) + gaussian_epsilon(cost.mu, cost.delta),
        "delta": float(fitted.facts.get("delta", 0)) + 2 * cost.delta,
    }
    return replace(fitted, facts=fitted.facts | total)


def _notes_on_the_data(model: Model, encoding: Encoding | None) -> Iterator[str]:
    for outside in filter(None, [model.outside_data(), encoding and encoding.encoder_in_use]):
        yield f"it starts from {outside}, whose training data is not protected"
    for column in encoding.columns if encoding else ():
        if column.kind == "left-out":
            yield f"{column.name}: {column}"
