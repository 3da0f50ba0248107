"""Finds the inputs of a batch, from files, folders, glob patterns and a list of paths."""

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
    """One input file of a batch."""

    name: str  # The path as the user gave it. Messages use this.
    path: str  # The absolute path.
    # The absolute folder that the template's {name} is relative to. For a file that was named directly, it is None
    # until `InputSearch.finish` has found the common parent of all such files.
    base: str | None


@cache
def is_media(extension: str) -> bool:
    """Return whether a search takes files with this extension as inputs."""
    return extension in DESCRIBED_EXTENSIONS or extension == "npy" or read_name(f"x.{extension}").raw_extension


def read_list(name: str) -> list[str]:
    """Return the paths in the file of `--from-list`. The name "-" means standard input.

    Spaces and quotes around a line are removed, unless a file has exactly that name.
    """
    try:
        with open(0 if name == "-" else name, encoding="utf-8-sig", errors="surrogateescape", closefd=name != "-") as f:
            text = f.read()
    except OSError as error:
        raise InputError(f"The list {name} cannot be read: {error.strerror}. Check the name.") from None
    if "\0" in text:
        raise InputError(f"The list {name} has null bytes, so it may be UTF-16. Save it as UTF-8, one path per line.")
    lines = (line for line in text.replace("\ufeff", "").split("\n") if line.strip())
    return [line if os.path.lexists(line) else re.sub(r"""^(["'])(.*)\1$""", r"\2", line.strip()) for line in lines]


class InputSearch:
    """Collects inputs in a fixed order, without repeats. It does not search the folder that the batch writes to."""

    def __init__(self, output_folder: str) -> None:
        self.failures: list[tuple[str, str]] = []  # Each is an input's name and an error message.
        self.passed_over = 0  # The number of files and hidden folders that are not inputs.
        self.notes: list[str] = []
        self._inputs: dict[str, Input] = {}  # The keys are absolute paths.
        self._output_folder = os.path.realpath(output_folder)
        self._cwd = os.getcwd()

    def add(self, argument: str, *, literal: bool = False) -> None:
        """Add a file, the files in a folder, or the matches of a pattern. If `literal`, it is never a pattern."""
        if os.path.isdir(argument):
            self._add_folder(argument, self._absolute(argument))
        elif literal or os.path.lexists(argument) or not _WILDCARD.search(argument):
            self._add_file(argument, None)
        else:
            self._add_pattern(argument)

    @property
    def paths(self) -> Iterable[str]:
        """The absolute paths of the files that have been added, until `finish` is called."""
        return self._inputs.keys()

    def finish(self, is_earlier_output: Callable[[str], bool]) -> list[Input]:
        """Return the inputs, each with its base folder.

        Earlier outputs and missing files are removed first. Otherwise they could change the common parent of the files
        that were named directly, and with it the names of their outputs.
        """
        inputs = []
        for input in self._inputs.values():
            if is_earlier_output(input.path):
                self.passed_over += 1
            elif input.base or os.path.lexists(input.path):
                inputs.append(input)
            else:
                self.failures.append((input.name, f"{input.name} does not exist. Check the name and the folder."))
        self._inputs.clear()
        folders = {os.path.dirname(input.path) for input in inputs if not input.base}
        parent = os.path.commonpath(folders) if folders else None
        return [input if input.base else input._replace(base=parent) for input in inputs]

    def _absolute(self, name: str) -> str:
        """Return an absolute path. Links are resolved only before a `..`, because its meaning depends on them."""
        path = os.path.join(self._cwd, name)
        if "/.." in path:
            before, dots, after = (path + "/").rpartition("/../")
            path = os.path.join(os.path.realpath(before + dots), after) if dots else path
        return os.path.normpath(path)

    def _add_file(self, name: str, base: str | None) -> None:
        path = self._absolute(name)
        self._inputs.setdefault(path, Input(name, path, base))

    def _add_if_media(self, name: str, base: str) -> None:
        if is_media(extension_of(name)):
            self._add_file(name, base)
        else:
            self.passed_over += 1

    def _add_folder(self, folder: str, base: str) -> None:
        """Search a folder depth first. Follow links, except those that lead to a folder that is being searched.

        This does not use recursion, because folders can be nested deeper than Python's recursion limit.
        """
        # The keys are the real paths of the folders from `folder` down to the current one.
        open_folders = {os.path.realpath(folder): self._entries(folder)}
        while open_folders:
            real_path, entries = next(reversed(open_folders.items()))
            if not (entry := next(entries, None)):
                del open_folders[real_path]
            elif entry.name.startswith("."):
                self.passed_over += 1
            elif os.path.isdir(entry) if entry.is_symlink() else entry.is_dir():
                subfolder = os.path.realpath(entry) if entry.is_symlink() else os.path.join(real_path, entry.name)
                if subfolder in open_folders:
                    continue
                if subfolder == self._output_folder:
                    self._note_output_folder()
                else:
                    open_folders[subfolder] = self._entries(entry.path)
            else:
                self._add_if_media(entry.path, base)

    def _entries(self, folder: str) -> Iterator[os.DirEntry[str]]:
        try:
            return iter(sorted(os.scandir(folder), key=lambda entry: entry.name))
        except OSError as error:
            self.failures.append((folder, f"The folder {folder} cannot be read: {error.strerror}."))
            return iter(())

    def _note_output_folder(self) -> None:
        self.notes = [f"{self._output_folder} is the output's folder, so it is not searched for inputs."]

    def _add_pattern(self, pattern: str) -> None:
        """Add the matches of a glob pattern. If it ends in `*`, files are chosen by extension, as in a folder."""
        start = _fixed_start(pattern)
        if ".." in pattern[len(start) :].split("/"):
            raise UsageError(f"{pattern} has .. after a wildcard. Use a pattern whose matches are below one folder.")
        base = self._absolute(start)
        # If the output's folder is not below `base`, this has a "." or a "..", and so no match starts with it.
        output_prefix = os.path.join(base, os.path.relpath(self._output_folder, os.path.realpath(base)), "")
        try:
            matches = sorted(glob.glob(glob.escape(start) + pattern[len(start) :], recursive=True))
        except RecursionError:
            self.failures.append((pattern, f"The folders below {pattern} are too deep for a pattern. Name the folder."))
            return
        if not matches:
            self.failures.append((pattern, f"{pattern} does not exist, and no file matches it as a pattern."))
        for match in _outermost(matches):
            if (self._absolute(match) + "/").startswith(output_prefix):
                self._note_output_folder()
            elif os.path.isdir(match):
                self._add_folder(match, base)
            elif pattern.endswith("*"):
                self._add_if_media(match, base)
            else:
                self._add_file(match, base)


def _fixed_start(pattern: str) -> str:
    """Return the leading folders of a pattern that have no wildcard, or that exist under exactly that name."""
    start = ""
    for part in pattern.split("/")[:-1]:
        if _WILDCARD.search(part) and not os.path.isdir(start + part):
            break
        start += part + "/"
    return start


def _outermost(matches: Iterable[str]) -> Iterator[str]:
    """Leave out each match whose folder also matched, because the search of that folder will find it."""
    seen = set[str]()
    for match in matches:
        seen.add(match.rstrip("/"))
        if os.path.dirname(match.rstrip("/")) not in seen:
            yield match
