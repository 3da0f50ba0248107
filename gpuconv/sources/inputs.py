"""Reads everything that one conversion takes in: the input, its layers, and the video of --like."""

from __future__ import annotations

from contextlib import ExitStack, closing
from dataclasses import replace
from typing import TYPE_CHECKING

from gpuconv.model.frames import FrameInfo
from gpuconv.model.text import counted
from gpuconv.model.timing import DEFAULT_FPS
from gpuconv.options.table import Options
from gpuconv.planning.spec import Spec, apply_profile
from gpuconv.sources.base import Source, Warn
from gpuconv.sources.detect import open_source
from gpuconv.sources.memory import Input

if TYPE_CHECKING:
    from gpuconv.sources.dedupe import Deduplicator
    from gpuconv.sources.layers import LayerReader


class InputReader:
    """Reads each frame of the input together with the matching frame of each layer.

    Call `first_frame_info` first. After that, call `read_into` and `next_frame_info` in turn, as for a `Source`.

    `stills` caches the layers that have one frame, by role. Readers with the same layers may share it, so that each
    such file is read only once. `output_kind` is the kind of the output's type, which decides how an array is read.
    """

    def __init__(
        self,
        input: Input | Source,
        options: Options,
        warn: Warn,
        stills: dict[str, LayerReader] | None = None,
        output_kind: str = "raw",
    ) -> None:
        stills = {} if stills is None else stills
        self._first: FrameInfo | None = None
        self._layers: dict[str, LayerReader] = {}
        self._values_checked = False
        self._deduplicator: Deduplicator | None = None
        with ExitStack() as stack:
            source = input if isinstance(input, Source) else open_source(input, options, warn, output_kind)
            self.source = stack.enter_context(closing(source))
            self.source.start()
            if options.dedupe_steps is not None:
                from gpuconv.sources.dedupe import Deduplicator

                self._deduplicator = Deduplicator(source, options.dedupe_steps, options.limit)
            for role, argument in options.pictures.items():
                from gpuconv.sources.layers import LayerReader

                if not (layer := stills.get(role)):
                    layer = stack.enter_context(closing(LayerReader(role, argument.source, options, warn)))
                self._layers[role] = stills.setdefault(role, layer) if layer.info.still else layer
            self._opened = stack.pop_all()

    @property
    def sources(self) -> list[Source]:
        """The source of the input, and of each layer that comes from a file."""
        return [self.source, *(layer.source for layer in self._layers.values() if layer.source)]

    @property
    def identities(self) -> set[tuple[int, int]]:
        """The device and the inode of every file that is read."""
        return {(status.st_dev, status.st_ino) for source in self.sources for status in source.identities}

    @property
    def last_duplicate(self) -> FrameInfo | None:
        """The latest frame that --dedupe has dropped, if it has dropped any."""
        return self._deduplicator.last_duplicate if self._deduplicator else None

    @property
    def notes(self) -> list[str]:
        """The notes on the frames that have been read so far."""
        dropped = self._deduplicator.dropped if self._deduplicator else 0
        return self.source.decoder_notes() + ([f"--dedupe dropped {counted(dropped, 'frame')}."] if dropped else [])

    def first_frame_info(self) -> FrameInfo:
        """Describe the first selected frame. Later calls return the same description."""
        if not self._first:
            self._resolve_like()
            self._first = self.next_frame_info()
        assert self._first, "A source raises an error if no frame is selected."
        return self._first

    def next_frame_info(self) -> FrameInfo | None:
        """Describe the next selected frame and its layers. Return None after the last one."""
        info = (self._deduplicator or self.source).next_frame_info()
        if info is None or not self._layers:
            return info
        for layer in self._layers.values():
            layer.advance_to(info)
        return replace(info, layers={role: layer.info for role, layer in self._layers.items()})

    def read_into(self, buffer: memoryview, spec: Spec) -> bool:
        """Fill `buffer`, which has `spec.input_bytes`, with the frame just described and its moving layers."""
        format, samples = spec.source.format, buffer[: spec.source.layout.frame_bytes]
        if not (self._deduplicator or self.source).read_as(samples, spec.source):
            return False
        if format.sample_bytes > 1 and format.model != "yuv" and not self._values_checked:
            from gpuconv.sources.value_checks import check_values

            self._values_checked = check_values(self.source, samples, spec)
        apply_profile(buffer, spec)
        for layer in spec.layers:
            if not layer.still:
                frame = self._layers[layer.role].frame.data
                buffer[layer.offset : layer.offset + len(frame)] = frame
                apply_profile(buffer[layer.offset :], layer.spec)
        return True

    def warn_of_times(self, *, written: bool) -> None:
        """Warn if the frame rate is a guess and affects the result. `written` says whether the output stores times."""
        source = self.source
        written = written and not source.options.out_fps
        matters = written or source.options.selection.by_time or any(layer.timed for layer in self._layers.values())
        if matters and source.timing.guessed and source.total != 1:
            source.warn(
                f"{source.name} has no times, so gpuconv assumes {DEFAULT_FPS} frames a second. "
                "Give --in-fps, or --like with the video that the frames came from."
            )

    def interrupt(self) -> None:
        """Make a blocked read fail. Another thread calls this."""
        for source in self.sources:
            source.interrupt()

    def close(self) -> None:
        self._opened.close()

    def _resolve_like(self) -> None:
        """Give the source the frame times and the other tracks of the --like video, if there is one."""
        source = self.source
        if source.options.like:
            from gpuconv.sources.like import LikeVideo

            source.total = source.count_frames()
            source.like = like = self._opened.enter_context(closing(LikeVideo(source.options.like, source)))
            source.timing, source.options, source.selection = like.timing, like.options, like.options.selection
            source.identities.append(like.identity)
