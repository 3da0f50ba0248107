"""Describes the pictures of HEVC (ITU-T H.265, section 7.3) from their parameter sets and slice headers."""

from gpuconv.sources.video.sparse.pictures import Bits, NalReader, Picture, ReadPacket, UnsureError, sized_units

# These are NAL unit types. Of the slices that are not random access points, the even types are not references.
_ORDINARY_SLICES, _IDR_SLICES, _CRA_SLICE = range(10), (19, 20), 21
_VPS, _SPS, _PPS, _END_OF_SEQUENCE, _END_OF_STREAM, _SEI = 32, 33, 34, 36, 37, 39
# A decoder counts from the last reference picture of the lowest layer, which may be this far before the last picture.
_REACH_MARGIN = 32


class HevcReader(NalReader):
    def __init__(self, configuration: bytes) -> None:
        self._order_bits: dict[int, int] = {}  # For each SPS, this is the length of the picture order count.
        self._pps: dict[int, tuple[int, int]] = {}  # Each has the number of its SPS, and of extra bits in slices.
        self._has_ended = False
        super().__init__(configuration)

    def _parse_configuration(self, record: bytes) -> tuple[int, list[bytes]]:
        units, position = [], 23
        for _ in range(record[22]):
            group, position = sized_units(record, position + 3, int.from_bytes(record[position + 1 : position + 3]))
            units += group
        return (record[21] & 3) + 1, units

    def _is_slice(self, first_byte: int) -> bool:
        return first_byte >> 1 < _VPS

    def _describe(self, read: ReadPacket, size: int, is_marked: bool) -> Picture:
        follows_end, self._has_ended = self._has_ended, False
        all_slices = self._slices(read, size)
        slices = [unit for unit in all_slices if _is_base_layer(unit)]
        kind, layer, bits = slices[0][0] >> 1, (slices[0][1] & 7) - 1, Bits(slices[0][2:])
        if not bits.take(1) or any(other[2] >= 128 for other in slices[1:]):  # The first bit marks a first slice.
            raise UnsureError("a packet does not hold exactly one picture")
        is_idr = kind in _IDR_SLICES
        is_entry = is_idr or kind == _CRA_SLICE
        # At a splice, the decoder discards some pictures: those that lead the next keyframe, or that are not yet shown.
        if not (is_entry or kind in _ORDINARY_SLICES) or (follows_end and not is_idr) or (is_entry and bits.take(1)):
            raise UnsureError("the stream is spliced")
        sps, extra_bits = self._pps[bits.golomb()]
        order_bits = self._order_bits[sps]
        bits.take(extra_bits), bits.golomb()  # The second field is the slice type.
        order = self._order(0 if is_idr else bits.take(order_bits), 1 << order_bits, restarts=is_idr)
        is_reference = is_entry or kind % 2 == 1 or len(slices) < len(all_slices)
        return Picture(order, is_entry, is_entry, is_idr, is_reference, layer)

    def _read_header(self, unit: bytes) -> None:
        kind = unit[0] >> 1
        if not _is_base_layer(unit):  # Other layers hold alpha or a second view.
            if kind in (_SPS, _PPS):
                self._remember(unit[:2], unit)
        elif kind == _VPS:
            self._remember(("VPS", unit[2] >> 4), unit)
        elif kind == _SPS:
            number, order_bits = _parse_sps(Bits(unit[2:]))
            self._order_bits[number] = order_bits
            self.reach = 2 ** (min(self._order_bits.values()) - 1) - _REACH_MARGIN
            self._remember(("SPS", number), unit, is_format=True)
        elif kind == _PPS:
            bits = Bits(unit[2:10])
            number, sps, _ = bits.golomb(), bits.golomb(), bits.take(1)
            if bits.take(1):
                raise UnsureError("some pictures may be marked as not to be shown")
            self._pps[number] = sps, bits.take(3)
            self._remember(("PPS", number), unit)
        elif kind == _SEI:
            list(self._read_sei(unit[2:]))
        elif kind in (_END_OF_SEQUENCE, _END_OF_STREAM):
            self._has_ended = True


def _is_base_layer(unit: bytes) -> bool:
    return not (unit[0] & 1 or unit[1] >> 3)


def _parse_sps(bits: Bits) -> tuple[int, int]:
    """Return the number of a sequence parameter set, and the number of bits in a slice's picture order count."""
    _, higher_layers, _ = bits.take(4), bits.take(3), bits.take(1 + 96)  # The profile and the level take 96 bits.
    if higher_layers:  # Each of them may have its own profile, and its own level.
        flags = [(bits.take(1), bits.take(1)) for _ in range(8)][:higher_layers]
        bits.take(sum(88 * has_profile + 8 * has_level for has_profile, has_level in flags))
    number = bits.golomb()
    if bits.golomb() == 3 and bits.take(1):
        raise UnsureError("the colour planes are coded separately")
    bits.golomb(), bits.golomb()  # These are the width and the height.
    for _ in range(6 if bits.take(1) else 2):  # The crop has four numbers, and the bit depths are two.
        bits.golomb()
    order_bits = bits.golomb() + 4
    if order_bits > 16:
        raise UnsureError("a sequence parameter set is invalid")
    return number, order_bits
