"""One process drives many devices: set up once, run many times."""

import contextlib
import functools
import itertools
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from convlab import floats
from convlab.distributed.model import STAGES, Span
from convlab.distributed.plan import Shard, split
from convlab.distributed.streams import GpuWorker
from convlab.gpu import arrays, runtime
from convlab.gpu.runtime import Array
from convlab.ops import choice, conv
from convlab.shape import PaddingLike, PairLike, ceil_div, whole_number
from convlab.simulator import host

# Of a chunk's input and output together. Smaller ones copy faster than Python can queue them;
# larger ones only take more memory.
SMALL_CHUNK_BYTES, LARGE_CHUNK_BYTES = 6 << 20, 32 << 20
ENOUGH_CHUNKS = 16  # filling and emptying the pipeline then adds an eighth at most


class Pipeline:
    """`conv2d` for host arrays, split over workers: `y = Pipeline(x, w, workers=4)(x)`.

    Of `x` it takes only the shape and the type; it keeps a copy of `w` and `bias`. `workers` is a
    count, dealt out over the visible GPUs, or a list of their numbers; by default each GPU is one.
    Each worker takes its shard in `chunks` pieces. Other arguments are `conv2d`'s and `split`'s.
    """

    def __init__(
        self,
        x: Any,
        w: Any,
        bias: Any = None,
        *,
        workers: int | Sequence[int] | None = None,
        chunks: int | None = None,
        by: str = "auto",
        stride: PairLike = 1,
        padding: PaddingLike = 0,
        dilation: PairLike = 1,
        groups: int = 1,
        layout: str = "NCHW",
        flip: bool = False,
        method: str = "auto",
        device: str = "auto",
    ) -> None:
        x, w = on_host("x", x), arrays.to_host(arrays.as_array("w", w))
        bias = None if bias is None else arrays.to_host(arrays.as_array("bias", bias))
        self.shape, self.dtype = conv.shape_and_type(
            {"x": x, "w": w} | ({} if bias is None else {"bias": bias}),
            stride=stride, padding=padding, dilation=dilation, groups=groups, layout=layout,
        )  # fmt: skip
        place = choice.place_for(method, device)
        choice.choose("conv2d", method, place, self.shape, self.dtype)  # to refuse at once
        if chunks is not None:
            whole_number("chunks", chunks, 1)
        w = (w[:, :, ::-1, ::-1] if flip else w).astype(self.dtype, order="C")
        bias = None if bias is None else bias.astype(self.dtype)

        self.devices = _devices(workers, place)
        self.shards = split(self.shape, len(self.devices), by)
        make: Any = GpuWorker if place == "gpu" else _HostWorker
        convolve = functools.partial(conv.conv2d, method=method, device=device)
        self._workers = {
            number: make(
                None if place == "cpu" else self.devices[number],
                shard.split(chunks or _chunks_for(sum(shard.sizes) * w.itemsize)),
                w, bias, convolve,
            )
            for number, shard in enumerate(self.shards)
            if not shard.is_empty
        }  # fmt: skip
        self._began: float | None = None

    def __call__(self, x: Any, out: Any = None) -> Array:
        """The result, in `out` if that is given. Arrays from `pinned` save a copy on the host."""
        x = on_host("x", x)
        if x.shape != self.shape.x_shape:
            raise ValueError(f"x has shape {x.shape}, but this was set up for {self.shape.x_shape}")
        if floats.widest(arrays.float_type("x", x.dtype), self.dtype) != self.dtype:
            raise TypeError(f"x holds {x.dtype}, but this was set up for {self.dtype}")
        y = np.empty(self.shape.y_shape, self.dtype) if out is None else on_host("out", out)
        arrays.checked_out(y if out is None else out, x, self.shape.y_shape, self.dtype)
        if np.may_share_memory(x, y):
            x = x.copy()  # an early chunk's result must not land on a later one's input

        self._began, began = None, time.perf_counter()
        try:
            # A chunk for each worker in turn, so that all of them start early.
            for _ in itertools.zip_longest(*(w.steps(x, y) for w in self._workers.values())):
                pass
        finally:
            for worker in self._workers.values():
                worker.finish()
        self._began = began
        return y

    def timeline(self) -> list[Span]:
        """When each chunk of the last run was uploaded, computed and downloaded."""
        if self._began is None:
            raise ValueError("there is no timeline yet: run the pipeline first")
        return [
            Span(number, i // 3, STAGES[i % 3], start - self._began, stop - self._began)
            for number, worker in self._workers.items()
            for i, (start, stop) in enumerate(worker.times())
        ]


class _HostWorker:
    """The same three stages, one after another: on a simulated device, or with None on the CPU."""

    def __init__(
        self,
        device: int | None,
        chunks: list[Shard],
        w: Array,
        bias: Array,
        convolve: Callable[..., Array],
    ) -> None:
        self._device = None if device is None else host.Device(device)
        self._chunks, self._dtype = chunks, w.dtype
        self._convolve = functools.partial(convolve, w=w, bias=bias)

    def steps(self, x: Array, y: Array) -> Iterator[None]:
        self._times: list[tuple[float, float]] = []
        for chunk in self._chunks:
            with self._device or contextlib.nullcontext():
                began = time.perf_counter()
                part: Array = np.ascontiguousarray(chunk.of_x(x), self._dtype)
                part = host.to_device(part) if self._device else part
                uploaded = time.perf_counter()
                part = self._convolve(part, **chunk.options)
                computed = time.perf_counter()
                chunk.of_y(y)[...] = arrays.as_array("y", part)
            self._times += itertools.pairwise((began, uploaded, computed, time.perf_counter()))
            yield

    def finish(self) -> None:
        """Nothing is ever left in a queue."""

    def times(self) -> list[tuple[float, float]]:
        return self._times


def on_host(name: str, value: Any) -> Array:
    array = arrays.as_array(name, value)
    if runtime.is_cupy(array) or arrays.is_simulated(value):
        raise TypeError(f"{name} must be on the host; conv2d takes arrays that are on a device")
    return array


def visible_gpus() -> int:
    return runtime.cupy().cuda.runtime.getDeviceCount() if runtime.has_gpu() else 0


def _devices(workers: int | Sequence[int] | None, place: str) -> list[int]:
    """Each worker's device. Without a GPU there are as many devices as are asked for."""
    gpus = visible_gpus() if place == "gpu" else 0
    if not isinstance(workers, Sequence) or isinstance(workers, str):
        count = whole_number("workers", gpus or len(host.gpus) if workers is None else workers, 1)
        return [number % (gpus or count) for number in range(count)]
    devices = [whole_number("each of workers", number, 0) for number in workers]
    if not devices:
        raise ValueError("workers must name at least one GPU")
    if gpus and max(devices) >= gpus:
        raise ValueError(f"workers names GPU {max(devices)}, but the last one here is {gpus - 1}")
    return devices


def _chunks_for(size: int) -> int:
    return max(ceil_div(size, LARGE_CHUNK_BYTES), min(size // SMALL_CHUNK_BYTES, ENOUGH_CHUNKS))
