// The AVX2 parts of generic/write.h and generic/orient.h.
#pragma once

#include <immintrin.h>

#include "../generic/vector.h"

namespace {

// Gives the same bits as `float16_bits`. The instruction rounds in the same way, and the one NaN becomes 0x7e00.
INLINE Ints float16_bits_f16c(Reals value) {
    return ints(_mm256_cvtepu16_epi32(_mm256_cvtps_ph(from_bits(float32_bits(value)), 0)));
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

// Copies elements of E bytes in whole vectors, from `into` backwards. Returns how many elements it copied.
template <int E>
INLINE int mirror_row(const Byte* from, int width, Byte* into) {
    int x = 0;
    if constexpr (E == 3) {
        for (; x + LANES <= width; x += LANES) {
            store_elements<E>(into - (x + LANES - 1) * E, permute(load_elements<E>(from + x * E), 7 - LANE_NUMBERS));
        }
    } else {
        constexpr int COUNT = 32 / E, WORD = E == 1 ? 0x00010203 : E == 2 ? 0x01000302 : 0x03020100;
        for (; x + COUNT <= width; x += COUNT) {
            const Ints halves =
                shuffle_bytes(load<__m256i>(from + x * E), (3 - (LANE_NUMBERS & 3)) * 0x04040404 + WORD);
            store(into - (x + COUNT - 1) * E, _mm256_permute4x64_epi64(raw(halves), 0x4e));
        }
    }
    return x;
}

}  // namespace
