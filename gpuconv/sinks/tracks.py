"""Builds the FFmpeg arguments that cut an audio or subtitle track to the selected frames, and convert it if needed."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from fractions import Fraction
from itertools import pairwise
from typing import NamedTuple

from gpuconv.filetypes.demuxers import seek_arguments
from gpuconv.filetypes.streams import OtherTracks, StreamInfo
from gpuconv.model.codecs import Container

_INDEXED_CONTAINERS = ("mov", "matroska")  # These have an index, so seeking in them is reliable.
_PREROLL_SECONDS = 2  # Audio is decoded from this long before the start of the cut.
_STANDARD_LAYOUTS = "aformat=channel_layouts=7.1|5.1|stereo|mono"
# This expression counts in FFmpeg's variable 0 how often the timestamps have jumped back. Each jump is a join.
_COUNT_JOINS = "st(0,ld(0)+lt(PTS+0.1/TB,PREV_INPTS));"
_MAX_JOINS = 3000  # The offsets of more joins would not fit in one command-line argument.

# A track that is written with this muxer must then go through `merge_cues`, and be encoded again.
SRT = "srt"
_TEXT_CODECS = ("ass", "ssa", "subrip", "srt", "text", "webvtt", "mov_text", "eia_608", "microdvd")
_STYLED_CODECS = ("ass", "ssa")
_TIME = r"(\d+):(\d\d):(\d\d),(\d\d\d)"
_CUE_HEADER = re.compile(rf"(?:\A|\n\n)\d+\n{_TIME} --> {_TIME}[^\n]*\n".encode())
# Font faces and sizes are removed. A size is in the units of the source's script, but MP4 would read it as pixels.
_FONT_ATTRIBUTE = re.compile(rb' (?:face|size)="[^"]*"(?=[^<>]*>)')


class Span(NamedTuple):
    """The time during which the output's frames are shown, in seconds on the clock of the source file."""

    start: Fraction
    length: Fraction
    is_cut: bool  # Whether the source has more frames after these. If not, a track may continue after the last frame.
    source_end: Fraction | None  # The time at which the source file ends, if it states that.

    @property
    def end(self) -> Fraction:
        return self.start + self.length

    @property
    def limit(self) -> Fraction | None:
        """The time at which cues and chapters are cut off, or None if they are not cut off."""
        return self.end if self.is_cut else self.source_end and max(self.end, self.source_end)


class TrackEncoding(NamedTuple):
    """One way to write a track to a file of its own."""

    muxer: str
    arguments: list[str]  # FFmpeg's arguments for that file.
    loss: str | None = None  # If this way loses something, this is the text that follows the track's name in a warning.


def audio_seek(tracks: OtherTracks, span: Span) -> list[str]:
    """Return the arguments that go before the input, and skip the audio that comes long before the span."""
    can_seek = span.start > _PREROLL_SECONDS and tracks.info.container in _INDEXED_CONTAINERS
    return seek_arguments(span.start - _PREROLL_SECONDS) if can_seek else []


def audio_encodings(
    stream: StreamInfo, tracks: OtherTracks, container: Container, span: Span
) -> Iterator[TrackEncoding]:
    """Yield the ways to write an audio track, the best one first."""
    is_whole = not (span.start or span.is_cut)
    if is_whole and tracks.info.container in _INDEXED_CONTAINERS and stream.codec in container.audio:
        yield TrackEncoding(container.muxer, ["-c", "copy"])

    # Where the file's clock restarts, the audio gets the same new offset as the video.
    shift = f"{_lookup_expression([0, *tracks.joins[:_MAX_JOINS]])}-({float(span.start)!r})"
    filters = [f"asetpts='{_COUNT_JOINS}PTS+round(({shift})/TB)'", "atrim=start=0"]
    # Gaps are filled with silence. None is added at the start, because FFmpeg would add it again whenever the channel
    # layout changes.
    filters.append("aresample=async=1:min_hard_comp=0.01")
    if span.is_cut:
        filters.append(f"atrim=end={float(span.length):.6f}")

    def encoding(*extra_filters: str, loss: str | None = None) -> TrackEncoding:
        arguments = ["-af", ",".join([*filters, *extra_filters]), "-c:a", *container.audio_arguments.split()]
        return TrackEncoding(container.muxer, arguments, loss)

    codec = "Opus" if container.audio_arguments.startswith("libopus") else "AAC"
    # Opus can hold side speakers, but FFmpeg's encoder accepts them only under the name of a layout with back speakers.
    yield encoding(_STANDARD_LAYOUTS) if codec == "Opus" and stream.channel_layout.endswith("(side)") else encoding()
    yield encoding(_STANDARD_LAYOUTS, loss=f"is mixed down, because {codec} cannot hold its channel layout.")


def _lookup_expression(values: Sequence[Fraction | int], first: int = 0) -> str:
    """Return an FFmpeg expression for `values[n - first]`, where n is variable 0.

    The expression is a binary search, because FFmpeg limits how deeply expressions can be nested.
    """
    if half := len(values) // 2:
        lower, upper = _lookup_expression(values[:half], first), _lookup_expression(values[half:], first + half)
        return f"if(lt(ld(0),{first + half}),{lower},{upper})"
    return f"{float(values[0]):.6f}"


def subtitle_encodings(stream: StreamInfo, container: Container, span: Span) -> Iterator[TrackEncoding]:
    """Yield the ways to write a subtitle track, the best one first.

    There is no way to write bitmap subtitles that the container cannot hold.
    """
    filters = _cue_filters(span)
    # This stops FFmpeg from reading on to the end of a long file.
    stop = ["-to", f"{max(float(span.end), 0) + 1:.6f}"] if span.is_cut else []
    if stream.codec in container.subtitles:
        # A Blu-ray subtitle has several segments. They are merged into one packet, so that they are cut together.
        merge = "pgs_frame_merge," if stream.codec == "hdmv_pgs_subtitle" else ""
        yield TrackEncoding(container.muxer, ["-c", "copy", "-copyinkf", *stop, "-bsf", merge + filters])
    if stream.codec in _TEXT_CODECS:
        loss = f"loses its fonts and positions, which {container.title} cannot hold. To keep them, write .mkv."
        muxer, codec = container.muxer, container.subtitles[0]
        if codec == "mov_text":
            muxer, codec = SRT, "subrip"
        arguments = ["-c", codec, *stop, "-bsf", filters]
        yield TrackEncoding(muxer, arguments, loss if stream.codec in _STYLED_CODECS else None)


def _cue_filters(span: Span) -> str:
    """Return the bitstream filters that cut a subtitle track to the span.

    The first filter gives a duration to each cue that has none: such a bitmap is shown until the next packet replaces
    it. The second drops the cues outside the span. The third trims the others, and makes their times start at 0.
    """
    start, end = (f"round({float(seconds)!r}/TB)" for seconds in (span.start, span.limit or span.end))
    duration = f"if(gt(DURATION,0),DURATION,if(gte(NEXT_PTS,PTS),NEXT_PTS-PTS,max(0,{end}-PTS)))"
    is_outside = f"lt(pts,{start})*lte(pts+duration,{start})" + (f"+gte(pts,{end})" if span.limit else "")
    cue_end = f"min(PTS+DURATION,{end})" if span.limit else "PTS+DURATION"
    filters = [
        f"setts=ts=PTS:duration={duration}",
        f"noise=amount=0:drop={is_outside.replace('TB', 'tb')}",
        f"setts=ts=max(PTS-{start},0):duration={cue_end}-max(PTS,{start})",
    ]
    return ",".join(filter.replace(",", r"\,") for filter in filters)


def merge_cues(srt: bytes) -> bytes:
    """Rewrite SubRip text so that cues that overlap in time are merged, because MP4 shows only one cue at a time."""
    # Each cue gives nine fields: four for its start, four for its end, and its text.
    fields = _CUE_HEADER.split(srt.replace(b"\r\n", b"\n"))[1:]
    cues_by_start: defaultdict[int, list[tuple[int, bytes]]] = defaultdict(list)  # Each cue is its end and its text.
    times: set[int] = set()
    for index in range(0, len(fields), 9):
        start, end = _milliseconds(fields[index : index + 4]), _milliseconds(fields[index + 4 : index + 8])
        cues_by_start[start].append((end, _FONT_ATTRIBUTE.sub(b"", fields[index + 8].strip())))
        times |= {start, end}
    visible: list[tuple[int, bytes]] = []
    merged: list[bytes] = []
    for start, end in pairwise(sorted(times)):
        if visible := [(cue_end, text) for cue_end, text in visible + cues_by_start[start] if cue_end > start]:
            text = b"\n".join(text for _, text in visible)
            merged.append(b"%d\n%s --> %s\n%s\n\n" % (len(merged) + 1, _timestamp(start), _timestamp(end), text))
    return b"".join(merged)


def _milliseconds(fields: list[bytes]) -> int:
    hours, minutes, seconds, milliseconds = map(int, fields)
    return ((hours * 60 + minutes) * 60 + seconds) * 1000 + milliseconds


def _timestamp(milliseconds: int) -> bytes:
    minutes, rest = divmod(milliseconds, 60_000)
    return b"%02d:%02d:%02d,%03d" % (*divmod(minutes, 60), *divmod(rest, 1000))
