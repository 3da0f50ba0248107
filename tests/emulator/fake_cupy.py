"""The CuPy calls that the backend makes, over host memory, and as strict as hardware.

Queued work runs only when something waits for it. Fresh memory is poisoned and lies against a guard page.
Each call takes the real one's parameters; tests/test_fake_cupy.py checks that.
"""

import ctypes
import itertools
import math
import sys
import threading
import time
import weakref
from collections import deque
from functools import partial
from types import SimpleNamespace

import numpy as np

from gpuconv.arrays.call import cuda_backend
from gpuconv.backends.cuda import driver
from tests.emulator import build
from tests.guarded import guarded

POISON = 0xFF  # as floats, NaN
HOST_TO_DEVICE, DEVICE_TO_HOST, DEVICE_TO_DEVICE = 1, 2, 3
MAX_GRID = (2**31 - 1, 65_535, 65_535)
MAX_SHARED_BYTES = 48 * 1024

_lock = threading.RLock()  # the emulator's state is global, so one thing runs at a time
_current = threading.local()


class CUDARuntimeError(RuntimeError):
    pass


class Machine:
    """The state behind the fake, and the knobs of a test."""

    def __init__(self, cards):
        self.cards = cards
        self.threads = threading.local()
        self.contexts = set()  # the cards that have one
        self.fault = None
        self.allocations = weakref.WeakSet()
        self.streams = weakref.WeakValueDictionary()  # by pointer
        self.events = weakref.WeakValueDictionary()
        self.launches = []  # kernel names
        self.compiled = []  # sources
        self.streams_used = set()
        self.default_streams = {}  # by card
        self.downloads = 0  # of arrays
        self.running = False
        self.fail_after_launches = math.inf
        self.out_of_memory = False
        self.edit_source = lambda source: source
        self.turns = itertools.count()  # varies which guard page memory touches

    def check_alive(self):
        if self.fault:
            raise CUDARuntimeError(self.fault)

    def drain(self, device):
        with _lock:
            for stream in [] if self.running else list(self.streams.values()):
                if stream.device_id == device:
                    stream.drain()

    def check_range(self, address, size, device):
        if not any(
            memory.ptr <= address <= memory.ptr + memory.size - size and memory.device_id == device
            for memory in list(self.allocations)
        ):
            raise CUDARuntimeError("cudaErrorIllegalAddress: not inside a live allocation of this device")


machine = None


def getDevice():
    return getattr(machine.threads, "device", 0)


def setDevice(device):
    if not 0 <= device < machine.cards:
        raise CUDARuntimeError("cudaErrorInvalidDevice")
    machine.threads.device = device
    machine.contexts.add(device)


def ctxGetCurrent():
    return int(hasattr(machine.threads, "device"))


def deviceSynchronize():
    machine.drain(getDevice())
    machine.check_alive()


class _Resource:
    """Freeing one fails, as every call does, once a kernel has faulted."""

    ptr = 0

    def __init__(self, ptr):
        self.ptr, self.device_id, self._machine = ptr, getDevice(), machine

    def __del__(self):
        if self.ptr:
            self._machine.check_alive()


class Memory(_Resource):
    def __init__(self, size):
        if machine.out_of_memory:
            raise CUDARuntimeError("cudaErrorMemoryAllocation: out of memory")
        self._bytes = guarded(size, at_end=next(machine.turns) % 5 != 0)
        self._bytes[:] = POISON
        super().__init__(self._bytes.ctypes.data if size else 0)
        self.size = size
        with _lock:
            machine.allocations.add(self)

    def __del__(self):
        """As cudaFree does, it waits for the card."""
        super().__del__()
        if self.ptr and self._machine is machine:
            machine.drain(self.device_id)


class PinnedMemory(_Resource):
    def __init__(self, size, flags=0):
        self.bytes = guarded(size, at_end=True)
        self.bytes[:] = POISON
        super().__init__(self.bytes.ctypes.data)


def PinnedMemoryPointer(mem, offset):
    buffer = (ctypes.c_ubyte * (len(mem.bytes) - offset)).from_buffer(mem.bytes, offset)
    buffer.owner = mem
    return buffer


class Stream(_Resource):
    def __init__(self, null=False, non_blocking=False):
        assert non_blocking and not null, "a blocking stream would wait for every other"
        super().__init__(id(self))
        self.queue = deque()
        machine.streams[self.ptr] = self

    def __enter__(self):
        self._check_device()
        vars(_current).setdefault("entered", []).append(self)
        self.use()

    def __exit__(self, *_):
        """As in CuPy, back to the enclosing `with`, whatever `use` had chosen."""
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
                    self.queue.popleft()()
            finally:
                self._machine.running = before

    def drain(self):
        """A failure is left for the next wait to report."""
        try:
            self.synchronize()
        except CUDARuntimeError as error:
            self.queue.appendleft(partial(_raise, str(error)))

    def _check_device(self):
        if self.device_id != getDevice():
            raise CUDARuntimeError("cudaErrorInvalidResourceHandle: the stream is another device's")


class _DefaultStream(Stream):
    def __del__(self):
        """It is never destroyed."""


def _raise(message):
    raise CUDARuntimeError(message)


def get_current_stream():
    if (stream := getattr(_current, "stream", None)) and stream.device_id == getDevice():
        return stream
    if getDevice() not in machine.default_streams:
        machine.default_streams[getDevice()] = _DefaultStream(non_blocking=True)
    return machine.default_streams[getDevice()]


def streamWaitEvent(stream, event):
    machine.streams[stream].add(machine.events[event].synchronize)


class Event(_Resource):
    def __init__(self, block=False, disable_timing=False):
        super().__init__(id(self))
        machine.events[self.ptr] = self
        self.time = self._stream = None

    def record(self, stream=None):
        self.time, self._stream = None, stream
        stream.add(lambda: setattr(self, "time", time.perf_counter()))

    def synchronize(self):
        self._stream.run_until(lambda: self.time is not None)


def get_elapsed_time(start_event, end_event):
    if start_event.time is None or end_event.time is None:
        raise CUDARuntimeError("cudaErrorNotReady")
    return 1000 * (end_event.time - start_event.time)


def getDeviceCount():
    if machine.cards == 0:
        raise CUDARuntimeError("cudaErrorNoDevice: no CUDA-capable device is detected")
    return machine.cards


def getDeviceProperties(device):
    return {"name": b"Emulator (no GPU)", "major": 9, "minor": 0, "totalGlobalMem": 2**30}


def memcpyAsync(dst, src, size, kind, stream):
    queue = machine.streams[stream]

    def copy():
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
        with _lock:  # threads would build it into one file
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
        launch, stream = launch.copy(), get_current_stream()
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
        shared = guarded(shared_mem, at_end=next(machine.turns) % 5 != 0)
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

    def __init__(self, view, owner):
        self._view, self._owner = view, owner
        self.data = SimpleNamespace(ptr=view.ctypes.data)
        for name in ("shape", "strides", "dtype", "itemsize", "ndim", "size", "nbytes", "flags"):
            setattr(self, name, getattr(view, name))

    def __dlpack_device__(self):
        return 2, self._owner.memory.device_id

    def __array__(self, *_, **__):
        raise TypeError("Implicit conversion to a NumPy array is not allowed.")

    def __getitem__(self, key):
        return ndarray(self._view[key], self._owner)

    def __setitem__(self, key, value):
        get_current_stream().add(lambda: np.copyto(self._view[key], value._view))

    def transpose(self, *axes):
        return ndarray(self._view.transpose(*axes), self._owner)

    def copy(self):
        copied = empty(self.shape, self.dtype)
        copied[...] = self
        return copied

    def get(self):
        machine.downloads += 1
        get_current_stream().synchronize()
        return self._view.copy()


class _Pooled:
    """The pool hands a block on only in the order of the stream that it was taken on."""

    def __init__(self, size):
        self.memory, self._stream = Memory(size), get_current_stream()

    def __del__(self):
        if hasattr(self, "memory"):
            self._stream.queue.append(partial(id, self.memory))


def empty(shape, dtype=float):
    owner = _Pooled(math.prod(shape) * np.dtype(dtype).itemsize)
    return ndarray(owner.memory._bytes.view(dtype).reshape(shape), owner)


def array(obj, dtype=None, copy=True, order="K", *, blocking=False):
    assert order == "C" and blocking, "or the host array would have to outlive the copy"
    made = empty(obj.shape, obj.dtype)
    made._view[...] = obj
    return made


def from_dlpack(array):
    return array.__dlpack__(stream=get_current_stream().ptr)


def _namespace(*members, **named):
    return SimpleNamespace(**{member.__name__: member for member in members}, **named)


cupy = _namespace(
    *(RawModule, ndarray, empty, array, from_dlpack),
    cuda=_namespace(
        *(Memory, PinnedMemory, PinnedMemoryPointer, Stream, Event, get_elapsed_time, get_current_stream),
        driver=_namespace(ctxGetCurrent),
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
            ),
            memcpyHostToDevice=HOST_TO_DEVICE,
            memcpyDeviceToHost=DEVICE_TO_HOST,
            memcpyDeviceToDevice=DEVICE_TO_DEVICE,
        ),
    ),
)


def install(monkeypatch, cards=2):
    """Put a fresh machine behind `import cupy`, until `monkeypatch` is undone."""
    monkeypatch.setattr(sys.modules[__name__], "machine", Machine(cards))
    monkeypatch.setattr(sys.modules[__name__], "_current", threading.local())
    monkeypatch.setitem(sys.modules, "cupy", cupy)
    monkeypatch.setattr(driver, "driver_version", lambda: 13_000)
    monkeypatch.setattr(driver, "_started_in", None)
    cuda_backend.cache_clear()
    return machine
