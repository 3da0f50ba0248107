"""A video as a source of frames. It reaches the selected frames by decoding or by seeking, whichever is quicker."""

import io
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from fractions import Fraction
from functools import cached_property
from itertools import pairwise
from typing import Any

from gpuconv.backends.request import parse_device
from gpuconv.errors import InputError
from gpuconv.filetypes.demuxers import BARE_STREAMS
from gpuconv.filetypes.signatures import DEMUXERS
from gpuconv.filetypes.streams import OtherTracks
from gpuconv.model.frames import FrameFormat, FrameInfo
from gpuconv.model.geometry import UNROTATED
from gpuconv.model.selection import FrameSelector, Selection
from gpuconv.model.text import counted
from gpuconv.model.timing import DEFAULT_FPS, Timing, timing_json
from gpuconv.options.table import Options
from gpuconv.sources.base import Source
from gpuconv.sources.video.clip import Clip
from gpuconv.sources.video.colour import HeaderColour, StreamColour
from gpuconv.sources.video.command import DecodeRequest
from gpuconv.sources.video.damage.detector import DamageDetector
from gpuconv.sources.video.frame_format import frame_format_of, read_orientation
from gpuconv.sources.video.log.frames import LoggedFrame
from gpuconv.sources.video.packet_index import Timeline, real_frame_rate
from gpuconv.sources.video.unpacking import Unpacking, unpacking_of
from gpuconv.system.video_file import VideoFile

# If no header gives the duration, the number of frames is estimated from the file's length and this typical value.
_BITS_PER_PIXEL = 0.05
# Costs are measured in decoded pixels. A frame costs its own pixels and this fixed overhead.
_FRAME_COST = 50_000
SEEK_COST = 60_000_000  # This is about the cost of starting FFmpeg again.
_COUNTING_COST = 2_000_000_000  # `details` spends at most this much on decoding in order to count the frames.
# Keyframes are seldom closer than this many frames. So for shorter gaps it is not worth listing the packets.
MIN_SEEK_GAP = 100


class VideoSource(Source):
    """A file that FFmpeg decodes."""

    kind = "video"
    timed = True

    def __init__(
        self,
        name: str,
        file: io.FileIO | VideoFile,
        options: Options,
        warn: Callable[[str], None],
        signature: str | None,
        header_colour: HeaderColour | None = None,
    ) -> None:
        self._file = file if isinstance(file, VideoFile) else VideoFile(name, file)
        super().__init__(name, self._file.identity, options, warn)
        request = DecodeRequest(
            length=self._file.length,
            stream=options.stream or 0,
            selection=Selection() if options.count or options.like else self.selection,
            threads=options.threads,
            demuxer=DEMUXERS.get(signature or ""),
            deinterlace=options.deinterlace,
            field_order=options.field_order,
            rate=options.in_fps,
        )
        # This is the same object as `_clip`, but using it does not wait for the first frame.
        self._unopened_clip = self._new_clip(request, DamageDetector(self._file, signature, warn, self._damaged_after))
        self._orientation, self._header_colour = UNROTATED, header_colour or HeaderColour()
        self._unpacking: Unpacking | None = None  # This is set if the frame that was just described needs it.
        self._timeline: Timeline | None = None  # It is dropped as soon as a decoded frame disagrees with it.
        self._wanted: deque[int] = deque()  # With a timeline, these are the selected frames that have not come yet.
        # With --like, frames are selected here, because FFmpeg does not know the times that they are given.
        self._selector: FrameSelector | None = None
        self._next_index = 0  # This is the frame after the last one that was delivered.
        self._planned = self._delivered = False

    def start(self) -> None:
        self._unopened_clip.start()

    def count_frames(self) -> int | None:
        return len(self.timeline())

    def next_frame_info(self) -> FrameInfo | None:
        if not self._planned:
            self._planned = True
            self._plan_decoding()
        while frame := self._next_frame():
            frame_info = self._checked_frame_info(frame)
            if frame_info.repeats:
                self._delivered = True
                return frame_info
            self._read_stored(memoryview(bytearray(frame.byte_count)))
        log = self._clip.decoder.log
        if not self._delivered:
            assert log.latest
            raise self.nothing_selected(log.decoded, log.latest.time)
        return None

    def read_into(self, buffer: memoryview) -> bool:
        return self._unpacking.read_into(buffer, self._read_stored) if self._unpacking else self._read_stored(buffer)

    def _read_stored(self, buffer: memoryview) -> bool:
        if self._clip.read_into(buffer):
            return True
        self._clip.finish(mid_frame=True)
        return False

    def interrupt(self) -> None:
        self._unopened_clip.interrupt()

    def close(self) -> None:
        self._unopened_clip.close()

    def estimated_frames(self, frame_format: FrameFormat) -> int | None:
        from_length = round(8 * self.identity.st_size / _BITS_PER_PIXEL / frame_format.size.pixels)
        return self.selection.estimate(self.total or from_length, self.timing.rate)

    def decoder_seconds(self) -> float:
        return self._unopened_clip.seconds

    def decoder_notes(self) -> list[str]:
        return self._unopened_clip.notes

    def other_tracks(self) -> OtherTracks | None:
        clip = self._clip
        if self.options.like:
            return super().other_tracks()
        origin = clip.first.pts * clip.opening_log.time_base
        return OtherTracks(self.name, self._file, clip.info, origin, clip.decoder.log.joins)

    def timeline(self) -> Timeline:
        """Return the time of every frame. This ends the run that would have delivered the frames."""
        return self._clip.listed_times(Selection()) or self._clip.decoded_times(Selection())

    def details(self) -> dict[str, Any]:
        clip, info = self._clip, self._clip.info
        timeline = clip.listed_times(Selection())
        max_frames = max(2, _COUNTING_COST // self._cost(1))
        if not timeline and (self.total or 0) < max_frames:
            decoded = clip.decoded_times(Selection(stop=max_frames))
            timeline = decoded if len(decoded) < max_frames else None
        timing = timing_json(self.timing, self.total) | {"frames_exact": False, "variable_rate": None}
        if timeline:
            timing = timing_json(self.timing if self.options.like else timeline.timing(self.timing.rate), len(timeline))
        return timing | {
            "container": info.container,
            "codec": info.chosen.codec,
            "field_order": {"T": "top", "B": "bottom"}.get(clip.first.scan),
            "video_streams": len(info.codecs("video")),
            "audio": info.codecs("audio"),
        }

    def _new_clip(self, request: DecodeRequest, damage: DamageDetector) -> Clip:
        if self.options.decoder != "nvdec":
            return Clip(self._file, request, damage)
        from gpuconv.sources.video.nvdec import NvdecClip

        card = None if self.options.explain else parse_device(self.options.device).card or 0
        return NvdecClip(self._file, request, damage, card)

    @cached_property
    def _clip(self) -> Clip:
        """The open clip. The first use waits for the first frame, and sets `timing` and `total`."""
        clip, options = self._unopened_clip, self.options
        clip.open()
        log, info = clip.opening_log, clip.info
        if info.chosen.dolby_vision == 5:
            raise InputError(
                f"{self.name} is Dolby Vision profile 5, whose colours (IPT-PQ) gpuconv does not convert. "
                "Use a copy with an HDR10 or HLG base layer."
            )
        rate = options.in_fps or log.frame_rate or Fraction(DEFAULT_FPS)
        is_bare = info.container in BARE_STREAMS or info.container.endswith("_pipe")
        if not is_bare and info.container != "yuv4mpegpipe":
            self.refuse_timing_options()
            rate = real_frame_rate(self._file, clip.request, log, rate)
        self.timing = Timing(rate, log.time_base, guessed=is_bare and rate == DEFAULT_FPS and not options.in_fps)
        if info.duration and not is_bare:
            average = info.chosen.average_rate or rate  # It is far below `rate` if some frames are shown for long.
            self.total = max(1, round(info.duration * (average if average < 0.8 * rate else rate)))
        return clip

    @cached_property
    def _colour(self) -> StreamColour:
        clip = self._clip
        return StreamColour(self._file, clip.request, clip.opening_log, clip.first, self._header_colour)

    def _plan_decoding(self) -> None:
        """Find the orientation, make a timeline if the selection needs one or gains from seeks, and start playing."""
        clip, selection = self._clip, self.selection
        if clip.first.has_display_matrix:
            self._orientation, degrees = read_orientation(self._file, clip.request)
            if degrees > 1:
                self.warn(f"{self.name} is rotated {degrees:.0f} degrees off a multiple of 90. That part is ignored.")
        if self.options.like:
            self._selector = self.selector()
        else:
            gap = max(selection.start, int(selection.begin * self.timing.rate), 1 // selection.share(self.timing.rate))
            if selection.count or (gap >= MIN_SEEK_GAP and self._cost(gap) > 2 * SEEK_COST):
                self._timeline = clip.listed_times(selection)
            if selection.count:
                self._timeline = self._timeline or clip.decoded_times(selection)
        if self._timeline:
            self._select_from(self._timeline)
        last = self._wanted[-1] if self._wanted else selection.stop and selection.stop - 1
        clip.play(self._seek_request() or clip.request, last=last, sparse=self._is_sparse())

    def _select_from(self, timeline: Timeline) -> None:
        """Work out from the timeline exactly which frames are selected."""
        settled = self.selection.resolved(len(timeline), timeline.time, timeline.time_base)
        selector = FrameSelector(settled, timeline.time_base)
        self._wanted.extend(index for index in settled.candidates if selector.take(index, timeline.time(index)))
        if not self._wanted:
            raise self.nothing_selected(len(timeline), timeline.time(len(timeline) - 1))
        self.selection = settled
        self._clip.request = replace(self._clip.request, selection=settled)

    def _cost(self, frames: int) -> int:
        """Return the cost of decoding this many frames."""
        return frames * (self._clip.first.size.pixels + _FRAME_COST)

    def _is_sparse(self) -> bool:
        """Return whether seeks would skip most of the frames between the first and the last selected frame."""
        if not (timeline := self._timeline):
            return False
        gaps = (timeline.keyframe_for(later) - earlier - 1 for earlier, later in pairwise(self._wanted))
        return 2 * sum(gap for gap in gaps if self._cost(gap) > SEEK_COST) > self._wanted[-1] - self._wanted[0]

    def _request_from(self, index: int) -> DecodeRequest:
        """Return the request that delivers the selected frames from this one on."""
        return replace(self._clip.request, selection=replace(self._clip.request.selection, floor=index))

    def _seek_request(self) -> DecodeRequest | None:
        """Return a request that seeks to the next selected frame, or None if it is quicker to keep decoding."""
        timeline = self._timeline
        if not timeline or self._cost(timeline.keyframe_for(self._wanted[0]) - self._next_index) <= SEEK_COST:
            return None
        seek = timeline.seek_to(self._wanted[0], self._clip.info.container)
        return replace(self._request_from(self._wanted[0]), seek=seek)

    def _next_frame(self) -> LoggedFrame | None:
        """Return the next frame that FFmpeg delivers, after a seek if that is quicker. Return None at the end."""
        clip, timeline = self._clip, self._timeline
        if not clip.running or (self._selector and self._selector.finished) or (timeline and not self._wanted):
            return None
        if self._delivered and clip.seeks_cheaply and (request := self._seek_request()):
            clip.restart(request)
        frame = clip.next_frame()
        if timeline:
            index = self._wanted.popleft()
            if not frame or (frame.index, frame.pts) != (index, timeline.pts[index]):
                self._timeline = None  # The packets did not match the frames after all, or a seek missed its target.
                if clip.decoder.request.seek:
                    clip.restart(self._request_from(index))
                    frame = clip.next_frame()
        if frame:
            self._next_index = frame.index + 1
        elif clip.running and not clip.decoder.log.finished:
            clip.finish()
        return frame

    def _checked_frame_info(self, frame: LoggedFrame) -> FrameInfo:
        """Check the frame for damage and for changes that need a warning, and return its format and time."""
        clip, log = self._clip, self._clip.decoder.log
        still = log.container_info.container.endswith("_pipe")
        corrected = clip.headers.corrected(frame, clip.decoder) if clip.headers else frame
        tags = self._colour.tags_of(corrected)
        decoded = frame_format_of(self.name, corrected, tags, self._orientation, clip.request.crop, still=still)
        self._unpacking = unpacking_of(frame, decoded, is_premultiplied=self._colour.is_premultiplied(frame))
        if frame.byte_count != (self._unpacking.stored_bytes if self._unpacking else decoded.layout.frame_bytes):
            raise InputError(
                f"FFmpeg gave {frame.byte_count:,} bytes for frame {frame.index} of {self.name}, which does not match "
                f"{frame.size} {frame.format}. Convert the frames before it with --frames :{frame.index}."
            )
        frame_format = clip.delivered_format(frame, decoded)
        clip.damage.check_frame(frame, clip.decoder)
        if frame.scan != "P":
            self.warn_of_interlacing()
        if log.has_changed_format and self.options.deinterlace:
            self.warn(f"{self.name} changes size or format, so --deinterlace converts all frames to match the first.")
        is_resized = frame.size != (log.first.size if clip.request.crop and log.first else clip.first.size)
        follows_aspect = clip.headers and clip.headers.is_active
        if is_resized and frame.pixel_aspect != 1 and not (follows_aspect or self.options.as_stored):
            self.warn(
                f"{self.name} changes size, but FFmpeg gives every frame the same pixel aspect. So the {frame.size} "
                "frames may be distorted. If they are, give their shape with --resize WxH."
            )
        if self.total:
            self.total = max(self.total, log.decoded)
        if self._selector:
            repeats = self._selector.take(frame.index, self.time_of(frame.index))
            return self.frame_info(frame.index, frame_format, repeats)
        # FFmpeg fills in a missing duration from the frame rate that it reports, and that rate may be wrong.
        is_guess = log.frame_rate and frame.duration * log.frame_rate == 1
        duration = frame.duration if frame.duration and not (self.options.in_fps or is_guess) else 1 / self.timing.rate
        return FrameInfo(frame.index, frame.time, frame_format, duration=duration, repeats=frame.repeats)

    def _damaged_after(self, good_frames: int, reason: str) -> None:
        """Raise DamageError, or only warn if --keep-going was given.

        The message says "at least" because the decoder works a few frames ahead of the descriptions in the log.
        """
        self.damaged(f"{self.name} is damaged after at least {counted(good_frames, 'good frame')} ({reason}).")
