"""Bringing any convolution down to the plain case that one kernel takes.

Everything here sees NCHW views. Only `call` and `run_whole` care how they lie in memory.
"""

import functools
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from convlab.cards import Card
from convlab.errors import Unsupported
from convlab.gpu import runtime, simulated_job
from convlab.gpu.arrays import channels_first, in_layout, is_packed, packed
from convlab.gpu.job import Job
from convlab.gpu.runtime import Array
from convlab.kernels.epilogue import NONE, Epilogue, load
from convlab.kernels.layout import relayout
from convlab.kernels.method import Method
from convlab.shape import ConvShape

Piece = tuple[Array, Array, Array, ConvShape, Epilogue]
Part = tuple[slice, ...]  # an index into x, w or y
_ALL = slice(None)
WORKSPACE_CAP = 512 * 2**20  # bytes for one job; more work goes in halves


def takes_whole(method: Method, shape: ConvShape) -> bool:
    """Return True if the method can do this convolution in one piece."""
    is_empty = 0 in (shape.N, shape.C, shape.H, shape.W, shape.K)
    if is_empty or (shape.groups > 1 and not method.grouped) or not method.within_limits(shape):
        return False
    if not method.job_for:
        return True
    return _workspace(method.job_for, shape, runtime.gpu() or simulated_job.CARD) <= WORKSPACE_CAP


@functools.lru_cache(maxsize=1024)
def _workspace(job_for: Callable[..., Job], shape: ConvShape, card: Card) -> int:
    return sum(job_for(shape, card).workspace.values())


def call(
    method: Method, x: Array, w: Array, y: Array, shape: ConvShape, epilogue: Epilogue = NONE
) -> None:
    """Run the method on arrays that are as it declares them, and finish `y` with the epilogue."""
    if method.job_for:
        bias, residual = epilogue.bias, epilogue.residual
        bias = None if bias is None else packed(bias, y.dtype)
        residual = None if residual is None else relayout.packed_as(residual, shape.layout, y.dtype)
        load(method.job_for, epilogue, shape, dtype=y.dtype)(x, w, y, bias, residual)
    elif method.run:
        method.run(x, w, y, shape)
        y = channels_first(y, shape.layout)
        epilogue.write(y, y)


def run(
    method: Method, x: Array, w: Array, y: Array, shape: ConvShape, epilogue: Epilogue = NONE
) -> None:
    """Fill `y`, in as many pieces as the method needs."""
    for piece in pieces(method, x, w, y, shape, epilogue):
        run_whole(method, *piece)


def pieces(
    method: Method, x: Array, w: Array, y: Array, shape: ConvShape, epilogue: Epilogue = NONE
) -> Iterator[Piece]:
    """Convolutions that the method takes whole, or that are empty."""
    if x.size == 0 or y.size == 0 or takes_whole(method, shape):
        yield x, w, y, shape, epilogue
    else:
        for of_x, of_w, of_y, half in _halves(method, shape):
            yield from pieces(method, x[of_x], w[of_w], y[of_y], half, epilogue[of_y])


def run_whole(
    method: Method, x: Array, w: Array, y: Array, shape: ConvShape, epilogue: Epilogue
) -> None:
    """Fill `y`, through copies in the method's layout and type.

    A gradient's method takes its two inputs and its result in the places of x, w and y.
    """
    if x.size == 0 or y.size == 0:
        y[...] = 0  # there is nothing, or only padding, under the filters
        epilogue.write(y, y)
        return
    # Most CPU methods pad a copy of x. With a large dilation or stride, little of that is read.
    if method.kind == "cpu" and sum(shape.padding[0]) > shape.P * shape.R:
        x, shape = _gather_rows(x, shape)
    if method.kind == "cpu" and sum(shape.padding[1]) > shape.Q * shape.S:
        x, shape = _gather_rows(x.swapaxes(2, 3), turned(shape))
        x, shape = x.swapaxes(2, 3), turned(shape)
    if shape.layout not in method.layouts:
        shape = replace(shape, layout=method.layouts[0])
    dtype: np.dtype[Any] = y.dtype if y.dtype.name in method.dtypes else np.dtype(np.float32)
    x, w = (relayout.packed_as(array, shape.layout, dtype) for array in (x, w))
    view = in_layout(y, shape.layout)
    if is_packed(view, dtype):
        call(method, x, w, view, shape, epilogue)
    else:  # the residual lies as y does, so the copy into y takes over from there
        sums = runtime.array_module(y).empty(view.shape, dtype)
        call(method, x, w, sums, shape, Epilogue(epilogue.bias))
        relayout.copy(channels_first(sums, shape.layout), y, replace(epilogue, bias=None))


def _gather_rows(x: Array, shape: ConvShape) -> tuple[Array, ConvShape]:
    """The same convolution on only the rows that its filters touch, each window's side by side."""
    p, r = np.indices((shape.P, shape.R)).reshape(2, -1)
    rows = p * shape.stride[0] - shape.top_left[0] + r * shape.dilation[0]
    inside = (0 <= rows) & (rows < shape.H)
    gathered = np.zeros((shape.N, shape.C, len(rows), shape.W), x.dtype)
    gathered[:, :, inside] = x[:, :, rows[inside]]
    return gathered, replace(
        shape, H=len(rows), stride=(shape.R, shape.stride[1]), dilation=(1, shape.dilation[1]),
        padding=((0, 0), shape.padding[1]),
    )  # fmt: skip


def _halves(method: Method, shape: ConvShape) -> Iterator[tuple[Part, Part, Part, ConvShape]]:
    """Two smaller convolutions: by images, else by groups, filters, rows or columns."""
    whole = (_ALL,)
    if shape.N > 1 and (method.grouped or shape.groups == 1):
        for a, b in _split(shape.N):
            images = slice(a, b), _ALL
            yield images, whole, images, replace(shape, N=b - a)
    elif shape.groups > 1:
        C, K = shape.C // shape.groups, shape.K // shape.groups
        for a, b in _split(shape.groups):
            channels, filters = slice(a * C, b * C), slice(a * K, b * K)
            part = replace(shape, C=(b - a) * C, K=(b - a) * K, groups=b - a)
            yield (_ALL, channels), (filters,), (_ALL, filters), part
    elif shape.K > 1 and (shape.P * shape.Q == 1 or not method.within_limits(_one_window(shape))):
        for a, b in _split(shape.K):
            yield whole, (slice(a, b),), (_ALL, slice(a, b)), replace(shape, K=b - a)
    elif shape.Q > shape.P:
        for a, b in _split(shape.Q):
            columns, part = turned(shape).band(a, b)
            yield (_ALL, _ALL, _ALL, columns), whole, (_ALL, _ALL, _ALL, slice(a, b)), turned(part)
    elif shape.P > 1:
        for a, b in _split(shape.P):
            rows, part = shape.band(a, b)
            yield (_ALL, _ALL, rows), whole, (_ALL, _ALL, slice(a, b)), part
    else:
        raise Unsupported(
            f"method {method.name!r} cannot index a single output's {shape.depth:,} products; "
            "method 'numpy' can"
        )


def _split(count: int) -> tuple[tuple[int, int], tuple[int, int]]:
    return (0, count // 2), (count // 2, count)


def _one_window(shape: ConvShape) -> ConvShape:
    """If this fits, the filters can stay together, and no window is gathered twice."""
    return replace(shape, H=shape.span[0], W=shape.span[1], padding=((0, 0), (0, 0)))


def turned(shape: ConvShape) -> ConvShape:
    """The same shape with rows and columns exchanged."""
    sizes = replace(shape, H=shape.W, W=shape.H, R=shape.S, S=shape.R)
    return replace(
        sizes, stride=shape.stride[::-1], padding=shape.padding[::-1], dilation=shape.dilation[::-1]
    )
