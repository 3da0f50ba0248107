"""An open video: its stream info, how it must be decoded, and the run of FFmpeg that is decoding it."""

import re
from contextlib import ExitStack, closing
from dataclasses import replace
from fractions import Fraction
from functools import cached_property
from typing import NamedTuple

from gpuconv.errors import InputError
from gpuconv.filetypes.streams import ContainerInfo, Crop
from gpuconv.model.frames import FrameFormat
from gpuconv.model.geometry import check_limits
from gpuconv.model.selection import Selection
from gpuconv.sources.video.command import DecodeRequest
from gpuconv.sources.video.damage.detector import DamageDetector
from gpuconv.sources.video.decoder import Decoder
from gpuconv.sources.video.frame_format import float_layout, substitute_formats, table_format
from gpuconv.sources.video.log.frames import DecoderLog, LoggedFrame
from gpuconv.sources.video.packet_index import Timeline
from gpuconv.sources.video.sequence_headers import HEADER_PATTERNS, HeaderTracker
from gpuconv.system.video_file import VideoFile

# FFmpeg's own decoders for these codecs ignore the alpha channel.
_ALPHA_DECODERS = {"vp8": "libvpx", "vp9": "libvpx-vp9"}
# If a stream starts between keyframes, these decoders invent frames by predicting from a grey picture. Other decoders
# skip those frames.
_INVENTS_FRAMES = re.compile(r"mpeg4|msmpeg4v\d|wmv\d|vc1|h26[13]\w?|flv1|rv[1-4]0|svq1|theora|vp[356]\w?")
_PLANAR_YUV = re.compile(r"yuvj?4\d\dp|yuv4\d\dp1\dle|yuva420p")
_PALETTE_BYTES = 1024  # A frame of pal8 ends with its palette, as BGRA.


class Opening(NamedTuple):
    """What `Clip.open` has learnt about a video."""

    request: DecodeRequest
    log: DecoderLog
    first: LoggedFrame
    position: int  # FFmpeg had read the file up to here.


class Clip:
    """One video, decoded in software. Call `start`, `open` and `play`, and then `next_frame` and `read_into` in turn.

    The first run of FFmpeg starts before anything is known about the frames. Usually it is the only run. Another is
    needed if `open` finds that `request` must change, and for each seek.
    """

    may_use_gpu = False
    first: LoggedFrame  # `open` sets this to the description of the video's first frame.

    def __init__(self, file: VideoFile, request: DecodeRequest, damage: DamageDetector) -> None:
        self.file, self.request, self.damage = file, request, damage
        self.decoder = Decoder(request)  # This is the current run.
        self.opening_log = self.decoder.log  # This is the log of the run that described the stream.
        self.running = True
        self._opening_position = 0
        self._resources = ExitStack()
        self._interrupted = False
        self._earlier_seconds = 0.0

    @property
    def info(self) -> ContainerInfo:
        return self.opening_log.container_info

    @property
    def seconds(self) -> float:
        """The processor time of all the runs that have ended."""
        return self._earlier_seconds + self.decoder.process.seconds

    @property
    def notes(self) -> list[str]:
        """The notes for the report that say why the requested decoder was not used."""
        return []

    @property
    def opening(self) -> Opening:
        return Opening(self.request, self.opening_log, self.first, self._opening_position)

    @cached_property
    def headers(self) -> HeaderTracker | None:
        """The tracker of the sequence headers, if those of this codec can be followed."""
        tracker = self._new_header_tracker() if self.info.chosen.codec in HEADER_PATTERNS else None
        return tracker and self._resources.enter_context(closing(tracker))

    def start(self) -> None:
        self.decoder.start(self.file)

    def open_as(self, opening: Opening) -> None:
        """Take over what `open` has learnt from the same file before. This replaces both `start` and `open`."""
        request, self.opening_log, self.first, self._opening_position = opening
        self.request, self.running = replace(request, selection=self.request.selection), False
        self.damage.open(self.opening_log, self.first)

    def open(self) -> None:
        """Wait for the description of the first frame, and learn from it how the stream must be decoded."""
        self.opening_log = log = self.decoder.log
        first, stream = self.decoder.first_frame(), self.info.chosen
        if self.decoder.request.route and (not first or log.errors.start_error or log.has_left_route):
            self.restart(self.request)  # The dropped packets may be the cause.
            return self.open()
        if not first:
            self._wait_for_exit()
        if not first or self.opening_log.errors.is_format_guessed:
            raise self.damage.no_frames_error(self.decoder)
        if _INVENTS_FRAMES.fullmatch(stream.codec) and not (first.keyframe_count or self.request.from_keyframe):
            self.request = replace(self.request, from_keyframe=True)
            self.restart(self.request)
            return self.open()
        check_limits(first.size, self.file.name, InputError)
        self.first = first
        self.damage.open(self.opening_log, first)
        if junk_start := self.damage.ending.junk_start:  # The junk may have misled the demuxer about the first frame.
            self.first = first = self._reopen(replace(self.request, length=junk_start)) or first
        if self.damage.ending.is_chained and stream.codec == "theora":  # It can follow the chain only with one thread.
            self._reopen(replace(self.request, threads=1))
        self.damage.check_start(self.decoder)
        if stream.has_alpha and stream.codec in _ALPHA_DECODERS:
            self.request = replace(self.request, decoder=_ALPHA_DECODERS[stream.codec])
        elif not (table_format(first.format) or float_layout(first.format)):
            transparent = first.format == "pal8" and self._has_transparent_palette()
            formats = substitute_formats(first.format, transparent_palette=transparent)
            drops_codes = first.format.startswith("xyz") or "log" in first.tags["trc"]
            self.request = replace(self.request, substitute_formats=formats, drops_codes=drops_codes)
        if stream.crop:
            self._request_exact_crop(stream.crop)
        self._opening_position = 0 if self.file.live else self.decoder.process.position

    def prefers_gpu(self, request: DecodeRequest, *, last: int | None, sparse: bool) -> bool:
        """Decide whether a GPU is to decode this request, which drops no packets. Call this before `play`.

        `last` is the last frame that is needed, and `sparse` says that seeks would skip most frames.
        """
        return False

    def play(self, request: DecodeRequest, *, keep_times: bool = False) -> None:
        """Begin to deliver frames. The current run goes on if it is the one that is asked for."""
        if not self.running or request != self.decoder.request or keep_times:
            self.restart(request, keep_times=keep_times)

    def next_frame(self) -> LoggedFrame | None:
        """Return the description of the next selected frame, or None at the end."""
        return self.decoder.next_frame()

    def delivered_format(self, frame: LoggedFrame, frame_format: FrameFormat) -> FrameFormat:
        """Return the format in which `read_into` will store this frame."""
        return frame_format

    def read_into(self, buffer: memoryview) -> bool:
        """Fill the buffer with the frame that was just described. Return False if FFmpeg stops in the middle of it."""
        return self.decoder.read_into(buffer)

    def restart(self, request: DecodeRequest, *, keep_times: bool = False) -> None:
        """End the current run, and start a new one."""
        self.stop()
        self._earlier_seconds = self.seconds
        self.decoder, self.running = Decoder(request, keep_times=keep_times), True
        self.start()
        if self._interrupted:
            self.interrupt()

    def interrupt(self) -> None:
        """End any wait, now and in later runs. Another thread may call this."""
        self._interrupted = True
        self.decoder.process.interrupt()

    def stop(self) -> None:
        """End the current run without checking for damage."""
        self.running = False
        self.decoder.process.close()

    def finish(self, *, mid_frame: bool = False) -> None:
        """Wait for the end of a run that has no more frames, and check for damage."""
        status = self._wait_for_exit()
        if not self.decoder.log.first:
            raise self.damage.no_frames_error(self.decoder)
        self.damage.check_end(self.decoder, status, mid_frame=mid_frame)

    def close(self) -> None:
        self.stop()
        self.damage.close()
        self._resources.close()
        self.file.close()

    def decoded_times(self, stop: int | None = None, end: Fraction | None = None) -> Timeline:
        """Return the frame times by decoding, which is slow but always works. FFmpeg delivers no pixels for this.

        The decoding ends before the frame with the index `stop`, or with the first frame at or after the time `end`.
        """
        self.restart(replace(self.request, selection=Selection(start=2**53, stop=stop, end=end)), keep_times=True)
        log = self.decoder.log
        self.decoder.next_frame()
        if not log.finished and log.decoded != stop:
            self.finish()
        self.stop()
        assert log.latest
        return Timeline(log.times, log.time_base, log.latest.duration, log.keyframes)

    def _new_header_tracker(self) -> HeaderTracker | None:
        return HeaderTracker(self.file, self.info, self.request, self.first, self._opening_position)

    def _reopen(self, request: DecodeRequest) -> LoggedFrame | None:
        """Use this request from now on. Start a new run, and return its first frame."""
        self.request = request
        self.restart(request)
        return self.decoder.first_frame()

    def _wait_for_exit(self) -> int:
        """Return FFmpeg's exit status. Raise InputError if a signal has killed it."""
        self.running = False
        if (status := self.decoder.process.finish()) < 0:
            raise InputError(f"FFmpeg was killed by signal {-status} while decoding {self.file.name}. Is memory low?")
        return status

    def _request_exact_crop(self, crop: Crop) -> None:
        """Apply the container's crop with our own filters, if FFmpeg would not apply it exactly.

        FFmpeg rounds the crop to whole chroma samples. It also crops before the deinterlacer, so the top must then be a
        whole number of chroma rows in each field. Otherwise the two fields would change places.
        """
        format = table_format(self.first.format)
        chroma_x, chroma_y = format.subsampling if format else (4, 4)
        top_unit = 2 * chroma_y if self.request.deinterlace else chroma_y
        if crop.left % chroma_x or crop.right % chroma_x or crop.top % top_unit or crop.bottom % chroma_y:
            can_fill = format and _PLANAR_YUV.fullmatch(self.first.format)
            edges = (crop.left % chroma_x, crop.top % chroma_y) if can_fill else (0, 0)
            self.request = replace(self.request, crop=crop, filled_edges=edges)

    def _has_transparent_palette(self) -> bool:
        """Decode the first frame, and return whether any colour of its palette is not fully opaque."""
        self.restart(replace(self.request, selection=Selection(stop=1)))
        frame = self.decoder.next_frame()
        data = bytearray(frame.byte_count if frame else 0)
        return self.decoder.read_into(memoryview(data)) and set(data[-_PALETTE_BYTES:][3::4]) != {255}
