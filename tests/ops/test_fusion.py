"""`residual=` and `activation=`, with every method and on every way through the wrapper."""

from dataclasses import replace

import numpy as np
import pytest
from ladder import Way, draw_problem, every_way, small_problem

import convlab
from convlab import ConvShape, conv2d, reference
from convlab.gpu import arrays, launches, runtime
from convlab.kernels import epilogue, registry
from convlab.kernels.cpu import numpy_im2col
from convlab.ops import wrapper


def bias_and_residual(rng, x, w, options):
    y_shape = ConvShape.of(x.shape, w.shape, **options).y_shape
    return [3 * rng.standard_normal(size).astype(x.dtype) for size in (len(w), y_shape)]


@every_way
def test_on_every_method(way, rng):
    x, w, options = small_problem(way, rng)
    bias, residual = bias_and_residual(rng, x, w, options)
    options |= {"residual": residual, "activation": "relu6"}
    kept = residual.copy()
    y = way(x, w, bias, **options)
    assert (y.min(), y.max()) == (0, 6)
    way.assert_right(y, x, w, bias, **options)
    np.testing.assert_array_equal(residual, kept)


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_any_part_of_it_on_random_shapes(dtype, rng):
    for turn in range(6 if runtime.has_gpu() else 48):
        *shapes, options = draw_problem(rng)
        x, w = (rng.standard_normal(shape).astype(dtype) for shape in shapes)
        bias, residual = bias_and_residual(rng, x, w, options)
        options["activation"] = [None, "relu", "relu6"][turn % 3]
        options["residual"], bias = residual if turn % 2 else None, bias if turn % 4 < 2 else None
        y = conv2d(x, w, bias, **options)
        assert y.dtype == dtype
        reference.assert_matches(y, x, w, bias, **options)


@pytest.mark.parametrize("method", ["auto", "direct"])
@pytest.mark.parametrize(
    ("activation", "expected"),
    [(None, [-2, 3, 9, np.nan]), ("relu", [0, 3, 9, np.nan]), ("relu6", [0, 3, 6, np.nan])],
)
def test_the_activation_comes_last_and_keeps_nan(activation, expected, method):
    x, residual = np.array([[[[[1, -3, 2, np.nan]]]], [[[[-5, 8, 4, 0]]]]], "f4")
    w, bias = np.full((1, 1, 1, 1), 2, "f4"), np.ones(1, "f4")
    y = conv2d(x, w, bias, residual=residual, activation=activation, method=method)
    np.testing.assert_array_equal(y.ravel(), expected)
    exact = reference.conv2d(x, w, bias, residual=residual, activation=activation)
    np.testing.assert_array_equal(exact.ravel(), expected)


def test_each_piece_gets_its_own_part(rng):
    method = replace(numpy_im2col.METHOD, within_limits=lambda shape: np.prod(shape.y_shape) <= 3)
    for _ in range(10):
        *shapes, options = draw_problem(rng, lambda *_, layout, **o: layout == "NCHW", largest=4)
        x, w = (rng.standard_normal(shape) for shape in shapes)
        bias, residual = bias_and_residual(rng, x, w, options)
        y, ending = np.full_like(residual, np.nan), epilogue.Epilogue(bias, residual, "relu")
        wrapper.run(method, x, w, y, ConvShape.of(*shapes, **options), ending)
        reference.assert_matches(y, x, w, bias, residual=residual, activation="relu", **options)


def test_with_no_channels_the_epilogue_is_all_there_is():
    x, w, residual = np.ones((1, 0, 1, 2)), np.ones((1, 0, 1, 1)), np.array([[[[-3.0, 3]]]])
    assert conv2d(x, w, [1], residual=residual, activation="relu").ravel().tolist() == [0, 4]


@pytest.mark.parametrize("home", ["host", pytest.param("card", marks=pytest.mark.gpu)])
def test_the_residual_may_be_x_or_out_or_strided_or_integers(home, rng):
    move = arrays.to_gpu if home == "card" else np.array
    x, w = (move(rng.integers(-3, 4, size).astype("f4")) for size in ((2, 4, 6, 6), (4, 4, 3, 3)))
    plain, out = conv2d(x, w, padding=1), x.copy()
    for residual in (x, x.swapaxes(2, 3), x[::-1], x.astype("i1")):
        y = conv2d(x, w, padding=1, residual=residual, activation="relu")
        assert y.dtype == "f4" and (y == (plain + residual).clip(0)).all()
    conv2d(x, w, padding=1, residual=out, activation="relu", out=out, accumulate=True)
    assert (out == x + (plain + x).clip(0)).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"residual": np.ones((1, 3, 4, 4))}, r"residual .*\(1, 3, 4, 4\).* has \(1, 3, 2, 2\)"),
        ({"residual": np.ones((3, 1, 1))}, r"residual has shape \(3, 1, 1\)"),
        ({"activation": "ReLU"}, "activation must be None or one of 'relu', 'relu6'; not 'ReLU'"),
        ({"activation": max}, "activation .* not <built-in function max>"),
        ({"activation": np.ones(2)}, "activation must be"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        conv2d(np.ones((1, 2, 4, 4)), np.ones((3, 2, 3, 3)), **options)


@pytest.mark.gpu
@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
@pytest.mark.parametrize("name", [n for n, method in registry.METHODS.items() if method.job_for])
def test_a_cuda_method_makes_no_further_pass(name, layout, rng, monkeypatch):
    way, groups = Way(name), 128 if "depthwise" in name else 16 if "grouped" in name else 1
    C = 3 if "stem" in name else 128
    x = arrays.in_layout(rng.standard_normal((2, C, 23, 24)), layout).astype(way.dtype, order="C")
    w = rng.standard_normal((128, C // groups, 3, 3)).astype(way.dtype)
    options = {"padding": 1, "groups": groups, "layout": layout}
    if not way.takes(x.shape, w.shape, **options):
        pytest.skip("this card lacks what the method needs")
    bias, residual = bias_and_residual(rng, x, w, options)
    jobs, call = [], launches.LoadedJob.__call__
    monkeypatch.setattr(launches.LoadedJob, "__call__", lambda *a: jobs.append(1) or call(*a))
    monkeypatch.setattr(epilogue, "_one_pass", None)
    way(x, w, **options)
    unfused = len(jobs)
    options |= {"residual": residual, "activation": "relu"}
    way.assert_right(way(x, w, bias, **options), x, w, bias, **options)
    assert len(jobs) == 2 * unfused


@pytest.mark.gpu
def test_a_transposed_convolutions_bias_takes_no_pass(rng, monkeypatch):
    x, w, bias = (rng.integers(-3, 4, s).astype("f4") for s in ((2, 3, 5, 5), (3, 4, 3, 1), 4))
    expected = convlab.conv_transpose2d(x, w, stride=2, method="numpy") + bias[:, None, None]
    monkeypatch.setattr(epilogue, "_one_pass", None)
    np.testing.assert_array_equal(convlab.conv_transpose2d(x, w, bias, stride=2), expected)
