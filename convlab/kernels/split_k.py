"""Split-K: several blocks share one tile's sum, and a last kernel adds up their parts."""

import math
from dataclasses import replace

from convlab.gpu.job import Job, Launch
from convlab.shape import ConvShape, ceil_div

_PARTS_CAP = 128 * 2**20  # bytes


def choices(shape: ConvShape, steps: int) -> list[int]:
    """The ways to split `steps` that leave no block idle, within the cap on memory."""
    most = max(_PARTS_CAP // (4 * shape.outputs), 1)
    wanted: tuple[int, ...] = (1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 16, 24, 32, 48, 64)
    # The sums of a filter's gradient run over every pixel, and are long enough for more.
    wanted += tuple(splits for splits in (96, 128, 192, 256) if steps >= 32 * splits)
    return sorted({ceil_div(steps, ceil_div(steps, splits)) for splits in wanted if splits <= most})


def cycles(outputs: int, splits: int) -> float:
    """Roughly the cycles that splitting adds: a launch, and the parts' trip through memory."""
    return 0 if splits == 1 else 2600 + splits * outputs / 168


def applied(job: Job, outputs: int, splits: int) -> Job:
    """The job with its last launch split along the grid's y, and the parts added afterwards."""
    team = next((threads for threads in (1, 2, 4, 8, 16) if splits <= 8 * threads), 32)
    job = replace(job, constants=job.constants | {"SPLITS": splits, "TEAM": team})
    if splits == 1:
        return job
    *before, last = job.launches
    blocks = ceil_div(outputs * team, 256 * math.gcd(outputs, 4))
    launches = [
        *before,
        replace(last, grid=(*last.grid, splits), buffers=(*last.buffers[:-1], "parts")),
        Launch("add_splits", (blocks,), 256, ("parts", "bias", "residual", "y")),
    ]
    workspace = job.workspace | {"parts": 4 * splits * outputs}
    return replace(job, launches=launches, workspace=workspace)
