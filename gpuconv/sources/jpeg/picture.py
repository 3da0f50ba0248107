"""Decodes one JPEG picture, and checks it for damage.

It uses simplejpeg, because Pillow and imagecodecs hide libjpeg's warnings about corrupt data.
"""

import re
from contextlib import suppress
from typing import Any

import numpy as np
import simplejpeg
from numpy.typing import NDArray

from gpuconv.errors import InputError
from gpuconv.model.geometry import Size, check_limits
from gpuconv.sources.jpeg.scans import may_have_zeroed_bytes, scans_are_whole
from gpuconv.sources.jpeg.segments import JpegSegment, Marker, frame_header, join_segments, read_segments

_COLOUR_SPACES = {1: "gray", 4: "cmyk"}  # by the number of components; any other number means RGB
# These warnings of libjpeg always mean that pixels are lost.
_LOSS_WARNING = re.compile("premature end|bad (Huffman|arithmetic) code|instead of RST")
_ALL_COEFFICIENTS = 2**64 - 1  # a mask with one bit for each coefficient of a block


class JpegPicture:
    """One JPEG picture, which can be decoded and checked for damage.

    libjpeg reports only its first warning. It therefore gets the picture without metadata and stray bytes, so that no
    warning about those can hide damage.
    """

    def __init__(self, data: bytes) -> None:
        self.segments = read_segments(data)
        frame = frame_header(self.segments)
        if not frame or all(segment.marker != Marker.START_OF_SCAN for segment in self.segments):
            raise EOFError("it ends before its pixels")
        self.frame, self.has_end = frame, self.segments[-1].marker == Marker.END_OF_IMAGE
        self._essentials: list[JpegSegment] = []  # the segments that libjpeg gets
        # For each component, this has a mask of the coefficients whose lowest bit no scan has coded yet.
        self._incomplete = dict.fromkeys(frame.sampling, _ALL_COEFFICIENTS)
        for segment in self.segments:
            self._keep_if_essential(segment)
            if not any(self._incomplete.values()):
                break

    def find_damage(self, name: str) -> str | None:
        """Return the reason why pixels are lost, if any are. `name` is that of the file that holds the picture."""
        check_limits(Size(self.frame.width, self.frame.height), f"A JPEG in {name}", InputError)
        # A small scale is faster. But libjpeg cannot scale a lossless JPEG, and would write past simplejpeg's buffer.
        return self.decode_and_check(min_side=0 if self.frame.lossless else 1)[1]

    def decode_and_check(self, min_side: int = 0) -> tuple[NDArray[Any] | None, str | None]:
        """Return the samples, or None if libjpeg gives a warning, and the damage, or None if there is none.

        With a `min_side` above 0, the picture is decoded at the smallest scale that keeps so many pixels on each side.
        """
        segments = self._essentials
        samples, warning = self._decode_strictly(segments, min_side)
        if warning and segments[-1].coded.endswith(b"\0\0"):  # Some cameras pad the last scan with zeros.
            coded = segments[-1].coded.rstrip(b"\0")
            stuffing = b"\0" if coded.endswith(b"\xff") else b""  # In coded data, a zero always follows 0xFF.
            unpadded = [*segments[:-1], segments[-1]._replace(coded=coded + stuffing)]
            if (samples := self._decode_strictly(unpadded, min_side)[0]) is not None:
                segments, warning = unpadded, ""
        if _LOSS_WARNING.search(warning):
            return samples, warning
        if self.frame.arithmetic or self.frame.lossless:  # `scans_are_whole` cannot read these codes.
            is_whole = "extraneous" not in warning and (self.has_end or not self.frame.arithmetic)
        else:
            is_doubtful = warning or may_have_zeroed_bytes(self.frame, segments)
            is_whole = not is_doubtful or scans_are_whole(self.frame, segments)
        if not is_whole:
            return samples, "its coded data is corrupt"
        return samples, "some of its scans are missing" if any(self._incomplete.values()) else None

    def decode_leniently(self) -> NDArray[Any]:
        """Decode as many scans as libjpeg accepts. Unlike simplejpeg, imagecodecs also accepts unusual subsampling."""
        import imagecodecs

        ends = [end for end, segment in enumerate(self._essentials, 1) if segment.marker == Marker.START_OF_SCAN]
        for end in reversed(ends[1:]):
            with suppress(imagecodecs.Jpeg8Error):
                return np.asarray(imagecodecs.jpeg8_decode(join_segments(self._essentials[:end])))
        return np.asarray(imagecodecs.jpeg8_decode(join_segments(self._essentials[: ends[0]])))

    def _keep_if_essential(self, segment: JpegSegment) -> None:
        """Keep a segment that decoding needs, with its harmless flaws corrected. Note what each scan completes."""
        marker, content = segment.marker, segment.content
        if marker == Marker.START_OF_SCAN and len(content) >= 6:
            if not (self.frame.progressive or self.frame.lossless):  # Some phones write zeros in these unused fields.
                content = content[:-3] + b"\0\x3f\0"
            first, last, approximation = (0, 63, 0) if self.frame.lossless else content[-3:]
            if not approximation & 15:  # The scan codes the lowest bit of the coefficients from `first` to `last`.
                for component in content[1:-3:2]:
                    self._incomplete[component] = self._incomplete.get(component, 0) & ~(2 ** (last + 1) - 2**first)
        elif marker == Marker.APP0 and content.startswith(b"JFIF\0"):
            content = b"JFIF\0\1" + content[6:]  # libjpeg warns of any other major version.
        elif marker not in Marker.FRAME_STARTS and marker not in Marker.CODING_PARAMETERS:
            return
        self._essentials.append(segment._replace(content=content))

    def _decode_strictly(self, segments: list[JpegSegment], min_side: int) -> tuple[NDArray[Any] | None, str]:
        """Return the samples and no text, or None and libjpeg's first warning, which simplejpeg raises."""
        data, colour_space = join_segments(segments), _COLOUR_SPACES.get(len(self.frame.sampling), "rgb")
        try:
            return simplejpeg.decode_jpeg(data, colour_space, min_width=min_side, min_height=min_side), ""
        except ValueError as error:
            return None, str(error) or "libjpeg refuses it"
