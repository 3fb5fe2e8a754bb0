"""The custom operators under `torch.ops.convlab`: a convolution and its two gradients.

Each takes two tensors, then a bias or its result's shape, then the same options. The gradients of
each are the other two, so all three can be differentiated again.
"""

import contextlib
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from convlab.gpu import arrays, runtime
from convlab.gpu.runtime import Array
from convlab.kernels.epilogue import Epilogue
from convlab.kernels.method import Method
from convlab.ops import conv, gradients, wrapper
from convlab.ops.dispatch import Plan, dispatch
from convlab.ops.gradients import INPUT, WEIGHT
from convlab.shape import ConvShape
from convlab.torch import views

TYPES = torch.float16, torch.bfloat16, torch.float32, torch.float64
REGISTERED: dict[str, dict[str, Method]] = {}  # the reader's own, by name and then by operation


class Options(NamedTuple):
    stride: Any = (1, 1)
    padding: Any = (0, 0)
    dilation: Any = (1, 1)
    groups: int = 1
    method: str = "auto"
    # The result's layout. A compiler must know it beforehand, and may change the inputs' strides.
    channels_last: bool = False


_SCHEMA = (
    "({}, int[2] stride=1, int[2] padding=0, int[2] dilation=1, int groups=1, "
    'str method="auto", bool channels_last=False) -> Tensor'
)


def _empty(operation: str, first: Tensor, second: Tensor, third: Any = None, *rest: Any) -> Tensor:
    """The result, with no values yet. To a compiler this is the whole operator."""
    options, sizes = Options(*rest), third
    if operation == "conv2d":
        axes = zip(first.shape[2:], second.shape[2:], *options[:3], strict=True)
        P, Q = ((size + 2 * p - d * (taps - 1) - 1) // s + 1 for size, taps, s, p, d in axes)
        sizes = first.shape[0], second.shape[0], P, Q
    layout = torch.channels_last if options.channels_last else torch.contiguous_format
    return torch.empty(sizes, dtype=first.dtype, device=first.device, memory_format=layout)


def _compute(
    operation: str, first: Tensor, second: Tensor, third: Any = None, *rest: Any
) -> Tensor:
    options = Options(*rest)
    tensors = [tensor for tensor in (first, second, third) if isinstance(tensor, Tensor)]
    if first.dtype not in TYPES or len({(tensor.dtype, tensor.device) for tensor in tensors}) > 1:
        found = ", ".join(f"{tensor.dtype} on {tensor.device}" for tensor in tensors)
        raise TypeError(f"the tensors need one floating type and one device, but hold {found}")

    x_shape = tuple(third if operation == INPUT else first.shape)
    w_shape = tuple(third if operation == WEIGHT else second.shape)
    shape = _shape(x_shape, w_shape, *map(tuple, options[:3]), options.groups)
    if operation != "conv2d":
        gradients.check_dy(tuple((first if operation == INPUT else second).shape), shape)
    result = _empty(operation, first, second, third, *rest)
    place: Any = contextlib.nullcontext()
    if first.is_cuda:
        place = views.on_card(first.device)
    elif options.method == "auto":  # which would otherwise carry CPU tensors to a GPU and back
        place = runtime.simulated()
    with place:
        _fill(operation, shape, options, *map(views.view, (result, *tensors)))
    return result


@functools.lru_cache(maxsize=1024)
def _shape(x_shape: Any, w_shape: Any, *options: Any) -> ConvShape:
    names = "stride", "padding", "dilation", "groups"
    return ConvShape.of(x_shape, w_shape, **dict(zip(names, options, strict=True)))


def _allows_tf32() -> bool:
    """PyTorch's switch. Like its own convolutions we read it as we run, so no graph holds it."""
    cudnn: Any = torch.backends.cudnn
    # From 2.9 on, `allow_tf32` sets this too, and cannot be read once the two have been mixed.
    return cudnn.conv.fp32_precision == "tf32" if hasattr(cudnn, "conv") else cudnn.allow_tf32


def _fill(
    operation: str, shape: ConvShape, options: Options, result: Array, first: Array, second: Array,
    bias: Array = None,
) -> None:  # fmt: skip
    """Run the operation on NCHW views."""
    if own := REGISTERED.get(options.method):
        if operation == "conv2d":
            conv.check_bias({"bias": bias}, shape.K)
            wrapper.run(own[operation], first, second, result, shape, Epilogue(bias))
        else:
            gradients.run(own[operation], first, second, result, shape)
        return
    layout = "NHWC" if options.channels_last else "NCHW"
    images = functools.partial(arrays.in_layout, layout=layout)
    geometry = shape.stride, shape.padding, shape.dilation, shape.groups, layout
    tf32 = 1 if runtime.is_cupy(first) and _allows_tf32() else 0
    plan: Callable[..., Plan]
    arguments: tuple[Any, ...]
    if operation == "conv2d":
        given = {"x": images(first), "w": second} | ({} if bias is None else {"bias": bias})
        plan, out, arguments = conv.plan_conv2d, images(result), (*geometry, 0, None, tf32)
    elif operation == INPUT:
        given, out = {"dy": images(first), "w": second}, images(result)
        plan, arguments = gradients.plan_grad_input, (out.shape, tf32, *geometry)
    else:
        given, out = {"x": images(first), "dy": images(second)}, images(result)
        plan, arguments = gradients.plan_grad_weight, (result.shape, tf32, *geometry)
    dispatch(plan, options.method, "auto", given, arguments, out)


def _save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.save_for_backward(*inputs[:2])
    ctx.has_bias, ctx.options = isinstance(inputs[2], Tensor), inputs[3:]


def _backward(operation: str, ctx: Any, slope: Tensor) -> tuple[Tensor | None, ...]:
    """`slope` is the gradient of the operation's result, and takes that result's place."""
    names = {"conv2d": "xwy", INPUT: "ywx", WEIGHT: "xyw"}[operation]
    known = dict(zip(names, (*ctx.saved_tensors, slope), strict=True))
    x, w, y = known["x"], known["w"], known["y"]
    gradient_of = {
        "x": lambda: conv2d_grad_input(y, w, x.shape, *ctx.options),
        "w": lambda: conv2d_grad_weight(x, y, w.shape, *ctx.options),
        "y": lambda: conv2d(x, w, None, *ctx.options),
    }
    first, second = (gradient_of[names[i]]() if ctx.needs_input_grad[i] else None for i in (0, 1))
    bias = slope.sum((0, 2, 3)) if ctx.has_bias and ctx.needs_input_grad[2] else None
    return first, second, bias, *(None for _ in ctx.options)


def _define(operation: str, arguments: str) -> Any:
    operator = torch.library.custom_op(
        f"convlab::{operation}", lambda *args: _compute(operation, *args), mutates_args=(),
        device_types=("cpu", "cuda"), schema=_SCHEMA.format(arguments),
    )  # fmt: skip
    operator.register_fake(lambda *args: _empty(operation, *args))
    operator.register_autograd(functools.partial(_backward, operation), setup_context=_save)
    return operator


conv2d = _define("conv2d", "Tensor input, Tensor weight, Tensor? bias=None")
conv2d_grad_input = _define(INPUT, "Tensor dy, Tensor weight, SymInt[] x_shape")
conv2d_grad_weight = _define(WEIGHT, "Tensor input, Tensor dy, SymInt[] w_shape")
