"""The palette of an indexed picture."""

from collections.abc import Sequence
from typing import NamedTuple

MAX_ENTRIES = 256


class Palette(NamedTuple):
    """The colours that a picture's indices stand for, stored as PNG stores them."""

    colours: bytes  # R, G and B for each entry
    alphas: bytes = b""  # for the first entries; all later ones are opaque
    from_png: bool = False  # Only a PNG stays a palette picture without --format index.

    @property
    def entries(self) -> int:
        return len(self.colours) // 3

    def index_of(self, rgba: Sequence[int]) -> int | None:
        """Return the first entry that shows this colour. All fully transparent entries look the same."""
        for index, alpha in enumerate(self.alphas.ljust(self.entries, b"\xff")):
            if alpha == rgba[3] and (not alpha or self.colours[3 * index : 3 * index + 3] == bytes(rgba[:3])):
                return index
        return None

    def with_entry(self, rgba: Sequence[int]) -> "Palette":
        """Return this palette with one more entry at its end."""
        alphas = self.alphas.ljust(self.entries, b"\xff") + bytes(rgba[3:]) if rgba[3] < 255 else self.alphas
        return self._replace(colours=self.colours + bytes(rgba[:3]), alphas=alphas)
