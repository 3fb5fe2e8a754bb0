"""Lesson 15: the launch of cuda_depthwise.cu. This file picks each thread's strip of outputs."""

import math

from convlab.cards import Card
from convlab.gpu.job import Job, Launch
from convlab.kernels import cpp
from convlab.kernels.depthwise import strip
from convlab.kernels.depthwise.depthwise_plain import why_unsupported
from convlab.kernels.method import Method, fits_32_bits
from convlab.shape import ConvShape, ceil_div

_STAGED_PLANES = 8


def _strips(shape: ConvShape, rows: int, columns: int) -> int:
    return ceil_div(shape.P, rows) * ceil_div(shape.Q, columns)


def job_with(
    shape: ConvShape, card: Card, rows: int, columns: int, planes: int = 1, transposed: bool = False
) -> Job:
    sizes = strip.constants(shape, rows, columns, transposed)
    strips = ceil_div(sizes["p"], rows) * ceil_div(sizes["q"], columns)
    threads = 128 if planes == 1 else planes * strips
    blocks = ceil_div(shape.N * shape.K * strips, threads)
    launch = Launch("convolve", (blocks,), threads, ("x", "w", *cpp.ENDING))
    sizes |= {"threads": threads, "planes": planes}
    return cpp.job("depthwise/cuda_depthwise.cu", shape, card, [launch], **sizes)


def strip_for(shape: ConvShape, card: Card) -> tuple[int, int, int]:
    """A strip's rows and columns, and the planes that a block stages."""
    planes = shape.N * shape.K
    # Neighbouring lanes should be one vector apart, unless a wide filter has more reuse to offer.
    columns = max(4 // shape.stride[1], 1)
    if shape.S < 5:
        columns = math.gcd(shape.Q, columns)
    # A tall strip shares its input rows, but there must be threads enough to fill the card.
    tallest = planes * _strips(shape, 1, columns) // (512 * card.multiprocessors)
    if tallest > 1 and _has_small_planes(shape):
        return shape.P, math.gcd(shape.Q, 2), _STAGED_PLANES
    tallest = min(max(tallest, 1), 7 if shape.stride[0] < shape.R else 1)
    return ceil_div(shape.P, ceil_div(shape.P, tallest)), columns, 1


def job_for(shape: ConvShape, card: Card) -> Job:
    return job_with(shape, card, *strip_for(shape, card))


def _has_small_planes(shape: ConvShape) -> bool:
    small = max(shape.H, shape.W, shape.P, shape.Q) <= 16 and max(shape.span) <= 7
    return small and shape.K == shape.C and shape.N * shape.K % _STAGED_PLANES == 0


METHOD = Method(
    "cuda_depthwise", "a strip of outputs in registers, vector loads", "cuda-c++", job_for=job_for,
    grouped=True, dtypes=("float32",), why_unsupported=why_unsupported, within_limits=fits_32_bits,
)  # fmt: skip
