"""A video as a source of frames. It decodes only what the selected frames need, wherever that is certain."""

import io
from collections.abc import Callable
from contextlib import suppress
from copy import copy
from dataclasses import replace
from fractions import Fraction
from functools import cached_property
from typing import Any, NamedTuple

from gpuconv.backends.request import parse_device
from gpuconv.errors import InputError
from gpuconv.filetypes.demuxers import BARE_STREAMS
from gpuconv.filetypes.signatures import DEMUXERS
from gpuconv.filetypes.streams import OtherTracks
from gpuconv.model.frames import FrameFormat, FrameInfo
from gpuconv.model.geometry import UNROTATED, Orientation
from gpuconv.model.selection import FrameSelector, Selection
from gpuconv.model.text import counted
from gpuconv.model.timing import DEFAULT_FPS, Timing, timing_json
from gpuconv.options.table import Options
from gpuconv.sources.base import Source
from gpuconv.sources.video.clip import Clip, Opening
from gpuconv.sources.video.colour import HeaderColour, StreamColour
from gpuconv.sources.video.command import DecodeRequest
from gpuconv.sources.video.damage.detector import DamageDetector
from gpuconv.sources.video.expressions import expressible
from gpuconv.sources.video.frame_format import frame_format_of, read_orientation
from gpuconv.sources.video.log.frames import LoggedFrame
from gpuconv.sources.video.packet_index import Timeline, real_frame_rate
from gpuconv.sources.video.sparse.listing import PacketList
from gpuconv.sources.video.sparse.pictures import UnsureError
from gpuconv.sources.video.sparse.playback import Playback
from gpuconv.sources.video.sparse.routes import FRAME_COST
from gpuconv.sources.video.sparse.shortcuts import Shortcuts
from gpuconv.sources.video.unpacking import Unpacking, unpacking_of
from gpuconv.system.video_file import VideoFile

# If no header gives the duration, the number of frames is estimated from the file's length and this typical value.
_BITS_PER_PIXEL = 0.05
_COUNTING_COST = 2_000_000_000  # `details` decodes at most about this many pixels in order to count the frames.
_TIME_MARGIN = Fraction(1, 500)  # This is more than a container may have rounded a timestamp by.


class VideoFacts(NamedTuple):
    """All that a source has learnt about a whole video. It can be pickled, and holds no open file."""

    opening: Opening
    orientation: Orientation
    colour: StreamColour
    timing: Timing
    timeline: Timeline
    packets: PacketList | None


class VideoSource(Source):
    """A file that FFmpeg decodes."""

    kind = "video"
    timed = True
    uses_ffmpeg = True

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
            # With --like, FFmpeg does not know the times that the frames are given.
            selection=Selection() if options.like else expressible(self.selection),
            threads=options.threads,
            demuxer=DEMUXERS.get(signature or ""),
            deinterlace=options.deinterlace,
            field_order=options.field_order,
            rate=options.in_fps,
        )
        # This is the same object as `_clip`, but using it does not wait for the first frame.
        self._unopened_clip = self._new_clip(request, DamageDetector(self._file, signature, warn, self._damaged_after))
        self._shortcuts = Shortcuts(self._unopened_clip, is_mp4=signature == "MP4")
        self._orientation, self._header_colour = UNROTATED, header_colour or HeaderColour()
        self._unpacking: Unpacking | None = None  # This is set if the frame that was just described needs it.
        self._facts: VideoFacts | None = None
        self._timeline: Timeline | None = None  # This is set once the times of all the frames are known.
        self._playback: Playback | None = None  # This exists while packets are being skipped.
        # This decides which frames are delivered. FFmpeg sends those, and sometimes more.
        self._selector: FrameSelector | None = None
        self._latest: LoggedFrame | None = None  # This is the last frame that was delivered.

    def facts(self) -> VideoFacts:
        """Learn the time of every frame, and return all that is known. No frame can be read afterwards."""
        timeline, packets = self.timeline(), self._shortcuts.packets
        return VideoFacts(self._clip.opening, self._orientation, self._colour, self.timing, timeline, packets)

    def reuse(self, facts: VideoFacts) -> None:
        """Take over what another source has learnt from the same file, with the same options. Call this first."""
        self._facts, self._orientation, self._timeline = facts, facts.orientation, facts.timeline
        self._shortcuts.reuse(facts.packets)

    def start(self) -> None:
        if self._facts:
            return
        if self.options.like or self.options.decoder == "nvdec":
            self._unopened_clip.start()
        else:
            self._shortcuts.start(self.selection)

    def count_frames(self) -> int | None:
        self.keyframes = self.timeline().keyframes
        return len(self.timeline())

    def next_frame_info(self) -> FrameInfo | None:
        if not self._selector:
            self._begin()
        while frame := self._next_frame():
            frame_info = self._checked_frame_info(frame)
            if frame_info.repeats and not (self._latest and frame.index <= self._latest.index):
                self._latest = frame
                return frame_info
            self._read_stored(memoryview(bytearray(frame.byte_count)))
        log = self._clip.decoder.log
        if self._selector and not self._selector.finished and self.options.selection.indices and not self._playback:
            self.require_frames(log.decoded)  # The video has ended before the list has.
        if not self._latest:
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
        return self.selection.estimate(self._likely_total(frame_format.size.pixels), self.timing.rate)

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
        clip = self._clip
        if not self._timeline:
            packets = self._shortcuts.list_packets(Selection())
            self._timeline = packets.timeline if packets else clip.decoded_times()
        return self._timeline

    def details(self) -> dict[str, Any]:
        clip, info, timeline = self._clip, self._clip.info, self._timeline
        max_frames = max(2, _COUNTING_COST // (clip.first.size.pixels + FRAME_COST))
        # A transport stream is often a very long recording, and all of it would have to be read.
        if not timeline and info.container != "mpegts" and (packets := self._shortcuts.list_packets(Selection())):
            timeline = packets.timeline
        if not timeline and (self.total or 0) < max_frames:
            decoded = clip.decoded_times(max_frames)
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
        if facts := self._facts:
            clip.open_as(facts.opening)
            self.timing, self.total = facts.timing, len(facts.timeline)
            return clip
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
        if info.duration and not (is_bare or self.live):  # In a pipe, a header's duration may cover only a part.
            average = info.chosen.average_rate or rate  # It is far below `rate` if some frames are shown for long.
            self.total = max(1, round(info.duration * (average if average < 0.8 * rate else rate)))
        return clip

    @cached_property
    def _colour(self) -> StreamColour:
        if self._facts:
            return copy(self._facts.colour)  # Threads may share the facts, and this object has a cache.
        clip = self._clip
        return StreamColour(self._file, clip.request, clip.opening_log, clip.first, self._header_colour)

    def _begin(self) -> None:
        """Find the orientation, list the packets if the selection needs that or gains from it, and start playing."""
        clip, selection, shortcuts = self._clip, self.selection, self._shortcuts
        if clip.first.has_display_matrix and not self._facts:
            self._orientation, degrees = read_orientation(self._file, clip.request)
            if degrees > 1:
                self.warn(f"{self.name} is rotated {degrees:.0f} degrees off a multiple of 90. That part is ignored.")
        if self.options.like:
            self._selector = self.selector()
            self._play_all(Selection())
            return
        is_promising = shortcuts.are_promising(selection, self._likely_total(clip.first.size.pixels), self.timing.rate)
        if is_promising and (listed := shortcuts.list_packets(selection)):
            wanted = self._select_from(listed.timeline)
            if runs := shortcuts.runs(wanted):
                self._playback = Playback(clip, runs)
            else:
                self._play_all(Selection().listing(wanted))
        else:
            self._play_without_list()

    def _play_without_list(self) -> None:
        """Decode every packet. If the selection needs the frames' times in advance, an earlier run finds them."""
        selection, timeline = self.options.selection, self._timeline
        is_likely_missing = selection.indices and self.total and selection.indices[-1] >= self.total
        if not timeline and (selection.needs_total or selection.times or is_likely_missing):
            end = selection.times[-1] + _TIME_MARGIN if selection.times else selection.end
            timeline = self._clip.decoded_times(None if selection.counts_from_end else selection.stop, end)
        if timeline:
            self._play_all(Selection().listing(self._select_from(timeline)))
        else:
            self.selection, self._selector = selection, FrameSelector(selection, self.timing.time_base)
            self._play_all(selection)

    def _play_all(self, selection: Selection) -> None:
        """Start a run that decodes every packet, and that sends at least the frames of this selection."""
        clip = self._clip
        request = replace(clip.request, selection=expressible(selection))
        if not self._shortcuts.have_failed:
            clip.prefers_gpu(request, last=selection.stop and selection.stop - 1, sparse=False)
        clip.play(request, keep_times=bool(self._latest))

    def _select_from(self, timeline: Timeline) -> list[int]:
        """Return the indices of the selected frames, of which there must be some, and make the selector for them."""
        selection, last = self.options.selection, timeline.time(len(timeline) - 1)
        self.require_frames(len(timeline), last + (timeline.last_duration or 1 / self.timing.rate))
        settled = selection.resolved(len(timeline), timeline.time, timeline.time_base, timeline.keyframes)
        if not (wanted := settled.picks(timeline.time, timeline.time_base)):
            raise self.nothing_selected(len(timeline), last)
        if selection.needs_total or selection.times or selection.keyframes:  # Only now can its rate be estimated.
            self.selection = settled
        self._selector = FrameSelector(settled, timeline.time_base)
        return wanted

    def _next_frame(self) -> LoggedFrame | None:
        """Return the next frame that FFmpeg delivers, or None at the end."""
        clip = self._clip
        if self._playback:
            with suppress(UnsureError):
                if frame := self._playback.next_frame():
                    return frame
                self._shortcuts.finish()
                return None
            self._playback = self._timeline = None
            self._shortcuts.give_up()
            self._play_without_list()
        if not clip.running or (self._selector and self._selector.finished):
            return None
        frame, log, latest = clip.next_frame(), clip.decoder.log, self._latest
        if not frame and clip.running and not log.finished:
            clip.finish()
        if latest and latest.index < len(log.times) and log.times[latest.index] != latest.pts and not self.was_damaged:
            self._damaged_after(0, "the decoder gives other frames than the container lists")
        return frame

    def _likely_total(self, pixels: int) -> int:
        return self.total or max(1, round(8 * self.identity.st_size / _BITS_PER_PIXEL / pixels))

    def _checked_frame_info(self, frame: LoggedFrame) -> FrameInfo:
        """Check the frame for damage and for changes that need a warning, and return its format and time."""
        clip, log = self._clip, self._clip.decoder.log
        still = log.container_info.container.endswith("_pipe")
        headers = None if self._playback and not self._shortcuts.format_changes else clip.headers
        corrected = headers.corrected(frame, clip.decoder) if headers else frame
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
        follows_aspect = headers and headers.is_active
        if is_resized and frame.pixel_aspect != 1 and not (follows_aspect or self.options.as_stored):
            self.warn(
                f"{self.name} changes size, but FFmpeg gives every frame the same pixel aspect. So the {frame.size} "
                "frames may be distorted. If they are, give their shape with --resize WxH."
            )
        if self.total:
            self.total = max(self.total, log.decoded)
        assert self._selector
        time = self.time_of(frame.index) if self.options.like else frame.time
        repeats = self._selector.take(frame.index, time, frame.is_keyframe)
        if self.options.like:
            return self.frame_info(frame.index, frame_format, repeats)
        # FFmpeg fills in a missing duration from the frame rate that it reports, and that rate may be wrong.
        is_guess = log.frame_rate and frame.duration * log.frame_rate == 1
        duration = frame.duration if frame.duration and not (self.options.in_fps or is_guess) else 1 / self.timing.rate
        return FrameInfo(frame.index, frame.time, frame_format, duration=duration, repeats=repeats)

    def _damaged_after(self, good_frames: int, reason: str) -> None:
        """Raise DamageError, or only warn if --keep-going was given.

        The message says "at least" because the decoder works a few frames ahead of the descriptions in the log.
        """
        self.damaged(f"{self.name} is damaged after at least {counted(good_frames, 'good frame')} ({reason}).")
