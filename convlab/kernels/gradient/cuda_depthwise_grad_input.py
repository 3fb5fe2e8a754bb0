"""The input's gradient of a depthwise layer is the forward kernel, compiled with TRANSPOSED.

This file picks each thread's strip of dx, whose sides are multiples of the stride.
"""

from dataclasses import replace

from convlab.cards import Card
from convlab.gpu.job import Job
from convlab.kernels.depthwise import cuda_depthwise, cuda_depthwise_fp16
from convlab.shape import ConvShape, ceil_div

_LONGEST_STRIDE = 4


def _at_stride_1(shape: ConvShape) -> ConvShape:
    """A forward convolution with as many outputs as dx, to choose the strips by."""
    padding = (shape.span[0] - 1, 0), (shape.span[1] - 1, 0)
    return replace(shape, stride=(1, 1), padding=padding)


def job_for(shape: ConvShape, card: Card) -> Job:
    *sides, planes = cuda_depthwise.strip_for(_at_stride_1(shape), card)
    rows, columns = (ceil_div(side, s) * s for side, s in zip(sides, shape.stride, strict=True))
    if shape.P > shape.H or shape.Q > shape.W:  # wide padding: dy's planes may not be small
        planes = 1
    return cuda_depthwise.job_with(shape, card, rows, columns, planes, transposed=True)


def job_for_fp16(shape: ConvShape, card: Card) -> Job:
    rows, columns = cuda_depthwise_fp16.strip_for(_at_stride_1(shape), card)
    down, across = shape.stride
    rows, columns = ceil_div(rows, down) * down, min(columns, 8 // across) * across
    return cuda_depthwise_fp16.job_with(shape, card, rows, columns, transposed=True)


def why_unsupported(shape: ConvShape) -> str | None:
    if not shape.groups == shape.C == shape.K:
        return "needs one filter for each channel"
    if max(shape.stride) > _LONGEST_STRIDE or min(max(shape.stride), max(shape.dilation)) > 1:
        return f"takes a stride of at most {_LONGEST_STRIDE}, and none with a dilation"
    return None


METHODS = (
    replace(
        cuda_depthwise.METHOD, operation="conv2d_grad_input", job_for=job_for,
        why_unsupported=lambda shape: why_unsupported(shape)
        or ("takes filters up to 64 columns wide" if shape.span[1] > 64 else None),
    ),
    replace(
        cuda_depthwise_fp16.METHOD, operation="conv2d_grad_input", job_for=job_for_fp16,
        why_unsupported=lambda shape: why_unsupported(shape)
        or cuda_depthwise_fp16.why_unsupported(shape),
    ),
)  # fmt: skip
