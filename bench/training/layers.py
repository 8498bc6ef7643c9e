"""What the host does to a model's layers: scale its inputs, replace BatchNorm, fold BatchNorm."""

import copy
import math
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval

from bench.api import Array, Model, Spec

# With fewer channels in a group, GroupNorm on channels-last maps is slower than copying them twice.
_FEWEST_FOR_CHANNELS_LAST = 4
_MOST_DEVIATIONS = 20  # a few values far beyond this would make training diverge
_NO_LIMIT = torch.finfo(torch.float32).max


class Standardise(nn.Module):
    """Centres, scales and clips the columns of a table. Until it has measured them, it changes nothing."""

    centre: Tensor
    spread: Tensor
    limit: Tensor

    def __init__(self, columns: int) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(columns))
        self.register_buffer("spread", torch.ones(columns))
        self.register_buffer("limit", torch.tensor([_NO_LIMIT]))

    def measure(self, x: Array, *, centres_flags: bool = False) -> None:
        """Take the mean and standard deviation of each column of `x`, [rows, columns].

        A column of 0 and 1 keeps its scale. Scaled, a rare 1 would be a huge value to memorise.
        """
        is_binary = ((x == 0) | (x == 1)).all(axis=0)
        spread = x.std(axis=0, dtype=np.float64)
        self.centre.copy_(
            torch.tensor(np.where(is_binary & (not centres_flags), 0, x.mean(axis=0, dtype=np.float64)))
        )
        self.spread.copy_(torch.tensor(np.where(is_binary | (spread == 0), 1, spread)))
        self.limit.fill_(_MOST_DEVIATIONS)

    def forward(self, x: Tensor) -> Tensor:
        return ((x - self.centre) / self.spread).clamp(-self.limit, self.limit)

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *arguments: Any) -> None:
        # Defenses saved in formats 1 and 2 were trained without a limit, and must answer as they did.
        state_dict.setdefault(f"{prefix}limit", torch.tensor([_NO_LIMIT]))
        super()._load_from_state_dict(state_dict, prefix, *arguments)


class _Copy(nn.Module):
    """Clones its input. Residual blocks add in place, which the hooks for per-record gradients forbid."""

    def forward(self, x: Tensor) -> Tensor:
        return x.clone()


class _FixedStatistics(nn.Module):
    """Normalises by a BatchNorm's stored statistics.

    It is separate from `_Affine`, because Opacus refuses a layer that has both buffers and weights.
    """

    mean: Tensor
    deviation: Tensor

    def __init__(self, norm: Any) -> None:
        super().__init__()
        self.register_buffer("mean", norm.running_mean.clone())
        self.register_buffer("deviation", (norm.running_var + norm.eps).sqrt())

    def forward(self, x: Tensor) -> Tensor:
        return ((x.movedim(1, -1) - self.mean) / self.deviation).movedim(-1, 1)


class _Affine(nn.Module):
    """A BatchNorm's trainable scale and shift."""

    def __init__(self, norm: Any) -> None:
        super().__init__()
        self.weight = nn.Parameter(norm.weight.detach().clone())
        self.bias = nn.Parameter(norm.bias.detach().clone())

    def forward(self, x: Tensor) -> Tensor:
        return (x.movedim(1, -1) * self.weight + self.bias).movedim(-1, 1)


def assemble(
    model: Model, spec: Spec, group_norm: bool, *, for_stored_weights: bool = False
) -> nn.Sequential:
    """A fresh network: the input scaling, then the model.

    With `for_stored_weights` its weights are about to be replaced, so no starting weights are read.
    """
    build = model.rebuild if for_stored_weights else model.build
    body = build(spec)
    if group_norm:
        _replace_batch_norm(body, keep_statistics=bool(model.outside_data()))
    return nn.Sequential(nn.Identity() if spec.is_image else Standardise(spec.shape[0]), body)


def takes_tokens(module: nn.Module, x: Array) -> bool:
    """Whether `x` holds token ids for an embedding layer. Such inputs must not be standardised."""
    embeds = any(isinstance(layer, nn.Embedding | nn.EmbeddingBag) for layer in module.modules())
    return embeds and bool((x >= 0).all() and not (x % 1).any())


def has_batch_norm(module: nn.Module) -> bool:
    return any(isinstance(layer, nn.modules.batchnorm._BatchNorm) for layer in module.modules())


def _replace_batch_norm(module: nn.Module, *, keep_statistics: bool) -> None:
    """Replace each BatchNorm, in place, by a layer that treats every record separately.

    That is GroupNorm, or with `keep_statistics` the stored statistics. Pretrained weights need those, and
    they are public.
    """
    for name, layer in module.named_children():
        if isinstance(layer, nn.modules.batchnorm._BatchNorm):
            channels = layer.num_features
            groups = math.gcd(8, channels)
            norm: nn.Module = nn.GroupNorm(groups, channels)
            if channels // groups < _FEWEST_FOR_CHANNELS_LAST:
                norm.register_forward_pre_hook(_channels_first)
                norm.register_forward_hook(_channels_last)
            if keep_statistics and layer.affine and layer.running_mean is not None:
                norm = nn.Sequential(_FixedStatistics(layer), _Affine(layer))
            norm.requires_grad_(all(weights.requires_grad for weights in layer.parameters()))
            # timm's BatchNormAct2d holds its dropout and activation as children.
            layer = nn.Sequential(norm, _Copy(), *layer.children())
            setattr(module, name, layer)
        if getattr(layer, "inplace", False):
            layer.inplace = False  # type: ignore[assignment]
        _replace_batch_norm(layer, keep_statistics=keep_statistics)


def _channels_first(_: nn.Module, inputs: tuple[Tensor]) -> tuple[Tensor]:
    return (inputs[0].contiguous(),)


def _channels_last(_: nn.Module, inputs: tuple[Tensor], output: Tensor) -> Tensor:
    return output.movedim(1, -1).contiguous().movedim(-1, 1)


def for_inference(module: nn.Module) -> nn.Module:
    """A copy with each BatchNorm folded into the convolution before it."""
    module = copy.deepcopy(module).eval().requires_grad_(False)
    for block in [block for block in module.modules() if type(block) is nn.Sequential]:
        for index in range(len(block) - 1):
            conv = block[index]
            norm = block[index + 1]
            if type(conv) is nn.Conv2d and type(norm) is nn.BatchNorm2d and norm.track_running_stats:
                block[index] = fuse_conv_bn_eval(conv, norm)
                block[index + 1] = nn.Identity()
    return module


def to_device(module: nn.Module, device: str) -> nn.Module:
    """Move the module to the device, with its convolution weights in channels-last order."""
    return module.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload,no-any-return]


def as_inputs(rows: Tensor) -> Tensor:
    """Turn uint8 N×H×W×C images into float N×C×H×W in 0..1. A table is returned as it is."""
    return rows.permute(0, 3, 1, 2).float().div_(255) if rows.ndim == 4 else rows
