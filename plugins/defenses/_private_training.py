"""DP-SGD as an objective of the shared loop. Opacus measures gradients, adds noise and accounts."""

import warnings
from collections.abc import Iterator
from typing import Any

import torch
from opacus.accountants import create_accountant
from opacus.accountants.utils import get_noise_multiplier
from opacus.grad_sample import GradSampleModuleFastGradientClipping, register_norm_sampler
from opacus.grad_sample.conv import compute_conv_grad_sample
from opacus.optimizers import DPOptimizerFastGradientClipping
from torch import Tensor, nn
from torch.nn import functional

from bench.training import Objective, Training

_ROWS_AT_ONCE = 128
_PRV_LIMIT = 100  # past this the PRV accountant's grid exhausts memory


class PrivateTraining(Objective):
    group_norm = True
    libraries = ("opacus",)

    epsilon: float
    delta: float
    clip: float
    accountant: str

    def start(self, run: Training) -> None:
        rate, steps = 1 / run.steps_per_epoch, run.epochs * run.steps_per_epoch
        mechanism = self.accountant if self.epsilon <= _PRV_LIMIT else "rdp"
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about noise levels that the search only passes through
            noise = get_noise_multiplier(
                target_epsilon=self.epsilon,
                target_delta=self.delta,
                sample_rate=rate,
                steps=steps,
                accountant=mechanism,
                epsilon_tolerance=self.epsilon / 200,
            )
            accountant = create_accountant(mechanism)
            accountant.history = [(noise, rate, steps)]
            spent = float(accountant.get_epsilon(self.delta))
        run.facts |= {
            "epsilon": spent,
            "delta": self.delta,
            "accountant": mechanism,
            "noise_multiplier": noise,
        }
        run.module = GradSampleModuleFastGradientClipping(
            run.module, loss_reduction="sum", max_grad_norm=self.clip, strict=False
        )
        run.optimizer = DPOptimizerFastGradientClipping(
            run.optimizer,
            noise_multiplier=noise,
            max_grad_norm=self.clip,
            expected_batch_size=rate * len(run.y),
        )

    def batches(self, run: Training) -> Iterator[Tensor]:
        for _ in range(run.steps_per_epoch):
            drawn = torch.rand(len(run.y), device=run.y.device) < 1 / run.steps_per_epoch
            yield drawn.nonzero()[:, 0]

    def step(self, run: Training, batch: Tensor) -> None:
        module: Any = run.module
        run.optimizer.zero_grad()
        for parameter in module.parameters():
            parameter.grad = torch.zeros_like(parameter)  # an empty batch still takes its noisy step
        for rows in batch.split(_ROWS_AT_ONCE) if len(batch) else ():
            # In float32: rounding to bfloat16 could carry a gradient past its clipping bound.
            inputs = run.inputs(run.x[rows]).requires_grad_()
            losses = functional.cross_entropy(module(inputs), run.y[rows], reduction="none")
            # The first pass only lets Opacus's hooks measure each record's gradient norm.
            torch.autograd.grad(losses.sum(), inputs, retain_graph=True)
            module.disable_hooks()
            (losses * module.get_clipping_coef()).sum().backward(inputs=list(module.parameters()))
            module.enable_hooks()
        run.optimizer.step()
        for parameter in module.parameters():
            parameter.summed_grad = None


@register_norm_sampler(nn.Conv2d)  # type: ignore[untyped-decorator]
def conv_gradient_norms(
    layer: nn.Conv2d, activations: list[Tensor], backprops: Tensor
) -> dict[Tensor, Tensor]:
    """Each record's gradient norm, without forming its gradient where that is the larger object."""
    plain = layer.groups == 1 and layer.dilation == (1, 1) and layer.padding_mode == "zeros"
    if isinstance(layer.padding, str) or not plain:
        gradients = compute_conv_grad_sample(layer, activations, backprops)
        return {parameter: gradient.flatten(1).norm(dim=1) for parameter, gradient in gradients.items()}

    (pad_y, pad_x), (size_y, size_x), (stride_y, stride_x) = layer.padding, layer.kernel_size, layer.stride
    padded = functional.pad(activations[0].permute(0, 2, 3, 1), (0, 0, pad_x, pad_x, pad_y, pad_y))
    windows = padded.unfold(1, size_y, stride_y).unfold(2, size_x, stride_x).permute(0, 1, 2, 4, 5, 3)
    errors = backprops.permute(0, 2, 3, 1).flatten(1, 2)
    patches = windows.reshape(*errors.shape[:2], -1)
    positions, inputs, outputs = *patches.shape[1:], errors.shape[2]
    if positions * (inputs + outputs) < inputs * outputs:
        norm = ((patches @ patches.mT) * (errors @ errors.mT)).sum(dim=(1, 2)).clamp(min=0).sqrt()
    else:
        norm = (errors.mT @ patches).flatten(1).norm(dim=1)
    norms = {layer.weight: norm}
    if layer.bias is not None:
        norms[layer.bias] = errors.sum(dim=1).norm(dim=1)
    return norms
