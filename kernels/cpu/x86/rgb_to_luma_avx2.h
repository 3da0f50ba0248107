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

INLINE bool fits_luma(const Work& work) {
    const Structure& structure = work.structure;
    const Layout& result = structure.layouts[RESULT];
    Bundle bundle;
    return structure.step_count == 1 && structure.steps[0].kind == MATRIX && structure.steps[0].count == 1 &&
           result.type == UINT8 && result.count == 1 && work.pass.width >= LUMA_PIXELS && is_plain_read(work) &&
           is_packed_rgb(work, bundle);
}

void convert_luma(Strip& strip) {
    const Arguments& pass = strip.work.pass;
    Bundle bundle;
    is_packed_rgb(strip.work, bundle);
    const Grid& grid = pass.grids[bundle.grid];
    float matrix[STEP_NUMBERS];
    memcpy(matrix, strip.work.numbers, sizeof matrix);
    // The upper half is loaded so as to end with the eighth pixel's last sample.
    const long long period = bundle.period, upper = 7 * period + bundle.slots - 16;
    Ints picks[3];
    UNROLL for (int c = 0; c < 3; ++c) {
        picks[c] =
            (LANE_NUMBERS * int(period) + slot_of(bundle, c) - ((LANE_NUMBERS > 3) & int(upper))) | int(0x80808000);
    }
    const int width = pass.width;
    for (int y = strip.top; y < strip.bottom; ++y) {
        const Byte* row = sample_at(bundle.channel, strip.frame, grid.x.origin, grid.y.origin + y);
        Byte* into = strip.writer.row(0, y);
        if (strip.work.with_avx512) {
            avx512::luma_row(matrix, packed_of(bundle), row, width, into);
            continue;
        }
        for (int next = 0; next < width; next += LUMA_PIXELS) {
            const int x = smaller(next, width - LUMA_PIXELS);
            fetch_ahead(row + x * period, 4 * LUMA_PIXELS);
            __m256i rounded[4];
            UNROLL for (int n = 0; n < 4; ++n) {
                const Byte* from = row + (x + n * LANES) * period;
                const __m256i bytes = load_halves(from, from + upper);
                Reals pixel[MAX_COMPONENTS];
                UNROLL for (int c = 0; c < 3; ++c) pixel[c] = to_real(pick_bytes(bytes, picks[c]));
                apply_step<MATRIX, 1>(matrix, pixel, Operands<Reals>{});
                rounded[n] = _mm256_cvtps_epi32(pixel[0]);  // a colour matrix stays far inside 32 bits
            }
            store(into + x, permute(ints(pack_bytes(rounded[0], rounded[1], rounded[2], rounded[3])), TO_ROW));
        }
    }
}

}  // namespace
