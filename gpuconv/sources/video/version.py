"""Explains a failure that lies with the FFmpeg that was found, and not with the file."""

import re

from gpuconv.errors import InputError
from gpuconv.system.ffmpeg import executable, output_of

LEAST_VERSION = "6.1"
_LEAST_LIBRARY = (60, 16)  # libavformat in that release; a build from between releases has no other number

_REMEDY = (
    f"gpuconv needs FFmpeg {LEAST_VERSION} or later, and is tested with the one in imageio-ffmpeg. "
    "Reinstall that package, or name another FFmpeg in IMAGEIO_FFMPEG_EXE."
)


def unsuitable_ffmpeg(symptom: str | None) -> InputError | None:
    """Return the error if FFmpeg is too old, or if there is a `symptom` of its not being understood.

    This starts FFmpeg, so it is called only after a failure.
    """
    said = b"".join(output_of(["-version"])).decode(errors="replace")
    version, library = re.match(r"ffmpeg version (\S+)", said), re.search(r"libavformat +(\d+)\. *(\d+)\.", said)
    found = f"FFmpeg {version[1]} at {executable()}" if version else f"The FFmpeg at {executable()}"
    if library and (int(library[1]), int(library[2])) < _LEAST_LIBRARY:
        return InputError(f"{found} is too old. {_REMEDY}")
    return InputError(f"{found} {symptom}. {_REMEDY}") if symptom else None


def log_not_understood() -> InputError:
    error = unsuitable_ffmpeg("writes a log that gpuconv does not understand")
    assert error
    return error
