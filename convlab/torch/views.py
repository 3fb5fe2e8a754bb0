"""A tensor as a NumPy or CuPy array on the same memory, and CuPy on PyTorch's terms."""

import contextlib
import functools
import types
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from convlab import floats, tensors
from convlab.errors import Unsupported
from convlab.gpu import runtime
from convlab.gpu.runtime import Array


def view(tensor: Tensor) -> Array:
    if tensor.is_cpu:
        return tensors.unwrapped("tensor", tensor.detach())
    size = tensor.element_size()
    strides = [size * stride for stride in tensor.stride()]
    dtype = floats.named("bfloat16") if tensor.dtype == torch.bfloat16 else f"f{size}"
    return runtime.cupy().ndarray(tuple(tensor.shape), dtype, _pointer_to(tensor), strides)


def _pointer_to(tensor: Tensor) -> Any:
    """CuPy's pointer to the tensor's first value. It keeps the tensor alive."""
    cuda, storage = runtime.cupy().cuda, tensor.untyped_storage()
    memory = cuda.UnownedMemory(storage.data_ptr(), storage.nbytes(), tensor, tensor.device.index)
    return cuda.MemoryPointer(memory, tensor.storage_offset() * tensor.element_size())


@contextlib.contextmanager
def on_card(device: torch.device) -> Iterator[None]:
    """Give CuPy that card, PyTorch's current stream on it, and PyTorch's allocator.

    Workspace must come from PyTorch: a captured CUDA graph keeps its address, and only PyTorch
    knows to set it aside for as long as the graph lives.
    """
    if problem := runtime.packages_problem():
        raise Unsupported(f"CUDA tensors need a CUDA extra ({problem}); see `convlab doctor`")

    def allocate(size: int) -> Any:
        return _pointer_to(torch.empty(size, dtype=torch.uint8, device=device))

    cuda, stream = runtime.cupy().cuda, torch.cuda.current_stream(device).cuda_stream
    with cuda.Device(device.index), _stream(device.index, stream), cuda.using_allocator(allocate):
        yield


@functools.lru_cache(maxsize=256)
def _stream(card: int, address: int) -> Any:
    streams = runtime.cupy().cuda.Stream
    handle = types.SimpleNamespace(__cuda_stream__=lambda: (0, address))
    return streams.from_external(handle) if address else streams.null
