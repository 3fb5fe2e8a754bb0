"""The CUDA C++ kernels, below `conv2d`: every tiling, older cards' paths, and stray accesses."""

import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from guards import run_guarded

import convlab
from convlab import ConvShape, reference
from convlab.bench.timed_run import options_of
from convlab.cards import A100, H100, RTX_4090, T4
from convlab.gpu import runtime, timer
from convlab.kernels import epilogue
from convlab.kernels.binary import cuda_bits
from convlab.kernels.depthwise import cuda_depthwise, cuda_depthwise_fp16
from convlab.kernels.gemm import cuda_gemm, cuda_winograd
from convlab.kernels.tensor_core import cuda_fp16, cuda_grouped_fp16
from convlab.ops import choice
from convlab.simulator.cpp import nvrtc

MODULES = (cuda_gemm, cuda_winograd, cuda_fp16, cuda_depthwise, cuda_bits)
MODULES += cuda_depthwise_fp16, cuda_grouped_fp16
IN_FLOAT16 = (cuda_fp16, cuda_depthwise_fp16, cuda_grouped_fp16)


def ptx_of(text, capability):
    ptx, log = nvrtc.to_ptx(text, "90a" if capability == 90 else str(capability), [])
    assert ptx, log
    return ptx


def name_of(value):
    return getattr(value, "name", None) or value.METHOD.name


def random_shape(module, seed):
    """An awkward shape that the module takes."""
    rng = np.random.default_rng(seed)

    def draw(low, high):
        return int(rng.integers(low, high + 1))

    groups, C, K = 1, draw(1, 100), draw(1, 150)
    taps, stride = (draw(1, 6), draw(1, 6)), (draw(1, 3), draw(1, 3))
    if module is cuda_gemm:
        groups = draw(1, 3)
    elif module is cuda_depthwise:
        groups, C, K = draw(1, 300), 1, draw(1, 2)
    elif module is cuda_depthwise_fp16:
        groups, C, K = 2 * draw(1, 600), 1, 1
    elif module is cuda_grouped_fp16:
        C = K = 4 << seed % 4
        groups, taps = 64 // C * draw(1, 3), (draw(1, 3), draw(1, 3))
    elif module is cuda_winograd:
        taps, stride = (3, 3), 1
    return ConvShape.of(
        (draw(1, 4), groups * C, draw(11, 30), draw(16, 36)),
        (groups * K, C, *taps),
        stride=stride,
        padding=((draw(0, 3), draw(0, 3)), (draw(0, 3), draw(0, 3))),
        dilation=(draw(1, 2), draw(1, 3)),
        groups=groups,
    )


@pytest.mark.parametrize("gpu", [T4, A100, H100], ids=name_of)
@pytest.mark.parametrize("module", MODULES, ids=name_of)
def test_an_awkward_layer_compiles_with_no_float64(module, gpu):
    pytest.importorskip("cuda.bindings", reason="needs a CUDA extra")
    text = module.job_for(random_shape(module, 0), gpu).text
    assert not re.search(r"\.(f64|tf32)", ptx_of(text, gpu.compute_capability))


@pytest.mark.parametrize("gpu", [T4, H100], ids=name_of)
@pytest.mark.parametrize("module", [cuda_gemm, cuda_winograd, cuda_fp16], ids=name_of)
def test_only_a_small_layer_splits_its_sums(module, gpu):
    def splits(images, side):
        shape = ConvShape.of((images, 512, side, side), (256, 512, 3, 3), padding=1)
        return module.job_for(shape, gpu).launches[0 if module is cuda_fp16 else 1].grid[1:]

    assert splits(1, 7) > (1,) and splits(64, 56) == ()


@pytest.mark.parametrize("module", MODULES[:5], ids=name_of)
def test_a_kernel_that_starts_early_waits_for_the_last_one(module):
    pytest.importorskip("cuda.bindings", reason="needs a CUDA extra")
    shape = ConvShape.of((1, 301, 7, 7), (301, 301, 3, 3))  # padded channels, and a split sum
    job = module.job_for(replace(shape, groups=301) if module is cuda_depthwise else shape, H100)
    entries = ptx_of(job.text, 90).split(".entry ")[1:]
    waiting = {entry.partition("(")[0] for entry in entries if "griddepcontrol.wait" in entry}
    assert waiting >= {launch.kernel for launch in job.launches[1:]}


@pytest.mark.parametrize("module", [cuda_gemm, cuda_depthwise, *IN_FLOAT16], ids=name_of)
def test_a_t4_has_the_shared_memory(module):
    jobs = [module.job_for(random_shape(module, seed), T4) for seed in range(50)]
    assert max(launch.shared_bytes for job in jobs for launch in job.launches) <= T4.shared_bytes


@pytest.mark.parametrize("module", [cuda_winograd, cuda_bits], ids=name_of)
def test_a_t4_is_refused_what_it_lacks(module):
    assert "needs" in module.METHOD.card_lacks(T4)
    assert module.METHOD.card_lacks(A100) is None


@pytest.mark.parametrize(
    ("card", "filters", "resident"),
    [(T4, 64, 1), (T4, 128, 1), (RTX_4090, 64, 1), (A100, 64, 2), (A100, 128, 1)],
)
def test_float16_counts_on_no_more_blocks_than_fit(card, filters, resident):
    job = cuda_fp16.job_for(ConvShape.of((32, 64, 56, 56), (filters, 64, 3, 3)), card)
    assert job.constants["RESIDENT"] == resident
    assert job.launches[0].grid == (resident * card.multiprocessors,)


@pytest.mark.parametrize(
    ("capability", "expected"),
    [(75, "xnor"), (80, "cuda_bits"), (90, "cuda_bits"), (100, "xnor"), (120, "xnor")],
)
def test_auto_takes_one_bit_tensor_cores_where_they_exist(capability, expected, monkeypatch):
    monkeypatch.setattr(runtime, "gpu", lambda: replace(H100, compute_capability=capability))
    shape = ConvShape.of((8, 64, 28, 28), (64, 64, 3, 3))
    assert choice.choose("binary_conv2d", "auto", "gpu", shape, np.dtype("f4")).name == expected


@pytest.mark.parametrize(
    ("gpu", "dtype", "layout", "channels", "filters", "expected"),
    [
        (H100, "f4", "NCHW", 64, 64, "cuda_winograd"),
        (T4, "f4", "NCHW", 64, 64, "cuda_gemm"),  # the next rung
        (H100, "f4", "NCHW", 1, 64, "cuda_depthwise"),
        (H100, "f2", "NHWC", 1, 64, "cuda_stem_fp16"),  # a network's first layer, on a grey picture
        (H100, "f2", "NCHW", 1, 64, "cuda_stem_fp16"),
        (H100, "f2", "NCHW", 1, 16, "cuda_depthwise"),
        (H100, "f2", "NHWC", 1, 1, "cuda_depthwise"),
    ],
)
def test_what_auto_takes(gpu, dtype, layout, channels, filters, expected, monkeypatch):
    monkeypatch.setattr(runtime, "gpu", lambda: gpu)
    shape = ConvShape.of((8, channels, 28, 28), (filters, channels, 3, 3), padding=1)
    shape = replace(shape, layout=layout)
    assert choice.choose("conv2d", "auto", "gpu", shape, np.dtype(dtype)).name == expected


@pytest.mark.parametrize(
    ("dtype", "channels", "taps", "expected"),
    [
        ("f2", 32, 3, "cuda_depthwise_fp16"),
        ("f4", 32, 3, "cuda_depthwise"),
        ("f2", 33, 3, "cuda_depthwise"),  # no pairs of channels
        ("f2", 32, 11, "cuda_depthwise"),  # too many taps for the registers
    ],
)
def test_what_auto_takes_for_depthwise_work(dtype, channels, taps, expected, monkeypatch):
    monkeypatch.setattr(runtime, "gpu", lambda: H100)
    sizes = (8, 28, 28, channels), (channels, 1, taps, taps)
    shape = ConvShape.of(*sizes, groups=channels, layout="NHWC")
    assert choice.choose("conv2d", "auto", "gpu", shape, np.dtype(dtype)).name == expected


def check_between_guards(module, job, shape):
    """Check the job as it was planned, and again with all that can be fused into it."""
    run_between_guards(module, job, shape, False)
    if module is not cuda_bits:
        run_between_guards(module, epilogue.fused_job(lambda: job, True, "relu"), shape, True)


def run_between_guards(module, job, shape, is_fused):
    cupy = runtime.cupy()
    rng = cupy.random.default_rng(0)
    options = options_of(shape)
    dtype = np.float16 if module in IN_FLOAT16 else np.float32
    x = rng.standard_normal(shape.x_shape, np.float32).astype(dtype)
    w = rng.standard_normal(shape.w_shape, np.float32).astype(dtype)
    bias = rng.standard_normal(shape.K, np.float32).astype(dtype)
    residual = rng.standard_normal(shape.y_shape, np.float32).astype(dtype)
    if is_fused:
        options |= {"residual": residual, "activation": "relu"}
    expected = reference.conv2d(x, w, bias, **options)
    allowed = reference.tolerance(dtype, x, w, bias, **options)
    if module is cuda_bits:
        expected, allowed, dtype = reference.binary_conv2d(x, w, **options), 0, np.int32
        x, w = cuda_bits.pack(x), cuda_bits.pack(w)
    elif module in IN_FLOAT16:
        x, w, expected, allowed = (a.transpose(0, 2, 3, 1) for a in (x, w, expected, allowed))
        residual = residual.transpose(0, 2, 3, 1)

    y = run_guarded(job, x, w, cupy.empty(expected.shape, dtype), bias, residual)
    reference.assert_within(y, expected, allowed)


@pytest.mark.gpu
@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("module", MODULES, ids=name_of)
def test_random_shapes_between_guards(module, seed):
    shape = random_shape(module, seed)
    if reason := module.METHOD.card_lacks(runtime.gpu()):
        pytest.skip(reason)
    check_between_guards(module, module.job_for(shape, runtime.gpu()), shape)


@pytest.mark.gpu
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("older", [T4, A100], ids=name_of)
@pytest.mark.parametrize("module", [cuda_gemm, *IN_FLOAT16], ids=name_of)
def test_the_code_for_older_cards(module, older, seed):
    if runtime.gpu().compute_capability < older.compute_capability:
        pytest.skip("this card is older still")
    shape = random_shape(module, 100 + seed)
    for card in (older, replace(older, multiprocessors=2)):  # too many to fill, and too few
        check_between_guards(module, module.job_for(shape, card), shape)


@pytest.mark.gpu
@pytest.mark.parametrize(("splits", "width"), [(1, 20), (1, 21), (2, 22)])
@pytest.mark.parametrize("tiling", [*cuda_gemm.TILINGS, cuda_gemm.WIDE], ids=str)
def test_every_float32_tiling(tiling, splits, width):
    shape = ConvShape.of((3, 37, 15, width), (141, 37, 3, 3), padding=1)
    check_between_guards(cuda_gemm, cuda_gemm.job_with(shape, runtime.gpu(), tiling, splits), shape)


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("size", "taps", "options"),
    [
        ((14, 14), (3, 3), {"padding": 1}),
        ((7, 7), (5, 5), {"padding": 2}),
        ((15, 9), (3, 2), {"padding": "same", "stride": 2}),
        ((45, 52), (7, 7), {"padding": 3}),
        ((40, 40), (31, 31), {"padding": 15}),
        ((9, 300), (2, 101), {"stride": (1, 7)}),
        ((64, 64), (3, 3), {"padding": 36, "dilation": 36}),
    ],
)
def test_depthwise_strips_and_staged_planes(size, taps, options):
    shape = ConvShape.of((2, 64, *size), (64, 1, *taps), groups=64, **options)
    one_multiprocessor = replace(runtime.gpu(), multiprocessors=1)  # a small layer then fills it
    check_between_guards(cuda_depthwise, cuda_depthwise.job_for(shape, one_multiprocessor), shape)


@pytest.mark.gpu
@pytest.mark.parametrize("method", ["cuda_gemm", "cuda_winograd", "cuda_depthwise"])
@pytest.mark.parametrize(("channels", "side"), [(8, 41), (300, 5)], ids=["whole", "split"])
def test_a_fused_bias_is_added_to_the_finished_sum(method, channels, side, rng):
    groups = channels if method == "cuda_depthwise" else 1
    x = rng.standard_normal((2, channels, side, side), "f4")
    w = rng.standard_normal((channels, channels // groups, 3, 3), "f4")
    bias = 1000 * rng.standard_normal(channels, "f4")
    call = partial(convlab.conv2d, x, w, groups=groups, method=method)
    np.testing.assert_array_equal(call(bias), call() + bias[:, None, None])


@pytest.mark.gpu
def test_calls_in_a_row_never_see_each_others_workspace(rng):
    cupy = runtime.cupy()
    x = cupy.asarray(rng.standard_normal((1, 128, 14, 14), "f4"))
    w = cupy.asarray(rng.standard_normal((50, 96, 128, 3, 3), "f4"))
    for method in ("cuda_gemm", "cuda_winograd"):
        one_by_one = [convlab.conv2d(x, filters, method=method).get() for filters in w]
        timer.keep_busy(20_000)  # all the calls then stand in the queue together
        queued = [convlab.conv2d(x, filters, method=method) for filters in w]
        np.testing.assert_array_equal(cupy.stack(queued).get(), one_by_one)


@pytest.mark.gpu
def test_threads_share_a_layer_on_streams_of_their_own():
    cupy = runtime.cupy()
    w = cupy.ones((64, 256, 3, 3), "f4")
    images = [cupy.full((1, 256, 7, 7), value, "f4") for value in range(8)]
    convlab.conv2d(images[0], w).get()

    def work(x):
        first = convlab.conv2d(x, w)  # the thread's first use of the card
        with cupy.cuda.Stream(non_blocking=True):
            rest = cupy.stack([convlab.conv2d(x, w) for _ in range(200)]).get()
        return {*first.get().flat, *np.unique(rest)}

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(work, images)) == [{256 * 9 * value} for value in range(8)]


@pytest.mark.gpu
def test_a_call_can_be_captured_in_a_graph():
    cupy = runtime.cupy()
    with cupy.cuda.Stream(non_blocking=True) as stream:
        x, w = cupy.zeros((1, 256, 7, 7), "f4"), cupy.ones((64, 256, 3, 3), "f4")
        y = convlab.conv2d(x, w)
        stream.begin_capture()
        convlab.conv2d(x, w, out=y)
        graph = stream.end_capture()
        x.fill(2)
        graph.launch()
        assert set(y.get().flat) == {2 * 256 * 9}


@pytest.mark.gpu
@pytest.mark.parametrize("method", ["cuda_gemm", "auto"])
def test_split_sums_give_the_same_bits_every_time(method, rng):
    x, w = rng.standard_normal((1, 512, 7, 7), "f4"), rng.standard_normal((64, 512, 3, 3), "f4")
    results = {convlab.conv2d(x, w, padding=1, method=method).tobytes() for _ in range(10)}
    assert len(results) == 1


@pytest.mark.gpu
def test_the_next_process_finds_its_machine_code_on_disk(tmp_path):
    call = "convlab.conv2d(np.ones((1, 2, 5, 7), 'f'), np.ones((3, 2, 2, 2), 'f')).sum()"
    count = "len(cuda.core.utils.FileStreamProgramCache())"
    imports = "import numpy as np, convlab, cuda.core.utils"
    command = [sys.executable, "-c", f"{imports}; print({count}, {call}, {count})"]
    env = os.environ | {"XDG_CACHE_HOME": str(tmp_path / "кэш")}  # the path need not be ASCII
    outputs = [subprocess.run(command, capture_output=True, env=env).stdout for _ in range(2)]
    assert [output.split() for output in outputs] == [[n, b"576.0", b"1"] for n in (b"0", b"1")]
