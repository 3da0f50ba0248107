"""Encoded video. The frames are encoded first; the other tracks join them once their span is known."""

import itertools
import os
from contextlib import closing
from dataclasses import replace
from fractions import Fraction
from pathlib import Path

import numpy as np

from gpuconv.errors import FrameCountError, OutputError
from gpuconv.filetypes import matroska
from gpuconv.filetypes.converted import ConvertedFrame, Pieces
from gpuconv.filetypes.streams import OtherTracks
from gpuconv.filetypes.suiting_video import coded_size
from gpuconv.filetypes.target import Target
from gpuconv.model.codecs import CODECS, ENCODED
from gpuconv.model.frames import FrameInfo
from gpuconv.options.table import Options
from gpuconv.sinks import losses, muxing
from gpuconv.sinks.base import SinkInput
from gpuconv.sinks.files import FileSink
from gpuconv.sinks.tracks import Span
from gpuconv.sinks.workspace import Workspace
from gpuconv.system.atomic import OutputFile, writing
from gpuconv.system.ffmpeg import Process

# In MP4, a finer tick would overflow the 32 bits of a long frame's duration.
_FINEST_TICK = Fraction(1, 1_200_000)
_LONGEST = Fraction(1000)  # seconds for which the last frame is shown
_KEEPING_ALPHA = "write .webm or .mkv with --format yuva420p, or .mov with --format yuva444p10"


class VideoSink(FileSink[Pieces]):
    def __init__(self, target: Target, reader: SinkInput, options: Options) -> None:
        super().__init__(target.path, reader.identities, options.overwrite)
        self._source, self._options, self._container = reader.source, options, ENCODED[target.container]
        self._workspace = Workspace(target.path or "The output", self._file.place)
        self._alpha = losses.AlphaWatch(reader.source, _KEEPING_ALPHA)
        self._time_base = max(reader.source.timing.time_base, _FINEST_TICK)
        self._encoder: Process | None = None
        self._start = self._end = Fraction(0)  # the first frame's time in the source; the last one's end in the output
        self._latest = -self._time_base
        tracks = reader.source.other_tracks()
        self._input = tracks.file.duplicate() if tracks else None  # the source is closed before its tracks are copied

    def encode(self, frame: ConvertedFrame) -> Pieces:
        """The samples, with the last row or column of luma and alpha repeated. Chroma already covers them."""
        self._alpha.look_at(frame)
        frame_format, coded = frame.spec.result, coded_size(frame.spec, self._options)
        if coded == frame_format.size:
            return [frame.result.data]
        pieces: Pieces = []
        for given, made in zip(frame_format.layout.planes, frame_format.format.layout(coded).planes, strict=True):
            plane = frame.result[given.offset : given.end].view(frame_format.format.dtype).reshape(given.rows, -1)
            growth = (0, made.rows - given.rows), (0, (made.row_bytes - given.row_bytes) // plane.itemsize)
            pieces.append(np.pad(plane, growth, "edge").tobytes())
        return pieces

    def write(self, frame: ConvertedFrame, payload: Pieces) -> None:
        info = frame.info
        if not self._encoder:
            self._start, self._spec = info.time, frame.spec
            self._start_encoder()
        self._latest = max(info.time - self._start, self._latest + self._time_base)
        duration = self._duration(info)
        self._end = self._latest + duration
        self._send(matroska.frame_header(self._latest, duration, sum(map(len, payload))), *payload)

    def finish(self) -> None:
        assert self._encoder
        self._frames.close()
        if not self._workspace.succeeds(self._encoder):
            raise self._encoding_error()
        if failure := self._source.frame_count_error:
            raise FrameCountError(f"{failure}\n{self._set_aside()}")
        made, file = self._encoded, self._input
        if file and (tracks := self._source.other_tracks()):
            made = self._with_tracks(replace(tracks, file=file, outlasts=tracks.outlasts or file.has_grown))
            if made != self._encoded and (change := file.change()):
                self._source.damaged(f"{tracks.name} is damaged ({change}).")
        self.encoder_seconds = self._workspace.seconds
        with writing(self._workspace.name):
            self.bytes_written = made.stat().st_size
            self._file.adopt(made)
        super().finish()

    def close(self) -> None:
        if self._input:
            self._input.close()
        self._workspace.close()
        super().close()

    def _duration(self, info: FrameInfo) -> Fraction:
        """Of the last frame. One that stands for several lasts as long, within the selection and the source."""
        source, selection = self._source, self._source.selection
        duration, end = info.duration, source.options.end
        if source.selected_rate != source.timing.rate:
            left = [(stop - info.index) / source.timing.rate for stop in (selection.stop, source.total) if stop]
            duration = max(duration, min([1 / source.selected_rate, *left]))
        return min(duration, max(end - info.time, self._time_base) if end else _LONGEST, _LONGEST)

    def _start_encoder(self) -> None:
        options, result, colour = self._options, self._spec.result, self._spec.result_colour.values
        codec, tracks = CODECS[str(options.codec)], self._source.other_tracks()
        self._encoded = self._workspace.new_file()
        self._encoder = self._workspace.new_process()
        self._frames, theirs = self._encoder.channel()
        time_base = f"{self._time_base.numerator}/{self._time_base.denominator}"
        is_final = not (tracks and tracks.is_matched and muxing.has_more_than_frames(tracks, options))
        arguments = [
            *("-loglevel", "error", "-noauto_conversion_filters", "-protocol_whitelist", "pipe", "-probesize", "32"),
            *(
                "-f",
                "matroska",
                "-i",
                "pipe:0",
                "-fps_mode",
                "passthrough",
                "-enc_time_base",
                time_base,
                "-pix_fmt",
                "+",
            ),
            *codec.encoder_arguments(options.crf, result.format.depth),
            *("-color_range", "pc" if colour.range == "full" else "tv"),
            *(("-threads", str(options.threads)) if options.threads else ()),
            *self._track_arguments(tracks),
            *(("-movflags", muxing.MOVIE_FLAGS if is_final else "+write_colr") if self._container.is_mp4 else ()),
            *("-f", self._container.muxer, "-y", f"file:{self._encoded}"),
        ]
        self._encoder.start(arguments, theirs)
        rate = min(max(self._source.selected_rate, 1 / _LONGEST), Fraction(codec.highest_rate))
        self._send(matroska.header(result.format, coded_size(self._spec, options), colour, result.tags, rate))

    def _track_arguments(self, tracks: OtherTracks | None) -> list[str]:
        """What must be said of the video track each time that it is written to a file."""
        arguments = muxing.language_arguments(tracks.info.chosen, 0) if tracks else []
        if self._options.codec == "hevc" and self._container.is_mp4:
            arguments += ["-tag:v", "hvc1"]  # which Apple's players need
        if self._options.codec == "vp9" and self._spec.result.format.has_alpha:
            arguments += ["-metadata:s:0", "alpha_mode=1"]
        return arguments

    def _send(self, *pieces: bytes | memoryview) -> None:
        assert self._encoder
        if not all(self._encoder.send(self._frames, piece) for piece in pieces):
            self._workspace.succeeds(self._encoder)
            raise self._encoding_error()

    def _encoding_error(self) -> OutputError:
        workspace = self._workspace
        return OutputError(f"FFmpeg cannot encode {workspace.name} ({workspace.reason}). Try another --codec or size.")

    def _with_tracks(self, tracks: OtherTracks) -> Path:
        source, options, container = self._source, self._options, self._container
        counts_alike = not (self._start or options.like) and source.selected_rate == source.timing.rate
        timecode, is_hdr = options.keep_metadata and counts_alike, self._spec.result_colour.is_hdr
        for message in losses.parts_left_out(tracks, container, options, is_hdr=is_hdr, has_timecode=timecode):
            source.warn(message)
        if not muxing.has_more_than_frames(tracks, options):
            return self._encoded
        if not tracks.is_matched:
            source.warn(
                f"{source.name} stopped early, so it is not known which frames of {tracks.name} it gave, and the "
                "output has none of that file's audio, subtitles or chapters. With --start, they would be kept."
            )
            return self._encoded
        is_cut = options.selection.stop is not None or bool(options.end) or tracks.outlasts
        span = Span(tracks.origin + self._start, self._end, is_cut, tracks.info.end)
        muxer = muxing.Muxer(self._workspace, tracks, container, span, options, source.warn)
        return muxer.join(self._encoded, self._track_arguments(tracks), keep_timecode=timecode)

    def _set_aside(self) -> str:
        """Keep frames that do not match --like, since their pipe cannot be read again. Return what to tell the user."""
        if not (place := self._file.place):
            self._file.adopt(self._encoded)
            return "The frames were written without audio."
        marks = itertools.chain([""], itertools.count(2))
        names = (place.with_name(f"{place.stem[:48]}.unmatched{mark}{place.suffix}") for mark in marks)
        path = next(name for name in names if not os.path.lexists(name))
        with closing(OutputFile(path, overwrite=False)) as file:
            file.adopt(self._encoded)
            file.commit()
        return f"{place} was not written. The frames so far are in {path}, without audio."
