"""How a product is cut into tiles on Hopper, and the rule that picks one way."""

import functools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

from convlab.cards import Card
from convlab.kernels import split_k
from convlab.kernels.tensor_core.hopper.directions import Direction, Product
from convlab.shape import ceil_div

_GROUPS = (2, 1), (1, 1), (1, 2), (3, 1)  # warpgroups, down and across
_WIDEST = {1: 256, 2: 256, 3: 176}  # by their number: more threads leave each fewer registers
_MOST_STAGES, _BARRIER_BYTES = 12, 256


@dataclass(frozen=True)
class Tiling:
    product: Product
    value_bytes: int
    groups_down: int  # warpgroups, each with 64 rows
    groups_across: int
    width: int  # a warpgroup's columns
    splits: int = 1
    step_bytes: int = 128  # of depth
    pieces: int = 1  # that a warpgroup's results leave in
    keeps_a: bool = False  # a block loads its filters once, for all its tiles

    @property
    def groups(self) -> int:
        return self.groups_down * self.groups_across

    @property
    def row_tiles(self) -> int:
        return ceil_div(self.product.boxes, self.groups_down)

    @property
    def tiles(self) -> int:
        column_tiles = ceil_div(self.product.result[2], self.groups_across * self.width)
        return self.product.phases * self.row_tiles * column_tiles

    @property
    def steps(self) -> int:
        """Those of one tile in each phase, together."""
        summed_bytes = self.product.summed * self.value_bytes
        return self.product.summed_taps * ceil_div(summed_bytes, self.step_bytes)

    @property
    def a_bytes(self) -> int:
        """The room that one step of the first operand takes."""
        return 64 * self.groups_down * self.step_bytes

    @property
    def kept_steps(self) -> int:
        return self.steps if self.keeps_a else 0

    @property
    def stage_bytes(self) -> int:
        b_bytes = self.groups_across * self.width * self.step_bytes
        return b_bytes if self.keeps_a else self.a_bytes + b_bytes

    @property
    def transposes_a(self) -> bool:
        return self.product.direction != Direction.FORWARD and self.value_bytes == 2

    @property
    def rows_of_a(self) -> int:
        """Those that TMA loads. It stops at the last, unless it takes whole boxes to transpose."""
        rows = 64 * self.groups_down
        return rows if self.transposes_a else min(rows, self.product.result[0])

    @property
    def out_bytes(self) -> int:
        return self.value_bytes if self.splits == 1 else 4

    @property
    def other_bytes(self) -> int:
        """The shared memory beside the ring: the pieces, any kept filters, and the barriers."""
        pieces = self.groups * 64 * self.width // self.pieces * self.out_bytes
        return pieces + self.kept_steps * self.a_bytes + _BARRIER_BYTES

    def stages(self, card: Card) -> int:
        return min((card.shared_bytes - self.other_bytes) // self.stage_bytes, _MOST_STAGES)

    def blocks(self, card: Card) -> int:
        """To meet the same filters each time, a block must move on by whole columns of tiles."""
        spare = card.multiprocessors % self.row_tiles if self.keeps_a else 0
        return min(self.tiles, card.multiprocessors - spare)

    def cycles(self, card: Card) -> float:
        """The time of the busiest multiprocessor. The factors are a fit to timings on an H100."""
        rows = self.groups_across * self.width + (0 if self.keeps_a else self.rows_of_a)
        # TMA is slow to write zeros, which it must where a tap's channels end within a step.
        whole_steps, rest = divmod(self.product.summed * self.value_bytes, self.step_bytes)
        multiplies = 2 * self.groups * self.width
        loads = rows * (1.1 + (3.6 / (whole_steps + 1) if rest else 0))
        waiting = 47 + 2750 / (self.stages(card) - 1) ** 2  # a short ring runs dry
        # Loads and multiplies overlap, but not fully.
        step = math.hypot(multiplies, loads) * self.step_bytes / 128 + waiting
        steps = ceil_div(self.steps, self.splits) / self.product.phases
        tile = steps * step + 380 + 3.3 * self.groups * self.width * self.out_bytes
        waves = ceil_div(self.tiles, self.blocks(card))
        return waves * tile + 0.5 * split_k.cycles(math.prod(self.product.result), self.splits)


def in_pieces(tiling: Tiling, card: Card) -> Tiling:
    """Results leave in as few pieces as leave the ring four stages, or else as many as can be."""
    ways = [replace(tiling, pieces=n) for n in (1, 2, 3, 4) if tiling.width % (16 * n) == 0]
    return max(ways, key=lambda way: min(way.stages(card), 4))


def _every_way(product: Product, card: Card, value_bytes: int) -> Iterator[Tiling]:
    unit, step_bytes = 64, 128  # transposed columns come in whole boxes
    if product.direction != Direction.OF_WEIGHT:
        # A few channels get a short step, since TMA is slow to write zeros.
        summed_bytes = product.summed * value_bytes
        unit, step_bytes = 16, next((n for n in (32, 64) if summed_bytes <= n), 128)
    is_plain = product.direction != Direction.OF_WEIGHT and product.phases == 1
    for down, across in _GROUPS:
        if down > product.boxes:
            continue
        for width in range(unit, _WIDEST[down * across] + 1, unit):
            whole = Tiling(product, value_bytes, down, across, width, step_bytes=step_bytes)
            yield in_pieces(whole, card)
            if is_plain and whole.row_tiles <= card.multiprocessors < whole.tiles:
                yield in_pieces(replace(whole, keeps_a=True), card)
            room = min(card.multiprocessors // whole.tiles, whole.steps // product.phases)
            if room > 1 and product.phases == 1:
                for splits in {room, ceil_div(room, 2), ceil_div(room, 4)} - {1}:
                    yield in_pieces(replace(whole, splits=splits), card)


def options(product: Product, card: Card, value_bytes: int) -> Iterator[Tiling]:
    return (way for way in _every_way(product, card, value_bytes) if way.stages(card) >= 3)


@functools.lru_cache(maxsize=256)
def best(product: Product, card: Card, value_bytes: int) -> Tiling:
    return min(options(product, card, value_bytes), key=lambda way: way.cycles(card))
