"""Running a benchmark's steps. Compiling takes far longer than timing, so processes share it.

First each process rehearses some of the steps, all at once, and the times are thrown away. Then
the steps run one at a time, each in the process that compiled it, while all the others sleep.
"""

import contextlib
import multiprocessing
import queue
import signal
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from typing import Any, NamedTuple

import psutil
from tqdm import tqdm

from convlab.bench import machine, timed_run
from convlab.errors import Unsupported
from convlab.gpu import runtime

STOPPED = "stopped by the keyboard"
_BYTES_EACH = 4 * 2**30  # a process's share of the card's memory, and of the host's
_FEWEST_GROUPS = 4  # for each process; with fewer, starting it takes longer than it saves

Call = Callable[[], Any]  # one that can be pickled


class Step(NamedTuple):
    label: str
    group: str  # the steps that share inputs or kernels, and so a process
    run: Call
    keep: Callable[[Any], object]  # takes what `run` returns, in the main process
    # By default a rehearsal is `run` itself. A library that chooses its plan by timing needs
    # another, or it would keep a choice that it made on a crowded card.
    rehearse: Call | None = None
    fill_caches: Sequence[Call] = ()  # each is run beforehand, in a process that then ends


def _attempt(call: Call) -> tuple[Any, str | None]:
    """What it returns, or its error. Both are None for work that the method does not take."""
    try:
        return call(), None
    except Unsupported:
        return None, None
    except Exception as error:
        return None, f"{type(error).__name__}: {error}"


def _in(process: ProcessPoolExecutor | None, call: Call) -> tuple[Any, str | None]:
    """`_attempt` in that process, or else in this one. A process that has died gives an error."""
    if process is None:
        return _attempt(call)
    outcome, error = _attempt(lambda: process.submit(_attempt, call).result())
    return outcome or (None, error)


def _process() -> ProcessPoolExecutor:
    """It is spawned, since a forked one could not use CUDA. Ctrl-C ends it at once."""
    context = multiprocessing.get_context("spawn")
    return ProcessPoolExecutor(1, context, partial(signal.signal, signal.SIGINT, signal.SIG_DFL))


def _fill_caches(call: Call) -> None:
    with _process() as process:
        _in(process, call)


def _size(groups: int) -> int:
    if not runtime.has_gpu():
        return 1
    room = min(runtime.cupy().cuda.Device().mem_info[0], psutil.virtual_memory().available)
    return min(machine.cores(), room // _BYTES_EACH, groups // _FEWEST_GROUPS)


@contextlib.contextmanager
def _rehearsed(steps: Sequence[Step]) -> Iterator[dict[str, ProcessPoolExecutor]]:
    """The process of each group. There are none if this one had best do all the work."""
    groups: dict[str, list[Step]] = {}
    for step in steps:
        groups.setdefault(step.group, []).append(step)
    owners: dict[str, ProcessPoolExecutor] = {}
    if (size := _size(len(groups))) < 2:
        yield owners
        return
    idle: queue.SimpleQueue[ProcessPoolExecutor] = queue.SimpleQueue()

    def rehearse(group: str) -> None:
        process = owners[group] = idle.get()
        for step in groups[group]:
            _in(process, step.rehearse or step.run)
        _in(process, timed_run.free_memory)
        idle.put(process)

    with contextlib.ExitStack() as stack:
        for _ in range(size):
            idle.put(stack.enter_context(_process()))
        threads = ThreadPoolExecutor(size)
        stack.callback(threads.shutdown, cancel_futures=True)
        work = [partial(_fill_caches, call) for step in steps for call in step.fill_caches]
        # A network or an experiment is a step or two with many kernels, so those start first.
        order = sorted(groups, key=lambda name: (len(groups[name]) > 2, -len(groups[name])))
        work += [partial(rehearse, group) for group in order]
        for done in tqdm([threads.submit(each) for each in work], "compiling", leave=False):
            done.result()
        yield owners


def run(steps: Sequence[Step]) -> tuple[list[str], dict[str, str]]:
    """Return the steps' failures, and the versions of the libraries that they used."""
    failures: list[str] = []
    versions: dict[str, str] = {}
    try:
        with _rehearsed(steps) as owners, tqdm(steps, "timing", leave=False) as progress:
            for step, after in zip(progress, [*steps[1:], None], strict=False):
                progress.set_postfix_str(step.label, refresh=False)
                process = owners.get(step.group)
                value, error = _in(process, step.run)
                if error:
                    failures.append(f"{step.label}: {error}")
                elif value is not None:
                    step.keep(value)
                if process and not (after and after.group == step.group):
                    _in(process, timed_run.free_memory)
                    versions |= _in(process, machine.versions)[0] or {}
    except KeyboardInterrupt:
        failures.append(STOPPED)
    return failures, versions
