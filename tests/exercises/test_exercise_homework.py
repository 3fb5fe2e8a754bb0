"""A teacher's own exercise, taken from the docs, and `convlab check`."""

import dataclasses
import json
import re
from pathlib import Path

import nbformat
import pytest

import convlab
from convlab import cli
from convlab.exercises import catalogue
from convlab.gpu import runtime

PAGE = (Path(__file__).parents[2] / "docs" / "teachers.md").read_text(encoding="utf-8")
HOMEWORK = re.search(r"```python\n(# homework.py\n.*?)```", PAGE, re.DOTALL)[1]
ANSWER = """
from convlab import cuda

@cuda.jit
def slope(x, y):
    q, p = cuda.grid(2)
    if p < y.shape[0] and q < y.shape[1]:
        y[p, q] = x[p, q + 1] - x[p, q]
"""
DATACLASS = """
from __future__ import annotations
import dataclasses

@dataclasses.dataclass
class Tile:
    side: int = 16
"""


@pytest.fixture(autouse=True)
def homework(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(catalogue, "_loaded", {})
    Path("homework.py").write_text(HOMEWORK, encoding="utf-8")
    with runtime.simulated():
        yield


def grade(capsys, *arguments):
    code = cli.main(["check", *arguments])
    return code, [json.loads(line) for line in capsys.readouterr().out.splitlines()]


def test_an_exercise_of_ones_own_with_the_solution_withheld():
    assert convlab.exercises.load("homework.py") == ["slope"]
    assert convlab.exercises.names()[-1] == "slope"
    exercise = convlab.exercises.get("slope")
    assert convlab.check("slope", exercise.stub).status == "not started"
    assert "def slope(x, y)" in exercise.cell and "Exercise" not in exercise.cell
    assert convlab.hint("slope").startswith("Hint 1")
    with pytest.raises(ValueError, match="withheld"):
        convlab.solution("slope")


@pytest.mark.parametrize(
    "text, status, said",
    [
        (ANSWER + "print('noise')", "passed", "Right on all"),
        ("\ufeff" + ANSWER.replace("\n", "\r\n"), "passed", "Right on all"),
        (ANSWER.replace("x[p, q + 1] - x[p, q]", "x[p, q] - x[p, q + 1]"), "failed", "sign"),
        (ANSWER + "def (", "failed", "SyntaxError"),
        (ANSWER + "while True: pass", "failed", "never ends"),
        (ANSWER + "raise SystemExit(0)", "failed", "SystemExit"),
        ("\f\n" + ANSWER, "passed", "Right on all"),
        ("\f" + ANSWER.lstrip(), "passed", "Right on all"),
        ("# \x1c \u2028\n" + ANSWER, "passed", "Right on all"),
        (DATACLASS + ANSWER, "passed", "Right on all"),
        ("", "not started", "No function called slope"),
    ],
)
def test_a_file_gets_one_line_of_json_for_each_exercise(capsys, text, status, said):
    Path("answers.py").write_bytes(text.encode())
    code, (record,) = grade(capsys, "answers.py", "--exercises", "homework.py")
    assert (record["exercise"], record["status"]) == ("slope", status)
    assert said in record["reason"] and code == (status != "passed")


def test_the_json_in_the_docs_is_what_the_command_prints(capsys):
    Path("answers.py").write_text(ANSWER.replace(" and q < y.shape[1]", ""))
    _, (record,) = grade(capsys, "answers.py", "--exercises", "homework.py")
    assert all(f"| `{name}` |" in PAGE for name in record)


def test_of_a_notebook_only_the_last_answer_and_what_it_uses_is_run(capsys):
    helper = "@cuda.jit(device=True)\ndef other(i, n):\n    return n - ONE - i"
    cells = [
        "%matplotlib inline\nimport convlab\nONE = 1\nopen('ran', 'w')",
        convlab.exercises.get("mirror").cell,
        "def broken(",
        helper,
        convlab.solution("mirror").replace("W - 1 - column", "other(column, W)"),
        convlab.exercises.get("shrink").cell,
    ]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    nbformat.write(notebook, "lesson.ipynb")
    code, records = grade(capsys, "lesson.ipynb")
    assert [(r["exercise"], r["status"]) for r in records] == [
        ("mirror", "passed"),
        ("shrink", "not started"),
    ]
    assert code == 1 and not Path("ran").exists()


MIRROR = convlab.solution("mirror").replace("W - 1", "W - ONE") + "\n"
CHECK = 'convlab.check("mirror", mirror)'
IMPORT = "from convlab import cuda\n"
NO_IMPORT = "ONE = 1\n" + MIRROR.replace(IMPORT, "")


@pytest.mark.parametrize(
    "cells",
    [
        ["ONE = 1", "%%time\n" + MIRROR],
        ["%%capture noise\nONE = 1", MIRROR],
        ["%time ONE = 1", MIRROR],
        [f"try:\n    {IMPORT}except ImportError:\n    !pip --version", NO_IMPORT],
        ["from convlab import *", NO_IMPORT],
        ["import sys\nif sys.platform:\n    ONE = 1\nelse:\n    ONE = 2", MIRROR],
        ["ONE = 1", MIRROR + CHECK, "ONE = 2"],
        ["ONE = 1", MIRROR, "for ONE in range(5):\n    1 / 0"],
        ["ONE = 1", MIRROR, CHECK, "mirror = None"],
        ["ONE = 2", MIRROR, "ONE = 1", CHECK, "ONE = 3"],
        ["ONE = 2", MIRROR + CHECK, "ONE = 1  # and then its author ran the cell above again"],
        [MIRROR, "ONE = 1"],
        ["sizes = []\nsizes.append(0)\nONE = len(sizes)", MIRROR],
        ["n = 1 / 0", "ONE = sum(n for n in [1])", MIRROR],
        ["from neighbour import ONE", MIRROR],
    ],
)
def test_a_notebook_is_marked_as_it_ran_for_its_author(capsys, cells):
    Path("handed_in").mkdir()
    Path("handed_in/neighbour.py").write_text("ONE = 1")
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    nbformat.write(notebook, "handed_in/lesson.ipynb")
    code, (record,) = grade(capsys, "handed_in/lesson.ipynb")
    assert code == 0, record["reason"]


def test_each_students_file_imports_its_own_neighbour(capsys):
    for student, one in ("first", 1), ("second", 2):
        Path(student).mkdir()
        Path(student, "neighbour.py").write_text(f"ONE = {one}")
        Path(student, "answers.py").write_text("from neighbour import ONE\n" + MIRROR)
    assert [grade(capsys, f"{student}/answers.py")[0] for student in ("first", "second")] == [0, 1]


def test_a_teachers_solution_passes_for_the_teacher_and_not_for_a_student(capsys):
    with_solution = ANSWER + HOMEWORK.replace("stub=", "solution=slope, stub=")
    Path("homework.py").write_text(with_solution, encoding="utf-8")
    convlab.exercises.load("homework.py")
    assert convlab.check("slope", convlab.exercises.get("slope").solution).passed
    Path("answers.py").write_text("from homework import slope")
    code, (record,) = grade(capsys, "answers.py", "--exercises", "homework.py")
    assert code == 1 and "own solution" in record["reason"]


def test_a_file_that_imports_the_shipped_solution_fails(capsys):
    Path("answers.py").write_text("from convlab.exercises.course.lesson04 import mirror")
    code, (record,) = grade(capsys, "answers.py")
    assert code == 1 and "own solution" in record["reason"]


@pytest.mark.parametrize(
    "arguments, said",
    [
        (["missing.py"], "missing.py"),
        (["bad.ipynb"], "bad.ipynb"),
        (["untyped.ipynb"], "cell_type"),
        (["homework.py"], "no function"),
        (["homework.py", "nonsense"], "no exercise 'nonsense'"),
        (["homework.py", "--exercises", "bad.ipynb"], "bad.ipynb"),
    ],
)
def test_bad_input_gets_one_line(capsys, arguments, said):
    Path("bad.ipynb").write_text("{")
    cell = {"source": "x = 1", "metadata": {}}
    untyped = {"nbformat": 4, "nbformat_minor": 4, "metadata": {}, "cells": [cell]}
    Path("untyped.ipynb").write_text(json.dumps(untyped))
    assert cli.main(["check", *arguments]) == 1
    out, error = capsys.readouterr()
    assert out == "" and said in error and error.count("\n") == 1


@pytest.mark.parametrize(
    "change, said",
    [
        ({"name": "two words"}, "identifier"),
        ({"cases": []}, "at least one"),
        ({"cases": [(1,)]}, "a value for each"),
        ({"block": ()}, "a kernel needs"),
        ({"outputs_per_thread": 0}, "at least 1"),
        ({"needs": ["luck"]}, "among"),
        ({"budgets": [convlab.exercises.budgets.python_lines(9)]}, "for functions"),
    ],
)
def test_an_exercise_that_cannot_work_is_refused_when_it_is_defined(change, said):
    with pytest.raises(ValueError, match=said):
        dataclasses.replace(convlab.exercises.get("mirror"), **change)


def test_the_courses_names_are_taken():
    Path("homework.py").write_text(HOMEWORK.replace('"slope"', '"mirror"'), encoding="utf-8")
    with pytest.raises(ValueError, match="already has"):
        convlab.exercises.load("homework.py")


@pytest.mark.parametrize("name", ["ada.py", "ada.ipynb"])
@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_files_saved_as_utf16_are_read(name, encoding, capsys):
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(ANSWER)])
    answer = ANSWER if name.endswith(".py") else nbformat.writes(notebook)
    for path, text in ((name, answer), ("homework.py", HOMEWORK)):
        Path(path).write_text(f"\ufeff{text}", encoding=encoding, newline="\r\n")
    assert grade(capsys, name, "slope", "--exercises", "homework.py")[0] == 0
