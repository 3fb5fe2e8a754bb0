"""The launches of hopper_gemm.cu, and its two tensor maps."""

import math
from dataclasses import replace

from convlab.cards import Card
from convlab.gpu.job import Job, Launch
from convlab.gpu.tensor_maps import Element, TensorMap
from convlab.kernels import cpp, split_k
from convlab.kernels.tensor_core import padding
from convlab.kernels.tensor_core.hopper import tiling
from convlab.kernels.tensor_core.hopper.directions import Direction, Product, Sizes
from convlab.shape import ceil_div


def _wgmma_macros(way: tiling.Tiling) -> str:
    """The parts of the instruction's text that C++ cannot make from a constant."""
    count = way.width // 2  # the sums of one lane
    registers = ", ".join(f"%{i}" for i in range(count))
    sums = ", ".join(f'"+f"(sums[{i // 4}][{i % 4}])' for i in range(count))
    transposes_a, transposes_b = way.transposes_a, way.product.direction == Direction.OF_WEIGHT
    return (
        f'#define WGMMA_SIZES "m64n{way.width}"\n'
        f'#define WGMMA_OPERANDS " {{{registers}}}, %{count}, %{count + 1}"\n'
        f'#define WGMMA_TRANSPOSED ", {transposes_a:d}, {transposes_b:d}"\n'
        f"#define WGMMA_SUMS(sums) {sums}\n"
    )


def _maps(way: tiling.Tiling, sizes: Sizes, buffer: str) -> dict[str, TensorMap]:
    product, step, run = way.product, way.step_bytes // way.value_bytes, 16 // way.value_bytes
    images_box = (64, step) if product.direction == Direction.OF_WEIGHT else (step, way.width)
    matrix_box = (64, 1, step) if way.transposes_a else (step, 1, way.rows_of_a)
    # wgmma would cut a float32 short, and so shrink every result a little. TMA rounds it.
    element: Element = "TFLOAT32" if way.value_bytes == 4 else "UINT16"
    images = TensorMap(
        "x", element, padding.padded(product.images, run), images_box,
        (product.first_corner[::-1], product.last_corner[::-1]), product.stride[::-1],
    )  # fmt: skip
    matrix = TensorMap(buffer, element, padding.padded(sizes, run), matrix_box)
    return {"images": images, "matrix": matrix}


def job_with(way: tiling.Tiling, card: Card) -> Job:
    """A gradient's two inputs and its result take the places of x, w and y."""
    product, stages = way.product, way.stages(card)
    launch = Launch(
        "convolve", (way.blocks(card),), 128 * way.groups + 32, ("images", "matrix", *cpp.ENDING),
        stages * way.stage_bytes + way.other_bytes,
    )  # fmt: skip
    job = cpp.job(
        "tensor_core/hopper/hopper_gemm.cu", product.shape, card, [launch],
        direction=product.direction, groups_down=way.groups_down, groups_across=way.groups_across,
        width=way.width, step=way.step_bytes // way.value_bytes, stages=stages,
        piece=way.width // way.pieces, kept_steps=way.kept_steps,
    )  # fmt: skip
    run, tf32, matrix, buffer = 16 // way.value_bytes, way.value_bytes == 4, product.matrix, "w"
    if tf32 and product.direction == Direction.OF_INPUT:
        matrix, buffer = padding.padded(matrix[::-1], run), "transposed w"
        blocks = ceil_div(math.prod(padding.padded(matrix, 4 * run)), 256 * run)
        first = Launch("transpose_filters", (blocks,), 256, ("w", buffer))
        job = replace(job, launches=[first, launch], workspace={buffer: 4 * math.prod(matrix)})
    job = replace(job, source=_wgmma_macros(way) + job.source, maps=_maps(way, matrix, buffer))
    job = split_k.applied(job, math.prod(product.result), way.splits)
    return padding.applied(job, product.images, matrix, run, tf32)


def job_for(product: Product, card: Card, tf32: bool = False) -> Job:
    return job_with(tiling.best(product, card, 4 if tf32 else 2), card)
