"""JPEG. simplejpeg decodes it, because Pillow and imagecodecs hide libjpeg's complaints about corrupt data."""

import re
from contextlib import suppress
from typing import Any

import numpy as np
import simplejpeg
from numpy.typing import NDArray

from gpuconv.errors import InputError
from gpuconv.filetypes.orientation import orientation_of
from gpuconv.model.geometry import Size, check_limits
from gpuconv.sources.stills import jpeg_scans
from gpuconv.sources.stills.decoded import Decoded, ImageReader, colour_tags
from gpuconv.sources.stills.jpeg_segments import (
    END_OF_IMAGE,
    FRAME_STARTS,
    HUFFMAN_TABLES,
    RESTART_INTERVAL,
    START_OF_SCAN,
    Segment,
    frame_header,
    read_segments,
)

_JFIF, _METADATA, _PROFILE, _ADOBE = 0xE0, 0xE1, 0xE2, 0xEE
_CODING = FRAME_STARTS | {HUFFMAN_TABLES, RESTART_INTERVAL, 0xCC, 0xDB}  # and the other two kinds of table
_COLOUR_SPACES = {1: "gray", 4: "cmyk"}
# libjpeg's complaints that always mean lost pixels.
_LOSS = re.compile("premature end|bad (Huffman|arithmetic) code|instead of RST")
_ALL_COEFFICIENTS = 2**64 - 1


class JpegReader(ImageReader):
    def open(self) -> None:
        self._jpeg = Jpeg(self.file.part(0))
        self.check_size(self._jpeg.frame.width, self._jpeg.frame.height)

    def decode(self, page: int) -> Decoded:
        jpeg = self._jpeg
        samples, damage = jpeg.check()
        if samples is None:
            samples = jpeg.decode_leniently()
        if not (damage or jpeg.has_end):
            self.flawed("its end marker is missing")
        profile, exif = self._profile(), b"".join(self._contents(_METADATA, b"Exif\0\0"))
        if len(jpeg.frame.sampling) == 4:
            from gpuconv.sources.stills.inks import rgb_of_inks

            samples = rgb_of_inks(~samples, profile)  # Adobe stores them inverted, and everyone follows that
        xmp = b"".join(self._contents(_METADATA, b"http://ns.adobe.com/xap/1.0/\0"))
        return Decoded(samples, 8, colour_tags(profile), orientation_of(exif, xmp), exif or None, damage)

    def _contents(self, marker: int, label: bytes) -> list[bytes]:
        contents = (segment.content for segment in self._jpeg.segments if segment.marker == marker)
        return [content[len(label) :] for content in contents if content.startswith(label)]

    def _profile(self) -> bytes | None:
        """Each part starts with its number and the count of parts."""
        parts = sorted(self._contents(_PROFILE, b"ICC_PROFILE\0"))
        if parts and int.from_bytes(parts[0][1:2]) != len(parts):
            self.flawed("its colour profile is incomplete, and is left out")
            return None
        return b"".join(part[2:] for part in parts) or None


class Jpeg:
    """One picture. libjpeg gets it without metadata and stray bytes, so that no complaint about those hides damage."""

    def __init__(self, data: bytes) -> None:
        self.segments = read_segments(data)
        frame = frame_header(self.segments)
        if not frame or all(segment.marker != START_OF_SCAN for segment in self.segments):
            raise EOFError("it ends before its pixels")
        self.frame, self.has_end = frame, self.segments[-1].marker == END_OF_IMAGE
        self._essentials: list[Segment] = []
        self._missing = dict.fromkeys(frame.sampling, _ALL_COEFFICIENTS)  # a bit for each that lacks its lowest bit
        for segment in self.segments:
            self._take(segment)
            if not any(self._missing.values()):
                break

    def damage(self, name: str) -> str | None:
        """Check it at a small scale. libjpeg cannot scale a lossless one, and would write past simplejpeg's buffer."""
        check_limits(Size(self.frame.width, self.frame.height), f"A JPEG in {name}", InputError)
        return self.check(least_side=0 if self.frame.lossless else 1)[1]

    def check(self, least_side: int = 0) -> tuple[NDArray[Any] | None, str | None]:
        """Return the samples if libjpeg has no complaint, and the damage if there is any."""
        segments = self._essentials
        samples, complaint = self._decode_strictly(segments, least_side)
        if complaint and segments[-1].coded.endswith(b"\0\0"):  # some cameras pad the last scan
            coded = segments[-1].coded.rstrip(b"\0")
            unpadded = [*segments[:-1], segments[-1]._replace(coded=coded + b"\0" * coded.endswith(b"\xff"))]
            if (samples := self._decode_strictly(unpadded, least_side)[0]) is not None:
                segments, complaint = unpadded, ""
        if _LOSS.search(complaint):
            return samples, complaint
        if self.frame.arithmetic or self.frame.lossless:  # these codes cannot be walked here
            whole = "extraneous" not in complaint and (self.has_end or not self.frame.arithmetic)
        else:
            doubtful = complaint or jpeg_scans.may_have_zeroed_bytes(self.frame, segments)
            whole = not doubtful or jpeg_scans.scans_are_whole(self.frame, segments)
        return samples, self._missing_scans() if whole else "its coded data is corrupt"

    def decode_leniently(self) -> NDArray[Any]:
        """Decode as many scans as libjpeg accepts. This library also takes unusual subsampling."""
        import imagecodecs

        ends = [end for end, segment in enumerate(self._essentials, 1) if segment.marker == START_OF_SCAN]
        for end in ends[:0:-1]:
            with suppress(imagecodecs.Jpeg8Error):
                return np.asarray(imagecodecs.jpeg8_decode(_joined(self._essentials[:end])))
        return np.asarray(imagecodecs.jpeg8_decode(_joined(self._essentials[: ends[0]])))

    def _take(self, segment: Segment) -> None:
        marker, content = segment.marker, segment.content
        if marker == START_OF_SCAN and len(content) >= 6:
            if not (self.frame.progressive or self.frame.lossless):  # some phones write zeros in these unused fields
                content = content[:-3] + b"\0\x3f\0"
            first, last, bits = (0, 63, 0) if self.frame.lossless else content[-3:]
            for component in content[1:-3:2] if not bits & 15 else ():
                self._missing[component] = self._missing.get(component, 0) & ~(2 ** (last + 1) - 2**first)
        elif marker == _JFIF and content.startswith(b"JFIF\0"):
            content = b"JFIF\0\1" + content[6:]  # libjpeg complains of any other version
        elif marker not in _CODING and marker != _ADOBE:
            return
        self._essentials.append(segment._replace(content=content))

    def _missing_scans(self) -> str | None:
        return "some of its scans are missing" if any(self._missing.values()) else None

    def _decode_strictly(self, segments: list[Segment], least_side: int) -> tuple[NDArray[Any] | None, str]:
        """simplejpeg raises libjpeg's first complaint. Given a `least_side`, it scales down as far as that allows."""
        try:
            colour_space = _COLOUR_SPACES.get(len(self.frame.sampling), "rgb")
            return simplejpeg.decode_jpeg(
                _joined(segments), colour_space, min_width=least_side, min_height=least_side
            ), ""
        except ValueError as error:
            return None, str(error) or "libjpeg refuses it"


def _joined(segments: list[Segment]) -> bytes:
    return b"".join((b"\xff\xd8", *(piece for segment in segments for piece in segment.pieces()), b"\xff\xd9"))
