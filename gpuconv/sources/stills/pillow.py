"""The kinds that Pillow reads. It cuts deep samples to 8 bits without a word, so imagecodecs decodes those."""

import io
import logging
from contextlib import suppress
from dataclasses import replace
from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageFile

from gpuconv.exif import BROKEN_EXIF, ORIENTATION
from gpuconv.planning.light import Light
from gpuconv.sources.stills import headers
from gpuconv.sources.stills.decoded import Decoded, Reader, colour_tags

# These are named, since Image.open would try others too, and has a lower limit on the size than gpuconv.
_PLUGINS = {"PNG": "Png", "JPEG": "Jpeg", "WebP": "WebP", "BMP": "Bmp", "GIF": "Gif", "AVIF": "Avif", "TIFF": "Tiff"}
_ANIMATED = ("WebP", "AVIF")

logging.getLogger("imagecodecs").addHandler(logging.NullHandler())  # or its remarks on healthy files are printed


class PillowReader(Reader):
    def open(self) -> None:
        for size in headers.declared_sizes(self.file, self.kind):
            self.check_size(*size)
        if self.kind == "PNG":
            tidied, self._broken_chunk = headers.tidied_png(self._bytes())
            self.file = io.BytesIO(tidied)
        self._image = self._opened()
        self.pages = getattr(self._image, "n_frames", 1) if self.kind in _ANIMATED else 1

    def milliseconds(self) -> list[int]:
        def shown(page: int) -> int:
            self._image.seek(page)
            self._image.load()
            return int(self._image.info.get("duration", 0)) or 100  # as browsers take none

        return [shown(page) for page in range(self.pages)] if self.pages > 1 else []

    def decode(self, page: int) -> Decoded:
        image, damage = self._image, None
        image.seek(page)
        self.check_size(*image.size)
        if self.kind == "TIFF":  # Pillow applies its own limit on the size where it allocates
            image.im = Image.new(image.mode, getattr(image, "_tile_size", image.size)).im
        samples = self._whole_jpeg() if self.kind == "JPEG" and image.mode in ("RGB", "L") else None
        try:
            if samples is None:
                image.load()
        except OSError as error:
            if self.kind not in ("PNG", "JPEG", "BMP"):
                raise
            image.tile, damage = [], str(error)  # the rows so far are there
        found = Decoded(
            _samples(image) if samples is None else samples,
            tags=colour_tags(image.info.get("icc_profile")),
            damage=damage,
        )
        with suppress(*BROKEN_EXIF):  # broken EXIF spoils no pixels
            found.orientation = Image.Image.getexif(image).get(ORIENTATION)
            found.exif = image.info.get("exif")
        if self.kind == "PNG":
            return self._as_png(found)
        return self._as_avif(found, page) if self.kind == "AVIF" else found

    def _opened(self) -> ImageFile.ImageFile:
        self.file.seek(0)
        plugin = _PLUGINS[self.kind]
        opened: ImageFile.ImageFile = getattr(import_module(f"PIL.{plugin}ImagePlugin"), f"{plugin}ImageFile")(
            self.file
        )
        return opened

    def _whole_jpeg(self) -> NDArray[Any] | None:
        """The same library as Pillow's, without two copies of the pixels. Only Pillow tells of an early end."""
        import imagecodecs

        data = self._bytes()
        if headers.jpeg_ends(data):
            with suppress(imagecodecs.Jpeg8Error):
                return np.asarray(imagecodecs.jpeg8_decode(data))
        return None

    def _as_png(self, found: Decoded) -> Decoded:
        chunks = headers.png_chunks(self.file)
        depth, colour_type = chunks[b"IHDR"][8:10]
        try:
            self._opened().verify()  # decoding looks at no checksum
        except (OSError, SyntaxError) as error:
            found.damage = found.damage or str(error)
        if len(codes := chunks.get(b"cICP", b"")) == 4:
            most, mean = (int.from_bytes(chunks.get(b"cLLI", b"")[at : at + 4]) // 10_000 for at in (0, 4))
            found.tags = colour_tags(found.tags.icc_profile, codes[0], codes[1], Light(most, mean))
        # Pillow also scales the samples of a shallow grey picture, and not its transparent level.
        if (depth == 16 or (depth < 8 and colour_type == 0 and b"tRNS" in chunks)) and not found.damage:
            import imagecodecs

            found = replace(found, samples=imagecodecs.png_decode(self._bytes()), depth=max(depth, 8))
        if self._broken_chunk:
            found.damage = found.damage or "its metadata has a wrong checksum"
        return found

    def _as_avif(self, found: Decoded, page: int) -> Decoded:
        depth, primaries, curve = headers.avif_colour(self.file)
        found.tags = colour_tags(found.tags.icc_profile, primaries, curve)
        if depth > 8:
            import imagecodecs

            samples = imagecodecs.avif_decode(self._bytes(), index=page)
            return replace(found, samples=samples, depth=depth) if samples.dtype == np.uint16 else found
        return found

    def _bytes(self) -> bytes:
        self.file.seek(0)
        return self.file.read()


def _samples(image: Image.Image) -> NDArray[Any]:
    if image.mode == "CMYK":
        return np.asarray(_of_inks(image))
    if image.mode == "LAB":
        return np.asarray(image.convert("RGB"))
    if image.mode.startswith("I"):  # deep, and so decoded again, unless it is damaged
        return np.asarray(np.asarray(image) >> 8, np.uint8)
    mode = "RGBA" if image.has_transparency_data else "L" if image.mode in ("1", "L") else "RGB"
    return np.asarray(image if image.mode == mode else image.convert(mode))


def _of_inks(image: Image.Image) -> Image.Image:
    """By its profile, to sRGB. Without a usable one, each ink just takes away its colour."""
    from PIL import ImageCms

    with suppress(ImageCms.PyCMSError):
        profile = io.BytesIO(image.info.get("icc_profile") or b"")
        if converted := ImageCms.profileToProfile(image, profile, ImageCms.createProfile("sRGB"), outputMode="RGB"):
            return converted
    return image.convert("RGB")
