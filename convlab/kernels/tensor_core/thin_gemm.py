"""The launch of thin_gemm.cu, and the layers that it suits."""

from convlab.cards import Card
from convlab.gpu.job import Job, Launch
from convlab.kernels import cpp
from convlab.shape import ConvShape, ceil_div

_THREADS, _TILES = 128, 2


def suits(shape: ConvShape) -> bool:
    """Whether it is a plain 1x1 layer that would leave the other kernels' tiles half empty."""
    is_plain = shape.span == shape.stride == (1, 1) and not any(map(any, shape.padding))
    is_thin = (shape.C < 32 or shape.K <= 32) and max(shape.C, shape.K) <= 192
    return is_plain and is_thin and shape.C % 8 == shape.K % 4 == 0


def job_for(shape: ConvShape, card: Card) -> Job:
    blocks = ceil_div(shape.N * shape.P * shape.Q, _THREADS // 32 * 8 * _TILES)
    launch = Launch("convolve", (blocks,), _THREADS, ("x", "w", *cpp.ENDING))
    sizes = {"threads": _THREADS, "tiles": _TILES}
    return cpp.job("tensor_core/thin_gemm.cu", shape, card, [launch], **sizes)
