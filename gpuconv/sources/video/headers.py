"""Finds the sequence headers, which give a stream's pixel aspect, in its packets or in a file's own bytes."""

import re
from collections.abc import Iterator

from gpuconv.filetypes.streams import ContainerInfo

Header = tuple[bytes | None, ...]  # the parts of a sequence header that matter

_UNTIL_THE_NEXT_UNIT = rb"(.{4,400}?)(?=\x00\x00[\x00\x01])"
# For each codec: the demuxer of its bare stream, and the pattern of its header.
_CODECS = {
    "h264": ("h264", rb"\x00\x00\x01[\x27\x47\x67]" + _UNTIL_THE_NEXT_UNIT),
    "hevc": ("hevc", rb"\x00\x00\x01\x42\x01" + _UNTIL_THE_NEXT_UNIT),
    # The size, the aspect and the rate, and then any display extension. The bit rate between them may change often.
    "mpeg2video": ("mpegvideo", rb"\x00\x00\x01\xb3(.{4})(?:.{4,160}?\x00\x00\x01\xb5([\x20-\x2f].{3}))?"),
    # A video object, and then its layer.
    "mpeg4": ("m4v", rb"\x00\x00\x01[\x00-\x1f]\x00\x00\x01[\x20-\x2f]" + _UNTIL_THE_NEXT_UNIT),
    # The start of a frame, and then the display mode in its video control pack.
    "dvvideo": ("dv", rb"\x1f\x07\x00([\x3f\xbf]).{449}\x61.(.)"),
}
# These containers put a length before each unit, in place of a start code. A sequence parameter set is recognised by
# the parameter set that follows it, so that the index and the other tracks do not look like one.
_WITH_LENGTHS = ("mov", "matroska", "flv")
_AFTER_A_LENGTH = {
    "h264": rb"\x00\x00\x00(.)[\x27\x47\x67](?=([\x2c-\xf4].{3,253}?)\x00\x00[\x00\x01].[\x27\x47\x67\x28\x48\x68])",
    "hevc": rb"\x00\x00\x00(.)\x42\x01(?=(.{4,253}?)\x00\x00\x00.[\x42\x44]\x01)",
}


def are_known(codec: str) -> bool:
    return codec in _CODECS


class Headers:
    def __init__(self, contents: ContainerInfo) -> None:
        stream = contents.chosen
        self.demuxer, pattern = _CODECS[stream.codec]
        self._pattern = re.compile(pattern, re.DOTALL)
        stored = _AFTER_A_LENGTH.get(stream.codec) if contents.container in _WITH_LENGTHS else None
        self._stored = re.compile(stored, re.DOTALL) if stored else None
        self._type_bytes = 2 if stream.codec == "hevc" else 1
        # A transport stream may split a sequence header, which would then look new.
        pid = stream.id if contents.container == "mpegts" else None
        self._packet_header = re.compile(re.escape(b"\x47" + pid.to_bytes(2)) + rb"[\x10-\x1f]") if pid else None

    @property
    def are_optional(self) -> bool:
        """Whether the container holds a header of its own, so that the packets usually have none."""
        return self._stored is not None

    def last_in_packet(self, data: bytes) -> Header | None:
        return next((match.groups() for match in reversed(list(self._pattern.finditer(data)))), None)

    def in_file(self, block: bytes) -> Iterator[Header]:
        if self._stored:
            for length, unit in self._stored.findall(block):
                if length[0] == self._type_bytes + len(unit):
                    yield (unit.rstrip(b"\0"),)
        else:
            payload = self._packet_header.sub(b"", block) if self._packet_header else block
            yield from (match.groups() for match in self._pattern.finditer(payload))
