"""Reads TIFF files with tifffile. Pillow decodes only a few rare kinds of page."""

import io
import logging
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any, BinaryIO, cast

import numpy as np
import tifffile
from numpy.typing import NDArray

from gpuconv.errors import InputError
from gpuconv.filetypes.exif import BROKEN_EXIF, ORIENTATION_TAG, orientation_of, quiet_exif
from gpuconv.model.formats import MAX_CHANNELS
from gpuconv.model.palette import MAX_ENTRIES, Palette
from gpuconv.planning.raw_layout import MAX_FRAME_BYTES
from gpuconv.sources.stills.decoded import DecodedImage, NumberImage, StoredNumbers, cmyk_to_rgb, unpremultiply
from gpuconv.sources.stills.reader import ImageReader
from gpuconv.sources.stills.tiff_colour import tiff_colour
from gpuconv.sources.stills.tiff_strips import JPEG, OLD_JPEG, StripReader

if TYPE_CHECKING:
    from PIL.TiffImagePlugin import TiffImageFile

_WHITE_IS_ZERO, _BLACK_IS_ZERO, _RGB, _PALETTE, _CMYK, _YCBCR = 0, 1, 2, 3, 5, 6  # photometric interpretations
_COLOUR_CHANNELS = {_WHITE_IS_ZERO: 1, _BLACK_IS_ZERO: 1, _PALETTE: 1, _RGB: 3, _YCBCR: 3, _CMYK: 4}
_MAX_PICTURE_CHANNELS = 8  # A page with more is only plain numbers.
_PREMULTIPLIED_ALPHA, _STRAIGHT_ALPHA = 1, 2  # kinds of extra sample
_XMP_TAG, _METAMORPH_PLANES_TAG, _DNG_VERSION_TAG = 700, 33629, 50706
# These tags describe the photo, and not how this file stores it: the description, make, model, orientation, software,
# date, artist and copyright, and the Exif and GPS directories.
_KEPT_TAGS = (270, 271, 272, ORIENTATION_TAG, 305, 306, 315, 33432, 34665, 34853)

# Without a handler, Python would print the library's remarks about valid files.
logging.getLogger("tifffile").addHandler(logging.NullHandler())


class TiffReader(ImageReader):
    """Reads the pages of a TIFF file. Previews and masks do not count as pages."""

    def open(self) -> None:
        self.file.seek(0)
        # The pages are read below by their offsets, so tifffile's special handling of microscope files is not needed.
        tiff = tifffile.TiffFile(cast(BinaryIO, self.file), name="image", is_scanimage=False, is_lsm=False)
        pages: list[tifffile.TiffPage] = []
        for offset in self.file.tiff_directories():
            if offset is None:
                self.lost_pages = "the link to its next page is broken"
            else:
                tiff.filehandle.seek(offset)
                pages.append(tifffile.TiffPage(tiff, len(pages)))
        if _DNG_VERSION_TAG in pages[0].tags or (pages[0].is_reduced and pages[0].subifds):
            raise InputError(f"{self.name} is a camera's raw file, which gpuconv does not develop. Export it as TIFF.")
        self._pages = [page for page in pages if not (page.is_reduced or page.is_mask)] or pages[:1]
        self.pages = len(self._pages) if len(pages) > 1 else self._count_stacked_frames(tiff, pages[0])

    def decode(self, page: int) -> DecodedImage:
        # An IFD (image file directory) describes one page, or all the frames of a stack.
        ifd, stack_index = (self._pages[page], 0) if page < len(self._pages) else (self._pages[0], page)
        self.check_size(ifd.imagewidth, ifd.imagelength)
        decoded = self._decode_with_pillow(ifd) if _needs_pillow(ifd) else self._decode_strips(ifd, stack_index)
        decoded.exif = self._exif if self.options.keep_exif else None
        return decoded

    def _count_stacked_frames(self, tiff: tifffile.TiffFile, page: tifffile.TiffPage) -> int:
        """Count the frames of a file with one directory. ImageJ and MetaMorph may store a whole stack after it."""
        declared = 1
        with suppress(ValueError, LookupError, TypeError):
            if page.is_imagej and page.is_contiguous:
                declared = int((tiff.imagej_metadata or {})["images"])
            elif page.is_stk and page.is_contiguous:
                declared = page.tags[_METAMORPH_PLANES_TAG].count
        if declared <= 1:
            return 1
        present = (self.file.length - page.dataoffsets[0]) // page.nbytes
        if 1 < present < declared:  # One picture that was saved from a stack may still have the stack's description.
            self.lost_pages = "it ends early"
        return max(1, min(present, declared))

    def _decode_strips(self, page: tifffile.TiffPage, stack_index: int) -> DecodedImage:
        """Read a page's strips or tiles, and convert its samples to grey or RGB with straight alpha."""
        colours, depth = _COLOUR_CHANNELS[page.photometric], page.bitspersample
        if (
            page.dtype is None
            or page.dtype.kind not in "buif"
            or page.imagedepth > 1
            or page.samplesperpixel > MAX_CHANNELS
        ):
            raise InputError(
                f"{self.name} holds {page.samplesperpixel} channels of {page.dtype}, which gpuconv cannot read. Save "
                f"flat pages with at most {MAX_CHANNELS:,} channels of integers or floats."
            )
        if page.nbytes > MAX_FRAME_BYTES:
            raise InputError(
                f"A page of {self.name} takes {page.nbytes:,} bytes, past the limit of {MAX_FRAME_BYTES:,}."
            )
        if page.samplesperpixel < colours:
            raise ValueError("it has too few channels for its colours")
        extra_sample = next(iter(page.extrasamples), _STRAIGHT_ALPHA)
        channels = colours + 1 if extra_sample in (_PREMULTIPLIED_ALPHA, _STRAIGHT_ALPHA) else colours
        strips = StripReader(self.file, page, stack_index * page.nbytes)
        stored = strips.read()
        stored = stored.view(np.uint8) if stored.dtype.kind == "b" else stored
        xmp = value if isinstance(value := page.tags.valueof(_XMP_TAG), bytes) else None
        orientation = page.tags.valueof(ORIENTATION_TAG) or orientation_of(None, xmp)
        if stored.dtype.kind == "i" or page.samplesperpixel > _MAX_PICTURE_CHANNELS:
            return NumberImage(stored, orientation=orientation, damage=strips.damage)
        samples = stored[..., :channels] if channels < stored.shape[2] else stored
        white = 1.0 if samples.dtype.kind == "f" else 2**depth - 1
        if page.photometric == _WHITE_IS_ZERO:
            samples = np.dstack([white - samples[..., 0], samples[..., 1:]])
        if extra_sample == _PREMULTIPLIED_ALPHA and samples.shape[2] > colours and page.photometric != _PALETTE:
            samples = unpremultiply(samples, white)
        if page.photometric == _PALETTE:
            samples, depth = np.dstack([_palette(page)[samples[..., 0]], _to_8_bits(samples[..., 1:], white)]), 8
        elif page.photometric == _CMYK:
            samples = _to_8_bits(samples, white)
            samples, depth = np.dstack([cmyk_to_rgb(samples[..., :4], page.iccprofile), samples[..., 4:]]), 8
        elif depth in (1, 2, 4):
            samples, depth = _to_8_bits(samples, white), 8
        has_indices = page.photometric == _PALETTE and stored.shape[2] == stored.itemsize == 1
        palette = Palette(_palette(page)[:MAX_ENTRIES].tobytes()) if has_indices else None
        numbers = None if samples is stored else StoredNumbers.of(stored, page.bitspersample, palette)
        return DecodedImage(samples, depth, tiff_colour(page), orientation, damage=strips.damage, numbers=numbers)

    def _decode_with_pillow(self, page: tifffile.TiffPage) -> DecodedImage:
        """Decode a page to RGB. Pillow also turns it upright."""
        from PIL import Image

        end = max(start + length for start, length in zip(page.dataoffsets, page.databytecounts, strict=False))
        if end > self.file.length:
            raise EOFError("it ends early")
        with quiet_exif():
            image = self._pillow_image
            image.seek(page.index)
            # Pillow applies its own, lower size limit when it allocates the memory, so that is done here.
            image.im = Image.new(image.mode, (page.imagewidth, page.imagelength)).im
            return DecodedImage(np.asarray(image.convert("RGB")), tags=tiff_colour(page))

    @cached_property
    def _pillow_image(self) -> "TiffImageFile":
        from PIL.TiffImagePlugin import TiffImageFile

        return TiffImageFile(io.BytesIO(self.file.read_at(0)))

    @cached_property
    def _exif(self) -> bytes | None:
        """The EXIF of the first page, which all pages get."""
        from PIL import Image

        exif = Image.Exif()
        self.file.seek(0)
        with suppress(*BROKEN_EXIF), quiet_exif():
            exif.load_from_fp(cast(BinaryIO, self.file))
            for tag in set(exif) - set(_KEPT_TAGS):
                del exif[tag]
            return exif.tobytes()
        self.warn_of_flaw("its EXIF is broken, and is left out")
        return None


def _needs_pillow(page: tifffile.TiffPage) -> bool:
    """Return whether a page has Lab colours, old-style JPEG, YCbCr that is not JPEG, or channels of unequal depths."""
    if page.photometric == _YCBCR:
        return page.compression != JPEG or page.planarconfig != 1
    has_unequal_depths = isinstance(page.bitspersample, tuple)
    return page.photometric not in _COLOUR_CHANNELS or page.compression == OLD_JPEG or has_unequal_depths


def _palette(page: tifffile.TiffPage) -> NDArray[Any]:
    """Return the palette as 8-bit RGB. Its entries should have 16 bits, but some programs write 8-bit values."""
    if page.colormap is None:
        raise ValueError("its palette is missing")
    entries = np.reshape(page.colormap, (3, -1)).T
    return np.asarray(entries >> 8 if entries.max() > 255 else entries, np.uint8)


def _to_8_bits(samples: NDArray[Any], white: float) -> NDArray[Any]:
    if samples.dtype == np.uint8 and 255 % white == 0:
        return np.asarray(samples * np.uint8(255 // white))
    return np.asarray(np.rint(np.clip(np.nan_to_num(samples / white), 0, 1) * 255), np.uint8)
