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

// Returns whether the pass is a single MIX step on contiguous bytes.
INLINE bool matches_mix(const Work& work) {
    const Structure& structure = work.structure;
    const auto is_bytes = [&](int role) {
        const Layout& layout = structure.layouts[role];
        return layout.count == 1 && layout.type == UINT8 && work.pass.channels[role][0].column_stride == 1;
    };
    return structure.step_count == 1 && structure.steps[0].kind == MIX && reads_one_to_one(work) && is_bytes(SOURCE) &&
           is_bytes(SECOND) && is_bytes(RESULT);
}

// Mixes MIX_BYTES bytes of each input.
INLINE __m256i mix_bytes(const float* numbers, const Byte* first, const Byte* second) {
    __m256i rounded[4];
    UNROLL for (int n = 0; n < 4; ++n) {
        Reals pixel[MAX_COMPONENTS] = {bytes_as_reals(first + n * LANES)};
        Operands<Reals> operands = {};
        operands.second[0] = bytes_as_reals(second + n * LANES);
        apply_step<MIX, 1>(numbers, pixel, operands);
        rounded[n] = _mm256_cvtps_epi32(pixel[0]);  // The shares are from 0 to 1, so this cannot overflow.
    }
    return raw(permute(ints(pack_bytes(rounded[0], rounded[1], rounded[2], rounded[3])), TO_ROW));
}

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
            prefetch(first + x), prefetch(second + x), prefetch(into + x);
            store(into + x, mix_bytes(numbers, first + x, second + x));
        }
        Byte tails[2][MIX_BYTES] = {};
        memcpy(tails[0], first + whole, rest);
        memcpy(tails[1], second + whole, rest);
        const __m256i tail = mix_bytes(numbers, tails[0], tails[1]);
        memcpy(into + whole, &tail, rest);
    }
}

// Returns whether the pass is a single WEIGH step on packed 8-bit pixels, with contiguous float32 weights.
INLINE bool matches_weighted_mix(const Work& work) {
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
           reads_one_to_one(work) && is_pixels(SOURCE) && is_pixels(SECOND) && is_pixels(RESULT) && shares.count == 2 &&
           shares.type == FLOAT32 && work.pass.channels[SHARES][0].column_stride == 4 &&
           work.pass.channels[SHARES][1].column_stride == 4;
}

// One row of each input, of each weight map, and of the result.
struct WeightedRows {
    const Byte *first, *second, *weights[2];
    Byte* into;
};

// Blends LANES pixels of Count channels, starting at x. Each pixel's shares are repeated for its samples, so the
// samples need not be sorted into channels.
template <int Count>
INLINE void weighted_mix_pixels(const float* numbers, const WeightedRows& rows, size_t x) {
    const Shares<Reals> shares =
        shares_from_weights(numbers, load(rows.weights[0] + 4 * x), load(rows.weights[1] + 4 * x));
    __m256i rounded[4] = {};
    UNROLL for (int n = 0; n < Count; ++n) {
        const auto spread = [&](Reals share) {
            return Count == 1 ? share : from_bits(permute(bits_of(share), (LANE_NUMBERS + n * LANES) / Count));
        };
        const auto samples = [&](const Byte* row) { return bytes_as_reals(row + x * Count + n * LANES); };
        const Reals mixed =
            mix(samples(rows.first), spread(shares.first_share), samples(rows.second), spread(shares.second_share));
        // NaN converts to the lowest integer, which the saturating packs then make zero.
        rounded[n] = _mm256_cvtps_epi32(_mm256_min_ps(_mm256_set1_ps(255), mixed));
    }
    const Ints bytes = permute(ints(pack_bytes(rounded[0], rounded[1], rounded[2], rounded[3])), TO_ROW);
    Byte* into = rows.into + x * Count;
    if constexpr (Count == 4) store(into, bytes);
    if constexpr (Count == 2 || Count == 3) store(into, _mm256_castsi256_si128(raw(bytes)));
    if constexpr (Count % 2) _mm_storeu_si64(into + 8 * (Count - 1), _mm256_extracti128_si256(raw(bytes), Count / 2));
}

// Blends one row. The last pixels go through copies, so that no byte outside the row is read or written.
template <int Count>
void weighted_mix_row(const float* step_numbers, const WeightedRows rows, size_t width) {
    const float numbers[] = {step_numbers[0], step_numbers[1]};
    size_t x = 0;
    for (; x + LANES <= width; x += LANES) {
        if (x % (2 * LANES) == 0) {
            prefetch(rows.first + x * Count), prefetch(rows.second + x * Count), prefetch(rows.into + x * Count);
            prefetch(rows.weights[0] + 4 * x), prefetch(rows.weights[1] + 4 * x);
        }
        weighted_mix_pixels<Count>(numbers, rows, x);
    }
    if (x == width) return;
    Byte tails[4][4 * LANES] = {};
    memcpy(tails[0], rows.first + x * Count, (width - x) * Count);
    memcpy(tails[1], rows.second + x * Count, (width - x) * Count);
    for (int i = 0; i < 2; ++i) memcpy(tails[2 + i], rows.weights[i] + 4 * x, (width - x) * 4);
    weighted_mix_pixels<Count>(numbers, {tails[0], tails[1], {tails[2], tails[3]}, tails[0]}, 0);
    memcpy(rows.into + x * Count, tails[0], (width - x) * Count);
}

void convert_weighted_mix(Strip& strip) {
    const Arguments& pass = strip.work.pass;
    const Layout& source = strip.work.structure.layouts[SOURCE];
    const Grid& grid = pass.grids[source.components[0].grid];
    for (int y = strip.top; y < strip.bottom; ++y) {
        const auto row = [&](int role, int c) { return sample_at(pass.channels[role][c], strip.frame, 0, y); };
        const Byte* first = sample_at(pass.channels[SOURCE][0], strip.frame, grid.x.origin, grid.y.origin + y);
        const WeightedRows rows = {first, row(SECOND, 0), {row(SHARES, 0), row(SHARES, 1)}, row(RESULT, 0)};
        with_constant<1, 2, 3, 4>(source.count, [&](auto Count) {
            weighted_mix_row<Count.value>(static_cast<const float*>(strip.work.numbers), rows, pass.width);
        });
    }
}

}  // namespace
