"""Both gradients: the adjoint identity, the oracles, PyTorch, and work done in pieces."""

import inspect
import re
from dataclasses import replace

import numpy as np
import pytest
from ladder import Way, draw_problem, every_way

import convlab
from convlab import ConvShape, conv2d_grad_input, conv2d_grad_weight, reference
from convlab.gpu import arrays, runtime
from convlab.kernels import registry
from convlab.kernels.gradient import direct_grad_input, direct_grad_weight
from convlab.ops import gradients
from convlab.simulator import host

each_gradient = pytest.mark.parametrize("name", [gradients.INPUT, gradients.WEIGHT])
AUTO = [Way("auto"), Way("auto", "sim")] + [Way("direct")] * runtime.has_gpu()


def arrays_for(rng, x_shape, w_shape, options, dtype="f8"):
    y_shape = ConvShape.of(x_shape, w_shape, **options).y_shape
    return [rng.standard_normal(size).astype(dtype) for size in (x_shape, w_shape, y_shape)]


def arguments(name, x, w, dy):
    return (dy, w, x.shape) if name == gradients.INPUT else (x, dy, w.shape)


def assert_right(got, name, args, options):
    oracle = getattr(reference, name)
    allowed = reference.gradient_tolerance(got.dtype, oracle, *args, **options)
    reference.assert_within(got, oracle(*args, **options), allowed)


def check(name, way, x, w, dy, options):
    args = arguments(name, x, w, dy)
    got = getattr(convlab, name)(*args, method=way.name, device=way.device, **options)
    layout = options.get("layout") if name == gradients.WEIGHT else "NCHW"  # dw lies as x does
    assert got.dtype == x.dtype and arrays.in_layout(got, layout).flags.c_contiguous
    assert_right(got, name, args, options)


@pytest.mark.parametrize("way", [*AUTO, None], ids=lambda way: str(way or "oracle"))
def test_the_adjoint_identity(way, rng):
    """<conv(x, w), dy> = <x, dx> = <w, dw>. Small whole numbers make all three exact."""
    module, more = (convlab, {"method": way.name, "device": way.device}) if way else (reference, {})
    for _ in range(8 if way and (way.on_gpu or way.device == "sim") else 100):
        *shapes, options = draw_problem(rng, largest=9)
        x, w, dy = (array.round() for array in arrays_for(rng, *shapes, options, "f4"))
        dx = module.conv2d_grad_input(dy, w, x.shape, **options, **more)
        dw = module.conv2d_grad_weight(x, dy, w.shape, **options, **more)
        assert (dx.shape, dw.shape) == (x.shape, w.shape)
        assert (reference.conv2d(x, w, **options) * dy).sum() == (x * dx).sum() == (w * dw).sum()


@each_gradient
@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
@pytest.mark.parametrize("way", AUTO[:2], ids=str)
def test_equals_the_oracle(way, dtype, name, rng):
    for _ in range(3 if way.device == "sim" else 6 if way.on_gpu else 40):
        *shapes, options = draw_problem(rng, largest=9)
        check(name, way, *arrays_for(rng, *shapes, options, dtype), options)


@each_gradient
@every_way
def test_on_every_method(way, name, rng):
    # Depthwise on one image, with 3x3 filters and a 3x3 result: what nearly every method takes.
    N, C, groups = (4, 64, 16) if way.name == "cuda_grouped_fp16" else (1, 2, 2)
    options = {"groups": groups, "padding": ((1, 0), (0, 0))}
    drawn = arrays_for(rng, (N, C, 4, 5), (C, C // groups, 3, 3), options, way.dtype)
    check(name, way, *((4 * array).round() for array in drawn), options)  # exact even in Winograd


@each_gradient
def test_a_forward_method_computes_it_on_any_shape(name, rng):
    for _ in range(30):
        *shapes, options = draw_problem(rng, largest=7)
        check(name, Way("numba_serial"), *arrays_for(rng, *shapes, options, "f4"), options)


@each_gradient
@pytest.mark.parametrize(
    ("method", "x_shape", "w_shape", "options"),
    [
        ("cuda_gemm", (3, 4, 7, 6), (6, 2, 3, 2), {"stride": (2, 1), "padding": 1, "groups": 2}),
        ("cuda_fp16", (3, 7, 6, 5), (9, 5, 2, 3), {"dilation": (2, 1), "layout": "NHWC"}),
        ("cuda_depthwise", (5, 2, 32, 32), (4, 1, 3, 3), {"padding": 1, "groups": 2}),
    ],
)
def test_the_fast_paths_in_the_simulator(
    method, x_shape, w_shape, options, name, rng, cpp_compiler
):
    if (method, name) == ("cuda_depthwise", gradients.INPUT):  # which needs one filter a channel
        w_shape = 2, *w_shape[1:]
    way = Way(method, "sim")
    check(name, way, *arrays_for(rng, x_shape, w_shape, options, way.dtype), options)


def test_the_simulators_device_arrays_give_dw_its_usual_shape(rng):
    options = {"layout": "NHWC"}
    x, w, dy = arrays_for(rng, (2, 5, 6, 4), (3, 4, 2, 1), options, "f4")
    dw = conv2d_grad_weight(host.to_device(x), host.to_device(dy), w.shape, **options)
    assert_right(dw.copy_to_host(), gradients.WEIGHT, (x, dy, w.shape), options)


@each_gradient
def test_a_method_that_cannot_names_one_that_can(name, rng):
    args = arguments(name, *arrays_for(rng, (2, 2, 9, 9), (3, 2, 5, 5), {}, "f4"))
    with pytest.raises(convlab.Unsupported, match="3x3") as refusal:
        getattr(convlab, name)(*args, method="numpy_winograd")
    other = re.search(r"method '(\w+)' can", str(refusal.value))[1]
    assert_right(getattr(convlab, name)(*args, method=other), name, args, {})


def test_a_refusal_says_that_it_counts_the_channels_of_dy():
    dy, w = np.zeros((1, 4, 3, 3), "f4"), np.zeros((4, 1, 3, 3), "f4")
    with pytest.raises(convlab.Unsupported, match=r"(?s)4 channels of x.*takes dy for its x"):
        convlab.conv2d_grad_input(dy, w, (1, 2, 5, 5), groups=2, method="cuda_depthwise")


@each_gradient
@pytest.mark.parametrize("limit", [1, 7, 40])
def test_pieces_add_up(name, limit, rng):
    def run(first, second, result, shape):
        assert np.prod(shape.y_shape) <= limit
        options = {key: getattr(shape, key) for key in ("stride", "padding", "dilation", "groups")}
        result[...] = getattr(reference, name)(first, second, result.shape, **options)

    method = replace(
        registry.BY_OPERATION[name]["direct"], run=run, grouped=limit > 7,
        within_limits=lambda shape: np.prod(shape.y_shape) <= limit,
    )  # fmt: skip
    for _ in range(5):
        *shapes, options = draw_problem(rng, lambda *_, layout, **o: layout == "NCHW", largest=4)
        args = arguments(name, *arrays_for(rng, *shapes, options, "f2"))
        result = np.full(args[2], np.nan, "f2")
        gradients.run(method, *args[:2], result, ConvShape.of(*shapes, **options))
        assert_right(result, name, args, options)


@each_gradient
@pytest.mark.parametrize("way", AUTO[:2], ids=str)
@pytest.mark.parametrize(
    ("x_shape", "w_shape", "options"),
    [
        ((0, 2, 4, 4), (3, 2, 3, 3), {}),
        ((2, 2, 4, 4), (0, 2, 3, 3), {}),
        ((2, 0, 4, 4), (3, 0, 3, 3), {}),
        ((2, 2, 0, 4), (3, 2, 1, 1), {"padding": 1}),
        ((2, 2, 1, 1), (3, 2, 1, 1), {"padding": 2, "stride": 3}),  # no window holds the pixel
        ((2, 2, 5, 5), (3, 2, 3, 3), {"padding": 200, "dilation": 200}),
    ],
)
def test_empty_arrays_and_wide_padding(x_shape, w_shape, options, way, name, rng):
    check(name, way, *arrays_for(rng, x_shape, w_shape, options, "f4"), options)


def test_equals_pytorch(rng):
    torch = pytest.importorskip("torch", reason="PyTorch is an optional oracle")
    options = {"stride": (3, 2), "padding": (1, 2), "dilation": (2, 1), "groups": 2}
    x, w, dy = arrays_for(rng, (2, 4, 12, 9), (6, 2, 3, 4), options, "f4")
    leaves = [torch.tensor(array, requires_grad=True) for array in (x, w)]
    torch.nn.functional.conv2d(*leaves, **options).backward(torch.tensor(dy))
    dx, dw = (leaf.grad for leaf in leaves)
    np.testing.assert_allclose(conv2d_grad_input(dy, w, x.shape, **options), dx, atol=1e-5)
    np.testing.assert_allclose(conv2d_grad_weight(x, dy, w.shape, **options), dw, atol=1e-5)


@pytest.mark.parametrize(
    "kernel", [direct_grad_input.direct_grad_input, direct_grad_weight.direct_grad_weight]
)
def test_a_taught_kernel_is_short_and_clean(kernel, rng, also_compiled):
    assert len(inspect.getsource(kernel.py_func).splitlines()) <= 25
    options = {"stride": (2, 1), "padding": (1, 1), "dilation": (1, 2)}
    name = kernel.__name__.replace("direct", "conv2d")
    args = arguments(name, *arrays_for(rng, (1, 2, 5, 6), (3, 2, 3, 3), options, "f4"))
    result = np.full(args[2], np.nan, "f4")
    launch = ((1, 1, 2), (8, 8)) if name == gradients.INPUT else (1, 64)
    assert convlab.trace(kernel)[launch](*args[:2], result, *options.values()).findings == []
    assert_right(result, name, args, options)
    kernel[launch](*args[:2], result, *options.values())


X, W, DY = np.ones((1, 2, 5, 5)), np.ones((3, 2, 3, 3)), np.ones((1, 3, 3, 3))


@each_gradient
@pytest.mark.parametrize(
    ("dy", "options", "message"),
    [
        (DY[..., 1:], {}, r"dy has shape \(1, 3, 3, 2\).* has \(1, 3, 3, 3\)"),
        (DY[0], {}, r"dy has shape \(3, 3, 3\).* has \(1, 3, 3, 3\)"),
        (DY, {"padding": 1}, r"dy has shape \(1, 3, 3, 3\).* has \(1, 3, 5, 5\)"),
        (DY, {"stride": 0}, "stride"),
        (DY, {"groups": 2}, "groups=2"),
        (DY, {"method": "fast"}, "method must be 'auto' or one of loops"),
    ],
)
def test_bad_arguments_are_named(dy, options, message, name):
    with pytest.raises(ValueError, match=message):
        getattr(convlab, name)(*arguments(name, X, W, dy), **options)


def test_an_array_in_the_place_of_its_shape_is_named():
    with pytest.raises(ValueError, match=r"x_shape must be 4 sizes.*array of shape \(1, 2, 5, 5\)"):
        conv2d_grad_input(DY, W, X)
    with pytest.raises(ValueError, match=r"w_shape must be 4 sizes, such as w.shape, not \(3, 3\)"):
        conv2d_grad_weight(X, DY, (3, 3))


@pytest.mark.gpu
@each_gradient
@pytest.mark.parametrize("method", ["auto", "cudnn"])
@pytest.mark.parametrize(("dtype", "layout"), [("f4", "NCHW"), ("f2", "NHWC"), ("f4", "NHWC")])
@pytest.mark.parametrize(
    ("channels", "filters", "taps", "options"),
    [
        (40, 72, 3, {"padding": 1}),
        (3, 20, 7, {"padding": "same", "stride": 2}),
        (32, 64, 3, {"padding": 1, "groups": 32}),
        (70, 70, 3, {"padding": 1, "groups": 70, "stride": 2}),
        (8, 8, 9, {"padding": 4, "groups": 8, "stride": (1, 2)}),
    ],
)
def test_long_sums_are_right_and_give_the_same_bits(
    channels, filters, taps, options, dtype, layout, method, name, rng
):
    if method not in ("auto", *convlab.methods()):
        pytest.skip("needs cuDNN")
    options = options | {"layout": layout}
    x_shape = (9, channels, 38, 36) if layout == "NCHW" else (9, 38, 36, channels)
    w_shape = filters, channels // options.get("groups", 1), taps, taps
    x, w, dy = map(arrays.to_gpu, arrays_for(rng, x_shape, w_shape, options, dtype))
    args = arguments(name, x, w, dy)
    results = [getattr(convlab, name)(*args, method=method, **options) for _ in range(5)]
    assert_right(results[0], name, args, options)
    assert len({result.get().tobytes() for result in results}) == 1
