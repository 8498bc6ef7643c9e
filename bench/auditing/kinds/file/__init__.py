"""A model that is known only by a file of its answers. Its references are files too."""

import hashlib
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from bench.api import Schema
from bench.api.data import Signal
from bench.auditing.audited import AuditedModel
from bench.auditing.kinds import Kind
from bench.auditing.kinds.file.answers import SavedModel
from bench.auditing.kinds.file.reading import read_answer_file
from bench.auditing.kinds.file.references import references_from_files
from bench.auditing.probabilities import seems_misordered
from bench.auditing.references import References
from bench.auditing.request import AuditRequest
from bench.auditing.side_files import SideFiles
from bench.auditing.sides import check_sides
from bench.checks.blind import BlindCheck
from bench.records.forms import records_without_features
from bench.report.wording import listed
from bench.results.manifest import AuditFacts, ModelIdentity

_LIMITS = (
    "Attacks that change a record did not run, since a file cannot answer new queries. Members and "
    "non-members were checked for a shift only in their labels and groups."
)
_MISORDERED = "The model is far more accurate with its classes in another order. Check the columns' names."
_ADD_REFERENCES = (
    "bench.audit(model, members=(x_train, y_train), non_members=(x_test, y_test)) in Python, or add "
    "--reference FILE for models trained on folds of these records"
)
_SEND_QUERIES = "bench.audit(model, ...) in Python, which also sends changed queries"
_MOST_COLUMNS_NAMED = 30


class FileOfAnswers(Kind, AuditedModel):
    order = 10

    @classmethod
    def recognises(cls, model: Any) -> bool:
        return isinstance(model, SideFiles)

    @classmethod
    def open(cls, request: AuditRequest) -> AuditedModel:
        return cls(request.model)

    def __init__(self, files: SideFiles) -> None:
        self._files = files
        self._file = file = read_answer_file(files)
        check_sides(file.sides.member, f"{file.path}: column 'member'")
        file.sides.find_persons(str(file.path))
        split = file.sides.split(records_without_features(np.arange(len(file.y)), Schema()))
        kept = split.records.number
        signal: Signal = "log-odds" if file.answers.loss is None else "loss"
        records = split.records.with_truths(file.y[kept], signal, file.classes)
        self.split = replace(split, records=records)
        self.subject = SavedModel(file.answers[kept], records)
        if not files.references:
            self.lacks_references_because = "no --reference file was given"

    def references(self, count: int | None, shift: BlindCheck | None) -> References:
        """As many as the files give."""
        if self.lacks_references_because:
            return References(unavailable_because=self.lacks_references_because)
        like_the_audited = replace(self._files, non_members=None, person_column=None, groups=())
        files = [read_answer_file(replace(like_the_audited, path=path)) for path in self._files.references]
        return references_from_files(files, self._file, self.subject, self.split)

    def facts(self, references: References) -> AuditFacts:
        file = self._file
        remarks = [*file.sides.remarks, _LIMITS]
        if file.answers.probs is not None and seems_misordered(file.answers.probs, file.y):
            remarks.append(_MISORDERED)
        if file.unused_columns:
            remarks.append(
                f"These columns were not used: {listed(file.unused_columns, _MOST_COLUMNS_NAMED)}."
            )
        takes_references = "signal" in file.answers.offered and not file.is_only_confidence
        return AuditFacts(
            identity=_identity(self._files),
            answers=file.answers.kinds,
            remarks=remarks,
            next_step=_ADD_REFERENCES if takes_references and not references.models else _SEND_QUERIES,
        )


def _identity(files: SideFiles) -> ModelIdentity:
    digests = []
    for path in filter(None, (files.path, files.non_members)):
        digest = hashlib.sha256()
        for part in sorted(filter(Path.is_file, path.rglob("*"))) if path.is_dir() else [path]:
            digest.update(part.read_bytes())
        digests.append(digest.hexdigest())
    return ModelIdentity(
        kind="a model that is known only by its saved answers",
        digest=" and ".join(digests),
        digest_of="the members' file and the non-members' file"
        if files.non_members
        else "the file of its answers",
    )


KIND = FileOfAnswers
