"""The layers that speed is judged on."""

import math
from dataclasses import dataclass, replace

from convlab.bench.models import MODELS
from convlab.ops import network
from convlab.shape import ConvShape, ceil_div, whole_number


@dataclass(frozen=True)
class Workload:
    name: str
    family: str
    shape: ConvShape

    def bytes(self, precision: str = "float32") -> int:
        """The least traffic to memory: input and filters read once, the result written once."""
        s = self.shape
        read, written = math.prod(s.x_shape) + math.prod(s.w_shape), math.prod(s.y_shape)
        if precision == "binary":
            return 4 * (read // s.C * ceil_div(s.C, 32) + written)
        return {"float16": 2, "bfloat16": 2, "float64": 8}.get(precision, 4) * (read + written)


def _layer(
    N: int, C: int, H: int, K: int, R: int, stride: int = 1, padding: int | None = None,
    dilation: int = 1, groups: int = 1, W: int | None = None, S: int | None = None,
) -> ConvShape:  # fmt: skip
    """Square unless W or S is given, and padded by half the filter unless `padding` is."""
    W, S = H if W is None else W, R if S is None else S
    halves = [taps // 2 * dilation for taps in (R, S)]
    return ConvShape.of(
        (N, C, H, W), (K, C // whole_number("groups", groups, 1), R, S), stride=stride,
        padding=halves if padding is None else padding, dilation=dilation, groups=groups,
    )  # fmt: skip


def _depthwise(N: int, C: int, H: int, R: int, stride: int = 1) -> ConvShape:
    return _layer(N, C, H, C, R, stride, groups=C)


_DENSE = {
    "resnet-stem": _layer(32, 3, 224, 64, 7, stride=2),
    "resnet-56": _layer(32, 64, 56, 64, 3),
    "resnet-28": _layer(32, 128, 28, 128, 3),
    "resnet-14": _layer(32, 256, 14, 256, 3),
    "resnet-7": _layer(32, 512, 7, 512, 3),
    "resnet-down": _layer(32, 128, 56, 128, 3, stride=2),
    "pointwise": _layer(32, 256, 56, 64, 1),
    "dilated": _layer(32, 256, 32, 256, 3, dilation=2),
}
_FIRST_USE = {shape: name for name, shape in reversed(network.LAYERS.items())}
FAMILIES = {
    "dense": _DENSE,
    "awkward": {
        "odd-channels": _layer(7, 37, 45, 83, 3, W=61),
        "odd-5x5": _layer(9, 48, 27, 120, 5),
        "odd-down": _layer(5, 50, 75, 100, 3, stride=2, padding=0),
        "odd-pointwise": _layer(11, 200, 19, 255, 1),
        "one-56": _layer(1, 64, 56, 64, 3),
        "one-7": _layer(1, 512, 7, 512, 3),
    },
    "depthwise": {
        "mobilenet-14-one": _depthwise(1, 512, 14, 3),
        "mobilenet-14": _depthwise(64, 512, 14, 3),
        "mobilenet-112": _depthwise(64, 32, 112, 3),
        "mobilenet-down": _depthwise(64, 128, 56, 3, stride=2),
        "efficientnet-28": _depthwise(64, 240, 28, 5),
        "convnext-56": _depthwise(64, 96, 56, 7),
    },
    "other": {
        "vgg-112": _layer(8, 128, 112, 128, 3),
        "yolo-down": _layer(16, 64, 160, 128, 3, stride=2),
        "unet-140": _layer(2, 256, 140, 128, 3, padding=0),
        "patch-embedding": _layer(32, 3, 224, 768, 16, stride=16, padding=0),
    },
    "resnet18": {n: shape for n, shape in network.LAYERS.items() if _FIRST_USE[shape] == n},
    "models": {c.name: _layer(**c._asdict()) for layers in MODELS.values() for c in layers},
    "cpu": {f"{name}@4": replace(shape, N=4) for name, shape in _DENSE.items()},
    "sweep": {"resnet-56@1": replace(_DENSE["resnet-56"], N=1)},
    "forms": {"one-channel": _layer(1, 1, 4096, 1, 7, padding=0)},
}
WORKLOADS = {
    name: Workload(name, family, shape)
    for family, layers in FAMILIES.items()
    for name, shape in layers.items()
}
BINARY = ("resnet-56", "resnet-28", "resnet-14", "resnet-7")
MOST_BYTES = 2**31  # the float64 reference takes about ten times as much
EXAMPLE = "N=8,C=64,H=40,K=96,R=3"
_KEYS = ("N", "C", "H", "K", "R", "W", "S", "stride", "padding", "dilation", "groups")


def family(name: str) -> list[Workload]:
    return [WORKLOADS[layer] for layer in FAMILIES[name]]


def named(text: str) -> Workload:
    """A layer from its name, or from sizes such as "N=8,C=64,H=40,K=96,R=3,stride=2"."""
    if text in WORKLOADS:
        return WORKLOADS[text]
    if "=" not in text:
        raise ValueError(
            f"no layer is called {text!r}: give sizes such as {EXAMPLE}, or one of "
            f"{', '.join(name for name in WORKLOADS if name not in FAMILIES['models'])}"
        )
    sizes: dict[str, int] = {}
    for part in text.split(","):
        key, _, value = (piece.strip() for piece in part.partition("="))
        if key not in _KEYS or key in sizes or not value.isdecimal():
            raise ValueError(
                f"layer {text!r}: {part!r} should give a whole number, once, for one of "
                f"{', '.join(_KEYS)}"
            )
        sizes[key] = whole_number(key, int(value), 0 if key == "padding" else 1)
    if missing := [key for key in _KEYS[:5] if key not in sizes]:
        raise ValueError(f"layer {text!r} lacks {', '.join(missing)}; an example is {EXAMPLE}")
    work = Workload(text, "custom", _layer(**sizes))
    if work.bytes() > MOST_BYTES:
        raise ValueError(
            f"layer {text!r} is too large to check: its arrays take {work.bytes():,} bytes, and "
            f"the limit is {MOST_BYTES:,}"
        )
    return work
