"""Lessons 16 and 20: dense layers on tensor cores, in float16 or in TF32.

Hopper runs hopper/hopper_gemm.cu, and every other card mma_gemm.cu. On any card, a 1x1 layer with
few channels or few filters runs thin_gemm.cu.
"""

from dataclasses import replace
from functools import partial

from convlab.cards import Card
from convlab.gpu.job import Job
from convlab.kernels.method import Method, fits_32_bits
from convlab.kernels.tensor_core import mma_gemm, thin_gemm
from convlab.kernels.tensor_core.hopper import directions, hopper_gemm
from convlab.shape import ConvShape


def as_patches(shape: ConvShape) -> ConvShape:
    """Where the windows tile the image, a filter's row can be read as one pixel of many channels.

    Each row of windows then counts as an image. Nothing moves in memory.
    """
    taps = shape.R, shape.S
    tiles_the_image = (1, 1) != shape.stride == taps == shape.span and not any(
        map(any, shape.padding)
    )
    if not tiles_the_image or (shape.P * shape.R, shape.Q * shape.S) != (shape.H, shape.W):
        return shape
    sizes = {"N": shape.N * shape.P, "C": shape.S * shape.C, "H": shape.R, "W": shape.Q, "S": 1}
    return replace(shape, **sizes, stride=(1, 1))  # type: ignore[arg-type]


def job_for(shape: ConvShape, card: Card, tf32: bool = False) -> Job:
    shape = as_patches(shape)
    if not tf32 and thin_gemm.suits(shape):
        return thin_gemm.job_for(shape, card)
    product = directions.forward(shape)
    if card.compute_capability == 90 and product.is_within_reach:
        return hopper_gemm.job_for(product, card, tf32)
    return mma_gemm.job_for(shape, card, tf32)


def card_lacks(card: Card) -> str | None:
    return "needs the tensor cores of a T4 or newer" if card.compute_capability < 75 else None


def _lacks_tf32(card: Card) -> str | None:
    return "needs the tensor cores of Ampere or newer" if card.compute_capability < 80 else None


def is_preferred(shape: ConvShape, card: Card) -> bool:
    # One channel is depthwise work too, which is quicker for a few filters, and for more in NCHW.
    enough_filters = 8 if shape.layout == "NHWC" else 32
    return shape.groups == 1 and (shape.C > 1 or shape.K >= enough_filters)


METHOD = Method(
    "cuda_fp16", "tensor cores: float16, summed in float32", "cuda-c++", job_for=job_for,
    layouts=("NHWC",), dtypes=("float16",), card_lacks=card_lacks, within_limits=fits_32_bits,
    is_preferred=is_preferred,
)  # fmt: skip
IN_TF32 = replace(
    METHOD, name="cuda_tf32", idea="tensor cores: float32, rounded to TF32", dtypes=("float32",),
    job_for=partial(job_for, tf32=True), tf32=True, card_lacks=_lacks_tf32,
)  # fmt: skip
