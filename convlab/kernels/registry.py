"""Every method, gathered from the families' folders, and the order in which "auto" tries them."""

from convlab.kernels import binary, cpu, cudnn, depthwise, direct, gemm, gradient, tensor_core

_ALL = (
    *cpu.METHODS, *direct.METHODS, *gemm.METHODS, *tensor_core.METHODS, *depthwise.METHODS,
    *binary.METHODS, *gradient.METHODS, *cudnn.METHODS,
)  # fmt: skip

# For each operation and place, "auto" takes the first that supports the shape and is preferred.
AUTO = {
    "conv2d": {
        "cpu": "numba_winograd numba_simd numpy",
        "sim": "depthwise depthwise_plain direct",
        "gpu": "cuda_stem_fp16 cuda_stem_tf32 cuda_fp16 cuda_tf32 cuda_grouped_fp16 "
        "cuda_depthwise_fp16 cuda_depthwise cuda_winograd cuda_gemm depthwise implicit_gemm",
    },
    "binary_conv2d": {"cpu": "numpy", "sim": "xnor", "gpu": "cuda_bits xnor"},
    # These are the input gradient's own kernels. If none fits, "auto" chooses as conv2d does.
    "conv2d_grad_input": {
        "cpu": "",
        "sim": "direct",
        "gpu": "cuda_depthwise_fp16 cuda_depthwise cuda_fp16 cuda_tf32 cuda_winograd cuda_gemm",
    },
    # Here each name is the gradient's own kernel if that fits, and else conv2d's method.
    "conv2d_grad_weight": {
        "cpu": "numpy",
        "sim": "direct",
        "gpu": "cuda_stem_fp16 cuda_stem_tf32 cuda_depthwise_fp16 cuda_depthwise cuda_fp16 "
        "cuda_tf32 cuda_winograd cuda_gemm direct",
    },
}
BY_OPERATION = {name: {m.name: m for m in _ALL if m.operation == name} for name in AUTO}
METHODS, BINARY_METHODS = BY_OPERATION["conv2d"], BY_OPERATION["binary_conv2d"]
CPU_METHODS = tuple(name for name, method in METHODS.items() if method.kind == "cpu")
