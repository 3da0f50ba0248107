"""The other pictures of a conversion: a second picture, a mask, weights and an overlay."""

from collections.abc import Callable
from contextlib import closing
from fractions import Fraction
from typing import Any

import numpy as np

from gpuconv.backends.cuda.interop import card_of
from gpuconv.backends.views import host_array
from gpuconv.errors import InputError, UsageError
from gpuconv.model.frames import FrameFormat, FrameInfo, LayerInfo, Still
from gpuconv.options.table import Options
from gpuconv.sources.base import Source
from gpuconv.sources.detect import open_source
from gpuconv.sources.tensors import describe_array, pack_array

# Containers round times, Matroska to the millisecond. A frame that is due so soon counts as showing.
TIME_TOLERANCE = Fraction(1, 1000)
# Floats may overshoot white a little. So many times white is another scale.
OTHER_SCALE = 4


class LayerReader:
    """One layer, and the frame of it that is showing."""

    def __init__(self, role: str, given: Any, options: Options, warn: Callable[[str], None]) -> None:
        self.source: Source | None = None
        self._next: FrameInfo | None = None
        if isinstance(given, str):
            self.name = given
            self.source = _open(given, options, warn)
            try:
                self.source.start()
                self._start(self.source)
            except BaseException:
                self.source.close()
                raise
        else:
            self.name = f"the {role.partition('_')[0]} array"
            self._take(given)
        self._still = None if self._next else Still(self.frame)
        if not role.startswith("weights") and (peak := peak_past_white(self._shown.frame_format, self.frame.data)):
            warn(f"The floats of {self.name} reach {peak:g}, and white is 1. Divide them by their full scale.")

    @property
    def layer(self) -> LayerInfo:
        return LayerInfo(self.name, self._shown.frame_format, self._still)

    @property
    def timed(self) -> bool:
        return bool(self.source and self.source.timed and not self._still)

    def advance(self, to: FrameInfo) -> None:
        """Show what belongs with the input's frame: by time, or by number where the layer has no times."""
        while self.source and self._next:
            if self.source.timed:
                due = self._next.time - min(TIME_TOLERANCE, (self._next.time - self._shown.time) / 4) <= to.time
            else:
                due = self._next.index <= to.index
            if not due:
                return
            self._show(self.source, self._next)

    def close(self) -> None:
        if self.source:
            self.source.close()

    def _start(self, source: Source) -> None:
        first = source.next_frame_info()
        if not (first and self._show(source, first)):
            raise source.nothing_selected(0)

    def _show(self, source: Source, info: FrameInfo) -> bool:
        frame = np.empty(info.frame_format.layout.frame_bytes, np.uint8)
        self._next = None
        if not source.read_into(frame.data):
            return False
        self._shown, self.frame, self._next = info, frame, source.next_frame_info()
        return True

    def _take(self, given: Any) -> None:
        if card_of(given, self.name) is not None:
            raise UsageError(f"{self.name.capitalize()} is on a device. Give a NumPy array: it is uploaded only once.")
        array = host_array(given, self.name)
        frame_format, _ = describe_array(self.name, (1, *np.atleast_3d(array).shape), array.dtype)
        self._shown, self.frame = (
            FrameInfo(0, Fraction(0), frame_format),
            np.empty(frame_format.layout.frame_bytes, np.uint8),
        )
        pack_array(array, frame_format, self.frame.data)


def _open(name: str, options: Options, warn: Callable[[str], None]) -> Source:
    shared = Options(as_stored=options.as_stored, keep_going=options.keep_going, threads=options.threads)
    try:
        return open_source(name, shared, warn)
    except UsageError as error:
        raise InputError(
            f"{error}\nThose flags describe only the input, though. Name raw frames as in logo_640x480.rgba, "
            "and save an array as (frames, height, width, channels)."
        ) from None


def still_layers(options: Options, warn: Callable[[str], None]) -> dict[str, LayerInfo]:
    """For frames that come with no times."""
    layers = {}
    for role, given in options.pictures.items():
        with closing(LayerReader(role, given.source, options, warn)) as track:
            layers[role] = track.layer
        if not track.layer.still:
            raise UsageError(
                f"{track.name} has more than one frame, and a converter's frames have no times to match them by. "
                "Give a still, or use gpuconv.read."
            )
    return layers


def peak_past_white(frame_format: FrameFormat, frame: memoryview) -> float | None:
    """The largest sample of a float picture, if it suggests that white has another value."""
    if not frame_format.format.is_float:
        return None
    planes = (
        np.ndarray((plane.rows, plane.row_bytes // 4), np.float32, frame, plane.offset, (plane.stride, 4))
        for plane in frame_format.layout.planes
    )
    peak = max(float(plane.max(initial=0, where=np.isfinite(plane))) for plane in planes)
    return peak if peak > OTHER_SCALE * frame_format.white else None
