"""A torch module, or a Hugging Face classifier. This imports no torch: whoever has a module has done that."""

import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from bench.api import InputError
from bench.auditing.live.model import Conventions, LiveModel, main_output
from bench.auditing.trainers import ReferenceTrainer
from bench.records.containers import as_array, count, is_tensor, taken

if TYPE_CHECKING:
    from bench.auditing.live.audit import LiveAudit

_ROWS_AT_ONCE = 256
_TEXTS_AT_ONCE = 32


class TorchModule(LiveModel):
    order = 40

    @classmethod
    def recognises(cls, model: Any) -> bool:
        return is_torch_module(model) or is_pipeline(model)

    def __init__(self, model: Any, what: str, conventions: Conventions) -> None:
        if is_pipeline(model):  # it gives only its top class, so its model and tokenizer are audited
            conventions = replace(conventions, tokenizer=conventions.tokenizer or model.tokenizer)
            model = model.model
        super().__init__(model, what, conventions)
        self.may_give_logits = not hasattr(model, "predict_proba")
        self.device = str(_some_weight(model).device)

    def parts(self) -> list[object]:
        return [*self.model.modules(), self.conventions.tokenizer]

    def own_trainer(self, audit: "LiveAudit") -> ReferenceTrainer | None:
        from bench.auditing.kinds.torch_module.fresh_weights import FreshWeights

        classifies_images = audit.split.records.spec.is_image and "probs" in audit.subject.offers
        return FreshWeights(audit) if classifies_images else None

    def ready_to_answer(self) -> AbstractContextManager[None]:
        return evaluating(self.model)

    def answer(self, rows: Any) -> Any:
        if not self.may_give_logits:
            return super().answer(rows)
        step = _ROWS_AT_ONCE
        if self.conventions.tokenizer is not None:
            step = 1 if self.conventions.tokenizer.pad_token is None else _TEXTS_AT_ONCE
        batches = np.split(np.arange(count(rows)), range(step, count(rows), step))
        return np.concatenate(
            [as_array(forward(self.model, taken(rows, each), self.conventions)) for each in batches]
        )


def is_torch_module(value: Any) -> bool:
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].nn.Module)


def is_pipeline(value: Any) -> bool:
    return type(value).__name__ in ("TextClassificationPipeline", "TextGenerationPipeline")


@contextmanager
def evaluating(module: Any) -> Iterator[None]:
    """Each layer gets its own mode back afterwards."""
    modes = {layer: layer.training for layer in module.modules()}
    try:
        module.eval()
        with sys.modules["torch"].no_grad():
            yield
    finally:
        for layer, was_training in modes.items():
            layer.training = was_training


def _some_weight(module: Any) -> Any:
    tensors = (*module.parameters(), *module.buffers())
    return next((each for each in tensors if each.is_floating_point()), sys.modules["torch"].zeros(()))


def forward(module: Any, batch: Any, conventions: Conventions) -> Any:
    """The module's [rows, outputs] for some of the user's rows, which move to its device and type."""
    weight = _some_weight(module)
    if conventions.tokenizer is not None:
        output = module(**_tokenized(module, conventions.tokenizer, batch).to(weight.device))
    elif isinstance(batch, list) and isinstance(batch[0], str):
        if hasattr(module, "main_input_name"):
            raise InputError("a Hugging Face model cannot read texts by itself; pass tokenizer=")
        output = module(batch)
    else:
        inputs = batch if is_tensor(batch) else sys.modules["torch"].tensor(as_array(batch))
        output = module(inputs.to(weight.device, weight.dtype if inputs.is_floating_point() else None))
    output = main_output(output, count(batch), conventions.output_widths)
    if sum(size > 1 for size in output.shape[1:]) > 1:
        raise InputError(
            f"the module gives an array of shape {tuple(output.shape[1:])} for each record, and not one "
            "row of logits. Pass loss="
        )
    return output.reshape(count(batch), -1)


def _tokenized(module: Any, tokenizer: Any, batch: Any) -> Any:
    cells = np.asarray(batch, dtype=object).reshape(count(batch), -1)
    if cells.shape[1] > 2 or not all(isinstance(cell, str) for cell in cells.flat):
        raise InputError("with tokenizer=, each row must be a text, or a pair of texts")
    positions = getattr(getattr(module, "config", None), "max_position_embeddings", 0)
    # A tokenizer that was saved without a limit has a huge one.
    longest = min(tokenizer.model_max_length, positions if positions > 0 else 1 << 20)
    pads = tokenizer.pad_token is not None
    return tokenizer(
        *cells.T.tolist(), padding=pads, truncation=True, max_length=longest, return_tensors="pt"
    )


KIND = TorchModule
