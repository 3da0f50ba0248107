"""Translates FFmpeg's pixel formats and display matrix into a `FrameFormat`."""

import math
import re
import struct
from typing import NamedTuple

from gpuconv.errors import InputError
from gpuconv.filetypes.streams import Crop
from gpuconv.model.colour import ColourTags
from gpuconv.model.formats import PixelFormat, find_format, plain_format
from gpuconv.model.frames import FrameFormat
from gpuconv.model.geometry import Orientation
from gpuconv.sources.video.command import TINY_PNG, DecodeRequest, stream_arguments
from gpuconv.sources.video.log.frames import LoggedFrame
from gpuconv.system.ffmpeg import output_of
from gpuconv.system.video_file import VideoFile

UNTAGGED = ("unknown", "unspecified", "reserved")
_FLOAT_FORMAT = re.compile(r"(gray|ya|rgba?|gbra?p)f(16|32)([lb]e)")
_FLOAT_ORDERS = {"gray": (0,), "ya": (0, 0, 0, 1), "rgb": (0, 1, 2), "rgba": (0, 1, 2, 3)}
_FLOAT_ORDERS |= {"gbrp": (2, 0, 1), "gbrap": (2, 0, 1, 3)}
_YUV = tuple(f"yuv{rest}{depth}" for rest in ("411p", "420p", "422p", "444p", "a444p") for depth in ("", "10", "16"))


class FloatLayout(NamedTuple):
    """How one of FFmpeg's formats stores floats."""

    dtype: str  # as NumPy spells it
    is_planar: bool
    order: tuple[int, ...]  # For grey, or for each of R, G, B and any A, this has the index of its stored channel.

    @property
    def pixel_bytes(self) -> int:
        return int(self.dtype[-1]) * len(set(self.order))


def float_layout(name: str) -> FloatLayout | None:
    """Return the layout for FFmpeg's name of a pixel format, or None if the format does not have floats."""
    if not (match := _FLOAT_FORMAT.fullmatch(name)):
        return None
    dtype = f"{'<' if match[3] == 'le' else '>'}f{int(match[2]) // 8}"
    return FloatLayout(dtype, match[1].endswith("p"), _FLOAT_ORDERS[match[1]])


def without_range(name: str) -> str:
    """Return FFmpeg's name of a pixel format without the "j" that means full range, as in yuvj420p."""
    return name.replace("yuvj", "yuv")


def table_format(name: str) -> PixelFormat | None:
    """Return gpuconv's pixel format for FFmpeg's name, or None if FFmpeg must convert it to another.

    That includes the packed and Bayer formats, because ICC profiles and the like work on a decoded frame in place.
    """
    format = find_format(without_range(name))
    return format if format and format.is_plain and not format.filler else None


def substitute_formats(name: str, *, transparent_palette: bool) -> tuple[str, ...]:
    """Return the formats to which FFmpeg may convert a pixel format that gpuconv's table lacks.

    They are in the table and have the same colour model, and at least one of them loses nothing.
    """
    if re.match("gray|mono", name):
        return ("gray",) if name.startswith("mono") else ("gray16le",)
    if name == "pal8":
        return ("rgba",) if transparent_palette else ("rgb24",)
    if name.startswith("ya"):
        return ("rgba",) if name == "ya8" else ("rgba64le",)
    if re.search("rgb|bgr|gbr|bayer|xyz", name):
        return "rgb24", "rgba", "gbrp10le", "gbrp12le", "rgb48le", "rgba64le"
    return tuple(f"{yuv}le" if yuv[-1].isdigit() else yuv for yuv in _YUV if find_format(yuv))


def frame_format_of(
    name: str, frame: LoggedFrame, tags: ColourTags, orientation: Orientation, crop: Crop | None, *, still: bool
) -> FrameFormat:
    """Return the format of a frame of the video `name`. `crop` is the one in the `DecodeRequest`."""
    floats = float_layout(frame.format)
    format = plain_format(len(floats.order), 8).as_tensor("float32") if floats else table_format(frame.format)
    if format is None:
        raise InputError(
            f"{name} changes its pixel format to {frame.format} at frame {frame.index}, and gpuconv cannot switch to "
            f"that format. Convert the frames before it with --frames :{frame.index}."
        )
    chroma_x, chroma_y = format.subsampling
    return FrameFormat.packed(
        format,
        frame.size,
        tags,
        pixel_aspect=frame.pixel_aspect,
        orientation=orientation,
        decoded=True,
        still=still,
        hidden=(crop.left % chroma_x, crop.top % chroma_y) if crop else (0, 0),
    )


def read_orientation(file: VideoFile, request: DecodeRequest) -> tuple[Orientation, float]:
    """Return the nearest of the eight orientations to the display matrix, and the difference in degrees.

    The log gives only an angle. So FFmpeg writes one tiny frame to a QuickTime file, whose track header has the matrix.
    """
    fast_decoding = ("-threads", "1", "-skip_loop_filter", "all")
    quicktime = ("-movflags", "frag_keyframe+empty_moov", "-f", "mov", "pipe:1")
    arguments = [*fast_decoding, *stream_arguments(request, "fatal"), *TINY_PNG, *quicktime]
    header = b"".join(output_of(arguments, file)).partition(b"tkhd")[2]
    start = 52 if header[:1] == b"\1" else 40  # Version 1 of the header has longer fields before the matrix.
    if len(header) < start + 20:
        raise InputError(
            f"{file.name} is stored rotated or mirrored, but FFmpeg gives no display matrix. Reinstall imageio-ffmpeg."
        )
    a, b, c, d = struct.unpack_from(">2i4x2i", header, start)  # A stored (x, y) is shown at (ax + cy, bx + dy).
    transposed = abs(b) + abs(c) > abs(a) + abs(d)
    scale_x, scale_y, skew = (c, b, d) if transposed else (a, d, b)
    return Orientation(transposed, (scale_x < 0, scale_y < 0)), math.degrees(math.atan2(abs(skew), abs(scale_x)))
