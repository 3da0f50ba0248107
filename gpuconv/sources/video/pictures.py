"""From FFmpeg's words for a frame to gpuconv's."""

import re
from functools import cache

from gpuconv.errors import InputError
from gpuconv.filetypes.streams import Crop
from gpuconv.model.colour import ColourTags
from gpuconv.model.formats import PixelFormat, find_format
from gpuconv.model.frames import FrameFormat
from gpuconv.model.geometry import Orientation
from gpuconv.model.hdr import HDR_TRANSFERS, PRIMARIES_NAMES, HdrMetadata
from gpuconv.sources.video.log import Described
from gpuconv.system.ffmpeg import output_of

PALETTE_BYTES = 1024  # that end a frame of pal8, as BGRA

UNTAGGED = ("unknown", "unspecified", "reserved")
_MATRICES = {"bt470bg": "bt601", "smpte170m": "bt601", "bt2020nc": "bt2020"}
_RANGES = {"tv": "limited", "pc": "full"}
_PRIMARIES = {name: code for code, name in PRIMARIES_NAMES.items()}
# H.273 codes. BT.601's curve and BT.2020's two are BT.709's.
_CURVES = dict.fromkeys(("bt709", "smpte170m", "bt2020-10", "bt2020-12"), 1)
_CURVES |= {"bt470m": 4, "bt470bg": 5, "smpte240m": 7, "linear": 8, "iec61966-2-4": 11, "iec61966-2-1": 13}
_CURVES |= {"smpte2084": 16, "smpte428": 17, "arib-std-b67": 18}

_YUV = tuple(f"yuv{rest}{depth}" for rest in ("411p", "420p", "422p", "444p", "a444p") for depth in ("", "10", "16"))


def table_format(name: str) -> PixelFormat | None:
    return find_format(name.replace("yuvj", "yuv"))


def stand_ins(name: str, *, clear_palette: bool) -> tuple[str, ...]:
    """For a format that the table lacks: some that it has, of the same colour model, of which one loses nothing."""
    if re.match("gray|mono", name):
        return ("gray",) if name.startswith("mono") else ("gray16le",)
    if name == "pal8":
        return ("rgba",) if clear_palette else ("rgb24",)
    if name.startswith("ya"):
        return ("rgba",) if name == "ya8" else ("rgba64le",)
    if re.search("rgb|bgr|gbr|bayer|xyz", name):
        return "rgb24", "rgba", "gbrp10le", "gbrp12le", "rgb48le", "rgba64le"
    return tuple(one + "le" * one[-1].isdigit() for one in _YUV if find_format(one))


def frame_format_of(
    name: str, frame: Described, orientation: Orientation, crop: Crop | None, *, still: bool
) -> FrameFormat:
    format = table_format(frame.format)
    if format is None:
        raise InputError(
            f"{name} changes its pixel format to {frame.format} at frame {frame.index}, which gpuconv cannot follow. "
            f"Convert the frames before it with --frames :{frame.index}."
        )
    said = {tag: value for tag, value in frame.tags.items() if value not in UNTAGGED}
    curve = _CURVES.get(said.get("trc", ""))
    tags = ColourTags(
        matrix=_MATRICES.get(said.get("space", ""), said.get("space")),
        range="full" if frame.format.startswith("yuvj") else _RANGES.get(said.get("range", "")),
        siting=None if frame.siting in UNTAGGED else frame.siting,
        primaries=_PRIMARIES.get(said.get("primaries", "")),
        transfer=curve,
        hdr=frame.hdr if curve in HDR_TRANSFERS.values() else HdrMetadata(),
    )
    across, down = format.subsampling
    return FrameFormat.packed(
        format,
        frame.size,
        tags,
        pixel_aspect=frame.pixel_aspect,
        orientation=orientation,
        decoded=True,
        still=still,
        hidden=(crop.left % across, crop.top % down) if crop else (0, 0),
    )


@cache
def format_name(number: int) -> str:
    """FFmpeg lists its pixel formats in the order of their numbers, which differ between its versions."""
    names = re.findall(rb"^\S{5} (\w+) +\d", b"".join(output_of(["-pix_fmts"])), re.MULTILINE)
    return str(names[number].decode()) if number < len(names) else "unknown"
