"""What a file's first bytes say that it is."""

import re
from dataclasses import dataclass

HEAD_BYTES = 1024


@dataclass(frozen=True)
class Signature:
    name: str
    pattern: bytes
    still: bool = False
    # Short patterns also turn up in raw pixels, so they yield to a name and a length that describe raw frames.
    certain: bool = True


_SIGNATURES = (
    Signature("AVIF", rb"....ftyp(avi[fs]|(mif1|msf1)(....){1,8}avi[fs])", still=True),
    Signature("HEIF", rb"....ftyp(heic|heix|heim|heis|hevc|hevx|mif1|msf1)", still=True),
    Signature("PNG", rb"\x89PNG\r\n\x1a\n", still=True),
    Signature("WebP", rb"RIFF....WEBP", still=True),
    Signature("TIFF", rb"II[*+]\0|MM\0[*+]", still=True, certain=False),
    Signature("JPEG", rb"\xff\xd8\xff", still=True, certain=False),
    Signature("BMP", rb"BM.{12}[\x0c\x28\x34\x38\x40\x6c\x7c]\0\0\0", still=True, certain=False),
    Signature("NumPy", rb"\x93NUMPY"),
    Signature("MP4", rb"....ftyp"),
    Signature("MP4", rb"....(moov|mdat|wide|free|skip)", certain=False),
    Signature("Matroska", rb"\x1a\x45\xdf\xa3"),
    Signature("RIFF", rb"RIFF....(AVI |WAVE)"),
    Signature("y4m", rb"YUV4MPEG2 "),
    Signature("GIF", rb"GIF8[79]a"),
    Signature("Ogg", rb"OggS\0"),
    Signature("FLV", rb"FLV\x01"),
    Signature("IVF", rb"DKIF\0\0"),
    Signature("ASF", rb"\x30\x26\xb2\x75\x8e\x66"),
    Signature("MXF", rb"\x06\x0e\x2b\x34\x02"),
    Signature("NUT", rb"nut/multimedia"),
    Signature("MPEG-TS", rb"(G.{187}){4}|(....G.{187}){4}", certain=False),
    Signature("MPEG stream", rb"\0\0\0?\x01", certain=False),
)


def identify(head: bytes) -> Signature | None:
    return next((known for known in _SIGNATURES if re.match(known.pattern, head, re.DOTALL)), None)
