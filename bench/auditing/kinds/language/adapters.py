"""PEFT adapters, whether PEFT wraps the model or transformers attached them."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

_KINDS_THAT_ONLY_ADD = {
    "LORA",
    "ADALORA",
    "IA3",
    "LOHA",
    "LOKR",
    "PROMPT_TUNING",
    "P_TUNING",
    "PREFIX_TUNING",
}
# Others, such as PiSSA, move a part of the base's weights into the adapter.
_STARTS_THAT_KEEP_THE_BASE = (True, False, "gaussian", "eva", "orthogonal")


def configs_of(module: Any) -> list[Any]:
    return list(getattr(module, "peft_config", {}).values())


def unwrapped(module: Any) -> Any:
    """Transformers' own model, which still holds the adapter's layers but not its prompts."""
    return module.get_base_model() if hasattr(module, "get_base_model") else module


def virtual_tokens(module: Any) -> int:
    """The positions that a tuned prompt takes up before the text."""
    return max((each.num_virtual_tokens for each in configs_of(module) if each.is_prompt_learning), default=0)


def leaves_its_base_intact(module: Any) -> bool:
    """Whether switching the adapters off is known to give the model that they were put on."""
    configs = configs_of(module)
    only_add = all(
        config.peft_type.value in _KINDS_THAT_ONLY_ADD
        and getattr(config, "init_lora_weights", True) in _STARTS_THAT_KEEP_THE_BASE
        and getattr(config, "bias", "none") == "none"
        and not getattr(config, "layer_replication", None)
        for config in configs
    )
    is_merged = any(getattr(layer, "merged", False) for layer in _switches(module))
    # An adapter's weights are kept under its name.
    trains_the_base = any(
        weight.requires_grad and module.peft_config.keys().isdisjoint(name.split("."))
        for name, weight in module.named_parameters()
    )
    return only_add and not is_merged and not trains_the_base


@contextmanager
def switched_off(module: Any) -> Iterator[None]:
    """Each layer gets its own state back. Transformers' own switch would leave a saved head off."""
    was_on = {layer: not layer.disable_adapters for layer in _switches(module)}
    was_trainable = {weight: weight.requires_grad for weight in module.parameters()}
    try:
        for layer in was_on:
            layer.enable_adapters(False)
        yield
    finally:
        for layer, is_on in was_on.items():
            layer.enable_adapters(is_on)
        for weight, is_trainable in was_trainable.items():
            weight.requires_grad_(is_trainable)


def _switches(module: Any) -> list[Any]:
    from peft.tuners.tuners_utils import BaseTunerLayer
    from peft.utils.other import AuxiliaryTrainingWrapper

    return [
        layer for layer in module.modules() if isinstance(layer, BaseTunerLayer | AuxiliaryTrainingWrapper)
    ]
