"""The copy between NCHW and NHWC: its tiles, its values, and the calls that take it."""

import itertools
import math

import numpy as np
import pytest

import convlab
from convlab import floats, reference
from convlab.cards import A100, T4
from convlab.gpu import arrays, launches, runtime, simulated_job
from convlab.kernels import bfloat
from convlab.kernels.layout import relayout

OTHER = {"NCHW": "NHWC", "NHWC": "NCHW"}
GUARD = 4096


def matrices_for(source, target):
    return relayout.as_matrices(source.shape, relayout.axes_of(source), relayout.axes_of(target))


def test_a_tile_fits_in_static_shared_memory():
    sides = [*range(1, 140), 1000, 2049, 4097, 50_176]
    for rows, columns in itertools.product(sides, sides):
        tile = relayout.job_for(relayout.Matrices(1, rows, columns), 4, 4, T4).constants
        assert 4 * tile["TILE_ROWS"] * (tile["TILE_COLUMNS"] | 1) <= 48 * 1024


@pytest.mark.parametrize(("sizes", "orders"), [((2, 3, 4, 6), 10), ((68, 1, 3, 70), 20)], ids=str)
def test_every_order_of_the_axes_that_it_takes(sizes, orders, cpp_compiler, rng):
    values, taken = rng.standard_normal(sizes, np.float32), 0
    for order in itertools.permutations(range(4)):
        expected = values.transpose(order)
        found = np.zeros(expected.shape, np.float32)
        if matrices := matrices_for(values, found.transpose(np.argsort(order))):
            simulated_job.run(relayout.job_for(matrices, 4, 4, T4), values, found, None)
            np.testing.assert_array_equal(found, expected)
            taken += 1
    assert taken == orders


def test_a_view_with_gaps_or_of_another_type_is_left_to_cupy():
    whole = np.zeros((2, 3, 4, 6), np.float32)
    for view in whole[..., ::2], whole[..., ::-1], whole[..., :5], whole.astype(np.float64):
        assert matrices_for(view, view.copy()) is None


@pytest.mark.parametrize("card", [T4, A100], ids=["by hand", "by cvt"])
def test_bfloat16_is_rounded_to_the_nearest_and_a_tie_to_even(card, cpp_compiler, rng):
    values = rng.standard_normal((1, 4, 1, 6), np.float32)
    values.flat[:7] = np.nan, np.inf, 3.4e38, 1e-40, 1 + 2**-8, 1 + 3 * 2**-8, -1 - 2**-8
    found = np.zeros((1, 1, 6, 4), floats.named("bfloat16"))
    job = bfloat.bfloat_job(relayout.job_for, relayout.Matrices(1, 4, 6), 4, 2, card)
    simulated_job.run(job, values, found, None)
    expected = arrays.in_layout(values, "NHWC").astype(found.dtype)
    np.testing.assert_array_equal(found.astype(np.float32), expected.astype(np.float32))


@pytest.mark.gpu
@pytest.mark.parametrize("layout", OTHER)
@pytest.mark.parametrize("types", [("f2", "f2"), ("f2", "f4"), ("f4", "f2"), ("f4", "f4")], ids=str)
@pytest.mark.parametrize(
    "sizes",
    [(2, 3, 57, 61), (3, 132, 10, 14), (2, 70, 9, 10), (5, 601, 3, 3), (1, 1, 1, 9001)],
    ids=str,
)
def test_gives_numpys_values_and_writes_nothing_else(sizes, types, layout, rng):
    cupy = runtime.cupy()
    values = rng.standard_normal(sizes).astype(types[0])
    values.flat[:4] = np.nan, np.inf, -np.inf, 1e-7  # the last is subnormal in float16
    source = cupy.asarray(arrays.in_layout(values, layout).copy())
    whole = cupy.full(math.prod(sizes) + 2 * GUARD, 7, types[1])
    views = (source, layout), (arrays.in_layout(values, OTHER[layout]).copy(), OTHER[layout])
    matrices = matrices_for(*(arrays.channels_first(*view) for view in views))
    job = relayout.job_for(matrices, source.itemsize, whole.itemsize, runtime.gpu())
    launches.LoadedJob(job)(source, whole[GUARD:], None)
    expected = arrays.in_layout(values, OTHER[layout]).astype(types[1]).ravel()
    np.testing.assert_array_equal(whole.get(), np.pad(expected, GUARD, constant_values=7))


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("dtype", "layout", "groups", "copies"),
    [
        ("f2", "NCHW", 1, 3),  # the input, the filters and the result
        ("f2", "NHWC", 1, 1),  # the filters
        ("f4", "NHWC", 1, 2),
        ("f2", "NHWC", 2, 2),  # widened on the way in, and rounded on the way out
        ("f2", "NCHW", 2, 2),  # the type alone
        ("f2", "NHWC", 128, 0),
        ("f2", "NCHW", 128, 2),
        ("f4", "NCHW", 1, 0),
    ],
)
def test_conv2d_takes_it_for_large_arrays(dtype, layout, groups, copies, rng, monkeypatch):
    x = arrays.in_layout(rng.standard_normal((2, 128, 23, 24)), layout).astype(dtype, order="C")
    w = rng.standard_normal((128, 128 // groups, 3, 3)).astype(dtype)
    bias = rng.standard_normal(128).astype(dtype)
    options = {"padding": 1, "groups": groups, "layout": layout}
    loads, load = [], launches.load
    monkeypatch.setattr(launches, "load", lambda plan, *a: loads.append(plan) or load(plan, *a))
    reference.assert_matches(convlab.conv2d(x, w, bias, **options), x, w, bias, **options)
    assert loads.count(relayout.job_for) == copies
