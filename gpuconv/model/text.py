"""Small pieces of text that messages and reports share."""

import shlex
import sys
from collections.abc import Iterable


def counted(count: int, noun: str) -> str:
    """Return a count with its noun, such as "1 frame" or "1,200 frames"."""
    return f"{count:,} {noun}" + ("" if count == 1 else "s")


def listed(words: Iterable[str], last: str = "or") -> str:
    """Join words as in "a, b or c". `last` is the word that comes before the final one."""
    *rest, final = words
    return f"{', '.join(rest)} {last} {final}" if rest else final


def install_command(extra: str) -> str:
    """Return the shell command that installs one of gpuconv's extras.

    It uses the pip of the running Python. That pip already knows gpuconv, wherever it was installed from, so it
    downloads only the missing packages.
    """
    return f"{shlex.quote(sys.executable)} -m pip install 'gpuconv[{extra}]'"
