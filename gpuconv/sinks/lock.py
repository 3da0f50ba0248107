"""An output has one writer at a time."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from gpuconv.filetypes.manifest import Manifest
from gpuconv.filetypes.staging import StagingFolder
from gpuconv.filetypes.target import Target
from gpuconv.system.atomic import is_stream, remove_partials, resolve_links
from gpuconv.system.locks import lock_file


@contextmanager
def lock_output(target: Target) -> Iterator[None]:
    """Be the only writer of an output, or raise OutputError. What a killed run was replacing is made whole first."""
    if target.path is None:
        yield
    elif target.pattern:
        with lock_images(target.path, target.pattern.prefix):
            yield
    elif is_stream(target.path):
        yield
    else:
        with lock_file(resolve_links(target.path), target.path):
            yield


def remove_dead_partials(target: Target) -> None:
    """Remove the temporary files that killed runs left for a single file. Only the holder of its lock may."""
    if target.path and not target.pattern and not is_stream(target.path):
        remove_partials(resolve_links(target.path).parent, [resolve_links(target.path).name])


@contextmanager
def lock_images(folder: Path, prefix: str) -> Iterator[None]:
    record = Manifest(folder, prefix)
    with lock_file(record.manifest, folder):
        StagingFolder(record).settle()
        yield
