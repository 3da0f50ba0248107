"""Raw frames wrapped in the least Matroska that tells an encoder their times, their rate and their colours."""

import struct
from fractions import Fraction

from gpuconv.model.colour import SITINGS, ColourParameters, ColourTags
from gpuconv.model.formats import PixelFormat
from gpuconv.model.geometry import Size
from gpuconv.model.hdr import BT709

_NANOSECONDS = 10**9
_MATRICES = {"bt709": 1, "fcc": 4, "bt601": 6, "smpte240m": 7, "bt2020": 9}  # H.273 codes
_FOURCCS = {"i420": b"I420", "i422": b"Y42B", "i444": b"444P", "gray": b"Y800"}
_OPEN_SEGMENT = bytes.fromhex("18538067 01ffffffffffffff")


def _head(id: int, length: int) -> bytes:
    return id.to_bytes((id.bit_length() + 7) // 8) + (1 << 56 | length).to_bytes(8)


def _element(id: int, *parts: bytes | int | float) -> bytes:
    content = b"".join(
        part.to_bytes(8) if isinstance(part, int) else struct.pack(">d", part) if isinstance(part, float) else part
        for part in parts
    )
    return _head(id, len(content)) + content


def header(format: PixelFormat, size: Size, colour: ColourParameters, tags: ColourTags, rate: Fraction) -> bytes:
    across, down = (step.bit_length() - 1 for step in format.subsampling)
    fourcc = _FOURCCS.get(format.name) or b"Y%d" % len(format.components) + bytes([10 * across + down, format.depth])
    video = _element(
        0xE0,
        _element(0xB0, size.width),
        _element(0xBA, size.height),
        _element(0x9A, 2),  # progressive
        _element(0x2EB524, fourcc),
        _colour(format, colour, tags),
    )
    track = _element(
        0xAE,
        _element(0xD7, 1),  # its number
        _element(0x83, 1),  # video
        _element(0x86, b"V_UNCOMPRESSED"),
        _element(0x23E383, max(1, round(_NANOSECONDS / rate))),
        video,
    )
    ebml = _element(0x1A45DFA3, _element(0x4282, b"matroska"), _element(0x4287, 4), _element(0x4285, 2))
    nanosecond_ticks = _element(0x1549A966, _element(0x2AD7B1, 1))
    return ebml + _OPEN_SEGMENT + nanosecond_ticks + _element(0x1654AE6B, track)


def _colour(format: PixelFormat, colour: ColourParameters, tags: ColourTags) -> bytes:
    """Players take untagged primaries and curves for BT.709's, which sRGB shares or nearly does."""
    light, parts = tags.hdr, []
    if colour.matrix:
        parts.append(_element(0x55B1, _MATRICES[colour.matrix]))
    if colour.siting and format.is_subsampled:
        parts += (_element(0x55B7 + axis, 1 + centred) for axis, centred in enumerate(SITINGS[colour.siting]))
    if light.max_cll:
        parts += _element(0x55BC, light.max_cll), _element(0x55BD, max(1, light.max_fall))
    if light.mastering:
        parts.append(_element(0x55D0, *(_element(0x55D1 + n, value) for n, value in enumerate(light.mastering))))
    return _element(
        0x55B0,
        _element(0x55B9, 2 if colour.range == "full" else 1),
        _element(0x55BA, tags.transfer or BT709),
        _element(0x55BB, tags.primaries or BT709),
        *parts,
    )


def frame_header(time: Fraction, duration: Fraction, length: int) -> bytes:
    """A cluster of one block, up to the `length` bytes of its samples."""
    block = _element(0x9B, round(duration * _NANOSECONDS)) + _head(0xA1, 4 + length) + b"\x81\0\0\0"
    content = _element(0xE7, round(time * _NANOSECONDS)) + _head(0xA0, len(block) + length) + block
    return _head(0x1F43B675, len(content) + length) + content
