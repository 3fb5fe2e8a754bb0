"""The students' notebook, made from the teacher's file without its solutions and hidden cases."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from pathlib import Path

import nbformat
from nbformat import v4

from convlab.exercises import Exercise, catalogue, source
from convlab.files import read_python
from convlab.simulator.cpp.source import bare

SECRET_FIELDS = "solution", "hidden", "seed"
_WITH_SECRETS = "Exercise", "Tier", "dict"
INTRODUCTION = """Run the next cell first: it sets up the exercises. Then write each answer in its \
own cell, and run that cell to check it. Keep the functions' names, and hand in this notebook."""


def notebook(path: Path) -> tuple[nbformat.NotebookNode, list[str]]:
    """The handout, and the exercises whose check it lacks, as that would give a secret away."""
    exercises = [catalogue.get(name) for name in catalogue.load(path)]
    text = read_python(path)
    variables = {
        value.name: variable
        for variable, value in source.run(text, str(path)).items()
        if isinstance(value, Exercise)
    }
    checked = [e for e in exercises if _is_safe(text, variables[e.name], exercises)]
    cells = [v4.new_markdown_cell(f"# {path.stem}\n\n{INTRODUCTION}")]
    cells.append(_setup_cell(_public(text, [variables[each.name] for each in checked])))
    for exercise in exercises:
        cell = exercise.cell if exercise in checked else _without_check(exercise)
        if _holds_solution([cell], exercises):
            raise ValueError(f"{path}: the stub of {exercise.name} holds a solution")
        points = f"{exercise.points:g} point{'s' * (exercise.points != 1)}"
        task = f"## `{exercise.name}` ({points})\n\n{exercise.statement}"
        cells += [v4.new_markdown_cell(task), v4.new_code_cell(cell)]
    for number, each in enumerate(cells):
        each.id = str(number)  # in place of a random one, so that one file gives one handout
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    unchecked = [exercise.name for exercise in exercises if exercise not in checked]
    return v4.new_notebook(cells=cells, metadata={"kernelspec": kernel}), unchecked


def _public(text: str, variables: Sequence[str]) -> str:
    """The statements that these variables need once the secret fields are gone. No comments."""
    tree = ast.parse(f"{text}\n__all__ = [{', '.join(variables)}]")
    for node in ast.walk(tree):
        if isinstance(node, ast.Call) and ast.unparse(node.func).endswith(_WITH_SECRETS):
            node.keywords = [each for each in node.keywords if each.arg not in SECRET_FIELDS]
    return source.extract(ast.unparse(tree), "__all__").rpartition("__all__")[0]


def _is_safe(text: str, variable: str, exercises: Sequence[Exercise]) -> bool:
    """Whether this exercise can be defined without showing any solution or hidden cases."""
    public = _public(text, [variable])
    try:
        copy = source.run(public, "<handout>")[variable]
    except Exception:  # it cannot do without what was taken out
        return False
    if copy.solutions or copy.hidden:
        return False
    nodes = list(ast.walk(ast.parse(public)))
    tuples = {ast.unparse(node)[1:-1] for node in nodes if isinstance(node, ast.Tuple | ast.List)}
    for other in exercises:
        if other.hidden and all(repr(tuple(case))[1:-1] in tuples for case in other.hidden):
            return False
    strings = [str(node.value) for node in nodes if isinstance(node, ast.Constant)]
    return not _holds_solution([public, *strings], exercises)


def _holds_solution(texts: Sequence[str], exercises: Sequence[Exercise]) -> bool:
    """Whether a solution's text is in one of these, whatever its layout and C++ comments."""
    squeezed = ["".join(form.split()) for text in texts for form in (text, bare(text))]
    bodies = (source.body_of(part) for each in exercises for part in each.secret_parts)
    return any("".join(body.split()) in text for body in bodies if body for text in squeezed)


def _setup_cell(public: str) -> nbformat.NotebookNode:
    """The definitions stay in a string, so that their names cannot meet the student's."""
    literal = repr(public) if "'''" in public else f"r'''\n{public}'''"
    code = "# This cell sets up the exercises.\nimport convlab\n"
    code += f"\nconvlab.exercises.define({literal})" if public else ""
    return v4.new_code_cell(code, metadata={"jupyter": {"source_hidden": True}})


def _without_check(exercise: Exercise) -> str:
    if source.is_cpp(exercise.stub):
        return exercise.cell.replace(f" --check {exercise.name}", "", 1)
    return source.standalone(exercise.stub, exercise.name)
