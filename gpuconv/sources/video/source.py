"""A video as a source: its selected frames, reached by decoding or by seeking."""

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
from gpuconv.sources.video.command import Request
from gpuconv.sources.video.log import Described
from gpuconv.sources.video.pictures import frame_format_of
from gpuconv.sources.video.survey import Timeline
from gpuconv.system.video_file import VideoFile

# A typical stream's bits a pixel, for a length that no header gives.
_BITS_A_PIXEL = 0.05
# Decoding a frame costs its pixels and so many more. Starting FFmpeg again costs about as much as SEEK_COST of them.
_FRAME_COST = 50_000
SEEK_COST = 60_000_000
# Keyframes are seldom closer than this, so shorter gaps are not worth listing the packets for.
LEAST_GAP = 100
# The most that `details` decodes in order to count the frames.
_COUNTING_COST = 2_000_000_000


class VideoSource(Source):
    kind = "video"
    timed = True

    def __init__(
        self, name: str, file: io.FileIO, options: Options, warn: Callable[[str], None], signature: str | None
    ) -> None:
        self._file = VideoFile(name, file)
        super().__init__(name, self._file.identity, options, warn)
        request = Request(
            length=self._file.length,
            stream=options.stream or 0,
            selection=Selection() if options.count or options.like else self.selection,
            threads=options.threads,
            demuxer=DEMUXERS.get(signature or ""),
            deinterlace=options.deinterlace,
            field_order=options.field_order,
            rate=options.in_fps,
        )
        self._unstarted = self._new_clip(signature, request)
        self._orientation = UNROTATED
        self._timeline: Timeline | None = None  # for as long as the frames bear it out
        self._wanted: deque[int] = deque()  # with a timeline, the frames still to come
        self._selector: FrameSelector | None = None  # with --like, since FFmpeg cannot select by times that it lacks
        self._position = 0  # the frame after the last one delivered
        self._planned = self._delivered = False

    def start(self) -> None:
        self._unstarted.start()

    def next_frame_info(self) -> FrameInfo | None:
        if not self._planned:
            self._planned = True
            self._plan()
        while found := self._next_frame():
            header = self._header(*found)
            if header.repeats:
                self._delivered = True
                return header
            self.read_into(memoryview(bytearray(found[1])))
        log = self._clip.decoder.log
        if not self._delivered:
            assert log.latest
            raise self.nothing_selected(log.decoded, log.latest.time)
        return None

    def read_into(self, buffer: memoryview) -> bool:
        if self._clip.read_into(buffer):
            return True
        self._clip.finish(mid_frame=True)
        return False

    def interrupt(self) -> None:
        self._unstarted.interrupt()

    def close(self) -> None:
        self._unstarted.close()

    def estimated_frames(self, frame_format: FrameFormat) -> int | None:
        from_length = round(8 * self.identity.st_size / _BITS_A_PIXEL / frame_format.size.pixels)
        return self.selection.estimate(self.total or from_length, self.timing.rate)

    def decoder_seconds(self) -> float:
        return self._unstarted.seconds

    def decoder_notes(self) -> list[str]:
        return self._unstarted.notes

    def other_tracks(self) -> OtherTracks | None:
        clip = self._clip
        if self.options.like:
            return super().other_tracks()
        origin = clip.first.pts * clip.opening.time_base
        return OtherTracks(self.name, self._file, clip.opening.contents, origin, clip.decoder.log.joins)

    def timeline(self) -> Timeline:
        """Every frame's time, in place of reading any."""
        return self._clip.listed_times(Selection()) or self._clip.decoded_times(Selection())

    def details(self) -> dict[str, Any]:
        clip, contents = self._clip, self._clip.opening.contents
        timeline = clip.listed_times(Selection())
        most = max(2, _COUNTING_COST // self._cost(1))
        if not timeline and (self.total or 0) < most:
            decoded = clip.decoded_times(Selection(stop=most))
            timeline = decoded if len(decoded) < most else None
        timing = timing_json(self.timing, self.total) | {"frames_exact": False, "variable_rate": None}
        if timeline:
            timing = timing_json(self.timing if self.options.like else timeline.timing(self.timing.rate), len(timeline))
        return timing | {
            "container": contents.container,
            "codec": contents.chosen.codec,
            "field_order": {"T": "top", "B": "bottom"}.get(clip.first.scan),
            "video_streams": len(contents.codecs("video")),
            "audio": contents.codecs("audio"),
        }

    def _new_clip(self, signature: str | None, request: Request) -> Clip:
        options = self.options
        if options.decoder != "nvdec":
            return Clip(self._file, signature, request, self.warn, self._damaged_after)
        from gpuconv.sources.video.nvdec import NvdecClip

        card = None if options.explain else parse_device(options.device).card or 0
        return NvdecClip(self._file, signature, request, self.warn, self._damaged_after, card)

    @cached_property
    def _clip(self) -> Clip:
        """Once its first frame is described."""
        clip, options = self._unstarted, self.options
        clip.describe()
        log, contents = clip.opening, clip.opening.contents
        if contents.chosen.dolby_vision == 5:
            raise InputError(
                f"{self.name} is Dolby Vision profile 5, whose colours (IPT-PQ) gpuconv does not convert. "
                "Use a copy with an HDR10 or HLG base layer."
            )
        rate = options.in_fps or log.frame_rate or Fraction(DEFAULT_FPS)
        bare = contents.container in BARE_STREAMS.split(",") or contents.container.endswith("_pipe")
        if not bare and contents.container != "yuv4mpegpipe":
            self.refuse_given_times()
            rate = clip.real_rate(rate)
        self.timing = Timing(rate, log.time_base, guessed=bare and rate == DEFAULT_FPS and not options.in_fps)
        if contents.duration and not bare:
            average = contents.chosen.average_rate or rate  # far lower where frames are held for long
            self.total = max(1, round(contents.duration * (average if average < 0.8 * rate else rate)))
        return clip

    def _plan(self) -> None:
        clip, selection = self._clip, self.selection
        self._orientation = clip.orientation()
        if self.options.like:
            self.total = len(self.timeline())
            self.take_like()
            self._selector = self.selector()
        else:
            gap = max(selection.start, int(selection.begin * self.timing.rate), 1 // selection.share(self.timing.rate))
            if selection.count or (gap >= LEAST_GAP and self._cost(gap) > 2 * SEEK_COST):
                self._timeline = clip.listed_times(selection)
            if selection.count:
                self._timeline = self._timeline or clip.decoded_times(selection)
        if self._timeline:
            self._follow(self._timeline)
        last = self._wanted[-1] if self._wanted else selection.stop and selection.stop - 1
        clip.play(self._seeking() or clip.request, last=last, sparse=self._is_sparse())

    def _follow(self, timeline: Timeline) -> None:
        settled = self.selection.settled(len(timeline), timeline.time, timeline.time_base)
        selector = FrameSelector(settled, timeline.time_base)
        self._wanted.extend(index for index in settled.candidates if selector.take(index, timeline.time(index)))
        if not self._wanted:
            raise self.nothing_selected(len(timeline), timeline.time(len(timeline) - 1))
        self.selection = settled
        self._clip.request = replace(self._clip.request, selection=settled)

    def _cost(self, frames: int) -> int:
        return frames * (self._clip.first.size.pixels + _FRAME_COST)

    def _is_sparse(self) -> bool:
        """Whether seeks would skip most of the frames between the first and the last that are wanted."""
        if not (timeline := self._timeline):
            return False
        gaps = (timeline.keyframe_for(later) - earlier - 1 for earlier, later in pairwise(self._wanted))
        return 2 * sum(gap for gap in gaps if self._cost(gap) > SEEK_COST) > self._wanted[-1] - self._wanted[0]

    def _from_frame(self, index: int) -> Request:
        return replace(self._clip.request, selection=replace(self._clip.request.selection, floor=index))

    def _seeking(self) -> Request | None:
        """A run that starts near the next frame wanted, if that is quicker than going on."""
        timeline = self._timeline
        if not timeline or self._cost(timeline.keyframe_for(self._wanted[0]) - self._position) <= SEEK_COST:
            return None
        seek = timeline.seek_to(self._wanted[0], self._clip.opening.contents.container)
        return replace(self._from_frame(self._wanted[0]), seek=seek)

    def _next_frame(self) -> tuple[Described, int] | None:
        clip, timeline = self._clip, self._timeline
        if not clip.running or (self._selector and self._selector.finished) or (timeline and not self._wanted):
            return None
        if self._delivered and clip.seeks_cheaply and (request := self._seeking()):
            clip.restart(request)
        found = clip.next_frame()
        if timeline:
            index = self._wanted.popleft()
            if not found or (found[0].index, found[0].pts) != (index, timeline.pts[index]):
                self._timeline = None  # the packets were not the frames after all, or a seek went astray
                if clip.decoder.request.seek:
                    clip.restart(self._from_frame(index))
                    found = clip.next_frame()
        if found:
            self._position = found[0].index + 1
        elif clip.running and not clip.decoder.log.finished:
            clip.finish()
        return found

    def _header(self, frame: Described, length: int) -> FrameInfo:
        clip, log = self._clip, self._clip.decoder.log
        still = log.contents.container.endswith("_pipe")
        frame_format = frame_format_of(
            self.name, clip.corrected(frame), self._orientation, clip.request.crop, still=still
        )
        if length != frame_format.layout.frame_bytes:
            raise InputError(
                f"FFmpeg gave {length:,} bytes for frame {frame.index} of {self.name}, which it describes as "
                f"{frame.size} {frame.format}. Convert the frames before it with --frames :{frame.index}."
            )
        frame_format = self._clip.laid_out(frame, frame_format)
        self._clip.check_before(frame)
        if frame.scan != "P":
            self.warn_of_fields()
        if log.changed and self.options.deinterlace:
            self.warn(f"{self.name} changes along the way, and --deinterlace brings it to its first size and format.")
        is_resized = frame.size != (log.first.size if clip.request.crop and log.first else clip.first.size)
        if is_resized and frame.pixel_aspect != 1 and not (clip.follows_aspect or self.options.as_stored):
            self.warn(
                f"{self.name} changes size, and FFmpeg gives it one pixel aspect, so the {frame.size} frames "
                "may be distorted. If so, give their shape with --resize WxH."
            )
        if self.total:
            self.total = max(self.total, log.decoded)
        if self._selector:
            return self.frame_info(
                frame.index, frame_format, self._selector.take(frame.index, self.time_of(frame.index))
            )
        made_up = log.frame_rate and frame.duration * log.frame_rate == 1  # by FFmpeg, from the rate that it reports
        duration = frame.duration if frame.duration and not (self.options.in_fps or made_up) else 1 / self.timing.rate
        return FrameInfo(frame.index, frame.time, frame_format, duration=duration, repeats=frame.repeats)

    def _damaged_after(self, good: int, complaint: str) -> None:
        # The decoder works a few frames ahead of the descriptions, so the damage may lie a little further on.
        self.damaged(f"{self.name} is damaged after at least {counted(good, 'good frame')} ({complaint}).")
