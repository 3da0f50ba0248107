"""Tells damage from noise in FFmpeg's warnings and errors."""

import re

from gpuconv.filetypes.demuxers import BARE_STREAMS
from gpuconv.filetypes.streams import ContainerInfo

_LEVELLED = re.compile(r"((?:\[[^\]]* @ 0x[0-9a-f]+\] )*)\[(warning|error|fatal|panic)\] *(.*)")
_CUT = re.compile("File ended prematurely|partial file")
# The demuxer has skipped data. This counts even while the file is opened, since those packets are not read again.
_SKIPPED = re.compile("CRC mismatch!|encountered broken chunk|Packet mismatch|edit unit sync lost")
_OF_THE_END = re.compile(f"{_CUT.pattern}|corrupt|Truncating packet|end of file|reached eof", re.IGNORECASE)
_CUT_PACKET = re.compile(r"Packet corrupt \(stream = (\d{1,9}), dts = (-?\d{1,19})?")
_CORRUPT = re.compile(
    "corrupt decoded frame|Error submitting packet to decoder|Decoding error|Found EOI before any SOF"
    r"|Skipping invalid undecodable NALU: (1?\d|2[01])$"  # of HEVC, where these types are slices of a picture
)
# This is only at the level `info`. With several threads, H.264's decoder does not always mark such a frame as corrupt.
_CONCEALED = re.compile(r"concealing \d+ DC, \d+ AC, \d+ MV errors in \w frame")
# A message that lands inside another thread's line loses its level, so these are recognised by their words alone.
_SURE = re.compile(f"{_CORRUPT.pattern}|{_CONCEALED.pattern}|Could not find ref with POC|mismatching checksum")
# Said of healthy files, such as those with an open first GOP, or a maker's own SEI or JPEG segments.
_HARMLESS = re.compile(
    "mmco: unref short failure|co located POCs unavailable|SEI|number of reference frames|illegal short term buffer"
    "|unable to decode APP fields|overread [1-8]$|warning: |low_delay flag set incorrectly|RPU|EXIF"
    "|Unsupported encoding type|ignoring invalid SAR|Bad value for reserved field|Detected timecode is invalid"
    "|CRC mismatch in chunk"  # of PNG; if the chunk has pixels, a worse error follows
)
# Theora's decoder takes the headers of the next link of a chained Ogg file, and then reports that they gave no frame.
_CHAINED_HEADER = "Header packet passed to frame decoder"
_HEADER_REFUSED = "Error submitting packet to decoder: Operation not permitted"
_GUESSED = re.compile(r"Format (?!mpeg|mov|matroska)\S+ detected only with low score")
# A capture in these may begin between keyframes, and its first packets then fail to decode.
_JOINED_ANYWHERE = ("mpegts", "mpeg", "wtv", *BARE_STREAMS.split(","))
_MOST_ERRORS = 20


class Complaints:
    def __init__(self) -> None:
        self.errors: list[str] = []  # the first few
        self.count = 0  # of all errors
        self.guessed = False  # whether FFmpeg doubts that the file is of the kind that it took it for
        self.discontinuities = 0  # in a transport stream: joins and lost packets, some of them counted twice
        # The demuxer reads far ahead, so what it says of the container tells nothing of the frame at hand.
        self.bad_container: str | None = None
        self.only_of_the_end = True  # whether a cut explains all that the demuxer has said
        self.cut_packet_dts: int | None = None  # of the first packet of the video that is shorter than it should be
        self.may_be_corrupt = False  # whether a packet was short, or the codec logged an error after the demuxer did
        self.bad_start: str | None = None  # from before the first frame; no fault, if that was no keyframe
        self.corruption: tuple[int, str] | None = None  # how many frames came before it, and the complaint
        self._stage = "opening"
        self._skips_a_header = False
        self._loss_on_opening: str | None = None

    def feed(self, line: str, contents: ContainerInfo, frames: int, started: bool) -> None:
        """`frames` have come so far, and any at all if `started`."""
        if match := _LEVELLED.match(line):
            message = "".join(filter(str.isprintable, match[3][:200])).strip(" .")
            self.count += match[2] != "warning"
            if match[2] != "warning" and len(self.errors) < _MOST_ERRORS:
                self.errors.append(message)
            self._weigh(match[1], match[2] != "warning", message, contents, frames, started)
        elif started:
            if match := _SURE.search(line):
                self.corruption = self.corruption or (frames, match[0])
        elif self._stage == "decoding" and (match := _CONCEALED.search(line)):
            self.bad_start = self.bad_start or match[0]
        elif self._stage == "opening" and contents.container:
            self._stage, self._loss_on_opening = "echoing", self.bad_container
        elif line == "[info] Stream mapping:":  # the last is FFmpeg's own, and all before it may be the file's text
            self._stage, self.bad_container, self.bad_start = "decoding", self._loss_on_opening, None

    def _weigh(
        self, speaker: str, is_error: bool, message: str, contents: ContainerInfo, frames: int, started: bool
    ) -> None:
        container = contents.container
        in_earnest = started or (self._stage == "decoding" and container not in _JOINED_ANYWHERE)
        if self._stage == "opening" and _GUESSED.match(message):
            self.guessed = True
        elif speaker.startswith("[in#0") or message.startswith("Truncating packet"):
            if "mpegts" in speaker and "corrupt" in message:
                self.discontinuities += 1
            elif self._stage == "decoding" and message.startswith("corrupt input packet"):  # said only of the video
                self.bad_container, self.may_be_corrupt = self.bad_container or message, True
            elif (
                _CUT.search(message)
                or _SKIPPED.match(message)
                or (in_earnest and (is_error or "corrupt" in message) and not _HARMLESS.search(message))
            ):
                self.bad_container = self.bad_container or message
                self.only_of_the_end &= bool(_OF_THE_END.search(message))
                match = _CUT_PACKET.match(message)
                if match and match[2] and int(match[1]) == contents.chosen.index and self.cut_packet_dts is None:
                    self.cut_packet_dts = int(match[2])
        elif message.startswith(_CHAINED_HEADER):
            self._skips_a_header = True
        elif self._skips_a_header and message.endswith(_HEADER_REFUSED):
            self._skips_a_header = False
        elif in_earnest:
            # After the demuxer has complained, so does its parser, under the codec's name and just as far ahead.
            codec_error = is_error and not _HARMLESS.search(message)
            self.may_be_corrupt |= codec_error and bool(self.bad_container)
            if not ((codec_error and not self.bad_container) or _CORRUPT.search(message)):
                return
            if started:
                self.corruption = self.corruption or (frames, message)
            else:
                self.bad_start = self.bad_start or message
        elif self._stage == "decoding" and "corrupt decoded frame" in message:  # unlike a packet that gives no frame
            self.bad_start = self.bad_start or message
