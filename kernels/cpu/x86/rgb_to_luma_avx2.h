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

// Converts LUMA_PIXELS pixels. `load_vector` gives the bytes of eight pixels, which `byte_indices` sort by component.
template <class Load>
INLINE void rgb_to_luma_pixels(const float* matrix, const Ints (&byte_indices)[3], Load load_vector, Byte* into) {
    __m256i rounded[4];
    UNROLL for (int n = 0; n < 4; ++n) {
        const __m256i bytes = load_vector(n * LANES);
        Reals pixel[MAX_COMPONENTS];
        UNROLL for (int c = 0; c < 3; ++c) pixel[c] = to_real(shuffle_bytes(bytes, byte_indices[c]));
        apply_step<MATRIX, 1>(matrix, pixel, Operands<Reals>{});
        rounded[n] = _mm256_cvtps_epi32(pixel[0]);  // The results of a colour matrix easily fit 32 bits.
    }
    store(into, permute(ints(pack_bytes(rounded[0], rounded[1], rounded[2], rounded[3])), TO_ROW));
}

template <int Period>
void rgb_to_luma_rows(const Strip& strip, const ComponentGroup group) {
    const Grid& grid = strip.work.pass.grids[group.grid];
    const int width = strip.work.pass.width;
    float matrix[STEP_NUMBERS];
    memcpy(matrix, strip.work.numbers, sizeof matrix);
    // One load is enough for eight pixels if it starts `lead` bytes early, so that each half holds four of them. At the
    // ends of a row, that would read outside it. There the load of the high half ends with the eighth pixel.
    constexpr int lead = 16 - 4 * Period;
    const int high_offset = 7 * Period + group.slots - 16;
    Ints inner_indices[3], end_indices[3];
    UNROLL for (int c = 0; c < 3; ++c) {
        const Ints bytes = LANE_NUMBERS * Period + slot_of(group, c);
        inner_indices[c] = ((bytes + lead) & 15) | int(0x80808000);
        end_indices[c] = (bytes - ((LANE_NUMBERS > 3) & high_offset)) | int(0x80808000);
    }
    for (int y = strip.top; y < strip.bottom; ++y) {
        const Byte* row = sample_at(group.channel, strip.frame, grid.x.origin, grid.y.origin + y);
        Byte* into = strip.writer.row(0, y);
        if (strip.work.with_avx512) {
            avx512::rgb_to_luma_row(matrix, packed_rgb_of(group), row, width, into);
            continue;
        }
        const auto convert_end = [&](size_t x) {
            const Byte* from = row + x * Period;
            const auto halves = [&](int i) { return load_halves(from + i * Period, from + i * Period + high_offset); };
            rgb_to_luma_pixels(matrix, end_indices, halves, into + x);
        };
        convert_end(0);
        size_t x = LUMA_PIXELS;
        for (; x + LUMA_PIXELS + 2 <= size_t(width); x += LUMA_PIXELS) {
            const Byte* from = row + x * Period - lead;
            prefetch(from, 4 * LUMA_PIXELS), prefetch(into + x);
            rgb_to_luma_pixels(
                matrix, inner_indices, [&](int i) { return load<__m256i>(from + i * Period); }, into + x);
        }
        for (; x < size_t(width); x += LUMA_PIXELS) convert_end(smaller(int(x), width - LUMA_PIXELS));
    }
}

void convert_rgb_to_luma(Strip& strip) {
    ComponentGroup group = {};
    is_packed_rgb(strip.work, group);
    (group.period == 3 ? rgb_to_luma_rows<3> : rgb_to_luma_rows<4>)(strip, group);
}

}  // namespace
