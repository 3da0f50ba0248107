"""Reads, edits and writes chapters and tags in the FFMETADATA format. Values stay escaped, as FFmpeg wrote them."""

import re
from dataclasses import dataclass, field
from fractions import Fraction
from itertools import pairwise
from typing import NamedTuple, Self, TypeAlias

from gpuconv.sinks.tracks import Span

Tags: TypeAlias = dict[bytes, bytes]

# This matches a line `key=value`, or a line without a value. A backslash escapes the next character, even a newline.
_LINE = re.compile(rb"((?:\\.|[^\\\n=])*)(?:=((?:\\.|[^\\\n])*))?\n", re.DOTALL)
# These tags describe how the source was encoded, so they would be wrong for the output.
_STALE = re.compile(
    rb"(major_brand|minor_version|compatible_brands|encoder|encoder_options|vendor_id|alpha_mode|stereo_mode|rotate"
    rb"|itunsmpb|duration|bps|number_of_frames|number_of_bytes|_statistics_\w+)(-\w+)?",
    re.IGNORECASE,
)
# Both MP4 and QuickTime have a standard box for each of these tags of a file, and every player reads those boxes.
_STANDARD_IN_MP4 = re.compile(
    rb"(title|artist|album|date|genre|comment|description|copyright|location|creation_time)(-\w+)?", re.IGNORECASE
)
_MICROSECONDS = 10**6
# A chapter that overlaps the span by fewer seconds than this is dropped. Containers round times, so it only touches it.
_MIN_OVERLAP = Fraction(1, 1000)
# If at least this many seconds come before the first chapter, they become a chapter of their own in MP4.
_MIN_LEAD_IN = Fraction(1, 10)


class Chapter(NamedTuple):
    """One chapter, with its start and its end in seconds."""

    start: Fraction
    end: Fraction
    tags: Tags

    @classmethod
    def from_section(cls, section: Tags) -> Self:
        """Build a chapter from the keys and values of a [CHAPTER] section."""
        time_base = Fraction(section.pop(b"TIMEBASE").decode())
        return cls(int(section.pop(b"START")) * time_base, int(section.pop(b"END")) * time_base, section)

    def as_section(self) -> Tags:
        """Return the keys and values of the chapter's [CHAPTER] section."""
        start, end = (b"%d" % round(time * _MICROSECONDS) for time in (self.start, max(self.start, self.end)))
        return {b"TIMEBASE": b"1/%d" % _MICROSECONDS, b"START": start, b"END": end} | self.tags


@dataclass
class Metadata:
    """The tags of a file, the tags of each of its streams, and its chapters."""

    file: Tags = field(default_factory=dict)
    streams: list[Tags] = field(default_factory=list)
    chapters: list[Chapter] = field(default_factory=list)

    @classmethod
    def parse(cls, text: bytes) -> Self:
        """Parse FFMETADATA text. Tags that would be wrong for the output are dropped."""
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
        """Whether MP4 has a standard box for all the file's tags. Others need a key table that fewer players read."""
        return all(_STANDARD_IN_MP4.fullmatch(key) for key in self.file)

    def cut_chapters(self, span: Span, *, keep_tags: bool) -> None:
        """Drop the chapters outside the span, trim those that cross its ends, and make times count from its start.

        Without `keep_tags`, a chapter keeps only its title.
        """
        kept, limit = [], span.limit
        for start, end, tags in self.chapters:
            is_before = start < span.start and end < span.start + _MIN_OVERLAP
            if not is_before and (limit is None or start <= limit - _MIN_OVERLAP):
                tags = {key: value for key, value in tags.items() if keep_tags or key.lower() == b"title"}
                kept.append(Chapter(max(start, span.start) - span.start, min(end, limit or end) - span.start, tags))
        self.chapters = kept

    def close_chapter_gaps(self) -> None:
        """Make the chapters follow each other from time 0 without gaps, and give each a title, which may be empty.

        MP4 needs this. FFmpeg gives the wrong time to a chapter that follows a gap, or that has no title.
        """
        if not self.chapters:
            return
        lead_in = Chapter(Fraction(0), self.chapters[0].start, {})
        chapters = [lead_in, *self.chapters] if lead_in.end >= _MIN_LEAD_IN else self.chapters
        edges = [Fraction(0), *(chapter.start for chapter in chapters[1:]), chapters[-1].end]
        self.chapters = [
            Chapter(start, end, {b"title": b""} | chapter.tags)
            for (start, end), chapter in zip(pairwise(edges), chapters, strict=True)
        ]

    def drop_timecode(self) -> None:
        """Remove the timecode tag from the file and from every stream."""
        for tags in (self.file, *self.streams):
            for key in [key for key in tags if key.lower() == b"timecode"]:
                del tags[key]

    def text(self) -> bytes:
        """Return everything as FFMETADATA text."""
        sections = [(b";FFMETADATA1", self.file), *((b"[STREAM]", tags) for tags in self.streams)]
        sections += [(b"[CHAPTER]", chapter.as_section()) for chapter in self.chapters]
        return b"".join(head + b"\n" + b"".join(b"%s=%s\n" % tag for tag in tags.items()) for head, tags in sections)
