"""Muxes the encoded frames with the audio, subtitles, chapters, attachments and tags of their source.

Each audio or subtitle track is first cut into a file of its own. If a track fails or is empty, only that track is lost.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from gpuconv.errors import OutputError
from gpuconv.filetypes import mp4
from gpuconv.filetypes.demuxers import input_arguments
from gpuconv.filetypes.streams import OtherTracks, StreamInfo
from gpuconv.model.codecs import PICTURE_SUBTITLES, Container
from gpuconv.options.table import Options
from gpuconv.sinks.metadata import Metadata
from gpuconv.sinks.tracks import SRT, Span, TrackEncoding, audio_encodings, audio_seek, merge_cues, subtitle_encodings
from gpuconv.sinks.workspace import Workspace
from gpuconv.system.atomic import writing

MOVIE_FLAGS = "+write_colr+faststart"  # faststart puts the index at the start of the file, where browsers need it.
# The audio of a recording often starts up to this many seconds before its video. Losing that part needs no warning.
_HARMLESS_AUDIO_LEAD = 0.5
_NO_METADATA = ("-map_metadata", "-1", "-map_chapters", "-1")


class _CutTrack(NamedTuple):
    """A track that was cut to the span, and the temporary file that holds it."""

    stream: StreamInfo
    muxer: str
    path: Path


def has_more_than_frames(tracks: OtherTracks, options: Options) -> bool:
    """Return whether anything from the source must be muxed with the encoded frames."""
    has_streams = any(tracks.info.wanted_streams(kind, options) for kind in ("audio", "subtitle", "attachment"))
    return has_streams or tracks.info.has_chapters or options.keep_metadata


def language_arguments(stream: StreamInfo, index: int) -> list[str]:
    """Return the FFmpeg arguments that give the language of `stream` to the output stream with this index."""
    return [f"-metadata:s:{index}", f"language={stream.language}"] if stream.language else []


@dataclass
class Muxer:
    """Writes the final video file. Creating a Muxer cuts the tracks, and warns about those that cannot be kept."""

    workspace: Workspace
    tracks: OtherTracks
    container: Container
    span: Span
    options: Options
    warn: Callable[[str], None]

    def __post_init__(self) -> None:
        self._cut_tracks = self._cut_audio() + self._cut_subtitles()

    def join(self, frames: Path, video_arguments: Sequence[str], *, keep_timecode: bool) -> Path:
        """Mux everything into a new temporary file, and return its path.

        `frames` is a file in the same container format that holds only the video track.
        """
        workspace, container, path = self.workspace, self.container, self.workspace.new_file()
        streams = [self.tracks.info.chosen, *(track.stream for track in self._cut_tracks)]
        # FFmpeg's inputs are the frames, each cut track, the metadata, and the source itself if it has attachments.
        metadata_input, source_input = len(streams), len(streams) + 1
        inputs = ["-f", container.muxer, "-i", f"file:{frames}"]
        outputs = ["-c", "copy", "-map", "0:v", *video_arguments]
        for number, (stream, muxer, file) in enumerate(self._cut_tracks, 1):
            inputs += ["-f", muxer, "-i", f"file:{file}"]
            outputs += ["-map", f"{number}:0", f"-disposition:{number}", "+".join(stream.dispositions) or "0"]
            outputs += language_arguments(stream, number)
            if muxer == SRT:
                outputs += [f"-c:{number}", container.subtitles[0]]
            if stream.kind == "subtitle" and container.is_mp4:
                # In QuickTime, FFmpeg would otherwise write a text track, which players do not list in their menu.
                outputs += [f"-tag:{number}", "tx3g"]

        metadata = self._read_metadata(streams, keep_timecode)
        inputs += ["-f", "ffmetadata", "-i", f"file:{workspace.new_file(metadata.text())}"]
        outputs += ["-map_chapters", str(metadata_input)]
        outputs += ["-map_metadata:g", f"{metadata_input}:g", "-map_metadata:s", "-1"]
        for index in range(len(metadata.streams)):
            outputs += [f"-map_metadata:s:{index}", f"{metadata_input}:s:{index}"]

        attachments = self.tracks.info.wanted_streams("attachment", self.options) if container.holds_attachments else []
        inputs += input_arguments() if attachments else []
        for index, stream in enumerate(attachments, len(streams)):
            # An attachment always keeps its tags, because they hold its file name and its MIME type.
            outputs += ["-map", f"{source_input}:{stream.index}"]
            outputs += [f"-map_metadata:s:{index}", f"{source_input}:s:{stream.index}"]

        if container.is_mp4:
            outputs += ["-movflags", MOVIE_FLAGS + ("" if metadata.fits_mp4 else "+use_metadata_tags")]
        source = self.tracks.file if attachments else None
        if workspace.run([*inputs, *outputs, "-f", container.muxer, f"file:{path}"], source) is None:
            raise OutputError(
                f"FFmpeg cannot join the tracks of {workspace.name} ({workspace.reason}). "
                "Write .mkv instead, or add --no-audio or --no-subtitles."
            )
        if container.is_mp4:
            with writing(workspace.name):
                mp4.mark_tracks(path, streams)
        return path

    def _cut_audio(self) -> list[_CutTrack]:
        """Cut the audio tracks. Warn if the output starts at the first frame, and much audio comes before that."""
        tracks, container, span = self.tracks, self.container, self.span
        streams = self._selectable_streams("audio")
        choices = [(stream, list(audio_encodings(stream, tracks, container, span))) for stream in streams]
        cut_tracks = self._cut(choices, audio_seek(tracks, span))
        if span.start == tracks.origin and not self.options.like:
            for stream, _, _ in cut_tracks:
                lead = float(span.start - (tracks.info.start if stream.start is None else stream.start))
                if lead > _HARMLESS_AUDIO_LEAD:
                    self._warn_about(stream, f"starts {lead:.1f} s before the first frame, and that part is left out.")
        return cut_tracks

    def _cut_subtitles(self) -> list[_CutTrack]:
        """Cut the subtitle tracks. This does not seek, because a very early cue may last into the span."""
        choices = []
        for stream in self._selectable_streams("subtitle"):
            if self.tracks.joins:
                self._warn_about(stream, "is left out, because the file's timestamps restart, so cues cannot be timed.")
            elif encodings := list(subtitle_encodings(stream, self.container, self.span)):
                choices.append((stream, encodings))
            else:
                remedy = " To keep it, write .mkv." if stream.codec in PICTURE_SUBTITLES else ""
                self._warn_about(stream, f"is left out, because {self.container.title} cannot hold it.{remedy}")
        cut_tracks = self._cut(choices, [])
        for stream, muxer, path in cut_tracks:
            if "forced" in stream.dispositions and self.container.muxer == "mov":
                self._warn_about(stream, "is no longer marked as forced. To keep the mark, write .mp4 or .mkv.")
            if muxer == SRT:
                with writing(self.workspace.name):
                    path.write_bytes(merge_cues(path.read_bytes()))
        return [track for track in cut_tracks if track.path.stat().st_size]

    def _selectable_streams(self, kind: str) -> Iterator[StreamInfo]:
        """Yield the wanted streams of one kind that FFmpeg can select, and warn about the others."""
        for stream in self.tracks.info.wanted_streams(kind, self.options):
            if stream.is_late:
                self._warn_about(stream, "is left out, because it starts too late in the file for FFmpeg to select it.")
            else:
                yield stream

    def _cut(self, choices: list[tuple[StreamInfo, list[TrackEncoding]]], seek: list[str]) -> list[_CutTrack]:
        """Write each stream to its own file, and return the tracks that are not empty.

        One FFmpeg process first writes all streams, each with its best encoding. If that fails, each stream is tried
        alone, with one encoding after another.
        """
        if not choices:
            return []
        files = [self.workspace.new_file() for _ in choices]
        arguments = [*seek, *input_arguments()]
        for (stream, (best, *_)), path in zip(choices, files, strict=True):
            arguments += ["-map", f"0:{stream.index}", *_NO_METADATA, *best.arguments, "-f", best.muxer, f"file:{path}"]
        if self.workspace.run(arguments, self.tracks.file) is None:
            if len(choices) > 1:
                return [track for choice in choices for track in self._cut([choice], seek)]
            stream, (_, *fallbacks) = choices[0]
            if fallbacks:
                return self._cut([(stream, fallbacks)], seek)
            self._warn_about(stream, f"is left out, because FFmpeg cannot convert it ({self.workspace.reason}).")
            return []

        log, cut_tracks = "".join(self.workspace.errors), []
        for (stream, (best, *_)), path in zip(choices, files, strict=True):
            track, has_errors = _CutTrack(stream, best.muxer, path), f"ist#0:{stream.index}/" in log
            if self._has_packets(track):
                cut_tracks.append(track)
                if has_errors:
                    self._warn_about(stream, "has parts that FFmpeg cannot decode, and the output lacks those parts.")
                if best.loss:
                    self._warn_about(stream, best.loss)
            elif has_errors:
                self._warn_about(stream, "is left out, because FFmpeg cannot decode it.")
            elif stream.kind == "audio":
                self._warn_about(stream, "is left out, because none of it lies within the time of the selected frames.")
        return cut_tracks

    def _has_packets(self, track: _CutTrack) -> bool:
        """Return whether a cut track has a packet. For audio, the packet must start before the video ends."""
        stop = ["-t", f"{float(self.span.length):.6f}"] if track.stream.kind == "audio" else []
        first_packet = ["-map", "0:0", "-c", "copy", "-copyinkf", "-frames", "1", *stop, "-f", "framecrc", "pipe:1"]
        return b"\n0," in (self.workspace.run(["-f", track.muxer, "-i", f"file:{track.path}", *first_packet]) or b"")

    def _read_metadata(self, streams: Sequence[StreamInfo], keep_timecode: bool) -> Metadata:
        """Return the chapters, cut to the span. With --keep-metadata, add the tags of the file and of these streams."""
        keep_tags = self.options.keep_metadata
        if not (keep_tags or self.tracks.info.has_chapters):
            return Metadata()
        arguments = [*input_arguments(), "-map_metadata:g", "0:g" if keep_tags else "-1"]
        arguments += [] if self.tracks.info.has_chapters else ["-map_chapters", "-1"]
        for stream in streams if keep_tags else []:
            arguments += ["-map", f"0:{stream.index}"]
        arguments += ["-c", "copy", "-frames", "0", "-f", "ffmetadata", "pipe:1"]
        text = self.workspace.run(arguments, self.tracks.file)
        if text is None and keep_tags and streams[1:]:
            # FFmpeg cannot copy a stream of which it has seen no packet, so try again with only the video stream.
            return self._read_metadata(streams[:1], keep_timecode)
        if text is None:
            self.warn(f"FFmpeg cannot read the chapters and tags of {self.tracks.name} ({self.workspace.reason}).")
        metadata = Metadata.parse(text or b"")
        metadata.cut_chapters(self.span, keep_tags=keep_tags)
        if self.container.is_mp4:
            metadata.close_chapter_gaps()
        if not keep_timecode:
            metadata.drop_timecode()
        return metadata

    def _warn_about(self, stream: StreamInfo, text: str) -> None:
        """Give a warning that starts with the track's name, such as "Audio track 2 (aac, eng) of in.mkv".

        The tracks of each kind are counted from 1, as in a player's menu.
        """
        all_streams = self.tracks.info.streams.values()
        number = sum(other.kind == stream.kind and other.index <= stream.index for other in all_streams)
        details = ", ".join(word for word in (stream.codec, stream.language) if word not in (None, "none", "unknown"))
        track = f"{stream.kind} track {number} ({details})" if details else f"{stream.kind} track {number}"
        self.warn(f"{track.capitalize()} of {self.tracks.name} {text}")
