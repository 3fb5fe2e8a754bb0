"""Lesson 20: the launches of mma_gemm.cu. This file picks the tiles, and how to split the sum."""

from convlab.cards import Card
from convlab.gpu.job import Job, Launch
from convlab.kernels import cpp, split_k
from convlab.kernels.tensor_core import padding
from convlab.shape import ConvShape, ceil_div

_TILE_PIXELS, _WARP_PIXELS, _WARP_FILTERS = 128, 64, 32


def job_for(shape: ConvShape, card: Card, tf32: bool = False) -> Job:
    filters, stages = 64 if shape.K <= 64 else 128, 2 if card.compute_capability < 80 else 3
    tiles = ceil_div(shape.N * shape.P * shape.Q, _TILE_PIXELS) * ceil_div(shape.K, filters)
    steps = ceil_div(shape.depth, 32 if tf32 else 64)

    def cycles(splits: int) -> float:
        """The time of the busiest multiprocessor. The factors are a fit to timings on Hopper."""
        per_step = 2.06 * (_TILE_PIXELS + filters) + _TILE_PIXELS * filters / 59
        # A tile's start and end cost about three steps.
        return (ceil_div(steps, splits) + 3) * per_step + split_k.cycles(shape.outputs, splits)

    ways = split_k.choices(shape, steps)
    splits = min((n for n in ways if n == 1 or tiles * n <= card.multiprocessors), key=cycles)
    shared_bytes = stages * 128 * (_TILE_PIXELS + filters)
    resident = min(card.blocks_by_shared_memory(shared_bytes), 2)  # the registers allow two
    threads = 32 * _TILE_PIXELS * filters // (_WARP_PIXELS * _WARP_FILTERS)
    grid = (min(tiles, resident * card.multiprocessors),)
    job = cpp.job(
        "tensor_core/mma_gemm.cu", shape, card,
        [Launch("convolve", grid, threads, ("x", "w", *cpp.ENDING), shared_bytes)],
        tile_pixels=_TILE_PIXELS, tile_filters=filters, warp_pixels=_WARP_PIXELS,
        warp_filters=_WARP_FILTERS, stages=stages, resident=resident,
    )  # fmt: skip
    x, w = (shape.C, shape.W, shape.H, shape.N), (shape.C, shape.S, shape.R, shape.K)
    run = 4 if tf32 or shape.C <= 4 or shape.C % 8 == 4 else 8
    return padding.applied(split_k.applied(job, shape.outputs, splits), x, w, run, tf32)
