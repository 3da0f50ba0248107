"""Makes sure that only one run at a time writes to an output."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path

from gpuconv.filetypes.manifest import Manifest
from gpuconv.filetypes.staging import StagingFolder
from gpuconv.filetypes.target import Target
from gpuconv.system.atomic import is_stream, remove_partials, resolve_links
from gpuconv.system.locks import lock_file


def lock_output(target: Target) -> AbstractContextManager[None]:
    """Hold the lock on an output, or raise OutputError if another run holds it. A stream needs no lock."""
    if target.path and target.pattern:
        return lock_images(target.path, target.pattern.prefix)
    if target.path and not is_stream(target.path):
        return lock_file(resolve_links(target.path), target.path)
    return nullcontext()


def remove_dead_partials(target: Target) -> None:
    """Remove the temporary files that killed runs left for a single-file output. The caller must hold its lock."""
    if target.path and not target.pattern and not is_stream(target.path):
        remove_partials(resolve_links(target.path).parent, [resolve_links(target.path).name])


@contextmanager
def lock_images(folder: Path, prefix: str) -> Iterator[None]:
    """Hold the lock on a run of images. If a killed run was replacing them, first finish or undo that replacement."""
    manifest = Manifest(folder, prefix)
    with lock_file(manifest.manifest, folder):
        StagingFolder(manifest).finish_or_discard()
        yield
