// A thread's scratch memory: the sizes of its rows, and an allocator for it.
#pragma once

#include "vector.h"

namespace {

// Pixels that go through the steps together: few enough that all their rows stay in the nearest cache.
constexpr int CHUNK = 512;

// An odd number of cache lines, so that neighbouring rows do not compete for one cache set.
constexpr size_t round_to_odd_lines(size_t bytes) { return ((bytes + CACHE_LINE - 1) / CACHE_LINE | 1) * CACHE_LINE; }

// Reals in a row of so many samples, with room for spare vectors.
constexpr size_t row_pitch(size_t samples) {
    return round_to_odd_lines((samples + 2 * LANES) * sizeof(Real)) / sizeof(Real);
}

constexpr size_t CHUNK_PITCH = row_pitch(CHUNK);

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
