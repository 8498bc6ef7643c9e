"""Where a BatchNorm and the ReLU after it run as one step."""

import itertools
from collections import deque
from typing import Any

import torch
from torch import Tensor, nn

from bench.training.shortcuts import is_channels_last, suits_kernels

_LEAST_VALUES = 250_000


def fuse_norms(module: nn.Module) -> None:
    """The layers stay where they are, so the module's weights keep their names."""
    for block in module.modules():
        if type(block) is nn.Sequential and any(itertools.starmap(_is_pair, itertools.pairwise(block))):
            block.__class__ = _Fusing


def _is_pair(first: nn.Module, second: nn.Module) -> bool:
    return type(first) is nn.BatchNorm2d and type(second) is nn.ReLU


class _Fusing(nn.Sequential):
    def forward(self, input: Any) -> Any:
        x, layers = input, deque(self)
        while layers:
            layer = layers.popleft()
            if layers and _is_pair(layer, layers[0]) and _can_fuse(layer, layers[0], x):
                from bench.training.kernels.normalise import NormThenRelu

                x = NormThenRelu.apply(x, layer.weight, layer.bias, layer)
                layers.popleft()
            else:
                x = layer(x)
        return x


def _can_fuse(norm: Any, relu: Any, x: Tensor) -> bool:
    state = norm.weight, norm.bias, norm.running_mean, norm.running_var, norm.num_batches_tracked
    return (
        (norm.training and norm.track_running_stats and norm.momentum is not None)
        and suits_kernels(x, *state)
        and (x.dtype, norm.weight.dtype) == (torch.bfloat16, torch.float32)
        and (is_channels_last(x) and x.shape[1] == norm.num_features and x.numel() >= _LEAST_VALUES)
        and not (_is_altered(norm) or _is_altered(relu))
    )


def _is_altered(layer: nn.Module) -> bool:
    hooks = layer._forward_pre_hooks, layer._forward_hooks, layer._backward_pre_hooks, layer._backward_hooks
    return any(hooks) or "forward" in vars(layer) or bool(nn.modules.module._has_any_global_hook())
