"""The launch of cuda_depthwise_grad_weight.cu. This file picks the strips, and shares them out."""

from convlab.cards import Card
from convlab.gpu.job import Job
from convlab.kernels.depthwise import cuda_depthwise
from convlab.kernels.depthwise.depthwise_plain import why_unsupported
from convlab.kernels.gradient import shares
from convlab.kernels.method import Method, fits_32_bits
from convlab.shape import ConvShape, ceil_div

_THREADS, _RESIDENT = 128, 4
_TILE = 8  # the most taps down and across whose sums a thread keeps


def job_for(shape: ConvShape, card: Card) -> Job:
    rows, columns, _ = cuda_depthwise.strip_for(shape, card)
    if shape.dilation[0] > 1:  # neighbouring rows of outputs then share no input
        rows = 1
    down = ceil_div(shape.R, ceil_div(shape.R, _TILE))
    # A row of taps is loaded whole, so one that is spread widely would not fit the registers.
    across = min(shape.S, _TILE) if shape.dilation[1] <= 8 else 1
    blocks = shape.K * ceil_div(shape.R, down) * ceil_div(shape.S, across)
    strips = shape.N * ceil_div(shape.P, rows) * ceil_div(shape.Q, columns)
    grid = shares.grid(blocks, ceil_div(strips, _THREADS), _RESIDENT * card.multiprocessors)
    return shares.job(
        "gradient/cuda_depthwise_grad_weight.cu", shape, card, grid, _THREADS, threads=_THREADS,
        own_rows=rows, own_columns=columns, own_r=down, own_s=across, resident=_RESIDENT,
    )  # fmt: skip


METHOD = Method(
    "cuda_depthwise", "a reduction for each filter", "cuda-c++", job_for=job_for,
    operation="conv2d_grad_weight", grouped=True, dtypes=("float32",),
    why_unsupported=why_unsupported, within_limits=fits_32_bits,
)  # fmt: skip
