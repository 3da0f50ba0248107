// The NEON parts of generic/write.h and generic/orient.h.
#pragma once

#include <arm_neon.h>

#include "../generic/vector.h"
#include "structures_neon.h"

namespace {

// Converts a block of values to samples of type T, with the bytes that `quantise` gives.
template <int T>
INLINE uint8x16_t quantise_block(const Real* from, Real max_code, int shift) {
    const auto values = [&](int v) { return load(from + v * LANES); };
    const auto samples = [&](int v) { return quantise<T>(values(v), max_code, shift); };
    if constexpr (T == UINT8) {
        return saturated_bytes({values(0), values(1), values(2), values(3)});
    } else if constexpr (T == FLOAT16) {
        // The instruction rounds as `float16_bits` does, and the one NaN becomes 0x7e00.
        const auto singles = [&](int v) { return from_bits(float32_bits(values(v))); };
        return as<uint8x16_t>(vcvt_high_f16_f32(vcvt_f16_f32(singles(0)), singles(1)));
    } else if constexpr (SAMPLE_BYTES<T> == 1) {
        return vuzp1q_u8(as<uint8x16_t>(low_halves(samples(0), samples(1))),
                         as<uint8x16_t>(low_halves(samples(2), samples(3))));
    } else if constexpr (SAMPLE_BYTES<T> == 2) {
        return as<uint8x16_t>(low_halves(samples(0), samples(1)));
    } else {
        return as<uint8x16_t>(samples(0));
    }
}

// Writes pixels of Count channels of type T in whole blocks, and returns how many pixels it wrote.
template <int T, int Count>
INLINE size_t write_blocks(const Real* const (&rows)[MAX_COMPONENTS], size_t pixels, Real max_code, int shift,
                           Byte* into) {
    constexpr int SIZE = SAMPLE_BYTES<T>;
    const size_t end = pixels - pixels % BLOCK<SIZE>;
    for (size_t x = 0; x < end; x += BLOCK<SIZE>) {
        Channels<Count> channels;
        UNROLL for (int c = 0; c < Count; ++c) channels.vectors[c] = quantise_block<T>(rows[c] + x, max_code, shift);
        store_channels<SIZE>(into + x * Count * SIZE, channels);
    }
    return end;
}

// Copies bytes, 128 at a time, and returns how many it copied.
INLINE size_t copy_blocks(const Byte* from, size_t bytes, Byte* into) {
    const size_t length = bytes / 128 * 128;
    for (const Byte* end = from + length; from < end; from += 128, into += 128) {
        const uint8x16x4_t first = vld1q_u8_x4(from), second = vld1q_u8_x4(from + 64);
        vst1q_u8_x4(into, first), vst1q_u8_x4(into + 64, second);
    }
    return length;
}

// Copies elements of E bytes in whole blocks, from `into` backwards. Returns how many elements it copied.
template <int E>
INLINE int mirror_row(const Byte* from, int width, Byte* into) {
    constexpr int SIZE = E == 3 ? 1 : E, COUNT = E / SIZE;
    constexpr int WORD = SIZE == 1 ? 0x00010203 : SIZE == 2 ? 0x01000302 : 0x03020100;
    int x = 0;
    for (; x + BLOCK<SIZE> <= width; x += BLOCK<SIZE>) {
        Channels<COUNT> channels = load_channels<SIZE, COUNT>(from + x * E);
        UNROLL for (uint8x16_t& vector : channels.vectors) {
            vector = as<uint8x16_t>(shuffle_bytes(vector, (3 - LANE_NUMBERS) * 0x04040404 + WORD));
        }
        store_channels<SIZE>(into - (x + BLOCK<SIZE> - 1) * E, channels);
    }
    return x;
}

}  // namespace
