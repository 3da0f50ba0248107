"""The samples of one TIFF page, from its strips or tiles. tifffile alone would take a missing one for black."""

import math
import os
from typing import Any

import imagecodecs
import numpy as np
from numpy.typing import NDArray
from tifffile import TiffPage

from gpuconv.errors import Error, InputError
from gpuconv.model.geometry import Size, check_limits
from gpuconv.sources.stills.fax import FAX_CODES, GROUP_3, decode_fax
from gpuconv.sources.stills.pinned import PinnedFile

UNCOMPRESSED, JPEG = 1, 7
_GROUP_3_OPTIONS = 292
_LOWEST_BIT_FIRST = 2


class Strips:
    """`shift` is added to their offsets, for a stack that has one directory for all its frames."""

    def __init__(self, name: str, file: PinnedFile, page: TiffPage, shift: int = 0) -> None:
        self._name, self._file, self._page, self._shift = name, file, page, shift
        self.damage: str | None = None

    def read(self) -> NDArray[Any]:
        """Return (height, width, channels), with zeros for what is lost."""
        page, is_empty = self._page, True
        check_limits(Size(page.tilewidth, page.tilelength), f"A tile of {self._name}", InputError)
        planes = np.zeros(page.shaped, page.dtype)[:, 0]  # (planes, height, width, channels)
        for number in range(math.prod(page.chunked)):
            _, (plane, _, top, left, _), (_, rows, width, _) = page.decode(None, number)
            try:
                samples = self._decode(number, rows, width)[: page.imagelength - top, : page.imagewidth - left]
                planes[plane, top : top + len(samples), left : left + samples.shape[1]] = samples
                is_empty = False
            except (Error, MemoryError):
                raise
            except Exception as error:  # each codec has a class of its own
                self.damage = self.damage or str(error)
                if number >= len(page.dataoffsets):
                    break
        if is_empty:
            raise ValueError(self.damage)
        return planes.transpose(1, 2, 0, 3).reshape(page.imagelength, page.imagewidth, -1)

    def _decode(self, number: int, rows: int, width: int) -> NDArray[Any]:
        page = self._page
        if number >= min(len(page.dataoffsets), len(page.databytecounts)):
            raise EOFError("some of its strips or tiles are missing")
        offset, length = page.dataoffsets[number], page.databytecounts[number]
        if not offset and not length:  # GDAL leaves out those that hold nothing
            return np.full((rows, width, 1), page.nodata, page.dtype)
        if is_plain := page.compression == UNCOMPRESSED and not page.is_tiled:  # some programs write a wrong length
            length = rows * -(-width * page.shaped[-1] * page.bitspersample // 8)
        if not offset or not length or offset + self._shift >= self._file.seek(0, os.SEEK_END):
            raise EOFError("it ends early" if offset and length else "some of its strips or tiles are missing")
        data = self._file.part(offset + self._shift, length)
        if is_plain and len(data) < length:
            data, self.damage = data.ljust(length, b"\0"), self.damage or "it ends early"
        if page.compression in FAX_CODES:
            return self._decode_fax(data, rows, width)
        if page.compression == JPEG:
            self._check_jpeg(data)
        samples = page.decode(data, number, jpegtables=page.jpegtables, jpegheader=page.jpegheader)[0]
        assert samples is not None
        return np.asarray(samples[0])

    def _decode_fax(self, data: bytes, rows: int, width: int) -> NDArray[Any]:
        page = self._page
        if page.fillorder == _LOWEST_BIT_FIRST:
            data = imagecodecs.bitorder_decode(data)
        options = page.tags.valueof(_GROUP_3_OPTIONS, 0) if page.compression == GROUP_3 else 0
        bits, is_whole = decode_fax(data, page.compression, options, rows, width)
        if not is_whole:
            self.damage = self.damage or "its fax codes are corrupt"
        return bits.reshape(rows, width, 1)

    def _check_jpeg(self, data: bytes) -> None:
        from gpuconv.sources.stills.jpeg import Jpeg

        tables = self._page.jpegtables
        if not self._page.jpegheader:  # otherwise these are pieces of one scan, as Hamamatsu's slides have
            jpeg = Jpeg(tables.removesuffix(b"\xff\xd9") + data[2:] if tables else data)
            self.damage = self.damage or jpeg.damage(self._name)
