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

// Components on one grid whose horizontal sums are made together, because they have the same weights.
struct Bundle {
    int grid;
    Window window;
    int count;
    const Real* columns[MAX_COMPONENTS];  // For each component, this is the vector of the window's first pixel.
    Real* tiles[MAX_COMPONENTS];
};

// Writes LANES rows of outputs x .. x + count - 1 to the tiles of a bundle of Count components. Taps is the number of
// taps, or 0 if it is not known at compile time. If a pixel's channels are Interleaved, each is an output.
template <int Count, int Taps, bool Interleaved = false>
void sum_horizontally(const Axis axis, const Bundle bundle, int x, int count) {
    // There must be enough sums to hide the latency of a multiply-add, and few enough pointers to stay in registers.
    constexpr int OUTPUTS = Count > 2 ? 2 : 4;
    const int taps = Taps ? Taps : axis.taps, period = bundle.window.period;
    const size_t tap_pitch = size_t(period) * LANES;
    for (int done = 0; done < count; done += LANES) {
        alignas(64) Real squares[Count][LANES * LANES];
        UNROLL for (int first = 0; first < LANES; first += OUTPUTS) {
            const Real *firsts[OUTPUTS], *weights[OUTPUTS];
            UNROLL for (int n = 0; n < OUTPUTS; ++n) {
                // Past the end of the row, the last output is repeated.
                const unsigned at = x + smaller(done + first + n, count - 1), output = Interleaved ? at / period : at;
                const size_t channel = Interleaved ? at % period : 0;
                firsts[n] = bundle.columns[0] + (axis.start[output] - bundle.window.left) * tap_pitch + channel * LANES;
                weights[n] = static_cast<const Real*>(axis.weights) + size_t(output) * taps;
            }
            const auto weight = [&](int n, int tap) { return splat<Reals>(weights[n / Count][tap]); };
            const auto sample = [&](int n, int tap) {
                return load(firsts[n / Count] + tap * tap_pitch + (bundle.columns[n % Count] - bundle.columns[0]));
            };
            Reals sums[OUTPUTS * Count];
            weighted_sums(taps, weight, sample, sums);
            UNROLL for (int n = 0; n < OUTPUTS * Count; ++n) {
                store(squares[n % Count] + (first + n / Count) * LANES, sums[n]);
            }
        }
        UNROLL for (int c = 0; c < Count; ++c) transpose(squares[c], LANES, bundle.tiles[c] + done, TILE_PITCH);
    }
}

typedef void (*HorizontalLoop)(Axis, Bundle, int, int);

INLINE HorizontalLoop choose_horizontal_loop(const Arguments& pass, const Bundle& bundle) {
    if (pass.interleave > 1) return sum_horizontally<1, 0, true>;
    HorizontalLoop loop = nullptr;
    with_constant<1, 2, 3, 4>(bundle.count, [&](auto Count) {
        constexpr int COUNT = Count.value;
        loop = sum_horizontally<COUNT, 0>;
#ifndef GPUCONV_DOUBLE
        with_constant<2, 3, 4>(pass.grids[bundle.grid].x.taps,
                               [&](auto Taps) { loop = sum_horizontally<COUNT, Taps.value>; });
#endif
    });
    return loop;
}

// Adds a component to the bundle that has its grid and the shape of its window, or else to a new bundle.
INLINE void add_to_bundle(Bundle* bundles, int& count, int grid, const Window& window, const Real* columns,
                          Real* tile) {
    int b = 0;
    while (b < count && (bundles[b].grid != grid || bundles[b].window.period != window.period)) ++b;
    if (b == count) bundles[count++] = {grid, window, 0, {}, {}};
    bundles[b].columns[bundles[b].count] = columns;
    bundles[b].tiles[bundles[b].count++] = tile;
}

// Returns the source rows that output row y sums.
INLINE SourceRows rows_to_sum(const Strip& strip, const ComponentGroup& group, const Window& window, int y) {
    const Arguments& pass = strip.work.pass;
    const Axis& axis = pass.grids[group.grid].y;
    const long long pitch = group.channel.row_stride;
    const int next = axis.start[smaller(y + 1, pass.height - 1)];
    return {sample_at(group.channel, strip.frame, window.left * pass.interleave, axis.start[y]),
            window.stride,
            pitch,
            strip.work.structure.layouts[SOURCE].shift,
            static_cast<const Real*>(axis.weights) + size_t(y) * axis.taps,
            axis.taps,
            (next - axis.start[y]) * pitch};
}

// Makes the vertical sums of output rows y .. y + rows - 1 in `summed`, and transposes them into `columns`.
INLINE void sum_vertically(const Strip& strip, const ComponentGroup& group, const Window& window, int y, int rows,
                           Real* summed, Real* columns) {
    const Layout& layout = strip.work.structure.layouts[SOURCE];
    [[maybe_unused]] const Axis& axis = strip.work.pass.grids[group.grid].y;
    const size_t pitch = row_pitch(window.samples);
    for (int r = 0; r < rows; ++r) {
        const SourceRows source = rows_to_sum(strip, group, window, y + r);
#ifdef WITH_AVX2
        const bool bytes = layout.type == UINT8 && window.stride == 1 && window.samples >= JOINT_VECTORS * LANES;
        if (bytes && r + JOINT_ROWS <= rows && overlap_enough(axis, y + r)) {
            const bool use_avx512 = strip.work.with_avx512 && window.samples >= avx512::JOINT_WIDTH;
            (use_avx512 ? avx512::sum_four_rows : sum_four_rows)(axis, y + r, source.top, source.row_stride,
                                                                 window.samples, summed + r * pitch, pitch);
            r += JOINT_ROWS - 1;
            continue;
        }
#endif
        sum_rows(layout.type, source, window.samples, summed + r * pitch);
    }
    for (int x = 0; x < window.samples; x += LANES) transpose(summed + x, pitch, columns + size_t(x) * LANES, LANES);
}

// Resizes pixels that have at least LANES interleaved channels. A vector then holds channels of one pixel, which share
// their weights, so nothing needs to be transposed.
void convert_many_channels(Strip& strip, const ComponentGroup& group, const Window& window) {
    const Arguments& pass = strip.work.pass;
    const Axis axis = pass.grids[group.grid].x;
    const int channels = pass.interleave;
    Real* summed = strip.arena.take<Real>(row_pitch(window.samples + 4 * LANES));
    Real* rows = strip.arena.take<Real>(MAX_COMPONENTS * CHUNK_PITCH);
    for (int y = strip.top; y < strip.bottom; ++y) {
        sum_rows(strip.work.structure.layouts[SOURCE].type, rows_to_sum(strip, group, window, y), window.samples,
                 summed);
        for (int x = 0; x < pass.width; x += CHUNK) {
            const int count = smaller(CHUNK, pass.width - x);
            // The sums for one pixel may run past its last channel. Those of the next pixel then replace them.
            for (int output = x / channels, done = 0, channel = x % channels; done < count; ++output, channel = 0) {
                const Real* weights = static_cast<const Real*>(axis.weights) + size_t(output) * axis.taps;
                const Real* first = summed + size_t(axis.start[output] - window.left) * channels + channel;
                const int left = smaller(channels - channel, count - done);
                for (int c = 0; c < left; c += 4 * LANES) {
                    Reals sums[4];
                    weighted_sums(
                        axis.taps, [&](int, int tap) { return splat<Reals>(weights[tap]); },
                        [&](int n, int tap) { return load(first + size_t(tap) * channels + c + n * LANES); }, sums);
                    UNROLL for (int n = 0; n < 4; ++n) store(rows + done + c + n * LANES, sums[n]);
                }
                done += left;
            }
            strip.apply_steps_and_write(rows, CHUNK_PITCH, x, y, count);
        }
    }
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
        if (pass.interleave >= LANES) return convert_many_channels(strip, groups[b], windows[b]);
        columns[b] = strip.arena.take<Real>(LANES * row_pitch(windows[b].samples));
        widest = larger(widest, windows[b].samples);
    }
    Real* summed = strip.arena.take<Real>(LANES * row_pitch(widest));
    Real* tiles = strip.arena.take<Real>(MAX_COMPONENTS * LANES * TILE_PITCH);
    Bundle bundles[MAX_COMPONENTS];
    int bundle_count = 0;
    for (int b = 0; b < group_count; ++b) {
        for (int slot = 0; slot < groups[b].slots; ++slot) {
            const int c = groups[b].components[slot];
            if (c < 0) continue;
            add_to_bundle(bundles, bundle_count, groups[b].grid, windows[b], columns[b] + slot * LANES,
                          tiles + c * LANES * TILE_PITCH);
        }
    }

    for (int y = strip.top; y < strip.bottom; y += LANES) {
        const int rows = smaller(LANES, strip.bottom - y);
        // Rows outside the picture show only the fill colour, so nothing is sampled for them.
        const bool is_sampled = y + rows > pass.picture.top && y < pass.picture.bottom;
        for (int b = 0; is_sampled && b < group_count; ++b) {
            sum_vertically(strip, groups[b], windows[b], y, rows, summed, columns[b]);
        }
        for (int x = 0; x < pass.width; x += TILE_WIDTH) {
            const int count = smaller(TILE_WIDTH, pass.width - x);
            for (int b = 0; is_sampled && b < bundle_count; ++b) {
                choose_horizontal_loop(pass, bundles[b])(pass.grids[bundles[b].grid].x, bundles[b], x, count);
            }
            for (int r = 0; r < rows; ++r) {
                strip.apply_steps_and_write(tiles + r * TILE_PITCH, LANES * TILE_PITCH, x, y + r, count);
            }
        }
    }
}

}  // namespace
