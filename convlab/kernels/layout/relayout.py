"""Copying between layouts and types at the speed of a plain copy, which CuPy's are far from."""

import functools
import itertools
import math
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from convlab import floats
from convlab.cards import Card
from convlab.gpu import runtime
from convlab.gpu.arrays import in_layout, is_packed, outermost_first
from convlab.gpu.job import Job, Launch, read_source
from convlab.gpu.runtime import Array
from convlab.kernels import bfloat
from convlab.kernels.epilogue import NONE, UNFUSED, Epilogue, load
from convlab.shape import ceil_div

_SOURCE = Path(__file__).with_suffix(".cu")
_FEWEST = 2**17  # elements; a smaller copy is not worth compiling for
_MOST = 2**30  # the kernel's indices have 32 bits
_TILE, _SIDE, _THREADS = 4096, 64, 256

Axes = tuple[int, ...]  # outermost first, less those of length 1


def _even_part(size: int, most: int) -> int:
    """The length of equal tiles that cover `size`: whole, or a multiple of a sector of float16."""
    return size if size <= most else ceil_div(size, 16 * ceil_div(size, most)) * 16


class Matrices(NamedTuple):
    """An array as matrices to transpose. They lie one after another, or row by row in turns."""

    images: int
    rows: int
    columns: int
    interleaved: bool = False


def job_for(matrices: Matrices, from_bytes: int, to_bytes: int, card: Card) -> Job:
    images, rows, columns, interleaved = matrices
    # Where one side is short, such as three colours, the other makes up the tile.
    tile_rows = _even_part(rows, _TILE // min(columns, _SIDE))
    tile_columns = _even_part(columns, _TILE // min(rows, _SIDE))
    constants = {
        "ROWS": rows, "COLUMNS": columns, "TILE_ROWS": tile_rows, "TILE_COLUMNS": tile_columns,
        "FROM_BYTES": from_bytes, "TO_BYTES": to_bytes, "THREADS": _THREADS,
        "IMAGES": images, "INTERLEAVED": interleaved,
    }  # fmt: skip
    blocks = images * ceil_div(rows, tile_rows) * ceil_div(columns, tile_columns)
    launch = Launch("transpose", (blocks,), _THREADS, ("x", "residual", "y"))
    constants |= UNFUSED | bfloat.OFF
    return Job(card, read_source(_SOURCE), constants, ("x", "y", "residual"), [launch])


def axes_of(array: Array) -> Axes | None:
    """Its axes as they lie in memory, if it is packed and of a type that the kernel takes."""
    axes = outermost_first(array)
    has_type = array.dtype.name in (*floats.HALVES, "float32")
    if has_type and is_packed(array.transpose(axes), array.dtype):
        return tuple(axis for axis in axes if array.shape[axis] > 1)
    return None


@functools.lru_cache(maxsize=1024)
def as_matrices(sizes: tuple[int, ...], before: Axes | None, after: Axes | None) -> Matrices | None:
    """The transposition that takes one order of the axes to the other, if any does."""
    if not before or not after:
        return None
    # To change the type alone, the first split takes the array as one row: its own transpose.
    for i, j in itertools.combinations_with_replacement(range(len(before)), 2):
        outer, middle, inner = before[:i], before[i:j], before[j:]
        a, b, c = (math.prod(sizes[k] for k in axes) for axes in (outer, middle, inner))
        if after == outer + inner + middle:
            return Matrices(a, b, c)
        if after == inner + middle + outer:
            return Matrices(b, a, c, interleaved=True)
    return None


def copy(source: Array, target: Array, epilogue: Epilogue = NONE) -> None:
    """`target[...] = source`, for two views that do not overlap. The epilogue has no bias."""
    if runtime.is_cupy(source) and _FEWEST <= source.size <= _MOST:
        narrow, wide = sorted((source.dtype, target.dtype), key=lambda dtype: dtype.itemsize)
        matrices = as_matrices(source.shape, axes_of(source), axes_of(target))
        if matrices and wide in (narrow, np.float32):  # the kernel has one 16-bit type
            residual = epilogue.residual
            if residual is not None:  # it must lie in memory as the target does
                residual = _packed(residual.transpose(outermost_first(target)), target.dtype)
            job = load(job_for, epilogue, matrices, source.itemsize, target.itemsize, dtype=narrow)
            job(source, target, residual)
            return
    epilogue.write(source, target)


def _packed(view: Array, dtype: np.dtype[Any]) -> Array:
    if is_packed(view, dtype):
        return view
    result = runtime.array_module(view).empty(view.shape, dtype)
    copy(view, result)
    return result


def packed_as(array: Array, layout: str, dtype: np.dtype[Any]) -> Array:
    """An NCHW view's values as a kernel takes them in `layout`, copied only if they must be."""
    return _packed(in_layout(array, layout), dtype)
