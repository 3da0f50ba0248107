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

from gpuconv.backends.base import Lane, Seconds
from gpuconv.planning.passes import FramePlan
from gpuconv.sinks.base import Converted, Sink
from gpuconv.sources.base import Header
from gpuconv.sources.feed import Feed

BATCH_BYTES = 2 * 2**20  # small frames travel together, which spreads the cost of a hand-over or a launch
MAX_BATCH_FRAMES = 256
RING_BYTES = 128 * 2**20  # for all lanes together, unless MIN_LANES need more
MIN_LANES = 4


class _Batch(NamedTuple):
    lane: Lane
    frames: list[tuple[Converted, Any]]  # each with its payload
    seconds: Seconds


class _StoppedError(Exception):
    """Unwinds the reader when another stage has ended the run."""


class Pipeline:
    """Runs once. An error or an interrupt in any stage stops them all, and is raised by `run`."""

    def __init__(
        self,
        feed: Feed,
        plan_for: Callable[[Header], FramePlan],
        new_lane: Callable[[FramePlan, int, int], Lane],
        sink: Sink[Any],
        threads: int,
    ) -> None:
        self._feed, self._plan_for, self._new_lane, self._sink, self._threads = feed, plan_for, new_lane, sink, threads
        self.frames = 0
        self.seconds: Seconds = defaultdict(float)
        self._workers = ThreadPoolExecutor(threads, "gpuconv-worker")
        self._submitted: SimpleQueue[Future[_Batch] | BaseException | None] = SimpleQueue()
        self._free: SimpleQueue[Lane | None] = SimpleQueue()
        self._stopped = False

    def run(self, first: Header, on_written: Callable[[int], None]) -> None:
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
            self._feed.interrupt()
            if reader.is_alive():
                reader.join()
            # Workers touch nothing but their own lanes, so an impatient user need not wait for them.
            self._workers.shutdown(wait=not interrupted, cancel_futures=True)

    def _read(self, header: Header | None) -> None:
        started = time.thread_time()
        try:
            while header:
                header = self._read_alike(header)
            self.seconds["decode"] = time.thread_time() - started
            self._submitted.put(None)
        except BaseException as error:
            self._submitted.put(error)

    def _read_alike(self, first: Header) -> Header | None:
        """Submit frames while their description stays the same, and give the first that differs."""
        plan = self._plan_for(first)
        batch_frames, most_lanes, kernel_threads = self._shape(plan)
        lanes = 0
        header: Header | None = first
        while header and header.alike(first):
            if lanes < most_lanes and self._free.empty():
                lanes += 1
                lane = self._new_lane(plan, batch_frames, kernel_threads)
            else:
                lane = self._take_lane()
            header = self._fill(lane, plan, header)
        for _ in range(lanes):  # the ring drains, so that two plans' buffers are never held at once
            self._take_lane()
        return header

    def _shape(self, plan: FramePlan) -> tuple[int, int, int]:
        """Frames in a batch, lanes, and threads for each lane's kernel."""
        source = self._feed.source
        frame_bytes = plan.spec.input_bytes + plan.spec.result.layout.frame_bytes
        expected = source.expected
        frames = 1 if source.live else max(1, min(BATCH_BYTES // frame_bytes, MAX_BATCH_FRAMES))
        # Each lane's memory must be touched before it serves, so one of huge frames is not added just for slack.
        fewest = min(MIN_LANES, self._threads + 1)
        lanes = min(self._threads + 2, max(fewest, RING_BYTES // (frames * frame_bytes)))
        return frames, lanes, max(1, self._threads // min(lanes, expected or lanes))

    def _take_lane(self) -> Lane:
        lane = self._free.get()
        if lane is None or self._stopped:
            raise _StoppedError
        return lane

    def _fill(self, lane: Lane, plan: FramePlan, first: Header) -> Header | None:
        """Read one batch and submit it, even if the source then fails: its whole frames are still good."""
        headers: list[Header] = []
        header: Header | None = first
        try:
            while header and header.alike(first):
                if not self._feed.read_into(lane.source[len(headers)].data, plan.spec):
                    return None
                headers.append(header)
                if len(headers) == len(lane.source):
                    break
                header = self._feed.next_header()
            else:
                return header
        finally:
            self._submit(lane, plan, headers)
        return self._feed.next_header()

    def _submit(self, lane: Lane, plan: FramePlan, headers: list[Header]) -> None:
        self._submitted.put(self._workers.submit(self._convert, lane, plan, headers))

    def _convert(self, lane: Lane, plan: FramePlan, headers: list[Header]) -> _Batch:
        seconds = lane.run(len(headers), png=self._sink.wants_png) if headers else {}
        started = time.thread_time()
        frames = [
            Converted(header, plan, lane.source[number], lane.result[number], lane.png_chunks.get(number))
            for number, header in enumerate(headers)
        ]
        encoded = [(frame, self._sink.encode(frame)) for frame in frames]
        return _Batch(lane, encoded, seconds | {"encode": seconds.get("encode", 0) + time.thread_time() - started})

    def _write(self, batch: _Batch) -> None:
        started = time.thread_time()
        for frame, payload in batch.frames:
            self._sink.write(frame, payload)
            self.frames += 1
        for stage, seconds in (batch.seconds | {"write": time.thread_time() - started}).items():
            self.seconds[stage] += seconds
        self._free.put(batch.lane)


class SerialPipeline(Pipeline):
    """All on the calling thread, with one lane, for where other work fills the other cores."""

    def run(self, first: Header, on_written: Callable[[int], None]) -> None:
        header: Header | None = first
        while header:
            first, plan = header, self._plan_for(header)
            frames, _, threads = self._shape(plan)
            lane = self._new_lane(plan, frames, threads)
            while header and header.alike(first):
                self._reading_since = time.thread_time()
                header = self._fill(lane, plan, header)
                on_written(self.frames)

    def _submit(self, lane: Lane, plan: FramePlan, headers: list[Header]) -> None:
        self.seconds["decode"] += time.thread_time() - self._reading_since
        self._write(self._convert(lane, plan, headers))
        self._free.get()
