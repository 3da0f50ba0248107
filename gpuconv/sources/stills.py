"""PNG and JPEG files. The header is read first, so that what Pillow would get wrong is refused."""

import io
import os
import struct
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import imageio.v3
import numpy as np
from PIL import Image, ImageFile, JpegImagePlugin, PngImagePlugin

from gpuconv.errors import InputError
from gpuconv.options import Options
from gpuconv.planning.colour import Tags
from gpuconv.planning.formats import FORMATS
from gpuconv.planning.geometry import AS_IT_IS, FLIPS, ROTATIONS, Orientation, Size, check_limits
from gpuconv.planning.picture import Picture
from gpuconv.sources.base import Header, Source

_OPENERS = {"PNG": PngImagePlugin.PngImageFile, "JPEG": JpegImagePlugin.JpegImageFile}
_MODES = {"gray": "L", "gray16": None, "rgb": "RGB", "rgba": "RGBA"}
_PNG_DEPTH_AT = 24
_EXIF_ORIENTATION = 0x0112
_RIGHTINGS = {
    2: FLIPS["h"],
    3: ROTATIONS["180"],
    4: FLIPS["v"],
    5: Orientation(transposed=True),
    6: ROTATIONS["90"],
    7: Orientation(transposed=True, flips=(True, True)),
    8: ROTATIONS["270"],
}
_DAMAGE = (OSError, SyntaxError, ValueError, EOFError, struct.error)
_LIMIT_LOCK = threading.Lock()
os.register_at_fork(before=_LIMIT_LOCK.acquire, after_in_parent=_LIMIT_LOCK.release, after_in_child=_LIMIT_LOCK.release)


class StillSource(Source):
    kind = "image"
    total = 1

    def __init__(self, name: str, file: io.FileIO, kind: str, options: Options, warn: Callable[[str], None]) -> None:
        super().__init__(name, os.fstat(file.fileno()), options, warn)
        if not self.selection.count(self.total):
            raise self.nothing_selected(1)
        self._file, self._kind = io.BufferedReader(file), kind
        self._clear_grey: int | None = None
        with self._decoding():
            self._picture = self._describe(_OPENERS[kind](self._file), os.pread(file.fileno(), 1, _PNG_DEPTH_AT))
        self._read = False

    def next_header(self) -> Header | None:
        return None if self._read else Header(0, 0.0, self._picture)

    def read_into(self, buffer: memoryview) -> bool:
        self._read = True
        self._file.seek(0)
        mode = _MODES[self._picture.format.name]
        with self._decoding(), _allowing(self._picture.size.pixels):
            pixels = imageio.v3.imread(self._file, plugin="pillow", index=0, mode=mode, writeable_output=False)
        if self._clear_grey is not None:
            pixels = np.dstack([pixels[..., :3], (pixels[..., 0] != self._clear_grey) * np.uint8(255)])
        buffer[:] = pixels.astype(self._picture.format.dtype, copy=False).data.cast("B")
        return True

    def interrupt(self) -> None:
        """Nothing waits."""

    def close(self) -> None:
        self._file.close()

    def _describe(self, image: ImageFile.ImageFile, png_depth: bytes) -> Picture:
        size = Size(*image.size)
        check_limits(size, self.name, InputError)
        if self._kind == "PNG" and getattr(image, "n_frames", 1) > 1:
            raise InputError(f"{self.name} is an animated PNG, which gpuconv does not read. Give a video or a still.")
        grey = image.mode in ("1", "L", "I", "I;16")
        name = "rgba" if image.has_transparency_data else "gray" if grey else "rgb"
        if self._kind == "PNG" and png_depth == bytes([16]):
            if name != "gray":
                raise InputError(
                    f"{self.name} has 16-bit colour or alpha, which gpuconv does not read from PNG. "
                    "Save it with 8 bits, or as a .npy array of uint16."
                )
            name = "gray16"
        if name == "rgba" and png_depth in (b"\2", b"\4") and grey:  # Pillow scales the samples, and not this level
            top = 2 ** png_depth[0] - 1
            self._clear_grey = (image.info["transparency"] & top) * 255 // top
        profile = image.info.get("icc_profile") or b""
        tags = Tags(icc_profile=profile if profile[16:20] == b"RGB " else None)
        return Picture.packed(FORMATS[name], size, tags, righting=_righting(image), decoded=True, still=True)

    @contextmanager
    def _decoding(self) -> Iterator[None]:
        try:
            yield
        except _DAMAGE as error:
            cause = error.__cause__ or error
            why = "it ends early" if isinstance(cause, struct.error | IndexError) else cause
            raise InputError(f"{self.name} is a damaged {self._kind} file ({why}). Copy or save it again.") from error


def _righting(image: ImageFile.ImageFile) -> Orientation:
    """A broken EXIF block does not spoil the pixels, so it counts as none."""
    with warnings.catch_warnings(action="ignore"):
        try:
            orientation = Image.Image.getexif(image).get(_EXIF_ORIENTATION)  # PNG's own method decodes the picture
        except _DAMAGE:
            return AS_IT_IS
    return _RIGHTINGS.get(orientation or 1, AS_IT_IS)


@contextmanager
def _allowing(pixels: int) -> Iterator[None]:
    """Pillow's limit is lower than gpuconv's, and belongs to the whole process, so it is lifted only if need be."""
    if pixels <= (Image.MAX_IMAGE_PIXELS or pixels) and not _LIMIT_LOCK.locked():
        yield
        return
    with _LIMIT_LOCK:
        limit, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
        try:
            yield
        finally:
            Image.MAX_IMAGE_PIXELS = limit
