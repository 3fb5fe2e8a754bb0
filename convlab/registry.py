"""Every method, in the course's order. A new method is one file in `kernels` and one line here."""

from convlab.kernels import (
    cuda_bits,
    cuda_depthwise,
    cuda_fp16,
    cuda_gemm,
    cuda_winograd,
    cudnn,
    depthwise,
    depthwise_padded,
    depthwise_patch,
    depthwise_plain,
    direct,
    direct_specialised,
    direct_uncoalesced,
    im2col,
    im2col_plain,
    implicit_gemm,
    loops,
    numba_parallel,
    numba_serial,
    numba_simd,
    numpy_bits,
    numpy_im2col,
    numpy_winograd,
    xnor,
)
from convlab.kernels.method import Method

_LADDER: tuple[Method, ...] = (
    loops.METHOD,
    numpy_im2col.METHOD,
    numba_serial.METHOD,
    numba_parallel.METHOD,
    numba_simd.METHOD,
    numpy_winograd.METHOD,
    direct_uncoalesced.METHOD,
    direct.METHOD,
    direct_specialised.METHOD,
    im2col_plain.METHOD,
    im2col.METHOD,
    implicit_gemm.METHOD,
    cuda_gemm.METHOD,
    cuda_winograd.METHOD,
    cuda_fp16.METHOD,
    depthwise_plain.METHOD,
    depthwise_patch.METHOD,
    depthwise_padded.METHOD,
    depthwise.METHOD,
    cuda_depthwise.METHOD,
    cudnn.METHOD,
)

METHODS = {method.name: method for method in _LADDER}
CPU_METHODS = tuple(method.name for method in _LADDER if method.kind == "cpu")

# "auto" takes the first of these that serves the shape and suits it.
AUTO = {
    "cpu": ("numba_simd", "numpy"),
    "sim": ("depthwise", "depthwise_plain", "direct"),
    "gpu": (
        "cuda_fp16",
        "cuda_depthwise",
        "cuda_winograd",
        "cuda_gemm",
        "depthwise",
        "implicit_gemm",
    ),
}

# The same two tables for `binary_conv2d`.
BINARY_METHODS = {
    method.name: method for method in (numpy_bits.METHOD, xnor.METHOD, cuda_bits.METHOD)
}
BINARY_AUTO = {"cpu": ("numpy",), "sim": ("xnor",), "gpu": ("cuda_bits", "xnor")}
