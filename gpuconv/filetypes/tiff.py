"""Encodes TIFF files with tifffile, in strips that are compressed with Deflate."""

import io
import struct
from collections.abc import Callable
from pathlib import Path
from typing import Any

import tifffile

from gpuconv.filetypes.converted import ConvertedFrame
from gpuconv.filetypes.exif import ORIENTATION_TAG, orientation_of, quiet_exif
from gpuconv.model.colour_space import SRGB
from gpuconv.planning.spec import Spec

_MAX_CLASSIC_BYTES = 2**32 - 2**26  # More samples than this may not fit the 32-bit offsets, and need BigTIFF.
_TEXT_TAGS = (270, 271, 272, 305, 306, 315, 33432)  # the description, make, model, software, date, artist and copyright
_DIRECTORY_TAGS = (34665, 34853)  # These point to the Exif and the GPS directory.
_INTEROPERABILITY_TAG = 40965  # This points to a directory that describes only JPEG files.
_LONG_TYPE = 4


def encode_tiff(frame: ConvertedFrame, exif: bytes | None, warn: Callable[[str], None]) -> bytes:
    """Return a TIFF file."""
    format, samples = frame.spec.result.format, frame.samples()
    is_big = samples.nbytes > _MAX_CLASSIC_BYTES
    if is_big and exif:
        warn("A TIFF of this size is written as BigTIFF, so its EXIF data is not kept.")
    tags, directories = _split_exif(exif) if exif and not is_big else ([], {})
    # tifffile refuses the tags that point to directories. So the unused tag before each reserves the room for it.
    tags += [(tag - 1, "B", None, _directory_bytes(tag, entries, 0), True) for tag, entries in directories.items()]
    file = io.BytesIO()
    tifffile.imwrite(
        file,
        samples[..., 0] if format.model == "gray" else samples,
        byteorder="<",
        bigtiff=is_big,
        photometric="minisblack" if format.model == "gray" else "rgb",
        planarconfig=None if format.model == "gray" else "contig",
        extrasamples=["unassalpha"] if format.has_alpha else None,
        compression="adobe_deflate",
        predictor=not format.is_float,  # Many readers lack the predictor for floats.
        iccprofile=_profile(frame.spec),
        extratags=tags,
        metadata=None,
        software=False,
        maxworkers=1,
    )
    if directories:
        _fill_in_directories(file, directories)
    return file.getvalue()


def _profile(spec: Spec) -> bytes | None:
    """Return the profile to store. Many viewers take floats with no profile for linear light, so sRGB floats get one.

    Grey floats that came without a description stay without one, because they are usually measurements.
    """
    result, spaces = spec.result, spec.spaces
    is_data = spec.source.format.is_float and result.format.model == "gray" and spaces.source.origin == "guess"
    if result.tags.icc_profile or not result.format.is_float or spaces.result != SRGB or is_data:
        return result.tags.icc_profile
    from gpuconv.planning.icc import profile_of_space

    return profile_of_space(SRGB, grey=result.format.model == "gray")


@quiet_exif()
def _split_exif(exif: bytes) -> tuple[list[Any], dict[int, dict[int, Any]]]:
    """Return the tags that describe the photo, as tifffile takes them, and the entries of each further directory."""
    from PIL import Image

    parsed = Image.Exif()
    parsed.load(exif)
    texts = {tag: text for tag in _TEXT_TAGS if isinstance(text := parsed.get(tag), str) and text}
    tags: list[Any] = [(tag, "s", 0, text.encode("latin-1", "replace"), True) for tag, text in texts.items()]
    if (orientation := orientation_of(exif, None)) in range(1, 9):
        tags.append((ORIENTATION_TAG, "H", 1, orientation, True))
    directories = {tag: parsed.get_ifd(tag) for tag in _DIRECTORY_TAGS if tag in parsed}
    for entries in directories.values():
        entries.pop(_INTEROPERABILITY_TAG, None)
    return tags, {tag: entries for tag, entries in directories.items() if entries}


@quiet_exif()
def _directory_bytes(tag: int, entries: dict[int, Any], offset: int) -> bytes:
    """Return the directory that `tag` points to, for this offset in the file."""
    from PIL.TiffImagePlugin import ImageFileDirectory_v2

    directory = ImageFileDirectory_v2(prefix=b"II", group=tag)
    directory.update(entries)
    return directory.tobytes(offset)


def _fill_in_directories(file: io.BytesIO, directories: dict[int, dict[int, Any]]) -> None:
    """Write each directory into the room that was reserved for it, and make the tag of that room point to it."""
    file.seek(0)
    with tifffile.TiffFile(file) as tiff:
        rooms = {tag: tiff.pages.first.tags[tag - 1] for tag in directories}
    for tag, room in rooms.items():
        file.seek(room.valueoffset)
        file.write(_directory_bytes(tag, directories[tag], room.valueoffset))
        file.seek(room.offset)
        file.write(struct.pack("<2H2I", tag, _LONG_TYPE, 1, room.valueoffset))


def is_complete_tiff(path: str | Path, length: int) -> bool:
    """Return whether the first page of a TIFF file has its directory, and all its strips or tiles."""
    try:
        with tifffile.TiffFile(path) as tiff:
            page = tiff.pages.first
            ends = [start + size for start, size in zip(page.dataoffsets, page.databytecounts, strict=True)]
    except (ValueError, LookupError, TypeError, struct.error):
        return False
    return bool(ends) and max(ends) <= length
