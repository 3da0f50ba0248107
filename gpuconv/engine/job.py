"""What `convert`, `batch`, `read` and `verify` share: one input, planned, and run through a device into a sink."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Hashable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from importlib import import_module
from typing import TYPE_CHECKING, Any, TypeVar

from gpuconv.engine.public_calls import WarningQueue, check_arguments, enough_memory
from gpuconv.engine.report import Progress
from gpuconv.errors import DamageError, DeviceError, FrameCountError, InputError, UnreadableError, UsageError
from gpuconv.filetypes.suiting import suit_options
from gpuconv.filetypes.target import Target
from gpuconv.model.frames import FrameInfo
from gpuconv.model.geometry import Resize
from gpuconv.model.text import counted
from gpuconv.options.table import Options
from gpuconv.planning.describe import notes, warnings_of
from gpuconv.planning.spec import Spec, build_spec
from gpuconv.sources.inputs import InputReader
from gpuconv.system.host import usable_cores
from gpuconv.system.signals import HeldSignal

if TYPE_CHECKING:
    from gpuconv.backends.base import Backend
    from gpuconv.backends.costs import Workload
    from gpuconv.engine.pipeline import Pipeline
    from gpuconv.planning.passes import FramePlan
    from gpuconv.sinks.base import Sink

Cached = TypeVar("Cached")

STAGES = ("decode", "upload", "kernel", "download", "encode", "write")
_LOST_INPUT = (DamageError, FrameCountError, UnreadableError)


def _plan(spec: Spec) -> FramePlan:
    from gpuconv.planning.plan import build_plan

    return build_plan(spec)


class JobContext:
    """Where a job gets its plans, its device and its pipeline."""

    def __init__(self, *, fall_back: bool = True) -> None:
        self._fall_back = fall_back

    def once(self, key: Hashable, make: Callable[[], Cached]) -> Cached:
        """Where there are many jobs, what was made under that key before."""
        return make()

    def backend(
        self, device: str | None, work: Workload, cores: int, warn: Callable[[str], None]
    ) -> tuple[Backend, list[str]]:
        from gpuconv.backends.choice import choose_backend

        return choose_backend(device, work, cores, warn, fall_back=self._fall_back)

    def pipeline(self, job: Job, sink: Sink[Any], threads: int) -> Pipeline:
        from gpuconv.engine.pipeline import Pipeline

        return Pipeline(job.reader, job.plan_for, job.backend.buffer_slot, sink, threads)


class Job:
    """Making one reads the first frame's description and plans for it, so a refusal comes before any output."""

    def __init__(
        self, reader: InputReader, options: Options, gathered: WarningQueue, target: Target | None, means: JobContext
    ) -> None:
        import_module("gpuconv.backends.choice")  # so that NumPy loads while the decoder starts
        self.reader, self.source, self.warnings, self._means = reader, reader.source, gathered, means
        started = time.thread_time()
        first = reader.first_frame_info()
        self._first_seconds = time.thread_time() - started  # a still is decoded to be described
        self.first, self._target, self._given = first, target, options
        self.options, self.plan = means.once(self._circumstances(), self._settle)
        gathered.add(*warnings_of(self.plan.spec))
        reader.warn_of_times(written=bool(target and target.container))
        self.spec = self.plan.spec
        self.backend, device_notes = self._choose_backend()
        self._notes = notes(self.spec, self.options) + device_notes
        self.frames = 0
        self.stages: dict[str, float] = {}

    @property
    def notes(self) -> list[str]:
        return self._notes + self.source.decoder_notes()

    def _choose_backend(self) -> tuple[Backend, list[str]]:
        from gpuconv.backends.costs import Workload

        png = self._target is not None and self._target.file_type == "PNG" and self.options.png != "small"
        work = Workload(self.spec, self.source.estimated_frames(self.first.frame_format), png)
        cores = min(self.options.threads or usable_cores(), usable_cores())
        return self._means.backend(self._given.device, work, cores, self.warnings.add)

    def _circumstances(self) -> Hashable:
        """All that `_settle` depends on."""
        target = self._target and (self._target.kind, self._target.file_type, self._target.format)
        return self._given, target, self.source.kind, self.first.frame_format, *self.first.layers.values()

    def _settle(self) -> tuple[Options, FramePlan]:
        options = self._suited(self.first)
        return options, _plan(self._spec_for(self.first, options, first=True))

    def run(self, sink: Sink[Any], progress: Callable[[Progress], None] | None) -> None:
        def on_written(frames: int) -> None:
            self.warnings.issue()
            if progress:
                progress(Progress(frames, self.source.expected))

        pipeline = self._means.pipeline(self, sink, self.options.threads or usable_cores())
        with closing(sink):
            on_written(0)
            if self.source.live and self._target:
                self._record(pipeline, sink, on_written)
            else:
                pipeline.run(self.first, on_written)
                self.reader.close()
                self.warnings.issue()
                self._finish(pipeline, sink)
        pipeline.seconds["decode"] += self._first_seconds + sum(
            source.decoder_seconds() for source in self.reader.sources
        )
        pipeline.seconds["encode"] += sink.encoder_seconds
        self.stages = {stage: pipeline.seconds[stage] for stage in STAGES if stage in pipeline.seconds}

    def _record(self, pipeline: Pipeline, sink: Sink[Any], on_written: Callable[[int], None]) -> None:
        """Run from a pipe. That cannot be read again, so however it ends, the output gets the whole frames so far."""
        try:
            with HeldSignal(self.reader.interrupt) as held:
                failure: BaseException | None = None
                try:
                    pipeline.run(self.first, on_written)
                except (InputError, DeviceError, KeyboardInterrupt) as error:
                    ends_the_input = held.number or not isinstance(error, InputError) or isinstance(error, _LOST_INPUT)
                    if held.repeated or not (ends_the_input and pipeline.frames):
                        raise
                    failure = error
                self.reader.close()
                self._finish(pipeline, sink)
                if failure:
                    raise failure
        except (InputError, DeviceError, KeyboardInterrupt) as error:
            if not self.frames:
                raise
            kept = f"The output was finished with the {counted(self.frames, 'whole frame')} so far."
            if isinstance(error, KeyboardInterrupt):
                error.add_note(kept)
                raise
            if isinstance(error, DamageError):
                raise InputError(f"{error.finding}\n{kept}") from error
            raise type(error)(f"{error}\n{kept}") from error

    def _finish(self, pipeline: Pipeline, sink: Sink[Any]) -> None:
        if not pipeline.frames:  # the only selected frame was cut short, and --keep-going accepted that
            raise self.source.nothing_selected(self.first.index)
        started = time.thread_time()
        sink.finish()  # a single image is written only now
        pipeline.seconds["write"] += time.thread_time() - started
        self.frames = pipeline.frames + sink.repeated

    def plan_for(self, info: FrameInfo) -> FramePlan:
        if info.shares_plan_with(self.first):
            return self.plan
        target, first, name = self._target, self.spec, self.source.name
        if target and target.has_one_shape:
            return _plan(self._fitted(info))
        if info.frame_format.size != first.source.size and self.source.kind == "video":
            self.warnings.add(f"{name} changes size along the way, from {first.source.visible}.")
        return _plan(self._spec_for(info, self._suited(info), first=False))

    def _fitted(self, info: FrameInfo) -> Spec:
        """With the first result's size and colour."""
        size, (matrix, range_, siting, _) = self.spec.result.size, self.spec.result_colour.values
        tonemap = "off" if self.spec.result_colour.is_hdr else "on"
        options = replace(self.options, out_matrix=matrix, out_range=range_, out_siting=siting, tonemap=tonemap)
        spec = self._spec_for(info, options, first=False)
        if spec.result_colour.is_hdr != self.spec.result_colour.is_hdr:
            self.warnings.add(f"{self.source.name} has SDR frames among its HDR ones. Add --tonemap on to match them.")
        if spec.result.size == size:
            return spec
        self.warnings.add(
            f"{self.source.name} changes size along the way, and this output has one, so the rest is fitted inside "
            f"the first {size}. Image files follow each size."
        )
        fitting = (
            replace(options, warp_size=size) if options.warp else replace(options, resize=Resize(*size), fit="contain")
        )
        return self._spec_for(info, fitting, first=False)

    def _suited(self, info: FrameInfo) -> Options:
        return suit_options(self._target, self._given, info.frame_format) if self._target else self._given

    def _spec_for(self, info: FrameInfo, options: Options, *, first: bool) -> Spec:
        even = self._target is not None and self._target.kind == "video"
        may_pad = self._target is not None and self._target.has_one_shape and self.source.kind == "sequence"
        try:
            spec = build_spec(info.frame_format, options, info.layers, first=first, even=even, may_pad=may_pad)
        except UsageError as error:
            if first:
                raise
            raise InputError(
                f"{self.source.name} changes at frame {info.index}, and the options no longer fit it. {error}\n"
                f"Or convert its parts on their own: --frames :{info.index}, and --frames {info.index}:."
            ) from error
        self.warnings.add(*warnings_of(spec))
        return spec


@contextmanager
def open_job(
    input: str | os.PathLike[str],
    options: Options,
    target: Target | None = None,
    *,
    fall_back: bool = True,
    device: str | None = None,
) -> Iterator[Job]:
    """`device` converts in place of the one that the options name, which then only chooses the GPU for NVDEC."""
    check_arguments(input=input)
    gathered = WarningQueue()
    with enough_memory(), closing(InputReader(input, options, gathered.add)) as reader:
        yield Job(
            reader, replace(options, device=device or options.device), gathered, target, JobContext(fall_back=fall_back)
        )
