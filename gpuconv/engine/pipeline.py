"""The pipeline, which reads, converts and writes frames at the same time.

    reader thread ──▶ workers: convert, encode ──▶ calling thread: write, in order
          ▲                                                │
          └────────────────── buffer slots ────────────────┘

Frames travel in groups, and a buffer slot holds the buffers of one group. The number of slots is limited, so a long
video needs no more memory than a short one. Each stage is timed in CPU time, because clock time would also count
the waits for a slot or for a core.
"""

import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from queue import SimpleQueue
from typing import Any, NamedTuple

from gpuconv.backends.base import BufferSlot, StageSeconds
from gpuconv.filetypes.converted import ConvertedFrame
from gpuconv.model.frames import FrameInfo
from gpuconv.planning.passes import FramePlan
from gpuconv.sinks.base import Sink
from gpuconv.sources.inputs import InputReader

# Small frames are grouped up to these limits, so that they share the cost of a kernel launch or a change of thread.
GROUP_BYTES = 2 * 2**20
MAX_GROUP_FRAMES = 256
RING_BYTES = 128 * 2**20  # the most memory for all slots together, unless MIN_SLOTS need more
MIN_SLOTS = 4


class _EncodedGroup(NamedTuple):
    slot: BufferSlot
    frames: list[tuple[ConvertedFrame, Any]]  # each frame, and what the sink's `encode` made of it
    seconds: StageSeconds


class _StoppedError(Exception):
    """Ends the reader thread when another stage has ended the run."""


class Pipeline:
    """Converts one input. An error or an interrupt in any stage stops all stages, and `run` raises it."""

    def __init__(
        self, reader: InputReader, new_slot: Callable[[FramePlan, int, int], BufferSlot], sink: Sink[Any], threads: int
    ) -> None:
        self._reader, self._new_slot, self._sink, self._threads = reader, new_slot, sink, threads
        self.frames = 0  # written so far
        self.seconds: StageSeconds = defaultdict(float)
        self._workers = ThreadPoolExecutor(threads, "gpuconv-worker")
        self._submitted: SimpleQueue[Future[_EncodedGroup] | BaseException | None] = SimpleQueue()
        self._free: SimpleQueue[BufferSlot | None] = SimpleQueue()
        self._stopped = False

    def run(self, frames: Iterable[tuple[FrameInfo, FramePlan]], on_written: Callable[[int], None]) -> None:
        """Convert the frames of `Job.planned_frames`. After each group, call `on_written` with the total so far."""
        reader = threading.Thread(target=self._reader_thread, args=(frames,), name="gpuconv-reader", daemon=True)
        interrupted = False
        try:
            reader.start()
            while (submitted := self._submitted.get()) is not None:
                if isinstance(submitted, BaseException):
                    raise submitted
                self._write(submitted.result())
                del submitted  # Otherwise its slot would stay in memory after a change of plan.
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
            # Workers touch only their own slots, so it is safe not to wait for them after Ctrl-C.
            self._workers.shutdown(wait=not interrupted, cancel_futures=True)

    def _reader_thread(self, frames: Iterable[tuple[FrameInfo, FramePlan]]) -> None:
        try:
            self._read(frames)
            self._submitted.put(None)
        except BaseException as error:
            self._submitted.put(error)

    def _read(self, frames: Iterable[tuple[FrameInfo, FramePlan]]) -> None:
        """Read the frames into slots. Submit each slot when it is full, when the plan changes, and at the end."""
        started, slots = time.thread_time(), 0
        plan: FramePlan | None = None
        slot: BufferSlot | None = None
        group: list[FrameInfo] = []

        def submit() -> None:
            nonlocal slot, group
            filled, infos, slot, group = slot, group, None, []
            if plan and filled and infos:
                self._submit(filled, plan, infos)

        try:
            for info, frame_plan in frames:
                if frame_plan is not plan:
                    submit()
                    for _ in range(slots):  # Wait for the old slots, so that two plans never hold buffers at once.
                        self._take_slot()
                    plan, slots = frame_plan, 0
                    group_frames, max_slots, kernel_threads = self._ring_shape(plan)
                if not slot and slots < max_slots and self._free.empty():
                    slot, slots = self._new_slot(frame_plan, group_frames, kernel_threads), slots + 1
                slot = slot or self._take_slot()
                if not self._reader.read_into(slot.source[len(group)].data, frame_plan.spec):
                    break
                group.append(info)
                if len(group) == len(slot.source):
                    submit()
        finally:
            submit()  # Even if the source has failed, the whole frames before the failure are good.
        self.seconds["decode"] += time.thread_time() - started

    def _ring_shape(self, plan: FramePlan) -> tuple[int, int, int]:
        """Return the number of frames in a group, of slots, and of threads for each slot's kernel."""
        source = self._reader.source
        frame_bytes = plan.spec.input_bytes + plan.spec.result.layout.frame_bytes
        frames = 1 if source.live else max(1, min(GROUP_BYTES // frame_bytes, MAX_GROUP_FRAMES))
        # The first use of a slot's memory is slow, so with huge frames there are no more slots than are needed.
        fewest = min(MIN_SLOTS, self._threads + 1)
        slots = min(self._threads + 2, max(fewest, RING_BYTES // (frames * frame_bytes)))
        return frames, slots, max(1, self._threads // min(slots, source.expected or slots))

    def _take_slot(self) -> BufferSlot:
        slot = self._free.get()
        if slot is None or self._stopped:
            raise _StoppedError
        return slot

    def _submit(self, slot: BufferSlot, plan: FramePlan, infos: list[FrameInfo]) -> None:
        self._submitted.put(self._workers.submit(self._convert, slot, plan, infos))

    def _convert(self, slot: BufferSlot, plan: FramePlan, infos: list[FrameInfo]) -> _EncodedGroup:
        seconds = slot.run(len(infos), png=self._sink.wants_png)
        started = time.thread_time()
        frames = [
            ConvertedFrame(info, plan, slot.source[number], slot.result[number], slot.png_chunks.get(number))
            for number, info in enumerate(infos)
        ]
        encoded = [(frame, self._sink.encode(frame)) for frame in frames]
        encode_seconds = seconds.get("encode", 0) + time.thread_time() - started
        return _EncodedGroup(slot, encoded, seconds | {"encode": encode_seconds})

    def _write(self, group: _EncodedGroup) -> None:
        started = time.thread_time()
        for frame, payload in group.frames:
            self._sink.write(frame, payload)
            self.frames += 1
        for stage, seconds in (group.seconds | {"write": time.thread_time() - started}).items():
            self.seconds[stage] += seconds
        self._free.put(group.slot)


class SerialPipeline(Pipeline):
    """Runs every stage on the calling thread, with one slot. A batch uses it when other inputs fill the other cores."""

    def run(self, frames: Iterable[tuple[FrameInfo, FramePlan]], on_written: Callable[[int], None]) -> None:
        self._on_written = on_written
        self._read(frames)

    def _submit(self, slot: BufferSlot, plan: FramePlan, infos: list[FrameInfo]) -> None:
        started = time.thread_time()
        self._write(self._convert(slot, plan, infos))
        self._on_written(self.frames)
        self.seconds["decode"] -= time.thread_time() - started  # `_read` counts all its time as decoding.
