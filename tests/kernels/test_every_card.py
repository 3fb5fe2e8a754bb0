"""Every CUDA C++ kernel is planned and compiled for every kind of card, from sm_75 to sm_120."""

import itertools
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from convlab import ConvShape, kernels
from convlab.cards import A100, H100, RTX_4090, T4
from convlab.gpu import compiler, runtime
from convlab.gpu.job import read_source
from convlab.kernels import pooling, registry
from convlab.kernels.layout import interleave, relayout
from convlab.kernels.tensor_core import thin_gemm
from convlab.ops import choice

BLACKWELL = [replace(RTX_4090, compute_capability=n) for n in (100, 120)]
CARDS = [T4, A100, RTX_4090, H100, *BLACKWELL]
each_card = pytest.mark.parametrize("card", CARDS, ids=lambda card: f"sm_{card.compute_capability}")
METHODS = {
    f"{operation}-{name}": method
    for operation, methods in registry.BY_OPERATION.items()
    for name, method in methods.items()
    if method.job_for
}
LAYERS = [
    ConvShape.of((2, C, 17, 16), (64, C // groups, 3, 3), padding=1, groups=groups)
    for C, groups in ((64, 1), (3, 1), (64, 8), (64, 64))
]
HELPERS = {
    "thin_gemm": lambda card: thin_gemm.job_for(ConvShape.of((2, 72, 5, 7), (24, 72, 1, 1)), card),
    "pooling": lambda card: pooling.job_for((2, 24, 6, 5), "NHWC", 2, card),
    "relayout": lambda card: relayout.job_for(relayout.Matrices(2, 70, 108), 2, 4, card),
    "interleave": lambda card: interleave.job_for(
        (36864, 18432, 288, 32, 4), 4, replace(LAYERS[0], stride=(2, 2)), card
    ),
}


def job_of(name, card):
    """None if the card lacks what the kernel needs."""
    if name in HELPERS:
        return HELPERS[name](card)
    method = METHODS[name]
    shape = next(shape for shape in LAYERS if not method.why_unsupported(shape))
    return None if method.card_lacks(card) else method.job_for(shape, card)


@each_card
@pytest.mark.parametrize("name", [*METHODS, *HELPERS])
def test_it_compiles_with_the_constants_that_it_declares(name, card):
    pytest.importorskip("cuda.bindings", reason="needs a CUDA extra")
    if (job := job_of(name, card)) is None:
        assert job_of(name, H100), "a kernel must run on some card"
        return
    assert set(re.findall(r"given::(\w+)", job.source)) == {"NAME", "CAPABILITY", *job.constants}
    buffers = {buffer for launch in job.launches for buffer in launch.buffers}
    assert buffers <= {*job.arguments, *job.workspace, *job.maps}
    assert max(launch.shared_bytes for launch in job.launches) <= card.shared_bytes
    assert compiler.to_cubin(job.text, card.compute_capability).startswith(b"\x7fELF")


def test_no_file_is_left_out():
    jobs = (job_of(name, card) for name in (*METHODS, *HELPERS) for card in (A100, H100))
    sources = [job.source for job in jobs if job]
    for file in Path(kernels.__file__).parent.rglob("*.cu"):
        assert any(read_source(file) in source for source in sources), file.name


@each_card
@pytest.mark.parametrize("size", "NCKH")
def test_auto_finds_a_method_for_an_empty_layer(size, card, monkeypatch):
    monkeypatch.setattr(runtime, "gpu", lambda: card)
    shape = replace(LAYERS[0], padding=((2, 2), (2, 2)), **{size: 0})
    for dtype, tf32 in itertools.product(map(np.dtype, ("f4", "f2")), (False, True)):
        assert choice.choose("conv2d", "auto", "gpu", shape, dtype, tf32=tf32)
        assert choice.own_kernels("conv2d_grad_weight", "auto", "gpu", shape, dtype, tf32)
        own = choice.own_kernels("conv2d_grad_input", "auto", "gpu", shape, dtype, tf32)
        assert own or tf32
