"""Reads the colour description in the headers of PNG, JPEG, GIF and BMP files.

These are apart from the readers, because FFmpeg decodes some files of these types. So this module must not import
NumPy or Pillow at its top.
"""

import struct
import zlib
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from gpuconv.filetypes.exif import BROKEN_EXIF, quiet_exif
from gpuconv.model.colour import ColourTags
from gpuconv.model.colour_space import BT709, COLOUR_SPACES, PRIMARIES
from gpuconv.model.hdr import HdrMetadata
from gpuconv.sources.colour_tags import chromaticities, colour_tags, mastering_display, plausible_gamma, with_hdr
from gpuconv.sources.guarded_file import GuardedFile
from gpuconv.sources.jpeg.segments import JpegSegment, Marker, labelled_contents
from gpuconv.sources.stills.image_file import first_gif_block

PNG_COLOUR_CHUNKS = (b"cICP", b"iCCP", b"sRGB", b"gAMA", b"cHRM", b"cLLI", b"mDCV")
_MAX_METADATA_BYTES = 64 * 2**20  # of one PNG chunk, after it is inflated
_PNG_UNIT = 100_000  # gAMA and cHRM store their numbers multiplied by this.
_INTEROPERABILITY_DIRECTORY_TAG, _INTEROPERABILITY_INDEX_TAG = 0xA005, 1
_GIF_PROFILE_START = b"\xff\x0bICCRGBG1012"  # an application extension, and its first sub-block
_BMP_HEADER = struct.Struct("<14xI52x4s9i3I4x2I")  # version 5; version 4 ends before the offset of the profile
_BMP_V4_BYTES, _BMP_V5_BYTES = 108, 124
_BMP_CALIBRATED, _BMP_EMBEDDED_PROFILE = bytes(4), b"DEBM"  # types of colour space


def png_colour(chunks: Mapping[bytes, bytes], warn_of_flaw: Callable[[str], None]) -> ColourTags:
    """Return the description that wins: cICP, then iCCP, then sRGB, and then gAMA and cHRM."""
    codes = chunks.get(b"cICP", b"")
    is_valid = codes[2:] in (b"\0\0", b"\0\1")  # The matrix must be that of RGB. The last byte is 1 for full range.
    tags = colour_tags(None, codes[0], codes[1]) if is_valid else ColourTags()
    if not (tags.primaries and tags.transfer):
        others = _png_profile_or_gamma(chunks, warn_of_flaw)
        tags = tags if others == ColourTags() else others
    max_cll, max_fall = (int.from_bytes(chunks.get(b"cLLI", b"")[at : at + 4]) // 10_000 for at in (0, 4))
    hdr = HdrMetadata(max_cll, max_fall, mastering_display(chunks.get(b"mDCV", b""), green_first=False))
    return replace(with_hdr(tags, hdr), range="limited" if is_valid and not codes[3] else None)


def inflate_metadata(stream: bytes) -> bytes:
    """Inflate the content of a PNG chunk. Return no bytes if it is corrupt or too long."""
    inflater = zlib.decompressobj()
    with suppress(zlib.error):
        content = inflater.decompress(stream, _MAX_METADATA_BYTES)
        return content if inflater.eof else b""
    return b""


def _png_profile_or_gamma(chunks: Mapping[bytes, bytes], warn_of_flaw: Callable[[str], None]) -> ColourTags:
    if b"iCCP" in chunks:
        if not (profile := inflate_metadata(chunks[b"iCCP"].partition(b"\0")[2][1:])):
            warn_of_flaw(f"its colour profile is corrupt or over {_MAX_METADATA_BYTES >> 20} MiB, and is left out")
        is_grey = not chunks[b"IHDR"][9] & 2  # a flag in the colour type
        if profile[16:20] == (b"GRAY" if is_grey else b"RGB "):
            return colour_tags(profile)
    if b"sRGB" in chunks:
        return ColourTags(chromaticities=PRIMARIES[BT709])  # Without a gamma, the curve is sRGB's.
    gamma, points = chunks.get(b"gAMA", b""), chunks.get(b"cHRM", b"")
    tags = ColourTags()
    if len(gamma) == 4 and any(gamma):  # This is the gamma that encodes light, such as 1 / 2.2.
        tags = ColourTags(gamma=plausible_gamma(_PNG_UNIT / int.from_bytes(gamma)))
    if len(points) == 32 and any(points):
        numbers = [value / _PNG_UNIT for value in struct.unpack(">8I", points)]
        tags = replace(tags, chromaticities=chromaticities(white=numbers[:2], red_green_blue=numbers[2:]))
    return tags


def jpeg_profile(segments: Sequence[JpegSegment], warn_of_flaw: Callable[[str], None]) -> bytes | None:
    """Join the parts of the profile. Each part starts with its own number and the number of parts."""
    parts = sorted(labelled_contents(segments, Marker.APP2, b"ICC_PROFILE\0"))
    if parts and int.from_bytes(parts[0][1:2]) != len(parts):
        warn_of_flaw("its colour profile is incomplete, and is left out")
        return None
    return b"".join(part[2:] for part in parts) or None


def jpeg_colour(profile: bytes | None, exif: bytes) -> ColourTags:
    """Return the tags of a JPEG. A camera that is set to Adobe RGB embeds no profile, and says so only in its EXIF."""
    if profile or not _is_dcf_option_file(exif):
        return colour_tags(profile)
    adobe_rgb = COLOUR_SPACES["adobe-rgb"]
    assert adobe_rgb.transfer
    return ColourTags(chromaticities=adobe_rgb.primaries, gamma=adobe_rgb.transfer.gamma)


def _is_dcf_option_file(exif: bytes) -> bool:
    """Return whether the interoperability index is "R03", which the DCF standard gives to files in Adobe RGB."""
    if b"R03\0" not in exif:  # This spares other photos the parsing.
        return False
    from PIL import Image

    with suppress(*BROKEN_EXIF), quiet_exif():
        (parsed := Image.Exif()).load(exif)
        return parsed.get_ifd(_INTEROPERABILITY_DIRECTORY_TAG).get(_INTEROPERABILITY_INDEX_TAG) == "R03"
    return False


def gif_colour(file: GuardedFile) -> ColourTags:
    """Return the tags for the profile in an extension block before the first image."""
    file.seek(first_gif_block(file))
    while (head := file.read(2))[:1] == b"!":
        blocks = []
        while (length := file.read(1)).strip(b"\0"):
            blocks.append(length + file.read(length[0]))
        if blocks and head[1:] + blocks[0] == _GIF_PROFILE_START:
            return colour_tags(b"".join(block[1:] for block in blocks[1:]))
    return ColourTags()


def bmp_colour(data: bytes) -> ColourTags:
    """Return the tags for an embedded profile, or for the end points and the gamma of a calibrated file.

    A profile that is only named by its path is never opened.
    """
    header = data[: _BMP_HEADER.size].ljust(_BMP_HEADER.size, b"\0")
    header_bytes, kind, *end_points, _, green_gamma, _, offset, length = _BMP_HEADER.unpack(header)
    if header_bytes >= _BMP_V5_BYTES and kind == _BMP_EMBEDDED_PROFILE:
        return colour_tags(data[14 + offset :][:length])  # The offset counts from the end of the file header.
    primaries = [end_points[at : at + 3] for at in (0, 3, 6)]  # X, Y and Z of each
    gamma = green_gamma / 2**16
    # Many programs leave all these fields zero, and so call the file calibrated by accident.
    if header_bytes < _BMP_V4_BYTES or kind != _BMP_CALIBRATED or gamma < 1 or not all(map(sum, primaries)):
        return ColourTags()
    points = [value / sum(xyz) for xyz in primaries for value in xyz[:2]]
    return ColourTags(chromaticities=chromaticities(red_green_blue=points), gamma=plausible_gamma(gamma))
