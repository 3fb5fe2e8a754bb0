"""Lesson 16: the launches of cuda_winograd.cu, and the layers on which it pays."""

from dataclasses import replace

from convlab.cards import Card
from convlab.gpu.job import Job, Launch
from convlab.kernels import cpp, split_k
from convlab.kernels.method import Method, fits_32_bits
from convlab.shape import ConvShape, ceil_div

TILE_COLUMNS, TILE_FILTERS, STEP = 32, 64, 8  # as in winograd.cuh
_FILTER_STEP_BYTES = 4 * 16 * STEP * TILE_FILTERS
_SHARED_BYTES = 2 * (_FILTER_STEP_BYTES + 4 * 16 * STEP * TILE_COLUMNS)


def patches(shape: ConvShape) -> int:
    rows, columns = (
        ceil_div(size, 2 * dilation) * dilation
        for size, dilation in zip((shape.P, shape.Q), shape.dilation, strict=True)
    )
    return shape.N * rows * columns


def cycles(card: Card, tiles: int, splits: int, steps: int) -> float:
    """One block fills a multiprocessor. Starting and finishing it costs about two steps."""
    return 2700 * ceil_div(tiles * splits, card.multiprocessors) * (ceil_div(steps, splits) + 2)


def job_for(shape: ConvShape, card: Card) -> Job:
    filter_tiles, steps = ceil_div(shape.K, TILE_FILTERS), ceil_div(shape.C, STEP)
    blocks = ceil_div(patches(shape), TILE_COLUMNS) * filter_tiles

    def total(splits: int) -> float:
        return cycles(card, blocks, splits, steps) + split_k.cycles(shape.outputs, splits)

    launches = [
        Launch("transform_filters", (filter_tiles * steps,), STEP * TILE_FILTERS, ("w", "steps")),
        Launch("convolve", (blocks,), 256, ("x", "steps", *cpp.ENDING), _SHARED_BYTES),
    ]
    workspace = {"steps": filter_tiles * steps * _FILTER_STEP_BYTES}
    job = cpp.job("gemm/cuda_winograd.cu", shape, card, launches, transposed=False)
    job = replace(job, workspace=workspace)
    return split_k.applied(job, shape.outputs, min(split_k.choices(shape, steps), key=total))


def why_unsupported(shape: ConvShape) -> str | None:
    if (shape.R, shape.S) != (3, 3) or shape.stride != (1, 1):
        return f"takes 3x3 filters at stride 1, not {shape.R}x{shape.S} at stride {shape.stride}"
    return None


def card_lacks(card: Card) -> str | None:
    if card.shared_bytes < _SHARED_BYTES:
        return (
            f"needs {_SHARED_BYTES // 1024} KB of shared memory for a block, and a {card.name} "
            f"has {card.shared_bytes // 1024} KB"
        )
    return None


def is_preferred(shape: ConvShape, card: Card) -> bool:
    """Whether the saving outlasts half-empty tiles, and multiplies that run a fifth slower."""
    filters = ceil_div(shape.K, TILE_FILTERS) * TILE_FILTERS
    multiplies = 16 * patches(shape) * filters * (ceil_div(shape.C, STEP) + 2) * STEP
    return shape.groups == 1 and 1.25 * multiplies < shape.flops / 2


METHOD = Method(
    "cuda_winograd", "16 multiplies in place of 36", "cuda-c++", job_for=job_for,
    dtypes=("float32",), why_unsupported=why_unsupported, card_lacks=card_lacks,
    within_limits=fits_32_bits, is_preferred=is_preferred,
)  # fmt: skip
