"""The launches of padding.cuh, which give both operands a whole number of runs of channels."""

import math
from dataclasses import replace

from convlab.gpu.job import Job, Launch
from convlab.shape import ceil_div

Sizes = tuple[int, ...]  # of an array, with its channels first


def padded(sizes: Sizes, run: int) -> Sizes:
    return ceil_div(sizes[0], run) * run, *sizes[1:]


def applied(job: Job, first: Sizes, second: Sizes, run: int, tf32: bool) -> Job:
    """The job with its first two arguments, of these sizes, padded wherever they need it."""
    constants, launches, workspace = {"TF32": tf32, "COPY_RUN": run}, [], {}
    copies: dict[str, str] = {}
    for which, name, sizes in zip(
        ("first", "second"), job.arguments, (first, second), strict=False
    ):
        constants[f"{which.upper()}_ROWS"] = math.prod(sizes[1:])
        constants[f"{which.upper()}_CHANNELS"] = sizes[0]
        if sizes[0] % run:
            copies[name], values = f"padded {name}", math.prod(padded(sizes, run))
            blocks = ceil_div(values, 256 * run)
            launches.append(Launch(f"pad_{which}", (blocks,), 256, (name, copies[name])))
            workspace[copies[name]] = (4 if tf32 else 2) * values
    launches += (
        replace(launch, buffers=tuple(copies.get(name, name) for name in launch.buffers))
        for launch in job.launches
    )
    return replace(
        job, constants=job.constants | constants, launches=launches,
        workspace=job.workspace | workspace,
        maps={n: replace(m, buffer=copies.get(m.buffer, m.buffer)) for n, m in job.maps.items()},
    )  # fmt: skip
