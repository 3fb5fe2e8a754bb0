import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import convlab
from convlab import ConvShape, conv_transpose2d
from convlab.gpu import arrays, runtime
from convlab.kernels import registry
from convlab.kernels.layout import interleave
from convlab.ops import choice, phases


def stamped(x, w, stride=(1, 1), padding=((0, 0), (0, 0)), extra=(0, 0), dilation=(1, 1), groups=1):
    """The definition: every pixel adds its multiple of the filter to a large canvas."""
    N, C, H, W = x.shape
    _, K, R, S = w.shape
    rows = (H - 1) * stride[0] + (R - 1) * dilation[0] + 1 + extra[0]
    columns = (W - 1) * stride[1] + (S - 1) * dilation[1] + 1 + extra[1]
    y = np.zeros((N, K * groups, rows, columns))
    for c, h, v, r, s in np.ndindex(C, H, W, R, S):
        first = c // (C // groups) * K
        row, column = h * stride[0] + r * dilation[0], v * stride[1] + s * dilation[1]
        y[:, first : first + K, row, column] += np.outer(x[:, c, h, v], w[c, :, r, s])
    (top, bottom), (left, right) = padding
    return y[:, :, top : max(rows - bottom, 0), left : max(columns - right, 0)]


def whole(rng, *shape):
    """Small integers, so that every sum is exact in any order and any float type."""
    return rng.integers(-3, 4, shape).astype(np.float32)


def two(least, most):
    return st.tuples(st.integers(least, most), st.integers(least, most))


@settings(max_examples=150)
@given(
    two(1, 5), two(1, 5), two(1, 4), st.tuples(two(0, 4), two(0, 4)), two(0, 3), two(1, 4),
    st.integers(1, 2), st.sampled_from(["NCHW", "NHWC"]),
)  # fmt: skip
def test_equals_the_definition(size, taps, stride, padding, extra, dilation, groups, layout):
    rng = np.random.default_rng(0)
    extra = [e % max(s, d) for e, s, d in zip(extra, stride, dilation, strict=True)]
    x, w, bias = whole(rng, 2, 4, *size), whole(rng, 4, 3, *taps), whole(rng, 3 * groups)
    expected = stamped(x, w, stride, padding, extra, dilation, groups) + bias[:, None, None]
    assume(expected.size)
    if layout == "NHWC":
        x, expected = x.transpose(0, 2, 3, 1), expected.transpose(0, 2, 3, 1)
    y = conv_transpose2d(
        x, w, bias, stride=stride, padding=padding, output_padding=extra, dilation=dilation,
        groups=groups, layout=layout, method="numpy",
    )  # fmt: skip
    assert y.dtype == np.float32
    np.testing.assert_array_equal(y, expected)


@pytest.mark.parametrize("method", ["auto", *registry.METHODS])
def test_on_every_method(method, rng):
    if method not in ("auto", *convlab.methods()):
        pytest.skip("needs a GPU, or cuDNN")
    # Depthwise, with 3x3 sub-filters: what nearly every method takes.
    dtype = np.float16 if method.endswith("fp16") else np.float32
    C, groups = (64, 16) if method == "cuda_grouped_fp16" else (2, 2)
    x, w = whole(rng, 1, C, 3, 4).astype(dtype), whole(rng, C, C // groups, 6, 3).astype(dtype)
    y = conv_transpose2d(x, w, stride=(2, 1), groups=groups, method=method)
    np.testing.assert_array_equal(y, stamped(x, w, (2, 1), groups=groups))


STRIDED = [  # stride, padding, output_padding, dilation
    ((2, 2), ((3, 3), (1, 0)), (1, 0), (1, 1)),
    ((3, 1), ((0, 2), (4, 1)), (2, 1), (2, 2)),
]


@pytest.mark.parametrize("is_merged", [False, True])
@pytest.mark.parametrize(("layout", "dtype"), [("NCHW", "f4"), ("NHWC", "f2")])
@pytest.mark.parametrize(("stride", "padding", "extra", "dilation"), STRIDED)
def test_a_gpus_ways_to_weave_the_phases(
    stride, padding, extra, dilation, layout, dtype, is_merged, rng, monkeypatch, cpp_compiler
):
    monkeypatch.setattr(interleave, "_FEWEST", 1)
    x, w, bias = (whole(rng, *s).astype(dtype) for s in ((2, 4, 5, 6), (4, 3, 7, 4), (3,)))
    expected = stamped(x, w, stride, padding, extra, dilation) + bias[:, None, None]
    x, expected = (np.ascontiguousarray(arrays.in_layout(a, layout)) for a in (x, expected))
    forward = ConvShape.of(
        expected.shape, w.shape, stride=stride, padding=padding, dilation=dilation, layout=layout
    )
    monkeypatch.setattr(choice, "choose", lambda *_, **__: registry.METHODS["numpy"])
    shape = phases.merged(forward, (5, 6)) if is_merged else forward
    fill = phases.one_by_one(shape, (5, 6), "gpu", "auto", x.dtype, False)
    y = np.full(expected.shape, np.nan, dtype)
    with runtime.simulated():
        (phases.at_once(forward, fill) if is_merged else fill)(y, x, w, bias)
    np.testing.assert_array_equal(y, expected)


@pytest.mark.parametrize(
    ("channels", "taps", "stride", "expected"),
    [(3, 7, 2, True), (3, 16, 16, True), (64, 2, 2, True), (64, 3, 2, False), (3, 3, 1, False)],
)
def test_phases_merge_where_that_wastes_nothing(channels, taps, stride, expected):
    sizes = (8, channels, 64, 64), (32, channels, taps, taps)
    forward = ConvShape.of(*sizes, stride=stride, padding=taps // 2 * (taps % 2))
    assert phases.are_best_merged(forward, np.dtype("f4"), tf32=False) == expected


@pytest.mark.gpu
@pytest.mark.parametrize("channels", [3, 80])
@pytest.mark.parametrize(("layout", "dtype"), [("NCHW", "f4"), ("NHWC", "f4"), ("NHWC", "f2")])
@pytest.mark.parametrize(("stride", "padding", "extra", "dilation"), STRIDED)
def test_large_images_on_a_gpu(stride, padding, extra, dilation, layout, dtype, channels, rng):
    x, w, bias = whole(rng, 3, 4, 31, 26), whole(rng, 4, channels, 5, 3), whole(rng, channels)
    options = {"stride": stride, "padding": padding, "output_padding": extra, "dilation": dilation}
    expected = conv_transpose2d(x, w, bias, method="numpy", **options)
    operands = (a.astype(dtype) for a in (arrays.in_layout(x, layout), w, bias))
    y = conv_transpose2d(*operands, layout=layout, **options)
    np.testing.assert_array_equal(arrays.channels_first(y, layout), expected)


def test_each_tap_is_in_one_phase_so_no_zero_is_multiplied():
    found = phases.phases(size=4, taps=5, stride=3, before=0, dilation=1, out_size=14)
    assert [list(range(5)[phase.taps]) for phase in found] == [[3, 0], [4, 1], [2]]


def test_an_infinite_tap_reaches_no_other_phase():
    w = np.array([[[[np.inf, 1]]]])
    y = conv_transpose2d(np.ones((1, 1, 1, 2)), w, stride=(1, 2), method="numpy")
    assert y.ravel().tolist() == [np.inf, 1, np.inf, 1]


@pytest.mark.parametrize("taps", [1, 2, 3, 4, 5])
def test_same_multiplies_the_size_and_transposes_same(taps, rng):
    x, w, big = whole(rng, 1, 2, 3, 4), whole(rng, 2, 3, taps, taps), whole(rng, 1, 3, 6, 12)
    options = {"stride": (2, 3), "padding": "same", "method": "numpy"}
    y = conv_transpose2d(x, w, **options)
    assert y.shape == big.shape
    assert (y * big).sum() == (x * convlab.conv2d(big, w, **options)).sum()


def test_types_and_an_empty_batch():
    x, w = np.full((1, 1, 1, 1), 200, np.uint8), np.full((1, 1, 1, 1), 2, np.uint8)
    assert conv_transpose2d(x, w, method="numpy").item() == 400
    assert conv_transpose2d(x, w, np.zeros(1), method="numpy").dtype == np.float64
    assert conv_transpose2d(np.ones((0, 2, 3, 3)), np.ones((2, 5, 2, 2)), stride=2).shape == (
        (0, 5, 6, 6)
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"w": np.ones((3, 2, 3, 3))}, "x has 2 channels.*w expects 3"),
        ({"x": np.ones((2, 4, 4))}, "x must have 4 axes"),
        ({"x": np.ones((1, 2, 0, 4))}, "at least one pixel"),
        ({"bias": np.ones(2)}, r"bias must have shape \(3,\)"),
        ({"stride": 0}, "stride"),
        ({"padding": -1}, "padding"),
        ({"padding": 3}, "padding.*leaves no output"),
        ({"output_padding": 1}, "output_padding"),
        ({"groups": 3}, "groups=3"),
        ({"layout": "CHWN"}, "layout"),
        ({"method": "fast"}, "method"),
        ({"method": "fast", "x": np.ones((1, 2, 2, 2)), "stride": 9, "padding": 4}, "method"),
    ],
)
def test_bad_arguments_are_named(change, message):
    with pytest.raises(ValueError, match=message):
        conv_transpose2d(**{"x": np.ones((1, 2, 4, 4)), "w": np.ones((2, 3, 3, 3))} | change)


def test_equals_pytorch(rng):
    torch = pytest.importorskip("torch", reason="PyTorch is an optional oracle")
    x, w = whole(rng, 2, 4, 5, 6), whole(rng, 4, 3, 3, 4)
    options = dict(stride=(3, 2), padding=(1, 2), output_padding=(2, 1), dilation=(2, 2), groups=2)  # noqa: C408
    expected = torch.nn.functional.conv_transpose2d(torch.tensor(x), torch.tensor(w), **options)
    np.testing.assert_array_equal(conv_transpose2d(x, w, method="numpy", **options), expected)


@pytest.mark.gpu
def test_cupy_input_stays_on_the_gpu(rng):
    x, w = whole(rng, 2, 3, 4, 5), whole(rng, 3, 2, 2, 2)
    y = conv_transpose2d(runtime.cupy().asarray(x), w, stride=2)
    np.testing.assert_array_equal(y.get(), stamped(x, w, (2, 2)))
