"""Transposed convolution, with no inserted zeros.

It is also the input's gradient of a convolution, so a job written for that does it in one launch.
Otherwise it is made of ordinary convolutions: see `phases.py`.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from convlab.gpu import arrays
from convlab.gpu.runtime import Array
from convlab.kernels.epilogue import Epilogue
from convlab.kernels.method import Method
from convlab.ops import choice, phases, wrapper
from convlab.ops.conv import check_bias, launcher
from convlab.ops.dispatch import Operands, Plan, dispatch
from convlab.shape import ConvShape, PaddingLike, Pair, PairLike, pair, whole_number

INPUT = "conv2d_grad_input"


def _forward_shape(
    x: Array, w: Array, output_padding: PairLike, groups: int, layout: str, **options: Any
) -> ConvShape:
    """The convolution that this one transposes: its input has our result's size."""
    if w.ndim != 4:
        raise ValueError(f"w must have 4 axes (C, K/groups, R, S), not {w.ndim}: {w.shape}")
    if x.ndim != 4:
        raise ValueError(f"x must have 4 axes ({layout}), not {x.ndim}: its shape is {x.shape}")
    groups = whole_number("groups", groups, 1)
    N, C, H, W = arrays.channels_first(x, layout).shape
    if C != w.shape[0]:
        raise ValueError(
            f"x has {C} channels (shape {x.shape} as {layout}), but w expects {w.shape[0]} "
            f"(shape {w.shape} as C, K/groups, R, S)"
        )
    if C % groups:
        raise ValueError(f"groups={groups} must divide the {C} channels of x")
    if H == 0 or W == 0:
        raise ValueError(f"x needs at least one pixel, but its images are {H}x{W}")

    # Any roomy image of whole strides settles what the padding's spelling means.
    stride, dilation = (pair(name, options[name], 1) for name in ("stride", "dilation"))
    roomy = [s * d * taps for s, d, taps in zip(stride, dilation, w.shape[2:], strict=True)]
    probe = (1, *roomy, 1) if layout == "NHWC" else (1, 1, *roomy)
    one = ConvShape.of(probe, (1, 1, *w.shape[2:]), layout=layout, **options)

    extra = pair("output_padding", output_padding, 0)
    if any(e >= max(s, d) for e, s, d in zip(extra, stride, dilation, strict=True)):
        raise ValueError(
            f"output_padding {extra} must be smaller than stride {stride} or dilation {dilation}"
        )
    same = isinstance(options["padding"], str) and options["padding"] == "same"
    rows, columns = (
        (size * s if same else (size - 1) * s + span - sum(padding)) + e
        for size, s, span, padding, e in zip(
            (H, W), stride, one.span, one.padding, extra, strict=True
        )
    )
    if rows < 1 or columns < 1:
        raise ValueError(
            f"padding {one.padding} leaves no output: x is {H}x{W}, and the result would be "
            f"{rows}x{columns}"
        )
    K = w.shape[1] * groups
    return ConvShape(
        N, K, rows, columns, C, one.R, one.S, stride, one.padding, dilation, groups, layout
    )


def conv_transpose2d(
    x: Any,
    w: Any,
    bias: Any = None,
    *,
    stride: PairLike = 1,
    padding: PaddingLike = 0,
    output_padding: PairLike = 0,
    dilation: PairLike = 1,
    groups: int = 1,
    layout: str = "NCHW",
    method: str = "auto",
    device: str = "auto",
) -> Any:
    """Let each pixel of `x` stamp the filters `w`, shaped (C, K/groups, R, S), onto the result.

    The meaning is PyTorch's: `padding` is cut off the result's edges and `output_padding` is added
    at its far end. `padding="same"` makes the result `stride` times the size of `x`.
    """
    given = {"x": x, "w": w} if bias is None else {"x": x, "w": w, "bias": bias}
    options = stride, padding, output_padding, dilation, groups, layout
    return dispatch(_plan, method, device, given, options)


def _plan(
    place: choice.Place, method: str, operands: Operands, stride: PairLike, padding: PaddingLike,
    output_padding: PairLike, dilation: PairLike, groups: int, layout: str,
) -> Plan:  # fmt: skip
    dtype = arrays.result_type(operands)
    forward = _forward_shape(
        operands["x"], operands["w"], output_padding, groups, layout,
        stride=stride, padding=padding, dilation=dilation,
    )  # fmt: skip
    check_bias(operands, forward.C)  # our filters are its channels
    # With output_padding as large as the stride, x is smaller than the forward result.
    size = arrays.channels_first(operands["x"], layout).shape[2:]
    fill = transposed(forward, size, place, method, dtype, operands)
    return Plan(place, forward.x_shape, dtype, fill)


def transposed(
    forward: ConvShape, size: Pair, place: choice.Place, name: str, dtype: Any, operands: Operands,
    tf32: bool = False,
) -> Callable[..., None]:  # fmt: skip
    """Return `fill(y, x, w, bias)`, which runs `forward` backwards on images `x` of that size."""
    if size == (forward.P, forward.Q):
        for method in choice.own_kernels(INPUT, name, place, forward, dtype, tf32).values():
            # Widening float16 for such a job would lose to a forward method on the tensor cores.
            has_type = name != "auto" or dtype.name in method.dtypes
            if method.job_for and has_type and wrapper.takes_whole(method, forward):
                launch = launcher(method, place, forward, dtype, operands)
                return launch or _through_copies(method, forward, dtype)
    if place == "gpu" and name == "auto" and phases.are_best_merged(forward, dtype, tf32):
        merged = phases.merged(forward, size)
        given = operands | {"w": np.empty(merged.w_shape, dtype)}  # the plan needs only its shape
        return phases.at_once(forward, transposed(merged, size, place, name, dtype, given, tf32))
    return phases.one_by_one(forward, size, place, name, dtype, tf32)


def _through_copies(method: Method, forward: ConvShape, dtype: Any) -> Callable[..., None]:
    def fill(y: Array, x: Array, w: Array, bias: Array = None) -> None:
        x, y = (arrays.channels_first(array, forward.layout) for array in (x, y))
        bias = None if bias is None else arrays.packed(bias, dtype)
        wrapper.run_whole(method, x, w, y, forward, Epilogue(bias))

    return fill
