"""When training on a CPU in bfloat16 may leave torch's own operators for compiled kernels.

Each caller adds a least size, below which a kernel does not repay the Python around it or its compiling.
"""

import torch
from torch import Tensor


def suits_kernels(*tensors: Tensor) -> bool:
    return (
        torch.get_num_threads() == 1  # a kernel uses one thread, where torch would use them all
        # A kernel reads memory, which the wrappers of `torch.func` and tensor subclasses may lack.
        and not torch._C._are_functorch_transforms_active()
        and all(type(tensor) in (Tensor, torch.nn.Parameter) and tensor.is_cpu for tensor in tensors)
    )


def is_channels_last(maps: Tensor) -> bool:
    """Kernels answer in this layout, and torch does only when given it."""
    return maps.is_contiguous(memory_format=torch.channels_last)
