"""One open card, and the CuPy calls that the backend makes on it: memory, streams, events, copies and compiling."""

import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from importlib.util import find_spec
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from gpuconv.backends.cuda import driver, libcuda
from gpuconv.backends.cuda.driver import first_line, is_forked_child, refuse_forked_child, status_of
from gpuconv.backends.cuda.pools import HandlePool, MemoryPool
from gpuconv.errors import DeviceError, Error
from gpuconv.model.buffers import Bytes
from gpuconv.system.host import usable_memory

# The pool of device memory and the pool of pinned memory each keep at most IDLE_BYTES for reuse. They also never keep
# more than 1 / IDLE_SHARE of the memory of the card, or of the machine.
IDLE_BYTES = 512 * 2**20
IDLE_SHARE = 16
LEGACY_STREAM, PER_THREAD_STREAM = 1, 2  # CUDA's handles for its two default streams

_SWEEP_EVERY = 64  # After this many new entries, `Gpu.keep` drops those whose work is done.
# These are CUDA's status codes.
_OUT_OF_MEMORY = 2
_CAPTURING = range(900, 909)  # The call is not allowed while a CUDA graph is being captured.
_CODE_NOT_ACCEPTED = (200, 209, 218, 221, 222)  # The driver does not understand a compiled module.


def _abandonable(kind: type[Any], lost: threading.Event) -> Callable[..., Any]:
    """Return a subclass of a CuPy resource that is not freed once its context is `lost`, nor in a forked child.

    Freeing it then would only print a traceback. It is not freed at exit either, when the driver frees everything.
    """

    def finalise(resource: Any, is_finalizing: Callable[[], bool] = sys.is_finalizing) -> None:
        if is_finalizing() or lost.is_set() or is_forked_child():
            resource.ptr = 0
        elif hasattr(kind, "__del__"):
            kind.__del__(resource)

    return type(kind.__name__, (kind,), {"__del__": finalise})


def _idle_limit(memory: int) -> int:
    """Return a pool's limit. compute-sanitizer needs 0, because it sees an overrun only at an allocation's end."""
    return 0 if os.environ.get("GPUCONV_CUDA_POOL") == "0" else min(IDLE_BYTES, memory // IDLE_SHARE)


class Gpu:
    """One card. Thread-safe. Call its other methods only inside `with gpu.current()`.

    Memory, streams and events come from pools, and return to them when they are dropped. That does not wait for the
    card. So code that queues work on memory must hold the memory until the work is done, or else pass it to `keep`.
    """

    def __init__(self, index: int) -> None:
        refuse_forked_child()
        # Importing CuPy and opening a context each take some tenths of a second, so they run at the same time.
        must_import = "cupy" not in sys.modules and find_spec("cupy")
        with libcuda.opening_context(index) if must_import else nullcontext():
            self._open(index)

    def _open(self, index: int) -> None:
        (self.card,) = driver.find_cards(index)
        driver.check_supported(self.card)
        self.cupy = driver.import_cupy()
        cuda = self.cupy.cuda
        self._lost = threading.Event()
        memory, pinned_memory, stream, event = (
            _abandonable(kind, self._lost) for kind in (cuda.Memory, cuda.PinnedMemory, cuda.Stream, cuda.Event)
        )
        self._memory = MemoryPool(memory, _idle_limit(self.card.memory))
        self._pinned_memory = MemoryPool(pinned_memory, _idle_limit(usable_memory()))
        self._streams = HandlePool(partial(stream, non_blocking=True))
        self._timed_events = HandlePool(partial(event, block=True))
        self._plain_events = HandlePool(partial(event, disable_timing=True))
        self._kept: dict[tuple[int, int], tuple[object, Any]] = {}  # (id, stream) -> (object, event)
        self._kept_for_graphs: dict[int, object] = {}
        self._kept_lock = threading.RLock()
        self.context = -1
        with self.current():  # Open the context now, or freeing memory in this thread would open one on card 0.
            self.context = cuda.driver.ctxGetCurrent()

    def current(self) -> AbstractContextManager[None]:
        """Make this card the thread's current one, and turn whatever CUDA raises into a DeviceError.

        A thread that was using another card gets it back afterwards. A thread that was using none stays on this card,
        because a return to card 0 would open a context there, and that card may be someone else's.
        After any exception, this waits for the card, so that memory can safely be dropped.
        """
        return _Current(self)

    def _after_failure(self, error: BaseException) -> None:
        try:
            self.cupy.cuda.runtime.deviceSynchronize()
        except RuntimeError as failure:  # After a fault in a kernel, every later call fails too.
            if status_of(failure) not in _CAPTURING:
                self._lost.set()
        self._explain(error)

    def _explain(self, error: BaseException) -> None:
        """If the error is CUDA's, raise a DeviceError with its cause and a remedy."""
        if self._is_out_of_memory(error):
            raise DeviceError(
                f"{self.card.name} is out of memory ({first_line(error)}). "
                "nvidia-smi lists the programs that use it. Stop one, or try a smaller size or fewer threads."
            ) from error
        # CuPy's errors have no common base class, so any error that is not ours counts as CUDA's.
        if isinstance(error, Exception) and not isinstance(error, Error | MemoryError):
            raise DeviceError(f"CUDA failed on {self.card.name} ({first_line(error)}). Check nvidia-smi.") from error

    def _is_out_of_memory(self, error: BaseException) -> bool:
        return status_of(error) == _OUT_OF_MEMORY or isinstance(error, self.cupy.cuda.memory.OutOfMemoryError)

    def _free_memory_or_raise(self, error: Exception) -> None:
        """If the error is a lack of memory, free all that is idle, here and in CuPy's pool. Otherwise raise it."""
        if not self._is_out_of_memory(error):
            raise error
        self.cupy.cuda.runtime.deviceSynchronize()
        self._sweep()
        self._memory.free_idle()
        self._pinned_memory.free_idle()
        self.cupy.get_default_memory_pool().free_all_blocks()

    def _retrying(self, function: Callable[..., Any], *arguments: object) -> Any:
        """Call a function. If it runs out of memory, free all that is idle, and call it once more."""
        try:
            return function(*arguments)
        except (RuntimeError, MemoryError) as error:
            self._free_memory_or_raise(error)
        return function(*arguments)

    def compile(self, source: str, options: tuple[str, ...], names: tuple[str, ...]) -> dict[str, Any]:
        """Compile CUDA C++ with NVRTC, and return the kernels that have these names."""

        def load() -> dict[str, Any]:
            module = self.cupy.RawModule(code=source, options=options)
            return {name: module.get_function(name) for name in names}

        cuda = self.cupy.cuda
        try:
            return dict(self._retrying(load))
        except (cuda.runtime.CUDARuntimeError, cuda.driver.CUDADriverError, MemoryError) as error:
            if status_of(error) not in _CODE_NOT_ACCEPTED:
                raise  # The card is at fault, and not the installation.
            cause = first_line(error)
            raise DeviceError(f"The NVIDIA driver cannot load the kernels ({cause}). Update the driver.") from error
        except OSError as error:
            raise driver.unwritable_cache(error) from error
        except Exception as error:
            cause, advice = first_line(error), driver.installation_advice()
            raise DeviceError(f"The kernels do not compile for {self.card.name} ({cause}). {advice}.") from error

    def allocate(self, size: int) -> Any:
        """Return uninitialised device memory that any stream may use at once. Its address is `.ptr`."""
        return self._take(self._memory, size) if size else SimpleNamespace(ptr=0)

    def pinned(self, frames: int, frame_bytes: int) -> Bytes:
        """Return an uninitialised array in page-locked host memory, with the shape (frames, frame_bytes)."""
        try:
            memory = self._take(self._pinned_memory, max(1, frames * frame_bytes))
        except self.cupy.cuda.runtime.CUDARuntimeError as error:
            if not self._is_out_of_memory(error):
                raise
            raise DeviceError(
                f"CUDA cannot pin {frames * frame_bytes:,} bytes of this machine's memory ({first_line(error)}). "
                "Try a smaller size or fewer threads."
            ) from error
        interface = {"version": 3, "data": (memory.ptr, False), "shape": (frames, frame_bytes), "typestr": "|u1"}
        return np.asarray(SimpleNamespace(__array_interface__=interface, memory=memory))

    def _take(self, pool: MemoryPool, size: int) -> Any:
        if loan := pool.reuse(size):
            return loan
        self._sweep()
        try:
            return pool.reuse(size) or pool.allocate(size)
        except RuntimeError as error:
            self._free_memory_or_raise(error)
        return pool.allocate(size, exact=True)

    def keep(self, holder: object, stream: Any) -> Any:
        """Keep `holder` and its memory alive until the work that is now queued on the stream is done.

        Return the event that marks that moment, or None if a CUDA graph is being captured. Another call for the
        same holder and stream records the same event again, so this is cheap to repeat.
        """
        if stream.is_capturing():  # A CUDA graph can run the work again at any time.
            self._kept_for_graphs[id(holder)] = holder
            return None
        key = id(holder), threading.get_ident() if stream.ptr == PER_THREAD_STREAM else stream.ptr
        with self._kept_lock:
            if key not in self._kept:
                if len(self._kept) % _SWEEP_EVERY == _SWEEP_EVERY - 1:
                    self._sweep()
                self._kept[key] = holder, self._plain_events.take()
            event = self._kept[key][1]
            self.cupy.cuda.runtime.eventRecord(event.ptr, stream.ptr)
        return event

    def _sweep(self) -> None:
        """Drop what was kept for work that is now done."""
        with self._kept_lock:
            for key in [key for key, (_, event) in self._kept.items() if event.done]:
                del self._kept[key]

    def stream(self) -> Any:
        """Return a stream that does not wait for the default stream."""
        return self._streams.take()

    @contextmanager
    def queueing_on(self, stream: Any) -> Iterator[None]:
        """Make a stream the current one. CuPy's `with stream` alone would forget one that the caller set by `use`."""
        before = self.current_stream()
        try:
            with stream:
                yield
        finally:
            if self.current_stream().ptr != before.ptr:
                before.use()

    def current_stream(self) -> Any:
        """Return CuPy's current stream in this thread."""
        return self.cupy.cuda.get_current_stream()

    def wait(self) -> None:
        """Wait for all that the current stream has queued."""
        self.current_stream().synchronize()

    def order(self, first: int, then: int) -> None:
        """Make the stream `then` wait for the work that is now queued on the stream `first`. The host goes on."""
        if (first or LEGACY_STREAM) != (then or LEGACY_STREAM):
            runtime, event = self.cupy.cuda.runtime, self._plain_events.take()
            runtime.eventRecord(event.ptr, first)
            runtime.streamWaitEvent(then, event.ptr)

    def event(self) -> Any:
        """Return an event that can be timed. A thread that waits for it sleeps, and frees a core for encoding."""
        return self._timed_events.take()

    def seconds_between(self, first: Any, second: Any) -> float:
        """Return the time between two events that have both happened."""
        return float(self.cupy.cuda.get_elapsed_time(first, second)) / 1000

    def is_pageable(self, host: NDArray[Any]) -> bool:
        """Return whether an array is in ordinary host memory. A copy from or to such memory makes the host wait."""
        runtime = self.cupy.cuda.runtime
        return bool(runtime.pointerGetAttributes(host.ctypes.data).type == runtime.memoryTypeUnregistered)

    def upload(self, host: NDArray[Any], address: int, stream: Any) -> None:
        """Queue a copy of a contiguous array to the card. Keep the array alive until the copy is done."""
        runtime = self.cupy.cuda.runtime
        runtime.memcpyAsync(address, host.ctypes.data, host.nbytes, runtime.memcpyHostToDevice, stream.ptr)

    def download(self, address: int, host: NDArray[Any], stream: Any) -> None:
        """Queue a copy from the card that fills a contiguous array."""
        runtime = self.cupy.cuda.runtime
        runtime.memcpyAsync(host.ctypes.data, address, host.nbytes, runtime.memcpyDeviceToHost, stream.ptr)

    def copy_of(self, host: NDArray[Any]) -> Any:
        """Copy a contiguous array to new device memory, which any stream may use. This waits for that copy alone."""
        memory = self.allocate(host.nbytes)
        if host.nbytes:
            stream = self.stream()
            self.upload(host, memory.ptr, stream)
            stream.synchronize()
        return memory

    def empty(self, shape: tuple[int, ...], dtype: DTypeLike) -> Any:
        """Return a new CuPy array. It comes from CuPy's pool, and is ready in the order of the current stream."""
        return self._retrying(self.cupy.empty, shape, dtype)

    def array_of(self, host: NDArray[Any]) -> Any:
        """Return a CuPy array with a copy of a host array. Its memory is like that of `empty`."""
        return self.cupy.array(host, order="C", blocking=True)


class _Current:
    """The context manager of `Gpu.current`. Every call on device arrays uses it, and a generator would be too slow."""

    __slots__ = ("_before", "_gpu")

    def __init__(self, gpu: Gpu) -> None:
        self._gpu, self._before = gpu, 0

    def __enter__(self) -> None:
        refuse_forked_child()
        gpu = self._gpu
        try:
            context = gpu.cupy.cuda.driver.ctxGetCurrent()
            if context != gpu.context:
                gpu.cupy.cuda.runtime.setDevice(gpu.card.index)
                self._before = context
        except RuntimeError as error:
            gpu._explain(error)

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        try:
            if error:
                self._gpu._after_failure(error)
        finally:
            if self._before not in (0, self._gpu.context):
                self._gpu.cupy.cuda.driver.ctxSetCurrent(self._before)
