"""The launches of the filters' gradient: the shares of its sums, then shares.cuh."""

import math

from convlab.cards import Card
from convlab.gpu.job import Job, Launch
from convlab.kernels import cpp, split_k
from convlab.kernels.epilogue import UNFUSED
from convlab.shape import ConvShape, ceil_div


def grid(blocks: int, turns: int, room: int) -> tuple[int, int]:
    """Split each block's `turns` of its loop evenly, as far as the card has `room` for blocks."""
    return blocks, ceil_div(turns, ceil_div(turns, max(room // blocks, 1)))


def grids(card: Card, blocks: int, turns: int, resident: int) -> list[tuple[int, int]]:
    """The grids worth weighing, where `resident` blocks fit on a multiprocessor."""
    loads = list(range(resident + 1))  # of each multiprocessor; 0 leaves the sums whole
    if resident * card.multiprocessors < 16 * blocks:  # one wave may leave many of them idle
        loads += (waves * resident for waves in (2, 3, 4))
    return sorted({grid(blocks, turns, load * card.multiprocessors) for load in loads})


def cycles(shape: ConvShape, splits: int) -> float:
    return split_k.cycles(math.prod(shape.w_shape), splits)


def job(
    file: str, shape: ConvShape, card: Card, grid: tuple[int, int], threads: int,
    shared_bytes: int = 0, /, **more: int,
) -> Job:  # fmt: skip
    """A job whose kernel `reduce` has a share for each block along the grid's y.

    dy and dw take the places of w and y.
    """
    blocks, splits = grid
    launch = Launch("reduce", (blocks,), threads, ("x", "w", "y"), shared_bytes)
    whole = cpp.job(file, shape, card, [launch], **UNFUSED, **more)
    return split_k.applied(whole, math.prod(shape.w_shape), splits)
