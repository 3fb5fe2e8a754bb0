"""Lesson 15: the launch of cuda_depthwise_fp16.cu. This file picks each thread's outputs."""

from convlab.cards import Card
from convlab.gpu.job import Job, Launch
from convlab.kernels import cpp
from convlab.kernels.depthwise import strip
from convlab.kernels.method import Method, fits_32_bits
from convlab.shape import ConvShape, ceil_div

_THREADS = 128
_MOST_TAPS = 81  # a thread keeps the filters of its two channels in its registers


def _side(most: int, size: int, taps: int, stride: int, dilation: int) -> int:
    """One side of a strip: an even share of `size`, or 1 if neighbours share no input."""
    if dilation > 1 or stride >= taps:
        return 1
    return ceil_div(size, ceil_div(size, most if stride == 1 else min(most, 2)))


def job_with(
    shape: ConvShape, card: Card, rows: int, columns: int, transposed: bool = False
) -> Job:
    sizes, taps = strip.constants(shape, rows, columns, transposed), shape.R * shape.S
    strips = shape.N * ceil_div(sizes["p"], rows) * ceil_div(sizes["q"], columns)
    blocks = ceil_div(strips * shape.C // 2, _THREADS)
    return cpp.job(
        "depthwise/cuda_depthwise_fp16.cu", shape, card,
        [Launch("convolve", (blocks,), _THREADS, ("x", "w", *cpp.ENDING))],
        threads=_THREADS, **sizes,
        resident=8 if taps <= 9 else 3 if taps <= 49 else 2,  # larger filters need more registers
    )  # fmt: skip


def strip_for(shape: ConvShape, card: Card, shortest: int = 1) -> tuple[int, int]:
    """A strip's rows and columns."""
    pairs = shape.N * shape.C // 2
    columns = _side(2 if shape.S < 7 else 4, shape.Q, shape.S, shape.stride[1], shape.dilation[1])
    per_row = pairs * ceil_div(shape.Q, columns)
    # A tall strip shares its input rows, but there must be threads enough to fill the card.
    tallest = min(max(per_row * shape.P // (256 * card.multiprocessors), shortest), 7)
    return _side(tallest, shape.P, shape.R, shape.stride[0], shape.dilation[0]), columns


def job_for(shape: ConvShape, card: Card) -> Job:
    return job_with(shape, card, *strip_for(shape, card))


def why_unsupported(shape: ConvShape) -> str | None:
    if not shape.groups == shape.C == shape.K or shape.C % 2:
        return "needs one filter for each channel, and an even number of channels"
    if shape.R * shape.S > _MOST_TAPS:
        return f"takes filters of at most {_MOST_TAPS} taps"
    return None


METHOD = Method(
    "cuda_depthwise_fp16", "channels last: a vector of channels in each thread", "cuda-c++",
    job_for=job_for, grouped=True, layouts=("NHWC",), dtypes=("float16",),
    why_unsupported=why_unsupported, within_limits=fits_32_bits,
)  # fmt: skip
