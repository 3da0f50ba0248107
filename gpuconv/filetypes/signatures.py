"""Identifies the type of a file from its first bytes."""

import io
import os
import re
from typing import NamedTuple

HEAD_BYTES = 1024  # Every signature lies within so many bytes from the start.
TGA_FOOTER = b"TRUEVISION-XFILE.\0"


class Signature(NamedTuple):
    """The bytes that the files of one type start with."""

    name: str
    pattern: bytes  # a regular expression
    still: bool = False  # whether it is an image type that `sources.stills` has a reader for
    # Raw pixels can match a short pattern by chance. If a pattern is not certain, a file that matches it is still read
    # as raw frames when its name describes such frames and its length fits them.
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
    # This is Motion JPEG as a camera sends it over HTTP. A boundary and some lines of header come before each picture.
    Signature("multipart JPEG", rb"(\r?\n)*--[ -~]+\r?\n([ -~]*\r?\n)+\xff\xd8\xff"),
    Signature("MPEG-TS", rb"(G.{187}){4}|(....G.{187}){4}", certain=False),
    Signature("MPEG stream", rb"\0\0\0?\x01", certain=False),
)
# TGA has no signature. This pattern matches the valid image types and depths in its header, as raw pixels often do.
_TGA = Signature(
    "TGA",
    rb".(\0[\x02\x03\x0a\x0b].{5}|\x01[\x01-\x03\x09-\x0b]....[\x0f\x10\x18\x20]).{8}[\x08\x0f\x10\x18\x20]",
    still=True,
    certain=False,
)
# FFmpeg is told which demuxer to use for these types. It gets no file name, and does not always recognise the content.
DEMUXERS = {
    "JPEG": "mjpeg",
    "multipart JPEG": "mjpeg",  # FFmpeg's own demuxer for it reports an error at the normal end of the stream.
    # FFmpeg takes a transport stream of under 2 kB for an elementary stream, and decodes the packet headers as pixels.
    "MPEG-TS": "mpegts",
    "H.263": "h263",
    "PAM": "pam_pipe",
    "PBM": "pbm_pipe",
    "PGM": "pgm_pipe",
    "PPM": "ppm_pipe",
}
_NETPBM = {"PAM": rb"P7\s+[#A-Z]", "PBM": rb"P[14]\s+[#0-9]", "PGM": rb"P[25]\s+[#0-9]", "PPM": rb"P[36]\s+[#0-9]"}


def identify_file(name: str, file: io.FileIO) -> Signature | None:
    """Return the signature that a file starts with. A TGA file must also have TGA's footer or its extension."""
    head = os.pread(file.fileno(), HEAD_BYTES, 0)
    if re.match(_TGA.pattern, head, re.DOTALL):
        footer_start = max(0, os.fstat(file.fileno()).st_size - len(TGA_FOOTER))
        if name.lower().endswith(".tga") or os.pread(file.fileno(), len(TGA_FOOTER), footer_start) == TGA_FOOTER:
            return _TGA
    return identify_head(head)


def identify_head(head: bytes) -> Signature | None:
    """Return the signature that these first bytes of a file show. They cannot show that it is a TGA file."""
    return next((signature for signature in _SIGNATURES if re.match(signature.pattern, head, re.DOTALL)), None)


def kind_that_ffmpeg_misses(name: str, file: io.FileIO) -> str | None:
    """Return the key in `DEMUXERS` for a file that has no signature and that FFmpeg may fail to recognise.

    These are Netpbm images with unusual white space in the header, and short H.263 streams.
    """
    return kind_of_unsigned_head(name, os.pread(file.fileno(), HEAD_BYTES, 0))


def kind_of_unsigned_head(name: str, head: bytes) -> str | None:
    """Do as `kind_that_ffmpeg_misses` does, from the first bytes of the file."""
    if name.lower().endswith((".263", ".h263")) and re.match(rb"\0\0[\x80-\x83]", head):
        return "H.263"
    return next((kind for kind, pattern in _NETPBM.items() if re.match(pattern, head)), None)
