"""The description that travels with every frame."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

from gpuconv.model.colour import ColourTags
from gpuconv.model.formats import FrameLayout, PixelFormat
from gpuconv.model.geometry import UNROTATED, Orientation, Size

if TYPE_CHECKING:
    from gpuconv.model.buffers import Bytes


@dataclass(frozen=True)
class FrameFormat:
    format: PixelFormat
    size: Size
    layout: FrameLayout
    tags: ColourTags = field(default_factory=ColourTags)
    pixel_aspect: Fraction = Fraction(1)
    orientation: Orientation = UNROTATED  # what turns it upright
    float_white: float = 1.0
    decoded: bool = False  # so that its alpha means something; that of raw frames is often junk
    still: bool = False  # from an image file
    planar_format: PixelFormat | None = None  # for NV12 or P010 from NVDEC: the format that the video itself has
    # The columns at the left and the rows at the top that a container crops off, but that share a chroma sample.
    hidden: tuple[int, int] = (0, 0)

    @classmethod
    def packed(cls, format: PixelFormat, size: Size, tags: ColourTags | None = None, **details: Any) -> Self:
        """A picture with no padding."""
        return cls(format, size, format.layout(size), tags or ColourTags(), **details)

    @cached_property
    def shape(self) -> tuple[int, ...]:
        """Of one frame as an array."""
        return self.format.shape(self.size)

    @property
    def visible(self) -> Size:
        """Its size without the hidden pixels."""
        return Size(self.size.width - self.hidden[0], self.size.height - self.hidden[1])

    @property
    def as_reported(self) -> Self:
        """The picture that reports and records describe, which does not depend on the decoder."""
        if not (format := self.planar_format):
            return self
        return replace(self, format=format, layout=format.layout(self.size), planar_format=None)

    @property
    def white(self) -> float:
        """Full scale, in its samples' units."""
        return self.float_white if self.format.is_float else 2.0**self.format.depth - 1


@dataclass(frozen=True, eq=False)
class Still:
    """One frame that serves a whole run. It equals only itself."""

    frame: Bytes


@dataclass(frozen=True)
class LayerInfo:
    """A second picture, a mask, a weight or an overlay. One that is no still arrives anew with every frame."""

    name: str
    frame_format: FrameFormat
    still: Still | None


@dataclass(frozen=True)
class FrameInfo:
    index: int  # in the source, from 0 in display order
    time: Fraction  # seconds from the source's first frame
    frame_format: FrameFormat
    layers: Mapping[str, LayerInfo] = field(default_factory=dict)
    duration: Fraction = Fraction(0)
    repeats: int = 1  # how many of a count's picks fall on it
    exif: bytes | None = None  # only where it is to be kept

    def shares_plan_with(self, other: FrameInfo) -> bool:
        """Whether one plan serves both."""
        return (self.frame_format, self.layers) == (other.frame_format, other.layers)
