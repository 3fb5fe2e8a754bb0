"""Reading text as editors save it, and writing a file whole or not at all."""

import codecs
import contextlib
import importlib.util
import os
import shutil
import signal
import threading
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO


def without_utf16(data: bytes) -> bytes:
    """PowerShell's `>` and Notepad's "Unicode" write UTF-16, which no compiler here reads."""
    is_utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return data.decode("utf-16", errors="replace").encode() if is_utf16 else data


def read_python(path: str | os.PathLike[str]) -> str:
    """A Python file's text, in the encoding that it declares, or in UTF-16."""
    return importlib.util.decode_source(without_utf16(Path(path).read_bytes()))


def check_output(path: Path, source: Path) -> None:
    """Refuse, before any long work, an output that has no folder or would replace `source`."""
    if path.is_dir() or not path.parent.is_dir():
        raise ValueError(f"{path} must name a file, in a folder that exists")
    if path.exists() and path.samefile(source):
        raise ValueError(f"{path} is an input, so it cannot be the output")


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A new file to write, which takes the name `path` only once it is complete."""
    partial = path.with_name(f".convlab-{uuid.uuid4().hex}.partial")
    with cleaning_up_if_stopped():
        try:
            with partial.open("xb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            if path.exists():
                shutil.copymode(path, partial)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)


@contextlib.contextmanager
def cleaning_up_if_stopped() -> Iterator[None]:
    """Let `finally` blocks run when `kill` or a closed terminal ends the process.

    Keep it away from kernels. Python handles a signal between two of its own instructions,
    so a process that is inside a long kernel would not stop.
    """

    def stop(number: int, frame: object) -> None:
        raise SystemExit(128 + number)

    is_main = threading.current_thread() is threading.main_thread()  # only it may set a handler
    known = [number for number in signal.Signals if number.name in ("SIGTERM", "SIGHUP")]
    fatal = [number for number in known if is_main and signal.getsignal(number) == signal.SIG_DFL]
    for number in fatal:
        signal.signal(number, stop)
    try:
        yield
    finally:
        for number in fatal:
            signal.signal(number, signal.SIG_DFL)
