"""The batch record, which lists what batches have written under one folder. It also holds their locks.

The record is a file of JSON lines, to which lines are only ever appended. docs/batch.md gives the format.

Each lock belongs to one opening of the file. So it keeps out other threads, as well as other processes and machines,
and it is released if its holder dies.
"""

import hashlib
import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, Self

from gpuconv.errors import OutputError
from gpuconv.filetypes.manifest import Manifest
from gpuconv.model.patterns import Pattern
from gpuconv.system.atomic import make_folders, writing
from gpuconv.system.locks import lock_byte, unlock_range

NAME = ".gpuconv-batch.jsonl"
VERSION = 1

# The byte at this position is locked while a line is appended. The outputs' locks are on the bytes after it. All are
# far beyond the end of the file, because some file systems do not let anyone read a locked range.
_APPEND_LOCK = 2**62
_INDEX_LOCK = _APPEND_LOCK - 1
_CHUNK_BYTES = 2**22
# The keys of an entry, of a list of flags, and of the digest of an index file.
_KINDS_OF_LINE = ({"output", "state"}, {"options", "flags"}, {"index"})


class Entry(NamedTuple):
    """A line of the record about one output. The field names are the stored keys. An output's last entry counts."""

    output: str  # The output's key.
    state: str  # It is "started", "done" or "gone".
    input: str = ""  # The input's absolute path.
    relative: str = ""  # The input's path from the record's folder.
    source: tuple[int, ...] = ()  # The size and the modification time of each file that the output was made from.
    options: str = ""  # The options digest, which `settings.py` explains.
    settings: str = ""  # The settings digest.
    pattern: Pattern | None = None  # The names of the images, or None for a single file.
    marks: tuple[str, ...] = ()  # In a "started" entry, the `file_mark` of the new file, once that file is complete.
    bytes: int = 0  # The size of the file, or of all the images together.
    head: str = ""  # The `file_head` of the file or the manifest.
    time: int = 0  # The modification time of the file or the manifest.
    damaged: bool = False  # Whether --keep-going accepted damage in a file that the output was made from.
    frames: str = ""  # For a single file, the text of its `FrameList`. Release 0.1.0 did not record this.
    # In a "started" entry that replaces something, the entry that counts again if the conversion fails.
    earlier: "Entry | None" = None

    @classmethod
    def from_json(cls, members: Mapping[str, Any]) -> Self:
        """Return the entry for a parsed line. Unknown keys are ignored."""
        fields = {name: value for name, value in members.items() if name in cls._fields}
        fields.update({name: tuple(members.get(name, ())) for name in ("source", "marks")})
        fields["pattern"] = (pattern := members.get("pattern")) and Pattern(*pattern)
        fields["earlier"] = (earlier := members.get("earlier")) and cls.from_json(earlier)
        return cls(**fields)

    def to_json(self) -> dict[str, Any]:
        """Return the members of the entry's line. Empty fields are left out."""
        pattern = self.pattern and [self.pattern.prefix, self.pattern.digits, self.pattern.suffix]
        members = self._asdict() | {"pattern": pattern, "earlier": self.earlier and self.earlier.to_json()}
        return {name: value for name, value in members.items() if value}

    def manifest(self, root: str) -> Manifest:
        """Return the manifest of an output that is a run of images."""
        assert self.pattern
        return Manifest(Path(root + self.output).parent, self.pattern.prefix)


def parse_entry(line: bytes) -> Entry:
    """Return the entry for one of `RecordIndex.lines`."""
    return Entry.from_json(json.loads(line))


class BatchRecord:
    """One opening of the record. Only one thread may use it."""

    def __init__(self, root: str, flags: int = os.O_RDWR) -> None:
        self.path = os.path.join(root, NAME)
        self._file = os.open(self.path, flags, 0o666)

    def close(self) -> None:
        """Release all locks, and close the file."""
        # Closing alone may not release them, because a child process has the file open between its fork and its exec.
        unlock_range(self._file, 0, 0)
        os.close(self._file)

    def claim(self, output: str) -> bool:
        """Lock an output against other batches, until `close`. Return False if another batch holds that lock."""
        offset = int.from_bytes(hashlib.blake2b(os.fsencode(output), digest_size=7).digest())
        return lock_byte(self._file, self.path, _APPEND_LOCK + 1 + offset, wait=False)

    def wait_for_index(self) -> None:
        """Wait until no other batch is writing an index, and keep them from doing so until `close`."""
        lock_byte(self._file, self.path, _INDEX_LOCK)

    def append(self, members: Mapping[str, Any]) -> None:
        """Add a line with these members."""
        line = json.dumps({"version": VERSION, **members}).encode() + b"\n"
        with self._append_lock(shared=False), writing(self.path):
            end = os.fstat(self._file).st_size
            if end and os.pread(self._file, 1, end - 1) != b"\n":  # A writer was killed in the middle of its line.
                line = b"\n" + line
            while line:
                count = os.pwrite(self._file, line, end)
                line, end = line[count:], end + count

    def lines(self, start: int) -> Iterator[tuple[bytes, int]]:
        """Yield each complete line from the position `start` on, with the position at which the next line starts."""
        for chunk, position in self._chunks(start):
            for line in chunk.split(b"\n"):
                position += len(line) + 1
                yield line, position

    def _chunks(self, start: int) -> Iterator[tuple[bytes, int]]:
        """Yield runs of complete lines from `start` on, without their last newline, and their positions."""
        rest = b""
        with self._append_lock(shared=True):
            end = os.fstat(self._file).st_size
        while (at := start + len(rest)) < end and (chunk := os.pread(self._file, min(_CHUNK_BYTES, end - at), at)):
            complete, newline, rest = (rest + chunk).rpartition(b"\n")
            if newline:
                yield complete, start
                start += len(complete) + 1

    def parse(self, line: bytes) -> dict[str, Any]:
        """Return a line's members. Return none if it is truncated, or is of no known kind."""
        try:
            members = json.loads(line)
        except ValueError:
            return {}
        if not isinstance(members, dict) or members.get("version") != VERSION:
            raise OutputError(
                f"{self.path} is not in format {VERSION}, so a later version of gpuconv may have written it. "
                "Upgrade gpuconv, or choose another output."
            )
        return members if any(keys <= members.keys() for keys in _KINDS_OF_LINE) else {}

    def latest(self, output: str, entry: Entry | None, start: int) -> Entry | None:
        """Return an output's last entry, or None if it has none or is "gone".

        Only the lines from the position `start` on are read. `entry` is the output's last entry before that position.
        """
        quoted = json.dumps(output).encode()
        for chunk, _ in self._chunks(start):
            for line in chunk.split(b"\n") if quoted in chunk else ():
                if quoted in line and (members := self.parse(line)).get("output") == output:
                    entry = Entry.from_json(members)
        return entry if entry and entry.state != "gone" else None

    @contextmanager
    def _append_lock(self, *, shared: bool) -> Iterator[None]:
        """Keep other writers out. On a network file system, taking a lock also discards the cached copy of the file."""
        lock_byte(self._file, self.path, _APPEND_LOCK, shared=shared)
        try:
            yield
        finally:
            unlock_range(self._file, _APPEND_LOCK, 1)


class RecordIndex:
    """The main process's copy of the record, with the last entry of each output.

    An entry is kept as text until it is needed, because the text takes only a third of the memory.
    """

    def __init__(self, root: str) -> None:
        self.lines: dict[str, bytes] = {}  # The last line for each output that is not "gone".
        self.flags: dict[str, dict[str, Any]] = {}  # The flags that each options digest stands for.
        self.index_digests: set[str] = set()  # The SHA-256 of each file that --index has written.
        self.length = 0  # The number of bytes of the record that have been read.
        self._root = root
        self._record: BatchRecord | None = None
        if os.path.exists(path := os.path.join(root, NAME)):
            with writing(path):
                self._record = BatchRecord(root, os.O_RDONLY)

    def refresh(self) -> None:
        """Read the lines that have been appended since the last call."""
        if not self._record:
            return
        for line, self.length in self._record.lines(self.length):  # noqa: B020
            members = self._record.parse(line)
            if "flags" in members:
                self.flags[members["options"]] = members["flags"]
            elif "index" in members:
                self.index_digests.add(members["index"])
            elif members.get("state") == "gone":
                self.lines.pop(members["output"], None)
            elif members:
                self.lines[members["output"]] = line

    def entry(self, output: str) -> Entry | None:
        """Return an output's last entry, or None if it has none or is "gone"."""
        return parse_entry(self.lines[output]) if output in self.lines else None

    def started_entries(self) -> list[Entry]:
        """Return the entries of the conversions that have started and not ended."""
        entries = (parse_entry(line) for line in self.lines.values() if b'"started"' in line)
        return [entry for entry in entries if entry.state == "started"]

    def begin_writing(self, options_digest: str, flags: Mapping[str, Any]) -> None:
        """Create the record if it is missing, and store this batch's flags. Call this before the first conversion."""
        self.close()
        with writing(self._root):
            make_folders(Path(self._root))
            self._record = BatchRecord(self._root, os.O_RDWR | os.O_CREAT)
        self.refresh()
        if options_digest not in self.flags:
            self._record.append({"options": options_digest, "flags": flags})

    def close(self) -> None:
        if self._record:
            self._record.close()
            self._record = None
