// The NEON part of generic/read.h. It loads 16 bytes of samples at a time, where the general loop loads four samples.
#pragma once

#include "../generic/vector.h"
#include "structures_neon.h"

namespace {

// Sums Blocks adjacent blocks of columns, starting at `top`. A sample is channel Slot of a pixel of Count samples.
template <int Size, int Count, int Slot, int Blocks, class Source, class Value>
INLINE void sum_blocks(const Source& source, const Byte* top, Value value, Real* into) {
    constexpr int VECTORS = BLOCK<Size> / LANES, N = Blocks * VECTORS;
    // The sums ask for the vectors of a row in order, so a block is loaded for the first of its vectors.
    uint8x16_t block = {};
    const auto sample = [&](int n, int tap) {
        const Byte* from = top + tap * source.row_stride + n / VECTORS * 16 * Count - Slot * Size;
        if (n % VECTORS == 0) block = load_channels<Size, Count>(from).vectors[Slot];
        return value(widen<Size>(block, n % VECTORS * LANES));
    };
    Reals sums[N];
    if (source.weights) {
        weighted_sums(source.taps, [&](int, int tap) { return splat<Reals>(source.weights[tap]); }, sample, sums);
    } else {
        UNROLL for (int n = 0; n < N; ++n) sums[n] = sample(n, 0);
    }
    UNROLL for (int n = 0; n < N; ++n) store(into + n * LANES, sums[n]);
}

// Sums a row of samples that lie Count samples apart. It reads no byte before the first sample or after the last.
template <int Size, int Count, class Source, class Value>
INLINE void sum_whole_blocks(const Source& source, Value value, int samples, Real* into) {
    constexpr int STRIDE = Size * Count, WIDTH = 8 * LANES;
    int x = 0;
    for (; x + WIDTH + (Count > 1) <= samples; x += WIDTH) {
        sum_blocks<Size, Count, 0, WIDTH / BLOCK<Size>>(source, source.top + x * STRIDE, value, into + x);
    }
    // These loads end with a sample, and so start in the gap before one. The last may overlap the one before it.
    for (; x < samples; x += BLOCK<Size>) {
        const int left = smaller(x, samples - BLOCK<Size>);
        sum_blocks<Size, Count, Count - 1, 1>(source, source.top + left * STRIDE, value, into + left);
    }
}

// Does what `sum_rows_of` does, and returns true, if the row is long enough and a structure load suits its stride.
// `source` is a SourceRows, and `value` converts a vector of zero-extended samples.
template <int T, class Source, class Value>
INLINE bool sum_rows_in_blocks(const Source source, Value value, int samples, Real* into) {
    constexpr int SIZE = SAMPLE_BYTES<T>;
    const long long stride = source.column_stride;
    if (samples <= 8 * LANES || stride < SIZE || stride > MAX_COMPONENTS * SIZE || stride % SIZE != 0) return false;
    with_constant<1, 2, 3, 4>(int(stride / SIZE),
                              [&](auto Count) { sum_whole_blocks<SIZE, Count.value>(source, value, samples, into); });
    return true;
}

}  // namespace
