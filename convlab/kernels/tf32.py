"""Whether TF32 is worth it for arrays that are not in the tensor cores' layout."""

import math

from convlab.cards import Card
from convlab.shape import ConvShape

# Only on the data centres' cards is TF32 several times as fast as float32.
_FAST_CARDS = 80, 90, 100, 103
# An H100's rates in one microsecond. The others have more bandwidth for each float32 multiply, or
# about as much, so what pays here pays there.
_FLOAT32_FLOPS, _WINOGRAD_FLOPS, _TF32_FLOPS, _BYTES = 45e6, 80e6, 230e6, 2.7e6
_LAUNCH_US = 3


def pays_for_copies(shape: ConvShape, card: Card | None) -> bool:
    """Whether it is still faster than full float32, with all three arrays copied on the way."""
    if card is None or card.compute_capability not in _FAST_CARDS:
        return False
    sizes = shape.x_shape, shape.w_shape, shape.y_shape
    memory_us = 4 * sum(map(math.prod, sizes)) / _BYTES
    copies_us = 2 * memory_us + 3 * _LAUNCH_US  # each is read and written once more
    has_winograd = (shape.R, shape.S, *shape.stride) == (3, 3, 1, 1)
    float32_us = shape.flops / (_WINOGRAD_FLOPS if has_winograd else _FLOAT32_FLOPS)
    return max(shape.flops / _TF32_FLOPS, memory_us) + copies_us < float32_us
