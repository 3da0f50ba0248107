"""The files of a sequence: a folder's images in natural order, or those that fit a pattern."""

import os
import re
from collections.abc import Callable, Collection
from pathlib import Path

from gpuconv.errors import InputError
from gpuconv.filetypes.staging import as_if_exchanged
from gpuconv.model.patterns import Pattern
from gpuconv.model.text import counted, listed
from gpuconv.sources.names import OTHER_STILL_EXTENSIONS, STILL_EXTENSIONS


def pattern_of(name: str) -> Pattern | None:
    """A file that exists is that file, whatever its name holds."""
    return None if os.path.lexists(name) else Pattern.parse(os.path.basename(name))


def is_sequence(name: str) -> bool:
    return os.path.isdir(name) or bool(pattern_of(name))


def list_sequence(name: str, pattern: Pattern | None, warn: Callable[[str], None] = lambda _: None) -> list[Path]:
    """`name` is a folder, unless it ends in the pattern."""
    folder = Path(name).parent if pattern else Path(name)
    try:
        found = {entry.name: folder / entry.name for entry in os.scandir(folder) if not entry.is_dir()}
    except OSError as error:
        raise InputError(f"The folder {folder} cannot be read: {error.strerror}. Check the name.") from None
    paths = as_if_exchanged(folder, found)
    chosen = sorted(filter(pattern.matches if pattern else _is_image, paths), key=_natural_key)
    if not chosen and pattern:
        raise InputError(f"{name} does not exist, and no file fits it as a pattern, as {pattern.name(1)} would.")
    if not chosen:
        raise InputError(f"The folder {name} holds no images ({listed(STILL_EXTENSIONS)}). Name a file in it.")
    if not pattern and (others := sorted(one for one in paths if _is_image(one, OTHER_STILL_EXTENSIONS))):
        warn(
            f"The sequence {name} leaves out {counted(len(others), 'picture')} of a kind that it cannot hold, such as "
            f"{others[0]}. Convert such files to PNG first."
        )
    return [paths[name] for name in chosen]


def _is_image(name: str, extensions: Collection[str] = STILL_EXTENSIONS) -> bool:
    return not name.startswith(".") and name.rpartition(".")[2].lower() in extensions and "." in name


def _natural_key(name: str) -> tuple[list[str | int], str]:
    parts = re.split("([0-9]+)", os.path.splitext(name)[0].casefold())
    return [int(part) if place % 2 else part for place, part in enumerate(parts)], name
