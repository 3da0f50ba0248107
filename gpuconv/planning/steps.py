"""Builds the per-pixel steps. Each step has its numbers in the order in which `kernels/common/steps.h` reads them."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from gpuconv.model.colour import ColourMatrix, luma_weights
from gpuconv.planning.passes import Step, StepKind

_MIN_ALPHA = 1 / 1024  # A resampled pixel with less alpha than this has no reliable colour, and becomes black.
_WEIGHT_EPSILON = 1e-5  # This is added to the sum of two weights, so that nothing is divided by zero.


def _four(numbers: Sequence[float], padding: float = 0.0) -> tuple[float, ...]:
    """Pad a list of numbers to four, one for each channel that a pixel can have."""
    return (*numbers, *[padding] * (4 - len(numbers)))


def scale(factors: Sequence[float], biases: Sequence[float] = ()) -> tuple[Step, ...]:
    """Return a step that multiplies each channel by a factor and adds a bias, or no step if nothing would change."""
    if all(factor == 1 for factor in factors) and not any(biases):
        return ()
    return (Step(StepKind.SCALE, len(factors), _four(factors, 1.0) + _four(biases)),)


def matrix(rows: ColourMatrix) -> Step:
    """Return a step that computes one channel for each row, from the first three channels."""
    return Step(StepKind.MATRIX, len(rows), tuple(number for row in rows for number in row))


def fill(values: Sequence[float]) -> Step:
    """Return a step that gives these values to the pixels that the picture does not cover."""
    return Step(StepKind.FILL, len(values), _four(values))


def mix_colour(values: Sequence[float], weight: float) -> Step:
    """Return a step that blends each pixel with a constant colour. `weight` is the colour's weight, in 0..1."""
    factors, biases = [1 - weight] * len(values), [weight * value for value in values]
    return Step(StepKind.SCALE, len(values), _four(factors) + _four(biases))


def mix(channels: int, weight: float, gain: float = 1.0) -> Step:
    """Return a step that blends in the second picture with a constant weight. `gain` scales that picture first."""
    return Step(StepKind.MIX, channels, (1 - weight, weight * gain))


def weigh(channels: int, gain: float = 1.0) -> Step:
    """Return a step that blends in the second picture by two weight maps. `gain` scales that picture first."""
    return Step(StepKind.WEIGH, channels, (gain, _WEIGHT_EPSILON))


@dataclass
class StepList:
    """The steps of a pass that is being built, and a description of the pixel that they produce.

    That pixel has 1 or 3 `colours` (grey or RGB), with values in 0..white. Any alpha is in the fourth channel.
    """

    white: float
    colours: int
    alpha: bool = False
    steps: list[Step] = field(default_factory=list)

    @property
    def channels(self) -> int:
        """The number of channels that a step must change to cover the whole pixel."""
        return 4 if self.alpha else self.colours

    def values_of(self, colour: Sequence[float]) -> list[float]:
        """Convert an 8-bit RGB or RGBA colour to the channels and the units of the current pixel."""
        *rgb, alpha = (code * self.white / 255 for code in (*colour, 255)[:4])
        if self.colours == 1:
            rgb = [sum(weight * value for weight, value in zip(luma_weights(None), rgb, strict=True))] * 3
        return [*rgb, alpha][: self.channels]

    def clamp_step(self) -> Step:
        """Return a step that clamps the current channels to 0..white. The step is not added to the list."""
        return Step(StepKind.CLAMP, self.channels, (self.white,))

    def premultiply(self) -> None:
        """Add a step that multiplies the colours by alpha."""
        self._add(StepKind.PREMULTIPLY, self.colours, 1 / self.white)

    def unpremultiply(self) -> None:
        """Add a step that divides the colours by alpha."""
        self._add(StepKind.UNPREMULTIPLY, self.colours, self.white, self.white * _MIN_ALPHA)

    def flatten(self, colour: Sequence[float]) -> None:
        """Add a step that composites the pixel over a colour. After it, the pixel has no alpha."""
        self.alpha = False
        self._add(StepKind.FLATTEN, self.colours, *_four(self.values_of(colour)), 1 / self.white)

    def fill(self, colour: Sequence[float], sampled_channels: int) -> None:
        """Add a step that gives a colour to the pixels that the picture does not cover.

        A sampler may leave any value in such a pixel, so the step replaces all sampled channels, even unused ones.
        """
        self._add(StepKind.FILL, max(self.channels, sampled_channels), *_four(self.values_of(colour)))

    def mask(self, gain: float, mask_white: float) -> None:
        """Add a step that blends in the second picture by a mask. `gain` scales that picture first."""
        self._add(StepKind.MASK, self.channels, gain, 1 / mask_white)

    def overlay(self, overlay_white: float, opacity: float) -> None:
        """Add a step that composites the overlay over the pixel."""
        self._add(StepKind.OVERLAY, self.channels, self.white / overlay_white, opacity / overlay_white, self.white)

    def apply_matrix(self, rows: ColourMatrix) -> None:
        """Add a step for a matrix with three inputs. If the pixel is grey, its one value stands for all three."""
        if self.colours == 1:
            rows = tuple((r + g + b, 0, 0, bias) for r, g, b, bias in rows)
        self.steps.append(matrix(rows))

    def set_colours(self, colours: int) -> None:
        """Add a step that converts the pixel to grey (1) or to RGB (3), unless it is that already."""
        if colours != self.colours:
            self.steps.append(matrix(((*luma_weights(None), 0),) if colours == 1 else ((1, 0, 0, 0),) * 3))
            self.colours = colours

    def _add(self, kind: StepKind, channels: int, *numbers: float) -> None:
        self.steps.append(Step(kind, channels, numbers))
