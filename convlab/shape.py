"""The sizes of one convolution: the only place that knows output sizes and what is valid."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

Pair = tuple[int, int]
Padding = tuple[Pair, Pair]
PairLike = int | Sequence[int]
PaddingLike = int | str | Sequence[int | Sequence[int]]

LAYOUTS = ("NCHW", "NHWC")


def ceil_div(total: int, size: int) -> int:
    """How many pieces of `size` it takes to cover `total`."""
    return -(-total // size)


def whole_number(name: str, value: Any, least: int) -> int:
    """`value` as an int, or an error that names the argument."""
    if isinstance(value, bool) or not isinstance(value, int | np.integer):
        raise TypeError(f"{name} must be an integer, not {value!r}")
    if value < least:
        raise ValueError(f"{name} must be at least {least}, not {value}")
    return operator.index(value)


def _two(name: str, value: Any) -> Sequence[Any]:
    if isinstance(value, np.ndarray):
        value = value.tolist()
    if not isinstance(value, tuple | list):
        return value, value
    if len(value) != 2:
        raise ValueError(f"{name} takes 1 value or 2, not {len(value)}: {value!r}")
    return value


def pair(name: str, value: Any, least: int) -> Pair:
    """One integer for both axes, or one for each."""
    first, second = _two(name, value)
    return whole_number(name, first, least), whole_number(name, second, least)


def _same_padding(size: int, span: int, stride: int) -> Pair:
    total = max((ceil_div(size, stride) - 1) * stride + span - size, 0)
    return total // 2, total - total // 2


def _four_sizes(name: str, shape: Sequence[int], axes: str) -> list[int]:
    if len(shape) != 4:
        raise ValueError(
            f"{name} must have 4 axes ({axes}), not {len(shape)}: its shape is {tuple(shape)}"
        )
    return [whole_number(f"each size of {name}", size, 0) for size in shape]


@dataclass(frozen=True)
class ConvShape:
    """N images of C channels and H x W pixels meet K filters of R x S taps, giving P x Q outputs.

    `ConvShape.of` takes the spellings that `conv2d` takes, and checks them.
    """

    N: int
    C: int
    H: int
    W: int
    K: int
    R: int
    S: int
    stride: Pair = (1, 1)
    padding: Padding = ((0, 0), (0, 0))  # (top, bottom), (left, right)
    dilation: Pair = (1, 1)
    groups: int = 1
    layout: str = "NCHW"

    @classmethod
    def of(
        cls,
        x_shape: Sequence[int],
        w_shape: Sequence[int],
        *,
        stride: PairLike = 1,
        padding: PaddingLike = 0,
        dilation: PairLike = 1,
        groups: int = 1,
        layout: str = "NCHW",
    ) -> ConvShape:
        """The shape of `conv2d(x, w, ...)`; raises what that call would raise."""
        if layout not in LAYOUTS:
            raise ValueError(f'layout must be "NCHW" or "NHWC", not {layout!r}')
        sizes = dict(zip(layout, _four_sizes("x", x_shape, ", ".join(layout)), strict=True))
        N, C, H, W = (sizes[axis] for axis in "NCHW")
        K, filter_channels, R, S = _four_sizes("w", w_shape, "K, C/groups, R, S")
        stride, dilation = pair("stride", stride, 1), pair("dilation", dilation, 1)
        groups = whole_number("groups", groups, 1)
        if C % groups or K % groups:
            raise ValueError(
                f"groups={groups} must divide both the {C} channels of x and the {K} filters of w"
            )
        if filter_channels * groups != C:
            raise ValueError(
                f"x has {C} channels (shape {tuple(x_shape)} as {layout}), but w expects "
                f"{filter_channels * groups} (shape {tuple(w_shape)} with groups={groups})"
            )
        if R == 0 or S == 0:
            raise ValueError(f"w needs at least one tap, but its filters are {R}x{S}")
        shape = cls(N, C, H, W, K, R, S, stride, dilation=dilation, groups=groups, layout=layout)
        shape = replace(shape, padding=shape._padding(padding))
        if shape.P < 1 or shape.Q < 1:
            rows, columns = shape.span
            raise ValueError(
                f"w is larger than x: its {R}x{S} filters span {rows}x{columns} pixels at "
                f"dilation {dilation}, but x is {H}x{W}, or {H + sum(shape.padding[0])}x"
                f"{W + sum(shape.padding[1])} with its padding"
            )
        return shape

    def _padding(self, padding: PaddingLike) -> Padding:
        if not isinstance(padding, str):
            rows, columns = _two("padding", padding)
            return pair("padding", rows, 0), pair("padding", columns, 0)
        if padding == "valid":
            return (0, 0), (0, 0)
        if padding == "same":
            return (
                _same_padding(self.H, self.span[0], self.stride[0]),
                _same_padding(self.W, self.span[1], self.stride[1]),
            )
        raise ValueError(f'padding must be "same", "valid" or integers, not {padding!r}')

    @property
    def span(self) -> Pair:
        """The rows and columns of input that one filter stretches over."""
        return (self.R - 1) * self.dilation[0] + 1, (self.S - 1) * self.dilation[1] + 1

    @property
    def P(self) -> int:
        return (self.H + sum(self.padding[0]) - self.span[0]) // self.stride[0] + 1

    @property
    def Q(self) -> int:
        return (self.W + sum(self.padding[1]) - self.span[1]) // self.stride[1] + 1

    @property
    def top_left(self) -> Pair:
        """The padding in front. A kernel needs no more: P and Q account for the rest."""
        return self.padding[0][0], self.padding[1][0]

    @property
    def x_shape(self) -> tuple[int, int, int, int]:
        return self._in_layout(self.C, self.H, self.W)

    @property
    def w_shape(self) -> tuple[int, int, int, int]:
        return self.K, self.C // self.groups, self.R, self.S

    @property
    def y_shape(self) -> tuple[int, int, int, int]:
        return self._in_layout(self.K, self.P, self.Q)

    def _in_layout(self, channels: int, rows: int, columns: int) -> tuple[int, int, int, int]:
        if self.layout == "NHWC":
            return self.N, rows, columns, channels
        return self.N, channels, rows, columns

    @property
    def outputs(self) -> int:
        """The number of values in the result."""
        return self.N * self.K * self.P * self.Q

    @property
    def depth(self) -> int:
        """The number of products in one output's sum."""
        return self.C // self.groups * self.R * self.S

    @property
    def flops(self) -> int:
        """Multiplies plus adds, counting those that fall on padding."""
        return 2 * self.N * self.K * self.P * self.Q * self.depth

    @property
    def is_depthwise(self) -> bool:
        """Whether each filter sees one channel only."""
        return self.groups == self.C

    def band(self, start: int, stop: int) -> tuple[slice, ConvShape]:
        """The input rows, halo included, behind output rows start:stop, and that part's shape."""
        first = start * self.stride[0] - self.padding[0][0]
        height = (stop - start - 1) * self.stride[0] + self.span[0]
        low, high = (min(max(row, 0), self.H) for row in (first, first + height))
        top = min(max(-first, 0), height)
        padding = (top, height - top - (high - low)), self.padding[1]
        return slice(low, high), replace(self, H=high - low, padding=padding)
