"""Where a call runs, and which method serves it."""

import importlib.util
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from convlab import floats
from convlab.cards import Card
from convlab.errors import Unsupported
from convlab.gpu import runtime, simulated_job
from convlab.kernels import cudnn, registry
from convlab.kernels.method import Method
from convlab.kernels.tf32 import pays_for_copies
from convlab.shape import ConvShape

Place = Literal["cpu", "sim", "gpu"]

# The simulator refuses one launch that is too large. These limits catch a job made of many.
SIMULATED_FLOPS = 4_000_000_000
SIMULATED_GROUPS = 4096


def place_for(method: str, device: str) -> Place:
    """Return where a call with these two arguments runs."""
    if device not in ("auto", "gpu", "sim"):
        raise ValueError(f'device must be "auto", "gpu" or "sim", not {device!r}')
    if method in registry.CPU_METHODS:  # these leave CUDA alone, which a forked process cannot use
        return "cpu"
    if device != "sim" and runtime.has_gpu():
        return "gpu"
    if device == "gpu":
        raise Unsupported(
            'device="gpu" needs a GPU, and this process has none (see `convlab doctor`); '
            "method 'direct' runs in the simulator with device=\"auto\""
        )
    return "cpu" if method == device == "auto" else "sim"


def missing_for(method: Method, place: Place) -> str | None:
    """What the method needs and `place` lacks, whatever the shape."""
    if method.kind in ("cpu", "numba-cuda") or (method.kind == "cuda-c++" and place == "sim"):
        return None
    if place != "gpu":
        return "needs a real GPU (see `convlab doctor`)"
    if method.kind == "cudnn" and importlib.util.find_spec("cudnn") is None:
        return "needs the cuDNN front end (see `convlab doctor`)"
    return None


def why_not(
    method: Method, place: Place, card: Card | None, shape: ConvShape, dtype: np.dtype[Any],
    tf32: bool = False,
) -> str | None:  # fmt: skip
    """Say why the method cannot serve this call, or return None if it can."""
    if missing := missing_for(method, place):
        return missing
    if method.tf32 and not tf32:
        return "rounds float32 to TF32, which needs tf32=True"
    widened = dtype.name in floats.HALVES and "float32" in method.dtypes and not method.tf32
    if dtype.name not in method.dtypes and not widened:
        return f"takes {' or '.join(method.dtypes)}, not {dtype}"
    if dtype.name == "bfloat16" in method.dtypes and card and card.compute_capability < 80:
        return "needs a card of Ampere or newer for bfloat16"
    if method.kind != "cpu" and place != "gpu":
        if shape.flops > SIMULATED_FLOPS:
            return (
                f"would take too long in the simulator: {shape.flops:,} operations, and the limit "
                f"is {SIMULATED_FLOPS:,}. Crop the input or use a GPU"
            )
        if shape.groups > SIMULATED_GROUPS and not method.grouped:
            return (
                f"would take too long in the simulator: it launches once for each of "
                f"{shape.groups:,} groups, and the limit is {SIMULATED_GROUPS:,}"
            )
    return method.why_unsupported(shape) or (method.card_lacks(card) if card else None)


def check_name(operation: str, name: str) -> None:
    methods = registry.BY_OPERATION[operation]
    if not isinstance(name, str) or (name != "auto" and name not in methods):
        raise ValueError(f"method must be 'auto' or one of {', '.join(methods)}; not {name!r}")


def choose(
    operation: str, name: str, place: Place, shape: ConvShape, dtype: Any,
    methods: dict[str, Method] | None = None, tf32: bool = False,
) -> Method:  # fmt: skip
    """Return the method called `name`, or the one that "auto" means, if it can serve this call."""
    if methods is None:
        check_name(operation, name)
        methods = registry.BY_OPERATION[operation]
    card = runtime.gpu() if place == "gpu" else None

    def best(where: Place) -> Method:
        line = [methods[other] for other in registry.AUTO[operation][where].split()]
        able = (m for m in line if not why_not(m, where, card, shape, dtype, tf32))
        return next((m for m in able if _is_preferred(m, shape, card)), line[-1])

    method = best(place) if name == "auto" else methods[name]
    if reason := why_not(method, place, card, shape, dtype, tf32):
        other = best("gpu" if place == "gpu" else "cpu")
        raise Unsupported(f"method {method.name!r} {reason}; method {other.name!r} can do this")
    return _allowed(method, tf32)


def _is_preferred(method: Method, shape: ConvShape, card: Card | None) -> bool:
    if not shape.flops:  # nothing is launched, and a method's rule may divide by any size
        return True
    if method.tf32 and shape.layout not in method.layouts and not pays_for_copies(shape, card):
        return False
    return method.is_preferred(shape, card)


def _allowed(method: Method, tf32: bool) -> Method:
    """cuDNN is one method whatever the precision, and leaves out its TF32 plans unless told."""
    return cudnn.allowing_tf32(method) if tf32 and method.kind == "cudnn" else method


def own_kernels(
    operation: str, name: str, place: Place, shape: ConvShape, dtype: Any, tf32: bool = False
) -> dict[str, Method]:
    """The kernels written for a gradient that can serve this call, by name, with the best first."""
    check_name("conv2d", name)
    own = registry.BY_OPERATION[operation]
    if tf32 and (operation, name) == ("conv2d_grad_input", "auto"):
        # At stride 1 this is one forward convolution, and in TF32 that beats any float32 kernel.
        back = replace(shape, C=shape.K, K=shape.C)
        fills_tiles = shape.stride == (1, 1) and back.K >= 16
        if fills_tiles and choose("conv2d", name, place, back, dtype, tf32=True).tf32:
            own = {other: method for other, method in own.items() if method.tf32}
    card = runtime.gpu() if place == "gpu" else simulated_job.CARD
    names = registry.AUTO[operation][place].split() if name == "auto" else [name]
    named = (own[n] for n in names if n in own)
    able = (m for m in named if not why_not(m, place, card, shape, dtype, tf32))
    wanted = (m for m in able if name != "auto" or _is_preferred(m, shape, card))
    return {m.name: _allowed(m, tf32) for m in wanted}
