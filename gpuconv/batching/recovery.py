"""Cleans up after a conversion that failed or was killed, whose last entry in the record is still "started"."""

import os
from contextlib import AbstractContextManager, closing, suppress
from pathlib import Path

from gpuconv.batching.fingerprints import file_mark
from gpuconv.batching.record import BatchRecord, Entry, RecordIndex
from gpuconv.errors import Error
from gpuconv.filetypes.staging import StagingFolder
from gpuconv.model.patterns import Pattern
from gpuconv.sinks.lock import lock_images
from gpuconv.system.atomic import remove_partials, resolve_links, writing
from gpuconv.system.locks import lock_file


def lock_against_convert(root: str, output: str, pattern: Pattern | None) -> AbstractContextManager[None]:
    """Hold the lock that `convert` takes on an output. The lock of `BatchRecord.claim` keeps out only other batches."""
    path = Path(root + output)
    return lock_images(path.parent, pattern.prefix) if pattern else lock_file(resolve_links(path), path)


def final_entry(root: str, started: Entry) -> Entry:
    """Return the entry that should follow a "started" entry. This does not change the disk.

    The output is "done" if the complete new file is on the disk. Otherwise the earlier entry counts again, and if there
    is no earlier entry, the output is "gone".
    """
    paths = [Path(root + started.output)]
    if started.pattern:
        paths.append(StagingFolder(started.manifest(root)).record.manifest)
    with suppress(OSError):
        if started.head and any(file_mark(path) in started.marks for path in paths):
            return started._replace(state="done", marks=(), earlier=None)
    return started.earlier or Entry(started.output, "gone")


def clean_up(root: str, started: Entry) -> Entry:
    """Remove the incomplete files of a conversion, and return its `final_entry`. Hold both of the output's locks.

    Even complete frames are removed, because a data set should contain no part of an input that failed. The marker that
    lists those frames is removed last, so this function can itself be killed and run again.
    """
    final, path = final_entry(root, started), resolve_links(Path(root + started.output))
    with writing(path):
        if not started.pattern:
            remove_partials(path.parent, [path.name])
            return final
        run = started.manifest(root)
        frames = run.earlier_files()
        remove_partials(run.folder, [*frames, run.manifest.name], started.pattern.matches)
        if not started.earlier and run.marker.exists():  # The frames were not staged, so they are in the folder itself.
            for name in frames if final.state == "gone" and not run.manifest.exists() else ():
                (run.folder / name).unlink(missing_ok=True)
            run.marker.unlink()
    return final


def recover_abandoned(root: str, index: RecordIndex) -> None:
    """Clean up after all killed runs and crashed workers, even for inputs that are no longer in the batch."""
    index.refresh()
    for started in index.started_entries():
        with suppress(OSError, Error), closing(BatchRecord(root)) as record:
            entry = record.claim(started.output) and record.latest(started.output, started, index.length)
            if entry and entry.state == "started":
                with lock_against_convert(root, entry.output, entry.pattern):
                    final = clean_up(root, entry)
                record.append(final.to_json())
                if entry.pattern and not entry.pattern.prefix:
                    os.rmdir(os.path.dirname(root + entry.output))  # This succeeds only if the folder is empty.
    index.refresh()
