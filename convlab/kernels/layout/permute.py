"""Between NHWC and NCHW through a shared tile, so that reads and writes are both coalesced.

Lesson 17. pixels (N, H, W, C) <-> planes (N, C, H, W).

A block moves 32 pixels of one row by 32 channels. On the NHWC side a warp runs along the channels,
on the NCHW side along the pixels. The way in also crops a halo; the way out also interleaves
sub-filters, and can add to what is there.
"""

from convlab import cuda
from convlab.gpu.runtime import Array
from convlab.shape import Pair, ceil_div

TILE = 32
PADDED = TILE + 1  # so that a column of the tile lies in 32 different banks
WARPS = 8


@cuda.jit(device=True)
def _corner(planes):
    """The first element of this block's tile. Only the grid's x is long enough for any array."""
    _, C, H, W = planes.shape
    across, deep = (W + TILE - 1) // TILE, (C + TILE - 1) // TILE
    block = cuda.blockIdx.x
    row = block // (across * deep)
    return row // H, block // across % deep * TILE, row % H, block % across * TILE


@cuda.jit
def crop_kernel(pixels, planes, top, left):
    tile = cuda.shared.array((TILE, PADDED), planes.dtype)
    _, C, H, W = planes.shape
    n, c, h, w = _corner(planes)
    lane = cuda.threadIdx.x
    for i in range(cuda.threadIdx.y, TILE, WARPS):
        if w + i < W and c + lane < C:
            tile[i, lane] = pixels[n, top + h, left + w + i, c + lane]
    cuda.syncthreads()
    for i in range(cuda.threadIdx.y, TILE, WARPS):
        if w + lane < W and c + i < C:
            planes[n, c + i, h, w + lane] = tile[lane, i]


@cuda.jit
def interleave_kernel(planes, pixels, up_rows, up_columns, accumulate):
    tile = cuda.shared.array((TILE, PADDED), planes.dtype)
    _, C, H, W = planes.shape
    n, c, h, w = _corner(planes)
    lane = cuda.threadIdx.x
    for i in range(cuda.threadIdx.y, TILE, WARPS):
        if w + lane < W and c + i < C:
            tile[lane, i] = planes[n, c + i, h, w + lane]
    cuda.syncthreads()
    # Plane (k * up_rows + a) * up_columns + b is feature k at place (a, b) of each enlarged pixel.
    k = (c + lane) // (up_rows * up_columns)
    row = h * up_rows + (c + lane) // up_columns % up_rows
    b = (c + lane) % up_columns
    for i in range(cuda.threadIdx.y, TILE, WARPS):
        if w + i < W and c + lane < C:
            if accumulate:
                pixels[n, row, (w + i) * up_columns + b, k] += tile[i, lane]
            else:
                pixels[n, row, (w + i) * up_columns + b, k] = tile[i, lane]


def _launch(planes: Array) -> tuple[int, Pair]:
    N, C, H, W = planes.shape
    return N * H * ceil_div(C, TILE) * ceil_div(W, TILE), (TILE, WARPS)


def _movable(array: Array) -> Array:
    """Moving 16-bit floats needs no arithmetic, so their bits travel as integers."""
    return array.view("int16") if array.dtype.itemsize == 2 else array


def crop(pixels: Array, planes: Array, top: int, left: int) -> None:
    """Fill NCHW `planes` from the part of NHWC `pixels` that starts at (top, left)."""
    if planes.size:
        crop_kernel[_launch(planes)](_movable(pixels), _movable(planes), top, left)


def interleave(planes: Array, pixels: Array, upsample: Pair, accumulate: bool) -> None:
    """Write NCHW `planes` into NHWC `pixels`, or add them (float32 and float64 only)."""
    if planes.size:
        launch = interleave_kernel[_launch(planes)]
        launch(_movable(planes), _movable(pixels), *upsample, accumulate)
