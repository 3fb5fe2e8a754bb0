"""What the tuned CPU kernels do with vectors. Numba has none, so these are LLVM's own instructions.

A matrix is given as `(pointer, step)`: row i starts `i * step` values after the pointer, or
`step[i]` values after it if `step` is a table.

Numba compiles a function again for each constant that it is given, so the kernels pass those as
`np.int64(...)`. Its cache watches only a kernel's own file: after a change here, delete
`__pycache__`.
"""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import binding, ir
from numba.core import cgutils
from numba.extending import intrinsic

# A register tile is ROWS x WIDTH vectors. AVX-512 has twice as many registers, of twice the size.
ROWS = 6
WIDTH, VECTOR_BYTES = (4, 64) if binding.get_host_cpu_features().get("avx512f") else (2, 32)
_INDEX = ir.IntType(64)


def _lanes(pointer: Any) -> int:
    return 8 * VECTOR_BYTES // int(pointer.dtype.bitwidth)


def _row(build, matrix, i):
    pointer, step = cgutils.unpack_tuple(build, matrix, 2)
    i = _INDEX(i) if isinstance(i, int) else i
    if isinstance(step.type, ir.PointerType):
        return build.gep(pointer, [build.load(build.gep(step, [i]))])
    return build.gep(pointer, [build.mul(i, step)])


def _load(build, pointer, lanes):
    vector = ir.VectorType(pointer.type.pointee, lanes)
    return build.load(build.bitcast(pointer, vector.as_pointer()), align=1)


def _store(build, pointer, vector):
    build.store(vector, build.bitcast(pointer, vector.type.as_pointer()), align=1)


def _shuffle(build, a, b, picks):
    """Number the lanes of `a` and then of `b`, and take those in `picks`."""
    return build.shuffle_vector(a, b, ir.VectorType(ir.IntType(32), len(picks))(list(picks)))


@intrinsic
def skip(typing, pointer, count):
    """C's `pointer + count`."""

    def generate(context, build, signature, values):
        return build.gep(values[0], [values[1]])

    return pointer(pointer, numba.int64), generate


@intrinsic
def lanes_of(typing, pointer):
    """How many of its values fill a vector."""
    return numba.int64(pointer), lambda *_: _INDEX(_lanes(pointer))


@intrinsic(prefer_literal=True)
def sum_tile(typing, rows, width, tile, scalars, vectors, depth, resume):
    """`tile = scalars @ vectors`, or `+=` to resume, in `rows` x `width` vector registers."""

    def generate(context, build, signature, values):
        tile, scalars, vectors, depth, resume = values[2:]
        lanes = _lanes(signature.args[2][0]) * width.literal_value
        outputs = [_row(build, tile, i) for i in range(rows.literal_value)]
        zeros = ir.VectorType(outputs[0].type.pointee, lanes)(None)
        totals = [cgutils.alloca_once_value(build, zeros) for _ in outputs]
        with build.if_then(resume):
            for output, total in zip(outputs, totals, strict=True):
                build.store(_load(build, output, lanes), total)
        starts = [_row(build, scalars, i) for i in range(len(totals))]
        with cgutils.for_range(build, depth) as term:
            vector = _load(build, _row(build, vectors, term.index), lanes)
            for start, total in zip(starts, totals, strict=True):
                scalar = build.load(build.gep(start, [term.index]))
                scalar = build.insert_element(zeros, scalar, _INDEX(0))
                scalar = _shuffle(build, scalar, zeros, [0] * lanes)
                product = build.fmul(scalar, vector, flags=["contract"])
                build.store(build.fadd(build.load(total), product, flags=["contract"]), total)
        for output, total in zip(outputs, totals, strict=True):
            _store(build, output, build.load(total))

    if all(isinstance(size, numba.types.IntegerLiteral) for size in (rows, width)):
        return numba.void(rows, width, tile, scalars, vectors, numba.int64, numba.boolean), generate


@intrinsic(prefer_literal=True)
def copy_by(typing, lanes, step, target, source, count):
    """`target[:count] = source[::step]`, `lanes` at a time, for a step of 1 or 2."""

    def generate(context, build, signature, values):
        size, stride = lanes.literal_value, step.literal_value
        last = build.sub(values[4], _INDEX(size))
        with cgutils.for_range_slice(build, _INDEX(0), values[4], _INDEX(size)) as (i, _):
            i = build.select(build.icmp_signed("<", i, last), i, last)  # the last piece overlaps
            first = build.gep(values[3], [build.mul(i, _INDEX(stride))])
            vector = _load(build, first, size)
            if stride == 2:  # the second load starts one early, so as not to pass the source's end
                rest = _load(build, build.gep(first, [_INDEX(size - 1)]), size)
                picks = [*range(0, size, 2), *range(size + 1, 2 * size, 2)]
                vector = _shuffle(build, vector, rest, picks)
            _store(build, build.gep(values[2], [i]), vector)

    if all(isinstance(size, numba.types.IntegerLiteral) for size in (lanes, step)):
        return numba.void(lanes, step, target, source, numba.int64), generate


@intrinsic
def transpose_square(typing, target, source):
    """Transpose as many rows as a vector has lanes, by riffling their halves like cards."""

    def generate(context, build, signature, values):
        lanes = _lanes(source[0])
        half = lanes // 2
        rows = [_load(build, _row(build, values[1], i), lanes) for i in range(lanes)]
        riffle = [i // 2 + i % 2 * lanes for i in range(2 * lanes)]
        for _ in range(half.bit_length()):
            rows = [
                _shuffle(build, rows[i], rows[half + i], picks)
                for i in range(half)
                for picks in (riffle[:lanes], riffle[lanes:])
            ]
        for i, row in enumerate(rows):
            _store(build, _row(build, values[0], i), row)

    return numba.void(target, source), generate


class _Vector:
    """Arithmetic on these computes nothing. It writes the instructions that will."""

    def __init__(self, build: Any, value: Any) -> None:
        self.build, self.value = build, value

    def __add__(self, other: "_Vector") -> "_Vector":
        return _Vector(self.build, self.build.fadd(self.value, other.value))

    def __sub__(self, other: "_Vector") -> "_Vector":
        return _Vector(self.build, self.build.fsub(self.value, other.value))

    def __truediv__(self, number: float) -> "_Vector":
        return _Vector(self.build, self.build.fdiv(self.value, self.value.type(float(number))))


def on_vectors(formula: Callable[[Any], Any], side: int) -> Any:
    """Make `f(target, source)` from a formula on `side` x `side` values. Each becomes a vector."""

    @intrinsic
    def apply(typing, target, source):
        def generate(context, build, signature, values):
            rows = (_row(build, values[1], i) for i in range(side * side))
            vectors = [_Vector(build, _load(build, row, _lanes(source[0]))) for row in rows]
            results = formula(np.array(vectors).reshape(side, side)).ravel()
            rows = [_row(build, values[0], i) for i in range(len(results))]
            for row, result in zip(rows, results, strict=True):
                _store(build, row, result.value)

        return numba.void(target, source), generate

    return apply
