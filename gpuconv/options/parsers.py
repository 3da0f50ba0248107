"""Parsers for option values. Each takes a flag's text or the natural Python value.

A parser raises ValueError with what it expected; `parse_value` adds the flag and what was given.
"""

import math
import numbers
import os
import re
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from fractions import Fraction
from typing import Any

from gpuconv.model import matrices
from gpuconv.model.codecs import CODECS
from gpuconv.model.format_names import MISLEADING_NAMES
from gpuconv.model.formats import CAPTURE_FORMATS, COMMON_FORMATS, INDEX, SOURCE, PixelFormat, find_format
from gpuconv.model.geometry import MAX_SIDE, Box, Resize, Size
from gpuconv.model.selection import Selection
from gpuconv.model.text import listed
from gpuconv.system.host import is_possible_name

# Fifteen digits are enough for any real value, and fit every integer type that the value is later stored in.
_WHOLE = r"[0-9]{1,15}"
_DECIMAL = rf"(?:{_WHOLE}\.?|\.(?=[0-9]))(?:(?<=\.)[0-9]{{1,30}})?"
_BY = r"\s*[x\N{MULTIPLICATION SIGN}]\s*"
_NUMBER = re.compile(r"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:e[-+]?[0-9]{1,3})?")
_COMMA = re.compile(r"\s*[,;]\s*|\s+")

MAX_GAIN = 64
MAX_THREADS = 1024
MAX_GRID_SIDE = 1000
MAX_SECONDS = 10**9
MAX_RATE = 100_000
# --white, --mean and --std must lie between 1 / MAX_SCALE and MAX_SCALE, so that their ratios fit a float32.
MAX_SCALE = 1e12


@dataclass(frozen=True, eq=False)
class LayerArgument:
    """Another picture that an option names. `source` is a file's name or an array."""

    source: Any


def _text(value: object, separator: str = "") -> str:
    """Return the value as it would be typed. A sequence is joined by `separator`, with nothing for a None in it."""
    if separator and hasattr(value, "tolist"):
        value = value.tolist()
    if separator and isinstance(value, tuple | list):
        return separator.join("" if part is None else str(part) for part in value)
    return str(value).strip().lower()


def _match(pattern: str, text: str, expected: str) -> Sequence[str]:
    match = re.fullmatch(pattern, text)
    if not match:
        raise ValueError(expected)
    return match.groups("")


def _fits_a_float(number: Any) -> bool:
    """Return False for NaN, and for a number that is too large for a float."""
    return bool(abs(number.item() if hasattr(number, "item") else number) < 1e300)


def _numbers(value: object, expected: str) -> tuple[float, ...]:
    """Return the finite numbers in a list as it is typed or printed, or in nested sequences."""
    if isinstance(value, str):
        parts = _COMMA.split(re.sub(r"[][()]", "", value.lower().replace("\N{MINUS SIGN}", "-")).strip())
        values = tuple(float(part) if _NUMBER.fullmatch(part) else math.nan for part in parts)
    elif isinstance(value, float | numbers.Real) and not isinstance(value, bool) and _fits_a_float(value):
        return (float(value),)
    elif isinstance(value, tuple | list):
        values = tuple(number for part in value for number in _numbers(part, expected))
    elif hasattr(value, "tolist") and math.prod(getattr(value, "shape", ())) <= 16:
        return _numbers(value.tolist(), expected)
    else:
        values = ()
    if not values or not all(map(math.isfinite, values)):
        raise ValueError(expected)
    return values


def _wholes(value: object, expected: str, low: float, high: float = 1e15) -> tuple[int, ...]:
    values = _numbers(value, expected)
    if not all(number.is_integer() and low <= number <= high for number in values):
        raise ValueError(expected)
    return tuple(map(int, values))


def whole(expected: str, low: int, high: float = 1e15) -> Callable[[object], int]:
    def parse(value: object) -> int:
        number = int(_match(f"({_WHOLE})", _text(value), expected)[0])
        if not low <= number <= high:
            raise ValueError(expected)
        return number

    return parse


def byte_counts(expected: str, low: int) -> Callable[[object], tuple[int, ...]]:
    return lambda value: _wholes(value, expected, low)


def switch(value: object) -> bool:
    if value not in (True, False):
        raise ValueError("True or False")
    return bool(value)


def choice(names: Collection[str]) -> Callable[[object], str]:
    def parse(value: object) -> str:
        if _text(value) not in names:
            raise ValueError(listed(names))
        return _text(value)

    return parse


def pixel_format(value: object) -> PixelFormat:
    format = find_format(str(value).strip())
    if format is None:
        text = _text(value)
        if text in ("jpg", "jpeg", "png"):
            raise ValueError(f"a format of pixels (the output's name gives the file's type, as in frames/%06d.{text})")
        if like := text.startswith("yuvj") and find_format(text.replace("j", "")):
            raise ValueError(f"{like.name}, with --in-range full or --out-range full")
        if advice := MISLEADING_NAMES.get(text.removeprefix("v4l2_pix_fmt_")):
            raise ValueError(advice)
        if text.startswith("bayer"):
            raise ValueError(
                "bayer_ followed by an order (rggb, bggr, grbg or gbrg) and a depth (8, 10, 12, 14, 16, 10p or 12p)"
            )
        names = ", ".join(row.name for row in (*COMMON_FORMATS, *CAPTURE_FORMATS))
        raise ValueError(f"{names}, a sensor's format such as bayer_rggb8, or a planar format by FFmpeg's name")
    return format


def gains(value: object) -> tuple[float, float]:
    with suppress(ValueError):
        red, blue = map(float, _text(value, ",").split(","))
        if 0 < red <= MAX_GAIN and 0 < blue <= MAX_GAIN:
            return red, blue
    raise ValueError(f"two factors above 0 and at most {MAX_GAIN}, for red and for blue, such as 1.9,1.6")


def output_format(value: object) -> PixelFormat:
    return {INDEX.name: INDEX, SOURCE.name: SOURCE}.get(_text(value)) or pixel_format(value)


def size(value: object) -> Size:
    expected = "WIDTHxHEIGHT, such as 1920x1080, each at least 1"
    parsed = Size(*map(int, _match(f"({_WHOLE}){_BY}({_WHOLE})", _text(value, "x"), expected)))
    if min(parsed) < 1:
        raise ValueError(expected)
    return parsed


def grid(value: object) -> Size:
    expected = f"COLUMNSxROWS, such as 4x3, each from 1 to {MAX_GRID_SIDE:,}"
    parsed = Size(*map(int, _match(f"({_WHOLE}){_BY}({_WHOLE})", _text(value, "x"), expected)))
    if min(parsed) < 1 or max(parsed) > MAX_GRID_SIDE:
        raise ValueError(expected)
    return parsed


def resize(value: object) -> Resize:
    expected = "WxH, Wx, xH or a percentage, such as 640x360, 640x or 50%, above zero"
    width, height, percent = _match(rf"({_WHOLE})?{_BY}({_WHOLE})?|({_DECIMAL})\s*%", _text(value, "x"), expected)
    sides = [Fraction(number) for number in (width, height, percent) if number]
    if not sides or min(sides) == 0:
        raise ValueError(expected)
    if percent:
        return Resize(scale=Fraction(percent) / 100)
    return Resize(int(width) if width else None, int(height) if height else None)


def box(value: object) -> Box:
    expected = "WIDTHxHEIGHT+LEFT+TOP, such as 640x360+100+50, with no negative numbers and no empty side"
    if isinstance(value, str):
        value = ",".join(
            _match(rf"({_WHOLE}){_BY}({_WHOLE})\s*\+\s*({_WHOLE})\s*\+\s*({_WHOLE})", _text(value), expected)
        )
    values = _wholes(value, expected, 0)
    if len(values) != 4 or min(values[:2]) < 1:
        raise ValueError(expected)
    return Box(*values)


def point(value: object) -> tuple[int, ...]:
    expected = f"X,Y in whole pixels, such as 20,20, within {MAX_SIDE:,} either way"
    values = _wholes(value, expected, -MAX_SIDE, MAX_SIDE)
    if len(values) != 2:
        raise ValueError(expected)
    return values


def warp(value: object) -> matrices.Matrix:
    expected = "six finite numbers a,b,c,d,e,f, or nine for a perspective, row by row"
    values = _numbers(value, expected)
    if len(values) not in (6, 9) or getattr(value, "shape", ()) == (3, 2):
        raise ValueError(expected)
    matrix = (*values, 0.0, 0.0, 1.0)[:9]
    inverse = matrices.inverse(matrix)
    if not inverse or not matrices.inverse(inverse):
        raise ValueError("a matrix that can be inverted, since a singular one flattens the picture to a line")
    return matrix


def frame(value: object) -> int:
    expected = "a frame number, counted from 0, or back from -1 for the last frame"
    return int(_match(f"(-?{_WHOLE})", _text(value), expected)[0])


def _listed(value: object) -> list[object] | None:
    """Return the items of a list, an array, or text with commas. Return None for a single value."""
    items = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(items, str):
        return list(items.strip().removesuffix(",").split(",")) if "," in items else None
    return list(items) if isinstance(items, tuple | list) else None


def frames(value: object) -> Selection:
    expected = "START:STOP[:STEP], a list or a count, such as 10:20, -30:, ::5, 3,50,200 or 100"
    if isinstance(value, tuple):  # It could be read as the two or three numbers of a slice.
        raise ValueError("a list of frame numbers, an array, a slice or a range")
    if isinstance(value, range) and value.step > 0 and min(value.start, value.stop) < 0:
        raise ValueError("a range with no negative numbers (to count from the end, give a slice or a list)")
    if (items := _listed(value)) is not None:
        if not items:
            raise ValueError("at least one frame")
        return Selection().listing(int(_match(f"(-?{_WHOLE})", _text(item), expected)[0]) for item in items)
    if isinstance(value, slice | range):
        value = _text((value.start, value.stop, value.step), ":")
    text = re.sub(r"\s*:\s*", ":", _text(value))
    if re.fullmatch(f"-{_WHOLE}", text):
        raise ValueError(f"{text}: for the last frames, or :{text} for all but those")
    start, stop, step = _match(
        f"(-?{_WHOLE})?:(-?{_WHOLE})?(?::({_WHOLE})?)?", text if ":" in text else f"0:{text or '?'}", expected
    )
    if step and int(step) == 0:
        raise ValueError("a step of at least 1")
    selection = Selection(int(start or 0), int(stop) if stop else None, int(step or 1))
    end = selection.stop
    if end == 0 or (end and (selection.start < 0) == (end < 0) and not selection.candidates):
        raise ValueError("at least one frame, with STOP above START")
    return selection


def _fraction(text: str, expected: str) -> Fraction:
    above, below = _match(rf"({_DECIMAL}(?:e-?[0-9]{{1,2}})?)(?:\s*/\s*({_WHOLE}))?", text, expected)
    if below and not int(below):
        raise ValueError(expected)
    return Fraction(above) / int(below or 1)


def seconds(value: object) -> Fraction:
    expected = "seconds or [H:]M:S, such as 90, 1:30 or 0:01:30.5"
    text = _text(value.total_seconds() if isinstance(value, timedelta) else value)
    hours, minutes, rest = _match(f"(?:(?:({_WHOLE}):)?({_WHOLE}):)?(.+?) ?s?", text, expected)
    time = _fraction(rest, expected)
    if (minutes and time >= 60) or (hours and int(minutes) >= 60):
        raise ValueError(expected)
    time += 3600 * int(hours or 0) + 60 * int(minutes or 0)
    if time > MAX_SECONDS:
        raise ValueError(expected)
    return time


def times(value: object) -> tuple[Fraction, ...]:
    items = _listed(value)
    if items == []:
        raise ValueError("at least one time")
    return tuple(sorted({seconds(item) for item in items or [value]}, key=float))


def rate(value: object) -> Fraction:
    expected = f"frames per second, such as 2, 0.5 or 30000/1001, from 1/{MAX_RATE} to {MAX_RATE}"
    per_second = _fraction(_text(value, "/"), expected)
    if not Fraction(1, MAX_RATE) <= per_second <= MAX_RATE:
        raise ValueError(expected)
    # The float 1 / 3 is not exactly a third, but it means one.
    return per_second.limit_denominator(min(10**6, 2**30 // math.ceil(per_second)))


def _colour(value: object, pattern: str, expected: str) -> tuple[int, ...]:
    if not isinstance(value, str):
        parts = value.tolist() if hasattr(value, "tolist") else value
        if not isinstance(parts, tuple | list) or not all(
            isinstance(part, numbers.Integral) and 0 <= int(part) <= 255 for part in parts
        ):
            raise ValueError("a colour, as whole numbers from 0 to 255")
        value = "#" + bytes(map(int, parts)).hex()
    return tuple(bytes.fromhex(_match(pattern, _text(value), expected)[0]))


def fill(value: object) -> tuple[int, ...]:
    colour = _colour(value, "#((?:[0-9a-f]{2}){3,4})", "a colour, as '#RRGGBB' or '#RRGGBBAA' with the quotes")
    return colour if len(colour) == 4 else (*colour, 255)


def sample_value(value: object) -> float:
    """Parse a finite number. A whole number stays an int, so that reports show it as one."""
    expected = "a finite number, such as 255 or -1.5"
    text = _match(rf"([-+]?{_DECIMAL}(?:e[-+]?[0-9]{{1,2}})?)", _text(value), expected)[0]
    return int(float(text)) if float(text).is_integer() and abs(float(text)) < 2**53 else float(text)


def path(value: object) -> str:
    if not isinstance(value, str | os.PathLike) or not isinstance(name := os.fspath(value), str) or name in ("", "-"):
        raise ValueError("the name of a file")
    if not is_possible_name(name):
        raise ValueError("the name of a file, with only characters that a name can have")
    return name


def path_or_pipe(value: object) -> str:
    return "-" if value == "-" else path(value)


def table_path(value: object) -> str:
    if not (name := path(value)).lower().endswith((".csv", ".jsonl")):
        raise ValueError("the name of a file that ends in .csv or .jsonl")
    return name


def address(value: object) -> str:
    if not isinstance(value, str) or not value.strip():
        raise ValueError("local, or a scheduler's address such as tcp://host:8786")
    return "local" if _text(value) == "local" else value.strip()


def codec(value: object) -> str:
    return choice(CODECS)(next((name for name, row in CODECS.items() if _text(value) in row.aliases), value))


def picture(value: object) -> LayerArgument:
    if isinstance(value, str | os.PathLike) and os.fspath(value) not in ("", "-"):
        return LayerArgument(path(value))
    if getattr(value, "ndim", 0) not in (2, 3):
        raise ValueError("the name of a picture or a video, or an array of (height, width[, channels])")
    return LayerArgument(value)


def colour_or_picture(value: object) -> tuple[int, ...] | LayerArgument:
    """Parse the value of --blend. A name that looks like a colour is a picture if a file has that name."""
    is_hex = isinstance(value, str) and re.fullmatch("#[^./]*|[0-9a-f]{6}", _text(value)) and not os.path.exists(value)
    if is_hex or isinstance(value, tuple | list) or getattr(value, "ndim", 0) == 1:
        return _colour(value, "#([0-9a-f]{6})", "a colour, as '#RRGGBB' with the quotes, or the name of a picture")
    return picture(value)


def two_pictures(value: object) -> tuple[LayerArgument, ...]:
    if not isinstance(value, tuple | list) or len(value) != 2:
        raise ValueError("two pictures, one for each side of the blend")
    return tuple(map(picture, value))


def white(value: object) -> float:
    expected = "a number above zero, such as 255"
    values = _numbers(value, expected)
    if len(values) != 1 or not 1 / MAX_SCALE <= values[0] <= MAX_SCALE:
        raise ValueError(expected)
    return values[0]


def means(value: object) -> tuple[float, ...]:
    expected = "one number, or one for each channel, such as .485,.456,.406"
    values = _numbers(value, expected)
    if max(map(abs, values)) > MAX_SCALE:
        raise ValueError(expected)
    return values


def deviations(value: object) -> tuple[float, ...]:
    expected = "one number above zero, or one for each channel, such as .229,.224,.225"
    values = _numbers(value, expected)
    if not all(1 / MAX_SCALE <= number <= MAX_SCALE for number in values):
        raise ValueError(expected)
    return values


def dtype(names: Collection[str]) -> Callable[[object], str]:
    """Return a parser that takes a type's name, or the type object of NumPy, CuPy or PyTorch."""

    def parse(value: object) -> str:
        name = str(getattr(value, "__name__", value)).removeprefix("torch.")
        if "int" in name and name not in names:
            raise ValueError(f"{listed(names)} (for {name}, leave it out: the format gives the type of integers)")
        return choice(names)(name)

    return parse


def share(value: object) -> float:
    expected = "a number from 0 to 1, such as 0.25"
    number = float(_match(rf"({_DECIMAL}(?:e[-+]?[0-9]{{1,3}})?)", _text(value), expected)[0])
    if number > 1:
        raise ValueError(expected)
    return number


def device(value: object) -> str:
    return _match("(auto|cpu|reference|cuda(?::[0-9]{1,4})?)", _text(value), "auto, cuda, cuda:N, cpu or reference")[0]


def decibels(value: object) -> float:
    expected = "a PSNR in dB from 1 to 200, such as 40"
    values = _numbers(value, expected)
    if len(values) != 1 or not 1 <= values[0] <= 200:
        raise ValueError(expected)
    return values[0]


def steps(value: object) -> float:
    expected = "a number of 8-bit steps from 0 to 255, such as 2"
    values = _numbers(value, expected)
    if len(values) != 1 or not 0 <= values[0] <= 255:
        raise ValueError(expected)
    return values[0]
