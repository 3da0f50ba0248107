"""What becomes of an output whose conversion was started, and whose end the record does not show."""

import os
from contextlib import AbstractContextManager, closing, suppress
from pathlib import Path

from gpuconv.batching.outputs import mark_of
from gpuconv.batching.record import Entry, Index, Record
from gpuconv.errors import Error
from gpuconv.patterns import Pattern
from gpuconv.sinks import manifest
from gpuconv.sinks.atomic import followed, remove_partials, writing
from gpuconv.sinks.lock import claim_file, claim_images
from gpuconv.sinks.staging import Stage


def claim(root: str, output: str, pattern: Pattern | None) -> AbstractContextManager[None]:
    """The record's locks keep out other batches. This one keeps out `convert` too."""
    path = Path(root + output)
    return claim_images(path.parent, pattern.prefix) if pattern else claim_file(followed(path), path)


def settled(root: str, started: Entry) -> Entry:
    """Return what the record should say: that it is done, that the earlier output stands, or that it is gone."""
    paths = [Path(root + started.output)]
    if started.pattern:
        paths.append(Stage(_record_of(root, started)).record.manifest)
    with suppress(OSError):
        if started.head and any(mark_of(path) in started.marks for path in paths):
            return started._replace(state="done", marks=(), earlier=None)
    return started.earlier or Entry(started.output, "gone")


def tidy(root: str, started: Entry) -> Entry:
    """Remove whatever is not whole, and return `settled`. The caller holds both of the output's locks.

    A data set should hold no part of an input that failed. What lists the frames goes last, so this can be stopped too.
    """
    result, path = settled(root, started), followed(Path(root + started.output))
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
        with suppress(OSError, Error), closing(Record(root)) as record:
            entry = record.claim(known.output) and record.latest(known.output, known, index.length)
            if entry and entry.state == "started":
                with claim(root, entry.output, entry.pattern):
                    result = tidy(root, entry)
                record.append(result.members())
                if entry.pattern and not entry.pattern.prefix:
                    os.rmdir(os.path.dirname(root + entry.output))  # only if it is empty
    index.refresh()


def _record_of(root: str, entry: Entry) -> manifest.Record:
    assert entry.pattern
    return manifest.Record(Path(root + entry.output).parent, entry.pattern.prefix)
