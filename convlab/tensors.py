"""Taking a PyTorch tensor where an array is expected, without importing PyTorch."""

import sys
from collections.abc import Iterable
from typing import Any

from convlab import floats


def unwrapped(name: str, value: Any) -> Any:
    """A CPU tensor as a NumPy array on the same memory. Anything else keeps its type."""
    torch = sys.modules.get("torch")  # there can be no tensor until PyTorch has been imported
    if torch is None or not isinstance(value, torch.Tensor):
        return value
    if value.requires_grad and torch.is_grad_enabled():
        raise TypeError(
            f"{name} is a tensor that needs a gradient, and PyTorch cannot follow it through this "
            "call. To train, use convlab.torch.conv2d, and convlab.torch.register for kernels of "
            "your own. For its values alone, pass tensor.detach()"
        )
    if not value.is_cpu:
        return value.detach()
    if (bits := bits_of_bfloat16(value)) is not None:
        return bits.numpy().view(floats.named("bfloat16"))
    return value.numpy(force=True)


def bits_of_bfloat16(value: Any) -> Any:
    """A bfloat16 tensor as int16, since PyTorch will not hand the type over. None for any other."""
    torch = sys.modules.get("torch")
    if torch is None or not isinstance(value, torch.Tensor) or value.dtype != torch.bfloat16:
        return None
    return value.detach().view(torch.int16)


def launch_arguments(args: Iterable[Any]) -> tuple[Any, ...]:
    """The same, for each argument of a kernel."""
    if "torch" not in sys.modules:
        return tuple(args)
    return tuple(unwrapped(f"argument {i}", value) for i, value in enumerate(args, start=1))
