// Blends two 8-bit pictures whose rows are contiguous.
//
// The `mix` loop uses the same two shares for every pixel, as `add_weighted` does. The `weighted_mix` loop reads two
// float weights for each pixel, as `blend_linear` does. The result may be either of the inputs, so neither loop
// computes a byte twice.
#pragma once

#include <immintrin.h>

#include "../generic/direct.h"
#include "../generic/read.h"
#include "../generic/strip.h"
#include "../generic/vector.h"

namespace {

constexpr int MIX_BYTES = 4 * LANES;

INLINE bool fits_mix(const Work& work) {
    const Structure& structure = work.structure;
    const auto is_bytes = [&](int role) {
        const Layout& layout = structure.layouts[role];
        return layout.count == 1 && layout.type == UINT8 && work.pass.channels[role][0].column_stride == 1;
    };
    return structure.step_count == 1 && structure.steps[0].kind == MIX && is_plain_read(work) && is_bytes(SOURCE) &&
           is_bytes(SECOND) && is_bytes(RESULT);
}

INLINE __m256i mix_bytes(const float* numbers, const Byte* first, const Byte* second) {
    __m256i rounded[4];
    UNROLL for (int n = 0; n < 4; ++n) {
        Reals pixel[MAX_COMPONENTS] = {bytes_as_reals(first + n * LANES)};
        Operands<Reals> with = {};
        with.second[0] = bytes_as_reals(second + n * LANES);
        apply_step<MIX, 1>(numbers, pixel, with);
        rounded[n] = _mm256_cvtps_epi32(pixel[0]);  // the shares are from 0 to 1
    }
    return raw(permute(ints(pack_bytes(rounded[0], rounded[1], rounded[2], rounded[3])), TO_ROW));
}

// The result may be either input, so no byte is made twice.
void convert_mix(Strip& strip) {
    const Arguments& pass = strip.work.pass;
    const Grid& grid = pass.grids[strip.work.structure.layouts[SOURCE].components[0].grid];
    float numbers[STEP_NUMBERS];
    memcpy(numbers, strip.work.numbers, sizeof numbers);
    const size_t rest = pass.width % MIX_BYTES, whole = pass.width - rest;
    for (int y = strip.top; y < strip.bottom; ++y) {
        const Byte* first = sample_at(pass.channels[SOURCE][0], strip.frame, grid.x.origin, grid.y.origin + y);
        const Byte* second = sample_at(pass.channels[SECOND][0], strip.frame, 0, y);
        Byte* into = strip.writer.row(0, y);
        for (size_t x = 0; x < whole; x += MIX_BYTES) {
            fetch_ahead(first + x), fetch_ahead(second + x), fetch_ahead(into + x);
            store(into + x, mix_bytes(numbers, first + x, second + x));
        }
        Byte ends[2][MIX_BYTES] = {};
        memcpy(ends[0], first + whole, rest);
        memcpy(ends[1], second + whole, rest);
        const __m256i end = mix_bytes(numbers, ends[0], ends[1]);
        memcpy(into + whole, &end, rest);
    }
}

INLINE bool fits_weigh(const Work& work) {
    const Structure& structure = work.structure;
    const int count = structure.layouts[SOURCE].count;
    const auto is_pixels = [&](int role) {
        const Channel* channels = work.pass.channels[role];
        bool dense = structure.layouts[role].count == count && structure.layouts[role].type == UINT8;
        for (int c = 0; dense && c < count; ++c) {
            dense = bytes_after(channels[c], channels[0]) == c && same_strides(channels[c], channels[0]);
        }
        return dense && channels[0].column_stride == count;
    };
    const Layout& shares = structure.layouts[SHARES];
    return structure.step_count == 1 && structure.steps[0].kind == WEIGH && structure.steps[0].count == count &&
           is_plain_read(work) && is_pixels(SOURCE) && is_pixels(SECOND) && is_pixels(RESULT) && shares.count == 2 &&
           shares.type == FLOAT32 && work.pass.channels[SHARES][0].column_stride == 4 &&
           work.pass.channels[SHARES][1].column_stride == 4;
}

struct Weighed {
    const Byte *first, *second, *weights[2];
    Byte* into;
};

// LANES pixels from x on. Their shares are spread over the samples, which then need no sorting into channels.
template <int Count>
INLINE void weigh_pixels(const float* numbers, const Weighed& rows, size_t x) {
    const Shares<Reals> shares = weighed(numbers, load(rows.weights[0] + 4 * x), load(rows.weights[1] + 4 * x));
    __m256i rounded[4] = {};
    UNROLL for (int n = 0; n < Count; ++n) {
        const auto spread = [&](Reals share) {
            return Count == 1 ? share : from_bits(permute(bits_of(share), (LANE_NUMBERS + n * LANES) / Count));
        };
        const auto samples = [&](const Byte* row) { return bytes_as_reals(row + x * Count + n * LANES); };
        const Reals mixed = mix(samples(rows.first), spread(shares.keep), samples(rows.second), spread(shares.take));
        rounded[n] = _mm256_cvtps_epi32(_mm256_min_ps(_mm256_set1_ps(255), mixed));  // NaN gives the lowest integer
    }
    const Ints bytes = permute(ints(pack_bytes(rounded[0], rounded[1], rounded[2], rounded[3])), TO_ROW);
    Byte* into = rows.into + x * Count;
    if constexpr (Count == 4) store(into, bytes);
    if constexpr (Count == 2 || Count == 3) store(into, _mm256_castsi256_si128(raw(bytes)));
    if constexpr (Count % 2) _mm_storeu_si64(into + 8 * (Count - 1), _mm256_extracti128_si256(raw(bytes), Count / 2));
}

// The result may be either input, so no byte is made twice.
template <int Count>
void weigh_row(const float* given, const Weighed rows, size_t width) {
    const float numbers[] = {given[0], given[1]};
    size_t x = 0;
    for (; x + LANES <= width; x += LANES) {
        if (x % (2 * LANES) == 0) {
            fetch_ahead(rows.first + x * Count), fetch_ahead(rows.second + x * Count),
                fetch_ahead(rows.into + x * Count);
            fetch_ahead(rows.weights[0] + 4 * x), fetch_ahead(rows.weights[1] + 4 * x);
        }
        weigh_pixels<Count>(numbers, rows, x);
    }
    if (x == width) return;
    Byte ends[4][4 * LANES] = {};
    memcpy(ends[0], rows.first + x * Count, (width - x) * Count);
    memcpy(ends[1], rows.second + x * Count, (width - x) * Count);
    for (int i = 0; i < 2; ++i) memcpy(ends[2 + i], rows.weights[i] + 4 * x, (width - x) * 4);
    weigh_pixels<Count>(numbers, {ends[0], ends[1], {ends[2], ends[3]}, ends[0]}, 0);
    memcpy(rows.into + x * Count, ends[0], (width - x) * Count);
}

void convert_weigh(Strip& strip) {
    const Arguments& pass = strip.work.pass;
    const Layout& source = strip.work.structure.layouts[SOURCE];
    const Grid& grid = pass.grids[source.components[0].grid];
    for (int y = strip.top; y < strip.bottom; ++y) {
        const auto row = [&](int role, int c) { return sample_at(pass.channels[role][c], strip.frame, 0, y); };
        const Byte* first = sample_at(pass.channels[SOURCE][0], strip.frame, grid.x.origin, grid.y.origin + y);
        const Weighed rows = {first, row(SECOND, 0), {row(SHARES, 0), row(SHARES, 1)}, row(RESULT, 0)};
        with_constant<1, 2, 3, 4>(source.count, [&](auto Count) {
            weigh_row<Count.value>(static_cast<const float*>(strip.work.numbers), rows, pass.width);
        });
    }
}

}  // namespace
