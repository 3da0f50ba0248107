// The AVX2 parts of generic/write.h and generic/orient.h.
#pragma once

#include <immintrin.h>

#include "../generic/vector.h"

namespace {

// Gives the same bits as `float16_bits`. The instruction rounds in the same way, and the one NaN becomes 0x7e00.
INLINE Ints float16_bits_f16c(Reals value) {
    return ints(_mm256_cvtepu16_epi32(_mm256_cvtps_ph(from_bits(float32_bits(value)), 0)));
}

// Does what `interleave` does for four channels. Only its last round of shuffles crosses between the halves.
INLINE void interleave_four(Ints (&vectors)[4]) {
    __m256i pairs[4];
    UNROLL for (int i = 0; i < 4; i += 2) {
        pairs[i] = _mm256_unpacklo_epi32(raw(vectors[i]), raw(vectors[i + 1]));
        pairs[i + 1] = _mm256_unpackhi_epi32(raw(vectors[i]), raw(vectors[i + 1]));
    }
    UNROLL for (int i = 0; i < 2; ++i) {
        const __m256i even = _mm256_unpacklo_epi64(pairs[i], pairs[i + 2]);
        const __m256i odd = _mm256_unpackhi_epi64(pairs[i], pairs[i + 2]);
        vectors[i] = ints(_mm256_permute2x128_si256(even, odd, 0x20));
        vectors[i + 2] = ints(_mm256_permute2x128_si256(even, odd, 0x31));
    }
}

// Writes 8-bit pixels of Count channels in whole vectors, and returns how many pixels it wrote. NaN converts to the
// lowest integer, which the saturating packs then make zero.
template <int Count>
INLINE int write_bytes(const Real* const (&channels)[MAX_COMPONENTS], int pixels, Byte* into) {
    constexpr int VECTORS = Count == 1 ? 4 : Count == 2 ? 2 : 1;
    int x = 0;
    for (; x + VECTORS * LANES <= pixels; x += VECTORS * LANES) {
        prefetch(into + Count * x);
        const auto rounded = [&](int c, int v) {
            return _mm256_cvtps_epi32(_mm256_min_ps(_mm256_set1_ps(255), load(channels[c] + x + v * LANES)));
        };
        if constexpr (Count == 1) {
            const __m256i bytes = pack_bytes(rounded(0, 0), rounded(0, 1), rounded(0, 2), rounded(0, 3));
            store(into + x, permute(ints(bytes), TO_ROW));
        } else if constexpr (Count == 2) {
            const __m256i bytes = pack_bytes(rounded(0, 0), rounded(1, 0), rounded(0, 1), rounded(1, 1));
            const Ints pairs = shuffle_bytes(bytes, Ints{0, 2, 8, 10, 0, 2, 8, 10} * 0x01010101 + 0x05010400);
            store(into + 2 * x, _mm256_permute4x64_epi64(raw(pairs), 0xd8));
        } else {
            const __m256i bytes = pack_bytes(rounded(0, 0), rounded(1, 0), rounded(2, 0), rounded(Count - 1, 0));
            store_elements<Count>(into + Count * x, shuffle_bytes(bytes, TO_PIXELS));
        }
    }
    return x;
}

// Transposes 32 rows of 16 bytes into 16 rows of 32 bytes.
INLINE void transpose_bytes(const Byte* from, long long from_pitch, Byte* into, long long into_pitch) {
    __m256i rows[16], zipped[16];
    UNROLL for (int r = 0; r < 16; ++r) rows[r] = load_halves(from + r * from_pitch, from + (r + 16) * from_pitch);
    // Each round rotates the bits of a byte's row and column numbers by one place.
    UNROLL for (int round = 0; round < 4; ++round) {
        UNROLL for (int r = 0; r < 8; ++r) {
            zipped[2 * r] = _mm256_unpacklo_epi8(rows[r], rows[r + 8]);
            zipped[2 * r + 1] = _mm256_unpackhi_epi8(rows[r], rows[r + 8]);
        }
        UNROLL for (int r = 0; r < 16; ++r) rows[r] = zipped[r];
    }
    UNROLL for (int r = 0; r < 16; ++r) store(into + r * into_pitch, rows[r]);
}

// Copies elements of E bytes in whole vectors, from `into` backwards. Returns how many elements it copied. It also
// prefetches the memory from `next_row` onwards.
template <int E>
INLINE int mirror_row(const Byte* from, int width, Byte* into, const Byte* next_row) {
    int x = 0;
    if constexpr (E == 3) {
        // Five pixels fill 15 bytes. The first byte of each store belongs to the next pixel, which is written later.
        const __m128i reversal = _mm_setr_epi8(0, 12, 13, 14, 9, 10, 11, 6, 7, 8, 3, 4, 5, 0, 1, 2);
        for (; x + 20 < width; x += 20) {
            prefetch(from + x * E), prefetch(next_row, 1, x * E);
            UNROLL for (int at = x; at < x + 20; at += 5) {
                store(into - (at + 4) * E - 1, _mm_shuffle_epi8(load<__m128i>(from + at * E), reversal));
            }
        }
    } else {
        constexpr int COUNT = 32 / E, WORD = E == 1 ? 0x00010203 : E == 2 ? 0x01000302 : 0x03020100;
        for (; x + COUNT <= width; x += COUNT) {
            prefetch(from + x * E), prefetch(next_row, 1, x * E);
            const Ints halves =
                shuffle_bytes(load<__m256i>(from + x * E), (3 - (LANE_NUMBERS & 3)) * 0x04040404 + WORD);
            store(into - (x + COUNT - 1) * E, _mm256_permute4x64_epi64(raw(halves), 0x4e));
        }
    }
    return x;
}

}  // namespace
