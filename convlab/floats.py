"""The floating-point types. NumPy has no bfloat16 of its own, so it and CuPy use ml_dtypes'."""

import importlib
from typing import Any

import numpy as np

HALVES = "float16", "bfloat16"  # the 16-bit types, whose products are summed in float32


def named(name: str) -> np.dtype[Any]:
    """The type called `name`. Importing ml_dtypes is what teaches NumPy the name "bfloat16"."""
    if name == "bfloat16":
        importlib.import_module("ml_dtypes")
    return np.dtype(name)


def limits(dtype: Any) -> Any:
    """`np.finfo`, for bfloat16 too."""
    is_bfloat = np.dtype(dtype).name == "bfloat16"
    return (importlib.import_module("ml_dtypes") if is_bfloat else np).finfo(dtype)


def widest(*types: np.dtype[Any]) -> np.dtype[Any]:
    """The type that holds all of these. Only float32 holds both float16 and bfloat16."""
    if len(set(types)) == 1:
        return types[0]
    return np.dtype(np.float64 if np.dtype(np.float64) in types else np.float32)


def mean(array: Any, axes: tuple[int, ...]) -> Any:
    """`array.mean(axes)`. Left to itself, NumPy would round a sum of bfloat16 at every step."""
    if array.dtype.name == "bfloat16":
        return array.astype(np.float32).mean(axes).astype(array.dtype)
    return array.mean(axes)
