"""The descriptions of a frame: its format, its place in the source, and the other pictures that it is combined with."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any, Self

from gpuconv.model.colour import ColourTags
from gpuconv.model.formats import FrameLayout, PixelFormat
from gpuconv.model.geometry import UNROTATED, Orientation, Size
from gpuconv.model.palette import Palette

if TYPE_CHECKING:
    from gpuconv.model.buffers import Bytes

_packed_layout = lru_cache(maxsize=1024)(PixelFormat.layout)


@dataclass(frozen=True)
class FrameFormat:
    """Everything that is needed to interpret a frame's buffer."""

    format: PixelFormat
    size: Size
    layout: FrameLayout
    tags: ColourTags = field(default_factory=ColourTags)
    pixel_aspect: Fraction = Fraction(1)
    orientation: Orientation = UNROTATED  # The rotation and the flips that make the stored picture upright.
    float_white: float = 1.0  # The value of white, if the samples are floats.
    # Whether the frame was decoded from a file. Only then is its alpha trusted: raw frames often hold junk there.
    decoded: bool = False
    still: bool = False  # Whether the frame comes from an image file.
    planar_format: PixelFormat | None = None  # If NVDEC delivers NV12 or P010, this is the video's own format.
    # The columns at the left and the rows at the top that the container crops off. They stay in the buffer, because
    # they share a chroma sample with visible pixels.
    hidden: tuple[int, int] = (0, 0)
    # The format of the numbers in the file, if `format` is a picture that is made from them, as RGB is from indices.
    stored: PixelFormat | None = None
    palette: Palette | None = None  # the colours that those numbers stand for, if they are indices
    black_level: int = 0  # For Bayer, the code of a pixel that got no light.
    gains: tuple[float, float] = (1.0, 1.0)  # For Bayer, the factors for red and blue.

    @classmethod
    def packed(cls, format: PixelFormat, size: Size, tags: ColourTags | None = None, **details: Any) -> Self:
        """Describe a frame that has no padding. `details` are values for the other fields."""
        return cls(format, size, _packed_layout(format, size), tags or ColourTags(), **details)

    @cached_property
    def shape(self) -> tuple[int, ...]:
        """The shape of one frame as an array."""
        return self.format.shape(self.size)

    @property
    def visible(self) -> Size:
        """The size without the hidden pixels."""
        return Size(self.size.width - self.hidden[0], self.size.height - self.hidden[1])

    @property
    def as_reported(self) -> Self:
        """The frame format that reports and records show. It is the same whichever decoder was used."""
        if not (format := self.planar_format):
            return self
        return replace(self, format=format, layout=format.layout(self.size), planar_format=None)

    @property
    def white(self) -> float:
        """The full-scale value of a sample, such as 255 for 8 bits."""
        return self.float_white if self.format.is_float else 2.0**self.format.depth - 1


@dataclass(frozen=True, eq=False)
class Still:
    """The pixels of one picture that is used for every frame of a run. Instances are compared by identity."""

    frame: Bytes


@dataclass(frozen=True)
class LayerInfo:
    """Describes a layer: a picture to blend with, a mask, a weight map or an overlay.

    If `still` is None, a new picture of the layer arrives with every frame.
    """

    name: str
    frame_format: FrameFormat
    still: Still | None


@dataclass(frozen=True)
class FrameInfo:
    """Describes one frame that a source delivers."""

    index: int  # The frame's position in the source, counted from 0 in display order.
    time: Fraction  # The seconds since the source's first frame.
    frame_format: FrameFormat
    layers: Mapping[str, LayerInfo] = field(default_factory=dict)
    duration: Fraction = Fraction(0)
    repeats: int = 1  # How many times --count selects this frame.
    exif: bytes | None = None  # This is set only if the output is to keep the EXIF data.

    def shares_plan_with(self, other: FrameInfo) -> bool:
        """Return whether both frames can be converted with the same plan."""
        return (self.frame_format, self.layers) == (other.frame_format, other.layers)
