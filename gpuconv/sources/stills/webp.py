"""Reads WebP files. libwebp refuses a file if any length is slightly wrong, so it gets the chunks in a new file."""

import io
from collections.abc import Iterator
from typing import Any, NamedTuple

import imagecodecs
import numpy as np
from numpy.typing import NDArray

from gpuconv.filetypes.exif import orientation_of
from gpuconv.sources.colour_tags import colour_tags
from gpuconv.sources.stills.decoded import DecodedImage
from gpuconv.sources.stills.reader import ImageReader, pad_truncated

_BITSTREAMS = (b"VP8 ", b"VP8L")  # the chunks of lossy and of lossless pixels
_FRAME_HEADER_BYTES = 16  # An ANMF chunk has so many bytes before the chunks inside it.
_MIN_FRAME_BYTES = 40  # If fewer bytes are missing, no whole frame can be lost.


class _WebPChunk(NamedTuple):
    kind: bytes
    content: bytes
    missing: int  # how many of the bytes that it declares lie past the end of the file


class WebPReader(ImageReader):
    """Reads a WebP still with imagecodecs, or a WebP animation with Pillow."""

    def open(self) -> None:
        data = self.file.read_at(0)
        chunks = list(_read_chunks(data, 12))
        self._chunks = {chunk.kind: chunk for chunk in reversed(chunks)}  # the first of each type
        if canvas := self._content(b"VP8X"):
            self.check_size(*(int.from_bytes(canvas[at : at + 3], "little") + 1 for at in (4, 7)))
        chunk_bytes = sum(8 + len(chunk.content) + len(chunk.content) % 2 for chunk in chunks)
        self._missing = int.from_bytes(data[4:8], "little") - 4 - chunk_bytes  # declared bytes that are in no chunk
        if b"ANMF" in self._chunks:
            self._open_animation(chunks)
        elif not any(kind in self._chunks for kind in _BITSTREAMS):
            raise EOFError("it ends before its pixels")

    def decode(self, page: int) -> DecodedImage:
        if b"ANMF" in self._chunks:
            self._animation.seek(page)
            samples, damage = np.asarray(self._animation), None
        else:
            samples, damage = self._decode_still()
        if self._missing > 0 and not (damage or self.lost_pages):
            self.warn_of_flaw("it is shorter than its header says")
        exif, xmp, profile = map(self._content, (b"EXIF", b"XMP ", b"ICCP"))
        return DecodedImage(samples, 8, colour_tags(profile), orientation_of(exif, xmp), exif, damage)

    def _content(self, kind: bytes) -> bytes | None:
        return self._chunks[kind].content if kind in self._chunks else None

    def _decode_still(self) -> tuple[NDArray[Any], str | None]:
        """Return the samples and any damage. A short chunk is damage only if the decoder runs out of data."""
        bitstream = next(chunk for kind, chunk in self._chunks.items() if kind in _BITSTREAMS)
        has_alpha_chunk = bitstream.kind == b"VP8 " and b"ALPH" in self._chunks
        leading = [self._chunks[b"VP8X"], self._chunks[b"ALPH"]] if has_alpha_chunk else []
        try:
            return imagecodecs.webp_decode(_join_chunks([*leading, bitstream])), None
        except imagecodecs.WebpError:
            if not bitstream.missing:
                raise ValueError("its coded data is corrupt") from None
        padded = bitstream._replace(content=pad_truncated(bitstream.content, 2 * bitstream.missing))
        try:
            return imagecodecs.webp_decode(_join_chunks([*leading, padded])), "it ends early"
        except imagecodecs.WebpError:
            raise EOFError("it ends early") from None

    def _open_animation(self, chunks: list[_WebPChunk]) -> None:
        """Give the whole frames to Pillow, and note whether any are lost after them."""
        from PIL.WebPImagePlugin import WebPImageFile

        frames = [chunk for chunk in chunks if chunk.kind == b"ANMF"]
        last_parts = _read_chunks(frames[-1].content, _FRAME_HEADER_BYTES)
        if frames[-1].missing and not any(part.kind in _BITSTREAMS and not part.missing for part in last_parts):
            frames, self.lost_pages = frames[:-1], "it ends inside a frame"
        # EXIF and XMP come after all the frames, so a file that ends in them has lost none.
        elif self._missing >= _MIN_FRAME_BYTES and chunks[-1].kind not in (b"EXIF", b"XMP "):
            self.lost_pages = "it ends early"
        if not frames:
            raise EOFError(self.lost_pages)
        headers = [chunk for chunk in chunks if chunk.kind in (b"VP8X", b"ANIM")]
        self._animation = WebPImageFile(io.BytesIO(_join_chunks(headers + frames)))
        self.pages = len(frames)
        if self.pages > 1:
            self.durations = [int.from_bytes(frame.content[12:15], "little") for frame in frames]


def _read_chunks(data: bytes, start: int) -> Iterator[_WebPChunk]:
    while len(head := data[start : start + 8]) == 8 and head[:4].rstrip().isalnum():
        length = int.from_bytes(head[4:], "little")
        content = data[start + 8 : start + 8 + length]
        yield _WebPChunk(head[:4], content, length - len(content))
        start += 8 + length + length % 2


def _join_chunks(chunks: list[_WebPChunk]) -> bytes:
    """Return a WebP file with these chunks, in which every length is correct."""
    pieces = [b"WEBP"]
    for kind, content, _ in chunks:
        pieces += kind, len(content).to_bytes(4, "little"), content, bytes(len(content) % 2)
    return b"".join([b"RIFF", sum(map(len, pieces)).to_bytes(4, "little"), *pieces])
