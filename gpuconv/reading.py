"""`gpuconv.read`. It has no threads: a frame is converted when it is asked for, while the decoder works ahead."""

import os
import threading
import weakref
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, NoReturn, Self

import numpy as np

from gpuconv.arrays.call import Call, cuda_backend, host_device
from gpuconv.backends.binding import batch_buffers
from gpuconv.backends.reference.backend import convert_frame
from gpuconv.backends.select import card_named
from gpuconv.calls import enough_memory
from gpuconv.errors import UsageError
from gpuconv.job import open_job
from gpuconv.options import Options
from gpuconv.sources.base import Header

_ELSEWHERE = "Call gpuconv.read in the process that uses it: in a data set's __iter__ or __getitem__, not its __init__."


@dataclass(frozen=True, eq=False)
class Frame:
    """One converted frame."""

    data: Any  # a NumPy array, or a CuPy array if `device` names CUDA; the caller's to keep
    index: int  # in the source, from 0 in display order
    time: float  # seconds from the source's first frame
    transform: list[list[float]]  # from the upright source to `data`, with pixel edges at whole numbers


def read(input: str | os.PathLike[str], **options: object) -> "Reader":
    """Iterate over the converted frames of a video, a picture, an array or a raw file.

    The keywords are the flags of `gpuconv convert`, with `_` for `-`. Frames are RGB unless `format` says otherwise,
    and are shaped as a `Converter`'s. A bad input or option is raised at once.

        for frame in gpuconv.read("clip.mp4", resize=(224, 224), layout="chw", dtype="float32"):
            frame.data, frame.index, frame.time
    """
    return Reader(input, **options)


class Reader:
    """What `read` gives. Its decoder ends after the last frame, `close` or a `with` block, or when it is dropped."""

    def __init__(self, input: str | os.PathLike[str], **options: object) -> None:
        parsed = Options.parse(options)
        parsed.refuse(
            ["overwrite", "explain", *parsed.given_in("Encoding")], "does not apply to read, which writes nothing."
        )
        self._device = host_device(parsed.device)
        if (card := card_named(self._device)) is not None:
            cuda_backend(card)
        with ExitStack() as stack:
            self._job = stack.enter_context(open_job(input, parsed, device="cpu"))
            self._job.warnings.issue()
            self._end = weakref.finalize(self, stack.pop_all().close)
        self._process, self._lock = os.getpid(), threading.RLock()
        self._previous: Header | None = None
        self._plan = self._job.plan
        self._source = np.empty(0, np.uint8)

    @property
    def notes(self) -> list[str]:
        """What a report would note, for the frames so far: for example, why NVDEC was not used."""
        return self._job.notes

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Frame:
        if os.getpid() != self._process:
            raise UsageError(
                f"This reader was opened before the process forked, and its input is the parent's. {_ELSEWHERE}"
            )
        with self._lock:
            frame = None
            try:
                frame = self._read() if self._end.alive else None
            finally:
                if frame is None:
                    self._end()
            self._job.warnings.issue()
        if frame is None:
            raise StopIteration
        return frame

    def close(self) -> None:
        """End the decoder. Frames that were yielded stay valid."""
        if os.getpid() == self._process:
            self._job.feed.interrupt()
            with self._lock:
                self._end()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> NoReturn:
        raise UsageError(f"A reader holds an open input, so it cannot be copied or sent elsewhere. {_ELSEWHERE}")

    @enough_memory()
    def _read(self) -> Frame | None:
        job = self._job
        header = job.feed.next_header() if self._previous else job.first
        if header is None:
            return None
        if not (self._previous and header.alike(self._previous)):
            self._plan = job.plan_for(header)
            self._source = np.empty(self._plan.spec.input_bytes, np.uint8)
        spec = self._plan.spec
        if not job.feed.read_into(self._source.data, spec):
            if not self._previous:  # the only selected frame was cut short, and keep_going accepted that
                raise job.source.nothing_selected(header.index)
            return None
        self._previous = header

        call = Call({"the frame": self._source}, None, self._device, job.options.threads, stay=True)
        result = call.result(spec.result.shape, spec.result.format.dtype)
        if self._device == "reference":
            convert_frame(spec, self._source, result.reshape(-1).view(np.uint8))
        else:
            call.run(self._plan, batch_buffers(spec), [result, *call.inputs], 1)
        return Frame(call.finish(result), header.index, float(header.time), spec.transform)
