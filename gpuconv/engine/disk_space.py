"""Stops a recording from a pipe while its disk still has room to finish the output.

A write that fails on a full disk leaves a file that cannot be finished, and a pipe cannot be read again.
"""

from __future__ import annotations

import math
import os
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gpuconv.errors import DiskFullError, RecordingStoppedError
from gpuconv.system.atomic import is_stream

if TYPE_CHECKING:
    from gpuconv.filetypes.target import Target
    from gpuconv.model.frames import FrameInfo
    from gpuconv.planning.passes import FramePlan
    from gpuconv.sinks.base import Sink

# The margin allows for other programs and for wrong estimates. On a small disk it is a share of the free space.
_MAX_MARGIN, _MARGIN_SHARE = 64 * 2**20, 8
_INDEX_BYTES = 256  # Each frame needs at most about so many bytes in a manifest or in a video's index.


def while_there_is_room(
    frames: Iterable[tuple[FrameInfo, FramePlan]], target: Target, sink: Sink[Any], written: Callable[[], int]
) -> Iterator[tuple[FrameInfo, FramePlan]]:
    """Yield the frames, and raise RecordingStoppedError in place of one that may not fit.

    `written` returns the number of frames that the sink has taken so far.
    """
    folder = _folder_of(target)
    margin = min(_MAX_MARGIN, _free_bytes(folder) / _MARGIN_SHARE)
    try:
        for number, (info, plan) in enumerate(frames):
            waiting = (number - written() + 1) * plan.spec.result.layout.frame_bytes
            if number and _free_bytes(folder) < margin + waiting + number * _INDEX_BYTES + sink.bytes_to_finish:
                raise DiskFullError(f"The disk that holds {folder} is nearly full, so the recording was stopped.")
            yield info, plan
    except DiskFullError as error:  # The source raises it too, if there is no room for its copy of the pipe.
        raise RecordingStoppedError(str(error)) from error


def _free_bytes(folder: Path | None) -> float:
    """Return the free space of a folder's disk, or infinity if it is unknown, as on some network file systems."""
    with suppress(OSError):
        if folder and (disk := shutil.disk_usage(folder)).total:
            return disk.free
    return math.inf


def _folder_of(target: Target) -> Path | None:
    """Return a folder on the disk where the output grows, or None if the output goes straight into a stream."""
    if target.path and not is_stream(target.path):
        path = Path(os.path.realpath(target.path))
        return next(filter(os.path.isdir, (path, *path.parents)))
    return Path(tempfile.gettempdir()) if target.type.container or target.may_be_animated else None
