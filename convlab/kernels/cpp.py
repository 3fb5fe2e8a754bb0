"""What the C++ methods share: a .cu file is compiled for one shape.

Every size reaches the compiler as a constant, so divisions become multiplications, short loops
unroll, and guards that a shape does not need disappear.
"""

from pathlib import Path

from convlab.cards import Card
from convlab.gpu.job import Job, Launch, read_source
from convlab.kernels import bfloat
from convlab.kernels.epilogue import UNFUSED
from convlab.shape import ConvShape

ENDING = ("bias", "residual", "y")  # the last buffers of a kernel that has an epilogue


def job(file: str, shape: ConvShape, card: Card, launches: list[Launch], **more: int) -> Job:
    """A job on `file` in this folder, with the constants of shape.cuh and `more` in capitals."""
    constants = {letter: getattr(shape, letter) for letter in "NCHWKRSPQ"} | bfloat.OFF
    constants["STRIDE_H"], constants["STRIDE_W"] = shape.stride
    constants["DILATION_H"], constants["DILATION_W"] = shape.dilation
    constants["PAD_TOP"], constants["PAD_LEFT"] = shape.top_left
    constants |= {"GROUPS": shape.groups} | {name.upper(): value for name, value in more.items()}
    if any("residual" in launch.buffers for launch in launches):
        constants |= UNFUSED
    source = read_source(Path(__file__).parent / file)
    return Job(card, source, constants, ("x", "w", "y", "bias", "residual"), launches)
