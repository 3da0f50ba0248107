// Converts packed 8-bit RGB to 8-bit luma.
#pragma once

#include <immintrin.h>

#include "../generic/direct.h"
#include "../generic/read.h"
#include "../generic/strip.h"
#include "../generic/vector.h"
#include "avx512.h"
#include "packed_rgb.h"

namespace {

constexpr int LUMA_PIXELS = 4 * LANES;

// Returns whether this loop can run the pass.
INLINE bool matches_rgb_to_luma(const Work& work) {
    const Structure& structure = work.structure;
    const Layout& result = structure.layouts[RESULT];
    ComponentGroup group;
    return structure.step_count == 1 && structure.steps[0].kind == MATRIX && structure.steps[0].count == 1 &&
           result.type == UINT8 && result.count == 1 && work.pass.width >= LUMA_PIXELS && reads_one_to_one(work) &&
           is_packed_rgb(work, group);
}

void convert_rgb_to_luma(Strip& strip) {
    const Arguments& pass = strip.work.pass;
    ComponentGroup group;
    is_packed_rgb(strip.work, group);
    const Grid& grid = pass.grids[group.grid];
    float matrix[STEP_NUMBERS];
    memcpy(matrix, strip.work.numbers, sizeof matrix);
    // The load of the high half ends with the last sample of the eighth pixel.
    const long long period = group.period, high_offset = 7 * period + group.slots - 16;
    Ints byte_indices[3];
    UNROLL for (int c = 0; c < 3; ++c) {
        byte_indices[c] = (LANE_NUMBERS * int(period) + slot_of(group, c) - ((LANE_NUMBERS > 3) & int(high_offset))) |
                          int(0x80808000);
    }
    const int width = pass.width;
    for (int y = strip.top; y < strip.bottom; ++y) {
        const Byte* row = sample_at(group.channel, strip.frame, grid.x.origin, grid.y.origin + y);
        Byte* into = strip.writer.row(0, y);
        if (strip.work.with_avx512) {
            avx512::rgb_to_luma_row(matrix, packed_rgb_of(group), row, width, into);
            continue;
        }
        for (int next = 0; next < width; next += LUMA_PIXELS) {
            const int x = smaller(next, width - LUMA_PIXELS);
            prefetch(row + x * period, 4 * LUMA_PIXELS);
            __m256i rounded[4];
            UNROLL for (int n = 0; n < 4; ++n) {
                const Byte* from = row + (x + n * LANES) * period;
                const __m256i bytes = load_halves(from, from + high_offset);
                Reals pixel[MAX_COMPONENTS];
                UNROLL for (int c = 0; c < 3; ++c) pixel[c] = to_real(shuffle_bytes(bytes, byte_indices[c]));
                apply_step<MATRIX, 1>(matrix, pixel, Operands<Reals>{});
                // The results of a colour matrix easily fit 32 bits.
                rounded[n] = _mm256_cvtps_epi32(pixel[0]);
            }
            store(into + x, permute(ints(pack_bytes(rounded[0], rounded[1], rounded[2], rounded[3])), TO_ROW));
        }
    }
}

}  // namespace
