"""The texts under the target and its base: the two passes, which serve every attack of an audit."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bench.api import Array, InputError, Rows, Samples, ScoredText, Tokens
from bench.api.tokens import Turns
from bench.auditing.kinds.file.answers import Answers, SavedModel
from bench.auditing.kinds.language.models import LanguageModel, ModelPair
from bench.auditing.kinds.language.passes import run_pass
from bench.auditing.kinds.language.texts import Encoded, Rendered, encode, render
from bench.protocol.split import Split
from bench.protocol.utility import ErrorMeasure
from bench.records import Records
from bench.tables.frames import are_cells

_TEXTS_OF_THE_PROBE = 8
_LEAST_DIFFERENCE = 1e-4


@dataclass(frozen=True, eq=False)
class Pass:
    """One model's tokens for every text."""

    encoded: Sequence[Encoded]
    tokens: Sequence[Tokens]

    @classmethod
    def of(cls, model: LanguageModel, encoded: Sequence[Encoded], title: str, *, progress: bool) -> "Pass":
        with model.state():
            return cls(encoded, run_pass(model.module, encoded, model.longest, title, progress=progress))

    def scored(self, index: int, turns: Turns) -> Tokens:
        return self.tokens[index][self.encoded[index].is_answer == (turns == "answers")]

    @cached_property
    def answers(self) -> list[Tokens]:
        return [self.scored(index, "answers") for index in range(len(self.tokens))]

    def losses(self, per: Array | None = None) -> Array:
        """Each text's loss for each of its tokens, or `per` so many. One with none gets the median."""
        answers = self.answers
        totals = np.array([-tokens.log_probs.sum() for tokens in answers])
        counts = np.array(list(map(len, answers))) if per is None else per
        losses = totals / counts.clip(1)
        losses[counts == 0] = np.median(losses[counts > 0])
        return np.asarray(losses)

    def completed(self) -> Array:
        """Whether greedy decoding, from the first half of each text, would give its second half."""
        return np.array(
            [len(tokens) > 1 and tokens.is_top[len(tokens) // 2 :].all() for tokens in self.answers]
        )


@dataclass(frozen=True, eq=False)
class Passes:
    texts: Sequence[Rendered]
    target: Pass
    base: Pass | None
    ids_agree: bool

    @classmethod
    def of(cls, models: ModelPair, texts: Sequence[Rendered], *, progress: bool) -> "Passes":
        encoded = _encoded_for(models.target, texts, "model")
        if not any(text.is_answer.any() for text in encoded):
            raise InputError("there is no token to score. A chat needs an answer from the assistant")
        if models.base is None:
            return cls(texts, Pass.of(models.target, encoded, "Model", progress=progress), None, False)

        # A base whose tokenizer only lacks added tokens reads plain texts alike.
        encoded_for_base = _encoded_for(models.base, texts, "base")
        ids_agree = all(np.array_equal(a.ids, b.ids) for a, b in zip(encoded, encoded_for_base, strict=True))
        if ids_agree:
            _check_they_differ(models.target, models.base, encoded)
        target = Pass.of(models.target, encoded, "Model (1 of 2)", progress=progress)
        base = Pass.of(models.base, encoded_for_base, "Base (2 of 2)", progress=progress)
        return cls(texts, target, base, ids_agree)

    @property
    def offered(self) -> set[str]:
        """As the needs of attacks."""
        is_offered = {
            "tokens": True,
            "prompts": any(not text.is_answer.all() for text in self.target.encoded),
            "base": self.base is not None,
            "base-tokens": self.ids_agree,
        }
        return {need for need in is_offered if is_offered[need]}

    def text(self, index: int, turns: Turns) -> ScoredText:
        target = self.target.scored(index, turns)
        base = self.base.scored(index, turns) if self.base else target[np.arange(0)]
        return ScoredText(self.texts[index].part(turns), target, base)


def _encoded_for(model: LanguageModel, texts: Sequence[Rendered], which: str) -> list[Encoded]:
    encoded = encode(texts, model.tokenizer)
    if not model.knows(encoded):
        raise InputError(
            f"the tokenizer gives ids that the {which} does not have. Load the {which} from a folder that "
            "holds its own tokenizer"
        )
    return encoded


def _check_they_differ(target: LanguageModel, base: LanguageModel, encoded: Sequence[Encoded]) -> None:
    probe = [text for text in encoded if len(text.ids) > 1][:_TEXTS_OF_THE_PROBE]
    first, second = (
        np.concatenate([tokens.log_probs for tokens in Pass.of(model, probe, "", progress=False).tokens])
        for model in (target, base)
    )
    if np.abs(first - second).max() < _LEAST_DIFFERENCE:
        raise InputError(
            "the base answers exactly as the model does, so it is not what the model was fine-tuned from. "
            "Training, or merging an adapter, changes a model in place: load the base afresh"
        )


class ScoredModel(SavedModel):
    """The passes as a subject. Its signal is a text's mean log-probability."""

    def __init__(self, model: LanguageModel, passes: Passes, records: Records) -> None:
        token_counts = np.array(list(map(len, passes.target.answers)))
        base_losses = passes.base.losses(per=token_counts) if passes.base else None
        self.measure = ErrorMeasure("perplexity", passes.target.losses(), base_losses, token_counts)
        super().__init__(Answers(None, None, self.measure.losses), records)
        self.offers = {"signal", *passes.offered}
        self._model = model
        self._passes = passes

    def signal(self, rows: Samples, changed: "Rows | None" = None) -> Array:
        if not are_cells(changed):
            return super().signal(rows, changed)
        texts = [render(text, self._model.tokenizer) for text in changed["text"]]
        return -Pass.of(self._model, _encoded_for(self._model, texts, "model"), "", progress=False).losses()

    def texts(self, rows: Samples, turns: Turns) -> list[ScoredText]:
        return [self._passes.text(position, turns) for position in self._positions(rows.x)]

    def utility(self, split: Split) -> dict[str, float]:
        return self.measure.figures(split)
