"""The description that travels with every frame."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

from gpuconv.planning.colour import Tags
from gpuconv.planning.formats import Format, FrameLayout
from gpuconv.planning.geometry import AS_IT_IS, Orientation, Size

if TYPE_CHECKING:
    from gpuconv.backends.base import Bytes


@dataclass(frozen=True)
class Picture:
    format: Format
    size: Size
    layout: FrameLayout
    tags: Tags = field(default_factory=Tags)
    pixel_aspect: Fraction = Fraction(1)
    righting: Orientation = AS_IT_IS  # what turns it upright
    float_white: float = 1.0
    decoded: bool = False  # so that its alpha means something; that of raw frames is often junk
    still: bool = False  # from an image file
    planar_format: Format | None = None  # for NV12 or P010 from NVDEC: the format that the video itself has
    # The columns at the left and the rows at the top that a container crops off, but that share a chroma sample.
    hidden: tuple[int, int] = (0, 0)

    @classmethod
    def packed(cls, format: Format, size: Size, tags: Tags | None = None, **details: Any) -> Self:
        """A picture with no padding."""
        return cls(format, size, format.layout(size), tags or Tags(), **details)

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
class LayerPicture:
    """A second picture, a mask, a weight or an overlay. One that is no still arrives anew with every frame."""

    name: str
    picture: Picture
    still: Still | None
