"""The epilogue of a convolution: activation(sums + bias + residual).

A C++ method does it as it writes the result, with epilogue.cuh. Any other takes one more pass.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from convlab.gpu import runtime
from convlab.gpu.arrays import outermost_first
from convlab.gpu.job import Job
from convlab.gpu.runtime import Array
from convlab.kernels import bfloat

ACTIVATIONS = {"relu": np.inf, "relu6": 6}  # each clips its input between 0 and this
UNFUSED = {"RESIDUAL": 0, "ACTIVATION": 0}  # the constants of epilogue.cuh, as a job is planned


@dataclass(frozen=True, eq=False)
class Epilogue:
    """Any part may be None. The bias is (K,), and the residual is an NCHW view, like the result."""

    bias: Array = None
    residual: Array = None
    activation: str | None = None

    def __getitem__(self, part: tuple[slice, ...]) -> "Epilogue":
        """The epilogue of `y[part]`."""
        bias = None if self.bias is None else self.bias[part[1]]
        residual = None if self.residual is None else self.residual[part]
        return Epilogue(bias, residual, self.activation)

    def write(self, sums: Array, y: Array) -> None:
        """Finish `sums` into `y`. Both are NCHW views, perhaps the same, and `sums` is spoiled."""
        bias = None if self.bias is None else self.bias[None, :, None, None]
        terms = [term for term in (bias, self.residual) if term is not None]
        if sums is y and not (terms or self.activation):
            return
        # CuPy's threads follow the axes, so these are put in the order of y's memory.
        axes = outermost_first(y)
        result = y.transpose(axes)
        if runtime.is_cupy(y) and (terms or self.activation):
            inputs = (result if a is y else a.transpose(axes) for a in (sums, *terms))
            _one_pass(len(terms), self.activation, y.dtype == np.float64)(*inputs, result)
            return
        with np.errstate(all="ignore"):  # infinity and NaN pass in silence, as on a GPU
            for term in terms:
                sums += term
            if self.activation:
                sums.clip(0, ACTIVATIONS[self.activation], out=sums)
            if sums is not y:
                result[...] = sums.transpose(axes)


NONE = Epilogue()


@functools.cache
def _one_pass(terms: int, activation: str | None, is_float64: bool) -> Any:
    names, real = "abc"[: 1 + terms], "double" if is_float64 else "float"
    code = f"{real} value = {' + '.join(f'({real}){name}' for name in names)};"
    if activation:
        code += "if (value < 0) value = 0;"
        if np.isfinite(top := ACTIVATIONS[activation]):
            code += f"if (value > {top}) value = {top};"
    inputs = ", ".join(f"{name.upper()} {name}" for name in names)  # each has a type of its own
    return runtime.cupy().ElementwiseKernel(inputs, "Y y", f"{code} y = (Y)value;", "epilogue")


def check_activation(activation: Any) -> None:
    if activation is not None and not (isinstance(activation, str) and activation in ACTIVATIONS):
        names = ", ".join(map(repr, ACTIVATIONS))
        raise ValueError(f"activation must be None or one of {names}; not {activation!r}")


def fused_job(
    job_for: Callable[..., Job], has_residual: bool, activation: str | None, *arguments: Any
) -> Job:
    """The job that `job_for(*arguments)` plans, compiled with this epilogue."""
    job = job_for(*arguments)
    fused = {"RESIDUAL": has_residual, "ACTIVATION": (None, *ACTIVATIONS).index(activation)}
    return replace(job, constants=job.constants | fused)


def load(
    job_for: Callable[..., Job], epilogue: Epilogue, *arguments: Any, dtype: np.dtype[Any]
) -> Callable[..., None]:
    """Like `launches.load`, for a job on this type that ends in an epilogue of this kind."""
    if epilogue.residual is None and not epilogue.activation:
        return bfloat.load(job_for, *arguments, dtype=dtype)
    fusion = epilogue.residual is not None, epilogue.activation
    return bfloat.load(fused_job, job_for, *fusion, *arguments, dtype=dtype)
