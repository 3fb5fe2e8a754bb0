"""The launches of the filters' gradient: the shares of its sums, then shares.cuh."""

from dataclasses import replace

from convlab.cards import Card
from convlab.gpu.job import Job, Launch
from convlab.kernels import cpp
from convlab.shape import ConvShape, ceil_div

_ADDING_THREADS = 512  # as in shares.cuh


def grid(blocks: int, turns: int, room: int) -> tuple[int, int]:
    """Split each block's `turns` of its loop evenly, as far as the card has `room` for blocks."""
    return blocks, ceil_div(turns, ceil_div(turns, max(room // blocks, 1)))


def job(
    file: str, shape: ConvShape, card: Card, grid: tuple[int, int], threads: int, /, **more: int
) -> Job:
    """A job whose kernel `reduce` has a share for each block along the grid's y."""
    weights, out = shape.K * shape.depth, "dw" if grid[1] == 1 else "shares"
    launches, workspace = [Launch("reduce", grid, threads, ("x", "dy", out))], {}
    if out == "shares":
        launches.append(
            Launch("add_shares", (ceil_div(weights, 32),), _ADDING_THREADS, (out, "dw"))
        )
        workspace[out] = 4 * grid[1] * weights
    job = cpp.job(file, shape, card, launches, splits=grid[1], **more)
    return replace(job, arguments=("x", "dy", "dw", *job.arguments[3:]), workspace=workspace)
