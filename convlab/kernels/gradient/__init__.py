"""The backward pass: from dy, the gradient of a convolution's result, to dx and dw.

These are the kernels written for a gradient. Any other forward method computes one on rearranged
data: see `ops/gradients.py`.
"""

from convlab.kernels.gradient import (
    cuda_dense_grad_input,
    cuda_depthwise_grad_input,
    cuda_depthwise_grad_weight,
    cuda_depthwise_grad_weight_fp16,
    cuda_fp16_gradients,
    cuda_gemm_grad_weight,
    cuda_stem_grad_weight,
    cuda_winograd_grad_weight,
    direct_grad_input,
    direct_grad_weight,
    numpy_grad_weight,
)

METHODS = (
    direct_grad_input.METHOD,  # a thread for each pixel
    direct_grad_weight.METHOD,  # a thread for each weight
    numpy_grad_weight.METHOD,  # one matrix product in NumPy
    cuda_depthwise_grad_weight.METHOD,  # a reduction for each filter
    cuda_depthwise_grad_weight_fp16.METHOD,  # the same for float16, channels last
    *cuda_stem_grad_weight.METHODS,  # a first layer's, on tensor cores
    *cuda_depthwise_grad_input.METHODS,  # the forward kernels, transposed
    *cuda_fp16_gradients.METHODS,  # Hopper's implicit GEMM, in its other two directions
    cuda_gemm_grad_weight.METHOD,  # an implicit GEMM whose depth is the pixels
    cuda_winograd_grad_weight.METHOD,  # the same in 16 multiplies for 36
    *cuda_dense_grad_input.METHODS,  # the forward kernels, with the filters turned round
)
