// A thread's scratch memory: the sizes of its rows, and an allocator for it.
#pragma once

#include "vector.h"

namespace {

// This many pixels go through the steps together. They are few enough that all their rows stay in the L1 cache.
constexpr int CHUNK = 512;

// Rounds a size in bytes up to an odd number of cache lines, so that adjacent rows do not compete for one cache set.
constexpr size_t round_to_odd_lines(size_t bytes) { return ((bytes + CACHE_LINE - 1) / CACHE_LINE | 1) * CACHE_LINE; }

// Returns the number of Reals in a scratch row for `samples` samples. It leaves room for two spare vectors.
constexpr size_t row_pitch(size_t samples) {
    return round_to_odd_lines((samples + 2 * LANES) * sizeof(Real)) / sizeof(Real);
}

constexpr size_t CHUNK_PITCH = row_pitch(CHUNK);

// Hands out scratch memory in whole cache lines. It checks no bounds: `scratch_bytes` in loops.cpp must reserve enough.
class Arena {
  public:
    INLINE explicit Arena(Byte* start) : next_(start) {}

    template <class T>
    INLINE T* take(size_t count) {
        T* taken = reinterpret_cast<T*>(next_);
        next_ += (count * sizeof(T) + CACHE_LINE - 1) / CACHE_LINE * CACHE_LINE;
        return taken;
    }

  private:
    Byte* next_;
};

}  // namespace
