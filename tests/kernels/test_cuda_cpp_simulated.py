"""The tuned CUDA C++ kernels in the simulator: held to the oracle, and traced clean."""

from dataclasses import replace

import numpy as np
import pytest
from sweep import SEEDS

import convlab
from convlab import floats, reference
from convlab.gpu import simulated_job

METHODS = ("cuda_gemm", "cuda_winograd", "cuda_fp16", "cuda_depthwise")
METHODS += "cuda_depthwise_fp16", "cuda_grouped_fp16"
pytestmark = pytest.mark.usefixtures("traces")


def problem(method, seed):
    rng = np.random.default_rng([seed, len(method)])

    def draw(low, high):
        return int(rng.integers(low, high + 1))

    groups, C, K = 1, draw(1, 40), draw(1, 70)
    taps, stride = (draw(1, 4), draw(1, 4)), (draw(1, 2), draw(1, 3))
    if method == "cuda_gemm":
        groups = draw(1, 2)
    elif method == "cuda_depthwise":
        groups, C, K = draw(1, 20), 1, draw(1, 2)
    elif method == "cuda_depthwise_fp16":
        groups, C, K = 2 * draw(1, 12), 1, 1
    elif method == "cuda_grouped_fp16":
        C = K = 4 << seed % 4
        groups, taps = 64 // C * draw(1, 2), (draw(1, 3), draw(1, 3))
    elif method == "cuda_winograd":
        taps, stride = (3, 3), 1
    dtype = np.float16 if method.endswith("fp16") else np.float32
    x = rng.standard_normal((draw(1, 2), groups * C, draw(8, 14), draw(8, 20))).astype(dtype)
    w = rng.standard_normal((groups * K, C, *taps)).astype(dtype)
    padding = (draw(0, 2), draw(0, 2)), (draw(0, 2), draw(0, 2))
    return x, w, {"stride": stride, "padding": padding, "dilation": draw(1, 2), "groups": groups}


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("method", METHODS)
def test_a_random_layer_with_its_epilogue(method, seed, rng):
    x, w, options = problem(method, seed)
    bias = rng.standard_normal(len(w)).astype(x.dtype)
    if seed % 2 == 0:
        sizes = convlab.ConvShape.of(x.shape, w.shape, **options).y_shape
        options |= {"residual": rng.standard_normal(sizes).astype(x.dtype), "activation": "relu"}
    y = convlab.conv2d(x, w, bias, method=method, device="sim", **options)
    expected = reference.conv2d(x, w, bias, **options)
    reference.assert_within(y, expected, reference.tolerance(x.dtype, x, w, bias, **options))


@pytest.mark.parametrize("method", [name for name in METHODS if name.endswith("fp16")])
def test_bfloat16_beyond_the_range_of_float16(method, rng):
    x, w, options = problem(method, 0)
    sizes = convlab.ConvShape.of(x.shape, w.shape, **options).y_shape
    large = x.astype(np.float32), rng.standard_normal(len(w)), rng.standard_normal(sizes)
    x, bias, residual = ((1e6 * array).astype(floats.named("bfloat16")) for array in large)
    w, options = w.astype(x.dtype), options | {"residual": residual, "activation": "relu"}
    y = convlab.conv2d(x, w, bias, method=method, device="sim", **options)
    assert y.dtype == x.dtype
    reference.assert_matches(y, x, w, bias, **options)


@pytest.mark.parametrize("seed", SEEDS)
def test_tf32_is_rounded_and_not_cut_short(seed, rng):
    x, w, options = problem("cuda_tf32", seed)
    x, w, bias = abs(x), abs(w), rng.random(len(w), np.float32)
    y = convlab.conv2d(x, w, bias, method="cuda_tf32", device="sim", tf32=True, **options)
    reference.assert_matches(y, x, w, bias, tf32=True, **options)
    errors = y / reference.conv2d(x, w, bias, **options) - 1
    assert abs(errors.mean()) < 1e-4 and errors.std() > 1e-6  # cutting would give -7e-4


def test_patches_are_read_as_they_lie(traces, rng):
    x, w = (rng.standard_normal(s).astype("f2") for s in ((2, 12, 16, 3), (10, 3, 4, 8)))
    options = {"stride": (4, 8), "layout": "NHWC"}
    y = convlab.conv2d(x, w, method="cuda_fp16", device="sim", **options)
    reference.assert_matches(y, x, w, **options)
    assert [trace.name for trace in traces] == ["convolve"]


@pytest.mark.parametrize("seed", SEEDS)
def test_one_bit_tensor_cores(seed):
    x, w, options = problem("cuda_bits", seed)
    del options["groups"]
    y = convlab.binary_conv2d(x, w, method="cuda_bits", device="sim", **options)
    np.testing.assert_array_equal(y, reference.binary_conv2d(x, w, **options))


@pytest.mark.parametrize("method", METHODS[:3])
def test_a_deep_layer_splits_its_sums(method, traces, rng):
    dtype = np.float16 if method == "cuda_fp16" else np.float32
    x, w = (rng.standard_normal(s).astype(dtype) for s in ((1, 200, 5, 5), (8, 200, 3, 3)))
    y = convlab.conv2d(x, w, method=method, device="sim")
    reference.assert_within(y, reference.conv2d(x, w), reference.tolerance(dtype, x, w))
    assert traces[-1].name == "add_splits"


@pytest.mark.parametrize(("taps", "stride"), [(3, 1), (3, 2), (7, 1)])
def test_tall_strips_of_depthwise_float16(taps, stride, monkeypatch, rng):
    monkeypatch.setattr(simulated_job, "CARD", replace(simulated_job.CARD, multiprocessors=1))
    x, w = (rng.standard_normal(s).astype("f2") for s in ((2, 13, 11, 66), (66, 1, taps, taps)))
    options = {"stride": stride, "padding": taps // 2, "groups": 66, "layout": "NHWC"}
    y = convlab.conv2d(x, w, method="cuda_depthwise_fp16", device="sim", **options)
    reference.assert_matches(y, x, w, **options)


@pytest.mark.parametrize("group", [4, 8, 16, 32])
def test_an_infinity_stays_in_its_small_group(group, monkeypatch, rng):
    monkeypatch.setattr(simulated_job, "CARD", replace(simulated_job.CARD, multiprocessors=1))
    x, w = (rng.standard_normal(s).astype("f2") for s in ((7, 5, 3, 64), (64, group, 3, 3)))
    options = {"padding": 1, "groups": 64 // group, "layout": "NHWC"}
    expected, allowed = (
        reference.conv2d(x, w, **options),
        reference.tolerance(x.dtype, x, w, **options),
    )
    x[..., 0] = np.inf
    y = convlab.conv2d(x, w, method="cuda_grouped_fp16", device="sim", **options)
    assert not np.isfinite(y[..., :group]).any()
    reference.assert_within(*(a[..., group:] for a in (y, expected, allowed)))
