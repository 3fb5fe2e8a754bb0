"""Winograd's F(2x2, 3x3) around the register tile of `numba_simd`.

Lesson 16. x (N, C, H, W), w (K, C, 3, 3) -> y (N, K, P, Q), at stride 1. `numpy_winograd` has the
mixes, and says what they do to rounding.

A share is a band of 2x2 tiles under BLOCK filters, and it takes the channels BLOCK at a time, so
that all it mixes stays in its core's cache. Everything is transposed on the way in and out, which
lays vectors along the channels or the filters. No image size, padding or dilation then leaves a
vector half empty: they change only the table that says where each tile's pixels lie.
"""

import functools
import math

import numba
import numpy as np

from convlab.gpu.runtime import Array
from convlab.kernels.cpu import numba_simd
from convlab.kernels.cpu.numpy_winograd import both_axes, mix_pixels, mix_products, mix_taps
from convlab.kernels.cpu.shares import Shares, launch
from convlab.kernels.cpu.vectors import (
    ROWS,
    WIDTH,
    lanes_of,
    on_vectors,
    skip,
    sum_tile,
    transpose_square,
)
from convlab.kernels.method import Method
from convlab.shape import ConvShape, ceil_div

BLOCK = 64
BAND_TILES = 112  # more would overflow the second-level cache, and each band mixes the taps anew
LINE_TILES = 2048  # at most, in the shortest band that a shape allows; each needs 10 KB
TABLE_TILES = 2**17  # at most, in a call
MOST_DILATION = 32  # d x d tiles interleave, and must fit in a band
SKEW = 16  # values left between the 16 matrices, or all would compete for one set of the cache
TAPS = BLOCK * BLOCK + SKEW  # from one matrix of mixed taps to the next

_mix_pixels = on_vectors(functools.partial(both_axes, mix_pixels), 4)
_mix_taps = on_vectors(functools.partial(both_axes, mix_taps), 3)
_mix_products = on_vectors(functools.partial(both_axes, mix_products), 4)


@numba.njit
def _transpose(target, to_step, source, step, rows, columns):
    lanes = lanes_of(source)
    if rows < lanes or columns < lanes:
        for i in range(rows * columns):
            target[i // rows * to_step + i % rows] = source[i % rows * step + i // rows]
        return
    # The side that lies in x, w or y is walked along its rows, which the cache can foresee.
    down, across = (rows + lanes - 1) // lanes, (columns + lanes - 1) // lanes
    for square in range(down * across):
        i, j = (square % down, square // down) if step == BLOCK else divmod(square, across)
        i, j = min(i * lanes, rows - lanes), min(j * lanes, columns - lanes)  # the last overlap
        to, at = skip(target, j * to_step + i), skip(source, i * step + j)
        transpose_square((to, to_step), (at, step))


def _kernel(x, w, y, workspace, share, table):
    """Pixels and outputs are numbered through all the images, and a band has one run of each.

    `staged` holds such a run, a row of BLOCK values for each, after one row for all that lies
    outside the images. The table gives each tile's rows there: 16 to read, then 4 to write.
    """
    C, K, HW, PQ, k, first, tiles, x_from, x_to, y_from, y_to = numba.carray(share, 11)
    lanes, filters, table = lanes_of(x), min(BLOCK, K - k), skip(table, 20 * first)
    step = (tiles + 1) * BLOCK + SKEW  # from one matrix of mixed pixels, or products, to the next
    taps, pixels = workspace, skip(workspace, 16 * TAPS)
    products, staged = skip(pixels, 16 * step), skip(pixels, 32 * step)
    for c in range(0, C, BLOCK):
        channels = min(BLOCK, C - c)
        # Mix the taps, into taps[16, channel, filter].
        for f in range(0, BLOCK, lanes):
            count = min(lanes, max(filters - f, 0))
            if count < lanes:  # leftovers in memory may be subnormal, and so slow to multiply
                for i in range(9 * channels * lanes):
                    staged[i] = 0
            _transpose(staged, lanes, skip(w, ((k + f) * C + c) * 9), C * 9, count, channels * 9)
            for i in range(channels):
                _mix_taps((skip(taps, i * BLOCK + f), TAPS), (skip(staged, i * 9 * lanes), lanes))

        # Mix the pixels, into pixels[16, tile, channel]. An odd last tile is done twice.
        for i in range(BLOCK):
            staged[i] = 0
        for n in range(x_from // HW, (x_to + HW - 1) // HW):
            low, high = max(x_from, n * HW), min(x_to, (n + 1) * HW)
            to, at = skip(staged, (1 + low - x_from) * BLOCK), skip(x, (n * C + c - n) * HW + low)
            _transpose(to, np.int64(BLOCK), at, HW, channels, high - low)
        for t in range(tiles + tiles % 2):
            places = skip(table, 20 * min(t, tiles - 1))
            for i in range(0, channels, lanes):
                _mix_pixels((skip(pixels, t * BLOCK + i), step), (skip(staged, i), places))

        # products[16, tile, filter] += pixels @ taps
        for m in range(16):
            for f in range(0, filters, WIDTH * lanes):
                vectors, t = (skip(taps, m * TAPS + f), BLOCK), 0
                while t < tiles:
                    sums = skip(products, m * step + t * BLOCK + f), BLOCK
                    scalars = skip(pixels, m * step + t * BLOCK), BLOCK
                    if tiles - t >= ROWS - 1:
                        sum_tile(ROWS, WIDTH, sums, scalars, vectors, channels, c > 0)
                        t += ROWS
                    else:
                        sum_tile(2, WIDTH, sums, scalars, vectors, channels, c > 0)
                        t += 2

    for t in range(tiles):
        places = skip(table, 20 * t + 16)
        for f in range(0, filters, lanes):
            _mix_products((skip(staged, f), places), (skip(products, t * BLOCK + f), step))
    for n in range(y_from // PQ, (y_to + PQ - 1) // PQ):
        low, high = max(y_from, n * PQ), min(y_to, (n + 1) * PQ)
        to, at = skip(y, (n * K + k - n) * PQ + low), skip(staged, (1 + low - y_from) * BLOCK)
        _transpose(to, PQ, at, np.int64(BLOCK), high - low, filters)


def _tiles(shape: ConvShape) -> tuple[int, int]:
    """Rows and columns of tiles. With dilation d, each 2d rows of outputs hold d rows of tiles."""
    down, across = shape.dilation
    return down * ceil_div(shape.P, 2 * down), across * ceil_div(shape.Q, 2 * across)


def _places(shape: ConvShape, side: int, H: int, W: int, corner: tuple[int, int]) -> Array:
    """For each tile, the numbers of its `side` x `side` cells in N images of H x W, or -1."""
    rows, columns = (
        (np.arange(count) + np.arange(count) // d * d - start)[:, None] + d * np.arange(side)
        for count, d, start in zip(_tiles(shape), shape.dilation, corner, strict=True)
    )
    rows, columns = rows[:, None, :, None], columns[:, None, :]
    images = np.arange(shape.N).reshape(-1, 1, 1, 1, 1)
    inside = (0 <= rows) & (rows < H) & (0 <= columns) & (columns < W)
    return np.where(inside, (images * H + rows) * W + columns, -1).reshape(-1, side * side)


@functools.lru_cache(maxsize=16)
def _plan(shape: ConvShape, threads: int) -> Shares:
    C, K, H, W, P, Q = shape.C, shape.K, shape.H, shape.W, shape.P, shape.Q
    reads, writes = _places(shape, 4, H, W, shape.top_left), _places(shape, 2, P, Q, (0, 0))
    line = shape.dilation[0] * _tiles(shape)[1]  # the fewest tiles that fill whole rows of outputs
    lines, blocks = len(reads) // line, ceil_div(K, BLOCK)
    rounds = ceil_div(blocks * ceil_div(lines, max(BAND_TILES // line, 1)), threads)
    bands = min(rounds * threads // blocks, lines)  # as many as keep every thread busy
    runs, workspace = [], 0
    for band in range(bands):
        first, last = (lines * b // bands * line for b in (band, band + 1))
        spans: list[int] = []
        for places in reads[first:last], writes[first:last]:
            high = places.max() + 1
            low = places.min(where=places >= 0, initial=high)
            places[...] = np.maximum(places - low + 1, 0) * BLOCK
            spans += low, high
        runs.append((first, last - first, *spans))
        staged = max(spans[1] - spans[0], spans[3] - spans[2], 9 * 16) + 1
        workspace = max(workspace, 16 * TAPS + (32 * (last - first + 2) + staged) * BLOCK)
    # A thread takes neighbouring shares, so in this order its long and short bands even out.
    rows = [(C, K, H * W, P * Q, k, *run) for k in range(0, K, BLOCK) for run in runs]
    table = np.hstack([reads, writes], dtype=np.int64).ravel()
    return Shares(np.array(rows, np.int64), table, int(workspace))


def run(x: Array, w: Array, y: Array, shape: ConvShape) -> None:
    if shape.stride == (1, 1):
        launch(_kernel, x, w, y, _plan(shape, numba.get_num_threads()))
    else:  # the wrapper has set each window's rows side by side, since most of them were padding
        numba_simd.run(x, w, y, shape)


def why_unsupported(shape: ConvShape) -> str | None:
    if (shape.R, shape.S, shape.stride) == (3, 3, (1, 1)) and max(shape.dilation) <= MOST_DILATION:
        return None
    return (
        f"takes 3x3 filters at stride 1 and a dilation of up to {MOST_DILATION}, not "
        f"{shape.R}x{shape.S} at stride {shape.stride} and dilation {shape.dilation}"
    )


@functools.lru_cache(maxsize=64)  # the wrapper asks on every call
def within_limits(shape: ConvShape) -> bool:
    rows, columns = _tiles(shape)
    return shape.dilation[0] * columns <= LINE_TILES and shape.N * rows * columns <= TABLE_TILES


def is_preferred(shape: ConvShape, card: object) -> bool:
    """Mixing has to be shared among enough channels and tiles, and a quarter of the work saved."""
    tiles = shape.N * math.prod(_tiles(shape))
    multiplies = 16 * tiles * shape.C * BLOCK * ceil_div(shape.K, BLOCK)
    pays = min(shape.C, tiles) >= 16 and multiplies <= 0.75 * shape.flops / 2
    return shape.groups == 1 and pays and numba_simd.is_preferred(shape, card)


METHOD = Method(
    "numba_winograd", "fewer multiplies, in register tiles", "cpu", run,
    why_unsupported=why_unsupported, within_limits=within_limits, is_preferred=is_preferred,
)  # fmt: skip
