"""Running a CPU kernel once for each share of the work, as a GPU runs one for each block.

A kernel is `kernel(x, w, y, workspace, share, table)`, and all six are pointers, as in C. The first
four point to floats. The others point to int64: `share` tells this call what to do, and `table`
has positions that were worked out beforehand.
"""

import contextlib
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic

from convlab.gpu.runtime import Array
from convlab.kernels.cpu.numba_parallel import on_all_cores

CACHE_LINE = 64  # bytes


class Shares(NamedTuple):
    rows: Array  # a row for each share
    table: Array
    workspace: int  # floats that a share needs. They start on a cache line, and are not cleared


@intrinsic
def _call(typing, address, arguments):
    def generate(context, build, signature, values):
        pointer = ir.IntType(8).as_pointer()
        kind = ir.FunctionType(ir.VoidType(), [pointer] * len(arguments))
        pointers = (build.extract_value(values[1], i) for i in range(len(arguments)))
        kernel = build.inttoptr(values[0], kind.as_pointer())
        build.call(kernel, [build.inttoptr(value, pointer) for value in pointers])

    return numba.void(address, arguments), generate


@numba.njit
def _one_share(kernel, x, w, y, workspace, share, table):
    start = np.int64(workspace.ctypes.data)
    start += -start % CACHE_LINE
    _call(kernel, (x, w, y, start, np.int64(share.ctypes.data), np.int64(table.ctypes.data)))


@numba.njit(parallel=True)
def _all_shares(kernel, x, w, y, size, rows, table):
    """`kernel` is an address. Called by name, it would be optimised three more times in here."""
    for i in numba.prange(len(rows)):
        workspace = np.empty(size + CACHE_LINE, np.uint8)
        _one_share(kernel, x, w, y, workspace, rows[i], table)


with contextlib.suppress(RuntimeError):  # with no folder to write to, each process compiles
    _all_shares.enable_caching()


@functools.cache
def _compiled(kernel: Callable[..., None], dtype: np.dtype[Any]) -> Any:
    kinds = [numba.from_dtype(dtype)] * 4 + [numba.int64] * 2
    signature = numba.void(*map(numba.types.CPointer, kinds))
    with contextlib.suppress(RuntimeError):  # likewise
        return numba.cfunc(signature, error_model="numpy", cache=True)(kernel)
    return numba.cfunc(signature, error_model="numpy")(kernel)


def launch(kernel: Callable[..., None], x: Array, w: Array, y: Array, shares: Shares) -> None:
    """The arrays must be contiguous, and of one type."""
    compiled, (rows, table, workspace) = _compiled(kernel, x.dtype), shares
    addresses = compiled.address, x.ctypes.data, w.ctypes.data, y.ctypes.data
    on_all_cores(_all_shares, *addresses, workspace * x.itemsize, rows, table)
