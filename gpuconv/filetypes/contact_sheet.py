"""A contact sheet is one image with labelled pictures side by side. `verify --diff` and `probe --preview` write one."""

import io
import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from PIL import Image, ImageDraw, ImageFont

from gpuconv.errors import UsageError
from gpuconv.model.buffers import Bytes
from gpuconv.options.table import flag
from gpuconv.system.atomic import FileIdentities, OutputFile, write_atomically
from gpuconv.system.locks import lock_file

_FILE_TYPES = {".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG"}
_MIN_SIDE = 256  # a smaller picture is enlarged by repeating its pixels
_GAP = 8
_BACKGROUND, _TEXT_COLOUR = "#202020", "#f0f0f0"


class Panel(NamedTuple):
    """One picture of a contact sheet, and the label above it."""

    label: str  # one or more lines
    pixels: Bytes  # RGB, as (height, width, 3)


class ContactSheet:
    """A contact sheet's file. The constructor checks the name given with `option`, so that it fails before any work."""

    def __init__(self, option: str, name: str, inputs: FileIdentities, *, overwrite: bool) -> None:
        self._path, self._overwrite = Path(name), overwrite
        if self._path.suffix.lower() not in _FILE_TYPES or self._path.is_dir():
            raise UsageError(
                f"{flag(option)} writes one image. Give a file name that ends in .png or .jpg, not {name!r}."
            )
        OutputFile(self._path, overwrite=overwrite).check(inputs)

    def write(self, panels: Sequence[Panel], *, columns: int, max_side: int) -> None:
        """Draw the panels in a grid, with no picture's side longer than `max_side`, and write the file."""
        pictures = [_scaled(Image.fromarray(panel.pixels), max_side) for panel in panels]
        width, height = (max(picture.size[axis] for picture in pictures) for axis in (0, 1))
        font = ImageFont.load_default(max(14, width // 40))
        measure = ImageDraw.Draw(Image.new("RGB", (1, 1)))
        boxes = [measure.multiline_textbbox((0, 0), panel.label, font) for panel in panels]
        heading = math.ceil(max(box[3] for box in boxes)) + _GAP
        cell_width, cell_height = max(width, *(math.ceil(box[2]) for box in boxes)) + _GAP, heading + height + _GAP

        columns = min(columns, len(panels))
        rows = math.ceil(len(panels) / columns)
        sheet = Image.new("RGB", (_GAP + columns * cell_width, _GAP + rows * cell_height), _BACKGROUND)
        for number, (panel, picture) in enumerate(zip(panels, pictures, strict=True)):
            left, top = _GAP + number % columns * cell_width, _GAP + number // columns * cell_height
            ImageDraw.Draw(sheet).multiline_text((left, top), panel.label, _TEXT_COLOUR, font)
            sheet.paste(picture, (left, top + heading))
        file = io.BytesIO()
        sheet.save(file, _FILE_TYPES[self._path.suffix.lower()], compress_level=1, quality=95, subsampling=0)
        with lock_file(self._path, self._path):
            write_atomically(self._path, [file.getbuffer()], overwrite=self._overwrite)


def _scaled(picture: Image.Image, max_side: int) -> Image.Image:
    factor = math.ceil(_MIN_SIDE / max(picture.size))
    picture = picture.resize((factor * picture.width, factor * picture.height), Image.Resampling.NEAREST)
    picture.thumbnail((max_side, max_side))
    return picture
