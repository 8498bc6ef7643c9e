"""Texts and chats as token ids, with the tokens that are scored."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from jinja2 import TemplateError

from bench.api import Array, InputError
from bench.api.tokens import Turns

Chat = list[dict[str, Any]]

_ROLES = ("system", "developer", "user", "assistant", "tool")
_HALF_A_CHARACTER = re.compile("[\ud800-\udfff]")
_MARK = "\ue000mark\ue000"  # of private use, so that no template holds it


@dataclass(frozen=True)
class Rendered:
    """A text as the model reads it. All that lies outside its answers counts as its prompts."""

    text: str
    answers: Sequence[slice]

    def part(self, turns: Turns) -> str:
        parts = self.answers
        if turns == "prompts":
            edges = [0, *(edge for answer in self.answers for edge in (answer.start, answer.stop)), None]
            parts = list(map(slice, edges[::2], edges[1::2]))
        return "\n".join(self.text[part] for part in parts)


@dataclass(frozen=True, eq=False)
class Encoded:
    ids: Array
    is_answer: Array
    """For each id but the first, which nothing predicts."""


def as_texts_or_chats(side: Any, name: str) -> list[str | Chat]:
    """One side of an audit, checked."""
    if isinstance(side, str | Mapping) or not hasattr(side, "__iter__") or hasattr(side, "columns"):
        raise InputError(f"{name} must be a list of texts, or a list of chats")
    return [checked_text_or_chat(each, f"{name}[{position}]") for position, each in enumerate(side)]


def checked_text_or_chat(given: Any, place: str) -> str | Chat:
    if _HALF_A_CHARACTER.search(
        str(given) if isinstance(given, str) else json.dumps(given, ensure_ascii=False, default=str)
    ):
        raise InputError(f"{place} holds half of a character, as where an emoji was cut in two. Remove it")
    if isinstance(given, str) and given.strip():
        return str(given)
    turns = list(given) if isinstance(given, list | tuple | np.ndarray) else []
    if not turns or not all(isinstance(turn, Mapping) and "role" in turn for turn in turns):
        raise InputError(
            f"{place} is empty, or is neither a text nor a chat. A chat is a list of turns such as "
            '{"role": "user", "content": "Hello"}'
        )
    for turn in turns:
        if turn["role"] not in _ROLES or not isinstance(turn.get("content") or "", str):
            raise InputError(
                f"{place}: each turn needs a text as its content, and one of the roles {', '.join(_ROLES)}"
            )
    return [dict(turn) for turn in turns]


def render(given: str | Chat, tokenizer: Any) -> Rendered:
    if isinstance(given, str):
        return Rendered(given, [slice(0, len(given))])
    if not tokenizer.chat_template:
        raise InputError(
            "the tokenizer has no chat template. Give the tokenizer of the fine-tuning, or give each chat as "
            "the plain text that the model was trained on"
        )
    text = _through_template(given, tokenizer)
    answers = []
    for position, turn in enumerate(given):
        if turn["role"] == "assistant" and turn.get("content"):
            # A search for the content itself might find it in the template's own words.
            marked = [*given[:position], turn | {"content": _MARK}, *given[position + 1 :]]
            before, mark, after = _through_template(marked, tokenizer).partition(_MARK)
            if not mark:
                raise InputError("the chat template leaves turns out, so give each chat as a plain text")
            start = _common_length(text, before)
            end = len(text) - _common_length(text[::-1], after[::-1])
            answers.append(slice(start, end))
    return Rendered(text, answers)


def _through_template(chat: Chat, tokenizer: Any) -> str:
    try:
        return str(tokenizer.apply_chat_template(chat, tokenize=False))
    except TemplateError as error:
        raise InputError(f"the chat template refuses a chat: {error}") from error


def _common_length(first: str, second: str) -> int:
    for position, (one, other) in enumerate(zip(first, second, strict=False)):
        if one != other:
            return position
    return min(len(first), len(second))


def encode(texts: Sequence[Rendered], tokenizer: Any) -> list[Encoded]:
    """Each starts with exactly one start token, if the tokenizer has one."""
    found = tokenizer(
        [text.text for text in texts], add_special_tokens=False, return_offsets_mapping=True, verbose=False
    )
    if "offset_mapping" not in found:
        raise InputError("the tokenizer does not say where its tokens lie. Load it with use_fast=True")
    start_token = tokenizer.bos_token_id
    encoded = []
    for text, ids, offsets in zip(texts, found["input_ids"], found["offset_mapping"], strict=True):
        if start_token is not None:
            own_starts = next(
                (position for position, each in enumerate(ids) if each != start_token), len(ids)
            )
            ids = [start_token, *ids[own_starts:]]
            offsets = [(0, 0), *offsets[own_starts:]]
        starts, ends = np.array(offsets[1:]).reshape(-1, 2).T
        is_answer = np.zeros(len(starts), dtype=bool)
        for answer in text.answers:
            is_answer |= (np.maximum(ends, starts + 1) > answer.start) & (starts < answer.stop)
        encoded.append(Encoded(np.array(ids, dtype=np.int64), is_answer))
    return encoded
