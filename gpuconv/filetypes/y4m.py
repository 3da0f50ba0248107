"""Reads and writes the header of a YUV4MPEG2 (y4m) stream.

The header can state the range and the chroma siting, but not the matrix or the transfer characteristics.
"""

import re
from fractions import Fraction

from gpuconv.errors import InputError
from gpuconv.model.colour import ColourParameters, ColourTags
from gpuconv.model.formats import FORMATS, PixelFormat, find_format
from gpuconv.model.frames import FrameFormat
from gpuconv.model.geometry import Size, check_limits

SIGNATURE = b"YUV4MPEG2"
MARKER = b"FRAME\n"  # This line comes before each frame.

# The header's parameter C holds a code for the pixel format. The codes for 8-bit 4:2:0 also give the chroma siting.
_SITINGS = {"420jpeg": "center", "420mpeg2": "left", "420paldv": "topleft", "420": "center"}
_NAMES = {
    **dict.fromkeys(_SITINGS, "i420"),
    **{"411": "yuv411p", "422": "i422", "444": "i444", "444alpha": "yuva444p", "mono": "gray"},
    **{f"{ratio}p{depth}": f"yuv{ratio}p{depth}" for ratio in (420, 422, 444) for depth in (9, 10, 12, 14, 16)},
    **{f"mono{depth}": f"gray{depth}" for depth in (9, 10, 12, 16)},
}
_FORMATS = {code: format for code, name in _NAMES.items() if (format := find_format(name))}
# The pixel formats that y4m can hold.
FORMAT_NAMES = tuple(dict.fromkeys(format.name for format in _FORMATS.values()))


def parse_header(name: str, line: bytes) -> tuple[FrameFormat, Fraction | None, str | None]:
    """Parse the part of the header line that follows the signature. `name` names the file in messages.

    Return the frame format, the frame rate if it is given, and the field order if the video is interlaced.
    """
    words = line.decode("latin-1").split()
    parameters = {word[0]: word[1:] for word in words}
    extensions = dict(word.upper().partition("=")[::2] for word in words if word[0] == "X")

    def numbers(letter: str, pattern: str, default: str = "") -> list[int]:
        if not re.fullmatch(pattern, text := parameters.get(letter, default)):
            fault = f"has {letter + text[:20]!a}, which is invalid" if letter in parameters else f"lacks {letter}"
            raise InputError(f"{name} is a damaged y4m file (its header {fault}). Copy or save it again.")
        return [int(number) for number in text.split(":")]

    def ratio(letter: str) -> Fraction | None:
        numerator, denominator = numbers(letter, "[0-9]{1,10}:[0-9]{1,10}", "0:0")
        return Fraction(numerator, denominator) if numerator and denominator else None

    size = Size(*(numbers(letter, "0*[1-9][0-9]{0,17}")[0] for letter in "WH"))
    check_limits(size, name, InputError)
    code = parameters.get("C", extensions.get("XYSCSS", "")).lower()
    if code and code not in _FORMATS:
        raise InputError(f"{name} holds {code[:20]!a} samples, which gpuconv does not read. Save it as 420 or 444.")
    range_ = {"FULL": "full", "LIMITED": "limited"}.get(extensions.get("XCOLORRANGE", ""))
    format, tags = _FORMATS.get(code, FORMATS["i420"]), ColourTags(range=range_, siting=_SITINGS.get(code))
    frame_format = FrameFormat.packed(format, size, tags, pixel_aspect=ratio("A") or Fraction(1), decoded=True)
    return frame_format, ratio("F"), {"t": "top", "b": "bottom"}.get(parameters.get("I", ""))


def header(format: PixelFormat, size: Size, colour: ColourParameters, rate: Fraction) -> bytes:
    """Return the header line for progressive frames with square pixels."""
    codes = (code for code, candidate in _FORMATS.items() if candidate.name == format.name)
    code = next(code for code in codes if _SITINGS.get(code, colour.siting) == colour.siting)
    rate = rate.limit_denominator(max(1, min(2**20, int(2**30 / rate))))  # Other programs read 32-bit numbers.
    parameters = f"W{size.width} H{size.height} F{max(rate.numerator, 1)}:{rate.denominator} Ip A1:1 C{code}"
    return SIGNATURE + f" {parameters} XCOLORRANGE={str(colour.range).upper()}\n".encode()
