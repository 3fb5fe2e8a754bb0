"""The course's own kernels: every rung of the ladder, and the exercises."""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

import convlab
from convlab import cards
from convlab.bench import lesson_kernels, workloads
from convlab.exercises import catalogue
from convlab.gpu import interception, runtime
from convlab.gpu.job import Job
from convlab.kernels import registry
from convlab.kernels.gemm import register_product
from convlab.shape import ceil_div
from tools.time_check.launches import Launch, Launches, family, floats, zeros

# Right, but over a budget. The other stubs have gaps.
SLOW_STUBS = ("scale_channels", "add_four", "two_filters", "four_outputs", "channels_last")


def _launched(job: str, call: Callable[[], Any], version: str = "") -> Launches:
    """What `call` would launch. All but the last launch prepare, and are nobody's rivals."""
    seen: list[interception.Launch] = []
    with runtime.simulated(), interception.intercepted(seen.append):
        call()
    for kernel, grid, block, shared_bytes, args in seen:
        args = [floats(*a.shape, dtype=a.dtype) if isinstance(a, np.ndarray) else a for a in args]
        own = job if kernel is seen[-1][0] else f"before {job}"
        yield Launch(own, kernel, grid, block, tuple(args), version, shared_bytes)


def _rungs(methods: tuple[str, ...], layers: tuple[str, ...]) -> Launches:
    for layer in layers:
        shape = workloads.named(layer).shape
        arrays = [np.empty(each, "f") for each in (shape.x_shape, shape.w_shape, shape.y_shape)]
        for method in (registry.METHODS[name] for name in methods):
            if method.why_unsupported(shape):
                continue
            if method.run:
                yield from _launched(layer, functools.partial(method.run, *arrays, shape))
            else:
                job = method.job_for(shape, cards.H100)
                yield from _of_job(layer, method.name, job, shape, method.dtypes[0])


def _of_job(layer: str, method: str, job: Job, shape: Any, dtype: Any = np.float32) -> Launches:
    sizes = {"x": shape.x_shape, "w": shape.w_shape, "y": shape.y_shape, "bias": (shape.K,)}
    sizes["residual"] = shape.y_shape
    buffers = {name: floats(*size, dtype=dtype) for name, size in sizes.items()}
    if method == "cuda_bits":
        for name, (n, c, rows, columns) in (("x", shape.x_shape), ("w", shape.w_shape)):
            buffers[name] = floats(n, rows, columns, ceil_div(c, 32), dtype=np.uint32)
        buffers["y"] = zeros(*shape.y_shape, dtype=np.int32)
    buffers |= {name: floats(size // 4) for name, size in job.workspace.items()}
    for each in job.launches:
        yield Launch(
            layer if each.kernel == "convolve" else f"{each.kernel} for {layer}",
            convlab.RawKernel(job.text, each.kernel),
            each.grid,
            each.threads,
            tuple(buffers[name] for name in each.buffers),
            method,
            each.shared_bytes,
        )


@family
def direct_rungs() -> Launches:
    methods = "direct_uncoalesced", "direct", "direct_specialised"
    return _rungs(methods, ("resnet-56", "resnet-7", "resnet-stem", "pointwise", "one-56", "one-7"))


@family
def gemm_rungs() -> Launches:
    methods = "im2col_plain", "im2col", "implicit_gemm", "cuda_gemm"
    return _rungs(methods, ("resnet-56", "resnet-7", "resnet-down", "odd-5x5", "one-56"))


@family
def depthwise_rungs() -> Launches:
    methods = tuple(name for name in registry.METHODS if "depthwise" in name)
    return _rungs(methods, ("mobilenet-112", "mobilenet-14", "mobilenet-down", "convnext-56"))


@family
def winograd_rungs() -> Launches:
    return _rungs(("cuda_winograd",), ("resnet-56", "resnet-14", "one-56"))


@family
def tensor_core_rungs() -> Launches:
    """The kernel that Ampere gets, since the simulator cannot run Hopper's own."""
    ampere = replace(cards.H100, compute_capability=80)
    for layer in ("resnet-56", "resnet-14", "pointwise"):
        shape = replace(workloads.named(layer).shape, layout="NHWC")
        job = registry.METHODS["cuda_fp16"].job_for(shape, ampere)
        yield from _of_job(layer, "cuda_fp16 mma", job, shape, np.float16)


@family
def binary_rungs() -> Launches:
    xnor, bits = (registry.BINARY_METHODS[name] for name in ("xnor", "cuda_bits"))
    for layer in ("resnet-56", "resnet-28", "resnet-7"):
        shape = workloads.named(layer).shape
        x, w = (np.empty((n, r, s, c // 32), "u4") for n, c, r, s in (shape.x_shape, shape.w_shape))
        y = np.empty(shape.y_shape, np.int32)
        yield from _launched(layer, functools.partial(xnor.run, x, w, y, shape))
        yield from _of_job(layer, "cuda_bits", bits.job_for(shape, cards.H100), shape)


@family
def register_tiles() -> Launches:
    for layer in ("resnet-down", "one-56"):
        s = workloads.named(layer).shape
        args = floats(*s.x_shape), floats(s.K, s.depth), zeros(s.N, s.K, s.P * s.Q)
        for each in (1, 2, 4, 8):
            grid = ceil_div(s.N * s.P * s.Q, 16 * each), ceil_div(s.K, 16 * each)
            yield Launch(layer, register_product.specialise_product(s, each), grid, (16, 16), args)


@family
def tile_sizes() -> Launches:
    rows, depth, columns = 64, 576, 25088
    args = floats(rows, depth), floats(depth, columns), zeros(rows, columns)
    for tile, width in ((2, 3), (4, 5), (6, 7), (16, 16), (16, 17), (32, 32), (32, 33)):
        kernel, grid = lesson_kernels.specialise_turned(tile, width), (columns, rows)
        grid = tuple(ceil_div(size, tile) for size in grid)
        yield Launch("product", kernel, grid, (tile, tile), args, f"{width} wide")


@family
def exercises() -> Launches:
    for exercise in map(catalogue.get, catalogue.names()):
        if exercise.timed and exercise.block:
            case = exercise.case(exercise.timed, len(exercise.cases))
            launch = case.grid, exercise.block, tuple(case.arguments().values())
            yield Launch(exercise.name, exercise.solution, *launch)
            if exercise.name in SLOW_STUBS:
                yield Launch(exercise.name, exercise.stub, *launch)
