// Vector operations on eight floats, with AVX2, FMA and F16C. A "half" is one of the two 128-bit parts of a vector.
#pragma once

#include <immintrin.h>

#include "../generic/vector_types.h"

namespace {

constexpr Ints LANE_NUMBERS = {0, 1, 2, 3, 4, 5, 6, 7};

INLINE __m256i raw(Ints value) { return reinterpret_cast<__m256i>(value); }
INLINE Ints ints(__m256i value) { return reinterpret_cast<Ints>(value); }

INLINE Reals multiply_add(Reals a, Reals b, Reals c) { return _mm256_fmadd_ps(a, b, c); }
INLINE Doubles multiply_add(Doubles a, Doubles b, Doubles c) { return _mm256_fmadd_pd(a, b, c); }
INLINE double multiply_add(double a, double b, double c) { return __builtin_fma(a, b, c); }
INLINE Reals greater_of(Reals a, Reals b) { return _mm256_max_ps(a, b); }
INLINE Reals lesser_of(Reals a, Reals b) { return _mm256_min_ps(a, b); }
INLINE Reals square_root(Reals value) { return _mm256_sqrt_ps(value); }
INLINE Reals floor_of(Reals value) { return _mm256_floor_ps(value); }
INLINE Doubles floor_of(Doubles value) { return _mm256_floor_pd(value); }
INLINE bool any_lane(Ints condition) { return _mm256_movemask_ps(from_bits(condition)) != 0; }
INLINE Ints permute(Ints value, Ints lanes) { return ints(_mm256_permutevar8x32_epi32(raw(value), raw(lanes))); }
// Picks bytes by their indices, within each half. An index with its top bit set gives zero.
INLINE Ints shuffle_bytes(__m256i value, Ints bytes) { return ints(_mm256_shuffle_epi8(value, raw(bytes))); }

INLINE __m256i in_both_halves(const Byte* from) { return _mm256_broadcastsi128_si256(load<__m128i>(from)); }
INLINE __m256i load_halves(const Byte* low, const Byte* high) {
    return _mm256_set_m128i(load<__m128i>(high), load<__m128i>(low));
}

// These two convert two vectors of doubles, and join the results in one vector.
INLINE Floats joined_floats(Doubles low, Doubles high) {
    return _mm256_set_m128(_mm256_cvtpd_ps(high), _mm256_cvtpd_ps(low));
}
INLINE Ints joined_ints(Doubles low, Doubles high) {
    return ints(_mm256_set_m128i(_mm256_cvttpd_epi32(high), _mm256_cvttpd_epi32(low)));
}

// Interleaves the lanes of two vectors. `even` receives the first half of the result, and `odd` the second.
template <class Vector>
INLINE void zip(Vector& even, Vector& odd) {
    const Vector low = SHUFFLE(even, odd, 0, 8, 1, 9, 2, 10, 3, 11);
    odd = SHUFFLE(even, odd, 4, 12, 5, 13, 6, 14, 7, 15);
    even = low;
}

// Loads LANES elements of E bytes that lie `stride` bytes apart. It reads no byte before the first element or after the
// last. Each half of the vector comes from one load of Half bytes, so 3 * stride + E <= Half <= 7 * stride + E.
template <int E, int Half>
struct StridedLoader {
    int high_offset;
    Ints bytes;

    INLINE explicit StridedLoader(int stride) : high_offset(7 * stride + E - Half) {
        const Ints first = LANE_NUMBERS * stride - ((LANE_NUMBERS > 3) & high_offset);
        bytes = (first * 0x01010101 + 0x03020100) | int(0x80808080u << 8 * E);
    }

    INLINE Ints operator()(const Byte* from) const {
        if constexpr (Half == 16) return shuffle_bytes(load_halves(from, from + high_offset), bytes);
        const __m256i low = _mm256_set1_epi64x(load<long long>(from));
        return shuffle_bytes(_mm256_blend_epi32(low, _mm256_set1_epi64x(load<long long>(from + high_offset)), 0xf0),
                             bytes);
    }
};

// Loads LANES adjacent elements of E bytes, and zero-extends each.
template <int E>
INLINE Ints load_elements(const Byte* from) {
    if constexpr (E == 1) return ints(_mm256_cvtepu8_epi32(_mm_loadu_si64(from)));
    if constexpr (E == 2) return ints(_mm256_cvtepu16_epi32(load<__m128i>(from)));
    if constexpr (E == 3) return StridedLoader<3, 16>(3)(from);
    if constexpr (E == 4) return load<Ints>(from);
}

INLINE Reals bytes_as_reals(const Byte* from) { return to_real(load_elements<1>(from)); }

// These byte indices move the low one, two or three bytes of each lane to the start of its half.
constexpr Ints LOW_BYTES[] = {{0x0c080400, 0, 0, 0, 0x0c080400},
                              {0x05040100, 0x0d0c0908, 0, 0, 0x05040100, 0x0d0c0908},
                              {0x04020100, 0x09080605, 0x0e0d0c0a, 0, 0x04020100, 0x09080605, 0x0e0d0c0a}};

// Stores the low E bytes of each lane, with no gaps between them.
template <int E>
INLINE void store_elements(Byte* into, Ints elements) {
    if constexpr (E == 4) {
        store(into, elements);
    } else {
        const __m256i halves = raw(shuffle_bytes(raw(elements), LOW_BYTES[E - 1]));
        const __m128i low = _mm256_castsi256_si128(halves), high = _mm256_extracti128_si256(halves, 1);
        if constexpr (E == 1) _mm_storeu_si64(into, _mm_unpacklo_epi32(low, high));
        if constexpr (E == 2) store(into, _mm_unpacklo_epi64(low, high));
        if constexpr (E == 3) {
            store(into, _mm_blend_epi32(low, _mm_shuffle_epi32(high, 0), 8));
            _mm_storeu_si64(into + 16, _mm_srli_si128(high, 4));
        }
    }
}

// Transposes a square of 8 x 8 floats. The pitches are in floats. The loads already pair the halves of the rows, so two
// rounds of shuffles are enough.
INLINE void transpose(const float* from, size_t from_pitch, float* into, size_t into_pitch) {
    UNROLL for (int half = 0; half < 2; ++half) {
        __m256 rows[4];
        UNROLL for (int r = 0; r < 4; ++r) {
            const float* low = from + r * from_pitch + 4 * half;
            rows[r] = _mm256_set_m128(_mm_loadu_ps(low + 4 * from_pitch), _mm_loadu_ps(low));
        }
        const __m256 a = _mm256_unpacklo_ps(rows[0], rows[1]), b = _mm256_unpacklo_ps(rows[2], rows[3]);
        const __m256 c = _mm256_unpackhi_ps(rows[0], rows[1]), d = _mm256_unpackhi_ps(rows[2], rows[3]);
        float* first = into + 4 * half * into_pitch;
        store(first, _mm256_shuffle_ps(a, b, 0x44));
        store(first + into_pitch, _mm256_shuffle_ps(a, b, 0xee));
        store(first + 2 * into_pitch, _mm256_shuffle_ps(c, d, 0x44));
        store(first + 3 * into_pitch, _mm256_shuffle_ps(c, d, 0xee));
    }
}

// Packs 32-bit integers into bytes, with saturation. Each half gets four bytes of a, then four of b, of c and of d.
INLINE __m256i pack_bytes(__m256i a, __m256i b, __m256i c, __m256i d) {
    return _mm256_packus_epi16(_mm256_packs_epi32(a, b), _mm256_packs_epi32(c, d));
}

// These byte indices sort the result of `pack_bytes` into pixels of four bytes: a, b, c, d.
constexpr Ints TO_PIXELS = (LANE_NUMBERS & 3) * 0x01010101 + 0x0c080400;
// These lane indices sort the result of `pack_bytes` into all of a, then all of b, of c and of d.
constexpr Ints TO_ROW = {0, 4, 1, 5, 2, 6, 3, 7};

}  // namespace
