"""One run of FFmpeg that decodes: its frames, their lengths and its log, kept in step."""

from gpuconv.errors import InputError
from gpuconv.sources.video.command import Request, decode_arguments
from gpuconv.sources.video.log import Described, Log
from gpuconv.sources.video.pictures import format_name
from gpuconv.sources.video.version import log_not_understood
from gpuconv.system.ffmpeg import Process
from gpuconv.system.host import waiting_bytes
from gpuconv.system.video_file import VideoFile

# FFmpeg can go round for ever on a bad file. It has done so when it logs more errors than the file could hold.
_LEAST_ENDLESS, _BYTES_AN_ERROR = 100_000, 8
# Starting CUDA sets up eight work queues by default. NVIDIA advises two for video, which starts sooner.
_QUICK_CUDA = {"CUDA_DEVICE_MAX_CONNECTIONS": "2"}


class Decoder:
    def __init__(self, request: Request, *, keep_times: bool = False) -> None:
        self.request = request
        self.log = Log(request, format_name, keep_times=keep_times)
        self.process = Process(self._on_line)
        self._frames, self._frames_fd = self.process.channel()
        self._sizes, self._sizes_fd = self.process.channel()
        self._lengths = b""
        self._most_errors = _LEAST_ENDLESS

    def start(self, file: VideoFile) -> None:
        self._most_errors += file.length // _BYTES_AN_ERROR
        arguments = decode_arguments(self.request, self.log.name, self._sizes_fd)
        defaults = None if self.request.card is None else _QUICK_CUDA
        self.process.start(arguments, file, self._frames_fd, [self._sizes_fd], defaults)

    def first_frame(self) -> Described | None:
        """Selected or not. None if FFmpeg ends without one."""
        log = self.log
        is_ready = self.process.wait_for(self._sizes, until=lambda: log.first and "trc" in log.first.tags)
        has_frames = log.first or (is_ready and waiting_bytes(self._sizes.fileno()))
        if has_frames and not log.is_understood:
            raise log_not_understood()
        return log.first

    def next_frame(self) -> tuple[Described, int] | None:
        """The next selected frame and its length in bytes. None at the end, of the selection or of the stream."""
        while b"\n" not in self._lengths:
            if not self.process.wait_for(self._sizes, until=lambda: self.log.finished):
                return None
            if not (received := self._sizes.recv(4096)):
                return None
            self._lengths += received
            self.process.read_log()  # these frames were described before they were measured
        length, _, self._lengths = self._lengths.partition(b"\n")
        if not (self.log.waiting and length.isdigit()):
            raise log_not_understood()
        return self.log.waiting.popleft(), int(length)

    def read_into(self, buffer: memoryview) -> bool:
        return self.process.fill(self._frames, buffer)

    def _on_line(self, line: str) -> None:
        self.log.feed(line)
        if self.log.complaints.count > self._most_errors:
            raise InputError(
                f"FFmpeg is stuck on the input, and logs errors without end ({self.log.complaints.errors[0]})."
            )
