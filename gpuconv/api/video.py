"""`gpuconv.Video`, which gives any frames of a video, in any order."""

import operator
import os
from collections import defaultdict
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuconv.api.probe import Probe, describe_input
from gpuconv.backends.base import Backend
from gpuconv.backends.choice import backend_for_arrays
from gpuconv.backends.cuda.backend import CudaBackend
from gpuconv.engine.job import Job, JobContext
from gpuconv.engine.public_calls import WarningQueue, enough_memory
from gpuconv.engine.reader import frame_converter
from gpuconv.errors import InputError, NoSuchFrameError, UsageError
from gpuconv.model.frames import FrameFormat, FrameInfo, LayerInfo
from gpuconv.model.geometry import Box, Size
from gpuconv.model.selection import Selection, frames_at
from gpuconv.model.text import counted
from gpuconv.model.timing import Timing
from gpuconv.options.parsers import LayerArgument, seconds
from gpuconv.options.table import FILE_OPTIONS, Options, parse_value
from gpuconv.planning.describe import warnings_of
from gpuconv.planning.framing import build_framing
from gpuconv.planning.passes import FramePlan
from gpuconv.planning.plan import build_plan
from gpuconv.planning.spec import build_spec
from gpuconv.sources.base import Source
from gpuconv.sources.detect import open_source
from gpuconv.sources.inputs import InputReader
from gpuconv.sources.memory import Input, resolve_input
from gpuconv.sources.video.source import VideoFacts, VideoSource
from gpuconv.system.unnamed_file import UnnamedFile, file_in_memory

_READ_TWICE = "A Video reads its input many times, but {} is a pipe. Use gpuconv.read, or save it as a file first."
_MAX_COPIED_BYTES = 2**23  # An input in memory up to this length is copied to a new file for each call.
_CACHED_PLANS = 16  # All the videos of a process share so many plans, because a data set may hold thousands of videos.


class Video:
    """The converted frames of a video, by index or by time.

    The keywords are those of `gpuconv.read`, without the ones that select frames. The input may also be an animation,
    a sequence of images, an array or a raw file. It is a path, the bytes of a file, or a binary file object.

        video = gpuconv.Video("clip.mp4", resize=(224, 224), layout="chw", dtype="float32")
        video[10], video[-1], video[8:40:2], video[[250, 3, 3]], video.at([0.5, 12.0])

    It lists the packets once. It holds no process between calls. Threads may share one, and it can be
    pickled or inherited by a forked process.
    """

    info: Probe  # the description of the input

    @enough_memory()
    def __init__(self, input: Input, **options: object) -> None:
        parsed = Options.parse(options)
        parsed.refuse(parsed.given_in("Selection"), "does not apply to a Video, whose frames are chosen by indexing.")
        parsed.refuse(
            ["overwrite", "explain", *parsed.given_in("Encoding")], "does not apply to a Video, which writes nothing."
        )
        backend_for_arrays(parsed.device)  # A missing device is an error now, and not at the first frame.
        file = resolve_input(input)
        if file == "-":
            raise UsageError(_READ_TWICE.format("standard input"))
        self._name, self._options = str(file), _with_absolute_paths(parsed)
        self._input = os.path.join(os.getcwd(), file) if isinstance(file, str) else _smallest_handle(file)
        self._stamps: list[tuple[int, int, int]] | None = None
        self._facts: VideoFacts | None = None
        warnings = WarningQueue()
        with self._open(Selection(stop=1), warnings) as reader:
            source = reader.source
            self._first = Job(reader, self._options, warnings, None, JobContext(device="cpu")).first
            self._timing, self._length = source.timing, source.count_frames() or 0
            if isinstance(source, VideoSource):
                self._facts = source.facts()
                self._timing = source.timing if parsed.like else self._facts.timeline.timing(source.timing.rate)
            self.info = describe_input(self._name, reader, parsed, warnings)
        self._times = _start_times(self._timing, self._length)
        self._end = self._timing.time(self._length - 1) + self._timing.duration(self._length - 1)
        if self._facts and not parsed.like:
            self._timing = self._facts.timing  # The timeline holds the times far more compactly.
        warnings.issue()

    def __len__(self) -> int:
        return self._length

    def __getstate__(self) -> dict[str, Any]:
        """An input without a path is pickled with its content, so the copy reads another file."""
        return self.__dict__ if isinstance(self._input, str) else self.__dict__ | {"_stamps": None}

    def __repr__(self) -> str:
        return f"<gpuconv.Video {self._name!r}, {counted(self._length, 'frame')}>"

    @property
    def times(self) -> NDArray[np.float64]:
        """The time of each frame, in seconds from the first one. The array is read-only."""
        times = self._times.view()
        times.flags.writeable = False
        return times

    def __getitem__(self, indices: Any) -> Any:
        """Return the frame with this index. For a slice, a list or an array, stack the frames in that order."""
        return self.take(indices)

    def __iter__(self) -> Iterator[Any]:
        """Yield every frame. One run of the decoder gives them all."""
        warnings, backend = WarningQueue(), backend_for_arrays(self._options.device)
        with closing(self._frames(Selection(), backend, None, None, warnings)) as frames:
            for _, frame in frames:
                warnings.issue()
                yield frame
        warnings.issue()

    def at(self, times: Any, *, crop: Any = None, flip: str | None = None) -> Any:
        """Return the frame that is showing at a time. For several times, return their frames stacked in that order."""
        listed = times.tolist() if hasattr(times, "tolist") else times
        is_single = isinstance(listed, str) or not isinstance(listed, Sequence)
        try:
            wanted = [seconds(time) for time in ([listed] if is_single else listed)]
        except ValueError as expected:
            raise UsageError(f"Video.at takes times that are not negative, as {expected}.") from None
        if wanted and max(wanted) >= self._end:
            raise NoSuchFrameError(
                f"{self._name} ends after {float(self._end):g} s, so no frame is showing at {float(max(wanted)):g} s."
            )
        indices = frames_at(wanted, self._length, self._times.item, self._timing.time_base)
        return self.take(indices[0] if is_single else indices, crop=crop, flip=flip)

    @enough_memory()
    def take(self, indices: Any, *, crop: Any = None, flip: str | None = None) -> Any:
        """Return the frames that `video[indices]` gives, with another crop or flip for this call alone.

        `crop` is a box in the picture before it is flipped. So a flip mirrors the result, and shows the same region.
        """
        wanted, is_single = self._indices(indices)
        box = None if crop is None else parse_value("crop", crop)
        flip = None if flip is None else parse_value("flip", flip)
        places = defaultdict(list)
        for place, index in enumerate(wanted):
            places[index].append(place)
        warnings, backend = WarningQueue(), backend_for_arrays(self._options.device)
        gpu = backend.gpu if isinstance(backend, CudaBackend) else None

        def new_stack(shape: tuple[int, ...], dtype: Any) -> Any:
            return (gpu or np).empty((len(wanted), *shape), dtype)

        with gpu.current() if gpu else nullcontext():
            if not wanted:
                result = self._plan(self._first, box, flip).spec.result
                return new_stack(result.shape, result.format.dtype)
            stack = None
            with closing(self._frames(Selection().listing(places), backend, box, flip, warnings)) as frames:
                for index, frame in frames:
                    stack = new_stack(frame.shape, frame.dtype) if stack is None else stack
                    if frame.shape != stack.shape[1:]:
                        raise InputError(
                            f"{self._name} changes size, so frame {index} cannot be stacked with the earlier ones. "
                            "Give the Video one size with resize=(width, height)."
                        )
                    for place in places.pop(index):
                        stack[place] = frame
        warnings.issue()
        if places or stack is None:  # With keep_going, damaged frames are left out.
            raise InputError(f"Frame {min(places)} of {self._name} is lost to damage. Choose other frames.")
        return stack[0] if is_single else stack

    def _indices(self, key: Any) -> tuple[Sequence[int], bool]:
        """Return the indices that a key stands for, counted from 0, and whether it is a single index."""
        frames = range(self._length)
        try:
            if isinstance(key, slice):
                return frames[key], False
            listed = key.tolist() if hasattr(key, "tolist") else key
            is_single = not isinstance(listed, Sequence)
            items = [listed] if is_single else listed
            if isinstance(key, tuple | bytes) or any(isinstance(item, bool | np.bool_) for item in items):
                raise TypeError  # For an array, these would mean something else.
            numbers = list(map(operator.index, items))
        except (TypeError, ValueError):
            raise UsageError(
                f"A Video takes a whole number, a slice, or a list or an array of whole numbers, not {key!r:.80}."
            ) from None
        for number in numbers:
            if not -self._length <= number < self._length:
                raise NoSuchFrameError(f"{self._name} has {counted(len(frames), 'frame')}, and no frame {number}.")
        return [frames[number] for number in numbers], is_single

    def _frames(
        self, selection: Selection, backend: Backend, crop: Box | None, flip: str | None, warnings: WarningQueue
    ) -> Generator[tuple[int, Any], None, None]:
        """Yield the index and the converted pixels of the selected frames, in the source's order."""
        with self._open(selection, warnings) as reader:
            info: FrameInfo | None = reader.first_frame_info()
            planned = None
            while info:
                if not (planned and info.shares_plan_with(planned)):
                    planned, plan = info, self._plan(info, crop, flip)
                    converter = frame_converter(plan, backend, self._options.threads)
                    warnings.add(*warnings_of(plan.spec))
                if reader.read_into(converter.next_buffer().data, plan.spec):
                    yield info.index, converter.convert()
                info = reader.next_frame_info()

    @contextmanager
    def _open(self, selection: Selection, warnings: WarningQueue) -> Iterator[InputReader]:
        """Open the input for these frames. Raise InputError if it has changed."""
        options = replace(self._options, frames=selection)
        input = file_in_memory(self._name, [self._input]) if isinstance(self._input, bytes) else self._input
        source = open_source(input, options, warnings.add, "array")
        try:
            self._prepare(source)
        except BaseException:
            source.close()
            raise
        with closing(InputReader(source, options, warnings.add)) as reader:
            yield reader

    def _prepare(self, source: Source) -> None:
        if source.live:
            raise UsageError(_READ_TWICE.format(self._name))
        stamps = [(status.st_ino, status.st_size, status.st_mtime_ns) for status in source.identities]
        self._stamps = self._stamps or stamps
        if stamps != self._stamps and not isinstance(self._input, bytes):
            raise InputError(f"{self._name} has changed since this Video listed its frames. Make a new Video.")
        if self._facts and isinstance(source, VideoSource):
            source.reuse(self._facts)

    def _plan(self, info: FrameInfo, crop: Box | None, flip: str | None) -> FramePlan:
        options = self._options
        if crop or flip:
            picture = build_framing(info.frame_format, replace(options, crop=crop, flip=None)).rotated
            # The option crop is a box in the flipped picture, and the crop of a call is not.
            box = crop or (options.crop and _mirrored(options.crop, options.flip, picture))
            flip = flip or options.flip
            options = replace(options, crop=box and _mirrored(box, flip, picture), flip=flip)
        return (_plan if info.layers else _cached_plan)(info.frame_format, options, **info.layers)


def _smallest_handle(file: UnnamedFile) -> UnnamedFile | bytes:
    """Return a short file in memory as bytes. A data set may hold more videos than a process can have open files."""
    with file.open() as reader:
        status = os.fstat(reader.fileno())
        return reader.readall() if not status.st_nlink and status.st_size <= _MAX_COPIED_BYTES else file


def _plan(frame_format: FrameFormat, options: Options, **layers: LayerInfo) -> FramePlan:
    return build_plan(build_spec(frame_format, options, layers))


_cached_plan = lru_cache(_CACHED_PLANS)(_plan)


def _mirrored(box: Box, flip: str | None, picture: Size) -> Box:
    """Return where a box of the picture lies after a flip."""
    if flip == "h":
        return box._replace(left=picture.width - box.left - box.width)
    return box._replace(top=picture.height - box.top - box.height) if flip == "v" else box


def _start_times(timing: Timing, frames: int) -> NDArray[np.float64]:
    """Return each frame's time. Each is one division of whole numbers, so it is the same float as a `Frame` has."""
    unit = timing.time_base if timing.edges else 1 / timing.rate
    ticks = np.array([start for start, _ in timing.edges[:frames]]) if timing.edges else np.arange(frames)
    return np.asarray((ticks - ticks[0]) * unit.numerator / unit.denominator, np.float64)


def _with_absolute_paths(options: Options) -> Options:
    """Return options whose files are found from any working folder."""

    def absolute(value: Any) -> Any:
        if isinstance(value, LayerArgument):
            return LayerArgument(absolute(value.source))
        if isinstance(value, tuple):
            return tuple(map(absolute, value))
        return os.path.join(os.getcwd(), value) if isinstance(value, str) else value

    return replace(options, **{name: absolute(getattr(options, name)) for name in FILE_OPTIONS})
