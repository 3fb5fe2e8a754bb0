"""Copying between layouts and types at the speed of a plain copy, which CuPy's are far from."""

from pathlib import Path
from typing import Any

import numpy as np

from convlab import floats
from convlab.cards import Card
from convlab.gpu import runtime
from convlab.gpu.arrays import channels_first, in_layout, is_packed
from convlab.gpu.job import Job, Launch, read_source
from convlab.gpu.runtime import Array
from convlab.kernels import bfloat
from convlab.kernels.epilogue import NONE, UNFUSED, Epilogue, load
from convlab.shape import ceil_div

_SOURCE = Path(__file__).with_suffix(".cu")
_FEWEST = 2**17  # elements; a smaller copy is not worth compiling for
_MOST = 2**30  # the kernel's indices have 32 bits
_TILE, _SIDE, _THREADS = 4096, 64, 256


def _even_part(size: int, most: int) -> int:
    """The length of equal tiles that cover `size`: whole, or a multiple of a sector of float16."""
    return size if size <= most else ceil_div(size, 16 * ceil_div(size, most)) * 16


def job_for(sizes: tuple[int, ...], layout: str, from_bytes: int, to_bytes: int, card: Card) -> Job:
    """For an array of these sizes, (N, C, H, W), that lies in `layout` and leaves in the other."""
    N, C, H, W = sizes
    rows, columns = (C, H * W) if layout == "NCHW" else (H * W, C)
    # Where one side is short, such as three colours, the other makes up the tile.
    tile_rows = _even_part(rows, _TILE // min(columns, _SIDE))
    tile_columns = _even_part(columns, _TILE // min(rows, _SIDE))
    constants = {
        "ROWS": rows, "COLUMNS": columns, "TILE_ROWS": tile_rows, "TILE_COLUMNS": tile_columns,
        "FROM_BYTES": from_bytes, "TO_BYTES": to_bytes, "THREADS": _THREADS,
    }  # fmt: skip
    blocks = N * ceil_div(rows, tile_rows) * ceil_div(columns, tile_columns)
    launch = Launch("transpose", (blocks,), _THREADS, ("x", "residual", "y"))
    constants |= UNFUSED | bfloat.OFF
    return Job(card, read_source(_SOURCE), constants, ("x", "y", "residual"), [launch])


def _layout_of(array: Array) -> str | None:
    """How an NCHW view lies in memory, if in a way and a type that the kernel takes."""
    layouts = ("NCHW", "NHWC") if array.dtype.name in (*floats.HALVES, "float32") else ()
    return next((name for name in layouts if is_packed(in_layout(array, name), array.dtype)), None)


def copy(source: Array, target: Array, epilogue: Epilogue = NONE) -> None:
    """`target[...] = source`, for two NCHW views that do not overlap. The epilogue has no bias."""
    if runtime.is_cupy(source) and _FEWEST <= source.size <= _MOST:
        layout, other = _layout_of(source), _layout_of(target)
        narrow, wide = sorted((source.dtype, target.dtype), key=lambda dtype: dtype.itemsize)
        if layout and other and wide in (narrow, np.float32):  # the kernel has one 16-bit type
            # To change the type alone, take the array as one row, which is its own transpose.
            matrix = (source.shape, layout) if layout != other else ((1, 1, 1, source.size), "NCHW")
            residual = epilogue.residual
            residual = None if residual is None else packed_as(residual, other, target.dtype)
            job = load(job_for, epilogue, *matrix, source.itemsize, target.itemsize, dtype=narrow)
            job(source, target, residual)
            return
    epilogue.write(source, target)


def packed_as(array: Array, layout: str, dtype: np.dtype[Any]) -> Array:
    """An NCHW view's values as a kernel takes them in `layout`, copied only if they must be."""
    view = in_layout(array, layout)
    if is_packed(view, dtype):
        return view
    result = runtime.array_module(view).empty(view.shape, dtype)
    copy(array, channels_first(result, layout))
    return result
