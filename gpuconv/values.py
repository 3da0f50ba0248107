"""Parsers for option values. Each takes a flag's text or the natural Python value.

A parser raises ValueError with what it expected; `Options.parse` adds the flag and what was given.
"""

import numbers
import os
import re
from collections.abc import Callable, Collection, Sequence
from fractions import Fraction

from gpuconv.planning.formats import Format, find_format
from gpuconv.planning.geometry import Resize, Size
from gpuconv.planning.selection import Selection
from gpuconv.wording import listed

# Long enough for any real value, and short enough for every integer type that it reaches.
_WHOLE = r"[0-9]{1,15}"
_DECIMAL = rf"(?:{_WHOLE}\.?|\.(?=[0-9]))(?:(?<=\.)[0-9]{{1,30}})?"
_BY = r"\s*[x\N{MULTIPLICATION SIGN}]\s*"

MAX_THREADS = 1024


def _text(value: object, separator: str = "") -> str:
    """The value as it would be typed. With a separator, a sequence is joined by it, and None is a gap."""
    if separator and isinstance(value, tuple | list):
        return separator.join("" if part is None else str(part) for part in value)
    return str(value).strip().lower()


def _match(pattern: str, text: str, expected: str) -> Sequence[str]:
    match = re.fullmatch(pattern, text)
    if not match:
        raise ValueError(expected)
    return match.groups("")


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


def pixel_format(allowed: Sequence[Format]) -> Callable[[object], Format]:
    def parse(value: object) -> Format:
        found = find_format(_text(value))
        if found is None or found not in allowed:
            raise ValueError(f"{listed(row.name for row in allowed)} (no other format is supported here)")
        return found

    return parse


def size(value: object) -> Size:
    expected = "WIDTHxHEIGHT, such as 1920x1080, each at least 1"
    parsed = Size(*map(int, _match(f"({_WHOLE}){_BY}({_WHOLE})", _text(value, "x"), expected)))
    if min(parsed) < 1:
        raise ValueError(expected)
    return parsed


def resize(value: object) -> Resize:
    expected = "WxH, Wx, xH or a percentage, such as 640x360, 640x or 50%, above zero"
    width, height, percent = _match(rf"({_WHOLE})?{_BY}({_WHOLE})?|({_DECIMAL})\s*%", _text(value, "x"), expected)
    given = [Fraction(number) for number in (width, height, percent) if number]
    if not given or min(given) == 0:
        raise ValueError(expected)
    if percent:
        return Resize(scale=Fraction(percent) / 100)
    return Resize(int(width) if width else None, int(height) if height else None)


def index(value: object) -> int:
    return int(_match(f"({_WHOLE})", _text(value), "a frame number, counted from 0")[0])


def frames(value: object) -> Selection:
    expected = "START:STOP[:STEP] with no negative numbers, or a count, such as 10:20, ::5 or 100"
    if isinstance(value, slice | range):
        value = _text((value.start, value.stop, value.step), ":")
    text = re.sub(r"\s*:\s*", ":", _text(value))
    start, stop, step = _match(
        f"({_WHOLE})?:({_WHOLE})?(?::({_WHOLE})?)?", text if ":" in text else f"0:{text or '?'}", expected
    )
    if step and int(step) == 0:
        raise ValueError("a step of at least 1")
    selection = Selection(int(start or 0), int(stop) if stop else None, int(step or 1))
    if selection.count(None) == 0:
        raise ValueError("at least one frame, with STOP above START")
    return selection


def colour(value: object) -> tuple[int, int, int]:
    expected = "a colour, as '#RRGGBB' with the quotes (blending with a picture is not supported)"
    if isinstance(value, tuple | list):
        if not all(isinstance(part, numbers.Integral) and 0 <= int(part) <= 255 for part in value):
            raise ValueError("three whole numbers from 0 to 255")
        value = "#" + bytes(value).hex()
    red, green, blue = bytes.fromhex(_match("#([0-9a-f]{6})", _text(value), expected)[0])
    return red, green, blue


def share(value: object) -> float:
    expected = "a number from 0 to 1, such as 0.25"
    number = float(_match(rf"({_DECIMAL}(?:e[-+]?[0-9]{{1,3}})?)", _text(value), expected)[0])
    if number > 1:
        raise ValueError(expected)
    return number


def device(value: object) -> str:
    return _match("(auto|cpu|reference|cuda(?::[0-9]{1,4})?)", _text(value), "auto, cuda, cuda:N, cpu or reference")[0]


def threads(value: object) -> int:
    expected = f"a whole number from 1 to {MAX_THREADS}"
    count = int(_match(f"({_WHOLE})", _text(value), expected)[0])
    if not 1 <= count <= MAX_THREADS:
        raise ValueError(expected)
    return count


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
