"""An open video: what it is, how it must be decoded, and the run of FFmpeg that is doing so."""

import re
from collections.abc import Callable
from dataclasses import replace
from fractions import Fraction
from functools import cached_property

from gpuconv.errors import InputError
from gpuconv.model.frames import FrameFormat
from gpuconv.model.geometry import UNROTATED, Orientation, check_limits
from gpuconv.model.selection import Selection
from gpuconv.sources.video import headers, parameters, rate, survey, verdicts
from gpuconv.sources.video.command import Request
from gpuconv.sources.video.damage import Damage, Inspector
from gpuconv.sources.video.decoder import Decoder
from gpuconv.sources.video.log import Described
from gpuconv.sources.video.pictures import PALETTE_BYTES, stand_ins, table_format
from gpuconv.sources.video.survey import Timeline
from gpuconv.sources.video.version import unsuitable_ffmpeg
from gpuconv.system.video_file import VideoFile

_ALPHA_DECODERS = {"vp8": "libvpx", "vp9": "libvpx-vp9"}
# Where a stream starts between keyframes, these decoders predict frames from a grey picture. The others skip them.
_INVENTING_CODECS = re.compile(r"mpeg4|msmpeg4v\d|wmv\d|vc1|h26[13]\w?|flv1|rv[1-4]0|svq1|theora|vp[356]\w?")
_PLANAR = re.compile(r"yuvj?4\d\dp|yuv4\d\dp1\dle|yuva420p")


class Clip:
    """The first run starts on what the options alone say, and is the only one unless `describe` changes `request`."""

    first: Described

    def __init__(
        self,
        file: VideoFile,
        signature: str | None,
        request: Request,
        warn: Callable[[str], None],
        damaged: Callable[[int, str], None],
    ) -> None:
        self.file = file
        self.request = request
        self.decoder = Decoder(request)
        self.opening = self.decoder.log
        self.running = True
        self._name, self._signature, self._warn, self._damaged = file.name, signature, warn, damaged
        self._interrupted = self._reported = False
        self._earlier_seconds = 0.0
        self._inspector: Inspector | None = None  # once there is a first frame
        self._parameters: parameters.Parameters | None = None

    @property
    def seconds(self) -> float:
        return self._earlier_seconds + self.decoder.process.seconds

    @property
    def notes(self) -> list[str]:
        return []

    @property
    def may_be_cut(self) -> bool:
        return bool(self._inspector and self._inspector.may_be_cut)

    @property
    def seeks_cheaply(self) -> bool:
        """Whether it is worth ending the current run in order to seek."""
        return True

    def start(self) -> None:
        self.decoder.start(self.file)

    def play(self, request: Request, *, last: int | None, sparse: bool) -> None:
        """Begin to deliver frames. None is wanted after `last`; `sparse` says that seeks would skip most of them."""
        if not self.running or request != self.decoder.request:
            self.restart(request)

    def next_frame(self) -> tuple[Described, int] | None:
        """Return the next selected frame and its length in bytes, or None at the end."""
        return self.decoder.next_frame()

    @property
    def follows_aspect(self) -> bool:
        return bool(self._parameters and self._parameters.are_followed)

    def corrected(self, frame: Described) -> Described:
        """Return the frame with its own pixel aspect and colour tags, where FFmpeg gives it the first frame's."""
        if not self._parameters:
            return frame
        return self._parameters.corrected(frame, self.decoder.request.seek, self.decoder.process.position)

    def laid_out(self, frame: Described, frame_format: FrameFormat) -> FrameFormat:
        """Return the frame's picture as `read_into` will store it."""
        return frame_format

    def read_into(self, buffer: memoryview) -> bool:
        return self.decoder.read_into(buffer)

    def restart(self, request: Request, *, keep_times: bool = False) -> None:
        self.stop()
        self._earlier_seconds = self.seconds
        self.decoder, self.running = Decoder(request, keep_times=keep_times), True
        self.start()
        if self._interrupted:
            self.interrupt()

    def interrupt(self) -> None:
        self._interrupted = True
        self.decoder.process.interrupt()

    def stop(self) -> None:
        self.running = False
        self.decoder.process.close()

    def close(self) -> None:
        self.stop()
        if self._inspector:
            self._inspector.close()
        if self._parameters:
            self._parameters.close()
        self.file.close()

    def finish(self, *, mid_frame: bool = False) -> None:
        """Once a run has no more to give."""
        self.running = False
        status, log = self.decoder.process.finish(), self.decoder.log
        if status < 0:
            raise InputError(f"FFmpeg was killed by signal {-status} while decoding {self._name}. Is memory short?")
        if not (log.first and self._inspector):
            raise self._no_frames()
        self._report(self._inspector.at_end(self.decoder, status, mid_frame=mid_frame))
        for flaw in () if self._reported else self._inspector.flaws(log):
            self._warn(f"{self._name} {flaw}")

    def check_before(self, frame: Described) -> None:
        """Report any damage that may have reached this frame."""
        self._check_start()
        if self._inspector and not self._reported:
            self._report(self._inspector.before(frame, self.decoder))

    def describe(self) -> None:
        """Wait for the first frame's description, and learn from it how the stream must be decoded."""
        first, complaints = self.decoder.first_frame(), self.opening.complaints
        if not first:
            self.finish()
        if not first or complaints.guessed:
            raise self._no_frames()
        invents = _INVENTING_CODECS.fullmatch(self.opening.contents.chosen.codec)
        if invents and not (first.keyframes or self.request.from_keyframe):
            self.request = replace(self.request, from_keyframe=True)
            self.restart(self.request)
            self.opening = self.decoder.log
            return self.describe()
        check_limits(first.size, self._name, InputError)
        self.first, stream = first, self.opening.contents.chosen
        self._inspector = Inspector(self.file, self.opening)
        if junk_from := self._inspector.ending.junk_from:  # which may have misled the demuxer about the first frame
            self.request = replace(self.request, length=junk_from)
            self.restart(self.request)
            self.first = first = self.decoder.first_frame() or first
        if self._inspector.ending.is_chained and stream.codec == "theora":  # only one thread can follow the chain
            self.request = replace(self.request, threads=1)
            self.restart(self.request)
            self.decoder.first_frame()
        self._check_start()
        if stream.has_alpha and stream.codec in _ALPHA_DECODERS:
            self.request = replace(self.request, decoder=_ALPHA_DECODERS[stream.codec])
        elif not table_format(first.format):
            clear = first.format == "pal8" and self._has_clear_palette()
            self.request = replace(self.request, formats=stand_ins(first.format, clear_palette=clear))
        self._take_over_crop()
        if headers.are_known(stream.codec):
            position = self.decoder.process.position
            self._parameters = parameters.Parameters(self.file, self.opening.contents, self.request, first, position)

    def orientation(self) -> Orientation:
        if not self.first.turned:
            return UNROTATED
        matrix = survey.display_matrix(self.file, self.request)
        if not matrix:
            raise InputError(f"{self._name} is stored turned, and FFmpeg does not say how. Reinstall imageio-ffmpeg.")
        orientation, degrees_off = survey.orientation_of_matrix(matrix)
        if degrees_off > 1:
            self._warn(f"{self._name} is meant to be shown {degrees_off:.0f} degrees off a quarter turn. It is not.")
        return orientation

    def real_rate(self, reported: Fraction) -> Fraction:
        """Return the frame rate, from the packets' times if the one that FFmpeg reports is in doubt."""
        if not rate.is_doubtful(self.opening.frame_rate, self.opening.contents.chosen.average_rate):
            return reported
        packets = survey.first_packets(self.file, self.request, rate.SAMPLE_PACKETS)
        return rate.real_rate(reported, packets, self.opening.time_base)

    def listed_times(self, selection: Selection) -> Timeline | None:
        """From the packets, as far as the selection reaches. None unless they can be trusted."""
        plain, contents = self.first.scan == "P" and not self.request.deinterlace, self.opening.contents
        if not (plain and survey.is_regular(contents)) or self.may_be_cut:
            return None
        self.stop()
        return survey.timeline_of_packets(self.file, self.request, self.opening.time_base, self.first.pts, selection)

    def decoded_times(self, selection: Selection) -> Timeline:
        """The same by decoding, which always serves. No frame leaves FFmpeg."""
        nothing = Selection(stop=selection.stop, end=selection.end, floor=2**53)
        self.restart(replace(self.request, selection=nothing), keep_times=True)
        log = self.decoder.log
        self.decoder.next_frame()
        if not log.finished and log.decoded != selection.stop:
            self.finish()
        self.stop()
        assert log.latest
        return Timeline(log.times, log.time_base, log.latest.duration, [])

    def _check_start(self) -> None:
        """An error before a run's first frame is damage, unless the run starts where earlier frames are missing."""
        complaint = self.decoder.log.complaints.bad_start
        if complaint and not (self._reported or self.decoder.request.seek) and self._starts_on_a_keyframe:
            self._report(Damage(0, complaint))

    @cached_property
    def _starts_on_a_keyframe(self) -> bool:
        return survey.starts_on_a_keyframe(self.file, self.request)

    def _take_over_crop(self) -> None:
        """FFmpeg rounds a container's crop to whole chroma samples, and applies it before the deinterlacer."""
        if not (crop := self.opening.contents.chosen.crop):
            return
        format = table_format(self.first.format)
        across, down = format.subsampling if format else (4, 4)
        rows = 2 * down if self.request.deinterlace else down  # or the fields would change places
        is_exact = not (crop.left % across or crop.right % across or crop.top % rows or crop.bottom % down)
        if not is_exact:
            smeared = (
                (crop.left % across, crop.top % down) if format and _PLANAR.fullmatch(self.first.format) else (0, 0)
            )
            self.request = replace(self.request, crop=crop, smeared=smeared)

    def _has_clear_palette(self) -> bool:
        self.restart(replace(self.request, selection=Selection(stop=1)))
        found = self.decoder.next_frame()
        frame = bytearray(found[1] if found else 0)
        return self.decoder.read_into(memoryview(frame)) and set(frame[-PALETTE_BYTES:][3::4]) != {255}

    def _report(self, damage: Damage | None) -> None:
        """Only the first is reported."""
        if damage and not self._reported:
            self._reported = True
            self._damaged(*damage)

    def _no_frames(self) -> InputError:
        if error := unsuitable_ffmpeg(verdicts.fault_of_ffmpeg(self.decoder.log)):
            return error
        why = verdicts.why_no_frames(self.file, self.decoder.log, self.request.stream, self._signature)
        return InputError(f"{self._name} {why}")
