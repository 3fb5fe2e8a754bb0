"""One method on one layer: random data, a check against the reference, and only then the timer."""

import importlib
import itertools
import math
import sys
import timeit
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cache, lru_cache, partial
from typing import Any

import numpy as np

from convlab import floats, reference
from convlab.bench.machine import device_name
from convlab.bench.results import Result
from convlab.bench.workloads import Workload
from convlab.errors import Unsupported
from convlab.gpu import arrays, runtime, timer
from convlab.gpu.runtime import Array
from convlab.kernels import cudnn, registry
from convlab.kernels.method import Method
from convlab.ops.conv import conv2d
from convlab.shape import LAYOUTS, ConvShape, ceil_div

CPU_IMAGES = 4  # a CPU method runs on at most this many of a named layer's images
_CPU_SECONDS = 0.25  # and on a smaller piece still, if one run would take longer than this
_SMALLEST_FLOPS = 20_000
_SETTLING_SECONDS = 0.6
# The libraries' fastest plans can round more than a plain sum does, and to refuse those would
# flatter convlab. So a peer's gradient or TF32 result is held only to this relative error in all.
PEERS_ERROR = {"float32": 1e-3, "tf32": 1e-2, "float16": 1e-2, "bfloat16": 8e-2}
PYTORCH = {"kind": "peer", "idea": "PyTorch"}  # its labels in a result

Launcher = Callable[[Array, Array, Array, ConvShape], object]


def options_of(shape: ConvShape) -> dict[str, Any]:
    return {key: getattr(shape, key) for key in ("stride", "padding", "dilation", "groups")}


def layout_for(precision: str) -> str:
    """The layout that convlab is timed in."""
    return "NHWC" if precision in (*floats.HALVES, "tf32") else "NCHW"


def layouts_for(precision: str) -> tuple[str, ...]:
    """Those that "auto" is timed in. TF32 is for float32 arrays, whose own layout is NCHW."""
    return LAYOUTS if precision == "tf32" else (layout_for(precision),)


def dtype_of(precision: str) -> np.dtype[Any]:
    """The type of the arrays."""
    return floats.named("float32" if precision in ("tf32", "binary") else precision)


def to_pytorch(array: Array) -> Any:
    """A tensor on the same memory."""
    torch = importlib.import_module("torch")
    if array.dtype.name == "bfloat16":  # which NumPy cannot hand over
        return torch.from_dlpack(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_dlpack(array)


@dataclass(frozen=True)
class Problem:
    """Random NCHW inputs and their right answer, on the GPU if there is one."""

    x: Array
    w: Array
    expected: Array
    allowed: Array

    def inputs(self, layout: str, on_gpu: bool = True) -> tuple[Array, Array, Array]:
        """x, w and a y full of NaN, stored in `layout`. w keeps its (K, C, R, S) axes."""
        x, w, y = (arrays.in_layout(a, layout) for a in (self.x, self.w, self.expected))
        x, w, y = x.copy(), w.copy(), np.full_like(y, np.nan, x.dtype, order="C")
        if not on_gpu:
            x, w, y = map(arrays.to_host, (x, w, y))
        return x, arrays.channels_first(w, layout), y

    def error_of(self, y: Array, layout: str = "NCHW", most: float | None = None) -> float:
        """The relative error of `y`. It raises AssertionError if that is over `most` or, with no
        such limit, if rounding does not explain each value."""
        y = arrays.channels_first(arrays.to_memory_of(self.expected, y), layout).astype(np.float64)
        if most is None:
            reference.assert_within(y, self.expected, self.allowed)
        return relative_error(y, self.expected, most or math.inf)


def relative_error(found: Array, expected: Array, most: float = math.inf) -> float:
    """|found - expected| / |expected|; an AssertionError if that is over `most`, or NaN."""
    squares = float((expected.astype(np.float64) ** 2).sum())
    error = (float(((found - expected) ** 2).sum()) / (squares or 1)) ** 0.5
    if not error <= most:
        raise AssertionError(f"the outputs are wrong, by a relative error of {error:.1e}")
    return error


def _problem(shape: ConvShape, precision: str, on_gpu: bool) -> Problem:
    random = (runtime.cupy() if on_gpu else np).random.default_rng(0).standard_normal
    x, w = random(shape.x_shape, np.float32), random(shape.w_shape, np.float32)
    options = options_of(shape)
    if precision == "binary":
        return Problem(x, w, reference.binary_conv2d(x, w, **options), 0)
    x, w = x.astype(dtype_of(precision)), w.astype(dtype_of(precision))
    allowed = reference.tolerance(x.dtype, x, w, tf32=precision == "tf32", **options)
    return Problem(x, w, reference.conv2d(x, w, **options), allowed)


@lru_cache(maxsize=2)
def kept(make: Callable[..., Problem], *arguments: Any) -> Problem:
    """`make(*arguments)`, which the next methods on the same layer can use again."""
    return make(*arguments)


def problem(shape: ConvShape, precision: str) -> Problem:
    return kept(_problem, shape, precision, runtime.has_gpu())


def free_memory() -> None:
    """Hand the card's memory back, for the next process."""
    kept.cache_clear()
    runtime.cupy().get_default_memory_pool().free_all_blocks()
    if torch := sys.modules.get("torch"):
        torch.cuda.empty_cache()


def rehearsal(
    method: str, shape: ConvShape, precision: str, layout: str, operation: str = "conv2d"
) -> Callable[[], object] | None:
    """For a peer on the GPU, all that it can do ahead without timing its plans."""
    if method == "cudnn":
        shape, tf32 = replace(shape, layout=layout), precision == "tf32"
        return partial(cudnn.build_ahead, shape, dtype_of(precision), operation, tf32)
    return partial(start_pytorch, True) if method == "pytorch" else None


def _settle(work: Workload, call: Callable[[], object]) -> None:
    """Threads that have slept can share one core for a while, until the system spreads them."""
    until = timeit.default_timer() + _SETTLING_SECONDS * (work.family == "cpu")
    while timeit.default_timer() < until:
        call()


def timed(call: Callable[[], object], on_gpu: bool, **labels: Any) -> Result:
    timing = timer.on_gpu(call) if on_gpu else timer.on_cpu(call)
    return Result(device=device_name(on_gpu), live=True, **vars(timing), **labels)


def labels_for(
    work: Workload,
    method: str,
    precision: str,
    layout: str,
    table: Mapping[str, Method] = registry.METHODS,
) -> dict[str, Any]:
    known = table.get(method)
    kind, idea = (known.kind, known.idea) if known else ("auto", "convlab's choice")
    return {
        "layer": work.name, "method": method, "precision": precision, "layout": layout,
        "kind": "peer" if kind == "cudnn" else kind, "idea": idea,
    }  # fmt: skip


def on_gpu(work: Workload, method: str, precision: str, layout: str | None = None) -> Result:
    """A whole `conv2d` call, so every kernel that it launches counts."""
    layout = layout or layout_for(precision)
    case = problem(work.shape, precision)
    x, w, y = case.inputs(layout)
    options: dict[str, Any] = options_of(work.shape) | {"layout": layout, "method": method}
    options["tf32"] = precision == "tf32"
    most = PEERS_ERROR["tf32"] if (method, precision) == ("cudnn", "tf32") else None
    error = case.error_of(conv2d(x, w, out=y, **options), layout, most)
    labels = labels_for(work, method, precision, layout)
    return timed(lambda: conv2d(x, w, **options), True, error=error, **labels)


def checked(
    run: Launcher, shape: ConvShape, precision: str, layout: str
) -> tuple[float, Callable[[], object]]:
    """Run it once, with `w` in `layout` too. Return its error, and a call that runs it again."""
    case = problem(shape, precision)
    x, w, y = case.inputs(layout)
    call = partial(run, x, arrays.in_layout(w, layout), y, shape)
    call()
    return case.error_of(y, layout), call


def launcher(
    work: Workload, name: str, precision: str, run: Launcher, layout: str = "NCHW"
) -> Result:
    """Any function that fills `y` on the GPU, as a `Method.run` does."""
    error, call = checked(run, work.shape, precision, layout)
    return timed(call, True, error=error, **labels_for(work, name, precision, layout))


def _pieces(shape: ConvShape) -> list[ConvShape]:
    """Ever larger parts of a convolution, up to the whole; each at most 8 times the last."""
    pieces = [shape]
    while shape.flops > _SMALLEST_FLOPS and shape.N * shape.C * shape.K > 1:
        if shape.N > 1:
            shape = replace(shape, N=ceil_div(shape.N, 8))
        elif shape.groups > 1:
            groups = ceil_div(shape.groups, 8)
            C, K = (size // shape.groups * groups for size in (shape.C, shape.K))
            shape = replace(shape, C=C, K=K, groups=groups)
        elif shape.K > 1:
            shape = replace(shape, K=ceil_div(shape.K, 8))
        else:
            shape = replace(shape, C=ceil_div(shape.C, 8))
        pieces.append(shape)
    return pieces[::-1]


def _on_host(x: Array, w: Array, shape: ConvShape, method: str, out: Array = None) -> Array:
    with runtime.simulated():  # so that "auto" means the CPU's choice on every machine
        return conv2d(x, w, method=method, out=out, **options_of(shape))


def _affordable(shape: ConvShape, method: str, precision: str) -> ConvShape:
    """The largest piece that the method gets through in a moment."""
    before, seconds_before = shape, math.inf
    for piece, larger in itertools.pairwise(_pieces(shape)):
        x, w = np.ones(piece.x_shape, precision), np.ones(piece.w_shape, precision)
        # The better of two, since the first call may compile.
        seconds = min(timeit.repeat(partial(_on_host, x, w, piece, method), number=1, repeat=2))
        # A time that does not grow with the work is overhead, which must not be scaled up.
        grows = seconds / seconds_before > max(piece.flops / before.flops / 2, 1.2)
        if grows and seconds * larger.flops / piece.flops > _CPU_SECONDS:
            return piece
        before, seconds_before = piece, seconds
    return shape


def compile_for_cpu(work: Workload, method: str) -> None:
    shape = replace(work.shape, N=CPU_IMAGES) if method == "auto" else _pieces(work.shape)[0]
    _on_host(np.ones(shape.x_shape, np.float32), np.ones(shape.w_shape, np.float32), shape, method)


def on_cpu(work: Workload, method: str, precision: str = "float32") -> Result:
    shape = work.shape
    if work.family != "custom":
        shape = replace(shape, N=min(shape.N, CPU_IMAGES))
    if method != "auto":
        shape = _affordable(shape, method, precision)
    case = problem(shape, precision)
    x, w, y = case.inputs("NCHW", on_gpu=False)
    labels = labels_for(work, method, precision, "NCHW")
    error = case.error_of(_on_host(x, w, shape, method, y))
    call = partial(_on_host, x, w, shape, method)
    if method == "auto":
        _settle(work, call)
    result = timed(call, False, error=error, **labels)
    return _scaled(result, shape.flops / work.shape.flops)


def _scaled(result: Result, share: float) -> Result:
    return replace(result, us=result.us / share, spread_us=result.spread_us / share, share=share)


@cache
def start_pytorch(on_gpu: bool) -> None:
    """Import it, and have it load cuDNN."""
    torch = importlib.import_module("torch")
    if on_gpu:
        if not torch.cuda.is_available():
            raise Unsupported("this build of PyTorch cannot use the card")
        x = torch.ones(1, 8, 5, 5, device="cuda", requires_grad=True)
        torch.conv2d(x, x).sum().backward()


def pytorch_settings(precision: str) -> Any:
    """A `with` block in which PyTorch has its algorithm search on, and TF32 only if asked."""
    flags = importlib.import_module("torch").backends.cudnn.flags
    return flags(enabled=True, benchmark=True, allow_tf32=precision == "tf32")


def pytorch(work: Workload, precision: str, layout: str, on_gpu: bool) -> Result:
    """On a GPU, PyTorch shares the default stream with the timer."""
    start_pytorch(on_gpu)
    torch = importlib.import_module("torch")
    case = problem(work.shape, precision)
    x, w, _ = case.inputs(layout, on_gpu)
    x, w = to_pytorch(arrays.channels_first(x, layout)), to_pytorch(w)
    options = options_of(work.shape) | {"padding": work.shape.top_left}

    def call() -> Any:
        return torch.nn.functional.conv2d(x, w, **options)

    labels = labels_for(work, "pytorch", precision, layout) | PYTORCH
    with pytorch_settings(precision):
        most = PEERS_ERROR["tf32"] if precision == "tf32" else None
        error = case.error_of(arrays.as_array("y", call()), most=most)
        _settle(work, call)
        return timed(call, on_gpu, error=error, **labels)


def copying(size: int) -> Callable[[], None]:
    """A call that copies `size` random bytes from one place on the GPU to another."""
    cupy = runtime.cupy()
    source = cupy.random.default_rng(0).random(ceil_div(size, 4), np.float32)
    target = cupy.empty_like(source)
    return lambda: target.data.copy_from_device_async(source.data, size)


def copy(work: Workload, precision: str) -> Result:
    """A copy that moves as many bytes as the layer must: half of them read, half written."""
    labels = labels_for(work, "copy", precision, layout_for(precision))
    labels |= {"kind": "copy", "idea": "only moving the bytes"}
    return timed(copying(16 * ceil_div(work.bytes(precision), 32)), True, **labels)
