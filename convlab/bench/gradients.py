"""Both gradients of a layer, beside cuDNN's and PyTorch's: checked first, and then timed."""

import contextlib
import functools
import importlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from convlab import reference
from convlab.bench import timed_run
from convlab.bench.results import Result
from convlab.bench.timed_run import Problem
from convlab.bench.workloads import Workload
from convlab.gpu import arrays, runtime
from convlab.gpu.runtime import Array
from convlab.ops import gradients
from convlab.ops.conv import methods as available
from convlab.ops.gradients import INPUT, WEIGHT
from convlab.shape import LAYOUTS, ConvShape

# The libraries' fastest plans can round more than a plain sum does. To refuse those plans would
# flatter convlab, so a peer is held only to this relative error over its whole result.
_PEERS_ERROR = {"float32": 1e-3, "float16": 1e-2}


@functools.lru_cache(maxsize=1)
def _problem(operation: str, shape: ConvShape, precision: str, on_gpu: bool) -> Problem:
    """Its `x` and `w` are the gradient's two inputs: dy and w, or x and dy."""
    random = (runtime.cupy() if on_gpu else np).random.default_rng(0).standard_normal
    *inputs, sizes = {
        INPUT: (shape.y_shape, shape.w_shape, shape.x_shape),
        WEIGHT: (shape.x_shape, shape.y_shape, shape.w_shape),
    }[operation]
    first, second = (random(size, np.float32).astype(precision) for size in inputs)
    oracle, options = getattr(reference, operation), timed_run.options_of(shape)
    allowed = reference.gradient_tolerance(first.dtype, oracle, first, second, sizes, **options)
    return Problem(first, second, oracle(first, second, sizes, **options), allowed)


def _on_convlab(
    operation: str, shape: ConvShape, first: Array, second: Array, method: str
) -> Callable[[], Array]:
    call, layout = getattr(gradients, operation), shape.layout
    options = timed_run.options_of(shape) | {"layout": layout, "method": method}
    first = arrays.in_layout(first, layout)
    if operation == INPUT:
        return lambda: arrays.channels_first(call(first, second, shape.x_shape, **options), layout)
    return functools.partial(
        call, first, arrays.in_layout(second, layout), shape.w_shape, **options
    )


def _on_pytorch(operation: str, shape: ConvShape, first: Array, second: Array) -> Callable[[], Any]:
    torch = importlib.import_module("torch")
    a, b = torch.from_dlpack(first), torch.from_dlpack(second)
    plain = replace(shape, layout="NCHW")
    memory = torch.channels_last if shape.layout == "NHWC" else torch.contiguous_format
    sizes = plain.x_shape if operation == INPUT else plain.w_shape
    other = torch.empty(sizes, dtype=a.dtype, device=a.device, memory_format=memory)
    tensors = (a, other, b) if operation == INPUT else (b, a, other)  # dy, x and w
    options = shape.stride, shape.top_left, shape.dilation, False, (0, 0), shape.groups
    wanted = operation == INPUT, operation == WEIGHT, False
    backward = functools.partial(torch.ops.aten.convolution_backward, *tensors, None, *options)
    return lambda: backward(wanted)[wanted.index(True)]


def measure(operation: str, work: Workload, method: str, precision: str, layout: str) -> Result:
    on_gpu = runtime.has_gpu()
    case, shape = (
        _problem(operation, work.shape, precision, on_gpu),
        replace(work.shape, layout=layout),
    )
    first, second, _ = case.inputs(layout, on_gpu)
    first = arrays.channels_first(first, layout)
    labels = timed_run.labels_for(work, method, precision, layout)
    if method == "auto":
        call = _on_convlab(operation, shape, first, second, method)
        return timed_run.timed(call, on_gpu, error=case.error_of(call()), **labels)
    settings: Any = contextlib.nullcontext()
    if method == "pytorch":
        call, settings = _on_pytorch(operation, shape, first, second), timed_run.pytorch_settings()
        labels |= timed_run.PYTORCH
    else:
        call = _on_convlab(operation, shape, first, second, method)
    with settings:
        found = runtime.array_module(first).from_dlpack(call())
        error = timed_run.relative_error(found, case.expected, _PEERS_ERROR[precision])
        return timed_run.timed(call, on_gpu, error=error, **labels)


def steps(
    results: dict[str, list[Result]], layers: Sequence[Workload], precisions: Sequence[str],
    with_pytorch: bool,
) -> Iterator[tuple[str, Callable[[], None]]]:  # fmt: skip
    """Labelled steps that add to `results`: "auto", and each peer in both layouts."""

    def step(operation: str, *arguments: Any) -> None:
        result = measure(operation, *arguments)
        results.setdefault(operation, []).append(result)

    peers = ["cudnn"] * ("cudnn" in available()) + ["pytorch"] * with_pytorch
    types = ("float32", "float16") if runtime.has_gpu() else ("float32",)
    for work in layers:
        for precision in (each for each in types if each in precisions):
            ways = [("auto", timed_run.layout_for(precision))]
            ways += [(peer, layout) for peer in peers for layout in LAYOUTS]
            for operation in (INPUT, WEIGHT):
                for method, layout in ways:
                    label = f"{operation} by {method} on {work.name} in {precision}, {layout}"
                    yield label, functools.partial(step, operation, work, method, precision, layout)
