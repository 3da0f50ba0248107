"""The sink of --tile, which puts frames together into contact sheets."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuconv.errors import UsageError
from gpuconv.filetypes.converted import Cell, ConvertedFrame
from gpuconv.filetypes.target import Target
from gpuconv.model.geometry import Box, Size
from gpuconv.planning.colour_management import colour_in
from gpuconv.planning.spec import Spec
from gpuconv.planning.steps import StepList
from gpuconv.sinks.base import Sink


class SheetSink(Sink[None]):
    """Copies frames into the cells of a sheet, row by row, and gives each sheet to a sink of images.

    `tile` has the numbers of columns and rows. All frames must have the same size and pixel format.
    """

    def __init__(self, images: Sink[Any], tile: Size, target: Target) -> None:
        self._images, self._tile, self._target = images, tile, target
        self._sheet: ConvertedFrame | None = None
        self._cells: list[Cell] = []  # the frames of the unfinished sheet
        self._empty_cells = 0

    @property
    def notes(self) -> list[str]:
        return ["The frames do not fill the sheet, so its last cells are empty."] if self._empty_cells else []

    def encode(self, frame: ConvertedFrame) -> None:
        return None

    def write(self, frame: ConvertedFrame, payload: None) -> None:
        if not self._cells:
            if self._sheet and not self._target.is_numbered:
                raise self._too_many_frames()
            self._sheet = self._empty_sheet(frame)
        assert self._sheet
        (width, height), (row, column) = frame.spec.result.size, divmod(len(self._cells), self._tile.width)
        box = Box(width, height, column * width, row * height)
        _pixels(self._sheet)[box.top : box.top + height, box.left : box.left + width] = _pixels(frame)
        self._cells.append(Cell(frame.info, box))
        if len(self._cells) == self._tile.pixels:
            self._pass_on()

    def finish(self) -> None:
        if self._cells:
            self._pass_on()
        self._images.announce = self.announce
        self._images.finish()
        self.bytes_written, self.bytes_kept = self._images.bytes_written, self._images.bytes_kept

    def close(self) -> None:
        self._images.announce = self._sheet = None
        self._images.close()

    def _empty_sheet(self, first: ConvertedFrame) -> ConvertedFrame:
        """Return a sheet in the fill colour. It has the description of its first frame, except for the size."""
        cell = first.spec.result
        size = Size(cell.size.width * self._tile.width, cell.size.height * self._tile.height)
        whole = replace(cell, size=size, layout=cell.format.layout(size))
        buffer = self._sheet.result if self._sheet else np.empty(whole.layout.frame_bytes, np.uint8)
        plan = replace(first.plan, spec=replace(first.spec, result=whole))
        sheet = ConvertedFrame(first.info, plan, first.source[:0].copy(), buffer)
        _pixels(sheet)[0] = _fill_samples(first.spec)
        _pixels(sheet)[1:] = _pixels(sheet)[0].copy()  # Repeating a row is much quicker than repeating a pixel.
        return sheet

    def _pass_on(self) -> None:
        assert self._sheet
        sheet = replace(self._sheet, cells=tuple(self._cells))
        self._empty_cells, self._cells = self._tile.pixels - len(self._cells), []
        self._images.on_stored = self.on_stored
        self._images.write(sheet, self._images.encode(sheet))

    def _too_many_frames(self) -> UsageError:
        path = self._target.path
        assert path
        return UsageError(
            f"{path} can hold one sheet of {self._tile}, but more frames are selected than it has cells. Select fewer, "
            f"or write several sheets to a pattern such as {path.with_suffix('')}_%06d{path.suffix}."
        )


def _pixels(frame: ConvertedFrame) -> NDArray[Any]:
    """Return a view of a result, with the shape (rows, columns, channels). The channels are in their stored order."""
    result = frame.spec.result
    samples = frame.result.view(result.format.dtype).reshape(result.shape)
    return np.moveaxis(samples, 0, 2) if result.format.tensor_layout == "chw" else samples


def _fill_samples(spec: Spec) -> list[float]:
    """Return the samples of a pixel in the fill colour, in their stored order."""
    format = spec.result.format
    pixel = StepList(spec.result.white, 1 if format.model == "gray" else 3, format.has_alpha)
    values = pixel.values_of(colour_in(spec.spaces.result, spec.fill))
    stored = (values[format.components.index(component)] for component in format.in_memory_order)
    return [value if format.is_float else round(value) for value in stored]
