"""Reads the index of an MP4 or QuickTime file (ISO/IEC 14496-12), to learn where its samples are."""

import struct
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise, takewhile
from typing import BinaryIO, NamedTuple

from gpuconv.sources.colour_tags import SAMPLE_ENTRY_BYTES, Boxes
from gpuconv.system.video_file import read_at

# Some cameras append data of their own, which is not a box. So a last box that runs past the end of the file is
# ignored unless it is one of these.
_ESSENTIAL_BOXES = (b"mdat", b"moov", b"moof")
_COLOUR_BOXES = (b"colr", b"gama", b"vmhd")


class Mp4Box(NamedTuple):
    """The type of a box, and its position in the file."""

    kind: bytes
    start: int
    content: int  # The header ends here, and the content starts.
    end: int


class Mp4Index:
    """The boxes of a file, which may be truncated or damaged."""

    def __init__(self, file: BinaryIO, length: int) -> None:
        self._file, self._length = file, length
        self._boxes = list(self.within(0, length))
        if self._boxes and self._boxes[-1].end > length and self._boxes[-1].kind not in _ESSENTIAL_BOXES:
            self._boxes.pop()

    @property
    def media(self) -> range:
        """The part of the file that holds the samples."""
        boxes = self.top(b"mdat")
        return range(boxes[0].content, boxes[-1].end) if boxes else range(self._length)

    def declared_end(self) -> int:
        """Return the file length that the boxes declare, including the fragments that a segment index lists."""
        end = self._boxes[-1].end if self._boxes else 0
        with suppress(struct.error):
            for index in self.top(b"sidx")[-1:]:
                data = self.read(index)
                header = struct.Struct(">20xQ2xH" if data[:1] == b"\1" else ">16xI2xH")
                offset, count = header.unpack_from(data)
                entries = struct.unpack_from(f">{3 * count}I", data, header.size)
                end = max(end, index.end + offset + sum(size & 0x7FFFFFFF for size in entries[::3]))
        return end

    def samples_end(self, track_id: int | None) -> int | None:
        """Return where the last sample of a track ends, or None if the index is truncated or cannot be read.

        A fragmented file does not say which fragment is the last one. So the samples of all its tracks count.
        """
        with suppress(struct.error, StopIteration, IndexError):
            if fragments := self.top(b"moof"):
                has_all_fragments = fragments[-1].end <= self._length and self.declared_end() <= self._boxes[-1].end
                return self._fragment_end(fragments[-1]) if has_all_fragments else None
            for track in self.find(self.top(b"moov")[0], b"trak"):
                if field_after_dates(self.read_child(track, b"tkhd")) == track_id:
                    return self._table_end(next(self.find(track, b"mdia", b"minf", b"stbl")))
        return None

    def video_description(self, track_id: int | None) -> Boxes:
        """Return the boxes that describe the colour and the alpha of a video track."""
        with suppress(struct.error, StopIteration, IndexError):
            for track in self.find(self.top(b"moov")[0], b"trak"):
                if field_after_dates(self.read_child(track, b"tkhd")) == track_id:
                    media = next(self.find(track, b"mdia", b"minf"))
                    table = next(self.find(media, b"stbl", b"stsd"))
                    entry = next(self.within(table.content + 8, table.end))
                    boxes = *self.within(entry.start + SAMPLE_ENTRY_BYTES, entry.end), *self.find(media, b"vmhd")
                    return [(box.kind, self.read(box)) for box in boxes if box.kind in _COLOUR_BOXES]
        return []

    def end_of_fragments(self) -> int | None:
        """Return where the chain of boxes ends, or None if the file is not fragmented."""
        named = list(takewhile(lambda box: box.kind.isalnum(), self._boxes))
        return named[-1].end if any(box.kind == b"moof" for box in named) else None

    def declared_seconds(self) -> float | None:
        """Return the duration of all the fragments together, if the header has it."""
        with suppress(struct.error, StopIteration, IndexError, ZeroDivisionError):
            movie = self.top(b"moov")[0]
            extension = self.read_child(movie, b"mvex", b"mehd")
            duration = int.from_bytes(extension[4 : 12 if extension[0] else 8])
            return duration / field_after_dates(self.read_child(movie, b"mvhd"))
        return None

    def _table_end(self, table: Mp4Box) -> int | None:
        """Return where the chunk that is stored last ends, according to a track's sample table."""
        if table.end > self._length:
            return None
        parts = {box.kind: box for box in self.within(table.content, table.end)}
        if not ({b"stsz", b"stsc"} <= parts.keys() and parts.keys() & {b"stco", b"co64"}):
            return None
        offsets = table_entries(self.read(parts.get(b"stco") or parts[b"co64"]), "I" if b"stco" in parts else "Q")
        last = offsets.index(max(offsets)) + 1 if offsets else 0  # Chunks are numbered from 1.
        runs = table_entries(self.read(parts[b"stsc"]), "I", 3)
        before = count = 0  # These count the samples before the last chunk, and those in it.
        for (first, following), samples in zip(pairwise([*runs[::3], len(offsets) + 1]), runs[1::3], strict=True):
            before += samples * max(0, min(following, last) - first)
            count = samples if first <= last < following else count
        sizes = self.read(parts[b"stsz"])
        size = int.from_bytes(sizes[4:8])  # This is the size of every sample, or 0 if their sizes differ.
        return offsets[last - 1] + (size * count or sum(struct.unpack_from(f">{count}I", sizes, 12 + 4 * before)))

    def _fragment_end(self, fragment: Mp4Box) -> int:
        """Return where the last sample of a fragment ends.

        The flags of `tfhd` and `trun` say which optional fields are present. In `tfhd`, 0x1 is the base offset, 0x2 and
        0x8 are two fields of no interest, 0x10 is the default sample size, and 0x20000 makes the fragment the base.
        In `trun`, 0x1 is the data offset and 0x4 is one more field. Each bit of 0xF00 is a field of every sample, of
        which 0x100 is the duration and 0x200 is the size.
        """
        end = position = fragment.start
        for track in self.find(fragment, b"traf"):
            header = self.read_child(track, b"tfhd")
            flags = int.from_bytes(header[1:4])
            base = int.from_bytes(header[8:16]) if flags & 1 else fragment.start if flags & 0x20000 else position
            at = 8 + 8 * (flags & 1) + 4 * (flags & 0xA).bit_count()
            default_size, position = int.from_bytes(header[at : at + 4]) if flags & 0x10 else 0, base
            for run in map(self.read, self.find(track, b"trun")):
                flags, count = int.from_bytes(run[1:4]), int.from_bytes(run[4:8])
                position = base + struct.unpack_from(">i", run, 8)[0] if flags & 1 else position
                if flags & 0x200:
                    fields = (flags & 0xF00).bit_count()
                    values = struct.unpack_from(f">{count * fields}I", run, 8 + 4 * (flags & 5).bit_count())
                    position += sum(values[bool(flags & 0x100) :: fields])
                else:
                    position += count * default_size
                end = max(end, position)
        return end

    def top(self, kind: bytes) -> list[Mp4Box]:
        """Return the top-level boxes of this type."""
        return [box for box in self._boxes if box.kind == kind]

    def find(self, parent: Mp4Box, kind: bytes, *deeper: bytes) -> Iterator[Mp4Box]:
        """Yield the boxes that are at this path of box types below `parent`."""
        for box in self.within(parent.content, parent.end):
            if box.kind == kind:
                yield from self.find(box, *deeper) if deeper else [box]

    def within(self, start: int, end: int) -> Iterator[Mp4Box]:
        """Yield the chain of boxes between two positions. A size of 0 means that the box reaches to `end`."""
        while start + 8 <= min(end, self._length):
            size, kind, long_size = struct.unpack(">I4sQ", read_at(self._file, start, 16).ljust(16, b"\xff"))
            header, size = (16, long_size) if size == 1 else (8, size or end - start)
            if size < header:
                return
            yield Mp4Box(kind, start, start + header, start + size)
            start += size

    def read(self, box: Mp4Box) -> bytes:
        return read_at(self._file, box.content, max(0, min(box.end, self._length) - box.content))

    def read_child(self, parent: Mp4Box, *path: bytes) -> bytes:
        """Return the content of the first box at this path. Raise StopIteration if there is none."""
        return self.read(next(self.find(parent, *path)))


def field_after_dates(header: bytes) -> int:
    """Return the track ID of `tkhd` or the time scale of `mvhd` or `mdhd`. Version 1 has longer dates."""
    return int(struct.unpack_from(">I", header, 20 if header[0] else 12)[0])


def table_entries(table: bytes, code: str, fields: int = 1) -> tuple[int, ...]:
    """Return the values of a table whose entries each have `fields` numbers of the `struct` type `code`."""
    return struct.unpack_from(f">{fields * int.from_bytes(table[4:8])}{code}", table, 8)
