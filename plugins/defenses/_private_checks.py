"""Checks that a model meets the assumptions of DP-SGD's guarantee: on made-up rows, and as it trains."""

import copy
from collections.abc import Sequence
from contextlib import AbstractContextManager, suppress
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._python_dispatch import TorchDispatchMode

from bench.api import NotApplicable
from bench.plugins.defenses._record_norms import Measured, embeddings, quietly

_RECORDS = 3
_TOLERANCE = 1e-3


@quietly()
def measured(module: nn.Module, record_shape: torch.Size) -> Measured:
    """Wrap the module to measure per-record gradient norms, in the quickest way that agrees with autograd.

    Raises `NotApplicable` if no way does, if records influence one another within a batch, or if the model
    writes to its own weights.
    """
    trained = [weights for weights in module.parameters() if weights.requires_grad]
    if not trained:
        raise NotApplicable("the model has no weights to train")
    device = trained[0].device
    with _same_randomness_afterwards(device):
        inputs = _made_up_records(module, record_shape, device)
        _check_embeddings(module)
        _check_weights_are_only_read(_perturbed(module), inputs)
        _check_records_stay_apart(_perturbed(module), inputs)
        for thorough in (False, True):
            try:
                fault = _fault_in_norms(_perturbed(module), inputs, thorough)
            except Exception as error:
                first_line = str(error).strip().partition("\n")[0]
                fault = f"{type(error).__name__}: {first_line[:120]}"
            if not fault:
                wrapped = Measured(module, thorough=thorough)
                wrapped.snapshot = WeightSnapshot(module)
                return wrapped
    raise NotApplicable(f"Opacus cannot measure each record's gradient in this model ({fault}); use another")


class WeightSnapshot:
    """A module's trainable weights at one moment. Only the noisy step may change them."""

    def __init__(self, module: nn.Module) -> None:
        self._module = module
        self.renew()

    def renew(self) -> None:
        trained = _trained_weights(self._module)
        self._stamps = {name: _stamp(weights) for name, weights in trained.items()}
        # A write through `.data` leaves the stamp as it was.
        self._values = _in_one_vector(trained)

    def check_unchanged(self) -> None:
        trained = _trained_weights(self._module)
        stamps = {name: _stamp(weights) for name, weights in trained.items()}
        for name in stamps | self._stamps:
            if stamps.get(name) != self._stamps.get(name):
                raise _writes_to(name)
        # All at once, since each comparison waits for a GPU.
        if torch.equal(_in_one_vector(trained), self._values):
            return
        earlier = self._values.split([weights.numel() for weights in trained.values()])
        for (name, weights), values in zip(trained.items(), earlier, strict=True):
            # NaN equals NaN here, so that a training that diverges is reported as such.
            if not torch.allclose(weights.flatten(), values, rtol=0, atol=0, equal_nan=True):
                raise _writes_to(name)


def _in_one_vector(trained: dict[str, Tensor]) -> Tensor:
    return torch.cat([weights.detach().flatten() for weights in trained.values()])


def _trained_weights(module: nn.Module) -> dict[str, Tensor]:
    return {name: weights for name, weights in module.named_parameters() if weights.requires_grad}


def _stamp(weights: Tensor) -> tuple[int, int, int]:
    """Changes when a tensor is replaced, is given other memory, or is written in place."""
    return id(weights), weights.data_ptr(), weights._version


def _writes_to(name: str) -> NotApplicable:
    return NotApplicable(
        f"the model writes to {_short(name)} outside the noisy step, which could reveal the records that it "
        "saw. Use layers that only read their weights, such as an Embedding without max_norm"
    )


def untrained_state(module: nn.Module) -> dict[str, Tensor]:
    """Copies of the buffers and frozen weights, which the noisy step does not protect."""
    named = (*module.named_buffers(), *module.named_parameters())
    return {name: value.detach().clone() for name, value in named if not value.requires_grad}


def check_unchanged(before: dict[str, Tensor], now: dict[str, Tensor]) -> None:
    for name, value in now.items():
        if name not in before or not torch.equal(value, before[name]):
            raise NotApplicable(
                f"the model changes {_short(name)} as it trains, which would be released without noise. "
                "Use a layer that keeps no running statistics"
            )


def _made_up_records(module: nn.Module, record_shape: torch.Size, device: torch.device) -> Tensor:
    inputs = torch.rand(_RECORDS, *record_shape, device=device)
    if inputs.ndim == 4:
        return inputs.contiguous(memory_format=torch.channels_last)  # as training has them
    if embeddings(module):
        # Values below 1 are all token 0. Were that the padding, there would be no gradient to check.
        diagonals = torch.arange(_RECORDS)[:, None] + torch.arange(inputs.shape[-1])
        inputs += (diagonals % _RECORDS != 0).to(device)
    return inputs


def _check_embeddings(module: nn.Module) -> None:
    if any(layer.scale_grad_by_freq and layer.weight.requires_grad for layer in embeddings(module)):
        raise NotApplicable(
            "with scale_grad_by_freq a record's gradient depends on the rest of its batch, so clipping "
            "bounds nothing. Use an Embedding without it"
        )


class _RefuseWrites(TorchDispatchMode):
    """Raises at any operation that may write to a module's weights, even if it would change no value."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._names = {weights.untyped_storage(): name for name, weights in module.named_parameters()}

    def __torch_dispatch__(
        self,
        function: Any,
        types: Sequence[type],
        args: Sequence[Any] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        kwargs = kwargs or {}
        if torch.Tag.inplace_view not in function.tags:  # those change a shape, and no value
            for position, argument in enumerate(function._schema.arguments):
                if argument.is_write:
                    self._refuse_weights(
                        args[position] if position < len(args) else kwargs.get(argument.name)
                    )
        return function(*args, **kwargs)

    def _refuse_weights(self, written: Any) -> None:
        for tensor in written if isinstance(written, list | tuple) else [written]:
            has_storage = isinstance(tensor, Tensor) and tensor.layout == torch.strided
            if has_storage and tensor.untyped_storage() in self._names:
                raise _writes_to(self._names[tensor.untyped_storage()])


def _check_weights_are_only_read(module: nn.Module, inputs: Tensor) -> None:
    """Watch one pass forward and back. Values alone would not do: a limit binds only once weights grow."""
    before = WeightSnapshot(module)
    with _RefuseWrites(module):
        answers = module(inputs)
        with suppress(RuntimeError):  # the check of the norms gives the reason
            answers.sum().backward()
    before.check_unchanged()


def _perturbed(module: nn.Module) -> nn.Module:
    """A copy with every weight moved: one that starts at zero would hide the layers behind it."""
    module = copy.deepcopy(module).train()
    with torch.no_grad():
        for weights in module.parameters():
            if weights.requires_grad:
                weights.add_(torch.randn_like(weights), alpha=0.1 if weights.ndim < 2 else 0.01)
    return module


def _check_records_stay_apart(module: nn.Module, inputs: Tensor) -> None:
    """Change the first record of a batch. No other record's answer may move, and no buffer."""
    before = {name: value.clone() for name, value in module.state_dict().items()} | untrained_state(module)
    changed = inputs.clone()
    changed[0] = 4 * torch.rand_like(changed[0])
    answers = []
    for batch in (inputs, changed):
        with _same_randomness_afterwards(batch.device):  # the same dropout
            answers.append(module(batch).detach()[1:])
    check_unchanged(before, module.state_dict() | untrained_state(module))
    if (answers[0] - answers[1]).norm() > 1e-5 * answers[0].norm():
        raise NotApplicable(
            "in this model a record's answer depends on the rest of its batch, so clipping bounds nothing"
        )


def _fault_in_norms(module: nn.Module, inputs: Tensor, thorough: bool) -> str:
    """How the measured gradient norms differ from autograd's, or "" if they agree."""
    names = {weights: name for name, weights in module.named_parameters()}
    wrapped = Measured(module, thorough=thorough)
    trained = wrapped.trainable_parameters
    for _ in range(2):  # what one batch leaves behind must not count in the next
        losses, found = wrapped.measure(inputs, torch.arange(len(inputs), device=inputs.device) % 2)
    if found.shape != (len(trained), len(inputs)):
        return "its layers do not take the batch as their first axis"
    for loss, norms in zip(losses, found.T, strict=True):
        gradients = torch.autograd.grad(loss, trained, retain_graph=True, materialize_grads=True)
        expected = torch.stack([gradient.norm() for gradient in gradients])
        agrees = (norms - expected).abs() <= _TOLERANCE * (expected + expected.norm() / 10)
        if not agrees.all():
            first_wrong = trained[int((~agrees).nonzero()[0])]
            return f"its norm for {_short(names[first_wrong])} differs from autograd's"
    return ""


def _short(name: str) -> str:
    """A parameter's name as the model's author knows it, without the host's wrappers."""
    return name.removeprefix("_module.").removeprefix("1.")


def _same_randomness_afterwards(device: torch.device) -> AbstractContextManager[None]:
    if device.type == "cpu":
        return torch.random.fork_rng(devices=[])
    return torch.random.fork_rng(devices=[device], device_type=device.type)
