"""A model that is known only by a file of its answers. Its references are files too."""

from typing import Any

from bench.auditing.audited import AuditedModel
from bench.auditing.kinds import Kind
from bench.auditing.kinds.file.audit import FileAudit
from bench.auditing.request import AuditRequest
from bench.auditing.side_files import SideFiles


class FileOfAnswers(Kind):
    order = 10

    @classmethod
    def recognises(cls, model: Any) -> bool:
        return isinstance(model, SideFiles)

    @classmethod
    def open(cls, request: AuditRequest) -> AuditedModel:
        return FileAudit(request.model)


KIND = FileOfAnswers
