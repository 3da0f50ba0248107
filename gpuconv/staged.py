"""The hidden folder in which a run of images waits to replace an earlier one. sinks/staging.py writes it."""

import json
from pathlib import Path

OBSOLETE = ".obsolete.json"  # it lists the earlier frames that no new frame replaces
_SUFFIX = "manifest.new"


def stage_name(prefix: str) -> str:
    return f".{prefix}{_SUFFIX}"


def obsolete_names(stage: Path) -> list[str]:
    try:
        return [name for name in json.loads((stage / OBSOLETE).read_bytes()) if isinstance(name, str)]
    except (OSError, ValueError, TypeError):  # as after a power cut
        return []


def as_if_exchanged(folder: Path, files: dict[str, Path]) -> dict[str, Path]:
    """Return a folder's files by name, as they will be once any exchange that a killed run began is complete.

    A reader changes nothing, and must not take frames from both runs.
    """
    for stage in folder.glob(stage_name("*")):
        if (stage / f"{stage.name[1 : -len(_SUFFIX)]}manifest.json").is_file():
            obsolete = set(obsolete_names(stage))
            files = {name: path for name, path in files.items() if name not in obsolete}
            files |= {path.name: path for path in stage.iterdir()}
    return files
