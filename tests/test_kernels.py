"""The compiled training steps, against torch's own operators in float64."""

import copy
from contextlib import ExitStack

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional

from bench.api import Augmentation, Recipe, Samples, Spec
from bench.plugins.models.small_cnn import SmallCnn
from bench.training import Objective, Training
from bench.training.augment import augment
from bench.training.convolution import SmallMapConvolutions
from bench.training.hardware import Hardware
from bench.training.kernels import resample
from bench.training.kernels.convolve import Convolve
from bench.training.kernels.normalise import NormThenRelu
from bench.training.kernels.products import IS_FASTEST
from bench.training.layers import assemble, place
from bench.training.loop import train

BFLOAT16, SPEC = Hardware("cpu", "bfloat16"), Spec((32, 32, 3), 10)
KERNELS = {"NormThenRelu", "Convolve"} if IS_FASTEST else {"NormThenRelu"}


@pytest.fixture(autouse=True)
def one_seeded_thread():
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    torch.manual_seed(0)
    yield
    torch.set_num_threads(threads)


def distance(found, expected):
    return float(((found.double() - expected.double()).norm() / expected.double().norm()).detach())


@pytest.mark.skipif(not IS_FASTEST, reason="this CPU keeps torch's convolutions")
@pytest.mark.parametrize("seed", range(40))
def test_a_convolution_of_whole_numbers_and_its_gradients_are_exact(seed):
    """Float32 sums of these are exact in any order, so one wrong or missing term shows."""
    draw = np.random.default_rng(seed).integers
    kernel, stride, padding = (tuple(draw(*limits, size=2).tolist()) for limits in ((1, 5), (1, 4), (0, 3)))
    size = [max(1, span - 2 * pad) + draw(6) for span, pad in zip(kernel, padding, strict=True)]
    count, channels, filters = draw(8, 20), 2 * draw(16, 36), 2 * draw(16, 36)
    layout = torch.channels_last if seed % 2 else torch.contiguous_format
    exact = [
        torch.randint(-9, 10, shape).double().contiguous(memory_format=layout).requires_grad_()
        for shape in ((count, channels, *size), (filters, channels, *kernel))
    ]
    rounded = [part.detach().bfloat16().requires_grad_() for part in exact]
    found, expected = Convolve.apply(*rounded, stride, padding), torch.conv2d(*exact, None, stride, padding)
    errors = torch.randint(-9, 10, expected.shape).contiguous(memory_format=layout)
    found = [found, *torch.autograd.grad(found, rounded, errors.bfloat16())]
    expected = [expected, *torch.autograd.grad(expected, exact, errors.double())]
    for one, other in zip(found, expected, strict=True):
        assert torch.equal(one, other.bfloat16())


@pytest.mark.parametrize(
    ("shape", "mean"),
    [((64, 32, 16, 16), 0), ((64, 32, 16, 16), 100), ((3, 7, 5, 2), 1), ((9, 300, 1, 1), -2)],
)
def test_the_fused_norm_is_batch_norm_then_relu(shape, mean):
    norm = nn.BatchNorm2d(shape[1], eps=0.01, momentum=0.3)
    for values in (norm.weight, norm.bias, norm.running_mean):
        nn.init.normal_(values)
    plain = copy.deepcopy(norm).double()
    x = (torch.randn(shape) * (0.5 + torch.rand(shape[1], 1, 1)) + mean).bfloat16().requires_grad_()
    exact = x.detach().double().requires_grad_()
    found, expected = NormThenRelu.apply(x, norm.weight, norm.bias, norm), plain(exact).relu()
    # Errors that follow the output make the mean's and the variance's share of the gradient large.
    errors = (torch.randn(shape) + expected.detach()).bfloat16()
    found.backward(errors)
    expected.backward(errors.double())

    assert distance(found, expected) < 2**-8
    assert distance(x.grad, exact.grad) < 2**-8
    for one, other in zip(norm.parameters(), plain.parameters(), strict=True):
        assert distance(one.grad, other.grad) < 1e-4
    for one, other in zip(norm.buffers(), plain.buffers(), strict=True):
        assert distance(one, other) < 1e-5


def test_the_fused_norm_does_not_hide_divergence():
    norm, x = nn.BatchNorm2d(2), torch.randn(4, 2, 3, 3).bfloat16()
    x[1, 0, 0, 0] = torch.inf
    y = NormThenRelu.apply(x, norm.weight, norm.bias, norm)
    assert y[:, 0].isnan().all()
    assert y[:, 1].isfinite().all()


@pytest.mark.parametrize("shape", [(64, 3, 32, 32), (300, 1, 19, 28), (40_000, 1, 2, 2)])
def test_compiled_augmentation_moves_images_as_torch_does(shape, monkeypatch):
    calls, real = [], resample.resample
    monkeypatch.setattr(resample, "resample", lambda *given: calls.append(1) or real(*given))
    images, how, moved = torch.rand(shape), Augmentation(flip=True, shift=0.4, rotation=45, zoom=0.4), []
    for compiled in (False, True):
        torch.manual_seed(1)
        moved.append(augment(images, how, compiled=compiled))
    assert len(calls) == 1
    torch.testing.assert_close(*moved, atol=2e-5, rtol=0)


def noise(count):
    rng = np.random.default_rng(0)
    return Samples(rng.integers(256, size=(count, 32, 32, 3), dtype=np.uint8), rng.integers(10, size=count))


def small_cnn(hardware=BFLOAT16, count=64):
    torch.manual_seed(0)
    module, rows = place(assemble(SmallCnn(width=32), SPEC, False), "cpu"), noise(count)
    return Training(module, rows, rows[:0], Recipe(), hardware)


def kernels_behind(tensor):
    steps, waiting = set(), [tensor.grad_fn]
    while waiting:
        if (step := waiting.pop()) is not None and step not in steps:
            steps.add(step)
            waiting += [earlier for earlier, _ in step.next_functions]
    return {step.name().removesuffix("Backward") for step in steps} & {"NormThenRelu", "Convolve"}


def loss_of(run, inputs=None):
    return functional.cross_entropy(run.logits(run.inputs(run.x) if inputs is None else inputs), run.y)


def with_gradient_penalty(run):
    inputs = run.inputs(run.x).requires_grad_()
    return torch.autograd.grad(loss_of(run, inputs), inputs, create_graph=True)[0].square().sum()


@pytest.mark.parametrize("loss", [loss_of, with_gradient_penalty])
def test_a_step_with_kernels_is_as_near_to_float32_as_one_without(loss):
    def step(hardware):
        (value := loss(run := small_cnn(hardware))).backward()
        gradients = [weights.grad for weights in run.module.parameters() if weights.ndim > 1]
        return kernels_behind(value), [*gradients, *run.module.buffers()]

    (unused, exact), (used, ours) = step(Hardware()), step(BFLOAT16)
    torch.set_num_threads(2)
    also_unused, plain = step(BFLOAT16)
    assert (used, unused, also_unused) == (KERNELS, set(), set())
    for one, other, truth in zip(ours, plain, exact, strict=True):
        assert distance(one, truth) <= 1.5 * distance(other, truth) + 1e-4


def test_a_convolution_keeps_its_bias():
    run = small_cnn()
    run.module, x = place(nn.Conv2d(96, 96, 3, padding=1), "cpu"), torch.randn(64, 96, 3, 3)
    nn.init.normal_(run.module.bias)
    assert kernels_behind(y := run.logits(x)) == KERNELS - {"NormThenRelu"}
    assert distance(y, run.module(x)) < 0.01


def test_a_convolution_takes_torchs_arguments_and_keeps_its_layout_and_precision():
    x, weight = torch.randn(64, 64, 4, 4), torch.randn(64, 64, 3, 3)
    expected, last = torch.conv2d(x, weight, padding=1), weight.to(memory_format=torch.channels_last)
    with SmallMapConvolutions():
        assert torch.conv2d(x, last, padding=1).dtype == torch.float32
        with BFLOAT16.autocast():
            for how in ({"padding": 1}, {"padding": [1], "stride": [1, 1]}, {"padding": "same"}):
                assert distance(torch.conv2d(x, weight=last, **how), expected) < 0.01
            assert torch.conv2d(x, weight, padding=1).is_contiguous()
            assert torch.conv2d(x.double(), last.double(), padding=1).dtype == torch.float64


@pytest.mark.parametrize("change", [None, "layout", "no averages", "own forward", "global hook"])
def test_only_a_plain_norm_and_relu_are_fused(change):
    block = small_cnn().module[1][2:4]
    x = torch.randn(64, 16, 16, 32).bfloat16().permute(0, 3, 1, 2)
    with ExitStack() as stack:
        if change == "layout":
            x = x.contiguous()
        elif change == "no averages":
            block[0].running_mean = block[0].running_var = None
        elif change == "own forward":
            block[1].forward = torch.sigmoid
        elif change == "global hook":
            stack.enter_context(nn.modules.module.register_module_forward_hook(lambda *_: None))
        assert bool(kernels_behind(block(input=x))) == (change is None)


def test_batched_gradients_agree_with_the_plain_gradient():
    run = small_cnn()
    loss = loss_of(run, inputs := run.inputs(run.x).requires_grad_())
    (plain,) = torch.autograd.grad(loss, inputs, retain_graph=True)
    (batched,) = torch.autograd.grad(loss, inputs, torch.tensor([1.0, 2.0]), is_grads_batched=True)
    assert distance(batched[1], 2 * plain) < 0.05


def test_small_batches_keep_torchs_operators():
    assert not kernels_behind(loss_of(small_cnn(count=16)))


def test_a_hook_or_a_slice_sees_the_norms_own_output():
    run, seen = small_cnn(), []
    body = run.module[1]
    with BFLOAT16.autocast():
        assert body[:3](run.inputs(run.x)).min() < 0
    body[2].register_forward_hook(lambda _, __, y: seen.append(y.min()))
    loss_of(run)
    assert seen[0] < 0


def test_evaluation_leaves_the_averages_alone_and_torch_func_works():
    run = small_cnn()
    run.module.eval()
    inputs = run.inputs(run.x).requires_grad_()
    (expected,) = torch.autograd.grad(loss_of(run, inputs), inputs)
    assert distance(torch.func.grad(lambda x: loss_of(run, x))(inputs.detach()), expected) < 0.05
    assert not run.module[1][2].running_mean.any()


def test_training_with_kernels_repeats_bit_for_bit():
    rows, recipe = noise(127), Recipe(epochs=2, augment="paper")
    first, second = (
        train(SmallCnn(width=32), SPEC, rows, rows[:0], recipe, Objective(), BFLOAT16, 0) for _ in range(2)
    )
    np.testing.assert_array_equal(first.logits(rows.x), second.logits(rows.x))
