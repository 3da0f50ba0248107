"""What a file's first bytes say that it is."""

import io
import os
import re
from dataclasses import dataclass

HEAD_BYTES = 1024
TGA_FOOTER = b"TRUEVISION-XFILE.\0"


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
# It has no signature. These are the valid types and depths of its header, which raw pixels often fit too.
_TGA = Signature(
    "TGA",
    rb".(\0[\x02\x03\x0a\x0b].{5}|\x01[\x01-\x03\x09-\x0b]....[\x0f\x10\x18\x20]).{8}[\x08\x0f\x10\x18\x20]",
    still=True,
    certain=False,
)
# FFmpeg is told the demuxer of these kinds, since it gets no file name, and does not always know them by their content.
DEMUXERS = {
    "JPEG": "mjpeg",
    "MPEG-TS": "mpegts",  # it takes one of under 2 kB for a bare stream, and decodes the packets' headers as pixels
    "H.263": "h263",
    "PAM": "pam_pipe",
    "PBM": "pbm_pipe",
    "PGM": "pgm_pipe",
    "PPM": "ppm_pipe",
}
_NETPBM = {"PAM": rb"P7\s+[#A-Z]", "PBM": rb"P[14]\s+[#0-9]", "PGM": rb"P[25]\s+[#0-9]", "PPM": rb"P[36]\s+[#0-9]"}


def identify(head: bytes) -> Signature | None:
    return next((known for known in _SIGNATURES if re.match(known.pattern, head, re.DOTALL)), None)


def identify_file(name: str, file: io.FileIO) -> Signature | None:
    """A TGA file is known by its header, together with its footer or its extension."""
    head = os.pread(file.fileno(), HEAD_BYTES, 0)
    if re.match(_TGA.pattern, head, re.DOTALL):
        footer_at = max(0, os.fstat(file.fileno()).st_size - len(TGA_FOOTER))
        if name.lower().endswith(".tga") or os.pread(file.fileno(), len(TGA_FOOTER), footer_at) == TGA_FOOTER:
            return _TGA
    return identify(head)


def kind_that_ffmpeg_misses(name: str, file: io.FileIO) -> str | None:
    """For a file with no signature: Netpbm with an unusual layout of its header, or a short H.263 stream."""
    head = os.pread(file.fileno(), HEAD_BYTES, 0)
    if name.lower().endswith((".263", ".h263")) and re.match(rb"\0\0[\x80-\x83]", head):
        return "H.263"
    return next((kind for kind, pattern in _NETPBM.items() if re.match(pattern, head)), None)
