"""Calls the libavif that comes with Pillow, to get the planes of a picture.

Neither Pillow nor imagecodecs gives the planes. Both let libyuv convert 8-bit YUV to RGB, which is up to 15 off.
The structures below declare only their first fields. libavif keeps those in place in all of its version 1.
"""

import ctypes
import weakref
from ctypes import POINTER, c_char_p, c_int, c_size_t, c_uint8, c_uint16, c_uint32, c_void_p
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import _avif

from gpuconv.errors import InputError
from gpuconv.sources.colour_tags import Codes

_SUBSAMPLINGS = {1: (1, 1), 2: (2, 1), 3: (2, 2)}  # by avifPixelFormat; the only other one is grey
_SITINGS = {1: "left", 2: "topleft"}  # by avifChromaSamplePosition
_RGB, _RGBA = 0, 1  # values of avifRGBFormat


class _Image(ctypes.Structure):
    _fields_ = (
        *((name, c_uint32) for name in ("width", "height", "depth", "format", "is_full_range", "siting")),
        ("planes", POINTER(c_uint8) * 3),
        ("strides", c_uint32 * 3),
        ("owns_planes", c_int),
        ("alpha", POINTER(c_uint8)),
        *((name, c_uint32) for name in ("alpha_stride", "owns_alpha", "is_premultiplied")),
        ("profile", c_void_p),
        ("profile_bytes", c_size_t),
        *((name, c_uint16) for name in ("primaries", "transfer", "matrix")),
    )


class _RgbImage(ctypes.Structure):
    _fields_ = (
        *((name, c_uint32) for name in ("width", "height", "depth", "format", "upsampling", "downsampling")),
        *((name, c_int) for name in ("avoid_libyuv", "ignore_alpha", "is_premultiplied", "is_float", "threads")),
        ("pixels", c_void_p),
        ("stride", c_uint32),
    )


class _Decoder(ctypes.Structure):
    _fields_ = (
        *((name, c_int) for name in ("codec", "threads", "source", "progressive", "incremental")),
        *((name, c_int) for name in ("ignore_exif", "ignore_xmp")),
        *((name, c_uint32) for name in ("max_pixels", "max_side", "max_frames", "strict_flags")),
        ("image", POINTER(_Image)),
    )


class AvifDecoder:
    """Decodes the frames of one file. All that describes a frame is valid only until the next call of `decode`."""

    def __init__(self, data: bytes, threads: int) -> None:
        library, self._data = _library(), data  # libavif reads these bytes in place.
        if not (decoder := library.avifDecoderCreate()):
            raise MemoryError
        weakref.finalize(self, library.avifDecoderDestroy, decoder).atexit = False
        self._decoder, settings = decoder, decoder.contents
        settings.threads, settings.ignore_exif, settings.ignore_xmp, settings.strict_flags = threads, True, True, 0
        _check(library.avifDecoderSetIOMemory(decoder, data, c_size_t(len(data))))
        _check(library.avifDecoderParse(decoder))

    def decode(self, index: int) -> None:
        _check(_library().avifDecoderNthImage(self._decoder, index))

    @property
    def _image(self) -> Any:
        return self._decoder.contents.image.contents

    @property
    def depth(self) -> int:
        return int(self._image.depth)

    @property
    def codes(self) -> Codes:
        """The codes of the `colr` box, or those of the AV1 sequence header if there is no such box."""
        image = self._image
        return Codes(image.primaries, image.transfer, image.matrix, bool(image.is_full_range))

    @property
    def subsampling(self) -> tuple[int, int] | None:
        """The pixels for each chroma sample, horizontally and vertically. It is None for grey."""
        return _SUBSAMPLINGS.get(self._image.format)

    @property
    def siting(self) -> str:
        return _SITINGS.get(self._image.siting, "center")

    @property
    def is_premultiplied(self) -> bool:
        return bool(self._image.alpha and self._image.is_premultiplied)

    def planes(self) -> list[NDArray[Any]]:
        """Return views of Y, U and V, and of alpha if there is any. The picture must not be grey."""
        image, subsampling = self._image, self.subsampling
        assert subsampling
        planes = [*zip(image.planes, image.strides, ((1, 1), subsampling, subsampling), strict=True)]
        if image.alpha:
            planes.append((image.alpha, image.alpha_stride, (1, 1)))
        views = []
        for start, stride, (across, down) in planes:
            rows, columns = -(-image.height // down), -(-image.width // across)
            memory = np.ctypeslib.as_array(start, ((rows - 1) * stride + columns * self._dtype.itemsize,))
            views.append(np.ndarray((rows, columns), self._dtype, memory, strides=(stride, self._dtype.itemsize)))
        return views

    def rgb(self) -> NDArray[Any]:
        """Return RGB, and any alpha as straight alpha. This conversion of libavif's is exact, but slow."""
        image = self._image
        samples = np.empty((image.height, image.width, 4 if image.alpha else 3), self._dtype)
        rgb = _RgbImage(image.width, image.height, image.depth, _RGBA if image.alpha else _RGB, avoid_libyuv=True)
        rgb.threads, rgb.pixels, rgb.stride = 1, samples.ctypes.data, samples.strides[0]
        _check(_library().avifImageYUVToRGB(ctypes.byref(image), ctypes.byref(rgb)))
        return samples

    @property
    def _dtype(self) -> np.dtype[Any]:
        return np.dtype(np.uint8 if self.depth == 8 else np.uint16)


@cache
def _library() -> ctypes.CDLL:
    """Return libavif. The functions of a library can be reached through any extension that is linked with it."""
    library = ctypes.CDLL(_avif.__file__)
    if not (_avif.libavif_version.startswith("1.") and hasattr(library, "avifDecoderCreate")):
        raise InputError("To read AVIF, gpuconv needs a Pillow that is linked with libavif 1. Install Pillow 13.")
    library.avifDecoderCreate.restype, library.avifResultToString.restype = POINTER(_Decoder), c_char_p
    return library


def _check(result: int) -> None:
    if result:
        raise ValueError(_library().avifResultToString(result).decode())
