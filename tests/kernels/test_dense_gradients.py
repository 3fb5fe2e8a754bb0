"""The kernels of dense float32 gradients: on a GPU, or else traced in the simulator."""

import numpy as np
import pytest
import sweep

import convlab
from convlab import ConvShape, reference, simulator
from convlab.bench.timed_run import options_of
from convlab.cards import A100, H100, T4
from convlab.gpu import arrays, launches, runtime, simulated_job
from convlab.kernels import registry
from convlab.kernels.gradient import cuda_gemm_grad_weight as gemm
from convlab.ops import choice
from convlab.ops.gradients import INPUT, WEIGHT

SEEDS = range(12) if runtime.has_gpu() else sweep.SEEDS
each_gradient = pytest.mark.parametrize("operation", [INPUT, WEIGHT])
each_method = pytest.mark.parametrize("name", ["cuda_gemm", "cuda_winograd"])


@pytest.fixture
def card(monkeypatch):
    def traced(kernel, grid, block, args, shared_bytes):
        assert not convlab.trace(kernel)[grid, block, 0, shared_bytes](*args).findings

    monkeypatch.setattr(simulator, "launch", traced)
    return runtime.gpu() or simulated_job.CARD


def random_shape(method, seed):
    rng = np.random.default_rng(seed)

    def draw(low, high):
        return int(rng.integers(low, high + 1))

    while True:
        groups = draw(1, 2) if method.grouped else 1
        shape = ConvShape(
            draw(1, 3), groups * draw(1, 40), draw(9, 14), draw(9, 18), groups * draw(1, 70),
            draw(1, 4), draw(1, 4), stride=(draw(1, 2), draw(1, 3)), groups=groups,
            padding=((draw(0, 3), draw(0, 3)), (draw(0, 3), draw(0, 3))),
            dilation=(draw(1, 2), draw(1, 2)),
        )  # fmt: skip
        if not method.why_unsupported(shape):
            return shape


def check(operation, job, shape):
    rng = np.random.default_rng(0)
    *inputs, sizes = {
        INPUT: (shape.y_shape, shape.w_shape, shape.x_shape),
        WEIGHT: (shape.x_shape, shape.y_shape, shape.w_shape),
    }[operation]
    inputs = [rng.standard_normal(size, np.float32) for size in inputs]
    buffers = [*inputs, np.full(sizes, np.nan, np.float32)]
    if runtime.has_gpu():
        buffers = [arrays.to_gpu(buffer) for buffer in buffers]
        launches.LoadedJob(job)(*buffers, None, None)
    else:
        simulated_job.run(job, *buffers, None, None)
    oracle, options = getattr(reference, operation), options_of(shape)
    allowed = reference.gradient_tolerance(np.float32, oracle, *inputs, sizes, **options)
    reference.assert_within(arrays.to_host(buffers[2]), oracle(*inputs, sizes, **options), allowed)


@each_gradient
@each_method
@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_layer(operation, name, seed, card, cpp_compiler):
    method = registry.BY_OPERATION[operation][name]
    if reason := method.card_lacks(card):
        pytest.skip(reason)
    shape = random_shape(method, seed)
    check(operation, method.job_for(shape, card), shape)


@pytest.mark.gpu
@pytest.mark.parametrize(("splits", "channels"), [(1, 37), (3, 36), (54, 6)])
@pytest.mark.parametrize("tiling", gemm.TILINGS, ids=str)
def test_every_tiling(tiling, splits, channels, card):
    shape = ConvShape.of((3, channels, 15, 19), (141, channels, 3, 3), padding=1)
    check(WEIGHT, gemm.job_with(shape, card, tiling, splits), shape)


def test_many_shares_of_an_unpadded_layer(card, cpp_compiler):
    shape = ConvShape.of((3, 5, 14, 13), (7, 5, 1, 1))
    check(WEIGHT, gemm.job_with(shape, card, gemm.TILINGS[-1], splits=35), shape)


@pytest.mark.gpu
@pytest.mark.parametrize("older", [T4, A100], ids=lambda card: card.name)
def test_the_code_for_older_cards(older, card):
    if card.compute_capability < older.compute_capability:
        pytest.skip("this card is older still")
    shape = random_shape(gemm.METHOD, 100)
    check(WEIGHT, gemm.job_for(shape, older), shape)


@each_gradient
@pytest.mark.parametrize(
    ("gpu", "channels", "taps", "expected"),
    [
        (H100, 64, 3, "cuda_winograd"),
        (T4, 64, 3, "cuda_gemm"),
        (H100, 3, 3, "cuda_gemm"),
        (H100, 64, 1, "cuda_gemm"),
    ],
)
def test_what_auto_takes(operation, gpu, channels, taps, expected, monkeypatch):
    monkeypatch.setattr(runtime, "gpu", lambda: gpu)
    shape = ConvShape.of((8, channels, 28, 28), (64, channels, taps, taps), padding=taps // 2)
    own = choice.own_kernels(operation, "auto", "gpu", shape, np.dtype("f4"))
    assert next(name for name in own if name.startswith("cuda_")) == expected
