"""Sizes and their limits. Width always comes first."""

from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

from gpuconv.errors import Error

MAX_SIDE = 65_535
MAX_PIXELS = 2**28
LIMITS = f"{MAX_SIDE:,} pixels a side and {MAX_PIXELS:,} (2^28) pixels a frame"

SQUARE_TOLERANCE = Fraction(1, 100)


class Size(NamedTuple):
    width: int
    height: int

    def __str__(self) -> str:
        return f"{self.width}x{self.height}"

    @property
    def pixels(self) -> int:
        return self.width * self.height


def check_limits(size: Size, subject: str, error: type[Error]) -> None:
    if max(size) > MAX_SIDE or size.pixels > MAX_PIXELS:
        raise error(f"{subject} is {size}, past the limit of {LIMITS}. Use a smaller size.")


def derived_side(exact: Fraction) -> int:
    """Round half up, to at least 1."""
    return max(1, int(exact + Fraction(1, 2)))


def squared(stored: Size, pixel_aspect: Fraction) -> Size:
    """The size at which a picture's pixels are square."""
    if abs(pixel_aspect - 1) <= SQUARE_TOLERANCE:
        return stored
    return Size(derived_side(stored.width * pixel_aspect), stored.height)


@dataclass(frozen=True)
class Resize:
    """One of `WxH`, `Wx`, `xH` and `P%`."""

    width: int | None = None
    height: int | None = None
    scale: Fraction = Fraction(1)

    def apply(self, size: Size) -> Size:
        if self.width and self.height:
            return Size(self.width, self.height)
        scale = self.scale
        if self.width:
            scale = Fraction(self.width, size.width)
        elif self.height:
            scale = Fraction(self.height, size.height)
        return Size(derived_side(size.width * scale), derived_side(size.height * scale))


def distorts(before: Size, after: Size) -> bool:
    """Whether the shape changes by more than the rounding of a side explains."""
    return abs(after.width * before.height - after.height * before.width) > max(before)
