"""The launch of cuda_depthwise_grad_weight_fp16.cu. This file picks the strips and the blocks."""

from dataclasses import replace

from convlab.cards import Card
from convlab.gpu.job import Job
from convlab.kernels.depthwise import cuda_depthwise_fp16
from convlab.kernels.gradient import shares
from convlab.shape import ConvShape, ceil_div

_THREADS = 256


def job_with(
    shape: ConvShape, card: Card, rows: int, columns: int, lanes: int, threads: int, resident: int
) -> Job:
    blocks, slots = ceil_div(shape.C // 2, lanes), threads // lanes
    strips = shape.N * ceil_div(shape.P, rows) * ceil_div(shape.Q, columns)
    grid = shares.grid(blocks, ceil_div(strips, slots), resident * card.multiprocessors)
    return shares.job(
        "gradient/cuda_depthwise_grad_weight_fp16.cu", shape, card, grid, lanes * slots,
        own_rows=rows, own_columns=columns, lanes=lanes, slots=slots, resident=resident,
    )  # fmt: skip


def job_for(shape: ConvShape, card: Card) -> Job:
    pairs, taps = shape.C // 2, shape.R * shape.S
    rows, columns = cuda_depthwise_fp16.strip_for(shape, card, shortest=2)
    strips = shape.N * ceil_div(shape.P, rows) * ceil_div(shape.Q, columns)
    if strips <= _THREADS // 2:  # one block takes them all, which saves the second launch
        lanes = min(_THREADS // strips, 32, pairs)
    else:  # a block reads whole cache lines: those of 32 pairs, or of a short pixel
        lanes = pairs if pairs % 32 and pairs < 96 else 32
    resident = 3 if taps <= 9 else 2 if taps <= 25 else 1  # larger filters need more registers
    return job_with(shape, card, rows, columns, lanes, _THREADS, resident)


METHOD = replace(
    cuda_depthwise_fp16.METHOD, idea="a reduction for each filter, channels last", job_for=job_for,
    operation="conv2d_grad_weight",
)  # fmt: skip
