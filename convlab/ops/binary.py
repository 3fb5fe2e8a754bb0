"""Convolution with signs in place of values, and what that buys and loses."""

import functools
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from convlab import cuda, floats
from convlab.cards import MAX_GRID, MAX_THREADS_PER_BLOCK
from convlab.gpu import arrays, runtime
from convlab.gpu.runtime import Array
from convlab.kernels.binary import cuda_bits, numpy_bits, one_channel, xnor
from convlab.kernels.method import Method
from convlab.ops import choice, wrapper
from convlab.ops.conv import conv2d
from convlab.ops.dispatch import Operands, Plan, dispatch
from convlab.shape import LAYOUTS, ConvShape, PaddingLike, PairLike, ceil_div, pair

__all__ = [
    "Form", "Packed", "binarise", "binary_conv2d", "count_matches", "loss", "pack", "three_forms",
]  # fmt: skip

_UINT32, _INT32 = np.dtype(np.uint32), np.dtype(np.int32)
_PACKERS = {"cpu": numpy_bits.pack, "numba-cuda": xnor.pack, "cuda-c++": cuda_bits.pack}


@dataclass(frozen=True, eq=False)
class Packed:
    """Signs, 32 channels to a word. `binary_conv2d` takes one in place of `x` or of `w`.

    `bits` is uint32 (N, H, W, words). Bit i of word j is 1 where channel 32*j + i is >= 0, and the
    bits past the last channel are 0.
    """

    bits: Array
    channels: int

    def __post_init__(self) -> None:
        words = ceil_div(self.channels, 32)
        if self.bits.dtype != _UINT32 or self.bits.shape[3:] != (words,):
            raise ValueError(
                f"bits for {self.channels} channels must be uint32 (N, H, W, {words}), not "
                f"{self.bits.dtype} {self.bits.shape}"
            )
        # Only on the host: looking at bits on a GPU would mean waiting for it.
        used = self.channels % 32
        if used and isinstance(self.bits, np.ndarray) and (self.bits[..., -1] >> used).any():
            raise ValueError(f"bits must have 0 in the spare bits past channel {self.channels - 1}")


def pack(array: Any, *, layout: str = "NCHW") -> Packed:
    """Pack images, or filters (K, C, R, S), once for many calls. The bits live where it lives."""
    array = _real("array", array)
    if layout not in LAYOUTS or array.ndim != 4:
        raise ValueError(
            f'pack takes 4 axes in layout "NCHW" or "NHWC", not {array.shape} in {layout!r}'
        )
    array = arrays.channels_first(array, layout)
    with arrays.on_card_of(array):
        bits = _PACKERS["cuda-c++" if runtime.is_cupy(array) else "cpu"](array)
    return Packed(bits, array.shape[1])


def binary_conv2d(
    x: Any,
    w: Any,
    *,
    stride: PairLike = 1,
    padding: PaddingLike = 0,
    dilation: PairLike = 1,
    layout: str = "NCHW",
    method: str = "auto",
    device: str = "auto",
) -> Any:
    """`conv2d(sign(x), sign(w))`, exactly, as int32. sign(0) is +1, and padding adds nothing.

    `x` and `w` are arrays, or what `pack` made of them. The result lives where `x` lives.
    """
    return _dispatch(x, w, method, device, stride, padding, dilation, layout, False)


def count_matches(
    x: Any,
    w: Any,
    *,
    stride: PairLike = 1,
    padding: PaddingLike = 0,
    dilation: PairLike = 1,
    layout: str = "NCHW",
    method: str = "auto",
    device: str = "auto",
) -> Any:
    """How many signs agree in each window. `binary_conv2d` is 2 * this - the taps off padding."""
    return _dispatch(x, w, method, device, stride, padding, dilation, layout, True)


def _dispatch(x: Any, w: Any, method: str, device: str, *options: Any) -> Any:
    channels = [operand.channels if isinstance(operand, Packed) else None for operand in (x, w)]
    x, w = (operand.bits if isinstance(operand, Packed) else operand for operand in (x, w))
    return dispatch(_plan, method, device, {"x": x, "w": w}, (*channels, *options))


def _plan(
    place: choice.Place, name: str, operands: Operands, x_channels: int | None,
    w_channels: int | None, stride: PairLike, padding: PaddingLike, dilation: PairLike, layout: str,
    as_matches: bool,
) -> Plan:  # fmt: skip
    """An operand whose channels are given is packed already."""
    arrays.result_type(operands)  # refuses what has no sign
    sizes = _sizes(operands["x"], x_channels, layout), _sizes(operands["w"], w_channels, "NCHW")
    shape = ConvShape.of(*sizes, stride=stride, padding=padding, dilation=dilation, layout=layout)
    method = choice.choose("binary_conv2d", name, place, shape, np.dtype(np.float32))
    # The C++ method's packing is an expression of CuPy's, which the simulator cannot run.
    pack = _PACKERS["cpu" if (method.kind, place) == ("cuda-c++", "sim") else method.kind]
    is_whole = wrapper.takes_whole(method, shape)

    def fill(y: Array, x: Array, w: Array) -> None:
        x = pack(arrays.channels_first(x, layout)) if x_channels is None else x
        w, y = pack(w) if w_channels is None else w, arrays.channels_first(y, layout)
        if is_whole:
            _run(method, x, w, y, shape)
        else:  # to the wrapper, which splits the work, a word is a channel
            x, w = arrays.channels_first(x, "NHWC"), arrays.channels_first(w, "NHWC")
            for *bits, part, part_shape, _ in wrapper.pieces(method, x, w, y, shape):
                x, w = (arrays.in_layout(array, "NHWC") for array in bits)
                _run(method, x, w, part, part_shape)
        if as_matches:
            y += arrays.to_memory_of(y, numpy_bits.taps_inside(shape))
            y //= 2

    return Plan(place, shape.y_shape, _INT32, fill)


def _sizes(array: Array, channels: int | None, layout: str) -> tuple[int, ...]:
    if channels is None:
        return array.shape
    N, H, W, _ = array.shape
    return (N, H, W, channels) if layout == "NHWC" else (N, channels, H, W)


def _run(method: Method, x_bits: Array, w_bits: Array, y: Array, shape: ConvShape) -> None:
    """Fill an NCHW view with the dot products."""
    if x_bits.size == 0 or y.size == 0:
        y[...] = 0  # there is nothing, or only padding, under the filters
        return
    result = y if arrays.is_packed(y, _INT32) else runtime.array_module(y).empty(y.shape, _INT32)
    x_bits, w_bits = arrays.packed(x_bits, _UINT32), arrays.packed(w_bits, _UINT32)
    wrapper.call(method, x_bits, w_bits, result, shape)
    if result is not y:
        y[...] = result


def _real(name: str, value: Any) -> Array:
    array = arrays.as_array(name, value)
    arrays.float_type(name, array.dtype)  # refuses what has no sign
    return array


def binarise(w: Any) -> tuple[Array, Array]:
    """The filters' signs, and a scale for each filter, shaped (K, 1, 1, 1).

    The scale is the mean size of the filter's taps, which brings `signs * scale` closest to `w`.
    """
    w = _real("w", w)
    if w.ndim != 4:
        raise ValueError(f"w must have 4 axes (K, C, R, S), not {w.ndim}: its shape is {w.shape}")
    w = w.astype(arrays.float_type("w", w.dtype))
    signs = runtime.array_module(w).where(w >= 0, 1, -1).astype(w.dtype)
    return signs, floats.mean(abs(w), (1, 2, 3))[:, None, None, None]


def loss(x: Any, w: Any, **options: Any) -> dict[str, float]:
    """How far each binary form is from `conv2d(x, w)`: the error's norm over the result's.

    0 is no loss, and 1 is no better than a blank picture. Pixels from 0 to 1 are all plus, so
    subtract the picture's mean first. `options` are those of `binary_conv2d`.
    """
    x = _real("x", x)
    x = x.astype(arrays.float_type("x", x.dtype))
    exact = conv2d(x, w, **options).astype(np.float64)
    signs, scale = binarise(w)
    # With only signs left of the image too, each window needs a scale: its pixels' mean size.
    taps = conv2d(np.ones_like(x), abs(signs), **options).round().clip(1, None)  # off the padding
    sizes = conv2d(abs(x), abs(signs) * scale, **options) / taps
    forms = {
        "binary weights": conv2d(x, signs, **options),
        "scaled binary weights": conv2d(x, signs * scale, **options),
        "scaled XNOR": binary_conv2d(x, w, **options) * sizes,
    }
    norm = float((exact**2).sum()) ** 0.5
    if norm == 0:
        raise ValueError("conv2d(x, w) is zero everywhere, so no loss can be relative to it")
    return {name: float(((y - exact) ** 2).sum()) ** 0.5 / norm for name, y in forms.items()}


@dataclass(frozen=True, eq=False)
class Form:
    """What one of `three_forms` computed, and how long its kernel took."""

    result: Array
    seconds: float
    device: str  # the card's name, or "simulator", whose times say nothing about a card's
    matches: Array = None  # of the XNOR form, whose result is 2 * matches - taps


def three_forms(matrix: Any, taps: Any, block: PairLike = 16) -> dict[str, Form]:
    """The "ordinary", "binary weights" and "xnor" forms on one float64 channel, with no padding.

    `block` is the side of a block of threads, or its (columns, rows). A time leaves out copies,
    packing and compilation.
    """
    x, w = _real("matrix", matrix), _real("taps", taps)
    if x.ndim != 2 or w.ndim != 2:
        raise ValueError(f"matrix and taps must have 2 axes, not shapes {x.shape} and {w.shape}")
    shape = ConvShape.of((1, 1, *x.shape), (1, 1, *w.shape))
    place = choice.place_for("xnor", "auto")
    choice.choose("binary_conv2d", "xnor", place, shape, np.dtype(np.float32))  # for its limits
    block = pair("block", block, 1)
    if block[0] * block[1] > MAX_THREADS_PER_BLOCK:
        raise ValueError(f"block has {block[0]}x{block[1]} threads, and a GPU allows 1,024")
    home, move = x, arrays.to_gpu if place == "gpu" else arrays.to_host
    with arrays.on_card_of(home):
        x, w = (move(a).astype(np.float64, order="C") for a in (x, w))
        card = runtime.gpu()
        device = card.name if card else "simulator"

        def timed(kernel: Any, dtype: Any, image: Array, *rest: Any) -> tuple[Array, float]:
            y = runtime.array_module(x).empty((shape.P, shape.Q), dtype)
            launches = list(_in_bands(kernel, block, image, rest, y))
            for _ in range(2 if card else 1):  # on a card, the first round compiles
                cuda.synchronize()
                start = time.perf_counter()
                for launch in launches:
                    launch()
                cuda.synchronize()  # a launch returns long before its kernel ends
                seconds = time.perf_counter() - start
            return arrays.to_memory_of(home, y), seconds

        packed = one_channel.pack(x), one_channel.pack(w), shape.S
        matches, seconds = timed(one_channel.xnor_rows, np.int32, *packed)
        return {
            "ordinary": Form(*timed(one_channel.ordinary, np.float64, x, w), device),
            "binary weights": Form(
                *timed(one_channel.binary_weights, np.float64, x, w >= 0), device
            ),
            "xnor": Form(2 * matches - w.size, seconds, device, matches),
        }


def _in_bands(
    kernel: Any, block: tuple[int, int], image: Array, rest: tuple[Any, ...], y: Array
) -> Iterator[Callable[[], None]]:
    """One launch, or several for a matrix taller than a grid."""
    rows = MAX_GRID[1] * block[1]
    for top in range(0, len(y), rows):
        band = y[top : top + rows]
        launch = kernel[one_channel.grid_for(band, block), block]
        yield functools.partial(launch, image[top:], *rest, band)
