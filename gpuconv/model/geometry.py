"""Sizes, boxes, orientations, and the limits on a frame's size. The width always comes before the height."""

from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

from gpuconv.errors import Error

MAX_SIDE = 65_535
MAX_PIXELS = 2**28
SIZE_LIMITS = f"{MAX_SIDE:,} pixels a side and {MAX_PIXELS:,} (2^28) pixels a frame"

# Pixels count as square if their aspect ratio is at most this far from 1.
_SQUARE_TOLERANCE = Fraction(1, 100)


class Size(NamedTuple):
    """A width and a height. An axis can be used as an index: 0 is horizontal, and 1 is vertical."""

    width: int
    height: int

    def __str__(self) -> str:
        return f"{self.width}x{self.height}"

    @property
    def pixels(self) -> int:
        return self.width * self.height


class Box(NamedTuple):
    """A rectangle, with its fields in the order of `WxH+X+Y`.

    For an axis (0 is horizontal, and 1 is vertical), `box[axis]` is its length and `box[2 + axis]` is its start.
    """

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
    """One of the eight combinations of quarter rotations and flips.

    First the axes are swapped, if `transposed` is set. Then the result is flipped horizontally and vertically, as the
    two values of `flips` say.
    """

    transposed: bool = False
    flips: tuple[bool, bool] = (False, False)

    def then(self, other: "Orientation") -> "Orientation":
        """Return the orientation that applies this one first, and then `other`."""
        flip_x, flip_y = self.flips[::-1] if other.transposed else self.flips
        return Orientation(self.transposed != other.transposed, (flip_x != other.flips[0], flip_y != other.flips[1]))

    def apply(self, size: Size) -> Size:
        """Return the size that a picture has after this orientation is applied."""
        return Size(size.height, size.width) if self.transposed else size

    def undo(self, box: Box, size: Size) -> Box:
        """Return where a box lay before this orientation was applied. `size` is the picture's size afterwards."""
        left, top = (size[axis] - box[axis] - box[2 + axis] if self.flips[axis] else box[2 + axis] for axis in (0, 1))
        return Box(box.height, box.width, top, left) if self.transposed else Box(box.width, box.height, left, top)


UNROTATED = Orientation()
# The clockwise rotations, by their angle in degrees.
ROTATIONS = {
    "90": Orientation(True, (True, False)),
    "180": Orientation(False, (True, True)),
    "270": Orientation(True, (False, True)),
}
FLIPS = {"h": Orientation(False, (True, False)), "v": Orientation(False, (False, True))}

FITS = ("stretch", "contain", "cover", "inside", "outside")
# The libraries whose rounding of sizes and positions can be asked for. `planning/framing.py` has their arithmetic.
ROUNDINGS = ("torchvision", "transformers", "ultralytics")
BORDERS = ("fill", "clamp", "repeat", "mirror")
# For each anchor, the fraction of the free space that lies to the left of an overlay, and the fraction above it.
ANCHORS = {"top-left": (0, 0), "top-right": (1, 0), "bottom-left": (0, 1), "bottom-right": (1, 1), "center": (0.5, 0.5)}


def check_limits(size: Size, subject: str, error: type[Error]) -> None:
    """Raise `error` if a frame of this size is too large. `subject` names the frame in the message."""
    if max(size) > MAX_SIDE or size.pixels > MAX_PIXELS:
        raise error(f"{subject} is {size}, past the limit of {SIZE_LIMITS}. Use a smaller size.")


def derived_side(exact: Fraction, even: bool = False) -> int:
    """Round a computed width or height to a positive whole number, or to an even one. Halves round up."""
    unit = 2 if even else 1
    return unit * max(1, int(exact / unit + Fraction(1, 2)))


def scaled(size: Size, scale: Fraction, even: bool = False) -> Size:
    """Multiply both sides by `scale`, and round them as `derived_side` does."""
    return Size(derived_side(size.width * scale, even), derived_side(size.height * scale, even))


def square_pixel_size(stored: Size, pixel_aspect: Fraction) -> Size:
    """Return the size at which a picture has square pixels. Only the width changes."""
    if abs(pixel_aspect - 1) <= _SQUARE_TOLERANCE:
        return stored
    return Size(derived_side(stored.width * pixel_aspect), stored.height)


@dataclass(frozen=True)
class Resize:
    """A requested size, in one of the forms `WxH`, `Wx`, `xH` and `P%`."""

    width: int | None = None
    height: int | None = None
    scale: Fraction = Fraction(1)

    def apply(self, size: Size, even: bool = False) -> Size:
        """Return the new size of a picture. A side that was not given keeps the aspect ratio, and can be made even."""
        scale = self.scale
        if self.width:
            scale = Fraction(self.width, size.width)
        elif self.height:
            scale = Fraction(self.height, size.height)
        derived = scaled(size, scale, even)
        return Size(self.width or derived.width, self.height or derived.height)


def distorts(before: Size, after: Size) -> bool:
    """Return whether the aspect ratio changes by more than the rounding of one side can explain."""
    return abs(after.width * before.height - after.height * before.width) > max(before)
