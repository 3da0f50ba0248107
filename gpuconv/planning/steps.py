"""The per-pixel steps, with their numbers in the order that kernels/common/steps.h reads them."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from gpuconv.model.colour import ColourMatrix, luma_weights
from gpuconv.planning.passes import Step, StepKind

LEAST_ALPHA = 1 / 1024  # that still has a colour, once resampled
WEIGHT_EPSILON = 1e-5


def _four(numbers: Sequence[float], rest: float = 0.0) -> tuple[float, ...]:
    return (*numbers, *[rest] * (4 - len(numbers)))


def scale(factors: Sequence[float], biases: Sequence[float] = ()) -> tuple[Step, ...]:
    """No step, if it would change nothing."""
    if all(factor == 1 for factor in factors) and not any(biases):
        return ()
    return (Step(StepKind.SCALE, len(factors), _four(factors, 1.0) + _four(biases)),)


def matrix(rows: ColourMatrix) -> Step:
    return Step(StepKind.MATRIX, len(rows), tuple(number for row in rows for number in row))


def fill(values: Sequence[float]) -> Step:
    return Step(StepKind.FILL, len(values), _four(values))


def mix_colour(values: Sequence[float], share: float) -> Step:
    return Step(
        StepKind.SCALE, len(values), _four([1 - share] * len(values)) + _four([share * value for value in values])
    )


def mix(channels: int, share: float, gain: float = 1.0) -> Step:
    return Step(StepKind.MIX, channels, (1 - share, share * gain))


def weigh(channels: int, gain: float = 1.0) -> Step:
    return Step(StepKind.WEIGH, channels, (gain, WEIGHT_EPSILON))


@dataclass
class StepList:
    """The steps so far, and what they leave: grey or RGB in 0..white, with any alpha in the fourth channel."""

    white: float
    colours: int
    alpha: bool = False
    steps: list[Step] = field(default_factory=list)

    @property
    def channels(self) -> int:
        return 4 if self.alpha else self.colours

    def values_of(self, colour: Sequence[int]) -> list[float]:
        """Eight-bit RGB or RGBA in these channels and units."""
        *rgb, alpha = (code * self.white / 255 for code in (*colour, 255)[:4])
        if self.colours == 1:
            rgb = [sum(weight * value for weight, value in zip(luma_weights(None), rgb, strict=True))] * 3
        return [*rgb, alpha][: self.channels]

    def add(self, kind: StepKind, channels: int, *numbers: float) -> None:
        self.steps.append(Step(kind, channels, numbers))

    def clamping(self) -> Step:
        return Step(StepKind.CLAMP, self.channels, (self.white,))

    def premultiply(self) -> None:
        self.add(StepKind.PREMULTIPLY, self.colours, 1 / self.white)

    def unpremultiply(self) -> None:
        self.add(StepKind.UNPREMULTIPLY, self.colours, self.white, self.white * LEAST_ALPHA)

    def flatten(self, colour: Sequence[int]) -> None:
        self.alpha = False
        self.add(StepKind.FLATTEN, self.colours, *_four(self.values_of(colour)), 1 / self.white)

    def fill(self, colour: Sequence[int], sampled: int) -> None:
        """A sampler may leave anything in an uncovered pixel, so all that it read is replaced, used or not."""
        self.steps.append(fill(self.values_of(colour))._replace(channels=max(self.channels, sampled)))

    def mask(self, second_white: float, mask_white: float) -> None:
        self.add(StepKind.MASK, self.channels, self.white / second_white, 1 / mask_white)

    def overlay(self, overlay_white: float, opacity: float) -> None:
        self.add(StepKind.OVERLAY, self.channels, self.white / overlay_white, opacity / overlay_white, self.white)

    def transform(self, rows: ColourMatrix) -> None:
        """Rows that speak of R, G and B, whether or not these are one grey."""
        self.steps.append(
            matrix(rows if self.colours == 3 else tuple((r + g + b, 0, 0, bias) for r, g, b, bias in rows))
        )

    def set_colours(self, colours: int) -> None:
        if colours != self.colours:
            self.steps.append(matrix(((*luma_weights(None), 0),) if colours == 1 else ((1, 0, 0, 0),) * 3))
            self.colours = colours
