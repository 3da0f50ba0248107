"""An open video: its stream info, how it must be decoded, and the run of FFmpeg that is decoding it."""

import re
from dataclasses import replace

from gpuconv.errors import InputError
from gpuconv.filetypes.streams import ContainerInfo, Crop
from gpuconv.model.frames import FrameFormat
from gpuconv.model.geometry import check_limits
from gpuconv.model.selection import Selection
from gpuconv.sources.video.command import DecodeRequest
from gpuconv.sources.video.damage.detector import DamageDetector
from gpuconv.sources.video.decoder import Decoder
from gpuconv.sources.video.frame_format import float_layout, substitute_formats, table_format
from gpuconv.sources.video.log.frames import LoggedFrame
from gpuconv.sources.video.packet_index import Timeline, packets_are_frames, timeline_of_packets
from gpuconv.sources.video.sequence_headers import HEADER_PATTERNS, HeaderTracker
from gpuconv.system.video_file import VideoFile

# FFmpeg's own decoders for these codecs ignore the alpha channel.
_ALPHA_DECODERS = {"vp8": "libvpx", "vp9": "libvpx-vp9"}
# If a stream starts between keyframes, these decoders invent frames by predicting from a grey picture. Other decoders
# skip those frames.
_INVENTS_FRAMES = re.compile(r"mpeg4|msmpeg4v\d|wmv\d|vc1|h26[13]\w?|flv1|rv[1-4]0|svq1|theora|vp[356]\w?")
_PLANAR_YUV = re.compile(r"yuvj?4\d\dp|yuv4\d\dp1\dle|yuva420p")
_PALETTE_BYTES = 1024  # A frame of pal8 ends with its palette, as BGRA.


class Clip:
    """One video, decoded in software. Call `start`, `open` and `play`, and then `next_frame` and `read_into` in turn.

    The first run of FFmpeg starts with only what the options say. Usually it is the only run. Another is needed if
    `open` finds that `request` must change, and for each seek.
    """

    first: LoggedFrame  # `open` sets this to the description of the video's first frame.

    def __init__(self, file: VideoFile, request: DecodeRequest, damage: DamageDetector) -> None:
        self.file, self.request, self.damage = file, request, damage
        self.decoder = Decoder(request)  # This is the current run.
        self.opening_log = self.decoder.log  # This is the log of the run that described the stream.
        self.running = True
        self.headers: HeaderTracker | None = None  # This exists if the codec's sequence headers can be followed.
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
    def seeks_cheaply(self) -> bool:
        """Whether it is worth ending the current run in order to seek."""
        return True

    def start(self) -> None:
        self.decoder.start(self.file)

    def open(self) -> None:
        """Wait for the description of the first frame, and learn from it how the stream must be decoded."""
        first, stream = self.decoder.first_frame(), self.info.chosen
        if not first:
            self._wait_for_exit()
        if not first or self.opening_log.errors.is_format_guessed:
            raise self.damage.no_frames_error(self.decoder)
        if _INVENTS_FRAMES.fullmatch(stream.codec) and not (first.keyframe_count or self.request.from_keyframe):
            self.request = replace(self.request, from_keyframe=True)
            self.restart(self.request)
            self.opening_log = self.decoder.log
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
        if stream.codec in HEADER_PATTERNS and not self.file.live:
            self.headers = HeaderTracker(self.file, self.info, self.request, first, self.decoder.process.position)

    def play(self, request: DecodeRequest, *, last: int | None, sparse: bool) -> None:
        """Begin to deliver frames. `last` is the last one needed, and `sparse` says that seeks would skip most."""
        if not self.running or request != self.decoder.request:
            self.restart(request)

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
        if self.headers:
            self.headers.close()
        self.file.close()

    def listed_times(self, selection: Selection) -> Timeline | None:
        """Return the frame times from the packet index, up to the end of the selection, or None if in doubt."""
        is_progressive = self.first.scan == "P" and not self.request.deinterlace
        if not (is_progressive and packets_are_frames(self.info)) or self.damage.ending.may_lack_video:
            return None
        self.stop()
        return timeline_of_packets(self.file, self.request, self.opening_log.time_base, self.first.pts, selection)

    def decoded_times(self, selection: Selection) -> Timeline:
        """Return the frame times by decoding, which is slower but always works. FFmpeg delivers no pixels for this."""
        no_frames = Selection(stop=selection.stop, end=selection.end, floor=2**53)
        self.restart(replace(self.request, selection=no_frames), keep_times=True)
        log = self.decoder.log
        self.decoder.next_frame()
        if not log.finished and log.decoded != selection.stop:
            self.finish()
        self.stop()
        assert log.latest
        return Timeline(log.times, log.time_base, log.latest.duration, [])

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
