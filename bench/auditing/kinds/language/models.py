"""The fine-tuned model and its base, ready to be compared."""

import copy
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch

from bench.api import InputError
from bench.auditing.kinds.language import adapters, can_generate
from bench.auditing.kinds.language.loading import NOT_CAUSAL, load_model, load_tokenizer
from bench.auditing.kinds.language.texts import Encoded
from bench.auditing.kinds.torch_module import evaluating, is_pipeline

_LONGEST_TEXT = 2048  # which bounds the memory of one text's logits


@dataclass(frozen=True, eq=False)
class LanguageModel:
    module: Any
    tokenizer: Any
    longest: int
    """The most tokens that it reads at once."""
    state: Callable[[], AbstractContextManager[Any]] = nullcontext
    """Some PEFT models are their own base while their adapter is switched off."""

    @property
    def device(self) -> torch.device:
        """Where its inputs go. With offloaded weights, accelerate's hooks move them on from there."""
        device: torch.device = self.module.get_input_embeddings().weight.device
        return torch.device("cpu") if device.type == "meta" else device

    def knows(self, texts: Sequence[Encoded]) -> bool:
        """Whether all of these ids are in its vocabulary."""
        vocabulary = self.module.get_input_embeddings().weight.shape[0]
        return all(text.ids.max(initial=0) < vocabulary for text in texts)

    def with_added_tokens(self) -> "LanguageModel":
        """A copy with a row for each of the tokenizer's ids. A new token is the mean of the old ones."""
        module = copy.deepcopy(self.module)
        known = module.get_input_embeddings().weight.shape[0]
        module.resize_token_embeddings(len(self.tokenizer), mean_resizing=False)
        for layer in (module.get_input_embeddings(), module.get_output_embeddings()):
            layer.weight.data[known:] = layer.weight.data[:known].mean(dim=0)
        return replace(self, module=module)

    def check_is_causal(self) -> None:
        """An encoder can be loaded as a causal model, and then reads the tokens that it is to predict."""
        ids = torch.tensor([[1, 2, 3, 4], [1, 2, 5, 6]], device=self.device)
        with evaluating(self.module):
            logits = self.module(input_ids=ids, attention_mask=torch.ones_like(ids), use_cache=False).logits
        first, second = logits[:, -4:].float()
        difference = (first - second).abs().amax(dim=1)
        rounding = 4 * torch.finfo(logits.dtype).eps * first.abs().max()
        if difference[:2].max() > rounding + 1e-3 * difference[2:].max():
            raise InputError(f"the model looks at later tokens, {NOT_CAUSAL}")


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
        target = LanguageModel(module, tokenizer, _longest_text(module))
        target.check_is_causal()

        # PEFT puts its layers into the object that it is given, so that object is no longer the base.
        is_inside_the_model = any(base is layer for layer in module.modules())
        if adapters.configs_of(module) and (base is None or is_inside_the_model):
            # A folder may hold embeddings too, which have replaced the base's own.
            if not _is_name(model) and adapters.leaves_its_base_intact(module):
                inner = adapters.unwrapped(module)
                return cls(target, replace(target, module=inner, state=lambda: adapters.switched_off(module)))
            base = _base_named_by_the_adapter(module)
        return cls(target, None if base is None else _as_base(base, target))


def _is_name(given: Any) -> bool:
    return isinstance(given, str | Path)


def _longest_text(module: Any) -> int:
    positions = getattr(module.config.get_text_config(), "max_position_embeddings", None) or -1
    return min(positions - adapters.virtual_tokens(module), _LONGEST_TEXT) if positions > 0 else _LONGEST_TEXT


def _base_named_by_the_adapter(module: Any) -> Any:
    name = adapters.configs_of(module)[0].base_model_name_or_path or adapters.unwrapped(module).name_or_path
    request = "switching this adapter off would not give its base. Load the base afresh, and pass it as base="
    if not name:
        raise InputError(request)
    try:
        return load_model(name)
    except InputError as error:
        raise InputError(f"{request} ({error})") from error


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
    if tokenizer is None or tokenizer.get_vocab().items() <= target.tokenizer.get_vocab().items():
        tokenizer = target.tokenizer  # which at most has tokens added
    return LanguageModel(module, tokenizer, min(target.longest, _longest_text(module)))


def _in_format(module: Any, dtype: Any) -> Any:
    """Only the weights change, as when a model is loaded. Tables of positions keep their precision."""
    for weight in module.parameters():
        weight.data = weight.data.to(dtype)
    return module
