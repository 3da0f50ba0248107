"""The source for encoded video in a pipe. It decodes in one pass, while the stream is still arriving."""

import os
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from gpuconv.errors import UsageError
from gpuconv.filetypes.streams import OtherTracks
from gpuconv.model.frames import FrameFormat, FrameInfo
from gpuconv.model.timing import timing_json
from gpuconv.options.table import Options
from gpuconv.sources.base import Warn
from gpuconv.sources.pipes.damage import HEVC_START, PipeDamageDetector, WholeHevcPictures
from gpuconv.sources.pipes.headers import SEARCHABLE_CONTAINERS, PipedHeaderTracker
from gpuconv.sources.stream import ByteStream
from gpuconv.sources.video.clip import Clip
from gpuconv.sources.video.command import DecodeRequest
from gpuconv.sources.video.damage.detector import DamageDetector
from gpuconv.sources.video.source import VideoSource
from gpuconv.system.spool import Spool

# By default, FFmpeg examines five or more seconds of a stream before it gives the first frame.
_QUICK_START = ("-analyzeduration", "500000")
# These containers give the size of each packet. So FFmpeg knows if the last one is cut off, and need not decode it.
_SIZED_PACKETS = ("FLV", "IVF", "MP4", "RIFF")
_DROP_SHORT_PACKETS = ("-fflags", "+discardcorrupt")
_MAX_AUDIO_LAG = 2  # The audio of a frame may come so many seconds later in the stream than the frame.
_MIN_LAG_BYTES = 2**20  # The rate so far may be far too low, because it lacks the audio that is late.


class _PipedClip(Clip):
    """A clip whose decoder is fed from the spool. Other runs of FFmpeg read the spool's file, as far as it goes."""

    def __init__(self, spool: Spool, request: DecodeRequest, damage: DamageDetector, warn: Warn) -> None:
        super().__init__(spool.file, request, damage)
        self._spool, self._warn = spool, warn

    def start(self) -> None:
        self.decoder.start(self._spool)

    def _new_header_tracker(self) -> PipedHeaderTracker | None:
        if self.info.container not in SEARCHABLE_CONTAINERS:
            return None
        return PipedHeaderTracker(self._spool, self.info, self.request, self.first, self._warn)


class PipedVideoSource(VideoSource):
    """A pipe that FFmpeg decodes. `head` holds the bytes that were already read from it."""

    live = True

    def __init__(self, stream: ByteStream, head: bytes, options: Options, warn: Warn, signature: str | None) -> None:
        self._stream, self._signature, self._hevc = stream, signature, WholeHevcPictures()
        chunks = _chunks_of(stream, head)
        self._spool = Spool(stream.name, self._hevc.filter(chunks) if HEVC_START.match(head) else chunks)
        super().__init__(stream.name, self._spool.file, options, warn, signature)
        self.identity = os.fstat(stream.file.fileno())
        self.identities = [self.identity]

    def start(self) -> None:
        if self.selection.needs_total:
            self.selector()  # It refuses such a selection.
        if self.selection.times and not self.options.like:
            raise UsageError(
                f"--times needs the times of the frames in advance, but {self.name} is a pipe. "
                "For the first frame from a time on, use --start with --limit 1. Or save the input as a file first."
            )
        super().start()

    def count_frames(self) -> int | None:
        _ = self._clip  # This refuses --like for a video that has timestamps.
        return None

    def next_frame_info(self) -> FrameInfo | None:
        if not (info := super().next_frame_info()):
            self.skip_rest()
        return info

    def skip_rest(self) -> None:
        clip, log = self._clip, self._clip.decoder.log
        is_paired = bool(self.like and self.timing.edges)
        if is_paired:  # The frames of a pipe can be counted only at its end.
            while clip.running and (frame := clip.next_frame()):
                self.time_of(frame.index)
                self.read_into(memoryview(bytearray(frame.byte_count)))
        elif clip.running:  # The selection has ended before the stream.
            if self._spool.keeps_all and log.latest:
                bytes_per_second = self._spool.length / max(float(log.latest.time), 1)
                self._spool.keep_more(max(int(_MAX_AUDIO_LAG * bytes_per_second), _MIN_LAG_BYTES), _MAX_AUDIO_LAG)
            return
        if self._spool.error:
            raise self._spool.error
        self.total = log.decoded
        if self.like and is_paired:
            self.like.check_count(self.total)

    def interrupt(self) -> None:
        """End the stream after the bytes that the pipe holds now. FFmpeg then gives its last frames, and exits."""
        self._stream.interrupt()

    def close(self) -> None:
        self._unopened_clip.stop()  # FFmpeg ends before the feed does, so it has no last frames to decode.
        self._spool.close()
        self._stream.file.close()
        super().close()

    def estimated_frames(self, frame_format: FrameFormat) -> int | None:
        return self.selection.estimate(None, self.timing.rate)

    def decoder_notes(self) -> list[str]:
        return ["NVDEC was not used, because the input is a pipe."] if self.options.decoder == "nvdec" else []

    def other_tracks(self) -> OtherTracks | None:
        tracks = super().other_tracks()
        if self.options.like or not tracks:
            return tracks
        return replace(tracks, outlasts=self._clip.running or bool(self._spool.error))

    def details(self) -> dict[str, Any]:
        clip, info = self._clip, self._clip.info
        return timing_json(self.timing, None) | {
            "variable_rate": None,
            "container": info.container,
            "codec": info.chosen.codec,
            "field_order": {"T": "top", "B": "bottom"}.get(clip.first.scan),
            "video_streams": len(info.codecs("video")),
            "audio": info.codecs("audio"),
        }

    def _new_clip(self, request: DecodeRequest, damage: DamageDetector) -> Clip:
        damage = PipeDamageDetector(self._spool, self._hevc, self._signature, self.warn, self._damaged_after)
        arguments = _QUICK_START + (_DROP_SHORT_PACKETS if self._signature in _SIZED_PACKETS else ())
        return _PipedClip(self._spool, replace(request, pipe_arguments=arguments), damage, self.warn)

    def _begin(self) -> None:
        super()._begin()
        # The decoder will not start again, so the rest of the stream is needed only for its other tracks.
        has_tracks = any(self._clip.info.wanted_streams(kind, self.options) for kind in ("audio", "subtitle"))
        self._spool.keeps_all = self.tracks_wanted and has_tracks


def _chunks_of(stream: ByteStream, head: bytes) -> Iterator[bytes | None]:
    yield head
    yield from iter(stream.receive, b"")
