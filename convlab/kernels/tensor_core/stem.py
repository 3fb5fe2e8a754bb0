"""What a first layer's kernel shares with its filters' gradient: stem.cuh's sizes, and limits."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from convlab.cards import Card
from convlab.gpu.job import Job
from convlab.kernels.method import Method
from convlab.kernels.tensor_core import cuda_fp16
from convlab.shape import ConvShape, ceil_div


@dataclass(frozen=True)
class Tile:
    """A warp's part of x, for `rows` rows of 16 outputs and `filter_rows` rows of their windows."""

    shape: ConvShape
    tf32: bool
    rows: int
    filter_rows: int

    @property
    def per_word(self) -> int:
        return 1 if self.tf32 else 2

    @property
    def pixel(self) -> int:
        """The values in a pixel: one more than C, if windows would start inside a word."""
        return self.shape.C + self.shape.C * self.shape.stride[1] % self.per_word

    @property
    def pitch(self) -> int:
        """The words in a row. The last window's values are read 8 at a time."""
        last_window = 8 * ceil_div(self.shape.S * self.pixel, 8)
        return (15 * self.shape.stride[1] * self.pixel + last_window) // self.per_word

    @property
    def input_rows(self) -> int:
        span = (self.filter_rows - 1) * self.shape.dilation[0] + 1
        return (self.rows - 1) * self.shape.stride[0] + span

    @property
    def shared_bytes(self) -> int:
        return 4 * self.input_rows * self.pitch

    @property
    def registers(self) -> int:
        """The values that pass through each lane."""
        return self.input_rows * ceil_div(self.pitch * self.per_word, 32)

    @property
    def count(self) -> int:
        return self.shape.N * ceil_div(self.shape.P, self.rows) * ceil_div(self.shape.Q, 16)

    @property
    def constants(self) -> dict[str, int]:
        return {
            "tf32": self.tf32, "tile_rows": self.rows, "tile_pitch": self.pitch, "pixel": self.pixel
        }  # fmt: skip


def method(
    idea: str, job_for: Callable[..., Job], has_room: Callable[[ConvShape, bool], bool],
    tf32: bool, operation: str = "conv2d",
) -> Method:  # fmt: skip
    """One of the kernel's two methods. `job_for` and `has_room` take `tf32` last."""

    def why_unsupported(shape: ConvShape) -> str | None:
        if shape.C // shape.groups >= 8 or shape.span[1] > shape.S:
            return "needs under 8 channels a group, and no dilation along a row"
        return (
            None
            if has_room(shape, tf32)
            else "has no room for filters this large or this far apart"
        )

    return replace(
        cuda_fp16.IN_TF32 if tf32 else cuda_fp16.METHOD,  # for the type, the layout and the cards
        name="cuda_stem_tf32" if tf32 else "cuda_stem_fp16", idea=idea, operation=operation,
        job_for=partial(job_for, tf32=tf32), why_unsupported=why_unsupported,
        is_preferred=_is_preferred,
    )  # fmt: skip


def _is_preferred(shape: ConvShape, card: Card) -> bool:
    """Wherever the dense kernel would have to pad the channels."""
    return cuda_fp16.as_patches(shape).C % 8 > 0 and cuda_fp16.is_preferred(shape, card)
