"""The benchmark's other two parts: the gradients, and ResNet-18 whole."""

from dataclasses import replace

import numpy as np
import pytest

import convlab
from convlab import bench
from convlab.bench import gradients, network, suite, tables, workloads
from convlab.cli import main
from convlab.gpu import runtime
from convlab.ops.gradients import INPUT, WEIGHT

LAYER = "N=2,C=6,H=9,K=4,R=3,stride=2,groups=2"


def test_the_gradients_are_timed_saved_and_shown(tmp_path, capsys):
    path = tmp_path / "run.json"
    words = ["--parts", "gradients", "--layers", LAYER, "--no-pytorch", "-o", str(path)]
    assert main(["bench", *words]) == 0
    recording = bench.load(path)
    assert recording.results == [] and list(recording.gradients) == [INPUT, WEIGHT]
    for results in recording.gradients.values():
        assert results[0].method == "auto" and 0 < results[0].error < 1e-6
        assert any(r.method == "cudnn" for r in results) == ("cudnn" in convlab.methods())
    assert "dw: auto" in capsys.readouterr().out


def test_a_wrong_gradient_is_reported_and_never_timed(monkeypatch):
    right = convlab.conv2d_grad_weight
    monkeypatch.setattr(gradients.gradients, WEIGHT, lambda *a, **o: 1.01 * right(*a, **o))
    recording = suite.run([workloads.named(LAYER)], None, ["float32"], False, parts=["gradients"])
    assert list(recording.gradients) == [INPUT] and "outputs are wrong" in recording.failures[0]


@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
def test_pytorch_is_asked_for_the_same_work(layout, rng):
    torch = pytest.importorskip("torch", reason="needs the torch extra")
    with runtime.simulated():
        for operation in INPUT, WEIGHT:
            result = gradients.measure(
                operation, workloads.named(LAYER), "pytorch", "float32", layout
            )
            assert result.kind == "peer" and result.error < 1e-6
    x, net = rng.standard_normal((2, 3, 40, 40), np.float32), network.random_network()
    theirs = network.in_pytorch(net, torch.tensor(x), layout)(torch.tensor(x))
    np.testing.assert_allclose(net(x, method="numpy"), theirs, atol=1e-4)


def test_the_tables_hold_each_part_against_its_faster_peer():
    one = bench.recorded().results[0]
    times = {"auto": 2, "cudnn": 8, "pytorch": 6, "torch.compile": 1}
    results = [replace(one, method=method, us=us) for method, us in times.items()]
    recording = replace(bench.recorded(), gradients={WEIGHT: results}, network=results)

    def last_row(table):
        return [cell.strip() for cell in table.splitlines()[-1].split("|")[2:-1]]

    assert last_row(tables.gradients(recording, "float32")) == [
        "2.00 µs",
        "8.00 µs",
        "6.00 µs",
        "3.00x",
    ]
    assert last_row(tables.network(recording))[2:] == ["6.00 µs", "3.00x", "1.00 µs", "0.50x"]


def test_the_headline_takes_both_gradients_and_pytorchs_faster_way():
    one = replace(bench.recorded().results[0], layer="resnet-56", precision="float32")

    def results(**times):
        kinds = {method: "auto" if method == "auto" else "peer" for method in times}
        return [replace(one, method=m, kind=kinds[m], us=us) for m, us in times.items()]

    recording = replace(
        bench.recorded(), results=[], network=results(auto=2, pytorch=8, compiled=6),
        gradients={INPUT: results(auto=1, cudnn=8), WEIGHT: results(auto=2, cudnn=1)},
    )  # fmt: skip
    rows = [line.split("|")[3:-1] for line in tables.headline(recording).splitlines()[2:]]
    assert [[cell.strip() for cell in row] for row in rows] == [
        ["1", "3.00x", "3.00x (resnet-56)"],
        ["2 of 16", "2.00x", "0.50x (dw of resnet-56)"],
    ]


@pytest.mark.gpu
def test_the_network_is_checked_and_replayed():
    result = network.ours(1, "float16")
    assert 0 < result.error < 5e-3 and result.launch_us < result.us
