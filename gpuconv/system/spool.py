"""Passes the bytes of a pipe on to FFmpeg, and keeps those that will be needed again.

    pipe ──▶ feeder thread ──▶ socket ──▶ FFmpeg
                  ├──▶ a temporary file: the start of the stream, or all of it if its audio is to be copied
                  └──▶ memory: the latest bytes, which show how the stream was damaged

FFmpeg never gets the pipe itself. So a decoder can start again from the first byte, and Ctrl-C can end the stream.
"""

import io
import os
import socket
import tempfile
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from typing import BinaryIO

from gpuconv.errors import Error
from gpuconv.system.atomic import writing
from gpuconv.system.video_file import VideoFile

_RECENT_BYTES = 2**24  # This is more than FFmpeg reads ahead, and more than a coded picture.
_REPLAY_BYTES = 2**18


class SpoolFile(VideoFile):
    """The temporary file. Its `length` stays 0, which means to a run of FFmpeg that it reads all that is there."""

    live = True

    def __init__(self, name: str, file: io.FileIO) -> None:
        super().__init__(name, file)
        self.length = 0

    def duplicate(self) -> "SpoolFile":
        return SpoolFile(self.name, io.FileIO(os.dup(self._file.fileno())))

    @property
    def has_grown(self) -> bool:
        return False

    def change(self) -> None:
        return None


class Spool:
    """The bytes of one pipe. `chunks` gives them in order, gives None while there are none, and ends with the pipe.

    For a `Decoder`, a spool takes the place of the file: each `open` starts a feed from the first byte.
    """

    def __init__(self, name: str, chunks: Iterator[bytes | None]) -> None:
        self._chunks, self._title = chunks, f"The temporary copy of {name}"
        with writing(self._title), tempfile.TemporaryFile() as temporary:
            self._copy = io.FileIO(os.dup(temporary.fileno()), "r+")
        self.file = SpoolFile(name, self._copy)
        self.length = 0  # the number of bytes so far
        self.keeps_all = True  # whether new bytes go to `file`. Once it is False, no feed can start again.
        self.has_ended = False  # This is set before FFmpeg sees the end.
        self.error: Exception | None = None  # why the pipe has ended, if it failed or was interrupted
        self._recent: deque[bytes] = deque()
        self._recent_start, self._lock = 0, threading.Lock()
        self._feed: tuple[threading.Thread, socket.socket, threading.Event] | None = None
        self._process = os.getpid()

    def open(self) -> BinaryIO:
        """End any earlier feed, and return the socket from which FFmpeg reads the new one."""
        assert self.keeps_all, "The start of the pipe has been dropped."
        self._stop_feeding()
        (our_end, child_end), stopped = socket.socketpair(), threading.Event()
        for end in (our_end, child_end):
            end.setblocking(True)  # The program that uses this library may have set another default.
        thread = threading.Thread(target=self._send, args=(our_end, stopped), name="gpuconv-feeder", daemon=True)
        self._feed = thread, our_end, stopped
        thread.start()
        return open(child_end.detach(), "rb", buffering=0)

    def recent(self, since: int = 0) -> tuple[int, bytes]:
        """Return the latest bytes with the position of the first, which is `since` if that byte is still in memory."""
        with self._lock:
            start, chunks = self.length, []
            for chunk in reversed(self._recent):
                if start <= since:
                    break
                start -= len(chunk)
                chunks.append(chunk)
        return max(start, since), b"".join(reversed(chunks))[max(0, since - start) :]

    def keep_more(self, count: int, seconds: float) -> None:
        """End the feed, and keep `count` more bytes of the pipe, or as many as arrive within so many seconds."""
        self._stop_feeding()
        length, deadline = self.length + count, time.monotonic() + seconds
        while not self.has_ended and self.length < length and time.monotonic() < deadline:
            self._receive()

    def close(self) -> None:
        if os.getpid() == self._process:  # A forked child shares the socket, and must not end its parent's feed.
            self._stop_feeding()
        self.file.close()

    def _stop_feeding(self) -> None:
        if self._feed:
            (thread, our_end, stopped), self._feed = self._feed, None
            stopped.set()
            with our_end:
                with suppress(OSError):
                    our_end.shutdown(socket.SHUT_RDWR)
                if thread is not threading.current_thread():  # The garbage collector may close a reader on any thread.
                    thread.join()

    def _send(self, our_end: socket.socket, stopped: threading.Event) -> None:
        try:
            for position in range(0, self.length, _REPLAY_BYTES):
                our_end.sendall(os.pread(self._copy.fileno(), _REPLAY_BYTES, position), socket.MSG_NOSIGNAL)
            while not (stopped.is_set() or self.has_ended):
                if chunk := self._receive():
                    our_end.sendall(chunk, socket.MSG_NOSIGNAL)
        except OSError:  # FFmpeg has stopped reading.
            pass
        finally:
            with suppress(OSError):
                our_end.shutdown(socket.SHUT_WR)

    def _receive(self) -> bytes | None:
        """Return the next bytes of the pipe, if there are any, and keep them."""
        try:
            chunk = next(self._chunks)
            if chunk and self.keeps_all:
                with writing(self._title), open(self._copy.fileno(), "ab", closefd=False) as copy:
                    copy.write(chunk)
        except (StopIteration, Error, MemoryError) as error:
            self.error, self.has_ended = None if isinstance(error, StopIteration) else error, True
            return None
        if chunk:
            with self._lock:
                self._recent.append(chunk)
                self.length += len(chunk)
                while self.length - self._recent_start - len(self._recent[0]) >= _RECENT_BYTES:
                    self._recent_start += len(self._recent.popleft())
        return chunk
