// Vector operations on four lanes, in code that needs no particular instruction set. Most compilers vectorise it.
#pragma once

#include "vector_types.h"

namespace {

constexpr Ints LANE_NUMBERS = {0, 1, 2, 3};

// This is one instruction on Arm. An x86 processor without FMA calls the C library, which is slow but rounds alike.
INLINE float multiply_add(float a, float b, float c) { return __builtin_fmaf(a, b, c); }
INLINE double multiply_add(double a, double b, double c) { return __builtin_fma(a, b, c); }
INLINE float floor_of(float value) { return __builtin_floorf(value); }
INLINE double floor_of(double value) { return __builtin_floor(value); }

template <class Vector>
INLINE Vector multiply_add(Vector a, Vector b, Vector c) {
    Vector result = {};
    UNROLL for (size_t i = 0; i < sizeof a / sizeof a[0]; ++i) result[i] = multiply_add(a[i], b[i], c[i]);
    return result;
}

template <class Vector>
INLINE Vector floor_of(Vector value) {
    UNROLL for (size_t i = 0; i < sizeof value / sizeof value[0]; ++i) value[i] = floor_of(value[i]);
    return value;
}

INLINE Floats square_root(Floats value) {
    UNROLL for (int i = 0; i < LANES; ++i) value[i] = __builtin_sqrtf(value[i]);
    return value;
}

INLINE bool any_lane(Ints condition) { return condition[0] | condition[1] | condition[2] | condition[3]; }
INLINE Ints permute(Ints value, Ints at) { return Ints{value[at[0]], value[at[1]], value[at[2]], value[at[3]]}; }

// These two convert two vectors of doubles, and join the results in one vector.
INLINE Floats joined_floats(Doubles low, Doubles high) {
    return Floats{float(low[0]), float(low[1]), float(high[0]), float(high[1])};
}
INLINE Ints joined_ints(Doubles low, Doubles high) {
    return Ints{int(low[0]), int(low[1]), int(high[0]), int(high[1])};
}

// Interleaves the lanes of two vectors. `even` receives the first half of the result, and `odd` the second.
template <class Vector>
INLINE void zip(Vector& even, Vector& odd) {
    const Vector low = SHUFFLE(even, odd, 0, 4, 1, 5);
    odd = SHUFFLE(even, odd, 2, 6, 3, 7);
    even = low;
}

// Loads LANES adjacent elements of E bytes, and zero-extends each.
template <int E>
INLINE Ints load_elements(const Byte* from) {
    Ints elements = {};
    UNROLL for (int i = 0; i < LANES; ++i) elements[i] = load_element<E>(from + i * E);
    return elements;
}

// Stores the low E bytes of each lane, with no gaps between them.
template <int E>
INLINE void store_elements(Byte* into, Ints elements) {
    UNROLL for (int i = 0; i < LANES; ++i) {
        const int element = elements[i];
        memcpy(into + i * E, &element, E);
    }
}

// Transposes a square of LANES x LANES Reals. The pitches are in Reals.
INLINE void transpose(const Real* from, size_t from_pitch, Real* into, size_t into_pitch) {
    Reals rows[4];
    UNROLL for (int r = 0; r < 4; ++r) rows[r] = load(from + r * from_pitch);
    zip(rows[0], rows[2]);
    zip(rows[1], rows[3]);
    zip(rows[0], rows[1]);
    zip(rows[2], rows[3]);
    UNROLL for (int r = 0; r < 4; ++r) store(into + r * into_pitch, rows[r]);
}

}  // namespace
