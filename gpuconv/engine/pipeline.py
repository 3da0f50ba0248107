"""Overlaps source, backend and sink.

    reader thread ──▶ workers: convert, encode ──▶ calling thread: write, in order
          ▲                                                │
          └──────────────────── lanes ─────────────────────┘

A lane is the buffers of one batch. There are only so many, so memory does not follow the clip's length.
Stages are timed as processor time, since the clock would also count waiting for a lane or for a core.
"""

import threading
import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from queue import SimpleQueue
from typing import Any, NamedTuple

from gpuconv.backends.base import BufferSlot, StageSeconds
from gpuconv.filetypes.converted import ConvertedFrame
from gpuconv.model.frames import FrameInfo
from gpuconv.planning.passes import FramePlan
from gpuconv.sinks.base import Sink
from gpuconv.sources.inputs import InputReader

BATCH_BYTES = 2 * 2**20  # small frames travel together, which spreads the cost of a hand-over or a launch
MAX_BATCH_FRAMES = 256
RING_BYTES = 128 * 2**20  # for all lanes together, unless MIN_LANES need more
MIN_LANES = 4


class _Batch(NamedTuple):
    slot: BufferSlot
    frames: list[tuple[ConvertedFrame, Any]]  # each with its payload
    seconds: StageSeconds


class _StoppedError(Exception):
    """Unwinds the reader when another stage has ended the run."""


class Pipeline:
    """Runs once. An error or an interrupt in any stage stops them all, and is raised by `run`."""

    def __init__(
        self,
        reader: InputReader,
        plan_for: Callable[[FrameInfo], FramePlan],
        new_slot: Callable[[FramePlan, int, int], BufferSlot],
        sink: Sink[Any],
        threads: int,
    ) -> None:
        self._reader, self._plan_for, self._new_slot, self._sink, self._threads = (
            reader,
            plan_for,
            new_slot,
            sink,
            threads,
        )
        self.frames = 0
        self.seconds: StageSeconds = defaultdict(float)
        self._workers = ThreadPoolExecutor(threads, "gpuconv-worker")
        self._submitted: SimpleQueue[Future[_Batch] | BaseException | None] = SimpleQueue()
        self._free: SimpleQueue[BufferSlot | None] = SimpleQueue()
        self._stopped = False

    def run(self, first: FrameInfo, on_written: Callable[[int], None]) -> None:
        """Convert from the frame that `first` describes to the end, reporting the count of frames written."""
        reader = threading.Thread(target=self._read, args=(first,), name="gpuconv-reader", daemon=True)
        interrupted = False
        try:
            reader.start()
            while (submitted := self._submitted.get()) is not None:
                if isinstance(submitted, BaseException):
                    raise submitted
                self._write(submitted.result())
                del submitted  # or its lane would outlive a change of plan
                on_written(self.frames)
        except KeyboardInterrupt:
            interrupted = True
            raise
        finally:
            self._stopped = True
            self._free.put(None)
            self._reader.interrupt()
            if reader.is_alive():
                reader.join()
            # Workers touch nothing but their own lanes, so an impatient user need not wait for them.
            self._workers.shutdown(wait=not interrupted, cancel_futures=True)

    def _read(self, info: FrameInfo | None) -> None:
        started = time.thread_time()
        try:
            while info:
                info = self._read_alike(info)
            self.seconds["decode"] = time.thread_time() - started
            self._submitted.put(None)
        except BaseException as error:
            self._submitted.put(error)

    def _read_alike(self, first: FrameInfo) -> FrameInfo | None:
        """Submit frames while their description stays the same, and give the first that differs."""
        plan = self._plan_for(first)
        batch_frames, max_slots, kernel_threads = self._shape(plan)
        slots = 0
        info: FrameInfo | None = first
        while info and info.shares_plan_with(first):
            if slots < max_slots and self._free.empty():
                slots += 1
                slot = self._new_slot(plan, batch_frames, kernel_threads)
            else:
                slot = self._take_slot()
            info = self._fill(slot, plan, info)
        for _ in range(slots):  # the ring drains, so that two plans' buffers are never held at once
            self._take_slot()
        return info

    def _shape(self, plan: FramePlan) -> tuple[int, int, int]:
        """Frames in a batch, lanes, and threads for each lane's kernel."""
        source = self._reader.source
        frame_bytes = plan.spec.input_bytes + plan.spec.result.layout.frame_bytes
        expected = source.expected
        frames = 1 if source.live else max(1, min(BATCH_BYTES // frame_bytes, MAX_BATCH_FRAMES))
        # Each lane's memory must be touched before it serves, so one of huge frames is not added just for slack.
        fewest = min(MIN_LANES, self._threads + 1)
        slots = min(self._threads + 2, max(fewest, RING_BYTES // (frames * frame_bytes)))
        return frames, slots, max(1, self._threads // min(slots, expected or slots))

    def _take_slot(self) -> BufferSlot:
        slot = self._free.get()
        if slot is None or self._stopped:
            raise _StoppedError
        return slot

    def _fill(self, slot: BufferSlot, plan: FramePlan, first: FrameInfo) -> FrameInfo | None:
        """Read one batch and submit it, even if the source then fails: its whole frames are still good."""
        headers: list[FrameInfo] = []
        info: FrameInfo | None = first
        try:
            while info and info.shares_plan_with(first):
                if not self._reader.read_into(slot.source[len(headers)].data, plan.spec):
                    return None
                headers.append(info)
                if len(headers) == len(slot.source):
                    break
                info = self._reader.next_frame_info()
            else:
                return info
        finally:
            self._submit(slot, plan, headers)
        return self._reader.next_frame_info()

    def _submit(self, slot: BufferSlot, plan: FramePlan, headers: list[FrameInfo]) -> None:
        self._submitted.put(self._workers.submit(self._convert, slot, plan, headers))

    def _convert(self, slot: BufferSlot, plan: FramePlan, headers: list[FrameInfo]) -> _Batch:
        seconds = slot.run(len(headers), png=self._sink.wants_png) if headers else {}
        started = time.thread_time()
        frames = [
            ConvertedFrame(info, plan, slot.source[number], slot.result[number], slot.png_chunks.get(number))
            for number, info in enumerate(headers)
        ]
        encoded = [(frame, self._sink.encode(frame)) for frame in frames]
        return _Batch(slot, encoded, seconds | {"encode": seconds.get("encode", 0) + time.thread_time() - started})

    def _write(self, batch: _Batch) -> None:
        started = time.thread_time()
        for frame, payload in batch.frames:
            self._sink.write(frame, payload)
            self.frames += 1
        for stage, seconds in (batch.seconds | {"write": time.thread_time() - started}).items():
            self.seconds[stage] += seconds
        self._free.put(batch.slot)


class SerialPipeline(Pipeline):
    """All on the calling thread, with one lane, for where other work fills the other cores."""

    def run(self, first: FrameInfo, on_written: Callable[[int], None]) -> None:
        info: FrameInfo | None = first
        while info:
            first, plan = info, self._plan_for(info)
            frames, _, threads = self._shape(plan)
            slot = self._new_slot(plan, frames, threads)
            while info and info.shares_plan_with(first):
                self._reading_since = time.thread_time()
                info = self._fill(slot, plan, info)
                on_written(self.frames)

    def _submit(self, slot: BufferSlot, plan: FramePlan, headers: list[FrameInfo]) -> None:
        self.seconds["decode"] += time.thread_time() - self._reading_since
        self._write(self._convert(slot, plan, headers))
        self._free.get()
