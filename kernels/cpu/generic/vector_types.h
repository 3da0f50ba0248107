// The vector types of the portable, AVX2 and NEON loops, and the conversions between them.
#pragma once

#include "primitives.h"

namespace {

#ifdef GPUCONV_DOUBLE
typedef double Real;
#else
typedef float Real;
#endif

#ifdef WITH_AVX2
constexpr int LANES = 8;
#else
constexpr int LANES = 4;
#endif

typedef Real Reals __attribute__((vector_size(sizeof(Real) * LANES)));
typedef float Floats __attribute__((vector_size(4 * LANES)));
typedef int Ints __attribute__((vector_size(4 * LANES)));
typedef unsigned Words __attribute__((vector_size(4 * LANES)));
typedef double Doubles __attribute__((vector_size(4 * LANES)));  // This has only LANES / 2 lanes.

// SHUFFLE(a, b, indices...) picks lanes from two vectors. The lanes of `b` are numbered after those of `a`.
#ifdef __clang__
#define SHUFFLE(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define SHUFFLE(a, b, ...) __builtin_shuffle(a, b, typename Indices<sizeof(a[0])>::Type{__VA_ARGS__})
template <int Size>
struct Indices {
    typedef Ints Type;
};
template <>
struct Indices<8> {
    typedef long long Type __attribute__((vector_size(8 * LANES)));
};
#endif

INLINE Reals load(const void* from) { return load<Reals>(from); }

INLINE Ints bits_of(Reals value) {
#ifdef GPUCONV_DOUBLE
    typedef long long Longs __attribute__((vector_size(8 * LANES)));
    return __builtin_convertvector(reinterpret_cast<Longs>(value), Ints);
#else
    return reinterpret_cast<Ints>(value);
#endif
}

INLINE Floats from_bits(Ints bits) { return reinterpret_cast<Floats>(bits); }
INLINE Ints to_int(Reals value) { return __builtin_convertvector(value, Ints); }
INLINE Reals to_real(Ints value) { return __builtin_convertvector(value, Reals); }

// Returns the E bytes at `from`, zero-extended.
template <int E>
INLINE int load_element(const Byte* from) {
    if constexpr (E == 1) return *from;
    if constexpr (E == 2) return load<unsigned short>(from);
    if constexpr (E == 3) return load<unsigned short>(from) | from[2] << 16;
    if constexpr (E == 4) return load<int>(from);
}

}  // namespace
