"""Models and tokenizers from folders or the hub. Only safetensors are read, and no code of theirs runs."""

import json
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch
from packaging.version import Version
from safetensors import SafetensorError, safe_open

from bench.api import InputError

NOT_CAUSAL = (
    "so it is no causal language model. Audit a classifier from Python, as the loaded model with "
    "(texts, labels) and tokenizer=, and a masked model with loss="
)
_FILES_WITHOUT_WEIGHTS = ["*.json", "*.txt", "*.model", "*.jinja"]
_FILES_OF_A_MODEL = [*_FILES_WITHOUT_WEIGHTS, "*.safetensors"]
_FILES_OF_A_TOKENIZER = ("tokenizer.json", "tokenizer.model", "vocab.json")
_CAUSAL_HEADS = ("", "CausalLM", "ConditionalGeneration")
_OLDEST_SAFE_PEFT = "0.22"  # older ones import a module that an adapter's configuration names
_INSTALL = "a language model needs the text extra: pip install transformers peft"


def folder_of(name: str | Path, files: Sequence[str] = _FILES_OF_A_MODEL) -> Path:
    from huggingface_hub import snapshot_download

    if Path(name).expanduser().is_dir():
        return Path(name).expanduser()
    try:
        return Path(snapshot_download(str(name), allow_patterns=list(files), ignore_patterns="*/*"))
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
    for architecture in config.get("architectures") or ():
        if architecture.partition("For")[2] not in _CAUSAL_HEADS:
            raise InputError(f"{folder} holds a {architecture}, {NOT_CAUSAL}")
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

    if Version(version("peft")).release < Version(_OLDEST_SAFE_PEFT).release:
        raise InputError(f"peft before {_OLDEST_SAFE_PEFT} can run code from an adapter's folder; upgrade it")
    _check_safetensors(folder, ["adapter_model.safetensors"])
    config = json.loads((folder / "adapter_config.json").read_bytes())
    if config.get("task_type") not in (None, "CAUSAL_LM"):
        raise InputError(f"{folder} holds an adapter for the task {config['task_type']}, {NOT_CAUSAL}")
    base = base or config.get("base_model_name_or_path")
    if not base or (folder_of(base) / "adapter_config.json").exists():
        raise InputError(f"{folder} holds an adapter. Name the whole model that it belongs on, as its base")
    model = load_model(base)
    if vocabulary := _saved_vocabulary(folder / "adapter_model.safetensors", model):
        model.resize_token_embeddings(vocabulary, mean_resizing=False)
    return PeftModel.from_pretrained(model, str(folder))


def _saved_vocabulary(file: Path, model: Any) -> int | None:
    """PEFT saves the embeddings beside an adapter if tokens were added."""
    ends = (model.get_input_embeddings(), model.get_output_embeddings())
    names = [name for name, layer in model.named_modules() if any(layer is end for end in ends)]
    suffixes = tuple(
        f"{name}{inner}.weight"
        for name in names
        for inner in ("", ".base_layer", ".token_adapter.base_layer")
    )
    with safe_open(file, "pt") as saved:
        keys = [key for key in saved.keys() if key.endswith(suffixes)]  # noqa: SIM118
        return int(saved.get_slice(keys[0]).get_shape()[0]) if keys else None


def _check_safetensors(folder: Path, files: list[str]) -> None:
    if not all(name.endswith(".safetensors") and (folder / name).exists() for name in files):
        raise InputError(
            f"{folder} has no weights as safetensors, and other formats can run code. Save the model again "
            "with save_pretrained"
        )


def load_tokenizer(name: str | Path) -> Any:
    """None if the model was saved without one."""
    folder = folder_of(name, _FILES_WITHOUT_WEIGHTS)
    if not any((folder / file).exists() for file in _FILES_OF_A_TOKENIZER):
        return None
    from transformers import AutoTokenizer

    try:
        return AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot load the tokenizer of {name}: {_first_line(error)}") from error


def _first_line(error: Exception) -> str:
    """With the next, if it only announces that."""
    first, *others = str(error).strip().splitlines() or [""]
    return f"{first} {others[0].strip()}" if first.endswith(":") and others else first
