"""The usual forms of fine-tuning data, each read as a text, a completion or a chat."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from bench.api import InputError

Turn = dict[str, Any]

KEYS = ("text", "messages", "conversations", "prompt", "completion", "tools")
"""Those of a row, or the columns of a table, that an example is read from."""

_ROLES = ("system", "developer", "user", "assistant", "tool")
_ROLES_OF_SHAREGPT = {
    "human": "user",
    "gpt": "assistant",
    "function_call": "assistant",
    "observation": "tool",
}
_HALF_A_CHARACTER = re.compile("[\ud800-\udfff]")
_FORMS = (
    'Give a text, a chat such as [{"role": "user", "content": "Hello"}, ...], or a row with "messages", '
    '"conversations", or "prompt" and "completion"'
)


@dataclass(frozen=True)
class Completion:
    """It follows its prompt directly, with no template."""

    prompt: str
    completion: str


@dataclass(frozen=True)
class Chat:
    turns: list[Turn]
    tools: Any = None
    """Those that the model may call, which a template writes into the prompt."""


Example = str | Completion | Chat


def rows_of(side: Any, name: str) -> list[Any]:
    """One side of an audit. A table gives a dict for each row."""
    if hasattr(side, "columns") and hasattr(side, "to_dict"):
        return list(side.to_dicts() if hasattr(side, "to_dicts") else side.to_dict("records"))
    if isinstance(side, str | Mapping) or not hasattr(side, "__iter__"):
        raise InputError(f"{name} must be a list of texts, or a list of chats")
    return list(side)


def as_example(given: Any, place: str) -> Example:
    given = _plain(given)
    if _HALF_A_CHARACTER.search(json.dumps(given, ensure_ascii=False, default=str)):
        raise InputError(f"{place} holds half of a character, as where an emoji was cut in two. Remove it")
    row = given if isinstance(given, dict) else {"text": given}
    prompt = row.get("prompt")
    completion = row.get("completion")
    content = row.get("text", row.get("messages", row.get("conversations")))
    if content is None and isinstance(prompt, str) and isinstance(completion, str) and prompt + completion:
        return Completion(prompt, completion)
    if content is None and isinstance(prompt, list) and isinstance(completion, list):
        content = prompt + completion

    if isinstance(content, str) and content.strip():
        if "text" not in row:
            raise InputError(f"{place} holds a text where a chat belongs. Save chats as JSON Lines")
        return content
    if not isinstance(content, list) or not content:
        raise InputError(f"{place} is empty, or is neither a text nor a chat. {_FORMS}")
    tools = row.get("tools")
    try:
        tools = json.loads(tools) if isinstance(tools, str) and tools else tools
    except ValueError as error:
        raise InputError(f"{place}: its tools are not JSON") from error
    return Chat([_as_turn(turn, place) for turn in content], tools or None)


def _plain(value: Any) -> Any:
    """In Python's own types. Arrow gives every row the keys of all rows, so empty ones are dropped."""
    if isinstance(value, Mapping):
        items = {key: _plain(item) for key, item in value.items()}
        return {key: item for key, item in items.items() if item is not None}
    if isinstance(value, list | tuple | np.ndarray):
        return list(map(_plain, value))
    if isinstance(value, float) and np.isnan(value):
        return None
    return str(value) if isinstance(value, str) else value


def _as_turn(given: Any, place: str) -> Turn:
    turn = dict(given) if isinstance(given, dict) else {}
    if "from" in turn:
        speaker = turn.pop("from")
        turn = {"role": _ROLES_OF_SHAREGPT.get(speaker, speaker), "content": turn.pop("value", "")} | turn
    if turn.get("role") not in _ROLES:
        raise InputError(f"{place}: each turn needs one of the roles {', '.join(_ROLES)}. {_FORMS}")
    content = turn.get("content", "")
    parts = content if isinstance(content, list) else [content]
    texts = [part.get("text") if isinstance(part, dict) else part for part in parts]
    if not all(isinstance(text, str) for text in texts):
        raise InputError(f"{place}: a turn holds something other than text, which an audit cannot score")
    return turn | {"content": "".join(map(str, texts))}
