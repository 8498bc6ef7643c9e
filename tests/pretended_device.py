"""An accelerator that is really the CPU. It refuses what a real one would, and computes nothing differently.

The device is noted on a tensor's storage, so views and parameters keep it. A storage without a note came from
autograd's own code, and goes with any device.
"""

from collections import Counter
from contextlib import ExitStack, contextmanager
from functools import partial
from types import SimpleNamespace
from unittest.mock import patch

import torch
from torch._C import _functorch
from torch.utils._pytree import tree_flatten

HOST = torch.device("cpu")
CROSSES_DEVICES = ("copy_", "__set__", "module_load", "is_set_to", "_has_compatible_shallow_copy_type")
TAKES_INDICES_FROM_THE_HOST = ("__getitem__", "__setitem__", "index_put", "index_put_")
RECURRENT = ("lstm", "gru", "rnn_relu", "rnn_tanh")


def tensors_in(*values):
    return [leaf for leaf in tree_flatten(values)[0] if isinstance(leaf, torch.Tensor)]


def notes_of(tensor):
    with torch._C.DisableTorchFunction():
        while _functorch.is_functorch_wrapped_tensor(tensor):
            tensor = _functorch.get_unwrapped(tensor)
        return vars(tensor.untyped_storage()) if tensor.layout is torch.strided else {}


def device_of(tensor, otherwise=HOST):
    return notes_of(tensor).get("device_noted", otherwise)


def noting(device, values):
    for tensor in tensors_in(values):
        if device.type == "mps" and tensor.dtype is torch.float64:
            raise TypeError("MPS has no float64")
        notes_of(tensor).setdefault("device_noted", device)
    return values


class Rules(torch.overrides.TorchFunctionMode):
    def __init__(self):
        super().__init__()
        self.current_gpu = 0
        self.operations = Counter()
        self.device_of_gradients = HOST

    def __torch_function__(self, function, types, args=(), kwargs=None):
        options = dict(kwargs or {})
        name = getattr(function, "__name__", "")
        attribute = function.__self__.__name__ if name == "__get__" else ""
        if attribute == "device":
            return device_of(args[0], self.device_of_gradients)
        if attribute in ("is_cpu", "is_cuda", "is_mps"):
            return attribute == f"is_{device_of(args[0]).type}"
        if name in ("device", "_parse_to"):
            return function(*args, **options)
        if name in ("numpy", "__array__") and device_of(args[0]) != HOST:
            raise TypeError("a tensor must come to the CPU before NumPy can read it")
        if name in ("cpu", "cuda"):
            return self.move(args[0], name)
        if name == "to" or (name == "as_tensor" and torch.is_tensor(args[0])):
            return self.move(*args, **options)

        device = self.common_device(name, args, options)
        if options.get("device") is not None and str(options["device"]) != "meta":
            device = self.with_its_index(options["device"])
            options["device"] = HOST
        if options.get("generator") is not None and device not in (HOST, None):
            raise RuntimeError("a generator of the CPU cannot draw on another device")
        result = function(*args, **options)
        if device is None:
            return result
        self.operations[str(device)] += 1
        if name in RECURRENT and device.type == "cuda" and torch.backends.cudnn.enabled:
            is_training = args[6]
            if not is_training and result[0].requires_grad:
                result[0].register_hook(refuse_recurrent_gradients)
        return noting(device, result)

    def common_device(self, name, args, options):
        operands = tensors_in(args, options)
        if not operands:
            return HOST
        if name in TAKES_INDICES_FROM_THE_HOST:
            indices = tensors_in(args[1])
            assigned = tensors_in(args[2:]) if indices else []  # a slice is assigned by a copy
            operands = [args[0], *(index for index in indices if device_of(index) != HOST), *assigned]
        devices = [device_of(each, None) for each in operands if each.ndim or device_of(each) != HOST]
        devices = list(dict.fromkeys(filter(None, devices)))
        if len(devices) > 1 and name not in CROSSES_DEVICES:
            raise RuntimeError(f"{name} got tensors on {devices}")
        return devices[0] if devices else None

    def move(self, tensor, *args, copy=False, **options):
        if args and torch.is_tensor(args[0]):
            args = (device_of(args[0]), args[0].dtype)
        device, dtype, _, memory_format = torch._C._nn._parse_to(*args, **options)
        device = device_of(tensor, None) if device is None else self.with_its_index(device)
        is_moved = device not in (None, device_of(tensor))
        moved = tensor.to(
            HOST, dtype, copy=copy or is_moved, memory_format=memory_format or torch.preserve_format
        )
        return noting(device, moved) if device else moved

    def with_its_index(self, device):
        device = torch.device(device)
        if device == HOST or device.index is not None:
            return device
        return torch.device(device.type, self.current_gpu)


def refuse_recurrent_gradients(_):
    raise RuntimeError("cuDNN gives a recurrent layer's gradient only in training mode")


@contextmanager
def pretending(gpus_with_bfloat16=(False, False)):
    """There are as many GPUs of CUDA's as flags, and one of Apple's."""
    rules = Rules()
    real_from_numpy = torch.from_numpy
    real_backward = torch.autograd._engine_run_backward

    def backward(outputs, *args, **options):
        # Autograd's hooks would otherwise escape the rules.
        with rules, patch.object(rules, "device_of_gradients", device_of(outputs[0])):
            return real_backward(outputs, *args, **options)

    def ignore(*args, **options):
        return None

    replacements = {
        "torch.cuda.is_available": lambda: bool(gpus_with_bfloat16),
        "torch.cuda.device_count": partial(len, gpus_with_bfloat16),
        "torch.cuda.is_bf16_supported": lambda **_: gpus_with_bfloat16[rules.current_gpu],
        "torch.cuda.get_device_properties": lambda index=None: SimpleNamespace(
            major=8 if gpus_with_bfloat16[rules.current_gpu if index is None else index] else 7
        ),
        "torch.cuda.device": lambda device: patch.object(
            rules, "current_gpu", rules.with_its_index(device).index
        ),
        "torch.backends.mps.is_available": lambda: True,
        "torch.from_numpy": lambda array: noting(HOST, real_from_numpy(array)),
        "torch.autograd._engine_run_backward": backward,
        "torch.nn.RNNBase.flatten_parameters": ignore,
        "torch.accelerator.current_accelerator": ignore,
        "torch.cuda.is_current_stream_capturing": lambda: False,
    }
    for kind in ("cuda", "mps"):
        replacements |= {
            f"torch.{kind}.{name}": ignore for name in ("manual_seed", "get_rng_state", "set_rng_state")
        }
    with ExitStack() as stack:
        for name, replacement in replacements.items():
            stack.enter_context(patch(name, replacement))
        yield stack.enter_context(rules)
