"""Describes the pictures of H.264 (ITU-T H.264, section 7.3) from their parameter sets and slice headers."""

import re
from typing import NamedTuple

from gpuconv.sources.video.sparse.pictures import Bits, NalReader, Picture, ReadPacket, UnsureError, sized_units

_SLICE, _IDR_SLICE, _SEI, _SPS, _PPS = 1, 5, 6, 7, 8  # These are NAL unit types.
_USER_DATA_SEI, _RECOVERY_POINT_SEI = 5, 6
_B, _I = 1, 2  # These are slice types, modulo 5.
_PROFILES_WITH_CHROMA_FORMAT = (44, 83, 86, 100, 110, 118, 122, 128, 134, 135, 138, 139, 244)
# FFmpeg imitates the bugs of older versions of x264, which name themselves only in the first packet.
_X264_VERSION = re.compile(rb"x264 - core (\d{1,9})")
_FIRST_CORRECT_X264, _FIRST_CORRECT_X264_444 = 44, 151
_PROFILES_444 = (44, 244)


class _Sps(NamedTuple):
    """What a sequence parameter set says about the layout of slice headers."""

    frame_number_bits: int
    order_bits: int  # This is 0 if slice headers do not have the picture order count.
    may_have_fields: bool


class H264Reader(NalReader):
    def __init__(self, configuration: bytes) -> None:
        self._sps: dict[int, _Sps] = {}
        self._sps_of_pps: dict[int, int] = {}
        self._recovers_at_once = self._recovers_exactly = self._has_444 = False
        super().__init__(configuration)

    def _parse_configuration(self, record: bytes) -> tuple[int, list[bytes]]:
        sequence_sets, position = sized_units(record, 6, record[5] & 31)
        return (record[4] & 3) + 1, sequence_sets + sized_units(record, position + 1, record[position])[0]

    def _is_slice(self, first_byte: int) -> bool:
        return _SLICE <= first_byte & 31 <= _IDR_SLICE

    def _describe(self, read: ReadPacket, size: int, is_marked: bool) -> Picture:
        self._recovers_at_once = self._recovers_exactly = False
        slices = self._slices(read, size)
        kind = slices[0][0] & 31
        # The first field of a slice header is the number of its first macroblock, and the code of 0 is a single 1.
        if kind not in (_SLICE, _IDR_SLICE) or slices[0][1] < 128 or any(other[1] >= 128 for other in slices[1:]):
            raise UnsureError("a packet does not hold exactly one picture")
        bits = Bits(slices[0][1:])
        _, slice_type, sps = bits.golomb(), bits.golomb() % 5, self._sps[self._sps_of_pps[bits.golomb()]]
        bits.take(sps.frame_number_bits)
        if sps.may_have_fields and bits.take(1):
            raise UnsureError("a picture is a single field")
        if is_idr := kind == _IDR_SLICE:
            bits.golomb()
        if sps.order_bits:
            order = self._order(bits.take(sps.order_bits), 1 << sps.order_bits, restarts=is_idr)
        elif slice_type == _B:
            raise UnsureError("B-frames have no picture order count")
        else:
            order = self._order(0, 1, restarts=True)
        is_reference = any(unit[0] & 0x60 for unit in slices)
        # Some recovery points are not intra pictures. The decoder then refreshes the picture over many frames.
        is_open_entry = self._recovers_exactly and is_reference and all(map(_is_intra, slices))
        return Picture(order, is_idr or self._recovers_at_once, is_idr or is_open_entry, is_idr, is_reference)

    def _read_header(self, unit: bytes) -> None:
        kind = unit[0] & 31
        if kind == _SPS:
            number, sps = _parse_sps(Bits(unit[1:]))
            self._sps[number] = sps
            self._has_444 |= unit[1] in _PROFILES_444
            self._remember(("SPS", number), unit[1:], is_format=True)
        elif kind == _PPS:
            bits = Bits(unit[1:9])
            number = bits.golomb()
            self._sps_of_pps[number] = bits.golomb()
            self._remember(("PPS", number), unit[1:])
        elif kind == _SEI:
            for message, content in self._read_sei(unit[1:]):
                if message == _RECOVERY_POINT_SEI:  # Its first two fields are a number of frames, and "exact match".
                    self._recovers_at_once, self._recovers_exactly = content[0] >= 0x80, content[0] >= 0xC0
                elif message == _USER_DATA_SEI and (version := _X264_VERSION.match(content, 16)):
                    is_old = int(version[1]) < (_FIRST_CORRECT_X264_444 if self._has_444 else _FIRST_CORRECT_X264)
                    if is_old or "x264" in self._headers:
                        self._remember("x264", version[1])


def _is_intra(slice_header: bytes) -> bool:
    bits = Bits(slice_header[1:])
    bits.golomb()
    return bits.golomb() % 5 == _I


def _parse_sps(bits: Bits) -> tuple[int, _Sps]:
    """Return the number of a sequence parameter set, and its content."""
    profile, _, number = bits.take(8), bits.take(16), bits.golomb()
    if profile in _PROFILES_WITH_CHROMA_FORMAT:
        is_444 = bits.golomb() == 3
        if is_444 and bits.take(1):
            raise UnsureError("the colour planes are coded separately")
        bits.golomb(), bits.golomb(), bits.take(1)  # These are the two bit depths, and the flag for lossless coding.
        for matrix in range((12 if is_444 else 8) if bits.take(1) else 0):
            scale = 8
            for _ in range((16 if matrix < 6 else 64) if bits.take(1) else 0):
                scale = scale and (scale + bits.signed_golomb()) % 256  # A scale of 0 ends the matrix.
    frame_number_bits, order_type = bits.golomb() + 4, bits.golomb()
    order_bits = bits.golomb() + 4 if order_type == 0 else 0
    if order_type == 1:
        bits.take(1), bits.golomb(), bits.golomb()
        for _ in range(bits.golomb()):
            bits.golomb()
    bits.golomb()  # This is the number of reference frames.
    bits.take(1), bits.golomb(), bits.golomb()  # These say whether frame numbers may have gaps, and give the size.
    return number, _Sps(frame_number_bits, order_bits, may_have_fields=not bits.take(1))
