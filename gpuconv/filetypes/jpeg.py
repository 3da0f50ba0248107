"""Encodes JPEG files with libjpeg-turbo, which lets other Python threads run while it works.

Only simplejpeg takes planes. RGB and grey go to imagecodecs, because below quality 96 simplejpeg 1.9 always uses the
less accurate of the two DCTs.
"""

from gpuconv.model.buffers import Bytes
from gpuconv.model.frames import FrameFormat

_APP1, _APP2 = 0xE1, 0xE2  # These are the markers of the segments for EXIF data and for an ICC profile.
# An ICC profile is split into at most 255 segments, each of which holds this many of its bytes.
_PROFILE_BYTES = 65_519
MOST_PROFILE_BYTES = 255 * _PROFILE_BYTES


def encode_jpeg(
    pixels: Bytes, frame_format: FrameFormat, exif: bytes | None, *, quality: int, subsampling: str | None
) -> list[bytes]:
    """Return a JPEG file in pieces. `pixels` is one packed frame of rgb or gray, or the JPEG's own YUV planes.

    `subsampling` applies to RGB. An ICC profile that is longer than `MOST_PROFILE_BYTES` is left out.
    """
    if frame_format.format.model == "yuv":
        from simplejpeg import encode_jpeg_yuv_planes

        planes = (pixels[plane.offset : plane.end].reshape(plane.rows, -1) for plane in frame_format.layout.planes)
        encoded = bytes(encode_jpeg_yuv_planes(*planes, quality=quality))
    else:
        from imagecodecs import jpeg8_encode

        image = pixels.reshape(frame_format.shape)
        encoded = bytes(jpeg8_encode(image if subsampling else image[..., 0], quality, subsampling=subsampling))
    profile = frame_format.tags.icc_profile or b""
    parts = [profile[start : start + _PROFILE_BYTES] for start in range(0, len(profile), _PROFILE_BYTES)]
    segments = [_segment(_APP1, exif)] if exif else []
    if len(profile) <= MOST_PROFILE_BYTES:
        for number, part in enumerate(parts, 1):
            segments.append(_segment(_APP2, b"ICC_PROFILE\0" + bytes([number, len(parts)]) + part))
    after_jfif = 4 + int.from_bytes(encoded[4:6])  # The new segments must follow the JFIF segment.
    return [encoded[:after_jfif], *segments, encoded[after_jfif:]] if segments else [encoded]


def _segment(marker: int, content: bytes) -> bytes:
    return bytes([0xFF, marker]) + (len(content) + 2).to_bytes(2) + content
