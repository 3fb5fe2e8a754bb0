"""The launches of cuda_gemm_grad_weight.cu. This file picks the tiles, and how to split the sum."""

from dataclasses import replace

from convlab.cards import Card
from convlab.gpu.job import Job
from convlab.kernels.gemm import cuda_gemm
from convlab.kernels.gemm.cuda_gemm import Tiling
from convlab.kernels.gradient import shares
from convlab.shape import ConvShape, ceil_div

STEP = 16
# The result's columns, which a Tiling calls pixels, are taps here.
TILINGS = (
    Tiling(128, 64, own_pixels=8, own_filters=8, resident=3, stages=2),
    Tiling(64, 128, own_pixels=8, own_filters=8, resident=3, stages=2),
    Tiling(160, 64, own_pixels=20, own_filters=4, resident=3, stages=2),
    Tiling(64, 64, own_pixels=8, own_filters=8, resident=6, stages=2),
    Tiling(32, 64, own_pixels=4, own_filters=8, resident=8, stages=3),
    Tiling(64, 32, own_pixels=4, own_filters=8, resident=8, stages=3),
    Tiling(32, 32, own_pixels=4, own_filters=4, resident=12, stages=3),
    Tiling(64, 16, own_pixels=4, own_filters=4, resident=12, stages=3),
    Tiling(64, 8, own_pixels=4, own_filters=4, resident=12, stages=3),
)


def _tiles(shape: ConvShape, tiling: Tiling) -> int:
    filter_tiles = ceil_div(shape.K // shape.groups, tiling.tile_filters) * shape.groups
    return ceil_div(shape.depth, tiling.tile_pixels) * filter_tiles


def _steps(shape: ConvShape) -> int:
    return ceil_div(shape.N * shape.P * shape.Q, STEP)


def _cycles(shape: ConvShape, card: Card, tiling: Tiling, splits: int) -> float:
    blocks, depth = _tiles(shape, tiling) * splits, ceil_div(_steps(shape), splits) * STEP
    fetches = (tiling.tile_pixels * min(shape.stride[1], 8) + tiling.tile_filters) / tiling.threads
    return cuda_gemm.cycles(card, tiling, blocks, depth, fetches) + shares.cycles(shape, splits)


def job_with(shape: ConvShape, card: Card, tiling: Tiling, splits: int) -> Job:
    return shares.job(
        "gradient/cuda_gemm_grad_weight.cu", shape, card, (_tiles(shape, tiling), splits),
        tiling.threads, tile_taps=tiling.tile_pixels, tile_filters=tiling.tile_filters,
        own_taps=tiling.own_pixels, own_filters=tiling.own_filters, resident=tiling.resident,
        step=STEP, stages=tiling.stages,
    )  # fmt: skip


def fastest(shape: ConvShape, card: Card) -> tuple[float, Tiling, int]:
    """The fewest cycles, and the tiling and the splits that take them."""
    options = (
        (_cycles(shape, card, tiling, splits), tiling, splits)
        for tiling in TILINGS
        for _, splits in shares.grids(card, _tiles(shape, tiling), _steps(shape), tiling.resident)
    )
    return min(options, key=lambda option: option[0])


def job_for(shape: ConvShape, card: Card) -> Job:
    return job_with(shape, card, *fastest(shape, card)[1:])


def why_unsupported(shape: ConvShape) -> str | None:
    if shape.R + shape.S > 32:  # the kernel has a bit for each
        return f"takes filters of up to 32 rows and columns together, not {shape.R}x{shape.S}"
    return None


METHOD = replace(
    cuda_gemm.METHOD, operation="conv2d_grad_weight", job_for=job_for,
    why_unsupported=why_unsupported,
)  # fmt: skip
