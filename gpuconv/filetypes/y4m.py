"""The header of a YUV4MPEG2 stream, read and written. It can give a range and a siting, but no matrix or transfer."""

import re
from fractions import Fraction

from gpuconv.errors import InputError
from gpuconv.model.colour import ColourParameters, ColourTags
from gpuconv.model.formats import FORMATS, PixelFormat, find_format
from gpuconv.model.frames import FrameFormat
from gpuconv.model.geometry import Size, check_limits

SIGNATURE = b"YUV4MPEG2"
MARKER = b"FRAME\n"

SITINGS = {"420jpeg": "center", "420mpeg2": "left", "420paldv": "topleft", "420": "center"}
_NAMES = {
    **dict.fromkeys(SITINGS, "i420"),
    **{"411": "yuv411p", "422": "i422", "444": "i444", "444alpha": "yuva444p", "mono": "gray"},
    **{f"{ratio}p{depth}": f"yuv{ratio}p{depth}" for ratio in (420, 422, 444) for depth in (9, 10, 12, 14, 16)},
    **{f"mono{depth}": f"gray{depth}" for depth in (9, 10, 12, 16)},
}
_FORMATS = {code: found for code, name in _NAMES.items() if (found := find_format(name))}
HELD = tuple(dict.fromkeys(format.name for format in _FORMATS.values()))


def parse_header(name: str, line: bytes) -> tuple[FrameFormat, Fraction | None, str | None]:
    """The picture, the rate and the first field, from what follows the signature."""
    words = line.decode("latin-1").split()
    given = {word[0]: word[1:] for word in words}
    extras = dict(word.upper().partition("=")[::2] for word in words if word[0] == "X")

    def numbers(letter: str, pattern: str, default: str = "") -> list[int]:
        if not re.fullmatch(pattern, text := given.get(letter, default)):
            fault = f"its header has {letter + text[:20]!a}" if letter in given else f"its header lacks {letter}"
            raise InputError(f"{name} is a damaged y4m file ({fault}). Copy or save it again.")
        return [int(number) for number in text.split(":")]

    def ratio(letter: str) -> Fraction | None:
        above, below = numbers(letter, "[0-9]{1,10}:[0-9]{1,10}", "0:0")
        return Fraction(above, below) if above and below else None

    size = Size(*(numbers(letter, "0*[1-9][0-9]{0,17}")[0] for letter in "WH"))
    check_limits(size, name, InputError)
    code = given.get("C", extras.get("XYSCSS", "")).lower()
    if code and code not in _FORMATS:
        raise InputError(f"{name} holds {code[:20]!a} samples, which gpuconv does not read. Save it as 420 or 444.")
    range_ = {"FULL": "full", "LIMITED": "limited"}.get(extras.get("XCOLORRANGE", ""))
    tags = ColourTags(range=range_, siting=SITINGS.get(code))
    frame_format = FrameFormat.packed(
        _FORMATS.get(code, FORMATS["i420"]), size, tags, pixel_aspect=ratio("A") or Fraction(1), decoded=True
    )
    return frame_format, ratio("F"), {"t": "top", "b": "bottom"}.get(given.get("I", ""))


def header(format: PixelFormat, size: Size, colour: ColourParameters, rate: Fraction) -> bytes:
    codes = (code for code, found in _FORMATS.items() if found.name == format.name)
    code = next(code for code in codes if SITINGS.get(code, colour.siting) == colour.siting)
    rate = rate.limit_denominator(max(1, min(2**20, int(2**30 / rate))))  # readers take 32-bit numbers
    return (
        SIGNATURE
        + (
            f" W{size.width} H{size.height} F{max(rate.numerator, 1)}:{rate.denominator} Ip A1:1 C{code} "
            f"XCOLORRANGE={str(colour.range).upper()}\n"
        ).encode()
    )
