"""Both gradients of a layer, beside cuDNN's and PyTorch's: checked first, and then timed."""

import contextlib
import functools
import importlib
import itertools
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from convlab import reference
from convlab.bench import timed_run
from convlab.bench.crew import Step
from convlab.bench.results import Result
from convlab.bench.timed_run import Problem
from convlab.bench.workloads import Workload
from convlab.gpu import arrays, runtime
from convlab.gpu.runtime import Array
from convlab.ops import gradients
from convlab.ops.conv import methods as available
from convlab.ops.gradients import INPUT, WEIGHT
from convlab.shape import LAYOUTS, ConvShape


def _problem(operation: str, shape: ConvShape, precision: str, on_gpu: bool) -> Problem:
    """Its `x` and `w` are the gradient's two inputs: dy and w, or x and dy."""
    random = (runtime.cupy() if on_gpu else np).random.default_rng(0).standard_normal
    *inputs, sizes = {
        INPUT: (shape.y_shape, shape.w_shape, shape.x_shape),
        WEIGHT: (shape.x_shape, shape.y_shape, shape.w_shape),
    }[operation]
    dtype = timed_run.dtype_of(precision)
    first, second = (random(size, np.float32).astype(dtype) for size in inputs)
    oracle, options = getattr(reference, operation), timed_run.options_of(shape)
    allowed = reference.gradient_tolerance(
        dtype, oracle, first, second, sizes, tf32=precision == "tf32", **options
    )
    return Problem(first, second, oracle(first, second, sizes, **options), allowed)


def _on_convlab(
    operation: str, shape: ConvShape, first: Array, second: Array, method: str, precision: str
) -> Callable[[], Array]:
    call, layout = getattr(gradients, operation), shape.layout
    options = timed_run.options_of(shape) | {"layout": layout, "method": method}
    options["tf32"] = precision == "tf32"
    first = arrays.in_layout(first, layout)
    if operation == INPUT:
        return lambda: arrays.channels_first(call(first, second, shape.x_shape, **options), layout)
    return functools.partial(
        call, first, arrays.in_layout(second, layout), shape.w_shape, **options
    )


def _on_pytorch(operation: str, shape: ConvShape, first: Array, second: Array) -> Callable[[], Any]:
    timed_run.start_pytorch(runtime.is_cupy(first))
    torch = importlib.import_module("torch")
    a, b = timed_run.to_pytorch(first), timed_run.to_pytorch(second)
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
    case = timed_run.kept(_problem, operation, work.shape, precision, on_gpu)
    shape = replace(work.shape, layout=layout)
    first, second, _ = case.inputs(layout, on_gpu)
    first = arrays.channels_first(first, layout)
    labels = timed_run.labels_for(work, method, precision, layout)
    settings: Any = contextlib.nullcontext()
    if method == "pytorch":
        call = _on_pytorch(operation, shape, first, second)
        settings, labels = timed_run.pytorch_settings(precision), labels | timed_run.PYTORCH
    else:
        call = _on_convlab(operation, shape, first, second, method, precision)
    most = None if method == "auto" else timed_run.PEERS_ERROR[precision]
    with settings:
        error = case.error_of(arrays.as_array("the gradient", call()), most=most)
        return timed_run.timed(call, on_gpu, error=error, **labels)


def steps(
    results: dict[str, list[Result]], work: Workload, precision: str, with_pytorch: bool
) -> Iterator[Step]:
    """Steps that add to `results`: "auto", and each peer in both layouts."""

    def keep(operation: str, result: Result) -> None:
        results.setdefault(operation, []).append(result)

    peers = ["cudnn"] * ("cudnn" in available()) + ["pytorch"] * with_pytorch
    ways = [("auto", layout) for layout in timed_run.layouts_for(precision)]
    ways += itertools.product(peers, LAYOUTS)
    for operation, (method, layout) in itertools.product((INPUT, WEIGHT), ways):
        yield Step(
            f"{operation} by {method} on {work.name} in {precision}, {layout}",
            f"gradients of {work.name} in {precision}",
            functools.partial(measure, operation, work, method, precision, layout),
            functools.partial(keep, operation),
            timed_run.rehearsal(method, work.shape, precision, layout, operation),
        )
