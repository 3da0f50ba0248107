"""Corrects the length that an MP4 or QuickTime file declares for its video track.

That length is the sum of the steps between the decoding times. With B-frames, an encoder takes each decoding time from
a frame that is shown a little earlier. So the sum lacks any pause between the last frames.
"""

import os
import shutil
import struct
from collections.abc import Callable
from fractions import Fraction
from itertools import accumulate, chain, groupby
from pathlib import Path
from typing import NamedTuple

from gpuconv.filetypes.mp4 import boxes

_TOLERANCE = Fraction(1, 200)  # A length may be off by so many seconds, because the times of the frames are rounded.
_PARENTS = (b"moov", b"trak", b"mdia", b"minf", b"stbl")
_OFFSET_CODES = {b"stco": "I", b"co64": "Q"}


class NewHeader(NamedTuple):
    """A `moov` box, and the bytes of the original file that it replaces."""

    original: Path
    place: range
    box: bytes

    def write_file(self, path: Path) -> Path:
        """Write a copy of the original that has this header, and return its path."""
        with self.original.open("rb") as source, path.open("wb") as copy:
            while missing := self.place.start - source.tell():
                copy.write(source.read(min(missing, 2**20)))
            copy.write(self.box)
            source.seek(self.place.stop)
            shutil.copyfileobj(source, copy)
        return path


def copying_arguments(seconds: Fraction) -> list[str]:
    """Return the arguments with which FFmpeg keeps a video track of this length from growing when it copies it.

    FFmpeg takes the step after a packet for its duration. With B-frames, that may reach past the end of the video.
    """
    end, limit = (f"{float(time):.6f}/TB" for time in (seconds, seconds + _TOLERANCE))
    return ["-bsf:v", f"setts=pts=PTS:dts=DTS:duration='if(gt(PTS+DURATION,{limit}),max(1,{end}-PTS),DURATION)'"]


def header_for(path: Path, seconds: Fraction) -> NewHeader | None:
    """Return a header in which the first track lasts so long, or None if the file's own header is to stay.

    FFmpeg must have written the file. The times at which the frames are shown do not change.
    """
    with path.open("rb") as file:
        (movie,) = boxes(file, (0, file.seek(0, os.SEEK_END)), b"moov")
        place = range(movie[0] - 8, movie[1])
        file.seek(place.start)
        header = file.read(len(place))
    first: dict[bytes, bytes] = {}  # the first box of each kind, which belongs to the first track
    _rewritten(header, first.setdefault)
    try:
        if not (changed := _corrected_track(first, seconds)):
            return None

        def rewritten(growth: int) -> bytes:
            pending = dict(changed)
            return _rewritten(header, lambda kind, old: pending.pop(kind, None) or _moved(kind, old, place, growth))

        return NewHeader(path, place, rewritten(len(rewritten(0)) - len(header)))
    except struct.error:  # A new value does not fit its field.
        return None


def _corrected_track(track: dict[bytes, bytes], seconds: Fraction) -> dict[bytes, bytes] | None:
    """Return the boxes that must change for the track to last so long, or None if none must."""
    if b"ctts" not in track:  # It has no B-frames.
        return None
    fields, at = (struct.Struct(">IQ"), 20) if track[b"mdhd"][0] else (struct.Struct(">II"), 12)
    time_scale, _ = fields.unpack_from(track[b"mdhd"], at)
    steps, delays, length = _expanded(track[b"stts"]), _expanded(track[b"ctts"]), round(seconds * time_scale)
    shown = [decoded + delay for decoded, delay in zip(accumulate(steps, initial=0), delays, strict=False)]
    last = shown.index(max(shown))
    # Readers take the step of the frame that is shown last for its duration. So a pause must go to another frame.
    excess = max(0, steps[last] - max(1, length - (shown[last] - min(shown))))
    missing = max(0, length - sum(steps))
    if max(excess, missing) <= _TOLERANCE * time_scale:
        return None
    if last < len(steps) - 1:
        steps[last], delays[last + 1 :] = steps[last] - excess, [delay + excess for delay in delays[last + 1 :]]
        steps[-1] += excess + missing
    elif last:
        postponed = min(missing, delays[-1])
        steps[-2], delays[-1] = steps[-2] + postponed, delays[-1] - postponed
    return {
        b"mdhd": track[b"mdhd"][:at] + fields.pack(time_scale, sum(steps)) + track[b"mdhd"][at + fields.size :],
        b"stts": _packed(track[b"stts"], steps),
        b"ctts": _packed(track[b"ctts"], delays),
    }


def _expanded(table: bytes) -> list[int]:
    """Return the value for each frame, from a table of runs."""
    return [value for count, value in struct.iter_unpack(">Ii", table[8:]) for _ in range(count)]


def _packed(table: bytes, values: list[int]) -> bytes:
    """Return a table of runs that has these values."""
    runs = [(len(list(run)), value) for value, run in groupby(values)]
    return table[:4] + struct.pack(">I" + "Ii" * len(runs), len(runs), *chain.from_iterable(runs))


def _moved(kind: bytes, content: bytes, place: range, growth: int) -> bytes:
    """Return the content of a box, for a file whose header at `place` has grown. Only tables of offsets change."""
    if not (code := _OFFSET_CODES.get(kind)):
        return content
    layout = struct.Struct(f">{int.from_bytes(content[4:8])}{code}")
    offsets = layout.unpack_from(content, 8)
    return content[:8] + layout.pack(*(offset + growth if offset >= place.stop else offset for offset in offsets))


def _rewritten(data: bytes, edit: Callable[[bytes, bytes], bytes]) -> bytes:
    """Return some boxes again. `edit` gets the kind and the content of each innermost box, and gives the content."""
    pieces, start = [], 0
    while start < len(data):
        size, kind = struct.unpack_from(">I4s", data, start)
        content = data[start + 8 : start + size]
        content = _rewritten(content, edit) if kind in _PARENTS else edit(kind, content)
        pieces += [struct.pack(">I4s", 8 + len(content), kind), content]
        start += size
    return b"".join(pieces)
