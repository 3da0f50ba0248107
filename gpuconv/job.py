"""What `convert` and `verify` share: one source, planned, and run through a device into a sink."""

from __future__ import annotations

import os
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, Any

from gpuconv.errors import ConversionWarning, Error
from gpuconv.options import Options
from gpuconv.planning.describe import geometry_notes
from gpuconv.planning.picture import Picture
from gpuconv.planning.spec import build_spec
from gpuconv.report import Progress
from gpuconv.sources.base import Source
from gpuconv.sources.detect import open_source
from gpuconv.values import usable_cores

if TYPE_CHECKING:
    from gpuconv.planning.plan import Plan
    from gpuconv.sinks.base import Sink

_STAGES = ("decode", "upload", "kernel", "download", "encode", "write")


class Warnings:
    """Gathers warnings from any thread, each once, for the calling thread to issue."""

    def __init__(self) -> None:
        self.messages: list[str] = []
        self._issued = 0
        self._lock = threading.Lock()

    def add(self, message: str) -> None:
        with self._lock:
            if message not in self.messages:
                self.messages.append(message)

    def issue(self) -> None:
        while self._issued < len(self.messages):
            self._issued += 1
            warnings.warn(self.messages[self._issued - 1], ConversionWarning, stacklevel=2)


class Job:
    """Making one reads the first frame's description and plans for it, so a refusal comes before any output."""

    def __init__(self, source: Source, options: Options, gathered: Warnings, *, fall_back: bool) -> None:
        # Imported only now, so that NumPy loads while the decoder starts.
        from gpuconv.backends.select import choose_backend
        from gpuconv.planning.plan import build_plan

        self.source, self.options, self.warnings = source, options, gathered
        first = source.next_header()
        assert first, "a source refuses an empty selection"
        self._first = first
        self.plan = build_plan(build_spec(first.picture, options))
        self.spec = self.plan.spec
        frames = source.estimated_frames(first.picture)
        pixels = None if frames is None else frames * (self.spec.source.size.pixels + self.spec.result.size.pixels)
        self.backend, device_notes = choose_backend(options.device, pixels, gathered.add, fall_back=fall_back)
        self.notes = geometry_notes(self.spec) + device_notes
        self.frames = 0
        self.stages: dict[str, float] = {}
        gathered.issue()

    def run(self, sink: Sink[Any], progress: Callable[[Progress], None] | None) -> None:
        from gpuconv.pipeline import Pipeline

        def on_written(frames: int) -> None:
            self.warnings.issue()
            if progress:
                source = self.source
                progress(Progress(frames, source.selection.count(source.total)))

        pipeline = Pipeline(self.source, self._plan_for, self.backend, sink, self.options.threads or usable_cores())
        with closing(sink):
            on_written(0)
            pipeline.run(self._first, on_written)
            self.source.close()
            self.warnings.issue()
            if not pipeline.frames:  # the only selected frame was cut short, and --keep-going accepted that
                raise self.source.nothing_selected(self._first.index)
            sink.finish()
        self.frames = pipeline.frames
        pipeline.seconds["decode"] += self.source.decoder_seconds()
        self.stages = {stage: pipeline.seconds[stage] for stage in _STAGES if stage in pipeline.seconds}

    def _plan_for(self, picture: Picture) -> Plan:
        from gpuconv.planning.plan import build_plan

        if picture.size != self.spec.source.size:
            self.warnings.add(f"{self.source.name} changes size along the way, from {self.spec.source.size}.")
        return build_plan(build_spec(picture, self.options, first=False))


@contextmanager
def open_job(input: str | os.PathLike[str], options: Options, *, fall_back: bool = True) -> Iterator[Job]:
    gathered = Warnings()
    try:
        with closing(open_source(input, options, gathered.add)) as source:
            source.start()
            yield Job(source, options, gathered, fall_back=fall_back)
    except MemoryError as error:
        raise Error("There is not enough memory for frames of this size. Try a smaller size or --threads 1.") from error
