"""What the headers of a packet say about the picture in it, and the code that H.264 and HEVC share to read them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import NamedTuple

# The arguments are a position in the packet and a number of bytes. Fewer bytes may come back at the packet's end.
ReadPacket = Callable[[int, int], bytes]

_START_CODE, _ESCAPE = b"\0\0\1", b"\0\0\3"
_SLICE_HEADER_BYTES = 32  # All the fields of a slice header that matter here lie within so many bytes.
_PARAMETER_SET_BYTES = 2048  # So do those of a parameter set.
# These SEI messages apply to later pictures too: the mastering display, the light level, and the preferred transfer.
_LASTING_SEI = (137, 144, 147)
_FILM_GRAIN_SEI = 19


class UnsureError(Exception):
    """The packets do not show for certain which frames the decoder would give. The message is for developers."""


class Picture(NamedTuple):
    """The one picture in a packet."""

    order: tuple[int, int]  # This rises in display order.
    is_keyframe: bool = False  # The decoder marks it as a keyframe.
    # A new decoder that starts here gives exactly this frame, and all those that are shown after it.
    is_entry: bool = False
    is_closed: bool = False  # It is an entry, and no later packet depends on an earlier one.
    is_reference: bool = True  # Later pictures of the same temporal layer may depend on it.
    layer: int = 0  # Pictures of higher temporal layers may depend on it, even if it is not a reference.
    is_shown: bool = True


class PictureReader(ABC):
    """Describes the packets of one stream, which it must be given in the stored order."""

    # A running decoder can go on at an entry that is not closed, if the second part of `order` has risen by less than
    # this since the last picture that it decoded. Otherwise it would put the frames in the wrong order.
    reach = 0

    def __init__(self) -> None:
        self.changes_format = False  # True once a sequence header differs from an earlier one.
        self._headers: dict[object, bytes] = {}  # This is what the packets have told the decoder to remember.
        self._from_container: dict[object, bytes] = {}  # Every decoder gets these before its first packet.
        self._in_packet: set[object] = set()
        self._has_changed = self._is_format_fixed = False

    def read(self, read: ReadPacket, size: int, is_marked: bool) -> tuple[Picture, bool, bool]:
        """Describe the next packet, which the container may have marked as a keyframe.

        Also return whether it changes the headers that the decoder remembers, and whether it repeats all of them.
        """
        self._in_packet, self._has_changed = set(), False
        try:
            picture = self._describe(read, size, is_marked)
        except (LookupError, ValueError) as error:
            raise UnsureError("a header is incomplete, or refers to one that is missing") from error
        self._is_format_fixed = True
        return picture, self._has_changed, self._headers.keys() <= self._in_packet

    @abstractmethod
    def _describe(self, read: ReadPacket, size: int, is_marked: bool) -> Picture: ...

    def _remember(self, name: object, header: bytes, *, is_format: bool = False) -> None:
        """Record a header in the current packet that also applies to later ones."""
        self._in_packet.add(name)
        if header != self._headers.get(name, self._from_container.get(name)):
            self._headers[name], self._has_changed = header, True
            self.changes_format |= is_format and self._is_format_fixed


class Bits:
    """Reads the fields of a NAL unit. Reading past its end raises ValueError."""

    def __init__(self, data: bytes) -> None:
        data = data[:_PARAMETER_SET_BYTES].replace(_ESCAPE, b"\0\0")
        self._value, self._left = int.from_bytes(data), 8 * len(data)

    def take(self, count: int) -> int:
        """Read an unsigned number of `count` bits."""
        self._left -= count
        number = self._value >> self._left
        self._value -= number << self._left
        return number

    def golomb(self) -> int:
        """Read an unsigned Exp-Golomb code. It has as many leading zeros as it has bits after its first 1."""
        return self.take(2 * (self._left - self._value.bit_length()) + 1) - 1

    def signed_golomb(self) -> int:
        code = self.golomb()
        return (code + 1) // 2 if code % 2 else -code // 2


class NalReader(PictureReader):
    """The base for H.264 and HEVC, whose packets consist of NAL units."""

    def __init__(self, configuration: bytes) -> None:
        """`configuration` is the `avcC` or `hvcC` record. It is empty if start codes separate the units."""
        super().__init__()
        self._length_bytes = self._period = self._count = 0
        if configuration:
            try:
                self._length_bytes, units = self._parse_configuration(configuration)
                for unit in units:
                    self._read_header(unit.rstrip(b"\0"))
            except (LookupError, ValueError) as error:
                raise UnsureError("the decoder configuration is incomplete") from error
            self._from_container, self._headers = self._headers, {}

    @abstractmethod
    def _parse_configuration(self, record: bytes) -> tuple[int, list[bytes]]:
        """Return the number of bytes in the length before each NAL unit, and the record's own units."""

    @abstractmethod
    def _is_slice(self, first_byte: int) -> bool: ...

    @abstractmethod
    def _read_header(self, unit: bytes) -> None:
        """Take note of a NAL unit that is not a slice."""

    def _slices(self, read: ReadPacket, size: int) -> list[bytes]:
        """Return the first bytes of each slice in a packet, and pass every other unit to `_read_header`."""
        slices = []
        for start, length, head in self._units(read, size):
            if self._is_slice(head[0]):
                slices.append(head)
            else:
                self._read_header((head if length == len(head) else read(start, length)).rstrip(b"\0"))
        return slices

    def _units(self, read: ReadPacket, size: int) -> Iterator[tuple[int, int, bytes]]:
        """Yield the position, the length and the first bytes of each NAL unit."""
        prefix, position = self._length_bytes, 0
        if not prefix:
            data = read(0, size)
            position = data.index(_START_CODE)
            while position >= 0:
                start, position = position + 3, data.find(_START_CODE, position + 3)
                length = (size if position < 0 else position) - start
                yield start, length, data[start : start + min(length, _SLICE_HEADER_BYTES)]
            return
        while position < size:
            head = read(position, prefix + _SLICE_HEADER_BYTES)
            start, length = position + prefix, int.from_bytes(head[:prefix])
            if not 0 < length <= size - start:
                raise UnsureError("the NAL units do not fill the packet")
            yield start, length, head[prefix : prefix + length]
            position = start + length

    def _read_sei(self, payload: bytes) -> Iterator[tuple[int, bytes]]:
        """Yield the type and the content of each SEI message, and remember those that apply to later pictures."""
        data, position = payload.replace(_ESCAPE, b"\0\0"), 0
        while position + 2 < len(data):
            numbers = []
            for _ in range(2):  # The type and the size are each a sum of bytes, whose last is below 255.
                start = position
                while data[position] == 255:
                    position += 1
                position += 1
                numbers.append(sum(data[start:position]))
            kind, content = numbers[0], data[position : position + numbers[1]]
            position += numbers[1]
            if kind == _FILM_GRAIN_SEI:
                raise UnsureError("the decoder adds film grain, which depends on where it started")
            if kind in _LASTING_SEI:
                self._remember(("SEI", kind), content)
            yield kind, content

    def _order(self, low_bits: int, modulus: int, *, restarts: bool) -> tuple[int, int]:
        """Return a picture's place in the display order, from the low bits of its picture order count."""
        if restarts:
            self._period, self._count = self._period + 1, low_bits
        else:
            self._count += (low_bits - self._count + modulus // 2) % modulus - modulus // 2
        return self._period, self._count


def sized_units(record: bytes, position: int, count: int) -> tuple[list[bytes], int]:
    """Return `count` NAL units of a configuration record, each after a 16-bit length, and the position after them."""
    units = []
    for _ in range(count):
        start = position + 2
        position = start + (record[position] << 8 | record[position + 1])
        units.append(record[start:position])
    return units, position
