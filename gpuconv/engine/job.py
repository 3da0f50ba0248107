"""A job: one input, planned and converted on one device. `convert`, `batch`, `read` and `verify` all use it."""

from __future__ import annotations

import time
from collections.abc import Callable, Hashable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from importlib import import_module
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from gpuconv.engine.disk_space import while_there_is_room
from gpuconv.engine.public_calls import WarningQueue, enough_memory
from gpuconv.engine.report import STAGES, Progress
from gpuconv.errors import (
    DamageError,
    DeviceError,
    FrameCountError,
    InputError,
    RecordingStoppedError,
    UnreadableError,
    UsageError,
)
from gpuconv.filetypes.negotiation import Negotiation, negotiate
from gpuconv.filetypes.target import Target
from gpuconv.model.formats import FORMATS
from gpuconv.model.frames import FrameInfo
from gpuconv.model.geometry import Resize
from gpuconv.model.text import counted
from gpuconv.options.table import Inapplicable, Options, refuse
from gpuconv.planning.applicability import inapplicable_options
from gpuconv.planning.colour_management import OutputNeeds
from gpuconv.planning.describe import notes, warnings_of
from gpuconv.planning.jpeg_planes import as_jpeg_planes
from gpuconv.planning.losses import data_notes
from gpuconv.planning.spec import Spec, build_spec
from gpuconv.sources.base import Source
from gpuconv.sources.inputs import InputReader
from gpuconv.sources.memory import Input
from gpuconv.system.host import usable_cores
from gpuconv.system.signals import HeldSignal

if TYPE_CHECKING:
    from gpuconv.backends.base import Backend
    from gpuconv.backends.costs import Workload
    from gpuconv.engine.pipeline import Pipeline
    from gpuconv.planning.passes import FramePlan
    from gpuconv.sinks.base import Sink

Cached = TypeVar("Cached")

_LOST_INPUT = (DamageError, FrameCountError, UnreadableError)  # After these, a pipe has no more frames to give.
_RECORDING_ENDS = (InputError, DeviceError, RecordingStoppedError, KeyboardInterrupt)


def _plan(spec: Spec, negotiation: Negotiation, options: Options) -> FramePlan:
    from gpuconv.planning.plan import build_plan

    return build_plan(as_jpeg_planes(spec, options) if negotiation.jpeg else spec)


class JobContext:
    """Gives a job its device and its pipeline. A batch has a subclass, which shares these among its jobs."""

    # Whether an option that does not apply to the input is dropped. Otherwise it is an error.
    drops_inapplicable = False

    def __init__(self, *, fall_back: bool = True, device: str | None = None) -> None:
        self._fall_back, self._device_name = fall_back, device

    def once(self, key: Hashable, make: Callable[[], Cached]) -> Cached:
        """Return `make()`. A subclass may return the value that it has cached under `key`."""
        return make()

    def backend(
        self, device: str | None, work: Workload, cores: int, warn: Callable[[str], None]
    ) -> tuple[Backend, list[str]]:
        from gpuconv.backends.choice import choose_backend

        return choose_backend(self._device_name or device, work, cores, warn, fall_back=self._fall_back)

    def pipeline(self, job: Job, sink: Sink[Any], threads: int) -> Pipeline:
        from gpuconv.engine.pipeline import Pipeline

        return Pipeline(job.reader, job.backend.buffer_slot, sink, threads)


class _Settled(NamedTuple):
    """What a job decides from its first frame."""

    options: Options  # the request, without the options that were dropped
    dropped: Inapplicable
    negotiation: Negotiation
    plan: FramePlan


class Job:
    """The conversion of one input. Making one plans its first frame, so every refusal comes before any output."""

    def __init__(
        self, reader: InputReader, options: Options, warnings: WarningQueue, target: Target | None, context: JobContext
    ) -> None:
        import_module("gpuconv.backends.choice")  # NumPy loads now, while the decoder starts.
        self.reader, self.source, self.warnings = reader, reader.source, warnings
        self._target, self._context, self._is_tiled = target, context, bool(options.tile)
        self.source.tracks_wanted = bool(target and target.type.container)
        started = time.thread_time()
        self.first = first = reader.first_frame_info()
        self._first_seconds = time.thread_time() - started  # A still has been decoded by now.
        # The key has all that `_settle` depends on.
        output = target and (target.type.title, target.is_numbered, target.format)
        key = (options, output, self.source.kind, first.frame_format, *first.layers.values())
        self.options, self.dropped, self.negotiation, self.plan = context.once(key, lambda: self._settle(options))
        self.spec = self.plan.spec.as_reported
        warnings.add(*warnings_of(self.spec))
        is_animated = target and target.may_be_animated and not options.tile and self.source.expected != 1
        reader.warn_of_times(written=bool(is_animated or (target and target.is_video)))
        self.backend, device_notes = self._choose_backend()
        self._notes = notes(self.spec, self.options) + device_notes
        self.data_notes = data_notes(first.frame_format, self.spec, self.options, self.negotiation.needs)
        self.frames = 0
        self.stages: dict[str, float] = {}

    @property
    def notes(self) -> list[str]:
        return self._notes + self.data_notes + self.reader.notes

    @property
    def _has_one_size(self) -> bool:
        """Whether all frames of the output must have the same size and colour. Only numbered images may differ."""
        target = self._target
        return target is not None and (target.type.kind != "image" or target.may_be_animated or self._is_tiled)

    def _settle(self, options: Options) -> _Settled:
        dropped: Inapplicable = {}
        while True:  # Dropping one option can leave another with nothing to apply to.
            negotiation = self._negotiate(options, self.first)
            spec = build_spec(self.first.frame_format, options, self.first.layers, negotiation.needs)
            may_be_padded = self._has_one_size and self.source.kind == "sequence"
            inapplicable = inapplicable_options(spec, options, may_be_padded=may_be_padded)
            if not (inapplicable := negotiation.inapplicable | inapplicable):
                return _Settled(options, dropped, negotiation, _plan(spec, negotiation, options))
            if not self._context.drops_inapplicable:
                refuse(inapplicable)
            options, dropped = options.without(*inapplicable), dropped | inapplicable

    def _negotiate(self, options: Options, info: FrameInfo) -> Negotiation:
        if not self._target:
            return Negotiation()
        negotiation = negotiate(self._target, options, info.frame_format)
        if self._target.may_be_animated and self.source.kind == "sequence" and not options.fill:
            # A later file may be transparent, even if the first has no alpha.
            return replace(negotiation, needs=negotiation.needs._replace(format=FORMATS["rgba"]))
        return negotiation

    def _choose_backend(self) -> tuple[Backend, list[str]]:
        from gpuconv.backends.costs import Workload

        frames = self.source.estimated_frames(self.first.frame_format)
        cores = min(self.options.threads or usable_cores(), usable_cores())
        work = Workload(self.spec, frames, self.negotiation.fast_png)
        return self._context.backend(self.options.device, work, cores, self.warnings.add)

    def planned_frames(self) -> Iterator[tuple[FrameInfo, FramePlan]]:
        """Yield each selected frame with its plan. Call `reader.read_into` for each before asking for the next.

        The plan is the same object for as long as the frames have the same format.
        """
        info: FrameInfo | None = self.first
        planned, plan = self.first, self.plan
        while info:
            if not info.shares_plan_with(planned):
                planned, spec = info, self._spec_for(info)
                if spec != plan.spec.as_reported:  # They are equal if, for example, only a palette has changed.
                    plan = self.plan if spec is self.spec else _plan(spec, self.negotiation, self.options)
            yield info, plan
            info = self.reader.next_frame_info()

    def run(self, sink: Sink[Any], progress: Callable[[Progress], None] | None) -> None:
        """Convert all the selected frames into `sink`, and close it."""

        def on_written(frames: int) -> None:
            self.warnings.issue()
            if progress:
                progress(Progress(frames, self.source.expected))

        pipeline = self._context.pipeline(self, sink, self.options.threads or usable_cores())
        with closing(sink):
            on_written(0)
            if self.source.live and self._target and not sink.all_or_nothing:
                self._record(pipeline, sink, on_written)
            else:
                pipeline.run(self.planned_frames(), on_written)
                self.reader.close()
                self.warnings.issue()
                self._finish(pipeline, sink)
        pipeline.seconds["decode"] += self._first_seconds + sum(
            source.decoder_seconds() for source in self.reader.sources
        )
        pipeline.seconds["encode"] += sink.encoder_seconds
        self.stages = {stage: pipeline.seconds[stage] for stage in STAGES if stage in pipeline.seconds}

    def _record(self, pipeline: Pipeline, sink: Sink[Any], on_written: Callable[[int], None]) -> None:
        """Run from a pipe. It cannot be read again, so after a failure the output still gets the frames so far."""
        assert self._target
        frames = while_there_is_room(self.planned_frames(), self._target, sink, lambda: pipeline.frames)
        try:
            with HeldSignal(self.reader.interrupt) as held:
                failure: BaseException | None = None
                try:
                    pipeline.run(frames, on_written)
                except _RECORDING_ENDS as error:
                    ends_the_input = held.number or not isinstance(error, InputError) or isinstance(error, _LOST_INPUT)
                    if held.repeated or not (ends_the_input and pipeline.frames):
                        raise
                    failure = error
                self.reader.close()
                self._finish(pipeline, sink)
                if failure:
                    raise failure
        except _RECORDING_ENDS as error:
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
        if not pipeline.frames:  # The only selected frame was truncated, and --keep-going accepted that.
            raise self.source.nothing_selected(self.first.index)
        started = time.thread_time()
        sink.finish()  # A single image is written only now.
        pipeline.seconds["write"] += time.thread_time() - started
        self.frames = pipeline.frames + sink.repeated - sink.dropped
        self._notes += sink.notes

    def _spec_for(self, info: FrameInfo) -> Spec:
        """Return the Spec for a later frame, whose format differs from that of the frame before it."""
        if info.shares_plan_with(self.first):
            return self.spec
        if self._has_one_size:
            return self._spec_like_first(info)
        if info.frame_format.size != self.spec.source.size and self.source.kind == "video":
            self.warnings.add(
                f"{self.source.name} changes size along the way. It starts as {self.spec.source.visible}."
            )
        needs = self._negotiate(self.options, info).needs
        spec = self._later_spec(info, self.options, needs)
        self.data_notes = self.data_notes or data_notes(info.frame_format, spec, self.options, needs)
        return spec

    def _spec_like_first(self, info: FrameInfo) -> Spec:
        """Return a Spec that gives this frame the size and the colour of the first result."""
        options, size, colour = self.options, self.spec.result.size, self.spec.result_colour
        needs = self.negotiation.needs._replace(colour=colour.values, space=self.spec.spaces.result)
        spec = self._later_spec(info, options, needs)
        if spec.result.format != self.spec.result.format:
            raise InputError(
                f"{self.source.name} changes from {self.spec.result.format.title} to {spec.result.format.title} at "
                f"frame {info.index}, but this output can have only one format. Name one with --format, or convert "
                f"the two parts separately, with --frames :{info.index} and --frames {info.index}:."
            )
        if spec.result.size == size:
            return spec
        self.warnings.add(
            f"{self.source.name} changes size along the way, but this output can have only one size. Later frames are "
            f"fitted inside the first {size}. To keep each size, write numbered images."
        )
        if options.warp:
            return self._later_spec(info, replace(options, warp_size=size), needs)
        return self._later_spec(info, replace(options, resize=Resize(*size), fit="contain", shorter_side=None), needs)

    def _later_spec(self, info: FrameInfo, options: Options, needs: OutputNeeds) -> Spec:
        try:
            spec = build_spec(info.frame_format, options, info.layers, needs)
        except UsageError as error:
            raise InputError(
                f"{self.source.name} changes at frame {info.index}, and the options no longer fit it. {error}\n"
                f"Or convert its two parts separately, with --frames :{info.index} and --frames {info.index}:."
            ) from error
        self.warnings.add(*warnings_of(spec))
        return spec


@contextmanager
def open_job(
    input: Input | Source,
    options: Options,
    target: Target | None = None,
    *,
    fall_back: bool = True,
    device: str | None = None,
    warnings: WarningQueue | None = None,
) -> Iterator[Job]:
    """Open an input and plan its conversion.

    If `device` is given, it does the converting, and the device in `options` only chooses the GPU for NVDEC.
    """
    warnings = warnings or WarningQueue()
    kind = target.type.kind if target else "array"
    with enough_memory(), closing(InputReader(input, options, warnings.add, output_kind=kind)) as reader:
        yield Job(reader, options, warnings, target, JobContext(fall_back=fall_back, device=device))
