"""TIFF. Grey and RGB of 8 bits and more come from tifffile; Pillow knows palettes, inks and the fax codes."""

import logging
import os
from contextlib import suppress

import numpy as np
import tifffile
from PIL import Image

from gpuconv.errors import InputError
from gpuconv.exif import BROKEN_EXIF, ORIENTATION
from gpuconv.sources.stills.decoded import Decoded, Reader, colour_tags, straightened
from gpuconv.sources.stills.pillow import PillowReader

_WHITE_IS_ZERO, _BLACK_IS_ZERO, _RGB = 0, 1, 2
_ASSOCIATED_ALPHA, _STRAIGHT_ALPHA = 1, 2
_DNG_VERSION = 50706
# What describes the scene, and not how this file stores it: the maker, date, author, and the Exif and GPS folders.
_KEPT_TAGS = (270, 271, 272, ORIENTATION, 305, 306, 315, 33432, 34665, 34853)

logging.getLogger("tifffile").addHandler(logging.NullHandler())  # or its remarks on healthy files are printed


class TiffReader(Reader):
    def open(self) -> None:
        self.file.seek(0)
        by_offset: dict[int, tifffile.TiffPage] = {}
        for page in tifffile.TiffFile(self.file, name="image").pages:
            if page.offset in by_offset:  # the chain of pages is a loop, which tifffile would follow for ever
                break
            by_offset[page.offset] = page.aspage()
        pages = list(by_offset.values())
        if _DNG_VERSION in pages[0].tags or (pages[0].is_reduced and pages[0].subifds):
            raise InputError(f"{self.name} is a camera's raw file, which gpuconv does not develop. Export it as TIFF.")
        self._pages = [page for page in pages if not (page.is_reduced or page.is_mask)] or pages[:1]
        self.pages = len(self._pages)

    def decode(self, page: int) -> Decoded:
        found = self._pages[page]
        self.check_size(found.imagewidth, found.imagelength)
        end = max(start + length for start, length in zip(found.dataoffsets, found.databytecounts, strict=False))
        if end > self.file.seek(0, os.SEEK_END):
            raise EOFError("it ends early")
        plain = found.photometric in (_WHITE_IS_ZERO, _BLACK_IS_ZERO, _RGB) and isinstance(found.bitspersample, int)
        if plain and found.bitspersample >= 8:
            decoded = self._samples(found)
        else:
            decoded = PillowReader(self.name, self.file, self.kind).decode(found.index)  # which turns it upright
        with suppress(*BROKEN_EXIF):
            decoded.exif = self._exif()
        return decoded

    def _samples(self, page: tifffile.TiffPage) -> Decoded:
        colours, depth = 3 if page.photometric == _RGB else 1, page.bitspersample
        if page.dtype is None or page.dtype.kind not in "uf" or page.imagedepth > 1 or page.samplesperpixel > 8:
            raise InputError(
                f"{self.name} holds {page.samplesperpixel} channels of {page.dtype}, which make no picture. "
                "Save grey or RGB, as unsigned integers or floats."
            )
        planes = page.asarray(squeeze=False, maxworkers=1)[:, 0]  # (planes, height, width, channels)
        samples = planes.transpose(1, 2, 0, 3).reshape(page.imagelength, page.imagewidth, -1)
        alpha = next(iter(page.extrasamples), _STRAIGHT_ALPHA)
        samples = samples[..., : colours + (alpha in (_ASSOCIATED_ALPHA, _STRAIGHT_ALPHA))]
        if samples.dtype.kind == "u" and depth not in (8, 10, 12, 14, 16):
            samples, depth = samples / (2.0**depth - 1), 32
        white = 1.0 if samples.dtype.kind == "f" else 2**depth - 1
        if page.photometric == _WHITE_IS_ZERO:
            samples[..., 0] = white - samples[..., 0]
        if alpha == _ASSOCIATED_ALPHA and samples.shape[2] > colours:
            samples = straightened(samples, white)
        if samples.dtype.kind == "f":
            with np.errstate(over="ignore", invalid="ignore"):
                samples = samples.astype(np.float32)
        return Decoded(samples, depth, colour_tags(page.iccprofile), page.tags.valueof(ORIENTATION))

    def _exif(self) -> bytes:
        """That of the first page."""
        self.file.seek(0)
        exif = Image.Exif()
        exif.load_from_fp(self.file)
        for tag in set(exif) - set(_KEPT_TAGS):
            del exif[tag]
        return exif.tobytes()
