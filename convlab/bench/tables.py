"""A recording as Markdown tables: for the terminal, the README and the docs alike."""

import itertools
import statistics
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from convlab.bench.models import MODELS
from convlab.bench.results import FLOATS, Recording, Result, duration
from convlab.bench.workloads import BINARY
from convlab.shape import ConvShape

Row = Sequence[str]
_NONE = "-"
_SHORT = {"float32": "fp32", "tf32": "TF32", "float16": "fp16", "bfloat16": "bf16"}


def _table(header: Row, rows: Iterable[Row]) -> str:
    """Padded, so that it reads as plain text too; empty if there are no rows."""
    lines = [header, *rows]
    if len(lines) == 1:
        return ""
    widths = [max(3, *map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


def _without_empty_columns(header: Row, rows: Sequence[Row]) -> str:
    used = [i for i in range(len(header)) if any(row[i] != _NONE for row in rows)]
    return _table([header[i] for i in used], ([row[i] for i in used] for row in rows))


def _time(result: Result | None) -> str:
    return duration(result.us) + ("*" if result.share < 1 else "") if result else _NONE


def _ratio(slower: Result | None, faster: Result | None) -> float | None:
    return slower.us / faster.us if slower and faster else None


def _times(ratio: float | None) -> str:
    if ratio is None:
        return _NONE
    return f"1/{1 / ratio:,.0f}" if ratio < 0.1 else f"{ratio:,.{2 if ratio < 20 else 0}f}x"


def _sizes(s: ConvShape) -> str:
    options = {"stride": s.stride[0], "dilation": s.dilation[0], "groups": s.groups}
    unusual = "".join(f", {name} {value}" for name, value in options.items() if value > 1)
    return f"{s.N}x{s.C}x{s.H}x{s.W}, {s.K} of {s.R}x{s.S}{unusual}"


def machine(rec: Recording) -> str:
    m = rec.machine
    card = f"one {m.card} ({m.multiprocessors} multiprocessors) and " if m.card else ""
    versions = ", ".join(f"{name} {version}" for name, version in m.versions.items())
    return f"Recorded on {rec.date} on {card}{m.cores} cores of {m.cpu}, with {versions}."


class _Path(NamedTuple):
    """A row of the headline."""

    name: str
    against: str
    cases: str
    speed: float
    worst: str


def _path(
    name: str, against: str, cases: dict[str, float | None], speed: float | None = None
) -> list[_Path]:
    """The row, if any case is known. Unless it is given, its speed is their geometric mean."""
    if not (known := {case: ratio for case, ratio in cases.items() if ratio}):
        return []
    worst = min(known, key=known.__getitem__)
    count = f"{len(known)}" + (f" of {len(cases)}" if len(known) < len(cases) else "")
    speed = speed or statistics.geometric_mean(known.values())
    return [_Path(name, against, count, speed, f"{_times(known[worst])} ({worst})")]


def _model(rec: Recording, model: str, precision: str) -> tuple[float, float, _Path] | None:
    """The model's convolutions added up, ours and the peer's, if the recording has them all."""
    names = [conv.name for conv in MODELS[model]]
    found = [(rec.find(name, "auto", precision), rec.peer(name, precision)) for name in names]
    pairs = [(ours, peer) for ours, peer in found if ours and peer]
    if len(pairs) < len(names):
        return None
    ours, theirs = (sum(result.us for result in side) for side in zip(*pairs, strict=True))
    cases = {_sizes(rec.layers[a.layer].shape): _ratio(b, a) for a, b in pairs}
    short = _SHORT[precision]
    (path,) = _path(f"{model}'s convolutions, {short}", f"cuDNN {short}", cases, theirs / ours)
    return ours, theirs, path


def _networks(rec: Recording) -> list[_Path]:
    wanted = [(model, precision) for model in MODELS for precision in ("float16", "tf32")]
    paths = [found[2] for pair in wanted if (found := _model(rec, *pair))]
    for precision in "float16", "float32":
        runs = [r for r in rec.network if r.precision == precision]
        cases = {
            ours.layer: min(
                (r.us / ours.us for r in runs if r.layer == ours.layer and r.kind == "peer"),
                default=None,
            )
            for ours in runs
            if ours.method == "auto"
        }
        short = _SHORT[precision]
        paths += _path(f"ResNet-18 whole, {short}", f"PyTorch {short}", cases)
    return paths


def _layers(rec: Recording) -> list[_Path]:
    def path(name: str, layers: Sequence[str], ours: str, theirs: str = "") -> list[_Path]:
        theirs = theirs or ours
        cases = {n: _ratio(rec.peer(n, theirs), rec.find(n, "auto", ours)) for n in layers}
        return _path(name, f"cuDNN {_SHORT[theirs]}", cases)

    dense, depthwise, paths = rec.family("dense"), rec.family("depthwise"), []
    for precision in FLOATS:
        paths += path(f"dense {_SHORT[precision]}", dense, precision)
    paths += path("dense fp32, awkward layers", rec.family("awkward"), "float32")
    for precision in "float32", "float16":
        paths += path(f"dense {_SHORT[precision]}, other networks", rec.family("other"), precision)
    for precision in "float32", "float16", "bfloat16":
        paths += path(f"depthwise {_SHORT[precision]}", depthwise, precision)
    small = [n for n in depthwise if rec.layers[n].shape.N > 1 and rec.layers[n].shape.R == 3]
    for precision in "float32", "float16":
        cases = {n: _ratio(*(rec.find(n, m, precision) for m in ("copy", "auto"))) for n in small}
        paths += _path(f"depthwise {_SHORT[precision]}, batched 3x3", "a copy", cases)
    paths += path("binary, packed input", BINARY, "binary", "float16")
    paths += path("binary, packed input", BINARY, "binary", "float32")
    paths += path("binary, with packing", BINARY, "binary+packing", "float16")
    return paths + _path(
        "CPU, dense, batch 4", "PyTorch", {n: rec.speedup(n) for n in rec.family("cpu")}
    )


def _gradients(rec: Recording) -> list[_Path]:
    paths = []
    for family, precision in itertools.product(("dense", "depthwise"), FLOATS[:3]):
        cases = {
            f"{name} of {layer}": part.speedup(layer, "auto", precision)
            for name, part in _gradient_parts(rec).items()
            for layer in rec.family(family)
        }
        short = _SHORT[precision]
        paths += _path(f"{family} gradients, {short}", f"cuDNN {short}", cases)
    return paths


def headline(rec: Recording) -> str:
    """Each path against its peer, with its worst case. Networks lead, and the slowest is bold."""
    paths = [*_networks(rec), *_layers(rec), *_gradients(rec)]
    worst = min(paths, key=lambda path: path.speed) if len(paths) > 2 else None
    rows = []
    for path in paths:
        name, speed = (f"**{t}**" if path is worst else t for t in (path.name, _times(path.speed)))
        rows.append((name, path.against, path.cases, speed, path.worst))
    return _table(("path", "against", "cases", "speed", "worst case"), rows)


def against_peers(rec: Recording, family: str, precision: str = "float32") -> str:
    rows = []
    for name in rec.family(family):
        ours, peer = rec.find(name, "auto", precision), rec.peer(name, precision)
        if ours or peer:
            others = (_time(rec.find(name, m, precision)) for m in ("cudnn", "pytorch", "copy"))
            rows.append([
                name, _sizes(rec.layers[name].shape), _time(ours),
                f"{ours.spread_us / ours.us:.1%}" if ours else _NONE,
                f"{rec.layers[name].shape.flops / ours.us / 1e6:.3g}" if ours else _NONE,
                *others, _times(_ratio(peer, ours)),
            ])  # fmt: skip
    header = ["layer", "sizes", "auto", "spread", "TFLOP/s", "cuDNN", "PyTorch", "copy", "speed"]
    return _without_empty_columns(header, rows)


def side_by_side(rec: Recording, families: Iterable[str], precisions: Sequence[str]) -> str:
    """The gist of `against_peers`, with one row for each layer."""
    rows = []
    for name in (name for family in families for name in rec.family(family)):
        row = [name, _sizes(rec.layers[name].shape), _time(rec.find(name, "copy", precisions[0]))]
        for precision in precisions:
            ours, peer = rec.find(name, "auto", precision), rec.peer(name, precision)
            row += _time(ours), _time(peer), _times(_ratio(peer, ours))
        rows.append(row)
    columns = (title for p in precisions for title in (f"{_SHORT[p]}: auto", "peer", "speed"))
    return _without_empty_columns(["layer", "sizes", "copy", *columns], rows)


def models(rec: Recording) -> str:
    rows = []
    for model, precision in itertools.product(MODELS, FLOATS):
        if found := _model(rec, model, precision):
            ours, theirs, path = found
            name = f"{model}, batch {MODELS[model][0].N}, {_SHORT[precision]}"
            rows.append((name, duration(ours), duration(theirs), _times(path.speed), path.worst))
    return _table(("every convolution of", "auto", "peer", "speed", "worst layer"), rows)


def _rungs(rec: Recording, layer: str) -> list[Result]:
    return [r for p in ("float32", "tf32", "float16", "binary") for r in rec.ladder(layer, p)]


def bounds(rec: Recording, cases: Iterable[tuple[str, str, str]]) -> str:
    """How near each (method, layer, limit) comes to its limit, which is "cuBLAS" or "a copy"."""
    rows = []
    for method, layer, limit in cases:
        ours = next(r for r in _rungs(rec, layer) if r.method == method)
        if limit == "a copy":
            share = _ratio(rec.find(layer, "copy", ours.precision), ours)
        else:
            flops = rec.layers[layer].shape.flops * (16 / 36 if "winograd" in method else 1)
            share = 1e6 * flops / ours.us / getattr(rec.ceilings, f"{_SHORT[ours.precision]}_flops")
        rows.append((f"`{method}`", layer, f"{share:.0%} of {limit}"))
    return _table(("kernel", "layer", "reaches"), rows)


def ladder(rec: Recording, layer: str) -> str:
    """Each rung on one layer, with its gain over the rung before."""
    rungs = _rungs(rec, layer)
    peer = rec.peer(layer)
    rows = [
        (f"`{rung.method}`", rung.idea, rung.kind, rung.precision, _time(rung),
         _times(_ratio(before, rung)), _times(_ratio(peer, rung)))
        for before, rung in zip([None, *rungs], rungs, strict=False)
    ]  # fmt: skip
    return _table(("method", "idea", "kind", "type", "time", "gain", "against cuDNN fp32"), rows)


def every_method(rec: Recording, family: str, precision: str = "float32") -> str:
    layers = rec.family(family)
    methods = dict.fromkeys(r.method for name in layers for r in rec.ladder(name, precision))
    rows = [[f"`{m}`", *(_time(rec.find(n, m, precision)) for n in layers)] for m in methods]
    return _table(["method", *layers], rows)


def binary(rec: Recording) -> str:
    rows = [
        (r.layer, f"`{r.method}`", _time(r), _time(rec.find(r.layer, r.method, "binary+packing")),
         *(_times(_ratio(rec.peer(r.layer, p), r)) for p in ("float16", "float32")))
        for r in rec.results
        if r.precision == "binary" and r.kind != "copy"
    ]  # fmt: skip
    header = "layer", "method", "packed", "with packing", "against cuDNN fp16", "against cuDNN fp32"
    return _table(header, rows)


def errors(rec: Recording) -> str:
    """Each method's relative error, over the layers that it was timed on."""
    found: dict[tuple[str, str], list[float]] = {}
    named = [(f"`{r.method}`", r) for r in rec.results]
    for name, part in _gradient_parts(rec).items():
        named += [(f"{name} by `auto`", r) for r in part.results if r.method == "auto"]
    for method, r in named:
        whole_images = r.share * rec.layers[r.layer].shape.N > 0.99  # less may shorten the sums
        if r.precision in FLOATS and r.kind != "copy" and whole_images:
            found.setdefault((r.precision, method), []).append(r.error)
    alike: dict[tuple[str, ...], list[str]] = {}
    for (precision, method), values in sorted(found.items(), key=lambda item: item[0][0]):
        figures = precision, f"{statistics.median(values):.1e}", f"{max(values):.1e}"
        alike.setdefault(figures, []).append(method)
    rows = ((*figures, ", ".join(methods)) for figures, methods in alike.items())
    return _table(("type", "median error", "largest error", "methods"), rows)


def ceilings(rec: Recording) -> str:
    if rec.ceilings is None:
        return ""
    rows = [
        ("copy, bytes read plus written", f"{rec.ceilings.copy_bytes_per_s / 1e12:.2f} TB/s"),
        ("cuBLAS, fp32", f"{rec.ceilings.fp32_flops / 1e12:.1f} TFLOP/s"),
        ("cuBLAS, fp16 on tensor cores", f"{rec.ceilings.fp16_flops / 1e12:.0f} TFLOP/s"),
    ]
    return _table(("ceiling", "rate"), rows)


def block_sizes(rec: Recording) -> str:
    sweeps = rec.sweeps.values()
    shown = (32, 64, 96, 128, 192, 256, 384, 512, 768, 1024)
    sizes = [t for t in shown if sweeps and all(t in sweep.us for sweep in sweeps)]
    rows = ([str(t), *(duration(sweep.us[t]) for sweep in sweeps)] for t in sizes)
    return _table(["threads in a block", *rec.sweeps], rows)


def launches(rec: Recording) -> str:
    return _table(("call", "host time"), ((k, duration(us)) for k, us in rec.launch_us.items()))


def plans(rec: Recording) -> str:
    rows = (
        (layer, f"`{p.name}`", p.layout, f"{p.workspace / 2**20:.1f} MiB", duration(p.us))
        for layer, found in rec.plans.items()
        for p in found[:8]
    )
    return _table(("layer", "plan", "layout", "workspace", "time"), rows)


def _gradient_parts(rec: Recording) -> dict[str, Recording]:
    """Each gradient's results as a recording of its own, under "dx" or "dw"."""
    return {
        "dx" if name.endswith("input") else "dw": replace(rec, results=results)
        for name, results in rec.gradients.items()
    }


def gradients(rec: Recording, precision: str) -> str:
    """Each gradient beside its peer. Each family of layers ends with its speeds' geometric mean."""
    names = _gradient_parts(rec)
    parts = names.values()
    timed = {r.layer for part in parts for r in part.results if r.precision == precision}
    table = []
    for family in dict.fromkeys(layer.family for layer in rec.layers.values()):
        layers = [layer for layer in rec.family(family) if layer in timed]
        rows, means = [[layer] for layer in layers], [f"{family}: geometric mean"]
        for part in parts:
            speeds = [part.speedup(layer, "auto", precision) for layer in layers]
            for row, layer, speed in zip(rows, layers, speeds, strict=True):
                row += (_time(part.find(layer, m, precision)) for m in ("auto", "cudnn", "pytorch"))
                row.append(_times(speed))
            known = [speed for speed in speeds if speed]
            means += "", "", "", _times(statistics.geometric_mean(known) if known else None)
        table += rows + [means] * (len(rows) > 1)
    columns = (title for name in names for title in (f"{name}: auto", "cuDNN", "PyTorch", "speed"))
    return _table(["layer", *columns], table)


def network(rec: Recording) -> str:
    whole, rows = replace(rec, results=rec.network), []
    for batch, precision in dict.fromkeys((r.layer, r.precision) for r in rec.network):
        ours, *peers = (
            whole.find(batch, m, precision) for m in ("auto", "pytorch", "torch.compile")
        )
        beside = (text for peer in peers for text in (_time(peer), _times(_ratio(peer, ours))))
        rows.append([batch, precision, _time(ours), *beside])
    header = "ResNet-18", "type", "convlab", "PyTorch eager", "speed", "torch.compile", "speed"
    return _table(header, rows)


def everything(rec: Recording) -> dict[str, str]:
    """Every table that the recording has rows for, by title."""
    found = {"machine": machine(rec), "ceilings": ceilings(rec)}
    families = dict.fromkeys(layer.family for layer in rec.layers.values())
    for family in families:
        for precision in (*FLOATS, "float64"):
            found[f"{family} {precision}"] = against_peers(rec, family, precision)
            found[f"{family} {precision} methods"] = every_method(rec, family, precision)
    found |= {f"gradients {p}": gradients(rec, p) for p in FLOATS}
    rest: tuple[Callable[[Recording], str], ...] = (
        binary, models, network, block_sizes, launches, plans, errors, headline,
    )  # fmt: skip
    found |= {table.__name__.replace("_", " "): table(rec) for table in rest}
    return {title: text for title, text in found.items() if text}
