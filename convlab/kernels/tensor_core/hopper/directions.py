"""A convolution or a gradient as a matrix product. It follows the table in directions.cuh."""

import math
from dataclasses import dataclass
from enum import IntEnum

from convlab.shape import ConvShape, Pair, ceil_div

Sizes = tuple[int, ...]  # innermost first, as TMA takes them


class Direction(IntEnum):
    FORWARD = 0
    OF_INPUT = 1
    OF_WEIGHT = 2


@dataclass(frozen=True)
class Product:
    """TMA gathers one operand window by window, from images, and copies the other as it lies."""

    direction: Direction
    shape: ConvShape
    images: Sizes  # channels, columns, rows, images
    first_corner: Pair  # of the first window, as (row, column)
    windows: Pair  # in one image, down and across
    stride: Pair  # from one window to the next
    matrix: Sizes  # the other operand
    result: Sizes  # rows in one tap, taps, columns
    summed: int  # the depth of one tap
    summed_taps: int
    phases: int = 1

    @property
    def last_corner(self) -> Pair:
        """Where the last window starts, counted from the image's last pixel."""
        axes = zip(self.first_corner, self.windows, self.stride, self.images[2:0:-1], strict=True)
        row, column = (first + (count - 1) * step - (size - 1) for first, count, step, size in axes)
        return row, column

    @property
    def is_within_reach(self) -> bool:
        """Whether TMA's small fields can hold the corners, the stride and a tap's offset."""
        corners = *self.first_corner, *self.last_corner
        in_range = all(-128 <= corner < 128 for corner in corners)
        return in_range and max(self.stride) <= 8 and max(self.shape.span) <= 256

    @property
    def boxes(self) -> int:
        """The result's rows, in the boxes of 64 that a warpgroup takes."""
        return ceil_div(self.result[0], 64) * self.result[1]


def _windows_on_x(s: ConvShape) -> tuple[Sizes, Pair, Pair, Pair]:
    return (s.C, s.W, s.H, s.N), (-s.top_left[0], -s.top_left[1]), (s.P, s.Q), s.stride


def forward(s: ConvShape) -> Product:
    w, y = (s.C, s.R * s.S, s.K), (s.K, 1, s.N * s.P * s.Q)
    return Product(Direction.FORWARD, s, *_windows_on_x(s), w, y, s.C, s.R * s.S)


def of_weight(s: ConvShape) -> Product:
    dw, dy = (s.C, s.R * s.S, s.K), (s.K, 1, s.N * s.P * s.Q)
    return Product(Direction.OF_WEIGHT, s, *_windows_on_x(s), dy, dw, dy[2], 1)


def of_input(s: ConvShape) -> Product:
    """Its columns are those of one phase."""
    axes = zip(s.top_left, s.span, s.stride, strict=True)
    top, left = ((padding - span + 1) // stride for padding, span, stride in axes)
    windows = ceil_div(s.H, s.stride[0]), ceil_div(s.W, s.stride[1])
    w, dx = (s.C, s.R * s.S, s.K), (s.C, 1, s.N * math.prod(windows))
    return Product(
        Direction.OF_INPUT, s, (s.K, s.Q, s.P, s.N), (top, left), windows, (1, 1), w, dx, s.K,
        s.R * s.S, math.prod(s.stride),
    )  # fmt: skip
