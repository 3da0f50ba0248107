"""Colour spaces: the primaries and the transfer characteristics that give RGB values their meaning.

All numeric codes are those of ITU-T H.273.
"""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeAlias

Chromaticity: TypeAlias = tuple[float, float]  # CIE x and y


class Primaries(NamedTuple):
    """The chromaticities of red, green, blue and white."""

    red: Chromaticity
    green: Chromaticity
    blue: Chromaticity
    white: Chromaticity = (0.3127, 0.3290)  # D65


class Transfer(NamedTuple):
    """Transfer characteristics. For the kind "power", light is `gain * signal ** gamma`."""

    kind: Literal["srgb", "power", "pq", "hlg"]
    gamma: float = 1.0
    gain: float = 1.0


BT709, BT2020, DISPLAY_P3 = 1, 9, 12  # These are codes of primaries. 1 is also the code of BT.709's transfer.
_SMPTE_C = Primaries((0.630, 0.340), (0.310, 0.595), (0.155, 0.070))
_P3 = Primaries((0.680, 0.320), (0.265, 0.690), (0.150, 0.060))
_ILLUMINANT_C = (0.310, 0.316)
# Each row has FFmpeg's name for the primaries, and their chromaticities.
_PRIMARIES_ROWS = {
    BT709: ("bt709", Primaries((0.640, 0.330), (0.300, 0.600), (0.150, 0.060))),
    4: ("bt470m", Primaries((0.670, 0.330), (0.210, 0.710), (0.140, 0.080), _ILLUMINANT_C)),
    5: ("bt470bg", Primaries((0.640, 0.330), (0.290, 0.600), (0.150, 0.060))),
    6: ("smpte170m", _SMPTE_C),
    7: ("smpte240m", _SMPTE_C),
    8: ("film", Primaries((0.681, 0.319), (0.243, 0.692), (0.145, 0.049), _ILLUMINANT_C)),
    BT2020: ("bt2020", Primaries((0.708, 0.292), (0.170, 0.797), (0.131, 0.046))),
    10: ("smpte428", Primaries((1.0, 0.0), (0.0, 1.0), (0.0, 0.0), (1 / 3, 1 / 3))),
    11: ("smpte431", _P3._replace(white=(0.314, 0.351))),
    DISPLAY_P3: ("smpte432", _P3),
    22: ("ebu3213", Primaries((0.630, 0.340), (0.295, 0.605), (0.155, 0.077))),
}
PRIMARIES = {code: primaries for code, (_, primaries) in _PRIMARIES_ROWS.items()}
PRIMARIES_NAMES = {code: name for code, (name, _) in _PRIMARIES_ROWS.items()}
ORDINARY_PRIMARIES = (BT709, 5, 6, 7)  # Those of BT.709 and BT.601 are so close to sRGB's that they count as sRGB's.

SRGB_TRANSFER, LINEAR_TRANSFER = Transfer("srgb"), Transfer("power")
PQ_TRANSFER, HLG_TRANSFER = Transfer("pq"), Transfer("hlg")
# The transfer characteristics of SDR video count as sRGB's, because players show the two alike. A space's own code
# is the first one that is listed for it.
TRANSFER_CODES = dict.fromkeys((13, 1, 4, 5, 6, 7, 11, 12, 14, 15), SRGB_TRANSFER)
TRANSFER_CODES |= {8: LINEAR_TRANSFER, 16: PQ_TRANSFER, 17: Transfer("power", 2.6, 52.37 / 48), 18: HLG_TRANSFER}
# These codes do not say how a picture should look, so gpuconv cannot follow them.
LOG_TRANSFERS = {9: "logarithmic (100:1)", 10: "logarithmic (316:1)"}


@dataclass(frozen=True)
class ColourSpace:
    """What the RGB or grey values of a picture mean.

    Most spaces have primaries and transfer characteristics, and the kernels convert between those. An ICC profile may
    describe any other space. Then one or both of those fields are None, and only LittleCMS can convert it.
    """

    primaries: Primaries | None
    transfer: Transfer | None
    profile: bytes | None = field(default=None, repr=False)  # only if the other two fields do not describe it

    @property
    def is_hdr(self) -> bool:
        return self.transfer in (PQ_TRANSFER, HLG_TRANSFER)

    @property
    def is_linear(self) -> bool:
        return self.transfer == LINEAR_TRANSFER

    @property
    def has_srgb_primaries(self) -> bool:
        return self.primaries == PRIMARIES[BT709]

    @property
    def primaries_code(self) -> int | None:
        return next((code for code, primaries in PRIMARIES.items() if primaries == self.primaries), None)

    @property
    def codes(self) -> tuple[int, int] | None:
        """The codes of the primaries and of the transfer characteristics, or None unless both have one."""
        transfer = next((code for code, transfer in TRANSFER_CODES.items() if transfer == self.transfer), None)
        return (self.primaries_code, transfer) if self.primaries_code and transfer else None

    @property
    def name(self) -> str:
        """The name that reports and manifests use, such as "display-p3", "bt2020-pq" or "srgb-gamma-1.8"."""
        if name := next((name for name, space in COLOUR_SPACES.items() if space == self), None):
            return name
        if not self.transfer or self.profile:
            return "icc"
        names = {space.primaries: name for name, space in reversed(COLOUR_SPACES.items())}
        primaries = names.get(self.primaries) or PRIMARIES_NAMES.get(self.primaries_code or 0, "custom")
        if self.transfer.kind != "power":
            return f"{primaries}-{self.transfer.kind}"
        return f"{primaries}-linear" if self.is_linear else f"{primaries}-gamma-{self.transfer.gamma:.3g}"


SRGB = ColourSpace(PRIMARIES[BT709], SRGB_TRANSFER)
LINEAR = ColourSpace(PRIMARIES[BT709], LINEAR_TRANSFER)
# These are the values of --in-colorspace.
COLOUR_SPACES = {
    "srgb": SRGB,
    "display-p3": ColourSpace(_P3, SRGB_TRANSFER),
    "bt2020": ColourSpace(PRIMARIES[BT2020], SRGB_TRANSFER),
    "adobe-rgb": ColourSpace(Primaries((0.64, 0.33), (0.21, 0.71), (0.15, 0.06)), Transfer("power", 563 / 256)),
    "linear": LINEAR,
}
OUTPUT_SPACES = ("auto", "keep", "srgb", "display-p3")  # These are the values of --colorspace.


class Conversion(NamedTuple):
    """A change of colour space. It is relative colorimetric, and clips the colours that the result cannot hold."""

    source: ColourSpace
    result: ColourSpace
    peak: float | None = None  # If HDR becomes SDR, this is the luminance in nits from which it is tone-mapped.
