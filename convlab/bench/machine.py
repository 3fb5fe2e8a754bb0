"""What the benchmark ran on."""

import functools
import os
import platform
import re
import sys
from importlib import metadata
from pathlib import Path

from convlab.bench.results import Machine
from convlab.gpu import runtime


def cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


@functools.cache
def cpu_name() -> str:
    facts = Path("/proc/cpuinfo").read_text() if sys.platform == "linux" else ""
    model = re.search(r"model name\s*: (.+)", facts)
    return model[1] if model else platform.processor() or platform.machine()


def device_name(on_gpu: bool) -> str:
    gpu = runtime.gpu() if on_gpu else None
    return gpu.name if gpu else f"{cpu_name()} ({cores()} cores)"


@functools.cache
def _version(name: str) -> str:
    known = getattr(sys.modules[name], "__version__", None)
    return str(known or next((d.version for d in metadata.distributions(name=name)), "unknown"))


def versions() -> dict[str, str]:
    """Those of the libraries that this process has used."""
    names = "convlab", "numpy", "numba", "numba_cuda", "cupy", "torch"
    found = {"python": platform.python_version()}
    found |= {name: _version(name) for name in names if sys.modules.get(name)}
    if runtime.has_gpu():
        found["nvrtc"] = ".".join(map(str, runtime.cupy().cuda.nvrtc.getVersion()))
        found["driver"] = "{}.{}".format(*divmod((runtime.driver_version() or 0) // 10, 100))
        if front_end := sys.modules.get("cudnn"):
            found["cudnn"] = front_end.backend_version_string()
            found["cudnn front end"] = front_end.__version__
    return found


def describe() -> Machine:
    """Call it after the run: it names the libraries that were used."""
    gpu = runtime.gpu()
    card = (gpu.name, gpu.compute_capability, gpu.multiprocessors) if gpu else (None, None, None)
    return Machine(cpu_name(), cores(), versions(), *card)
