"""Describes the pictures of the codecs that have no NAL units."""

import re

from gpuconv.sources.video.sparse.pictures import Picture, PictureReader, ReadPacket, UnsureError

# In these codecs, each packet is one shown frame, the packets are in display order, and every GOP is closed.
IN_ORDER_CODECS = ("av1", "vp9", "prores", "dnxhd", "mjpeg", "ffv1", "png", "rawvideo", "huffyuv", "utvideo", "v210")

_MPEG2_START_CODE = re.compile(rb"\0\0\x01([\0\xb3\xb5])")  # These start a picture, a sequence and an extension.
_MPEG4_START_CODE = re.compile(rb"\0\0\x01([\x20-\x2f\xb2\xb6])")  # These start a layer, user data and a picture.
# A picture of MPEG-4 Part 2 may be only a header that says that nothing is coded. It has at most so many bytes.
_UNCODED_BYTES = 4


class InOrderReader(PictureReader):
    """Takes the keyframes from the container."""

    _number = 0

    def _describe(self, read: ReadPacket, size: int, is_marked: bool) -> Picture:
        self._number += 1
        return Picture((0, self._number), is_marked, is_marked, is_marked)


class Vp8Reader(InOrderReader):
    """In VP8, a reference picture that is not shown has a packet of its own (RFC 6386, section 9.1)."""

    def _describe(self, read: ReadPacket, size: int, is_marked: bool) -> Picture:
        tag = read(0, 1)[0]
        return super()._describe(read, size, not tag & 1)._replace(is_shown=bool(tag & 0x10))


class _MpegReader(PictureReader):
    """In the older MPEG codecs, a B-frame is no reference, and is shown before the reference that it is stored after.

    Any GOP may be open.
    """

    reach = 2**62  # The decoder puts the frames in order by their types alone.
    _references = _number = 0

    def _picture(self, *, is_intra: bool, is_b: bool) -> Picture:
        self._number, self._references = self._number + 1, self._references + (not is_b)
        order = (self._references - 1, self._number) if is_b else (self._references, 0)
        return Picture(order, is_keyframe=is_intra, is_entry=is_intra, is_reference=not is_b)


class Mpeg2Reader(_MpegReader):
    """Reads MPEG-1 and MPEG-2 video (ITU-T H.262, section 6.2)."""

    def _describe(self, read: ReadPacket, size: int, is_marked: bool) -> Picture:
        data, picture_types, sequence = read(0, size), [], b""
        for match in _MPEG2_START_CODE.finditer(data):
            fields = data[match.end() : match.end() + 4]
            if match[1] == b"\0":
                picture_types.append(fields[1] >> 3 & 7)
            elif match[1] == b"\xb3" or fields[0] >> 4 in (1, 2):  # These two extensions belong to the sequence.
                sequence += fields
            elif fields[0] >> 4 == 3:
                raise UnsureError("a picture has quantiser matrices that later pictures keep")
            elif fields[0] >> 4 == 8 and fields[2] & 3 != 3:
                raise UnsureError("a picture is a single field")
        if sequence:
            self._remember("sequence", sequence, is_format=True)
        if len(picture_types) != 1 or not self._headers:
            raise UnsureError("a packet does not hold exactly one picture, or no sequence header comes before it")
        return self._picture(is_intra=picture_types[0] == 1, is_b=picture_types[0] == 3)


class Mpeg4Reader(_MpegReader):
    """Reads MPEG-4 Part 2 (ISO/IEC 14496-2, section 6.2)."""

    def _describe(self, read: ReadPacket, size: int, is_marked: bool) -> Picture:
        data, picture_types = read(0, size), []
        for match in _MPEG4_START_CODE.finditer(data):
            if match[1] == b"\xb6":
                picture_types.append(data[match.end()] >> 6)
                if size - match.end() <= _UNCODED_BYTES:
                    raise UnsureError("a picture may not be coded")
            else:  # User data names the encoder, and FFmpeg imitates the bugs of some.
                header = data[match.end() : data.index(b"\0\0\1", match.end())]
                is_layer = match[1] != b"\xb2"
                self._remember("layer" if is_layer else header[:4], header, is_format=is_layer)
        if len(picture_types) != 1:
            raise UnsureError("a packet does not hold exactly one picture")
        return self._picture(is_intra=picture_types[0] == 0, is_b=picture_types[0] == 2)
