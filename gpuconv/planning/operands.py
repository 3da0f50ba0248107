"""Builds the operands of a pass from the components of named buffers."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from gpuconv.model.frames import FrameFormat
from gpuconv.planning.passes import Channel, Layout, Operand, SampleType


class NamedBuffer(NamedTuple):
    """A buffer that a plan refers to by name, and the format of the frame in it."""

    name: str
    frame_format: FrameFormat

    def operand(self, indices: Iterable[int], *, whole_words: bool = False) -> Operand:
        """Return the operand for the components with these indices. `make_operand` explains `whole_words`."""
        return make_operand([(self, index) for index in indices], whole_words)

    def channels(self, colours: int, alpha: bool) -> Operand:
        """Return the operand with the channels that steps expect: 1 or 3 colours, or four channels if there is alpha.

        If the buffer is grey, or only one colour is wanted, its first component is read for every colour channel.
        """
        colour_indices = [0, 0, 0] if colours == 1 or self.frame_format.format.model == "gray" else [0, 1, 2]
        return self.operand([*colour_indices, 3] if alpha else colour_indices[:colours])


def make_operand(parts: Sequence[tuple[NamedBuffer, int]], whole_words: bool = False) -> Operand:
    """Return the operand for a list of buffers, each with the index of one of its components.

    Planes and grids are numbered in the order in which they appear, so that formats such as I420 and YV12 share one
    kernel. With `whole_words`, samples are not shifted, so that their unused bits are copied too.
    """
    planes: dict[tuple[str, int], int] = {}
    components, channels = [], []
    for (name, frame_format), index in parts:
        component = (*frame_format.format.components, *frame_format.format.padding)[index]
        components.append(component)
        plane = planes.setdefault((name, component.plane), len(planes))
        grid = int(component.subsampled != components[0].subsampled)
        channels.append(Channel(plane, component.offset, component.step, grid))
    format = parts[0][0].frame_format.format
    layout = Layout(SampleType[format.dtype.upper()], 0 if whole_words else format.shift, tuple(channels))
    names = " ".join(component.name for component in components)
    return Operand(layout, tuple((buffer.name, index) for buffer, index in parts), names)
