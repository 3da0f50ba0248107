"""Chapters and tags, in FFmpeg's text format for them. Values stay escaped, as FFmpeg wrote them."""

import re
from dataclasses import dataclass, field
from fractions import Fraction
from itertools import pairwise
from typing import NamedTuple, Self, TypeAlias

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
_LEAST_LEAD_IN = Fraction(1, 10)  # seconds before the first chapter that are worth a chapter of their own


class Chapter(NamedTuple):
    start: Fraction  # in seconds
    end: Fraction
    tags: Tags

    @classmethod
    def from_section(cls, section: Tags) -> Self:
        time_base = Fraction(section.pop(b"TIMEBASE").decode())
        return cls(int(section.pop(b"START")) * time_base, int(section.pop(b"END")) * time_base, section)

    def as_section(self) -> Tags:
        start, end = (b"%d" % round(time * _MICROSECONDS) for time in (self.start, max(self.start, self.end)))
        return {b"TIMEBASE": b"1/%d" % _MICROSECONDS, b"START": start, b"END": end} | self.tags


@dataclass
class Metadata:
    file: Tags = field(default_factory=dict)
    streams: list[Tags] = field(default_factory=list)
    chapters: list[Chapter] = field(default_factory=list)

    @classmethod
    def parse(cls, text: bytes) -> Self:
        file: Tags = {}
        sections: dict[bytes, list[Tags]] = {b"[STREAM]": [], b"[CHAPTER]": []}
        section = file
        for key, value in _LINE.findall(text):
            if key in sections and not value:
                section = {}
                sections[key].append(section)
            elif value and not _STALE.fullmatch(key):
                section.setdefault(key, value)
        chapters = sorted(map(Chapter.from_section, sections[b"[CHAPTER]"]), key=lambda chapter: chapter.start)
        return cls(file, sections[b"[STREAM]"], chapters)

    @property
    def fits_mp4(self) -> bool:
        """Whether the file's tags need no table of keys, which fewer players read."""
        return all(_STANDARD_IN_MP4.fullmatch(key) for key in self.file)

    def cut_chapters(self, span: Span, *, keep_tags: bool) -> None:
        """Drop the chapters outside the span, trim those across its ends, and shift the rest. Titles always stay."""
        kept, limit = [], span.limit
        for start, end, tags in self.chapters:
            is_before = start < span.start and end < span.start + _LEAST_OVERLAP
            if not is_before and (limit is None or start <= limit - _LEAST_OVERLAP):
                shown = {key: value for key, value in tags.items() if keep_tags or key.lower() == b"title"}
                kept.append(Chapter(max(start, span.start) - span.start, min(end, limit or end) - span.start, shown))
        self.chapters = kept

    def close_chapter_gaps(self) -> None:
        """MP4's chapters follow each other from time 0. FFmpeg misplaces one that does not, or that has no title."""
        if not self.chapters:
            return
        lead_in = Chapter(Fraction(0), self.chapters[0].start, {})
        chapters = [lead_in, *self.chapters] if lead_in.end >= _LEAST_LEAD_IN else self.chapters
        edges = [Fraction(0), *(chapter.start for chapter in chapters[1:]), chapters[-1].end]
        self.chapters = [
            Chapter(start, end, {b"title": b""} | chapter.tags)
            for (start, end), chapter in zip(pairwise(edges), chapters, strict=True)
        ]

    def drop_timecode(self) -> None:
        for tags in (self.file, *self.streams):
            for key in [key for key in tags if key.lower() == b"timecode"]:
                del tags[key]

    def text(self) -> bytes:
        sections = [(b";FFMETADATA1", self.file)]
        sections += [(b"[STREAM]", tags) for tags in self.streams] + [
            (b"[CHAPTER]", chapter.as_section()) for chapter in self.chapters
        ]
        return b"".join(head + b"\n" + b"".join(b"%s=%s\n" % tag for tag in tags.items()) for head, tags in sections)
