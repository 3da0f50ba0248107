"""The sink for encoded video."""

import itertools
import os
from contextlib import closing
from dataclasses import replace
from fractions import Fraction
from pathlib import Path

import numpy as np

from gpuconv.errors import DiskFullError, FrameCountError, OutputError
from gpuconv.filetypes import matroska, mp4_length
from gpuconv.filetypes.converted import ConvertedFrame, Pieces
from gpuconv.filetypes.negotiation import Negotiation
from gpuconv.filetypes.streams import OtherTracks
from gpuconv.filetypes.target import Target
from gpuconv.model.codecs import CODECS
from gpuconv.options.table import Options
from gpuconv.sinks import losses, muxing
from gpuconv.sinks.base import SinkInput
from gpuconv.sinks.files import FileSink
from gpuconv.sinks.timing import MAX_DURATION, duration_as_last
from gpuconv.sinks.tracks import Span
from gpuconv.sinks.workspace import Workspace
from gpuconv.system.atomic import OutputFile, writing
from gpuconv.system.ffmpeg import Process

# With a finer time base, the duration of a long frame would overflow its 32 bits in MP4.
_FINEST_TIME_BASE = Fraction(1, 1_200_000)
_AUDIO_BYTES_PER_SECOND = 32_000  # This is more than an encoded audio track takes.
_MAX_HELD_FRAMES = 150  # An encoder looks ahead, so its file lacks up to about so many of the frames that were sent.
_MAX_BUFFERED_BYTES = 6 * 2**20  # FFmpeg keeps a whole Matroska cluster in memory, and that has about 5 MiB.
_KEEPING_ALPHA = "write .webm or .mkv with --format yuva420p, or .mov with --format yuva444p10"


class VideoSink(FileSink[Pieces]):
    """Sends the frames to an FFmpeg encoder. At the end, when their time range is known, it adds the other tracks."""

    def __init__(self, target: Target, negotiation: Negotiation, reader: SinkInput, options: Options) -> None:
        super().__init__(target.path, reader.identities, options.overwrite)
        assert target.type.container
        self._source, self._options, self._container = reader.source, options, target.type.container
        self._negotiation = negotiation
        self._workspace = Workspace(target.path or "The output", self._file.place)
        self._alpha = losses.AlphaWatch(reader.source, _KEEPING_ALPHA)
        self._time_base = max(reader.source.timing.time_base, _FINEST_TIME_BASE)
        self._encoder: Process | None = None
        self._start = Fraction(0)  # the time of the first frame in the source
        self._end = Fraction(0)  # the end of the latest frame in the output
        self._latest = -self._time_base
        self._sent = 0  # the number of frames that the encoder has been given
        tracks = reader.source.other_tracks()
        # The source is closed before its tracks are copied, so the sink needs its own handle on the file.
        self._input = tracks.file.duplicate() if tracks else None
        self._is_muxed = bool(tracks and muxing.has_more_than_frames(tracks, options))
        self._audio_tracks = len(tracks.info.wanted_streams("audio", options)) if tracks else 0

    @property
    def bytes_to_finish(self) -> int:
        """The space for the frames that the encoder holds back, and for the copy that muxing makes.

        Muxing writes the audio twice: first alone, and then with the frames.
        """
        if not self._sent:
            return 0
        size = self._encoded.stat().st_size
        held_back = _MAX_BUFFERED_BYTES + size * _MAX_HELD_FRAMES // self._sent
        audio = int(self._audio_tracks * self._end * _AUDIO_BYTES_PER_SECOND)
        return held_back + (size + held_back + 2 * audio if self._is_muxed else 0)

    def encode(self, frame: ConvertedFrame) -> Pieces:
        """Return the frame's samples. To make an odd side even, repeat the last row or column of luma and alpha."""
        self._alpha.look_at(frame)
        frame_format, coded = frame.spec.result, self._negotiation.coded_size(frame.spec)
        if coded == frame_format.size:
            return [frame.result.data]
        pieces: Pieces = []
        for odd, even in zip(frame_format.layout.planes, frame_format.format.layout(coded).planes, strict=True):
            plane = frame.result[odd.offset : odd.end].view(frame_format.format.dtype).reshape(odd.rows, -1)
            growth = (0, even.rows - odd.rows), (0, (even.row_bytes - odd.row_bytes) // plane.itemsize)
            pieces.append(np.pad(plane, growth, "edge").tobytes())
        return pieces

    def write(self, frame: ConvertedFrame, payload: Pieces) -> None:
        info = frame.info
        if not self._encoder:
            self._start, self._spec = info.time, frame.spec
            self._start_encoder()
        self._latest = max(info.time - self._start, self._latest + self._time_base)
        duration = duration_as_last(info, self._source, self._time_base)
        self._end = self._latest + duration
        self._send(matroska.frame_header(self._latest, duration, sum(map(len, payload))), *payload)
        self._sent += 1
        self._stored(frame, self._negotiation.coded_size(frame.spec))

    def finish(self) -> None:
        assert self._encoder
        self._frames.close()
        if not self._workspace.succeeds(self._encoder):
            raise self._encoding_error()
        if failure := self._source.frame_count_error:
            raise FrameCountError(f"{failure}\n{self._set_aside()}")
        result, file = self._encoded, self._input
        if file and (tracks := self._source.other_tracks()):
            result = self._with_tracks(replace(tracks, file=file, outlasts=tracks.outlasts or file.has_grown))
            if result != self._encoded and (change := file.change()):
                self._source.damaged(f"{tracks.name} is damaged ({change}).")
        self.encoder_seconds = self._workspace.seconds
        if self._container.is_mp4:
            result = self._with_exact_length(result)
        with writing(self._workspace.name):
            self.bytes_written = result.stat().st_size
            self._file.adopt(result)
        super().finish()

    def close(self) -> None:
        if self._input:
            self._input.close()
        self._workspace.close()
        super().close()

    def _start_encoder(self) -> None:
        options, result, colour = self._options, self._spec.result, self._spec.result_colour.values
        codec, tracks = CODECS[str(self._negotiation.codec)], self._source.other_tracks()
        self._encoded = self._workspace.new_file()
        self._encoder = self._workspace.new_process()
        self._frames, encoder_end = self._encoder.channel()
        time_base = f"{self._time_base.numerator}/{self._time_base.denominator}"
        # With --out-fps, it is known only at the end whether the other tracks are added.
        is_final = options.out_fps or not (
            tracks and tracks.is_matched and muxing.has_more_than_frames(tracks, options)
        )
        arguments = [
            *("-loglevel", "error", "-noauto_conversion_filters", "-protocol_whitelist", "pipe", "-probesize", "32"),
            *("-f", "matroska", "-i", "pipe:0"),
            *("-fps_mode", "passthrough", "-enc_time_base", time_base, "-pix_fmt", "+"),
            *codec.encoder_arguments(self._negotiation.crf, result.format.depth),
            # With B-frames, an MP4 file cannot give the last frame its own duration, which --dedupe may make long.
            *(("-bf", "0") if options.dedupe and self._container.is_mp4 and not options.out_fps else ()),
            *("-color_range", "pc" if colour.range == "full" else "tv"),
            *(("-threads", str(options.threads)) if options.threads else ()),
            *self._track_arguments(tracks),
            *(("-movflags", muxing.MOVIE_FLAGS if is_final else "+write_colr") if self._container.is_mp4 else ()),
            *("-f", self._container.muxer, "-y", f"file:{self._encoded}"),
        ]
        self._encoder.start(arguments, encoder_end)
        rate = min(max(self._source.selected_rate, 1 / MAX_DURATION), Fraction(codec.highest_rate))
        self._send(matroska.header(result.format, self._negotiation.coded_size(self._spec), colour, result.tags, rate))

    def _track_arguments(self, tracks: OtherTracks | None) -> list[str]:
        """Return the arguments for the video track, which every FFmpeg run that writes it must repeat."""
        arguments = muxing.language_arguments(tracks.info.chosen, 0) if tracks else []
        if self._negotiation.codec == "hevc" and self._container.is_mp4:
            arguments += ["-tag:v", "hvc1"]  # Apple's players need this tag.
        if self._negotiation.codec == "vp9" and self._spec.result.format.has_alpha:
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
        """Return a file that has the encoded frames and the source's other tracks. Warn of any that are left out."""
        source, options, container = self._source, self._options, self._container
        is_renumbered = self._start or options.like or options.dedupe or options.keyframes or options.out_fps
        keeps_frame_numbers = not is_renumbered and source.selected_rate == source.timing.rate
        timecode, is_hdr = options.keep_metadata and keeps_frame_numbers, self._spec.result_colour.is_hdr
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
        is_cut = options.selection.has_end or bool(options.limit) or tracks.outlasts
        span = Span(tracks.origin + self._start, self._end, is_cut, tracks.info.end)
        muxer = muxing.Muxer(self._workspace, tracks, container, span, options, source.warn)
        arguments = self._track_arguments(tracks) + (
            mp4_length.copying_arguments(self._end) if container.is_mp4 else []
        )
        return muxer.join(self._encoded, arguments, keep_timecode=timecode)

    def _with_exact_length(self, movie: Path) -> Path:
        """Return an MP4 file whose header has the exact length. That may need a copy, so a full disk prevents it."""
        name = self._workspace.name
        try:
            with writing(name):
                header = mp4_length.header_for(movie, self._end)
                return header.write_file(self._workspace.new_file()) if header else movie
        except DiskFullError:
            self._source.warn(
                f"{name} has all its frames, but the disk is too full to correct the length in its header."
            )
            return movie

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
