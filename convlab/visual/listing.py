"""Source code to read: an excerpt of a file, and Numba beside CUDA C++."""

import html
import inspect
import itertools
import json
import re
import textwrap
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from convlab.visual.figure import MARGIN, Box, Figure
from convlab.visual.widget import Widget, widget

_PACKAGE = Path(__file__).parents[1]
_RELEASED = _PACKAGE / "data" / "excerpts_0.1.0.json"
_RENAMED = {
    "direct.py": "direct_coalesced.py",
    "depthwise.py": "depthwise_tiled.py",
    "cuda_fp16.cu": "mma_gemm.cu",
}
# Our own few rules, so that the saved HTML does not change with a highlighter's version.
_CODE = (
    r"(?P<number>\b\d[\w.]*)|(?P<keyword>#\w+|\b(?:__\w+|asm|auto|"
    r"bool|const|constexpr|def|else|extern|float\d?|for|half|if|int|long|return|short|static|"
    r"struct|template|unsigned|void|volatile|while)\b)|[<>&]"
)
_CPP_TOKENS = re.compile(rf"(?P<comment>//.*)|{_CODE}")
_PYTHON_TOKENS = re.compile(rf"(?P<comment>(?<!\S)#.*)|{_CODE}")  # where // divides
_STYLES = {  # middle tones, which read on light pages and dark
    "comment": "color:#777f89;font-style:italic",
    "number": "color:#1b8a5c",
    "keyword": "color:#2b7cd0;font-weight:bold",
}


def _coloured(token: re.Match[str]) -> str:
    text = html.escape(token[0], quote=False)
    return f'<span style="{_STYLES[token.lastgroup]}">{text}</span>' if token.lastgroup else text


class Excerpt(str):
    """Source text that a notebook shows highlighted."""

    name = ""

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        style = "font-family:monospace;font-size:12px;line-height:1.4;white-space:pre;overflow:auto"
        tokens = _PYTHON_TOKENS if self.name.endswith(".py") else _CPP_TOKENS
        name, code = html.escape(self.name), tokens.sub(_coloured, self)
        return f'<p>From <code>{name}</code>:</p><pre style="{style}">{code}</pre>'


def _find(lines: list[str], text: str, where: str) -> list[int]:
    if found := [i for i, line in enumerate(lines) if text in line]:
        return found
    raise ValueError(f"no line of {where} has {text!r} in it")


def _python_block(lines: list[str]) -> list[str]:
    """The first line, and those indented under it."""
    deeper = " " * (len(lines[0]) - len(lines[0].lstrip()) + 1)
    body = itertools.takewhile(lambda line: line.startswith(deeper) or not line.strip(), lines[1:])
    return "\n".join([lines[0], *body]).rstrip().splitlines()


def excerpt(file: str | Path, first: str = "", last: str | None = None) -> Excerpt:
    """A file's lines, from the first that has `first` in it to the next that has `last`.

    Without `last` it ends with the block that it opens: by its braces, or in Python by its indent.
    A bare name is one of convlab's kernels.
    """
    name = Path(file).name
    try:
        text = Excerpt(_cut(_our_files().get(str(file), Path(file)), first, last))
    except (ValueError, FileNotFoundError):
        # Readers' saved lessons ask for these, whatever has become of the kernels since.
        released = json.loads(_RELEASED.read_text(encoding="utf-8"))
        old = next((e["text"] for e in released if e["call"] == [file, first, last]), None)
        if old is None:
            raise
        comment = "#" if name.endswith(".py") else "//"
        text = Excerpt(f"{comment} As in convlab 0.1.0. This file has changed since.\n{old}")
    text.name = name
    return text


def _our_files() -> dict[str, Path]:
    """The kernels' files, by the names that they have now and had in release 0.1.0."""
    files = {path.name: path for path in (_PACKAGE / "kernels").rglob("*.*")}
    return files | {old: files[new] for old, new in _RENAMED.items()}


def _cut(path: Path, first: str, last: str | None) -> str:
    lines, name = path.read_text(encoding="utf-8").splitlines(), path.name
    lines = lines[_find(lines, first, name)[0] :]
    if last is not None:
        lines = lines[: _find(lines, last, f"{name} from {first!r} on")[0] + 1]
    elif first and name.endswith(".py"):
        lines = _python_block(lines)
    elif first:
        depth = 0
        for i, line in enumerate(lines):
            depth += line.count("{") - line.count("}")
            if "}" in line and depth <= 0:
                lines = lines[: i + 1]
                break
    return textwrap.dedent("\n".join(lines))


@widget
def side_by_side(ui: Widget, numba: Any, cpp: str, links: Mapping[str, tuple[str, str]]) -> Figure:
    """A Numba kernel (or its source) beside its C++, with the lines that match lit up together.

    `links` is {remark: (text in the Numba lines, text in the C++ lines)}.
    """
    if not isinstance(numba, str):
        numba = inspect.getsource(getattr(numba, "py_func", numba))
    texts = [textwrap.dedent(text).strip("\n").splitlines() for text in (numba, cpp)]
    chosen = ui.slider("link", range(1, len(links) + 1))
    fig = Figure("The same kernel twice. Point at a marked line")
    letters = [max(map(len, lines)) + 4 for lines in texts]
    beside = sum(letters) <= 120  # wider than that, they stand one above the other
    size = min(12, 688 / 0.61 / (sum(letters) + 2 if beside else max(letters)))
    rows, x, y = [], float(MARGIN), 64.0
    for name, lines, count in zip(("Numba", "CUDA C++"), texts, letters, strict=True):
        width = 676 * count / sum(letters) if beside else 688
        fig.heading(x, y - 14, name)
        fig.boxes([Box(x, y - 3, width, 17 * len(lines) + 6)], "cell")
        rows.append([Box(x, y + 17 * i, width, 17) for i in range(len(lines))])
        for box, line in zip(rows[-1], lines, strict=True):
            colour = "muted" if line.lstrip().startswith(("# ", "//")) else "ink"
            fig.text(x + 18, box.centre[1], line, colour, size=size, font="mono")
        x, y = (x + width + 12, y) if beside else (x, fig.bottom + 34)
    below = fig.bottom + 20
    for n, (remark, keys) in enumerate(links.items(), 1):
        sides = zip(rows, texts, keys, ("the Numba", "the C++"), strict=True)
        linked = [boxes[i] for boxes, lines, key, name in sides for i in _find(lines, key, name)]
        for box in linked:
            fig.label(box._replace(width=16), str(n), "blue", 10)
        with fig.pointing_at(*linked, resting=n == chosen):
            fig.light("blue", *linked)
            fig.paragraph(below, f"{n}. {remark}")
    return fig
