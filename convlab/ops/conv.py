"""`conv2d`: check the arguments, choose a method, and make the plan that runs it."""

from collections.abc import Callable
from typing import Any

import numpy as np

from convlab.gpu import arrays, runtime
from convlab.gpu.runtime import Array
from convlab.kernels import epilogue, registry
from convlab.kernels.epilogue import Epilogue
from convlab.kernels.layout import relayout
from convlab.kernels.method import Method
from convlab.ops import choice, wrapper
from convlab.ops.dispatch import Operands, Plan, dispatch
from convlab.shape import ConvShape, PaddingLike, PairLike


def methods() -> list[str]:
    """The names that `conv2d(method=...)` takes on this machine, besides "auto".

    With no GPU it leaves out the `cuda_` methods, which the simulator can run with the `cpp` extra.
    It always leaves out those that need `tf32=True`.
    """
    place = choice.place_for("auto", "auto")
    exact = (method for method in registry.METHODS.values() if not method.tf32)
    return [method.name for method in exact if not choice.missing_for(method, place)]


def conv2d(
    x: Any,
    w: Any,
    bias: Any = None,
    *,
    stride: PairLike = 1,
    padding: PaddingLike = 0,
    dilation: PairLike = 1,
    groups: int = 1,
    layout: str = "NCHW",
    flip: bool = False,
    method: str = "auto",
    device: str = "auto",
    out: Any = None,
    accumulate: bool = False,
    residual: Any = None,
    activation: str | None = None,
    tf32: bool = False,
) -> Any:
    """Slide the filters `w`, shaped (K, C/groups, R, S), over the images `x`.

    This is cross-correlation, as in PyTorch; `flip=True` gives true convolution. The result lives
    where `x` lives. It is written into `out` if that is given, or with `accumulate` added to it.

    The result is `activation(convolution + bias + residual)`. The residual has the result's shape,
    and the activation is "relu" or "relu6". `tf32=True` allows float32 values to be rounded to TF32
    before they are multiplied, on the tensor cores of Ampere or newer.
    """
    given = {"x": x, "w": w} if bias is None else {"x": x, "w": w, "bias": bias}
    if residual is not None:
        given["residual"] = residual
    options = (
        stride,
        padding,
        dilation,
        groups,
        layout,
        1 if flip else 0,
        activation,
        1 if tf32 else 0,
    )
    return dispatch(plan_conv2d, method, device, given, options, out, accumulate)


def shape_and_type(operands: Operands, **options: Any) -> tuple[ConvShape, np.dtype[Any]]:
    """Check x, w and perhaps a bias against each other. `options` are those of `ConvShape.of`."""
    dtype = arrays.result_type(operands)
    shape = ConvShape.of(operands["x"].shape, operands["w"].shape, **options)
    check_bias(operands, shape.K)
    return shape, dtype


def check_bias(operands: Operands, K: int) -> None:
    if (bias := operands.get("bias")) is not None and bias.shape != (K,):
        raise ValueError(f"bias must have shape ({K},), one value a filter, not {bias.shape}")


def plan_conv2d(
    place: choice.Place, name: str, operands: Operands, stride: PairLike, padding: PaddingLike,
    dilation: PairLike, groups: int, layout: str, flip: int, activation: str | None, tf32: int,
) -> Plan:  # fmt: skip
    shape, dtype = shape_and_type(
        operands, stride=stride, padding=padding, dilation=dilation, groups=groups, layout=layout
    )
    epilogue.check_activation(activation)
    if (residual := operands.get("residual")) is not None and residual.shape != shape.y_shape:
        raise ValueError(f"residual has shape {residual.shape}, but the result has {shape.y_shape}")
    method = choice.choose("conv2d", name, place, shape, dtype, tf32=bool(tf32))

    def fill(y: Array, x: Array, w: Array, bias: Array = None, residual: Array = None) -> None:
        x, y = arrays.channels_first(x, layout), arrays.channels_first(y, layout)
        bias = None if bias is None else arrays.packed(bias, dtype)
        if residual is not None:
            residual = arrays.channels_first(residual.astype(dtype, copy=False), layout)
        w = w[:, :, ::-1, ::-1] if flip else w
        wrapper.run(method, x, w, y, shape, Epilogue(bias, residual, activation))

    launch = launcher(method, place, shape, dtype, operands, activation, flip)
    return Plan(place, shape.y_shape, dtype, launch or fill)


def launcher(
    method: Method, place: choice.Place, shape: ConvShape, dtype: np.dtype[Any], operands: Operands,
    activation: str | None = None, flip: int = 0,
) -> Callable[..., None] | None:  # fmt: skip
    """Return a plan's `fill` that calls the method's job itself, or None if it needs the wrapper.

    A small layer is over in a few microseconds, which is less than the wrapper takes. A gradient's
    two inputs take the places of x and w, and like w the second is an NCHW view.
    """
    layout = shape.layout
    needs_no_copy = place == "gpu" and layout in method.layouts and dtype.name in method.dtypes
    if not (method.job_for and needs_no_copy and wrapper.takes_whole(method, shape)):
        return None
    fused = Epilogue(None, operands.get("residual"), activation)
    job = epilogue.load(method.job_for, fused, shape, dtype=dtype)
    as_taken = operands | {"w": arrays.in_layout(operands["w"], layout)}
    are_ready = all(runtime.is_cupy(a) and arrays.is_packed(a, dtype) for a in as_taken.values())

    def launch(y: Array, x: Array, w: Array, bias: Array = None, residual: Array = None) -> None:
        if flip or not are_ready:
            w = relayout.packed_as(w[:, :, ::-1, ::-1] if flip else w, layout, dtype)
            x, bias, residual = (
                None if array is None else arrays.packed(array, dtype)
                for array in (x, bias, residual)
            )
        job(x, w, y, bias, residual)

    return launch
