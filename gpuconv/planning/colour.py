"""What samples mean as colours: flags, tags and guesses, and the matrix that follows from them."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal

from gpuconv.errors import InputError
from gpuconv.planning.geometry import Size
from gpuconv.wording import listed

# Kr and Kb.
MATRICES = {
    "bt601": (0.299, 0.114),
    "bt709": (0.2126, 0.0722),
    "bt2020": (0.2627, 0.0593),
    "fcc": (0.30, 0.11),
    "smpte240m": (0.212, 0.087),
}
RANGES = ("limited", "full")
# Whether chroma is centred between luma samples (across, down). Otherwise it is co-sited with the first.
SITINGS = {"left": (False, True), "center": (True, True), "topleft": (False, False)}


@dataclass(frozen=True)
class Property:
    value: str
    origin: Literal["flag", "tag", "guess"]


@dataclass(frozen=True)
class Tags:
    """What a file says of its colours; None where it says nothing."""

    matrix: str | None = None
    range: str | None = None
    siting: str | None = None
    # The H.273 codes of the primaries and transfer, where the gamut is wider than sRGB's.
    wide_gamut: tuple[int, int] | None = None


@dataclass(frozen=True)
class Colour:
    matrix: Property
    range: Property
    siting: Property


def resolve_colour(size: Size, tags: Tags, flags: Tags) -> Colour:
    """A flag beats a tag, and a tag beats a guess. No other place guesses at colour."""

    def choose(name: str, flag: str | None, tag: str | None, guess: str, known: Collection[str]) -> Property:
        if flag:
            return Property(flag, "flag")
        if tag and tag not in known:
            raise InputError(
                f"The input is tagged with the {name} {tag}, which gpuconv does not convert. "
                f"If the tag is wrong, give --in-{name} {listed(known)}."
            )
        return Property(tag, "tag") if tag else Property(guess, "guess")

    high_definition = size.width >= 1280 or size.height > 576
    return Colour(
        choose("matrix", flags.matrix, tags.matrix, "bt709" if high_definition else "bt601", MATRICES),
        choose("range", flags.range, tags.range, "limited", RANGES),
        choose("siting", flags.siting, tags.siting, "left", SITINGS),
    )


def yuv_to_rgb_matrix(colour: Colour, depth: int, white: float) -> tuple[tuple[float, ...], ...]:
    """Rows of (Y, U, V, 1) coefficients, from stored codes straight to R, G and B in 0..white."""
    kr, kb = MATRICES[colour.matrix.value]
    kg = 1 - kr - kb
    unit, top = 2 ** (depth - 8), 2**depth - 1
    black, luma_span, chroma_span = (
        (0, top, top) if colour.range.value == "full" else (16 * unit, 219 * unit, 224 * unit)
    )
    rows = []
    for per_cb, per_cr in ((0, 2 * (1 - kr)), (-2 * kb * (1 - kb) / kg, -2 * kr * (1 - kr) / kg), (2 * (1 - kb), 0)):
        y, u, v = white / luma_span, white * per_cb / chroma_span, white * per_cr / chroma_span
        rows.append((y, u, v, -(y * black + (u + v) * 128 * unit)))
    return tuple(rows)
