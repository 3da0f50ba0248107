"""Finds blocks of zeros, as a bad disk or an unfinished download leaves, in codecs whose decoders mostly miss them."""

import re
from collections.abc import Generator
from contextlib import closing, suppress
from typing import BinaryIO

from gpuconv.filetypes.demuxers import seek_arguments
from gpuconv.filetypes.streams import ContainerInfo
from gpuconv.sources.video import cuts, hevc
from gpuconv.sources.video.command import Request, stream_arguments
from gpuconv.sources.video.packets import UnreadBytes, coded_packets
from gpuconv.system.ffmpeg import output_of
from gpuconv.system.video_file import VideoFile

# For each codec, how many packets after a frame's place in the display order its own packet may be.
CODECS = {"hevc": 8, "vp9": 0, "mjpeg": 0}
_ZEROS = bytes(16)
_BEFORE_A_SEEK = 2**25  # bytes that may lie between a keyframe and the decoder's position at its first frame


class ZeroWatch:
    def __init__(self, file: VideoFile, reader: BinaryIO, contents: ContainerInfo) -> None:
        self._file, self._codec = file, contents.chosen.codec
        self._unread = UnreadBytes(reader, cuts.media_range(reader, file.length, contents.container))
        self._is_suspect = False
        self._run: Request | None = None
        self._verdicts: Generator[bool, None, None] | None = None
        self._judged = 0  # the index of the next frame to be judged

    def spoils(self, index: int, request: Request, position: int) -> bool:
        """Whether zeros may have reached this frame. A run on `request` has read the file up to `position`."""
        if not self._run or request.seek != self._run.seek:
            self.close()
            self._run, self._is_suspect, self._judged = request, False, request.start
            if request.seek:
                self._unread.position = max(self._unread.start, position - _BEFORE_A_SEEK)
        self._is_suspect = self._is_suspect or any(_ZEROS in block for block in self._unread.up_to(position))
        if self._is_suspect:
            self._verdicts = self._verdicts or self._judge(request)
            while self._judged <= index + CODECS[self._codec]:
                self._judged += 1
                if next(self._verdicts, False):
                    return True
        return False

    def close(self) -> None:
        if self._verdicts:
            self._verdicts.close()
            self._verdicts = None

    def _judge(self, request: Request) -> Generator[bool, None, None]:
        """Yield for each frame, in the stored order, whether it or a hidden frame before it is spoiled."""
        with (
            closing(coded_packets(self._file, request, self._codec)) as packets,
            closing(_errors_of_libvpx(self._file, request)) as errors,
        ):
            is_spoiled, shown, decoded, pictures = False, 0, 0, hevc.Pictures()
            for packet in packets:
                if self._codec == "hevc":
                    pictures.add(packet.data)
                    is_spoiled |= pictures.is_spoiled_by(_ZEROS)
                elif self._codec == "mjpeg":
                    is_spoiled |= _spoils_jpeg(packet.data)
                elif _ZEROS in packet.data.rstrip(b"\0"):  # VP9 may hold zeros, so a stricter decoder is asked
                    while decoded <= shown:
                        is_spoiled, decoded = next(errors, False) or is_spoiled, decoded + 1
                if packet.is_shown:
                    shown += 1
                    yield is_spoiled


def _spoils_jpeg(frame_format: bytes) -> bool:
    """Zeros may also code a flat area, so the picture is checked as a JPEG file is."""
    if _ZEROS not in frame_format.rpartition(b"\xff\xda")[2].rstrip(b"\0"):  # its last scan
        return False
    from gpuconv.sources.jpeg.picture import JpegPicture

    with suppress(EOFError, ValueError):  # FFmpeg reads kinds of Motion JPEG that are no JPEG files
        return JpegPicture(frame_format).decode_and_check()[1] is not None
    return False


def _errors_of_libvpx(file: VideoFile, request: Request) -> Generator[bool, None, None]:
    """Yield for each frame whether libvpx has failed on any so far."""
    failures: list[str] = []

    def on_line(line: str) -> None:
        if re.search(r"\[error\] Failed to decode frame", line):
            failures.append(line)

    arguments = [
        *("-c:v", "libvpx-vp9", *(seek_arguments(request.seek.seconds) if request.seek else ())),
        *stream_arguments(request, "error"),
        *("-vf", "crop=1:1:exact=1,format=gray", "-fps_mode", "passthrough", "-f", "rawvideo", "pipe:1"),
    ]
    with closing(output_of(arguments, file, on_line)) as pieces:
        for piece in pieces:
            yield from [bool(failures)] * len(piece)  # one byte for each frame
    yield bool(failures)
