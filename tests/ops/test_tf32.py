"""TF32 is used only when it is asked for, and only where it is faster."""

from dataclasses import replace

import numpy as np
import pytest

import convlab
from convlab import ConvShape, reference
from convlab.cards import A100, H100, RTX_4090, T4
from convlab.gpu import runtime
from convlab.kernels import registry
from convlab.ops import choice, gradients

ROUNDING = [name for name, method in registry.METHODS.items() if method.tf32]
DEEP, SHALLOW = ((32, 256, 14, 14), (256, 256, 3, 3)), ((32, 64, 56, 56), (64, 64, 1, 1))


@pytest.mark.parametrize("name", ROUNDING)
def test_a_method_that_rounds_is_not_listed_and_must_be_allowed(name):
    assert name not in convlab.methods()
    x, w = np.ones((1, 3, 8, 8), np.float32), np.ones((8, 3, 1, 1), np.float32)
    y = convlab.conv2d(x, w)
    for call, arguments in (
        (convlab.conv2d, (x, w)),
        (convlab.conv2d_grad_input, (y, w, x.shape)),
        (convlab.conv2d_grad_weight, (x, y, w.shape)),
    ):
        with pytest.raises(convlab.Unsupported, match="needs tf32=True"):
            call(*arguments, method=name)


@pytest.mark.parametrize(
    ("card", "sizes", "layout", "dtype", "allowed", "taken"),
    [
        (H100, DEEP, "NHWC", "f4", True, True),
        (H100, DEEP, "NHWC", "f4", False, False),
        (H100, DEEP, "NHWC", "f2", True, False),
        (H100, DEEP, "NHWC", "f8", True, False),
        (H100, DEEP, "NCHW", "f4", True, True),
        (H100, SHALLOW, "NHWC", "f4", True, True),
        (H100, SHALLOW, "NCHW", "f4", True, False),
        (RTX_4090, DEEP, "NCHW", "f4", True, False),
        (T4, DEEP, "NHWC", "f4", True, False),
    ],
)
def test_where_auto_takes_it(card, sizes, layout, dtype, allowed, taken, monkeypatch):
    monkeypatch.setattr(runtime, "gpu", lambda: card)
    shape = replace(ConvShape.of(*sizes, padding="same"), layout=layout)
    method = choice.choose("conv2d", "auto", "gpu", shape, np.dtype(dtype), tf32=allowed)
    assert method.tf32 == taken


@pytest.mark.parametrize(("card", "own"), [(H100, ["cuda_tf32"]), (A100, [])])
def test_the_inputs_gradient_goes_to_it_ahead_of_the_float32_kernels(card, own, monkeypatch):
    """With no kernel of its own, it is left to the forward one."""
    monkeypatch.setattr(runtime, "gpu", lambda: card)
    shape = replace(ConvShape.of(*DEEP, padding=1), layout="NHWC")
    found = choice.own_kernels("conv2d_grad_input", "auto", "gpu", shape, np.dtype("f4"), True)
    assert list(found) == own


@pytest.mark.parametrize(
    ("sizes", "changes", "allowed", "taken"),
    [
        (DEEP, {}, True, True),
        (DEEP, {}, False, False),
        (DEEP, {"N": 16}, True, True),
        (DEEP, {"N": 8}, True, False),
        (DEEP, {"N": 20}, True, False),
        (DEEP, {"groups": 2}, True, False),
        (SHALLOW, {}, True, False),
        (SHALLOW, {"layout": "NHWC"}, True, True),
    ],
)
def test_where_the_filters_gradient_takes_it(sizes, changes, allowed, taken, monkeypatch):
    monkeypatch.setattr(runtime, "gpu", lambda: H100)
    shape = replace(ConvShape.of(*sizes, padding="same"), **changes)
    method = gradients.weight_method("auto", "gpu", shape, np.dtype("f4"), allowed)
    assert method.tf32 == taken


@pytest.mark.gpu
@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
@pytest.mark.parametrize("method", ["auto", "cuda_tf32"])
@pytest.mark.parametrize("stride", [1, 2])
@pytest.mark.parametrize(("N", "side", "K"), [(4, 24, 40), (16, 22, 683)], ids=["small", "large"])
def test_both_gradients_stay_within_its_rounding(N, side, K, stride, method, layout, rng):
    """The large one's arrays are all large enough for the fast copies."""
    if runtime.gpu().compute_capability < 80:
        pytest.skip("needs Ampere or newer")
    options = {"stride": stride, "padding": 1, "layout": layout}
    x_shape, w_shape = (N, side, side, side), (K, side, 3, 3)
    y_shape = ConvShape.of(x_shape, w_shape, **options).y_shape
    x, w, dy = (rng.standard_normal(sizes, np.float32) for sizes in (x_shape, w_shape, y_shape))
    for name, arguments in (("input", (dy, w, x_shape)), ("weight", (x, dy, w_shape))):
        ours, oracle = (getattr(each, f"conv2d_grad_{name}") for each in (convlab, reference))
        found = ours(*arguments, method=method, tf32=True, **options)
        allowed = reference.gradient_tolerance(x.dtype, oracle, *arguments, tf32=True, **options)
        reference.assert_within(found, oracle(*arguments, **options), allowed)


def test_it_changes_nothing_on_the_cpu(rng):
    x, w = (rng.standard_normal(s, np.float32) for s in ((1, 3, 8, 8), (8, 3, 3, 3)))
    with runtime.simulated():
        np.testing.assert_array_equal(convlab.conv2d(x, w, tf32=True), convlab.conv2d(x, w))
