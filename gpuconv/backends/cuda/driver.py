"""The few CuPy calls that the backend makes, and why CUDA is unusable when it is."""

import ctypes
import multiprocessing
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpuconv.backends.base import Bytes
from gpuconv.errors import DeviceError, Error
from gpuconv.wording import installing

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
    try:
        ctypes.CDLL("libcuda.so.1").cuDriverGetVersion(ctypes.byref(version))
    except OSError:
        return 0
    return version.value


def _remedy(version: int) -> str:
    if version < 12_000:
        return "Install an NVIDIA driver (525 or later), then gpuconv's cuda12 extra, or cuda13 from driver 580 on"
    extra = "cuda13" if version >= 13_000 else "cuda12"
    return f"This driver needs gpuconv's {extra} extra: run {installing(extra)}"


def _inherited() -> bool:
    return _started_in not in (None, os.getpid())


def refuse_inherited() -> None:
    """To be called before any lock or call of CUDA's: in a forked child, either may never return."""
    if _inherited():
        raise DeviceError(_FORKED)


def _import_cupy() -> Any:
    refuse_inherited()
    version = driver_version()
    if version == 0:
        raise DeviceError(f"No NVIDIA driver was found. {_remedy(version)}.")
    try:
        import cupy
    except OSError as error:  # importing it makes the cache's folder
        raise _no_cache(error) from error
    except Exception as error:
        absent = isinstance(error, ImportError) and error.name == "cupy"
        cause = "is not installed" if absent else f"does not load ({_first_line(error)})"
        raise DeviceError(f"CuPy {cause}. {_remedy(version)}.") from error
    return cupy


def _no_cache(error: OSError) -> DeviceError:
    return DeviceError(f"CuPy cannot write its kernel cache ({error}). Set CUPY_CACHE_DIR to a writable folder.")


def _first_line(error: BaseException) -> str:
    return next((line.strip() for line in str(error).splitlines() if line.strip("= ")), type(error).__name__)


def find_cards() -> list[Card]:
    """At least one card, or a DeviceError that says why there is none."""
    global _started_in
    runtime = _import_cupy().cuda.runtime
    _started_in = os.getpid()
    try:
        found = [runtime.getDeviceProperties(index) for index in range(runtime.getDeviceCount())]
    except RuntimeError as error:
        if "InitializationError" in str(error) and multiprocessing.parent_process():  # another library started it
            raise DeviceError(_FORKED) from error
        too_old = "InsufficientDriver" in str(error)
        remedy = _remedy(driver_version()) if too_old else "Check nvidia-smi and CUDA_VISIBLE_DEVICES"
        raise DeviceError(f"CUDA does not start ({_first_line(error)}). {remedy}.") from error
    if not found:
        raise DeviceError("The NVIDIA driver reports no GPU. Check nvidia-smi and CUDA_VISIBLE_DEVICES.")
    return [
        Card(index, card["name"].decode(), (card["major"], card["minor"]), card["totalGlobalMem"])
        for index, card in enumerate(found)
    ]


def _quietened(kind: type[Any], lost: threading.Event) -> type[Any]:
    """A CuPy resource that is abandoned once its context is `lost`. Freeing it then would only print a traceback."""

    def finalise(resource: Any) -> None:
        if lost.is_set() or _inherited():
            resource.ptr = 0
        elif hasattr(kind, "__del__"):
            kind.__del__(resource)

    return type(kind.__name__, (kind,), {"__del__": finalise})


class Gpu:
    """One card. Every other method must be called inside `with gpu.current()`."""

    def __init__(self, index: int) -> None:
        cards = find_cards()
        if index >= len(cards):
            raise DeviceError(f"There is no cuda:{index}; the last is cuda:{len(cards) - 1}. See `gpuconv devices`.")
        self.card = cards[index]
        self._cupy = _import_cupy()
        self._lost = threading.Event()
        cuda = self._cupy.cuda
        self._memory, self._pinned_memory, self._stream, self._event = (
            _quietened(kind, self._lost) for kind in (cuda.Memory, cuda.PinnedMemory, cuda.Stream, cuda.Event)
        )
        with self.current():
            pass  # opens the context, or freeing memory from this thread would open one on card 0

    @contextmanager
    def current(self) -> Iterator[None]:
        """Make this card the thread's current one, and turn whatever CUDA raises into a DeviceError.

        A thread that was using another card gets it back. One that was using none stays on this card,
        because going back to card 0 would open a context there, on a card that may be someone else's.
        """
        refuse_inherited()
        cuda = self._cupy.cuda
        try:
            before = cuda.runtime.getDevice() if cuda.driver.ctxGetCurrent() else self.card.index
            cuda.runtime.setDevice(self.card.index)
            try:
                yield
            except Exception:
                self._check_context()
                raise
            finally:
                cuda.runtime.setDevice(before)
        except Error:
            raise
        except Exception as error:  # CuPy's errors share no base class
            raise DeviceError(f"CUDA failed on {self.card.name} ({_first_line(error)}). Check nvidia-smi.") from error

    def _check_context(self) -> None:
        """After a fault in a kernel, every later call fails too. After a lack of memory, it does not."""
        try:
            self._cupy.cuda.runtime.deviceSynchronize()
        except RuntimeError:
            self._lost.set()

    def compile(self, source: str, options: tuple[str, ...], names: tuple[str, ...]) -> dict[str, Any]:
        try:
            module = self._cupy.RawModule(code=source, options=options)
            return {name: module.get_function(name) for name in names}
        except self._cupy.cuda.runtime.CUDARuntimeError:
            raise  # the card's fault, and not the installation's
        except OSError as error:
            raise _no_cache(error) from error
        except Exception as error:
            raise DeviceError(
                f"The kernels do not compile for {self.card.name} ({_first_line(error)}). {_remedy(driver_version())}."
            ) from error

    def allocate(self, size: int) -> Any:
        """Device memory, with its address as `.ptr`. It is not pooled: a pool hides overruns from compute-sanitizer."""
        return self._memory(size)

    def pinned(self, frames: int, frame_bytes: int) -> Bytes:
        """Page-locked host memory. It is not pooled either: that pool rounds sizes up to powers of two."""
        memory = self._cupy.cuda.PinnedMemoryPointer(self._pinned_memory(frames * frame_bytes), 0)
        return np.frombuffer(memory, np.uint8, frames * frame_bytes).reshape(frames, frame_bytes)

    def stream(self) -> Any:
        return self._stream(non_blocking=True)

    @contextmanager
    def queueing_on(self, stream: Any) -> Iterator[None]:
        """CuPy's own `with stream` forgets a stream that the caller chose by `use`."""
        current = self._cupy.cuda.get_current_stream
        before = current()
        try:
            with stream:
                yield
        finally:
            if current().ptr != before.ptr:
                before.use()

    def event(self) -> Any:
        """An event that a thread waits for asleep, which leaves its core to the encoders."""
        return self._event(block=True)

    def seconds_between(self, first: Any, second: Any) -> float:
        return float(self._cupy.cuda.get_elapsed_time(first, second)) / 1000

    def upload(self, host: np.ndarray[Any, Any], address: int, stream: Any) -> None:
        """Queue a copy of a contiguous array, which the caller keeps alive until the stream is waited for."""
        runtime = self._cupy.cuda.runtime
        runtime.memcpyAsync(address, host.ctypes.data, host.nbytes, runtime.memcpyHostToDevice, stream.ptr)

    def download(self, address: int, host: np.ndarray[Any, Any], stream: Any) -> None:
        runtime = self._cupy.cuda.runtime
        runtime.memcpyAsync(host.ctypes.data, address, host.nbytes, runtime.memcpyDeviceToHost, stream.ptr)

    def copy_of(self, host: np.ndarray[Any, Any]) -> Any:
        """Device memory that holds a contiguous array, ready for any stream."""
        memory = self.allocate(host.nbytes)
        if host.nbytes:
            stream = self.stream()
            self.upload(host, memory.ptr, stream)
            stream.synchronize()
        return memory

    # These three give CuPy arrays, from the caller's pool and in the order of the caller's current stream.

    def empty(self, shape: tuple[int, ...], dtype: str) -> Any:
        return self._cupy.empty(shape, dtype)

    def array_of(self, host: np.ndarray[Any, Any]) -> Any:
        return self._cupy.array(host, order="C", blocking=True)

    def adopt(self, array: Any) -> Any:
        """Another library's array, without a copy. A refusal by either library is a BufferError."""
        try:
            return array if isinstance(array, self._cupy.ndarray) else self._cupy.from_dlpack(array)
        except self._cupy.cuda.runtime.CUDARuntimeError:
            raise
        except (RuntimeError, TypeError, ValueError) as error:
            raise BufferError(_first_line(error)) from error

    def wait(self) -> None:
        """For all that the current stream has queued."""
        self._cupy.cuda.get_current_stream().synchronize()

    def hold(self, stream: int) -> None:
        """Make another library's stream wait for what the current one has queued."""
        current = self._cupy.cuda.get_current_stream()
        if current.ptr != stream:
            queued = self._event(disable_timing=True)
            queued.record(current)
            self._cupy.cuda.runtime.streamWaitEvent(stream, queued.ptr)
