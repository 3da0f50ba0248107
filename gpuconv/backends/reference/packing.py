"""Reads and writes the samples of formats whose samples share bytes."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuconv.model.buffers import Bytes
from gpuconv.model.formats import Component
from gpuconv.model.frames import FrameFormat


def blocks_of(frame: Bytes, frame_format: FrameFormat) -> Bytes:
    """Return a view of a packed frame, with the shape (rows, blocks, bytes of a block)."""
    (plane,), size = frame_format.layout.planes, frame_format.format.components[0].step
    return np.ndarray(
        (plane.rows, plane.row_bytes // size, size), np.uint8, frame, plane.offset, (plane.stride, size, 1)
    )


def unpacked(frame: Bytes, frame_format: FrameFormat, component: Component) -> NDArray[np.uint16]:
    """Return the codes of one component, with the shape (rows, columns)."""
    format, blocks = frame_format.format, blocks_of(frame, frame_format)
    assert format.packing

    def read(start: int, bits: int) -> NDArray[Any]:
        covering = range(start // 8, -(-(start + bits) // 8))
        number = sum(blocks[..., byte].astype(np.uint32) << 8 * place for place, byte in enumerate(covering))
        return np.asarray(number >> start % 8 & 2**bits - 1)

    fields = format.packing.fields_of(component.name)
    codes = [
        read(field.start, field.bits) << field.low_bits | read(field.low_start, field.low_bits) for field in fields
    ]
    columns = format.samples(component, frame_format.size).width
    return np.stack(codes, axis=-1).reshape(len(blocks), -1)[:, :columns].astype(np.uint16)


def pack(codes: Mapping[str, NDArray[Any]], frame_format: FrameFormat, frame: Bytes) -> None:
    """Fill a frame with the codes of each component. Spare samples and the padding of the rows become zero."""
    packing, blocks = frame_format.format.packing, blocks_of(frame, frame_format)
    assert packing
    frame[:] = 0
    blocks[:] = list(packing.ones.to_bytes(packing.bytes, "little"))
    for name, plane in codes.items():
        fields = packing.fields_of(name)
        for index, field in enumerate(fields):
            samples = plane[:, index :: len(fields)].astype(np.uint32)
            places = [*range(field.low_start, field.low_start + field.low_bits)]
            for bit, place in enumerate([*places, *range(field.start, field.start + field.bits)]):
                blocks[:, : samples.shape[1], place // 8] |= ((samples >> bit & 1) << place % 8).astype(np.uint8)
