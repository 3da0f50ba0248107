"""Reads the packets of a plain MP4 or QuickTime track straight from the file, which is far quicker than FFmpeg's copy.

The times and the order must be exactly FFmpeg's. So anything that FFmpeg has to interpret is left to it: fragments,
several sample descriptions, and an edit list that hides or delays anything.
"""

import math
import operator
import os
import struct
from collections.abc import Iterator
from fractions import Fraction
from functools import partial
from itertools import chain, count, pairwise, repeat
from typing import BinaryIO

from gpuconv.sources.video.mp4_index import Mp4Index, field_after_dates, table_entries
from gpuconv.sources.video.packets import KEYFRAME, StoredPacket
from gpuconv.sources.video.sparse.pictures import UnsureError

_CODECS = {
    **dict.fromkeys((b"avc1", b"avc3"), "h264"),
    **dict.fromkeys((b"hvc1", b"hev1"), "hevc"),
    **dict.fromkeys((b"apco", b"apcs", b"apcn", b"apch", b"ap4h", b"ap4x"), "prores"),
    b"av01": "av1",
    b"vp09": "vp9",
}
# In `stsd`, the first sample description has its width and height, and then its own boxes, at these positions.
_DESCRIPTION_SIZE, _DESCRIPTION_BOXES = 40, 94
_NORMAL_SPEED = 0x10000


class Mp4Samples:
    """One video track. The constructor raises UnsureError if the track is not plain."""

    def __init__(self, file: BinaryIO, length: int, stream: int) -> None:
        """`stream` counts the video tracks."""
        self._descriptor, self._length = file.fileno(), length
        try:
            self._read_tables(Mp4Index(file, length), stream)
        except (LookupError, StopIteration, struct.error, ZeroDivisionError) as error:
            raise UnsureError("the index is incomplete") from error

    def packets(self) -> Iterator[StoredPacket]:
        """Yield the packets in the stored order."""
        durations = _expanded(self._durations)
        offsets = _expanded(self._offsets) if self._offsets else repeat(0)
        dts, number = -self._first_time, 0
        for number, (position, size), duration, offset in zip(count(1), self._places(), durations, offsets):
            pts = dts + offset
            if not (size and duration > 0 and position + size <= self._length and 0 <= pts < self._end):
                raise UnsureError("a sample is empty, is past the end of the file, or is hidden by the edit list")
            is_keyframe = self._keyframes is None or number in self._keyframes
            yield StoredPacket(pts, duration, size, KEYFRAME * is_keyframe, partial(self._read, position))
            dts += duration
        if number != self.count:
            raise UnsureError("the tables disagree about the number of samples")

    def _read(self, packet_start: int, position: int, size: int) -> bytes:
        return os.pread(self._descriptor, size, packet_start + position)

    def _read_tables(self, index: Mp4Index, stream: int) -> None:
        movie = index.top(b"moov")[0]
        if index.top(b"moof") or any(index.find(movie, b"mvex")):
            raise UnsureError("the file is fragmented")
        tracks = index.find(movie, b"trak")
        track = [track for track in tracks if index.read_child(track, b"mdia", b"hdlr")[8:12] == b"vide"][stream]
        table = next(index.find(track, b"mdia", b"minf", b"stbl"))
        boxes = {box.kind: box for box in index.within(table.content, table.end)}
        descriptions = index.read(boxes[b"stsd"])
        if descriptions[4:8] != b"\0\0\0\1":
            raise UnsureError("the track has several sample descriptions")
        self.codec, self.track_id = _CODECS[descriptions[12:16]], field_after_dates(index.read_child(track, b"tkhd"))
        inner = index.within(boxes[b"stsd"].content + _DESCRIPTION_BOXES, boxes[b"stsd"].end)
        self.configuration = b"".join(index.read(box) for box in inner if box.kind in (b"avcC", b"hvcC"))
        self.time_base = Fraction(1, field_after_dates(index.read_child(track, b"mdia", b"mdhd")))

        def entries(kind: bytes, code: str, fields: int = 1) -> tuple[int, ...]:
            return table_entries(index.read(boxes[kind]), code, fields) if kind in boxes else ()

        self._durations, self._offsets = entries(b"stts", "i", 2), entries(b"ctts", "i", 2)
        self._keyframes = set(entries(b"stss", "I")) if b"stss" in boxes else None
        self._chunks, self._runs = entries(b"stco", "I") or entries(b"co64", "Q"), entries(b"stsc", "I", 3)
        sizes = index.read(boxes[b"stsz"])
        self._common_size, self.count = struct.unpack_from(">II", sizes, 4)
        self._sizes = () if self._common_size else table_entries(sizes[4:], "I")
        if self.count > self._length or min(self._offsets[1::2], default=0) < 0:
            raise UnsureError("the number of samples is impossible, or FFmpeg would shift the times")

        self.pixels = math.prod(struct.unpack_from(">HH", descriptions, _DESCRIPTION_SIZE))
        self.rate = self.count / (self.time_base * sum(map(operator.mul, self._durations[::2], self._durations[1::2])))
        if self.rate <= 0:
            raise UnsureError("the track has no duration")

        self._first_time, self._end = 0, 2**62  # These are in the track's time base.
        for edits in map(index.read, index.find(track, b"edts", b"elst")):
            layout = ">IQqi" if edits[0] else ">IIii"
            edit_count, duration, self._first_time, speed = struct.unpack_from(layout, edits, 4)
            self._end = int(Fraction(duration, field_after_dates(index.read_child(movie, b"mvhd"))) / self.time_base)
            if (edit_count, speed) != (1, _NORMAL_SPEED) or self._first_time != sum(self._offsets[1:2]):
                raise UnsureError("the edit list does not simply start at the first sample")

    def _places(self) -> Iterator[tuple[int, int]]:
        """Yield the position and the size of each sample."""
        sizes = repeat(self._common_size, self.count) if self._common_size else iter(self._sizes)
        firsts = [*self._runs[::3], len(self._chunks) + 1]  # Chunks are numbered from 1.
        if firsts[0] != 1 or firsts != sorted(set(firsts)):
            raise UnsureError("the runs of chunks are out of order")
        for (first, following), samples in zip(pairwise(firsts), self._runs[1::3], strict=True):
            for position in self._chunks[first - 1 : following - 1]:
                for _, size in zip(range(samples), sizes, strict=False):
                    yield position, size
                    position += size


def _expanded(runs: tuple[int, ...]) -> Iterator[int]:
    """Yield a value for each sample, from a table of pairs: a number of samples, and the value that they share."""
    return chain.from_iterable(map(repeat, runs[1::2], runs[::2]))
