"""One decoded picture of an image file, and what every reader of such files offers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from gpuconv.errors import InputError
from gpuconv.model.colour import ColourTags
from gpuconv.model.formats import FORMATS, PixelFormat, plain_format
from gpuconv.model.frames import FrameFormat
from gpuconv.model.geometry import FLIPS, ROTATIONS, UNROTATED, Orientation, Size, check_limits
from gpuconv.model.hdr import HdrMetadata
from gpuconv.options.table import Options
from gpuconv.sources.base import Source
from gpuconv.sources.stills.pinned import ImageFile

# By EXIF's and TIFF's numbers.
_ORIENTATIONS = {
    2: FLIPS["h"],
    3: ROTATIONS["180"],
    4: FLIPS["v"],
    5: Orientation(transposed=True),
    6: ROTATIONS["90"],
    7: Orientation(transposed=True, flips=(True, True)),
    8: ROTATIONS["270"],
}
_UNSPECIFIED = (0, 2)  # in H.273
_PLANAR_NAMES = {1: "gray", 3: "gbrp", 4: "gbrap"}


@dataclass
class Decoded:
    samples: NDArray[Any]  # (height, width[, channels]): grey or RGB, and then any straight alpha
    depth: int = 8  # of integers. Those of a depth that no format has become floats.
    tags: ColourTags = field(default_factory=ColourTags)
    orientation: object = None
    exif: bytes | None = None
    damage: str | None = None  # why only a part is there

    def __post_init__(self) -> None:
        self.samples = np.atleast_3d(self.samples)
        if self.samples.dtype.kind != "f" and self.depth not in (8, 10, 12, 14, 16):
            self.samples = self.samples / (2.0**self.depth - 1)
        if self.samples.dtype.kind == "f":
            with np.errstate(over="ignore", invalid="ignore"):
                self.samples = self.samples.astype(np.float32, copy=False)
        if self.samples.shape[2] == 2:
            self.samples = self.samples[..., [0, 0, 0, 1]]

    @property
    def frame_format(self) -> FrameFormat:
        height, width, _ = self.samples.shape
        orientation = _ORIENTATIONS.get(self.orientation, UNROTATED) if isinstance(self.orientation, int) else UNROTATED
        return FrameFormat.packed(
            self._format, Size(width, height), self.tags, orientation=orientation, decoded=True, still=True
        )

    def pack(self, buffer: memoryview) -> None:
        format, samples = self._format, self.samples
        if format.tensor_layout == "chw":
            samples = samples.transpose(2, 0, 1)[[1, 2, 0, 3][: len(format.components)]]
        np.frombuffer(buffer, format.dtype).reshape(samples.shape)[:] = samples

    @property
    def _format(self) -> PixelFormat:
        channels = self.samples.shape[2]
        if self.samples.dtype.kind == "f":
            return plain_format(channels, 8).as_tensor("float32")
        if self.depth in (8, 16):
            return plain_format(channels, self.depth)
        return FORMATS[f"{_PLANAR_NAMES[channels]}{self.depth}"]


class Page(Protocol):
    """One frame of an image file."""

    exif: bytes | None
    damage: str | None

    @property
    def frame_format(self) -> FrameFormat: ...

    def pack(self, buffer: memoryview) -> None: ...


class ImageReader(ABC):
    """Reads the pages of one open file, in rising order. Whatever it raises that is no gpuconv error means damage."""

    pages = 1
    lost_pages: str | None = None  # why more pages should follow the last
    # For how long each page of an animation is shown, in ticks of so many seconds.
    durations: Sequence[int] = ()
    time_base = Fraction(1, 1000)

    def __init__(self, image: ImageFile, options: Options, warn: Callable[[str], None]) -> None:
        self.image, self.name, self.file, self.kind = image, image.name, image.pinned, image.kind
        self.options, self.warn = options, warn
        self.videos: list[Source] = []  # that it has started on its file; whoever closes the file closes these
        self.open()

    @abstractmethod
    def open(self) -> None:
        """Read the header, and decode no pixels."""

    @abstractmethod
    def decode(self, page: int) -> Page: ...

    def check_size(self, width: int, height: int) -> None:
        check_limits(Size(width, height), self.name, InputError)

    def flawed(self, flaw: str) -> None:
        """Report a flaw that loses no pixels."""
        self.warn(f"{self.name} has all its pixels, but {flaw}.")


def zero_filled(data: bytes, missing: int) -> bytes:
    """Add what a cut file lacks, so that its library decodes the part that is there. An absurd length is capped."""
    return data + bytes(min(missing, 64 * len(data)))


def colour_tags(profile: object, primaries: int = 0, curve: int = 0, light: HdrMetadata | None = None) -> ColourTags:
    """Only an RGB profile can go with the result."""
    return ColourTags(
        primaries=None if primaries in _UNSPECIFIED or primaries > 255 else primaries,
        transfer=None if curve in _UNSPECIFIED or curve > 255 else curve,
        hdr=light or HdrMetadata(),
        icc_profile=profile if isinstance(profile, bytes) and profile[16:20] == b"RGB " else None,
    )


def straightened(samples: NDArray[Any], white: float) -> NDArray[Any]:
    """From colours that were multiplied by alpha."""
    colours, alpha = samples[..., :-1] * np.float32(white), samples[..., -1:]
    colours = np.divide(colours, alpha, out=np.zeros_like(colours), where=alpha > 0)
    if samples.dtype.kind != "f":
        colours = np.rint(np.minimum(colours, white))
    return np.dstack([colours.astype(samples.dtype), alpha])
