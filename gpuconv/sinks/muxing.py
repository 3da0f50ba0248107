"""Joins encoded frames with the audio, subtitles, chapters, attachments and tags of their source.

Each audio or subtitle track is first cut into a file of its own, so that one which fails or is empty costs only itself.
"""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from gpuconv.errors import OutputError
from gpuconv.filetypes import mp4
from gpuconv.filetypes.demuxers import input_arguments
from gpuconv.filetypes.streams import OtherTracks, StreamInfo
from gpuconv.model.codecs import PICTURE_SUBTITLES, Container
from gpuconv.options.table import Options
from gpuconv.sinks import audio, subtitles
from gpuconv.sinks.metadata import Metadata
from gpuconv.sinks.tracks import Span, TrackEncoding, track_name
from gpuconv.sinks.workspace import Workspace
from gpuconv.system.atomic import writing

MOVIE_FLAGS = "+write_colr+faststart"  # a browser needs an MP4's index first
_USUAL_LEAD = 0.5  # seconds by which a recording's audio may start early, with nothing of note in them
_NO_METADATA = ("-map_metadata", "-1", "-map_chapters", "-1")


class _CutTrack(NamedTuple):
    stream: StreamInfo
    muxer: str
    path: Path


def wanted_streams(tracks: OtherTracks, options: Options, kind: str) -> list[StreamInfo]:
    if {"audio": options.no_audio, "subtitle": options.no_subtitles}.get(kind):
        return []
    return [stream for _, stream in sorted(tracks.info.streams.items()) if stream.kind == kind]


def has_more_than_frames(tracks: OtherTracks, options: Options) -> bool:
    kinds = ("audio", "subtitle", "attachment")
    has_streams = any(wanted_streams(tracks, options, kind) for kind in kinds)
    return has_streams or tracks.info.has_chapters or options.keep_metadata


class Muxer:
    """Making one cuts the tracks, and warns of those that cannot go along."""

    def __init__(
        self,
        workspace: Workspace,
        tracks: OtherTracks,
        container: Container,
        span: Span,
        options: Options,
        warn: Callable[[str], None],
    ) -> None:
        self._workspace, self._tracks, self._container, self._span = workspace, tracks, container, span
        self._options, self._warn = options, warn
        self._cut_tracks = self._cut_audio() + self._cut_subtitles()

    def join(self, frames: Path, video_arguments: Sequence[str], *, keep_timecode: bool) -> Path:
        """Return the whole file. `frames` is a file of the same container, with only the video track."""
        container, cut_tracks, path = self._container, self._cut_tracks, self._workspace.new_file()
        streams = [self._tracks.info.chosen, *(track.stream for track in cut_tracks)]
        inputs = ["-f", container.muxer, "-i", f"file:{frames}"]
        outputs = ["-c", "copy", "-map", "0:v", *video_arguments]
        for number, (stream, muxer, file) in enumerate(cut_tracks, 1):
            inputs += ["-f", muxer, "-i", f"file:{file}"]
            outputs += ["-map", f"{number}:0", f"-disposition:{number}", "+".join(stream.dispositions) or "0"]
            outputs += language_arguments(stream, number)
            if muxer == subtitles.SRT:
                outputs += [f"-c:{number}", container.subtitles[0]]
            if stream.kind == "subtitle" and container.is_mp4:
                outputs += [f"-tag:{number}", "tx3g"]  # in QuickTime the default is a text track, which has no menu

        metadata, number = self._metadata(streams, keep_timecode), len(streams)
        inputs += ["-f", "ffmetadata", "-i", f"file:{self._workspace.new_file(metadata.text())}"]
        outputs += ["-map_chapters", str(number), "-map_metadata:g", f"{number}:g", "-map_metadata:s", "-1"]
        for index in range(len(metadata.streams)):
            outputs += [f"-map_metadata:s:{index}", f"{number}:s:{index}"]

        attachments = wanted_streams(self._tracks, self._options, "attachment") if container.holds_attachments else []
        inputs += input_arguments() if attachments else []
        for index, stream in enumerate(attachments, len(streams)):  # their tags are a file's name and its type
            outputs += ["-map", f"{number + 1}:{stream.index}"]
            outputs += [f"-map_metadata:s:{index}", f"{number + 1}:s:{stream.index}"]

        if container.is_mp4:
            outputs += ["-movflags", MOVIE_FLAGS + ("" if metadata.fits_mp4 else "+use_metadata_tags")]
        source = self._tracks.file if attachments else None
        if self._workspace.run([*inputs, *outputs, "-f", container.muxer, f"file:{path}"], source) is None:
            raise OutputError(
                f"FFmpeg cannot join the tracks of {self._workspace.name} ({self._workspace.reason}). "
                "Try .mkv, or add --no-audio or --no-subtitles."
            )
        if container.is_mp4:
            with writing(self._workspace.name):
                mp4.mark_tracks(path, streams)
        return path

    def _cut_audio(self) -> list[_CutTrack]:
        tracks, container, span = self._tracks, self._container, self._span
        codings = [(stream, list(audio.codings(stream, tracks, container, span))) for stream in self._found("audio")]
        cut_tracks = self._cut(codings, audio.seek(tracks, span)) if codings else []
        is_from_first_frame = span.start == tracks.origin and not self._options.like
        for stream, _, _ in cut_tracks if is_from_first_frame else []:
            lead = span.start - (tracks.info.start if stream.start is None else stream.start)
            if lead > _USUAL_LEAD:
                self._warn_of(stream, f"starts {float(lead):.1f} s before the first frame, and that part is left out.")
        return cut_tracks

    def _cut_subtitles(self) -> list[_CutTrack]:
        """There is no seek, since a cue that began long before the span may reach into it."""
        container, held = self._container, []
        for stream in self._found("subtitle"):
            codings = list(subtitles.codings(stream, container, self._span))
            if self._tracks.joins:
                self._warn_of(stream, "is left out: the file's clock starts again, so its cues cannot be placed.")
            elif not codings:
                remedy = " To keep it, write .mkv." if stream.codec in PICTURE_SUBTITLES else ""
                self._warn_of(stream, f"is left out, since {container.title} cannot hold it.{remedy}")
            else:
                held.append((stream, codings))
        cut_tracks = self._cut(held, []) if held else []
        for stream, muxer, path in cut_tracks:
            if "forced" in stream.dispositions and container.muxer == "mov":
                self._warn_of(stream, "is no longer marked as forced. To keep the mark, write .mp4 or .mkv.")
            if muxer == subtitles.SRT:
                with writing(self._workspace.name):
                    path.write_bytes(subtitles.without_overlaps(path.read_bytes()))
        return [track for track in cut_tracks if track.path.stat().st_size]

    def _found(self, kind: str) -> Iterator[StreamInfo]:
        for stream in wanted_streams(self._tracks, self._options, kind):
            if stream.is_late:
                self._warn_of(stream, "is left out, since it appears too late in the file for FFmpeg to select it.")
            else:
                yield stream

    def _cut(self, choices: list[tuple[StreamInfo, list[TrackEncoding]]], seek: list[str]) -> list[_CutTrack]:
        """Write each track by its first coding, all in one pass over the source. If that fails, try each alone."""
        files = [self._workspace.new_file() for _ in choices]
        arguments = [*seek, *input_arguments()]
        for (stream, codings), path in zip(choices, files, strict=True):
            arguments += ["-map", f"0:{stream.index}", *_NO_METADATA, *codings[0].arguments]
            arguments += ["-f", codings[0].muxer, f"file:{path}"]
        if self._workspace.run(arguments, self._tracks.file) is None:
            if len(choices) > 1:
                return [track for choice in choices for track in self._cut([choice], seek)]
            ((stream, codings),) = choices
            if codings[1:]:
                return self._cut([(stream, codings[1:])], seek)
            self._warn_of(stream, f"is left out, since FFmpeg cannot convert it ({self._workspace.reason}).")
            return []

        errors, cut_tracks = "".join(self._workspace.errors), []
        for (stream, codings), path in zip(choices, files, strict=True):
            track, has_errors = _CutTrack(stream, codings[0].muxer, path), f"ist#0:{stream.index}/" in errors
            if self._meets_the_frames(track):
                cut_tracks.append(track)
                if has_errors:
                    self._warn_of(stream, "has parts that FFmpeg cannot decode, and the output lacks those.")
                if codings[0].loss:
                    self._warn_of(stream, codings[0].loss)
            elif has_errors:
                self._warn_of(stream, "is left out, since FFmpeg cannot decode it.")
            elif stream.kind == "audio":
                self._warn_of(stream, "is left out, since none of it lies within the times of the selected frames.")
        return cut_tracks

    def _meets_the_frames(self, track: _CutTrack) -> bool:
        """Whether it has a packet; for audio, one that starts before the picture ends."""
        stop = ["-t", f"{float(self._span.length):.6f}"] if track.stream.kind == "audio" else []
        first_packet = ["-map", "0:0", "-c", "copy", "-copyinkf", "-frames", "1", *stop, "-f", "framecrc", "pipe:1"]
        return b"\n0," in (self._workspace.run(["-f", track.muxer, "-i", f"file:{track.path}", *first_packet]) or b"")

    def _metadata(self, streams: Sequence[StreamInfo], keep_timecode: bool) -> Metadata:
        """The chapters, cut to the span; and if tags are kept, those of the file and of these streams."""
        keep_tags = self._options.keep_metadata
        if not (keep_tags or self._tracks.info.has_chapters):
            return Metadata()
        arguments = [*input_arguments(), "-map_metadata:g", "0:g" if keep_tags else "-1"]
        for stream in streams if keep_tags else []:
            arguments += ["-map", f"0:{stream.index}"]
        text = self._workspace.run(
            [*arguments, "-c", "copy", "-frames", "0", "-f", "ffmetadata", "pipe:1"], self._tracks.file
        )
        if text is None and keep_tags and streams[1:]:  # FFmpeg cannot copy a stream of which it has seen no packet
            return self._metadata(streams[:1], keep_timecode)
        if text is None:
            self._warn(f"FFmpeg cannot read the chapters and tags of {self._tracks.name} ({self._workspace.reason}).")
        metadata = Metadata.parse(text or b"")
        metadata.cut_chapters(self._span, keep_tags=keep_tags)
        if self._container.is_mp4:
            metadata.close_chapter_gaps()
        if not keep_timecode:
            metadata.drop_timecode()
        return metadata

    def _warn_of(self, stream: StreamInfo, text: str) -> None:
        self._warn(f"{track_name(stream, self._tracks.info).capitalize()} of {self._tracks.name} {text}")


def language_arguments(stream: StreamInfo, index: int) -> list[str]:
    return [f"-metadata:s:{index}", f"language={stream.language}"] if stream.language else []
