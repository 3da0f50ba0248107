"""Truevision TGA. Pillow refuses runs that go on into the next row, and 15-bit pixels, which old programs write."""

import struct
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuconv.filetypes.signatures import TGA_FOOTER
from gpuconv.sources.stills.decoded import Decoded, ImageReader, straightened

_HEADER = struct.Struct("<BBBHHB4xHHBB")
_MAPPED, _GREY, _RUN_LENGTH = 1, 3, 8  # in the image type
_RIGHT_TO_LEFT, _TOP_TO_BOTTOM = 0x10, 0x20
_ALPHA_TYPE_AT, _STRAIGHT, _PREMULTIPLIED = 494, 3, 4  # in the extension area


class TgaReader(ImageReader):
    def open(self) -> None:
        self._data = self.file.part(0)
        self.check_size(*_HEADER.unpack_from(self._data)[6:8])

    def decode(self, page: int) -> Decoded:
        data = self._data
        skip, has_map, kind, first, entries, entry_bits, width, height, bits, flags = _HEADER.unpack_from(data)
        size, entry_size, map_start = (bits + 7) // 8, (entry_bits + 7) // 8, _HEADER.size + skip
        start, length = map_start + has_map * entries * entry_size, width * height * size
        end = len(data) - 26 if data.endswith(TGA_FOOTER) else len(data)
        stored, damage = data[start:end][:length], None
        if kind & _RUN_LENGTH:
            stored, is_in_step = _expanded(data[start:end], size, length)
            damage = None if is_in_step else "its runs do not add up to its pixels"
        if not stored:
            raise EOFError("it ends before its pixels")
        samples = np.frombuffer(stored.ljust(length, b"\0"), np.uint8).reshape(height, width, size)
        if kind % _RUN_LENGTH == _MAPPED:
            palette = _colours(np.frombuffer(data[map_start:start], np.uint8).reshape(entries, entry_size))
            samples = palette[samples.view(f"<u{size}")[..., 0].astype(np.int32) - first]
        elif kind % _RUN_LENGTH != _GREY:
            samples = _colours(samples)
        samples = samples[:: 1 if flags & _TOP_TO_BOTTOM else -1, :: -1 if flags & _RIGHT_TO_LEFT else 1]
        if samples.shape[2] in (2, 4):
            samples = self._with_true_alpha(samples, declared=bool(flags & 15))
        return Decoded(samples, damage="it ends early" if len(stored) < length else damage)

    def _with_true_alpha(self, samples: NDArray[Any], *, declared: bool) -> NDArray[Any]:
        """The last channel may be padding. The extension area says so; without one, undeclared zeros are padding."""
        extension = int.from_bytes(self._data[-26:-22], "little") if self._data.endswith(TGA_FOOTER) else 0
        alpha_type = self._data[extension + _ALPHA_TYPE_AT :][:1] if extension else b""
        if alpha_type and alpha_type[0] == _PREMULTIPLIED:
            return straightened(samples, 255)
        is_alpha = alpha_type[0] == _STRAIGHT if alpha_type else declared or samples[..., -1].any()
        return samples if is_alpha else samples[..., :-1]


def _expanded(packets: bytes, size: int, length: int) -> tuple[bytes, bool]:
    """Return the pixels, and whether the packets were in step. Each has a count, and one pixel to repeat or so many.

    A last packet that is too long is harmless, and so are bytes after it. Both together mean that pixels were taken
    for counts.
    """
    pixels, at = bytearray(), 0
    while len(pixels) < length and at < len(packets):
        is_run, count = packets[at] > 127, packets[at] % 128 + 1
        end = at + 1 + (size if is_run else count * size)
        pixels += packets[at + 1 : end] * (count if is_run and end <= len(packets) else 1)
        at = end
    return bytes(pixels[:length]), len(pixels) <= length or at >= len(packets)


def _colours(stored: NDArray[Any]) -> NDArray[Any]:
    """Return RGB or RGBA. The top bit of two bytes is ignored, since programs disagree on what it means."""
    if stored.shape[-1] != 2:
        return stored[..., [2, 1, 0, 3][: stored.shape[-1]]]
    levels = stored.view("<u2") >> np.array([10, 5, 0], np.uint16) & 31
    return np.asarray((levels * 255 + 15) // 31, np.uint8)
