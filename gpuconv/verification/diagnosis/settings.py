"""The settings of the fault model, which say how a converter departs from the Spec. Every default means "no fault"."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any, NamedTuple, TypeAlias

from gpuconv.model.colour import ColourMatrix
from gpuconv.model.formats import PixelFormat
from gpuconv.model.matrices import Matrix

Flips: TypeAlias = tuple[bool, bool]  # whether x is reversed, and whether y is
NO_FLIPS = (False, False)


class Padding(NamedTuple):
    """The stride and the start of each plane, in bytes."""

    strides: tuple[int, ...]
    starts: tuple[int, ...]


@dataclass(frozen=True)
class SamplingFaults:
    """Faults of the first stage, which reads the input's bytes and resamples them to the output's positions."""

    in_format: PixelFormat | None = None
    in_padding: Padding | None = None
    in_bits: tuple[int, int] | None = None  # A shift and a mask: a sample is `word >> shift & mask`.
    signed: str = ""  # The names of the components whose words are read as signed.
    # Chroma sample `(x // across, y // down)` is read, and the samples are `step` bytes apart: (across, down, step).
    chroma_index: tuple[int, int, int] | None = None
    flips: Flips = NO_FLIPS  # The picture is flipped, as --flip does it.
    shift: tuple[Fraction, Fraction] = (Fraction(0), Fraction(0))  # Added to read positions, in rotated input pixels.
    corners: bool = False  # A resize aligns the corner pixels, or a warp puts whole coordinates at pixel edges.
    ratios: tuple[Fraction, Fraction] | None = None  # The input pixels for each output pixel of a resize.
    warp: Matrix | None = None  # The matrix from the output to the input.
    filter: str | None = None
    antialias: bool | None = None
    chroma_filter: str | None = None
    chroma_antialias: bool | None = None
    in_siting: str | None = None
    out_siting: str | None = None
    chroma_rows: bool = False  # A 4:2:0 chroma row is addressed as `y * pitch / 4`.
    upsamples_first: bool = False  # Chroma is upsampled to the size of luma, and only then resized.
    raises_luma: bool = False  # Luma below limited-range black is raised to it.
    rounding: str | None = None  # Resampled values are rounded to whole codes, and ties go "up" or to "even".


@dataclass(frozen=True)
class ColourFaults:
    """Faults of the second stage, which converts the resampled components to the output's components."""

    in_swapped: bool = False  # U is swapped with V, or R with B.
    in_ranges: tuple[str, str] | None = None  # The range of luma, and the range of chroma.
    in_matrix: str | None = None
    # One range conversion too many: where it happens ("in", "rgb" or "out"), and 1 to expand or -1 to compress.
    extra_range_change: tuple[str, int] | None = None
    rgb_swapped: bool = False
    out_matrix: str | None = None
    out_ranges: tuple[str, str] | None = None
    out_swapped: bool = False
    # The error in the offsets of Y, U and V: whether it is in the "in" or "out" values, and what is added to each.
    offsets: tuple[str, tuple[float, float, float]] | None = None
    fitted_matrix: ColourMatrix | None = None  # It takes the place of all the fields above.
    truncates: str | None = None  # The matrix's "sums" are truncated, or each of their "terms", or only "chroma".
    clamps: tuple[bool, bool] = (True, True)  # Whether values are clamped at the bottom, and at the top.


@dataclass(frozen=True)
class StorageFaults:
    """Faults of the last stage, which writes the output's components as bytes."""

    out_format: PixelFormat | None = None
    out_padding: Padding | None = None
    out_flips: Flips = NO_FLIPS
    swapped_last: bool = False  # R is swapped with B after each was normalised with its own mean and deviation.
    normalisation: tuple[tuple[float, ...], tuple[float, ...]] | None = None  # The means, and the deviations.
    scale: float = 1.0
    alpha_scale: float = 1.0

    def scale_of(self, index: int) -> float:
        """Return the factor by which one component is too large."""
        return self.alpha_scale if index == 3 else self.scale


class FaultSettings(NamedTuple):
    """The faults of all three stages."""

    sampling: SamplingFaults = SamplingFaults()
    colour: ColourFaults = ColourFaults()
    storage: StorageFaults = StorageFaults()


NO_FAULTS = FaultSettings()


@dataclass(frozen=True)
class Variant:
    """One form of a fault. For example, "decodes with BT.709" is a variant of the fault `matrix`."""

    message: str
    changes: Mapping[str, Any]  # The fields of `FaultSettings` that it sets.
    # The options that make gpuconv give the same result. An option that takes no value has the value True.
    options: Mapping[str, object] = field(default_factory=dict)
    rare: bool = False  # A rare variant needs more evidence than the others.


def variant(message: str, options: Mapping[str, object] | None = None, rare: bool = False, **changes: Any) -> Variant:
    """Build a `Variant` whose changes are keyword arguments."""
    return Variant(message, changes, options or {}, rare)
