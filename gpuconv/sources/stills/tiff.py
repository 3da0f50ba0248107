"""TIFF, through tifffile. Only a few rare kinds of page are left to Pillow."""

import io
import logging
import os
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any, BinaryIO, cast

import numpy as np
import tifffile
from numpy.typing import NDArray

from gpuconv.errors import InputError
from gpuconv.filetypes.orientation import ORIENTATION, orientation_of
from gpuconv.sources.stills.decoded import Decoded, ImageReader, colour_tags, straightened
from gpuconv.sources.stills.headers import tiff_directories
from gpuconv.sources.stills.tiff_strips import JPEG, Strips

if TYPE_CHECKING:
    from PIL.TiffImagePlugin import TiffImageFile

_WHITE_IS_ZERO, _BLACK_IS_ZERO, _RGB, _PALETTE, _INKS, _YCBCR = 0, 1, 2, 3, 5, 6
_COLOURS = {_WHITE_IS_ZERO: 1, _BLACK_IS_ZERO: 1, _PALETTE: 1, _RGB: 3, _YCBCR: 3, _INKS: 4}
_ASSOCIATED_ALPHA, _STRAIGHT_ALPHA = 1, 2
_OLD_JPEG = 6
_XMP, _DNG_VERSION = 700, 50706
# What describes the scene, and not how this file stores it: the maker, date, author, and the Exif and GPS folders.
_KEPT_TAGS = (270, 271, 272, ORIENTATION, 305, 306, 315, 33432, 34665, 34853)

logging.getLogger("tifffile").addHandler(logging.NullHandler())  # or its remarks on healthy files are printed


class TiffReader(ImageReader):
    def open(self) -> None:
        self.file.seek(0)
        # Pages are read here by their offsets, so tifffile need not look for those of any microscope.
        tiff = tifffile.TiffFile(cast(BinaryIO, self.file), name="image", is_scanimage=False, is_lsm=False)
        pages: list[tifffile.TiffPage] = []
        for offset in tiff_directories(self.file):
            if offset is None:
                self.lost_pages = "the link to its next page leads nowhere"
            else:
                tiff.filehandle.seek(offset)
                pages.append(tifffile.TiffPage(tiff, len(pages)))
        if _DNG_VERSION in pages[0].tags or (pages[0].is_reduced and pages[0].subifds):
            raise InputError(f"{self.name} is a camera's raw file, which gpuconv does not develop. Export it as TIFF.")
        self._pages = [page for page in pages if not (page.is_reduced or page.is_mask)] or pages[:1]
        self.pages = len(self._pages) if len(pages) > 1 else self._stacked_frames(tiff, pages[0])

    def decode(self, page: int) -> Decoded:
        found, shift = (self._pages[page], 0) if page < len(self._pages) else (self._pages[0], page)
        self.check_size(found.imagewidth, found.imagelength)
        if _is_for_pillow(found):
            decoded = self._by_pillow(found)
        else:
            decoded = self._by_strips(found, Strips(self.name, self.file, found, shift * found.nbytes))
        decoded.exif = self._exif if self.options.keep_exif else None
        return decoded

    def _stacked_frames(self, tiff: tifffile.TiffFile, page: tifffile.TiffPage) -> int:
        """ImageJ and MetaMorph may write one directory for a whole stack, whose frames then follow each other."""
        declared = 1
        with suppress(ValueError, LookupError, TypeError):
            if page.is_imagej and page.is_contiguous:
                declared = int((tiff.imagej_metadata or {})["images"])
            elif page.is_stk and page.is_contiguous:
                declared = page.tags[33629].count
        if declared <= 1:
            return 1
        present = (self.file.seek(0, os.SEEK_END) - page.dataoffsets[0]) // page.nbytes
        if 1 < present < declared:  # one picture that was saved from a stack may still have the stack's description
            self.lost_pages = "it ends early"
        return max(1, min(present, declared))

    def _by_strips(self, page: tifffile.TiffPage, strips: Strips) -> Decoded:
        colours, depth = _COLOURS[page.photometric], page.bitspersample
        if page.dtype is None or page.dtype.kind not in "buf" or page.imagedepth > 1 or page.samplesperpixel > 8:
            raise InputError(
                f"{self.name} holds {page.samplesperpixel} channels of {page.dtype}, which make no picture. "
                "Save grey or RGB, as unsigned integers or floats."
            )
        if page.samplesperpixel < colours:
            raise ValueError("it has too few channels for its colours")
        alpha = next(iter(page.extrasamples), _STRAIGHT_ALPHA)
        samples = strips.read()[..., : colours + (alpha in (_ASSOCIATED_ALPHA, _STRAIGHT_ALPHA))]
        samples = samples.view(np.uint8) if samples.dtype.kind == "b" else samples
        white = 1.0 if samples.dtype.kind == "f" else 2**depth - 1
        if page.photometric == _WHITE_IS_ZERO:
            samples[..., 0] = white - samples[..., 0]
        if alpha == _ASSOCIATED_ALPHA and samples.shape[2] > colours and page.photometric != _PALETTE:
            samples = straightened(samples, white)
        if page.photometric == _PALETTE:
            samples, depth = np.dstack([_palette(page)[samples[..., 0]], _as_bytes(samples[..., 1:], white)]), 8
        elif page.photometric == _INKS:
            from gpuconv.sources.stills.inks import rgb_of_inks

            inks = _as_bytes(samples, white)
            samples, depth = np.dstack([rgb_of_inks(inks[..., :4], page.iccprofile), inks[..., 4:]]), 8
        elif depth in (1, 2, 4):
            samples, depth = _as_bytes(samples, white), 8
        xmp = page.tags.valueof(_XMP)
        orientation = page.tags.valueof(ORIENTATION) or orientation_of(None, xmp if isinstance(xmp, bytes) else None)
        return Decoded(samples, depth, colour_tags(page.iccprofile), orientation, damage=strips.damage)

    def _by_pillow(self, page: tifffile.TiffPage) -> Decoded:
        """Pillow turns it upright."""
        from PIL import Image

        from gpuconv.filetypes.exif import quiet_exif

        end = max(start + length for start, length in zip(page.dataoffsets, page.databytecounts, strict=False))
        if end > self.file.seek(0, os.SEEK_END):
            raise EOFError("it ends early")
        with quiet_exif():
            image = self._image
            image.seek(page.index)
            image.im = Image.new(image.mode, (page.imagewidth, page.imagelength)).im  # Pillow has a lower size limit
            return Decoded(np.asarray(image.convert("RGB")), tags=colour_tags(page.iccprofile))

    @cached_property
    def _image(self) -> "TiffImageFile":
        from PIL.TiffImagePlugin import TiffImageFile

        return TiffImageFile(io.BytesIO(self.file.part(0)))

    @cached_property
    def _exif(self) -> bytes | None:
        """That of the first page."""
        from PIL import Image

        from gpuconv.filetypes.exif import BROKEN_EXIF, quiet_exif

        exif = Image.Exif()
        self.file.seek(0)
        with suppress(*BROKEN_EXIF), quiet_exif():
            exif.load_from_fp(cast(BinaryIO, self.file))
            for tag in set(exif) - set(_KEPT_TAGS):
                del exif[tag]
            return exif.tobytes()
        self.flawed("its EXIF is broken, and is left out")
        return None


def _is_for_pillow(page: tifffile.TiffPage) -> bool:
    """Lab, the first kind of JPEG, YCbCr that is no JPEG, and channels of unequal depths."""
    if page.photometric == _YCBCR:
        return page.compression != JPEG or page.planarconfig != 1
    return page.photometric not in _COLOURS or page.compression == _OLD_JPEG or isinstance(page.bitspersample, tuple)


def _palette(page: tifffile.TiffPage) -> NDArray[Any]:
    """Its entries have 16 bits, but some programs write only 8."""
    if page.colormap is None:
        raise ValueError("its palette is missing")
    entries = np.reshape(page.colormap, (3, -1)).T
    return np.asarray(entries >> 8 if entries.max() > 255 else entries, np.uint8)


def _as_bytes(samples: NDArray[Any], white: float) -> NDArray[Any]:
    if samples.dtype == np.uint8 and 255 % white == 0:
        return np.asarray(samples * np.uint8(255 // white))
    return np.asarray(np.rint(np.clip(np.nan_to_num(samples / white), 0, 1) * 255), np.uint8)
