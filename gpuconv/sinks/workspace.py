"""The temporary files and the FFmpeg processes that make one video file."""

import errno
import os
import signal
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from subprocess import DEVNULL

from gpuconv.errors import OutputError
from gpuconv.system.atomic import make_folders, partial_name, writing
from gpuconv.system.ffmpeg import Process, Reopenable

# FFmpeg quotes the system's words for these. An input/output error is not among them, since it may be the input's.
_DISK_ERRORS = {
    os.strerror(number): number for number in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS, errno.EACCES)
}
_MOST_LINES = 1000  # of one process's log that are kept


class Workspace:
    """Runs one FFmpeg process at a time. `close` ends it, and removes every file that was not given its final name."""

    def __init__(self, name: object, place: Path | None) -> None:
        """`name` stands for the output in messages. The files go beside `place`, or else to the temporary folder."""
        self.name = name
        self.seconds = 0.0  # the processor time of the processes that have ended
        self.errors: list[str] = []  # the latest process's log
        self._place, self._files_name = place, name if place else "The temporary file for the output"
        self._opened = ExitStack()
        self._disk_error = 0

    def new_file(self, content: bytes = b"") -> Path:
        with writing(self._files_name):
            self._place = self._place or Path(
                self._opened.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True)), "video"
            )
            make_folders(self._place.parent)
            path = partial_name(self._place).absolute()
            self._opened.callback(_remove, path)
            with path.open("xb") as file:
                file.write(content)
        return path

    def new_process(self) -> Process:
        self.errors = []
        return self._opened.enter_context(closing(Process(self._on_line, OutputError)))

    def run(self, arguments: Sequence[str], source: Reopenable | None = None) -> bytes | None:
        """Return FFmpeg's standard output, or None if it failed. `source` is its standard input."""
        with closing(self.new_process()) as process:
            channel, theirs = process.channel()
            process.start(["-loglevel", "error", "-copyts", "-y", *arguments], source or DEVNULL, theirs)
            output = b"".join(iter(lambda: process.receive(channel), b""))
            return output if self.succeeds(process) else None

    def succeeds(self, process: Process) -> bool:
        """Wait for the process to end. Raise OutputError if the disk refused it."""
        status = process.finish()
        self.seconds += process.seconds
        if number := errno.EFBIG if status == -signal.SIGXFSZ else self._disk_error:
            with writing(self._files_name):
                raise OSError(number, os.strerror(number))
        if status < 0:
            self.errors.insert(0, f"it was killed by signal {-status}")
        return status == 0

    @property
    def reason(self) -> str:
        """Why the latest process failed, in FFmpeg's words."""
        return "; ".join(line.rpartition("] ")[2].strip(" .")[:200] for line in self.errors[:2]) or "it gives no reason"

    def close(self) -> None:
        self._opened.close()

    def _on_line(self, line: str) -> None:
        self._disk_error = self._disk_error or _DISK_ERRORS.get(line.rpartition(": ")[2].strip(" ."), 0)
        if line.strip() and len(self.errors) < _MOST_LINES:
            self.errors.append(line)


def _remove(path: Path) -> None:
    with suppress(OSError):  # a read-only disk refuses even to remove a file that does not exist
        path.unlink()
