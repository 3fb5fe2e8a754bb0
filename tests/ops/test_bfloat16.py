"""bfloat16 goes wherever float16 does, with float32's range."""

from dataclasses import replace

import numpy as np
import pytest
from ladder import every_way, small_problem

import convlab
from convlab import ConvShape, floats, reference
from convlab.cards import A100, H100, T4
from convlab.gpu import compiler, runtime
from convlab.kernels import bfloat, registry
from convlab.ops import choice
from convlab.simulator.cpp import nvrtc

BFLOAT16 = floats.named("bfloat16")


def large(rng, *sizes):
    """Values that float16 cannot hold."""
    return (1e6 * rng.standard_normal(sizes)).astype(BFLOAT16)


@every_way
def test_every_method_takes_it_with_an_epilogue(way, rng):
    x, w, options = small_problem(way, rng, BFLOAT16)
    x, bias = large(rng, *x.shape), large(rng, len(w))
    options |= {"residual": large(rng, 2, len(w), 6, 7), "activation": "relu"}
    y = way(x, w, bias, **options)
    assert y.dtype == BFLOAT16
    reference.assert_matches(y, x, w, bias, **options)


@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
@pytest.mark.parametrize("groups", [1, 8])
def test_both_gradients_and_the_transposed_convolution(groups, layout, rng):
    options = {"stride": 2, "padding": 1, "groups": groups, "layout": layout}
    x = large(rng, *((2, 8, 9, 9) if layout == "NCHW" else (2, 9, 9, 8)))
    w = large(rng, 8, 8 // groups, 3, 3)
    dy = large(rng, *ConvShape.of(x.shape, w.shape, **options).y_shape)
    for oracle, found, arguments in (
        (
            reference.conv2d_grad_input,
            convlab.conv2d_grad_input(dy, w, x.shape, **options),
            (dy, w, x.shape),
        ),
        (reference.conv2d_grad_input, convlab.conv_transpose2d(dy, w, **options), (dy, w, x.shape)),
        (
            reference.conv2d_grad_weight,
            convlab.conv2d_grad_weight(x, dy, w.shape, **options),
            (x, dy, w.shape),
        ),
    ):
        assert found.dtype == BFLOAT16
        allowed = reference.gradient_tolerance(BFLOAT16, oracle, *arguments, **options)
        reference.assert_within(found, oracle(*arguments, **options), allowed)


@pytest.mark.parametrize(
    ("other", "result"), [("f2", "f4"), ("f4", "f4"), ("i1", "f4"), ("f8", "f8")]
)
def test_beside_another_type_no_value_is_lost(other, result, rng):
    x, w = large(rng, 1, 1, 3, 3), np.ones((1, 1, 1, 1), other)
    y = convlab.conv2d(x, w)
    assert y.dtype == result and (y == x.astype(result)).all()


def test_it_can_be_added_to_out_and_run_as_a_layer():
    x, w, out = (np.full(s, 2.0**20, BFLOAT16) for s in ((1, 2, 2, 1), (1, 1, 1, 1), (1, 2, 2, 1)))
    convlab.conv2d(x, w / x.max(), layout="NHWC", out=out, accumulate=True)
    convlab.Layer(w / x.max(), x.shape, method="auto")(x, out, accumulate=True)
    assert out.astype(float).ravel().tolist() == [3 * 2.0**20] * 4


@pytest.mark.parametrize(("groups", "widened"), [(1, "cuda_gemm"), (64, "cuda_depthwise")])
def test_a_t4_widens_it(groups, widened, monkeypatch):
    monkeypatch.setattr(runtime, "gpu", lambda: T4)
    shape = ConvShape.of((8, 14, 14, 64), (64, 64 // groups, 5, 5), groups=groups, layout="NHWC")
    assert choice.choose("conv2d", "auto", "gpu", shape, BFLOAT16).name == widened
    with pytest.raises(convlab.Unsupported, match=f"Ampere or newer for bfloat16.*'{widened}' can"):
        choice.choose("conv2d", "cuda_fp16", "gpu", shape, BFLOAT16)


def test_its_signs_and_scales():
    w = np.full((2, 512, 3, 3), -3, BFLOAT16)
    assert convlab.binary.binarise(w)[1].astype(float).ravel().tolist() == [3, 3]
    assert convlab.binary_conv2d(np.full_like(w, -1e-40), w).ravel().tolist() == [512 * 9] * 4


JOBS = [
    method
    for methods in registry.BY_OPERATION.values()
    for method in methods.values()
    if method.job_for and "float16" in method.dtypes
]


@pytest.mark.parametrize("capability", [80, 90, 120])
@pytest.mark.parametrize("method", JOBS, ids=lambda method: f"{method.operation}-{method.name}")
def test_every_float16_job_compiles_for_it_with_no_float16_left(method, capability):
    pytest.importorskip("cuda.core", reason="needs a CUDA extra")
    shapes = (
        ConvShape.of(
            (2, 16, 16, C), (64, C // groups, 3, 3), padding=1, groups=groups, layout="NHWC"
        )
        for C, groups in ((64, 1), (3, 1), (64, 8), (64, 64))
    )
    shape = next(shape for shape in shapes if not method.why_unsupported(shape))
    card = replace(H100 if capability == 90 else A100, compute_capability=capability)
    if lack := method.card_lacks(card):
        pytest.skip(lack)
    text = bfloat.bfloat_job(method.job_for, shape, card).text
    ptx, log = nvrtc.to_ptx(text, "90a" if capability == 90 else str(capability), [])
    assert ptx, log
    assert ".bf16" in ptx and ".f16" not in ptx
    assert compiler.to_cubin(text, capability).startswith(b"\x7fELF")
