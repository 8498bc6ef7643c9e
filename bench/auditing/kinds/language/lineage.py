"""Whether a model can have been fine-tuned from the base that it is compared with."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from bench.auditing.kinds.language import adapters
from bench.auditing.kinds.language.models import ModelPair
from bench.auditing.kinds.language.passes import Passes

_WRAPPERS = re.compile(r"\.(base_layer|original_module|token_adapter)")
_ROWS_COMPARED = 256
_LEAST_CORRELATION_OF_WEIGHTS = 0.1
_LEAST_CORRELATION_OF_TOKENS = 0.3
_SPREAD_OF_A_TRAINED_MODEL = 1
_LOG_PROBABILITY_OF_A_KNOWN_TOKEN = -0.2
_FEWEST_TOKENS_COMPARED = 200


def problem_of_the_base(models: ModelPair, passes: Passes) -> str:
    """Why a comparison with it cannot clear the model. Empty if it can."""
    assert models.base and passes.base
    if not passes.ids_agree:
        return "the base's tokenizer gives other ids, so no attack could compare the two token by token"
    if _shape(models.base.module) != _shape(models.target.module):
        return "the base has another architecture or size, so the model was not fine-tuned from it"
    correlations = list(_correlations_of_weights(models.target.module, models.base.module))
    if correlations and np.median(correlations) < _LEAST_CORRELATION_OF_WEIGHTS:
        return "the base's weights are unrelated to the model's, so the model was not fine-tuned from it"

    of_the_target, of_the_base = (
        np.concatenate([tokens.log_probs for tokens in each.answers]) for each in (passes.target, passes.base)
    )
    # A fine-tune soon knows a template or a stock phrase by heart, however hard its true base finds it.
    is_in_doubt = of_the_target < _LOG_PROBABILITY_OF_A_KNOWN_TOKEN
    of_the_target = of_the_target[is_in_doubt]
    of_the_base = of_the_base[is_in_doubt]
    can_tell = len(of_the_base) >= _FEWEST_TOKENS_COMPARED and of_the_base.std() > _SPREAD_OF_A_TRAINED_MODEL
    if can_tell and np.corrcoef(of_the_target, of_the_base)[0, 1] < _LEAST_CORRELATION_OF_TOKENS:
        return "the base finds other tokens hard than the model does, so it is no measure of the model"
    return ""


def _shape(module: Any) -> list[Any]:
    config = module.config.get_text_config()
    return [getattr(config, name, None) for name in ("model_type", "hidden_size", "num_hidden_layers")]


def _correlations_of_weights(target: Any, base: Any) -> Iterator[float]:
    """Of each matrix that both have in memory. Two trainings from different starts share nothing there."""
    of_the_target, of_the_base = (_matrices(module) for module in (target, base))
    for name in of_the_target.keys() & of_the_base.keys():
        first, second = (each[name][:_ROWS_COMPARED].detach() for each in (of_the_target, of_the_base))
        if first.shape == second.shape:
            pair = torch.stack([first.flatten().float().cpu(), second.flatten().float().cpu()])
            yield float(torch.corrcoef(pair)[0, 1].nan_to_num(1))


def _matrices(module: Any) -> dict[str, torch.Tensor]:
    return {
        _WRAPPERS.sub("", name): weight
        for name, weight in adapters.unwrapped(module).named_parameters()
        if weight.ndim == 2 and weight.is_floating_point() and not weight.is_meta
    }
