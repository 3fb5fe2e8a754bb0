"""Lesson 15: the launches of cuda_gemm.cu. This file picks the tiles, and how to split the sum."""

import math
from dataclasses import asdict, dataclass, replace

from convlab.cards import Card
from convlab.gpu.job import Job, Launch
from convlab.kernels import cpp, split_k
from convlab.kernels.method import Method, fits_32_bits
from convlab.shape import ConvShape, ceil_div


@dataclass(frozen=True)
class Tiling:
    tile_pixels: int
    tile_filters: int
    own_pixels: int
    own_filters: int
    resident: int  # blocks that should fit on a multiprocessor, which caps the registers
    stages: int

    @property
    def threads(self) -> int:
        return self.tile_pixels * self.tile_filters // (self.own_pixels * self.own_filters)


TILINGS = (
    Tiling(128, 64, own_pixels=8, own_filters=8, resident=4, stages=2),
    # A small tile's step is over sooner than a load arrives, so it looks further ahead.
    Tiling(64, 64, own_pixels=8, own_filters=8, resident=8, stages=3),
    Tiling(64, 32, own_pixels=4, own_filters=8, resident=8, stages=4),
    Tiling(32, 32, own_pixels=4, own_filters=8, resident=16, stages=3),
    Tiling(128, 16, own_pixels=4, own_filters=8, resident=8, stages=3),
)
# At a large stride no fetch coalesces, and it pays to share each among more filters.
WIDE = Tiling(128, 128, own_pixels=8, own_filters=16, resident=3, stages=2)


def _step(shape: ConvShape) -> int:
    """At most 21 entries of depth: whole filters if they are small, else whole rows of one."""
    unit = next((size for size in (shape.R * shape.S, shape.S) if size <= 21), 1)
    steps = range(unit * ceil_div(min(shape.depth, 7), unit), 22, unit)
    # A step's barrier and bookkeeping cost about one more entry.
    return min(steps, key=lambda step: ceil_div(shape.depth, step) * (step + 1))


def _blocks(shape: ConvShape, tiling: Tiling) -> int:
    pixel_tiles = ceil_div(shape.N * shape.P * shape.Q, tiling.tile_pixels)
    return pixel_tiles * ceil_div(shape.K // shape.groups, tiling.tile_filters) * shape.groups


def cycles(card: Card, tiling: Tiling, blocks: int, depth: float, fetches: float) -> float:
    """The time of the busiest warp scheduler. The factors are a fit to timings on Hopper.

    Each block walks `depth` entries, and for each one a thread makes `fetches` copies of one value.
    """
    share = ceil_div(blocks, card.multiprocessors) * tiling.threads / 128
    warps = (share + math.ceil(share)) / 2 + 0.83  # a few warps cannot hide all waits
    multiplies = tiling.own_pixels * tiling.own_filters
    shared_reads = tiling.own_pixels + tiling.own_filters
    return warps * (depth + 27) * (0.59 * multiplies + 1.38 * shared_reads + 2.87 * fetches)


def _cycles(shape: ConvShape, card: Card, tiling: Tiling, splits: int) -> float:
    blocks = _blocks(shape, tiling) * splits
    fetches = tiling.tile_pixels / tiling.threads * min(shape.stride[1], 16)
    multiplying = cycles(card, tiling, blocks, shape.depth / splits, fetches)
    return multiplying + split_k.cycles(shape.outputs, splits)


def job_with(shape: ConvShape, card: Card, tiling: Tiling, splits: int) -> Job:
    step = _step(shape)
    rows = ceil_div(shape.depth, step) * step
    filter_tiles = ceil_div(shape.K // shape.groups, tiling.tile_filters) * shape.groups
    launches = [
        Launch("arrange_filters", (filter_tiles * ceil_div(rows, 32),), 256, ("w", "tiles")),
        Launch("convolve", (_blocks(shape, tiling),), tiling.threads, ("x", "tiles", *cpp.ENDING)),
    ]
    constants = asdict(tiling) | {"step": step, "transposed": False}
    job = cpp.job("gemm/cuda_gemm.cu", shape, card, launches, **constants)
    workspace = {"tiles": 4 * filter_tiles * rows * tiling.tile_filters}
    return split_k.applied(replace(job, workspace=workspace), shape.outputs, splits)


def job_for(shape: ConvShape, card: Card) -> Job:
    ways = split_k.choices(shape, ceil_div(shape.depth, _step(shape)))
    tilings = (*TILINGS, WIDE) if shape.stride[1] >= 4 else TILINGS
    options = ((tiling, splits) for tiling in tilings for splits in ways)
    return job_with(shape, card, *min(options, key=lambda option: _cycles(shape, card, *option)))


METHOD = Method(
    "cuda_gemm", "vector loads, double buffering, split-K", "cuda-c++", job_for=job_for,
    grouped=True, dtypes=("float32",), within_limits=fits_32_bits,
)  # fmt: skip
