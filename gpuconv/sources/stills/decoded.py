"""One decoded image, and the helpers that the readers use to build it."""

import io
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from gpuconv.model.colour import ColourTags
from gpuconv.model.formats import FORMATS, PixelFormat, number_format, plain_format
from gpuconv.model.frames import FrameFormat
from gpuconv.model.geometry import FLIPS, ROTATIONS, UNROTATED, Orientation, Size
from gpuconv.model.palette import Palette
from gpuconv.sources.arrays import pack_array

# The keys are the values of the orientation tag in EXIF and TIFF.
_ORIENTATIONS = {
    2: FLIPS["h"],
    3: ROTATIONS["180"],
    4: FLIPS["v"],
    5: Orientation(transposed=True),
    6: ROTATIONS["90"],
    7: Orientation(transposed=True, flips=(True, True)),
    8: ROTATIONS["270"],
}
_GREY_TOLERANCE = 0.01  # Lossy coding makes the channels of a grey picture differ by up to this share of white.
_PLANAR_NAMES = {1: "gray", 3: "gbrp", 4: "gbrap"}  # by the number of channels


class StoredNumbers(NamedTuple):
    """The numbers in a file, where they are not simply the samples of its picture."""

    format: PixelFormat
    read: Callable[[], NDArray[Any]]  # It gives (height, width, channels), and is called only if they are wanted.
    palette: Palette | None = None

    @classmethod
    def of(cls, samples: NDArray[Any], depth: int | None = None, palette: Palette | None = None) -> Self:
        samples = np.atleast_3d(samples)
        depth = None if samples.dtype.kind == "f" or samples.itemsize == 1 else depth
        return cls(number_format(samples.dtype.name, samples.shape[2], depth=depth), lambda: samples, palette)


@dataclass
class DecodedImage:
    """The samples and the metadata of one page of an image file."""

    samples: NDArray[Any]  # (height, width[, channels]); grey or RGB, optionally followed by straight alpha
    depth: int = 8  # the bits of an integer sample; if no pixel format has this depth, the samples become floats
    tags: ColourTags = field(default_factory=ColourTags)
    orientation: object = None  # the value of the orientation tag, which in a broken file may be of any type
    exif: bytes | None = None
    damage: str | None = None  # the reason why some of the pixels are lost
    numbers: StoredNumbers | None = None  # A reader must set this if it has changed the samples.

    def __post_init__(self) -> None:
        self.samples = decoded = np.atleast_3d(self.samples)
        if self.samples.dtype.kind != "f" and self.depth not in (8, 10, 12, 14, 16):
            self.samples = self.samples / (2.0**self.depth - 1)
        if self.samples.dtype.kind == "f":
            with np.errstate(over="ignore", invalid="ignore"):
                self.samples = self.samples.astype(np.float32, copy=False)
        if self.tags.icc_profile:
            self._match_profile(is_grey_profile=self.tags.icc_profile[16:20] == b"GRAY")
        if self.samples.shape[2] == 2:  # Grey with alpha becomes RGBA.
            self.samples = self.samples[..., [0, 0, 0, 1]]
        if not self.numbers and (decoded.dtype != self.samples.dtype or decoded.shape[2] == 2):
            self.numbers = StoredNumbers.of(decoded, self.depth)

    @cached_property
    def frame_format(self) -> FrameFormat:
        size = Size(self.samples.shape[1], self.samples.shape[0])
        orientation = _ORIENTATIONS.get(self.orientation, UNROTATED) if isinstance(self.orientation, int) else UNROTATED
        stored, _, palette = self.numbers or (None, None, None)
        details = {"orientation": orientation, "stored": stored, "palette": palette}
        return FrameFormat.packed(self._format, size, self.tags, decoded=True, still=True, **details)

    def pack(self, buffer: memoryview) -> None:
        """Copy the samples into `buffer`, in the form that `frame_format` describes."""
        format, samples = self._format, self.samples
        if format.tensor_layout == "chw":  # The planes are in the order G, B, R, A.
            samples = samples.transpose(2, 0, 1)[[1, 2, 0, 3][: len(format.components)]]
        np.frombuffer(buffer, format.dtype).reshape(samples.shape)[:] = samples

    def pack_numbers(self, buffer: memoryview, format: PixelFormat) -> None:
        """Copy the numbers that the file stores into `buffer`, as samples of `format`."""
        if self.numbers:
            pack_array(self.numbers.read(), format, buffer)
        else:
            self.pack(buffer)

    def _match_profile(self, *, is_grey_profile: bool) -> None:
        """Leave out a profile that is for another kind of picture.

        Some file types store grey as RGB. If such a picture has a grey profile, it becomes grey again.
        """
        samples = self.samples
        if is_grey_profile and samples.shape[2] > 2:
            white = 1 if samples.dtype.kind == "f" else 2**self.depth - 1
            if np.ptp(samples[..., :3], axis=2).max(initial=0) <= _GREY_TOLERANCE * white:
                self.samples = samples[..., 1::2]  # green, and any alpha
        if is_grey_profile != (self.samples.shape[2] <= 2):
            self.tags = replace(self.tags, icc_profile=None)

    @property
    def _format(self) -> PixelFormat:
        channels = self.samples.shape[2]
        if self.samples.dtype.kind == "f":
            return plain_format(channels, 8).as_tensor("float32")
        if self.depth in (8, 16):
            return plain_format(channels, self.depth)
        return FORMATS[f"{_PLANAR_NAMES[channels]}{self.depth}"]


class NumberImage(DecodedImage):
    """A page whose samples are not a picture, because they are signed or have too many channels."""

    def __post_init__(self) -> None:
        self.numbers = StoredNumbers.of(self.samples)

    @property
    def _format(self) -> PixelFormat:
        return number_format(self.samples.dtype.name, self.samples.shape[2])


def unpremultiply(samples: NDArray[Any], white: float) -> NDArray[Any]:
    """Convert premultiplied alpha to straight alpha. `white` is the value of a full-scale sample.

    Floats are not clipped. Where their alpha is zero they keep their values, which may be light that is added.
    """
    alpha = samples[..., -1:]
    if samples.dtype.kind == "f":
        samples = samples.astype(np.promote_types(samples.dtype, np.float32))  # Half floats would overflow.
        with np.errstate(over="ignore", invalid="ignore"):
            np.divide(samples[..., :-1], alpha, out=samples[..., :-1], where=alpha > 0)
        return samples
    colours = samples[..., :-1] * np.float32(white)
    colours = np.divide(colours, alpha, out=np.zeros_like(colours), where=alpha > 0)
    return np.dstack([np.rint(np.minimum(colours, white)).astype(samples.dtype), alpha])


def cmyk_to_rgb(cmyk: NDArray[Any], profile: bytes | None) -> NDArray[Any]:
    """Convert 8-bit CMYK to sRGB with its ICC profile. Without a usable one, each ink just subtracts its colour."""
    from PIL import Image, ImageCms

    image = Image.frombytes("CMYK", (cmyk.shape[1], cmyk.shape[0]), cmyk.tobytes())
    with suppress(ImageCms.PyCMSError):
        source, target = io.BytesIO(profile or b""), ImageCms.createProfile("sRGB")
        if converted := ImageCms.profileToProfile(image, source, target, outputMode="RGB"):
            return np.asarray(converted)
    return np.asarray(image.convert("RGB"))
