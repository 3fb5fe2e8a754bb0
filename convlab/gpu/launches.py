"""Launching a compiled job through CUDA's driver.

CuPy's own launch packs the arguments anew on each call, and cannot let a kernel start before the
one in front of it has ended.
"""

import ctypes
import functools
import importlib
import itertools
import threading
from collections.abc import Callable
from typing import Any

from convlab.gpu import compiler, runtime, simulated_job, tensor_maps
from convlab.gpu.job import Job, Launch
from convlab.gpu.runtime import Array


@functools.cache
def _api() -> Any:
    return importlib.import_module("cuda.bindings.driver")


def _config(launch: Launch, starts_early: bool) -> Any:
    config = _api().CUlaunchConfig()
    config.gridDimX, config.gridDimY, config.gridDimZ = (*launch.grid, 1, 1)[:3]
    config.blockDimX, config.blockDimY, config.blockDimZ = launch.threads, 1, 1
    config.sharedMemBytes = launch.shared_bytes
    if starts_early:  # programmatic dependent launch: the kernel must run griddepcontrol.wait
        early, ids = _api().CUlaunchAttribute(), _api().CUlaunchAttributeID
        early.id = ids.CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION
        early.value.programmaticStreamSerializationAllowed = 1
        config.attrs, config.numAttrs = [early], 1
    return config


class LoadedJob:
    """A job on CuPy's current card. Call it with a CuPy array, or None, for each argument."""

    def __init__(self, job: Job) -> None:
        api, self._cuda = _api(), runtime.cupy().cuda
        capability = runtime.describe(runtime.current_device()).compute_capability
        self._module = self._cuda.Module()
        self._module.load(compiler.to_cubin(job.text, capability))
        self._context = api.cuCtxGetCurrent()[1]

        # The driver takes pointers to the arguments. These point into one table of addresses,
        # so a call only has to fill that in.
        names = [*job.arguments, *job.workspace]
        self._table = (ctypes.c_uint64 * len(names))()
        self._lock = threading.Lock()
        slots = {name: ctypes.addressof(self._table) + 8 * i for i, name in enumerate(names)}
        # A tensor map is passed whole, and holds its buffer's address.
        self._maps = [
            (each, names.index(each.buffer), ctypes.create_string_buffer(128))
            for each in job.maps.values()
        ]
        slots |= {n: ctypes.addressof(m[2]) for n, m in zip(job.maps, self._maps, strict=True)}
        most_shared = api.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
        self._steps, self._stream = [], 0
        for number, launch in enumerate(job.launches):
            function = api.CUfunction(self._module.get_function(launch.kernel).ptr)
            api.cuFuncSetAttribute(function, most_shared, launch.shared_bytes)  # or launching fails
            config = _config(launch, number > 0 and job.card.compute_capability >= 90)
            pointers = (ctypes.c_void_p * len(launch.buffers))(*(slots[b] for b in launch.buffers))
            self._steps.append((config, function, ctypes.addressof(pointers), pointers))

        sizes = (size + -size % 256 for size in job.workspace.values())
        *self._offsets, self._workspace_bytes = itertools.accumulate(sizes, initial=0)

    def __call__(self, *arguments: Array) -> None:
        """Queue the kernels on CuPy's current stream."""
        addresses = [0 if array is None else array.data.ptr for array in arguments]
        if self._workspace_bytes:
            # CuPy's pool hands freed memory only to later work on the same stream.
            workspace = self._cuda.alloc(self._workspace_bytes)
            addresses += map(workspace.ptr.__add__, self._offsets)
        api, stream = _api(), self._cuda.get_current_stream().ptr
        api.cuCtxSetCurrent(self._context)  # a new thread has none
        with self._lock:
            self._table[:] = addresses
            for description, buffer, slot in self._maps:
                slot.raw = tensor_maps.encoded(description, addresses[buffer])
            if stream != self._stream:
                self._stream = stream
                for config, *_ in self._steps:
                    config.hStream = stream
            for config, function, pointers, _kept_alive in self._steps:
                if status := api.cuLaunchKernelEx(config, function, pointers, 0)[0]:
                    raise RuntimeError(f"the GPU refused a launch: {status.name}")


def load(job_for: Callable[..., Job], *arguments: Any) -> Callable[..., None]:
    """Plan `job_for(*arguments, card)` and load it, once: on CuPy's current card, if any."""
    if runtime.has_gpu():
        return _load(job_for, arguments, runtime.current_device())
    return functools.partial(simulated_job.run, job_for(*arguments, simulated_job.CARD))


@functools.lru_cache(maxsize=4096)
def _load(job_for: Callable[..., Job], arguments: tuple[Any, ...], device: int) -> LoadedJob:
    return LoadedJob(job_for(*arguments, runtime.describe(device)))
