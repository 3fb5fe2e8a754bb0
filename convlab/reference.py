"""The float64 oracle, and how far from it rounding may take a result.

It shares no code with any kernel. NumPy's functions hand CuPy arrays on to CuPy, so it checks a
full-size layer on the GPU as well.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from convlab import floats
from convlab.shape import ConvShape

_CEILINGS = {"relu": np.inf, "relu6": 6}
_TF32_PRODUCT = 2.0**-10 + 2.0**-22  # its error, where each factor is rounded to 11 bits


def conv2d(
    x: Any, w: Any, bias: Any = None, *, flip: bool = False, residual: Any = None,
    activation: str | None = None, **options: Any,
) -> Any:  # fmt: skip
    """The convolution in float64, a tap at a time. `options` are those of `ConvShape.of`."""
    shape = ConvShape.of(x.shape, w.shape, **options)
    N, K, P, Q, groups = shape.N, shape.K, shape.P, shape.Q, shape.groups
    if shape.layout == "NHWC":
        x = x.transpose(0, 3, 1, 2)
    if flip:
        w = w[:, :, ::-1, ::-1]
    x = np.pad(x.astype(np.float64), ((0, 0), (0, 0), *shape.padding))
    w = w.astype(np.float64).reshape(groups, K // groups, *w.shape[1:])

    y = np.zeros_like(x, shape=(N, groups, K // groups, P * Q))
    for r, s in np.ndindex(shape.R, shape.S):
        shifted = x[:, :, r * shape.dilation[0] :, s * shape.dilation[1] :]
        under_tap = shifted[:, :, :: shape.stride[0], :: shape.stride[1]][:, :, :P, :Q]
        under_tap = under_tap.reshape(N, groups, shape.C // groups, P * Q)
        taps = w[..., r, s]
        y += taps * under_tap if shape.is_depthwise else taps @ under_tap
    y = y.reshape(N, K, P, Q)
    if bias is not None:
        y += bias.astype(np.float64)[:, None, None]
    if shape.layout == "NHWC":
        y = y.transpose(0, 2, 3, 1)
    if residual is not None:
        y += residual.astype(np.float64)
    return y if activation is None else y.clip(0, _CEILINGS[activation])


def _under_each_tap(padded: Any, shape: ConvShape) -> Iterator[tuple[int, int, Any]]:
    """Each tap, and a view of the pixels that it meets: (N, groups, C/groups, P, Q)."""
    for r, s in np.ndindex(shape.R, shape.S):
        shifted = padded[..., r * shape.dilation[0] :, s * shape.dilation[1] :]
        yield r, s, shifted[..., :: shape.stride[0], :: shape.stride[1]][..., : shape.P, : shape.Q]


def _in_groups(array: Any, shape: ConvShape) -> Any:
    """Images in float64, as (N, groups, channels of a group, rows, columns)."""
    if shape.layout == "NHWC":
        array = array.transpose(0, 3, 1, 2)
    N, C, H, W = array.shape
    return array.astype(np.float64).reshape(N, shape.groups, C // shape.groups, H, W)


def conv2d_grad_input(dy: Any, w: Any, x_shape: Sequence[int], **options: Any) -> Any:
    """The gradient of x in float64: each tap hands dy back to the pixels that it read."""
    shape = ConvShape.of(x_shape, w.shape, **options)
    N, C, H, W, groups = shape.N, shape.C, shape.H, shape.W, shape.groups
    dy = _in_groups(dy, shape).reshape(N, groups, shape.K // groups, shape.P * shape.Q)
    w = w.astype(np.float64).reshape(groups, shape.K // groups, *w.shape[1:])
    (top, bottom), (left, right) = shape.padding
    dx = np.zeros_like(dy, shape=(N, groups, C // groups, top + H + bottom, left + W + right))
    for r, s, pixels in _under_each_tap(dx, shape):
        taps = w[..., r, s].swapaxes(1, 2)
        pixels += (taps * dy if taps.shape[2] == 1 else taps @ dy).reshape(pixels.shape)
    dx = dx[..., top : top + H, left : left + W].reshape(N, C, H, W)
    return dx.transpose(0, 2, 3, 1) if shape.layout == "NHWC" else dx


def conv2d_grad_weight(x: Any, dy: Any, w_shape: Sequence[int], **options: Any) -> Any:
    """The gradient of w in float64: each tap sums dy times the pixels that it read."""
    shape = ConvShape.of(x.shape, w_shape, **options)
    N, groups, outputs = shape.N, shape.groups, shape.P * shape.Q
    x = np.pad(_in_groups(x, shape), ((0, 0), (0, 0), (0, 0), *shape.padding))
    dy = _in_groups(dy, shape).reshape(N, groups, shape.K // groups, outputs)
    dw = np.zeros_like(dy, shape=(groups, shape.K // groups, *shape.w_shape[1:]))
    for r, s, pixels in _under_each_tap(x, shape):
        pixels = pixels.reshape(N, groups, shape.C // groups, outputs)
        dw[..., r, s] = (dy @ pixels.swapaxes(2, 3)).sum(axis=0)
    return dw.reshape(shape.w_shape)


def binary_conv2d(x: Any, w: Any, **options: Any) -> Any:
    """The convolution of the signs, with sign(0) = +1, as int32."""
    return conv2d(np.where(x >= 0, 1, -1), np.where(w >= 0, 1, -1), **options).astype(np.int32)


def tolerance(
    dtype: Any, x: Any, w: Any, bias: Any = None, *, tf32: bool = False, **options: Any
) -> Any:
    """The largest error that rounding explains, for each output of a result of type `dtype`.

    A sum of L products is rounded L times. The errors add up like a random walk, to about
    sqrt(L) roundings of the terms' summed sizes; 8 more cover the short sums. A 16-bit type is
    summed in float32, then rounded at most once before the bias, once after, and once after the
    residual. With `tf32`, both factors of each product are rounded first.
    """
    options.pop("activation", None)  # clipping never makes an error larger
    residual = options.pop("residual", None)
    x, w = x.astype(np.float64), w.astype(np.float64)
    sizes = conv2d(abs(x), abs(w), None if bias is None else abs(bias), **options)
    if residual is not None:
        sizes += abs(residual.astype(np.float64))
    summed_in = np.finfo(np.promote_types(dtype, np.float32))
    allowed = float(summed_in.eps) * (8 + float(np.sqrt(np.prod(w.shape[1:])))) * sizes
    if tf32 and dtype == np.float32:
        allowed += _TF32_PRODUCT * conv2d(abs(x), abs(w), **options)
    if np.dtype(dtype).name in floats.HALVES:
        rounded = abs(conv2d(x, w, **options)) + abs(conv2d(x, w, bias, **options))
        if residual is not None:
            rounded += abs(conv2d(x, w, bias, residual=residual, **options))
        allowed += float(floats.limits(dtype).eps) / 2 * rounded
    return allowed + float(floats.limits(dtype).smallest_subnormal)


def gradient_tolerance(
    dtype: Any, gradient: Callable[..., Any], first: Any, second: Any, sizes: Sequence[int],
    *, tf32: bool = False, **options: Any,
) -> Any:  # fmt: skip
    """Like `tolerance`, for `gradient(first, second, sizes, ...)`, one of the two above."""
    first, second = first.astype(np.float64), second.astype(np.float64)
    if gradient is conv2d_grad_input:
        shape = ConvShape.of(sizes, second.shape, **options)
        products = shape.K // shape.groups * shape.R * shape.S
    else:
        shape = ConvShape.of(first.shape, sizes, **options)
        products = shape.N * shape.P * shape.Q
    roundings = float(np.finfo(np.promote_types(dtype, np.float32)).eps) * (8 + products**0.5)
    if tf32 and dtype == np.float32:
        roundings += _TF32_PRODUCT
    allowed = roundings * gradient(abs(first), abs(second), sizes, **options)
    if np.dtype(dtype).name in floats.HALVES:
        allowed += float(floats.limits(dtype).eps) * abs(gradient(first, second, sizes, **options))
    return allowed + float(floats.limits(dtype).smallest_subnormal)


def assert_within(got: Any, expected: Any, allowed: Any) -> None:
    """Raise AssertionError unless every value is within `allowed` of its own. NaN never is."""
    if got.shape != expected.shape:
        raise AssertionError(f"the result has shape {got.shape}, not {expected.shape}")
    wrong = ~(abs(got.astype(np.float64) - expected) <= allowed)
    if wrong.any():
        first = tuple(map(int, np.unravel_index(int(wrong.argmax()), wrong.shape)))
        raise AssertionError(
            f"{int(wrong.sum())} of {wrong.size} outputs are wrong; the first, at {first}, is "
            f"{float(got[first]):.8g} and should be {float(expected[first]):.8g}"
        )


def assert_matches(
    y: Any, x: Any, w: Any, bias: Any = None, *, tf32: bool = False, **options: Any
) -> None:
    """Raise AssertionError unless `y` is `conv2d(x, w, bias, ...)`, to the rounding of its type."""
    allowed = tolerance(y.dtype, x, w, bias, tf32=tf32, **options)
    assert_within(y, conv2d(x, w, bias, **options), allowed)
