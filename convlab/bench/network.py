"""ResNet-18 whole, beside PyTorch eager and `torch.compile`. Each is replayed as a CUDA graph.

The weights are random, which changes no launch and needs no download. Batch norm is folded on both
sides. The input starts on the card, in the type and layout that it is computed in.
"""

import functools
import importlib
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from convlab import reference
from convlab.bench import timed_run
from convlab.bench.crew import Step
from convlab.bench.results import Result
from convlab.gpu import arrays, runtime
from convlab.gpu.graphs import Graph
from convlab.gpu.runtime import Array
from convlab.ops.network import LAYERS, LAYOUT_OF, ResNet18, features
from convlab.shape import LAYOUTS

BATCHES = 1, 32
_MOST_ERROR = {"float32": 1e-5, "float16": 5e-3}  # relative, over all the logits
# Inductor's kernels are compiled ahead, beside other work. It must not keep the block sizes that it
# finds fastest then, nor start processes of its own.
_INDUCTOR = {"autotune_local_cache": False, "compile_threads": 1}


@functools.cache
def random_network() -> ResNet18:
    normal = functools.partial(np.random.default_rng(0).standard_normal, dtype=np.float32)
    sizes = {name: shape.w_shape for name, shape in LAYERS.items()} | {"fc": (1000, 512)}
    filters = {name: normal(size) / math.prod(size[1:]) ** 0.5 for name, size in sizes.items()}
    return ResNet18(filters, {name: normal(size[0]) / 10 for name, size in sizes.items()})


@functools.lru_cache(maxsize=1)
def _problem(batch: int) -> tuple[Array, Array]:
    """Random images, and their logits with every convolution done by the float64 reference."""
    x = np.random.default_rng(0).standard_normal((batch, 3, 224, 224), np.float32)
    return x, random_network()(x, replace=dict.fromkeys(LAYERS, reference.conv2d))


def _images(batch: int, precision: str, layout: str) -> Array:
    x = arrays.in_layout(_problem(batch)[0], layout).astype(precision)
    return arrays.channels_first(arrays.to_gpu(x), layout)


def _timed(
    replay: Callable[[], Any], logits: Array, batch: int, method: str, precision: str, layout: str
) -> Result:
    logits[...] = np.nan
    replay()
    error = timed_run.relative_error(logits.get(), _problem(batch)[1], _MOST_ERROR[precision])
    return timed_run.timed(
        replay, True, layer=f"batch {batch}", method=method, precision=precision, layout=layout,
        kind="auto" if method == "auto" else "peer", idea="a CUDA graph", error=error,
    )  # fmt: skip


def ours(batch: int, precision: str) -> Result:
    x = _images(batch, precision, LAYOUT_OF[precision])
    graph = Graph(lambda: random_network().forward(x))
    return _timed(graph, graph(), batch, "auto", precision, LAYOUT_OF[precision])


def in_pytorch(net: ResNet18, like: Any, layout: str) -> Callable[[Any], Any]:
    """The same network on PyTorch's operators, for tensors of the type and device of `like`."""
    torch = importlib.import_module("torch")
    functional = torch.nn.functional
    w, b = ({n: torch.tensor(a).to(like) for n, a in d.items()} for d in (net.filters, net.biases))
    if layout == "NHWC":
        w |= {name: w[name].to(memory_format=torch.channels_last) for name in LAYERS}
    options = {name: (shape.stride, shape.top_left) for name, shape in LAYERS.items()}

    def layer(name: str, x: Any, residual: Any, activation: str | None) -> Any:
        y = functional.conv2d(x, w[name], b[name], *options[name])
        y = y if residual is None else y.add_(residual)
        return y.relu_() if activation else y

    def forward(x: Any) -> Any:
        means = features(x, layer, lambda x: functional.max_pool2d(x, 3, 2, 1)).mean((2, 3))
        return functional.linear(means, w["fc"], b["fc"])

    return forward


def pytorch(batch: int, precision: str, layout: str, compiled: bool) -> Result:
    timed_run.start_pytorch(True)
    torch = importlib.import_module("torch")
    x = torch.from_dlpack(_images(batch, precision, layout))
    forward = in_pytorch(random_network(), x, layout)
    if compiled:
        torch.compiler.reset()  # or it would give up on a function that it has compiled too often
        forward = torch.compile(forward, fullgraph=True, dynamic=False, options=_INDUCTOR)
    graph = torch.cuda.CUDAGraph()
    with torch.no_grad(), timed_run.pytorch_settings(precision):
        for _ in range(3):  # compiling and the algorithm search cannot be captured
            forward(x)
        with torch.cuda.graph(graph):
            logits = forward(x)
    method = "torch.compile" if compiled else "pytorch"
    logits = runtime.cupy().from_dlpack(logits)
    return _timed(graph.replay, logits, batch, method, precision, layout)


def _peers(batch: int, precision: str) -> list[Result]:
    """Compiling is slow, so only the layout that suits eager PyTorch is compiled."""
    eager = (pytorch(batch, precision, layout, False) for layout in LAYOUTS)
    best = min(eager, key=lambda result: result.us)
    return [best, pytorch(batch, precision, best.layout, True)]


def _start_compiler() -> None:
    timed_run.start_pytorch(True)
    importlib.import_module("torch._inductor.compile_fx")


def steps(results: list[Result], precisions: Sequence[str], with_pytorch: bool) -> Iterator[Step]:
    """Steps that add to `results`."""
    for batch in BATCHES:
        for precision in (each for each in _MOST_ERROR if each in precisions):
            name = f"ResNet-18 at batch {batch} in {precision}"
            yield Step(name, name, functools.partial(ours, batch, precision), results.append)
            if with_pytorch:
                run = functools.partial(_peers, batch, precision)
                layouts = LAYOUTS if precision == "float32" else ("NHWC",)  # those that may win
                likely = [functools.partial(pytorch, batch, precision, to, True) for to in layouts]
                yield Step(f"{name}, PyTorch", name, run, results.extend, _start_compiler, likely)
