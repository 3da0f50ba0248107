"""The file of `batch --index`, which has a row for each frame of the whole batch.

It is made at the end, from the record and the manifests alone. So it does not matter which run converted an input, or
in which order. The record keeps the digest of each index, by which a later run knows that it may replace the file.
"""

import hashlib
import os
import re
import zlib
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from itertools import chain, islice
from operator import itemgetter
from pathlib import Path

from gpuconv.batching.index_rows import CSV_HEADER, Row, csv_line, json_line, rows_of_entry, rows_of_manifest
from gpuconv.batching.record import NAME, BatchRecord, RecordIndex
from gpuconv.batching.settings import BatchSettings
from gpuconv.batching.template import Output
from gpuconv.errors import OutputError
from gpuconv.system.atomic import overwrites_input, remove_partials, resolve_links, write_atomically, writing

_LINES_PER_WRITE = 4096


class IndexFile:
    """The index of one batch. Call `check` before any input is converted, and `write` after the last."""

    def __init__(self, name: str, settings: BatchSettings, record: RecordIndex) -> None:
        self._name, self._path = name, resolve_links(Path(name).absolute())
        self._settings, self._record = settings, record

    def check(self, inputs: Iterable[str | os.PathLike[str]]) -> None:
        """Raise OutputError if the index may not be written. `inputs` are all the files that the batch reads."""
        with writing(self._name):
            if self._path.name == NAME or self._path.is_dir():
                what = "a folder" if self._path.is_dir() else "the name of a batch record"
                raise OutputError(f"{self._name} is {what}. Choose another name for the index.")
            if self._path.is_file():
                status = self._path.stat()
                for input in inputs:
                    with suppress(OSError):
                        if os.path.samestat(status, os.fstat(0) if input == "-" else os.stat(input)):
                            raise overwrites_input(self._name)
            self._refuse_foreign()

    def write(self, done: Iterable[tuple[str, Output]]) -> None:
        """Write the rows of these inputs, each of which is given with its complete output."""
        settings = self._settings
        self._record.begin_writing(settings.options_digest, settings.flags)
        with writing(self._name), closing(BatchRecord(settings.root)) as record:

            def announce(file: Path) -> None:
                self._refuse_foreign()
                if (digest := _digest(file)) not in self._record.index_digests:
                    record.append({"index": digest})

            record.wait_for_index()
            remove_partials(self._path.parent, [self._path.name])
            write_atomically(self._path, self._pieces(done), overwrite=True, announce=announce)

    def _refuse_foreign(self) -> None:
        if self._settings.options.overwrite or not self._path.is_file():
            return
        digest = _digest(self._path)
        self._record.refresh()  # This comes second, because another batch records its index before it renames it.
        if digest not in self._record.index_digests:
            raise OutputError(
                f"{self._name} exists, and it has been edited or no batch to this folder wrote it. "
                "Move it, choose another name for the index, or add --overwrite to replace it."
            )

    def _pieces(self, done: Iterable[tuple[str, Output]]) -> Iterator[bytes]:
        root = _path_between(str(self._path.parent), self._settings.root)
        inputs = sorted(((re.sub(r"^(\./+)+", "", name), output) for name, output in done), key=itemgetter(0))
        rows = (row for source, output in inputs for row in self._rows(source, output, root))
        is_csv = self._name.lower().endswith(".csv")
        lines = chain([CSV_HEADER], map(csv_line, rows)) if is_csv else map(json_line, rows)
        while piece := "".join(islice(lines, _LINES_PER_WRITE)):
            yield piece.encode()

    def _rows(self, source: str, output: Output, root: str) -> Iterator[Row]:
        """Yield the rows of one input. `root` leads from the index's folder to the batch's."""
        try:
            if output.pattern:
                folder = root + output.key[: output.key.rfind("/") + 1]
                yield from rows_of_manifest(self._settings.root + output.key, folder, source)
                return
            entry = self._record.entry(output.key)
            if entry and entry.state == "done":
                yield from rows_of_entry(entry, output, self._settings.options, root + output.key, source)
                return
        except (OSError, ValueError, LookupError, TypeError, AttributeError, zlib.error):
            pass
        raise OutputError(
            f"{self._name} is not written, because the list of frames for {root}{output.name} is lost or has been "
            "changed. If no other run is writing that output, remove it."
        )


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _path_between(start: str, folder: str) -> str:
    """Return the relative path from `start` to `folder`. It is empty, or ends in a slash.

    Symbolic links are resolved only if the path would be wrong otherwise, because `..` does not lead back through one.
    """
    path = os.path.relpath(folder, start)
    if os.path.realpath(os.path.join(start, path)) != os.path.realpath(folder):
        path = os.path.relpath(os.path.realpath(folder), os.path.realpath(start))
    return "" if path == "." else f"{path}/"
