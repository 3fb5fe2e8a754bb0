"""A reader's function on a layer with no GPU: checked on a small shape, and then estimated."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from convlab.bench import timed_run
from convlab.bench.results import Result
from convlab.bench.workloads import Workload
from convlab.errors import Unsupported
from convlab.gpu import interception, runtime
from convlab.shape import ConvShape
from convlab.time_model import Estimate, estimate

MOST_LAUNCHES = 64


def _small(shape: ConvShape) -> ConvShape:
    """The same kind of layer. A size keeps its remainder by 8, which a kernel may rely on."""

    def cut(size: int, least: int) -> int:
        return min(size, least + (size - least) % 8)

    groups = cut(shape.groups, 8)
    C, K = (cut(size // shape.groups, n) * groups for size, n in ((shape.C, 16), (shape.K, 32)))
    H = cut(shape.H, 9 + (shape.R - 1) * shape.dilation[0])
    W = cut(shape.W, 9 + (shape.S - 1) * shape.dilation[1])
    return replace(shape, N=min(shape.N, 2), C=C, H=H, W=W, K=K, groups=groups)


def each_launch(call: Callable[[], object], card: str) -> tuple[Estimate, ...]:
    """An estimate for each kernel that `call` launches. None of them is run in full."""
    found: list[Estimate] = []

    def instead(launch: interception.Launch) -> None:
        if len(found) == MOST_LAUNCHES:
            raise Unsupported(f"it launches more than {MOST_LAUNCHES} kernels")
        found.append(launch.through(estimate(launch.kernel, card)))

    with runtime.simulated(), interception.intercepted(instead):
        call()
    if not found:
        raise Unsupported("it launches no kernel")
    return tuple(found)


def launches_of(
    run: timed_run.Launcher, shape: ConvShape, precision: str, card: str
) -> tuple[Estimate, ...]:
    """`each_launch` for a convolution of this shape."""
    values = np.random.default_rng(0).standard_normal(10_007).astype(timed_run.dtype_of(precision))
    x, w = np.resize(values, shape.x_shape), np.resize(values, shape.w_shape)
    y = np.zeros(shape.y_shape, x.dtype)
    found = each_launch(lambda: run(x, w, y, shape), card)
    if y.any():
        raise Unsupported("it computes a part of y outside its kernels")
    return found


def launcher(
    work: Workload, name: str, precision: str, run: timed_run.Launcher, layout: str = "NCHW",
    small: ConvShape | None = None,
) -> Result:  # fmt: skip
    """`timed_run.launcher` with no GPU. The result is checked on the layer `small`."""
    small = small or _small(work.shape)
    with runtime.simulated():
        error, _ = timed_run.checked(run, small, precision, layout)
    labels = timed_run.labels_for(work, name, precision, layout)
    labels |= {"kind": "estimate", "idea": "your own kernel", "error": error}
    estimates = launches_of(run, work.shape, precision, "H100")
    us = sum(each.us for each in estimates)
    return Result(device="H100", us=us, spread_us=0, runs=0, estimates=estimates, **labels)
