"""Colour primaries, transfer characteristics and HDR metadata. All numeric codes are those of ITU-T H.273."""

from typing import NamedTuple

TRANSFERS = ("sdr", "pq", "hlg")
TONEMAPS = ("auto", "on", "off")
HDR_TRANSFERS = {"pq": 16, "hlg": 18}

BT709, BT2020 = 1, 9  # These are codes of primaries. 1 is also the code of BT.709's transfer characteristics.
_SMPTE_C = ((0.630, 0.340), (0.310, 0.595), (0.155, 0.070))
_P3 = ((0.680, 0.320), (0.265, 0.690), (0.150, 0.060))
# The chromaticity coordinates x and y of red, green and blue, by the code of the primaries.
PRIMARIES = {
    BT709: ((0.640, 0.330), (0.300, 0.600), (0.150, 0.060)),
    5: ((0.640, 0.330), (0.290, 0.600), (0.150, 0.060)),
    6: _SMPTE_C,
    7: _SMPTE_C,
    BT2020: ((0.708, 0.292), (0.170, 0.797), (0.131, 0.046)),
    11: _P3,
    12: _P3,
}
WIDE_GAMUT_PRIMARIES = (BT2020, 11, 12)
PRIMARIES_NAMES = {1: "bt709", 4: "bt470m", 5: "bt470bg", 6: "smpte170m", 7: "smpte240m", 8: "film", 9: "bt2020"}
PRIMARIES_NAMES |= {10: "smpte428", 11: "smpte431", 12: "smpte432", 22: "ebu3213"}

# These luminances are in nits (cd/m2).
SDR_WHITE = 203.0
HLG_PEAK = DEFAULT_PEAK = 1000.0


class HdrMetadata(NamedTuple):
    """The static metadata of HDR video. Luminances are in nits, and 0 means that the value is unknown."""

    max_cll: int = 0  # The maximum content light level.
    max_fall: int = 0  # The maximum frame-average light level.
    # The mastering display: x and y of red, green, blue and white, and then its maximum and minimum luminance.
    mastering: tuple[float, ...] = ()

    @property
    def peak(self) -> float:
        """The peak luminance: the first plausible value of MaxCLL and the display's maximum, or else the default."""
        return next(filter(is_plausible_peak, (self.max_cll, *self.mastering[8:9])), DEFAULT_PEAK)


class ToneMap(NamedTuple):
    """The HDR signal that is tone-mapped: "pq" or "hlg", its peak luminance in nits, and the code of its primaries."""

    transfer: str
    peak: float
    primaries: int


def is_plausible_peak(peak: float) -> bool:
    """Return whether a peak luminance in nits can be believed. Real files often hold meaningless values."""
    return 100 <= peak <= 10_000


def transfer_name(code: int | None) -> str | None:
    """Return "pq", "hlg" or "sdr" for a code of transfer characteristics, or None if there is no code."""
    return next((name for name, hdr_code in HDR_TRANSFERS.items() if hdr_code == code), "sdr") if code else None
