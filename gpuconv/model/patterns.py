"""Patterns for numbered file names, which both inputs and outputs use."""

import re
from dataclasses import dataclass

# This matches `%d`, `%6d` and `%06d`. It does not match `%20d`, which appears in names such as My%20dog.png.
NUMBER = re.compile(r"%(0[0-9]{1,2}|[0-9]?)d")
_MAX_DIGITS = 64


@dataclass(frozen=True)
class Pattern:
    """A pattern such as `clip_%06d.png`. Only the number is special: any other `%` is ordinary text."""

    prefix: str = ""
    digits: int = 6
    suffix: str = ".png"

    @classmethod
    def parse(cls, name: str) -> "Pattern | None":
        """Return the pattern in a name, or None unless the name has exactly one number, of at most 64 digits."""
        match NUMBER.split(name):
            case [prefix, digits, suffix] if int(digits or 0) <= _MAX_DIGITS:
                return cls(prefix, int(digits or 1), suffix)
        return None

    def name(self, number: int) -> str:
        """Return the name of the file with this number."""
        return f"{self.prefix}{number:0{self.digits}d}{self.suffix}"

    def digits_in(self, name: str) -> str:
        """Return the part of a name between the prefix and the suffix."""
        return name.removeprefix(self.prefix).removesuffix(self.suffix)

    def matches(self, name: str) -> bool:
        """Return whether the pattern gives exactly this name for some number."""
        number = self.digits_in(name)
        return bool(re.fullmatch("[0-9]{1,255}", number)) and self.name(int(number)) == name
