"""A fake of the CuPy calls that the backend makes. It works on host memory, and is as strict as hardware.

Queued work runs only when something waits for it. New memory is filled with POISON, and lies next to a guard page.
Memory that returns to one of gpuconv's pools becomes invalid at once, so work that is still queued on it fails.
Each call takes the real one's parameters; tests/backends/cuda/test_fake_cupy.py checks that.
"""

import ctypes
import itertools
import math
import sys
import threading
import time
import weakref
from collections import Counter, deque
from functools import partial
from types import SimpleNamespace

import numpy as np

from gpuconv.api import array_functions
from gpuconv.backends.cuda import backend, driver, libcuda, pools
from gpuconv.engine.call_cache import CallCache
from tests.support.emulator import build
from tests.support.guarded import guarded

POISON = 0xFF  # As floats, these bytes are NaN.
HOST_TO_DEVICE, DEVICE_TO_HOST, DEVICE_TO_DEVICE = 1, 2, 3
UNREGISTERED, PINNED, DEVICE = 0, 1, 2
MAX_GRID = (2**31 - 1, 65_535, 65_535)
MAX_SHARED_BYTES = 48 * 1024

_lock = threading.RLock()  # The emulator's state is global, so only one thing may run at a time.
_current = threading.local()


STATUSES = {
    "cudaErrorMemoryAllocation": 2,
    "CUDA_ERROR_OUT_OF_MEMORY": 2,
    "cudaErrorInitializationError": 3,
    "cudaErrorInsufficientDriver": 35,
    "CUDA_ERROR_UNSUPPORTED_PTX_VERSION": 222,
}


def _status_by_name(error):
    """CuPy makes an error's text from its status. Here it is the other way round."""
    return STATUSES.get(str(error).partition(":")[0], 999)


class CUDARuntimeError(RuntimeError):
    status = property(_status_by_name)


class CUDADriverError(RuntimeError):
    status = property(_status_by_name)


class OutOfMemoryError(MemoryError):
    pass


class Machine:
    """The state of the emulated machine, and the settings with which a test can make it fail."""

    def __init__(self, cards):
        self.cards = cards
        self.threads = threading.local()
        self.contexts = set()  # the cards that have one
        self.fault = None
        self.capability, self.runtime_version = (9, 0), 13_000
        self.allocations = weakref.WeakSet()  # the device memory that work may touch
        self.pinned = weakref.WeakSet()
        self.blocks = weakref.WeakSet()  # what CUDA has allocated, in use or idle in a pool
        self.calls = Counter()  # the slow calls that running work must avoid, by CUDA's names
        self.waited_for = set()  # the streams whose work the host has waited for, directly or through another stream
        self.pageable_copies = 0
        self.streams = weakref.WeakValueDictionary()  # by pointer
        self.events = weakref.WeakValueDictionary()
        self.launches = []  # kernel names
        self.compiled = []  # sources
        self.streams_used = set()
        self.default_streams = {}  # by card
        self.downloads = 0  # the number of calls of `ndarray.get`
        self.running = False
        self.fail_after_launches = math.inf
        self.out_of_memory = False
        self.memory_bytes = math.inf  # for all blocks together
        self.edit_source = lambda source: source
        self.allocation_numbers = (
            itertools.count()
        )  # This varies the end of an allocation at which its guard page lies.

    def check_alive(self):
        if self.fault:
            raise CUDARuntimeError(self.fault)

    def drain(self, device):
        with _lock:
            for stream in [] if self.running else list(self.streams.values()):
                if stream.device_id == device:
                    stream.drain()

    def holder_of(self, address, size=1):
        """Return the live region of device or pinned memory that contains this range, or None."""
        with _lock:
            regions = [*self.allocations, *self.pinned]
        return next((region for region in regions if region.ptr <= address <= region.ptr + region.size - size), None)

    def check_range(self, address, size, device):
        region = self.holder_of(address, size)
        if not region or region.pinned or region.device_id != device:
            raise CUDARuntimeError("cudaErrorIllegalAddress: not inside a live allocation of this device")

    def check_free_memory(self, size):
        with _lock:
            used = sum(block.size for block in self.blocks)
        if self.out_of_memory or used + size > self.memory_bytes:
            raise CUDARuntimeError("cudaErrorMemoryAllocation: out of memory")


machine = None


def getDevice():
    return getattr(machine.threads, "device", 0)


def setDevice(device):
    if not 0 <= device < machine.cards:
        raise CUDARuntimeError("cudaErrorInvalidDevice")
    machine.threads.device = device
    machine.contexts.add(device)


def ctxGetCurrent():
    return getattr(machine.threads, "device", -1) + 1


def ctxSetCurrent(ctx):
    machine.threads.device = ctx - 1


def runtimeGetVersion():
    return machine.runtime_version


def deviceSynchronize():
    machine.calls["cudaDeviceSynchronize"] += 1
    machine.drain(getDevice())
    machine.check_alive()


class _Resource:
    """The base of memory, streams and events. After a fault in a kernel, freeing one fails, as every call does."""

    ptr = 0

    def __init__(self, ptr):
        self.ptr, self.device_id, self._machine = ptr, getDevice(), machine

    def __del__(self):
        if self.ptr:
            self._machine.check_alive()


class Region:
    """Poisoned bytes next to a guard page. Queued work may touch them for as long as this object lives."""

    def __init__(self, size, *, pinned=False):
        self.bytes = guarded(size, at_end=pinned or next(machine.allocation_numbers) % 5 != 0)
        self.bytes[:] = POISON
        self.ptr, self.size, self.device_id, self.pinned = self.bytes.ctypes.data, size, getDevice(), pinned
        self.context = getDevice() + 1
        with _lock:
            (machine.pinned if pinned else machine.allocations).add(self)


class _Block(_Resource):
    """An allocation. It has no bytes of its own: each loan of it gets a `Region` of the size that was asked for."""

    def __init__(self, size):
        super().__init__(id(self))
        self.size, self.loan = size, lambda: None
        machine.calls[self.calls[0]] += 1

    def __del__(self):
        if self.ptr:
            self._machine.calls[self.calls[1]] += 1
        super().__del__()


class Memory(_Block):
    calls = "cudaMalloc", "cudaFree"

    def __init__(self, size):
        machine.check_free_memory(size)
        super().__init__(size)
        with _lock:
            machine.blocks.add(self)


class PinnedMemory(_Block):
    calls = "cudaHostAlloc", "cudaFreeHost"

    def __init__(self, size, flags=0):
        super().__init__(size)


def _lend_guarded(pool, block, size, lend=pools.MemoryPool._lend):
    assert size <= block.size and block.loan() is None, "the block is too small, or is lent twice"
    loan = lend(pool, block, size)
    loan.region = Region(size, pinned=isinstance(block, PinnedMemory))
    loan.ptr, block.loan = loan.region.ptr, weakref.ref(loan)
    return loan


def pointerGetAttributes(ptr):
    region = machine.holder_of(ptr)
    return SimpleNamespace(type=UNREGISTERED if not region else PINNED if region.pinned else DEVICE)


class Stream(_Resource):
    """A queue of work, which runs only when something waits for it."""

    capturing = False

    def __init__(self, null=False, non_blocking=False):
        assert non_blocking and not null, "a blocking stream would wait for every other"
        super().__init__(id(self))
        self.queue = deque()
        machine.streams[self.ptr] = self
        machine.calls["cudaStreamCreate"] += 1

    def is_capturing(self):
        return self.capturing

    def __enter__(self):
        self._check_device()
        vars(_current).setdefault("entered", []).append(self)
        self.use()

    def __exit__(self, *_):
        """Return to the stream of the enclosing `with`, as CuPy does, whatever `use` had chosen."""
        _current.entered.pop()
        _current.stream = _current.entered[-1] if _current.entered else None

    def use(self):
        _current.stream = self

    def add(self, work):
        self._check_device()
        self.queue.append(work)

    def synchronize(self):
        self.run_until(lambda: False)

    def run_until(self, done):
        with _lock:
            before, self._machine.running = self._machine.running, True
            try:
                while self.queue and not done():
                    self._machine.waited_for.add(self.ptr)
                    self.queue.popleft()()
            finally:
                self._machine.running = before

    def drain(self):
        """Run all the queued work. A failure is left for the next wait to report."""
        try:
            self.synchronize()
        except CUDARuntimeError as error:
            self.queue.appendleft(partial(_raise, str(error)))

    def _check_device(self):
        if self.device_id != getDevice():
            raise CUDARuntimeError("cudaErrorInvalidResourceHandle: the stream is another device's")


class _DefaultStream(Stream):
    def __del__(self):
        """The default stream is never destroyed."""


def _raise(message):
    raise CUDARuntimeError(message)


def get_current_stream():
    if (stream := getattr(_current, "stream", None)) and stream.device_id == getDevice():
        return stream
    return _stream_at(0)


def _stream_at(handle):
    """Return the stream that has a handle. The handles 0 and 1 mean the default stream."""
    if handle > 1:
        return machine.streams[handle]
    if getDevice() not in machine.default_streams:
        machine.default_streams[getDevice()] = _DefaultStream(non_blocking=True)
    return machine.default_streams[getDevice()]


class _Mark:
    """One recording of an event. A stream that waits for it is not affected by later recordings."""

    def __init__(self, stream):
        self.time, self._stream = None, stream
        stream.add(lambda: setattr(self, "time", time.perf_counter()))

    def wait(self):
        self._stream.run_until(lambda: self.time is not None)


def eventRecord(event, stream):
    machine.events[event].mark = _Mark(_stream_at(stream))


def streamWaitEvent(stream, event):
    _stream_at(stream).add(machine.events[event].mark.wait)


class Event(_Resource):
    def __init__(self, block=False, disable_timing=False):
        super().__init__(id(self))
        machine.events[self.ptr] = self
        machine.calls["cudaEventCreate"] += 1
        self.mark, self.timed = None, not disable_timing

    @property
    def done(self):
        return not self.mark or self.mark.time is not None

    def record(self, stream=None):
        eventRecord(self.ptr, (stream or get_current_stream()).ptr)

    def synchronize(self):
        if self.mark:
            self.mark.wait()


def get_elapsed_time(start_event, end_event):
    if not all(event.timed and event.mark and event.done for event in (start_event, end_event)):
        raise CUDARuntimeError("cudaErrorNotReady")
    return 1000 * (end_event.mark.time - start_event.mark.time)


def getDeviceCount():
    if machine.cards == 0:
        raise CUDARuntimeError("cudaErrorNoDevice: no CUDA-capable device is detected")
    return machine.cards


def getDeviceProperties(device):
    major, minor = machine.capability
    return {"name": b"Emulator (no GPU)", "major": major, "minor": minor, "totalGlobalMem": 2**33}


def memcpyAsync(dst, src, size, kind, stream):
    queue, host = _stream_at(stream), {HOST_TO_DEVICE: src, DEVICE_TO_HOST: dst}.get(kind)
    region = host and machine.holder_of(host)
    machine.pageable_copies += bool(host and not region)
    pinned = region and weakref.ref(region)

    def copy():
        if pinned and not (pinned() and pinned() is machine.holder_of(host, size)):
            raise CUDARuntimeError("cudaErrorInvalidValue: the pinned memory is too small, or was dropped too soon")
        for address in {HOST_TO_DEVICE: [dst], DEVICE_TO_HOST: [src], DEVICE_TO_DEVICE: [dst, src]}[kind]:
            machine.check_range(address, size, queue.device_id)
        ctypes.memmove(dst, src, size)

    queue.add(copy)


class RawModule:
    def __init__(self, *, code=None, options=()):
        assert isinstance(options, tuple) and "--fmad=false" in options, "the host build assumes no contraction"
        assert "#include" not in code, "CuPy's cache would not see an included file change"
        self._code = machine.edit_source(code)
        machine.compiled.append(code)

    def get_function(self, name):
        with _lock:  # Otherwise, two threads could build it into the same file.
            build.runtime()
        return RawKernel(build.kernels(self._code), name)


class RawKernel:
    def __init__(self, library, name):
        self._library, self._name = library, name

    def __call__(self, grid, block, args, *, shared_mem=0):
        assert all(type(number) is int for number in (*grid, *block, shared_mem))
        grid, block = (*grid, 1, 1)[:3], (*block, 1, 1)[:3]
        if not (
            all(1 <= side <= limit for side, limit in zip(grid, MAX_GRID, strict=True))
            and 1 <= math.prod(block) <= min(1024, self._library[f"most_threads_{self._name}"]())
            and shared_mem <= MAX_SHARED_BYTES
        ):
            raise CUDARuntimeError("CUDA_ERROR_INVALID_VALUE: the launch is past a limit")
        (launch,) = args
        assert isinstance(launch, np.ndarray) and launch.size == 1, "only such an array is passed by value"
        assert launch.nbytes == self._library.argument_bytes()
        struct = (launch.dtype.metadata or {}).get("struct", launch.dtype)
        launch, stream = np.frombuffer(bytearray(launch.tobytes()), struct), get_current_stream()
        stream.add(lambda: self._run(grid, block, launch, shared_mem, stream))

    def _run(self, grid, block, launch, shared_mem, stream):
        if len(machine.launches) >= machine.fail_after_launches:
            machine.fault = "cudaErrorLaunchFailure: unspecified launch failure"
        machine.check_alive()
        for address in filter(None, _addresses(launch[0], launch.dtype)):
            machine.check_range(address, 1, stream.device_id)
        ordering = len(machine.launches) % 3 and len(machine.launches) % 7
        machine.launches.append(self._name)
        machine.streams_used.add(stream.ptr)
        shared = guarded(shared_mem, at_end=next(machine.allocation_numbers) % 5 != 0)
        dimensions = [(ctypes.c_uint * 3)(*shape) for shape in (grid, block)]
        entry = self._library[f"enter_{self._name}"]
        if fault := build.runtime().emulate(
            entry, launch.ctypes.data, *dimensions, shared.ctypes.data, shared_mem, ordering
        ):
            raise CUDARuntimeError(fault.decode())


def _addresses(value, dtype):
    if dtype.names:
        for name in dtype.names:
            for element in np.ravel(value[name]):
                yield from _addresses(element, dtype[name].base)
    elif dtype == np.uint64:
        yield int(value)


class ndarray:
    """Device memory with a shape. Its work is queued on the current stream, and it cannot be read but by `get`."""

    def __init__(self, shape, dtype=float, memptr=None, strides=None):
        memory = memptr.mem
        raw = np.frombuffer((ctypes.c_ubyte * memory.size).from_address(memory.ptr), np.uint8)
        self._show(np.ndarray(shape, dtype, raw, memptr.ptr - memory.ptr, strides), memory)

    @classmethod
    def _of(cls, view, owner):
        new = cls.__new__(cls)
        new._show(view, owner)
        return new

    def _show(self, view, owner):
        self._view, self._owner = view, owner
        self.data = SimpleNamespace(ptr=view.ctypes.data, device_id=owner.device_id)
        for name in ("shape", "strides", "dtype", "itemsize", "ndim", "size", "nbytes", "flags"):
            setattr(self, name, getattr(view, name))

    def __dlpack_device__(self):
        return 2, self.data.device_id

    def __array__(self, *_, **__):
        raise TypeError("Implicit conversion to a NumPy array is not allowed.")

    def __getitem__(self, key):
        return ndarray._of(self._view[key], self._owner)

    def __setitem__(self, key, value):
        get_current_stream().add(lambda: np.copyto(self._view[key], value._view))

    def transpose(self, *axes):
        return ndarray._of(self._view.transpose(*axes), self._owner)

    def copy(self):
        copied = empty(self.shape, self.dtype)
        copied[...] = self
        return copied

    def get(self):
        machine.downloads += 1
        get_current_stream().synchronize()
        return self._view.copy()


def UnownedMemory(ptr, size, owner, device_id=-1):
    return SimpleNamespace(ptr=ptr, size=size, owner=owner, device_id=device_id)


def MemoryPointer(mem, offset):
    return SimpleNamespace(mem=mem, ptr=mem.ptr + offset)


class _Pooled:
    """A block from CuPy's pool, which reuses it only in the order of the stream on which it was taken."""

    def __init__(self, size):
        try:
            machine.check_free_memory(size)
        except CUDARuntimeError:
            raise OutOfMemoryError(f"Out of memory allocating {size:,} bytes") from None
        self.region, self.device_id, self._stream = Region(size), getDevice(), get_current_stream()

    def __del__(self):
        if hasattr(self, "region"):
            self._stream.queue.append(partial(id, self.region))


def get_default_memory_pool():
    return SimpleNamespace(free_all_blocks=lambda: machine.calls.update(["free_all_blocks"]))


def empty(shape, dtype=float):
    owner = _Pooled(math.prod(shape) * np.dtype(dtype).itemsize)
    return ndarray._of(owner.region.bytes.view(dtype).reshape(shape), owner)


def array(obj, dtype=None, copy=True, order="K", *, blocking=False):
    assert order == "C" and blocking, "or the host array would have to outlive the copy"
    new = empty(obj.shape, obj.dtype)
    new._view[...] = obj
    return new


def from_dlpack(array):
    """Import an array. In this fake, a DLPack capsule is simply an `ndarray`."""
    return array if isinstance(array, ndarray) else array.__dlpack__(stream=get_current_stream().ptr)


class _Libcuda:
    """A fake of the NVIDIA driver's library, as ctypes presents it."""

    def cuInit(self, flags):
        return 0 if machine.cards else 100

    def cuDeviceGetCount(self, count):
        return _answer(count, machine.cards)

    def cuDeviceGetAttribute(self, value, attribute, card):
        return _answer(value, machine.capability[{75: 0, 76: 1}[attribute]])

    def cuDevicePrimaryCtxRetain(self, context, card):
        machine.contexts.add(card)
        machine.calls["cuDevicePrimaryCtxRetain"] += 1
        return _answer(context, card + 1)

    def cuDevicePrimaryCtxRelease_v2(self, card):
        machine.calls["cuDevicePrimaryCtxRelease"] += 1
        return 0

    def cuCtxGetDevice(self, card):
        return _answer(card, getDevice()) if ctxGetCurrent() else 201

    def cuPointerGetAttribute(self, value, attribute, pointer):
        region = machine.holder_of(pointer.value)
        return _answer(value, {1: region.context, 8: 0, 9: region.device_id}[attribute]) if region else 1


def _answer(reference, value):
    reference._obj.value = value
    return 0


def _namespace(*members, **named):
    return SimpleNamespace(**{member.__name__: member for member in members}, **named)


cupy = _namespace(
    *(RawModule, ndarray, empty, array, from_dlpack, get_default_memory_pool),
    cuda=_namespace(
        *(Memory, PinnedMemory, UnownedMemory, MemoryPointer, Stream, Event, get_elapsed_time, get_current_stream),
        driver=_namespace(CUDADriverError, ctxGetCurrent, ctxSetCurrent),
        memory=_namespace(OutOfMemoryError),
        runtime=_namespace(
            *(
                CUDARuntimeError,
                getDevice,
                setDevice,
                deviceSynchronize,
                getDeviceCount,
                getDeviceProperties,
                memcpyAsync,
                streamWaitEvent,
                eventRecord,
                pointerGetAttributes,
                runtimeGetVersion,
            ),
            memoryTypeUnregistered=UNREGISTERED,
            memcpyHostToDevice=HOST_TO_DEVICE,
            memcpyDeviceToHost=DEVICE_TO_HOST,
            memcpyDeviceToDevice=DEVICE_TO_DEVICE,
        ),
    ),
)


def install(monkeypatch, cards=2):
    """Make `import cupy` give this fake, with a new machine, until `monkeypatch` is undone. Return the machine."""
    monkeypatch.setattr(sys.modules[__name__], "machine", Machine(cards))
    monkeypatch.setattr(sys.modules[__name__], "_current", threading.local())
    monkeypatch.setitem(sys.modules, "cupy", cupy)
    monkeypatch.setattr(driver, "driver_version", lambda: 13_000)
    monkeypatch.setattr(driver, "_started_in", None)
    monkeypatch.setattr(libcuda, "library", _Libcuda)
    monkeypatch.setattr(pools.MemoryPool, "_lend", _lend_guarded)
    monkeypatch.setattr(backend, "_opened", {})
    monkeypatch.setattr(array_functions, "_cache", CallCache())
    return machine
