"""The file that is being checked, a frame at a time, read as whatever it turns out to be."""

import io
import math
import os
import shutil
import stat
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gpuconv.errors import InputError, UsageError
from gpuconv.filetypes.output_types import BY_SUFFIX, NPY, PNG, RAW, Y4M
from gpuconv.filetypes.signatures import identify_file
from gpuconv.filetypes.target import Target
from gpuconv.model.buffers import Bytes
from gpuconv.model.formats import find_format, plain_format
from gpuconv.model.frames import FrameFormat
from gpuconv.options.table import Options
from gpuconv.planning.spec import Spec
from gpuconv.sources.arrays import describe_array
from gpuconv.sources.base import Source
from gpuconv.sources.detect import open_file, open_source
from gpuconv.sources.file_names import read_name
from gpuconv.sources.guarded_file import GuardedFile
from gpuconv.sources.npy import read_npy_header
from gpuconv.sources.raw import STANDARD_INPUT
from gpuconv.sources.stills.listing import is_sequence
from gpuconv.verification.against.lengths import Payload, best_fit
from gpuconv.verification.against.misfits import as_expected, described_misfits
from gpuconv.verification.against.stored import StoredArray
from gpuconv.verification.results import Cause


class Found(NamedTuple):
    data: Bytes
    frame_format: FrameFormat
    misfits: list[Cause]  # how it is not what the options describe
    changes: Mapping[str, Any]  # to the options, so that they describe it


class Theirs(ABC):
    """`target` is what the file would be as the output of `convert`."""

    frames: int | None
    lossy = False

    def __init__(self, name: str, target: Target, identities: list[os.stat_result]) -> None:
        self.name, self.target = name, target
        self.identities = {(found.st_dev, found.st_ino) for found in identities}

    @abstractmethod
    def next(self, spec: Spec, source: Bytes, selected: int | None) -> Found | None:
        """The frame that should be `spec` of `source`, of roughly so many. None after the last."""


@contextmanager
def open_theirs(name: str, warn: Callable[[str], None]) -> Iterator[Theirs]:
    with ExitStack() as stack:
        if is_sequence(name):
            source = stack.enter_context(closing(open_source(name, Options(), warn)))
            yield _Described(name, Target(PNG), source)
            return
        shown = STANDARD_INPUT if name == "-" else name
        path, file = name, stack.enter_context(open_file(0 if name == "-" else name, shown))
        identity = os.fstat(file.fileno())
        if file.isatty():
            raise UsageError(f"{shown} is a terminal. Pipe the frames in, or name a file.")
        if name == "-" or not stat.S_ISREG(identity.st_mode):  # its length is evidence, so all of it is needed
            spool = stack.enter_context(tempfile.NamedTemporaryFile())
            shutil.copyfileobj(file, spool)
            spool.flush()
            path, file = spool.name, stack.enter_context(open_file(spool.name, shown))
        pinned, signature = GuardedFile(shown, file, os.fstat(file.fileno())), identify_file(name, file)
        if signature and not signature.certain and (name == "-" or read_name(name).raw_extension):
            signature = None  # pixels can start as it does
        if not signature:
            samples = StoredArray(pinned, (pinned.seek(0, os.SEEK_END),), False, np.dtype(np.uint8))
            yield _Headerless(shown, _raw_target(name), identity, Payload(samples))
        elif signature.name == "NumPy":
            yield _Array(shown, identity, _stored_array(shown, file, pinned))
        elif signature.still or signature.name == "y4m":
            target = Target(PNG if signature.still else Y4M)
            theirs = _Described(shown, target, stack.enter_context(closing(open_source(path, Options(), warn))))
            theirs.lossy = signature.name in ("JPEG", "AVIF", "HEIF")
            yield theirs
        else:
            raise UsageError(
                f"{shown} is encoded video, whose losses would hide the faults. Have the code write raw frames, y4m "
                "or PNGs, or decode it to y4m with gpuconv convert."
            )


def _raw_target(name: str) -> Target:
    extension = Path(name).suffix[1:].lower()
    if BY_SUFFIX.get(extension, RAW) is not RAW:
        raise InputError(f"{name} does not start as its extension says. If it is raw frames, end its name in .raw.")
    return Target(RAW, format=find_format("i420" if extension == "yuv" else extension))


def _stored_array(name: str, file: io.FileIO, pinned: GuardedFile) -> StoredArray:
    array = StoredArray(pinned, *read_npy_header(name, file), offset=file.tell())
    if array.dtype.kind != "f" and array.dtype.name not in ("uint8", "uint16"):
        raise InputError(f"{name} holds {array.dtype}, which has no value for white. Save uint8, uint16 or floats.")
    if array.offset + array.size * array.dtype.itemsize > pinned.seek(0, os.SEEK_END):
        raise InputError(
            f"{name} is a damaged NumPy file (it is too short for its shape {array.shape}). Save it again."
        )
    return array


class _Headerless(Theirs):
    def __init__(self, name: str, target: Target, identity: os.stat_result, payload: Payload) -> None:
        super().__init__(name, target, [identity])
        self._payload = payload
        self._found: Iterator[Found] | None = None

    def next(self, spec: Spec, source: Bytes, selected: int | None) -> Found | None:
        self._found = self._found or self._frames(spec, source, selected)
        return next(self._found, None)

    def _frames(self, spec: Spec, source: Bytes, selected: int | None) -> Iterator[Found]:
        fit, misfits = best_fit(self.name, self._payload, spec, source, selected)
        self.frames = fit.frames
        for number in range(fit.frames):
            yield Found(fit.frame(self._payload, number), fit.frame_format, misfits, fit.changes)


class _Array(_Headerless):
    """YUV has no shape of its own, so such an array is only a wrapper for raw frames, as is a flat one."""

    def __init__(self, name: str, identity: os.stat_result, array: StoredArray) -> None:
        super().__init__(name, Target(NPY), identity, Payload(array))
        self._array = array

    def _frames(self, spec: Spec, source: Bytes, selected: int | None) -> Iterator[Found]:
        if spec.result.format.model == "yuv" or self._array.ndim < 2:
            yield from super()._frames(spec, source, selected)
            return
        frame_format = self._frame_format(spec.result)
        length = math.prod(frame_format.shape)
        self.frames = self._array.size // length
        for start in range(0, self._array.size, length):
            frame = self._array.flat(start, start + length)
            with np.errstate(over="ignore"):
                data = frame.astype(frame_format.format.dtype).view(np.uint8)
            yield Found(data, frame_format, *described_misfits(self.name, data, frame_format, spec, source))

    def _frame_format(self, expected: FrameFormat) -> FrameFormat:
        """Axes of length 1 tell nothing."""
        array = self._array
        dtype = "float32" if array.dtype.itemsize > 4 else array.dtype.name
        shape, wanted = (tuple(side for side in one if side != 1) for one in (array.shape, expected.shape))
        if dtype == expected.format.dtype and wanted in (shape, shape[1:] if array.shape[0] > 1 else None):
            return expected
        channels = len(expected.format.components)
        depth = 16 if dtype == "uint16" else 8
        named = plain_format(channels, depth) if channels in array.shape or channels == 1 == len(shape) - 1 else None
        if not named and array.ndim == 3 and array.shape[0] in (3, 4):
            named = plain_format(array.shape[0], depth)
        frame_format = describe_array(self.name, array.shape, array.dtype, named)[0]
        format = frame_format.format
        if (len(format.components), format.depth) == (channels, expected.format.depth):
            format = expected.format  # an array does not say in which order its channels are
        return FrameFormat.packed(format.as_tensor(dtype, frame_format.format.tensor_layout), frame_format.size)


class _Described(Theirs):
    def __init__(self, name: str, target: Target, source: Source) -> None:
        super().__init__(name, target, source.identities)
        self._source, self.frames = source, source.total
        source.start()

    def next(self, spec: Spec, source: Bytes, selected: int | None) -> Found | None:
        if not (header := self._source.next_frame_info()):
            return None
        data = np.empty(header.frame_format.layout.frame_bytes, np.uint8)
        self._source.read_into(data.data)
        data, frame_format = as_expected(data, header.frame_format, spec.result.format)
        return Found(data, frame_format, *described_misfits(self.name, data, frame_format, spec, source))
