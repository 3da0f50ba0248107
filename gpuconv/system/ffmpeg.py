"""One FFmpeg process, and the sockets that it reads and writes."""

import fcntl
import os
import select
import signal
import socket
import struct
import subprocess
from collections.abc import Callable, Generator, Sequence
from contextlib import closing, suppress
from typing import BinaryIO, Protocol
from weakref import WeakSet

from gpuconv.errors import Error, InputError

MAX_LINE = 64 * 1024
_LOG_BUFFER = 64 * 1024  # asked for; Linux doubles it
_FRAME_BUFFER = 4 * 2**20
_PATIENCE = struct.pack("ll", 0, 100_000)  # how long a transfer blocks before the log is looked at
# FFmpeg allocates each raw frame anew. These make glibc use the last one's memory, and not fault in fresh pages.
_KEEP_MEMORY = {"MALLOC_ARENA_MAX": "1", "MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**30)}


class Reopenable(Protocol):
    """A file that gives each of its readers a position of its own."""

    def open(self) -> BinaryIO: ...


def executable() -> str:
    import imageio_ffmpeg

    return str(imageio_ffmpeg.get_ffmpeg_exe())


class Process:
    """Used from one thread, with no helper: whatever waits also drains the log, so a flood of it blocks nothing."""

    def __init__(self, on_line: Callable[[str], None], error: type[Error] = InputError) -> None:
        self.seconds = 0.0  # of processor time, once it has ended
        self._on_line, self._error = on_line, error
        self._process: subprocess.Popen[bytes] | None = None
        self._input: BinaryIO | None = None
        self._interrupted = False
        self._partial_line = b""
        self._ours: list[socket.socket] = []
        self._theirs: list[socket.socket] = []
        self._log, self._log_fd = self.channel(_LOG_BUFFER)
        _, self._lifeline = self.channel(0)
        _PROCESSES.add(self)

    def channel(self, buffer: int = _FRAME_BUFFER) -> tuple[socket.socket, int]:
        """This end, and FFmpeg's. Sockets move a frame for a quarter less than pipes, and can wake their reader."""
        ours, theirs = socket.socketpair()
        self._ours.append(ours)
        self._theirs.append(theirs)
        for end in (ours, theirs):
            end.setblocking(True)  # whatever default the program that hosts this library has set
            end.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, buffer)
        for option in (socket.SO_RCVTIMEO, socket.SO_SNDTIMEO):
            ours.setsockopt(socket.SOL_SOCKET, option, _PATIENCE)
        return ours, theirs.fileno()

    def start(
        self,
        arguments: Sequence[str],
        stdin: Reopenable | int = subprocess.DEVNULL,
        stdout: int = subprocess.DEVNULL,
        passed: Sequence[int] = (),
        defaults: dict[str, str] | None = None,
    ) -> None:
        """A file is handed over open, so that FFmpeg never sees its name and needs no right to open any.

        `defaults` are environment variables that apply unless the user has set them.
        """
        environment = (defaults or {}) | {name: value for name, value in os.environ.items() if name != "FFREPORT"}
        self._input = None if isinstance(stdin, int) else stdin.open()
        try:
            self._process = subprocess.Popen(
                [executable(), "-nostdin", "-hide_banner", "-nostats", *arguments],
                stdin=stdin if isinstance(stdin, int) else self._input,
                stdout=stdout,
                stderr=self._log_fd,
                pass_fds=[*passed, self._lifeline],
                env=_KEEP_MEMORY | environment | {"AV_LOG_FORCE_NOCOLOR": "1", "SVT_LOG": "1"},
                start_new_session=True,  # Ctrl-C is this process's to handle
            )
        except (OSError, RuntimeError) as error:
            raise self._error(f"FFmpeg does not start ({error}). Reinstall imageio-ffmpeg.") from error
        # Nothing is ever sent here. If this process dies, even by SIGKILL, the hang-up sends FFmpeg a fatal SIGIO.
        fcntl.fcntl(self._lifeline, fcntl.F_SETOWN, self._process.pid)
        fcntl.fcntl(self._lifeline, fcntl.F_SETFL, os.O_ASYNC)
        for theirs in self._theirs:
            theirs.close()

    @property
    def position(self) -> int:
        """How far FFmpeg has read its file."""
        return os.lseek(self._input.fileno(), 0, os.SEEK_CUR) if self._input and not self._input.closed else 0

    def wait_for(self, channel: socket.socket, until: Callable[[], object] = bool, event: int = select.POLLIN) -> bool:
        """Until the channel is ready or closed, with all that was logged before handed on; or False, if `until`."""
        ready = select.poll()
        ready.register(channel, event)
        ready.register(self._log, select.POLLIN)
        while not until():
            found = dict(ready.poll())
            if self._log.fileno() in found and not self.read_log():
                ready.unregister(self._log)
            if channel.fileno() in found:
                self.read_log()
                return True
        return False

    def receive(self, channel: socket.socket) -> bytes:
        """Whatever comes next, or nothing at the end."""
        self.wait_for(channel)
        return channel.recv(MAX_LINE)

    def fill(self, channel: socket.socket, buffer: memoryview) -> bool:
        while buffer:
            try:
                count = channel.recv_into(buffer, 0, socket.MSG_WAITALL)
            except BlockingIOError:
                self.wait_for(channel)
                continue
            if count == 0:
                return False
            buffer = buffer[count:]
        return True

    def send(self, channel: socket.socket, data: bytes | memoryview) -> bool:
        """False if FFmpeg has stopped reading."""
        rest = memoryview(data)
        while rest:
            try:
                rest = rest[channel.send(rest, socket.MSG_NOSIGNAL) :]
            except BlockingIOError:
                self.wait_for(channel, event=select.POLLOUT)
            except ConnectionError:
                return False
        return True

    def finish(self) -> int:
        """Once nothing else is to be read or sent: hand on the rest of the log, and give the exit status."""
        ready = select.poll()
        ready.register(self._log, select.POLLIN)
        while ready.poll() and self.read_log():
            pass
        if self._interrupted:
            raise self._error("FFmpeg was interrupted.")
        return self._reap()

    def interrupt(self) -> None:
        """From another thread: end whatever waits."""
        self._interrupted = True
        for ours in self._ours:
            with suppress(OSError):
                ours.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        if self._process and self._process.returncode is None:
            with suppress(ProcessLookupError):
                os.kill(self._process.pid, signal.SIGKILL)  # Popen.kill could reap it, and lose its times
            self._reap()
        for end in (*self._ours, *self._theirs):
            end.close()
        if self._input:
            self._input.close()

    def disown(self) -> None:
        """In a forked child: the process is the parent's, and would outlive it if its sockets stayed open here."""
        if self._process:
            self._process.returncode = 0
        self.close()

    def _reap(self) -> int:
        assert self._process
        if self._process.returncode is None:
            try:
                _, status, usage = os.wait4(self._process.pid, 0)
                self.seconds = usage.ru_utime + usage.ru_stime
            except ChildProcessError:  # the program that hosts this library ignores SIGCHLD
                status = 0
            self._process.returncode = os.waitstatus_to_exitcode(status)
        return self._process.returncode

    def read_log(self) -> bool:
        """Hand on all that the socket holds, in one read so that a flood cannot keep it here. False at the end."""
        try:
            received = self._log.recv(4 * _LOG_BUFFER, socket.MSG_DONTWAIT)
        except BlockingIOError:
            return True
        *lines, rest = (self._partial_line + received).split(b"\n")
        self._partial_line = rest[:MAX_LINE]
        for line in lines:
            self._on_line(line[:MAX_LINE].decode(errors="replace"))
        return bool(received)


def output_of(
    arguments: Sequence[str],
    stdin: Reopenable | int = subprocess.DEVNULL,
    on_line: Callable[[str], None] = lambda _: None,
) -> Generator[bytes, None, None]:
    """The standard output of a short run, in pieces. A failure ends in a line at level `fatal`."""
    with closing(Process(on_line)) as process:
        output, theirs = process.channel()
        process.start(arguments, stdin, theirs)
        while piece := process.receive(output):
            yield piece
        if status := process.finish():
            on_line(f"[fatal] FFmpeg stopped with status {status}")


def _disown_processes() -> None:
    for process in _PROCESSES:
        process.disown()


_PROCESSES: WeakSet[Process] = WeakSet()
os.register_at_fork(after_in_child=_disown_processes)
