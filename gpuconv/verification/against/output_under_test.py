"""Opens the output under test, and reads it one frame at a time, in whatever format it turns out to have."""

import io
import math
import os
import shutil
import stat
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gpuconv.errors import InputError, UsageError
from gpuconv.filetypes.output_types import BY_SUFFIX, NPY, PNG, RAW
from gpuconv.filetypes.signatures import identify_file
from gpuconv.filetypes.target import Target
from gpuconv.model.buffers import Bytes
from gpuconv.model.colour import ColourParameters
from gpuconv.model.formats import INDEX, find_format, plain_format
from gpuconv.model.frames import FrameFormat
from gpuconv.model.patterns import Pattern
from gpuconv.options.table import Options
from gpuconv.planning.colour_management import OutputNeeds, source_space
from gpuconv.planning.spec import Spec
from gpuconv.sources.arrays import describe_array
from gpuconv.sources.base import Source
from gpuconv.sources.detect import open_file, open_source
from gpuconv.sources.file_names import read_name
from gpuconv.sources.guarded_file import GuardedFile
from gpuconv.sources.npy import read_npy_header
from gpuconv.sources.raw import STANDARD_INPUT
from gpuconv.sources.stills.listing import is_sequence
from gpuconv.verification.against.headerless import interpret
from gpuconv.verification.against.mismatches import OptionChanges, header_mismatches, normalise
from gpuconv.verification.against.numbers import frame_of_image, frames_of_array
from gpuconv.verification.against.stored_array import StoredArray
from gpuconv.verification.results import Cause

_NO_WHITE = "which has no standard value for white. Save uint8, uint16 or floats."
_LOSSY_TYPES = ("jpg", "jpeg", "webp", "avif", "heif", "heic", "gif", "mkv")  # "mkv" stands for any encoded video.


class FrameUnderTest(NamedTuple):
    """One frame of the output under test."""

    data: Bytes
    frame_format: FrameFormat
    mismatches: list[Cause]  # the ways in which it is not what the options describe
    changes: OptionChanges  # with these, the options describe it


class OutputUnderTest(ABC):
    """The file that `--against` names. `target` is what `convert` would write to a file of this kind."""

    frames = 0  # how many it is known to hold
    lossy = False  # whether its type can have lossy compression

    def __init__(self, name: str, target: Target, identities: list[os.stat_result], options: Options) -> None:
        self.name, self.target, self._options = name, target, options
        self.identities = {(status.st_dev, status.st_ino) for status in identities}

    def needs(self, spec: Spec, usual: OutputNeeds) -> OutputNeeds:
        """Return the needs of the next frame. `usual` are those of `convert`, and `spec` is what they give."""
        return usual

    def count_frames(self) -> int:
        """Return the number of frames in the file. No frame can be read afterwards."""
        return self.frames

    def _checked(self, data: Bytes, actual: FrameFormat, spec: Spec) -> FrameUnderTest:
        return FrameUnderTest(data, actual, *header_mismatches(self.name, data, actual, spec, self._options))

    @abstractmethod
    def next_frame(self, spec: Spec, source: Bytes, expected_frames: int | None) -> FrameUnderTest | None:
        """Return the next frame, or None after the last.

        The frame should be the input frame `source`, converted by `spec`. `expected_frames` may be an estimate.
        """


@contextmanager
def open_output_under_test(
    name: str, options: Options, warn: Callable[[str], None], *, takes_video: bool
) -> Iterator[OutputUnderTest]:
    """Open raw frames, a `.npy` array, a video, an image or a sequence of images. The name `-` is standard input."""
    with ExitStack() as stack:
        if is_sequence(name):
            source = stack.enter_context(closing(open_source(name, Options(), warn)))
            yield _DecodedOutput(name, source.frame_files[0].suffix[1:], source, options)
            return
        label = STANDARD_INPUT if name == "-" else name
        path, file = name, stack.enter_context(open_file(0 if name == "-" else name, label))
        identity = os.fstat(file.fileno())
        if file.isatty():
            raise UsageError(f"{label} is a terminal. Pipe the frames in, or name a file.")
        if name == "-" or not stat.S_ISREG(identity.st_mode):  # the length must be known, so copy a pipe to a file
            spool = stack.enter_context(tempfile.NamedTemporaryFile())
            shutil.copyfileobj(file, spool)
            spool.flush()
            path, file = spool.name, stack.enter_context(open_file(spool.name, label))
        pinned, signature = GuardedFile(label, file, os.fstat(file.fileno())), identify_file(name, file)
        # Raw pixels can begin with the same bytes as a weak signature.
        if not signature or (not signature.certain and (name == "-" or read_name(name).raw_extension)):
            array = StoredArray(pinned, (pinned.seek(0, os.SEEK_END),), False, np.dtype(np.uint8))
            yield _RawOutput(label, _raw_target(name), identity, array, options)
        elif signature.name == "NumPy":
            yield _ArrayOutput(label, Target(NPY), identity, _open_npy(label, file, pinned), options)
        elif signature.still or signature.name in ("y4m", "GIF") or takes_video:
            type_name = signature.name if signature.still or signature.name in ("y4m", "GIF") else "mkv"
            source = stack.enter_context(closing(open_source(path, Options(), warn)))
            yield _DecodedOutput(label, type_name, source, options)
        else:
            remedy = "To check its quality, add --min-psnr DB. To check a converter, make it write raw frames or y4m."
            raise UsageError(f"{label} is encoded video, so its samples cannot be exact. {remedy}")


def _raw_target(name: str) -> Target:
    """Return the target for a file that has no signature. Its extension may name the pixel format."""
    extension = Path(name).suffix[1:].lower()
    if BY_SUFFIX.get(extension, RAW) is not RAW:
        raise InputError(f"{name} does not begin as a .{extension} file does. If it holds raw frames, name it .raw.")
    return Target(RAW, format=find_format("i420" if extension == "yuv" else extension))


def _open_npy(name: str, file: io.FileIO, pinned: GuardedFile) -> StoredArray:
    shape, fortran_order, dtype = read_npy_header(name, file)
    if dtype.kind not in "fiu":
        raise InputError(f"{name} holds {dtype}, {_NO_WHITE}")
    if file.tell() + math.prod(shape) * dtype.itemsize > pinned.seek(0, os.SEEK_END):
        raise InputError(f"{name} is a damaged NumPy file: it is too short for its shape {shape}. Save it again.")
    return StoredArray(pinned, shape, fortran_order, dtype, file.tell())


class _RawOutput(OutputUnderTest):
    """Raw frames. Their layout is decided once, from the file's length and the first input frame."""

    def __init__(self, name: str, target: Target, status: os.stat_result, array: StoredArray, options: Options) -> None:
        super().__init__(name, target, [status], options)
        self._array = array
        self._remaining: Iterator[FrameUnderTest] | None = None

    def next_frame(self, spec: Spec, source: Bytes, expected_frames: int | None) -> FrameUnderTest | None:
        if spec.result.format.is_numbers and not self._remaining:
            self.frames, frames = frames_of_array(self.name, self._array, spec.result, is_raw=self.target.type is RAW)
            self._remaining = (FrameUnderTest(data, spec.result, [], {}) for data in frames)
        self._remaining = self._remaining or self._read_frames(spec, source, expected_frames)
        return next(self._remaining, None)

    def _read_frames(self, spec: Spec, source: Bytes, expected_frames: int | None) -> Iterator[FrameUnderTest]:
        choice, mismatches, changes = interpret(self.name, self._array, spec, source, expected_frames, self._options)
        self.frames = choice.frames
        for index in range(choice.frames):
            yield FrameUnderTest(choice.read_frame(self._array, index), choice.frame_format, mismatches, changes)


class _ArrayOutput(_RawOutput):
    """A `.npy` file. A flat array is read as raw frames, and so is YUV, which has no standard shape."""

    def _read_frames(self, spec: Spec, source: Bytes, expected_frames: int | None) -> Iterator[FrameUnderTest]:
        if (dtype := self._array.stored_dtype).kind != "f" and dtype.name not in ("uint8", "uint16"):
            raise InputError(f"{self.name} holds {dtype}, {_NO_WHITE} To compare plain numbers, give --format source.")
        if spec.result.format.model == "yuv" or len(self._array.shape) < 2:
            yield from super()._read_frames(spec, source, expected_frames)
            return
        frame_format = self._frame_format(spec.result)
        frame_bytes = frame_format.layout.frame_bytes
        self.frames = self._array.length // frame_bytes
        for start in range(0, self._array.length, frame_bytes):
            data = self._array.read_bytes(start, frame_bytes)
            yield self._checked(data, frame_format, spec)

    def _frame_format(self, expected: FrameFormat) -> FrameFormat:
        """Return the frame format that the array's shape and type describe. Axes of length 1 are ignored."""
        shape, dtype = self._array.shape, self._array.dtype.name
        axes, expected_axes = (tuple(side for side in sides if side != 1) for sides in (shape, expected.shape))
        if dtype == expected.format.dtype and (expected_axes == axes or (shape[0] > 1 and expected_axes == axes[1:])):
            return expected
        channels, depth = len(expected.format.components), 16 if dtype == "uint16" else 8
        # Tell `describe_array` how many channels to look for, if the shape gives a clue.
        hint = plain_format(channels, depth) if channels in shape or (channels == 1 and len(axes) == 2) else None
        if not hint and len(shape) == 3 and shape[0] in (3, 4):
            hint = plain_format(shape[0], depth)
        described = describe_array(self.name, shape, self._array.stored_dtype, hint)[0]
        format = described.format
        if (len(format.components), format.depth) == (channels, expected.format.depth) and expected.format.has_channels:
            format = expected.format  # an array does not record the order of its channels
        return FrameFormat.packed(format.as_tensor(dtype, described.format.tensor_layout), described.size)


class _DecodedOutput(OutputUnderTest):
    """An image, a sequence of images or a video. Its headers describe it, so an ordinary source reads it."""

    def __init__(self, name: str, suffix: str, source: Source, options: Options) -> None:
        # Other programs may store a picture with another palette or none, so only --format index compares the indices.
        type = replace(BY_SUFFIX.get(suffix.lower(), PNG), holds_palette=options.format == INDEX)
        target = Target(type, pattern=Pattern() if source.kind == "sequence" else None)
        super().__init__(name, target, source.identities, options)
        self._source, self.lossy = source, suffix.lower() in _LOSSY_TYPES
        source.start()
        self._next = source.next_frame_info()

    def needs(self, spec: Spec, usual: OutputNeeds) -> OutputNeeds:
        """Follow the file's tags wherever the options leave a choice, because a viewer would follow them."""
        if not self._next:
            return usual
        actual, is_encoded = self._next.frame_format, self.target.type.kind == "video"
        if is_encoded:
            usual = usual._replace(format=actual.format, colour=ColourParameters(actual.tags.matrix, actual.tags.range))
        own, options = source_space(actual, Options()), self._options
        # An image with no description is sRGB. A video with none may be anything.
        is_open = not (options.colorspace or options.tonemap) and (own.origin != "guess" or not self.target.is_video)
        return usual._replace(space=own.space) if is_open and (is_encoded or own.space != spec.spaces.result) else usual

    def next_frame(self, spec: Spec, source: Bytes, expected_frames: int | None) -> FrameUnderTest | None:
        if not self._next:
            return None
        if spec.result.format.is_numbers:
            indices = frame_of_image(self.name, self._source, self._next.frame_format, spec.result)
            self.frames, self._next = self.frames + 1, self._source.next_frame_info()
            return FrameUnderTest(indices, spec.result, [], {})
        return self._checked(*normalise(*self._read(self._next.frame_format), spec, self.target), spec)

    def count_frames(self) -> int:
        while self._next:  # A video's header gives only an estimate.
            self._read(self._next.frame_format)
        return self.frames

    def _read(self, frame_format: FrameFormat) -> tuple[Bytes, FrameFormat]:
        self._source.read_into((data := np.empty(frame_format.layout.frame_bytes, np.uint8)).data)
        self.frames, self._next = self.frames + 1, self._source.next_frame_info()
        return data, frame_format
