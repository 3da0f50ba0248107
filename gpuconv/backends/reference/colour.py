"""Converts between code values, YUV and RGB, with the formulas as the standards write them."""

from gpuconv.backends.reference.samples import Floats, Value
from gpuconv.model.colour import Colour

# Kr and Kb, which are the weights of red and of blue in luma.
_LUMA_WEIGHTS = {
    "bt601": (0.299, 0.114),
    "bt709": (0.2126, 0.0722),
    "bt2020": (0.2627, 0.0593),
    "fcc": (0.30, 0.11),
    "smpte240m": (0.212, 0.087),
}


def decoded(code: Value, name: str, colour: Colour, bits: int) -> Value:
    """Return the value of a code of component `name`. U and V are from -0.5 to 0.5, and the others from 0 to 1."""
    k, limited = 2.0 ** (bits - 8), colour.values.range == "limited"
    if name in "UV":
        return (code / k - 128) / 224 if limited else (code - 128 * k) / (2.0**bits - 1)
    return (code / k - 16) / 219 if limited and name != "A" else code / (2.0**bits - 1)


def encoded(value: Value, name: str, colour: Colour, bits: int) -> Value:
    """Return the unrounded code of a value. This is the inverse of `decoded`."""
    k, limited = 2.0 ** (bits - 8), colour.values.range == "limited"
    if name in "UV":
        return k * (128 + 224 * value) if limited else 128 * k + (2.0**bits - 1) * value
    return k * (16 + 219 * value) if limited and name != "A" else (2.0**bits - 1) * value


def to_rgb(y: Floats, pb: Floats, pr: Floats, matrix: str | None) -> list[Floats]:
    kr, kb = _LUMA_WEIGHTS[matrix or ""]
    red = y + 2 * (1 - kr) * pr
    blue = y + 2 * (1 - kb) * pb
    return [red, (y - kr * red - kb * blue) / (1 - kr - kb), blue]


def to_yuv(red: Value, green: Value, blue: Value, matrix: str | None) -> list[Value]:
    kr, kb = _LUMA_WEIGHTS[matrix or ""]
    y = kr * red + (1 - kr - kb) * green + kb * blue
    return [y, (blue - y) / (2 * (1 - kb)), (red - y) / (2 * (1 - kr))]


def grey(red: Value, green: Value, blue: Value) -> Value:
    """Return the grey level of a colour, which always uses the weights of BT.601."""
    return to_yuv(red, green, blue, "bt601")[0]
