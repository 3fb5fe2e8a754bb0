"""A whole run: which method meets which layer, at which precision."""

import datetime
import importlib.util
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from operator import setitem
from typing import Any, NamedTuple

from convlab import floats
from convlab.bench import (
    bits,
    crew,
    gradients,
    lesson_experiments,
    machine,
    microbenchmarks,
    models,
    network,
    timed_run,
    workloads,
)
from convlab.bench.crew import Step
from convlab.bench.results import FLOATS, PEERS, Recording, Result
from convlab.bench.workloads import WORKLOADS, Workload
from convlab.gpu import runtime
from convlab.kernels import registry
from convlab.kernels.method import Method
from convlab.ops.conv import methods as available
from convlab.shape import LAYOUTS

PRECISIONS = (*FLOATS, "binary")
PARTS = ("forward", "gradients", "network")
GRADIENT_FAMILIES = ("dense", "depthwise")  # those that a run of everything takes backwards
LADDER_LAYERS = ("resnet-56", "mobilenet-14")  # these get the CPU's rungs as well


class Task(NamedTuple):
    work: Workload
    method: str
    precision: str
    kind: str
    run: Callable[[], Result]
    rehearse: Callable[[], object] | None = None


def _by_default(method: Method, work: Workload) -> bool:
    """Whether a run that names no methods times this one on this layer."""
    if work.shape.groups > 1 and not method.grouped:
        return False  # a launch for each channel would say nothing about the kernel
    if method.kind == "cpu":
        return work.name in LADDER_LAYERS or not runtime.has_gpu()
    if method.kind == "numba-cuda":
        return work.family in ("dense", "depthwise", "custom")
    if work.family == "models":  # no other layer has small groups
        return method.name == "cuda_grouped_fp16"
    return work.family != "resnet18"


def _ours(work: Workload, precision: str, names: Sequence[str] | None) -> Iterator[Task]:
    on_gpu = runtime.has_gpu() and work.family != "cpu"
    table = registry.BINARY_METHODS if precision == "binary" else registry.METHODS
    kinds = {
        name: method.kind
        for name, method in table.items()
        if (name in names if names else _by_default(method, work))
        and name not in PEERS
        and (precision == "binary" or timed_run.dtype_of(precision).name in method.dtypes)
        and method.tf32 == (precision == "tf32")
        and (precision == "float32" if method.kind == "cpu" else on_gpu)
    } | ({"auto": "auto" if on_gpu else "cpu"} if not names or "auto" in names else {})
    for name, kind in kinds.items():
        if precision == "binary":
            for start in ("binary", "binary+packing"):
                yield Task(work, name, start, kind, partial(bits.on_gpu, work, name, start))
        elif kind == "cpu":
            run = partial(timed_run.on_cpu, work, name, precision)
            yield Task(
                work, name, precision, kind, run, partial(timed_run.compile_for_cpu, work, name)
            )
        else:
            own = (timed_run.layout_for(precision),)
            for layout in timed_run.layouts_for(precision) if name == "auto" else own:
                run = partial(timed_run.on_gpu, work, name, precision, layout)
                yield Task(work, name, precision, kind, run)


def _peers(work: Workload, precision: str, pytorch: bool) -> Iterator[Task]:
    on_gpu = runtime.has_gpu() and work.family != "cpu"
    for layout in () if precision == "binary" else LAYOUTS if on_gpu else ("NCHW",):
        # On the tensor cores cuDNN's NCHW plans seldom win, so for the models PyTorch tries those.
        is_covered = pytorch and work.family == "models" and layout == "NCHW"
        if on_gpu and "cudnn" in available() and not is_covered:
            run = partial(timed_run.on_gpu, work, "cudnn", precision, layout)
            rehearse = timed_run.rehearsal("cudnn", work.shape, precision, layout)
            yield Task(work, "cudnn", precision, "peer", run, rehearse)
        if pytorch and (on_gpu or work.family in ("cpu", "custom")):
            run = partial(timed_run.pytorch, work, precision, layout, on_gpu)
            rehearse = partial(timed_run.start_pytorch, on_gpu)
            yield Task(work, "pytorch", precision, "peer", run, rehearse)
    if on_gpu:
        yield Task(work, "copy", precision, "copy", partial(timed_run.copy, work, precision))


def _precisions(work: Workload) -> tuple[str, ...]:
    """Those at which the layer is timed."""
    if not runtime.has_gpu() or work.family in ("awkward", "cpu", "resnet18"):
        return ("float32",)
    if work.family == "models":
        in_resnet = work.name in (conv.name for conv in models.MODELS["ResNet-50"])
        return ("tf32", *floats.HALVES) if in_resnet else ("float16",)
    if work.family == "other":
        return "float32", "float16"
    return PRECISIONS if work.name in workloads.BINARY or work.family == "custom" else FLOATS


def tasks_for(
    work: Workload, names: Sequence[str] | None, precisions: Sequence[str], pytorch: bool
) -> list[Task]:
    if work.family == "forms":
        forms = bits.FORMS if runtime.has_gpu() else ()
        return [Task(work, f, "float64", "form", partial(bits.form, work, f)) for f in forms]
    ours = {p: list(_ours(work, p, names)) for p in _precisions(work) if p in precisions}
    tasks = []
    for precision in _precisions(work):
        asked = precision in ours and any(name in PEERS for name in names or ())
        against_bits = ours.get("binary") and precision in ("float32", "float16", "binary")
        tasks += ours.get(precision, [])
        if ours.get(precision) or against_bits or asked:
            tasks += _peers(work, precision, pytorch)
    return tasks


def _step(recording: Recording, task: Task) -> Step:
    on_cpu = task.kind == "cpu" or task.work.family == "cpu"  # Numba compiles those only once
    layer = f"{task.work.name} in {task.precision}"
    label, group = f"{task.method} on {layer}", "the CPU" if on_cpu else layer.partition("+pack")[0]
    return Step(label, group, task.run, recording.results.append, task.rehearse)


def _other_steps(recording: Recording, everything: bool) -> Iterator[Step]:
    def step(label: str, keep: Callable[[Any], object], run: Any, *arguments: Any) -> Step:
        return Step(label, label, partial(run, *arguments), keep)

    yield step("ceilings", partial(setattr, recording, "ceilings"), microbenchmarks.ceilings)
    yield step("launch costs", recording.launch_us.update, microbenchmarks.launch_costs)
    if not everything:
        return
    for name in ("resnet-56", "resnet-56@1"):
        recording.layers[name] = WORKLOADS[name]
        keep = partial(setitem, recording.sweeps, name)
        yield step(f"block sizes on {name}", keep, microbenchmarks.block_sizes, WORKLOADS[name])
    if "cudnn" in available():
        keep_plans = partial(setitem, recording.plans, "resnet-28")
        yield step("cuDNN's plans", keep_plans, microbenchmarks.cudnn_plans, WORKLOADS["resnet-28"])
    yield step("brightening", recording.brighten_us.update, microbenchmarks.brightening)
    for name in lesson_experiments.EXPERIMENTS:
        keep_times = partial(setitem, recording.experiments, name)
        yield step(name, keep_times, lesson_experiments.timed, name)


def _gradient_precisions(work: Workload, everything: bool) -> Sequence[str]:
    """A run of everything leaves out those that would only repeat another's kernels."""
    if not runtime.has_gpu():
        return ("float32",)
    if not everything:
        return FLOATS
    if work.family not in GRADIENT_FAMILIES:
        return ()
    has = {"tf32": work.family == "dense", "bfloat16": work.name in LADDER_LAYERS}
    return [precision for precision in FLOATS if has.get(precision, True)]


def run(
    layers: Sequence[Workload],
    methods: Sequence[str] | None = None,
    precisions: Sequence[str] = PRECISIONS,
    pytorch: bool = True,
    everything: bool = False,
    parts: Sequence[str] = PARTS[:1],
) -> Recording:
    """Time `methods` (by default, all that suit) and their peers. `everything` adds the rest.

    A method that does not take a layer is left out. One that is wrong, or raises, is not timed: it
    goes among the failures, and the run goes on.
    """
    pytorch = pytorch and importlib.util.find_spec("torch") is not None
    if (card := runtime.gpu()) and card.compute_capability < 80:
        precisions = [each for each in precisions if each not in ("tf32", "bfloat16")]
    forward = layers if "forward" in parts else ()
    tasks = [task for work in forward for task in tasks_for(work, methods, precisions, pytorch)]
    today = datetime.date.today().isoformat()
    recording = Recording(
        today, machine.describe(), {task.work.name: task.work for task in tasks}, []
    )
    steps = [_step(recording, task) for task in tasks]
    if runtime.has_gpu() and tasks:
        steps += _other_steps(recording, everything)
    for work in layers if "gradients" in parts else ():
        for precision in (p for p in _gradient_precisions(work, everything) if p in precisions):
            recording.layers[work.name] = work
            steps += gradients.steps(recording.gradients, work, precision, pytorch)
    if "network" in parts:
        steps += network.steps(recording.network, precisions, pytorch)
    recording.failures, versions = crew.run(steps)
    recording.machine = machine.describe()
    recording.machine.versions.update(versions)
    return recording
