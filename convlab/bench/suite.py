"""A whole run: which method meets which layer, and running them all behind a progress bar."""

import contextlib
import datetime
import importlib.util
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

from tqdm import tqdm

from convlab import floats
from convlab.bench import (
    bits,
    gradients,
    lesson_experiments,
    machine,
    microbenchmarks,
    models,
    network,
    timed_run,
    workloads,
)
from convlab.bench.results import FLOATS, PEERS, Recording, Result
from convlab.bench.workloads import WORKLOADS, Workload
from convlab.errors import Unsupported
from convlab.gpu import arrays, runtime
from convlab.kernels import registry
from convlab.kernels.method import Method
from convlab.ops.binary import binary_conv2d
from convlab.ops.conv import conv2d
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
            yield Task(work, name, precision, kind, run)
        else:
            own = (timed_run.layout_for(precision),)
            for layout in timed_run.layouts_for(precision) if name == "auto" else own:
                run = partial(timed_run.on_gpu, work, name, precision, layout)
                yield Task(work, name, precision, kind, run)


def _peers(work: Workload, precision: str, pytorch: bool) -> Iterator[Task]:
    on_gpu = runtime.has_gpu() and work.family != "cpu"
    for layout in () if precision == "binary" else LAYOUTS if on_gpu else ("NCHW",):
        # Timing all of cuDNN's plans for whole networks would take minutes, so PyTorch stands in.
        if on_gpu and "cudnn" in available() and not (pytorch and work.family == "models"):
            run = partial(timed_run.on_gpu, work, "cudnn", precision, layout)
            yield Task(work, "cudnn", precision, "peer", run)
        if pytorch and (on_gpu or work.family in ("cpu", "custom")):
            run = partial(timed_run.pytorch, work, precision, layout, on_gpu)
            yield Task(work, "pytorch", precision, "peer", run)
    if on_gpu:
        yield Task(work, "copy", precision, "copy", partial(timed_run.copy, work, precision))


def _precisions(work: Workload) -> tuple[str, ...]:
    """Those at which the layer is timed."""
    if not runtime.has_gpu() or work.family in ("awkward", "cpu", "resnet18"):
        return ("float32",)
    if work.family == "models":
        has_tf32 = work.name in (conv.name for conv in models.MODELS["ResNet-50"])
        return ("tf32", *floats.HALVES) if has_tf32 else floats.HALVES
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


def _compile(task: Task, device: int) -> None:
    """Run the task on unset memory. What fails here fails again in its turn, and is reported."""
    cupy, shape, options = runtime.cupy(), task.work.shape, timed_run.options_of(task.work.shape)
    with cupy.cuda.Device(device), contextlib.suppress(Exception):
        dtype = "float32" if task.precision == "binary" else task.precision
        x, w = cupy.empty(shape.x_shape, dtype), cupy.empty(shape.w_shape, dtype)
        if task.precision == "binary":
            del options["groups"]
            binary_conv2d(x, w, method=task.method, **options)
        else:
            layout = timed_run.layout_for(task.precision)
            conv2d(arrays.in_layout(x, layout), w, layout=layout, method=task.method, **options)


def _compile_ahead(tasks: list[Task]) -> None:
    """The C++ compiler can use every core, while Numba's works on this thread."""
    device = runtime.cupy().cuda.Device().id
    tasks = [task for task in tasks if task.precision != "binary+packing"]
    with ThreadPoolExecutor(machine.cores()) as pool:
        pending = [
            pool.submit(_compile, t, device) for t in tasks if t.kind in ("cuda-c++", "auto")
        ]
        steps = [partial(_compile, task, device) for task in tasks if task.kind == "numba-cuda"]
        for step in tqdm([*steps, *(p.result for p in pending)], "compiling", leave=False):
            step()


def _has_pytorch() -> bool:
    if importlib.util.find_spec("torch") is None:
        return False
    return not runtime.has_gpu() or importlib.import_module("torch").cuda.is_available()


def _other_steps(recording: Recording, everything: bool) -> dict[str, Callable[[], None]]:
    def ceilings() -> None:
        recording.ceilings = microbenchmarks.ceilings()

    def sweeps() -> None:
        for name in ("resnet-56", "resnet-56@1"):
            recording.layers[name] = WORKLOADS[name]
            recording.sweeps[name] = microbenchmarks.block_sizes(WORKLOADS[name])

    def plans() -> None:
        if "cudnn" in available():
            recording.plans["resnet-28"] = microbenchmarks.cudnn_plans(WORKLOADS["resnet-28"])

    def experiment(name: str) -> None:
        recording.experiments[name] = lesson_experiments.timed(name)

    steps: dict[str, Callable[[], None]] = {
        "ceilings": ceilings,
        "launch costs": lambda: recording.launch_us.update(microbenchmarks.launch_costs()),
    }
    extras: dict[str, Callable[[], None]] = {
        "block sizes": sweeps,
        "cuDNN's plans": plans,
        "brightening": lambda: recording.brighten_us.update(microbenchmarks.brightening()),
        **{name: partial(experiment, name) for name in lesson_experiments.EXPERIMENTS},
    }
    return steps | (extras if everything else {})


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
    pytorch = pytorch and _has_pytorch()
    forward = layers if "forward" in parts else ()
    tasks = [task for work in forward for task in tasks_for(work, methods, precisions, pytorch)]
    today = datetime.date.today().isoformat()
    recording = Recording(
        today, machine.describe(), {task.work.name: task.work for task in tasks}, []
    )

    def record(task: Task) -> None:
        recording.results.append(task.run())

    steps: list[tuple[str, Callable[[], None]]]
    steps = [(f"{t.method} on {t.work.name} in {t.precision}", partial(record, t)) for t in tasks]
    if runtime.has_gpu() and tasks:
        _compile_ahead(tasks)
        steps += _other_steps(recording, everything).items()
    if "gradients" in parts:
        backward = [w for w in layers if not everything or w.family in GRADIENT_FAMILIES]
        recording.layers |= {work.name: work for work in backward}
        types = [p for p in precisions if not everything or p in ("float32", "float16")]
        steps += gradients.steps(recording.gradients, backward, types, pytorch)
    if "network" in parts:
        steps += network.steps(recording.network, precisions, pytorch)
    with tqdm(steps, "timing", leave=False) as progress:
        for label, step in progress:
            progress.set_postfix_str(label, refresh=False)
            try:
                step()
            except Unsupported:
                continue
            except Exception as error:
                recording.failures.append(f"{label}: {type(error).__name__}: {error}")
    recording.machine = machine.describe()
    return recording
