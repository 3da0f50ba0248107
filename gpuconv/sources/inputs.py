"""The input and its layers, read in step."""

from __future__ import annotations

import os
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import replace
from typing import TYPE_CHECKING

from gpuconv.model.frames import FrameInfo
from gpuconv.model.timing import DEFAULT_FPS
from gpuconv.options.table import Options
from gpuconv.planning.spec import Spec
from gpuconv.sources.base import Source
from gpuconv.sources.detect import open_source

if TYPE_CHECKING:
    from gpuconv.sources.layers import LayerReader


class InputReader:
    """As a source: `next_frame_info`, then `read_into`, in turn."""

    def __init__(
        self,
        input: str | os.PathLike[str],
        options: Options,
        warn: Callable[[str], None],
        stills: dict[str, LayerReader] | None = None,
    ) -> None:
        """Feeds with the same layers may share `stills`, so that each is read once."""
        stills = {} if stills is None else stills
        self._first: FrameInfo | None = None
        self._tracks: dict[str, LayerReader] = {}
        self._scale_checked = False
        with ExitStack() as stack:
            self.source = stack.enter_context(closing(open_source(input, options, warn)))
            stack.callback(self.source.close_like)
            self.source.start()
            for role, given in options.pictures.items():
                from gpuconv.sources import layers

                track = stills.get(role) or stack.enter_context(
                    closing(layers.LayerReader(role, given.source, options, warn))
                )
                self._tracks[role] = stills.setdefault(role, track) if track.layer.still else track
            self._opened = stack.pop_all()

    @property
    def sources(self) -> list[Source]:
        return [self.source, *(track.source for track in self._tracks.values() if track.source)]

    @property
    def began(self) -> bool:
        return self._first is not None

    def first_frame_info(self) -> FrameInfo:
        """The same each time."""
        self._first = self._first or self.next_frame_info()
        assert self._first, "a source refuses an empty selection"
        return self._first

    @property
    def identities(self) -> set[tuple[int, int]]:
        """The device and the inode of every file that is read."""
        return {(found.st_dev, found.st_ino) for source in self.sources for found in source.identities}

    def warn_of_times(self, *, written: bool) -> None:
        """Where it matters that the rate is a guess. `written` says whether the output holds times."""
        source = self.source
        matters = written or source.options.selection.by_time or any(track.timed for track in self._tracks.values())
        if matters and source.timing.guessed and source.total != 1:
            source.warn(
                f"{source.name} has no times, so it is taken at {DEFAULT_FPS} frames a second. "
                "Give --in-fps, or --like with the video that it came from."
            )

    def next_frame_info(self) -> FrameInfo | None:
        info = self.source.next_frame_info()
        if info is None or not self._tracks:
            return info
        for track in self._tracks.values():
            track.advance(info)
        return replace(info, layers={role: track.layer for role, track in self._tracks.items()})

    def read_into(self, buffer: memoryview, spec: Spec) -> bool:
        """Fill the `spec.input_bytes` of the frame just described."""
        if not self.source.read_into(buffer[: spec.source.layout.frame_bytes]):
            return False
        for layer in spec.layers:
            if not layer.still:
                frame = self._tracks[layer.role].frame.data
                buffer[layer.offset : layer.offset + len(frame)] = frame
        if spec.source.format.is_float and not self._scale_checked:
            self._check_scale(buffer, spec)
        return True

    def interrupt(self) -> None:
        for source in self.sources:
            source.interrupt()

    def close(self) -> None:
        self._opened.close()

    def _check_scale(self, buffer: memoryview, spec: Spec) -> None:
        from gpuconv.sources.layers import peak_past_white

        self._scale_checked = True
        if peak := peak_past_white(spec.source, buffer):
            self.source.warn(
                f"The floats of {self.source.name} reach {peak:g}, and white is {spec.source.white:g}, so they are "
                "clipped. If they run to 255, add --in-white 255."
            )
