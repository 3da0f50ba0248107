"""One run of FFmpeg that decodes a video, and the check that the installed FFmpeg is suitable."""

import re
from typing import Protocol

from gpuconv.errors import InputError
from gpuconv.sources.video.command import DecodeRequest, decode_arguments
from gpuconv.sources.video.log.errors import REJECTED_ARGUMENTS
from gpuconv.sources.video.log.frames import DecoderLog, LoggedFrame
from gpuconv.system.ffmpeg import Process, Reopenable, executable, output_of
from gpuconv.system.host import waiting_bytes

# FFmpeg can loop forever on a bad file. It counts as stuck when it has logged more errors than the file could cause:
# a fixed allowance, and one more error for every few bytes of the file.
_ERROR_ALLOWANCE, _BYTES_PER_ERROR = 100_000, 8
# By default, CUDA sets up eight work queues. NVIDIA advises two for video, and CUDA then starts sooner.
_FAST_CUDA_START = {"CUDA_DEVICE_MAX_CONNECTIONS": "2"}

# This is the version of libavformat in FFmpeg 6.1. A development build of FFmpeg has no other version number.
_MIN_LIBAVFORMAT = (60, 16)
_FFMPEG_ADVICE = (
    "gpuconv needs FFmpeg 6.1 or later, and is tested with the one in imageio-ffmpeg. "
    "Reinstall that package, or name another FFmpeg in IMAGEIO_FFMPEG_EXE."
)
_UNKNOWN_LOG = "writes a log that gpuconv does not understand"


class DecoderInput(Reopenable, Protocol):
    """A video file, or the spool of a pipe."""

    length: int  # For a pipe, this counts the bytes so far.


class Decoder:
    """One FFmpeg process that decodes. It matches up three outputs: the frames, their lengths in bytes, and the log.

    After `start`, call `next_frame` and `read_into` in turn.
    """

    def __init__(self, request: DecodeRequest, *, keep_times: bool = False) -> None:
        self.request = request
        self.log = DecoderLog(request, keep_times=keep_times)
        self.process = Process(self._on_line)
        self._frames, self._frames_fd = self.process.channel()
        self._lengths, self._lengths_fd = self.process.channel()
        self._unread_lengths = b""  # FFmpeg writes one length on each line.

    def start(self, file: DecoderInput) -> None:
        self._input = file
        arguments = decode_arguments(self.request, self.log.filter_name, self._lengths_fd)
        defaults = None if self.request.card is None else _FAST_CUDA_START
        self.process.start(arguments, file, self._frames_fd, [self._lengths_fd], defaults)

    def first_frame(self) -> LoggedFrame | None:
        """Wait for the description of the first frame, selected or not. Return None if FFmpeg ends without a frame."""
        log = self.log
        is_ready = self.process.wait_for(self._lengths, until=lambda: log.has_first_frame)
        has_frames = log.first or (is_ready and waiting_bytes(self._lengths.fileno()))
        if has_frames and not log.is_understood:
            _reject_unsuitable_ffmpeg(_UNKNOWN_LOG)
        return log.first

    def next_frame(self) -> LoggedFrame | None:
        """Return the description of the next selected frame, or None at the end of the selection or of the stream."""
        while b"\n" not in self._unread_lengths:
            is_ready = self.process.wait_for(self._lengths, until=lambda: self.log.finished)
            if not (is_ready and (received := self._lengths.recv(4096))):
                return None
            self._unread_lengths += received
            self.process.read_log()  # FFmpeg logged these frames before it wrote their lengths.
        length, _, self._unread_lengths = self._unread_lengths.partition(b"\n")
        if not (self.log.pending and length.isdigit()):
            _reject_unsuitable_ffmpeg(_UNKNOWN_LOG)
        frame = self.log.pending.popleft()
        frame.byte_count = int(length)
        return frame

    def read_into(self, buffer: memoryview) -> bool:
        """Fill the buffer with pixels. Return False if FFmpeg stops before the buffer is full."""
        return self.process.fill(self._frames, buffer)

    def check_ffmpeg(self) -> None:
        """After a run that gave no frame, raise InputError if the installed FFmpeg is the cause, and not the file."""
        symptom = None
        if rejection := self.log.errors.find(REJECTED_ARGUMENTS):
            symptom = f"does not accept gpuconv's arguments ({rejection})"
        elif not (self.log.errors.messages or self.log.container_info.container):
            symptom = _UNKNOWN_LOG
        _reject_unsuitable_ffmpeg(symptom)

    def _on_line(self, line: str) -> None:
        self.log.feed(line)
        if self.log.errors.count > _ERROR_ALLOWANCE + self._input.length // _BYTES_PER_ERROR:
            raise InputError(f"FFmpeg is stuck on the input, and keeps logging errors ({self.log.errors.messages[0]}).")


def _reject_unsuitable_ffmpeg(symptom: str | None) -> None:
    """Raise InputError if FFmpeg is too old, or if there is a `symptom`, which says what FFmpeg has done wrong.

    This starts FFmpeg to ask for its version, so it is called only after a failure.
    """
    text = b"".join(output_of(["-version"])).decode(errors="replace")
    version, library = re.match(r"ffmpeg version (\S+)", text), re.search(r"libavformat +(\d+)\. *(\d+)\.", text)
    if library and (int(library[1]), int(library[2])) < _MIN_LIBAVFORMAT:
        symptom = "is too old"
    if symptom:
        program = f"FFmpeg {version[1]}" if version else "The FFmpeg"
        raise InputError(f"{program} at {executable()} {symptom}. {_FFMPEG_ADVICE}")
