"""The description that travels with every frame."""

from dataclasses import dataclass, field
from fractions import Fraction
from typing import Self

from gpuconv.planning.colour import Tags
from gpuconv.planning.formats import Format, FrameLayout
from gpuconv.planning.geometry import Size


@dataclass(frozen=True)
class Picture:
    format: Format
    size: Size
    layout: FrameLayout
    tags: Tags = field(default_factory=Tags)
    pixel_aspect: Fraction = Fraction(1)

    @classmethod
    def packed(cls, format: Format, size: Size, tags: Tags | None = None, pixel_aspect: Fraction = Fraction(1)) -> Self:
        """A picture with no padding."""
        return cls(format, size, format.layout(size), tags or Tags(), pixel_aspect)
