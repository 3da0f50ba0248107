"""JPEG, through imagecodecs' libjpeg-turbo, which lets other threads run meanwhile."""

from imagecodecs import jpeg8_encode

from gpuconv.model.buffers import Bytes
from gpuconv.model.frames import FrameFormat

FULL_CHROMA_FROM = 90
_PROFILE_BYTES = 65_519  # in one segment
MOST_PROFILE_BYTES = 255 * _PROFILE_BYTES


def encode_jpeg(pixels: Bytes, frame_format: FrameFormat, exif: bytes | None, *, quality: int) -> list[bytes]:
    """The file, in pieces. `pixels` is one packed frame of rgb or gray."""
    image = pixels.reshape(frame_format.format.shape(frame_format.size))
    if frame_format.format.model == "gray":
        encoded = bytes(jpeg8_encode(image[..., 0], quality))
    else:
        encoded = bytes(jpeg8_encode(image, quality, subsampling="444" if quality >= FULL_CHROMA_FROM else "420"))
    profile = frame_format.tags.icc_profile or b""
    parts = [profile[start : start + _PROFILE_BYTES] for start in range(0, len(profile), _PROFILE_BYTES)]
    segments = [_segment(0xE1, exif)] if exif else []
    if len(profile) <= MOST_PROFILE_BYTES:
        segments += (_segment(0xE2, b"ICC_PROFILE\0" + bytes([n, len(parts)]) + one) for n, one in enumerate(parts, 1))
    after_jfif = 4 + int.from_bytes(encoded[4:6])
    return [encoded[:after_jfif], *segments, encoded[after_jfif:]] if segments else [encoded]


def _segment(marker: int, content: bytes) -> bytes:
    return bytes([0xFF, marker]) + (len(content) + 2).to_bytes(2) + content
