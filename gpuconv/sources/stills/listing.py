"""Lists the files of a sequence: the images in a folder, or the files that match a pattern such as `%06d.png`."""

import os
import re
from collections.abc import Collection
from pathlib import Path

from gpuconv.errors import InputError
from gpuconv.filetypes.staging import as_if_exchanged
from gpuconv.model.patterns import Pattern
from gpuconv.model.text import counted, listed
from gpuconv.sources.base import Warn
from gpuconv.sources.file_names import OTHER_STILL_EXTENSIONS, STILL_EXTENSIONS, extension_of


def pattern_of(name: str) -> Pattern | None:
    """Return the pattern in the last part of a path. The name of a file that exists is never a pattern."""
    return None if os.path.lexists(name) else Pattern.parse(os.path.basename(name))


def is_sequence(name: str) -> bool:
    """Return whether an INPUT argument is a folder or a pattern."""
    return os.path.isdir(name) or bool(pattern_of(name))


def list_sequence(name: str, pattern: Pattern | None, warn: Warn = lambda _: None) -> list[Path]:
    """Return the files in natural order. `name` is a folder, or a path that ends in `pattern`."""
    folder = Path(name).parent if pattern else Path(name)
    try:
        entries = {entry.name: folder / entry.name for entry in os.scandir(folder) if not entry.is_dir()}
    except OSError as error:
        raise InputError(f"The folder {folder} cannot be read: {error.strerror}. Check the name.") from None
    paths = as_if_exchanged(folder, entries)
    chosen = sorted(filter(pattern.matches if pattern else _is_image, paths), key=_natural_key)
    if not chosen and pattern:
        raise InputError(f"{name} does not exist, and no file matches it as a pattern, as {pattern.name(1)} would.")
    if not chosen:
        raise InputError(f"The folder {name} holds no images ({listed(STILL_EXTENSIONS)}). Name a file in it.")
    if not pattern and (left_out := sorted(file for file in paths if _is_image(file, OTHER_STILL_EXTENSIONS))):
        warn(
            f"The sequence {name} leaves out {counted(len(left_out), 'picture')} of a type that a sequence cannot "
            f"hold, such as {left_out[0]}. Convert such files to PNG first."
        )
    return [paths[file] for file in chosen]


def _is_image(name: str, extensions: Collection[str] = STILL_EXTENSIONS) -> bool:
    return not name.startswith(".") and extension_of(name) in extensions


def _natural_key(name: str) -> tuple[list[str | int], str]:
    """Return a sort key that ignores case and compares numbers by value, so that f2 comes before F10."""
    parts = re.split("([0-9]+)", os.path.splitext(name)[0].casefold())
    return [int(part) if position % 2 else part for position, part in enumerate(parts)], name
