"""ResNet's max pooling: the largest of each 3 x 3 window, at stride 2.

x (N, C, H, W) -> y (N, C, H/2, W/2), rounded up. On a GPU it is one kernel, where CuPy takes nine.
"""

import functools
import math
from pathlib import Path

import numpy as np

from convlab.cards import Card
from convlab.gpu import arrays, runtime
from convlab.gpu.job import Job, Launch, read_source
from convlab.gpu.runtime import Array
from convlab.kernels import bfloat
from convlab.kernels.layout import relayout
from convlab.shape import ceil_div


def job_for(sizes: tuple[int, ...], layout: str, itemsize: int, card: Card) -> Job:
    N, C, H, W = sizes
    planes, C = (N, C) if layout == "NHWC" else (N * C, 1)
    run = math.gcd(C, arrays.ALIGNMENT // itemsize)
    constants = {"PLANES": planes, "H": H, "W": W, "C": C, "BYTES": itemsize, "RUN": run}
    threads = planes * ceil_div(H, 2) * ceil_div(W, 2) * C // run
    launch = Launch("max_pool", (ceil_div(threads, 256),), 256, ("x", "y"))
    source = read_source(Path(__file__).with_suffix(".cu"))
    return Job(card, source, constants | bfloat.OFF, ("x", "y"), [launch])


def max_pool(x: Array, layout: str) -> Array:
    """Pool an NCHW view of float16, bfloat16 or float32 that lies in `layout`."""
    N, C, H, W = x.shape
    if runtime.is_cupy(x) and 0 < x.size <= 2**30:  # the kernel's indices have 32 bits
        sizes = {"N": N, "C": C, "H": ceil_div(H, 2), "W": ceil_div(W, 2)}
        y = runtime.cupy().empty([sizes[axis] for axis in layout], x.dtype)
        job = bfloat.load(job_for, x.shape, layout, x.itemsize, dtype=x.dtype)
        job(relayout.packed_as(x, layout, x.dtype), y)
        return arrays.channels_first(y, layout)
    x = np.pad(x, ((0, 0), (0, 0), (1, 1), (1, 1)), constant_values=-np.inf)
    taps = (x[:, :, r : r + H : 2, s : s + W : 2] for r, s in np.ndindex(3, 3))
    return functools.reduce(np.maximum, taps)
