"""Chapters and tags, in FFmpeg's text format for them. Values stay escaped, as FFmpeg wrote them."""

import re
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Self, TypeAlias

from gpuconv.sinks.tracks import Span

Tags: TypeAlias = dict[bytes, bytes]

_LINE = re.compile(rb"((?:\\.|[^\\\n=])*)(?:=((?:\\.|[^\\\n])*))?\n", re.DOTALL)
# These describe the source's own coding, and would be false of the output.
_STALE = re.compile(
    rb"(major_brand|minor_version|compatible_brands|encoder|encoder_options|vendor_id|alpha_mode|stereo_mode|rotate"
    rb"|itunsmpb|duration|bps|number_of_frames|number_of_bytes|_statistics_\w+)(-\w+)?",
    re.IGNORECASE,
)
# The tags of a file for which both MP4 and QuickTime have boxes of their own, which every player reads.
_STANDARD_IN_MP4 = re.compile(
    rb"(title|artist|album|date|genre|comment|description|copyright|location|creation_time)(-\w+)?", re.IGNORECASE
)
_MICROSECONDS = 10**6
# Containers round times, so a chapter that reaches less than this into the span only touches it.
_LEAST_OVERLAP = Fraction(1, 1000)


@dataclass
class Metadata:
    file: Tags = field(default_factory=dict)
    streams: list[Tags] = field(default_factory=list)
    chapters: list[Tags] = field(default_factory=list)

    @classmethod
    def parse(cls, text: bytes) -> Self:
        metadata = cls()
        section = metadata.file
        for key, value in _LINE.findall(text):
            if key in (b"[STREAM]", b"[CHAPTER]") and not value:
                section = {}
                (metadata.streams if key == b"[STREAM]" else metadata.chapters).append(section)
            elif value and not _STALE.fullmatch(key):
                section.setdefault(key, value)
        return metadata

    @property
    def fits_mp4(self) -> bool:
        """Whether the file's tags need no table of keys, which fewer players read."""
        return all(_STANDARD_IN_MP4.fullmatch(key) for key in self.file)

    def cut_chapters(self, span: Span, *, keep_tags: bool) -> None:
        """Drop the chapters outside the span, trim those across its ends, and shift the rest. Titles always stay."""
        kept = []
        for tags in self.chapters:
            tick = Fraction(tags.pop(b"TIMEBASE").decode())
            start, end = (int(tags.pop(key)) * tick - span.start for key in (b"START", b"END"))
            if (start < 0 and end < _LEAST_OVERLAP) or (span.is_cut and start > span.length - _LEAST_OVERLAP):
                continue
            start, end = max(start, Fraction(0)), min(end, span.length) if span.is_cut else end
            times = {b"START": start, b"END": max(start, end)}
            kept.append(
                {b"TIMEBASE": b"1/%d" % _MICROSECONDS}
                | {key: b"%d" % round(time * _MICROSECONDS) for key, time in times.items()}
                | {key: value for key, value in tags.items() if keep_tags or key.lower() == b"title"}
            )
        self.chapters = kept

    def drop_timecode(self) -> None:
        for tags in (self.file, *self.streams):
            for key in [key for key in tags if key.lower() == b"timecode"]:
                del tags[key]

    def text(self) -> bytes:
        sections = [(b";FFMETADATA1", self.file)]
        sections += [(b"[STREAM]", tags) for tags in self.streams] + [(b"[CHAPTER]", tags) for tags in self.chapters]
        return b"".join(head + b"\n" + b"".join(b"%s=%s\n" % tag for tag in tags.items()) for head, tags in sections)
