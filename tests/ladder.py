"""Every way to run a convolution on this machine, read from the registry."""

import re
from dataclasses import dataclass

import numpy as np
import pytest

import convlab
from convlab import ConvShape, reference
from convlab.gpu import arrays, runtime
from convlab.kernels import registry


@dataclass(frozen=True)
class Way:
    name: str
    device: str = "auto"

    def __str__(self):
        return self.name if self.device == "auto" else f"{self.name}-{self.device}"

    @property
    def method(self):
        return registry.METHODS.get(self.name)

    @property
    def on_gpu(self):
        is_cpu = self.method is not None and self.method.kind == "cpu"
        return runtime.has_gpu() and self.device != "sim" and not is_cpu

    @property
    def dtypes(self):
        return self.method.dtypes if self.method else ("float32", "float64")

    @property
    def dtype(self):
        return "float32" if "float32" in self.dtypes else self.dtypes[0]

    def takes(self, x_shape, w_shape, **options):
        shape = ConvShape.of(x_shape, w_shape, **options)
        lacks = self.method and self.on_gpu and self.method.card_lacks(runtime.gpu())
        return self.method is None or not (lacks or self.method.why_unsupported(shape))

    @property
    def tf32(self):
        return self.method is not None and self.method.tf32

    def __call__(self, x, w, bias=None, **options):
        options = {"tf32": self.tf32} | options
        return convlab.conv2d(x, w, bias, method=self.name, device=self.device, **options)

    def gives(self, expected, x, w, **options):
        """The exact result or, for a shape that it does not take, the name of one that does."""
        x, w = (four_axes(a).astype(self.dtype, copy=False) for a in (x, w))
        if self.takes(x.shape, w.shape, **options):
            y = self(x, w, **options)
        else:
            with pytest.raises(convlab.Unsupported) as refusal:
                self(x, w, **options)
            other = re.search(r"method '(\w+)' can", str(refusal.value))[1]
            assert Way(other).takes(x.shape, w.shape, **options)
            return
        rounding = 1e-4 if self.name == "cudnn" else 0  # its plans include FFTs
        np.testing.assert_allclose(arrays.to_host(y), four_axes(expected), 0, rounding)
        assert y.shape == four_axes(expected).shape

    def assert_right(self, y, x, w, bias=None, **options):
        x, w, y = map(arrays.to_host, (x, w, y))
        allowed = reference.tolerance(y.dtype, x, w, bias, tf32=self.tf32, **options)
        if self.name == "numpy_winograd":  # its documented error follows a filter's largest tap
            sizes = np.broadcast_to(abs(w).max(axis=(2, 3), keepdims=True), w.shape)
            summed_in = np.promote_types(y.dtype, np.float32)
            allowed = allowed + reference.tolerance(summed_in, x, sizes, **options)
        reference.assert_within(y, reference.conv2d(x, w, bias, **options), allowed)


def four_axes(values):
    array = np.asarray(values)
    return array.reshape((1,) * (4 - array.ndim) + array.shape)


NUMBA_CUDA = [name for name, method in registry.METHODS.items() if method.kind == "numba-cuda"]
WAYS = [Way(name) for name in ["auto", *convlab.methods()]] + [Way("auto", "sim")]
if runtime.has_gpu():
    WAYS += [Way(name, "sim") for name in NUMBA_CUDA]

every_way = pytest.mark.parametrize("way", WAYS, ids=str)
every_gpu_way = pytest.mark.parametrize(
    "way", [Way(n) for n in ["auto", *registry.METHODS] if n not in registry.CPU_METHODS], ids=str
)


def draw_problem(rng, takes=lambda *shapes, **options: True, largest=12):
    """Shapes of x and w, and options, drawn until `takes` accepts them."""

    def between(low, high):
        return int(rng.integers(low, high + 1))

    def two(high):
        return between(1, high), between(1, high)

    for attempt in range(1000):
        plain = attempt % 4 == 3  # what Winograd's methods need
        groups = int(rng.choice([1, 1, 2, 3]))
        C, K = int(rng.choice([1, 2, 3, 5, 16])), int(rng.choice([1, 2, 3, 7, 16]))
        if attempt >= 300:  # a method that has taken nothing yet needs particular groups
            groups, C, K = (2 * between(1, 8), 1, 1) if attempt % 2 else (16, 4, 4)
        sides = (between(1, largest), between(1, largest))
        layout = str(rng.choice(["NCHW", "NHWC"]))
        image = (groups * C, *sides) if layout == "NCHW" else (*sides, groups * C)
        shapes = (between(1, 3), *image), (groups * K, C, *((3, 3) if plain else two(4)))
        uneven = [(between(0, 3), between(0, 3)) for _ in range(2)]
        options = {
            "stride": 1 if plain else two(3),
            "dilation": 1 if plain else two(2),
            "padding": ["same", "valid", between(0, 2), two(2), uneven, uneven][between(0, 5)],
            "groups": groups,
            "layout": layout,
        }
        try:
            small = ConvShape.of(*shapes, **options).flops < 200_000
        except ValueError:  # the filter outgrew the image
            continue
        if small and takes(*shapes, **options):
            return *shapes, options
    raise AssertionError("the method took none of a thousand shapes")


def small_problem(way, rng, dtype=None):
    """x, w and options of a small 3x3 layer, depthwise for a method that takes nothing else."""
    for C, groups in ((3, 1), (1, 3), (16, 1), (1, 6), (4, 16)):
        shapes, options = (
            ((2, C * groups, 6, 7), (64 if C == 4 else 6, C, 3, 3)),
            {"padding": 1, "groups": groups},
        )
        if way.takes(*shapes, **options):
            return *(rng.standard_normal(s).astype(dtype or way.dtype) for s in shapes), options
    pytest.skip(f"{way.name} takes no small 3x3 layer on this card")
