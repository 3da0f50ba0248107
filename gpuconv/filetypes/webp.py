"""Encodes WebP stills and animations with the libwebp in Pillow.

Pillow's own encoder of animations keeps every frame in memory. So here each frame is encoded as a still, and its
chunks are put into the animation.
"""

import io
import struct
from collections.abc import Callable
from functools import partial

import numpy as np
from PIL import Image, WebPImagePlugin

from gpuconv.errors import OutputError
from gpuconv.filetypes.animation import AnimationEncoder, Area, area_around
from gpuconv.filetypes.converted import Pieces
from gpuconv.model.buffers import Bytes
from gpuconv.model.frames import FrameFormat

_ANIMATION, _EXIF, _ALPHA, _PROFILE = 0x02, 0x08, 0x10, 0x20  # These are flags in the VP8X chunk.
_NO_BLENDING = b"\x02"  # With this flag, a frame replaces the pixels under it, and their alpha too.
_MACROBLOCK = 16  # On this grid, a part of a lossy frame has the same blocks as the whole frame.
_LOSSLESS_EFFORT = 75  # This is libwebp's default.


def encode_webp(samples: Bytes, quality: int | None, profile: bytes | None = None, exif: bytes | None = None) -> bytes:
    """Return a WebP still. It is lossless if `quality` is None."""
    file = io.BytesIO()
    try:
        Image.fromarray(samples[..., 0] if samples.shape[2] == 1 else samples).save(
            file,
            WebPImagePlugin.WebPImageFile.format,
            lossless=quality is None,
            exact=quality is None,  # Otherwise libwebp changes the colours of transparent pixels.
            quality=quality or _LOSSLESS_EFFORT,
            icc_profile=profile,
            exif=exif or b"",
        )
    except ValueError as error:  # Lossy WebP has room for only 512 KiB of block headers.
        raise OutputError(
            f"libwebp cannot encode this picture ({error}). Lower --quality, add --lossless, or write a PNG."
        ) from error
    return file.getvalue()


class AnimatedWebP(AnimationEncoder):
    """Stores only the rectangle in which a frame differs from the one before it."""

    ticks_per_second, min_delay, max_delay = 1000, 11, 2**24 - 1
    max_bytes = 2**32 - 2
    is_parallel = True

    def __init__(self, frame_format: FrameFormat, exif: bytes | None, quality: int | None) -> None:
        self._size, self._profile = frame_format.size, frame_format.tags.icc_profile
        self._exif, self._quality = exif, quality
        self._previous: Bytes | None = None
        self._has_alpha = False

    def header(self, length: int) -> bytes:
        flags = _ANIMATION | _ALPHA * self._has_alpha | _EXIF * bool(self._exif) | _PROFILE * bool(self._profile)
        canvas = _chunk(b"VP8X", struct.pack("<I", flags) + _numbers(self._size.width - 1, self._size.height - 1))
        profile = _chunk(b"ICCP", self._profile) if self._profile else b""
        looping = _chunk(b"ANIM", bytes(6))  # The background is transparent, and a loop count of 0 means for ever.
        return b"RIFF" + struct.pack("<I", max(0, length - 8)) + b"WEBP" + canvas + profile + looping

    def add(self, samples: Bytes, delay: int) -> Callable[[], Pieces]:
        previous, self._previous = self._previous, samples
        return partial(self._frame, previous, samples, delay)

    def end(self) -> Pieces:
        return [_chunk(b"EXIF", self._exif.removeprefix(b"Exif\0\0"))] if self._exif else []

    def _frame(self, previous: Bytes | None, samples: Bytes, delay: int) -> Pieces:
        rows, columns = area = self._changed_area(previous, samples)
        part = samples[area]
        if part.shape[2] == 4 and part[..., 3].min() < 255:
            self._has_alpha = True
        still = encode_webp(part, self._quality)
        chunks = still[30:] if still[12:16] == b"VP8X" else still[12:]  # A frame has no headers of its own.
        place = _numbers(columns.start // 2, rows.start // 2, part.shape[1] - 1, part.shape[0] - 1, delay)
        return [_chunk(b"ANMF", place + _NO_BLENDING + chunks)]

    def _changed_area(self, previous: Bytes | None, samples: Bytes) -> Area:
        if previous is None:
            return slice(0, self._size.height), slice(0, self._size.width)
        differs = np.logical_or.reduce([previous[..., n] != samples[..., n] for n in range(samples.shape[2])])
        return area_around(differs, _MACROBLOCK)


def _chunk(kind: bytes, content: bytes) -> bytes:
    return kind + struct.pack("<I", len(content)) + content + bytes(len(content) % 2)


def _numbers(*values: int) -> bytes:
    """Return numbers of 24 bits."""
    return b"".join(value.to_bytes(3, "little") for value in values)
