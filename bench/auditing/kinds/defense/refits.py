"""References for what `bench.fit` gave: the same defense and settings, fitted again."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from bench.api import Recipe, Samples, as_labels
from bench.auditing.live.audit import LiveAudit
from bench.auditing.trainers import PortableTrainer, Training
from bench.engine.defender import UNSCALED, DefenseTrainer
from bench.engine.recalibrating import Recalibrator
from bench.fitted import Fitted
from bench.protocol.split import Split
from bench.protocol.subject import Subject
from bench.records.containers import as_array
from bench.registry import with_inner
from bench.tables.names import numbered_by
from bench.training.hardware import Hardware

_SHARE_KEPT_SPARE = 0.25


class Refits(PortableTrainer):
    description = "the same defense, fitted again"

    def __init__(self, audit: LiveAudit, fitted: Fitted) -> None:
        self._audit = audit
        self._fitted = fitted
        self.device = fitted.device
        self.scheduler = audit.request.scheduler
        split = audit.split
        records = split.records
        if any("spare" in part.required() for part in with_inner(fitted.defense)):
            # The defense's own spare rows were not kept, so some of the non-members take their part.
            self.spare_non_members = int(_SHARE_KEPT_SPARE * (~split.is_member(split.candidates)).sum())
        y = numbered_by(fitted.classes, as_labels(as_array(records.given_y), len(records), "y"))
        # A defense that was fitted by record must be fitted again in that way, even in an audit of persons.
        unit = records.unit if fitted.knows_persons else None
        self._rows = Samples(fitted.features(records.given_rows(np.arange(len(records)))), y, unit)

    def training(self, split: Split, seed: int) -> Training:
        rows, spare = (self._rows[part[self._rows.y[part] >= 0]] for part in (split.train, split.spare))
        return partial(_fitted_again, self._fitted, rows, spare, seed)

    def as_subject(self, model: Any, split: Split) -> Subject:
        return self._audit.as_reference(model, split.train)


def _fitted_again(fitted: Fitted, rows: Samples, spare: Samples, seed: int) -> Fitted:
    schema = fitted.encoding.schema() if fitted.encoding else None
    split = Split.for_fitting(rows, spare, fitted.spec.classes, seed, schema)
    encoding_scales_the_inputs = fitted.encoding is not None and fitted.encoding.is_scaled
    if UNSCALED not in fitted.notes and not encoding_scales_the_inputs:
        # A reference needs no privacy, so its own rows may scale its inputs.
        split = replace(split, unused=split.train)
    recipe = fitted.recipe or Recipe()
    hardware = Hardware.choose(fitted.device)
    trainer = DefenseTrainer(fitted.defense, fitted.model, recipe, hardware, preparation=fitted.preparation)
    deployed = trainer.train(split, seed)
    refitted = replace(fitted, state=deployed.state)
    # Otherwise the calibration came from a trial model, and suits any model of the recipe.
    is_calibrated_on_its_rows = fitted.defense.answers_members_alike or fitted.defense.privacy_budget()
    if fitted.recalibration and is_calibrated_on_its_rows:
        return replace(refitted, recalibration=Recalibrator(trainer, split, seed).of(deployed))
    return refitted
