"""The kernels for a network's first layer, in each type: traced in the simulator, or on a GPU."""

from dataclasses import replace

import numpy as np
import pytest
from sweep import SEEDS

import convlab
from convlab import ConvShape, floats, reference
from convlab.bench.timed_run import options_of
from convlab.cards import H100, RTX_4090, T4
from convlab.gpu import runtime, simulated_job
from convlab.kernels import registry
from convlab.ops import choice

NAMES = {"float16": "cuda_stem_fp16", "bfloat16": "cuda_stem_fp16", "float32": "cuda_stem_tf32"}
OPERATIONS = ("conv2d", "conv2d_grad_weight")
each_type = pytest.mark.parametrize("dtype", NAMES)
each_operation = pytest.mark.parametrize("operation", OPERATIONS)
RESNET = ConvShape.of((32, 224, 224, 3), (64, 3, 7, 7), stride=2, padding=3, layout="NHWC")


def random_layer(seed, images, side, taps):
    rng = np.random.default_rng(seed)

    def draw(low, high):
        return int(rng.integers(low, high + 1))

    C, K = draw(1, 5), draw(1, 40) << seed % 3
    sizes = (images, draw(2 * taps, side), draw(taps, 2 * side), C)
    return ConvShape.of(
        sizes, (K, C, draw(1, taps), draw(1, taps)), stride=(draw(1, 2), draw(1, 3)),
        padding=((draw(0, 3), draw(0, 3)), (draw(0, 3), draw(0, 3))), dilation=(draw(1, 2), 1),
        layout="NHWC",
    )  # fmt: skip


def inputs(shape, dtype, rng):
    sizes = shape.x_shape, shape.w_shape, shape.y_shape
    return [rng.standard_normal(size).astype(floats.named(dtype)) for size in sizes]


def check(operation, shape, x, w, y, device="sim", **more):
    """`y` is the residual, or dy. What is not finite in the oracle's result must be the same."""
    options, tf32 = options_of(shape) | {"layout": "NHWC"} | more, x.dtype == np.float32
    oracle, arguments = getattr(reference, operation), (x, y, w.shape)
    if operation == "conv2d":
        arguments, options = (x, w, w[:, 0, 0, 0]), options | {"residual": y}
    run = getattr(convlab, operation)
    got = run(*arguments, method=NAMES[x.dtype.name], device=device, tf32=tf32, **options)
    with np.errstate(all="ignore"):
        expected = oracle(*arguments, **options)
        if operation == "conv2d":
            allowed = reference.tolerance(x.dtype, *arguments, tf32=tf32, **options)
        else:
            allowed = reference.gradient_tolerance(
                x.dtype, oracle, *arguments, tf32=tf32, **options
            )
    finite = np.isfinite(expected)
    np.testing.assert_array_equal(got[~finite].astype("f8"), expected[~finite])
    reference.assert_within(got[finite], expected[finite], allowed[finite])
    return finite


@pytest.fixture
def traces(traces, monkeypatch):
    """On a small card, each warp takes several tiles."""
    monkeypatch.setattr(simulated_job, "CARD", replace(simulated_job.CARD, multiprocessors=1))
    return traces


@each_operation
@each_type
@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_layer(operation, dtype, seed, traces, rng):
    shape = random_layer(3 * seed + len(dtype), 3, 20, 4)
    more = {"activation": "relu"} if operation == "conv2d" else {}
    check(operation, shape, *inputs(shape, dtype, rng), **more)


@each_operation
@pytest.mark.parametrize(("dtype", "stride"), [("float16", 1), ("float16", 2), ("float32", 2)])
def test_an_infinity_reaches_only_what_it_is_part_of(operation, dtype, stride, traces, rng):
    shape = ConvShape.of((1, 8, 12, 3), (8, 3, 3, 3), stride=stride, layout="NHWC")
    x, w, y = inputs(shape, dtype, rng)
    x[0, 0, 5, 0] = x[0, 7, 3, 1] = x[0, 4, 11, 2] = np.inf
    finite = check(operation, shape, x, w, y)
    assert 0.5 < finite.mean() < 1


@each_operation
@pytest.mark.parametrize(("name", "card"), [("cuda_stem_fp16", T4), ("cuda_stem_tf32", RTX_4090)])
def test_what_it_takes_fits_the_smallest_card(operation, name, card):
    method = registry.BY_OPERATION[operation][name]
    alexnet = replace(RESNET, K=96, R=11, S=11, stride=(4, 4))
    assert not method.why_unsupported(alexnet)
    assert "no room" in method.why_unsupported(replace(RESNET, R=31, S=63))
    layers = alexnet, replace(RESNET, K=1024), *(random_layer(s, 64, 99, 15) for s in range(200))
    for shape in layers:
        if not method.why_unsupported(shape):
            assert method.job_for(shape, card).launches[0].shared_bytes <= card.shared_bytes


@pytest.mark.parametrize(
    ("card", "dtype", "tf32", "changes", "expected"),
    [
        (T4, "f2", False, {}, "cuda_stem_fp16"),
        (H100, "f4", True, {}, "cuda_stem_tf32"),
        (H100, "f4", False, {}, "cuda_gemm"),
        (T4, "f4", True, {}, "cuda_gemm"),
        (T4, "f2", False, {"C": 8}, "cuda_fp16"),
        (T4, "f2", False, {"dilation": (2, 2)}, "cuda_fp16"),
        (
            T4,
            "f2",
            False,
            {"R": 8, "S": 8, "stride": (8, 8), "padding": ((0, 0), (0, 0))},
            "cuda_fp16",
        ),
    ],
)
def test_what_auto_takes(card, dtype, tf32, changes, expected, monkeypatch):
    monkeypatch.setattr(runtime, "gpu", lambda: card)
    shape = replace(RESNET, **changes)
    assert (
        choice.choose("conv2d", "auto", "gpu", shape, np.dtype(dtype), tf32=tf32).name == expected
    )


@pytest.mark.gpu
@each_operation
@each_type
@pytest.mark.parametrize("seed", range(6))
def test_random_layers_on_a_gpu(operation, dtype, seed, rng):
    if dtype != "float16" and runtime.gpu().compute_capability < 80:
        pytest.skip("needs Ampere or newer")
    shape = random_layer(3 * seed + len(dtype), 1 + 20 * (seed % 2), 60, 7)
    check(operation, shape, *inputs(shape, dtype, rng), device="gpu")
