"""The sink for one GIF or WebP file. It writes an animation, or a still if it gets only one frame."""

import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import replace
from fractions import Fraction

from gpuconv.errors import OutputError
from gpuconv.filetypes.animation import AnimationEncoder
from gpuconv.filetypes.converted import ConvertedFrame, Pieces
from gpuconv.filetypes.target import Target
from gpuconv.options.table import Options
from gpuconv.sinks.base import Encoder, SinkInput
from gpuconv.sinks.files import FileSink
from gpuconv.sinks.images import exif_to_keep
from gpuconv.sinks.timing import duration_as_last
from gpuconv.sinks.workspace import Workspace
from gpuconv.system.atomic import writing
from gpuconv.system.host import usable_cores

_MAX_THREADS = 8  # Each thread holds a frame.


class AnimationSink(FileSink[None]):
    """Keeps each frame until the next one arrives, because only then is its duration known.

    The frames go to a temporary file, so that the header can be completed even if the output is a pipe.
    """

    def __init__(self, target: Target, still_encoder: Encoder, reader: SinkInput, options: Options) -> None:
        super().__init__(target.path, reader.identities, options.overwrite)
        self._type, self._source, self._options = target.type, reader.source, options
        self._still_encoder = still_encoder
        self._workspace, self._resources = Workspace(target.path, self._file.place), ExitStack()
        self._encoder: AnimationEncoder | None = None
        self._tasks: deque[Future[tuple[Pieces, float]]] = deque()
        self._latest: ConvertedFrame | None = None
        self._start = Fraction(0)  # the time of the first frame in the source
        self._ticks = 0  # the sum of the delays so far

    @property
    def notes(self) -> list[str]:
        if not (self.dropped and self._encoder):
            return []
        rate = self._encoder.ticks_per_second // self._encoder.min_delay
        return [f"Viewers show {self._type.title} at up to {rate} frames a second, so faster frames are left out."]

    def encode(self, frame: ConvertedFrame) -> None:
        return None

    def write(self, frame: ConvertedFrame, payload: None) -> None:
        if self._latest:
            self._show(self._latest, until=frame.info.time)
        else:
            self._start = frame.info.time
        self._latest = replace(frame, source=frame.source[:0].copy(), result=frame.result.copy())

    def finish(self) -> None:
        assert self._latest
        if encoder := self._encoder:
            info = self._latest.info
            duration = duration_as_last(info, self._source, Fraction(1, encoder.ticks_per_second))
            self._show(self._latest, until=info.time + duration, is_last=True)
            self._collect(0)
            self._append(encoder.end())
            with writing(self._path):
                self._partial.seek(0)
                self._partial.write(encoder.header(self.bytes_written))
                self._partial.close()
                self._file.adopt(self._partial_path)
        else:
            self.bytes_written = self._file.write(self._still_encoder.encode(self._latest))
            self._stored(self._latest)
        super().finish()

    def close(self) -> None:
        with suppress(OSError):  # A write that has failed fails again when the temporary file is closed.
            self._resources.close()
        self._workspace.close()
        super().close()

    def _begin(self, first: ConvertedFrame) -> AnimationEncoder:
        assert self._type.animation_encoder
        exif = exif_to_keep(first, self._source.warn)
        self._encoder = encoder = self._type.animation_encoder(first.spec.result, exif, self._options)
        self._threads = min(self._options.threads or usable_cores(), _MAX_THREADS) if encoder.is_parallel else 1
        self._pool = ThreadPoolExecutor(self._threads, "gpuconv-encoder")
        # The tasks touch no file, so it is safe not to wait for them after a failure.
        self._resources.callback(self._pool.shutdown, wait=False, cancel_futures=True)
        self._partial_path = self._workspace.new_file()
        with writing(self._path):
            self._partial = self._resources.enter_context(self._partial_path.open("r+b"))
        self._append([encoder.header(0)])
        return encoder

    def _show(self, frame: ConvertedFrame, *, until: Fraction, is_last: bool = False) -> None:
        """Add a frame that lasts until this time in the source, or leave it out if too little time is left for it.

        Each delay is measured from the sum of the earlier delays, so rounding errors do not add up.
        """
        encoder = self._encoder or self._begin(frame)
        ticks = (until - self._start) * encoder.ticks_per_second - self._ticks
        if 2 * ticks < encoder.min_delay and not (is_last and self._ticks == 0):
            self.dropped += 1
            return
        delay = max(round(ticks), encoder.min_delay)
        self._ticks += delay
        self._stored(frame)
        if delay > encoder.max_delay:
            self._source.warn(
                f"{self._type.title} can show a frame for at most {encoder.max_delay // encoder.ticks_per_second:,} "
                f"seconds, so longer frames of {self._source.name} are shortened."
            )
        self._tasks.append(self._pool.submit(_timed, encoder.add(frame.samples(), min(delay, encoder.max_delay))))
        self._collect(self._threads)

    def _collect(self, unfinished: int) -> None:
        """Write the results of the oldest tasks, until only so many are left."""
        while len(self._tasks) > unfinished:
            pieces, seconds = self._tasks.popleft().result()
            self.encoder_seconds += seconds
            self._append(pieces)

    def _append(self, pieces: Pieces) -> None:
        assert self._encoder
        self.bytes_written += sum(map(len, pieces))
        if (limit := self._encoder.max_bytes) and self.bytes_written > limit:
            raise OutputError(
                f"{self._path} would be longer than {self._type.title}'s limit of {limit:,} bytes. "
                "Select fewer frames, make them smaller, or write a video."
            )
        with writing(self._path):
            self._partial.writelines(pieces)


def _timed(task: Callable[[], Pieces]) -> tuple[Pieces, float]:
    """Run a task, and return its result and its CPU time."""
    started = time.thread_time()
    return task(), time.thread_time() - started
