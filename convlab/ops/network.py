"""ResNet-18's forward pass. Each bias, shortcut and ReLU is fused into a convolution."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from convlab import floats
from convlab.gpu import arrays, runtime
from convlab.gpu.runtime import Array
from convlab.kernels.epilogue import Epilogue
from convlab.kernels.layout import relayout
from convlab.kernels.pooling import max_pool
from convlab.ops.choice import place_for
from convlab.ops.conv import conv2d
from convlab.shape import ConvShape

LAYOUT_OF = {"float32": "NCHW", "float16": "NHWC", "bfloat16": "NHWC"}  # those of the tuned kernels


def _layers() -> dict[str, ConvShape]:
    def layer(C: int, H: int, K: int, R: int, stride: int = 1) -> ConvShape:
        return ConvShape.of((1, C, H, H), (K, C, R, R), stride=stride, padding=R // 2)

    layers = {"conv1": layer(3, 224, 64, 7, stride=2)}
    C, H = 64, 56
    for stage, K in enumerate((64, 128, 256, 512), start=1):
        for block in (f"layer{stage}.0", f"layer{stage}.1"):
            stride = K // C  # where the channels double, the image halves
            layers[f"{block}.conv1"] = layer(C, H, K, 3, stride)
            layers[f"{block}.conv2"] = layer(K, H // stride, K, 3)
            if stride > 1:
                layers[f"{block}.downsample"] = layer(C, H, K, 1, stride)
            C, H = K, H // stride
    return layers


LAYERS = _layers()  # each convolution's shape for one 224 x 224 picture, in the order that they run


def features(x: Any, layer: Callable[..., Any], pool: Callable[[Any], Any]) -> Any:
    """The network up to its last maps, given `layer(name, x, residual, activation)`."""
    x = pool(layer("conv1", x, None, "relu"))
    for block in (name.removesuffix(".conv2") for name in LAYERS if name.endswith("conv2")):
        branch = layer(f"{block}.conv1", x, None, "relu")
        if f"{block}.downsample" in LAYERS:
            branch = layer(f"{block}.conv2", branch, None, None)
            x = layer(f"{block}.downsample", x, branch, "relu")
        else:
            x = layer(f"{block}.conv2", branch, x, "relu")
    return x


@dataclass(frozen=True, repr=False)
class ResNet18:
    """Each layer's filters and bias, with batch norm folded in. "fc" is the final matrix."""

    filters: dict[str, Array]
    biases: dict[str, Array]

    def __repr__(self) -> str:
        return f"<ResNet-18, {sum(w.size for w in self.filters.values()):,} weights>"

    @functools.cached_property
    def _copies(self) -> dict[Any, ResNet18]:
        return {}

    def _beside(self, x: Array) -> ResNet18:
        """The weights as the kernels take them: in the memory, the type and the layout of `x`."""
        if not runtime.is_cupy(x):
            return self
        key, layout = (x.device.id, x.dtype), LAYOUT_OF[x.dtype.name]
        if key not in self._copies:
            filters = self.filters | {"fc": self.filters["fc"][:, :, None, None]}
            for name, w in filters.items():
                w = arrays.to_gpu(arrays.in_layout(w, layout).astype(x.dtype))
                filters[name] = arrays.channels_first(w, layout)
            biases = {name: arrays.to_gpu(b.astype(x.dtype)) for name, b in self.biases.items()}
            self._copies[key] = ResNet18(filters, biases)
        return self._copies[key]

    def __call__(
        self,
        x: Any,
        *,
        method: str = "auto",
        device: str = "auto",
        replace: Mapping[str, Callable[..., Any]] | None = None,
        maps: dict[str, Array] | None = None,
        dtype: Any = np.float32,
    ) -> Array:
        """The logits, (N, 1000) in float32 on the host, for prepared images `x`, (N, 3, H, W).

        `replace` names layers to run as `function(x, w, stride=..., padding=...)`; the bias is
        added afterwards. A dict given as `maps` receives each convolution's output. With
        a `dtype` of float16 or bfloat16, the weights and every layer's result are rounded to that.
        """
        if np.dtype(dtype).name not in LAYOUT_OF:
            raise TypeError(f"dtype must be float32, float16 or bfloat16, not {np.dtype(dtype)}")
        if unknown := sorted((replace or {}).keys() - LAYERS.keys()):
            raise ValueError(f"replace names {unknown[0]!r}; the layers are {', '.join(LAYERS)}")
        move = arrays.to_gpu if place_for(method, device) == "gpu" else arrays.to_host
        x = move(arrays.as_array("x", x)).astype(dtype, copy=False)
        logits = self.forward(x, replace, maps, method=method, device=device)
        return arrays.to_host(logits).astype(np.float32, copy=False)

    def forward(
        self, x: Array, replace: Mapping[str, Callable[..., Any]] | None = None,
        maps: dict[str, Array] | None = None, **where: Any,
    ) -> Array:  # fmt: skip
        """The logits in the memory and the type of `x`. On a GPU it never waits for the card."""
        if x.ndim != 4:
            raise ValueError(f"x must have 4 axes (N, 3, H, W), not {x.ndim}: {x.shape}")
        net, layout, replace = self._beside(x), LAYOUT_OF[x.dtype.name], replace or {}

        def convolve(x: Array, w: Array, bias: Array, residual: Array, **options: Any) -> Array:
            x, residual = (a if a is None else arrays.in_layout(a, layout) for a in (x, residual))
            y = conv2d(x, w, bias, residual=residual, layout=layout, **options, **where)
            return arrays.channels_first(y, layout)

        def weights(name: str) -> list[Array]:
            return [a.astype(x.dtype, copy=False) for a in (net.filters[name], net.biases[name])]

        def layer(name: str, x: Array, residual: Array, activation: str | None) -> Array:
            (w, bias), shape = weights(name), LAYERS[name]
            options: dict[str, Any] = {"stride": shape.stride[0], "padding": shape.top_left[0]}
            if name in replace:
                y = _readers_layer(name, replace[name], x, w, options) + bias[:, None, None]
            elif maps is None:
                return convolve(x, w, bias, residual, activation=activation, **options)
            else:  # a map shows the values before the ReLU, which a fused call never writes
                y = convolve(x, w, bias, None, **options)
            if maps is not None:
                maps[name] = arrays.to_host(y).copy()
            Epilogue(None, residual, activation).write(y, y)
            return y

        x = arrays.channels_first(relayout.packed_as(x, layout, x.dtype), layout)
        means = floats.mean(features(x, layer, functools.partial(max_pool, layout=layout)), (2, 3))
        w, bias = weights("fc")  # a matrix product is a 1 x 1 convolution of one pixel
        w = w if w.ndim == 4 else w[:, :, None, None]
        return convolve(means[:, :, None, None], w, bias, None)[:, :, 0, 0]


def _readers_layer(
    name: str, function: Callable[..., Any], x: Array, w: Array, options: dict[str, Any]
) -> Array:
    expected = ConvShape.of(x.shape, w.shape, **options).y_shape
    # Copies, so that a kernel which writes to the wrong array cannot spoil the network.
    result = function(x.copy(), w.copy(), **options)
    y = arrays.as_array("the result", result)
    if y.shape != expected:
        got = "None" if result is None else f"shape {y.shape}"
        raise ValueError(f"the function for {name} returned {got}, not shape {expected}")
    return arrays.to_memory_of(x, y).astype(x.dtype, copy=False)
