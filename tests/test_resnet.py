import hashlib
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

import convlab
from convlab import floats, photo, reference, resnet
from convlab.gpu import arrays
from convlab.gpu.graphs import Graph

CPU = {"method": "numpy"}


@pytest.fixture(scope="module")
def weights():
    try:
        return resnet.weights_path()
    except FileNotFoundError as error:
        pytest.skip(str(error))


@pytest.fixture(scope="module")
def net(weights):
    return resnet.load(weights)


@pytest.fixture(scope="module")
def cat():
    return resnet.prepare(photo.cat())


def unfolded(t, x, conv, pool):
    """The network as it was trained, with batch norm apart, on any library's arrays."""

    def layer(x, name, norm, stride):
        w = t[f"{name}.weight"]
        y = conv(x, w, stride=stride, padding=w.shape[2] // 2)
        parts = "weight", "bias", "running_mean", "running_var"
        gamma, beta, mean, variance = (t[f"{norm}.{part}"][:, None, None] for part in parts)
        return (y - mean) / (variance + 1e-5) ** 0.5 * gamma + beta

    x = pool(layer(x, "conv1", "bn1", 2).clip(0))
    for stage, index in np.ndindex(4, 2):
        b, stride = f"layer{stage + 1}.{index}", 2 if stage and not index else 1
        y = layer(x, f"{b}.conv1", f"{b}.bn1", stride).clip(0)
        if stride == 2:
            x = layer(x, f"{b}.downsample.0", f"{b}.downsample.1", 2)
        x = (x + layer(y, f"{b}.conv2", f"{b}.bn2", 1)).clip(0)
    return x.mean((2, 3)) @ t["fc.weight"].T + t["fc.bias"]


def test_it_knows_the_cat(net, cat):
    best = resnet.top(net(cat, **CPU), 3)
    assert {label for label, _ in best} == {"Egyptian cat", "tabby", "tiger cat"}
    assert 0.8 < sum(probability for _, probability in best) <= 1


def test_logits_equal_the_unfolded_float64_networks(weights, net, cat):
    def pool(x):
        x = np.pad(x, ((0, 0), (0, 0), (1, 1), (1, 1)), constant_values=-np.inf)
        windows = np.lib.stride_tricks.sliding_window_view(x, (3, 3), axis=(2, 3))
        return windows[:, :, ::2, ::2].max((4, 5))

    x = np.concatenate([cat[..., :97, :66], cat[..., -97:, -66:]])
    expected = unfolded(load_file(weights), x, reference.conv2d, pool)
    np.testing.assert_allclose(net(x, **CPU), expected, rtol=0, atol=1e-4)


def test_logits_equal_pytorchs(weights, net, cat):
    torch = pytest.importorskip("torch", reason="PyTorch is an optional oracle")
    tensors = {name: torch.tensor(value) for name, value in load_file(weights).items()}
    pool = torch.nn.MaxPool2d(3, stride=2, padding=1)
    expected = unfolded(tensors, torch.tensor(cat), torch.nn.functional.conv2d, pool)
    np.testing.assert_allclose(net(cat), expected, rtol=0, atol=1e-3)


def test_the_maps_come_before_the_relu_and_change_no_logit(net, cat):
    x, maps = cat[..., :40, :40], {}
    np.testing.assert_allclose(net(x, maps=maps, **CPU), net(x, **CPU), atol=1e-5)
    assert list(maps) == list(resnet.LAYERS) and all(y.min() < 0 for y in maps.values())


@pytest.mark.parametrize(("name", "most"), [("float16", 2e-3), ("bfloat16", 16e-3)])
def test_16_bits_give_nearly_the_same_logits(name, most, net, cat):
    half, single = net(cat, dtype=floats.named(name)), net(cat)
    assert half.dtype == np.float32 and half.argmax() == single.argmax()
    assert 1e-5 < np.linalg.norm(half - single) / np.linalg.norm(single) < most
    with pytest.raises(TypeError, match="dtype must be float32, float16 or bfloat16, not int8"):
        net(cat, dtype=np.int8)


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", ["f2", "f4"])
def test_on_a_gpu_every_epilogue_is_fused_and_a_graph_replays_it(net, cat, dtype, monkeypatch):
    monkeypatch.setattr("convlab.kernels.epilogue._one_pass", None)
    x = arrays.to_gpu(np.zeros_like(cat, dtype))
    graph = Graph(lambda: net.forward(x))
    x.set(cat.astype(dtype))
    np.testing.assert_array_equal(graph().get(), net(cat, dtype=dtype))


def test_a_readers_function_takes_one_layers_place(net, cat):
    x, seen, maps = cat[..., :32, :32], [], {}

    def mine(x, w, stride, padding):
        seen.append((x.shape, w.shape, stride, padding))
        y = convlab.conv2d(x, w, stride=stride, padding=padding, method="direct")
        x[...], w[...] = 0, 0  # scribbling on its arguments harms nothing else
        return y

    logits = net(x, replace={"layer2.0.conv1": mine}, maps=maps, **CPU)
    assert seen == [((1, 64, 8, 8), (128, 64, 3, 3), 2, 1)]
    assert maps.keys() == resnet.LAYERS.keys()
    np.testing.assert_allclose(logits, net(x, **CPU), atol=1e-4)
    with pytest.raises(ValueError, match="conv1 returned None"):
        net(x, replace={"conv1": lambda x, w, **_: None}, **CPU)
    with pytest.raises(ValueError, match="'conv9'; the layers are conv1, layer1.0.conv1"):
        net(x, replace={"conv9": mine})


def test_the_layers_shapes_are_those_that_run(net, cat):
    maps = {}
    net(cat, maps=maps, **CPU)
    assert {n: y.shape for n, y in maps.items()} == {n: s.y_shape for n, s in resnet.LAYERS.items()}


def test_layer_times_are_recorded_without_a_gpu(monkeypatch):
    monkeypatch.setenv("CONVLAB_DEVICE", "sim")
    times = resnet.layer_times()
    assert [t.name for t in times] == list(resnet.LAYERS) and len(times) == 20
    layers = convlab.bench.recorded().layers
    for t in times:
        assert (t.ours.method, t.cudnn.method) == ("auto", "cudnn")
        assert layers[t.ours.layer].shape == replace(t.shape, N=1)
        assert t.ours.source == t.cudnn.source and t.ours.source.startswith("recorded on NVIDIA")


@pytest.fixture
def offline(monkeypatch, tmp_path):
    """The revisions that were asked for, in vain."""
    asked = []

    def fail(*args, revision):
        asked.append(revision)
        raise ConnectionError

    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("CONVLAB_RESNET18", raising=False)
    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", lambda *args, **options: None)
    monkeypatch.setattr("huggingface_hub.hf_hub_download", fail)
    return asked


def test_the_weights_are_pinned(weights, offline):
    assert hashlib.sha256(weights.read_bytes()).hexdigest() == resnet._SHA256
    with pytest.raises(
        FileNotFoundError, match=f"hf download timm/.* --revision {resnet._REVISION}"
    ):
        resnet.load()
    assert offline == [resnet._REVISION]


@pytest.mark.parametrize("source", [None, "resnet18", "some/model", "a/b/my.safetensors", "$"])
def test_offline_the_advice_is_short_and_works(weights, offline, source, monkeypatch):
    if source == "$":
        source = monkeypatch.setenv("CONVLAB_RESNET18", "elsewhere")
    with pytest.raises(FileNotFoundError, match="hf download") as caught:
        resnet.load(source)
    assert caught.value.__context__ is None and str(caught.value).count("\n") == 2
    destination = Path(re.search("fetches to (.*), and try again", str(caught.value))[1])
    destination.parent.mkdir(parents=True)
    shutil.copy(weights, destination)
    assert resnet.weights_path(source).samefile(destination)


def test_other_weights_never_stand_in_for_the_download(offline):
    Path("resnet18").mkdir()
    Path("resnet18", "model.safetensors").write_bytes(b"half a file")
    with pytest.raises(FileNotFoundError, match="damaged or holds other weights"):
        resnet.load()


@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (np.inf, "infinity")])
def test_logits_that_are_no_numbers_name_no_class(value, word):
    logits = np.zeros((1, 1000), np.float32)
    logits[0, 7] = value
    with pytest.raises(ValueError, match=f"the logits hold {word}"):
        resnet.top(logits)


def test_other_files_are_refused_by_name(tmp_path):
    path = tmp_path / "model.safetensors"
    path.write_bytes(b"half a file")
    with pytest.raises(ValueError, match="cannot be read as safetensors"):
        resnet.load(tmp_path)
    save_file({"conv1.weight": np.ones((64, 3, 3, 3))}, path)
    with pytest.raises(ValueError, match=r"conv1.weight has shape \(64, 3, 3, 3\)"):
        resnet.load(path)


def test_prepare_takes_the_middle_and_refuses_other_ranges():
    picture = np.zeros((1, 3, 100, 300), np.float32)
    picture[..., 95:205] = 1
    x = resnet.prepare(picture)
    assert x.shape == (1, 3, 224, 224) and x.dtype == np.float32
    np.testing.assert_allclose(x[0, 0], (1 - 0.485) / 0.229, rtol=1e-5)
    with pytest.raises(ValueError, match="from 0 to 1"):
        resnet.prepare(255 * picture)
    with pytest.raises(ValueError, match=r"\(N, 3, H, W\)"):
        resnet.prepare(picture[0])


@pytest.mark.gpu
def test_the_gpu_agrees_with_the_cpu(net, cat):
    np.testing.assert_allclose(net(cat, method="direct"), net(cat, **CPU), rtol=0, atol=1e-3)


def test_offline_the_lesson_is_skipped_with_the_way_to_get_the_weights(monkeypatch, tmp_path):
    pytest.importorskip("nbval", reason="needs the test extra")
    monkeypatch.setenv("CONVLAB_RESNET18", str(tmp_path))
    lesson = Path(__file__).parent.parent / "notebooks" / "18_a_real_network.ipynb"
    command = [sys.executable, "-m", "pytest", "--nbval", "-rs", "-p", "no:cacheprovider", lesson]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
    assert "hf download timm/" in done.stdout
    assert re.search(r"= \d+ skipped", done.stdout), "and none passed or failed"
