"""What an OUTPUT argument means."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from gpuconv.errors import UsageError
from gpuconv.model.codecs import CONTAINERS, ENCODED
from gpuconv.model.formats import FORMATS, PixelFormat, find_format
from gpuconv.model.patterns import NUMBER, Pattern
from gpuconv.system.atomic import is_stream

_IMAGE_TYPES = {"png": "PNG", "jpg": "JPEG", "jpeg": "JPEG"}


@dataclass(frozen=True)
class Target:
    kind: Literal["images", "image", "array", "raw", "y4m", "video"]
    path: Path | None  # the folder, for images; None for standard output
    file_type: str = "raw"  # or PNG, JPEG, NumPy, y4m or a container's title
    pattern: Pattern = Pattern()
    format: PixelFormat | None = None  # as the extension names it
    any_yuv: bool = False  # whether the extension suits other YUV formats too
    container: str = ""

    @property
    def has_one_shape(self) -> bool:
        return self.kind not in ("images", "image")


def parse_target(argument: str | os.PathLike[str], container: str | None = None) -> Target:
    text = os.fspath(argument)
    if argument == "-" or text in ("/dev/stdout", "/dev/fd/1"):
        return _video(None, container) if container else Target("raw", None)
    if not text:
        raise UsageError("The output's name is empty. Name a folder or a file, or - for standard output.")
    return named_target(text + "/" * os.path.isdir(text), container, stream=is_stream(Path(text)))


def named_target(text: str, container: str | None, *, stream: bool = False) -> Target:
    """Without a look at the disk. `stream` says that it is a pipe or a device."""
    target = _by_name(text, stream)
    if not container or container == target.container:
        return target
    if not (stream and target.kind == "raw"):
        raise UsageError(f"--container is for - and pipes, and the name {target.path} says what it is. Leave it out.")
    return _video(target.path, container)


def _video(path: Path | None, container: str) -> Target:
    if container == "y4m":
        return Target("y4m", path, "y4m", container=container)
    return Target("video", path, ENCODED[container].title, container=container)


def _by_name(text: str, stream: bool) -> Target:
    path = Path(text)
    if text.endswith("/"):
        return Target("images", path, "PNG")

    extension = path.suffix[1:].lower()
    if extension in CONTAINERS:  # one file, so a `%d` in its name is just text
        return _video(path, extension)
    if NUMBER.search(path.name):
        if extension not in _IMAGE_TYPES or not (pattern := Pattern.parse(path.name)):
            raise UsageError(
                f"A pattern takes one number and ends in .png or .jpg, such as frames/%06d.png, unlike {text}."
            )
        return Target("images", path.parent, _IMAGE_TYPES[extension], pattern)
    if extension in _IMAGE_TYPES:
        return Target("image", path, _IMAGE_TYPES[extension])
    if extension == "npy":
        if stream:
            raise UsageError(f"{text} is a pipe or a device, and an array's header is written last. Write raw frames.")
        return Target("array", path, "NumPy")
    if not extension:
        return Target("raw", path) if stream else Target("images", path, "PNG")
    if extension == "yuv":
        return Target("raw", path, format=FORMATS["i420"], any_yuv=True)
    format = find_format(extension)
    if extension == "raw" or format:
        return Target("raw", path, format=format)
    raise UsageError(
        f"gpuconv does not write .{extension} files. End the name in .png, .jpg, .mp4, .mkv, .mov, .webm, .y4m, "
        ".npy, .raw, .yuv or a format such as .nv12 or .rgba, or in / for a folder of PNGs."
    )
