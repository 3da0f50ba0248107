"""Manages the temporary files and the FFmpeg processes that are needed to write one video file."""

import errno
import os
import signal
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from subprocess import DEVNULL

from gpuconv.errors import OutputError
from gpuconv.system.atomic import make_folders, partial_name, remove_quietly, writing
from gpuconv.system.ffmpeg import Process, Reopenable

# FFmpeg prints the system's own text for these errors. EIO is not included, because the input could cause it too.
_DISK_ERRORS = {
    os.strerror(number): number for number in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS, errno.EACCES)
}
_MAX_LOG_LINES = 1000  # At most this many lines of one process's log are kept.


class Workspace:
    """Creates temporary files, and runs one FFmpeg process at a time.

    `name` names the output in messages. The files are created beside `output_path`, or in the system's temporary folder
    if that is None. `close` ends the process, and removes every file that was not renamed to its final name.
    """

    def __init__(self, name: object, output_path: Path | None) -> None:
        self.name = name
        self.seconds = 0.0  # The CPU time that the finished processes have used.
        self.errors: list[str] = []  # The log of the latest process.
        self._beside, self._name_of_files = output_path, name if output_path else "The temporary file for the output"
        self._resources = ExitStack()
        self._disk_error = 0

    def new_file(self, content: bytes = b"") -> Path:
        """Create a temporary file with this content, and return its absolute path."""
        with writing(self._name_of_files):
            if not self._beside:
                folder = self._resources.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
                self._beside = Path(folder, "video")
            make_folders(self._beside.parent)
            path = partial_name(self._beside).absolute()
            self._resources.callback(remove_quietly, path)
            with path.open("xb") as file:
                file.write(content)
        return path

    def new_process(self) -> Process:
        """Return an FFmpeg process that is not started yet. Its log goes to `errors`."""
        self.errors = []
        return self._resources.enter_context(closing(Process(self._on_line, OutputError)))

    def run(self, arguments: Sequence[str], source: Reopenable | None = None) -> bytes | None:
        """Run FFmpeg with `source` as its standard input. Return its standard output, or None if it failed."""
        with closing(self.new_process()) as process:
            channel, child_end = process.channel()
            process.start(["-loglevel", "error", "-copyts", "-y", *arguments], source or DEVNULL, child_end)
            output = b"".join(iter(lambda: process.receive(channel), b""))
            return output if self.succeeds(process) else None

    def succeeds(self, process: Process) -> bool:
        """Wait for a process to end, and return whether it succeeded. Raise OutputError for a disk error."""
        status = process.finish()
        self.seconds += process.seconds
        error_number = errno.EFBIG if status == -signal.SIGXFSZ else self._disk_error
        if error_number:
            with writing(self._name_of_files):
                raise OSError(error_number, os.strerror(error_number))
        if status < 0:
            self.errors.insert(0, f"it was killed by signal {-status}")
        return status == 0

    @property
    def reason(self) -> str:
        """Why the latest process failed. This is taken from the first two lines of FFmpeg's log."""
        return "; ".join(line.rpartition("] ")[2].strip(" .")[:200] for line in self.errors[:2]) or "it gives no reason"

    def close(self) -> None:
        self._resources.close()

    def _on_line(self, line: str) -> None:
        self._disk_error = self._disk_error or _DISK_ERRORS.get(line.rpartition(": ")[2].strip(" ."), 0)
        if line.strip() and len(self.errors) < _MAX_LOG_LINES:
            self.errors.append(line)
