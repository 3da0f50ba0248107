"""Reads what the coded data of a HEIF or an AVIF picture says about its colour, which the libraries do not report.

A configuration is the content of the `hvcC` or the `av1C` box. The syntax is that of ITU-T H.265, section 7.3 and
annexes D and E, and of the AV1 specification, section 5.
"""

import struct
from collections.abc import Iterator
from contextlib import suppress

from gpuconv.model.hdr import HdrMetadata, is_plausible_peak
from gpuconv.sources.colour_tags import Codes, hdr_metadata

_SEQUENCE_PARAMETERS, _PREFIX_SEI = 33, 39  # types of NAL unit
_MASTERING_SEI, _CONTENT_LIGHT_SEI = 137, 144
_EXTENDED_ASPECT = 255
_METADATA_OBU, _CONTENT_LIGHT_OBU, _MASTERING_OBU = 5, b"\1", b"\2"  # a type of OBU, and two types of metadata


class _Bits:
    """Reads the fields of a NAL unit. Reading past its end raises ValueError."""

    def __init__(self, data: bytes) -> None:
        self._digits, self._position = f"{int.from_bytes(data):0{8 * len(data)}b}", 0

    def read(self, count: int = 1) -> int:
        start, self._position = self._position, self._position + count
        return int(self._digits[start : self._position], 2) if count else 0

    def golomb(self, count: int = 1) -> int:
        """Read so many Exp-Golomb codes, and return the value of the last."""
        value = 0
        for _ in range(count):
            value = self.read(2 * (self._digits.index("1", self._position) - self._position) + 1) - 1
        return value


def hevc_codes(configuration: bytes) -> Codes | None:
    """Return the codes in the sequence parameter set, or None if it has no description of the video signal."""
    with suppress(ValueError, IndexError):
        for kind, payload in _nal_units(configuration, b""):
            if kind == _SEQUENCE_PARAMETERS:
                bits = _Bits(payload)
                _skip_to_usability_information(bits)
                return _read_video_signal(bits) if bits.read() else None
    return None


def hevc_hdr(configuration: bytes, picture: bytes) -> HdrMetadata:
    """Return the HDR metadata in the SEI messages."""
    messages: dict[int, bytes] = {}
    with suppress(IndexError):
        for kind, payload in _nal_units(configuration, picture):
            position = 0
            while kind == _PREFIX_SEI and position + 2 < len(payload):
                message, position = _sei_number(payload, position)
                length, position = _sei_number(payload, position)
                messages[message], position = payload[position : position + length], position + length
    return hdr_metadata(messages.get(_CONTENT_LIGHT_SEI, b""), messages.get(_MASTERING_SEI, b""))


def av1_hdr(configuration: bytes, picture: bytes) -> HdrMetadata:
    """Return the HDR metadata in the metadata OBUs."""
    data, position, metadata = configuration[4:] + picture, 0, dict[bytes, bytes]()
    with suppress(IndexError):
        while (header := data[position]) & 2:  # Without this flag an OBU has no length, and is the last one.
            length, position = _leb128(data, position + (2 if header & 4 else 1))
            if header >> 3 == _METADATA_OBU:
                metadata[data[position : position + 1]] = data[position + 1 : position + length]
            position += length
    hdr = hdr_metadata(metadata.get(_CONTENT_LIGHT_OBU, b"")[:4], b"")
    if len(display := metadata.get(_MASTERING_OBU, b"")) >= 24:  # AV1 has its own units, which are binary fractions.
        *points, max_luminance, min_luminance = struct.unpack_from(">8H2I", display)
        if is_plausible_peak(peak := max_luminance / 2**8):
            return hdr._replace(mastering=(*(value / 2**16 for value in points), peak, min_luminance / 2**14))
    return hdr


def _nal_units(configuration: bytes, picture: bytes) -> Iterator[tuple[int, bytes]]:
    """Yield the type and the unescaped payload of each NAL unit that holds no pixels."""
    units, position = [], 23
    for _ in range(configuration[22]):
        count, position = configuration[position + 1] << 8 | configuration[position + 2], position + 3
        for _ in range(count):
            start = position + 2
            position = start + (configuration[position] << 8 | configuration[position + 1])
            units.append(configuration[start:position])
    length_bytes, position = configuration[21] % 4 + 1, 0
    while (start := position + length_bytes) < len(picture) and picture[start] >> 1 >= 32:
        position = start + int.from_bytes(picture[position:start])
        units.append(picture[start:position])
    for unit in filter(None, units):
        yield unit[0] >> 1, unit[2:].replace(b"\0\0\3", b"\0\0")


def _skip_to_usability_information(bits: _Bits) -> None:
    """Read a sequence parameter set up to the flag that says whether video usability information follows."""
    sub_layers = bits.read(8) >> 1 & 7  # besides the first
    bits.read(96)  # the profile, the tier and the level
    has_profile_and_level = [(bits.read(), bits.read()) for _ in range(8 if sub_layers else 0)][:sub_layers]
    bits.read(sum(88 * has_profile + 8 * has_level for has_profile, has_level in has_profile_and_level))
    if bits.golomb(2) == 3:  # 4:4:4 has one more flag.
        bits.read()
    bits.golomb(2)  # the size
    bits.golomb(4 * bits.read())  # the conformance window
    order_count_bits = bits.golomb(3) + 4
    bits.golomb(3 * (sub_layers + 1 if bits.read() else 1) + 6)  # the buffering, and the sizes of blocks
    if bits.read() and bits.read():
        _skip_scaling_lists(bits)
    if bits.read(3) & 1:  # PCM is enabled.
        bits.read(8)
        bits.golomb(2)
        bits.read()
    _skip_reference_sets(bits)
    if bits.read():  # There are long-term references.
        bits.read(bits.golomb() * (order_count_bits + 1))
    bits.read(2)


def _skip_scaling_lists(bits: _Bits) -> None:
    for lists, numbers in ((6, 16), (6, 64), (6, 65), (2, 65)):  # for each size of transform
        for _ in range(lists):
            bits.golomb(numbers if bits.read() else 1)


def _skip_reference_sets(bits: _Bits) -> None:
    pictures = 0  # in the previous set
    for index in range(bits.golomb()):
        if index and bits.read():  # It is predicted from the previous set.
            bits.read()
            bits.golomb()
            pictures = sum(bits.read() or bits.read() for _ in range(pictures + 1))
        else:
            pictures = bits.golomb() + bits.golomb()
            for _ in range(pictures):
                bits.golomb()
                bits.read()


def _read_video_signal(bits: _Bits) -> Codes | None:
    if bits.read() and bits.read(8) == _EXTENDED_ASPECT:
        bits.read(32)
    bits.read(bits.read())  # overscan
    if not bits.read():
        return None
    is_full_range = bool(bits.read(4) & 1)
    if not bits.read():
        return Codes(is_full_range=is_full_range)
    return Codes(bits.read(8), bits.read(8), bits.read(8), is_full_range)


def _sei_number(data: bytes, position: int) -> tuple[int, int]:
    """Return a number and the position after it. It is the sum of the bytes up to the first that is not 255."""
    start = position
    while data[position] == 255:
        position += 1
    return sum(data[start : position + 1]), position + 1


def _leb128(data: bytes, position: int) -> tuple[int, int]:
    """Return a number of up to eight bytes with seven bits in each, and the position after it."""
    value = 0
    for index in range(8):
        value |= (data[position + index] & 127) << 7 * index
        if data[position + index] < 128:
            break
    return value, position + index + 1
