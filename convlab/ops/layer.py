"""A layer that is set up once and run many times, on cuDNN or on convlab's own kernels."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from convlab import floats
from convlab.gpu import arrays, runtime
from convlab.gpu.runtime import Array
from convlab.kernels import cudnn
from convlab.kernels.layout import permute
from convlab.ops import choice, dispatch
from convlab.ops.conv import conv2d
from convlab.shape import ConvShape, Pair, PairLike, pair, whole_number

_PLACES = {"gpu": "on the GPU", "sim": "in the simulator", "cpu": "on the CPU"}


def _window(axis: str, size: int, halo: int, taps: int, stride: int, upsample: int) -> Pair:
    """Along one axis of the caller's data: where the filters start to read, and how far."""
    inner = size - 2 * halo
    if inner < 1:
        raise ValueError(f"a halo of {halo} on each side leaves none of the {size} {axis} of x")
    if stride > 1 and upsample > 1:
        raise ValueError(f"the {axis} can have stride {stride} or upsample {upsample}, not both")
    if inner % stride:
        raise ValueError(f"stride {stride} must divide the {inner} {axis} inside the halo of x")
    # The filter is centred on the pixels that its output stands for.
    before = taps // 2 if upsample > 1 else int((taps - stride) / 2)
    needed = max(before, taps - stride - before)
    if halo < needed:
        raise ValueError(
            f"halo is {halo} {axis}, but filters of {taps} at stride {stride} need {needed}"
        )
    return halo - before, inner + taps - stride


class Layer:
    """The filters `w`, ready for NHWC images of shape `x_shape` that carry a halo of real values.

    Inside the halo an image is H x W, and the result is H/stride x W/stride, or with `upsample`
    H*sy x W*sx. `w` is (K, C, R, S); to upsample it is (K*sy*sx, C, R, S), a filter for each place
    in an enlarged pixel. cuDNN's fastest plan within `workspace_limit` bytes is used; by default
    the limit is the card's free memory shared among `layers` layers. Any other `method` runs on
    convlab's own kernels.
    """

    def __init__(
        self,
        w: Any,
        x_shape: Sequence[int],
        *,
        halo: PairLike = 0,
        stride: PairLike = 1,
        upsample: PairLike = 1,
        flip: bool = False,
        workspace_limit: int | None = None,
        layers: int = 1,
        method: str = "cudnn",
        device: str = "auto",
    ) -> None:
        w = arrays.as_array("w", w)
        self.dtype = arrays.float_type("w", w.dtype)
        whole = ConvShape.of(x_shape, w.shape, stride=stride, padding="same", layout="NHWC")
        N, C, K, R, S = whole.N, whole.C, whole.K, whole.R, whole.S
        self._upsample = sy, sx = pair("upsample", upsample, 1)
        if K % (sy * sx):
            raise ValueError(
                f"upsample {sy}x{sx} takes {sy * sx} filters for each feature, but w has {K}"
            )
        (top, H), (left, W) = map(
            _window, ("rows", "columns"), (whole.H, whole.W), pair("halo", halo, 0), (R, S),
            whole.stride, self._upsample,
        )  # fmt: skip
        self._corner = top, left
        self.shape = shape = ConvShape.of((N, C, H, W), w.shape, stride=stride)  # after the crop
        self.x_shape = whole.x_shape
        self.y_shape = N, shape.P * sy, shape.Q * sx, K // (sy * sx)

        layers = whole_number("layers", layers, 1)
        if workspace_limit is not None:
            workspace_limit = whole_number("workspace_limit", workspace_limit, 0)
        place = choice.place_for(method, device)
        chosen = choice.choose("conv2d", method, place, shape, self.dtype)
        w = w[:, :, ::-1, ::-1] if flip else w
        self._w = (arrays.to_gpu if place == "gpu" else arrays.to_host)(w).astype(self.dtype, "C")
        self.workspace_limit = workspace_limit
        self.plans: list[cudnn.Plan] = []
        self.using = f"convlab's method {chosen.name!r} {_PLACES[place]}"
        self._convolve: Callable[..., Any] = functools.partial(
            conv2d, stride=shape.stride, method=chosen.name
        )
        if chosen.kind == "cudnn" and 0 not in (N, C, K):
            self._set_up_cudnn(layers)
        add = None if self.dtype.itemsize == 2 else functools.partial(self._fill, accumulate=True)
        self._plan = dispatch.Plan(place, self.y_shape, self.dtype, self._fill, add)

    def _set_up_cudnn(self, layers: int) -> None:
        if self.workspace_limit is None:
            self.workspace_limit = runtime.cupy().cuda.Device().mem_info[0] // layers
        convolution = cudnn.Convolution(self.shape, self.dtype, self.workspace_limit)
        self._convolve = lambda x, w, out: convolution(x, w, out)
        self.plans = convolution.plans
        self.using = f"cuDNN's plan {self.plans[0].name}"

    def __repr__(self) -> str:
        return f"<Layer {self.x_shape} -> {self.y_shape}, using {self.using}>"

    def __call__(self, x: Any, out: Any = None, accumulate: bool = False) -> Any:
        """The NHWC result, where `x` lives; or written into `out`, or with `accumulate` added."""
        images = arrays.as_array("x", x)
        if images.shape != self.x_shape:
            raise ValueError(f"x has shape {images.shape}, but the layer is for {self.x_shape}")
        if floats.widest(arrays.float_type("x", images.dtype), self.dtype) != self.dtype:
            raise TypeError(f"x holds {images.dtype}, but the layer's filters are {self.dtype}")
        return dispatch.run(self._plan, x, {"x": images}, out, accumulate)

    def _fill(self, y: Array, x: Array, accumulate: bool = False) -> None:
        """Crop the images into NCHW, convolve them, and interleave the planes into NHWC."""
        xp = runtime.array_module(y)
        cropped = xp.empty(self.shape.x_shape, self.dtype)
        planes = xp.empty(self.shape.y_shape, self.dtype)
        permute.crop(arrays.packed(x, self.dtype), cropped, *self._corner)
        self._convolve(cropped, self._w, out=planes)
        permute.interleave(planes, y, self._upsample, accumulate)
