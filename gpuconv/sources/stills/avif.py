"""Reads AVIF files, with one of three decoders.

Pillow decodes 8-bit files, but it reduces higher depths to 8 bits. So imagecodecs decodes a high-depth still, and
FFmpeg decodes a high-depth animation. imagecodecs can only decode a whole animation at once: if it is asked for one
frame, it writes the others past the end of its buffer.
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

from gpuconv.filetypes.exif import orientation_of, quiet_exif
from gpuconv.model.formats import FORMATS
from gpuconv.options.table import Options
from gpuconv.sources.colour_tags import colour_tags
from gpuconv.sources.stills import heif_container as heif
from gpuconv.sources.stills.decoded import DecodedImage, unpremultiply
from gpuconv.sources.stills.ffmpeg_reader import FfmpegPage, FfmpegPages
from gpuconv.system.ffmpeg import output_of

_ZERO_RUN = re.compile(bytes(16) + b"+")
_TWELVE_BIT, _HIGH_BITDEPTH = 0x20, 0x40  # flags in the av1C box


class AvifReader(heif.HeifContainerReader):
    """Reads an AVIF still or animation."""

    _decoders: tuple[FfmpegPages, ...] = ()  # for a high-depth animation: that of the colours, and that of any alpha
    _is_checked_for_zeros = False

    def parse(self) -> None:
        with quiet_exif():
            self._image = AvifImageFile(io.BytesIO(self.data))
        self.check_size(*self._image.size)
        self.pages = self._image.n_frames
        self._is_animated = self.pages > 1
        properties = heif.first_box(self.data, b"meta", b"iprp", b"ipco")
        if self._is_animated:
            tracks = heif.find_boxes(self.data, b"moov", b"trak")
            self._tracks = [track for track in tracks if b"av01" in _sample_table(track, b"stsd")]
            self._colour_track = next(track for track in self._tracks if not _is_auxiliary(track))
            properties = _sample_table(self._colour_track, b"stsd") + properties
            self._read_durations()
        # The first match is used, because the libraries also take the first picture for the main one.
        flags = next(iter(re.findall(rb"(?s)av1C\x81.(.)", properties)), b"\0")[0]
        self._depth = 12 if flags & _TWELVE_BIT else 10 if flags & _HIGH_BITDEPTH else 8
        # These are the H.273 code points of the primaries and of the transfer characteristics.
        self._code_points = struct.unpack(">HH", next(iter(re.findall(rb"(?s)colrnclx(.{4})", properties)), bytes(4)))

    def decode(self, page: int) -> DecodedImage:
        damage = None if self._is_animated else self.truncation_damage()
        if not self._is_checked_for_zeros:
            self._is_checked_for_zeros = True
            if not self.is_truncated and self._has_zero_run() and not _decodes_strictly(self.data):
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
            samples = self._decode_with_ffmpeg(page)
        tags, exif = colour_tags(info.get("icc_profile"), *self._code_points), info.get("exif")
        return DecodedImage(samples, depth, tags, orientation_of(exif, info.get("xmp")), exif, damage)

    def _has_zero_run(self) -> bool:
        """Return whether the coded data has a run of zeros, which is rare in AV1. libavif decodes it with no error."""
        data, pictures = self.data, heif.items_of_type(self.data, b"av01")
        extents = heif.item_extents(data) if pictures else ()
        metadata_ranges = [range(start, end) for item, start, end in extents if item not in pictures]
        return any(
            all(run.start() + 8 not in metadata for metadata in metadata_ranges)
            for box in heif.boxes_in(data)
            if box.kind == b"mdat"
            for run in _ZERO_RUN.finditer(data, box.content_start, box.end)
        )

    def _read_durations(self) -> None:
        """Set the time base and the durations. If the file is truncated, leave out the frames that are incomplete."""
        header = heif.first_box(self._colour_track, b"mdia", b"mdhd")
        self.time_base = Fraction(1, struct.unpack_from(">I", header, 20 if header[0] else 12)[0] or 1)
        if self.is_truncated:
            whole_frames = min(_count_whole_frames(track, self.file.length) for track in self._tracks)
            if whole_frames < self.pages:
                self.pages, self.lost_pages = whole_frames, "it ends early"
            if not whole_frames:
                raise EOFError(self.lost_pages)
        durations: list[int] = []
        for count, duration in _table_rows(_sample_table(self._colour_track, b"stts"), ">II"):
            durations += [duration] * min(count, self.pages - len(durations))
        self.durations = durations + durations[-1:] * (self.pages - len(durations))

    def _decode_with_ffmpeg(self, page: int) -> NDArray[Any]:
        if not self._decoders:
            tracks = [self._colour_track]
            if self._image.mode == "RGBA":
                tracks.append(next(filter(_is_auxiliary, self._tracks)))
            # FFmpeg lists the still pictures as streams too, in the order of the file.
            stills = len(heif.items_of_type(self.data, b"av01"))
            top_level = [box.kind for box in heif.boxes_in(self.data)]
            first_stream = stills if stills and top_level.index(b"meta") < top_level.index(b"moov") else 0
            self._decoders = tuple(FfmpegPages(self, first_stream + self._tracks.index(track)) for track in tracks)
        samples = np.dstack([_to_grey_or_rgb(decoder.read(page), self._depth) for decoder in self._decoders])
        is_premultiplied = len(self._decoders) > 1 and heif.first_box(self._colour_track, b"tref", b"prem")
        return unpremultiply(samples, 2**self._depth - 1) if is_premultiplied else samples


def _decodes_strictly(data: bytes) -> bool:
    """Return whether FFmpeg decodes the file in strict mode, which checks that a tile's data ends with its pixels."""
    log: list[str] = []
    with tempfile.TemporaryFile() as file:
        file.write(data)
        file.seek(0)
        reading = ["-loglevel", "level+fatal", "-xerror", "-strict", "strict", "-protocol_whitelist", "fd", "-f", "mov"]
        list(output_of([*reading, "-i", "fd:", "-map", "0:v", "-f", "null", "-"], file.fileno(), log.append))
    return not any("[fatal]" in line for line in log)


def _is_auxiliary(track: bytes) -> bool:
    """Return whether a track belongs to another one, as alpha does."""
    return bool(heif.first_box(track, b"tref", b"auxl"))


def _sample_table(track: bytes, kind: bytes) -> bytes:
    """Return one box of a track's sample table. In this container, a sample is a coded frame."""
    return heif.first_box(track, b"mdia", b"minf", b"stbl", kind)


def _table_rows(table: bytes, layout: str) -> list[tuple[int, ...]]:
    """Return the rows that follow a table's version and count. `layout` is the `struct` format of one row."""
    return list(struct.iter_unpack(layout, table[8 : 8 + int.from_bytes(table[4:8]) * struct.calcsize(layout)]))


def _count_whole_frames(track: bytes, length: int) -> int:
    """Count a track's frames up to the first one that does not lie within the first `length` bytes of the file."""
    sizes, runs, offsets, long_offsets = (_sample_table(track, kind) for kind in (b"stsz", b"stsc", b"stco", b"co64"))
    counts_by_chunk, frames_per_chunk, frames = {chunk: count for chunk, count, _ in _table_rows(runs, ">III")}, 0, 0
    for chunk, (end,) in enumerate(_table_rows(offsets, ">I") or _table_rows(long_offsets, ">Q"), 1):
        frames_per_chunk = counts_by_chunk.get(chunk, frames_per_chunk)
        for _ in range(frames_per_chunk):
            end += int.from_bytes(sizes[4:8]) or struct.unpack_from(">I", sizes, 12 + 4 * frames)[0]
            if end > length:
                return frames
            frames += 1
    return frames


def _to_grey_or_rgb(page: FfmpegPage, depth: int) -> NDArray[Any]:
    """Convert a frame as libavif converts a still: with centred chroma, and with BT.601 unless a matrix is tagged."""
    from gpuconv.backends.base import convert_frames
    from gpuconv.backends.cpu import CpuBackend
    from gpuconv.planning.plan import build_plan
    from gpuconv.planning.spec import build_spec

    tags = replace(page.frame_format.tags, matrix=page.frame_format.tags.matrix or "bt601", siting="center")
    is_grey = page.frame_format.format.model == "gray"
    options = Options(format=FORMATS[f"{'gray' if is_grey else 'gbrp'}{depth}"], tonemap="off", as_stored=True)
    plan = build_plan(build_spec(replace(page.frame_format, tags=tags), options))
    width, height = plan.spec.result.size
    planes = convert_frames(CpuBackend(), plan, page.data[None]).view(np.uint16).reshape(-1, height, width)
    return planes[[0] if is_grey else [2, 0, 1]].transpose(1, 2, 0)
