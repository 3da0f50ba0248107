"""How a subtitle track is cut to the frames, and converted to a codec that the container holds."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise

from gpuconv.filetypes.streams import StreamInfo
from gpuconv.model.codecs import Container
from gpuconv.sinks.tracks import Span, TrackEncoding

SRT = "srt"  # the muxer of a track that must go through `without_overlaps`, and then be encoded
_TEXT_CODECS = ("ass", "ssa", "subrip", "srt", "text", "webvtt", "mov_text", "eia_608", "microdvd")
_STYLED_CODECS = ("ass", "ssa")

_TIME = r"(\d+):(\d\d):(\d\d),(\d\d\d)"
_CUE_HEAD = re.compile(rf"(?:\A|\n\n)\d+\n{_TIME} --> {_TIME}[^\n]*\n".encode())
# A size is in the units of the source's script, and in MP4 it would be taken as pixels.
_FONT_CHOICE = re.compile(rb' (?:face|size)="[^"]*"(?=[^<>]*>)')


def codings(stream: StreamInfo, container: Container, span: Span) -> Iterator[TrackEncoding]:
    """The ways to write the track, best first. There is none for pictures that the container cannot hold."""
    cutting = _cutting(span)
    if stream.codec in container.subtitles:
        whole_pictures = "pgs_frame_merge," if stream.codec == "hdmv_pgs_subtitle" else ""
        yield TrackEncoding(
            container.muxer, ["-c", "copy", "-copyinkf", *_stop(span), "-bsf", whole_pictures + cutting]
        )
    if stream.codec in _TEXT_CODECS:
        loss = f"loses its fonts and positions, which {container.title} cannot hold. To keep them, write .mkv."
        muxer, codec = container.muxer, container.subtitles[0]
        if codec == "mov_text":
            muxer, codec = SRT, "subrip"
        arguments = ["-c", codec, *_stop(span), "-bsf", cutting]
        yield TrackEncoding(muxer, arguments, loss if stream.codec in _STYLED_CODECS else None)


def _stop(span: Span) -> list[str]:
    """So that FFmpeg does not read on to the end of a long file."""
    return ["-to", f"{max(float(span.end), 0) + 1:.6f}"] if span.is_cut else []


def _cutting(span: Span) -> str:
    """Bitstream filters that drop the cues outside the span, trim those across its ends, and shift the rest.

    A picture may have no duration, and is then shown until the next packet replaces it.
    """
    start, end = (f"round({float(seconds)!r}/TB)" for seconds in (span.start, span.limit or span.end))
    lasting = f"if(gt(DURATION,0),DURATION,if(gte(NEXT_PTS,PTS),NEXT_PTS-PTS,max(0,{end}-PTS)))"
    outside = f"lt(pts,{start})*lte(pts+duration,{start})" + (f"+gte(pts,{end})" if span.limit else "")
    cue_end = f"min(PTS+DURATION,{end})" if span.limit else "PTS+DURATION"
    filters = [
        f"setts=ts=PTS:duration={lasting}",
        f"noise=amount=0:drop={outside.replace('TB', 'tb')}",
        f"setts=ts=max(PTS-{start},0):duration={cue_end}-max(PTS,{start})",
    ]
    return ",".join(one.replace(",", r"\,") for one in filters)


def without_overlaps(srt: bytes) -> bytes:
    """Rewrite SubRip text so that cues that are shown together become one, since MP4 shows one cue at a time."""
    parts = _CUE_HEAD.split(srt.replace(b"\r\n", b"\n"))[1:]
    starting: defaultdict[int, list[tuple[int, bytes]]] = defaultdict(list)
    edges: set[int] = set()
    for place in range(0, len(parts), 9):
        start, end = _milliseconds(parts[place : place + 4]), _milliseconds(parts[place + 4 : place + 8])
        starting[start].append((end, _FONT_CHOICE.sub(b"", parts[place + 8].strip())))
        edges |= {start, end}
    shown: list[tuple[int, bytes]] = []
    cues: list[bytes] = []
    for start, end in pairwise(sorted(edges)):
        shown = [cue for cue in shown + starting[start] if cue[0] > start]
        if shown:
            text = b"\n".join(text for _, text in shown)
            cues.append(b"%d\n%s --> %s\n%s\n\n" % (len(cues) + 1, _timestamp(start), _timestamp(end), text))
    return b"".join(cues)


def _milliseconds(fields: list[bytes]) -> int:
    hours, minutes, seconds, milliseconds = map(int, fields)
    return ((hours * 60 + minutes) * 60 + seconds) * 1000 + milliseconds


def _timestamp(milliseconds: int) -> bytes:
    minutes, rest = divmod(milliseconds, 60_000)
    return b"%02d:%02d:%02d,%03d" % (*divmod(minutes, 60), *divmod(rest, 1000))
