// The NEON part of png/paeth.h.
#pragma once

#include <arm_neon.h>

#include "../generic/primitives.h"

namespace {

// Gives the bytes of `paeth_predictor`. The lower of `left` and `above` wins if the corner is at least twice as far
// above it as below the higher one, and the higher wins in the opposite case. A distance is zero if it is negative.
INLINE uint8x16_t paeth_predictors(uint8x16_t left, uint8x16_t above, uint8x16_t corner) {
    const uint8x16_t low = vminq_u8(left, above), high = vmaxq_u8(left, above);
    const uint8x16_t over_low = vqsubq_u8(corner, low), under_high = vqsubq_u8(high, corner);
    const uint8x16_t other = vbslq_u8(vcleq_u8(over_low, vshrq_n_u8(under_high, 1)), high, corner);
    return vbslq_u8(vcleq_u8(under_high, vshrq_n_u8(over_low, 1)), low, other);
}

// Filters a row from its second pixel, 64 bytes at a time. Returns the first byte that it has not filtered.
INLINE size_t paeth_blocks(const Byte* row, const Byte* above, size_t bytes, size_t pixel_bytes, Byte* filtered) {
    const size_t length = (bytes - pixel_bytes) / 64 * 64;
    for (size_t i = 0; i < length; i += 64) {
        const uint8x16x4_t lefts = vld1q_u8_x4(row + i), samples = vld1q_u8_x4(row + pixel_bytes + i);
        const uint8x16x4_t corners = vld1q_u8_x4(above + i), aboves = vld1q_u8_x4(above + pixel_bytes + i);
        UNROLL for (int v = 0; v < 4; ++v) {
            const uint8x16_t predicted = paeth_predictors(lefts.val[v], aboves.val[v], corners.val[v]);
            vst1q_u8(filtered + pixel_bytes + i + 16 * v, samples.val[v] - predicted);
        }
    }
    return pixel_bytes + length;
}

}  // namespace
