"""Hopper's implicit GEMM. The simulator cannot run it, so without an H100 it is only compiled."""

import re
from dataclasses import replace

import numpy as np
import pytest
import sweep
from guards import run_guarded

import convlab
from convlab import ConvShape, floats, reference
from convlab.bench import workloads
from convlab.bench.timed_run import options_of
from convlab.cards import A100, H100
from convlab.gpu import runtime
from convlab.kernels import bfloat, epilogue
from convlab.kernels.tensor_core import cuda_fp16
from convlab.kernels.tensor_core.hopper import directions, hopper_gemm, tiling
from convlab.ops import choice

SEEDS = range(12 * len(sweep.SEEDS))
DIRECTIONS = {
    "conv2d": directions.forward,
    "conv2d_grad_input": directions.of_input,
    "conv2d_grad_weight": directions.of_weight,
}
FORMS = [(operation, "float16") for operation in DIRECTIONS]
FORMS += ("conv2d", "float32"), ("conv2d_grad_input", "float32")


def random_shape(rng):
    def two(low, high):
        return tuple(map(int, rng.integers(low, high + 1, 2)))

    C, K = (int(rng.integers(1, 300 // rng.choice([1, 1, 8]))) for _ in range(2))
    if rng.random() < 0.6:
        C, K = C + -C % 8, K + -K % 8
    return ConvShape.of(
        (int(rng.integers(1, 5)), *two(11, 30), C), (K, C, *two(1, rng.choice([1, 4]))),
        stride=two(1, rng.choice([1, 3])), dilation=two(1, 3), padding=(two(0, 4), two(0, 4)),
        layout="NHWC",
    )  # fmt: skip


def random_job(operation, dtype, seed, card):
    """Any tiling that the rule could choose. In turn: split, any, and many tiles a block."""
    rng = np.random.default_rng([seed, len(operation)])
    shape = random_shape(rng)
    card = replace(card, multiprocessors=card.multiprocessors if seed % 3 < 2 else 3)
    ways = list(tiling.options(DIRECTIONS[operation](shape), card, floats.named(dtype).itemsize))
    wanted = [way for way in ways if seed % 3 or way.splits > 1] or ways
    keeps_a = seed % 12 in (2, 5, 11)  # three of the four seeds that give a block many tiles
    wanted = [way for way in wanted if way.keeps_a == keeps_a] or wanted
    job = hopper_gemm.job_with(wanted[rng.integers(len(wanted))], card)
    if dtype == "bfloat16":
        job = bfloat.bfloat_job(lambda: job)
    is_fused = operation == "conv2d" and seed % 2
    return shape, epilogue.fused_job(lambda: job, True, "relu") if is_fused else job


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("operation", "dtype"), [*FORMS, ("conv2d_grad_weight", "bfloat16")])
def test_it_compiles_to_wgmmas_that_overlap(operation, dtype, seed):
    nvrtc = pytest.importorskip("cuda.bindings.nvrtc", reason="needs a CUDA extra")
    _, job = random_job(operation, dtype, seed, H100)
    assert set(re.findall(r"given::(\w+)", job.source)) == {"NAME", "CAPABILITY", *job.constants}
    shared_bytes = max(launch.shared_bytes for launch in job.launches)
    assert shared_bytes <= H100.shared_bytes
    text = f"{job.text}\nstatic_assert(sizeof(Shared) <= {shared_bytes});"
    _, program = nvrtc.nvrtcCreateProgram(text.encode(), b"hopper.cu", 0, [], [])
    options = [b"-arch=sm_90a", b"-std=c++17", b"--ptxas-options=-v"]
    nvrtc.nvrtcCompileProgram(program, len(options), options)
    log = bytearray(nvrtc.nvrtcGetProgramLogSize(program)[1])
    nvrtc.nvrtcGetProgramLog(program, log)
    assert b"registers" in log and b"serialized" not in log, log.decode()


@pytest.mark.parametrize("seed", range(20))
def test_the_windows_end_where_the_map_says(seed):
    """TMA starts a new row of windows when it has passed the last corner."""
    shape = random_shape(np.random.default_rng(seed))
    for product in (product_for(shape) for product_for in DIRECTIONS.values()):
        axes = product.first_corner, product.last_corner, product.images[2:0:-1], product.stride
        counts = [len(range(a, size + b, step)) for a, b, size, step in zip(*axes, strict=True)]
        assert tuple(counts) == product.windows


@pytest.mark.parametrize("layer", ["resnet-28", "resnet-14", "resnet-7"])
def test_the_last_wave_of_tiles_is_nearly_full(layer):
    way = tiling.best(directions.forward(workloads.named(layer).shape), H100, 2)
    assert -way.tiles % H100.multiprocessors < 16


@pytest.mark.parametrize(
    "options", [{"stride": 9}, {"padding": 129}, {"dilation": 129}], ids=lambda o: next(iter(o))
)
def test_windows_beyond_the_reach_of_tma_go_to_mma(options):
    job = cuda_fp16.job_for(ConvShape.of((1, 8, 300, 300), (8, 8, 3, 3), **options), H100)
    assert not job.maps and "ldmatrix" in job.source


@pytest.mark.parametrize("operation", list(DIRECTIONS)[1:])
def test_only_hopper_has_these_gradients(operation, monkeypatch):
    shape = replace(workloads.named("resnet-down").shape, layout="NHWC")
    for card, expected in ((H100, ["cuda_fp16"]), (A100, [])):
        monkeypatch.setattr(runtime, "gpu", lambda card=card: card)
        assert [
            *choice.own_kernels(operation, "cuda_fp16", "gpu", shape, np.dtype("f2"))
        ] == expected
    small = replace(shape, N=1)
    assert not choice.own_kernels(operation, "cuda_fp16", "sim", small, np.dtype("f2"))


@pytest.fixture
def hopper():
    if runtime.gpu().compute_capability != 90:
        pytest.skip("needs an H100 or H200")
    return runtime.gpu()


@pytest.mark.gpu
@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(("operation", "dtype"), FORMS)
def test_random_tilings_between_guards(operation, dtype, seed, hopper, rng):
    dtype = "bfloat16" if dtype == "float16" and seed % 4 == 3 else dtype
    shape, job = random_job(operation, dtype, seed, hopper)
    dtype, oracle = floats.named(dtype), getattr(reference, operation)
    options = options_of(shape) | {"layout": "NHWC"}
    sizes = shape.x_shape, shape.w_shape, shape.y_shape, shape.K
    x, w, dy, bias = (rng.standard_normal(size, np.float32).astype(dtype) for size in sizes)
    channels_last, ending, tf32 = w.transpose(0, 2, 3, 1), (None, None), dtype == np.float32
    if operation == "conv2d":
        if job.constants["RESIDUAL"]:
            options |= {"residual": dy, "activation": "relu"}
        arguments, operands, ending = (x, w, bias), (x, channels_last), (bias, dy)
        allowed = reference.tolerance(dtype, *arguments, tf32=tf32, **options)
    else:
        of_input = operation == "conv2d_grad_input"
        arguments = (dy, w, x.shape) if of_input else (x, dy, w.shape)
        operands = (dy, channels_last) if of_input else (x, dy)
        allowed = reference.gradient_tolerance(dtype, oracle, *arguments, tf32=tf32, **options)
    expected = oracle(*arguments, **options)
    if operation == "conv2d_grad_weight":
        expected, allowed = (array.transpose(0, 2, 3, 1) for array in (expected, allowed))
    got = run_guarded(job, *operands, np.empty(expected.shape, dtype), *ending)
    reference.assert_within(got.get(), expected, allowed)


@pytest.mark.gpu
def test_tf32_is_rounded_and_not_cut_short(hopper, rng):
    x, w = rng.random((2, 9, 9, 64), np.float32), rng.random((64, 64, 3, 3), np.float32)
    y = convlab.conv2d(x, w, layout="NHWC", method="cuda_tf32", tf32=True)
    errors = y / reference.conv2d(x, w, layout="NHWC") - 1
    assert abs(errors.mean()) < 1e-4 and errors.std() > 1e-6  # cutting would give -7e-4


@pytest.mark.gpu
def test_a_transposed_convolution_takes_its_bias_in_every_phase(hopper, rng):
    x, w = (rng.integers(-2, 3, size).astype("f2") for size in ((2, 5, 6, 24), (24, 40, 2, 1)))
    bias, options = np.arange(40, dtype="f2"), {"stride": 3, "layout": "NHWC"}
    y = convlab.conv_transpose2d(x, w, bias, **options)
    np.testing.assert_array_equal(y, reference.conv2d_grad_input(x, w, y.shape, **options) + bias)
