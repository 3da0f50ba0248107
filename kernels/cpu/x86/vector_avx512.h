// Vector operations on sixteen floats, with AVX-512 BW and VBMI. There are only those that avx512.cpp needs.
#pragma once

#include <immintrin.h>

#include "../generic/primitives.h"

namespace {

typedef float Real;
typedef __m512 Reals;
typedef int Ints __attribute__((vector_size(64)));
constexpr int LANES = 16;
constexpr Ints LANE_NUMBERS = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
constexpr __mmask64 LOW_BYTES = 0x1111111111111111;

INLINE __m512i raw(Ints value) { return reinterpret_cast<__m512i>(value); }
INLINE Reals multiply_add(Reals a, Reals b, Reals c) { return _mm512_fmadd_ps(a, b, c); }
INLINE Reals to_real(__m512i value) { return __builtin_convertvector(reinterpret_cast<Ints>(value), Reals); }
INLINE Reals bytes_as_reals(const Byte* from) {
    return to_real(_mm512_maskz_cvtepu8_epi32(0xffff, load<__m128i>(from)));
}
INLINE __m512i rounded(Reals value) { return _mm512_maskz_cvtps_epi32(0xffff, value); }

// Returns a mask of the first `count` bytes of a vector. Any `count` is allowed.
INLINE __mmask64 first_bytes(long long count) { return count >= 64 ? ~0ull : count > 0 ? (1ull << count) - 1 : 0; }

// Loads up to `count` bytes under a mask. With `Whole`, the caller knows that the first Bytes bytes exist and needs no
// others, so there is no mask.
template <bool Whole, int Bytes = 64>
INLINE __m512i load_bytes(const Byte* from, long long count) {
    if (!Whole) return _mm512_maskz_loadu_epi8(first_bytes(count), from);
    if (Bytes == 16) return _mm512_castsi128_si512(load<__m128i>(from));
    return Bytes == 32 ? _mm512_castsi256_si512(load<__m256i>(from)) : load<__m512i>(from);
}

// Stores up to `count` bytes under a mask. With `Whole`, there is no mask, and `count` must be 16, 32, or at least 64.
template <bool Whole>
INLINE void store_bytes(Byte* into, __m512i bytes, long long count) {
    if (!Whole) return _mm512_mask_storeu_epi8(into, first_bytes(count), bytes);
    if (count >= 64) return store(into, bytes);
    memcpy(into, &bytes, count >= 32 ? 32 : 16);
}

// Returns in each lane the value of the byte whose index is in that lane.
INLINE Reals select_bytes_as_reals(__m512i bytes, Ints byte_indices) {
    return to_real(_mm512_maskz_permutexvar_epi8(LOW_BYTES, raw(byte_indices), bytes));
}

}  // namespace
