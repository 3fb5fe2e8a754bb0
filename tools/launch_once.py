"""Launch each CUDA C++ kernel once, for a profiler or a sanitizer to watch.

    compute-sanitizer --tool memcheck --report-api-errors no python tools/launch_once.py awkward
    ncu --clock-control none -k convolve python tools/launch_once.py full-size

The sanitizer's other tools are racecheck, initcheck and synccheck. API errors are left out because
NVIDIA's Python bindings probe the driver for functions that it may lack.
"""

import sys

import convlab
from convlab.bench import timed_run, workloads
from convlab.errors import Unsupported
from convlab.gpu import runtime

CASES = {
    # Ragged, and between them on every branch: split sums, padded channels, staged planes.
    # The larger float16 ones also pass through the change of layout.
    "awkward": [
        ("cuda_gemm", "N=3,C=37,H=13,K=83,R=3,W=11"),
        ("cuda_gemm", "N=1,C=150,H=9,K=10,R=5,stride=4,groups=2"),
        ("cuda_gemm", "N=3,C=5,H=45,K=70,R=7,stride=2"),
        ("cuda_winograd", "N=2,C=37,H=13,K=83,R=3,W=10"),
        ("cuda_winograd", "N=2,C=7,H=9,K=5,R=3,dilation=2"),
        ("cuda_fp16", "N=2,C=72,H=13,K=83,R=3"),
        ("cuda_fp16", "N=1,C=301,H=7,K=84,R=3"),
        ("cuda_fp16", "N=5,C=3,H=151,K=24,R=3"),
        ("cuda_fp16", "N=3,C=70,H=27,K=132,R=1,W=28"),
        ("cuda_fp16", "N=9,C=32,H=67,K=136,R=1"),
        ("cuda_fp16", "N=9,C=24,H=67,K=132,R=1"),
        ("cuda_fp16", "N=3,C=136,H=13,K=12,R=1"),
        ("cuda_fp16", "N=3,C=40,H=19,K=72,R=3,stride=2"),
        ("cuda_tf32", "N=2,C=37,H=13,K=83,R=3"),
        ("cuda_tf32", "N=9,C=12,H=67,K=40,R=1"),
        ("cuda_tf32", "N=18,C=37,H=19,K=83,R=3,stride=2"),
        ("cuda_depthwise", "N=2,C=5,H=29,K=10,R=5,stride=2,groups=5"),
        ("cuda_depthwise", "N=40,C=512,H=7,K=512,R=3,groups=512"),
        ("cuda_depthwise", "N=40,C=512,H=13,K=512,R=3,stride=2,groups=512"),
        ("cuda_depthwise_fp16", "N=40,C=70,H=29,K=70,R=3,groups=70"),
        ("cuda_depthwise_fp16", "N=3,C=6,H=13,K=6,R=7,stride=2,groups=6"),
        ("cuda_grouped_fp16", "N=3,C=64,H=19,K=64,R=3,stride=2,groups=16"),
        ("cuda_grouped_fp16", "N=37,C=512,H=5,K=512,R=3,groups=16"),
        ("cuda_stem_fp16", "N=37,C=3,H=61,K=83,R=7,stride=2"),
        ("cuda_stem_tf32", "N=2,C=5,H=19,K=24,R=3"),
        ("cuda_bits", "N=2,C=70,H=13,K=83,R=3"),
    ],
    "full-size": [
        ("cuda_gemm", "resnet-down"),
        ("cuda_winograd", "resnet-28"),
        ("cuda_fp16", "resnet-7"),
        ("cuda_fp16", "pointwise"),
        ("cuda_fp16", "dilated"),
        ("cuda_fp16", "resnet-56"),
        ("cuda_fp16", "N=64,C=96,H=56,K=24,R=1"),
        ("cuda_stem_fp16", "resnet-stem"),
        ("cuda_tf32", "resnet-28"),
        ("cuda_depthwise", "mobilenet-112"),
        ("cuda_depthwise", "convnext-56"),
        ("cuda_depthwise_fp16", "convnext-56"),
        ("cuda_bits", "resnet-56"),
        ("cuda_bits", "resnet-7"),
    ],
}

if __name__ == "__main__":
    cupy = runtime.cupy()
    cupy.cuda.set_allocator(None)  # inside a pool's large block, an overrun would go unseen
    for method, layer in CASES[sys.argv[1]]:
        shape = workloads.named(layer).shape
        options = timed_run.options_of(shape) | {"method": method}
        if method.endswith("tf32"):
            options["tf32"] = True
        x, w = (cupy.random.rand(*size, dtype="f") - 0.5 for size in (shape.x_shape, shape.w_shape))
        if method == "cuda_bits":
            del options["groups"]
            y = convlab.binary_conv2d(x, w, **options)
        else:
            dtype = "float16" if method.endswith("fp16") else "float32"
            bias = cupy.ones(shape.K, dtype)
            y = convlab.conv2d(x.astype(dtype), w.astype(dtype), bias, **options)
            convlab.conv2d(
                x.astype(dtype), w.astype(dtype), residual=y, activation="relu", **options
            )
        print(method, layer, y.get().shape, flush=True)
        if method not in ("cuda_bits", "cuda_grouped_fp16") and sys.argv[1] == "awkward":
            for gradient, *arguments in (
                (convlab.conv2d_grad_input, y, w.astype(y.dtype), x.shape),
                (convlab.conv2d_grad_weight, x.astype(y.dtype), y, w.shape),
            ):
                try:
                    print(" ", gradient.__name__, gradient(*arguments, **options).get().shape)
                except Unsupported as error:  # not every method takes its layer backwards
                    print(" ", gradient.__name__, "is left out:", error)
