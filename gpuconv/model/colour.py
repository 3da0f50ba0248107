"""The colour parameters of a frame, how they are chosen, and the matrices that convert between YUV and RGB."""

from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

from gpuconv.errors import InputError
from gpuconv.model.colour_space import Primaries
from gpuconv.model.formats import PixelFormat
from gpuconv.model.geometry import Size
from gpuconv.model.hdr import HdrMetadata, transfer_name
from gpuconv.model.text import listed

# Kr and Kb of each YUV matrix: the weights of red and of blue in luma.
MATRICES = {
    "bt601": (0.299, 0.114),
    "bt709": (0.2126, 0.0722),
    "bt2020": (0.2627, 0.0593),
    "fcc": (0.30, 0.11),
    "smpte240m": (0.212, 0.087),
}
# The code that ITU-T H.273 gives to each of these matrices.
MATRIX_CODES = {"bt709": 1, "fcc": 4, "bt601": 6, "smpte240m": 7, "bt2020": 9}
RANGES = ("limited", "full")
# For each chroma siting, whether a chroma sample is centred between its luma samples, horizontally and vertically.
# Where it is not centred, it is co-sited with the first of them.
SITINGS = {"left": (False, True), "center": (True, True), "topleft": (False, False)}

# A matrix with one row for each output channel. A row holds three coefficients and a bias.
ColourMatrix: TypeAlias = tuple[tuple[float, float, float, float], ...]


@dataclass(frozen=True)
class ColourProperty:
    """The value of one colour parameter, and whether it came from a flag, from a tag in the file, or from a guess."""

    value: str
    origin: Literal["flag", "tag", "guess"]


@dataclass(frozen=True)
class ColourTags:
    """The colour description that is stored in a file. A field is None if the file does not give it.

    A colour space may be given by codes, by a profile, or by chromaticities and a gamma. They count in that order, so a
    source whose format has another order clears the description that loses.
    """

    matrix: str | None = None
    range: str | None = None  # RGB and grey are full range, unless this says "limited".
    siting: str | None = None
    primaries: int | None = None  # An H.273 code.
    transfer: int | None = None  # An H.273 code.
    hdr: HdrMetadata = HdrMetadata()
    icc_profile: bytes | None = None  # An RGB or a grey profile.
    chromaticities: Primaries | None = None
    gamma: float | None = None  # Light is the signal to this power, such as 2.2.
    unusable_transfer: str | None = None  # The name of a curve that has no code, and that gpuconv cannot follow.


class ColourParameters(NamedTuple):
    """The four colour parameters as plain values: either those that the flags give, or those that were chosen."""

    matrix: str | None = None
    range: str | None = None
    siting: str | None = None
    transfer: str | None = None


@dataclass(frozen=True)
class Colour:
    """The colour parameters that were chosen for a frame, each with its origin.

    YUV has all four. Grey has only a range and a transfer. RGB has a range only if it is tagged as limited.
    """

    matrix: ColourProperty | None = None
    range: ColourProperty | None = None
    siting: ColourProperty | None = None
    transfer: ColourProperty | None = None

    @property
    def values(self) -> ColourParameters:
        """The parameters without their origins."""
        properties = self.matrix, self.range, self.siting, self.transfer
        return ColourParameters(*(property.value if property else None for property in properties))

    @property
    def is_hdr(self) -> bool:
        return self.values.transfer not in (None, "sdr")


def resolve_colour(format: PixelFormat, size: Size, tags: ColourTags, flags: ColourParameters) -> Colour:
    """Choose each colour parameter from its flag, or else from its tag, or else by a guess.

    This is the only function that guesses colour parameters.
    """
    transfer = _choose(flags.transfer, transfer_name(tags.transfer), "sdr")
    if format.is_numbers:
        return Colour(transfer=transfer)
    if format.model == "rgb":
        range_ = _choose(flags.range, tags.range, "full") if tags.range == "limited" else None
        return Colour(range=range_, transfer=transfer)
    if format.model == "gray":
        return Colour(range=_choose(flags.range, tags.range, "full"), transfer=transfer)
    matrix_for_size = "bt709" if size.width >= 1280 or size.height > 576 else "bt601"
    return Colour(
        _choose(flags.matrix, tags.matrix, matrix_for_size if transfer.value == "sdr" else "bt2020"),
        _choose(flags.range, tags.range, "limited"),
        _choose(flags.siting, tags.siting if format.is_subsampled else None, "left"),
        transfer,
    )


def _choose(flag: str | None, tag: str | None, guess: str) -> ColourProperty:
    if flag:
        return ColourProperty(flag, "flag")
    return ColourProperty(tag, "tag") if tag else ColourProperty(guess, "guess")


def refuse_unknown_tags(colour: Colour) -> None:
    """Raise InputError if a tag names a matrix or a chroma siting that gpuconv does not support."""
    for name, supported in (("matrix", list(MATRICES)), ("siting", list(SITINGS))):
        if (value := getattr(colour.values, name)) and value not in supported:
            raise InputError(
                f"The input is tagged with the {name} {value}, which gpuconv does not support. "
                f"If the tag is wrong, override it with --in-{name} {listed(supported)}."
            )


class Quantisation(NamedTuple):
    """How a value is stored as an integer code: `code = zero + span * value`.

    The value of luma is in 0..1, and that of chroma is in -0.5..0.5.
    """

    zero: float
    span: float


def quantisations(colour: Colour, depth: int) -> tuple[Quantisation, Quantisation]:
    """Return the quantisation of luma and that of chroma, for samples of `depth` bits."""
    unit, max_code = 2 ** (depth - 8), 2**depth - 1
    if colour.values.range == "limited":
        return Quantisation(16 * unit, 219 * unit), Quantisation(128 * unit, 224 * unit)
    return Quantisation(0, max_code), Quantisation(128 * unit, max_code)


def luma_weights(matrix: str | None) -> tuple[float, float, float]:
    """Return Kr, Kg and Kb of a matrix. For None, return those of BT.601, which are used to convert RGB to grey."""
    kr, kb = MATRICES[matrix or "bt601"]
    return kr, 1 - kr - kb, kb


def yuv_to_rgb(colour: Colour, depth: int, white: float) -> ColourMatrix:
    """Return the matrix that converts stored Y, U and V codes directly to R, G and B in 0..white."""
    kr, kg, kb = luma_weights(colour.values.matrix)
    luma, chroma = quantisations(colour, depth)
    rows = []
    for per_cb, per_cr in ((0, 2 * (1 - kr)), (-2 * kb * (1 - kb) / kg, -2 * kr * (1 - kr) / kg), (2 * (1 - kb), 0)):
        y, u, v = white / luma.span, white * per_cb / chroma.span, white * per_cr / chroma.span
        rows.append((y, u, v, -(y * luma.zero + (u + v) * chroma.zero)))
    return tuple(rows)


def yuv_to_yuv(source: Colour, source_depth: int, result: Colour, result_depth: int) -> ColourMatrix:
    """Return the matrix that converts stored Y, U and V codes to those of another matrix, range or depth."""
    columns = list(zip(*yuv_to_rgb(source, source_depth, 1), strict=True))
    rows = []
    for *weights, bias in rgb_to_yuv(result, result_depth, 1):
        y, u, v, offset = (sum(a * b for a, b in zip(weights, column, strict=True)) for column in columns)
        rows.append((y, u, v, offset + bias))
    return tuple(rows)


def rgb_to_yuv(colour: Colour, depth: int, white: float) -> ColourMatrix:
    """Return the matrix that converts R, G and B in 0..white directly to stored Y, U and V codes."""
    kr, kg, kb = luma_weights(colour.values.matrix)
    luma, chroma = quantisations(colour, depth)
    y, u, v = luma.span / white, chroma.span / white / (2 - 2 * kb), chroma.span / white / (2 - 2 * kr)
    return (
        (y * kr, y * kg, y * kb, luma.zero),
        (-u * kr, -u * kg, u * (1 - kb), chroma.zero),
        (v * (1 - kr), -v * kg, -v * kb, chroma.zero),
    )
