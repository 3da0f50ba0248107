"""Reads an OUTPUT argument: where the output goes, and which type of file it is."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from gpuconv.errors import UsageError
from gpuconv.filetypes.output_types import BY_SUFFIX, NPY, OUTPUT_TYPES, PNG, RAW, TAR, OutputType
from gpuconv.model.formats import FORMATS, PixelFormat, find_format
from gpuconv.model.patterns import NUMBER, Pattern
from gpuconv.model.text import listed
from gpuconv.system.atomic import is_stream


class Archive(NamedTuple):
    """Describes an archive of numbered images."""

    ending: str  # the end of the file's name that gave the types, such as ".tar" or ".jpg.tar"
    image_suffix: str  # without the dot
    folder: str = ""  # the folder of the images inside the archive; by default, it is named after the input


@dataclass(frozen=True)
class Target:
    """One output: a file, a stream, or a folder of numbered images."""

    type: OutputType  # for an archive, the type of its images
    path: Path | None = None  # the folder, for numbered images; None for standard output
    pattern: Pattern | None = None  # the names of numbered images
    format: PixelFormat | None = None  # the pixel format that a raw file's extension names
    any_yuv: bool = False  # whether that extension is also right for other YUV formats
    archive: Archive | None = None

    @property
    def is_numbered(self) -> bool:
        """Whether it holds any number of images, each with its own name."""
        return bool(self.pattern or self.archive)

    @property
    def has_times(self) -> bool:
        """Whether it shows its frames one after another in time, as a video does."""
        return self.is_video or self.may_be_animated

    @property
    def is_video(self) -> bool:
        return self.type.kind in ("video", "y4m")

    @property
    def may_be_animated(self) -> bool:
        """Whether it is one image file that holds all the selected frames."""
        return self.type.animation_encoder is not None and not self.is_numbered


def parse_target(argument: str | os.PathLike[str], container: str | None = None) -> Target:
    """Return the target that an OUTPUT argument names. `container` is the value of --container."""
    text = os.fspath(argument)
    if argument == "-" or text in ("/dev/stdout", "/dev/fd/1"):
        return _stream_of(container, None) if container else Target(RAW)
    if not text:
        raise UsageError("The output's name is empty. Name a folder or a file, or - for standard output.")
    return named_target(f"{text}/" if os.path.isdir(text) else text, container, stream=is_stream(Path(text)))


def named_target(text: str, container: str | None, *, stream: bool = False) -> Target:
    """Return the target for a name, without looking at the disk. `stream` says that it is a pipe or a device."""
    target = _by_name(text, stream)
    if not container or _stream_of(container, target.path) == target:
        return target
    if not (stream and target.type is RAW):
        raise UsageError(
            f"--container is only for - and pipes. The name {target.path} already gives the file's type. Leave it out."
        )
    return _stream_of(container, target.path)


def _stream_of(container: str, path: Path | None) -> Target:
    """Return the target that a value of --container asks for."""
    return replace(_by_name(f"stream.{container}", stream=True), path=path)


def _archive(path: Path) -> Target:
    """Return the target for `x.tar`, which holds PNGs, or for a name with another image type, such as `x.jpg.tar`."""
    suffix = Path(path.stem).suffix[1:].lower()
    if suffix in BY_SUFFIX and BY_SUFFIX[suffix].kind == "image":
        return Target(BY_SUFFIX[suffix], path, archive=Archive(f".{suffix}.tar", suffix))
    return Target(PNG, path, archive=Archive(".tar", PNG.suffixes[0]))


def _by_name(text: str, stream: bool) -> Target:
    path = Path(text)
    if text.endswith("/"):
        return Target(PNG, path, Pattern())

    extension = path.suffix[1:].lower()
    output_type = BY_SUFFIX.get(extension)
    # A video is always one file, so a `%d` in its name is just text.
    if NUMBER.search(path.name) and not (output_type and Target(output_type).is_video):
        if not (output_type and output_type.kind == "image" and (pattern := Pattern.parse(path.name))):
            suffixes = listed(f".{row.suffixes[0]}" for row in OUTPUT_TYPES if row.kind == "image")
            raise UsageError(
                f"{text} is not a valid pattern. A pattern takes one number and ends in {suffixes}, such as "
                "frames/%06d.png."
            )
        return Target(output_type, path.parent, pattern)
    if output_type is NPY and stream:
        raise UsageError(
            f"{text} is a pipe or a device. A .npy array needs a real file, because its header is written last. "
            "Write raw frames instead."
        )
    if output_type is TAR:
        return _archive(path)
    if output_type:
        return Target(output_type, path)
    if not extension:
        return Target(RAW, path) if stream else Target(PNG, path, Pattern())
    if format := FORMATS["i420"] if extension == "yuv" else find_format(extension):
        return Target(RAW, path, format=format, any_yuv=extension == "yuv")
    suffixes = ", ".join(f".{row.suffixes[0]}" for row in OUTPUT_TYPES)
    raise UsageError(
        f"gpuconv does not write .{extension} files. End the name in {suffixes}, .yuv or a pixel format such as .nv12 "
        "or .rgba. For a folder of PNGs, end it in /."
    )
