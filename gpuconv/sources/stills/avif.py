"""AVIF. Pillow cuts deep samples to 8 bits, so imagecodecs decodes a deep still, and FFmpeg a deep animation.

imagecodecs can give an animation only all at once: asked for one frame, it writes the rest past the end of its buffer.
"""

import io
import re
import struct
import tempfile
from dataclasses import replace
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL.AvifImagePlugin import AvifImageFile

from gpuconv.filetypes.exif import quiet_exif
from gpuconv.filetypes.orientation import orientation_of
from gpuconv.model.formats import FORMATS
from gpuconv.options.table import Options
from gpuconv.sources.stills import boxes
from gpuconv.sources.stills.boxed import BoxedReader
from gpuconv.sources.stills.decoded import Decoded, colour_tags, straightened
from gpuconv.sources.stills.videos import VideoFrame, VideoFrames
from gpuconv.system.ffmpeg import output_of

_SAMPLE_TABLE = (b"mdia", b"minf", b"stbl")
_ZERO_RUN = re.compile(bytes(16) + b"+")


class AvifReader(BoxedReader):
    _decoders: tuple[VideoFrames, ...] = ()  # of the colours, and of any alpha
    _is_checked = False

    def parse(self) -> None:
        with quiet_exif():
            self._image = AvifImageFile(io.BytesIO(self.data))
        self.check_size(*self._image.size)
        self.pages = self._image.n_frames
        self._is_animated = self.pages > 1
        descriptions = boxes.first(self.data, b"meta", b"iprp", b"ipco")
        if self._is_animated:
            self._tracks = [track for track in boxes.find(self.data, b"moov", b"trak") if b"av01" in _entry(track)]
            self._colours = next(track for track in self._tracks if not boxes.first(track, b"tref", b"auxl"))
            descriptions = _entry(self._colours) + descriptions
            self._read_times()
        # The libraries take the first picture for the main one.
        flags = next(iter(re.findall(rb"(?s)av1C\x81.(.)", descriptions)), b"\0")[0]
        self._depth = 12 if flags & 0x20 else 10 if flags & 0x40 else 8
        self._codes = struct.unpack(">HH", next(iter(re.findall(rb"(?s)colrnclx(.{4})", descriptions)), bytes(4)))

    def decode(self, page: int) -> Decoded:
        damage = None if self._is_animated else self.damage_by_cut()
        if not self._is_checked:
            self._is_checked = True
            if not self.is_cut and self._has_zero_run() and not _decodes_strictly(self.data):
                damage = "a part of its coded data is zeros"
        depth, info = self._depth, self._image.info
        if depth == 8:
            self._image.seek(page)
            samples = np.asarray(self._image)
        elif not self._is_animated:
            import imagecodecs

            samples = imagecodecs.avif_decode(self.data)
            depth = depth if samples.dtype == np.uint16 else 8
        else:
            samples = self._deep_frame(page)
        tags, exif = colour_tags(info.get("icc_profile"), *self._codes), info.get("exif")
        return Decoded(samples, depth, tags, orientation_of(exif, info.get("xmp")), exif, damage)

    def _has_zero_run(self) -> bool:
        """AV1 seldom has one. libavif decodes zeros as if they were data, and makes no complaint."""
        data, pictures = self.data, boxes.items_of_type(self.data, b"av01")
        others = (
            [range(start, end) for item, start, end in boxes.extents(data) if item not in pictures] if pictures else []
        )
        return any(
            all(run.start() + 8 not in metadata for metadata in others)
            for box in boxes.boxes(data, 0, len(data))
            if box.kind == b"mdat"
            for run in _ZERO_RUN.finditer(data, box.content, box.end)
        )

    def _read_times(self) -> None:
        """Also leave out the frames that a cut has reached."""
        header, table = (
            boxes.first(self._colours, b"mdia", b"mdhd"),
            boxes.first(self._colours, *_SAMPLE_TABLE, b"stts"),
        )
        self.time_base = Fraction(1, struct.unpack_from(">I", header, 20 if header[0] else 12)[0] or 1)
        if self.is_cut and (whole := min(_samples_before(track, self.length) for track in self._tracks)) < self.pages:
            self.pages, self.lost_pages = whole, "it ends early"
            if not whole:
                raise EOFError(self.lost_pages)
        durations: list[int] = []
        for run, duration in _rows(table, ">II"):
            durations += [duration] * min(run, self.pages - len(durations))
        self.durations = durations + durations[-1:] * (self.pages - len(durations))

    def _deep_frame(self, page: int) -> NDArray[Any]:
        if not self._decoders:
            tracks = [self._colours]
            if self._image.mode == "RGBA":
                tracks.append(next(track for track in self._tracks if boxes.first(track, b"tref", b"auxl")))
            stills = len(boxes.items_of_type(self.data, b"av01"))  # FFmpeg lists them as streams too
            top_level = [box.kind for box in boxes.boxes(self.data, 0, len(self.data))]
            before = stills if stills and top_level.index(b"meta") < top_level.index(b"moov") else 0
            for track in tracks:
                self._decoders += (VideoFrames(self, before + self._tracks.index(track)),)
        samples = np.dstack([_converted(decoder.frame(page), self._depth) for decoder in self._decoders])
        premultiplied = len(self._decoders) > 1 and boxes.first(self._colours, b"tref", b"prem")
        return straightened(samples, 2**self._depth - 1) if premultiplied else samples


def _decodes_strictly(data: bytes) -> bool:
    """In strict mode, FFmpeg's decoder checks that each tile's data ends where its pixels do."""
    complaints: list[str] = []
    with tempfile.TemporaryFile() as file:
        file.write(data)
        file.seek(0)
        reading = ["-loglevel", "level+fatal", "-xerror", "-strict", "strict", "-protocol_whitelist", "fd", "-f", "mov"]
        list(output_of([*reading, "-i", "fd:", "-map", "0:v", "-f", "null", "-"], file.fileno(), complaints.append))
    return not any("[fatal]" in line for line in complaints)


def _entry(track: bytes) -> bytes:
    return boxes.first(track, *_SAMPLE_TABLE, b"stsd")


def _rows(table: bytes, layout: str) -> list[tuple[int, ...]]:
    """Return the rows that follow a table's version and count."""
    return list(struct.iter_unpack(layout, table[8 : 8 + int.from_bytes(table[4:8]) * struct.calcsize(layout)]))


def _samples_before(track: bytes, length: int) -> int:
    """Count the track's first samples that lie wholly within so many bytes of the file."""
    sizes, runs, offsets, long_offsets = (
        boxes.first(track, *_SAMPLE_TABLE, kind) for kind in (b"stsz", b"stsc", b"stco", b"co64")
    )
    counts, count, sample = {chunk: count for chunk, count, _ in _rows(runs, ">III")}, 0, 0
    for chunk, (end,) in enumerate(_rows(offsets, ">I") or _rows(long_offsets, ">Q"), 1):
        count = counts.get(chunk, count)
        for _ in range(count):
            end += int.from_bytes(sizes[4:8]) or struct.unpack_from(">I", sizes, 12 + 4 * sample)[0]
            if end > length:
                return sample
            sample += 1
    return sample


def _converted(frame: VideoFrame, depth: int) -> NDArray[Any]:
    """Return grey or RGB as libavif makes it of a still: with centred chroma, and BT.601 unless a matrix is named."""
    from gpuconv.backends.base import convert_frames
    from gpuconv.backends.cpu import CpuBackend
    from gpuconv.planning.plan import build_plan
    from gpuconv.planning.spec import build_spec

    frame_format, is_grey = frame.frame_format, frame.frame_format.format.model == "gray"
    frame_format = replace(
        frame_format, tags=replace(frame_format.tags, matrix=frame_format.tags.matrix or "bt601", siting="center")
    )
    options = Options(format=FORMATS[f"{'gray' if is_grey else 'gbrp'}{depth}"], tonemap="off", as_stored=True)
    plan = build_plan(build_spec(frame_format, options))
    width, height = plan.spec.result.size
    planes = convert_frames(CpuBackend(), plan, frame.data[None]).view(np.uint16).reshape(-1, height, width)
    return planes[[0] if is_grey else [2, 0, 1]].transpose(1, 2, 0)
