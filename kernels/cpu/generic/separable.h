// The separable sampler, which resizes with tap tables. It makes LANES output rows at a time.
//
// The vertical sums come first, with vectors that lie along the rows. The sums are then transposed, so that a vector
// holds one column. The horizontal sums can then also multiply a vector by one weight, and add their taps in the same
// order as the GPU does.
#pragma once

#include "read.h"
#include "scratch.h"
#include "strip.h"
#include "vector.h"
#ifdef WITH_AVX2
#include "../x86/avx512.h"
#include "../x86/vertical_sums.h"
#endif

namespace {

// A tile holds the horizontal sums of one component, for LANES rows of this many outputs.
constexpr int TILE_WIDTH = CHUNK / 2;
constexpr size_t TILE_PITCH = row_pitch(TILE_WIDTH);

// The part of a group's rows that the outputs read. It is treated as one row of `samples` samples,
// `stride` bytes apart.
struct Window {
    int left;    // This is its first pixel.
    int period;  // A pixel has this many samples.
    int samples;
    long long stride;
};

INLINE Window window_of(const Arguments& pass, const ComponentGroup& group, int sample_bytes) {
    const Axis& axis = pass.grids[group.grid].x;
    const int left = axis.start[0], pixels = axis.start[pass.width / pass.interleave - 1] + axis.taps - left;
    if (group.slots == 1) return {left, pass.interleave, pixels * pass.interleave, group.channel.column_stride};
    return {left, group.period, (pixels - 1) * group.period + group.slots, sample_bytes};
}

// Returns the scratch memory that this sampler needs in addition to that of the others.
INLINE size_t separable_scratch_bytes(const Work& work) {
    ComponentGroup groups[MAX_COMPONENTS];
    size_t reals = MAX_COMPONENTS * LANES * TILE_PITCH;
    for (int b = 0, count = find_groups(work, groups); b < count; ++b) {
        reals += 2 * LANES * row_pitch(window_of(work.pass, groups[b], 1).samples);
    }
    return reals * sizeof(Real);
}

// Writes LANES rows of outputs x .. x + count - 1 to `tile`. `columns` holds a vector for each sample of the window.
template <bool Interleaved>
void sum_horizontally(const Axis axis, const Window window, const Real* columns, int x, int count, Real* tile) {
    const size_t tap_pitch = size_t(window.period) * LANES;
    int output = Interleaved ? x / window.period : x, channel = Interleaved ? x % window.period : 0;
    for (int done = 0; done < count; done += LANES) {
        alignas(64) Real square[LANES * LANES];
        // It makes four sums at a time, so that their eight pointers stay in registers.
        UNROLL for (int first = 0; first < LANES; first += 4) {
            const Real *firsts[4], *weights[4];
            UNROLL for (int n = 0; n < 4; ++n) {
                firsts[n] = columns + size_t(axis.start[output] - window.left) * tap_pitch + channel * LANES;
                weights[n] = static_cast<const Real*>(axis.weights) + size_t(output) * axis.taps;
                // Past the end of the row, the last output is repeated.
                const int more = done + first + n + 1 < count;
                if constexpr (Interleaved) {
                    channel += more;
                    output += channel == window.period;
                    channel = channel == window.period ? 0 : channel;
                } else {
                    output += more;
                }
            }
            Reals sums[4];
            weighted_sums(
                axis.taps, [&](int n, int tap) { return splat<Reals>(weights[n][tap]); },
                [&](int n, int tap) { return load(firsts[n] + tap * tap_pitch); }, sums);
            UNROLL for (int n = 0; n < 4; ++n) store(square + (first + n) * LANES, sums[n]);
        }
        transpose(square, LANES, tile + done, TILE_PITCH);
    }
}

// Makes the vertical sums of output rows y .. y + rows - 1 in `summed`, and transposes them into `columns`.
INLINE void sum_vertically(const Strip& strip, const ComponentGroup& group, const Window& window, int y, int rows,
                           Real* summed, Real* columns) {
    const Layout& layout = strip.work.structure.layouts[SOURCE];
    const Axis& axis = strip.work.pass.grids[group.grid].y;
    const size_t pitch = row_pitch(window.samples);
    for (int r = 0; r < rows; ++r) {
        const Byte* top =
            sample_at(group.channel, strip.frame, window.left * strip.work.pass.interleave, axis.start[y + r]);
#ifdef WITH_AVX2
        const bool bytes = layout.type == UINT8 && window.stride == 1 && window.samples >= JOINT_VECTORS * LANES;
        if (bytes && r + JOINT_ROWS <= rows && overlap_enough(axis, y + r)) {
            const bool use_avx512 = strip.work.with_avx512 && window.samples >= avx512::JOINT_WIDTH;
            (use_avx512 ? avx512::sum_four_rows : sum_four_rows)(axis, y + r, top, group.channel.row_stride,
                                                                 window.samples, summed + r * pitch, pitch);
            r += JOINT_ROWS - 1;
            continue;
        }
#endif
        const Real* weights = static_cast<const Real*>(axis.weights) + size_t(y + r) * axis.taps;
        sum_rows(layout.type, {top, window.stride, group.channel.row_stride, layout.shift, weights, axis.taps},
                 window.samples, summed + r * pitch);
    }
    for (int x = 0; x < window.samples; x += LANES) transpose(summed + x, pitch, columns + size_t(x) * LANES, LANES);
}

void convert_separable(Strip& strip) {
    const Arguments& pass = strip.work.pass;
    ComponentGroup groups[MAX_COMPONENTS];
    Window windows[MAX_COMPONENTS];
    Real* columns[MAX_COMPONENTS];
    const int group_count = find_groups(strip.work, groups);
    int widest = 0;
    for (int b = 0; b < group_count; ++b) {
        windows[b] = window_of(pass, groups[b], sample_bytes(strip.work.structure.layouts[SOURCE].type));
        columns[b] = strip.arena.take<Real>(LANES * row_pitch(windows[b].samples));
        widest = larger(widest, windows[b].samples);
    }
    Real* summed = strip.arena.take<Real>(LANES * row_pitch(widest));
    Real* tiles = strip.arena.take<Real>(MAX_COMPONENTS * LANES * TILE_PITCH);

    for (int y = strip.top; y < strip.bottom; y += LANES) {
        const int rows = smaller(LANES, strip.bottom - y);
        // Rows outside the picture show only the fill colour, so nothing is sampled for them.
        const int sampled = y + rows > pass.picture.top && y < pass.picture.bottom ? group_count : 0;
        for (int b = 0; b < sampled; ++b) sum_vertically(strip, groups[b], windows[b], y, rows, summed, columns[b]);
        for (int x = 0; x < pass.width; x += TILE_WIDTH) {
            const int count = smaller(TILE_WIDTH, pass.width - x);
            for (int b = 0; b < sampled; ++b) {
                for (int slot = 0; slot < groups[b].slots; ++slot) {
                    const int c = groups[b].components[slot];
                    if (c < 0) continue;
                    (pass.interleave > 1 ? sum_horizontally<true>
                                         : sum_horizontally<false>)(pass.grids[groups[b].grid].x, windows[b],
                                                                    columns[b] + slot * LANES, x, count,
                                                                    tiles + c * LANES * TILE_PITCH);
                }
            }
            for (int r = 0; r < rows; ++r) {
                strip.apply_steps_and_write(tiles + r * TILE_PITCH, LANES * TILE_PITCH, x, y + r, count);
            }
        }
    }
}

}  // namespace
