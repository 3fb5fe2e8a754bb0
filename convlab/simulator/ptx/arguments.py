"""From a C++ kernel and a launch's arguments to a program and the values for its threads."""

from __future__ import annotations

from typing import Any

import numpy as np

from convlab.simulator.binding import Arguments
from convlab.simulator.core.program import Program
from convlab.simulator.cpp import checked_arguments, checked_constants, compile_to_ptx
from convlab.simulator.ptx.translate import translate


def bind(kernel: Any, given: Any) -> tuple[Program, Arguments]:
    """`kernel` has the `code`, `name` and `options` of a `RawKernel`, ours or CuPy's."""
    compiled = compile_to_ptx(kernel.code, kernel.name, kernel.options)
    values, translated = checked_arguments(compiled, given), translate(compiled)
    arguments = Arguments()
    for parameter, value in zip(compiled.parameters, values, strict=True):
        if parameter.is_pointer and value is not None:
            is_bfloat = isinstance(value, np.ndarray) and value.dtype.name == "bfloat16"
            arguments.add_array(parameter.name, value.view(np.uint16) if is_bfloat else value)
        else:
            arguments.values.append(value)
    constants = checked_constants(kernel)
    regions = [region for region, _ in translated.variables]
    for region, array in zip(regions, translated.arrays(), strict=True):
        if region.space == "const" and region.name in constants:
            array, data = array.copy(), constants[region.name]
            array.view(data.dtype)[: data.size] = data
        arguments.add_array(region.name, array)
    arguments.make_views()
    for region, view in zip(regions, arguments.values[len(values) :], strict=True):
        view.buffer.space, view.buffer.writable = region.space, region.space == "global"
    return translated.program, arguments
