"""Weaving the phases of a transposed convolution into its result, in one pass."""

import math
from pathlib import Path
from typing import Any

from convlab.cards import Card
from convlab.gpu import launches
from convlab.gpu.job import Job, Launch, read_source
from convlab.gpu.runtime import Array
from convlab.kernels import bfloat
from convlab.shape import ConvShape, ceil_div

_SOURCE = Path(__file__).with_suffix(".cu")
_FEWEST = 2**14  # elements; a smaller result is not worth compiling for
_MOST = 2**30  # the kernel's indices have 32 bits


def takes(forward: ConvShape, dtype: Any) -> bool:
    """Whether the kernel is the way to weave an array like this convolution's input."""
    (down, across), elements = forward.stride, math.prod(forward.x_shape)
    most = forward.N * forward.C * (forward.H + down) * (forward.W + across)
    return down * across > 1 and dtype.itemsize <= 4 and elements >= _FEWEST and most <= _MOST


def job_for(strides: tuple[int, ...], itemsize: int, forward: ConvShape, card: Card) -> Job:
    elements = math.prod(forward.x_shape)
    run = math.gcd(elements, 16 // itemsize)
    constants = {letter: getattr(forward, letter) for letter in "NCHW"} | bfloat.OFF
    constants["STRIDE_H"], constants["STRIDE_W"] = forward.stride
    names = "PHASE", "IMAGE", "CHANNEL", "ROW", "COLUMN"
    constants |= {name: stride // itemsize for name, stride in zip(names, strides, strict=True)}
    constants |= {"CHANNELS_LAST": forward.layout == "NHWC", "BYTES": itemsize, "RUN": run}
    launch = Launch("interleave", (ceil_div(elements, 256 * run),), 256, ("phases", "y"))
    return Job(card, read_source(_SOURCE), constants, ("phases", "y"), [launch])


def run(phases: Array, apart: int, strides: tuple[int, ...], y: Array, forward: ConvShape) -> None:
    """Fill the packed `y`. The phases start `apart` bytes apart, and have these NCHW strides."""
    launches.load(job_for, (apart, *strides), y.itemsize, forward)(phases, y)
