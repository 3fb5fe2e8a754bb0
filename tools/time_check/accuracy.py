"""Hold the estimates to the recording. It needs no GPU, and takes about five minutes.

python -m tools.time_check.accuracy            rewrite the tables and the plot of docs/estimate.md
python -m tools.time_check.accuracy FAMILY...  print each launch of these families
"""

import itertools
import json
import re
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from convlab.bench.results import duration
from convlab.simulator.core.grid import Grid
from convlab.time_model.estimates import SPREAD, Analysis
from convlab.time_model.rates import RATES
from convlab.visual.charts import Scale
from convlab.visual.figure import Figure
from tools.time_check import families
from tools.time_check.launches import FAMILIES
from tools.time_check.record import CARDS, RECORDING

DOCS = Path(__file__).parents[2] / "docs"
SHORT_US = 10  # below this, the launch itself is much of the time
APART = 1.25  # two rivals differ, if one takes this many times as long


class Row(NamedTuple):
    """One launch on one card."""

    family: str
    job: str
    name: str
    card: str
    is_cpp: bool
    ratio: float  # estimated over measured
    measured_us: float
    instructions: float | None  # the model's count over the hardware's


class Score(NamedTuple):
    launches: int
    median_error: float
    within_range: float  # the share that lie in the range that an estimate shows
    within_one_and_a_half: float
    pairs: int  # of rivals that differ
    ranked: float  # the share of those whose faster one is named


def rows(family: str, jobs: Iterable[str] = ()) -> Iterator[Row]:
    """Those of a family, or of some of its jobs."""
    recorded = json.loads(RECORDING.read_text()).get(family, {})
    for name, launch in families.launches(family).items():
        if name in recorded and (not jobs or launch.job in jobs):
            grid, real = Grid(launch.grid, launch.block), recorded[name]
            analysis = Analysis(launch.kernel, grid, launch.shared_bytes, launch.arguments())
            for card in (each for each in CARDS if each in real):
                e = analysis.on(RATES[card])
                counted = e.instructions / real["instructions"] if "instructions" in real else None
                labels = family, launch.job, name, card, launch.is_cpp
                yield Row(*labels, e.us / real[card], real[card], counted)


def _within(ratios: Any, factor: float) -> float:
    return float(np.mean(abs(np.log(ratios)) <= np.log(factor)))


def score(some: list[Row]) -> Score:
    ratios, named = np.array([row.ratio for row in some]), []
    for fast, slow in itertools.permutations(some, 2):
        is_rival = (fast.family, fast.job, fast.card) == (slow.family, slow.job, slow.card)
        if is_rival and slow.measured_us >= APART * fast.measured_us:
            named.append(fast.ratio * fast.measured_us < slow.ratio * slow.measured_us)
    errors = float(np.median(abs(ratios - 1))), _within(ratios, SPREAD), _within(ratios, 1.5)
    return Score(len(some), *errors, len(named), float(np.mean(named)) if named else 0.0)


def _table(heading: str, lines: Iterable[Iterable[str]]) -> str:
    rule = ["---"] * len(heading.split("|"))
    return "\n".join(f"| {' | '.join(line)} |" for line in ([heading], rule, *lines))


def tables(found: list[Row]) -> dict[str, str]:
    aside = [row for row in found if row.family in families.SET_ASIDE]
    studied = [row for row in found if row.family not in families.SET_ASIDE]
    groups = {
        "**set aside**": [row for row in aside if row.measured_us >= SHORT_US],
        f"set aside, under {SHORT_US} µs": [row for row in aside if row.measured_us < SHORT_US],
        "studied": [row for row in studied if row.measured_us >= SHORT_US],
        f"studied, under {SHORT_US} µs": [row for row in studied if row.measured_us < SHORT_US],
    }
    heading = "families | card | launches | median error | in range | within 1.5× | ranked right"
    errors = []
    for (label, group), card in itertools.product(groups.items(), CARDS):
        if some := [row for row in group if row.card == card]:
            s = score(some)
            shares = [f"{n:.0%}" for n in (s.median_error, s.within_range, s.within_one_and_a_half)]
            ranked = f"{s.ranked:.0%} of {s.pairs}" if s.pairs else ""
            errors.append([label, card, str(s.launches), *shares, ranked])
    counts = []
    for label, is_cpp in (("Numba", False), ("C++", True)):
        some = [r for r in found if r.instructions and r.is_cpp == is_cpp and r.card == CARDS[0]]
        ratios = np.array([row.instructions for row in some], float)
        shares = f"{np.median(abs(ratios - 1)):.0%}", f"{_within(ratios, 1.25):.0%}"
        counts.append([label, str(len(some)), *shares])
    worst = {}
    for row in sorted(aside, key=lambda row: -abs(np.log(row.ratio))):
        measured = f"{duration(row.measured_us)} on the {row.card}"
        worst.setdefault(row.family, [row.family, f"`{row.name}`", measured, f"{row.ratio:.2f}"])
    return {
        "errors": _table(heading, errors),
        "instructions": _table("language | launches | median error | within 1.25×", counts),
        "worst": _table("family | launch | measured | estimate ÷ that", [*worst.values()][:6]),
    }


def plot(found: list[Row]) -> Figure:
    fig = Figure("Estimated against measured, on the H100")
    top, side, left = fig.bottom + 20, 420, 150
    x, y = Scale(2, 1e5, left, left + side, True), Scale(2, 1e5, top + side, top, True)
    for us, label in {10: "10 µs", 100: "100 µs", 1e3: "1 ms", 1e4: "10 ms", 1e5: "100 ms"}.items():
        fig.line([(x(us), top), (x(us), top + side)], "cell")
        fig.line([(left, y(us)), (left + side, y(us))], "cell")
        fig.note(x(us), top + side + 14, label, anchor="middle")
        fig.note(left - 6, y(us), label, anchor="end")
    fig.heading(left + side / 2, top + side + 34, "measured", "middle")
    fig.heading(left - 56, top + side / 2, "estimated", "end")
    for colour, is_aside in (("blue", False), ("orange", True)):
        for row in found:
            if row.card == "H100" and (row.family in families.SET_ASIDE) == is_aside:
                fig.dot((x(row.measured_us), y(row.measured_us * row.ratio)), colour, 3, 6)
    fig.line([(x(3), y(2)), (x(1e5), y(1e5 / 1.5))], "muted")
    fig.line([(x(2), y(3)), (x(1e5 / 1.5), y(1e5))], "muted")
    fig.legend({"set aside": "orange", "studied": "blue"})
    fig.say("Each dot is a launch. Between the two lines, the estimate is within a factor of 1.5.")
    return fig


def write_docs(found: list[Row]) -> None:
    page = DOCS / "estimate.md"
    text = page.read_text(encoding="utf-8")
    for name, table in tables(found).items():
        marked = rf"(?s)(<!-- accuracy: {name} -->\n).*?(<!-- /accuracy -->)"
        text = re.sub(marked, rf"\1\n{table}\n\n\2", text)
        print(table, end="\n\n")
    page.write_text(text, encoding="utf-8")
    (DOCS / "images/estimates.svg").write_text(plot(found).svg(), encoding="utf-8")


if __name__ == "__main__":
    if not sys.argv[1:]:
        write_docs([row for family in FAMILIES for row in rows(family)])
    for row in itertools.chain.from_iterable(map(rows, sys.argv[1:])):
        print(f"{row.ratio:5.2f} of {duration(row.measured_us):>10} on the {row.card}  {row.name}")
