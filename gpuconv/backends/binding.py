"""Binds the named buffers of a plan to arrays, and works out the offsets and strides that each pass uses."""

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gpuconv.backends import abi
from gpuconv.model.frames import FrameFormat
from gpuconv.model.geometry import Orientation, Size
from gpuconv.planning.passes import Pass, Plan, Role
from gpuconv.planning.spec import Layer, Spec, aligned

# The numbers of the arrays that a program runs on. The program owns the first two. More inputs may follow INPUT.
WORKSPACE, FIXED, RESULT, INPUT = range(4)


class Place(NamedTuple):
    """Where the samples of one component lie. The offset and the three strides are in bytes."""

    array: int  # the number of the array that holds them
    offset: int  # from that array's address to the first sample
    column: int
    row: int
    frame: int = 0


# The name of each buffer, with the places of its components. It is hashable, so that it can be the key of a cache.
Buffers: TypeAlias = tuple[tuple[str, tuple[Place, ...]], ...]
# The places of one pass. The axes are the role, the channel, and the fields of a Place.
Places: TypeAlias = NDArray[np.int64]


def places_of(frame_format: FrameFormat, array: int, offset: int = 0, frame: int = 0) -> tuple[Place, ...]:
    """Return the places of raw frames that start at `offset` in an array, and are `frame` bytes apart."""
    planes, format = frame_format.layout.planes, frame_format.format
    return tuple(
        Place(array, offset + planes[part.plane].offset + part.offset, part.step, planes[part.plane].stride, frame)
        for part in (*format.components, *format.padding)
    )


def group_buffers(spec: Spec) -> Buffers:
    """Return the buffers of a group of frames, laid out as in a buffer slot.

    Each row of the input holds a source frame, followed by the frames of any layers that are not stills.
    """
    inputs = [("source", spec.source, 0)]
    inputs += ((layer.role, layer.spec.source, layer.offset) for layer in spec.layers if not layer.still)
    return (
        ("result", places_of(spec.result, RESULT, 0, spec.result.layout.frame_bytes)),
        *((name, places_of(frame_format, INPUT, offset, spec.input_bytes)) for name, frame_format, offset in inputs),
    )


class Storage:
    """The memory that a plan needs besides the caller's arrays.

    The workspace holds the temporary pictures, and needs `frame_bytes` for each frame. The array `fixed` holds what
    is the same for every frame, which is the blend colour and the stills.
    """

    def __init__(self, plan: Plan, convert_still: Callable[[Layer], NDArray[np.uint8]]) -> None:
        self._passes = plan.passes
        self._places: dict[str, tuple[Place, ...]] = {}
        self.frame_bytes = sum(aligned(frame_format.layout.frame_bytes) for frame_format in plan.temporaries.values())
        offset = 0
        for name, frame_format in plan.temporaries.items():
            self._places[name] = places_of(frame_format, WORKSPACE, offset, self.frame_bytes)
            offset += aligned(frame_format.layout.frame_bytes)

        pieces = [np.array(plan.colour, np.float32).view(np.uint8)]
        self._places["colour"] = tuple(Place(FIXED, 4 * channel, 0, 0) for channel in range(len(plan.colour)))
        for name, (layer, converted) in plan.stills.items():
            assert layer.still
            end = sum(map(len, pieces))
            self._places[name] = places_of(layer.spec.result if converted else layer.spec.source, FIXED, aligned(end))
            pieces += np.zeros(aligned(end) - end, np.uint8), convert_still(layer) if converted else layer.still.frame
        self.fixed = np.concatenate(pieces)

    def frames_within(self, workspace_bytes: int, frames: int) -> int:
        """Return how many of the frames can go through all the passes together, in a workspace of this size."""
        return max(1, min(frames, workspace_bytes // self.frame_bytes)) if self.frame_bytes else frames

    def locate(self, buffers: Buffers) -> list[Places]:
        """Return the places of each pass."""
        by_name = self._places | dict(buffers)
        return [_pass_places(pass_, by_name) for pass_ in self._passes]


def from_frame(places: Places, first: int) -> Places:
    """Return the places of a group that starts at frame `first`. Every group uses the workspace from its start."""
    moved = places.copy()
    array, offset, _, _, frame_stride = moved.transpose(2, 0, 1)
    offset += np.where(array == WORKSPACE, 0, first * frame_stride)
    return moved


def split_range(total: int, length: int) -> Iterator[tuple[int, int]]:
    """Split `range(total)` into pieces of at most `length`, and yield the start and the length of each."""
    return ((first, min(length, total - first)) for first in range(0, total, length))


def _pass_places(pass_: Pass, by_name: Mapping[str, tuple[Place, ...]]) -> Places:
    places = np.zeros((abi.ROLES, abi.MAX_COMPONENTS, len(Place._fields)), np.int64)
    for role, operand in zip(Role, pass_.operands, strict=True):
        size = pass_.overlay.size if role is Role.OVERLAID else pass_.sampling.size
        for channel, (name, component) in enumerate(operand.parts):
            place = by_name[name][component]
            piece = operand.offsets[channel] if operand.offsets else 0
            place = place._replace(offset=place.offset + piece + operand.left * place.column)
            if role is not Role.SOURCE:
                place = _along_source_axes(place, pass_.sampling.orientation, size)
            elif pass_.sampling.transposes_source:
                place = place._replace(column=place.row, row=place.column)
            places[role, channel] = place
    return places


def _along_source_axes(place: Place, orientation: Orientation, size: Size) -> Place:
    """Undo the orientation of a component that is oriented like the output. `size` is along the source's axes."""
    offset, strides = place.offset, [place.column, place.row]
    for axis, length in enumerate(orientation.apply(size)):
        if orientation.flips[axis]:
            offset += (length - 1) * strides[axis]
            strides[axis] = -strides[axis]
    column, row = strides[::-1] if orientation.transposed else strides
    return Place(place.array, offset, column, row, place.frame)
