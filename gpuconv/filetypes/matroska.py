"""Writes raw frames as a minimal Matroska stream, which gives FFmpeg's encoder their timestamps, rate and colours.

The comment beside each element ID is the element's name in the Matroska specification.
"""

import struct
from fractions import Fraction

from gpuconv.model.colour import MATRIX_CODES, SITINGS, ColourParameters, ColourTags
from gpuconv.model.colour_space import BT709
from gpuconv.model.formats import PixelFormat
from gpuconv.model.geometry import Size

_NANOSECONDS = 10**9
# For other formats, FFmpeg's FourCC is "Y", the number of components, and one byte each for subsampling and depth.
_FOURCCS = {"i420": b"I420", "i422": b"Y42B", "i444": b"444P", "gray": b"Y800"}
_SEGMENT_OF_UNKNOWN_LENGTH = bytes.fromhex("18538067 01ffffffffffffff")


def _element_header(id: int, length: int) -> bytes:
    """Return an element's ID, followed by the length of its content in eight bytes."""
    return id.to_bytes((id.bit_length() + 7) // 8) + (1 << 56 | length).to_bytes(8)


def _element(id: int, *parts: bytes | int | float) -> bytes:
    """Return a whole element. Its content is a number, a string of bytes, or other elements."""
    content = b"".join(
        part.to_bytes(8) if isinstance(part, int) else struct.pack(">d", part) if isinstance(part, float) else part
        for part in parts
    )
    return _element_header(id, len(content)) + content


def header(format: PixelFormat, size: Size, colour: ColourParameters, tags: ColourTags, rate: Fraction) -> bytes:
    """Return everything that comes before the first frame."""
    log2_x, log2_y = (factor.bit_length() - 1 for factor in format.subsampling)
    fourcc = _FOURCCS.get(format.name) or b"Y%d" % len(format.components) + bytes([10 * log2_x + log2_y, format.depth])
    video = _element(
        0xE0,  # Video
        _element(0xB0, size.width),  # PixelWidth
        _element(0xBA, size.height),  # PixelHeight
        _element(0x9A, 2),  # FlagInterlaced: 2 is progressive.
        _element(0x2EB524, fourcc),  # UncompressedFourCC
        _colour_element(format, colour, tags),
    )
    track = _element(
        0xAE,  # TrackEntry
        _element(0xD7, 1),  # TrackNumber
        _element(0x83, 1),  # TrackType: 1 is video.
        _element(0x86, b"V_UNCOMPRESSED"),  # CodecID
        _element(0x23E383, max(1, round(_NANOSECONDS / rate))),  # DefaultDuration
        video,
    )
    # EBML, with DocType, DocTypeVersion and DocTypeReadVersion.
    ebml = _element(0x1A45DFA3, _element(0x4282, b"matroska"), _element(0x4287, 4), _element(0x4285, 2))
    info = _element(0x1549A966, _element(0x2AD7B1, 1))  # Info, with a TimestampScale of one nanosecond.
    return ebml + _SEGMENT_OF_UNKNOWN_LENGTH + info + _element(0x1654AE6B, track)  # Tracks


def _colour_element(format: PixelFormat, colour: ColourParameters, tags: ColourTags) -> bytes:
    """Return the Colour element. Unknown primaries and transfer characteristics are written as those of BT.709.

    Players assume BT.709 for untagged video anyway. sRGB has the same primaries, and nearly the same transfer.
    """
    parts = [
        _element(0x55B9, 2 if colour.range == "full" else 1),  # Range
        _element(0x55BA, tags.transfer or BT709),  # TransferCharacteristics
        _element(0x55BB, tags.primaries or BT709),  # Primaries
    ]
    if colour.matrix:
        parts.append(_element(0x55B1, MATRIX_CODES[colour.matrix]))  # MatrixCoefficients
    if colour.siting and format.is_subsampled:  # ChromaSitingHorz and ChromaSitingVert
        parts += (_element(0x55B7 + axis, 1 + centred) for axis, centred in enumerate(SITINGS[colour.siting]))
    if tags.hdr.max_cll:  # MaxCLL and MaxFALL
        parts += _element(0x55BC, tags.hdr.max_cll), _element(0x55BD, max(1, tags.hdr.max_fall))
    if tags.hdr.mastering:  # MasteringMetadata, whose ten children have consecutive IDs.
        parts.append(_element(0x55D0, *(_element(0x55D1 + n, value) for n, value in enumerate(tags.hdr.mastering))))
    return _element(0x55B0, *parts)


def frame_header(time: Fraction, duration: Fraction, length: int) -> bytes:
    """Return the start of a Cluster that holds one frame. The caller then writes the frame's `length` bytes."""
    # BlockDuration, and the start of a Block: track 1, a time offset of 0, and no flags.
    block = _element(0x9B, round(duration * _NANOSECONDS)) + _element_header(0xA1, 4 + length) + b"\x81\0\0\0"
    # Timestamp, and the start of a BlockGroup.
    content = _element(0xE7, round(time * _NANOSECONDS)) + _element_header(0xA0, len(block) + length) + block
    return _element_header(0x1F43B675, len(content) + length) + content
