"""At stride 1, the input's gradient is a convolution of dy with the filters turned round.

`cuda_gemm` and `cuda_winograd` rearrange their filters first in any case. Compiled with TRANSPOSED,
they turn them round on the way, which saves a copy.
"""

from dataclasses import replace

from convlab.cards import Card
from convlab.gpu.job import Job
from convlab.kernels.gemm import cuda_gemm, cuda_winograd
from convlab.kernels.method import Method
from convlab.shape import ConvShape


def _backwards(shape: ConvShape) -> ConvShape:
    rows, columns = (
        (span - 1 - before, span - 1 - after)
        for span, (before, after) in zip(shape.span, shape.padding, strict=True)
    )
    return replace(shape, C=shape.K, H=shape.P, W=shape.Q, K=shape.C, padding=(rows, columns))


def _for_grad_input(forward: Method) -> Method:
    def job_for(shape: ConvShape, card: Card) -> Job:
        assert forward.job_for
        job = forward.job_for(_backwards(shape), card)
        return replace(job, constants=job.constants | {"TRANSPOSED": 1})

    def why_unsupported(shape: ConvShape) -> str | None:
        if shape.stride != (1, 1) or min(map(min, _backwards(shape).padding)) < 0:
            return "takes stride 1, and less padding than the filters span"
        return forward.why_unsupported(shape)

    def is_preferred(shape: ConvShape, card: Card) -> bool:
        new = _backwards(shape)
        return not new.is_depthwise and forward.is_preferred(new, card)

    return replace(
        forward, operation="conv2d_grad_input", job_for=job_for, why_unsupported=why_unsupported,
        within_limits=lambda shape: forward.within_limits(_backwards(shape)),
        is_preferred=is_preferred,
    )  # fmt: skip


METHODS = _for_grad_input(cuda_gemm.METHOD), _for_grad_input(cuda_winograd.METHOD)
