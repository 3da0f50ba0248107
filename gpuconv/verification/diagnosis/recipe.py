"""How a converter departs from the Spec. Every default means that it does not."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from fractions import Fraction
from typing import Any, NamedTuple, TypeAlias

from gpuconv.model.colour import ColourMatrix
from gpuconv.model.formats import PixelFormat

Flips: TypeAlias = tuple[bool, bool]  # across, down
NO_FLIPS = (False, False)


class Padding(NamedTuple):
    """For each plane, in bytes."""

    strides: tuple[int, ...]
    starts: tuple[int, ...]


@dataclass(frozen=True)
class SamplingFaults:
    """From the input's bytes to its components at the output's positions."""

    in_format: PixelFormat | None = None
    in_padding: Padding | None = None
    in_bits: tuple[int, int] | None = None  # a sample is `word >> first & second`
    plane_flips: Flips = NO_FLIPS  # of each stored plane, whatever its siting
    flips: Flips = NO_FLIPS  # as --flip
    shift: tuple[Fraction, Fraction] = (Fraction(0), Fraction(0))  # of where it reads, in pixels of the turned input
    corners: str | None = None  # aligned in the "picture", or in each of the "planes"; or a warp's at pixel "edges"
    filter: str | None = None
    antialias: bool | None = None
    chroma_filter: str | None = None
    chroma_antialias: bool | None = None
    in_siting: str | None = None
    out_siting: str | None = None
    chroma_rows: bool = False
    converts_first: bool = False  # chroma is brought to the luma's size, and resized from there
    raises_luma: bool = False  # to limited range's black
    rounds_between: str | None = None  # resampled samples are whole codes again, with ties going "up" or to "even"


@dataclass(frozen=True)
class Colouring:
    """From those to the output's components."""

    in_swapped: bool = False  # U with V, or R with B
    in_ranges: tuple[str, str] | None = None  # of luma and of chroma
    in_matrix: str | None = None
    again: tuple[str, int] | None = None  # one more expansion (1) or compression (-1), of "in", "rgb" or "out"
    rgb_swapped: bool = False
    out_matrix: str | None = None
    out_ranges: tuple[str, str] | None = None
    out_swapped: bool = False
    rows: ColourMatrix | None = None  # fitted, in place of all the above
    truncates: str | None = None  # the "sums", or each of their "terms"
    clamps: tuple[bool, bool] = (True, True)  # below, above


@dataclass(frozen=True)
class Storing:
    """From those to the output's bytes."""

    out_format: PixelFormat | None = None
    out_padding: Padding | None = None
    out_flips: Flips = NO_FLIPS
    swapped_last: bool = False  # R with B, after each has had its own mean and deviation
    scale: float = 1.0
    alpha_scale: float = 1.0


@dataclass(frozen=True)
class Recipe:
    sampling: SamplingFaults = field(default_factory=SamplingFaults)
    colouring: Colouring = field(default_factory=Colouring)
    storing: Storing = field(default_factory=Storing)

    @classmethod
    def of(cls, changes: Mapping[str, Any]) -> "Recipe":
        """Each change goes to the stage that has such a field."""
        parts: dict[type, dict[str, Any]] = {SamplingFaults: {}, Colouring: {}, Storing: {}}
        for name, value in changes.items():
            parts[_STAGES[name]][name] = value
        return cls(*(stage(**given) for stage, given in parts.items()))


_STAGES = {one.name: stage for stage in (SamplingFaults, Colouring, Storing) for one in fields(stage)}
CORRECT = Recipe()


@dataclass(frozen=True)
class Variant:
    """One way to have a fault."""

    says: str
    changes: Mapping[str, Any]
    # The options with which gpuconv does the same. The value True is a switch.
    options: Mapping[str, object] = field(default_factory=dict)
    rare: bool = False  # so it needs more evidence than its neighbours


def variant(says: str, options: Mapping[str, object] | None = None, /, rare: bool = False, **changes: Any) -> Variant:
    return Variant(says, changes, options or {}, rare)
