"""The launches of cuda_winograd_grad_weight.cu, and the layers on which it pays."""

from dataclasses import replace

from convlab.cards import Card
from convlab.gpu.job import Job
from convlab.kernels.gemm import cuda_winograd
from convlab.kernels.gemm.cuda_winograd import STEP, TILE_COLUMNS, TILE_FILTERS
from convlab.kernels.gradient import cuda_gemm_grad_weight, shares
from convlab.shape import ConvShape, ceil_div

_SHARED_BYTES = 2 * STEP * 4 * (16 * (TILE_COLUMNS + TILE_FILTERS) + 4)


def _fastest(shape: ConvShape, card: Card) -> tuple[float, tuple[int, int]]:
    """The fewest cycles, and the grid that takes them."""
    tiles = ceil_div(shape.K, TILE_FILTERS) * ceil_div(shape.C, TILE_COLUMNS)
    steps = ceil_div(cuda_winograd.patches(shape), STEP)
    return min(
        (cuda_winograd.cycles(card, *grid, steps) + shares.cycles(shape, grid[1]), grid)
        for grid in shares.grids(card, tiles, steps, resident=1)
    )


def job_for(shape: ConvShape, card: Card) -> Job:
    grid = _fastest(shape, card)[1]
    return shares.job(
        "gradient/cuda_winograd_grad_weight.cu", shape, card, grid, 256, _SHARED_BYTES
    )


def is_preferred(shape: ConvShape, card: Card) -> bool:
    plain = cuda_gemm_grad_weight.fastest
    return shape.groups == 1 and _fastest(shape, card)[0] < plain(shape, card)[0]


METHOD = replace(
    cuda_winograd.METHOD, operation="conv2d_grad_weight", job_for=job_for, is_preferred=is_preferred
)
