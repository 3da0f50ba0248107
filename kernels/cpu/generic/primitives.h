// Small tools that do not depend on the vector width: unaligned loads and stores, prefetching, and the dispatch from a
// run-time value to a template.
#pragma once

#include <stdint.h>
#include <string.h>

#include "../loops.h"

// Float64 serves only arrays of 32-bit integers, so it leaves its vectors to the compiler.
#if defined(GPUCONV_AVX2) && !defined(GPUCONV_DOUBLE)
#define WITH_AVX2
#endif
#if defined(GPUCONV_NEON) && !defined(GPUCONV_DOUBLE)
#define WITH_NEON
#endif

#define INLINE inline __attribute__((always_inline))
#define UNROLL _Pragma("GCC unroll 32")

namespace {

typedef unsigned char Byte;

INLINE int smaller(int a, int b) { return a < b ? a : b; }
INLINE int larger(int a, int b) { return a > b ? a : b; }
INLINE long long magnitude(long long value) { return value < 0 ? -value : value; }

// These two read and write any type at an address that need not be aligned.
template <class Vector>
INLINE Vector load(const void* from) {
    Vector value;
    memcpy(&value, from, sizeof value);
    return value;
}

template <class Vector>
INLINE void store(void* into, Vector value) {
    memcpy(into, &value, sizeof value);
}

// Prefetches the cache lines of `bytes` bytes that start `distance` bytes after `at`. It does not access them, so they
// need not exist. Without this, a loop that computes a lot for each line does not keep the memory bus busy.
INLINE void prefetch(const Byte* at, long long bytes = 1, long long distance = 2048) {
    for (long long line = 0; line < bytes; line += CACHE_LINE) {
        __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<size_t>(at) + size_t(distance + line)));
    }
}

template <int N>
struct Constant {
    static constexpr int value = N;
};

// Calls body(Constant<n>{}) if n is one of Ns, and does nothing otherwise.
template <int... Ns, class Body>
INLINE void with_constant(int n, Body body) {
    ((n == Ns ? body(Constant<Ns>{}) : void()), ...);
}

}  // namespace
