"""What samples mean as colours: flags, tags and guesses, and the matrix that follows from them."""

from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

from gpuconv.errors import InputError
from gpuconv.model.formats import PixelFormat
from gpuconv.model.geometry import Size
from gpuconv.model.hdr import HdrMetadata, transfer_of
from gpuconv.model.text import listed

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
class ColourProperty:
    value: str
    origin: Literal["flag", "tag", "guess"]


@dataclass(frozen=True)
class ColourTags:
    """What a file says of its colours; None where it says nothing."""

    matrix: str | None = None
    range: str | None = None
    siting: str | None = None
    primaries: int | None = None  # this and the curve are H.273 codes
    transfer: int | None = None
    hdr: HdrMetadata = HdrMetadata()
    icc_profile: bytes | None = None


class ColourParameters(NamedTuple):
    """The properties that flags give, or the values that they were settled to."""

    matrix: str | None = None
    range: str | None = None
    siting: str | None = None
    transfer: str | None = None


@dataclass(frozen=True)
class Colour:
    """RGB has only a transfer, and grey a range too."""

    matrix: ColourProperty | None = None
    range: ColourProperty | None = None
    siting: ColourProperty | None = None
    transfer: ColourProperty | None = None

    @property
    def values(self) -> ColourParameters:
        return ColourParameters(
            *(part.value if part else None for part in (self.matrix, self.range, self.siting, self.transfer))
        )

    @property
    def is_hdr(self) -> bool:
        return self.values.transfer not in (None, "sdr")


def resolve_colour(format: PixelFormat, size: Size, tags: ColourTags, flags: ColourParameters) -> Colour:
    """A flag beats a tag, and a tag beats a guess. No other place guesses at colour."""

    def choose(flag: str | None, tag: str | None, guess: str) -> ColourProperty:
        return (
            ColourProperty(flag, "flag")
            if flag
            else ColourProperty(tag, "tag")
            if tag
            else ColourProperty(guess, "guess")
        )

    transfer = choose(flags.transfer, transfer_of(tags.transfer), "sdr")
    if format.model == "rgb":
        return Colour(transfer=transfer)
    if format.model == "gray":
        return Colour(range=choose(flags.range, tags.range, "full"), transfer=transfer)
    by_size = "bt709" if size.width >= 1280 or size.height > 576 else "bt601"
    return Colour(
        choose(flags.matrix, tags.matrix, by_size if transfer.value == "sdr" else "bt2020"),
        choose(flags.range, tags.range, "limited"),
        choose(flags.siting, tags.siting if format.is_subsampled else None, "left"),
        transfer,
    )


def refuse_unknown_tags(colour: Colour) -> None:
    for name, value, known in (
        ("matrix", colour.values.matrix, [*MATRICES]),
        ("siting", colour.values.siting, [*SITINGS]),
    ):
        if value and value not in known:
            raise InputError(
                f"The input is tagged with the {name} {value}, which gpuconv does not convert. "
                f"If the tag is wrong, give --in-{name} {listed(known)}."
            )


# Three coefficients and a bias for each channel.
ColourMatrix: TypeAlias = tuple[tuple[float, float, float, float], ...]


class Quantisation(NamedTuple):
    """A stored code is `zero + span * value`."""

    zero: float
    span: float


def quantisations(colour: Colour, depth: int) -> tuple[Quantisation, Quantisation]:
    """For luma, and for chroma."""
    unit, top = 2 ** (depth - 8), 2**depth - 1
    if colour.values.range == "limited":
        return Quantisation(16 * unit, 219 * unit), Quantisation(128 * unit, 224 * unit)
    return Quantisation(0, top), Quantisation(128 * unit, top)


def luma_weights(matrix: str | None) -> tuple[float, float, float]:
    """With no matrix, those that make grey of RGB."""
    kr, kb = MATRICES[matrix or "bt601"]
    return kr, 1 - kr - kb, kb


def yuv_to_rgb(colour: Colour, depth: int, white: float) -> ColourMatrix:
    """From stored codes straight to R, G and B in 0..white."""
    kr, kg, kb = luma_weights(colour.values.matrix)
    luma, chroma = quantisations(colour, depth)
    rows = []
    for per_cb, per_cr in ((0, 2 * (1 - kr)), (-2 * kb * (1 - kb) / kg, -2 * kr * (1 - kr) / kg), (2 * (1 - kb), 0)):
        y, u, v = white / luma.span, white * per_cb / chroma.span, white * per_cr / chroma.span
        rows.append((y, u, v, -(y * luma.zero + (u + v) * chroma.zero)))
    return tuple(rows)


def rgb_to_yuv(colour: Colour, depth: int, white: float) -> ColourMatrix:
    """From R, G and B in 0..white straight to stored codes."""
    kr, kg, kb = luma_weights(colour.values.matrix)
    luma, chroma = quantisations(colour, depth)
    y, u, v = luma.span / white, chroma.span / white / (2 - 2 * kb), chroma.span / white / (2 - 2 * kr)
    return (
        (y * kr, y * kg, y * kb, luma.zero),
        (-u * kr, -u * kg, u * (1 - kb), chroma.zero),
        (v * (1 - kr), -v * kg, -v * kb, chroma.zero),
    )
