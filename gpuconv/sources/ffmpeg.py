"""The FFmpeg process that decodes one video, and the three sockets that it writes to."""

import os
import select
import signal
import socket
import subprocess
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from weakref import WeakSet

from gpuconv.errors import InputError
from gpuconv.planning.geometry import MAX_PIXELS
from gpuconv.planning.selection import Selection
from gpuconv.values import usable_cores

# Demuxers that read one file and no other. A playlist or a concat script is thereby refused. The audio ones
# are here so that such a file fails for the right reason.
DEMUXERS = (
    "mov,matroska,avi,mpegts,mpeg,flv,ogg,asf,mxf,nut,ivf,yuv4mpegpipe,h264,hevc,obu,gif,"
    "mpegvideo,m4v,h263,vc1,dv,rm,mp3,wav,flac,aac,aiff,ac3"
)
# Each decoding thread holds frames of its own, some 10 MB at 1080p.
MOST_DEFAULT_THREADS = 8
MAX_LINE = 64 * 1024


def decode_arguments(path: Path, selection: Selection, threads: int | None, log_name: str, sizes_fd: int) -> list[str]:
    """Deliver each selected frame once, as it is stored, with its length on `sizes_fd`. `path` is absolute."""
    filters = [f"showinfo@{log_name}=checksum=0"]  # ahead of the selection, so that it counts every frame
    if selection.start or selection.stop is not None:
        filters.append(
            f"trim=start_frame={selection.start}" + (f":end_frame={selection.stop}" if selection.stop else "")
        )
    if selection.step > 1:
        filters.append(rf"select=not(mod(n\,{selection.step}))")
    filters += ["settb=1", "setpts=N"]  # so that no timestamp, however odd, drops or repeats a frame
    return [
        *("-nostdin", "-hide_banner", "-nostats", "-loglevel", "repeat+level+info", "-noauto_conversion_filters"),
        *("-protocol_whitelist", "file", "-format_whitelist", DEMUXERS, "-max_pixels", str(MAX_PIXELS)),
        *("-threads", str(threads or min(usable_cores() + 1, MOST_DEFAULT_THREADS))),
        # Without -copyts, FFmpeg closes gaps in a transport stream, and at the wrong frame.
        *("-copyts", "-noautorotate", "-reinit_filter", "0", "-i", f"file:{path}"),
        *("-map", "0:V:0", "-map_metadata", "-1", "-map_chapters", "-1", "-vf", ",".join(filters)),
        *("-fps_mode", "passthrough", "-enc_time_base", "filter", "-noautoscale", "-pix_fmt", "+"),
        *("-c:v", "rawvideo", "-threads", "1", "-stats_mux_pre", f"pipe:{sizes_fd}", "-stats_mux_pre_fmt", "{size}"),
        *("-flush_packets", "1", "-f", "rawvideo", "pipe:1"),
    ]


class Decoder:
    """Read from one thread, with no helper: the log is drained whenever a frame is waited for."""

    def __init__(self, on_line: Callable[[str], None]) -> None:
        self.seconds = 0.0
        self._on_line = on_line
        self._process: subprocess.Popen[bytes] | None = None
        self._interrupted = False
        self._partial_line = b""
        self._lengths = b""
        # Sockets move a frame for a quarter less than pipes do, and shutting one down wakes its reader.
        ours, self._theirs = zip(*(socket.socketpair() for _ in range(3)), strict=True)
        self._frames, self._sizes, self._log = ours
        self._ready = select.poll()
        for watched in (self._sizes, self._log):
            self._ready.register(watched, select.POLLIN)
        _DECODERS.add(self)

    def start(self, arguments: Callable[[int], list[str]]) -> None:
        import imageio_ffmpeg

        frames, sizes, log = self._theirs
        environment = {name: value for name, value in os.environ.items() if name != "FFREPORT"}
        with frames, sizes, log:
            frames.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 4 * 2**20)
            try:
                self._process = subprocess.Popen(
                    [imageio_ffmpeg.get_ffmpeg_exe(), *arguments(sizes.fileno())],
                    stdin=subprocess.DEVNULL,
                    stdout=frames.fileno(),
                    stderr=log.fileno(),
                    pass_fds=[sizes.fileno()],
                    env=environment | {"AV_LOG_FORCE_NOCOLOR": "1"},
                    start_new_session=True,  # Ctrl-C is this process's to handle
                )
            except (OSError, RuntimeError) as error:
                raise InputError(f"FFmpeg does not start ({error}). Reinstall imageio-ffmpeg.") from error

    def next_length(self) -> int | None:
        """The bytes in the next frame, whose log lines have all been handed on. None at the end."""
        while b"\n" not in self._lengths:
            if self._sizes.fileno() in dict(self._ready.poll()):
                received = self._sizes.recv(4096)
                if not received:
                    return None
                self._lengths += received
            else:
                self._read_log(socket.MSG_DONTWAIT)
        while self._read_log(socket.MSG_DONTWAIT):
            pass
        line, _, self._lengths = self._lengths.partition(b"\n")
        return int(line)

    def read_into(self, buffer: memoryview) -> bool:
        while buffer:
            count = self._frames.recv_into(buffer, 0, socket.MSG_WAITALL)
            if count == 0:
                return False
            buffer = buffer[count:]
        return True

    def finish(self) -> int:
        """Once the frames have ended: hand on the rest of the log, and give the exit status."""
        while self._read_log(0):
            pass
        if self._interrupted:
            raise InputError("Decoding was interrupted.")
        return self._reap()

    def interrupt(self) -> None:
        self._interrupted = True
        for ours in (self._frames, self._sizes, self._log):
            with suppress(OSError):
                ours.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        if self._process and self._process.returncode is None:
            with suppress(ProcessLookupError):
                os.kill(self._process.pid, signal.SIGKILL)  # Popen.kill could reap it, and lose its times
            self._reap()
        for end in (self._frames, self._sizes, self._log, *self._theirs):
            end.close()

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

    def _read_log(self, flags: int) -> bool:
        try:
            received = self._log.recv(MAX_LINE, flags)
        except BlockingIOError:
            return False
        *lines, rest = (self._partial_line + received).split(b"\n")
        self._partial_line = rest[:MAX_LINE]
        for line in lines:
            self._on_line(line.decode(errors="replace"))
        return bool(received)


def _disown_decoders() -> None:
    for decoder in _DECODERS:
        decoder.disown()


_DECODERS: WeakSet[Decoder] = WeakSet()
os.register_at_fork(after_in_child=_disown_decoders)
