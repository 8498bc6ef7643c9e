"""Loading a model from a folder or the hub. Only safetensors are read, and none of the model's code runs."""

import json
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError

from bench.api import InputError

_FILES_OF_A_MODEL = ["*.json", "*.safetensors", "*.txt", "*.model", "*.jinja"]
_FILES_OF_A_TOKENIZER = ("tokenizer.json", "tokenizer.model", "vocab.json")
_INSTALL = "a language model needs the text extra: pip install transformers peft"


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
