// The vertical sums of a downscale, for contiguous 8-bit samples. This is compiled for both AVX2 and AVX-512.
//
// Converting a byte to a float costs more than multiplying it, and the taps of adjacent outputs overlap. So four output
// rows are made together, in one walk down the source rows. Each output row joins the walk at its first tap, and leaves
// it after its last.
#pragma once

#include "../generic/vector.h"
#include "avx512.h"

namespace {

// One walk sums JOINT_ROWS output rows, and is JOINT_VECTORS vectors wide.
constexpr int JOINT_ROWS = 4;
#ifdef GPUCONV_AVX512
constexpr int JOINT_VECTORS = avx512::JOINT_WIDTH / LANES;
#else
constexpr int JOINT_VECTORS = 3;
#endif

// Returns whether `sum_four_rows` can make output rows y .. y + 3. The taps of the last row must start no later than
// those of the first row end, and they must fit in one block.
INLINE bool overlap_enough(const Axis& axis, int y) {
    return axis.taps <= TAP_BLOCK && axis.start[y + JOINT_ROWS - 1] - axis.start[y] <= axis.taps;
}

// Writes the sums of output rows y .. y + 3 to `into`, `pitch` Reals apart. `top` is the first source row that output y
// reads. `samples` must be at least JOINT_VECTORS * LANES.
//
// These sums start from zero, and not from the first product. That can only change the sign of a zero, which
// no writer keeps.
void sum_four_rows(const Axis& axis, int y, const Byte* top, long long row_stride, int samples, Real* into,
                   size_t pitch) {
    constexpr int WIDTH = JOINT_VECTORS * LANES;
    const int* start = axis.start + y;
    const int taps = axis.taps, span = start[JOINT_ROWS - 1] - start[0] + taps;
    int ends[2 * JOINT_ROWS - 1];  // Each stage of the walk ends at this source row.
    for (int r = 1; r < JOINT_ROWS; ++r) ends[r - 1] = start[r] - start[0];
    for (int r = 0; r < JOINT_ROWS; ++r) ends[JOINT_ROWS - 1 + r] = start[r] - start[0] + taps;
    Real weights[2 * TAP_BLOCK][JOINT_ROWS];
    for (int r = 0; r < JOINT_ROWS; ++r) {
        const Real* row_weights = static_cast<const Real*>(axis.weights) + size_t(y + r) * taps;
        for (int tap = 0; tap < taps; ++tap) weights[start[r] - start[0] + tap][r] = row_weights[tap];
    }
    // The source rows that the next four outputs will add are prefetched in memory order. About one cache line is
    // prefetched for each row that is read.
    const int new_rows = (start[JOINT_ROWS - 1] - start[0] + 1) * JOINT_ROWS / (JOINT_ROWS - 1);
    const long long advance = smaller(int(CACHE_LINE), new_rows * WIDTH / span + 1);
    long long fetched_row = span * row_stride, fetched = 0;

    for (int next = 0; next < samples; next += WIDTH) {
        if (fetched >= samples) {
            const bool dense = row_stride > 0 && row_stride < 2 * samples;
            fetched = dense ? fetched - row_stride : 0, fetched_row += row_stride;
        }
        const int x = smaller(next, samples - WIDTH);
        Reals sums[JOINT_ROWS][JOINT_VECTORS] = {};
        const Byte* from = top + x;
        long long row = 0;
        UNROLL for (int stage = 0; stage < 2 * JOINT_ROWS - 1; ++stage) {
            for (; row < ends[stage]; ++row) {
                prefetch(top + fetched_row, 1, fetched += advance);
                Reals values[JOINT_VECTORS];
                UNROLL for (int v = 0; v < JOINT_VECTORS; ++v) {
                    values[v] = bytes_as_reals(from + row * row_stride + v * LANES);
                }
                UNROLL for (int r = 0; r < JOINT_ROWS; ++r) {
                    if (r > stage || r <= stage - JOINT_ROWS) continue;
                    const Reals weight = splat<Reals>(weights[row][r]);
                    UNROLL for (int v = 0; v < JOINT_VECTORS; ++v) {
                        sums[r][v] = multiply_add(weight, values[v], sums[r][v]);
                    }
                }
            }
        }
        UNROLL for (int n = 0; n < JOINT_ROWS * JOINT_VECTORS; ++n) {
            const int r = n / JOINT_VECTORS, v = n % JOINT_VECTORS;
            store(into + r * pitch + x + v * LANES, sums[r][v]);
        }
    }
}

}  // namespace
