"""Every method against the reference, and what each promises about its own limits."""

import multiprocessing
import sys
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from ladder import Way, draw_problem, every_way, small_problem

import convlab
from convlab import ConvShape, reference
from convlab.gpu import arrays
from convlab.kernels import registry
from convlab.kernels.cpu import numba_simd, numpy_im2col
from convlab.kernels.depthwise import depthwise_tiled
from convlab.kernels.gemm import im2col_plain, implicit_gemm
from convlab.ops import choice, wrapper


def check(way, rng, x_shape, w_shape, dtype="float32", **options):
    x, w = (rng.standard_normal(shape).astype(dtype) for shape in (x_shape, w_shape))
    way.assert_right(way(x, w, **options), x, w, **options)


@every_way
@pytest.mark.parametrize("seed", range(4))
def test_random_shapes_with_every_argument(way, seed):
    rng = np.random.default_rng([seed, *way.name.encode()])
    dtype = way.dtypes[seed % len(way.dtypes)]
    for _ in range(1 if way.on_gpu else 3):  # on a GPU, most methods compile for each shape
        x_shape, w_shape, options = draw_problem(rng, way.takes)
        x, w, bias = (rng.standard_normal(s).astype(dtype) for s in (x_shape, w_shape, w_shape[:1]))
        bias, options["flip"] = bias if rng.random() < 0.5 else None, bool(rng.random() < 0.5)
        before = x.copy(), w.copy()
        y = way(arrays.to_gpu(x) if way.on_gpu and seed < 2 else x, w, bias, **options)
        assert y.dtype == dtype
        way.assert_right(y, x, w, bias, **options)
        assert np.array_equal(x, before[0]) and np.array_equal(w, before[1])


@every_way
def test_an_image_of_many_blocks(way, rng):
    _, w, options = small_problem(way, rng)
    C = w.shape[1] * options["groups"]
    check(way, rng, (1, C, 37, 70), w.shape, way.dtype, **options)


@pytest.mark.parametrize("name", ["im2col", "implicit_gemm", "numba_simd", "numba_winograd"])
def test_more_filters_and_terms_than_one_tile(name, rng):
    check(Way(name), rng, (3, 5, 7, 8), (70, 5, 3, 3), padding=1)


@pytest.mark.parametrize("taps", [(1, 1), (2, 2), (3, 3), (5, 5)])
def test_implicit_gemms_large_tile(taps, rng, monkeypatch):
    monkeypatch.setattr(implicit_gemm, "ENOUGH_BLOCKS", 1)
    check(Way("implicit_gemm"), rng, (2, 9 // taps[0], 6, 5), (67, 9 // taps[0], *taps), padding=1)


@pytest.mark.parametrize("threads", [1, 3, 16, 64])
def test_numba_simd_shares_its_work_among_any_number_of_threads(threads, rng, monkeypatch):
    monkeypatch.setattr(numba_simd.numba, "get_num_threads", lambda: threads)
    monkeypatch.setattr(numba_simd, "GATHERS", True)  # whatever this processor's vectors
    for _ in range(40):
        x_shape, w_shape, options = draw_problem(rng, largest=40)
        check(Way("numba_simd"), rng, x_shape, w_shape, **options)
    check(Way("numba_simd"), rng, (2, 64, 57, 56), (50, 64, 3, 3), padding=2, stride=(2, 1))
    check(Way("numba_simd"), rng, (4, 5, 31, 39), (100, 5, 3, 3), padding=1, stride=2)
    check(Way("numba_simd"), rng, (2, 3, 9, 30), (101, 3, 2, 2), "float64", stride=(1, 2))


@pytest.mark.parametrize("threads", [1, 3, 16])
def test_numba_winograd_in_bands_and_blocks_of_any_size(threads, rng, monkeypatch):
    monkeypatch.setattr(numba_simd.numba, "get_num_threads", lambda: threads)
    for dtype in ["float32", "float64"] * 10:
        N, C, K, H, W = rng.integers((1, 8, 1, 7, 7), (4, 140, 140, 24, 24)).tolist()
        padding, dilation = rng.integers(0, 5, (2, 2)).tolist(), rng.integers(1, 4, 2).tolist()
        sizes = (N, C, H, W), (K, C, 3, 3)
        check(Way("numba_winograd"), rng, *sizes, dtype, padding=padding, dilation=dilation)


@pytest.mark.parametrize(
    ("size", "options"),
    [
        ((3, 4200), {}),  # too wide for one band
        ((2, 5), {"padding": 32, "dilation": 32}),  # the wrapper drops the padding
        ((1, 2), {"padding": 40}),  # whole bands see no pixel
    ],
)
def test_numba_winograd_at_its_limits(size, options, rng):
    check(Way("numba_winograd"), rng, (2, 16, *size), (3, 16, 3, 3), **options)


@pytest.mark.parametrize("name", ["direct", "direct_specialised"])
@pytest.mark.parametrize("threads", [32, 96, 1024])
def test_any_block_size(name, threads, rng):
    way = Way(name)
    x, w, options = small_problem(way, rng)
    shape = ConvShape.of(x.shape, w.shape, **options)
    move = arrays.to_gpu if way.on_gpu else arrays.to_host
    y = move(np.full(shape.y_shape, np.nan, np.float32))
    way.method.run(move(x), move(w), y, shape, threads=threads)
    way.assert_right(y, x, w, **options)


@pytest.mark.parametrize(
    "name", ["depthwise_plain", "depthwise_patch", "depthwise_padded", "depthwise"]
)
@pytest.mark.parametrize(
    ("size", "taps", "options"),
    [
        ((2, 3), (7, 9), {"padding": "same"}),  # smaller than the filter
        ((90, 200), (2, 3), {"stride": (9, 11), "dilation": (20, 7)}),  # the tile has to shrink
    ],
)
def test_depthwise_far_from_3x3(name, size, taps, options, rng):
    check(Way(name), rng, (2, 2, *size), (6, 1, *taps), "float64", groups=2, **options)


@pytest.mark.parametrize("device", ["auto", "sim"])
def test_auto_goes_past_a_halo_too_large_for_shared_memory(device, rng):
    sizes, options = ((1, 2, 101, 102), (2, 1, 2, 2)), {"dilation": 99, "groups": 2}
    assert "shared memory" in depthwise_tiled.why_unsupported(ConvShape.of(*sizes, **options))
    check(Way("auto", device), rng, *sizes, "float64", **options)


def test_loops_refuses_a_long_job_at_once():
    x, w = np.zeros((8, 64, 56, 56), np.float32), np.zeros((64, 64, 3, 3), np.float32)
    start = time.process_time()
    with pytest.raises(
        convlab.Unsupported, match=r"'loops' would take too long.*'numba_winograd' can"
    ):
        convlab.conv2d(x, w, method="loops")
    assert time.process_time() - start < 1


def test_auto_on_a_cpu_compiles_only_for_a_large_job():
    def chosen(*shapes, **options):
        shape, dtype = ConvShape.of(*shapes, **options), np.dtype(np.float32)
        return choice.choose("conv2d", "auto", "cpu", shape, dtype).name

    assert chosen((1, 3, 300, 451), (8, 3, 3, 3)) == "numpy"
    assert chosen((4, 64, 56, 56), (64, 64, 3, 3)) == "numba_winograd"
    assert chosen((4, 64, 56, 56), (64, 64, 3, 3), stride=2) == "numba_simd"
    assert chosen((4, 64, 56, 56), (16, 64, 3, 3)) == "numba_simd"
    assert chosen((4, 3, 224, 224), (64, 3, 3, 3)) == "numba_simd"
    assert chosen((4, 512, 14, 14), (512, 1, 3, 3), padding=1, groups=512) == "numba_simd"
    assert chosen((1, 1, 4, 2**26), (1, 1, 1, 2**26 - 8)) == "numpy"


@pytest.mark.parametrize("name", ["numba", "numba_simd"])
def test_parallel_methods_serve_many_threads(name, rng):
    x, w, options = small_problem(Way(name), rng)
    with ThreadPoolExecutor(4) as pool:
        for y in pool.map(lambda _: Way(name)(x, w, **options), range(40)):
            reference.assert_matches(y, x, w, **options)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks by default")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("name", ["numba", "numba_simd"])
def test_parallel_methods_survive_a_fork(name, rng):
    arguments = Way(name), rng, (2, 3, 6, 7), (4, 3, 3, 3)
    check(*arguments)
    child = multiprocessing.get_context("fork").Process(target=check, args=arguments, daemon=True)
    child.start()
    child.join(60)
    assert child.exitcode == 0


@pytest.mark.parametrize("size", [(20, 9), (1, 150)])
def test_im2col_keeps_under_its_cap_within_one_image(size, rng, monkeypatch):
    monkeypatch.setattr(im2col_plain, "WORKSPACE", 2000)
    x, w = rng.standard_normal((1, 2, *size)), rng.standard_normal((30, 2, 3, 3))
    shape = ConvShape.of(x.shape, w.shape, padding=1)
    pieces = wrapper.pieces(registry.METHODS["im2col"], x, w, np.empty(shape.y_shape), shape)
    parts = [part for *_, part, _ in pieces]
    assert len(parts) > 1 and all(p.P * p.Q * (p.depth + p.K) <= 2000 for p in parts)
    assert all(part.K == 30 for part in parts)  # so no window is unrolled twice
    reference.assert_matches(convlab.conv2d(x, w, padding=1, method="im2col"), x, w, padding=1)


def test_numpy_keeps_under_its_cap():
    x, w = np.ones((1, 4, 500, 500), np.float32), np.ones((1, 4, 9, 9), np.float32)
    tracemalloc.start()
    y = convlab.conv2d(x, w, method="numpy")  # 310 MB if unrolled at once
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert (y == 324).all()
    assert peak < 4 * numpy_im2col.WORKSPACE + x.nbytes


@pytest.mark.parametrize("name", ["numpy", "numba_serial", "numba", "numba_simd"])
@pytest.mark.parametrize(
    "far", [{"dilation": 2000}, {"stride": 2000}, {"stride": (2000, 1), "dilation": (1, 2000)}]
)
def test_padding_that_no_filter_reads_takes_no_memory(name, far, rng):
    x, w = rng.standard_normal((2, 2, 5, 5)), rng.standard_normal((3, 2, 3, 3))
    expected = convlab.conv2d(x, w, padding=2000, method="loops", **far)
    near = {key: np.minimum(value, 9).tolist() for key, value in far.items()}
    reference.assert_matches(Way(name)(x, w, padding=9, **near), x, w, padding=9, **near)
    tracemalloc.start()
    y = convlab.conv2d(x, w, padding=2000, method=name, **far)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    np.testing.assert_allclose(y, expected, atol=1e-12)
    assert peak < 2**20


def test_depthwise_padded_refuses_a_window_larger_than_its_workspace():
    x, w = np.ones((1, 1, 5, 5)), np.ones((1, 1, 3, 3))
    with pytest.raises(convlab.Unsupported, match="pads at most"):
        convlab.conv2d(x, w, padding=20_000, dilation=20_000, method="depthwise_padded")
