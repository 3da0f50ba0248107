"""Reads AVIF files. Pillow reads their metadata, libavif decodes their planes, and gpuconv converts those to RGB."""

import io
import re
import struct
import tempfile
from fractions import Fraction
from functools import cached_property
from typing import Any

from numpy.typing import NDArray
from PIL.AvifImagePlugin import AvifImageFile

from gpuconv.filetypes.exif import orientation_of, quiet_exif
from gpuconv.model.colour import ColourTags
from gpuconv.model.hdr import HDR_TRANSFERS
from gpuconv.sources.colour_tags import SAMPLE_ENTRY_BYTES, colour_tags, content_of, hdr_in_boxes, with_hdr
from gpuconv.sources.stills import heif_container as heif
from gpuconv.sources.stills.bitstreams import av1_hdr
from gpuconv.sources.stills.decoded import DecodedImage, unpremultiply
from gpuconv.sources.stills.heif_properties import children, clean_aperture, first_coded_picture, item_properties
from gpuconv.sources.stills.libavif import AvifDecoder
from gpuconv.sources.stills.yuv import STILL_MATRICES, planes_to_rgb
from gpuconv.system.ffmpeg import output_of
from gpuconv.system.host import usable_cores

_ZERO_RUN = re.compile(bytes(16) + b"+")


class AvifReader(heif.HeifContainerReader):
    """Reads an AVIF still or animation."""

    _is_checked_for_zeros = False

    def parse(self) -> None:
        with quiet_exif():
            self._image = AvifImageFile(io.BytesIO(self.data))
        self.check_size(*self._image.size)
        self.pages = self._image.n_frames
        self._is_animated = self.pages > 1
        self._decoder = AvifDecoder(self.data, self.options.threads or usable_cores())
        if self._is_animated or not heif.first_box(self.data, b"meta", b"pitm"):
            tracks = heif.find_boxes(self.data, b"moov", b"trak")
            self._tracks = [track for track in tracks if b"av01" in _sample_table(track, b"stsd")]
            self._colour_track = next(track for track in self._tracks if not _is_auxiliary(track))
            self._properties = children(_sample_table(self._colour_track, b"stsd")[8 + SAMPLE_ENTRY_BYTES :])
        else:
            self._properties = item_properties(self.data, heif.colour_items(self.data)[:2])
        if self._is_animated:
            self._read_durations()

    def decode(self, page: int) -> DecodedImage:
        damage = None if self._is_animated else self.truncation_damage()
        if not self._is_checked_for_zeros:
            self._is_checked_for_zeros = True
            if not self.is_truncated and self._has_zero_run() and not _decodes_strictly(self.data):
                damage = "a part of its coded data is zeros"
        self._decoder.decode(page)
        samples, info = clean_aperture(self._samples(), self._properties), self._image.info
        orientation = orientation_of(exif := info.get("exif"), info.get("xmp"))
        return DecodedImage(samples, self._decoder.depth, self._tags, orientation, exif, damage)

    def _samples(self) -> NDArray[Any]:
        """Return the frame that was just decoded as grey or RGB, with any alpha as straight alpha."""
        decoder = self._decoder
        if not decoder.subsampling:
            return decoder.rgb()[..., 1::2]  # green, and any alpha
        if decoder.codes.matrix not in STILL_MATRICES:
            return decoder.rgb()
        samples = planes_to_rgb(decoder.planes(), decoder.depth, decoder.codes, decoder.subsampling, decoder.siting)
        return unpremultiply(samples, 2**decoder.depth - 1) if decoder.is_premultiplied else samples

    @cached_property
    def _tags(self) -> ColourTags:
        codes = self._decoder.codes
        tags = colour_tags(self._image.info.get("icc_profile"), codes.primaries, codes.transfer)
        if tags.transfer not in HDR_TRANSFERS.values():
            return tags
        # An animation usually has a primary picture too, which is its first frame.
        picture = first_coded_picture(self.data) if heif.first_box(self.data, b"meta", b"iloc") else b""
        return with_hdr(tags, hdr_in_boxes(self._properties), av1_hdr(content_of(self._properties, b"av1C"), picture))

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
