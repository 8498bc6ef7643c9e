"""The fine-tuned model and its base, loaded and ready to be compared.

Only safetensors are read, and none of a model's own code runs.
"""

import copy
import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError

from bench.api import InputError
from bench.auditing.kinds.language import can_generate
from bench.auditing.kinds.language.texts import Encoded
from bench.auditing.kinds.torch_module import is_pipeline

_LONGEST_TEXT = 2048  # which bounds the memory of one text's logits
_FILES_OF_A_MODEL = ["*.json", "*.safetensors", "*.txt", "*.model", "*.jinja"]
_FILES_OF_A_TOKENIZER = ("tokenizer.json", "tokenizer.model", "vocab.json")
_INSTALL = "a language model needs the text extra: pip install transformers peft"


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


def folder_of(name: str | Path) -> Path:
    from huggingface_hub import snapshot_download

    if Path(name).expanduser().is_dir():
        return Path(name).expanduser()
    try:
        return Path(snapshot_download(str(name), allow_patterns=_FILES_OF_A_MODEL, ignore_patterns="*/*"))
    except (OSError, ValueError) as error:
        raise InputError(f"{name} is no folder, nor a model on the hub: {_first_line(error)}") from error


def load_model(name: str | Path, base: str | Path | None = None) -> Any:
    """A folder with a PEFT adapter is put on `base`, or else on the base that it names."""
    folder = folder_of(name)
    try:
        if (folder / "adapter_config.json").exists():
            return _with_adapter(folder, base)
        return _whole_model(folder).to("cuda" if torch.cuda.is_available() else "cpu")
    except ImportError as error:
        raise InputError(f"{_INSTALL} ({_first_line(error)})") from error
    except InputError:
        raise
    except (OSError, ValueError, KeyError, RuntimeError, SafetensorError) as error:
        raise InputError(f"cannot load {name} as a causal language model: {_first_line(error)}") from error


def _whole_model(folder: Path) -> Any:
    from transformers import AutoModelForCausalLM

    index = folder / "model.safetensors.index.json"
    files = json.loads(index.read_bytes())["weight_map"].values() if index.exists() else ["model.safetensors"]
    config = json.loads((folder / "config.json").read_bytes())
    _check_safetensors(folder, [*files, *filter(None, [config.get("transformers_weights")])])
    # A configuration may name an attention kernel, which is code from the hub.
    load: Any = AutoModelForCausalLM.from_pretrained
    model, loaded = load(
        folder,
        use_safetensors=True,
        trust_remote_code=False,
        attn_implementation="eager",
        dtype="auto",
        output_loading_info=True,
    )
    if loaded["missing_keys"]:
        raise InputError(
            f"{folder} lacks weights of a causal language model, such as {min(loaded['missing_keys'])}"
        )
    return model


def _with_adapter(folder: Path, base: str | Path | None) -> Any:
    from peft import PeftModel

    _check_safetensors(folder, ["adapter_model.safetensors"])
    base = base or json.loads((folder / "adapter_config.json").read_bytes()).get("base_model_name_or_path")
    if not base or (folder_of(base) / "adapter_config.json").exists():
        raise InputError(f"{folder} holds an adapter. Name the whole model that it belongs on, as its base")
    return PeftModel.from_pretrained(load_model(base), str(folder))


def _check_safetensors(folder: Path, files: list[str]) -> None:
    if not all(name.endswith(".safetensors") and (folder / name).exists() for name in files):
        raise InputError(
            f"{folder} has no weights as safetensors, and other formats can run code. Save the model again "
            "with save_pretrained"
        )


def load_tokenizer(name: str | Path) -> Any:
    """None if the model was saved without one."""
    folder = folder_of(name)
    if not any((folder / file).exists() for file in _FILES_OF_A_TOKENIZER):
        return None
    from transformers import AutoTokenizer

    try:
        return AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot load the tokenizer of {name}: {_first_line(error)}") from error


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]
