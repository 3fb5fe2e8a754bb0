"""The launches of the filters' gradient: the shares of its sums, then shares.cuh."""

import math
from dataclasses import replace

from convlab.cards import Card
from convlab.gpu.job import Job, Launch
from convlab.kernels import cpp, split_k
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
    """A job whose kernel `reduce` has a share for each block along the grid's y."""
    weights, splits = math.prod(shape.w_shape), grid[1]
    out = "dw" if splits == 1 else "shares"
    launches, workspace = [Launch("reduce", grid, threads, ("x", "dy", out), shared_bytes)], {}
    run, warps = 1, 16
    if weights >= 128 * card.multiprocessors:  # enough to fill the card with fewer threads for each
        run, warps = math.gcd(weights, 4), min(ceil_div(splits, 8), 16)
    if out == "shares":
        blocks = ceil_div(weights, 32 * run)
        launches.append(Launch("add_shares", (blocks,), 32 * warps, (out, "dw")))
        workspace[out] = 4 * splits * weights
    more |= {"splits": splits, "adding_run": run, "adding_warps": warps}
    job = cpp.job(file, shape, card, launches, **more)
    return replace(job, arguments=("x", "dy", "dw", *job.arguments[3:]), workspace=workspace)
