"""Works out where the source picture lands in the output, from the rotation, the crops, the resize and the warp."""

import math
from dataclasses import dataclass, replace
from fractions import Fraction

from gpuconv.errors import InputError, UsageError
from gpuconv.model import geometry, matrices
from gpuconv.model.frames import FrameFormat
from gpuconv.model.geometry import FLIPS, ROTATIONS, UNROTATED, Box, Orientation, Resize, Size
from gpuconv.options.table import Options

# Resampling that sums fewer samples than this takes only some tens of milliseconds, so its order does not matter.
_CHEAP_SAMPLE_COUNT = 2**24


@dataclass(frozen=True)
class Framing:
    """The geometry of one conversion. The operations are applied in this order:

    1. `source_orientation` is applied to the stored frame, and the result is scaled to `upright`.
    2. `rotation` is applied, which gives a picture of the size `rotated`.
    3. The box `crop` is cut out of that picture, and scaled into the box `placed` of the output. If there is a `warp`,
       it maps the rotated picture to the output instead.
    """

    stored: Size
    source_orientation: Orientation  # The orientation that the file asks for.
    upright: Size  # The size as a player shows it, with square pixels. Reported sizes and transforms refer to it.
    rotation: Orientation  # The orientation that --rotate and --flip ask for.
    crop: Box
    # It leaves a margin for --fit contain, and reaches outside the output for --fit cover. --center-crop can do both.
    placed: Box
    size: Size  # The size of the output.
    # The matrix from the output to the rotated picture, with pixel centres at whole numbers.
    warp: matrices.Matrix | None = None
    border: str = "fill"  # What a warp reads outside the picture.
    window: Box | None = None  # If set, only this part of the output is computed. A partly hidden overlay uses it.
    hidden: tuple[int, int] = (0, 0)  # So many first columns and rows of `stored` are not part of the picture.

    @classmethod
    def whole(cls, size: Size) -> "Framing":
        """Return the framing that leaves a picture of this size unchanged."""
        return cls(size, UNROTATED, size, UNROTATED, Box(*size), Box(*size), size)

    @property
    def visible(self) -> Size:
        """The stored size without the hidden pixels."""
        return Size(self.stored.width - self.hidden[0], self.stored.height - self.hidden[1])

    @property
    def orientation(self) -> Orientation:
        """The whole change of orientation, from the stored frame to the output."""
        return self.source_orientation.then(self.rotation)

    @property
    def rotated(self) -> Size:
        """The size of the upright picture after --rotate."""
        return self.rotation.apply(self.upright)

    @property
    def resamples(self) -> bool:
        """Whether output pixels are interpolated. If not, each of them is a copy of a stored pixel."""
        makes_pixels_square = self.source_orientation.apply(self.visible) != self.upright
        return bool(self.warp) or self.placed.size != self.crop.size or makes_pixels_square

    @property
    def pads(self) -> bool:
        """Whether the picture leaves a margin in the output."""
        return self.placed.width < self.size.width or self.placed.height < self.size.height

    @property
    def changes_nothing(self) -> bool:
        is_whole = self.size == self.stored == self.visible and self.crop == self.placed == Box(*self.stored)
        return is_whole and self.orientation == UNROTATED and not self.resamples

    @property
    def sums_across_first(self) -> bool:
        """Whether to resample horizontally first, because the usual order (vertically first) would cost far more.

        This happens only if the picture becomes much taller and much narrower. The order affects the rounding.
        """
        shown = Size(*map(min, self.placed.size, self.size))
        read = Size(*(-(-self.crop[axis] * shown[axis] // self.placed[axis]) for axis in (0, 1)))
        (in_width, in_height), (out_width, out_height) = self.orientation.apply(read), self.orientation.apply(shown)
        vertical_first = in_width * max(in_height, out_height) + out_height * max(in_width, out_width)
        horizontal_first = in_height * max(in_width, out_width) + out_width * max(in_height, out_height)
        return not self.warp and vertical_first > max(_CHEAP_SAMPLE_COUNT, 16 * horizontal_first)

    def with_window(self, box: Box) -> "Framing":
        """Return a framing that computes little more than this box of the output, and at least one pixel."""
        starts = [min(max(box[2 + axis], 0), self.size[axis] - 1) for axis in (0, 1)]
        ends = [max(min(box[2 + axis] + box[axis], self.size[axis]), starts[axis] + 1) for axis in (0, 1)]
        for axis, flipped in enumerate(self.orientation.flips):  # The direct sampler must start at an even pixel.
            if flipped:
                ends[axis] += (self.size[axis] - ends[axis]) % 2
            else:
                starts[axis] -= starts[axis] % 2
        return replace(self, window=Box(ends[0] - starts[0], ends[1] - starts[1], *starts))

    def with_warp(self, matrix: matrices.Matrix, is_inverse: bool) -> "Framing":
        """Return this framing with a warp. The matrix maps the source to the output, or back if `is_inverse`."""
        backwards = matrix if is_inverse else matrices.inverse(matrix)
        assert backwards, "The parser of --warp refuses a singular matrix."
        return replace(self, warp=matrices.normalised(backwards, self.size))

    @property
    def transform(self) -> list[list[float]]:
        """The 3x3 matrix from the upright source to the output, with pixel edges at whole numbers."""
        crop, placed = self.crop, self.placed
        if self.warp:
            forwards = matrices.inverse(self.warp)
            assert forwards
            to_output = matrices.chain(matrices.EDGES_TO_CENTRES, forwards, matrices.CENTRES_TO_EDGES)
        else:
            scale_x, scale_y = placed.width / crop.width, placed.height / crop.height
            shift = placed.left - crop.left * scale_x, placed.top - crop.top * scale_y
            to_output = matrices.scaling(scale_x, scale_y, *shift)
        matrix = matrices.chain(matrices.orienting(self.rotation, self.upright), to_output)
        return [[number + 0.0 for number in matrix[row : row + 3]] for row in (0, 3, 6)]  # Adding 0.0 removes -0.0.


def build_framing(source: FrameFormat, options: Options, *, even: bool = False) -> Framing:
    """Work out the geometry that the options ask for, and raise an error if it is impossible.

    With `even`, each side of the output that is computed, and not given by the user, is rounded to an even number.
    """
    orientation = UNROTATED if options.as_stored else source.orientation
    pixel_aspect = Fraction(1) if options.as_stored else source.pixel_aspect
    upright = orientation.apply(geometry.square_pixel_size(source.visible, pixel_aspect))
    rotation = ROTATIONS.get(options.rotate or "", UNROTATED).then(FLIPS.get(options.flip or "", UNROTATED))
    rotated = rotation.apply(upright)
    crop = options.crop or Box(*rotated)
    if crop.left + crop.width > rotated.width or crop.top + crop.height > rotated.height:
        actual = f"{rotated} after the rotation" if rotated != upright else rotated
        raise UsageError(
            f"--crop {crop} reaches outside the picture, which is {actual}. "
            "The form is WIDTHxHEIGHT+LEFT+TOP. Make the box smaller, or move it."
        )
    size, placed = options.warp_size or crop.size, crop.size
    even = even and not options.center_crop  # That option gives both sides of the output.
    if options.resize:
        size, placed = _fit(crop.size, options.resize, options, even)
    elif options.shorter_side:
        size = placed = _with_shorter_side(crop.size, options.shorter_side, not options.no_enlarge, even)
    elif even and not (options.crop or options.warp):  # A side that was scaled to make pixels square is computed too.
        sides = zip(size, rotation.apply(orientation.apply(source.visible)), strict=True)
        size = placed = Size(*(side if side == stored else side + side % 2 for side, stored in sides))
    size = options.center_crop or size
    is_requested = options.resize or options.shorter_side or options.center_crop or options.warp_size
    geometry.check_limits(size, "The output", UsageError if is_requested else InputError)
    framing = Framing(source.size, orientation, upright, rotation, crop, Box(*size), size, hidden=source.hidden)
    if options.warp:
        return replace(framing, border=options.border or "fill").with_warp(options.warp, options.warp_inverse)
    left, top = (_centred_start(size[axis] - placed[axis], options) for axis in (0, 1))
    return replace(framing, placed=Box(*placed, left, top))


def _centred_start(margin: int, options: Options) -> int:
    """Return where a centred picture starts in the output. A negative `margin` is the number of pixels cut off."""
    half = Fraction(margin, 2)
    if options.rounding == "transformers":
        return math.ceil(half)
    if options.center_crop and margin < 0:
        return round(half)  # torchvision uses Python's `round`, which takes a half to the even number.
    return int(half)  # An odd margin or overhang has its extra pixel at the right or at the bottom.


def _with_shorter_side(size: Size, shorter: int, enlarge: bool, even: bool) -> Size:
    """Return the size that torchvision's `Resize(shorter)` gives. With `even`, an odd longer side grows by one."""
    if not enlarge and shorter > min(size):
        return geometry.scaled(size, Fraction(1), even)
    sides = (side * shorter // min(size) for side in size)
    return Size(*(side + side % 2 if even and side != shorter else side for side in sides))


def _letterboxed(size: Size, requested: Size) -> Size:
    """Return the size to which Ultralytics' `LetterBox` scales a picture.

    It computes in floats. So the rounding error of the scale decides whether an exact half goes up or down.
    """
    scale = min(requested.width / size.width, requested.height / size.height)
    return Size(*(max(1, round(side * scale)) for side in size))


def _fit(size: Size, resize: Resize, options: Options, even: bool) -> tuple[Size, Size]:
    """Return the size of the output, and the size to which the picture is scaled inside it."""
    requested, fit, enlarge = resize.apply(size, even), options.fit or "stretch", not options.no_enlarge
    if fit == "stretch":
        stretched = requested if enlarge else Size(*map(min, requested, size))
        return stretched, stretched
    scales = map(Fraction, requested, size)
    scale = min(scales) if fit in ("contain", "inside") else max(scales)
    even = even and fit in ("inside", "outside")
    if not enlarge and scale >= 1:
        placed = size
    elif options.rounding == "ultralytics" and not even:
        placed = _letterboxed(size, requested)
    else:
        placed = geometry.scaled(size, scale, even)
    return {"contain": requested, "cover": Size(*map(min, requested, placed))}.get(fit, placed), placed
