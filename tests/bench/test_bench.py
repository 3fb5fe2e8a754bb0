import json
import runpy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import convlab
from convlab import Unsupported, bench, reference
from convlab.bench import models, store, suite, tables, timed_run, workloads
from convlab.kernels import registry

TINY = "N=2,C=3,H=9,K=4,R=3"
UPDATE_DOCS = Path(__file__).parents[2] / "tools" / "update_docs.py"


@pytest.fixture
def no_gpu(monkeypatch):
    monkeypatch.setenv("CONVLAB_DEVICE", "sim")


def test_the_tables_and_charts_are_made_from_the_recording():
    stale = runpy.run_path(str(UPDATE_DOCS))["stale"]
    assert list(stale(bench.recorded())) == [], "run: python tools/update_docs.py"
    slower = [replace(r, us=2 * r.us) if r.kind != "peer" else r for r in bench.recorded().results]
    changed = {path.name for path in stale(replace(bench.recorded(), results=slower))}
    assert changed >= {"README.md", "benchmarks.md", "ladder.svg", "roofline.svg"}


def test_the_recording_is_whole_and_of_todays_layers_and_methods():
    recording = bench.recorded()
    assert recording.failures == [] and recording.machine.card and recording.ceilings
    assert recording.layers == workloads.WORKLOADS
    assert {r.method for r in recording.results} >= {*registry.METHODS, *registry.BINARY_METHODS}
    for family in "dense", "awkward", "depthwise", "other", "resnet18", "cpu":
        assert all(recording.speedup(layer) for layer in recording.family(family))


@pytest.mark.parametrize(
    ("model", "layers", "published"),
    [("ResNet-50", 53, 4.09), ("ResNeXt-50", 53, 4.23), ("MobileNetV2", 52, 0.30)],
)
def test_a_model_has_its_published_billions_of_multiplies(model, layers, published):
    shapes = [workloads.named(conv.name).shape for conv in models.MODELS[model]]
    assert len(shapes) == layers
    assert sum(s.flops / s.N for s in shapes) / 2e9 == pytest.approx(published, abs=0.01)


def test_sizes_that_a_model_also_has_still_name_a_readers_own_layer():
    work = workloads.named("N=32,C=64,H=56,K=64,R=3")
    assert work.shape in workloads.FAMILIES["models"].values() and work.family == "custom"


def test_a_models_time_counts_each_layer_as_often_as_it_runs():
    one = replace(bench.recorded().results[0], precision="float16")
    names = dict.fromkeys(conv.name for conv in models.MODELS["ResNet-50"])
    times = ("auto", 1), ("pytorch", 3)
    results = [replace(one, layer=n, method=m, us=us) for n in names for m, us in times]
    whole = replace(bench.recorded(), layers=workloads.WORKLOADS, results=results)
    (row,) = tables.models(whole).splitlines()[2:]
    assert [cell.strip() for cell in row.split("|")[2:5]] == ["53.0 µs", "159 µs", "3.00x"]
    assert tables.models(replace(whole, results=results[1:])) == ""


def test_the_peer_is_the_fastest_library_in_either_layout():
    one = bench.recorded().results[0]
    times = [("auto", 5), ("cudnn", 30), ("cudnn", 20), ("pytorch", 10), ("copy", 1)]
    results = [replace(one, method=method, us=us) for method, us in times]
    recording = replace(bench.recorded(), results=results)
    assert recording.find(one.layer, "cudnn").us == 20
    assert recording.speedup(one.layer) == 2


def test_the_headline_is_a_geometric_mean_and_owns_up_to_missing_layers():
    one = bench.recorded().results[0]
    times = {"resnet-56": (1, 8), "resnet-7": (2, 1)}
    results = [
        replace(one, layer=layer, method=method, us=us)
        for layer, pair in times.items()
        for method, us in zip(("auto", "cudnn"), pair, strict=True)
    ]
    row = tables.headline(
        replace(bench.recorded(), results=results, network=[], gradients={})
    ).splitlines()[2]
    assert [cell.strip() for cell in row.split("|")[3:-1]] == [
        "2 of 8",
        "2.00x",
        "0.50x (resnet-7)",
    ]


def test_the_headline_leads_with_networks_and_marks_its_slowest_row():
    rows = [line.split("|") for line in tables.headline(bench.recorded()).splitlines()[2:]]
    assert rows[0][1].strip(" *").startswith("ResNet-50")
    slowest = min(rows, key=lambda row: float(row[4].strip(" *x")))
    assert [row for row in rows if "**" in row[1]] == [slowest]


@pytest.mark.parametrize(("precision", "kept"), [("tf32", 11), ("bfloat16", 8)])
def test_a_precision_allows_its_own_rounding_and_not_much_more(precision, kept, no_gpu):
    shape = workloads.named(TINY).shape
    case = timed_run.problem(shape, precision)

    def result(bits):
        def rounded(array):
            fraction, exponent = np.frexp(array.astype(np.float64))
            return np.ldexp(np.rint(fraction * 2**bits), exponent - bits)

        if precision == "bfloat16":
            return rounded(case.expected)
        return reference.conv2d(rounded(case.x), rounded(case.w), padding=1)

    assert 2.0 ** (-kept - 2) < case.error_of(result(kept)) < 2.0**-kept
    with pytest.raises(AssertionError, match="outputs are wrong"):
        case.error_of(result(kept - 3))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda d: d.pop("format"), "lacks"),
        (lambda d: d.update(version=2), "version is 2"),
        (lambda d: d["machine"].pop("cpu"), "machine.cpu is missing"),
        (lambda d: d["results"][3].update(us="fast"), r"results\[3\].us should be of type float"),
        (lambda d: d["results"][3].update(us=float("nan")), r"results\[3\].us"),
        (lambda d: d["results"][3].update(us=0), "positive"),
        (lambda d: d["results"][3].update(layer="x"), "not among its layers"),
        (lambda d: d["layers"]["dilated"]["shape"].update(stride=[1]), "shape.stride"),
        (lambda d: d["layers"]["dilated"]["shape"].update(stride=[0, 1]), "'dilated'.*stride"),
    ],
)
def test_the_loader_names_what_is_wrong(damage, message, tmp_path):
    data = json.loads(store.RECORDED.read_text())
    damage(data)
    (tmp_path / "run.json").write_text(json.dumps(data))
    with pytest.raises(ValueError, match=f"run.json is not a benchmark file: .*{message}"):
        bench.load(tmp_path / "run.json")


def test_a_file_survives_a_round_trip_and_keys_from_the_future(tmp_path):
    path = tmp_path / "run.json"
    store.save(bench.recorded(), path)
    path.write_text(json.dumps(json.loads(path.read_text()) | {"new": 1}))
    assert bench.load(path) == bench.recorded()


def test_each_time_says_where_it_came_from(no_gpu):
    card = bench.recorded().machine.card
    recorded, live = bench.measure("resnet-56", "direct"), bench.measure(TINY, "numpy")
    assert recorded.source == f"recorded on {card}" and str(recorded).startswith("recorded: ")
    assert live.source.startswith("measured here") and str(live).startswith("measured: ")
    compared = bench.compare("resnet-56", ["numpy", "direct"])
    assert [r.method for r in compared] == ["numpy", "direct", "cudnn", "copy"]
    assert not any(r.live for r in compared)
    assert [r.method for r in bench.compare("resnet-7@4", ["auto"])] == ["auto", "pytorch"]
    with pytest.raises(Unsupported, match="no time is recorded.*direct"):
        bench.measure("resnet-56", "depthwise")
    with pytest.raises(Unsupported, match="needs a GPU"):
        bench.time_gpu(print)


def test_a_slow_method_is_timed_on_a_part_and_says_so(no_gpu):
    result = bench.measure("resnet-7", "loops")
    assert result.share < 1e-3 and result.us > 1e8 and "scaled up" in str(result)


@pytest.mark.parametrize("name", ["resnet-stem", "mobilenet-14", "one-channel"])
def test_the_parts_of_a_layer_grow_gently_up_to_the_whole(name):
    pieces = timed_run._pieces(workloads.WORKLOADS[name].shape)
    assert pieces[-1] == workloads.WORKLOADS[name].shape
    assert all(a.flops < b.flops <= 8 * a.flops for a, b in zip(pieces, pieces[1:], strict=False))


@pytest.mark.gpu
def test_a_run_on_the_gpu_has_every_precision_and_its_peers():
    layer = "N=2,C=32,H=12,K=32,R=3"
    recording = suite.run([workloads.named(layer)], ["auto"], pytorch=False)
    assert recording.failures == []
    for precision in *suite.PRECISIONS, "binary+packing":
        assert recording.find(layer, "auto", precision).launch_us > 0
    assert recording.find(layer, "copy") and recording.ceilings.copy_bytes_per_s > 1e10
    assert bool(recording.peer(layer)) == ("cudnn" in convlab.methods())


@pytest.mark.gpu
def test_a_readers_launcher_is_checked_before_it_is_timed():
    mine = bench.measure(TINY, "mine", run=registry.METHODS["direct"].run)
    assert mine.live and "; estimated for the" in str(mine)
    with pytest.raises(AssertionError, match="outputs are wrong"):
        bench.measure(TINY, "mine", run=lambda x, w, y, shape: None)


def test_brightening_is_timed_both_ways_round():
    us = bench.recorded().brighten_us
    assert set(us) == {"kernel", "swapped", "cupy", "copy", "numpy", "upload", "download"}
    # What lessons 04 and 06 say of these times.
    assert us["swapped"] > 1.5 * us["kernel"]
    assert us["upload"] + us["download"] > us["numpy"] / 2 > us["kernel"]


def test_coalescing_gains_the_direct_kernel_nothing_as_lesson_06_says():
    direct, other = (
        bench.recorded().find("resnet-56", m) for m in ("direct", "direct_uncoalesced")
    )
    assert direct.us >= other.us
