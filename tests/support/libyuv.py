"""The few calls of the system's libyuv that tests and benchmarks compare with, on flat frames of even size.

libyuv names a packed format by its little-endian word: its RGB24 is `bgr` here, RAW is `rgb`, and ARGB is `bgra`.
"""

import ctypes
from functools import cache

import numpy as np

from gpuconv.model.formats import FORMATS
from gpuconv.model.geometry import Size

NAMES = {"bgr": "RGB24", "rgb": "RAW", "bgra": "ARGB", "rgba": "ABGR", "yuyv": "YUY2"}
BILINEAR_FILTER, BOX_FILTER = 2, 3


@cache
def library() -> ctypes.CDLL:
    """Raises OSError where it is not installed. Debian's package is libyuv0."""
    return ctypes.CDLL("libyuv.so.0")


@cache
def _planes(format: str, size: Size) -> list[tuple[int, int]]:
    row = FORMATS[format]
    return [(plane.offset, plane.stride // row.sample_bytes) for plane in row.layout(size).planes]


def _arguments(frame: np.ndarray, format: str, size: Size) -> list[object]:
    """Each plane's address and stride."""
    start = frame.ctypes.data
    return [value for offset, stride in _planes(format, size) for value in (ctypes.c_void_p(start + offset), stride)]


def _call(name: str, *arguments: object) -> None:
    if library()[name](*arguments):
        raise ValueError(f"libyuv refused the arguments of {name}.")


def convert_name(given: str, made: str) -> str:
    return "To".join(NAMES.get(format, format.upper()) for format in (given, made))


def convert(given: str, made: str, size: Size, frame: np.ndarray, out: np.ndarray) -> None:
    _call(convert_name(given, made), *_arguments(frame, given, size), *_arguments(out, made, size), *size)


def i420_to_bgra_filtered(size: Size, frame: np.ndarray, out: np.ndarray) -> None:
    bt601 = ctypes.byref(ctypes.c_char.in_dll(library(), "kYuvI601Constants"))
    planes = *_arguments(frame, "i420", size), *_arguments(out, "bgra", size)
    _call("I420ToARGBMatrixFilter", *planes, bt601, *size, BILINEAR_FILTER)


def rotate_i420(size: Size, frame: np.ndarray, out: np.ndarray) -> None:
    _call("I420Rotate", *_arguments(frame, "i420", size), *_arguments(out, "i420", Size(*size[::-1])), *size, 90)


def shrink_i420(size: Size, made: Size, frame: np.ndarray, out: np.ndarray) -> None:
    _call("I420Scale", *_arguments(frame, "i420", size), *size, *_arguments(out, "i420", made), *made, BOX_FILTER)
