"""One pass of a model over the texts. A few numbers of each token are kept, and never its logits."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch

from bench.api import Array, InputError, Tokens
from bench.auditing.kinds.language.texts import Encoded
from bench.auditing.kinds.torch_module import evaluating
from bench.progress import tracked

_TOKENS_AT_ONCE = 512
_LOGITS_AT_ONCE_ON_A_CPU = 1 << 18  # few enough for its cache
_LEAST_LOG_PROBABILITY = -1e4  # some models rule a token out with minus infinity


def run_pass(
    model: Any, texts: Sequence[Encoded], longest: int, title: str, *, progress: bool
) -> list[Tokens]:
    """For each text, all its tokens but the first. One of over `longest` tokens is read in pieces."""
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


def _run_pieces(model: Any, pieces: Sequence[Array], title: str, *, progress: bool) -> list[Tokens]:
    device = model.get_input_embeddings().weight.device
    lengths = list(map(len, pieces))
    found: dict[int, Tokens] = {}
    batches = list(_batches(lengths))
    with evaluating(model):
        for batch in tracked(batches, title, len(batches), show=progress):
            rows = [torch.tensor(pieces[index]) for index in batch]
            # Padding on the right cannot change a causal model's answers for the tokens before it.
            padded = torch.nn.utils.rnn.pad_sequence(rows, batch_first=True, padding_value=-1).to(device)
            output = model(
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
