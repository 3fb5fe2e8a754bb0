"""Taking in the caller's arrays, whichever library made them, and moving them about."""

import contextlib
from typing import Any

import numpy as np

from convlab import floats, tensors
from convlab.gpu import runtime
from convlab.gpu.runtime import Array
from convlab.simulator import host

ALIGNMENT = 16  # bytes that a vector load moves, from an address that is a multiple of them


def is_simulated(value: Any) -> bool:
    """Whether `value` is a device array of the simulator's."""
    return isinstance(value, host.DeviceArray)


def is_on_a_card(value: Any) -> bool:
    """Whether `value` is any library's array on a real GPU."""
    return hasattr(value, "__cuda_array_interface__")


def as_array(name: str, value: Any) -> Array:
    """A NumPy or CuPy array for `value`, in the memory where it already lives."""
    if type(value) is np.ndarray or runtime.is_cupy(value):
        return value
    if is_simulated(value):
        return value.copy_to_host()
    value = tensors.unwrapped(name, value)
    if (bits := tensors.bits_of_bfloat16(value)) is not None:
        return _view_on_its_card(bits).view(floats.named("bfloat16"))
    if hasattr(value, "__cuda_array_interface__"):
        return _view_on_its_card(value)
    if np.ma.is_masked(value):
        raise TypeError(f"{name} has masked values: say what they stand for with {name}.filled()")
    try:
        return np.asarray(value)
    except ValueError as error:
        raise ValueError(f"{name} is not an array: {error}") from None


def _view_on_its_card(value: Any) -> Array:
    """CuPy would copy another library's array to the current card, if it lay on a second one."""
    cupy, address = runtime.cupy(), value.__cuda_array_interface__["data"][0]
    card = cupy.cuda.runtime.pointerGetAttributes(address).device if address else None
    with cupy.cuda.Device(card):
        return cupy.asarray(value)


def float_type(name: str, dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The type that an argument counts as: floats stay, integers and bools are float32."""
    if dtype.kind in "biu":
        return np.dtype(np.float32)
    if dtype.kind == "f" and dtype.itemsize <= 8:
        return np.dtype(f"f{dtype.itemsize}")
    if dtype.name == "bfloat16":
        return floats.named("bfloat16")
    kinds = "bfloat16, float16, float32, float64, integers or bools"
    raise TypeError(f"{name} must hold {kinds}, not {dtype}")


def result_type(operands: dict[str, Array]) -> np.dtype[Any]:
    return floats.widest(*(float_type(name, array.dtype) for name, array in operands.items()))


def checked_out(out: Any, x: Array, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    """The caller's `out` as an array, if it can take a result of this shape and type."""
    if not hasattr(out, "shape"):
        raise TypeError(f"out must be an array, not a {type(out).__name__}")
    target = as_array("out", out)
    if target.shape != shape:
        raise ValueError(f"out has shape {target.shape}, but the result has {shape}")
    if target.dtype.newbyteorder("=") != dtype:
        raise TypeError(f"out holds {target.dtype}, but the result is {dtype}")
    if runtime.is_cupy(target) != runtime.is_cupy(x):
        raise TypeError("out must live where x lives: both on the host or both on the GPU")
    if runtime.is_cupy(target):  # CuPy has no read-only arrays, so ask the library that owns it
        out = tensors.unwrapped("out", out)
        is_read_only = target is not out and out.__cuda_array_interface__["data"][1]
    else:
        is_read_only = not target.flags.writeable
    if is_read_only:
        raise ValueError("out is read-only")
    return target


def on_card_of(array: Array) -> Any:
    """A `with` block in which the array's card is the current one, if it is on a card."""
    return array.device if runtime.is_cupy(array) else contextlib.nullcontext()


def to_host(array: Array) -> Array:
    return array.get() if runtime.is_cupy(array) else array


def to_gpu(array: Array) -> Array:
    """The array on CuPy's current card."""
    if not runtime.is_cupy(array):
        array = array.astype(array.dtype.newbyteorder("="), order="C", copy=False)
    elif array.data.device_id == runtime.current_device():
        return array
    return runtime.cupy().asarray(array)


def to_memory_of(home: Any, array: Array) -> Any:
    """Return `array` in the memory that `home` is in: the host's, a card's or the simulator's."""
    if is_simulated(home):
        return host.to_device(to_host(array))
    with on_card_of(home):
        return to_gpu(array) if runtime.is_cupy(home) else to_host(array)


def channels_first(array: Array, layout: str) -> Array:
    """An NCHW view of an array that is in `layout`."""
    return array.transpose((0, 3, 1, 2)) if layout == "NHWC" else array


def in_layout(array: Array, layout: str) -> Array:
    """A view in `layout` of an NCHW array."""
    return array.transpose(0, 2, 3, 1) if layout == "NHWC" else array


def outermost_first(array: Array) -> list[int]:
    """The array's axes in the order that they lie in memory."""
    return sorted(range(array.ndim), key=lambda axis: -array.strides[axis])


def is_packed(array: Array, dtype: np.dtype[Any]) -> bool:
    """Whether a kernel can take the array as it is: contiguous, and aligned for vector loads."""
    if array.dtype != dtype or not array.flags.c_contiguous:
        return False
    return array.flags.aligned if isinstance(array, np.ndarray) else not array.data.ptr % ALIGNMENT


def packed(array: Array, dtype: np.dtype[Any]) -> Array:
    return array if is_packed(array, dtype) else array.astype(dtype, order="C")
