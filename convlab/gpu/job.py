"""A job: CUDA C++ source, its launches and its buffers. Planning one needs no GPU."""

import functools
from dataclasses import dataclass, field
from pathlib import Path

from convlab.cards import Card
from convlab.gpu.tensor_maps import TensorMap


@dataclass(frozen=True)
class Launch:
    kernel: str
    grid: tuple[int, ...]
    threads: int
    buffers: tuple[str, ...]  # the kernel's arguments, by name
    shared_bytes: int = 0


@dataclass(frozen=True)
class Job:
    """Launches that run in order. Each buffer is one of the caller's arguments, or workspace."""

    card: Card  # the one that it was planned for
    source: str
    constants: dict[str, int]  # the source declares each one as `using given::NAME;`
    arguments: tuple[str, ...]
    launches: list[Launch]
    workspace: dict[str, int] = field(default_factory=dict)  # bytes, by name
    maps: dict[str, TensorMap] = field(default_factory=dict)  # a kernel takes these by name too

    @property
    def text(self) -> str:
        """All that the compiler reads."""
        constants = self.constants | {"CAPABILITY": self.card.compute_capability}
        lines = (f"constexpr int {name} = {int(value)};" for name, value in constants.items())
        return "\n".join(["namespace given {", *lines, "}", self.source])


@functools.cache
def read_source(path: Path) -> str:
    """A file with its `#include "..."` files written in, so that a cache sees a change to any."""
    lines = [f'#line 1 "{path.name}"']
    for number, line in enumerate(path.read_text(encoding="utf-8").splitlines(), start=1):
        if line.startswith('#include "'):
            included = read_source(path.parent / line.split('"')[1])
            line = f'{included}\n#line {number + 1} "{path.name}"'
        lines.append(line)
    return "\n".join(lines)
