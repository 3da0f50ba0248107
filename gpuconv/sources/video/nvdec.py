"""Implements `--decoder nvdec`. The GPU decodes the video for as long as it gives the same frames as software does.

Up to three runs of FFmpeg supply the frames, one after another:

1. A short software run gives the first frames. Meanwhile the NVDEC run starts CUDA, which is slow.
2. The NVDEC run must repeat those frames exactly. It then gives the rest.
3. If anything goes wrong, a software run decodes the video again, and skips the frames that were delivered.

Only the third run decides whether the video is damaged, so a failure of the GPU is never reported as damage.
All three runs deliver NV12 or P010, so one plan serves the whole video.
"""

import zlib
from collections.abc import Iterator
from dataclasses import replace

from gpuconv.errors import InputError
from gpuconv.model.frames import FrameFormat
from gpuconv.model.geometry import Size
from gpuconv.model.selection import FrameSelector, Selection
from gpuconv.sources.video.clip import Clip
from gpuconv.sources.video.command import DecodeRequest
from gpuconv.sources.video.damage.detector import DamageDetector
from gpuconv.sources.video.decoder import Decoder
from gpuconv.sources.video.log.frames import LoggedFrame
from gpuconv.sources.video.log.nvdec import NVDEC_SETUP, NvdecError, check_nvdec_line
from gpuconv.sources.video.nvdec_formats import SEMI_PLANAR, read_interleaved, semi_planar, why_unsuitable
from gpuconv.system.video_file import VideoFile

# For a new kind of stream, this many frames are compared, which covers I, P and B frames. For a kind that has passed
# the comparison before, only the first frame is compared.
COMPARED_FRAMES = 8
# FFmpeg's threads queue pictures on the GPU while an earlier one is downloaded. Each takes one of NVDEC's 32 surfaces.
_MAX_THREADS = 3

# These are reasons for using the software decoder. Each one completes a note in the report.
_STREAM_CHANGES = "the video changes its size, pixel format or interlacing after the first frame"
_MAY_BE_DAMAGED = "there are signs of a problem that only the software decoder can judge"
_OTHER_TIMES = "the frames do not have the times that the container lists"
_FEW_FRAMES = "only a few frames are needed, and the first frames are always decoded in software"

# The GPU, the codec, the profile, the pixel format and the size decide whether NVDEC can decode a stream.
_StreamKind = tuple[int, str, str, str, Size]
# For each kind of stream that this process has tried, this holds why NVDEC failed, or None if the frames were equal.
_TRIED: dict[_StreamKind, str | None] = {}


class _NvdecDecoder(Decoder):
    """A run on the GPU. It raises NvdecError as soon as the log shows a failure."""

    _setup_count = 0

    def _on_line(self, line: str) -> None:
        # FFmpeg sets up NVDEC again when the stream's parameters change, even if the frames do not show the change.
        self._setup_count += line.endswith(NVDEC_SETUP)
        if self._setup_count > 1:
            raise NvdecError(_STREAM_CHANGES)
        check_nvdec_line(line, bool(self.log.first))
        super()._on_line(line)


class NvdecClip(Clip):
    """A video that is decoded by NVDEC where that is possible, and in software otherwise."""

    may_use_gpu = True

    def __init__(self, file: VideoFile, request: DecodeRequest, damage: DamageDetector, card: int | None) -> None:
        """If `card` is None, the clip decodes in software, and only notes whether the stream would suit NVDEC."""
        super().__init__(file, _first_frames(request, 1), damage)
        self.request = request
        self._played = request  # This is the request that `play` received, including any seek.
        self._card = card
        self._nvdec: Decoder | None = None  # This is the NVDEC run, from its start until it ends or fails.
        self._frames: Iterator[LoggedFrame] = iter(())
        self._checksums: list[int] = []  # These are the checksums of the frames of the short software run.
        self._current: LoggedFrame | None = None  # This is the frame that `next_frame` returned last.
        self._is_next = False  # True if the next `play` is to start NVDEC.
        self._was_started = False  # True once NVDEC has been started. From then on, the frames have its layout.
        self._has_delivered = False  # True once a frame has come from NVDEC.
        self._reason: str | None = None  # This says why the software decoder is used.

    @property
    def notes(self) -> list[str]:
        outcome = "The software decoder took over from NVDEC" if self._has_delivered else "NVDEC was not used"
        return [f"{outcome}: {self._reason}."] if self._reason else []

    def prefers_gpu(self, request: DecodeRequest, *, last: int | None, sparse: bool) -> bool:
        few = last is not None and last < request.start + self._compared
        unsuitable = why_unsuitable(self.info.chosen, self.first) or _TRIED.get(self._kind)
        self._reason = unsuitable or self._why_not(request, sparse, few)
        self._is_next = not self._reason and self._card is not None
        return self._is_next

    def play(self, request: DecodeRequest, *, keep_times: bool = False) -> None:
        if not self._is_next:
            super().play(request, keep_times=keep_times)
            return
        self._is_next, kind, compared = False, self._kind, self._compared
        super().play(_first_frames(request, compared))
        threads = min(request.threads or _MAX_THREADS, _MAX_THREADS)
        self._nvdec = _NvdecDecoder(replace(request, card=self._card, leading_frames=compared, threads=threads))
        self._nvdec.start(self.file)
        self._played, self._was_started, self._frames = request, True, self._checked_frames(self._nvdec, kind)
        if self._interrupted:
            self.interrupt()

    def next_frame(self) -> LoggedFrame | None:
        try:
            self._current = next(self._frames, None) if self._nvdec else super().next_frame()
        except NvdecError as error:
            self._current = self._switch_to_software(str(error), self._current.index + 1 if self._current else 0)
        return self._current

    def delivered_format(self, frame: LoggedFrame, frame_format: FrameFormat) -> FrameFormat:
        return semi_planar(frame_format) if self._is_semi_planar(frame) else frame_format

    def read_into(self, buffer: memoryview) -> bool:
        frame = self._current
        assert frame
        if self._nvdec:
            try:
                self._read_checked(frame, buffer)
                return True
            except NvdecError as error:
                if not (again := self._switch_to_software(str(error), frame.index)):
                    return False
                if (again.index, again.size, again.format) != (frame.index, frame.size, frame.format):
                    raise InputError(f"NVDEC failed to decode {self.file.name}. Use --decoder software.") from error
        return self._read_software(frame, buffer)

    def restart(self, request: DecodeRequest, *, keep_times: bool = False) -> None:
        if self._nvdec:  # Apart from a failure, only frames that differ from the list restart an NVDEC run.
            self._reason = self._reason or _OTHER_TIMES
        super().restart(request, keep_times=keep_times)

    def interrupt(self) -> None:
        super().interrupt()
        if nvdec := self._nvdec:
            nvdec.process.interrupt()

    def stop(self) -> None:
        super().stop()
        if nvdec := self._nvdec:
            self._nvdec, self._frames = None, iter(())
            if nvdec is not self.decoder:
                nvdec.process.close()
                self._earlier_seconds += nvdec.process.seconds
            if not self._has_delivered:
                self._reason = self._reason or _FEW_FRAMES

    @property
    def _kind(self) -> _StreamKind:
        return self._card or 0, self.info.chosen.codec, self.info.chosen.profile, self.first.format, self.first.size

    @property
    def _compared(self) -> int:
        return 1 if self._kind in _TRIED else COMPARED_FRAMES

    def _why_not(self, request: DecodeRequest, sparse: bool, few: bool) -> str | None:
        """Return why this job is left to software although the stream suits NVDEC, or None if there is no reason."""
        if request.deinterlace:
            return "--deinterlace works only on the software decoder's frames"
        if request.crop:
            return "the container crops the frames by an odd number of pixels"
        if self.opening_log.errors.start_error or self.damage.ending.may_lack_video:
            return _MAY_BE_DAMAGED
        if sparse:
            return "the selected frames are far apart, and each seek would have to start CUDA again"
        return _FEW_FRAMES if few else None

    def _checked_frames(self, nvdec: Decoder, kind: _StreamKind) -> Iterator[LoggedFrame]:
        """Yield the selected frames of the short software run, and then of NVDEC. Raise NvdecError at any doubt."""
        software, expected = self.decoder, []
        selector = FrameSelector(self._played.selection, self.opening_log.time_base)
        for _ in range(nvdec.request.leading_frames):
            if not (frame := self._next_checked(self.first.format)):
                raise NvdecError(_OTHER_TIMES if self._played.route else _FEW_FRAMES)
            frame.repeats = selector.take(frame.index, frame.time, frame.is_keyframe)
            expected.append(frame)
            if frame.repeats:
                yield frame
            else:
                self._read_checked(frame, memoryview(bytearray(frame.byte_count)))
            if selector.finished:
                self.stop()
                return
        software.process.close()
        self._earlier_seconds, self.decoder = self.seconds, nvdec
        try:
            self._compare(expected)
        except NvdecError as error:
            if error.is_permanent:
                _TRIED.setdefault(kind, str(error))
            raise
        _TRIED.setdefault(kind, None)
        while frame := self._next_checked(SEMI_PLANAR[self.first.format]):
            self._has_delivered = True
            yield replace(frame, format=self.first.format)

    def _compare(self, software_frames: list[LoggedFrame]) -> None:
        """Raise NvdecError unless NVDEC's first frames have the same pixels, times and tags as these frames."""
        for expected, checksum in zip(software_frames, self._checksums, strict=True):
            frame = self._next_checked(SEMI_PLANAR[expected.format])
            if frame and replace(frame, format=expected.format) == expected:
                self._read_checked(expected, pixels := memoryview(bytearray(frame.byte_count)))
                if zlib.crc32(pixels) == checksum:
                    continue
            raise NvdecError("its first frames differ from the software decoder's", is_permanent=True)

    def _next_checked(self, format: str) -> LoggedFrame | None:
        """Return the current run's next frame, which must have this pixel format. Return None at a clean end."""
        decoder, log, errors = self.decoder, self.decoder.log, self.decoder.log.errors
        try:
            frame = decoder.next_frame()
            status = 0 if frame or log.finished else decoder.process.finish()
        except InputError as error:  # FFmpeg is stuck or was interrupted. The software run will show which.
            raise NvdecError(_MAY_BE_DAMAGED) from error
        if not log.first and decoder is self._nvdec:
            raise NvdecError(f"FFmpeg decodes no frame with it ({next(iter(errors.messages), f'status {status}')})")
        if errors.start_error or errors.corruption or errors.container_error or errors.discontinuities:
            raise NvdecError(_MAY_BE_DAMAGED)
        if status:
            raise NvdecError(f"FFmpeg stopped with status {status}")
        if frame and (log.has_changed_format or _fixed_properties(frame) != _fixed_properties(self.first)):
            raise NvdecError(_STREAM_CHANGES)
        if frame and frame.format != format:
            raise NvdecError(f"FFmpeg gives {frame.format} frames, and {format} was expected")
        return frame

    def _read_checked(self, frame: LoggedFrame, buffer: memoryview) -> None:
        """Read a frame of the first or second run, or raise NvdecError. Keep the checksum of a software frame."""
        on_gpu = self.decoder is self._nvdec
        try:
            is_complete = super().read_into(buffer) if on_gpu else self._read_software(frame, buffer)
        except InputError as error:
            raise NvdecError(_MAY_BE_DAMAGED) from error
        if not is_complete:
            raise NvdecError("FFmpeg stopped in the middle of a frame")
        if not on_gpu:
            self._checksums.append(zlib.crc32(buffer))

    def _read_software(self, frame: LoggedFrame, buffer: memoryview) -> bool:
        if self._is_semi_planar(frame):
            return read_interleaved(super().read_into, buffer, frame.format)
        return super().read_into(buffer)

    def _is_semi_planar(self, frame: LoggedFrame) -> bool:
        """Return whether this frame is delivered in NVDEC's layout, whichever run decodes it."""
        return self._was_started and (frame.format, frame.size) == (self.first.format, self.first.size)

    def _switch_to_software(self, reason: str, index: int) -> LoggedFrame | None:
        """Start the software decoder, and return the first selected frame from `index` on.

        It starts where NVDEC started, so that it also notices any damage that NVDEC has passed over.
        """
        self._reason = reason
        self.restart(self._played)
        while (frame := super().next_frame()) and frame.index < index:
            if not super().read_into(memoryview(bytearray(frame.byte_count))):
                return None
        return frame


def _fixed_properties(frame: LoggedFrame) -> tuple[Size, str, str | None]:
    """Return what must not change while NVDEC decodes. That includes the range, which is part of the name yuvj420p."""
    return frame.size, frame.scan, frame.tags.get("range")


def _first_frames(request: DecodeRequest, count: int) -> DecodeRequest:
    """Return a request for only the first frames, selected or not. More threads would decode ahead for nothing."""
    return replace(request, selection=Selection(stop=request.start + count), threads=1)
