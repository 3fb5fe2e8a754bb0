"""A transposed convolution as ordinary ones.

Input i reaches output `i * stride + r * dilation - padding` through tap r. So the outputs that
leave one remainder by the stride, which are called a phase, all use the same few taps: they are an
ordinary stride-1 convolution with a sub-filter. The phases, interleaved, are the whole.

Here `forward` is the convolution that is transposed: its input has the size of our result.
"""

import itertools
import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

from convlab.gpu import arrays, runtime
from convlab.gpu.runtime import Array
from convlab.kernels.epilogue import Epilogue
from convlab.kernels.layout import interleave
from convlab.ops import choice, wrapper
from convlab.shape import ConvShape, Pair, ceil_div

Fill = Callable[..., None]  # fill(y, x, w, bias)


class Phase(NamedTuple):
    """Along one axis: the outputs that share their taps, and the convolution that gives them."""

    outputs: slice
    taps: slice  # backwards, since a later tap is met by an earlier input
    inputs: slice
    padding: Pair
    dilation: int


def phases(
    size: int, taps: int, stride: int, before: int, dilation: int, out_size: int
) -> list[Phase]:
    """The phases of one axis, whose padding in front is `before`. Outputs in none get no tap."""
    common = math.gcd(stride, dilation)
    tap_step, input_step = stride // common, dilation // common
    found = []
    for last_tap in range(max(taps - tap_step, 0), taps):
        shift, remainder = divmod(last_tap * dilation - before, stride)
        outputs = len(range(remainder, out_size, stride))
        if outputs:
            first, length = -shift, outputs + last_tap // tap_step * input_step
            low, high = (min(max(i, 0), size) for i in (first, first + length))
            front = min(max(-first, 0), length)
            padding = front, length - front - (high - low)
            every, backwards = slice(remainder, None, stride), slice(last_tap, None, -tap_step)
            found.append(Phase(every, backwards, slice(low, high), padding, input_step))
    return sorted(found, key=lambda phase: phase.outputs.start)


def _phase_size(forward: ConvShape) -> Pair:
    """The rows and columns of the largest phase."""
    return ceil_div(forward.H, forward.stride[0]), ceil_div(forward.W, forward.stride[1])


def one_by_one(
    forward: ConvShape, size: Pair, place: choice.Place, name: str, dtype: Any, tf32: bool
) -> Fill:
    """A convolution for each phase, of images that have this size."""
    choice.check_name("conv2d", name)
    C, K, R, S = forward.K, forward.C, forward.R, forward.S  # our channels are its filters
    groups, layout, (down, across) = forward.groups, forward.layout, forward.stride

    def phases_for(*out_size: int) -> list[tuple[Phase, ...]]:
        axes = size, (R, S), forward.stride, forward.top_left, forward.dilation, out_size
        return list(itertools.product(*map(phases, *axes)))

    # A kernel writes only packed arrays. So the phases get arrays of one size, which a pass weaves.
    found, (P, Q) = phases_for(forward.H, forward.W), _phase_size(forward)
    has_cpp = place == "gpu" or name.startswith("cuda_")
    is_woven = has_cpp and len(found) == down * across and interleave.takes(forward, dtype)
    steps = []
    for rows, columns in phases_for(P * down, Q * across) if is_woven else found:
        shape = replace(
            forward, C=C, H=len(range(size[0])[rows.inputs]),
            W=len(range(size[1])[columns.inputs]), K=K, R=len(range(R)[rows.taps]),
            S=len(range(S)[columns.taps]), stride=(1, 1), padding=(rows.padding, columns.padding),
            dilation=(rows.dilation, columns.dilation),
        )  # fmt: skip
        method = choice.choose("conv2d", name, place, shape, dtype, tf32=tf32)
        steps.append((rows, columns, shape, method))
    has_gaps = sum(shape.P * shape.Q for _, _, shape, _ in steps) < forward.H * forward.W

    def fill(y: Array, x: Array, w: Array, bias: Array = None) -> None:
        x, result = (arrays.channels_first(a, layout) for a in (x.astype(dtype, copy=False), y))
        w = w.astype(dtype, copy=False).reshape(groups, C // groups, K // groups, R, S)
        w = w.swapaxes(1, 2).reshape(K, C // groups, R, S)
        bias = None if bias is None else arrays.packed(bias, dtype)
        if has_gaps:  # these outputs get no tap
            result[...] = 0 if bias is None else bias[:, None, None]
        if is_woven:
            apart = runtime.array_module(y).empty((len(steps), *steps[0][2].y_shape), dtype)
            outputs = [arrays.channels_first(phase, layout) for phase in apart]
        else:
            outputs = [result[:, :, rows.outputs, columns.outputs] for rows, columns, *_ in steps]
        for (rows, columns, shape, method), phase in zip(steps, outputs, strict=True):
            inputs, taps = x[:, :, rows.inputs, columns.inputs], w[:, :, rows.taps, columns.taps]
            wrapper.run(method, inputs, taps, phase, shape, Epilogue(bias))
        if is_woven:
            interleave.run(apart, apart.strides[0], outputs[0].strides, y, forward)

    return fill


def _aligned_taps(forward: ConvShape) -> list[tuple[int, int]]:
    """For each axis: the zeros to put in front of the filter, and the strides that it then spans.

    The zeros make its padding a whole number of strides.
    """
    axes = zip(forward.top_left, forward.stride, forward.span, strict=True)
    return [(-pad % stride, ceil_div(-pad % stride + span, stride)) for pad, stride, span in axes]


def are_best_merged(forward: ConvShape, dtype: Any, tf32: bool) -> bool:
    """Whether the zeros of `at_once` cost no more than the half-empty tiles of `one_by_one`."""
    tile = 16 if dtype.itemsize == 4 and not tf32 else 64  # fewer filters take as long as these
    (_, R), (_, S) = _aligned_taps(forward)
    together = R * S * max(math.prod(forward.stride) * forward.C, tile)
    apart = forward.R * forward.S * max(forward.C, tile)
    return forward.groups == 1 and interleave.takes(forward, dtype) and together <= apart


def merged(forward: ConvShape, size: Pair) -> ConvShape:
    """The same convolution at stride 1, on an input whose phases have become channels."""
    (H, W), ((_, R), (_, S)) = _phase_size(forward), _aligned_taps(forward)
    top, left = map(ceil_div, forward.top_left, forward.stride)
    bottom, right = max(size[0] + R - 1 - H - top, 0), max(size[1] + S - 1 - W - left, 0)
    return replace(
        forward, C=math.prod(forward.stride) * forward.C, H=H, W=W, R=R, S=S, stride=(1, 1),
        padding=((top, bottom), (left, right)), dilation=(1, 1),
    )  # fmt: skip


def at_once(forward: ConvShape, fill_merged: Fill) -> Fill:
    """All phases in one convolution, which reads x once: `fill_merged` transposes `merged`.

    Its sub-filters are filled up with zeros to one size.
    """
    (down, across), ((top, R), (left, S)) = forward.stride, _aligned_taps(forward)
    K, C, (H, W) = forward.K, forward.C, _phase_size(forward)
    rows, columns = (
        slice(front, front + span, dilation)
        for front, span, dilation in zip((top, left), forward.span, forward.dilation, strict=True)
    )
    sizes = replace(forward, C=down * across * C, H=H, W=W).x_shape

    def fill(y: Array, x: Array, w: Array, bias: Array = None) -> None:
        xp = runtime.array_module(y)
        filters = xp.zeros((K, C, R * down, S * across), y.dtype)
        filters[:, :, rows, columns] = w
        filters = filters.reshape(K, C, R, down, S, across).transpose(0, 3, 5, 1, 2, 4)
        bias = None if bias is None else xp.tile(bias, down * across)
        stacked = xp.empty(sizes, y.dtype)
        fill_merged(stacked, x, filters.reshape(K, down * across * C, R, S), bias)
        strides = arrays.channels_first(stacked, forward.layout).strides
        interleave.run(stacked, C * strides[1], strides, y, forward)

    return fill
