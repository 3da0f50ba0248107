"""Reads everything that one conversion takes in: the input, its layers, and the video of --like."""

from __future__ import annotations

import os
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import replace
from typing import TYPE_CHECKING

from gpuconv.model.frames import FrameInfo
from gpuconv.model.timing import DEFAULT_FPS
from gpuconv.options.table import Options
from gpuconv.planning.spec import Spec, apply_profile
from gpuconv.sources.base import Source, Warn
from gpuconv.sources.detect import open_source

if TYPE_CHECKING:
    from gpuconv.sources.layers import LayerReader


class InputReader:
    """Reads each frame of the input together with the matching frame of each layer.

    Call `first_frame_info` first. After that, call `read_into` and `next_frame_info` in turn, as for a `Source`.

    `stills` caches the layers that have one frame, by role. Readers with the same layers may share it, so that each
    such file is read only once. `before_start` is called with the input's source, before anything is decoded.
    """

    def __init__(
        self,
        input: str | os.PathLike[str],
        options: Options,
        warn: Warn,
        stills: dict[str, LayerReader] | None = None,
        before_start: Callable[[Source], None] = lambda _: None,
    ) -> None:
        stills = {} if stills is None else stills
        self._first: FrameInfo | None = None
        self._layers: dict[str, LayerReader] = {}
        self._white_checked = False
        with ExitStack() as stack:
            self.source = stack.enter_context(closing(open_source(input, options, warn)))
            before_start(self.source)
            self.source.start()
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

    def first_frame_info(self) -> FrameInfo:
        """Describe the first selected frame. Later calls return the same description."""
        if not self._first:
            self._resolve_like()
            self._first = self.next_frame_info()
        assert self._first, "A source raises an error if no frame is selected."
        return self._first

    def next_frame_info(self) -> FrameInfo | None:
        """Describe the next selected frame and its layers. Return None after the last one."""
        info = self.source.next_frame_info()
        if info is None or not self._layers:
            return info
        for layer in self._layers.values():
            layer.advance_to(info)
        return replace(info, layers={role: layer.info for role, layer in self._layers.items()})

    def read_into(self, buffer: memoryview, spec: Spec) -> bool:
        """Fill `buffer`, which has `spec.input_bytes`, with the frame just described and its moving layers."""
        if not self.source.read_into(buffer[: spec.source.layout.frame_bytes]):
            return False
        apply_profile(buffer, spec)
        for layer in spec.layers:
            if not layer.still:
                frame = self._layers[layer.role].frame.data
                buffer[layer.offset : layer.offset + len(frame)] = frame
                apply_profile(buffer[layer.offset :], layer.spec)
        if spec.source.format.is_float and not (self._white_checked or spec.spaces.source.space.is_linear):
            self._check_white(buffer, spec)
        return True

    def warn_of_times(self, *, written: bool) -> None:
        """Warn if the frame rate is a guess and affects the result. `written` says whether the output stores times."""
        source = self.source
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

    def _check_white(self, buffer: memoryview, spec: Spec) -> None:
        """Warn if the samples of the first float frame are far above white."""
        from gpuconv.sources.layers import peak_far_above_white

        self._white_checked = True
        if peak := peak_far_above_white(spec.source, buffer):
            self.source.warn(
                f"The floats of {self.source.name} reach {peak:g}, but white is {spec.source.white:g}, so they are "
                "clipped. If their range is 0 to 255, add --in-white 255."
            )
