"""Reads the layers of a conversion: the pictures of --blend, --mask, --weights and --overlay."""

from contextlib import closing
from fractions import Fraction
from typing import Any

import numpy as np

from gpuconv.backends.cuda.interop import card_of
from gpuconv.backends.views import host_array
from gpuconv.errors import InputError, UsageError
from gpuconv.model.formats import SOURCE
from gpuconv.model.frames import FrameInfo, LayerInfo, Still
from gpuconv.options.table import Options
from gpuconv.sources.arrays import describe_array, pack_array
from gpuconv.sources.base import Source, Warn
from gpuconv.sources.detect import open_source
from gpuconv.sources.value_checks import peak_far_above_white

# Containers round their timestamps, Matroska to the millisecond. So a frame may be shown this many seconds early.
_TIME_TOLERANCE = Fraction(1, 1000)


class LayerReader:
    """Reads one layer, and holds its current frame in `frame`. `file_or_array` is a file name or an array."""

    def __init__(self, role: str, file_or_array: Any, options: Options, warn: Warn) -> None:
        self.source: Source | None = None
        self._next: FrameInfo | None = None  # the frame after the current one
        if isinstance(file_or_array, str):
            self.name = file_or_array
            self.source = source = _open_layer(self.name, options, warn)
            try:
                source.start()
                if not ((first := source.next_frame_info()) and self._read_frame(source, first)):
                    raise source.nothing_selected(0)
            except BaseException:
                source.close()
                raise
        else:
            self.name = f"the {role.partition('_')[0]} array"
            self._copy_array(file_or_array)
        self._still = None if self._next else Still(self.frame)
        frame_format = self._current.frame_format
        stays_floats = options.result_dtype or options.format == SOURCE
        is_clipped = role == "mask" or not (stays_floats or role.startswith("weights"))
        if is_clipped and (peak := peak_far_above_white(frame_format, self.frame.data)):
            warn(f"The floats of {self.name} reach {peak:g}, but white is 1. Divide them by their value for white.")

    @property
    def info(self) -> LayerInfo:
        """The description of the current frame."""
        return LayerInfo(self.name, self._current.frame_format, self._still)

    @property
    def timed(self) -> bool:
        """Whether its frames are matched to those of the input by their timestamps."""
        return bool(self.source and self.source.timed and not self._still)

    def advance_to(self, input_frame: FrameInfo) -> None:
        """Go to the frame that belongs with the input's: by time, or by index if the layer has no timestamps."""
        while self.source and self._next:
            if self.source.timed:
                tolerance = min(_TIME_TOLERANCE, (self._next.time - self._current.time) / 4)
                is_due = self._next.time - tolerance <= input_frame.time
            else:
                is_due = self._next.index <= input_frame.index
            if not is_due:
                return
            self._read_frame(self.source, self._next)

    def close(self) -> None:
        if self.source:
            self.source.close()

    def _read_frame(self, source: Source, info: FrameInfo) -> bool:
        """Make the frame just described the current one. If it is truncated, return False and keep the old one."""
        frame = np.empty(info.frame_format.layout.frame_bytes, np.uint8)
        self._next = None
        if not source.read_into(frame.data):
            return False
        self._current, self.frame, self._next = info, frame, source.next_frame_info()
        return True

    def _copy_array(self, value: Any) -> None:
        if card_of(value, self.name) is not None:
            raise UsageError(f"{self.name.capitalize()} is on a device. Give a NumPy array: it is uploaded only once.")
        array = host_array(value, self.name)
        frame_format, _ = describe_array(self.name, (1, *np.atleast_3d(array).shape), array.dtype)
        self._current = FrameInfo(0, Fraction(0), frame_format)
        self.frame = np.empty(frame_format.layout.frame_bytes, np.uint8)
        pack_array(array, frame_format.format, self.frame.data)


def _open_layer(name: str, options: Options, warn: Warn) -> Source:
    layer_options = Options(as_stored=options.as_stored, keep_going=options.keep_going, threads=options.threads)
    try:
        return open_source(name, layer_options, warn)
    except UsageError as error:
        raise InputError(
            f"{error}\nHowever, those flags describe only the main input. Put the format and the size of raw frames "
            "in the file name, as in logo_640x480.rgba. Save an array as (frames, height, width, channels)."
        ) from None


def still_layers(options: Options, warn: Warn) -> dict[str, LayerInfo]:
    """Read the layers for frames that have no times, such as a `Converter`'s. Each layer must have only one frame."""
    layers = {}
    for role, argument in options.pictures.items():
        with closing(LayerReader(role, argument.source, options, warn)) as layer:
            layers[role] = layer.info
        if not layer.info.still:
            raise UsageError(
                f"{layer.name} has more than one frame, but a Converter's frames have no times to match them by. "
                "Give a still image, or use gpuconv.read."
            )
    return layers
