"""Finds damage inside the coded pictures of HEVC, VP9 and Motion JPEG, whose decoders mostly miss it.

A bad disk or an unfinished download leaves blocks of zeros. Also, FFmpeg's HEVC decoder does not check that a picture
is complete.
"""

from collections.abc import Generator
from contextlib import closing, suppress
from typing import BinaryIO

from gpuconv.filetypes.streams import ContainerInfo
from gpuconv.sources.video.command import DecodeRequest, stream_arguments
from gpuconv.sources.video.damage.chunks import media_range
from gpuconv.sources.video.log.errors import LIBVPX_ERROR
from gpuconv.sources.video.packets import DISCARDED, UnreadBytes, read_packets
from gpuconv.system.ffmpeg import output_of
from gpuconv.system.video_file import VideoFile

# These codecs are checked for zeros. A frame may be stored this many packets after its place in the display order.
ZERO_CHECK_LOOKAHEAD = {"hevc": 8, "vp9": 0, "mjpeg": 0}
_ZEROS = bytes(16)
# When the first frame after a seek arrives, the decoder may have read this many bytes past the keyframe.
_MAX_READ_AHEAD = 2**25

_START_CODE = b"\0\0\1"
_HEVC_SLICES, _HEVC_PARAMETER_SETS = range(32), range(32, 35)  # These are NAL unit types.
_FILLER = bytes(range(77, 205))  # Any bytes will do, if they hold no start code.


class ZeroCheck:
    """Looks for blocks of zeros in the pictures of one stream.

    It searches the bytes that the decoder has read. It examines the packets only if there are zeros in those bytes.
    """

    def __init__(self, file: VideoFile, reader: BinaryIO, info: ContainerInfo) -> None:
        self._file, self._codec = file, info.chosen.codec
        self._unread = UnreadBytes(reader, media_range(reader, file.length, info.container))
        self._request: DecodeRequest | None = None
        self._results: Generator[bool, None, None] | None = None  # This exists once zeros have been seen in the run.
        self._next_index = 0  # This frame is the next one to be examined.

    def reaches(self, index: int, request: DecodeRequest, position: int) -> bool:
        """Return whether zeros may have damaged this frame. Its run has read the file up to `position`."""
        if not self._request or request.seek != self._request.seek:
            self.close()
            self._request, self._next_index = request, request.start
            if request.seek:
                self._unread.position = max(self._unread.start, position - _MAX_READ_AHEAD)
        if not self._results and any(_ZEROS in block for block in self._unread.up_to(position)):
            self._results = self._examine_packets(request)
        while self._results and self._next_index <= index + ZERO_CHECK_LOOKAHEAD[self._codec]:
            self._next_index += 1
            if next(self._results, False):
                return True
        return False

    def close(self) -> None:
        if self._results:
            self._results.close()
            self._results = None

    def _examine_packets(self, request: DecodeRequest) -> Generator[bool, None, None]:
        """Yield, for each shown frame in the stored order, whether that frame or any packet before it is damaged."""
        with (
            closing(read_packets(self._file, request, self._codec)) as packets,
            closing(_libvpx_failures(self._file, request)) as libvpx_failures,
        ):
            is_damaged, shown, decoded, hevc = False, 0, 0, HevcPictures()
            for packet in packets:
                if self._codec == "hevc":
                    hevc.add(packet.data)
                    is_damaged |= hevc.has_zeroed_data()
                elif self._codec == "mjpeg":
                    # Zeros in the last scan may also be the valid codes of a flat area, so the picture is checked.
                    # FFmpeg also reads kinds of Motion JPEG whose pictures are not valid JPEG files.
                    if _ZEROS in packet.data.rpartition(b"\xff\xda")[2].rstrip(b"\0"):
                        is_damaged |= is_jpeg_damaged(packet.data, if_unreadable=False)
                elif _ZEROS in packet.data.rstrip(b"\0"):  # Valid VP9 may hold zeros, so a stricter decoder decides.
                    while decoded <= shown:
                        is_damaged |= next(libvpx_failures, False)
                        decoded += 1
                if not packet.flags & DISCARDED:
                    shown += 1
                    yield is_damaged


class HevcPictures:
    """Receives the packets of an HEVC stream in order, and examines the latest one."""

    def __init__(self) -> None:
        self._parameter_sets: dict[bytes, None] = {}  # This set is ordered by when each was last sent.
        self._packet = b""
        self._encoder_pads = False  # True once zeros after a slice have proved to be padding.

    def add(self, packet: bytes) -> None:
        self._packet = packet
        for unit in _nal_units(packet, _HEVC_PARAMETER_SETS):
            self._parameter_sets[unit] = self._parameter_sets.pop(unit, None)

    def has_zeroed_data(self) -> bool:
        """Return whether zeros have replaced a part of the picture.

        The standard forbids three zero bytes in a row inside a NAL unit, but an encoder may pad with zeros after one.
        """
        slices = _nal_units(self._packet, _HEVC_SLICES)
        if any(_ZEROS in unit.rstrip(b"\0") for unit in slices):
            return True
        if self._encoder_pads or not (slices and slices[-1].endswith(_ZEROS)):
            return False
        self._encoder_pads = not self.is_truncated()
        return not self._encoder_pads

    def is_truncated(self) -> bool:
        """Return whether the picture's last slice is incomplete.

        The decoder reads past the end of an incomplete slice, so bytes that are appended to it change the pixels.
        This test needs the parameter sets, but not the reference pictures.
        """
        stream = b"".join(_START_CODE + unit for unit in self._parameter_sets) + self._packet
        return _decoded_checksum(stream) != _decoded_checksum(stream.rstrip(b"\0") + _FILLER)


def hevc_ends_inside_a_picture(file: VideoFile, request: DecodeRequest) -> bool:
    """Return whether the last picture of an HEVC stream is incomplete."""
    pictures = HevcPictures()
    with closing(read_packets(file, request, "hevc")) as packets:
        for packet in packets:
            pictures.add(packet.data)
    return pictures.is_truncated()


def is_jpeg_damaged(data: bytes, *, if_unreadable: bool) -> bool:
    """Check a picture of Motion JPEG as a JPEG file is checked. Return `if_unreadable` if it is not a JPEG file."""
    from gpuconv.sources.jpeg.picture import JpegPicture

    with suppress(EOFError, ValueError):
        return JpegPicture(data).decode_and_check()[1] is not None
    return if_unreadable


def _nal_units(packet: bytes, types: range) -> list[bytes]:
    return [unit for unit in packet.split(_START_CODE)[1:] if unit and unit[0] >> 1 in types]


def _decoded_checksum(stream: bytes) -> bytes:
    """Decode a bare HEVC stream, and return a checksum of its pixels."""
    arguments = ["-threads", "1", "-flags2", "showall", *stream_arguments(DecodeRequest(demuxer="hevc"), "quiet")]
    with closing(VideoFile.from_bytes(stream)) as file:
        return b"".join(output_of([*arguments, "-f", "crc", "pipe:1"], file))


def _libvpx_failures(file: VideoFile, request: DecodeRequest) -> Generator[bool, None, None]:
    """Decode VP9 with libvpx. Yield, for each frame, whether libvpx has failed on any frame so far."""
    failures: list[str] = []
    one_byte_per_frame = ("-vf", "crop=1:1:exact=1,format=gray", "-fps_mode", "passthrough", "-f", "rawvideo", "pipe:1")
    arguments = ["-c:v", "libvpx-vp9", *stream_arguments(request, "error"), *one_byte_per_frame]
    with closing(output_of(arguments, file, lambda line: failures.extend(LIBVPX_ERROR.findall(line)))) as pieces:
        for piece in pieces:
            yield from [bool(failures)] * len(piece)
    yield bool(failures)
