"""convlab's kernels as a PyTorch operator, with autograd. No other module needs PyTorch."""

import functools
import warnings
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd import forward_ad

from convlab.errors import Unsupported
from convlab.gpu.jit import Kernel
from convlab.gpu.raw_kernel import RawKernel
from convlab.gpu.runtime import Array
from convlab.kernels import registry
from convlab.kernels.method import Method
from convlab.ops.gradients import INPUT, WEIGHT
from convlab.shape import ConvShape, Pair, PairLike, pair, whole_number
from convlab.torch import operators

__all__ = ["conv2d", "convert", "register"]

Launcher = Callable[[Array, Array, Array, ConvShape], Any]


def conv2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: PairLike = 1,
    padding: PairLike | str = 0,
    dilation: PairLike = 1,
    groups: int = 1,
    *,
    method: str = "auto",
) -> Tensor:
    """`torch.nn.functional.conv2d` on convlab's kernels, forwards and backwards.

    `method` is one of `convlab.methods()`, or a name that was given to `register`. On a card,
    float32 may be multiplied as TF32 wherever PyTorch's own setting for convolutions allows that.
    """
    for name, tensor in (("input", input), ("weight", weight), ("bias", bias)):
        if not isinstance(tensor, Tensor) and (name != "bias" or bias is not None):
            raise TypeError(
                f"{name} must be a tensor, not {type(tensor).__name__}; convlab.conv2d takes arrays"
            )
        # PyTorch would pass over a custom operator in silence, and give a derivative of zero.
        if tensor is not None and forward_ad.unpack_dual(tensor).tangent is not None:
            raise Unsupported(
                f"{name} carries a tangent, but convlab.torch has no forward-mode "
                "differentiation; use backward() or torch.autograd.grad"
            )
    _check_method(method)
    if input.dim() not in (3, 4) or weight.dim() != 4:
        raise ValueError(
            "input must be (N, C, H, W) or (C, H, W), and weight (K, C/groups, R, S); their "
            f"shapes are {tuple(input.shape)} and {tuple(weight.shape)}"
        )
    x, weight, bias = map(_autocast, (input if input.dim() == 4 else input[None], weight, bias))
    channels_last = any(tensor.stride(1) == 1 < tensor.stride(2) for tensor in (x, weight))
    stride, dilation = _pair("stride", stride, 1), _pair("dilation", dilation, 1)
    if padding == "same":
        if stride != (1, 1):
            raise ValueError(f'padding="same" needs stride 1, as in PyTorch, not {stride}')
        rows, columns = (d * (taps - 1) for d, taps in zip(dilation, weight.shape[2:], strict=True))
        if rows % 2 or columns % 2:  # the operator pads evenly, and the odd cell goes at the end
            x = nn.functional.pad(x, (0, columns % 2, 0, rows % 2))
        padding = rows // 2, columns // 2
    elif isinstance(padding, str) and padding != "valid":
        raise ValueError(f'padding must be "same", "valid" or integers, not {padding!r}')
    padding = _pair("padding", 0 if padding == "valid" else padding, 0)
    groups = whole_number("groups", groups, 1)
    y = operators.conv2d(x, weight, bias, stride, padding, dilation, groups, method, channels_last)
    return y if input.dim() == 4 else y[0]


def convert(model: nn.Module, *, method: str = "auto") -> nn.Module:
    """Make the model's `nn.Conv2d` layers run on `conv2d`, in place, and return the model.

    Its classes, parameters and hooks stay as they are. A warning names each convolution that is
    left on PyTorch.
    """
    if not isinstance(model, nn.Module):
        raise TypeError(f"model must be a torch.nn.Module, not {type(model).__name__}")
    _check_method(method)
    left = []
    for name, layer in model.named_modules():
        if reason := _why_left(layer):
            left.append(f"{name or 'the model itself'} ({reason})")
        elif isinstance(layer, nn.Conv2d):  # whose `forward` hands its parameters to this
            layer._conv_forward = functools.partial(_layer_forward, layer, method)
    if left:
        warnings.warn(f"These layers still run on PyTorch: {'; '.join(left)}", stacklevel=2)
    return model


def register(name: str, forward: Launcher, grad_input: Launcher, grad_weight: Launcher) -> None:
    """Make three functions of your own the method `name`, for `conv2d` and `convert`.

    They are called as `forward(x, w, y, shape)`, `grad_input(dy, w, dx, shape)` and
    `grad_weight(x, dy, dw, shape)`, and must write all of their third array. The arrays are
    contiguous NCHW, in float32 or float64, and hold one group. `shape` is their `ConvShape`.
    """
    if not isinstance(name, str) or name in ("auto", *registry.METHODS):
        raise ValueError(f"name must be a string that no method of convlab's has, not {name!r}")
    given = {"forward": forward, "grad_input": grad_input, "grad_weight": grad_weight}
    for argument, run in given.items():
        if not callable(run) or isinstance(run, Kernel | RawKernel):
            raise TypeError(f"{argument} must be a function that launches a kernel, not {run!r}")
    operators.REGISTERED[name] = {
        operation: Method(name, "the reader's own", "numba-cuda", run, operation=operation)
        for operation, run in (("conv2d", forward), (INPUT, grad_input), (WEIGHT, grad_weight))
    }


def _pair(name: str, value: Any, least: int) -> Pair:
    is_list_of_one = isinstance(value, tuple | list) and len(value) == 1
    return pair(name, value[0] if is_list_of_one else value, least)


def _check_method(method: str) -> None:
    if method not in (known := ("auto", *registry.METHODS, *operators.REGISTERED)):
        raise ValueError(f"method must be one of {', '.join(known)}; not {method!r}")


def _autocast(tensor: Any) -> Any:
    """PyTorch's rule for a convolution: under autocast, every float but float64 is narrowed."""
    if tensor is None or tensor.dtype not in (torch.float16, torch.bfloat16, torch.float32):
        return tensor
    place = "cuda" if tensor.is_cuda else "cpu"
    is_on = torch.is_autocast_enabled(place)
    return tensor.to(torch.get_autocast_dtype(place)) if is_on else tensor


def _why_left(layer: nn.Module) -> str | None:
    kind = type(layer)
    if isinstance(layer, torch.jit.ScriptModule):
        return "compiled by TorchScript" if "Conv" in layer.original_name else None
    if not isinstance(layer, nn.Conv2d):
        return f"a {kind.__name__}" if isinstance(layer, nn.modules.conv._ConvNd) else None
    if kind.forward is not nn.Conv2d.forward or kind._conv_forward is not nn.Conv2d._conv_forward:
        return f"{kind.__name__} has a forward of its own"
    others = (p.dtype for p in layer.parameters() if p.dtype not in operators.TYPES)
    return next((f"it holds {dtype}" for dtype in others), None)


def _layer_forward(layer: nn.Conv2d, method: str, x: Tensor, weight: Tensor, bias: Any) -> Tensor:
    padding = layer.padding
    if layer.padding_mode != "zeros":
        x = nn.functional.pad(x, layer._reversed_padding_repeated_twice, layer.padding_mode)
        padding = 0
    options = layer.stride, padding, layer.dilation, layer.groups
    return conv2d(x, weight, bias, *options, method=method)
