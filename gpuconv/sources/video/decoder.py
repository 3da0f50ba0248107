"""One run of FFmpeg that decodes: its frames, their lengths and its log, kept in step."""

from pathlib import Path

from gpuconv.errors import InputError
from gpuconv.ffmpeg import Process
from gpuconv.sources.video.command import Request, decode_arguments
from gpuconv.sources.video.log import Described, Log
from gpuconv.sources.video.pictures import format_name


class Decoder:
    def __init__(self, request: Request, *, keep_times: bool = False) -> None:
        self.request = request
        self.log = Log(request, format_name, keep_times=keep_times)
        self.process = Process(self.log.feed)
        self._frames, self._frames_fd = self.process.channel()
        self._sizes, self._sizes_fd = self.process.channel()
        self._lengths = b""

    def start(self, path: Path) -> None:
        arguments = decode_arguments(self.request, self.log.name, self._sizes_fd)
        self.process.start(arguments, path, self._frames_fd, [self._sizes_fd])

    def first_frame(self) -> Described | None:
        """Selected or not. None if FFmpeg ends without one."""
        self.process.wait_for(self._sizes, until=lambda: self.log.first and "trc" in self.log.first.tags)
        return self.log.first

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
            raise InputError("FFmpeg gave a frame without describing it. Reinstall imageio-ffmpeg.")
        return self.log.waiting.popleft(), int(length)

    def read_into(self, buffer: memoryview) -> bool:
        return self.process.fill(self._frames, buffer)
