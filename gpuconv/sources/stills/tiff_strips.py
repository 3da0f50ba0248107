"""Decodes the strips or tiles of one TIFF page, and detects damage. tifffile would take a missing one for black."""

import math
import struct
from typing import Any

import imagecodecs
import numpy as np
from numpy.typing import NDArray
from tifffile import TiffPage

from gpuconv.errors import Error, InputError
from gpuconv.model.geometry import Size, check_limits
from gpuconv.sources.guarded_file import GuardedFile

_UNCOMPRESSED, _FAX_RUN_LENGTHS, _FAX_GROUP_3, _FAX_GROUP_4, OLD_JPEG, JPEG = 1, 2, 3, 4, 6, 7  # compression schemes
_GROUP_3_OPTIONS_TAG, _FILL_BITS = 292, 4  # a tag, and one of its flags
_LOWEST_BIT_FIRST = 2  # a fill order


class StripReader:
    """Reads the samples of one page. Here, "strip" also means a tile.

    `extra_offset` is added to the offset of each strip. It selects a frame of a stack that has only one directory.
    """

    def __init__(self, file: GuardedFile, page: TiffPage, extra_offset: int) -> None:
        self._file, self._page, self._extra_offset = file, page, extra_offset
        self.damage: str | None = None  # the first damage that `read` finds

    def read(self) -> NDArray[Any]:
        """Return the samples as (height, width, channels), with zeros for those that are lost."""
        page, is_empty = self._page, True
        check_limits(Size(page.tilewidth, page.tilelength), f"A tile of {self._file.name}", InputError)
        planes = np.zeros(page.shaped, page.dtype)[:, 0]  # (planes, height, width, channels)
        for index in range(math.prod(page.chunked)):
            _, (plane, _, top, left, _), (_, rows, width, _) = page.decode(None, index)
            try:
                samples = self._decode_strip(index, rows, width)[: page.imagelength - top, : page.imagewidth - left]
                planes[plane, top : top + len(samples), left : left + samples.shape[1]] = samples
                is_empty = False
            except (Error, MemoryError):
                raise
            except Exception as error:  # Each codec has its own class of exception.
                self.damage = self.damage or str(error)
                if index >= len(page.dataoffsets):
                    break
        if is_empty:
            raise ValueError(self.damage)
        return planes.transpose(1, 2, 0, 3).reshape(page.imagelength, page.imagewidth, -1)

    def _decode_strip(self, index: int, rows: int, width: int) -> NDArray[Any]:
        page = self._page
        if index >= min(len(page.dataoffsets), len(page.databytecounts)):
            raise EOFError("some of its strips or tiles are missing")
        offset, length = page.dataoffsets[index], page.databytecounts[index]
        if not offset and not length:  # GDAL leaves out the strips that are empty.
            return np.full((rows, width, 1), page.nodata, page.dtype)
        if is_uncompressed := page.compression == _UNCOMPRESSED and not page.is_tiled:
            length = rows * -(-width * page.shaped[-1] * page.bitspersample // 8)  # Some programs write a wrong one.
        if not offset or not length or offset + self._extra_offset >= self._file.length:
            raise EOFError("it ends early" if offset and length else "some of its strips or tiles are missing")
        data = self._file.read_at(offset + self._extra_offset, length)
        if is_uncompressed and len(data) < length:
            data, self.damage = data.ljust(length, b"\0"), self.damage or "it ends early"
        if page.compression in (_FAX_RUN_LENGTHS, _FAX_GROUP_3, _FAX_GROUP_4):
            return self._decode_fax(data, rows, width).reshape(rows, width, 1)
        # With a `jpegheader`, the strips are pieces of one scan, as in Hamamatsu's slides, and cannot be checked.
        if page.compression == JPEG and not page.jpegheader:
            from gpuconv.sources.jpeg.picture import JpegPicture

            jpeg = JpegPicture(page.jpegtables.removesuffix(b"\xff\xd9") + data[2:] if page.jpegtables else data)
            self.damage = self.damage or jpeg.find_damage(self._file.name)
        samples = page.decode(data, index, jpegtables=page.jpegtables, jpegheader=page.jpegheader)[0]
        assert samples is not None
        return np.asarray(samples[0])

    def _decode_fax(self, data: bytes, rows: int, width: int) -> NDArray[Any]:
        """Return the bits of a strip in one of CCITT's fax codes.

        libtiff decodes it, as in most viewers, but libtiff conceals bad codes. imagecodecs' own decoder stops at the
        first bad code, so it is used to count the good rows. It would never stop at the end of the data, so zeros are
        added, which are a bad code.
        """
        scheme, options = self._page.compression, 0
        if self._page.fillorder == _LOWEST_BIT_FIRST:
            data = imagecodecs.bitorder_decode(data)
        if scheme == _FAX_GROUP_3:
            options = self._page.tags.valueof(_GROUP_3_OPTIONS_TAG, 0)
            good_rows = imagecodecs.ccittfax3_decode(data + bytes(4), 0, width, t4options=options | _FILL_BITS)
        else:
            decode = imagecodecs.ccittfax4_decode if scheme == _FAX_GROUP_4 else imagecodecs.ccittrle_decode
            good_rows = decode(data + bytes(4), 0, width)
        bits = np.zeros((rows, width), np.bool_)
        if len(good_rows) < rows:
            bits[: len(good_rows)], self.damage = good_rows, self.damage or "its fax codes are corrupt"
            if scheme != _FAX_GROUP_3:  # Only Group 3 can resynchronise after a bad code.
                return bits
        # libtiff gets a file with only this strip. Its tags are the width, the height, the bits of a sample, the
        # compression, the photometric interpretation, the strip's offset, rows and length, and Group 3's options.
        tags = {256: width, 257: rows, 258: 1, 259: scheme, 262: 0, 273: 8, 278: rows, 279: len(data), 292: options}
        entries = b"".join(struct.pack("<HHII", tag, 4, 1, value) for tag, value in tags.items())
        file = b"II*\0" + struct.pack("<I", 8 + len(data)) + data + struct.pack("<H", len(tags)) + entries + bytes(4)
        return np.asarray(imagecodecs.tiff_decode(file, out=bits))
