"""`convlab bench`: time the methods beside their peers, and write the results."""

from __future__ import annotations

import argparse
import itertools
import os
import sys
from pathlib import Path

from convlab.bench import crew, store, suite, tables, workloads
from convlab.bench.results import Recording
from convlab.bench.workloads import FAMILIES, Workload
from convlab.errors import Unsupported
from convlab.gpu import runtime
from convlab.kernels import registry
from convlab.ops import choice


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--methods", nargs="+", metavar="METHOD",
        help="such as auto, or direct im2col (default: all that suit each layer)",
    )  # fmt: skip
    parser.add_argument(
        "--layers", nargs="+", metavar="LAYER",
        help=f"a name such as resnet-56, a family ({', '.join(FAMILIES)}), or sizes such as "
        f"{workloads.EXAMPLE}, to which W, S, stride, padding, dilation and groups can be added",
    )  # fmt: skip
    parser.add_argument(
        "--precisions", nargs="+", choices=suite.PRECISIONS, default=suite.PRECISIONS,
        help="on a GPU (default: all)",
    )  # fmt: skip
    parser.add_argument(
        "--parts", nargs="+", choices=suite.PARTS,
        help="the layers' forward pass, their gradients on auto, or ResNet-18 whole (default: all "
        "three on a GPU if no method or layer is named, and else forward)",
    )  # fmt: skip
    parser.add_argument("--no-pytorch", action="store_true", help="leave PyTorch out as a peer")
    parser.add_argument(
        "-o", "--output", type=Path, default=Path("convlab-bench.json"),
        help="the results file (default: %(default)s)",
    )  # fmt: skip
    parser.add_argument(
        "--show", nargs="?", type=Path, const=store.RECORDED, metavar="FILE",
        help="time nothing, and print a results file (default: the one that ships with convlab)",
    )  # fmt: skip


def _layers(args: argparse.Namespace) -> list[Workload]:
    if args.layers:
        names = args.layers
    elif not runtime.has_gpu():
        names = ["cpu", "mobilenet-14"]
    elif args.methods:
        names = ["dense", "awkward", "depthwise", "cpu"]
    else:
        names = [family for family in FAMILIES if family != "sweep"]
    expanded = dict.fromkeys(layer for name in names for layer in FAMILIES.get(name, [name]))
    return [workloads.named(layer) for layer in expanded]


def _check_methods(names: list[str]) -> None:
    known = registry.BINARY_METHODS | registry.METHODS
    for name in (name for name in names if name != "auto"):
        if name not in known:
            raise ValueError(f"--methods takes auto or {', '.join(known)}; not {name!r}")
        if known[name].kind != "cpu" and not runtime.has_gpu():
            raise Unsupported(
                f"timing {name!r} needs a GPU (see `convlab doctor`); `convlab bench --show` "
                "prints its recorded times"
            )
        if missing := choice.missing_for(known[name], "gpu"):
            raise Unsupported(f"method {name!r} {missing}")


def _print(recording: Recording) -> None:
    for title, text in tables.everything(recording).items():
        print(f"## {title}\n\n{text}\n")
    if any(result.share < 1 for result in recording.results):
        print("* scaled up from a part of the layer\n")
    for failure in recording.failures:
        print(f"not timed: {failure}", file=sys.stderr)


def main(args: argparse.Namespace) -> int:
    if args.show:
        _print(store.load(args.show))
        return 0
    layers = _layers(args)
    _check_methods(args.methods or [])
    if args.output.is_dir() or not os.access(args.output.parent, os.W_OK):  # before minutes of work
        raise ValueError(f"cannot write the results to {args.output}")

    everything = not args.methods and not args.layers and runtime.has_gpu()
    parts = args.parts or (suite.PARTS if everything else suite.PARTS[:1])
    if "network" in parts and not runtime.has_gpu():
        raise Unsupported(
            "timing the network needs a GPU (see `convlab doctor`); `convlab bench --show` prints "
            "its recorded times"
        )
    if args.methods and "forward" not in parts:
        raise ValueError("--methods is for the forward part; the other parts time auto")
    pytorch = not args.no_pytorch
    recording = suite.run(layers, args.methods, args.precisions, pytorch, everything, parts)
    results = [
        *recording.results,
        *recording.network,
        *itertools.chain(*recording.gradients.values()),
    ]
    timed = {result.method for result in results}
    for name in args.methods or ["auto"]:
        if name not in timed and not recording.failures and not (timed and name == "auto"):
            recording.failures.append(f"{name} takes none of these layers at these precisions")
    if crew.STOPPED in recording.failures:  # a part of a run must not replace a whole one
        args.output = args.output.with_suffix(".partial.json")
    if results:
        store.save(recording, args.output)
    _print(recording)
    if results:
        print(f"Results are in {args.output}")
    return 1 if recording.failures else 0
