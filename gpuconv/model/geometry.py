"""Sizes, boxes, turns and their limits. Width always comes first."""

from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

from gpuconv.errors import Error

MAX_SIDE = 65_535
MAX_PIXELS = 2**28
SIZE_LIMITS = f"{MAX_SIDE:,} pixels a side and {MAX_PIXELS:,} (2^28) pixels a frame"

SQUARE_TOLERANCE = Fraction(1, 100)


class Size(NamedTuple):
    width: int
    height: int

    def __str__(self) -> str:
        return f"{self.width}x{self.height}"

    @property
    def pixels(self) -> int:
        return self.width * self.height


class Box(NamedTuple):
    """As `WxH+X+Y` spells it. Index 0 or 1 gives a length, and 2 more its start."""

    width: int
    height: int
    left: int = 0
    top: int = 0

    def __str__(self) -> str:
        return f"{self.width}x{self.height}{self.left:+}{self.top:+}"

    @property
    def size(self) -> Size:
        return Size(self.width, self.height)


class Orientation(NamedTuple):
    """One of the eight: swap the axes or not, and then mirror either of the new ones."""

    transposed: bool = False
    flips: tuple[bool, bool] = (False, False)

    def then(self, other: "Orientation") -> "Orientation":
        across, down = self.flips[::-1] if other.transposed else self.flips
        return Orientation(self.transposed != other.transposed, (across != other.flips[0], down != other.flips[1]))

    def apply(self, size: Size) -> Size:
        return Size(size.height, size.width) if self.transposed else size

    def undo(self, box: Box, size: Size) -> Box:
        """Where a box in an oriented picture of this size lay before."""
        left, top = (size[d] - box[d] - box[2 + d] if self.flips[d] else box[2 + d] for d in (0, 1))
        return Box(box.height, box.width, top, left) if self.transposed else Box(box.width, box.height, left, top)


UNROTATED = Orientation()
ROTATIONS = {
    "90": Orientation(True, (True, False)),
    "180": Orientation(False, (True, True)),
    "270": Orientation(True, (False, True)),
}
FLIPS = {"h": Orientation(False, (True, False)), "v": Orientation(False, (False, True))}

FITS = ("stretch", "contain", "cover", "inside", "outside")
BORDERS = ("fill", "clamp", "repeat", "mirror")
# How far across and down the room that an overlay leaves.
ANCHORS = {"top-left": (0, 0), "top-right": (1, 0), "bottom-left": (0, 1), "bottom-right": (1, 1), "center": (0.5, 0.5)}


def check_limits(size: Size, subject: str, error: type[Error]) -> None:
    if max(size) > MAX_SIDE or size.pixels > MAX_PIXELS:
        raise error(f"{subject} is {size}, past the limit of {SIZE_LIMITS}. Use a smaller size.")


def derived_side(exact: Fraction, even: bool = False) -> int:
    """Round half up, to at least 1, or to an even number."""
    unit = 2 if even else 1
    return unit * max(1, int(exact / unit + Fraction(1, 2)))


def scaled(size: Size, scale: Fraction, even: bool = False) -> Size:
    return Size(derived_side(size.width * scale, even), derived_side(size.height * scale, even))


def square_pixel_size(stored: Size, pixel_aspect: Fraction) -> Size:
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

    def apply(self, size: Size, even: bool = False) -> Size:
        scale = self.scale
        if self.width:
            scale = Fraction(self.width, size.width)
        elif self.height:
            scale = Fraction(self.height, size.height)
        derived = scaled(size, scale, even)
        return Size(self.width or derived.width, self.height or derived.height)


def distorts(before: Size, after: Size) -> bool:
    """Whether the shape changes by more than the rounding of a side explains."""
    return abs(after.width * before.height - after.height * before.width) > max(before)
