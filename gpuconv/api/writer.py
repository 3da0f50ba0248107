"""`gpuconv.Writer`, which writes frames from memory to any output."""

import os
import threading
import warnings
import weakref
from datetime import timedelta
from fractions import Fraction
from pathlib import Path
from typing import NoReturn, Self

from gpuconv.api.convert import run_conversion
from gpuconv.engine.public_calls import WarningQueue, check_arguments, enough_memory
from gpuconv.engine.report import Report
from gpuconv.engine.written_frames import FrameChecker
from gpuconv.errors import ConversionWarning, UsageError
from gpuconv.filetypes.negotiation import negotiate
from gpuconv.filetypes.target import Target, parse_target
from gpuconv.model.frames import FrameFormat
from gpuconv.options.table import Options, refuse
from gpuconv.sources.pushed import DiscardedError, Handover, PushedSource, TimedPushedSource

_JOB_THREAD = "gpuconv-writer"


class Writer:
    """Writes frames from memory, as `convert` writes those of a file. It takes the same outputs and options.

        with gpuconv.Writer("out.mp4", like="in.mp4") as writer:
            for frame in gpuconv.read("in.mp4", start=10, end=12):
                writer.write(annotate(frame.data), time=frame.time)

    The output appears when the `with` block ends, or on `close`. After an exception there is no output.
    """

    def __init__(self, output: str | os.PathLike[str], **options: object) -> None:
        check_arguments(output=output)
        parsed = Options.parse(options)
        parsed.refuse(
            ["count"], "needs the number of frames, which a writer learns only at the end. Use fps or frames."
        )
        if parsed.selection.counts_from_end:
            raise UsageError("A negative frame number counts from the end, which a writer learns last. Count from 0.")
        parsed.refuse(["times"], "needs the times of the frames in advance. Write only the frames that you want.")
        parsed.refuse(
            [*parsed.given_in("Decoding"), "keyframes", "keep_exif"], "applies to files, but a writer takes arrays."
        )
        target = parse_target(output, parsed.container)
        refuse(negotiate(target, parsed, None).inapplicable)
        self.report: Report | None = None  # This is set when the output is complete.
        self._checker, self._job = FrameChecker(parsed), _BackgroundJob(output, target, parsed)
        self._lock = threading.RLock()
        # The job does not refer to the writer, so a writer that is dropped can still end it.
        self._is_open = weakref.finalize(self, self._job.abandon)

    def write(self, frame: object, time: float | Fraction | timedelta | None = None) -> None:
        """Write one frame. The array may be changed as soon as this returns.

        `frame` is a host or a device array of uint8, uint16 or floats, with 1, 3 or 4 channels. `time` is in seconds.
        Give it with every frame, or with none; the frames then get their times from `in_fps` or `like`.

        This waits while the encoder is behind. An error of the encoder is raised here, or else by `close`.
        """
        self._check_process()
        with self._lock, enough_memory():
            if not self._is_open.alive:
                raise UsageError(f"The writer of {self._job.output} is closed, so it takes no more frames.")
            pushed = self._checker.check(frame, time)
            try:
                self._job.start(self._checker.frame_format, is_timed=pushed.time is not None)
                if not self._job.handover.give(pushed):
                    self._job.wait()
            except BaseException:
                self.discard()
                raise
            self._job.warnings.issue()

    def close(self) -> Report:
        """Finish the output, and return the report. Closing again returns the same report."""
        self._check_process()
        with self._lock:
            if self.report:
                return self.report
            if not self._is_open.alive:
                raise UsageError(f"{self._job.output} was not written, because its writer failed or was discarded.")
            try:
                self._job.handover.end()
                self.report = self._job.wait()
            finally:
                self.discard()
            self._job.warnings.issue()
            return self.report

    def discard(self) -> None:
        """Stop, and remove the unfinished output. After a successful `close`, this does nothing."""
        if self._is_open.detach():
            self._job.stop()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if error is not None:
            self.discard()
        elif self._is_open.alive or self._job.has_failed:
            self.close()

    def __reduce__(self) -> NoReturn:
        raise UsageError("A writer holds an open output, so it cannot be copied or sent to another process.")

    def _check_process(self) -> None:
        if os.getpid() != self._job.process:
            raise UsageError("This writer was made before the process forked, and its output is the parent's.")


class _CallersWarnings(WarningQueue):
    """Leaves the warnings for the program's own thread to issue, where its filters and its traceback apply."""

    def issue(self) -> None:
        if threading.current_thread().name != _JOB_THREAD:
            super().issue()


class _BackgroundJob:
    """An ordinary conversion on a thread of its own, whose source waits for the frames of `handover`."""

    def __init__(self, output: str | os.PathLike[str], target: Target, options: Options) -> None:
        self.output, self._target, self._options = os.fspath(output), target, options
        self.handover, self.warnings, self.process = Handover(), _CallersWarnings(), os.getpid()
        self.has_failed = False  # whether `wait` has raised the job's error
        self._is_discarded = False
        self._thread: threading.Thread | None = None
        self._outcome: Report | BaseException = UsageError(
            f"No frame was written, so there is no {self.output}. Call write at least once."
        )

    def start(self, frame_format: FrameFormat, *, is_timed: bool) -> None:
        """Start the job, unless it is running."""
        if not self._thread:
            source_class = TimedPushedSource if is_timed else PushedSource
            source = source_class(self.handover, frame_format, self._options, self.warnings.add)
            self._thread = threading.Thread(target=self._run, args=(source,), name=_JOB_THREAD, daemon=True)
            self._thread.start()

    def wait(self) -> Report:
        """Wait for the job to end, and return its report or raise its error."""
        if self._thread:
            self._thread.join()
        if isinstance(self._outcome, BaseException):
            self.has_failed = True
            raise self._outcome
        return self._outcome

    def stop(self) -> None:
        """Make the job fail, and wait until it has removed its files. In a forked child, do nothing."""
        if os.getpid() == self.process:
            self._is_discarded = True
            self.handover.stop()
            # The garbage collector may drop a writer on one of the job's own threads, which must not wait for the job.
            if self._thread and not threading.current_thread().name.startswith("gpuconv-"):
                self._thread.join()

    def abandon(self) -> None:
        self.stop()
        if self._thread and os.getpid() == self.process:
            message = f"{self.output} was not written, because its writer was never closed. Use it in a with block."
            warnings.warn(message, ConversionWarning, stacklevel=1)

    def _check_wanted(self, _: Path) -> None:
        """Fail if the writer was discarded while the encoder was finishing, as happens on Ctrl-C."""
        if self._is_discarded:
            raise DiscardedError

    def _run(self, source: PushedSource) -> None:
        try:
            self._outcome = run_conversion(
                source,
                self.output,
                self._target,
                self._options,
                warnings=self.warnings,
                before_commit=self._check_wanted,
            )
        except BaseException as error:
            self._outcome = error
        finally:
            self.handover.stop()
