"""Implicit GEMM on tensor cores, where a warp multiplies two tiles in one instruction."""

from convlab.kernels.tensor_core import cuda_fp16, cuda_grouped_fp16, cuda_stem

METHODS = (
    cuda_fp16.METHOD,  # lesson 16: float16, summed in float32
    cuda_fp16.IN_TF32,  # the same kernels on float32, rounded to TF32
    cuda_grouped_fp16.METHOD,  # the same for small groups, with lesson 09's halo
    *cuda_stem.METHODS,  # and for a first layer's few channels, also in TF32
)
