"""A live model with its records, ready for the driver."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import sklearn

from bench.api import Array, InputError
from bench.auditing.audited import CLONES, FROM_TRAIN, FunctionTrainer, TrainableModel, libraries_of
from bench.auditing.live.classifier import LiveClassifier
from bench.auditing.live.losses import LiveLoss
from bench.auditing.live.model import Conventions, LiveModel, live_model
from bench.auditing.live.outputs import gives_amounts, has_several_labels_a_row, output_widths
from bench.auditing.live.queries import answers_on_records
from bench.auditing.live.user_rows import UserRows
from bench.auditing.references import References, checked_references, closest_references
from bench.auditing.request import AuditRequest, Train
from bench.auditing.trainers import Training
from bench.checks.blind import BlindCheck
from bench.protocol.needs import ANSWER_NAMES, ANSWERS
from bench.protocol.subject import Subject
from bench.results.manifest import AuditFacts, ModelIdentity
from bench.seeds import digest

_ONLY_LABELS = (
    "Only the model's labels were audited. If its probabilities or scores will be released, audit those, "
    "since they usually show far more."
)
_NONE_ASKED_FOR = References(unavailable_because="none was asked for")


class LiveAudit(TrainableModel):
    subject: LiveClassifier | LiveLoss
    answers_changed_queries = True

    def __init__(self, kind: type[LiveModel], request: AuditRequest) -> None:
        if request.base is not None or request.max_length:
            raise InputError(
                "base and max_length are for a causal language model of Hugging Face's, without loss="
            )
        self.request = request
        self.model = kind(request.model, "model", Conventions(sklearn.get_config(), request.tokenizer))
        rows = UserRows.of(request, self.model.feature_names())
        self.subject = self._as_subject(rows)
        self.split = replace(rows.split, records=self.subject.records)
        self._remarks = rows.remarks if "signal" in self.subject.offers else [*rows.remarks, _ONLY_LABELS]

        self.default_name = self.model.name(request.attacks.registry)
        self.device = self.model.device
        self.libraries = libraries_of(self.model.parts())
        self.reported = self.model.reported
        self.has_oracle = self.model.has_oracle

    def _as_subject(self, rows: UserRows) -> LiveClassifier | LiveLoss:
        """Asks the model about every record, which shows its task and any fault in its answers."""
        model = self.model
        split = rows.split
        classes = self.request.classes
        if self.request.loss is not None:
            return LiveLoss.of_a_loss(model, split, self.request.loss, rows.all_truths)
        truths = rows.all_truths[split.records.number]
        if has_several_labels_a_row(truths) and model.task != "regressor":
            raise InputError(
                "y has several labels in a row, as for a multi-label model. Pass loss=, a function "
                "loss(model, x, y) that gives one number for each row"
            )
        model.conventions = replace(model.conventions, output_widths=output_widths(truths, classes))
        outputs = answers_on_records(lambda given_rows, _: model.outputs(given_rows), model, split.records)
        if classes is None and gives_amounts(model, outputs, truths):
            return LiveLoss.of_a_regressor(model, split, outputs, rows.all_truths)
        return LiveClassifier.of_the_audited(model, split, outputs, truths, classes)

    def training(self, function: Train, rows: Array, seed: Any) -> Training:
        records = self.split.records
        call = partial(function, records.given_rows(rows), records.truths_as_given(rows), seed)
        return partial(_under_the_config, self.model.conventions.sklearn_config, call)

    def as_reference(self, model: Any, trained_on: Array) -> Subject:
        if model is self.model.model:
            raise InputError("train gave the audited model itself; it must fit a new one")
        return self.subject.reference(live_model(model, "a reference", self.model.conventions), trained_on)

    def references(self, count: int | None, shift: BlindCheck | None) -> References:
        from bench.auditing.live.stand_ins import find_stand_ins

        progress = self.request.progress
        if count == 0:
            return _NONE_ASKED_FOR
        if function := self.request.train or self.request.train_a_clone:
            trainer = FunctionTrainer(self, function, FROM_TRAIN if self.request.train else CLONES)
            return checked_references(trainer, self.subject, self.split, count, shift, progress=progress)
        ways = [lambda: self.model.own_trainer(self), lambda: find_stand_ins(self)]
        return closest_references(ways, self.subject, self.split, count, shift, progress=progress)

    def facts(self, references: References) -> AuditFacts:
        identity = ModelIdentity(
            kind=self.model.description(self.request.attacks.registry),
            digest=digest(self.subject.client.first_answers),
            digest_of="its answers on these records",
        )
        return AuditFacts(
            identity=identity,
            answers=[ANSWER_NAMES[answer] for answer in sorted(ANSWERS & self.subject.offers)],
            error_measure=self.subject.measure.name if isinstance(self.subject, LiveLoss) else "",
            queries_received=self.model.queries,
            stored_records=self.subject.stored_records(self.split),
            remarks=self._remarks,
            next_step=self._next_step(references),
        )

    def _next_step(self, references: References) -> str:
        if references is _NONE_ASKED_FOR:
            return "audit again with the default `attacks` and `references`, which usually find far more"
        if references.check.problem:
            return (
                "pass train= to bench.audit: a function train(x, y, seed) that trains a model like this one"
            )
        return 'hold each release to a limit, as with audit.assert_within("5%")'


def _under_the_config(sklearn_config: Mapping[str, Any], training: Training) -> Any:
    with sklearn.config_context(**sklearn_config):
        return training()
