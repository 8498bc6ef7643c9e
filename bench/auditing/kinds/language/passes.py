"""One pass of each model over the texts, which serves every attack. It keeps a few numbers of each token."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch

from bench.api import Array, InputError, NotApplicable, Rows, Samples, ScoredText, Tokens
from bench.api.tokens import Turns
from bench.auditing.kinds.file.answers import Answers, SavedModel
from bench.auditing.kinds.language.models import LanguageModel, ModelPair
from bench.auditing.kinds.language.texts import Encoded, Form, Rendered, encode, render
from bench.auditing.kinds.torch_module import evaluating
from bench.progress import tracked
from bench.protocol.metric import Metric
from bench.protocol.split import Split
from bench.protocol.utility import ErrorMeasure
from bench.records import Records
from bench.tables.frames import are_cells

_TEXTS_OF_THE_PROBE = 8
_LEAST_DIFFERENCE = 1e-4
_TOKENS_AT_ONCE = 512
_LOGITS_AT_ONCE_ON_A_CPU = 1 << 18  # few enough for its cache
_LEAST_LOG_PROBABILITY = -1e4  # some models rule a token out with minus infinity


@dataclass(frozen=True, eq=False)
class Pass:
    """One model's tokens for every text."""

    encoded: Sequence[Encoded]
    tokens: Sequence[Tokens]

    @classmethod
    def of(cls, model: LanguageModel, encoded: Sequence[Encoded], title: str, *, progress: bool) -> "Pass":
        with model.state():
            return cls(encoded, run_pass(model, encoded, title, progress=progress))

    def cut_at(self, max_length: int) -> "Pass":
        encoded = [Encoded(text.ids[:max_length], text.is_answer[: max_length - 1]) for text in self.encoded]
        return Pass(encoded, [tokens[np.arange(min(len(tokens), max_length - 1))] for tokens in self.tokens])

    def scored(self, index: int, turns: Turns) -> Tokens:
        return self.tokens[index][self.encoded[index].is_answer == (turns == "answers")]

    @cached_property
    def answers(self) -> list[Tokens]:
        return [self.scored(index, "answers") for index in range(len(self.tokens))]

    @property
    def totals(self) -> Array:
        """The log-probability of each text's answers."""
        return np.array([tokens.log_probs.sum() for tokens in self.answers])

    @property
    def counts(self) -> Array:
        return np.array(list(map(len, self.answers)))

    def losses(self, per: Array | None = None) -> Array:
        """Each text's loss for each of its tokens, or `per` so many. One with none gets the median."""
        counts = self.counts if per is None else per
        losses = -self.totals / counts.clip(1)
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
    form: Form
    target: Pass
    base: Pass | None
    ids_agree: bool

    @classmethod
    def of(cls, models: ModelPair, texts: Sequence[Rendered], form: Form, *, progress: bool) -> "Passes":
        encoded = _encoded_for(models.target, texts, form, "model")
        if models.base is None:
            return cls(texts, form, Pass.of(models.target, encoded, "Model", progress=progress), None, False)
        encoded_for_base = _encoded_for(models.base, texts, form, "base")
        ids_agree = all(np.array_equal(a.ids, b.ids) for a, b in zip(encoded, encoded_for_base, strict=True))
        target = Pass.of(models.target, encoded, "Model (1 of 2)", progress=progress)
        base = Pass.of(models.base, encoded_for_base, "Base (2 of 2)", progress=progress)
        return cls(texts, form, target, base, ids_agree)

    def cut_at(self, max_length: int) -> "Passes":
        """A causal model's answers for the first tokens do not depend on the others."""
        return replace(
            self,
            form=replace(self.form, max_length=max_length),
            target=self.target.cut_at(max_length),
            base=self.base and self.base.cut_at(max_length),
        )

    def mean_gains(self) -> Array:
        """Over the base, or else each text's mean log-probability. NaN for a text with no token to score."""
        totals = self.target.totals - (self.base.totals if self.base and self.ids_agree else 0)
        counts = self.target.counts
        return np.asarray(np.where(counts > 0, totals / counts.clip(1), np.nan))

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


def _encoded_for(model: LanguageModel, texts: Sequence[Rendered], form: Form, which: str) -> list[Encoded]:
    encoded = encode(texts, model.tokenizer, form)
    if not model.knows(encoded):
        raise InputError(
            f"the tokenizer gives ids that the {which} does not have. Load the {which} from a folder that "
            "holds its own tokenizer"
        )
    return encoded


def ready_for(models: ModelPair, texts: Sequence[Rendered], form: Form) -> ModelPair:
    """Refuses what the passes could not measure, and gives the base any tokens that were added since."""
    encoded = _encoded_for(models.target, texts, form, "model")
    if not any(text.is_answer.any() for text in encoded):
        raise InputError(
            "there is no token to score. A chat needs an answer from the assistant, within max_length"
        )
    base = models.base
    if base is None or base.tokenizer is not models.target.tokenizer:
        return models
    if not base.knows(encoded):
        base = base.with_added_tokens()
    _check_they_differ(models.target, base, encoded)
    return replace(models, base=base)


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

    def __init__(self, model: LanguageModel | None, passes: Passes, records: Records) -> None:
        """A reference comes without its `model`, so that only one is in memory at a time."""
        token_counts = passes.target.counts
        base_losses = passes.base.losses(per=token_counts) if passes.base else None
        self.measure = ErrorMeasure("perplexity", passes.target.losses(), base_losses, token_counts)
        super().__init__(Answers(None, None, self.measure.losses), records)
        self.offers = {"signal", *passes.offered}
        self._model = model
        self._passes = passes

    def signal(self, rows: Samples, changed: "Rows | None" = None) -> Array:
        if not are_cells(changed):
            return super().signal(rows, changed)
        if self._model is None:
            raise NotApplicable("it sends changed texts to the references, whose weights are not kept")
        texts = [render(text, self._model.tokenizer) for text in changed["text"]]
        encoded = _encoded_for(self._model, texts, self._passes.form, "model")
        return -Pass.of(self._model, encoded, "", progress=False).losses()

    def texts(self, rows: Samples, turns: Turns) -> list[ScoredText]:
        return [self._passes.text(position, turns) for position in self._positions(rows.x)]

    def utility(self, split: Split, metric: Metric | None, *, from_labels: bool = False) -> dict[str, Any]:
        return self.measure.figures(split)


def run_pass(model: LanguageModel, texts: Sequence[Encoded], title: str, *, progress: bool) -> list[Tokens]:
    """For each text, all its tokens but the first. One of over `longest` tokens is read in pieces."""
    longest = model.longest
    by_text = [
        [text.ids[start : start + longest] for start in range(0, max(1, len(text.ids) - 1), longest - 1)]
        for text in texts
    ]
    found = iter(
        _run_pieces(model, [piece for pieces in by_text for piece in pieces], title, progress=progress)
    )
    return [_joined([next(found) for _ in pieces]) for pieces in by_text]


def _joined(pieces: Sequence[Tokens]) -> Tokens:
    return Tokens(
        **{name: np.concatenate([getattr(piece, name) for piece in pieces]) for name in vars(pieces[0])}
    )


def _run_pieces(model: LanguageModel, pieces: Sequence[Array], title: str, *, progress: bool) -> list[Tokens]:
    lengths = list(map(len, pieces))
    found: dict[int, Tokens] = {}
    batches = list(_batches(lengths))
    with evaluating(model.module):
        for batch in tracked(batches, title, len(batches), show=progress):
            rows = [torch.tensor(pieces[index]) for index in batch]
            # Padding on the right cannot change a causal model's answers for the tokens before it.
            padded = torch.nn.utils.rnn.pad_sequence(rows, batch_first=True, padding_value=-1).to(
                model.device
            )
            output = model.module(
                input_ids=padded.clamp(min=0), attention_mask=(padded >= 0).long(), use_cache=False
            )
            logits = output.logits[:, -padded.shape[1] :]  # prompt tuning puts tokens of its own first
            for index, ids, own in zip(batch, rows, logits, strict=True):
                found[index] = _statistics(own[: max(0, len(ids) - 1)], ids[1:].to(own.device))
    return [found[index] for index in range(len(pieces))]


def _batches(lengths: Sequence[int]) -> Iterator[list[int]]:
    """The longest come first, so that a lack of memory shows at once."""
    order = sorted(range(len(lengths)), key=lambda index: -lengths[index])
    start = 0
    while start < len(order):
        count = max(1, _TOKENS_AT_ONCE // max(1, lengths[order[start]]))
        yield order[start : start + count]
        start += count


def _statistics(logits: torch.Tensor, ids: torch.Tensor) -> Tokens:
    """From the [tokens, vocabulary] logits that predict these ids."""
    step = max(1, _LOGITS_AT_ONCE_ON_A_CPU // logits.shape[1]) if logits.is_cpu else _TOKENS_AT_ONCE
    blocks = []
    for block, true_ids in zip(logits.split(step), ids.split(step), strict=True):
        log_probs = block.float().log_softmax(dim=1).clamp_(min=_LEAST_LOG_PROBABILITY)
        own = log_probs.gather(1, true_ids[:, None])[:, 0]
        is_top = own >= log_probs.amax(dim=1)
        probs = log_probs.exp()
        mean = torch.linalg.vecdot(probs, log_probs)
        variance = torch.linalg.vecdot(probs, log_probs.sub_(mean[:, None]).square_())
        blocks.append(torch.stack([own, is_top.float(), mean, variance.sqrt()]))
    values: Array = torch.cat(blocks, dim=1).cpu().numpy().astype(np.float64)
    if not np.isfinite(values).all():
        raise InputError(
            "a model gives NaN for some text. If it is in float16, load it in float32 or bfloat16"
        )
    return Tokens(
        ids.cpu().numpy(), log_probs=values[0], is_top=values[1] > 0, mean=values[2], spread=values[3]
    )
