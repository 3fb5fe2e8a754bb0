"""The honest timer: how long the work takes, apart from compiling it and asking for it."""

import functools
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from convlab.gpu import runtime

_WAIT = """
extern "C" __global__ void wait(long long cycles) {
    long long start = clock64();
    while (clock64() - start < cycles) {}
}
"""
_CYCLES_PER_US = 2000  # roughly; a wait that turns out too short is made longer
_FEWEST_RUNS = 3


@dataclass(frozen=True)
class Timing:
    """The median of several runs, in microseconds."""

    us: float
    spread_us: float  # from the first quartile to the third
    runs: int
    launch_us: float | None = None  # the host's time to queue GPU work; `us` leaves it out


def _summary(times: list[float], launch_us: float | None = None) -> Timing:
    low, median, high = statistics.quantiles(times, method="inclusive") if times[1:] else times * 3
    return Timing(median, high - low, len(times), launch_us)


def _enough(times: list[float], runs: int, seconds: float) -> bool:
    return len(times) >= runs or (len(times) >= _FEWEST_RUNS and sum(times) > seconds * 1e6)


def _wall_us(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return (time.perf_counter() - start) * 1e6


def on_cpu(call: Callable[[], object], runs: int = 25, seconds: float = 0.5) -> Timing:
    """Wall time after a warm-up. A slow call stops after `seconds`, but gets three runs."""
    call()
    times: list[float] = []
    while not _enough(times, runs, seconds):
        times.append(_wall_us(call))
    return _summary(times)


@functools.cache
def _wait_kernel() -> Any:
    return runtime.cupy().RawKernel(_WAIT, "wait")


def keep_busy(us: int) -> None:
    """Make CuPy's current stream spin for about that long."""
    _wait_kernel()((1,), (1,), (runtime.cupy().int64(us * _CYCLES_PER_US),))


def on_gpu(
    call: Callable[[], object],
    runs: int = 25,
    seconds: float = 0.1,
    before: Callable[[], object] = lambda: None,
    longest_wait_us: int = 20_000,
) -> Timing:
    """Device time of all that `call` queues on CuPy's current stream, from a cold L2 cache.

    The card is kept waiting until the whole call stands in its queue, so the events never see
    the host. That cannot work for a call that itself waits for the card, or that takes longer than
    `longest_wait_us` to queue: its time then includes the host's, and its `launch_us` is None.
    `before` runs ahead of each call, and is not timed.
    """
    cupy = runtime.cupy()
    start, stop = cupy.cuda.Event(), cupy.cuda.Event()
    eviction = cupy.empty(2 * runtime.describe(runtime.current_device()).l2_bytes, "uint8")
    before()
    call()
    times: list[float] = []
    launches: list[float] = []
    wait_us = 150
    while not _enough(times, runs, seconds):
        before()
        eviction.data.memset_async(0, eviction.nbytes)
        keep_busy(wait_us)
        start.record()
        launch_us = _wall_us(call)
        stop.record()
        hidden = not start.done
        stop.synchronize()
        if hidden:
            launches.append(launch_us)
        elif wait_us < longest_wait_us:
            wait_us = min(2 * max(wait_us, int(launch_us)), longest_wait_us)
            continue
        times.append(cupy.cuda.get_elapsed_time(start, stop) * 1e3)
    return _summary(times, statistics.median(launches) if launches else None)
