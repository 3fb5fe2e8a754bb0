"""The depthwise gradients in CUDA C++: compiled for every card, traced, and run on a GPU."""

from dataclasses import replace

import numpy as np
import pytest
from sweep import SEEDS

import convlab
from convlab import ConvShape, floats, reference
from convlab.bench.timed_run import options_of
from convlab.cards import H100
from convlab.gpu import arrays, runtime, simulated_job
from convlab.ops import choice
from convlab.ops.gradients import INPUT, WEIGHT

each_gradient = pytest.mark.parametrize("operation", [INPUT, WEIGHT])
each_method = pytest.mark.parametrize("name", ["cuda_depthwise", "cuda_depthwise_fp16"])


def layer(N, C, size, taps, **options):
    return ConvShape.of((N, C, *size), (C, 1, *taps), groups=C, **options)


def random_layer(seed, images, channels, side):
    rng = np.random.default_rng(seed)

    def two(low, high):
        return tuple(map(int, rng.integers(low, high + 1, 2)))

    spacing = {"dilation" if seed % 3 == 2 else "stride": two(1, 3)}
    C = 2 * int(rng.integers(1, channels // 2 + 1))
    return layer(images, C, two(13, side), two(1, 5), padding=(two(0, 4), two(0, 4)), **spacing)


def inputs(operation, name, shape, rng):
    dtype = np.float16 if name.endswith("fp16") else np.float32
    sizes = shape.x_shape, shape.w_shape, shape.y_shape
    x, w, dy = (rng.standard_normal(size).astype(dtype) for size in sizes)
    return (dy, w, x.shape) if operation == INPUT else (x, dy, w.shape)


def check(operation, name, shape, arguments, device="sim"):
    options, oracle = options_of(shape), getattr(reference, operation)
    got = getattr(convlab, operation)(*arguments, method=name, device=device, **options)
    allowed = reference.gradient_tolerance(got.dtype, oracle, *arguments, **options)
    reference.assert_within(got, oracle(*arguments, **options), allowed)


@pytest.fixture
def traces(traces, monkeypatch):
    """On a small card, since a small layer then fills it."""
    monkeypatch.setattr(simulated_job, "CARD", replace(simulated_job.CARD, multiprocessors=2))
    return traces


@each_gradient
@each_method
@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_layer(operation, name, seed, traces, rng):
    shape = random_layer(seed, 2, 12, 19)
    check(operation, name, shape, inputs(operation, name, shape, rng))
    assert traces[0].name == ("convolve" if operation == INPUT else "reduce")


@each_method
def test_a_long_sum_is_shared_and_skips_what_no_window_holds(name, traces, rng):
    shape = layer(9, 2, (36, 48), (3, 3), stride=2)
    x, dy, sizes = inputs(WEIGHT, name, shape, rng)
    options = options_of(shape)
    expected = reference.conv2d_grad_weight(x, dy, sizes, **options)
    allowed = reference.gradient_tolerance(
        x.dtype, reference.conv2d_grad_weight, x, dy, sizes, **options
    )
    x[:, :, -1] = x[:, :, :, -1] = np.nan
    dw = convlab.conv2d_grad_weight(x, dy, sizes, method=name, device="sim", **options)
    reference.assert_within(dw, expected, allowed)
    assert [trace.name for trace in traces] == ["reduce", "add_splits"]


@each_gradient
def test_bfloat16_beyond_the_range_of_float16(operation, traces, rng):
    shape, bfloat = layer(9, 4, (20, 20), (3, 3), stride=2), floats.named("bfloat16")
    *factors, sizes = inputs(operation, "cuda_depthwise", shape, rng)
    arguments = *((1e6 * array).astype(bfloat) for array in factors), sizes
    check(operation, "cuda_depthwise_fp16", shape, arguments)


def test_a_large_filter_is_summed_in_tiles(traces, rng):
    shape = layer(1, 1, (12, 16), (9, 11), padding=3)
    check(WEIGHT, "cuda_depthwise", shape, inputs(WEIGHT, "cuda_depthwise", shape, rng))


@each_method
@pytest.mark.parametrize(("dilation", "launches"), [(1, 1), (3, 4)])
def test_a_transposed_convolution_is_one_launch_if_the_kernel_takes_it(
    name, dilation, launches, traces, rng
):
    shape = layer(3, 8, (14, 14), (3, 3), stride=2, padding=1, dilation=dilation)
    x, w, sizes = inputs(INPUT, name, shape, rng)
    x, w, bias = x.round(), w.round(), np.arange(8, dtype=x.dtype)  # the sums are then exact
    options = options_of(shape) | {"padding": 1}
    y = convlab.conv_transpose2d(x, w, bias, output_padding=1, method=name, device="sim", **options)
    expected = reference.conv2d_grad_input(x, w, sizes, **options) + bias[:, None, None]
    np.testing.assert_array_equal(y, expected)
    assert len(traces) == launches


@each_gradient
@pytest.mark.parametrize(
    ("dtype", "expected"), [("f2", "cuda_depthwise_fp16"), ("f4", "cuda_depthwise")]
)
def test_what_auto_takes(operation, dtype, expected, monkeypatch):
    monkeypatch.setattr(runtime, "gpu", lambda: H100)
    shape = layer(8, 32, (28, 28), (3, 3), stride=2)
    best, *_ = choice.own_kernels(operation, "auto", "gpu", shape, np.dtype(dtype))
    assert best == expected


@pytest.mark.gpu
@each_gradient
@each_method
@pytest.mark.parametrize("seed", range(9))
def test_random_layers_on_a_gpu(operation, name, seed, rng):
    shape = random_layer(seed, 1 + 3 * (seed % 4), 300, 30)
    first, second, sizes = inputs(operation, name, shape, rng)
    check(operation, name, shape, (arrays.to_gpu(first), arrays.to_gpu(second), sizes), "gpu")
