"""Formats text and times for the terminal."""

import re
from typing import NamedTuple

# This matches control characters, with which a file's name could redraw the terminal, and bytes that were not UTF-8.
_UNPRINTABLE = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


class Line(NamedTuple):
    """One line of a report, with its style in the notation of the `rich` library."""

    text: str
    style: str | None = None


def printable(text: str) -> str:
    """Replace each character that is unsafe on a terminal with its Python escape sequence."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def aligned(*rows: tuple[str, str]) -> list[Line]:
    """Lay out pairs of a name and a description in two columns."""
    width = max(len(name) for name, _ in rows)
    return [Line(f"{name:<{width}}   {description}") for name, description in rows]


def duration(seconds: float) -> str:
    """Format a time in seconds, with two decimals below 10 s and one decimal from there on."""
    return f"{seconds:.2f} s" if seconds < 10 else f"{seconds:,.1f} s"
