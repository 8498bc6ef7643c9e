"""The fine-tuned model and its base, ready to be compared."""

import copy
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from bench.api import InputError
from bench.auditing.kinds.language import can_generate
from bench.auditing.kinds.language.loading import load_model, load_tokenizer
from bench.auditing.kinds.language.texts import Encoded
from bench.auditing.kinds.torch_module import is_pipeline

_LONGEST_TEXT = 2048  # which bounds the memory of one text's logits


@dataclass(frozen=True, eq=False)
class LanguageModel:
    module: Any
    tokenizer: Any
    state: Callable[[], AbstractContextManager[Any]] = nullcontext
    """A PEFT model is its own base while its adapter is switched off."""

    @property
    def longest(self) -> int:
        """The most tokens that it reads at once."""
        positions = getattr(self.module.config.get_text_config(), "max_position_embeddings", None) or -1
        return min(positions, _LONGEST_TEXT) if positions > 0 else _LONGEST_TEXT

    def knows(self, texts: Sequence[Encoded]) -> bool:
        """Whether all of these ids are in its vocabulary."""
        vocabulary = self.module.get_input_embeddings().weight.shape[0]
        return all(text.ids.max(initial=0) < vocabulary for text in texts)


@dataclass(frozen=True, eq=False)
class ModelPair:
    target: LanguageModel
    base: LanguageModel | None

    @classmethod
    def of(cls, model: Any, base: Any, tokenizer: Any) -> "ModelPair":
        """Each argument is the object itself, or else a folder or a name on the hub."""
        if is_pipeline(model):
            return cls.of(model.model, base, tokenizer or model.tokenizer)
        module = load_model(model, base if _is_name(base) else None) if _is_name(model) else model
        if _is_name(tokenizer):
            tokenizer = load_tokenizer(tokenizer)
        for source in (model, getattr(module, "name_or_path", None), base):
            if tokenizer is None and source and _is_name(source):
                tokenizer = load_tokenizer(source)
        if tokenizer is None:
            raise InputError("the model has no tokenizer. Save it in the model's folder, or pass tokenizer=")
        target = LanguageModel(module, tokenizer)

        is_built_on_base = base is None or (_is_name(model) and _is_name(base))
        if is_built_on_base or any(base is layer for layer in module.modules()):
            if hasattr(module, "disable_adapter"):
                return cls(target, replace(target, state=module.disable_adapter))
            if getattr(module, "_hf_peft_config_loaded", False):
                return cls(target, replace(target, state=lambda: _without_adapters(module)))
        return cls(target, None if base is None else _as_base(base, target))

    @property
    def differ_in_shape(self) -> bool:
        """Whether the base cannot be what the target was fine-tuned from."""

        def shape(model: LanguageModel) -> list[Any]:
            config = model.module.config.get_text_config()
            return [
                getattr(config, name, None) for name in ("model_type", "hidden_size", "num_hidden_layers")
            ]

        return self.base is not None and shape(self.base) != shape(self.target)


def _is_name(given: Any) -> bool:
    return isinstance(given, str | Path)


def _as_base(base: Any, target: LanguageModel) -> LanguageModel:
    module = load_model(base) if _is_name(base) else base
    if not can_generate(module):
        raise InputError("base must be a causal language model, or the folder or the name of one")
    # The target stays as it is released. Rounding the base alike keeps rounding out of their difference.
    if module.dtype != target.module.dtype:
        module = _in_format(module if _is_name(base) else copy.deepcopy(module), target.module.dtype)
    tokenizer = None
    with suppress(InputError):  # a model that was made in memory has no folder
        tokenizer = load_tokenizer(module.name_or_path) if module.name_or_path else None
    return LanguageModel(module, tokenizer or target.tokenizer)


def _in_format(module: Any, dtype: Any) -> Any:
    """Only the weights change, as when a model is loaded. Tables of positions keep their precision."""
    for weight in module.parameters():
        weight.data = weight.data.to(dtype)
    return module


@contextmanager
def _without_adapters(module: Any) -> Iterator[None]:
    module.disable_adapters()
    try:
        yield
    finally:
        module.enable_adapters()
