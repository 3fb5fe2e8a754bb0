"""The vendor's library: describe the convolution, ask cuDNN for plans, time them, keep the best.

Lesson 17. x (N, C, H, W), w (K, C/groups, R, S) -> y (N, K, P, Q), or all three channels last.
Either gradient is the same graph, with another of the three as its result.
"""

import contextlib
import functools
import importlib
import threading
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from convlab.errors import Unsupported
from convlab.gpu import runtime, timer
from convlab.gpu.runtime import Array
from convlab.kernels.method import Method, fits_32_bits
from convlab.shape import ConvShape

WORKSPACE_LIMIT = 2**30  # bytes of scratch memory that the "cudnn" method may take
# Winograd and FFT plans spread a NaN, and round more than a short sum explains. They are tried only
# where they can pay: from this many operations in all, and this many products in one sum.
TRANSFORM_FLOPS, TRANSFORM_DEPTH = 10**8, 128
_TYPES = {"float16": "HALF", "bfloat16": "BFLOAT16", "float32": "FLOAT", "float64": "DOUBLE"}
# Each operation's call in a graph, and its two inputs by that call's names. The result comes last.
_OPERATIONS = {
    "conv2d": ("conv_fprop", {"image": "x", "weight": "w"}, "y"),
    "conv2d_grad_input": ("conv_dgrad", {"loss": "y", "filter": "w"}, "x"),
    "conv2d_grad_weight": ("conv_wgrad", {"image": "x", "loss": "y"}, "w"),
}


@dataclass(frozen=True)
class Plan:
    """One of cuDNN's ways to run one shape."""

    name: str
    workspace: int  # bytes
    us: float | None  # None if it was never run, because its workspace is over the limit
    index: int = field(repr=False)


@functools.cache
def front_end() -> Any:
    return importlib.import_module("cudnn")


@functools.cache
def _handle_of(device: int, thread: int) -> Any:
    return front_end().create_handle()


def _handle() -> Any:
    """This thread's handle for the current card, on CuPy's current stream."""
    cuda = runtime.cupy().cuda
    handle = _handle_of(cuda.runtime.getDevice(), threading.get_ident())
    front_end().set_stream(handle=handle, stream=cuda.get_current_stream().ptr)
    return handle


def _unwanted(shape: ConvShape, dtype: np.dtype[Any], operation: str, tf32: bool) -> list[Any]:
    """cuDNN's notes on plans that compute with less precision than `dtype` promises, or whose
    atomics give a gradient other bits on each run."""
    note = front_end().numerical_note
    notes = [note.DOWN_CONVERT_INPUTS, note.REDUCED_PRECISION_REDUCTION]
    if operation != "conv2d":
        notes.append(note.NONDETERMINISTIC)
    if dtype == np.float32 and not tf32:
        notes.append(note.TENSOR_CORE)  # for float32 that means TF32, which keeps 10 bits of 23
    if dtype.itemsize == 2 or shape.flops < TRANSFORM_FLOPS or shape.depth < TRANSFORM_DEPTH:
        notes += [note.WINOGRAD, note.FFT]
    return notes


def _sizes(shape: ConvShape, operation: str) -> list[list[int]]:
    """Those of the two inputs and the result. cuDNN always lists them as N, C, H, W."""
    plain = replace(shape, layout="NCHW")
    _, inputs, result = _OPERATIONS[operation]
    return [list(getattr(plain, f"{name}_shape")) for name in (*inputs.values(), result)]


def _graph(shape: ConvShape, dtype: np.dtype[Any], operation: str, tf32: bool) -> Any:
    cudnn = front_end()
    stored = getattr(cudnn.data_type, _TYPES[dtype.name])
    summed = stored if dtype == np.float64 else cudnn.data_type.FLOAT
    graph = cudnn.pygraph(
        io_data_type=stored, intermediate_data_type=summed, compute_data_type=summed,
        handle=_handle(),
    )  # fmt: skip

    def strides(N: int, C: int, H: int, W: int) -> list[int]:  # the layout is in these
        return [C * H * W, *((1, W * C, C) if shape.layout == "NHWC" else (H * W, W, 1))]

    call, inputs, _ = _OPERATIONS[operation]
    *of_inputs, of_result = _sizes(shape, operation)
    tensors = {
        name: graph.tensor(dim=sizes, stride=strides(*sizes), uid=uid)
        for uid, name, sizes in zip((1, 2), inputs, of_inputs, strict=True)
    }
    before, after = zip(*shape.padding, strict=True)
    result = getattr(graph, call)(
        **tensors, pre_padding=list(before), post_padding=list(after), stride=list(shape.stride),
        dilation=list(shape.dilation),
    )  # fmt: skip
    result.set_output(True).set_dim(of_result).set_stride(strides(*of_result)).set_uid(3)
    graph.validate()
    graph.build_operation_graph()
    graph.create_execution_plans([cudnn.heur_mode.A, cudnn.heur_mode.FALLBACK])
    graph.deselect_numeric_notes(_unwanted(shape, dtype, operation, tf32))
    return graph


_built_ahead: dict[tuple[Any, ...], Any] = {}


def build_ahead(shape: ConvShape, dtype: np.dtype[Any], operation: str, tf32: bool) -> None:
    """Compile the plans of a `Convolution` that is yet to be made, but time none of them."""
    graph = _built_ahead[shape, dtype, operation, tf32] = _graph(shape, dtype, operation, tf32)
    for index in range(graph.get_execution_plan_count()):
        with contextlib.suppress(front_end().cudnnGraphNotSupportedError, RuntimeError):
            graph.build_plan_at_index(index)


class Convolution:
    """cuDNN set up for one shape and type. `plans` lists what it offers, fastest first."""

    def __init__(
        self, shape: ConvShape, dtype: np.dtype[Any], workspace_limit: int = WORKSPACE_LIMIT,
        operation: str = "conv2d", tf32: bool = False,
    ) -> None:  # fmt: skip
        self._operation, self._tf32 = operation, tf32
        self._padding: list[tuple[int, int]] | None = None
        self.plans = self._search(shape, dtype, workspace_limit)
        if not self._can_run() and shape.padding != ((0, 0), (0, 0)):
            # Few plans take uneven or very wide padding. They all take an image padded already.
            sides = dict(zip("NCHW", ((0, 0), (0, 0), *shape.padding), strict=True))
            H, W = shape.H + sum(sides["H"]), shape.W + sum(sides["W"])
            padded = replace(shape, H=H, W=W, padding=((0, 0), (0, 0)))
            self.plans = self._search(padded, dtype, workspace_limit)
            self._padding = [sides[axis] for axis in shape.layout]
        if not self._can_run():
            raise Unsupported(
                f"method 'cudnn' has no {dtype} plan for this shape within {workspace_limit:,} "
                "bytes of workspace; method 'auto' can do this"
            )
        self._graph.build_plan_at_index(self.plans[0].index)

    def _can_run(self) -> bool:
        return any(plan.us is not None for plan in self.plans)

    def _search(self, shape: ConvShape, dtype: np.dtype[Any], limit: int) -> list[Plan]:
        cupy = runtime.cupy()
        refused = (front_end().cudnnGraphNotSupportedError, RuntimeError)
        request = shape, dtype, self._operation, self._tf32
        try:
            self._graph = graph = _built_ahead.pop(request, None) or _graph(*request)
        except front_end().cudnnGraphNotSupportedError:
            return []
        random = cupy.random.default_rng(0).standard_normal
        *of_inputs, of_result = _sizes(shape, self._operation)
        x, w = (random(tuple(sizes), "float32").astype(dtype, copy=False) for sizes in of_inputs)
        y = cupy.empty(of_result, dtype)

        def timed(plan: Plan, runs: int) -> Plan:
            graph.build_plan_at_index(plan.index)
            call = functools.partial(self._execute, plan, x, w, y)
            # Some plans launch a kernel for each group. Hiding all that would make a search slow.
            return replace(plan, us=timer.on_gpu(call, runs, longest_wait_us=1000 * runs).us)

        plans, too_large = [], []
        for index in range(graph.get_execution_plan_count()):
            try:
                graph.build_plan_at_index(index)
                workspace = graph.get_workspace_size_plan_at_index(index)
                plan = Plan(graph.get_plan_name_at_index(index), workspace, None, index)
                if workspace > limit:
                    too_large.append(plan)
                else:
                    plans.append(timed(plan, runs=1))
            except (*refused, cupy.cuda.memory.OutOfMemoryError):
                continue  # ruled out by its notes, or cuDNN cannot build it after all
        # One run each finds the front runners; only they are worth more runs.
        close = 1.2 * min((plan.us or 0 for plan in plans), default=0)
        plans = [timed(plan, runs=5) if (plan.us or 0) <= close else plan for plan in plans]
        return sorted(plans, key=lambda plan: plan.us or 0) + too_large

    def _execute(self, plan: Plan, x: Array, w: Array, y: Array) -> None:
        """Run `plan`, which must be the one built last: building a plan also selects it."""
        # CuPy's pool hands the same block back on every call, and keeps streams apart.
        workspace = runtime.cupy().cuda.alloc(plan.workspace)
        pointers = {1: x.data.ptr, 2: w.data.ptr, 3: y.data.ptr}
        self._graph.execute(pointers, workspace.ptr, handle=_handle())

    def __call__(self, x: Array, w: Array, y: Array) -> None:
        """Fill `y` with the fastest plan. The arrays are as `Method.run` takes them."""
        cupy = runtime.cupy()
        if self._padding and self._operation == "conv2d_grad_input":  # the padded one is the result
            padded = cupy.pad(y, self._padding).copy()
            self._execute(self.plans[0], x, w, padded)
            sides = zip(self._padding, y.shape, strict=True)
            y[...] = padded[tuple(slice(before, before + size) for (before, _), size in sides)]
            return
        if self._padding:
            x = cupy.ascontiguousarray(cupy.pad(x, self._padding))
        self._execute(self.plans[0], x, w, y)


@functools.lru_cache(maxsize=256)
def prepared(
    shape: ConvShape, dtype: np.dtype[Any], device: int, operation: str = "conv2d",
    tf32: bool = False,
) -> Convolution:  # fmt: skip
    return Convolution(shape, dtype, operation=operation, tf32=tf32)


def run(
    x: Array, w: Array, y: Array, shape: ConvShape, operation: str = "conv2d", tf32: bool = False
) -> None:
    prepared(shape, x.dtype, x.device.id, operation, tf32)(x, w, y)


def allowing_tf32(method: Method) -> Method:
    """One of `METHODS`, with its TF32 plans among those that it tries."""
    return replace(method, run=functools.partial(run, operation=method.operation, tf32=True))


METHOD = Method(
    "cudnn", "NVIDIA's library, with its plans timed", "cudnn", run, grouped=True,
    layouts=("NCHW", "NHWC"), dtypes=tuple(_TYPES), within_limits=fits_32_bits,
)  # fmt: skip
METHODS = tuple(
    replace(METHOD, operation=name, run=functools.partial(run, operation=name))
    for name in _OPERATIONS
)
