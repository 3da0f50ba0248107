"""What becomes of an output whose conversion was started, and whose end the record does not show."""

import os
from contextlib import AbstractContextManager, closing, suppress
from pathlib import Path

from gpuconv.batching.outputs import mark_of
from gpuconv.batching.record import BatchRecord, Entry, Index
from gpuconv.errors import Error
from gpuconv.filetypes import manifest
from gpuconv.filetypes.staging import StagingFolder
from gpuconv.model.patterns import Pattern
from gpuconv.sinks.lock import lock_images
from gpuconv.system.atomic import remove_partials, resolve_links, writing
from gpuconv.system.locks import lock_file


def claim(root: str, output: str, pattern: Pattern | None) -> AbstractContextManager[None]:
    """The record's locks keep out other batches. This one keeps out `convert` too."""
    path = Path(root + output)
    return lock_images(path.parent, pattern.prefix) if pattern else lock_file(resolve_links(path), path)


def settled(root: str, started: Entry) -> Entry:
    """Return what the record should say: that it is done, that the earlier output stands, or that it is gone."""
    paths = [Path(root + started.output)]
    if started.pattern:
        paths.append(StagingFolder(_record_of(root, started)).record.manifest)
    with suppress(OSError):
        if started.head and any(mark_of(path) in started.marks for path in paths):
            return started._replace(state="done", marks=(), earlier=None)
    return started.earlier or Entry(started.output, "gone")


def tidy(root: str, started: Entry) -> Entry:
    """Remove whatever is not whole, and return `settled`. The caller holds both of the output's locks.

    A data set should hold no part of an input that failed. What lists the frames goes last, so this can be stopped too.
    """
    result, path = settled(root, started), resolve_links(Path(root + started.output))
    with writing(path):
        if not started.pattern:
            remove_partials(path.parent, [path.name])
        else:
            run = _record_of(root, started)
            frames = run.earlier_files()
            remove_partials(run.folder, [*frames, run.manifest.name], started.pattern.matches)
            if not started.earlier and run.marker.exists():  # its frames went straight into the folder
                for name in frames if result.state == "gone" and not run.manifest.exists() else ():
                    (run.folder / name).unlink(missing_ok=True)
                run.marker.unlink()
    return result


def settle_abandoned(root: str, index: Index) -> None:
    """Settle what killed runs and crashed workers left, even for inputs that are no longer in the batch."""
    index.refresh()
    for known in index.started():
        with suppress(OSError, Error), closing(BatchRecord(root)) as record:
            entry = record.claim(known.output) and record.latest(known.output, known, index.length)
            if entry and entry.state == "started":
                with claim(root, entry.output, entry.pattern):
                    result = tidy(root, entry)
                record.append(result.members())
                if entry.pattern and not entry.pattern.prefix:
                    os.rmdir(os.path.dirname(root + entry.output))  # only if it is empty
    index.refresh()


def _record_of(root: str, entry: Entry) -> manifest.Manifest:
    assert entry.pattern
    return manifest.Manifest(Path(root + entry.output).parent, entry.pattern.prefix)
