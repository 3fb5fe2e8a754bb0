"""Lesson 16: the launch of cuda_bits.cu, on one-bit tensor cores, and the packing that feeds it."""

import functools
from typing import Any

import numpy as np

from convlab.cards import Card
from convlab.gpu import runtime
from convlab.gpu.job import Job, Launch
from convlab.gpu.runtime import Array
from convlab.kernels import cpp
from convlab.kernels.method import Method, fits_32_bits
from convlab.shape import ConvShape, ceil_div

# Neighbouring threads take neighbouring pixels, so the 32 loads of each are coalesced.
_PACK = """
    const long long pixel = i % pixels, word = i / pixels % words, image = i / pixels / words;
    unsigned packed = 0;
    #pragma unroll
    for (int bit = 0; bit < 32; bit++) {
        const long long c = 32 * word + bit;
        if (c < channels)
            packed |= unsigned(is_plus(values[(image * channels + c) * pixels + pixel])) << bit;
    }
    bits[(image * pixels + pixel) * words + word] = packed;
"""

# CuPy compiles with subnormal floats flushed to zero, which would make the smallest negatives plus.
_IS_PLUS = """
__device__ bool is_plus(float value) {
    const unsigned bits = __float_as_uint(value);
    return bits <= 0x7f800000u || bits == 0x80000000u;  // 0 to infinity, or -0
}
template <class T> __device__ bool is_plus(T value) {  // bfloat16 has float32's subnormals
    return sizeof(T) == 2 ? is_plus(float(value)) : value >= T(0);
}
"""


@functools.cache
def _pack_kernel() -> Any:
    inputs = "raw T values, int64 channels, int64 pixels, int64 words"
    return runtime.cupy().ElementwiseKernel(
        inputs, "raw uint32 bits", _PACK, "pack_signs", preamble=_IS_PLUS
    )


def pack(array: Array) -> Array:
    """The signs of an NCHW CuPy array of any real type, as uint32 (N, H, W, words)."""
    N, C, H, W = array.shape
    bits = runtime.cupy().empty((N, H, W, ceil_div(C, 32)), np.uint32)
    if bits.size:
        _pack_kernel()(array, C, H * W, bits.shape[3], bits, size=bits.size)
    return bits


def job_for(shape: ConvShape, card: Card) -> Job:
    warps, pixels, filters = 4, 16, min(ceil_div(shape.K, 8) * 8, 64)
    blocks = ceil_div(shape.N * shape.P * shape.Q, pixels * warps) * ceil_div(shape.K, filters)
    launch = Launch("convolve", (blocks,), 32 * warps, ("x", "w", "y"))
    sizes = {"warps": warps, "warp_pixels": pixels, "warp_filters": filters}
    return cpp.job("binary/cuda_bits.cu", shape, card, [launch], **sizes)


def card_lacks(card: Card) -> str | None:
    is_old = card.compute_capability < 80
    return "needs the and.popc instruction of an Ampere card or newer" if is_old else None


def is_preferred(shape: ConvShape, card: Card) -> bool:
    """Blackwell has no one-bit tensor cores, so its compiler emulates the instruction."""
    return card.compute_capability < 100


METHOD = Method(
    "cuda_bits", "one-bit tensor cores", "cuda-c++", job_for=job_for, operation="binary_conv2d",
    card_lacks=card_lacks, within_limits=fits_32_bits, is_preferred=is_preferred,
)  # fmt: skip
