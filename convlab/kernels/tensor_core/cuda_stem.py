"""Lesson 20: the launch of cuda_stem.cu. This file picks the warps' tiles and a block's filters."""

from convlab.cards import RTX_4090, T4, Card
from convlab.gpu.job import Job, Launch
from convlab.kernels import cpp
from convlab.kernels.tensor_core import stem
from convlab.kernels.tensor_core.stem import Tile
from convlab.shape import ConvShape, ceil_div

_MOST_REGISTERS = 112  # for the tile that is on its way


def _runs(tile: Tile) -> int:
    return tile.shape.R * ceil_div(tile.shape.S * tile.pixel, 4 * tile.per_word)


def _pass_bytes(tile: Tile) -> int:
    """The shared memory of 32 filters and their biases."""
    return 32 * (16 * (_runs(tile) | 1) + 4)


def _most_passes(tile: Tile, warps: int, card: Card) -> int:
    """How many times 32 filters fit beside the tiles. A thread fetches at most one's bias."""
    room = card.shared_bytes - warps * tile.shared_bytes
    if room < 0 or tile.registers > _MOST_REGISTERS:
        return 0
    return min(room // _pass_bytes(tile), warps)


def _job_with(card: Card, tile: Tile, warps: int) -> Job:
    shape, blocks = tile.shape, ceil_div(tile.count, warps)
    # The filters are spread over several blocks only if they must be, or to fill the card.
    passes = ceil_div(shape.K, 32)
    spread = max(
        ceil_div(passes, _most_passes(tile, warps, card)), 2 * card.multiprocessors // blocks
    )
    passes = ceil_div(passes, spread)
    spread = ceil_div(shape.K, 32 * passes)
    shared_bytes = passes * _pass_bytes(tile) + warps * tile.shared_bytes
    # Two blocks leave a thread 128 registers. What else it needs grows with the filter.
    is_light = tile.registers + 16 * tile.rows + _runs(tile) <= 76
    resident = min(2 if is_light else 1, card.blocks_by_shared_memory(shared_bytes))
    grid = min(blocks, max(resident * card.multiprocessors // spread, 1)), spread
    launch = Launch("convolve", grid, 32 * warps, ("x", "w", *cpp.ENDING), shared_bytes)
    sizes = tile.constants | {"warps": warps, "filters": 32 * passes, "resident": resident}
    return cpp.job("tensor_core/cuda_stem.cu", shape, card, [launch], **sizes)


def job_for(shape: ConvShape, card: Card, tf32: bool = False) -> Job:
    # A tall tile saves loads from shared memory. That pays where there are many of those.
    tall = Tile(shape, tf32, 4, shape.R)
    pays = _runs(tall) > 10 and tall.count >= 16 * card.multiprocessors
    tiles = [Tile(shape, tf32, rows, shape.R) for rows in ((4, 2, 1) if pays else (2, 1))]
    options = ((tile, warps) for warps in (8, 4) for tile in tiles)
    return _job_with(card, *next(option for option in options if _most_passes(*option, card)))


def _has_room(shape: ConvShape, tf32: bool) -> bool:
    smallest_card = RTX_4090 if tf32 else T4
    return _most_passes(Tile(shape, tf32, 1, shape.R), 4, smallest_card) > 0


_IDEA = "a few channels on tensor cores, from a tile with its halo"
METHODS = [stem.method(_IDEA, job_for, _has_room, tf32) for tf32 in (False, True)]
