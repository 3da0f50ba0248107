"""The few CuPy calls that the backend makes, and why CUDA is unusable when it is."""

import ctypes
import multiprocessing
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from gpuconv.backends.cuda import libcuda
from gpuconv.backends.cuda.pools import HandlePool, MemoryPool
from gpuconv.backends.cuda.remedies import OLDEST_FOR_CUDA_13, installation_advice
from gpuconv.errors import DeviceError, Error
from gpuconv.model.buffers import Bytes
from gpuconv.system.host import usable_memory

IDLE_BYTES = 512 * 2**20  # the most device memory that is kept for reuse, and the most pinned memory
IDLE_SHARE = 16  # and never more than this fraction of the card's memory, or of the machine's
LEGACY_STREAM, PER_THREAD_STREAM = 1, 2  # CUDA's handles for its two default streams

_SWEEP_EVERY = 64  # entries of `Gpu.keep`
# Status codes. The runtime and the driver number these alike.
_OUT_OF_MEMORY, _NOT_INITIALISED, _DRIVER_TOO_OLD = 2, 3, 35
_CAPTURING = range(900, 909)  # the call is not allowed while a CUDA graph is being captured
_CODE_NOT_ACCEPTED = (200, 209, 218, 221, 222)  # the driver does not understand a compiled module

_FORKED = (
    "CUDA was started before this process was forked, and cannot be used in it. In a data loader's workers use "
    'device="cpu", or start them with multiprocessing_context="spawn".'
)
_started_in: int | None = None  # a process id


@dataclass(frozen=True)
class Card:
    index: int
    name: str
    capability: tuple[int, int]
    memory: int


def driver_version() -> int:
    """The CUDA version that the NVIDIA driver supports, as 1000 * major + 10 * minor, or 0 with no driver.

    This asks the driver itself, which spares a machine without one the half second of importing CuPy.
    """
    version = ctypes.c_int(0)
    if library := libcuda.library():
        library.cuDriverGetVersion(ctypes.byref(version))
    return version.value


def _remedy() -> str:
    version = driver_version()
    # The cards matter only to a driver that can run either extra.
    return installation_advice(version, libcuda.capabilities() if version >= 13_000 else [])


def _inherited() -> bool:
    return _started_in not in (None, os.getpid())


def refuse_inherited() -> None:
    """To be called before any lock or call of CUDA's: in a forked child, either may never return."""
    if _inherited():
        raise DeviceError(_FORKED)


def _import_cupy() -> Any:
    refuse_inherited()
    if driver_version() == 0:
        raise DeviceError(f"No NVIDIA driver was found. {_remedy()}.")
    try:
        import cupy
    except OSError as error:  # importing it makes the cache's folder
        raise _no_cache(error) from error
    except Exception as error:
        absent = isinstance(error, ImportError) and error.name == "cupy"
        cause = "is not installed" if absent else f"does not load ({first_line(error)})"
        raise DeviceError(f"CuPy {cause}. {_remedy()}.") from error
    return cupy


def _no_cache(error: OSError) -> DeviceError:
    return DeviceError(f"CuPy cannot write its kernel cache ({error}). Set CUPY_CACHE_DIR to a writable folder.")


def first_line(error: BaseException) -> str:
    return next((line.strip() for line in str(error).splitlines() if line.strip("= ")), type(error).__name__)


def _status(error: BaseException) -> int | None:
    """Return CUDA's status code, if the error comes from its runtime or its driver."""
    return getattr(error, "status", None)


def find_cards(only: int | None = None) -> list[Card]:
    """Return every card, or `only` the one with this index. If there is none, raise a DeviceError that says why."""
    global _started_in
    runtime = _import_cupy().cuda.runtime
    _started_in = os.getpid()
    try:
        count = runtime.getDeviceCount()
        found = {index: runtime.getDeviceProperties(index) for index in range(count) if only in (None, index)}
    except RuntimeError as error:
        if _status(error) == _NOT_INITIALISED and multiprocessing.parent_process():  # another library started it
            raise DeviceError(_FORKED) from error
        remedy = _remedy() if _status(error) == _DRIVER_TOO_OLD else "Check nvidia-smi and CUDA_VISIBLE_DEVICES"
        raise DeviceError(f"CUDA does not start ({first_line(error)}). {remedy}.") from error
    if not count:
        raise DeviceError("The NVIDIA driver reports no GPU. Check nvidia-smi and CUDA_VISIBLE_DEVICES.")
    if not found:
        raise DeviceError(f"There is no cuda:{only}; the last is cuda:{count - 1}. See `gpuconv devices`.")
    return [
        Card(index, card["name"].decode(), (card["major"], card["minor"]), card["totalGlobalMem"])
        for index, card in found.items()
    ]


def _quietened(kind: type[Any], lost: threading.Event) -> Callable[..., Any]:
    """A CuPy resource that is abandoned once its context is `lost`. Freeing it then would only print a traceback.

    It is abandoned at exit too, when the driver frees everything at once.
    """

    def finalise(resource: Any, is_finalizing: Callable[[], bool] = sys.is_finalizing) -> None:
        if is_finalizing() or lost.is_set() or _inherited():
            resource.ptr = 0
        elif hasattr(kind, "__del__"):
            kind.__del__(resource)

    return type(kind.__name__, (kind,), {"__del__": finalise})


def _idle_limit(memory: int) -> int:
    """compute-sanitizer sees an overrun only at the end of an allocation, so it needs the pools turned off."""
    return 0 if os.environ.get("GPUCONV_CUDA_POOL") == "0" else min(IDLE_BYTES, memory // IDLE_SHARE)


class Gpu:
    """One card. Thread-safe. Every other method must be called inside `with gpu.current()`.

    Memory, streams and events come from pools, and go back when they are dropped. Dropping waits for nothing.
    So whoever queues work on memory must hold the memory until that work is done, or else pass it to `keep`.
    """

    def __init__(self, index: int) -> None:
        refuse_inherited()
        # Importing CuPy and opening a context each take some tenths of a second, so they run side by side.
        must_import = "cupy" not in sys.modules and find_spec("cupy")
        with libcuda.opening_context(index) if must_import else nullcontext():
            self._open(index)

    def _open(self, index: int) -> None:
        (self.card,) = find_cards(index)
        self.cupy = _import_cupy()
        cuda = self.cupy.cuda
        if self.card.capability < OLDEST_FOR_CUDA_13 and cuda.runtime.runtimeGetVersion() >= 13_000:
            advice = installation_advice(driver_version(), [self.card.capability])
            raise DeviceError(f"The installed CuPy is for CUDA 13, which does not support {self.card.name}. {advice}.")
        self._lost = threading.Event()
        memory, pinned_memory, stream, event = (
            _quietened(kind, self._lost) for kind in (cuda.Memory, cuda.PinnedMemory, cuda.Stream, cuda.Event)
        )
        self._memory = MemoryPool(memory, _idle_limit(self.card.memory))
        self._pinned_memory = MemoryPool(pinned_memory, _idle_limit(usable_memory()))
        self._streams = HandlePool(partial(stream, non_blocking=True))
        self._timed_events = HandlePool(partial(event, block=True))
        self._plain_events = HandlePool(partial(event, disable_timing=True))
        self._kept: dict[tuple[int, int], tuple[object, Any]] = {}  # by object and stream: the object and an event
        self._kept_for_graphs: dict[int, object] = {}
        self._kept_lock = threading.RLock()
        self.context = -1
        with self.current():  # this opens the context, or freeing memory from this thread would open one on card 0
            self.context = cuda.driver.ctxGetCurrent()

    def current(self) -> AbstractContextManager[None]:
        """Make this card the thread's current one, and turn whatever CUDA raises into a DeviceError.

        A thread that was using another card gets it back. One that was using none stays on this card,
        because going back to card 0 would open a context there, on a card that may be someone else's.
        After any exception, it waits for the card, so that memory can safely be dropped.
        """
        return _Current(self)

    def _after_failure(self, error: BaseException) -> None:
        try:
            self.cupy.cuda.runtime.deviceSynchronize()
        except RuntimeError as failure:  # After a fault in a kernel, every later call fails too.
            if _status(failure) not in _CAPTURING:
                self._lost.set()
        self._explain(error)

    def _explain(self, error: BaseException) -> None:
        """If the error is CUDA's, raise a DeviceError with its cause and a remedy."""
        if self._is_out_of_memory(error):
            raise DeviceError(
                f"{self.card.name} is out of memory ({first_line(error)}). "
                "nvidia-smi lists the programs that use it. Stop one, or try a smaller size or fewer threads."
            ) from error
        if isinstance(error, Exception) and not isinstance(error, Error | MemoryError):  # CuPy's have no base class
            raise DeviceError(f"CUDA failed on {self.card.name} ({first_line(error)}). Check nvidia-smi.") from error

    def _is_out_of_memory(self, error: BaseException) -> bool:
        return _status(error) == _OUT_OF_MEMORY or isinstance(error, self.cupy.cuda.memory.OutOfMemoryError)

    def _make_room(self, error: Exception) -> None:
        """If the error is a lack of memory, free all that is idle, here and in CuPy's pool. Otherwise raise it."""
        if not self._is_out_of_memory(error):
            raise error
        self.cupy.cuda.runtime.deviceSynchronize()
        self._sweep()
        self._memory.free_idle()
        self._pinned_memory.free_idle()
        self.cupy.get_default_memory_pool().free_all_blocks()

    def compile(self, source: str, options: tuple[str, ...], names: tuple[str, ...]) -> dict[str, Any]:
        def load() -> dict[str, Any]:
            module = self.cupy.RawModule(code=source, options=options)
            return {name: module.get_function(name) for name in names}

        cuda = self.cupy.cuda
        try:
            try:
                return load()
            except (RuntimeError, MemoryError) as error:
                self._make_room(error)
            return load()
        except (cuda.runtime.CUDARuntimeError, cuda.driver.CUDADriverError, MemoryError) as error:
            if _status(error) not in _CODE_NOT_ACCEPTED:
                raise  # The card is at fault, and not the installation.
            raise DeviceError(
                f"The NVIDIA driver cannot load the compiled kernels ({first_line(error)}). Update the driver."
            ) from error
        except OSError as error:
            raise _no_cache(error) from error
        except Exception as error:
            raise DeviceError(
                f"The kernels do not compile for {self.card.name} ({first_line(error)}). {_remedy()}."
            ) from error

    def allocate(self, size: int) -> Any:
        """Return device memory that holds arbitrary bytes and is ready for any stream. Its address is `.ptr`."""
        return self._take(self._memory, size) if size else SimpleNamespace(ptr=0)

    def pinned(self, frames: int, frame_bytes: int) -> Bytes:
        """Return an array in page-locked host memory. It holds arbitrary bytes."""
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
            self._make_room(error)
        return pool.allocate(size, exact=True)

    def keep(self, holder: object, stream: Any) -> Any:
        """Keep `holder` and its memory alive until the stream has done all that it has now. Return the event for that.

        Another call for the same holder and stream moves the same event forward, so that this is cheap to repeat.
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
        """CuPy's own `with stream` forgets a stream that the caller chose by `use`."""
        before = self.current_stream()
        try:
            with stream:
                yield
        finally:
            if self.current_stream().ptr != before.ptr:
                before.use()

    def current_stream(self) -> Any:
        return self.cupy.cuda.get_current_stream()

    def wait(self) -> None:
        """Wait for all that the current stream has queued."""
        self.current_stream().synchronize()

    def order(self, first: int, then: int) -> None:
        """Make the stream `then` wait for all that the stream `first` has now. The host does not wait."""
        if (first or LEGACY_STREAM) != (then or LEGACY_STREAM):
            runtime, event = self.cupy.cuda.runtime, self._plain_events.take()
            runtime.eventRecord(event.ptr, first)
            runtime.streamWaitEvent(then, event.ptr)

    def event(self) -> Any:
        """An event that a thread waits for asleep, which leaves its core to the encoders."""
        return self._timed_events.take()

    def seconds_between(self, first: Any, second: Any) -> float:
        return float(self.cupy.cuda.get_elapsed_time(first, second)) / 1000

    def is_pageable(self, host: np.ndarray[Any, Any]) -> bool:
        """Return whether an array is in ordinary host memory. A copy from or to such memory makes the host wait."""
        runtime = self.cupy.cuda.runtime
        return bool(runtime.pointerGetAttributes(host.ctypes.data).type == runtime.memoryTypeUnregistered)

    def upload(self, host: np.ndarray[Any, Any], address: int, stream: Any) -> None:
        """Queue a copy of a contiguous array, which the caller keeps alive until the stream is waited for."""
        runtime = self.cupy.cuda.runtime
        runtime.memcpyAsync(address, host.ctypes.data, host.nbytes, runtime.memcpyHostToDevice, stream.ptr)

    def download(self, address: int, host: np.ndarray[Any, Any], stream: Any) -> None:
        runtime = self.cupy.cuda.runtime
        runtime.memcpyAsync(host.ctypes.data, address, host.nbytes, runtime.memcpyDeviceToHost, stream.ptr)

    def copy_of(self, host: np.ndarray[Any, Any]) -> Any:
        """Device memory that holds a contiguous array, ready for any stream. This waits for that copy alone."""
        memory = self.allocate(host.nbytes)
        if host.nbytes:
            stream = self.stream()
            self.upload(host, memory.ptr, stream)
            stream.synchronize()
        return memory

    # These two give CuPy arrays, from the caller's pool and in the order of the caller's current stream.

    def empty(self, shape: tuple[int, ...], dtype: DTypeLike) -> Any:
        try:
            return self.cupy.empty(shape, dtype)
        except (RuntimeError, MemoryError) as error:
            self._make_room(error)
        return self.cupy.empty(shape, dtype)

    def array_of(self, host: np.ndarray[Any, Any]) -> Any:
        return self.cupy.array(host, order="C", blocking=True)


class _Current:
    """`Gpu.current`. It is around every call on device arrays, for which a generator would be slow."""

    __slots__ = ("_before", "_gpu")

    def __init__(self, gpu: Gpu) -> None:
        self._gpu, self._before = gpu, 0

    def __enter__(self) -> None:
        refuse_inherited()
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
