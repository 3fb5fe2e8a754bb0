"""Lesson 20: the launch of cuda_grouped_fp16.cu. This file picks each block's tile."""

from convlab.cards import T4, Card
from convlab.gpu.job import Job, Launch
from convlab.kernels import cpp
from convlab.kernels.method import Method, fits_32_bits
from convlab.kernels.tensor_core.cuda_fp16 import card_lacks
from convlab.shape import ConvShape, ceil_div

# Each is the rows in half a tile, and the stages. The first that fits on every card is taken.
_TILINGS = (2, 2), (2, 1), (1, 1)
_MOST_REGISTERS = 128  # for a thread's share of its warp's 16 filters


def _shared_bytes(shape: ConvShape, half_rows: int, stages: int) -> int:
    rows = (2 * half_rows - 1) * shape.stride[0] + shape.span[0]
    columns = (7 + ceil_div(shape.span[1], shape.stride[1])) * shape.stride[1]
    pixel_bytes = 144 if shape.C // shape.groups < 16 else 160
    return stages * rows * columns * pixel_bytes + 16 * half_rows * 144


def _registers(shape: ConvShape) -> int:
    group = shape.C // shape.groups
    return 32 // min(group, 8) * shape.R * ceil_div(shape.S * group, 16)


def job_for(shape: ConvShape, card: Card) -> Job:
    half_rows, stages = next(t for t in _TILINGS if _shared_bytes(shape, *t) <= T4.shared_bytes)
    shared_bytes = _shared_bytes(shape, half_rows, stages)
    # Large filters leave registers for only two blocks, which then fetch them less often too.
    resident = min(4 if _registers(shape) <= 40 else 2, card.blocks_by_shared_memory(shared_bytes))
    tiles = shape.N * ceil_div(shape.P, 2 * half_rows) * ceil_div(shape.Q, 8)
    turns = ceil_div(tiles, max(resident * card.multiprocessors // (shape.C // 64), 1))
    grid = shape.C // 64, ceil_div(tiles, turns)
    launch = Launch("convolve", grid, 128, ("x", "w", *cpp.ENDING), shared_bytes)
    sizes = {"half_rows": half_rows, "stages": stages, "resident": resident}
    return cpp.job("tensor_core/cuda_grouped_fp16.cu", shape, card, [launch], **sizes)


def why_unsupported(shape: ConvShape) -> str | None:
    if shape.K != shape.C or shape.C % 64 or shape.C // shape.groups not in (4, 8, 16, 32):
        return (
            "needs as many filters as channels, a multiple of 64 of them, and groups of 4, 8, 16 "
            "or 32"
        )
    if _registers(shape) > _MOST_REGISTERS:
        return f"has no room in its registers for {shape.R}x{shape.S} filters in groups this wide"
    if _shared_bytes(shape, *_TILINGS[-1]) > T4.shared_bytes:
        return "has no room in shared memory for windows this wide or this far apart"
    return None


METHOD = Method(
    "cuda_grouped_fp16", "small groups on tensor cores, from a tile with its halo", "cuda-c++",
    job_for=job_for, grouped=True, layouts=("NHWC",), dtypes=("float16",),
    why_unsupported=why_unsupported, card_lacks=card_lacks, within_limits=fits_32_bits,
)  # fmt: skip
