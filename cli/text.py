"""Numbers and names as the terminal shows them."""

import re
from datetime import timedelta
from typing import TypeAlias

Line: TypeAlias = tuple[str, str | None]  # with its style

# Control characters, which a file's name could use to redraw the terminal, and bytes that were not UTF-8.
_UNPRINTABLE = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def printable(text: str) -> str:
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def time_left(seconds: float) -> str:
    return f"{timedelta(seconds=min(round(seconds), 10**9))} left"


def duration(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds < 10 else f"{seconds:,.1f} s"
