"""The transfer characteristics and the metadata of HDR. All numeric codes are those of ITU-T H.273."""

from typing import NamedTuple

TRANSFERS = ("sdr", "pq", "hlg")
TONEMAPS = ("auto", "on", "off")
HDR_TRANSFERS = {"pq": 16, "hlg": 18}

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


def is_plausible_peak(peak: float) -> bool:
    """Return whether a peak luminance in nits can be believed. Real files often hold meaningless values."""
    return 100 <= peak <= 10_000


def transfer_name(code: int | None) -> str | None:
    """Return "pq", "hlg" or "sdr" for a code of transfer characteristics, or None if there is no code."""
    return next((name for name, hdr_code in HDR_TRANSFERS.items() if hdr_code == code), "sdr") if code else None
