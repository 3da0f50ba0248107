"""Where a plan's named buffers lie, and from that the strides with which each pass walks them."""

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gpuconv.backends import abi
from gpuconv.model.frames import FrameFormat
from gpuconv.model.geometry import Orientation, Size
from gpuconv.planning.passes import Pass, Plan, Role
from gpuconv.planning.spec import Layer, Spec, aligned

# The arrays of a run, by number. The first two are the program's own, and further inputs follow the last.
WORKSPACE, FIXED, RESULT, INPUT = range(4)


class Place(NamedTuple):
    """One component: its array, its first sample's offset from that array's, and its strides. All in bytes."""

    array: int
    offset: int
    column: int
    row: int
    frame: int = 0


# For each name, the places of its components. It is hashable, so that what follows from it can be kept.
Buffers: TypeAlias = tuple[tuple[str, tuple[Place, ...]], ...]
# A Place for each role and slot of one pass.
Places: TypeAlias = NDArray[np.int64]


def places_of(frame_format: FrameFormat, array: int, offset: int = 0, frame: int = 0) -> tuple[Place, ...]:
    planes, format = frame_format.layout.planes, frame_format.format
    return tuple(
        Place(array, offset + planes[part.plane].offset + part.offset, part.step, planes[part.plane].stride, frame)
        for part in (*format.components, *format.padding)
    )


def batch_buffers(spec: Spec) -> Buffers:
    """For one input of (frames, `spec.input_bytes`), and a result of whole frames."""
    moving = [(layer.role, layer.spec.source, layer.offset) for layer in spec.layers if not layer.still]
    return (
        ("result", places_of(spec.result, RESULT, 0, spec.result.layout.frame_bytes)),
        *(
            (name, places_of(frame_format, INPUT, offset, spec.input_bytes))
            for name, frame_format, offset in (("source", spec.source, 0), *moving)
        ),
    )


class Storage:
    """What a plan needs besides its caller's arrays: room for its temporaries, and the pictures that never change."""

    def __init__(self, plan: Plan, convert_still: Callable[[Layer], NDArray[np.uint8]]) -> None:
        self._passes = plan.passes
        self._own: dict[str, tuple[Place, ...]] = {}
        self.frame_bytes = sum(aligned(frame_format.layout.frame_bytes) for frame_format in plan.temporaries.values())
        offset = 0
        for name, frame_format in plan.temporaries.items():
            self._own[name] = places_of(frame_format, WORKSPACE, offset, self.frame_bytes)
            offset += aligned(frame_format.layout.frame_bytes)

        pieces = [np.array(plan.colour, np.float32).view(np.uint8)]
        self._own["colour"] = tuple(Place(FIXED, 4 * channel, 0, 0) for channel in range(len(plan.colour)))
        for name, (layer, converted) in plan.stills.items():
            assert layer.still
            end = sum(map(len, pieces))
            self._own[name] = places_of(layer.spec.result if converted else layer.spec.source, FIXED, aligned(end))
            pieces += np.zeros(aligned(end) - end, np.uint8), convert_still(layer) if converted else layer.still.frame
        self.fixed = np.concatenate(pieces)

    def frames_within(self, workspace_bytes: int, frames: int) -> int:
        """How many frames to take through all the passes at a time."""
        return max(1, min(frames, workspace_bytes // self.frame_bytes)) if self.frame_bytes else frames

    def locate(self, buffers: Buffers) -> list[Places]:
        named = self._own | dict(buffers)
        return [_pass_places(one, named) for one in self._passes]


def from_frame(places: Places, first: int) -> Places:
    """For a run that starts at a later frame. Each run uses the workspace from its start."""
    moved = places.copy()
    moved[..., 1] += first * places[..., 4] * (places[..., 0] != WORKSPACE)
    return moved


def runs(frames: int, length: int) -> Iterator[tuple[int, int]]:
    """The first frame and the count of each."""
    return ((first, min(length, frames - first)) for first in range(0, frames, length))


def _pass_places(one: Pass, named: Mapping[str, tuple[Place, ...]]) -> Places:
    places = np.zeros((abi.ROLES, abi.MAX_COMPONENTS, len(Place._fields)), np.int64)
    for role, operand in zip(Role, one.operands, strict=True):
        size = one.overlay.size if role is Role.OVERLAID else one.sampling.size
        for slot, (name, component) in enumerate(operand.parts):
            place = named[name][component]
            place = place._replace(offset=place.offset + operand.left * place.column)
            if role is Role.SOURCE and one.sampling.transposes_source:
                place = place._replace(column=place.row, row=place.column)
            places[role, slot] = place if role is Role.SOURCE else _unturned(place, one.sampling.orientation, size)
    return places


def _unturned(place: Place, orientation: Orientation, size: Size) -> Place:
    """A component that lies as the output does, seen along the source's axes, in which it has this size."""
    offset, strides = place.offset, [place.column, place.row]
    for axis, length in enumerate(orientation.apply(size)):
        if orientation.flips[axis]:
            offset += (length - 1) * strides[axis]
            strides[axis] = -strides[axis]
    column, row = strides[::-1] if orientation.transposed else strides
    return Place(place.array, offset, column, row, place.frame)
