"""Encodes AVIF stills with the libavif in imagecodecs."""

import struct

import imagecodecs

from gpuconv.errors import OutputError
from gpuconv.filetypes.avif_metadata import box, with_metadata
from gpuconv.filetypes.converted import ConvertedFrame
from gpuconv.filetypes.exif import orientation_of
from gpuconv.model.colour import MATRIX_CODES, ColourTags
from gpuconv.model.colour_space import BT709, BT2020
from gpuconv.model.hdr import HdrMetadata

_SPEED = 6  # This is the default of libavif's own command.
_THREADS = 4  # The bytes depend on the number of threads, so it is the same on every machine.
_LOSSLESS = 100  # At this quality, imagecodecs stores R, G and B as they are.
_MIN_QUALITY_FOR_444 = 90  # Below this quality, chroma is subsampled to 4:2:0.
_IDENTITY_MATRIX, _UNSPECIFIED, _SRGB_TRANSFER = 0, 2, 13  # These are codes of H.273.
# For each EXIF orientation: the quarter turns anticlockwise, and then the axis of a mirror (1 swaps left and right).
_TRANSFORMS = {2: (0, 1), 3: (2, None), 4: (0, 0), 5: (1, 0), 6: (3, None), 7: (3, 0), 8: (1, None)}


def encode_avif(frame: ConvertedFrame, exif: bytes | None, quality: int | None) -> bytes:
    """Return an AVIF file. It is lossless if `quality` is None."""
    format, tags, samples = frame.spec.result.format, frame.spec.result.tags, frame.samples()
    quality = quality or _LOSSLESS
    primaries, transfer, profile = _description(tags)
    matrix = MATRIX_CODES["bt2020" if primaries == BT2020 else "bt601"]
    subsampling = "yuv444" if quality >= _MIN_QUALITY_FOR_444 else "yuv420"
    if format.model == "gray":
        # imagecodecs ignores the quality if it gets one channel, so lossy grey is given to it as RGB.
        samples, subsampling = samples[..., 0] if quality == _LOSSLESS else samples.repeat(3, axis=2), "yuv400"
    elif quality == _LOSSLESS:
        matrix = _IDENTITY_MATRIX
    try:
        file = imagecodecs.avif_encode(
            samples,
            quality,
            speed=_SPEED,
            bitspersample=format.depth,
            pixelformat=subsampling,
            primaries=primaries,
            transfer=transfer,
            matrix=matrix,
            numthreads=_THREADS,
        )
    except imagecodecs.AvifError as error:
        raise OutputError(f"libavif cannot encode this picture ({error}). Make it smaller, or write a PNG.") from error
    properties = ([box(b"colr", b"prof" + profile)] if profile else []) + _hdr_boxes(tags.hdr)
    return with_metadata(bytes(file), properties, _transform_boxes(exif), exif)


def _description(tags: ColourTags) -> tuple[int, int, bytes | None]:
    """Return the codes of the primaries and of the transfer, and the profile. A file has either codes or a profile."""
    if tags.primaries and tags.transfer:
        return tags.primaries, tags.transfer, None
    return (_UNSPECIFIED, _UNSPECIFIED, tags.icc_profile) if tags.icc_profile else (BT709, _SRGB_TRANSFER, None)


def _hdr_boxes(hdr: HdrMetadata) -> list[bytes]:
    def whole(value: float, bits: int) -> int:
        return min(max(round(value), 0), 2**bits - 1)

    boxes = [box(b"clli", struct.pack(">2H", whole(hdr.max_cll, 16), whole(hdr.max_fall, 16)))] if hdr.max_cll else []
    if hdr.mastering:
        # The box has green, blue, red and white, in that order, and then the luminances.
        chromaticities = (whole(50_000 * hdr.mastering[index], 16) for index in (2, 3, 4, 5, 0, 1, 6, 7))
        luminances = (whole(10_000 * nits, 32) for nits in hdr.mastering[8:])
        boxes.append(box(b"mdcv", struct.pack(">8H2I", *chromaticities, *luminances)))
    return boxes


def _transform_boxes(exif: bytes | None) -> list[bytes]:
    """Return the boxes that say what the EXIF orientation says. Viewers of AVIF follow only these."""
    turns, axis = _TRANSFORMS.get(orientation_of(exif, None) or 1, (0, None))
    return ([box(b"irot", bytes([turns]))] if turns else []) + ([] if axis is None else [box(b"imir", bytes([axis]))])
