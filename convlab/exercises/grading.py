"""The verdicts on one student's file or notebook, marked as it ran for its author."""

from __future__ import annotations

import ast
import contextlib
import re
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from convlab import runtime
from convlab.exercises import catalogue, checker, cpp, source
from convlab.exercises.exercise import Exercise
from convlab.exercises.verdict import Verdict
from convlab.exercises.watchdog import Stopped, Watchdog
from convlab.files import read_python, without_utf16
from convlab.simulator.cpp.source import cell_arguments

MAX_LOAD_SECONDS = 60.0  # for the code round an answer, whose imports can be slow
# These magics run the code after them as usual, so the code stays and the magic goes.
_WRAPPING_MAGICS = re.compile(r"\A\s*%%(time|capture|prun)\b.*|(?<!\S)%time +", re.MULTILINE)


def grade(path: Path, names: Sequence[str] = ()) -> Iterator[Verdict]:
    """A verdict for each of `names`, or else for each exercise that the file answers."""
    cells = _cells_in(path)
    text = "".join(cells)
    defines = r"(?m)(\bdef\s+|^\s*from .* import (.*\W)?|^(?=.*RawKernel\()){}\b"
    names = names or [n for n in catalogue.names() if re.search(defines.format(n), text)]
    if not names:
        raise ValueError(f"{path} has no function that is named after an exercise")
    for exercise in [catalogue.get(name) for name in names]:
        yield verdict_on(path, exercise, cells)


def verdict_on(
    path: Path, exercise: Exercise, cells: list[str] | None = None, timed: bool = True
) -> Verdict:
    """`cells` saves reading the file again, and `timed` is that of `checker.check`."""
    cells = _cells_in(path) if cells is None else cells
    programs = _programs(cells, exercise.name) if path.suffix.lower() == ".ipynb" else cells
    with _importing_from(path.resolve().parent):
        verdicts = [_verdict(exercise, program, path, timed) for program in programs]
    return max(verdicts, key=lambda verdict: (verdict.passed, bool(verdict.budgets)))


def _cells_in(path: Path) -> list[str]:
    """A notebook's code cells as plain Python. A .py or .cu file is a single cell."""
    data = without_utf16(path.read_bytes())
    try:
        if path.suffix.lower() == ".cu":
            code = data.decode("utf-8-sig", errors="replace").replace("\r\n", "\n")
            return [cpp.as_python(code, [f"-I{path.resolve().parent}"])]
        if path.suffix.lower() != ".ipynb":
            return [read_python(path)]
        import nbformat  # it takes too long to import for every file

        cells = nbformat.reads(data.decode("utf-8-sig"), as_version=4).cells
        for number, cell in enumerate(cells, 1):
            if missing := {"cell_type", "source"} - cell.keys():
                raise ValueError(f"cell {number} has no {min(missing)}")
        return [_as_python(cell.source) for cell in cells if cell.cell_type == "code"]
    except Exception as error:  # nbformat has a different error for each way of being wrong
        raise ValueError(f"{path} is not a Python file or a notebook: {error}") from None


def _as_python(cell: str) -> str:
    from IPython.core.inputtransformer2 import TransformerManager

    code = TransformerManager().transform_cell(_WRAPPING_MAGICS.sub("", cell))
    try:
        if magic := re.match(r"\s*%%cuda\b(.*)", cell):
            code = cpp.as_python(cell[magic.end() :], cell_arguments(magic[1])[1])
        ast.parse(code)
    except (SyntaxError, ValueError):  # one broken cell must not cost the other answers
        return "".join(f"# {line}\n" for line in code.splitlines())
    return code


def _programs(cells: list[str], name: str) -> list[str]:
    """The answer and what it uses: as they stood after the answer's cell, and after the last cell.

    A later cell may take a constant's name for something else, or may be the one that mends it.
    """
    ends, line = [0], 0
    for cell in cells:
        line += cell.count("\n")
        if re.search(rf"""(?m)^[^#\n]*(\bdef\s+{name}\b|\bcheck\(["']{name}["'])""", cell):
            ends.append(line)
    text = "".join(cells)
    return list(dict.fromkeys(source.extract(text, name, end) for end in (ends[-1], line)))


@contextlib.contextmanager
def _importing_from(folder: Path) -> Iterator[None]:
    """Let the code import its neighbours. Afterwards forget them, as the next student's differ."""
    before = set(sys.modules)
    sys.path.insert(0, str(folder))
    try:
        yield
    finally:
        sys.path.remove(str(folder))
        for name in sys.modules.keys() - before:
            top = folder / name.partition(".")[0]
            file = Path(getattr(sys.modules[name], "__file__", None) or "")
            if file == top.with_suffix(".py") or top in file.parents:
                del sys.modules[name]


def _verdict(exercise: Exercise, program: str, path: Path, timed: bool) -> Verdict:
    name, watchdog = exercise.name, Watchdog(max(MAX_LOAD_SECONDS, exercise.seconds))
    try:
        with runtime.simulated(), watchdog:
            function = source.run(program, f"<answer to {name}>", str(path.resolve())).get(name)
    except (Exception, SystemExit, Stopped) as error:
        reason, lines = watchdog.explain(error)
        return Verdict(name, "failed", reason, lines=lines)
    if not callable(function):
        reason = f"No function called {name} was found, in code that Python can read."
        return Verdict(name, "not started", reason)
    return checker.check(exercise, function, timed)
