"""The kernel for 1x1 layers with few channels or few filters, in the simulator and on a GPU."""

from dataclasses import replace

import numpy as np
import pytest
import sweep
from guards import run_guarded

import convlab
from convlab import ConvShape, floats, reference
from convlab.cards import A100, H100, T4
from convlab.gpu import runtime
from convlab.kernels import bfloat, epilogue
from convlab.kernels.tensor_core import cuda_fp16, thin_gemm

SEEDS = range(4 * len(sweep.SEEDS))
NARROWING = ConvShape.of((64, 56, 56, 96), (24, 96, 1, 1), layout="NHWC")


def random_layer(seed, side, rng):
    """In turn it narrows and widens. Every other pair of seeds is fused, and in bfloat16."""
    draw = np.random.default_rng(seed).integers
    most_c, most_k = (24, 192) if seed % 2 else (192, 32)
    C, K = 8 * draw(1, most_c // 8 + 1), 4 * draw(1, most_k // 4 + 1)
    shape = ConvShape.of((draw(1, 4), *draw(1, side, 2), C), (K, C, 1, 1), layout="NHWC")
    assert thin_gemm.suits(shape)
    is_fused = seed % 4 > 1
    dtype = floats.named("bfloat16" if is_fused else "float16")
    sizes = shape.x_shape, shape.w_shape, K, shape.y_shape
    x, w, bias, residual = (rng.standard_normal(size).astype(dtype) for size in sizes)
    ending = {"residual": residual, "activation": "relu"} if is_fused else {}
    return shape, (x, w, bias), {"layout": "NHWC", **ending}


@pytest.mark.parametrize("seed", SEEDS)
def test_random_layers_in_the_simulator(seed, traces, rng):
    _, arrays, options = random_layer(seed, 9, rng)
    y = convlab.conv2d(*arrays, method="cuda_fp16", device="sim", **options)
    reference.assert_matches(y, *arrays, **options)


@pytest.mark.gpu
@pytest.mark.parametrize("seed", range(4 * len(SEEDS)))
def test_random_layers_between_guards(seed, rng):
    shape, (x, w, bias), options = random_layer(seed, 40, rng)
    job, residual = thin_gemm.job_for(shape, runtime.gpu()), options.get("residual")
    if residual is not None:
        if runtime.gpu().compute_capability < 80:
            pytest.skip("needs Ampere or newer")
        job = epilogue.fused_job(bfloat.bfloat_job, True, "relu", lambda: job)
    y = run_guarded(job, x, w, np.empty(shape.y_shape, x.dtype), bias, residual)
    reference.assert_matches(y.get(), x, w, bias, **options)


def test_an_infinity_stays_in_its_pixel_and_its_filter(traces, rng):
    x, w = (rng.standard_normal(sizes).astype("f2") for sizes in ((1, 3, 7, 24), (20, 24, 1, 1)))
    x[0, 1, 2, 0] = w[5, 0] = np.inf
    y = convlab.conv2d(x, w, method="cuda_fp16", device="sim", layout="NHWC")
    spoiled = np.zeros(y.shape, bool)
    spoiled[0, 1, 2] = spoiled[..., 5] = True
    np.testing.assert_array_equal(~np.isfinite(y), spoiled)


@pytest.mark.parametrize("card", [T4, A100, H100], ids=lambda card: card.name)
@pytest.mark.parametrize(
    ("changes", "taken"),
    [
        ({}, True),
        ({"C": 24, "K": 144}, True),
        ({"K": 64}, False),
        ({"C": 384}, False),
        ({"C": 100}, False),
        ({"K": 22}, False),
        ({"R": 3}, False),
        ({"stride": (1, 2)}, False),
        ({"padding": ((0, 0), (0, 1))}, False),
    ],
    ids=str,
)
def test_where_it_is_taken(changes, taken, card):
    shape = replace(NARROWING, **changes)
    assert (cuda_fp16.job_for(shape, card) == thin_gemm.job_for(shape, card)) == taken


def test_tf32_does_not_take_it():
    assert cuda_fp16.job_for(NARROWING, H100, tf32=True).maps
