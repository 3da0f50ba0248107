"""From files, folders, glob patterns and a list to the inputs of a batch."""

import glob
import os
import re
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import NamedTuple

from gpuconv.errors import InputError, UsageError
from gpuconv.sources.file_names import DESCRIBED_EXTENSIONS, extension_of, read_name

_WILDCARD = re.compile(r"[*?[]")


class Input(NamedTuple):
    shown: str  # as it was given
    path: str  # absolute
    base: str | None  # the absolute folder that its name is counted from; None for a listed file, until `named`


@cache
def _is_media(extension: str) -> bool:
    return extension in DESCRIBED_EXTENSIONS or extension == "npy" or read_name(f"x.{extension}").raw_extension


def read_list(name: str) -> list[str]:
    """A line that names no file loses the spaces and quotes around it."""
    try:
        with open(0 if name == "-" else name, encoding="utf-8-sig", errors="surrogateescape", closefd=name != "-") as f:
            text = f.read()
    except OSError as error:
        raise InputError(f"The list {name} cannot be read: {error.strerror}. Check the name.") from None
    if "\0" in text:
        raise InputError(f"The list {name} holds zero bytes, as UTF-16 does. Save it as UTF-8, one path a line.")
    lines = (line for line in text.replace("\ufeff", "").split("\n") if line.strip())
    return [line if os.path.lexists(line) else re.sub(r"""^(["'])(.*)\1$""", r"\2", line.strip()) for line in lines]


class Search:
    """Gathers inputs in a fixed order, each once. `output` is the folder that the batch writes under."""

    def __init__(self, output: str) -> None:
        self.failures: list[tuple[str, str]] = []
        self.passed_over = 0
        self.notes: list[str] = []
        self._found: dict[str, Input] = {}
        self._output = os.path.realpath(output)
        self._cwd = os.getcwd()

    def add(self, argument: str, *, literal: bool = False) -> None:
        if os.path.isdir(argument):
            self._walk(argument, self._absolute(argument))
        elif literal or os.path.lexists(argument) or not _WILDCARD.search(argument):
            self._take(argument, None)
        else:
            self._expand(argument)

    def named(self, is_output: Callable[[str], bool]) -> list[Input]:
        """Without what earlier runs wrote, or what is missing: neither may move the common parent."""
        inputs = [one for one in self._found.values() if not is_output(one.path)]
        self.passed_over += len(self._found) - len(inputs)
        self._found.clear()
        folders = {os.path.dirname(one.path) for one in inputs if one.base is None and os.path.lexists(one.path)}
        parent = os.path.commonpath(folders) if folders else None
        for one in (one for one in inputs if one.base is None and not os.path.lexists(one.path)):
            self.failures.append((one.shown, f"{one.shown} does not exist. Check the name and the folder."))
        return [one._replace(base=one.base or parent) for one in inputs if one.base or os.path.lexists(one.path)]

    def _absolute(self, name: str) -> str:
        """After a link, `..` cannot be resolved by the text alone."""
        path = os.path.join(self._cwd, name)
        if "/.." in path:
            before, dots, after = (path + "/").rpartition("/../")
            path = os.path.join(os.path.realpath(before + dots), after) if dots else path
        return os.path.normpath(path)

    def _take(self, shown: str, base: str | None) -> None:
        path = self._absolute(shown)
        self._found.setdefault(path, Input(shown, path, base))

    def _sift(self, shown: str, base: str) -> None:
        if _is_media(extension_of(shown)):
            self._take(shown, base)
        else:
            self.passed_over += 1

    def _walk(self, folder: str, base: str) -> None:
        """Search depth first. Links are followed, unless they lead back up. Folders may be too deep for recursion."""
        inside = {(real := os.path.realpath(folder)): self._entries(folder)}  # each folder on the way, by its real path
        while inside:
            real, entries = next(reversed(inside.items()))
            if not (entry := next(entries, None)):
                del inside[real]
            elif entry.name.startswith("."):
                self.passed_over += 1
            elif os.path.isdir(entry) if entry.is_symlink() else entry.is_dir():
                below = os.path.realpath(entry) if entry.is_symlink() else os.path.join(real, entry.name)
                if below not in inside and not self._is_output_folder(below):
                    inside[below] = self._entries(entry.path)
            else:
                self._sift(entry.path, base)

    def _entries(self, folder: str) -> Iterator[os.DirEntry[str]]:
        try:
            return iter(sorted(os.scandir(folder), key=lambda entry: entry.name))
        except OSError as error:
            self.failures.append((folder, f"The folder {folder} cannot be read: {error.strerror}."))
            return iter(())

    def _is_output_folder(self, real: str) -> bool:
        if real == self._output and not self.notes:
            self.notes.append(f"{real} is the output's folder, so it is not searched for inputs.")
        return real == self._output

    def _expand(self, pattern: str) -> None:
        """A pattern that leaves the extension open selects as a folder does."""
        start = _fixed_start(pattern)
        if ".." in pattern[len(start) :].split("/"):
            raise UsageError(f"{pattern} has .. after a wildcard, so its files have no names below one folder.")
        base = self._absolute(start)
        inside = os.path.relpath(self._output, os.path.realpath(base))  # "." and ".." start no match
        output = os.path.join(base, inside, "")
        try:
            matches = sorted(glob.glob(glob.escape(start) + pattern[len(start) :], recursive=True))
        except RecursionError:
            self.failures.append((pattern, f"The folders below {pattern} are too deep for a pattern. Name the folder."))
            return
        if not matches:
            self.failures.append((pattern, f"{pattern} does not exist, and no file matches it as a pattern."))
        for match in _outermost(matches):
            if (self._absolute(match) + "/").startswith(output):
                self._is_output_folder(self._output)
            elif os.path.isdir(match):
                self._walk(match, base)
            elif pattern.endswith("*"):
                self._sift(match, base)
            else:
                self._take(match, base)


def _fixed_start(pattern: str) -> str:
    """The leading folders that have no wildcard, or exist as they are spelled."""
    start = ""
    for part in pattern.split("/")[:-1]:
        if _WILDCARD.search(part) and not os.path.isdir(start + part):
            break
        start += part + "/"
    return start


def _outermost(matches: Iterable[str]) -> Iterator[str]:
    """Without those inside a folder that matched too, which is searched anyway."""
    seen = set[str]()
    for match in matches:
        seen.add(match.rstrip("/"))
        if os.path.dirname(match.rstrip("/")) not in seen:
            yield match
