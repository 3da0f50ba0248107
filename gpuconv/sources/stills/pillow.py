"""BMP, and the GIFs that do not go to FFmpeg."""

import io
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from PIL.BmpImagePlugin import BmpImageFile
from PIL.GifImagePlugin import GifImageFile

from gpuconv.sources.stills.decoded import Decoded, ImageReader, colour_tags
from gpuconv.sources.stills.headers import gif_delays

_END_OF_BITMAP, _SKIP_MOST = b"\0\1", b"\0\2\xff\xff"  # in run-length coding; the second moves on by 255 rows


class PillowReader(ImageReader):
    """Pillow's classes are named, since Image.open would try others too, and has a lower limit on the size."""

    def open(self) -> None:
        self._data = self.file.part(0)
        self._image = (BmpImageFile if self.kind == "BMP" else GifImageFile)(io.BytesIO(self._data))
        self.check_size(*self._image.size)
        if self.kind == "GIF" and len(delays := gif_delays(self._data)) > 1:
            self.pages, self.durations, self.time_base = len(delays), delays, Fraction(1, 100)

    def decode(self, page: int) -> Decoded:
        image = self._image
        image.seek(page)
        try:
            image.load()
        except OSError as error:
            image.tile = []  # the rows so far are there
            return Decoded(samples_of(image), damage=str(error))
        except ValueError:
            if self.kind != "BMP":
                raise
            return self._decode_short_runs()
        return Decoded(samples_of(image), tags=colour_tags(image.info.get("icc_profile")))

    def _decode_short_runs(self) -> Decoded:
        """A run-length BMP may end before its last pixel, and the rest then has the first colour. Pillow refuses it."""
        runs = self._data.rstrip(b"\0")
        has_end = len(runs) > len(_END_OF_BITMAP) and runs.endswith(_END_OF_BITMAP)
        runs = runs[:-2] if has_end else self._data
        # The zeros end whatever run a cut has left open.
        filling = bytes(len(runs) % 2 + 256 * (not has_end)) + _SKIP_MOST * (self._image.height // 255 + 1)
        return Decoded(
            samples_of(BmpImageFile(io.BytesIO(runs + filling))), damage=None if has_end else "it ends early"
        )


def samples_of(image: Image.Image) -> NDArray[Any]:
    mode = "RGBA" if image.has_transparency_data else "L" if image.mode in ("1", "L") else "RGB"
    return np.asarray(image if image.mode == mode else image.convert(mode))
