"""The launches of cuda_stem_grad_weight.cu. This file picks the tiles, and a block's weights."""

from dataclasses import replace

from convlab.cards import Card
from convlab.gpu.job import Job
from convlab.kernels.gradient import shares
from convlab.kernels.tensor_core import stem
from convlab.kernels.tensor_core.stem import Tile
from convlab.shape import ConvShape, ceil_div

_WARPS = 8
# A thread's registers hold the sums of this many runs of 8 values, and this much of a tile.
# Eight such tiles fit in any card's shared memory.
_MOST_RUNS, _MOST_REGISTERS = 21, 56


def _tiles(shape: ConvShape, tf32: bool) -> list[Tile]:
    """Those that fit, with the best first: all the rows of a filter, or else an even part."""
    row_runs = ceil_div(shape.S * Tile(shape, tf32, 1, 1).pixel, 8)
    parts = (ceil_div(shape.R, bands) for bands in range(1, min(shape.R, 8) + 1))
    tiles = (Tile(shape, tf32, rows, part) for part in parts for rows in (4, 2, 1))
    return [
        tile for tile in tiles
        if tile.filter_rows * row_runs <= _MOST_RUNS and tile.registers <= _MOST_REGISTERS
    ]  # fmt: skip


def job_for(shape: ConvShape, card: Card, tf32: bool = False) -> Job:
    tile = _tiles(shape, tf32)[0]
    blocks = ceil_div(shape.K, 16 * tile.per_word) * ceil_div(shape.R, tile.filter_rows)
    grid = shares.grid(blocks, ceil_div(tile.count, _WARPS), card.multiprocessors)
    sizes = tile.constants | {"warps": _WARPS, "own_r": tile.filter_rows}
    job = shares.job("gradient/cuda_stem_grad_weight.cu", shape, card, grid, 32 * _WARPS, **sizes)
    first, *rest = job.launches
    return replace(job, launches=[replace(first, shared_bytes=_WARPS * tile.shared_bytes), *rest])


def _has_room(shape: ConvShape, tf32: bool) -> bool:
    return bool(_tiles(shape, tf32))


_IDEA = "a few channels on tensor cores, summed over the pixels"
METHODS = [
    stem.method(_IDEA, job_for, _has_room, tf32, operation="conv2d_grad_weight")
    for tf32 in (False, True)
]
