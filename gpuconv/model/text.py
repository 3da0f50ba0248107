"""Small pieces of text that messages and reports share."""

import shlex
import sys
from collections.abc import Iterable


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "s")


def listed(words: Iterable[str], last: str = "or") -> str:
    *rest, final = words
    return f"{', '.join(rest)} {last} {final}" if rest else final


def install_command(extra: str) -> str:
    """The command. This Python's pip knows gpuconv already, wherever it came from, and fetches only what is missing."""
    return f"{shlex.quote(sys.executable)} -m pip install 'gpuconv[{extra}]'"
