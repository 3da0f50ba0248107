"""Sorts FFmpeg's warnings and errors into signs of damage and harmless noise.

This module only collects the signs. `damage/detector.py` decides whether the video is damaged.
"""

import re

from gpuconv.filetypes.demuxers import BARE_STREAMS
from gpuconv.filetypes.streams import ContainerInfo

# These patterns are for `LogErrors.find`. Each is a reason why a run can end without any frame.
REJECTED_ARGUMENTS = (
    r"Unrecognized option|Option (\w+ )?not found|No such filter|Protocol not found|Error applying option"
    "|Error parsing (a )?filter"
)
FRAME_TOO_LARGE = r"Picture size [1-9]|exceeds (specified )?max(imum)? pixel"
NO_SUCH_STREAM = "matches no streams"
FORMAT_NOT_ALLOWED = "not on whitelist"
NO_MP4_INDEX = "^moov atom not found$"
NO_DECODER = "[Dd]ecoder .*not found|no decoder found"

# These patterns are for the short runs that list the packets, and that check VP9 with libvpx.
PACKET_LIST_ERROR = re.compile(r"\[error\]|\[fatal\]|corrupt")
LIBVPX_ERROR = re.compile(r"\[error\] Failed to decode frame")

# The groups are the components that wrote the line, the level, and the message.
_WARNING_OR_ERROR = re.compile(r"((?:\[[^\]]* @ 0x[0-9a-f]+\] )*)\[(warning|error|fatal|panic)\] *(.*)")
_TRUNCATED = re.compile("File ended prematurely|partial file")
# The demuxer has skipped data. This counts even while FFmpeg opens the file, because it reads those packets only once.
_SKIPPED = re.compile("CRC mismatch!|encountered broken chunk|Packet mismatch|edit unit sync lost")
# A truncated file can cause any of these.
_AT_END_OF_FILE = re.compile(f"{_TRUNCATED.pattern}|corrupt|Truncating packet|end of file|reached eof", re.IGNORECASE)
_SHORT_PACKET = re.compile(r"Packet corrupt \(stream = (\d{1,9}), dts = (-?\d{1,19})?")
_CORRUPT = re.compile(
    "corrupt decoded frame|Error submitting packet to decoder|Decoding error|Found EOI before any SOF"
    r"|Skipping invalid undecodable NALU: (1?\d|2[01])$"  # In HEVC, these NAL unit types are slices of a picture.
)
# This message has only the level `info`. It is needed because the H.264 decoder, when it has several threads, does not
# always mark such a frame as corrupt.
_CONCEALED = re.compile(r"concealing \d+ DC, \d+ AC, \d+ MV errors in \w frame")
# A message that lands inside another thread's line loses its level. So these are recognised by their words alone.
_CERTAIN = re.compile(f"{_CORRUPT.pattern}|{_CONCEALED.pattern}|Could not find ref with POC|mismatching checksum")
# So are these. In a pipe, whose length is unknown, they are the only sign that the last packet is cut off.
_CUT_OFF = re.compile(rf"{_TRUNCATED.pattern}|Packet corrupt(?= \(.*\), dropping it)")
# Healthy files cause these messages, for example when the first GOP is open, or when a manufacturer adds its own SEI
# messages or JPEG segments.
_HARMLESS = re.compile(
    "mmco: unref short failure|co located POCs unavailable|SEI|number of reference frames|illegal short term buffer"
    "|unable to decode APP fields|overread [1-8]$|warning: |low_delay flag set incorrectly|RPU|EXIF"
    "|Unsupported encoding type|ignoring invalid SAR|Bad value for reserved field|Detected timecode is invalid"
    "|CRC mismatch in chunk"  # This is from PNG. If the chunk holds pixels, a worse error follows.
)
# In a chained Ogg file, the Theora decoder receives the headers of the next link. It logs the first message, and then
# the second one because the headers gave no frame.
_CHAINED_HEADER = "Header packet passed to frame decoder"
_HEADER_REFUSED = "Error submitting packet to decoder: Operation not permitted"
# After a seek to an open GOP of H.264, the pictures that lead its keyframe cause these messages. They are not shown.
_LEADING_PICTURE = re.compile("Missing reference picture|reference picture missing during reorder")
_GUESSED_FORMAT = re.compile(r"Format (?!mpeg|mov|matroska)\S+ detected only with low score")
# A recording in these formats may begin between two keyframes. Its first packets then fail to decode.
_MAY_START_ANYWHERE = ("mpegts", "mpeg", "wtv", *BARE_STREAMS)
_MAX_MESSAGES = 20


class LogErrors:
    """The signs of damage in the log of one run.

    The demuxer reads far ahead of the decoder, so its errors say nothing about the frame that is being decoded. For
    that reason, errors about the container are kept apart from errors about the pictures.
    """

    def __init__(self, info: ContainerInfo, *, after_seek: bool = False) -> None:
        self.messages: list[str] = []  # Only the first few errors are kept.
        self.count = 0  # This counts every error.
        self.is_format_guessed = False  # True if FFmpeg is not sure that it recognised the file format.
        # This counts the joins and lost packets of a transport stream. FFmpeg logs some of them twice.
        self.discontinuities = 0
        self.container_error: str | None = None  # This is the demuxer's first error.
        self.truncation_explains_all = True  # True if a truncated file would explain every error of the demuxer.
        self.short_packet_dts: int | None = None  # This is the DTS of the first video packet that is too short.
        # True if a video packet was too short, or if the codec logged an error after the demuxer had logged one.
        self.may_be_corrupt = False
        # This is an error from before the first frame. It is harmless if the stream does not start on a keyframe.
        self.start_error: str | None = None
        # This is the first error about a picture: the number of frames that came before it, and its message.
        self.corruption: tuple[int, str] | None = None
        self._info, self._after_seek = info, after_seek
        self._stage = "opening"  # Then comes "metadata", while FFmpeg prints the file's own text, and then "decoding".
        self._in_chained_header = False
        self._error_while_opening: str | None = None

    def find(self, pattern: str) -> str | None:
        """Return the first error message that matches a regular expression."""
        return next((message for message in self.messages if re.search(pattern, message)), None)

    def feed(self, line: str, frame_count: int, started: bool) -> None:
        """Read one line. The next frame will have the index `frame_count`, and `started` says if any frame has come."""
        if match := _WARNING_OR_ERROR.match(line):
            message, is_error = "".join(filter(str.isprintable, match[3][:200])).strip(" ."), match[2] != "warning"
            self.count += is_error
            if is_error and len(self.messages) < _MAX_MESSAGES:
                self.messages.append(message)
            self._classify(match[1], is_error, message, frame_count, started)
        elif started:
            if match := _CERTAIN.search(line):
                self.corruption = self.corruption or (frame_count, match[0])
            elif match := _CUT_OFF.search(line):
                self.container_error = self.container_error or match[0]
        elif self._stage == "decoding" and (match := _CONCEALED.search(line)):
            self.start_error = self.start_error or match[0]
        elif self._stage == "opening" and self._info.container:
            self._stage, self._error_while_opening = "metadata", self.container_error
        elif line == "[info] Stream mapping:":
            # The last such line is FFmpeg's own. Errors between the opening and this line may be text from the file.
            self._stage, self.container_error, self.start_error = "decoding", self._error_while_opening, None

    def _classify(self, component: str, is_error: bool, message: str, frame_count: int, started: bool) -> None:
        """Record a warning or an error as what it is a sign of."""
        # Errors are normal while FFmpeg opens the file, and before the first frame of a recording.
        is_past_start = started or (self._stage == "decoding" and self._info.container not in _MAY_START_ANYWHERE)
        if self._stage == "opening" and _GUESSED_FORMAT.match(message):
            self.is_format_guessed = True
        elif component.startswith("[in#0") or message.startswith("Truncating packet"):
            if "mpegts" in component and "corrupt" in message:
                self.discontinuities += 1
            elif self._stage == "decoding" and message.startswith("corrupt input packet"):  # It is a video packet.
                self.container_error, self.may_be_corrupt = self.container_error or message, True
            elif (
                _TRUNCATED.search(message)
                or _SKIPPED.match(message)
                or (is_past_start and (is_error or "corrupt" in message) and not _HARMLESS.search(message))
            ):
                self.container_error = self.container_error or message
                self.truncation_explains_all &= bool(_AT_END_OF_FILE.search(message))
                match = _SHORT_PACKET.match(message)
                if match and match[2] and int(match[1]) == self._info.chosen.index and self.short_packet_dts is None:
                    self.short_packet_dts = int(match[2])
        elif message.startswith(_CHAINED_HEADER):
            self._in_chained_header = True
        elif self._in_chained_header and message.endswith(_HEADER_REFUSED):
            self._in_chained_header = False
        elif self._after_seek and not started and _LEADING_PICTURE.match(message):
            return
        elif is_past_start:
            # After an error of the demuxer, the demuxer's parser logs errors too. They carry the codec's name, but they
            # are as far ahead as the demuxer is, so they do not show that the current frame is corrupt.
            is_codec_error = is_error and not _HARMLESS.search(message)
            self.may_be_corrupt |= is_codec_error and bool(self.container_error)
            if not ((is_codec_error and not self.container_error) or _CORRUPT.search(message)):
                return
            if started:
                self.corruption = self.corruption or (frame_count, message)
            else:
                self.start_error = self.start_error or message
        elif self._stage == "decoding" and "corrupt decoded frame" in message:
            # At the start of a recording, a packet that gives no frame is normal. A corrupt frame is not.
            self.start_error = self.start_error or message
