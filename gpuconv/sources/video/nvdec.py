"""`--decoder nvdec`: a video that is decoded on the GPU for as long as that gives the software decoder's frames.

Up to three runs of FFmpeg supply the frames, one after another:

1. A short software run gives the first frames. Meanwhile the NVDEC run starts CUDA, which is slow.
2. The NVDEC run must repeat those frames exactly. It then gives the rest.
3. If anything goes wrong, a software run decodes the video again, and skips the frames that were delivered.

Only the third run judges whether the video is damaged, so a failure of the GPU is never reported as damage.
All three deliver NV12 or P010, so one plan serves the whole video.
"""

import zlib
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

from gpuconv.errors import InputError
from gpuconv.model.frames import FrameFormat
from gpuconv.model.geometry import Size
from gpuconv.model.selection import FrameSelector, Selection
from gpuconv.sources.video.clip import Clip
from gpuconv.sources.video.command import Request
from gpuconv.sources.video.decoder import Decoder
from gpuconv.sources.video.log import Described
from gpuconv.sources.video.nvdec_limits import NvdecError, check_line, why_unsuited
from gpuconv.sources.video.semiplanar import SEMI_PLANAR, read_interleaved, semi_planar
from gpuconv.system.video_file import VideoFile

# So many frames are compared for a new kind of stream, which covers I, P and B frames. After that, only the first is.
COMPARED_FRAMES = 8
# FFmpeg's threads queue pictures on the GPU while an earlier one is downloaded. Each takes one of NVDEC's 32 surfaces.
MOST_NVDEC_THREADS = 3

_CHANGES = "the video changes its size, format or scan along the way"
_SUSPECT = "there are signs of a problem that only the software decoder can judge"
_FEW_FRAMES = "only a few frames are needed, and the first frames are always decoded in software"


class _Kind(NamedTuple):
    card: int
    codec: str
    profile: str
    format: str
    size: Size


# The kinds of stream that this process has tried: why NVDEC failed on each, or None if its frames were equal.
_TRIED: dict[_Kind, str | None] = {}


class _NvdecDecoder(Decoder):
    _set_ups = 0

    def _on_line(self, line: str) -> None:
        # FFmpeg sets NVDEC up again when the stream's parameters change, even where the frames do not show it.
        self._set_ups += line.endswith("NVDEC capabilities:")
        if self._set_ups > 1:
            raise NvdecError(_CHANGES)
        # Before the first frame, FFmpeg also echoes the file's metadata. After it, a spliced line may have no level.
        if self.log.first or "[error]" in line:
            check_line(line)
        super()._on_line(line)


class NvdecClip(Clip):
    def __init__(
        self,
        file: VideoFile,
        signature: str | None,
        request: Request,
        warn: Callable[[str], None],
        damaged: Callable[[int, str], None],
        card: int | None,
    ) -> None:
        """With no `card`, it only says whether the stream suits NVDEC, and decodes in software."""
        super().__init__(file, signature, _first_frames(request, 1), warn, damaged)
        self.request = request
        self._played = request  # as `play` was given it, with any seek
        self._card = card
        self._nvdec: Decoder | None = None  # from when it starts until it ends or fails
        self._frames: Iterator[tuple[Described, int]] = iter(())
        self._checksums: list[int] = []  # of the frames of the short software run
        self._current: tuple[Described, int] | None = None  # the latest frame that was announced
        self._semi_planar = False  # whether NVDEC was started, so that the frames have its layout
        self._served = False  # whether a frame has come from NVDEC
        self._reason: str | None = None  # why the software decoder is used

    @property
    def notes(self) -> list[str]:
        if not self._reason:
            return []
        what = "The software decoder took over from NVDEC" if self._served else "NVDEC was not used"
        return [f"{what}: {self._reason}."]

    @property
    def seeks_cheaply(self) -> bool:
        return self._nvdec is None

    def play(self, request: Request, *, last: int | None, sparse: bool) -> None:
        stream = self.opening.contents.chosen
        kind = _Kind(self._card or 0, stream.codec, stream.profile, self.first.format, self.first.size)
        compared = 1 if kind in _TRIED else COMPARED_FRAMES
        few = last is not None and last < request.start + compared
        self._reason = why_unsuited(stream, self.first) or _TRIED.get(kind) or self._why_not(request, sparse, few)
        if self._reason or self._card is None:
            super().play(request, last=last, sparse=sparse)
            return
        super().play(_first_frames(request, compared), last=last, sparse=sparse)
        threads = min(request.threads or MOST_NVDEC_THREADS, MOST_NVDEC_THREADS)
        self._nvdec = _NvdecDecoder(replace(request, card=self._card, leading=compared, threads=threads))
        self._nvdec.start(self.file)
        self._played, self._semi_planar, self._frames = request, True, self._checked_frames(self._nvdec, kind)
        if self._interrupted:
            self.interrupt()

    def next_frame(self) -> tuple[Described, int] | None:
        if not self._nvdec:
            self._current = super().next_frame()
            return self._current
        try:
            self._current = next(self._frames, None)
        except NvdecError as error:
            self._current = self._take_over(str(error), self._current[0].index + 1 if self._current else 0)
        return self._current

    def laid_out(self, frame: Described, frame_format: FrameFormat) -> FrameFormat:
        return semi_planar(frame_format) if self._is_semi_planar(frame) else frame_format

    def read_into(self, buffer: memoryview) -> bool:
        assert self._current
        frame, _ = self._current
        if not self._nvdec:
            return self._read_software(frame, buffer)
        try:
            self._read_checked(frame, buffer)
        except NvdecError as error:
            if not (found := self._take_over(str(error), frame.index)):
                return False
            if (found[0].index, found[0].size, found[0].format) != (frame.index, frame.size, frame.format):
                raise InputError(f"NVDEC failed in {self._name}. Use --decoder software.") from error
            return self._read_software(frame, buffer)
        return True

    def restart(self, request: Request, *, keep_times: bool = False) -> None:
        if self._nvdec:
            self._reason = self._reason or "the frames do not have the times that the container lists"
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
            if not self._served:
                self._reason = self._reason or _FEW_FRAMES

    def _why_not(self, request: Request, sparse: bool, few: bool) -> str | None:
        """Return why this job is left to software, although the stream suits NVDEC."""
        if request.deinterlace:
            return "--deinterlace works on the software decoder's frames"
        if request.crop:
            return "the container crops the frames by an odd number of pixels"
        if self.opening.complaints.bad_start or self.may_be_cut:
            return _SUSPECT
        if sparse:
            return "the selected frames are far apart, and each seek would have to start CUDA again"
        return _FEW_FRAMES if few else None

    def _checked_frames(self, nvdec: Decoder, kind: _Kind) -> Iterator[tuple[Described, int]]:
        """Yield the selected frames, of the short software run and then of NVDEC. Raise NvdecError at any doubt."""
        software, expected = self.decoder, []
        selector = FrameSelector(self._played.selection, self.opening.time_base)
        for _ in range(nvdec.request.leading):
            if not (found := self._next_checked(self.first.format)):
                raise NvdecError(_FEW_FRAMES)
            frame, length = found
            frame.repeats = selector.take(frame.index, frame.time)
            expected.append(frame)
            if frame.repeats:
                yield found
            else:
                self._read_checked(frame, memoryview(bytearray(length)))
            if selector.finished:
                self.stop()
                return
        software.process.close()
        self._earlier_seconds, self.decoder = self.seconds, nvdec
        try:
            self._compare(expected)
        except NvdecError as error:
            if error.lasting:
                _TRIED.setdefault(kind, str(error))
            raise
        _TRIED.setdefault(kind, None)
        while found := self._next_checked(SEMI_PLANAR[self.first.format]):
            self._served = True
            yield replace(found[0], format=self.first.format), found[1]

    def _compare(self, expected: list[Described]) -> None:
        """NVDEC's first frames must have the pixels, times and tags of the software decoder's."""
        for frame, checksum in zip(expected, self._checksums, strict=True):
            found = self._next_checked(SEMI_PLANAR[frame.format])
            if found and replace(found[0], format=frame.format) == frame:
                self._read_checked(frame, pixels := memoryview(bytearray(found[1])))
                if zlib.crc32(pixels) == checksum:
                    continue
            raise NvdecError("its first frames differ from the software decoder's", lasting=True)

    def _next_checked(self, format: str) -> tuple[Described, int] | None:
        """Return the current run's next frame, or None at a clean end."""
        decoder = self.decoder
        log, complaints = decoder.log, decoder.log.complaints
        try:
            found = decoder.next_frame()
            status = 0 if found or log.finished else decoder.process.finish()
        except InputError as error:  # it is stuck or was interrupted, and a software run will say which
            raise NvdecError(_SUSPECT) from error
        if not log.first and decoder is self._nvdec:
            raise NvdecError(f"FFmpeg decodes no frame with it ({next(iter(complaints.errors), f'status {status}')})")
        if complaints.bad_start or complaints.corruption or complaints.bad_container or complaints.discontinuities:
            raise NvdecError(_SUSPECT)
        if status:
            raise NvdecError(f"FFmpeg stopped with status {status}")
        if found and (log.changed or _traits(found[0]) != _traits(self.first)):
            raise NvdecError(_CHANGES)
        if found and found[0].format != format:
            raise NvdecError(f"FFmpeg gives {found[0].format} frames, and {format} was expected")
        return found

    def _read_checked(self, frame: Described, buffer: memoryview) -> None:
        on_gpu = self.decoder is self._nvdec
        try:
            whole = super().read_into(buffer) if on_gpu else self._read_software(frame, buffer)
        except InputError as error:
            raise NvdecError(_SUSPECT) from error
        if not whole:
            raise NvdecError("FFmpeg stopped in the middle of a frame")
        if not on_gpu:
            self._checksums.append(zlib.crc32(buffer))

    def _read_software(self, frame: Described, buffer: memoryview) -> bool:
        if self._is_semi_planar(frame):
            return read_interleaved(super().read_into, buffer, frame.format)
        return super().read_into(buffer)

    def _is_semi_planar(self, frame: Described) -> bool:
        return self._semi_planar and (frame.format, frame.size) == (self.first.format, self.first.size)

    def _take_over(self, reason: str, index: int) -> tuple[Described, int] | None:
        """Start the software decoder, and return the first selected frame from `index` on.

        It starts where NVDEC did, so that it also notices any damage that NVDEC has passed.
        """
        self._reason = reason
        self.restart(self._played)
        while (found := super().next_frame()) and found[0].index < index:
            if not super().read_into(memoryview(bytearray(found[1]))):
                return None
        return found


def _traits(frame: Described) -> tuple[Size, str, str | None]:
    """What must not change under NVDEC. The range is among it, because it is part of the name yuvj420p."""
    return frame.size, frame.scan, frame.tags.get("range")


def _first_frames(request: Request, count: int) -> Request:
    """Ask for only so many frames, selected or not. More threads would decode further ahead, for nothing."""
    return replace(request, selection=Selection(stop=request.start + count), threads=1)
