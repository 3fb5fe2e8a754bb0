"""What a kernel's file tells the rest of the package about it."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from convlab.cards import Card
from convlab.gpu.job import Job
from convlab.gpu.runtime import Array
from convlab.shape import ConvShape


def fits_32_bits(shape: ConvShape) -> bool:
    """Whether a signed 32-bit index reaches every element, with room for a tile's overhang."""
    padded = (shape.H + sum(shape.padding[0])) * (shape.W + sum(shape.padding[1]))
    sizes = shape.N * shape.C * padded, math.prod(shape.w_shape), math.prod(shape.y_shape)
    return max(sizes) <= 2**30


def within_workspace(shape: ConvShape, per_window: int, cap: int) -> bool:
    """Whether `per_window` values for each window stay under `cap`. One window is always let by."""
    windows = shape.N * shape.P * shape.Q
    return windows == 1 or windows * per_window <= cap


@dataclass(frozen=True, eq=False)
class Method:
    """One way to do an operation. `ops/wrapper.py` brings each call down to what it declares here.

    `run(x, w, y, shape)` writes all of `y`. The arrays are contiguous, not empty, of one of
    `dtypes`, and in `shape.layout`, which is one of `layouts`; with NHWC the filters are channels
    last too, (K, R, S, C/groups). They are CuPy's on a GPU and NumPy's elsewhere. A C++ method has
    `job_for(shape, card)` in place of `run`, and its job takes the same arrays, then a bias and a
    residual, either of which may be None.

    A gradient's method is `run(dy, w, dx, shape)` or `run(x, dy, dw, shape)`, with the shape of the
    forward convolution. Its job takes the same three, then a bias and a residual. Only the input's
    gradient gets a bias, of C values, from `conv_transpose2d`. With NHWC, dw is channels last too.
    """

    name: str
    idea: str  # a few words, for tables and charts
    kind: Literal["cpu", "numba-cuda", "cuda-c++", "cudnn"]
    run: Callable[[Array, Array, Array, ConvShape], None] | None = None
    job_for: Callable[[ConvShape, Card], Job] | None = None
    operation: str = "conv2d"
    grouped: bool = False  # if not, it is given one group at a time
    layouts: tuple[str, ...] = ("NCHW",)
    dtypes: tuple[str, ...] = ("float32", "float64")  # 16-bit types are widened unless listed
    tf32: bool = False  # whether it rounds float32 to TF32, which a caller must allow
    # Why it cannot serve a shape, or run on a card, as the end of "method 'name' ...", or None.
    why_unsupported: Callable[[ConvShape], str | None] = lambda shape: None
    card_lacks: Callable[[Card], str | None] = lambda card: None
    # Whether its grid, indices and workspace reach this far. If not, it gets the work in halves.
    within_limits: Callable[[ConvShape], bool] = lambda shape: True
    # Whether "auto" should take it, rather than the next in line. Without a GPU, `card` is None.
    is_preferred: Callable[[ConvShape, Any], bool] = lambda shape, card: True

    def __post_init__(self) -> None:
        if "float16" in self.dtypes and "bfloat16" not in self.dtypes:  # see bfloat.py
            object.__setattr__(self, "dtypes", (*self.dtypes, "bfloat16"))
