"""Translates FFmpeg's pixel formats, colour tags and display matrix into a `FrameFormat`."""

import math
import re
import struct

from gpuconv.errors import InputError
from gpuconv.filetypes.streams import Crop
from gpuconv.model.colour import ColourTags
from gpuconv.model.colour_space import PRIMARIES_NAMES
from gpuconv.model.formats import PixelFormat, find_format
from gpuconv.model.frames import FrameFormat
from gpuconv.model.geometry import Orientation
from gpuconv.model.hdr import HDR_TRANSFERS, HdrMetadata
from gpuconv.sources.video.command import DecodeRequest, stream_arguments
from gpuconv.sources.video.log.frames import LoggedFrame
from gpuconv.system.ffmpeg import output_of
from gpuconv.system.video_file import VideoFile

UNTAGGED = ("unknown", "unspecified", "reserved")
_MATRICES = {"bt470bg": "bt601", "smpte170m": "bt601", "bt2020nc": "bt2020"}
_RANGES = {"tv": "limited", "pc": "full"}
_PRIMARIES = {name: code for code, name in PRIMARIES_NAMES.items()}
# The values are H.273 codes. BT.601 and both variants of BT.2020 have the same transfer characteristics as BT.709.
_TRANSFERS = dict.fromkeys(("bt709", "smpte170m", "bt2020-10", "bt2020-12"), 1)
_TRANSFERS |= {"bt470m": 4, "bt470bg": 5, "smpte240m": 7, "linear": 8, "iec61966-2-4": 11, "iec61966-2-1": 13}
_TRANSFERS |= {"smpte2084": 16, "smpte428": 17, "arib-std-b67": 18}

_YUV = tuple(f"yuv{rest}{depth}" for rest in ("411p", "420p", "422p", "444p", "a444p") for depth in ("", "10", "16"))


def without_range(name: str) -> str:
    """Return FFmpeg's name of a pixel format without the "j" that means full range, as in yuvj420p."""
    return name.replace("yuvj", "yuv")


def table_format(name: str) -> PixelFormat | None:
    """Return gpuconv's pixel format for FFmpeg's name, or None if gpuconv's table lacks it."""
    return find_format(without_range(name))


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
    name: str, frame: LoggedFrame, orientation: Orientation, crop: Crop | None, *, still: bool
) -> FrameFormat:
    """Return the format of a frame of the video `name`. `crop` is the one in the `DecodeRequest`."""
    format = table_format(frame.format)
    if format is None:
        raise InputError(
            f"{name} changes its pixel format to {frame.format} at frame {frame.index}, and gpuconv cannot switch to "
            f"that format. Convert the frames before it with --frames :{frame.index}."
        )
    logged = {tag: value for tag, value in frame.tags.items() if value not in UNTAGGED}
    transfer = _TRANSFERS.get(logged.get("trc", ""))
    tags = ColourTags(
        matrix=_MATRICES.get(logged.get("space", ""), logged.get("space")),
        range="full" if frame.format.startswith("yuvj") else _RANGES.get(logged.get("range", "")),
        siting=None if frame.siting in UNTAGGED else frame.siting,
        primaries=_PRIMARIES.get(logged.get("primaries", "")),
        transfer=transfer,
        hdr=frame.hdr if transfer in HDR_TRANSFERS.values() else HdrMetadata(),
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
    tiny_frame = ("-vf", "scale=16:16,format=rgb24", "-c:v", "png", "-frames:v", "1")
    quicktime = ("-movflags", "frag_keyframe+empty_moov", "-f", "mov", "pipe:1")
    arguments = [*fast_decoding, *stream_arguments(request, "fatal"), *tiny_frame, *quicktime]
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
