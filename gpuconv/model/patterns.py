"""Numbered file names, in and out."""

import re
from dataclasses import dataclass

NUMBER = re.compile(r"%(0[0-9]{1,2}|[0-9]?)d")  # not `%20d`, as in My%20dog.png
_MAX_DIGITS = 64


@dataclass(frozen=True)
class Pattern:
    """File names such as `clip_%06d.png`. Only the number is special: any other `%` is just text."""

    prefix: str = ""
    digits: int = 6
    suffix: str = ".png"

    @classmethod
    def parse(cls, name: str) -> "Pattern | None":
        """None unless it has exactly one number, of a sensible width."""
        match NUMBER.split(name):
            case [prefix, digits, suffix] if int(digits or 0) <= _MAX_DIGITS:
                return cls(prefix, int(digits or 1), suffix)
        return None

    def name(self, number: int) -> str:
        return f"{self.prefix}{number:0{self.digits}d}{self.suffix}"

    def digits_in(self, name: str) -> str:
        return name.removeprefix(self.prefix).removesuffix(self.suffix)

    def matches(self, name: str) -> bool:
        number = self.digits_in(name)
        return bool(re.fullmatch("[0-9]{1,255}", number)) and self.name(int(number)) == name
