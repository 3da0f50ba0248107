"""Describes the bits of the formats whose samples share bytes.

A row of such a format is a run of equal blocks. The bits of a block are numbered as in one little-endian integer.
"""

from typing import NamedTuple


class Field(NamedTuple):
    """One sample in a block. It has `bits` bits from bit `start`. If it is split, `low_bits` more follow below them."""

    component: str
    start: int
    bits: int
    low_start: int = 0
    low_bits: int = 0


class Packing(NamedTuple):
    """One block of a packed format. The fields of each component are listed from left to right in the picture."""

    pixels: int
    bytes: int
    fields: tuple[Field, ...]
    word: str  # the type of the elements, when a frame is held in an array
    ones: int = 0  # The unused bits are ignored on input. On output, those in this mask are set.
    row_alignment: int = 1  # Unless a stride is given, each row is padded to a multiple of this many bytes.

    def fields_of(self, component: str) -> tuple[Field, ...]:
        return tuple(field for field in self.fields if field.component == component)

    def depth_of(self, component: str) -> int:
        field = self.fields_of(component)[0]
        return field.bits + field.low_bits


def one_word(**widths: int) -> Packing:
    """Return the packing of one pixel in a word. The components are given from the lowest bits up."""
    fields, start = [], 0
    for component, bits in widths.items():
        fields.append(Field(component, start, bits))
        start += bits
    word_bits = 16 if start <= 16 else 32
    return Packing(1, word_bits // 8, tuple(fields), f"uint{word_bits}", ones=2**word_bits - 2**start)


def mipi(depth: int) -> Packing:
    """Return MIPI CSI-2's packing: the top eight bits of each pixel, and then one byte with all their low bits."""
    low_bits = depth - 8
    pixels = 8 // low_bits
    fields = tuple(Field("Y", 8 * x, 8, 8 * pixels + low_bits * x, low_bits) for x in range(pixels))
    return Packing(pixels, pixels + 1, fields, "uint8")


# Three samples fill the low 30 bits of each of four words.
V210 = Packing(
    pixels=6,
    bytes=16,
    fields=tuple(Field(name, 32 * (slot // 3) + 10 * (slot % 3), 10) for slot, name in enumerate("UYVY" * 3)),
    word="uint32",
    row_alignment=128,
)
