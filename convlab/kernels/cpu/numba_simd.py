"""Register tiles on the CPU: ROWS filters x WIDTH vectors of outputs stay put for a whole sum.

Lesson 03. x (N, C, H, W), w (K, C/groups, R, S) -> y (N, K, P, Q).

With 6 x 4 a term costs 10 loads for 24 multiply-adds, so the arithmetic sets the pace. That loop is
`vectors.sum_tile`, and this file keeps it fed.

A thread takes its output rows a band at a time. It first stages the band's input, padded and with
the stride taken out, as staged[c, s, row, q]. Under any one term (c, r, s), the band's outputs then
see one flat run of pixels, which starts at offsets[term].
"""

import functools

import numba
import numpy as np

from convlab.gpu.runtime import Array
from convlab.kernels.cpu.shares import Shares, launch
from convlab.kernels.cpu.vectors import ROWS, VECTOR_BYTES, WIDTH, copy_by, lanes_of, skip, sum_tile
from convlab.kernels.method import Method
from convlab.shape import ConvShape, ceil_div

FEWER_ROWS = 4  # for the last filters: 64 are ten sixes and a four
LONE_WIDTH = 8  # for a lone filter; with fewer, each addition would wait for the last
WIDEST = 128  # values in a row of any tile
# With AVX2, a tile's row is one cache line if it is aligned, and else two. So where many filters
# read the same pixels, it pays to gather those side by side first. With AVX-512 it does not.
GATHERS = VECTOR_BYTES == 32
GATHER_FILTERS = 96
GATHER_TERMS = 2**14  # more would push the filters out of the second-level cache
BAND_VALUES = 2**16  # staged at a time: about a core's second-level cache
BAND_OUTPUTS = 192  # but a band has this many, or its halo and its last tile weigh too much
WORKSPACE = 2**22  # values that one thread stages at most: 16 MB of float32
DEEPEST = 2**17  # terms in a sum; each costs a thread up to two cache lines of its workspace


@numba.njit(forceinline=True)
def _copy(target, source, count, step):
    """LLVM's own vector loop would leave most of a short row to its one-by-one tail."""
    if step == 1 and count >= 16:
        copy_by(16, 1, target, source, count)
    elif step == 2 and count >= 16:
        copy_by(16, 2, target, source, count)
    elif step == 1 and count >= 8:
        copy_by(8, 1, target, source, count)
    elif step == 2 and count >= 8:
        copy_by(8, 2, target, source, count)
    else:
        for i in range(count):
            target[i] = source[i * step]


def _kernel(x, w, y, staged, share, table):
    """A line is an output row, counted through the images. Each group counts as an image."""
    line, last_line, first_k, filters, band, staged_rows, plane, gather = numba.carray(share, 8)
    groups, C, H, W, K, R, S, P, Q = numba.carray(skip(share, 8), 9)
    stride_h, stride_w, left, dilation_w = numba.carray(skip(share, 17), 4)
    depth, lanes, lone = C * R * S, lanes_of(x), filters < FEWER_ROWS  # lone: depthwise, above all
    offsets, places, rows = table, skip(table, depth), skip(table, 2 * depth)
    wide = lanes * (LONE_WIDTH if lone else WIDTH)
    spare = skip(staged, C * S * plane + WIDEST)  # for a tile that would overhang its band
    gathered = skip(spare, ROWS * WIDEST)
    for i in range(C * S * plane + WIDEST):
        staged[i] = 0
    while line < last_line:
        image, p = divmod(line, P)
        height = min(band, P - p, last_line - line)
        line += height
        for s in range(S):
            # Outputs q from `low` to `high` find tap s inside the image. The rest stay zero.
            shift = s * dilation_w - left
            low, high = max(-(shift // stride_w), 0), min(-((shift - W) // stride_w), Q)
            for c in range(C):
                for i in range(staged_rows):
                    row, to = p * stride_h + rows[i], skip(staged, (c * S + s) * plane + i * Q)
                    if 0 <= row < H:
                        at = ((image * C + c) * H + row) * W + low * stride_w + shift
                        _copy(skip(to, low), skip(x, at), high - low, stride_w)
                    else:
                        for q in range(Q):
                            to[q] = 0
        start = 0
        while start < height * Q:
            narrow = not lone and height * Q - start <= wide // 2  # a band's last few outputs
            step = lanes if narrow else wide
            count, pixels = min(step, height * Q - start), (skip(staged, start), offsets)
            if gather:
                for term in range(depth):
                    to = skip(gathered, places[term])
                    copy_by(8, 1, to, skip(staged, start + offsets[term]), WIDTH * lanes)
                pixels = gathered, places
            k = 0
            while k < filters:
                left_over = filters - k  # 8 are better done as 4 + 4 than as 6 + 4
                size = 1 if lone else FEWER_ROWS if left_over < ROWS or left_over == 8 else ROWS
                k = min(k, filters - size)  # the last tile may do a few filters again
                taps = skip(w, (image % groups * K + first_k + k) * depth), depth
                outputs = skip(y, ((image * K + first_k + k) * P + p) * Q + start)
                tile = (outputs, P * Q) if count == step else (spare, step)
                if lone:
                    sum_tile(1, LONE_WIDTH, tile, taps, pixels, depth, False)
                elif size == ROWS and narrow:
                    sum_tile(ROWS, 1, tile, taps, pixels, depth, False)
                elif size == ROWS:
                    sum_tile(ROWS, WIDTH, tile, taps, pixels, depth, False)
                elif narrow:
                    sum_tile(FEWER_ROWS, 1, tile, taps, pixels, depth, False)
                else:
                    sum_tile(FEWER_ROWS, WIDTH, tile, taps, pixels, depth, False)
                if count < step:
                    for f in range(size):
                        _copy(skip(outputs, f * P * Q), skip(spare, f * step), count, np.int64(1))
                k += size
            start += step


def _rows_behind(shape: ConvShape, band: int) -> tuple[Array, Array]:
    """The input rows that a band stages, and where among them each r of the filter starts.

    Filter rows that lie a whole number of strides apart share one run of staged rows.
    """
    later, phase = np.divmod(np.arange(shape.R) * shape.dilation[0], shape.stride[0])
    phases, run = np.unique(phase, return_inverse=True)
    height = band + later[-1]
    rows = phases[:, None] + shape.stride[0] * np.arange(height) - shape.top_left[0]
    return rows.ravel(), run * height + later


@functools.lru_cache(maxsize=64)
def _plan(shape: ConvShape, threads: int, lanes: int) -> Shares:
    S, P, Q = shape.S, shape.P, shape.Q
    images, C, K = shape.N * shape.groups, shape.C // shape.groups, shape.K // shape.groups
    # Threads share out the rows, and where those are few, the filters as well.
    across = max(threads // max(images, images * P * Q // BAND_OUTPUTS), 1)
    filters = FEWER_ROWS * ceil_div(K, FEWER_ROWS * across)
    lines = ceil_div(images * P, threads // ceil_div(K, filters))
    shares = [
        (line, min(line + lines, images * P), k, min(filters, K - k))
        for line in range(0, images * P, lines)
        for k in range(0, K, filters)
    ]
    band = max(BAND_VALUES // (C * S * Q * shape.stride[0]), ceil_div(BAND_OUTPUTS, Q))
    band = ceil_div(min(P, lines), ceil_div(min(P, lines), band))  # even bands
    rows, first = _rows_behind(shape, band)
    c, r, s = np.indices((C, shape.R, S)).reshape(3, -1)
    plane = 16 * (ceil_div(len(rows) * Q, 16) | 1)  # an odd number of cache lines, to use all sets
    offsets = (c * S + s) * plane + first[r] * Q
    gather = GATHERS and filters > GATHER_FILTERS and shape.depth <= GATHER_TERMS
    places = WIDTH * lanes * np.arange(shape.depth)
    sizes = band, len(rows), plane, gather, shape.groups, C, shape.H, shape.W, K, shape.R, S, P, Q
    steps = *shape.stride, shape.top_left[1], shape.dilation[1]
    table = np.concatenate([offsets, places, rows], dtype=np.int64)
    workspace = C * S * plane + (1 + ROWS) * WIDEST + gather * shape.depth * WIDTH * lanes
    return Shares(np.array([share + sizes + steps for share in shares], np.int64), table, workspace)


def run(x: Array, w: Array, y: Array, shape: ConvShape) -> None:
    launch(_kernel, x, w, y, _plan(shape, numba.get_num_threads(), VECTOR_BYTES // x.itemsize))


def why_unsupported(shape: ConvShape) -> str | None:
    if shape.depth > DEEPEST:
        return f"takes sums of up to {DEEPEST:,} products, not {shape.depth:,}"
    return None


@functools.lru_cache(maxsize=64)  # the wrapper asks on every call
def within_limits(shape: ConvShape) -> bool:
    rows, _ = _rows_behind(shape, min(shape.P, ceil_div(BAND_OUTPUTS, shape.Q)))
    staged = shape.C // shape.groups * shape.S * len(rows) * shape.Q
    return staged <= WORKSPACE or shape.P * shape.Q == 1


def is_preferred(shape: ConvShape, card: object) -> bool:
    """A job that NumPy does in a few milliseconds is not worth the first call's compilation."""
    unrolled = shape.N * shape.P * shape.Q * shape.C * shape.R * shape.S
    is_large = shape.flops > 200_000_000 or unrolled > (3 if shape.groups > 1 else 8) * 10**6
    return is_large and shape.P * shape.Q >= 16  # fewer leave a vector mostly empty


METHOD = Method(
    "numba_simd", "register tiles of vectors", "cpu", run, grouped=True,
    why_unsupported=why_unsupported, within_limits=within_limits, is_preferred=is_preferred,
)  # fmt: skip
