"""Runs FFmpeg as a child process, and exchanges data with it over sockets."""

import fcntl
import os
import select
import signal
import socket
import struct
import subprocess
from collections.abc import Callable, Generator, Sequence
from contextlib import closing, suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import BinaryIO, Protocol
from weakref import WeakSet

from gpuconv.errors import Error, InputError

_MAX_LINE = 64 * 1024  # Longer lines of the log are shortened to this many bytes.
_LOG_BUFFER = 64 * 1024  # Linux doubles the size that is requested.
_FRAME_BUFFER = 4 * 2**20
# A transfer blocks for at most 0.1 seconds before the log is read again. This is a `struct timeval`.
_TRANSFER_TIMEOUT = struct.pack("ll", 0, 100_000)
# FFmpeg allocates memory for every raw frame. These variables make glibc reuse the memory of the previous frame, which
# avoids page faults.
_REUSE_MEMORY = {"MALLOC_ARENA_MAX": "1", "MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**30)}


class Reopenable(Protocol):
    """A file that can be opened many times, and gives each reader its own position."""

    def open(self) -> BinaryIO: ...


def executable() -> str:
    """Return the path of FFmpeg. It is the one in imageio-ffmpeg, unless IMAGEIO_FFMPEG_EXE names another."""
    if not os.environ.get("IMAGEIO_FFMPEG_EXE") and (bundled := _bundled_executable()):
        return bundled
    import imageio_ffmpeg

    return str(imageio_ffmpeg.get_ffmpeg_exe())


@cache
def _bundled_executable() -> str | None:
    """Return the FFmpeg in imageio-ffmpeg's wheel, if there is one.

    That package would first run it as a test. Together with the import, that takes longer than FFmpeg's real start.
    """
    package = find_spec("imageio_ffmpeg")
    paths = [*Path(package.origin).parent.glob("binaries/ffmpeg-*")] if package and package.origin else []
    return str(paths[0]) if len(paths) == 1 and os.access(paths[0], os.X_OK) else None


class Process:
    """One FFmpeg process. Each line of its log is passed to `on_line`, and failures are raised as `error`.

    Use it from one thread; only `interrupt` may be called from another. No helper thread reads the log. Instead, every
    method that waits also reads the log, so FFmpeg never blocks on a full log socket.
    """

    def __init__(self, on_line: Callable[[str], None], error: type[Error] = InputError) -> None:
        self.seconds = 0.0  # This is the processor time that FFmpeg has used. It is set when FFmpeg has ended.
        self._on_line, self._error = on_line, error
        self._process: subprocess.Popen[bytes] | None = None
        self._input: BinaryIO | None = None
        self._interrupted = False
        self._partial_line = b""
        self._our_ends: list[socket.socket] = []
        self._child_ends: list[socket.socket] = []
        self._log, self._log_fd = self.channel(_LOG_BUFFER)
        _, self._lifeline = self.channel(0)
        _PROCESSES.add(self)

    def channel(self, buffer: int = _FRAME_BUFFER) -> tuple[socket.socket, int]:
        """Create a socket pair before `start`. Return our socket, and the descriptor of FFmpeg's end.

        Moving a frame through a socket costs a quarter less than through a pipe, and `interrupt` can wake its reader.
        """
        our_end, child_end = socket.socketpair()
        self._our_ends.append(our_end)
        self._child_ends.append(child_end)
        for end in (our_end, child_end):
            end.setblocking(True)  # The program that uses this library may have set another default.
            end.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, buffer)
        for option in (socket.SO_RCVTIMEO, socket.SO_SNDTIMEO):
            our_end.setsockopt(socket.SOL_SOCKET, option, _TRANSFER_TIMEOUT)
        return our_end, child_end.fileno()

    def start(
        self,
        arguments: Sequence[str],
        stdin: Reopenable | int = subprocess.DEVNULL,
        stdout: int = subprocess.DEVNULL,
        passed: Sequence[int] = (),
        defaults: dict[str, str] | None = None,
    ) -> None:
        """Start FFmpeg.

        The input file is passed already open, so FFmpeg never sees its name and needs no permission to open files.
        `passed` are more descriptors for FFmpeg to inherit. `defaults` are environment variables that apply unless the
        user has set them.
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
                env=_REUSE_MEMORY | environment | {"AV_LOG_FORCE_NOCOLOR": "1", "SVT_LOG": "1"},
                start_new_session=True,  # Ctrl-C must reach only our process, which decides what to do.
            )
        except (OSError, RuntimeError) as error:
            raise self._error(f"FFmpeg does not start ({error}). Reinstall imageio-ffmpeg.") from error
        # Nothing is ever sent on the lifeline. If our process dies, even by SIGKILL, our end closes. The kernel then
        # sends SIGIO to FFmpeg, which ends it.
        fcntl.fcntl(self._lifeline, fcntl.F_SETOWN, self._process.pid)
        fcntl.fcntl(self._lifeline, fcntl.F_SETFL, os.O_ASYNC)
        for end in self._child_ends:
            end.close()

    @property
    def position(self) -> int:
        """The number of bytes up to which FFmpeg has read its input file."""
        return os.lseek(self._input.fileno(), 0, os.SEEK_CUR) if self._input and not self._input.closed else 0

    def wait_for(self, channel: socket.socket, until: Callable[[], object] = bool, event: int = select.POLLIN) -> bool:
        """Wait until the channel is ready or closed, and return True. Return False as soon as `until()` is true.

        When it returns True, every line that FFmpeg logged earlier has been passed to `on_line`.
        """
        poller = select.poll()
        poller.register(channel, event)
        poller.register(self._log, select.POLLIN)
        while not until():
            ready = dict(poller.poll())
            if self._log.fileno() in ready and not self.read_log():
                poller.unregister(self._log)
            if channel.fileno() in ready:
                self.read_log()
                return True
        return False

    def receive(self, channel: socket.socket) -> bytes:
        """Return the next bytes from the channel. At its end, return empty bytes."""
        self.wait_for(channel)
        return channel.recv(_MAX_LINE)

    def fill(self, channel: socket.socket, buffer: memoryview) -> bool:
        """Fill the whole buffer from the channel. Return False if the channel ends first."""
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
        """Send all of the data. Return False if FFmpeg has stopped reading."""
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
        """Read the rest of the log, and return the exit status. Call this when there is no more data to exchange."""
        poller = select.poll()
        poller.register(self._log, select.POLLIN)
        while poller.poll() and self.read_log():
            pass
        if self._interrupted:
            raise self._error("FFmpeg was interrupted.")
        return self._reap()

    def interrupt(self) -> None:
        """End any wait that is in progress. Another thread may call this."""
        self._interrupted = True
        for end in self._our_ends:
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        """Kill FFmpeg if it is still running, and close the sockets and the input file."""
        if self._process and self._process.returncode is None:
            with suppress(ProcessLookupError):
                os.kill(self._process.pid, signal.SIGKILL)  # Popen.kill could reap it and lose its processor time.
            self._reap()
        for end in (*self._our_ends, *self._child_ends):
            end.close()
        if self._input:
            self._input.close()

    def disown(self) -> None:
        """Close the sockets in a forked child, and leave FFmpeg running for the parent.

        If the child kept the sockets open, FFmpeg would not end when the parent dies.
        """
        if self._process:
            self._process.returncode = 0
        self.close()

    def _reap(self) -> int:
        """Wait for FFmpeg to end, record its processor time, and return its exit status."""
        assert self._process
        if self._process.returncode is None:
            try:
                _, status, usage = os.wait4(self._process.pid, 0)
                self.seconds = usage.ru_utime + usage.ru_stime
            except ChildProcessError:  # The program that uses this library ignores SIGCHLD.
                status = 0
            self._process.returncode = os.waitstatus_to_exitcode(status)
        return self._process.returncode

    def read_log(self) -> bool:
        """Pass the lines that have arrived to `on_line`. Return False at the end of the log.

        It reads the socket only once, so an endless log cannot keep the caller here.
        """
        try:
            received = self._log.recv(4 * _LOG_BUFFER, socket.MSG_DONTWAIT)
        except BlockingIOError:
            return True
        *lines, rest = (self._partial_line + received).split(b"\n")
        self._partial_line = rest[:_MAX_LINE]
        for line in lines:
            self._on_line(line[:_MAX_LINE].decode(errors="replace"))
        return bool(received)


def output_of(
    arguments: Sequence[str],
    stdin: Reopenable | int = subprocess.DEVNULL,
    on_line: Callable[[str], None] = lambda _: None,
) -> Generator[bytes, None, None]:
    """Run FFmpeg, and yield its standard output in pieces. If it fails, `on_line` gets a last line at level `fatal`."""
    with closing(Process(on_line)) as process:
        output, child_end = process.channel()
        process.start(arguments, stdin, child_end)
        while piece := process.receive(output):
            yield piece
        if status := process.finish():
            on_line(f"[fatal] FFmpeg stopped with status {status}")


def _disown_processes() -> None:
    for process in _PROCESSES:
        process.disown()


_PROCESSES: WeakSet[Process] = WeakSet()
os.register_at_fork(after_in_child=_disown_processes)
