"""What `convert`, `read` and `verify` share: one input, planned, and run through a device into a sink."""

from __future__ import annotations

import os
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import ContextDecorator, closing, contextmanager
from typing import TYPE_CHECKING, Any, TypeAlias

from gpuconv.errors import ConversionWarning, Error, UsageError
from gpuconv.options import Options
from gpuconv.planning.describe import notes, warnings_of
from gpuconv.planning.picture import Picture
from gpuconv.planning.spec import Spec, build_spec
from gpuconv.report import Progress
from gpuconv.sources.base import Header
from gpuconv.sources.feed import Feed
from gpuconv.values import usable_cores

if TYPE_CHECKING:
    from gpuconv.planning.passes import FramePlan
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


# Settles what the options leave to the output, once the source's first picture is known.
Suit: TypeAlias = Callable[[Options, Picture], Options]


class Job:
    """Making one reads the first frame's description and plans for it, so a refusal comes before any output."""

    def __init__(self, feed: Feed, options: Options, gathered: Warnings, suit: Suit | None, *, fall_back: bool) -> None:
        # Imported only now, so that NumPy loads while the decoder starts.
        from gpuconv.backends.select import choose_backend
        from gpuconv.planning.plan import build_plan

        self.feed, self.source, self.warnings = feed, feed.source, gathered
        first = feed.next_header()
        assert first, "a source refuses an empty selection"
        self.first = first
        self.options = suit(options, first.picture) if suit else options
        self.plan = build_plan(self._spec_for(first, first=True))
        self.spec = self.plan.spec
        frames = self.source.estimated_frames(first.picture)
        pixels = None if frames is None else frames * (self.spec.source.size.pixels + self.spec.result.size.pixels)
        self.backend, device_notes = choose_backend(options.device, pixels, gathered.add, fall_back=fall_back)
        self.notes = notes(self.spec, self.options) + device_notes
        self.frames = 0
        self.stages: dict[str, float] = {}

    def run(self, sink: Sink[Any], progress: Callable[[Progress], None] | None) -> None:
        from gpuconv.pipeline import Pipeline

        def on_written(frames: int) -> None:
            self.warnings.issue()
            if progress:
                source = self.source
                progress(Progress(frames, source.selection.count(source.total)))

        pipeline = Pipeline(self.feed, self.plan_for, self.backend, sink, self.options.threads or usable_cores())
        with closing(sink):
            on_written(0)
            pipeline.run(self.first, on_written)
            self.feed.close()
            self.warnings.issue()
            if not pipeline.frames:  # the only selected frame was cut short, and --keep-going accepted that
                raise self.source.nothing_selected(self.first.index)
            sink.finish()
        self.frames = pipeline.frames
        pipeline.seconds["decode"] += sum(source.decoder_seconds() for source in self.feed.sources)
        self.stages = {stage: pipeline.seconds[stage] for stage in _STAGES if stage in pipeline.seconds}

    def plan_for(self, header: Header) -> FramePlan:
        from gpuconv.planning.plan import build_plan

        if header.alike(self.first):
            return self.plan
        if header.picture.size != self.spec.source.size:
            self.warnings.add(f"{self.source.name} changes size along the way, from {self.spec.source.size}.")
        return build_plan(self._spec_for(header, first=False))

    def _spec_for(self, header: Header, *, first: bool) -> Spec:
        spec = build_spec(header.picture, self.options, header.layers, first=first)
        for message in warnings_of(spec):
            self.warnings.add(message)
        return spec


class enough_memory(ContextDecorator):
    """Gives a lack of memory a remedy. It is around every call on arrays, for which a generator would be slow."""

    def __enter__(self) -> None:
        pass

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if isinstance(error, MemoryError):
            raise Error(
                "There is not enough memory for frames of this size. Try a smaller size or --threads 1."
            ) from error


def check_call(progress: object = None, **paths: object) -> None:
    """The arguments that are no options."""
    if progress is not None and not callable(progress):
        raise UsageError(f"progress takes a function, such as print, not {progress!r}.")
    for name, path in paths.items():
        if not isinstance(os.fspath(path) if isinstance(path, os.PathLike) else path, str):
            raise UsageError(
                f"{name} takes a file's name, as a str or a Path, not a {type(path).__name__}. "
                "For frames in memory, use gpuconv.Converter."
            )


@contextmanager
def open_job(
    input: str | os.PathLike[str], options: Options, suit: Suit | None = None, *, fall_back: bool = True
) -> Iterator[Job]:
    check_call(input=input)
    gathered = Warnings()
    with enough_memory(), closing(Feed(input, options, gathered.add)) as feed:
        yield Job(feed, options, gathered, suit, fall_back=fall_back)
