"""Holding a launch's arguments against the kernel's parameters.

A GPU is handed bare bytes, and reads them as whatever the kernel declares. So a double for a
float, or a strided array for a pointer, gives wrong numbers there and no error.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from convlab.simulator.core.errors import ArgumentError, LaunchError
from convlab.simulator.cpp.compiler import Compiled, compile_to_ptx
from convlab.simulator.cpp.parameters import Parameter


def checked_arguments(compiled: Compiled, args: Sequence[Any]) -> list[Any]:
    """Arrays as they came, None for a null pointer, and numbers in the parameters' own types."""
    parameters = compiled.parameters
    if len(args) != len(parameters):
        declared = ", ".join(f"{each.type} {each.name}" for each in parameters)
        raise ArgumentError(
            f"{compiled.name}({declared}) takes {len(parameters)} "
            f"argument{'s' * (len(parameters) != 1)}, but was given {len(args)}"
        )
    return [
        (_pointer if parameter.is_pointer else _value)(parameter, argument)
        for parameter, argument in zip(parameters, args, strict=True)
    ]


def checked_constants(kernel: Any) -> dict[str, np.ndarray]:
    """The bytes with which each of a kernel's `__constant__` variables is to begin."""
    checked = {}
    for name, value in getattr(kernel, "constants", {}).items():  # CuPy's kernels have none
        if not name.isidentifier() or not re.search(rf"__constant__[^;]*\b{name}\b", kernel.code):
            raise LaunchError(f"the source of {kernel.name} has no __constant__ called {name}")
        # The compiler reports the variable's type and size as those of a kernel's parameters.
        probe = f"\n__global__ void __probe(decltype(&::{name}), char (*)[sizeof(::{name})]) {{}}"
        pointer, size = compile_to_ptx(kernel.code + probe, "__probe", kernel.options).parameters
        declared = re.sub(r" ?\(\*\)|\*$", "", pointer.type)
        array = np.array(value, order="C")
        _pointer(replace(pointer, name=name, type=declared), array)
        if array.nbytes > int(re.findall(r"\d+", size.type)[0]):
            raise LaunchError(f"{name} is declared {declared}, but was given {array.size} values")
        checked[name] = array.ravel().view(np.uint8)
    return checked


def _pointer(parameter: Parameter, array: Any) -> Any:
    if array is None:
        return None
    name, wanted = parameter.name, parameter.dtype
    declared = f"{name} is declared {parameter.type}"
    if not _is_array(array):
        mend = f"np.array(..., np.{wanted})" if wanted else "an array"
        raise ArgumentError(f"{declared}, but was given {_a(array)}: pass {mend}, or None for null")
    if array.dtype.hasobject or not array.dtype.isnative or not _may_point_to(parameter, array):
        mend = f"np.{wanted}" if wanted else "a numeric type in this machine's byte order"
        if "bfloat16" in parameter.type:  # a cast would round the values to whole numbers
            raise ArgumentError(
                f"{declared}, but the array holds {array.dtype}. Pass "
                f"{name}.astype(ml_dtypes.bfloat16), or the upper halves of float32: "
                f"({name}.view(np.uint32) >> 16).astype(np.uint16)"
            )
        raise ArgumentError(
            f"{declared}, but the array holds {array.dtype}: make it as {mend}, or convert it "
            "with astype"
        )
    if not _is_contiguous(array):
        raise LaunchError(
            f"{name} is a strided array, such as a slice or a transpose, but a pointer has no "
            f"strides: pass a contiguous copy, such as np.ascontiguousarray({name})"
        )
    if isinstance(array, np.ndarray) and not array.flags.writeable and not parameter.is_const:
        raise LaunchError(
            f"{declared}, but the array is read-only: pass a copy, or declare the pointer const"
        )
    return array


def _may_point_to(parameter: Parameter, array: Any) -> bool:
    wanted, given = parameter.dtype, array.dtype
    if wanted is None or wanted == given or (wanted.kind in "iu" and wanted.itemsize == 1):
        return True  # a struct, void or bytes
    if given.fields or given.kind == "c":  # records or complex numbers, for such as float2
        parts = [field[0].base for field in given.fields.values()] if given.fields else []
        return all(part == wanted for part in parts or [np.empty(0, given).real.dtype])
    if "bfloat16" in parameter.type:
        return given.name in ("bfloat16", "int16")
    # Signed and unsigned words hold the same bits.
    return wanted.kind in "iu" and given.kind in "iu" and wanted.itemsize == given.itemsize


def _is_array(thing: Any) -> bool:
    return hasattr(thing, "strides") and hasattr(thing, "dtype") and not np.isscalar(thing)


def _is_contiguous(array: Any) -> bool:
    return array.is_c_contiguous() if hasattr(array, "copy_to_host") else array.flags.c_contiguous


def _value(parameter: Parameter, value: Any) -> Any:
    name, wanted = parameter.name, parameter.dtype
    declared = f"{name} is declared {parameter.type}"
    if wanted is None or wanted.itemsize != parameter.itemsize:
        return _record(parameter, value)
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value[()]
    if not isinstance(value, int | float | np.integer | np.floating | np.bool_):
        mend = ", or declare it as a pointer" if _is_array(value) else ""
        raise ArgumentError(f"{declared}, but was given {_a(value)}: pass a number{mend}")
    if isinstance(value, np.generic) and value.dtype == wanted:
        return value
    if "bfloat16" in parameter.type:
        raise ArgumentError(f"{declared}, which NumPy lacks: pass its bits as np.uint16")
    if wanted.kind == "f":
        if wanted.itemsize == 8 and type(value) is float:
            return wanted.type(value)
        raise ArgumentError(f"{declared}, but was given {_a(value)}: pass np.{wanted}({value})")
    if isinstance(value, float | np.floating):
        raise ArgumentError(f"{declared}, but was given {value}: pass an integer (// makes one)")
    least, most = (0, 1) if wanted.kind == "b" else (np.iinfo(wanted).min, np.iinfo(wanted).max)
    if not least <= int(value) <= most:
        raise LaunchError(f"{declared}, which holds {least} to {most}, but was given {value}")
    return wanted.type(int(value))


def _record(parameter: Parameter, value: Any) -> np.void:
    """A struct or a vector, passed by value. As in CuPy, an array of one record will do."""
    is_numpy = isinstance(value, np.ndarray | np.generic) and not value.dtype.hasobject
    fits = is_numpy and value.nbytes == parameter.itemsize and value.dtype.isnative
    if fits and (value.dtype.kind == "V" or _may_point_to(parameter, value)):
        is_record = value.dtype.fields and value.size == 1
        return np.frombuffer(value.tobytes(), value.dtype if is_record else f"V{value.nbytes}")[0]
    given = f"{value.nbytes} bytes of {value.dtype}" if is_numpy else _a(value)
    raise ArgumentError(
        f"{parameter.name} is declared {parameter.type}, of {parameter.itemsize} bytes, but was "
        f"given {given}: pass a NumPy record with its fields, of np.dtype([...], align=True)"
    )


def _a(thing: Any) -> str:
    if _is_array(thing):
        return "an array"
    if type(thing) is float:
        return "a Python float, which is a double"
    library = "NumPy" if isinstance(thing, np.generic) else "Python"
    return "None" if thing is None else f"a {library} {type(thing).__name__}"
