"""Where the source lands in the output: turning, cropping, fitting and warping, all settled."""

from dataclasses import dataclass, replace
from fractions import Fraction

from gpuconv.errors import InputError, UsageError
from gpuconv.model import matrices
from gpuconv.model.frames import FrameFormat
from gpuconv.model.geometry import (
    FLIPS,
    ROTATIONS,
    UNROTATED,
    Box,
    Orientation,
    Resize,
    Size,
    check_limits,
    scaled,
    square_pixel_size,
)
from gpuconv.model.matrices import Matrix
from gpuconv.options.table import Options

_CHEAP_SUMS = 2**24  # samples; some tens of milliseconds


@dataclass(frozen=True)
class Framing:
    """The stored frame is oriented, scaled to `upright`, rotated, cropped, and then placed or warped."""

    stored: Size
    source_orientation: Orientation
    upright: Size  # what sizes and transforms speak of
    rotation: Orientation
    crop: Box  # of the turned picture
    placed: Box  # of the output: it leaves a margin for `contain`, and overhangs for `cover`
    size: Size
    warp: Matrix | None = None  # from the output to the turned picture, with pixel centres at whole numbers
    border: str = "fill"
    window: Box | None = None  # the only part of the output that is made, for an overlay that is partly hidden
    hidden: tuple[int, int] = (0, 0)  # the first columns and rows of `stored`, which are no part of the picture

    @classmethod
    def whole(cls, size: Size) -> "Framing":
        """One that changes nothing."""
        return cls(size, UNROTATED, size, UNROTATED, Box(*size), Box(*size), size)

    @property
    def visible(self) -> Size:
        return Size(self.stored.width - self.hidden[0], self.stored.height - self.hidden[1])

    @property
    def orientation(self) -> Orientation:
        return self.source_orientation.then(self.rotation)

    @property
    def turned(self) -> Size:
        return self.rotation.apply(self.upright)

    @property
    def resamples(self) -> bool:
        """Whether any output pixel is more than a copy of a stored one."""
        return (
            bool(self.warp)
            or self.placed.size != self.crop.size
            or self.source_orientation.apply(self.visible) != self.upright
        )

    @property
    def pads(self) -> bool:
        return self.placed.width < self.size.width or self.placed.height < self.size.height

    @property
    def changes_nothing(self) -> bool:
        whole = self.size == self.stored == self.visible and self.crop == self.placed == Box(*self.stored)
        return whole and self.orientation == UNROTATED and not self.resamples

    @property
    def sums_across_first(self) -> bool:
        """Whether the sampler's own order, down and then across, would cost far more than the other.

        That needs a picture that becomes much taller and much narrower. The order affects the rounding.
        """
        shown = Size(*map(min, self.placed.size, self.size))
        spans = Size(*(-(-self.crop[axis] * shown[axis] // self.placed[axis]) for axis in (0, 1)))
        (width, height), (across, down) = self.orientation.apply(spans), self.orientation.apply(shown)
        down_first = width * max(height, down) + down * max(width, across)
        across_first = height * max(width, across) + across * max(height, down)
        return not self.warp and down_first > max(_CHEAP_SUMS, 16 * across_first)

    def showing(self, box: Box) -> "Framing":
        """Return one that makes little more than this box of the output, and at least one pixel."""
        starts = [min(max(box[2 + axis], 0), self.size[axis] - 1) for axis in (0, 1)]
        ends = [max(min(box[2 + axis] + box[axis], self.size[axis]), starts[axis] + 1) for axis in (0, 1)]
        for axis, flipped in enumerate(self.orientation.flips):  # the direct sampler starts at an even pixel
            if flipped:
                ends[axis] += (self.size[axis] - ends[axis]) % 2
            else:
                starts[axis] -= starts[axis] % 2
        return replace(self, window=Box(ends[0] - starts[0], ends[1] - starts[1], *starts))

    def with_warp(self, matrix: Matrix, is_inverse: bool) -> "Framing":
        backwards = matrix if is_inverse else matrices.inverse(matrix)
        assert backwards, "a singular matrix does not parse"
        return replace(self, warp=matrices.facing(backwards, self.size))

    @property
    def transform(self) -> list[list[float]]:
        """From the upright source to the output, with pixel edges at whole numbers."""
        crop, placed = self.crop, self.placed
        if self.warp:
            forwards = matrices.inverse(self.warp)
            assert forwards
            onwards = matrices.chain(matrices.EDGES_TO_CENTRES, forwards, matrices.CENTRES_TO_EDGES)
        else:
            across, down = placed.width / crop.width, placed.height / crop.height
            onwards = matrices.scaling(across, down, placed.left - crop.left * across, placed.top - crop.top * down)
        whole = matrices.chain(matrices.turning(self.rotation, self.upright), onwards)
        return [[number + 0.0 for number in whole[row : row + 3]] for row in (0, 3, 6)]  # the sum ends any -0.0


def build_framing(source: FrameFormat, options: Options, *, even: bool = False) -> Framing:
    """With `even`, the output's sides are rounded to even numbers wherever they are derived."""
    source_orientation = UNROTATED if options.as_stored else source.orientation
    upright = source_orientation.apply(
        source.visible if options.as_stored else square_pixel_size(source.visible, source.pixel_aspect)
    )
    rotation = ROTATIONS.get(options.rotate or "", UNROTATED).then(FLIPS.get(options.flip or "", UNROTATED))
    turned = rotation.apply(upright)
    crop = options.crop or Box(*turned)
    if crop.left + crop.width > turned.width or crop.top + crop.height > turned.height:
        raise UsageError(
            f"--crop {crop} reaches outside the picture, which is {turned}{' once turned' * (turned != upright)}. "
            "It is WIDTHxHEIGHT+LEFT+TOP: make it smaller, or move it."
        )
    size, placed = options.warp_size or crop.size, crop.size
    if options.resize:
        size, placed = _fit(crop.size, options.resize, options.fit or "stretch", not options.no_enlarge, even)
    elif even and not (options.crop or options.warp):  # the side that makes the pixels square is derived too
        exact = rotation.apply(source_orientation.apply(source.visible))
        size = placed = Size(*(side + side % 2 * (side != stored) for side, stored in zip(size, exact, strict=True)))
    check_limits(size, "The output", UsageError if options.resize or options.warp_size else InputError)
    if options.warp:
        framing = Framing(
            source.size, source_orientation, upright, rotation, crop, Box(*size), size, hidden=source.hidden
        )
        return replace(framing, border=options.border or "fill").with_warp(options.warp, options.warp_inverse)
    # Rounding towards zero puts the odd pixel, of margin or of overhang, at the right or the bottom.
    left, top = (int(Fraction(size[axis] - placed[axis], 2)) for axis in (0, 1))
    return Framing(
        source.size, source_orientation, upright, rotation, crop, Box(*placed, left, top), size, hidden=source.hidden
    )


def _fit(size: Size, resize: Resize, fit: str, enlarge: bool, even: bool) -> tuple[Size, Size]:
    """The output's size, and the picture's in it."""
    wanted = resize.apply(size, even)
    if fit == "stretch":
        stretched = wanted if enlarge else Size(*map(min, wanted, size))
        return stretched, stretched
    scale = (min if fit in ("contain", "inside") else max)(map(Fraction, wanted, size))
    placed = scaled(size, scale, even and fit in ("inside", "outside")) if enlarge or scale < 1 else size
    return {"contain": wanted, "cover": Size(*map(min, wanted, placed))}.get(fit, placed), placed
