"""Reads Truevision TGA files.

Pillow is not used, because it refuses two things that old programs write: 15-bit pixels, and runs that continue into
the next row.
"""

import struct
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuconv.filetypes.signatures import TGA_FOOTER
from gpuconv.sources.stills.decoded import DecodedImage, unpremultiply
from gpuconv.sources.stills.reader import ImageReader

_HEADER = struct.Struct("<BBBHHB4xHHBB")
_FOOTER_BYTES = 26  # the offsets of the extension area and of the developer area, and then TGA_FOOTER
_COLOUR_MAPPED, _GREY, _RUN_LENGTH = 1, 3, 8  # in the image type; the last is a flag
_ALPHA_BITS, _RIGHT_TO_LEFT, _TOP_TO_BOTTOM = 0x0F, 0x10, 0x20  # in the image descriptor
_ALPHA_TYPE_OFFSET, _STRAIGHT, _PREMULTIPLIED = 494, 3, 4  # a field of the extension area, and two of its values


class TgaReader(ImageReader):
    """Reads a TGA file, with or without a colour map and run-length encoding."""

    def open(self) -> None:
        self._data = self.file.read_at(0)
        self.check_size(*_HEADER.unpack_from(self._data)[6:8])

    def decode(self, page: int) -> DecodedImage:
        data = self._data
        id_size, has_map, kind, first_entry, entries, entry_bits, width, height, bits, flags = _HEADER.unpack_from(data)
        pixel_bytes, entry_bytes, map_start = (bits + 7) // 8, (entry_bits + 7) // 8, _HEADER.size + id_size
        start, length = map_start + has_map * entries * entry_bytes, width * height * pixel_bytes
        end = len(data) - _FOOTER_BYTES if data.endswith(TGA_FOOTER) else len(data)
        stored, damage = data[start:end][:length], None
        if kind & _RUN_LENGTH:
            stored, damage = _decode_runs(data[start:end], pixel_bytes, length)
        if not stored:
            raise EOFError("it ends before its pixels")
        samples = np.frombuffer(stored.ljust(length, b"\0"), np.uint8).reshape(height, width, pixel_bytes)
        if kind % _RUN_LENGTH == _COLOUR_MAPPED:
            palette = _to_rgb(np.frombuffer(data[map_start:start], np.uint8).reshape(entries, entry_bytes))
            samples = palette[samples.view(f"<u{pixel_bytes}")[..., 0].astype(np.int32) - first_entry]
        elif kind % _RUN_LENGTH != _GREY:
            samples = _to_rgb(samples)
        samples = samples[:: 1 if flags & _TOP_TO_BOTTOM else -1, :: -1 if flags & _RIGHT_TO_LEFT else 1]
        if samples.shape[2] in (2, 4):
            samples = self._interpret_last_channel(samples, declares_alpha=bool(flags & _ALPHA_BITS))
        return DecodedImage(samples, damage="it ends early" if len(stored) < length else damage)

    def _interpret_last_channel(self, samples: NDArray[Any], *, declares_alpha: bool) -> NDArray[Any]:
        """Return the samples with straight alpha, or without their last channel if that is only padding.

        The extension area says which it is. If there is none, the channel is padding if it is all zeros and the header
        declares no alpha.
        """
        extension = int.from_bytes(self._data[-_FOOTER_BYTES:][:4], "little") if self._data.endswith(TGA_FOOTER) else 0
        alpha_type = self._data[extension + _ALPHA_TYPE_OFFSET :][:1] if extension else b""
        if alpha_type and alpha_type[0] == _PREMULTIPLIED:
            return unpremultiply(samples, 255)
        is_alpha = alpha_type[0] == _STRAIGHT if alpha_type else declares_alpha or samples[..., -1].any()
        return samples if is_alpha else samples[..., :-1]


def _decode_runs(packets: bytes, pixel_bytes: int, length: int) -> tuple[bytes, str | None]:
    """Return at most `length` bytes of pixels, and any damage.

    Each packet has a count, and then either one pixel to repeat or that many pixels. A last packet that is too long is
    harmless, and so are bytes after the last packet. Both together mean that pixels were read as counts.
    """
    pixels, offset = bytearray(), 0
    while len(pixels) < length and offset < len(packets):
        is_run, count = packets[offset] > 127, packets[offset] % 128 + 1
        end = offset + 1 + (pixel_bytes if is_run else count * pixel_bytes)
        pixels += packets[offset + 1 : end] * (count if is_run and end <= len(packets) else 1)
        offset = end
    is_damaged = len(pixels) > length and offset < len(packets)
    return bytes(pixels[:length]), "its runs do not add up to its number of pixels" if is_damaged else None


def _to_rgb(stored: NDArray[Any]) -> NDArray[Any]:
    """Return RGB or RGBA. The top bit of a 16-bit pixel is ignored, because programs disagree on what it means."""
    if stored.shape[-1] != 2:
        return stored[..., [2, 1, 0, 3][: stored.shape[-1]]]
    levels = stored.view("<u2") >> np.array([10, 5, 0], np.uint16) & 31
    return np.asarray((levels * 255 + 15) // 31, np.uint8)
