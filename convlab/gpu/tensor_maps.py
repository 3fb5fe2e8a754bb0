"""Tensor maps: how Hopper's copy engine, TMA, is told of an array and of the box that it copies."""

import ctypes
import functools
import itertools
import operator
from dataclasses import dataclass
from importlib import import_module
from typing import Any, Literal

Element = Literal["UINT16", "TFLOAT32"]  # the second is a float32, rounded as it is loaded


@dataclass(frozen=True)
class TensorMap:
    """A kernel's argument that stands for a contiguous buffer. Sizes go innermost first.

    A box's rows have 32, 64 or 128 bytes, and are swizzled in shared memory. With `corners` it is a
    map for im2col, and its box is (channels, pixels).
    """

    buffer: str
    element: Element
    sizes: tuple[int, ...]
    box: tuple[int, ...]
    # Where the first window's corner lies, from the first pixel, and the last's from the last.
    corners: tuple[tuple[int, int], tuple[int, int]] | None = None
    stride: tuple[int, int] = (1, 1)


@functools.lru_cache(maxsize=4096)  # memory pools hand out the same few addresses again and again
def encoded(description: TensorMap, address: int) -> bytes:
    """The driver's form of the map, for a buffer at that address."""
    api = import_module("cuda.bindings.driver")
    element = getattr(api.CUtensorMapDataType, f"CU_TENSOR_MAP_DATA_TYPE_{description.element}")
    sizes, value_bytes = description.sizes, 2 if description.element == "UINT16" else 4
    _, *pitches = itertools.accumulate(sizes[:-1], operator.mul, initial=value_bytes)
    array = element, len(sizes), address, *([*map(api.cuuint64_t, n)] for n in (sizes, pitches))
    steps = [*map(api.cuuint32_t, (1, *description.stride, 1)[: len(sizes)])]
    manner = (
        api.CUtensorMapInterleave.CU_TENSOR_MAP_INTERLEAVE_NONE,
        getattr(
            api.CUtensorMapSwizzle, f"CU_TENSOR_MAP_SWIZZLE_{description.box[0] * value_bytes}B"
        ),
        api.CUtensorMapL2promotion.CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
        api.CUtensorMapFloatOOBfill.CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE,  # zeros
    )
    if description.corners:
        box: Any = *description.corners, *description.box
        status, result = api.cuTensorMapEncodeIm2col(*array, *box, steps, *manner)
    else:
        box = [*map(api.cuuint32_t, description.box)]
        status, result = api.cuTensorMapEncodeTiled(*array, box, steps, *manner)
    if status:
        raise RuntimeError(f"the GPU's driver refused {description}: {status.name}")
    return ctypes.string_at(result.getPtr(), 128)
