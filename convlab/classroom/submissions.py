"""Who handed in which files, from a folder or from the zip that a course platform exports."""

from __future__ import annotations

import collections
import os
import re
import shutil
import unicodedata
import zipfile
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

from convlab.files import without_utf16

MAX_CLASS_MB, MAX_STUDENT_MB = 2000, 50  # once unpacked
MAX_FILES_IN_ZIP = 20_000
ANSWER_SUFFIXES = ".py", ".cu", ".ipynb"
_CLUTTER = {"__MACOSX", "__pycache__", "Thumbs.db", "desktop.ini"}

# How each platform names a student's file or folder.
_MOODLE = re.compile(r"(?P<name>.+)_(?P<id>\d+)_assignsubmission_[a-z]+_?(?P<file>.*)")
_BLACKBOARD = re.compile(r".+?_(?P<name>(?P<id>[^_]+))_attempt_\d{4}(-\d\d){5}_?(?P<file>.*)")
_CANVAS = re.compile(r"(?P<name>[^_]+)(_LATE|_late)?_(?P<id>\d{3,})_\d{3,}_(?P<file>.+)")


@dataclass(frozen=True)
class Submission:
    student: str
    folder: Path  # a copy of the student's files
    problem: str = ""  # why they could not be read

    def files_naming(self, exercise: str) -> list[Path]:
        """The files that may hold the answer."""
        paths = (path for path in _files(self.folder) if path.suffix.lower() in ANSWER_SUFFIXES)
        return [path for path in paths if exercise.encode() in path.read_bytes()]


def collect(source: Path, scratch: Path, ignore: Collection[Path] = ()) -> list[Submission]:
    """Copy each student's files into `scratch`. `ignore` holds the teacher's own paths."""
    is_zip = source.is_file()
    if is_zip:
        source = _unzip(source, scratch / "class", MAX_CLASS_MB)
    entries = [path for path in _entries(source) if path.resolve() not in ignore]
    if is_zip and len(entries) == 1 and entries[0].is_dir():
        # A folder that was zipped whole holds the class, and is not one student.
        if len(inner := _entries(entries[0])) > 1 and not _MOODLE.fullmatch(entries[0].name):
            entries = inner
    if not entries:
        raise ValueError("nothing was handed in: there is no file or folder to mark")
    submissions = []
    for number, (student, files) in enumerate(_by_student(entries).items()):
        folder, problem = scratch / str(number), ""
        try:
            _copy(files, folder)
        except (ValueError, OSError) as error:
            problem = f"Your files could not be read: {getattr(error, 'strerror', None) or error}."
        submissions.append(Submission(student, folder, problem))
    return sorted(submissions, key=lambda each: (each.student.casefold(), each.student))


def _entries(folder: Path) -> list[Path]:
    paths = sorted(folder.iterdir())
    return [path for path in paths if not path.name.startswith(".") and path.name not in _CLUTTER]


def _files(path: Path) -> Iterator[Path]:
    if path.is_file():
        yield path
    elif path.is_dir():
        for entry in _entries(path):
            if entry.is_file() or not entry.is_symlink():  # a link to a folder may lead in a circle
                yield from _files(entry)


def _by_student(entries: list[Path]) -> dict[str, list[tuple[Path, str]]]:
    """Each student's files and folders, with the names that the student gave them."""
    patterns = [_MOODLE, _BLACKBOARD]
    # Canvas's pattern also fits hw_2025_1042_ada.py, but then everyone would have one name.
    if len({found["name"] for path in entries if (found := _CANVAS.fullmatch(path.name))}) > 1:
        patterns.append(_CANVAS)
    owned = collections.defaultdict(list)
    for path in entries:
        if found := next(filter(None, (each.fullmatch(path.name) for each in patterns)), None):
            name, number, file = found["name"], found["id"], found["file"]
        else:
            name, number, file = path.name if path.is_dir() else path.stem, "", path.name
        # A Mac stores é as two characters, and Linux allows names that are not text at all.
        name = unicodedata.normalize("NFC", os.fsencode(name).decode(errors="backslashreplace"))
        owned[name, number].append((path, file or path.name))
    namesakes = collections.Counter(name for name, _ in owned)
    return {
        f"{name} ({number})" if number and namesakes[name] > 1 else name: files
        for (name, number), files in owned.items()
    }


def _copy(entries: list[tuple[Path, str]], folder: Path) -> None:
    folder.mkdir()
    room = MAX_STUDENT_MB * 1e6
    for entry, name in entries:
        if (folder / name).exists():  # a second attempt has the same names as the first
            name = entry.name
        for path in _files(entry):
            if (room := room - path.stat().st_size) < 0:
                raise ValueError(f"they take more than {MAX_STUDENT_MB} MB")
            copy = folder / (path.relative_to(entry) if entry.is_dir() else name)
            copy.parent.mkdir(parents=True, exist_ok=True)
            if path.suffix.lower() == ".zip":
                _unzip(path, copy, MAX_STUDENT_MB)
                room -= sum(file.stat().st_size for file in _files(copy))
            else:
                shutil.copyfile(path, copy)
    for path in _files(folder):
        if path.suffix.lower() in ANSWER_SUFFIXES:
            path.write_bytes(without_utf16(path.read_bytes()))


def _unzip(path: Path, folder: Path, max_mb: int) -> Path:
    try:
        with _open_zip(path) as archive:
            members = archive.infolist()
            # zipfile stops at the size that a member declares, so this sum can be trusted.
            if sum(member.file_size for member in members) > max_mb * 1e6:
                raise ValueError(f"it unpacks to more than {max_mb:,} MB")
            if len(members) > MAX_FILES_IN_ZIP:
                raise ValueError(f"it has more than {MAX_FILES_IN_ZIP:,} files")
            for member in members:
                member.filename = member.filename.replace("\\", "/")  # as PowerShell writes them
                inside = PureWindowsPath(member.filename)
                if inside.anchor or ".." in inside.parts:
                    raise ValueError(f"its file {member.filename!r} lies outside its folder")
            folder.mkdir()
            archive.extractall(folder, members)
    except Exception as error:  # each compression method has its own error for damaged data
        raise ValueError(f"{path.name} cannot be unpacked: {error}") from None
    return folder


def _open_zip(path: Path) -> zipfile.ZipFile:
    """A Mac writes names in UTF-8 without saying so, where Windows uses the format's default."""
    try:
        return zipfile.ZipFile(path, metadata_encoding="utf-8")
    except UnicodeDecodeError:
        return zipfile.ZipFile(path)
