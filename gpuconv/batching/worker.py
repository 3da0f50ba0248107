"""The worker, which converts the inputs of a batch in one process.

A kill at any moment is safe, because the record always accounts for what is on the disk. That depends on this order:

1. Lock the output against other batches, read its last entry, and lock it against `convert`.
2. Clean up after any unfinished conversion of this output, and run the resume check.
3. Append a "started" entry, before any file is written.
4. Convert. When the new file or manifest is complete, append a second "started" entry with that file's mark.
5. Give that file its final name.
6. Release the lock against `convert`, append the "done" entry, and release the lock against other batches.
"""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, nullcontext, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gpuconv.backends.choice import DevicePool
from gpuconv.batching.fingerprints import file_head, file_mark
from gpuconv.batching.frame_list import FrameList, ListingSink
from gpuconv.batching.images import BatchImagesSink, RepairingSink
from gpuconv.batching.memory import MemoryBudget
from gpuconv.batching.record import BatchRecord, Entry
from gpuconv.batching.recovery import clean_up, final_entry, lock_against_convert
from gpuconv.batching.resources import BatchCache, BatchContext
from gpuconv.batching.resume import Decision, check_resume, existing_file, must_list_frames
from gpuconv.batching.settings import BatchSettings, settings_digest
from gpuconv.batching.tasks import Outcome, Task
from gpuconv.engine.job import Job
from gpuconv.engine.public_calls import WarningQueue, enough_memory
from gpuconv.engine.report import Progress
from gpuconv.errors import DiskFullError, Error, InapplicableOptionError
from gpuconv.filetypes.negotiation import check_result
from gpuconv.filetypes.target import Target
from gpuconv.options.table import Inapplicable, Options
from gpuconv.sinks.base import Sink
from gpuconv.sinks.select import image_encoder, in_sheets, open_sink
from gpuconv.sources.file_names import DESCRIBED_EXTENSIONS, extension_of
from gpuconv.sources.inputs import InputReader

if TYPE_CHECKING:
    from gpuconv.sources.layers import LayerReader

# An encoder's output depends on its number of threads, so the number is the same on every machine.
ENCODER_THREADS = 4
# A decoder and a pipeline hold about this many frames at once, for a video and for any other input.
_VIDEO_FRAMES_HELD, _OTHER_FRAMES_HELD = 12, 4

_Reserve = Callable[[int], AbstractContextManager[None]]


class _CollectedWarnings(WarningQueue):
    def issue(self) -> None:
        """Do nothing. The warnings are sent with the outcome, and the main process issues them."""


class Worker:
    """Converts the inputs of one batch. Thread-safe.

    By default it uses all the GPUs and its own memory budget. If it is in one of several worker processes, `number` is
    the number of that process, and `reserve` takes the place of `MemoryBudget.reserve`.
    """

    def __init__(self, settings: BatchSettings, number: int | None = None, reserve: _Reserve | None = None) -> None:
        self.settings, self._reserve_memory = settings, reserve or MemoryBudget().reserve
        self.progress: dict[str, Progress] = {}  # The progress of each running task, by its output's key.
        self.stopped = False
        self._devices = DevicePool("cpu" if settings.options.explain else settings.options.device, number)
        self._cache = BatchCache()
        self._stills: dict[str, LayerReader] = {}  # The still images that the options name. Each is decoded only once.
        self._per_thread = threading.local()
        self._readers: set[InputReader] = set()  # The readers of the running tasks.

    def run(self, task: Task) -> Outcome:
        """Run one task. An error becomes its outcome, so that one input cannot make the others fail."""
        warnings = _CollectedWarnings()
        try:
            with enough_memory():
                outcome = self._run(task, warnings)
        except DiskFullError as error:
            outcome = Outcome("fatal", str(error))
        except (Error, OSError) as error:
            outcome = Outcome("failed", str(error))
        except Exception as error:
            outcome = Outcome("failed", f"gpuconv had an internal error on {task.name}. Please report it: {error!r}")
        finally:
            self.progress.pop(task.output.key, None)
        return outcome._replace(warnings=tuple(warnings.messages), device_warnings=tuple(self._devices.warnings))

    def stop(self) -> None:
        """Make the running tasks, and all later tasks, fail as soon as possible."""
        self.stopped = True
        for reader in self._readers.copy():
            reader.interrupt()

    def _run(self, task: Task, warnings: WarningQueue) -> Outcome:
        settings, root, output = self.settings, self.settings.root, task.output
        self._raise_if_stopped()
        with ExitStack() as stack, ExitStack() as convert_lock:
            record, entry = None, task.entry  # With --explain, the record is not opened and nothing is locked.
            if not settings.options.explain:
                record = stack.enter_context(closing(BatchRecord(root)))
                if not record.claim(output.key):
                    return Outcome("busy")
                entry = record.latest(output.key, entry, task.record_length)
            # The lock of `convert` is a file. It must not exist while the record says "done", because after a kill at
            # that moment, no later batch would come back to remove it.
            if entry and entry.state == "started":
                with lock_against_convert(root, output.key, output.pattern) if record else nullcontext():
                    entry = clean_up(root, entry) if record else final_entry(root, entry)
                if record:
                    record.append(entry.to_json())
                entry = entry if entry.state == "done" else None
            if entry and entry != task.entry:
                decision = check_resume(settings, task, entry)
                if decision.action == "skip" and not decision.provisional:
                    return decision.outcome()
            if record:
                convert_lock.enter_context(lock_against_convert(root, output.key, output.pattern))

            target, inapplicable = output.target(root), Inapplicable()
            naming = (output.pattern.digits, output.pattern.suffix) if output.pattern else None
            opened: list[tuple[Job, str]] = []

            def open_input() -> tuple[Job, str]:
                """Return the input's job and its settings digest. The resume check may or may not need them."""
                if not opened:
                    job = stack.enter_context(self._open_job(task, target, warnings, inapplicable))
                    key = (job.plan, job.options, naming, target.type.title)  # With {ext}, types may share a plan.
                    opened.append((job, self._cache.once(key, lambda: settings_digest(job, naming))))
                return opened[0]

            def digest_to_compare() -> str:
                """If neither run gave --subsampling, the default of release 0.1.0 is as good as today's."""
                job, digest = open_input()
                is_chosen = job.options.subsampling or "subsampling" in (task.earlier_flags or ())
                if is_chosen or not entry or digest == entry.settings:
                    return digest
                return settings_digest(job, naming, with_subsampling=False)

            decision = check_resume(settings, task, entry, digest_to_compare)
            if decision.action in ("skip", "refuse"):
                if decision.action == "skip" and record and entry:
                    # With this entry, the next run with these options can skip the input without opening it.
                    updated = entry._replace(options=settings.options_digest)
                    if must_list_frames(settings, entry):
                        updated = updated._replace(frames=self._list_frames(open_input()[0], target))
                    if updated != entry:
                        record.append(updated.to_json())
                return decision.outcome()
            job, digest = open_input()
            if not record:
                return decision.outcome()
            job.warnings.add(*check_result(target, job.negotiation, job.spec, job.options))

            started = Entry(output.key, "started", task.path, os.path.relpath(task.path, root), task.stamps)
            started = started._replace(options=settings.options_digest, settings=digest, pattern=output.pattern)
            if decision.is_own_output or existing_file(root, output):
                started = started._replace(earlier=entry or Entry(output.key, "gone"))
            sink = self._open_sink(task, target, job, decision)
            self._convert(job, sink, record, started, convert_lock)
            device, notes = job.backend.name, (*job.data_notes, *job.source.decoder_notes(), *sink.notes)
            outcome = Outcome("converted", decision.reason, job.frames, sink.bytes_written, job.stages, device)
            return outcome._replace(inapplicable=inapplicable | job.dropped, notes=notes)

    @contextmanager
    def _open_job(self, task: Task, target: Target, warnings: WarningQueue, dropped: Inapplicable) -> Iterator[Job]:
        """Open a task's input and plan it. Add each option that does not apply to this kind of input to `dropped`."""
        # In `convert`, --in-format makes any file raw. In a batch, it does not apply to a file such as an MP4 or a PNG.
        if extension_of(task.path) in DESCRIBED_EXTENSIONS:
            dropped |= dict.fromkeys(self.settings.options.given_in("Raw input"), "It applies only to raw frames.")
        if not (context := getattr(self._per_thread, "context", None)):
            context = self._per_thread.context = BatchContext(self._cache, self._devices)
        options = self._options_without(self.settings.options, task.threads, *dropped)
        reader, succeeded = None, False
        with ExitStack() as stack:
            stack.callback(lambda: context.end_job(succeeded=succeeded))
            # The kind of input is known only once it is open. If an option does not apply, it is opened again without.
            while not reader:
                try:
                    reader = stack.enter_context(closing(self._open_reader(task, target, options, warnings)))
                    self._readers.add(reader)
                    stack.callback(self._readers.discard, reader)
                    self._raise_if_stopped()
                    job = Job(reader, options, warnings, target, context)
                except InapplicableOptionError as error:
                    if reader:
                        reader.close()
                    dropped[error.name] = str(error)
                    reader, options = None, self._options_without(options, task.threads, error.name)
            yield job
            succeeded = True

    def _open_reader(self, task: Task, target: Target, options: Options, warnings: WarningQueue) -> InputReader:
        if options.decoder == "nvdec":
            options = replace(options, device=self._devices.next_for_decoding())
        return InputReader(task.path, options, warnings.add, self._stills, target.type.kind)

    def _options_without(self, options: Options, threads: int, *names: str) -> Options:
        """Return a copy of the options without those in `names`, and with this number of threads."""
        return self._cache.once((options, threads, names), lambda: replace(options.without(*names), threads=threads))

    def _open_sink(self, task: Task, target: Target, job: Job, decision: Decision) -> Sink[Any]:
        overwrite = self.settings.options.overwrite or decision.is_own_output
        options = self._cache.once(
            (job.options, overwrite), lambda: replace(job.options, overwrite=overwrite, threads=ENCODER_THREADS)
        )
        names = {**self.settings.option_files, task.path: task.name}
        if not target.pattern:
            return open_sink(target, job.negotiation, job.reader, options, names)
        encoder = image_encoder(target, job.negotiation, options, job.source.warn)
        sink_class = RepairingSink if decision.action == "repair" else BatchImagesSink
        sink = sink_class(target, encoder, job.reader, options, names, decision.is_own_output)
        return in_sheets(sink, target, options)

    def _list_frames(self, job: Job, target: Target) -> str:
        """Run the job without writing anything, and return the text of the `FrameList` of its output."""
        sink = ListingSink(job.negotiation, repeats=target.type.kind == "array")
        with self._reserve_memory(_memory_for(job)):
            job.run(sink, lambda _: self._raise_if_stopped())
        return sink.frames.text()

    def _convert(self, job: Job, sink: Sink[Any], record: BatchRecord, entry: Entry, convert_lock: ExitStack) -> None:
        """Run the job, and append the entries that describe it. `entry` is the first "started" entry."""

        frames = FrameList()

        def describe(file: str | Path) -> Entry:
            """Return `entry` with the size, the head and the time of the complete file or manifest."""
            damaged = any(source.was_damaged for source in job.reader.sources)
            status = os.stat(file) if not entry.pattern or os.path.isfile(file) else None
            head, time = (file_head(file), status.st_mtime_ns) if status else ("", 0)
            size = status.st_size if status and not entry.pattern else sink.bytes_written + sink.bytes_kept
            return entry._replace(bytes=size, head=head, time=time, damaged=damaged, frames=frames.text())

        def announce(file: Path) -> None:
            nonlocal entry
            entry = describe(file)._replace(marks=(file_mark(file),))
            record.append(entry.to_json())

        def conclude(final: Entry) -> None:
            # The lock is released first, so that a kill cannot leave a lock file beside an output that is "done".
            convert_lock.close()
            record.append(final.to_json())

        def report(progress: Progress) -> None:
            self._raise_if_stopped()
            self.progress[entry.output] = progress

        sink.announce, sink.on_stored = announce, frames.add
        with self._reserve_memory(_memory_for(job)):
            record.append(entry.to_json())
            try:
                job.run(sink, report)
            except Exception:
                # Removing many images could take long, so a batch that is stopping leaves that for later.
                if not (self.stopped and entry.pattern):
                    with suppress(Error):  # If the clean-up fails, the next run repeats it.
                        conclude(clean_up(self.settings.root, entry))
                raise
            finally:
                sink.announce = None  # This breaks a cycle, which would keep the frames until a garbage collection.
        done = entry if entry.head else describe(self.settings.root + entry.output)
        conclude(done._replace(state="done", marks=(), earlier=None))

    def _raise_if_stopped(self) -> None:
        if self.stopped:
            raise Error("The batch was stopped.")


def _memory_for(job: Job) -> int:
    """Estimate the bytes that a job's frames take, together with any contact sheet."""
    frames_held = _VIDEO_FRAMES_HELD if job.source.kind == "video" else _OTHER_FRAMES_HELD
    cells, result_bytes = job.options.cells if job.options.tile else 0, job.spec.result.layout.frame_bytes
    return frames_held * (job.spec.input_bytes + result_bytes) + cells * result_bytes
