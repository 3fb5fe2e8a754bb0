"""What a run of the benchmark found, and the questions that it answers. Times are microseconds."""

from dataclasses import dataclass, field

from convlab.bench.workloads import Workload
from convlab.time_model.estimates import Estimate, longest, total
from convlab.time_model.report import with_range

PEERS = ("cudnn", "pytorch")
FLOATS = ("float32", "tf32", "float16", "bfloat16")  # "tf32" is float32 arrays with tf32=True


def duration(us: float) -> str:
    """A time to about three figures, in the unit that suits it."""
    value, unit = (us, "µs") if us < 1e3 else (us / 1e3, "ms") if us < 1e6 else (us / 1e6, "s")
    return f"{value:,.{0 if value >= 100 else 1 if value >= 10 else 2}f} {unit}"


@dataclass(frozen=True)
class Result:
    """One method on one layer, timed or estimated after its result was found right."""

    layer: str
    method: str
    precision: str  # a float type, "tf32", "binary" (packed already) or "binary+packing"
    layout: str
    kind: str  # a method's kind, or "auto", "peer", "copy", "yours" or "estimate"
    idea: str
    device: str  # the card or the CPU that it ran on
    us: float
    spread_us: float
    runs: int
    launch_us: float | None = None  # the host's time for the call; None on a CPU
    error: float = 0.0  # |result - reference| / |reference|, over the whole output
    share: float = 1.0  # if only this share of the work was run, `us` is scaled up from it
    # The rest is never stored.
    live: bool = field(default=False, compare=False)  # measured by this process
    # For a reader's own function: each of its launches, or the reason why there are none.
    estimates: tuple[Estimate, ...] = field(default=(), compare=False, repr=False)
    not_estimated: str = field(default="", compare=False, repr=False)

    @property
    def is_estimate(self) -> bool:
        return self.kind == "estimate"

    @property
    def range_us(self) -> tuple[float, float]:
        """Where the real time is likely to lie. A time that was measured has no range."""
        return total(self.estimates)[1:] if self.is_estimate else (self.us, self.us)

    @property
    def source(self) -> str:
        if self.is_estimate:
            return f"estimated for the {self.device}, not measured"
        return f"{'measured here' if self.live else 'recorded'} on {self.device}"

    def __str__(self) -> str:
        job = f"for {self.layer} in {self.precision} on"
        if self.is_estimate:
            return (
                f"estimated: {self.method} takes {with_range(*total(self.estimates))} {job} the "
                f"{self.device}, bound by {longest(self.estimates).bound}"
            )
        text = f"{self.method} takes {duration(self.us)} {job} {self.device}"
        if self.share < 1:
            text += f", scaled up from 1/{1 / self.share:,.0f} of it"
        if self.estimates:
            text += f"; estimated for the {self.estimates[0].card}: "
            text += with_range(*total(self.estimates))
        if self.not_estimated:
            text += f"; your function was not estimated: {self.not_estimated}"
        return f"{'measured' if self.live else 'recorded'}: {text}"


@dataclass(frozen=True)
class Machine:
    cpu: str
    cores: int
    versions: dict[str, str]
    card: str | None = None
    compute_capability: int | None = None
    multiprocessors: int | None = None


@dataclass(frozen=True)
class Ceilings:
    """The card's limits, as a large copy and cuBLAS's large matrix products find them."""

    copy_bytes_per_s: float  # read plus written
    fp32_flops: float
    fp16_flops: float


@dataclass(frozen=True)
class Sweep:
    method: str
    registers: int  # of one thread
    us: dict[int, float]  # by threads in a block


@dataclass(frozen=True)
class CudnnPlan:
    name: str
    layout: str
    workspace: int
    us: float


@dataclass
class Recording:
    date: str
    machine: Machine
    layers: dict[str, Workload]
    results: list[Result]
    failures: list[str] = field(default_factory=list)  # wrong or broken, so never timed
    ceilings: Ceilings | None = None
    sweeps: dict[str, Sweep] = field(default_factory=dict)
    launch_us: dict[str, float] = field(default_factory=dict)
    plans: dict[str, list[CudnnPlan]] = field(default_factory=dict)
    brighten_us: dict[str, float] = field(default_factory=dict)  # see microbenchmarks.brightening
    experiments: dict[str, dict[str, float]] = field(
        default_factory=dict
    )  # see `lesson_experiments`
    gradients: dict[str, list[Result]] = field(default_factory=dict)  # by the function's name
    network: list[Result] = field(default_factory=list)  # ResNet-18 whole; a "layer" is a batch

    def family(self, name: str) -> list[str]:
        return [layer.name for layer in self.layers.values() if layer.family == name]

    def of(self, layer: str, precision: str = "float32") -> list[Result]:
        return [r for r in self.results if (r.layer, r.precision) == (layer, precision)]

    def find(self, layer: str, method: str, precision: str = "float32") -> Result | None:
        """The method's result, in its better layout if it has two."""
        return _fastest([r for r in self.of(layer, precision) if r.method == method])

    def peer(self, layer: str, precision: str = "float32") -> Result | None:
        """The libraries' best: cuDNN or PyTorch, in either layout."""
        return _fastest([r for r in self.of(layer, precision) if r.method in PEERS])

    def speedup(self, layer: str, method: str = "auto", precision: str = "float32") -> float | None:
        """How many times as fast as the peer the method is."""
        ours, peer = self.find(layer, method, precision), self.peer(layer, precision)
        return peer.us / ours.us if ours and peer else None

    def ladder(self, layer: str, precision: str = "float32") -> list[Result]:
        """convlab's own methods, in the course's order."""
        return [r for r in self.of(layer, precision) if r.kind not in ("auto", "peer", "copy")]


def _fastest(results: list[Result]) -> Result | None:
    return min(results, key=lambda result: result.us, default=None)
