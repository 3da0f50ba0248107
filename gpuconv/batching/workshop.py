"""Does the tasks of one batch in one process: each under its lock, and in an order that may be stopped anywhere."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from gpuconv.backends.choice import DevicePool
from gpuconv.batching import outputs, settings, unfinished
from gpuconv.batching.images import BatchImagesSink, RepairingSink
from gpuconv.batching.judging import Verdict, judge, of_other_settings
from gpuconv.batching.keeping import Kept, KeptMeans
from gpuconv.batching.machine import MemoryBudget
from gpuconv.batching.orders import Order, Outcome, Task
from gpuconv.batching.record import BatchRecord, Entry
from gpuconv.engine.job import Job
from gpuconv.engine.public_calls import WarningQueue, enough_memory
from gpuconv.engine.report import Progress
from gpuconv.errors import DiskFullError, Error, InapplicableOptionError
from gpuconv.filetypes.negotiation import check_result
from gpuconv.filetypes.target import Target
from gpuconv.options.table import Inapplicable, Options
from gpuconv.sinks.base import Sink
from gpuconv.sinks.select import image_encoder, open_sink
from gpuconv.sources.file_names import DESCRIBED_EXTENSIONS, extension_of
from gpuconv.sources.inputs import InputReader

if TYPE_CHECKING:
    from gpuconv.sources.layers import LayerReader

# An encoder's output depends on its number of threads, so every machine gives it the same.
ENCODER_THREADS = 4
_FRAMES_HELD = {"video": 12}  # by a decoder and a pipeline; 4 otherwise


class _StoppedError(Error):
    """The batch is ending."""


class _Gathered(WarningQueue):
    def issue(self) -> None:
        """They go back with the outcome."""


class Workshop:
    """Any number of threads may call `perform`."""

    def __init__(
        self, order: Order, devices: DevicePool, take_room: Callable[[int], AbstractContextManager[None]]
    ) -> None:
        """`take_room` waits until so many bytes of frames fit beside those of the other inputs."""
        self.order, self._devices, self._take_room = order, devices, take_room
        self.frames: dict[str, Progress] = {}  # of the tasks that are running, by their outputs
        self._kept = Kept()
        self._stills: dict[str, LayerReader] = {}
        self._threads = threading.local()
        self._feeds: set[InputReader] = set()
        self.stopped = False

    @classmethod
    def for_threads(cls, order: Order) -> Self:
        """For a process that has all the machine's cards and memory to itself."""
        return cls(order, DevicePool("cpu" if order.options.explain else order.options.device), MemoryBudget().reserve)

    def perform(self, task: Task) -> Outcome:
        """It raises nothing, since no input may take the others with it."""
        gathered = _Gathered()
        try:
            with enough_memory():
                outcome = self._perform(task, gathered)
        except DiskFullError as error:
            outcome = Outcome("fatal", str(error))
        except (Error, OSError) as error:
            outcome = Outcome("failed", str(error))
        except Exception as error:
            outcome = Outcome("failed", f"gpuconv has a fault, which {task.shown} brings out: {error!r}")
        finally:
            self.frames.pop(task.output.key, None)
        return outcome._replace(warnings=tuple(gathered.messages), device_warnings=tuple(self._devices.warnings))

    def stop(self) -> None:
        """From any thread: make the running tasks fail soon."""
        self.stopped = True
        for reader in self._feeds.copy():
            reader.interrupt()

    def _perform(self, task: Task, gathered: WarningQueue) -> Outcome:
        order, explains = self.order, self.order.options.explain
        self._check_running()
        with ExitStack() as stack, ExitStack() as claim:
            record, entry = None, task.entry
            if not explains:
                record = stack.enter_context(closing(BatchRecord(order.root)))
                if not record.claim(task.output.key):
                    return Outcome("busy")
                entry = record.latest(task.output.key, entry, task.since)
                claim.enter_context(unfinished.claim(order.root, task.output.key, task.output.pattern))
            if entry and entry.state == "started":
                entry = (unfinished.tidy if record else unfinished.settled)(order.root, entry)
                if record:
                    record.append(entry.members())
                entry = entry if entry.state == "done" else None
            verdict = judge(order, task, entry)
            if verdict.action in ("skip", "refuse") and not verdict.provisional:
                return Outcome("skipped" if verdict.action == "skip" else "failed", verdict.reason)

            target, unfitting = task.output.target(order.root), Inapplicable()
            job = stack.enter_context(self._job(task, target, gathered, unfitting))
            naming = (target.pattern.digits, target.pattern.suffix) if target.pattern else None
            made = self._kept.once((job.plan, job.options, naming), lambda: settings.resolved(job, naming))
            if verdict.provisional and entry and made != entry.settings:
                verdict = of_other_settings(order, task)
            if verdict.action == "refuse":
                return Outcome("failed", verdict.reason)
            if verdict.action == "skip":
                if record and entry:  # so that next time it need not be opened
                    record.append(entry._replace(options=order.digest).members())
                return Outcome("skipped", verdict.reason)
            if not record:
                return Outcome("converted", verdict.reason)
            job.warnings.add(*check_result(target, job.negotiation, job.spec, job.options))

            def conclude(last: Entry) -> None:
                claim.close()  # first, so that a kill leaves no lock file beside an output that the record calls done
                record.append(last.members())

            started = Entry(task.output.key, "started", task.path, os.path.relpath(task.path, order.root), task.source)
            started = started._replace(options=order.digest, settings=made, pattern=task.output.pattern)
            if verdict.own or outputs.in_the_way(order.root, task.output):
                started = started._replace(earlier=entry or Entry(task.output.key, "gone"))
            written = self._write(task, job, self._sink(task, target, job, verdict), record, started, conclude)
            outcome = Outcome("converted", verdict.reason, job.frames, written, job.stages, job.backend.name)
            return outcome._replace(unfitting=unfitting | job.dropped, notes=tuple(job.source.decoder_notes()))

    @contextmanager
    def _job(self, task: Task, target: Target, gathered: WarningQueue, unfitting: dict[str, str]) -> Iterator[Job]:
        """Open the task's input. Add to `unfitting` each option that does not apply to that kind of input."""
        # In `convert`, --in-format makes any file raw. A batch spares the files whose extensions say that they are not.
        if extension_of(task.path) in DESCRIBED_EXTENSIONS:
            unfitting |= dict.fromkeys(self.order.options.given_in("Raw input"), "It describes raw frames.")
        if not (means := getattr(self._threads, "means", None)):
            means = self._threads.means = KeptMeans(self._kept, self._devices)
        options = self._without(self.order.options, task.threads, *unfitting)
        reader, whole = None, False
        with ExitStack() as stack:
            stack.callback(lambda: means.end_input(whole=whole))
            while not reader:  # What kind of input it is shows only when it is opened.
                try:
                    reader = stack.enter_context(closing(self._reader(task, options, gathered)))
                    self._feeds.add(reader)
                    stack.callback(self._feeds.discard, reader)
                    self._check_running()
                    job = Job(reader, options, gathered, target, means)
                except InapplicableOptionError as error:
                    if reader:
                        reader.close()
                    unfitting[error.name] = str(error)
                    reader, options = None, self._without(options, task.threads, error.name)
            yield job
            whole = True

    def _reader(self, task: Task, options: Options, gathered: WarningQueue) -> InputReader:
        if options.decoder == "nvdec":
            options = replace(options, device=self._devices.next_for_decoding())
        return InputReader(task.path, options, gathered.add, self._stills)

    def _without(self, options: Options, threads: int, *names: str) -> Options:
        return self._kept.once((options, threads, names), lambda: replace(options.without(*names), threads=threads))

    def _write(
        self,
        task: Task,
        job: Job,
        sink: Sink[Any],
        record: BatchRecord,
        entry: Entry,
        conclude: Callable[[Entry], None],
    ) -> int:
        """At every moment, the record accounts for whatever is on the disk."""
        root, output, spec = self.order.root, task.output, job.spec

        def finished(file: str | Path) -> Entry:
            is_file, damaged = os.path.isfile(file), any(source.was_damaged for source in job.reader.sources)
            head, time = (outputs.head_of(file), os.stat(file).st_mtime_ns) if is_file else ("", 0)
            size = sink.bytes_written + sink.bytes_kept if output.pattern else os.path.getsize(file)
            return entry._replace(bytes=size, head=head, time=time, damaged=damaged)

        def announce(file: Path) -> None:
            nonlocal entry
            entry = finished(file)._replace(marks=(outputs.mark_of(file),))
            record.append(entry.members())

        sink.announce = announce
        needed = (spec.input_bytes + spec.result.layout.frame_bytes) * _FRAMES_HELD.get(job.source.kind, 4)
        with self._take_room(needed):
            record.append(entry.members())
            try:
                job.run(sink, self._reporter(task))
            except Exception:
                if not (self.stopped and output.pattern):  # which could take long
                    with suppress(Error):  # the next run will then see to it
                        conclude(unfinished.tidy(root, entry))
                raise
            finally:
                sink.announce = None  # a cycle, which would keep the job's frames until the next collection
        done = entry if entry.head else finished(root + output.key)
        conclude(done._replace(state="done", marks=(), earlier=None))
        return sink.bytes_written

    def _sink(self, task: Task, target: Target, job: Job, verdict: Verdict) -> Sink[Any]:
        replaces = self.order.options.overwrite or verdict.own
        options = self._kept.once(
            (job.options, replaces), lambda: replace(job.options, overwrite=replaces, threads=ENCODER_THREADS)
        )
        if not target.pattern:
            return open_sink(target, job.negotiation, job.reader, options)
        encoder, shown = (
            image_encoder(target, job.negotiation, options, job.source.warn),
            {**self.order.shown, task.path: task.shown},
        )
        kind = RepairingSink if verdict.action == "repair" else BatchImagesSink
        return kind(target, encoder, job.reader, options, shown, verdict.own)

    def _reporter(self, task: Task) -> Callable[[Progress], None]:
        def report(progress: Progress) -> None:
            self._check_running()
            self.frames[task.output.key] = progress

        return report

    def _check_running(self) -> None:
        if self.stopped:
            raise _StoppedError("The batch was stopped.")
