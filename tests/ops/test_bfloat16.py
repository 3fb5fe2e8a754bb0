"""bfloat16 goes wherever float16 does, with float32's range."""

from dataclasses import replace

import numpy as np
import pytest
from ladder import every_way, small_problem

import convlab
from convlab import ConvShape, floats, reference
from convlab.cards import T4
from convlab.gpu import runtime
from convlab.kernels import registry
from convlab.ops import choice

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
    assert convlab.binary_conv2d(w, w).ravel().tolist() == [512 * 9] * 4


def test_a_method_for_float16_serves_it_too():
    assert replace(registry.METHODS["direct"], dtypes=("float16",)).dtypes == floats.HALVES
