"""A recording as Markdown tables: for the terminal, the README and the docs alike."""

import statistics
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from convlab.bench.models import MODELS
from convlab.bench.results import Recording, Result, duration
from convlab.bench.workloads import BINARY
from convlab.shape import ConvShape

Row = Sequence[str]
_NONE = "-"
_SHORT = {"float32": "fp32", "float16": "fp16"}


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


def headline(rec: Recording) -> str:
    """Geometric means of "auto" against the peer, with each path's worst case."""
    dense, depthwise = rec.family("dense"), rec.family("depthwise")
    batched = {n: rec.layers[n].shape for n in depthwise if rec.layers[n].shape.N > 1}
    small = [name for name, shape in batched.items() if shape.R == 3]
    paths: list[tuple[str, Sequence[str], str, str, str]] = [
        ("dense fp32", dense, "float32", "cuDNN fp32", "float32"),
        ("dense fp32, awkward layers", rec.family("awkward"), "float32", "cuDNN fp32", "float32"),
        ("dense fp32, other networks", rec.family("other"), "float32", "cuDNN fp32", "float32"),
        ("dense fp16", dense, "float16", "cuDNN fp16", "float16"),
        ("depthwise fp32", depthwise, "float32", "cuDNN fp32", "float32"),
        ("depthwise fp32, batched 3x3", small, "float32", "a copy", "float32"),
        ("depthwise fp16", depthwise, "float16", "cuDNN fp16", "float16"),
        ("depthwise fp16, batched 3x3", small, "float16", "a copy", "float16"),
        ("binary, packed input", BINARY, "binary", "cuDNN fp16", "float16"),
        ("binary, packed input", BINARY, "binary", "cuDNN fp32", "float32"),
        ("binary, with packing", BINARY, "binary+packing", "cuDNN fp16", "float16"),
        ("binary, with packing", BINARY, "binary+packing", "cuDNN fp32", "float32"),
        ("CPU, dense, batch 4", rec.family("cpu"), "float32", "PyTorch", "float32"),
    ]
    speeds: dict[tuple[str, str], dict[str, float | None]] = {}
    for path, layers, precision, against, theirs in paths:
        peers = {
            n: rec.find(n, "copy", theirs) if against == "a copy" else rec.peer(n, theirs)
            for n in layers
        }
        speeds[path, against] = {n: _ratio(peers[n], rec.find(n, "auto", precision)) for n in peers}
    for family in ("dense", "depthwise"):
        for precision, short in _SHORT.items():
            speeds[f"{family} gradients, {short}", f"cuDNN {short}"] = {
                f"{name} of {layer}": part.speedup(layer, "auto", precision)
                for name, part in _gradient_parts(rec).items()
                for layer in rec.family(family)
            }
    for precision, short in _SHORT.items():
        runs = [r for r in rec.network if r.precision == precision]
        speeds[f"ResNet-18 whole, {short}", f"PyTorch {short}"] = {
            ours.layer: min(
                (r.us / ours.us for r in runs if r.layer == ours.layer and r.kind == "peer"),
                default=None,
            )
            for ours in runs
            if ours.method == "auto"
        }
    rows = []
    for labels, cases in speeds.items():
        if known := {name: speed for name, speed in cases.items() if speed}:
            worst = min(known, key=known.__getitem__)
            mean = statistics.geometric_mean(known.values())
            count = f"{len(known)}" + (f" of {len(cases)}" if len(known) < len(cases) else "")
            rows.append((*labels, count, _times(mean), f"{_times(known[worst])} ({worst})"))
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


def both_precisions(rec: Recording, families: Iterable[str]) -> str:
    """The gist of `against_peers`, with one row for each layer."""
    rows = []
    for name in (name for family in families for name in rec.family(family)):
        row = [name, _sizes(rec.layers[name].shape), _time(rec.find(name, "copy"))]
        for precision in _SHORT:
            ours, peer = rec.find(name, "auto", precision), rec.peer(name, precision)
            row += _time(ours), _time(peer), _times(_ratio(peer, ours))
        rows.append(row)
    columns = (title for short in _SHORT.values() for title in (f"{short}: auto", "peer", "speed"))
    return _without_empty_columns(["layer", "sizes", "fp32 copy", *columns], rows)


def models(rec: Recording) -> str:
    """Each network's convolutions added up, if the recording has them all."""
    rows = []
    for model, layers in MODELS.items():
        found = [(rec.find(c.name, "auto", "float16"), rec.peer(c.name, "float16")) for c in layers]
        pairs = [(ours, peer) for ours, peer in found if ours and peer]
        if len(pairs) == len(layers):
            total, peers = (sum(result.us for result in side) for side in zip(*pairs, strict=True))
            ours, peer = min(pairs, key=lambda pair: pair[1].us / pair[0].us)
            rows.append([
                f"{model}, batch {layers[0].N}", duration(total), duration(peers),
                _times(peers / total),
                f"{_times(_ratio(peer, ours))} ({_sizes(rec.layers[ours.layer].shape)})",
            ])  # fmt: skip
    return _table(("every convolution of, in fp16", "auto", "peer", "speed", "worst layer"), rows)


def bounds(rec: Recording, cases: Iterable[tuple[str, str, str]]) -> str:
    """How near each (method, layer, limit) comes to its limit, which is "cuBLAS" or "a copy"."""
    rows = []
    for method, layer, limit in cases:
        (ours,) = (r for p in (*_SHORT, "binary") for r in rec.of(layer, p) if r.method == method)
        if limit == "a copy":
            share = _ratio(rec.find(layer, "copy", ours.precision), ours)
        else:
            flops = rec.layers[layer].shape.flops * (16 / 36 if "winograd" in method else 1)
            share = 1e6 * flops / ours.us / getattr(rec.ceilings, f"{_SHORT[ours.precision]}_flops")
        rows.append((f"`{method}`", layer, f"{share:.0%} of {limit}"))
    return _table(("kernel", "layer", "reaches"), rows)


def ladder(rec: Recording, layer: str) -> str:
    """Each rung on one layer, with its gain over the rung before."""
    rungs = [r for p in ("float32", "float16", "binary") for r in rec.ladder(layer, p)]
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
    for r in rec.results:
        whole_images = r.share * rec.layers[r.layer].shape.N > 0.99  # less may shorten the sums
        if r.precision in ("float32", "float16") and r.kind != "copy" and whole_images:
            found.setdefault((r.precision, r.method), []).append(r.error)
    alike: dict[tuple[str, ...], list[str]] = {}
    for (precision, method), values in sorted(found.items(), key=lambda item: item[0][0]):
        figures = precision, f"{statistics.median(values):.1e}", f"{max(values):.1e}"
        alike.setdefault(figures, []).append(f"`{method}`")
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
        for precision in ("float32", "float16", "float64"):
            found[f"{family} {precision}"] = against_peers(rec, family, precision)
            found[f"{family} {precision} methods"] = every_method(rec, family, precision)
    found |= {f"gradients {p}": gradients(rec, p) for p in ("float32", "float16")}
    rest: tuple[Callable[[Recording], str], ...] = (
        binary, models, network, block_sizes, launches, plans, errors, headline,
    )  # fmt: skip
    found |= {table.__name__.replace("_", " "): table(rec) for table in rest}
    return {title: text for title, text in found.items() if text}
