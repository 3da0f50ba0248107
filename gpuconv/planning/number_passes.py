"""Builds the operands and the steps that convert plain numbers. A pass takes up to four channels."""

from collections.abc import Iterator

import numpy as np

from gpuconv.planning import steps
from gpuconv.planning.numbers import has_margins
from gpuconv.planning.operands import NamedBuffer
from gpuconv.planning.passes import Channel, Layout, Operand, SampleType, Step
from gpuconv.planning.spec import Spec

_CHANNELS_PER_PASS = 4


def number_operands(
    spec: Spec, source: NamedBuffer, result: NamedBuffer
) -> Iterator[tuple[Operand, Operand, tuple[Step, ...]]]:
    """Yield what each pass reads, what it writes, and its steps.

    Numbers that are only copied are cut into 16-bit pieces, each of which is a channel. The kernels' float32 holds such
    a piece exactly, so every bit of any type survives: a large uint32, an int64, or the payload of a NaN.
    """
    in_format, out_format = source.frame_format.format, result.frame_format.format
    in_type, out_type, fill = in_format.dtype, out_format.dtype, [spec.fill_value]
    if spec.copies_numbers:
        in_type = out_type = "uint8" if in_format.sample_bytes == 1 else "uint16"
        fill = np.array(fill, out_format.dtype).view(out_type).tolist()
    pieces = [(index, piece) for index in range(len(in_format.components)) for piece in range(len(fill))]
    for first in range(0, len(pieces), _CHANNELS_PER_PASS):
        group, is_whole_pixel = pieces[first : first + _CHANNELS_PER_PASS], len(pieces) <= _CHANNELS_PER_PASS
        filling = (steps.fill([fill[piece] for _, piece in group]),) if has_margins(spec.framing) else ()
        yield (
            _operand(source, in_type, group, is_whole_pixel),
            _operand(result, out_type, group, is_whole_pixel),
            filling,
        )


def _operand(buffer: NamedBuffer, dtype: str, pieces: list[tuple[int, int]], is_whole_pixel: bool) -> Operand:
    """Return the operand for some pieces of type `dtype`. Each is the index of a component, and its place in that."""
    size, components = np.dtype(dtype).itemsize, buffer.frame_format.format.components
    if is_whole_pixel and buffer.frame_format.format.tensor_layout == "hwc":
        channels = [Channel(0, components[i].offset + piece * size, components[i].step, 0) for i, piece in pieces]
    else:  # Any strides can be read as separate planes, so one kernel serves every number of channels.
        channels = [Channel(plane, 0, size, 0) for plane in range(len(pieces))]
    return Operand(
        Layout(SampleType[dtype.upper()], 0, tuple(channels)),
        tuple((buffer.name, index) for index, _ in pieces),
        " ".join(components[index].name for index, _ in pieces),
        offsets=tuple(piece * size for _, piece in pieces),
    )
