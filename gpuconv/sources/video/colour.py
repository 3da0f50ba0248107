"""Decides the colour tags of a video's frames, from FFmpeg's log and from the container.

FFmpeg gives a frame the codes of its bitstream. Some of its decoders drop the container's codes even where the
bitstream has none, and it does not log the content of a profile.
"""

import re
import zlib
from dataclasses import replace
from typing import Any, NamedTuple

from gpuconv.model.colour import ColourTags
from gpuconv.model.colour_space import PRIMARIES_NAMES
from gpuconv.model.hdr import HDR_TRANSFERS
from gpuconv.sources.colour_tags import (
    LINEAR_LIGHT,
    MATRIX_NAMES,
    Boxes,
    codes_in_boxes,
    colour_tags,
    content_of,
    plausible_gamma,
    profile_in_boxes,
    with_hdr,
)
from gpuconv.sources.video.command import TINY_PNG, DecodeRequest, stream_arguments
from gpuconv.sources.video.frame_format import UNTAGGED
from gpuconv.sources.video.log.frames import DecoderLog, LoggedFrame
from gpuconv.sources.video.mp4_index import Mp4Index
from gpuconv.system.ffmpeg import output_of
from gpuconv.system.video_file import VideoFile

_MATRICES = {"bt470bg": "bt601", "smpte170m": "bt601", "bt2020nc": "bt2020"}
_RANGES = {"tv": "limited", "pc": "full"}
_PRIMARIES = {name: code for code, name in PRIMARIES_NAMES.items()} | {"jedec-p22": 22}
# The values are H.273 codes. BT.601 and both variants of BT.2020 have the same transfer characteristics as BT.709.
_TRANSFERS = dict.fromkeys(("bt709", "smpte170m", "bt2020-10", "bt2020-12"), 1)
_TRANSFERS |= {"bt470m": 4, "bt470bg": 5, "smpte240m": 7, "linear": 8, "log100": 9, "log316": 10, "iec61966-2-4": 11}
_TRANSFERS |= {"bt1361e": 12, "iec61966-2-1": 13, "smpte2084": 16, "smpte428": 17, "arib-std-b67": 18}
_TRANSFERS_WITHOUT_CODE = {"vlog": "V-Log"}
_LIKE_BT709 = (6, 14, 15)

_CONTAINERS_WITH_CODES = ("mov", "matroska", "mxf")
# The bitstreams of these codecs have codes of their own, which FFmpeg prefers to the container's.
_CODECS_WITH_CODES = ("h264", "hevc", "vvc", "av1", "vp9", "mpeg2video", "prores")
_LINEAR_CODECS = ("pfm", "phm")  # These have no tags, and hold linear light by convention.
_PREMULTIPLIED_WITH_BLACK = b"\1\2"  # a graphics mode in QuickTime's `vmhd` box


class HeaderColour(NamedTuple):
    """What the header of an image file says. It overrules FFmpeg."""

    tags: ColourTags | None = None  # FFmpeg's matrix and siting still count, and so does its range if this has none.
    is_premultiplied: bool = False


class StreamColour:
    """The colour description of one video stream. `first` is its first frame, as it is before any filter."""

    def __init__(
        self, file: VideoFile, request: DecodeRequest, log: DecoderLog, first: LoggedFrame, header: HeaderColour
    ) -> None:
        info, stream = log.container_info, log.container_info.chosen
        self._header, self._first = header.tags, first
        self._first_tags = first_tags = _logged_tags(first.tags)
        boxes: Boxes = []
        if info.container == "mov":
            with file.open() as reader:
                boxes = Mp4Index(reader, file.length).video_description(stream.id)
        self._is_premultiplied = header.is_premultiplied or content_of(boxes, b"vmhd")[4:6] == _PREMULTIPLIED_WITH_BLACK
        self._profile = profile_in_boxes(boxes)
        if first.has_profile and not (self._profile or header.tags):
            self._profile = _read_profile(file, request)
        self._without_codes = LINEAR_LIGHT if stream.codec in _LINEAR_CODECS else _gamma_tags(boxes)

        self._container_values: dict[str, Any] = {}  # These replace the values that the first frame has.
        if info.container in _CONTAINERS_WITH_CODES and stream.codec != "h264":  # Its decoder fills the gaps itself.
            self._fill_gaps(_logged_tags(log.stream_tags))
        if stream.codec in _CODECS_WITH_CODES and (codes := codes_in_boxes(boxes)):
            tags = colour_tags(None, codes.primaries, 1 if codes.transfer in _LIKE_BT709 else codes.transfer)
            # Some phones put HDR video in a container that they tag as SDR.
            if first_tags.transfer not in HDR_TRANSFERS.values() or tags.transfer in HDR_TRANSFERS.values():
                values = {"matrix": MATRIX_NAMES.get(codes.matrix), "range": "full" if codes.is_full_range else None}
                values |= {name: getattr(tags, name) for name in ("primaries", "transfer")}
                self._container_values |= {name: value for name, value in values.items() if value}
        if first.format.startswith("xyz"):  # FFmpeg converts this to sRGB.
            self._header = ColourTags()
        elif request.drops_codes:
            self._header = self._header or first_tags
        # The filter that converts RGB to another format calls it full range, but does not expand limited range.
        is_converted_rgb = request.converts_format and re.search("rgb|bgr|gbr", first.format)
        self._range = first_tags.range if is_converted_rgb else None
        self._latest: tuple[object, ColourTags] = None, first_tags  # A video's frames seldom differ.

    def tags_of(self, frame: LoggedFrame) -> ColourTags:
        """Return the tags of a frame."""
        if (logged := (dict(frame.tags), frame.format, frame.siting, frame.hdr)) != self._latest[0]:
            self._latest = logged, self._decide(frame)
        return self._latest[1]

    def is_premultiplied(self, frame: LoggedFrame) -> bool:
        """Return whether the colours of a frame are multiplied by its alpha, if it has any."""
        return self._is_premultiplied or frame.is_premultiplied

    def _fill_gaps(self, container: ColourTags) -> None:
        """Use the container's values where the bitstream has none. Limited range is only the default of both."""
        for name in ("matrix", "primaries", "transfer"):
            if getattr(container, name) and not getattr(self._first_tags, name):
                self._container_values[name] = getattr(container, name)
        if container.range == "full":
            self._container_values["range"] = "full"

    def _decide(self, frame: LoggedFrame) -> ColourTags:
        logged = _logged_tags(frame.tags)
        for name, value in self._container_values.items():
            if getattr(logged, name) == getattr(self._first_tags, name):
                logged = replace(logged, **{name: value})
        space = self._header or colour_tags(self._profile, logged.primaries, logged.transfer)
        if not (self._header or space.icc_profile):
            space = replace(space, unusable_transfer=logged.unusable_transfer)
            space = self._without_codes if space == ColourTags() else space
        return replace(
            with_hdr(space, space.hdr, frame.hdr, self._first.hdr),  # After a seek, a frame may lack the metadata.
            matrix=logged.matrix,
            range="full" if frame.format.startswith("yuvj") else space.range or self._range or logged.range,
            siting=None if frame.siting in UNTAGGED else frame.siting,
        )


def _logged_tags(names: dict[str, str]) -> ColourTags:
    """Translate FFmpeg's names of the range, the matrix, the primaries and the transfer characteristics."""
    matrix, transfer = names.get("space"), names.get("trc", "")
    return ColourTags(
        matrix=None if matrix in UNTAGGED else _MATRICES.get(matrix or "", matrix),
        range=_RANGES.get(names.get("range", "")),
        primaries=_PRIMARIES.get(names.get("primaries", "")),
        transfer=_TRANSFERS.get(transfer),
        unusable_transfer=_TRANSFERS_WITHOUT_CODE.get(transfer),
    )


def _gamma_tags(boxes: Boxes) -> ColourTags:
    """Return the tags for QuickTime's `gama` box, which has a number with 16 bits after the point."""
    return ColourTags(gamma=plausible_gamma(int.from_bytes(content_of(boxes, b"gama")[:4]) / 2**16))


def _read_profile(file: VideoFile, request: DecodeRequest) -> bytes:
    """Return the ICC profile of the first frame. FFmpeg writes one tiny frame as PNG, which carries the profile."""
    tiny_frame = (*TINY_PNG, "-f", "image2pipe", "pipe:1")
    png = b"".join(output_of(["-threads", "1", *stream_arguments(request, "fatal"), *tiny_frame], file))
    return zlib.decompressobj().decompress(png.partition(b"iCCP")[2].partition(b"\0")[2][1:])
