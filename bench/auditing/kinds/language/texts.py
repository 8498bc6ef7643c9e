"""Texts and chats as token ids, with the tokens that are scored."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from jinja2 import TemplateError

from bench.api import Array, InputError
from bench.api.tokens import Turns
from bench.auditing.kinds.language.examples import Chat, Completion, Example

_MARK = "\ue000mark\ue000"  # of private use, so that no template holds it
_FIRST_WORD = re.compile(r"\s*\S{0,12}")


@dataclass(frozen=True)
class Form:
    """How a trainer turned texts into ids."""

    has_special_tokens: bool = True
    """Whether it let the tokenizer add its own, as that does by default."""
    has_a_further_start: bool = False
    max_length: int | None = None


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

    def without_its_first_word(self) -> "Rendered":
        """The same text, of whose first answer that word is no longer a part, unless it is the only one."""
        if not self.answers:
            return self
        first, *others = self.answers
        word = _FIRST_WORD.match(self.text, first.start)
        assert word
        return Rendered(
            self.text, [slice(word.end(), first.stop) if word.end() < first.stop else first, *others]
        )

    def within(self, start: int, stop: int) -> "Rendered":
        """Only these characters."""
        kept = [each for each in self.answers if each.stop > start and each.start < stop]
        return Rendered(
            self.text[start:stop],
            [slice(max(each.start, start) - start, min(each.stop, stop) - start) for each in kept],
        )


@dataclass(frozen=True, eq=False)
class Encoded:
    ids: Array
    is_answer: Array
    """For each id but the first, which nothing predicts."""


def render(example: Example, tokenizer: Any) -> Rendered:
    if isinstance(example, str):
        return Rendered(example, [slice(0, len(example))])
    if isinstance(example, Completion):
        text = example.prompt + example.completion
        return Rendered(text, [slice(len(example.prompt), len(text))])
    if not tokenizer.chat_template:
        raise InputError(
            "the tokenizer has no chat template. Give the tokenizer of the fine-tuning, or give each chat as "
            "the plain text that the model was trained on"
        )
    text = _through_template(example, tokenizer)
    turns = example.turns
    answers = []
    for position, turn in enumerate(turns):
        if turn["role"] == "assistant" and (turn["content"] or turn.get("tool_calls")):
            # A search for the content itself might find it in the template's own words.
            marked = [*turns[:position], {"role": "assistant", "content": _MARK}, *turns[position + 1 :]]
            before, mark, after = _through_template(Chat(marked, example.tools), tokenizer).partition(_MARK)
            if not mark:
                raise InputError("the chat template leaves turns out, so give each chat as a plain text")
            start = _common_length(text, before)
            end = len(text) - _common_length(text[::-1], after[::-1])
            answers.append(slice(start, max(start, end)))
    return Rendered(text, answers)


def start_of_an_answer(tokenizer: Any) -> str:
    """What the template puts between a prompt and its answer."""
    marked = Chat([{"role": role, "content": _MARK} for role in ("user", "assistant")])
    return _through_template(marked, tokenizer).partition(_MARK)[2].partition(_MARK)[0].strip()


def _through_template(chat: Chat, tokenizer: Any) -> str:
    try:
        return str(tokenizer.apply_chat_template(chat.turns, tools=chat.tools, tokenize=False))
    except TemplateError as error:
        raise InputError(f"the chat template refuses a chat: {error}") from error


def _common_length(first: str, second: str) -> int:
    for position, (one, other) in enumerate(zip(first, second, strict=False)):
        if one != other:
            return position
    return min(len(first), len(second))


def cut(texts: Sequence[Rendered], tokenizer: Any, max_length: int) -> list[Rendered]:
    """Each as far as its first tokens go, or its last if the tokenizer cuts on the left."""
    found = _tokenized(texts, tokenizer, Form(has_special_tokens=False, max_length=max_length))
    return [
        text if len(offsets) < max_length else text.within(offsets[0][0], offsets[-1][1])
        for text, offsets in zip(texts, found["offset_mapping"], strict=True)
    ]


def encode(texts: Sequence[Rendered], tokenizer: Any, form: Form) -> list[Encoded]:
    found = _tokenized(texts, tokenizer, form)
    start_token = tokenizer.bos_token_id if form.has_a_further_start else None
    encoded = []
    for text, ids, offsets in zip(texts, found["input_ids"], found["offset_mapping"], strict=True):
        if start_token is not None:
            ids = [start_token, *ids][: form.max_length]
            offsets = [(0, 0), *offsets][: form.max_length]
        starts, ends = np.array(offsets[1:]).reshape(-1, 2).T
        is_answer = np.zeros(len(starts), dtype=bool)
        for answer in text.answers:
            is_answer |= (np.maximum(ends, starts + 1) > answer.start) & (starts < answer.stop)
        encoded.append(Encoded(np.array(ids, dtype=np.int64), is_answer))
    return encoded


def _tokenized(texts: Sequence[Rendered], tokenizer: Any, form: Form) -> Any:
    found = tokenizer(
        [text.text for text in texts],
        add_special_tokens=form.has_special_tokens,
        truncation=form.max_length is not None,
        max_length=form.max_length,
        return_offsets_mapping=True,
        verbose=False,
    )
    if "offset_mapping" not in found:
        raise InputError("the tokenizer does not say where its tokens lie. Load it with use_fast=True")
    return found
