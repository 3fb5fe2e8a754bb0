"""Kinds of input that have broken other convolution libraries, on every method."""

import numpy as np
import pytest
from ladder import WAYS, every_gpu_way, every_way, four_axes, small_problem

import convlab
from convlab import ConvShape, reference, simulator
from convlab.cards import MAX_GRID
from convlab.gpu import arrays, runtime
from convlab.kernels.gemm import im2col_plain
from convlab.ops import choice


@every_way
def test_same_with_an_even_filter(way):
    way.gives([[4, 4, 2], [4, 4, 2], [2, 2, 1]], np.ones((3, 3)), np.ones((2, 2)), padding="same")


@every_way
def test_same_with_a_stride(way):
    way.gives([6, 7], [1, 2, 3, 4], [1, 1, 1], stride=2, padding="same")


@every_way
def test_a_filter_larger_than_the_input(way):
    with pytest.raises(ValueError, match=r"3x3.*2x4"):
        way(np.ones((1, 1, 2, 4)), np.ones((1, 1, 3, 3)))
    way.gives([[4, 6, 6, 4]] * 2, np.ones((2, 4)), np.ones((3, 3)), padding=1)


@every_way
def test_windows_that_hold_only_padding(way):
    way.gives(
        np.pad([[9, 8, 7], [6, 5, 4], [3, 2, 1]], 2), [1], np.arange(1, 10).reshape(3, 3), padding=4
    )


@every_way
def test_a_stride_past_the_input(way):
    way.gives([3], [[1, 2], [3, 4]], [3], stride=1_000_000)


@every_way
def test_nothing_to_compute_launches_nothing(way, monkeypatch):
    monkeypatch.setattr(simulator, "launch", None)
    way.gives(np.zeros((0, 4, 3, 3)), np.ones((0, 2, 5, 5)), np.ones((4, 2, 3, 3)))
    way.gives(np.zeros((0, 2, 3, 3)), np.ones((0, 2, 5, 5)), np.ones((2, 1, 3, 3)), groups=2)
    way.gives(np.zeros((1, 0, 3, 3)), np.ones((1, 1, 5, 5)), np.ones((0, 1, 3, 3)))
    way.gives(np.zeros((1, 4, 3, 3)), np.ones((1, 0, 5, 5)), np.ones((4, 0, 3, 3)))
    way.gives(np.zeros((1, 1, 2, 7)), np.ones((1, 1, 0, 5)), np.ones((1, 1, 3, 3)), padding=2)


@every_way
@pytest.mark.parametrize("axis", ["N", "K", "H", "W"])
def test_an_axis_past_65535(way, axis, rng):
    N, K, H, W = (65_536 if letter == axis else 1 for letter in "NKHW")
    x, w = rng.integers(-9, 9, (N, 1, H, W)), rng.integers(1, 9, (K, 1, 1, 1))
    way.gives(x * w.reshape(1, K, 1, 1), x, w)


@every_way
def test_groups_past_65535(way, rng):
    if way.method and not way.method.grouped:
        pytest.skip("it is given one group at a time, so no grid sees their number")
    x, w = rng.integers(-9, 9, (1, 65_536, 1, 1)), rng.integers(1, 9, (65_536, 1, 1, 1))
    way.gives(x * w.reshape(x.shape), x, w, groups=65_536)


@pytest.mark.parametrize("axis", ["windows", "filters"])
def test_im2col_with_more_than_65535_tiles(axis, rng):
    count = im2col_plain.TILE * MAX_GRID[1] + 1
    H, K = (count, 1) if axis == "windows" else (1, count)
    if not runtime.has_gpu() and axis == "filters":  # the same launch, too slow to simulate twice
        assert not im2col_plain.within_limits(ConvShape.of((1, 1, H, 1), (K, 1, 1, 1)))
        return
    x, w = rng.integers(-9, 9, (1, 1, H, 1)), rng.integers(1, 9, (K, 1, 1, 1))
    assert np.array_equal(convlab.conv2d(x, w, method="im2col"), x * w.reshape(1, K, 1, 1))


def available(way):
    if way.method and (missing := choice.missing_for(way.method, "gpu")):
        pytest.skip(f"{way.name} {missing}")
    return runtime.cupy()


@pytest.mark.gpu
def test_more_than_2_to_the_31_elements():
    """One test for all methods, so that tests run side by side need the memory only once."""
    cupy = runtime.cupy()
    if cupy.cuda.Device().mem_info[0] < 32 * 2**30:
        pytest.skip("needs 32 GB of free GPU memory")
    for way in (way for way in WAYS if way.on_gpu):
        x = cupy.ones((2049, 1, 1024, 1024), way.dtype)
        x[-1] = cupy.arange(1024)
        padding = 0 if way.takes(x.shape, (1, 1, 1, 1)) else 1  # Winograd's takes only 3x3
        w = four_axes(np.pad([[2]], padding)).astype(way.dtype)
        if way.takes(x.shape, w.shape, padding=padding):
            y = way(x, w, padding=padding)
            assert (y[-1] == 2 * x[-1]).all() and (y[:-1:89] == 2).all(), way.name
        x = y = None
        cupy.get_default_memory_pool().free_all_blocks()


def views_of(array):
    """The same values, lying in memory in other ways."""
    xp = runtime.array_module(array)
    yield array[..., ::-1].copy()[..., ::-1]
    yield array.repeat(2, axis=2).repeat(2, axis=3)[..., ::2, ::2]
    yield xp.asfortranarray(array)
    yield xp.concatenate([array.ravel()[:1], array.ravel()])[1:].reshape(array.shape)
    if xp is np:
        yield array.astype(array.dtype.newbyteorder())
        yield np.broadcast_to(array, array.shape)  # read-only
        yield np.frombuffer(b"." + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


@every_way
def test_views_are_as_their_copies(way, rng):
    x, w, options = small_problem(way, rng)
    expected = way(x, w, **options)
    for move in [arrays.to_host] + [arrays.to_gpu] * way.on_gpu:
        for x_view, w_view in zip(views_of(move(x)), views_of(move(w)), strict=True):
            y = way(x_view, w_view, **options)
            assert type(y) is type(x_view) and y.dtype == x.dtype
            np.testing.assert_array_equal(arrays.to_host(y), expected)


@every_way
def test_integer_pixels_do_not_wrap(way):
    x, w = np.full((1, 1, 3, 3), 200, np.uint8), np.ones((1, 1, 3, 3), np.uint8)
    if way.dtype != "float32" or not way.takes(x.shape, w.shape):
        with pytest.raises(convlab.Unsupported):
            way(x, w)
        return
    y = way(x, w)
    assert (y.dtype, y.item()) == (np.float32, 1800.0)


@pytest.mark.parametrize("name", ["auto", "numba_simd", "cuda_gemm", "cudnn"])
def test_no_reduced_precision_unasked(name):
    if name not in ["auto", *convlab.methods()]:
        pytest.skip(f"{name} needs a GPU and its extra")
    x = np.full((8, 64, 16, 16), 1 + 2**-12, np.float32)
    w = np.eye(64, dtype=np.float32).reshape(64, 64, 1, 1)
    assert np.array_equal(convlab.conv2d(x, w, method=name), x)


@every_way
def test_a_channel_multiplier(way):
    x, w = np.reshape([1, 10], (1, 2, 1, 1)), np.reshape([1, 2, 3, 4], (4, 1, 1, 1))
    way.gives(np.reshape([1, 2, 30, 40], (1, 4, 1, 1)), x, w, groups=2)


@every_way
def test_a_nan_pixel_reaches_exactly_its_windows(way, rng):
    x, w, options = small_problem(way, rng)
    x[0, 0, 2, 3] = x[0, -1, -1, -1] = x[1, 0, 0, 0] = np.nan
    expected = np.isnan(reference.conv2d(x, w, **options))
    reached = np.isnan(way(x, w, **options))
    if way.name == "cudnn":  # documented to spread it further
        assert reached[expected].all()
    else:
        np.testing.assert_array_equal(reached, expected)


@pytest.mark.gpu
@every_gpu_way
def test_on_a_non_blocking_stream_with_no_trip_through_the_host(way, rng):
    cupy = available(way)
    x, w, options = small_problem(way, rng)
    values, w = cupy.asarray(x), cupy.asarray(w)
    expected = way(values, w, **options).get()
    source = """extern "C" __global__ void wait(int cycles) {
        for (long long start = clock64(); clock64() - start < cycles;) {}
    }"""
    wait = cupy.RawKernel(source, "wait")
    with cupy.cuda.Stream(non_blocking=True) as stream:
        for cycles in (0, 200_000_000):  # the first round compiles and allocates
            x = cupy.zeros_like(values)
            wait((1,), (1,), (np.int32(cycles),))  # any other stream would now find only zeros
            x += values
            doubled = 2 * way(x, w, **options)
            still_busy = not stream.done  # a copy to the host would have had to wait
            np.testing.assert_array_equal(doubled.get(), 2 * expected)
    assert still_busy
