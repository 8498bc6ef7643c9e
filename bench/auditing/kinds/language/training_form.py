"""The form in which a model was given its texts. In any other form, much of its leak does not show."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from bench.api import Array, InputError
from bench.auditing.kinds.language.examples import Chat
from bench.auditing.kinds.language.models import ModelPair
from bench.auditing.kinds.language.passes import Passes
from bench.auditing.kinds.language.texts import Form, Rendered, encode, render, start_of_an_answer
from bench.seeds import stream

_TEXTS_OF_EACH_SIDE = 32
_TOKENS_TRIED = 128
_CLEARLY_BETTER_ABOVE_Z = 2.5
_WORDS_OF_A_PROMPT = 4
_USUAL_CUTS = (8, 16, 24, 32, 48, 64, 96, 128, 192, 256, 384, 512, 768, 1024, 2048, 4096)
_LEAKS_ABOVE_Z = 4
_LEAST_GAIN_FROM_A_CUT = 1.15


@dataclass(frozen=True, eq=False)
class FormTrial:
    """Tries forms on a few texts of each side."""

    models: ModelPair
    texts: Sequence[Rendered]
    member: Array

    @classmethod
    def on_a_few(cls, models: ModelPair, texts: Sequence[Rendered], member: Array) -> "FormTrial":
        rng = stream("trial of forms")
        sides = [rng.permutation(np.flatnonzero(side))[:_TEXTS_OF_EACH_SIDE] for side in (member, ~member)]
        chosen = np.concatenate(sides)
        return cls(models, [texts[index] for index in chosen], member[chosen])

    def best(self, usual: Form) -> Form:
        """Another form than the usual one must fit clearly better."""
        others = [
            replace(usual, has_special_tokens=not usual.has_special_tokens),
            replace(usual, has_special_tokens=False, has_a_further_start=True),
        ]
        by_ids: dict[bytes, Form] = {}
        for form in (usual, *others):
            (first,) = encode(self.texts[:1], self.models.target.tokenizer, replace(form, max_length=None))
            by_ids.setdefault(first.ids.tobytes(), form)
        if len(by_ids) == 1:
            return usual
        fits = {form: self._fit(self.texts, form) for form in by_ids.values()}
        # The true form helps the members. It may well hurt the others, if the model has overfitted.
        advantages = {
            form: max(_z((fit - fits[usual])[self.member]), _z_of_the_gap(fit - fits[usual], self.member))
            for form, fit in fits.items()
        }
        best = max(advantages, key=advantages.__getitem__)
        return best if advantages[best] > _CLEARLY_BETTER_ABOVE_Z else usual

    def was_tuned_on_chats(self, form: Form) -> bool:
        """For plain texts: whether the model fits them better as answers, or has learned its template."""
        tokenizer = self.models.target.tokenizer
        if not tokenizer.chat_template:
            return False
        members = list(itertools.compress(self.texts, self.member))
        prompts = [" ".join(text.text.split()[:_WORDS_OF_A_PROMPT]) for text in members[::-1]]
        try:
            if start_of_an_answer(tokenizer) in self.texts[0].text:  # the user has applied the template
                return False
            chats = [
                render(
                    Chat([{"role": "user", "content": prompt}, {"role": "assistant", "content": text.text}]),
                    tokenizer,
                )
                for prompt, text in zip(prompts, members, strict=True)
            ]
        except InputError:  # a template that takes no such chat
            return True
        as_plain = self._fit(members, form)
        if _z(self._fit(chats, form) - as_plain) > _CLEARLY_BETTER_ABOVE_Z:
            return True
        if self.models.base is None:
            return False
        mark = start_of_an_answer(tokenizer)
        marks = [Rendered(chat.text[: chat.answers[0].start], [_last(mark, chat)]) for chat in chats]
        return _z(self._fit(marks, form) - as_plain.clip(0)) > _CLEARLY_BETTER_ABOVE_Z

    def _fit(self, texts: Sequence[Rendered], form: Form) -> Array:
        """Each text's mean gain over the base, or else its mean log-probability.

        Without a start token nothing predicts a text's first token, so the first word never counts.
        """
        longest_prompt = max(
            (len(text.text[: each.start].split()) for text in texts for each in text.answers[:1]), default=0
        )
        limit = min(form.max_length or math.inf, _TOKENS_TRIED + 2 * longest_prompt)
        passes = Passes.of(
            self.models,
            [text.without_its_first_word() for text in texts],
            replace(form, max_length=int(limit)),
            progress=False,
        )
        return passes.mean_gains()


def _last(mark: str, chat: Rendered) -> slice:
    start = chat.text.rfind(mark, 0, chat.answers[0].start)
    return slice(start, start + len(mark))


def _z(differences: Array) -> float:
    known = differences[~np.isnan(differences)]
    return float(known.mean() * math.sqrt(len(known)) / (known.std() + 1e-6)) if len(known) > 2 else 0


def _z_of_the_gap(values: Array, member: Array) -> float:
    inside, outside = (values[side & ~np.isnan(values)] for side in (member, ~member))
    if min(len(inside), len(outside)) < 3:
        return 0
    error = math.sqrt(inside.var() / len(inside) + outside.var() / len(outside))
    return float((inside.mean() - outside.mean()) / (error + 1e-6))


def likely_cut(passes: Passes, member: Array) -> int | None:
    """The length past which the texts only dilute a leak that is certain anyway, as if a trainer cut them."""
    lengths = [len(text.ids) for text in passes.target.encoded]
    cuts = [cut for cut in _USUAL_CUTS if cut < np.quantile(lengths, 0.75)]
    leaks = {cut: _z_of_the_gap(passes.cut_at(cut).mean_gains(), member) for cut in cuts}
    best = max(leaks, key=leaks.__getitem__, default=None)
    uncut = _z_of_the_gap(passes.mean_gains(), member)
    if best is None or leaks[best] < max(_LEAKS_ABOVE_Z, _LEAST_GAIN_FROM_A_CUT * uncut):
        return None
    return best
