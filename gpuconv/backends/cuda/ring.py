"""Uploads and converts the frames of `gpuconv.read`, without making the host wait for the caller's stream.

    decoder ──▶ pinned buffers ──(private stream)──▶ device buffers ──(caller's stream)──▶ the caller's array

The kernels run on the caller's stream, after it has waited for the upload's event. The result is therefore an ordinary
CuPy array, and CuPy's pool may reuse it in that stream's order as soon as the caller drops it.
"""

from collections import deque
from typing import Any

from gpuconv.backends.binding import group_buffers
from gpuconv.backends.cuda.backend import CudaBackend
from gpuconv.model.buffers import Bytes
from gpuconv.planning.passes import FramePlan

PINNED_BUFFERS = 2
# The uploads may be this many bytes ahead of the caller's stream, within these limits on the number of frames. The host
# waits only when they get that far ahead, which keeps the memory bounded.
AHEAD_BYTES = 256 * 2**20
AHEAD_FRAMES = range(4, 257)


class UploadRing:
    """Converts the frames of one plan, one at a time: fill `next_buffer()`, and then call `convert()`."""

    def __init__(self, backend: CudaBackend, plan: FramePlan) -> None:
        gpu, spec = backend.gpu, plan.spec
        self._gpu, self._program, self._buffers = gpu, backend.program(plan), group_buffers(spec)
        self._shape, self._dtype = spec.result.shape, spec.result.format.dtype
        self._max_ahead = min(max(AHEAD_BYTES // spec.input_bytes, AHEAD_FRAMES[0]), AHEAD_FRAMES[-1])
        # Both queues have their oldest buffer first. Each buffer comes with the event after which it is free again.
        self._on_device: deque[tuple[Any, Any]] = deque()
        with gpu.current():
            self._pinned: deque[tuple[Bytes, Any]] = deque(
                (gpu.pinned(1, spec.input_bytes)[0], None) for _ in range(PINNED_BUFFERS)
            )
            self._stream = gpu.stream()

    def next_buffer(self) -> Bytes:
        """Return the pinned buffer for the next frame, once its last upload is done."""
        buffer, uploaded = self._pinned[0]
        if uploaded:
            with self._gpu.current():
                uploaded.synchronize()
        return buffer

    def convert(self) -> Any:
        """Convert the frame in `next_buffer()` to a new CuPy array, which is ready in the current stream's order."""
        gpu, (buffer, _) = self._gpu, self._pinned.popleft()
        with gpu.current():
            source, callers_stream = self._device_buffer(buffer.nbytes), gpu.current_stream()
            gpu.upload(buffer, source.ptr, self._stream)
            self._pinned.append((buffer, gpu.keep(buffer, self._stream)))
            gpu.order(self._stream.ptr, callers_stream.ptr)
            result = gpu.empty(self._shape, self._dtype)
            self._program.launch_for_caller(gpu, self._buffers, [result.data.ptr, source.ptr], 1)
            if converted := gpu.keep(source, callers_stream):
                self._on_device.append((source, converted))
        return result

    def _device_buffer(self, size: int) -> Any:
        """Return the oldest device buffer if it is free. Otherwise allocate one, or wait if there are too many."""
        if not self._on_device or (len(self._on_device) < self._max_ahead and not self._on_device[0][1].done):
            return self._gpu.allocate(size)
        memory, converted = self._on_device.popleft()
        if not converted.done:
            converted.synchronize()
        return memory
