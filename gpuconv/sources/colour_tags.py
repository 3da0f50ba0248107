"""Builds `ColourTags` from the parts that many file types share: profiles, H.273 codes and HDR metadata.

This module is imported whenever a video is opened, so it must not import NumPy or Pillow.
"""

import struct
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeAlias

from gpuconv.model.colour import MATRIX_CODES, ColourTags
from gpuconv.model.colour_space import LOG_TRANSFERS, PRIMARIES, TRANSFER_CODES, Primaries
from gpuconv.model.hdr import HDR_TRANSFERS, HdrMetadata, is_plausible_peak

# The type and the content of each box that describes a picture in HEIF, or a track in MP4.
Boxes: TypeAlias = Sequence[tuple[bytes, bytes]]

MATRIX_NAMES = {code: name for name, code in MATRIX_CODES.items()} | {5: "bt601"}
SAMPLE_ENTRY_BYTES = 86  # In the description of a video track, boxes follow a header and fields of this length.
LINEAR_LIGHT = ColourTags(transfer=8)
_PLAUSIBLE_GAMMAS = (0.1, 10.0)
_PROFILE_TAG_TABLE = 128  # This offset in an ICC profile has the number of tags, and then twelve bytes for each tag.


class Codes(NamedTuple):
    """The H.273 codes of a picture. The code 2 means "unspecified"."""

    primaries: int = 2
    transfer: int = 2
    matrix: int = 2
    is_full_range: bool = True


def colour_tags(profile: object, primaries: int | None = None, transfer: int | None = None) -> ColourTags:
    """Return the tags for an ICC profile and H.273 codes. A profile that is not for RGB or grey is left out.

    The profile overrules the codes, unless they say PQ or HLG. A profile cannot describe those, and beside them it is
    only a substitute for viewers that lack HDR. So a profile that has such codes inside it gives way to them too.
    """
    if isinstance(profile, bytes) and profile[16:20] in (b"RGB ", b"GRAY") and transfer not in HDR_TRANSFERS.values():
        primaries, transfer = _codes_in_profile(profile)
        if transfer not in HDR_TRANSFERS.values():
            return ColourTags(icc_profile=profile)
    return ColourTags(
        primaries=primaries if primaries in PRIMARIES else None,
        transfer=transfer if transfer in TRANSFER_CODES or transfer in LOG_TRANSFERS else None,
    )


def with_hdr(tags: ColourTags, *candidates: HdrMetadata) -> ColourTags:
    """Add HDR metadata, if the tags say PQ or HLG. Each value comes from the first candidate that has it."""
    if tags.transfer not in HDR_TRANSFERS.values():
        return tags
    fields = (next(filter(None, values), values[0]) for values in zip(HdrMetadata(), *candidates, strict=True))
    return replace(tags, hdr=HdrMetadata._make(fields))


def chromaticities(*, red_green_blue: Sequence[float], white: Sequence[float] = ()) -> Primaries:
    """Group a flat list of x and y. The white point is D65 unless it is given."""
    numbers = [*red_green_blue, *white]
    return Primaries(*zip(numbers[::2], numbers[1::2], strict=True))


def plausible_gamma(gamma: float) -> float | None:
    """Return the gamma, or None if no picture could have it."""
    return gamma if _PLAUSIBLE_GAMMAS[0] <= gamma <= _PLAUSIBLE_GAMMAS[1] else None


def mastering_display(content: bytes, *, green_first: bool) -> tuple[float, ...]:
    """Parse SMPTE ST 2086 metadata for `HdrMetadata.mastering`. PNG starts with red, but MP4 and HEVC with green."""
    if len(content) != 24:
        return ()
    *points, max_luminance, min_luminance = struct.unpack(">8H2I", content)
    if green_first:
        points[:6] = points[4:6] + points[:4]
    display = (*(value / 50_000 for value in points), max_luminance / 10_000, min_luminance / 10_000)
    return display if is_plausible_peak(display[8]) else ()


def hdr_metadata(content_light: bytes, mastering: bytes) -> HdrMetadata:
    """Parse the boxes `clli` and `mdcv`, or the SEI messages of HEVC that have the same content."""
    max_cll, max_fall = struct.unpack(">HH", content_light) if len(content_light) == 4 else (0, 0)
    return HdrMetadata(max_cll, max_fall, mastering_display(mastering, green_first=True))


def content_of(boxes: Iterable[tuple[bytes, bytes]], kind: bytes, *labels: bytes) -> bytes:
    """Return the content of the first box of this type, or no bytes. With `labels`, it is what follows one of them."""
    for box_kind, content in boxes:
        if box_kind == kind and (not labels or content[:4] in labels):
            return content[4:] if labels else content
    return b""


def codes_in_boxes(boxes: Boxes) -> Codes | None:
    """Return the codes of a `colr` box. QuickTime's type `nclc` has no range, and is taken as limited."""
    if len(content := content_of(boxes, b"colr", b"nclx", b"nclc")) < 6:
        return None
    primaries, transfer, matrix = struct.unpack_from(">3H", content)
    return Codes(primaries, transfer, matrix, int.from_bytes(content[6:7]) >= 0x80)


def profile_in_boxes(boxes: Boxes) -> bytes:
    """Return the ICC profile of a `colr` box, or no bytes."""
    return content_of(boxes, b"colr", b"prof", b"rICC")


def hdr_in_boxes(boxes: Boxes) -> HdrMetadata:
    """Return the HDR metadata of the boxes `clli` and `mdcv`."""
    return hdr_metadata(content_of(boxes, b"clli"), content_of(boxes, b"mdcv"))


def _codes_in_profile(profile: bytes) -> tuple[int | None, int | None]:
    """Return the primaries and the transfer characteristics in the `cicp` tag, which came with version 4.4 of ICC."""
    start = _PROFILE_TAG_TABLE + 4
    table = profile[start : start + 12 * int.from_bytes(profile[_PROFILE_TAG_TABLE:start])]
    for name, offset, _ in struct.iter_unpack(">4sII", table[: len(table) // 12 * 12]):
        if name == b"cicp" and offset + 10 <= len(profile):
            return profile[offset + 8], profile[offset + 9]
    return None, None
