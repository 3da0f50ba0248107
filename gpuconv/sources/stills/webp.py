"""WebP. libwebp refuses a file for any length that is a little off, so it gets the picture's chunks in a new one."""

import io
from collections.abc import Iterator
from typing import Any, NamedTuple

import imagecodecs
import numpy as np
from numpy.typing import NDArray

from gpuconv.filetypes.orientation import orientation_of
from gpuconv.sources.stills.decoded import Decoded, ImageReader, colour_tags, zero_filled

_BITSTREAMS = (b"VP8 ", b"VP8L")
_FRAME_HEADER_BYTES = 16
_LEAST_FRAME_BYTES = 40


class _Chunk(NamedTuple):
    kind: bytes
    content: bytes
    missing: int  # bytes that it declares past the end of the file


class WebPReader(ImageReader):
    def open(self) -> None:
        data = self.file.part(0)
        chunks = list(_chunks(data, 12))
        self._by_kind = {chunk.kind: chunk for chunk in reversed(chunks)}
        if canvas := self._content(b"VP8X"):
            self.check_size(*(int.from_bytes(canvas[at : at + 3], "little") + 1 for at in (4, 7)))
        found = sum(8 + len(chunk.content) + len(chunk.content) % 2 for chunk in chunks)
        self._missing = int.from_bytes(data[4:8], "little") - 4 - found  # bytes that no chunk accounts for
        if b"ANMF" in self._by_kind:
            self._open_animation(chunks)
        elif not any(kind in self._by_kind for kind in _BITSTREAMS):
            raise EOFError("it ends before its pixels")

    def decode(self, page: int) -> Decoded:
        if b"ANMF" in self._by_kind:
            self._animation.seek(page)
            samples, damage = np.asarray(self._animation), None
        else:
            samples, damage = self._decode_still()
        if self._missing > 0 and not (damage or self.lost_pages):
            self.flawed("it is shorter than its header says")
        exif, xmp, profile = map(self._content, (b"EXIF", b"XMP ", b"ICCP"))
        return Decoded(samples, 8, colour_tags(profile), orientation_of(exif, xmp), exif, damage)

    def _content(self, kind: bytes) -> bytes | None:
        return self._by_kind[kind].content if kind in self._by_kind else None

    def _decode_still(self) -> tuple[NDArray[Any], str | None]:
        """The decoder itself notices if it runs out of data."""
        pixels = next(chunk for kind, chunk in self._by_kind.items() if kind in _BITSTREAMS)
        has_alpha = pixels.kind == b"VP8 " and b"ALPH" in self._by_kind
        before = [self._by_kind[kind] for kind in (b"VP8X", b"ALPH") if has_alpha]
        try:
            return imagecodecs.webp_decode(_file_of([*before, pixels])), None
        except imagecodecs.WebpError:
            if not pixels.missing:
                raise ValueError("its coded data is corrupt") from None
        filled = pixels._replace(content=zero_filled(pixels.content, 2 * pixels.missing))
        try:
            return imagecodecs.webp_decode(_file_of([*before, filled])), "it ends early"
        except imagecodecs.WebpError:
            raise EOFError("it ends early") from None

    def _open_animation(self, chunks: list[_Chunk]) -> None:
        from PIL.WebPImagePlugin import WebPImageFile

        frames = [chunk for chunk in chunks if chunk.kind == b"ANMF"]
        parts = _chunks(frames[-1].content, _FRAME_HEADER_BYTES)
        if frames[-1].missing and not any(part.kind in _BITSTREAMS and not part.missing for part in parts):
            frames, self.lost_pages = frames[:-1], "it ends inside a frame"
        elif self._missing >= _LEAST_FRAME_BYTES and chunks[-1].kind not in (b"EXIF", b"XMP "):  # these come last
            self.lost_pages = "it ends early"
        if not frames:
            raise EOFError(self.lost_pages)
        head = [chunk for chunk in chunks if chunk.kind in (b"VP8X", b"ANIM")]
        self._animation = WebPImageFile(io.BytesIO(_file_of(head + frames)))
        self.pages = len(frames)
        if self.pages > 1:
            self.durations = [int.from_bytes(frame.content[12:15], "little") for frame in frames]


def _chunks(data: bytes, start: int) -> Iterator[_Chunk]:
    while len(head := data[start : start + 8]) == 8 and head[:4].rstrip().isalnum():
        length = int.from_bytes(head[4:], "little")
        content = data[start + 8 : start + 8 + length]
        yield _Chunk(head[:4], content, length - len(content))
        start += 8 + length + length % 2


def _file_of(chunks: list[_Chunk]) -> bytes:
    pieces = [b"WEBP"]
    for kind, content, _ in chunks:
        pieces += kind, len(content).to_bytes(4, "little"), content, bytes(len(content) % 2)
    return b"".join([b"RIFF", sum(map(len, pieces)).to_bytes(4, "little"), *pieces])
