"""What batches have written under one folder: a file of JSON lines that only grows, and the locks on it.

docs/batch.md gives the format. The locks belong to an open file, so they part threads as well as processes and
machines, and they end with whoever held them.
"""

import hashlib
import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, Self

from gpuconv.errors import OutputError
from gpuconv.model.patterns import Pattern
from gpuconv.system.atomic import make_folders, writing
from gpuconv.system.locks import lock_byte, unlock_range

NAME = ".gpuconv-batch.jsonl"
VERSION = 1

# Locks lie far past the content, since some file systems keep readers out of a locked range.
_APPENDING = 2**62
_CHUNK_BYTES = 2**22


class Entry(NamedTuple):
    """The last word on one output."""

    output: str
    state: str  # started, done or gone
    input: str = ""
    relative: str = ""  # the input, from the record's folder
    source: tuple[int, ...] = ()  # the size and the modification time of each file that it was made from
    options: str = ""  # a digest of those that were given
    settings: str = ""  # a digest of what they came to for this input
    pattern: Pattern | None = None
    marks: tuple[str, ...] = ()  # while it is started: of the new file, once that is whole
    bytes: int = 0
    head: str = ""
    time: int = 0
    damaged: bool = False  # whether --keep-going accepted damage in what it was made from
    # While it is started, and something is being replaced: what holds again if it fails.
    earlier: "Entry | None" = None

    @classmethod
    def parse(cls, members: Mapping[str, Any]) -> Self:
        pattern = members.get("pattern")
        known = {name: value for name, value in members.items() if name in cls._fields}
        known.update({name: tuple(members.get(name, ())) for name in ("source", "marks")})
        known["pattern"] = pattern and Pattern(*pattern)
        known["earlier"] = (earlier := members.get("earlier")) and cls.parse(earlier)
        return cls(**known)

    def members(self) -> dict[str, Any]:
        pattern = self.pattern and [self.pattern.prefix, self.pattern.digits, self.pattern.suffix]
        members = self._asdict() | {"pattern": pattern, "earlier": self.earlier and self.earlier.members()}
        return {name: value for name, value in members.items() if value}


class BatchRecord:
    """One opening of it, for one thread."""

    def __init__(self, root: str, flags: int = os.O_RDWR) -> None:
        self.path = os.path.join(root, NAME)
        self._file = os.open(self.path, flags, 0o666)

    def close(self) -> None:
        unlock_range(self._file, 0, 0)  # a child that is between fork and exec still has the file open
        os.close(self._file)

    def claim(self, output: str) -> bool:
        """False if another batch is at that output. It is held until `close`."""
        place = int.from_bytes(hashlib.blake2b(os.fsencode(output), digest_size=7).digest())
        return lock_byte(self._file, self.path, _APPENDING + 1 + place, wait=False)

    def append(self, members: Mapping[str, Any]) -> None:
        line = json.dumps({"version": VERSION, **members}).encode() + b"\n"
        with self._turn(shared=False), writing(self.path):
            end = os.fstat(self._file).st_size
            if end and os.pread(self._file, 1, end - 1) != b"\n":  # a writer was stopped within its line
                line = b"\n" + line
            while line:
                count = os.pwrite(self._file, line, end)
                line, end = line[count:], end + count

    def lines(self, start: int) -> Iterator[tuple[bytes, int]]:
        """The whole ones from there on, each with where it ends."""
        rest = b""
        with self._turn(shared=True):
            end = os.fstat(self._file).st_size
        while (at := start + len(rest)) < end and (chunk := os.pread(self._file, min(_CHUNK_BYTES, end - at), at)):
            *whole, rest = (rest + chunk).split(b"\n")
            for line in whole:
                start += len(line) + 1
                yield line, start

    def parse(self, line: bytes) -> dict[str, Any]:
        """Nothing, for a line that was cut short or says nothing."""
        try:
            members = json.loads(line)
        except ValueError:
            return {}
        if not isinstance(members, dict) or members.get("version") != VERSION:
            raise OutputError(
                f"{self.path} is not in format {VERSION}, so a later gpuconv may have written it. "
                "Upgrade gpuconv, or choose another output."
            )
        return members if {"output", "state"} <= members.keys() or {"options", "flags"} <= members.keys() else {}

    def latest(self, output: str, known: Entry | None, since: int) -> Entry | None:
        """`known` is what the record said when it had the length `since`."""
        quoted = json.dumps(output).encode()
        for line, _ in self.lines(since):
            if quoted in line and (members := self.parse(line)).get("output") == output:
                known = Entry.parse(members)
        return known if known and known.state != "gone" else None

    @contextmanager
    def _turn(self, *, shared: bool) -> Iterator[None]:
        """On a network file system, taking a lock also drops what is cached of the file."""
        lock_byte(self._file, self.path, _APPENDING, shared=shared)
        try:
            yield
        finally:
            unlock_range(self._file, _APPENDING, 1)


class Index:
    """The whole record in memory. Entries stay text until they are asked for, which takes a third of the room."""

    def __init__(self, root: str) -> None:
        self.lines: dict[str, bytes] = {}
        self.flags: dict[str, dict[str, Any]] = {}  # by the digest of options
        self.length = 0
        self._root = root
        self._record: BatchRecord | None = None
        if os.path.exists(os.path.join(root, NAME)):
            with writing(os.path.join(root, NAME)):
                self._record = BatchRecord(root, os.O_RDONLY)

    def refresh(self) -> None:
        if not self._record:
            return
        for line, self.length in self._record.lines(self.length):  # noqa: B020
            members = self._record.parse(line)
            if "flags" in members:
                self.flags[members["options"]] = members["flags"]
            elif members.get("state") == "gone":
                self.lines.pop(members["output"], None)
            elif members:
                self.lines[members["output"]] = line

    def entry(self, output: str) -> Entry | None:
        return entry_in(self.lines[output]) if output in self.lines else None

    def started(self) -> list[Entry]:
        entries = (entry_in(line) for line in self.lines.values() if b'"started"' in line)
        return [entry for entry in entries if entry.state == "started"]

    def begin(self, options: str, flags: Mapping[str, Any]) -> None:
        """Before the first conversion."""
        self.close()
        with writing(self._root):
            make_folders(Path(self._root))
            self._record = BatchRecord(self._root, os.O_RDWR | os.O_CREAT)
        self.refresh()
        if options not in self.flags:
            self._record.append({"options": options, "flags": flags})

    def close(self) -> None:
        if self._record:
            self._record.close()
            self._record = None


def entry_in(line: bytes) -> Entry:
    return Entry.parse(json.loads(line))
