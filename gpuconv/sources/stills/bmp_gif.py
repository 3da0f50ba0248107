"""Reads BMP files with Pillow, and also the GIF files that FFmpeg does not decode for gpuconv."""

import io
from fractions import Fraction

import numpy as np
from PIL import Image
from PIL.BmpImagePlugin import BmpImageFile
from PIL.GifImagePlugin import GifImageFile

from gpuconv.model.palette import Palette
from gpuconv.sources.stills.colour_headers import bmp_colour, gif_colour
from gpuconv.sources.stills.decoded import DecodedImage, StoredNumbers
from gpuconv.sources.stills.image_file import gif_delays
from gpuconv.sources.stills.reader import ImageReader

# These are two codes of BMP's run-length encoding.
_END_OF_BITMAP, _SKIP_255_ROWS = b"\0\1", b"\0\2\xff\xff"


class BmpGifReader(ImageReader):
    """Reads a BMP or a GIF. It avoids `Image.open`, which would try other formats too, and has a lower size limit."""

    def open(self) -> None:
        self._data = self.file.read_at(0)
        self._image = (BmpImageFile if self.file.kind == "BMP" else GifImageFile)(io.BytesIO(self._data))
        self.check_size(*self._image.size)
        self._tags = bmp_colour(self._data) if self.file.kind == "BMP" else gif_colour(self.file)
        if self.file.kind == "GIF" and len(delays := gif_delays(self._data)) > 1:
            self.pages, self.durations, self.time_base = len(delays), delays, Fraction(1, 100)

    def decode(self, page: int) -> DecodedImage:
        image = self._image
        image.seek(page)
        try:
            image.load()
        except OSError as error:
            image.tile = []  # This stops Pillow from loading again, so it gives the rows that it has decoded.
            return self._decoded(image, str(error))
        except ValueError:
            if self.file.kind != "BMP":
                raise
            return self._decode_short_runs()
        return self._decoded(image)

    def _decode_short_runs(self) -> DecodedImage:
        """Decode a run-length BMP that ends before its last pixel, which Pillow refuses.

        Such a file is valid if it has the end code. The remaining pixels have the first colour of the palette.
        """
        runs = self._data.rstrip(b"\0")
        has_end = len(runs) > len(_END_OF_BITMAP) and runs.endswith(_END_OF_BITMAP)
        runs = runs.removesuffix(_END_OF_BITMAP) if has_end else self._data
        # The zeros align the data to 16 bits, and complete any run that a truncation has left open.
        zeros = bytes(len(runs) % 2 + (0 if has_end else 256))
        image = BmpImageFile(io.BytesIO(runs + zeros + _SKIP_255_ROWS * (self._image.height // 255 + 1)))
        return self._decoded(image, None if has_end else "it ends early")

    def _decoded(self, image: Image.Image, damage: str | None = None) -> DecodedImage:
        # Pillow turns a palette of greys into a grey picture, but a profile is for the palette's RGB values.
        is_grey = image.mode in ("1", "L") and not self._tags.icc_profile
        mode = "RGBA" if image.has_transparency_data else "L" if is_grey else "RGB"
        samples = np.asarray(image if image.mode == mode else image.convert(mode))
        return DecodedImage(samples, tags=self._tags, damage=damage, numbers=_palette_indices(image))


def _palette_indices(image: Image.Image) -> StoredNumbers | None:
    if image.mode != "P":
        return None
    transparent = image.info.get("transparency")
    colours = bytes(image.getpalette() or ())
    alphas = b"" if transparent is None else (b"\xff" * transparent + b"\0")[: len(colours) // 3]
    return StoredNumbers.of(np.asarray(image), palette=Palette(colours, alphas))
