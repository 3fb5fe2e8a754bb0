"""A dense layer's gradients on Hopper's tensor cores: the forward kernel, in another direction."""

from collections.abc import Callable
from dataclasses import replace

from convlab.cards import Card
from convlab.kernels.method import Method
from convlab.kernels.tensor_core import cuda_fp16
from convlab.kernels.tensor_core.hopper import directions, hopper_gemm
from convlab.shape import ConvShape


def _of_weight(shape: ConvShape) -> directions.Product:
    return directions.of_weight(cuda_fp16.as_patches(shape))


def _card_lacks(card: Card) -> str | None:
    return None if card.compute_capability == 90 else "needs Hopper"


def _method(
    forward: Method, operation: str, product_for: Callable[[ConvShape], directions.Product],
    fewest_channels: int,
) -> Method:  # fmt: skip
    def why_unsupported(shape: ConvShape) -> str | None:
        return None if product_for(shape).is_within_reach else "takes only windows that TMA reaches"

    return replace(
        forward, operation=operation, card_lacks=_card_lacks,
        job_for=lambda shape, card: hopper_gemm.job_for(product_for(shape), card, forward.tf32),
        why_unsupported=why_unsupported,
        is_preferred=lambda shape, card: shape.groups == 1 and shape.C >= fewest_channels,
    )  # fmt: skip


METHODS = (
    # The channels are wgmma's 64 rows. A few are better taken by a forward kernel.
    _method(cuda_fp16.METHOD, "conv2d_grad_input", directions.of_input, fewest_channels=16),
    _method(cuda_fp16.IN_TF32, "conv2d_grad_input", directions.of_input, fewest_channels=16),
    _method(cuda_fp16.METHOD, "conv2d_grad_weight", _of_weight, fewest_channels=2),
)
