"""Finding an exercise by its name, and the three things that a reader asks of one."""

from __future__ import annotations

import collections
import copy
import dataclasses
import difflib
import functools
import importlib
import json
import os
import pkgutil
import sys
from html import escape
from typing import Any

from convlab.exercises import checker, course, source, tiers
from convlab.exercises.exercise import Exercise
from convlab.exercises.verdict import Verdict, as_html
from convlab.files import read_python

_loaded: dict[str, Exercise] = {}
_hints_given: collections.Counter[str] = collections.Counter()


class Text(str):
    """A string that a notebook shows as it is, with no quotes round it."""

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return f'<pre style="white-space:pre-wrap">{escape(self)}</pre>'


class Hints(Text):
    """Text that a notebook shows even if its call is not the last line of the cell."""

    shown = False

    def __str__(self) -> str:
        self.shown = True
        return str.__str__(self)

    def _repr_html_(self) -> str:
        return f'<div style="white-space:pre-wrap">{as_html(str(self))}</div>'

    def show_after_the_cell(self) -> None:
        ipython = sys.modules.get("IPython")
        if ipython is None or (shell := ipython.get_ipython()) is None:
            return

        def show() -> None:
            shell.events.unregister("post_execute", show)
            if not self.shown:
                ipython.display.display(self)

        shell.events.register("post_execute", show)


def _among(names: dict[str, Any]) -> dict[str, Exercise]:
    return {value.name: value for value in names.values() if isinstance(value, Exercise)}


@functools.cache
def _of_the_course() -> dict[str, Exercise]:
    found: dict[str, Exercise] = {}
    for module in pkgutil.iter_modules(course.__path__, f"{course.__name__}."):
        found |= _among(vars(importlib.import_module(module.name)))
    return found


def names() -> list[str]:
    """The course's exercises in order, then any that `load` added."""
    return [*_of_the_course(), *_loaded]


def get(name: str) -> Exercise:
    if not isinstance(name, str):
        raise TypeError(f"name must be an exercise's name, as a string, not {name!r}")
    if exercise := _of_the_course().get(name) or _loaded.get(name):
        return exercise
    near = "".join(f" Did you mean {n!r}?" for n in difflib.get_close_matches(name, names(), 1))
    raise ValueError(f"there is no exercise {name!r}; convlab.exercises.names() lists them.{near}")


def load(path: str | os.PathLike[str]) -> list[str]:
    """Run a teacher's file, add each `Exercise` that it defines, and return their names."""
    try:
        return define(read_python(path), os.path.abspath(path))
    except SyntaxError as error:
        raise ValueError(f"{path} is not Python: {error}") from None


def define(text: str, path: str = "<handout>") -> list[str]:
    """`load`, for the text of a file. A handout's first cell calls it."""
    found = _among(source.run(text, path))
    if not found:
        raise ValueError(f"{path} defines no exercise: assign each Exercise(...) to a variable")
    if taken := found.keys() & _of_the_course().keys():
        raise ValueError(f"{path}: the course already has an exercise called {min(taken)!r}")
    _loaded.update(found)
    return list(found)


def revise(name: str, **changes: Any) -> Exercise:
    """Put a changed copy in the place of an exercise that `load` added."""
    _loaded[name] = dataclasses.replace(_loaded[name], **changes)
    return _loaded[name]


def check(name: str, function: Any) -> Verdict:
    """Run your answer to an exercise on random, awkward inputs, and say what is wrong with it."""
    exercise = get(name)
    if name in _loaded and function in exercise.solutions:  # a teacher is trying their own
        exercise = copy.copy(exercise)
        vars(exercise)["answer_key"] = set()  # in place of the cached property's value
    return checker.check(exercise, function)


def hint(name: str) -> Text:
    """The exercise's hints so far: one more each time."""
    exercise = get(name)
    _hints_given[name] += 1
    faster = [f"For tier {i}: {each.hint}" for i, each in enumerate(exercise.tiers, 1) if each.hint]
    given, hints = _hints_given[name], [*exercise.hints, *faster]
    lines = [f"Hint {i} of {len(hints)}: {text}" for i, text in enumerate(hints[:given], 1)]
    if given > len(hints):
        answer = f' convlab.solution("{name}") shows an answer.' if exercise.solution else ""
        lines.append(f"There are no more hints.{answer}")
    text = Hints("\n".join(lines))
    text.show_after_the_cell()
    return text


def solution(name: str, tier: int | None = None) -> Text:
    """Python that runs alone. The last thing that it defines is the answer.

    With `tier`, it is an answer that reaches that tier of speed.
    """
    exercise = get(name)
    count = len(exercise.tiers)
    if tier is not None and tier not in range(1, count + 1):
        has = f"tiers 1 to {count}" if count else "no tiers"
        raise ValueError(f"{name!r} has {has}, so tier cannot be {tier!r}")
    answer = exercise.solution if tier is None else exercise.tiers[tier - 1].solution
    if answer is None:
        raise ValueError(f"the solution of {name!r} is withheld")
    return Text(source.standalone(answer, name))


def recorded_tiers(name: str) -> tuple[dict[str, float], str]:
    """The microseconds that each tier's solution took on a real card, and which card that was."""
    recorded = json.loads(tiers.RECORDING.read_text(encoding="utf-8")).get(get(name).name)
    if recorded is None:
        raise ValueError(f"{name!r} has no tiers that were recorded on a card")
    us = {f"tier {number}": each["us"] for number, each in enumerate(recorded.values(), 1)}
    return us, f"recorded on {next(iter(recorded.values()))['card']}"
