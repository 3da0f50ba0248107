"""One image of labelled pictures side by side, for `verify --diff` and `probe --preview`."""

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
_LEAST_SIDE = 256  # a smaller picture is enlarged, pixel by pixel
_GAP = 8
_PAPER, _INK = "#202020", "#f0f0f0"


class Panel(NamedTuple):
    label: str  # one or more lines
    pixels: Bytes  # RGB, as (height, width, 3)


class ContactSheet:
    """Making one checks the name that `option` gave, so that a refusal comes before the work."""

    def __init__(self, option: str, name: str, inputs: FileIdentities, *, overwrite: bool) -> None:
        self._path, self._overwrite = Path(name), overwrite
        if self._path.suffix.lower() not in _FILE_TYPES or self._path.is_dir():
            raise UsageError(f"{flag(option)} writes one picture, so it takes a name in .png or .jpg, not {name!r}.")
        OutputFile(self._path, overwrite=overwrite).check(inputs)

    def write(self, panels: Sequence[Panel], *, columns: int, longest_side: int) -> None:
        pictures = [_sized(Image.fromarray(panel.pixels), longest_side) for panel in panels]
        width, height = (max(picture.size[axis] for picture in pictures) for axis in (0, 1))
        font = ImageFont.load_default(max(14, width // 40))
        measure = ImageDraw.Draw(Image.new("RGB", (1, 1)))
        boxes = [measure.multiline_textbbox((0, 0), panel.label, font) for panel in panels]
        heading = math.ceil(max(box[3] for box in boxes)) + _GAP
        across, down = max(width, *(math.ceil(box[2]) for box in boxes)) + _GAP, heading + height + _GAP

        columns = min(columns, len(panels))
        sheet = Image.new("RGB", (_GAP + columns * across, _GAP + math.ceil(len(panels) / columns) * down), _PAPER)
        for number, (panel, picture) in enumerate(zip(panels, pictures, strict=True)):
            left, top = _GAP + number % columns * across, _GAP + number // columns * down
            ImageDraw.Draw(sheet).multiline_text((left, top), panel.label, _INK, font)
            sheet.paste(picture, (left, top + heading))
        file = io.BytesIO()
        sheet.save(file, _FILE_TYPES[self._path.suffix.lower()], compress_level=1, quality=95, subsampling=0)
        with lock_file(self._path, self._path):
            write_atomically(self._path, [file.getbuffer()], overwrite=self._overwrite)


def _sized(picture: Image.Image, longest_side: int) -> Image.Image:
    times = math.ceil(_LEAST_SIDE / max(picture.size))
    picture = picture.resize((times * picture.width, times * picture.height), Image.Resampling.NEAREST)
    picture.thumbnail((longest_side, longest_side))
    return picture
