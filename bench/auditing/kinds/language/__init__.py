"""A causal language model, or the folder or name of one. It is compared with its base, token by token."""

from pathlib import Path
from typing import Any

from bench.auditing.audited import AuditedModel
from bench.auditing.kinds import Kind
from bench.auditing.kinds.torch_module import is_pipeline, is_torch_module
from bench.auditing.request import AuditRequest
from bench.installation import saying_what_to_install


class CausalLanguageModel(Kind):
    order = 20

    @classmethod
    def recognises(cls, model: Any) -> bool:
        return isinstance(model, str | Path) or can_generate(model.model if is_pipeline(model) else model)

    @classmethod
    def open(cls, request: AuditRequest) -> AuditedModel:
        with saying_what_to_install("the audit of a language model"):
            from bench.auditing.kinds.language.audit import LanguageAudit

        return LanguageAudit(request)


def can_generate(model: Any) -> bool:
    """Whether it is a causal language model of Hugging Face's, or a PEFT model around one."""
    if not (is_torch_module(model) and hasattr(model, "can_generate")):
        return False
    return bool(model.can_generate()) and not model.config.is_encoder_decoder


KIND = CausalLanguageModel
