"""Measurements of the card rather than of a layer: its ceilings, block sizes, launches, plans."""

import functools
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from convlab import cuda
from convlab.bench import timed_run
from convlab.bench.results import Ceilings, CudnnPlan, Sweep
from convlab.bench.workloads import WORKLOADS, Workload
from convlab.gpu import runtime, timer
from convlab.kernels import cudnn
from convlab.kernels.direct import direct_coalesced
from convlab.ops.conv import conv2d
from convlab.shape import LAYOUTS

_COPIED_BYTES = 2**29
_MATRIX_SIDE = 8192
_CALLS = 200  # few enough that the driver's queue never fills


def ceilings() -> Ceilings:
    copy_us = timer.on_gpu(timed_run.copying(_COPIED_BYTES)).us
    random = runtime.cupy().random.default_rng(0).standard_normal
    a, b = random((2, _MATRIX_SIDE, _MATRIX_SIDE), np.float32)

    def flops(dtype: str) -> float:
        product = functools.partial(a.astype(dtype).dot, b.astype(dtype))
        return 2e6 * _MATRIX_SIDE**3 / timer.on_gpu(product).us

    return Ceilings(2e6 * _COPIED_BYTES / copy_us, flops("float32"), flops("float16"))


def block_sizes(work: Workload) -> Sweep:
    """The direct kernel in blocks of every whole number of warps."""
    case = timed_run.problem(work.shape, "float32")
    x, w, y = case.inputs("NCHW")
    direct_coalesced.run(x, w, y, work.shape)
    # It may have been compiled for float64 as well, which takes more registers.
    compiled = direct_coalesced.direct.dispatcher.overloads
    kernel = next(k for types, k in compiled.items() if types[0].dtype.name == "float32")
    us = {}
    for threads in range(32, kernel.max_threads_per_block + 1, 32):
        y.fill(np.nan)
        call = functools.partial(direct_coalesced.run, x, w, y, work.shape, threads=threads)
        call()
        case.error_of(y)
        us[threads] = timer.on_gpu(call, seconds=0.02).us
    return Sweep("direct", kernel.regs_per_thread, us)


@cuda.jit
def _nothing(x, w, y):
    pass


def launch_costs() -> dict[str, float]:
    """The host's time for one call among many, when it does not wait for the card."""
    cupy = runtime.cupy()
    source = 'extern "C" __global__ void nothing(float* x, float* w, float* y) {}'
    ours, numbas = [cupy.ones(1, np.float32)] * 3, [cuda.to_device(np.ones(1, np.float32))] * 3
    calls: dict[str, Callable[[], object]] = {
        "a CUDA C++ kernel": functools.partial(
            cupy.RawKernel(source, "nothing"), (1,), (1,), tuple(ours)
        ),
        "a Numba kernel, Numba's arrays": lambda: _nothing[1, 1](*numbas),
        "a Numba kernel, CuPy's arrays": lambda: _nothing[1, 1](*ours),
    }
    for name in ("one-56", "resnet-56", "mobilenet-14-one"):
        shape = WORKLOADS[name].shape
        x, w, _ = timed_run.problem(shape, "float32").inputs("NCHW")
        calls[f"conv2d on {name}"] = functools.partial(conv2d, x, w, padding=1, groups=shape.groups)
    bias = cupy.ones(shape.K, np.float32)
    calls["the same, with a bias"] = functools.partial(
        conv2d, x, w, bias, padding=1, groups=shape.groups
    )
    costs = {}
    for name, call in calls.items():
        cupy.cuda.Device().synchronize()
        costs[name] = timer.on_cpu(call, _CALLS).us
    return costs


@cuda.jit
def _brighten(x, y, gain):
    H, W = x.shape
    column, row = cuda.grid(2)
    if row < H and column < W:
        y[row, column] = x[row, column] * gain


@cuda.jit
def _brighten_swapped(x, y, gain):
    H, W = x.shape
    row, column = cuda.grid(2)
    if row < H and column < W:
        y[row, column] = x[row, column] * gain


def brightening(side: int = 4096) -> dict[str, float]:
    """A square float32 picture times a number, in blocks of 32 x 8: all memory, no arithmetic."""
    picture, gain = np.random.default_rng(0).random((side, side), np.float32), np.float32(1.5)
    x, y, result = cuda.to_device(picture), cuda.device_array_like(picture), picture.copy()
    us = {}
    for name, kernel in (("kernel", _brighten), ("swapped", _brighten_swapped)):
        launch = functools.partial(kernel[(side // 32, side // 8), (32, 8)], x, y, gain)
        y.copy_to_device(picture)
        launch()
        np.testing.assert_array_equal(y.copy_to_host(), picture * gain)
        us[name] = timer.on_gpu(launch).us
    on_card = runtime.cupy().asarray(picture)
    return us | {
        "cupy": timer.on_gpu(lambda: on_card * gain).us,
        "copy": timer.on_gpu(timed_run.copying(picture.nbytes)).us,
        "numpy": timer.on_cpu(lambda: np.multiply(picture, gain, out=result)).us,
        "upload": timer.on_cpu(lambda: x.copy_to_device(picture)).us,
        "download": timer.on_cpu(lambda: y.copy_to_host(result)).us,
    }


def cudnn_plans(work: Workload) -> list[CudnnPlan]:
    """cuDNN's float32 plans in both layouts, fastest first."""
    found = []
    for layout in LAYOUTS:
        shape = replace(work.shape, layout=layout)
        plans = cudnn.Convolution(shape, np.dtype(np.float32)).plans
        found += [CudnnPlan(p.name, layout, p.workspace, p.us) for p in plans if p.us is not None]
    return sorted(found, key=lambda plan: plan.us)
