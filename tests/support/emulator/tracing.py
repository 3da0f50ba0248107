"""Records the addresses that the kernels touch on the emulator, by adding calls to their source."""

import ctypes

import numpy as np

from tests.support.emulator import build

# Each kind of access here has a piece of the source, and the address and the size of the access that follows it.
PROBES = {
    "sample load": ("static INLINE unsigned read(const unsigned char* at) {", "at", "SIZE"),
    "sample store": ("static INLINE void write(unsigned char* at, unsigned sample) {", "at", "SIZE"),
    "aligned load": ("A == ALIGNED && bytes % 4 == 0) {", "at", "bytes"),
    "shifted load": ("constexpr int count = (Bytes + 3) / 4;", "from", "4 * (count + (skipped > 4 * count - Bytes))"),
    "aligned store": ("const Output row(pass, frame, y);", "row.group_at(x)", "N * Output::SIZE"),
    "staging": ("(stage.origin + (x + i) * across + y * down);", "group + Output::OFFSET", "Output::SIZE"),
    "piece store": ("load_shifted<16>(words, skipped, run.words);", "piece", "16"),
    "row ends": ("if (tail - head == length) return;", "into", "copier ? 0 : length - (tail - head)"),
}
# Each kind of access here has an expression of the source, which names the object that is accessed.
OBJECTS = {"tile store": "into[(first + i) % RUN]", "tile load": "*next[n]"}
KINDS = [*PROBES, *OBJECTS]

RECORD = np.dtype(
    [("address", "i8"), ("size", "i4"), ("kind", "i4"), ("block", "i4"), ("thread", "i4"), ("shared", "i8")]
)
RECORDER = """
struct Record { const void* address; int size, kind, block, thread; long long shared; };
extern "C" { Record records[1 << 22]; int recorded; }
extern long long emulated_shared_bytes;
static void record(int kind, const void* address, int size);
template <class T> static T& recording(int kind, T& object) { return record(kind, &object, sizeof object), object; }
"""
RECORD_FUNCTION = """
static void record(int kind, const void* address, int size) {
    if (recorded == 1 << 22) return emulated_fault("too many accesses to record");
    const long long offset = static_cast<const unsigned char*>(address) - shared_bytes();
    const int block = (blockIdx.z * 1024 + blockIdx.y) * 1024 + blockIdx.x;
    const bool is_shared = offset >= 0 && offset < emulated_shared_bytes;
    records[recorded++] = {address, size, kind, block, thread_in_block(), is_shared ? offset : -1};
}
"""


class Trace:
    """Records the memory accesses of the emulated kernels. Create it before the backend compiles a kernel."""

    def __init__(self, machine):
        self._libraries = []
        machine.edit_source = self._edit

    def _edit(self, source):
        for kind, (text, address, size) in PROBES.items():
            assert source.count(text) == 1, kind
            source = source.replace(text, f"{text} record({KINDS.index(kind)}, {address}, {size});")
        for kind, text in OBJECTS.items() if "tiled(" in source else ():
            assert source.count(text) == 1, kind
            source = source.replace(text, f"recording({KINDS.index(kind)}, {text})")
        source = RECORDER + source + RECORD_FUNCTION
        self._libraries.append(build.kernels(source))
        ctypes.c_int.in_dll(self._libraries[-1], "recorded").value = 0
        return source

    def take(self):
        """Return the records since the last call, by kind. `shared` is an offset in shared memory, or -1."""
        taken = []
        for library in self._libraries:
            count = ctypes.c_int.in_dll(library, "recorded")
            memory = (ctypes.c_char * (count.value * RECORD.itemsize)).in_dll(library, "records")
            taken.append(np.frombuffer(memory, RECORD).copy())
            count.value = 0
        records = np.concatenate(taken)
        return {kind: records[records["kind"] == number] for number, kind in enumerate(KINDS)}


def bank_conflicts(records):
    """Return how many cycles each access of each CUDA warp takes in shared memory. 1 means no conflict.

    The threads of a warp make their n-th access of a kind together. A bank serves one word in each cycle.
    """
    records = records[np.lexsort((records["thread"], records["block"]))]  # The sort keeps each thread's order.
    threads = records["block"].astype(np.int64) << 10 | records["thread"]
    sequence = np.arange(len(records)) - np.searchsorted(threads, threads)
    _, accesses = np.unique(threads // 32 << 20 | sequence, return_inverse=True)
    words = np.unique(accesses << 14 | records["shared"] // 4)
    counts = np.bincount((words >> 14) * 32 + words % 32, minlength=32 * (accesses.max() + 1))
    return counts.reshape(-1, 32).max(axis=1)
