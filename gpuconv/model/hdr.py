"""What a signal means as light: primaries, transfer curves and peaks. Codes are those of ITU-T H.273."""

from typing import NamedTuple

TRANSFERS = ("sdr", "pq", "hlg")
TONEMAPS = ("auto", "on", "off")
HDR_TRANSFERS = {"pq": 16, "hlg": 18}

BT709, BT2020 = 1, 9  # the first is a curve's code too
_SMPTE_C = ((0.630, 0.340), (0.310, 0.595), (0.155, 0.070))
_P3 = ((0.680, 0.320), (0.265, 0.690), (0.150, 0.060))
# The x and y of red, green and blue.
PRIMARIES = {
    BT709: ((0.640, 0.330), (0.300, 0.600), (0.150, 0.060)),
    5: ((0.640, 0.330), (0.290, 0.600), (0.150, 0.060)),
    6: _SMPTE_C,
    7: _SMPTE_C,
    BT2020: ((0.708, 0.292), (0.170, 0.797), (0.131, 0.046)),
    11: _P3,
    12: _P3,
}
WIDE_PRIMARIES = (BT2020, 11, 12)
PRIMARIES_NAMES = {1: "bt709", 4: "bt470m", 5: "bt470bg", 6: "smpte170m", 7: "smpte240m", 8: "film", 9: "bt2020"}
PRIMARIES_NAMES |= {10: "smpte428", 11: "smpte431", 12: "smpte432", 22: "ebu3213"}

# In nits.
SDR_WHITE = 203.0
HLG_PEAK = DEFAULT_PEAK = 1000.0


class HdrMetadata(NamedTuple):
    """HDR's static metadata, in nits. Zero is unknown."""

    max_cll: int = 0
    max_fall: int = 0
    # The mastering display: x and y of red, green, blue and white, then its greatest and least luminance.
    mastering: tuple[float, ...] = ()

    @property
    def peak(self) -> float:
        return next(filter(is_plausible_peak, (self.max_cll, *self.mastering[8:9])), DEFAULT_PEAK)


class ToneMap(NamedTuple):
    transfer: str
    peak: float
    primaries: int


def is_plausible_peak(peak: float) -> bool:
    """Real files hold nonsense."""
    return 100 <= peak <= 10_000


def transfer_of(curve: int | None) -> str | None:
    return next((name for name, code in HDR_TRANSFERS.items() if code == curve), "sdr") if curve else None
