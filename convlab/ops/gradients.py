"""The backward pass of `conv2d`: from dy, the gradient of its result, to those of x and of w.

Each is itself a convolution, so every forward method can compute it. The input's gradient is the
transposed convolution of dy. The filters' gradient slides dy over x, and sums over the images as
if they were channels. But a kernel of the method's name in `kernels/gradient` comes first, wherever
it can serve the call.
"""

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from convlab.errors import Unsupported
from convlab.gpu import arrays, runtime
from convlab.gpu.runtime import Array
from convlab.kernels import depthwise, registry
from convlab.kernels.epilogue import NONE
from convlab.kernels.gemm import cuda_winograd
from convlab.kernels.method import Method
from convlab.kernels.tensor_core import cuda_stem
from convlab.kernels.tf32 import pays_for_copies
from convlab.ops import choice, wrapper
from convlab.ops.conv import launcher
from convlab.ops.dispatch import Operands, Plan, dispatch
from convlab.ops.transpose import INPUT, transposed
from convlab.shape import LAYOUTS, ConvShape, PaddingLike, PairLike

WEIGHT = "conv2d_grad_weight"


def conv2d_grad_input(
    dy: Any,
    w: Any,
    x_shape: Sequence[int],
    *,
    stride: PairLike = 1,
    padding: PaddingLike = 0,
    dilation: PairLike = 1,
    groups: int = 1,
    layout: str = "NCHW",
    method: str = "auto",
    device: str = "auto",
    tf32: bool = False,
) -> Any:
    """The gradient of `x` in `y = conv2d(x, w, ...)`, given `dy`, the gradient of `y`.

    The options are those of that call. The result is shaped `x_shape`, and lives where `dy` does.
    """
    options = x_shape, 1 if tf32 else 0, stride, padding, dilation, groups, layout
    return dispatch(plan_grad_input, method, device, {"dy": dy, "w": w}, options)


def conv2d_grad_weight(
    x: Any,
    dy: Any,
    w_shape: Sequence[int],
    *,
    stride: PairLike = 1,
    padding: PaddingLike = 0,
    dilation: PairLike = 1,
    groups: int = 1,
    layout: str = "NCHW",
    method: str = "auto",
    device: str = "auto",
    tf32: bool = False,
) -> Any:
    """The gradient of `w` in `y = conv2d(x, w, ...)`, given `dy`, the gradient of `y`.

    The options are those of that call. The result has the shape `w_shape`, which is
    (K, C/groups, R, S) in either layout, and lives where `x` does. With NHWC it lies channels last
    in memory, as the filters best do.
    """
    options = w_shape, 1 if tf32 else 0, stride, padding, dilation, groups, layout
    dw = dispatch(plan_grad_weight, method, device, {"x": x, "dy": dy}, options)
    return arrays.channels_first(dw, layout)


def plan_grad_input(
    place: choice.Place, name: str, operands: Operands, x_shape: Sequence[int], tf32: Any,
    *options: Any,
) -> Plan:  # fmt: skip
    dtype = arrays.result_type(operands)
    shape = _forward_shape(
        _sizes("x_shape", x_shape), operands["w"].shape, operands["dy"], *options
    )
    own = choice.own_kernels(INPUT, name, place, shape, dtype, tf32)
    method = next(iter(own.values()), None)
    if method is None or method.job_for:  # the jobs also serve conv_transpose2d
        given = {"x": operands["dy"], "w": operands["w"]}
        try:
            run_backwards = transposed(shape, (shape.P, shape.Q), place, name, dtype, given, tf32)
        except Unsupported as error:
            error.add_note("The input's gradient is a convolution that takes dy for its x.")
            raise
        return Plan(place, shape.x_shape, dtype, lambda dx, dy, w: run_backwards(dx, dy, w))

    def fill(dx: Array, dy: Array, w: Array) -> None:
        dx, dy = (arrays.channels_first(array, shape.layout) for array in (dx, dy))
        run(method, dy, w, dx, shape)

    return Plan(place, shape.x_shape, dtype, fill)


def plan_grad_weight(
    place: choice.Place, name: str, operands: Operands, w_shape: Sequence[int], tf32: Any,
    *options: Any,
) -> Plan:  # fmt: skip
    """With NHWC, the plan's result is (K, R, S, C/groups)."""
    dtype = arrays.result_type(operands)
    shape = _forward_shape(
        operands["x"].shape, _sizes("w_shape", w_shape), operands["dy"], *options
    )
    method, layout = weight_method(name, place, shape, dtype, tf32), shape.layout
    given = {"x": operands["x"], "w": arrays.channels_first(operands["dy"], layout)}
    launch = launcher(method, place, shape, dtype, given)

    def fill(dw: Array, x: Array, dy: Array) -> None:
        dy = arrays.channels_first(dy, layout)
        if launch:
            launch(dw, x, dy)
        else:
            x, dw = (arrays.channels_first(array, layout) for array in (x, dw))
            run(method, x, dy, dw, shape)

    K, C, R, S = shape.w_shape
    return Plan(place, (K, R, S, C) if layout == "NHWC" else (K, C, R, S), dtype, fill)


def weight_method(
    name: str, place: choice.Place, shape: ConvShape, dtype: Any, tf32: bool
) -> Method:
    methods = _stand_ins() | choice.own_kernels(WEIGHT, name, place, shape, dtype, tf32)
    return choice.choose(WEIGHT, name, place, shape, dtype, methods, tf32)


def _sizes(name: str, sizes: Any) -> tuple[int, ...]:
    if np.ndim(sizes) != 1 or len(sizes) != 4:
        got = f"an array of shape {sizes.shape}" if hasattr(sizes, "shape") else repr(sizes)
        raise ValueError(f"{name} must be 4 sizes, such as {name.replace('_', '.')}, not {got}")
    return tuple(sizes)


def _forward_shape(
    x_shape: Sequence[int], w_shape: Sequence[int], dy: Array, stride: PairLike,
    padding: PaddingLike, dilation: PairLike, groups: int, layout: str,
) -> ConvShape:  # fmt: skip
    shape = ConvShape.of(
        x_shape, w_shape, stride=stride, padding=padding, dilation=dilation, groups=groups,
        layout=layout,
    )  # fmt: skip
    check_dy(dy.shape, shape)
    return shape


def check_dy(dy_shape: tuple[int, ...], shape: ConvShape) -> None:
    if dy_shape != shape.y_shape:
        raise ValueError(
            f"dy has shape {dy_shape}, but the convolution of x {shape.x_shape} and "
            f"w {shape.w_shape} with these options has {shape.y_shape}"
        )


def run(method: Method, first: Array, second: Array, result: Array, shape: ConvShape) -> None:
    """Fill `result`, from (dy, w) or from (x, dy). All three are NCHW views."""
    if wrapper.takes_whole(method, shape):
        wrapper.run_whole(method, first, second, result, shape, NONE)
        return
    # The pieces of a convolution share filters, and the rows of their halos. So their gradients add
    # up: in a fixed order, and in float32 at least.
    xp, of_input = runtime.array_module(result), method.operation == INPUT
    total = xp.zeros(result.shape, np.promote_types(result.dtype, np.float32))
    dtype = total.dtype if total.dtype.name in method.dtypes else result.dtype
    whole = (total, second, first) if of_input else (first, total, second)
    with np.errstate(all="ignore"):  # infinity and NaN pass in silence, as on a GPU
        for x, w, y, piece, _ in wrapper.pieces(method, *whole, shape):
            first, second, target = (y, w, x) if of_input else (x, y, w)
            part = xp.empty(target.shape, dtype)
            wrapper.run_whole(method, first, second, part, piece, NONE)
            target += part
        result[...] = total


@functools.cache
def _stand_ins() -> dict[str, Method]:
    """The forward methods, as methods for the filters' gradient."""
    return {name: _for_grad_weight(method) for name, method in registry.METHODS.items()}


def _rearranged(shape: ConvShape) -> tuple[slice, slice, ConvShape]:
    """The rows and columns of x that are read, and the convolution of them that gives dw.

    Its images are a group's channels, its channels are the images, and its filters are dy. A step
    of its filter is one of our taps, and a tap is one of our steps: stride and dilation swap.
    """
    rows, shape = shape.band(0, shape.P)
    columns, shape = wrapper.turned(shape).band(0, shape.Q)
    shape = wrapper.turned(shape)
    forward = replace(
        shape, N=shape.C // shape.groups, C=shape.groups * shape.N, R=shape.P, S=shape.Q,
        stride=shape.dilation, dilation=shape.stride,
    )  # fmt: skip
    return rows, columns, forward


def _pays_in_tf32(shape: ConvShape, card: Any) -> bool:
    # The images are the sum's channels. Where they fill only part of a step, TMA's zeros are slow.
    fills_a_step = shape.N == 16 or shape.N >= 32
    # All three arrays are copied. In NHWC, the float32 kernels would need that too.
    return fills_a_step and (shape.layout == "NHWC" or pays_for_copies(shape, card))


def _for_grad_weight(forward: Method) -> Method:
    """A forward method as one that computes the filters' gradient."""

    def run(x: Array, dy: Array, dw: Array, shape: ConvShape) -> None:
        x, dy, dw = (arrays.channels_first(array, shape.layout) for array in (x, dy, dw))
        rows, columns, new = _rearranged(shape)
        x = x[:, :, rows, columns].reshape(shape.N, shape.groups, new.N, new.H, new.W)
        x = x.swapaxes(0, 2).reshape(new.N, new.C, new.H, new.W)
        wrapper.run(forward, x, dy.swapaxes(0, 1), dw.swapaxes(0, 1), new)

    def why_unsupported(shape: ConvShape) -> str | None:
        reason = forward.why_unsupported(_rearranged(shape)[2])
        return (
            reason
            and f"{reason} (for this gradient, dy is the filters and the images are channels)"
        )

    # Where the sum is too long for its workspace, it is best split by images, as `run` above does.
    def within_limits(shape: ConvShape) -> bool:
        return shape.N == 1 or wrapper.takes_whole(forward, _rearranged(shape)[2])

    # A few images can look depthwise, or like a first layer, but with filters as large as dy.
    def is_preferred(shape: ConvShape, card: Any) -> bool:
        if forward.tf32 and not _pays_in_tf32(shape, card):
            return False
        new = _rearranged(shape)[2]
        for_small_filters = *depthwise.METHODS, *cuda_stem.METHODS, cuda_winograd.METHOD
        return forward not in for_small_filters and forward.is_preferred(new, card)

    return replace(
        forward, operation=WEIGHT, run=run, job_for=None, layouts=LAYOUTS,
        why_unsupported=why_unsupported, within_limits=within_limits, is_preferred=is_preferred,
    )  # fmt: skip
