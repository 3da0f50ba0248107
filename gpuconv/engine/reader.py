"""The iterator that `gpuconv.read` returns. It has no threads, but the decoder process works ahead."""

import os
import threading
import weakref
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, NoReturn, Self

import numpy as np

from gpuconv.backends.base import Backend
from gpuconv.backends.binding import group_buffers
from gpuconv.backends.choice import backend_for_arrays
from gpuconv.backends.cpu import CpuBackend
from gpuconv.backends.cuda.backend import CudaBackend
from gpuconv.backends.cuda.ring import UploadRing
from gpuconv.backends.reference.backend import convert_frame
from gpuconv.engine.job import open_job
from gpuconv.engine.public_calls import enough_memory
from gpuconv.errors import UsageError
from gpuconv.filetypes.negotiation import notes_on_losses
from gpuconv.filetypes.output_types import NPY
from gpuconv.model.buffers import Bytes
from gpuconv.options.table import Options
from gpuconv.planning.describe import result_space_json, source_space_json
from gpuconv.planning.passes import FramePlan
from gpuconv.sources.memory import Input

_ELSEWHERE = "Call gpuconv.read in the process that uses it: in a data set's __iter__ or __getitem__, not its __init__."


@dataclass(frozen=True, eq=False)
class Frame:
    """One converted frame."""

    data: Any  # a NumPy array, or a CuPy array if `device` names CUDA; it belongs to the caller
    index: int  # the frame's number in the source, counted from 0 in display order
    time: float  # seconds from the source's first frame
    transform: list[list[float]]  # maps the upright source to `data`; pixel edges are at whole numbers
    # Each of these has the keys "value" and "from". The first is the colour space of `data`.
    colorspace: dict[str, str]
    source_colorspace: dict[str, str]


class Reader:
    """Converts one frame each time that the caller asks for one.

    Its decoder ends after the last frame, on `close`, at the end of a `with` block, or when the reader is dropped.
    """

    def __init__(self, input: Input, **options: object) -> None:
        parsed = Options.parse(options)
        parsed.refuse(
            ["overwrite", "explain", *parsed.given_in("Encoding")], "does not apply to read, which writes nothing."
        )
        self._backend = backend_for_arrays(parsed.device)
        with ExitStack() as stack:
            self._job = stack.enter_context(open_job(input, parsed, device="cpu"))
            self._losses = notes_on_losses(NPY, self._job.spec, None)
            if not parsed.dtype:  # Nothing prints a reader's notes. A caller who names the type knows of the loss.
                self._job.warnings.add(*self._losses)
            self._job.warnings.issue()
            self._end = weakref.finalize(self, stack.pop_all().close)
        self._process, self._lock = os.getpid(), threading.RLock()
        self._frames = self._job.planned_frames()
        self._plan: FramePlan | None = None  # of the frame that was read last
        self._converter: UploadRing | _HostConverter | None = None

    @property
    def notes(self) -> list[str]:
        """The notes on the frames so far, as a report has them. One may say, for example, why NVDEC was not used."""
        return self._losses + self._job.notes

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
                    self._finish()
            self._job.warnings.issue()
        if frame is None:
            raise StopIteration
        return frame

    def close(self) -> None:
        """End the decoder. Frames that were yielded stay valid."""
        if os.getpid() == self._process:
            self._job.reader.interrupt()
            with self._lock:
                self._finish()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> NoReturn:
        raise UsageError(f"A reader holds an open input, so it cannot be copied or sent elsewhere. {_ELSEWHERE}")

    def _finish(self) -> None:
        self._converter = None
        self._end()

    @enough_memory()
    def _read(self) -> Frame | None:
        job, is_first = self._job, self._plan is None
        info, plan = next(self._frames, (None, None))
        if not (info and plan):
            return None
        if plan is not self._plan or not self._converter:
            self._plan, self._converter = plan, None  # The new converter can then reuse the old one's buffers.
            self._converter = frame_converter(plan, self._backend, job.options.threads)
        if job.reader.read_into(self._converter.next_buffer().data, plan.spec):
            spaces = result_space_json(plan.spec.spaces), source_space_json(plan.spec.spaces.source)
            return Frame(self._converter.convert(), info.index, float(info.time), plan.spec.transform, *spaces)
        if is_first:  # The only selected frame was truncated, and keep_going accepted that.
            raise job.source.nothing_selected(info.index)
        return None


def frame_converter(plan: FramePlan, backend: Backend, threads: int | None) -> "UploadRing | _HostConverter":
    """Return a converter of single frames. Fill its `next_buffer()`, and then call its `convert()`."""
    return UploadRing(backend, plan) if isinstance(backend, CudaBackend) else _HostConverter(plan, backend, threads)


class _HostConverter:
    """Converts single frames on the CPU or with the reference. It has the same methods as `UploadRing`."""

    def __init__(self, plan: FramePlan, backend: Backend, threads: int | None) -> None:
        self._spec, self._source = plan.spec, np.empty(plan.spec.input_bytes, np.uint8)
        program = backend.program(plan) if isinstance(backend, CpuBackend) else None
        self._run = program.bind(group_buffers(plan.spec), 1, threads, None) if program else None

    def next_buffer(self) -> Bytes:
        return self._source

    def convert(self) -> Any:
        result = np.empty(self._spec.result.shape, self._spec.result.format.dtype)
        if self._run:
            self._run([result, self._source])
        else:
            convert_frame(self._spec, self._source, result.reshape(-1).view(np.uint8))
        return result
