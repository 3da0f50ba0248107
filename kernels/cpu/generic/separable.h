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

constexpr int BAND_WIDTH = CHUNK / 2;
constexpr size_t BAND_PITCH = row_pitch(BAND_WIDTH);

// The part of a bundle's rows that any output reads, as one run of samples.
struct Window {
    int left;  // its first pixel
    int period;
    int samples;
    long long stride;
};

INLINE Window window_of(const Arguments& pass, const Bundle& bundle, int sample_bytes) {
    const Axis& axis = pass.grids[bundle.grid].x;
    const int left = axis.start[0], pixels = axis.start[pass.width / pass.interleave - 1] + axis.taps - left;
    if (bundle.slots == 1) return {left, pass.interleave, pixels * pass.interleave, bundle.channel.column_stride};
    return {left, bundle.period, (pixels - 1) * bundle.period + bundle.slots, sample_bytes};
}

INLINE size_t separable_scratch_bytes(const Work& work) {
    Bundle bundles[MAX_COMPONENTS];
    size_t reals = MAX_COMPONENTS * LANES * BAND_PITCH;
    for (int b = 0, count = find_bundles(work, bundles); b < count; ++b) {
        reals += 2 * LANES * row_pitch(window_of(work.pass, bundles[b], 1).samples);
    }
    return reals * sizeof(Real);
}

// `columns` holds a vector for each sample of the window. `band` gets LANES rows of outputs x .. x + count - 1.
template <bool Interleaved>
void sum_across(const Axis axis, const Window window, const Real* columns, int x, int count, Real* band) {
    const size_t tap_pitch = size_t(window.period) * LANES;
    int output = Interleaved ? x / window.period : x, channel = Interleaved ? x % window.period : 0;
    for (int done = 0; done < count; done += LANES) {
        alignas(64) Real square[LANES * LANES];
        // Four sums at a time, so that their eight pointers stay in registers.
        UNROLL for (int first = 0; first < LANES; first += 4) {
            const Real *firsts[4], *weights[4];
            UNROLL for (int n = 0; n < 4; ++n) {
                firsts[n] = columns + size_t(axis.start[output] - window.left) * tap_pitch + channel * LANES;
                weights[n] = static_cast<const Real*>(axis.weights) + size_t(output) * axis.taps;
                const int more = done + first + n + 1 < count;  // past the end, the last output serves again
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
        transpose(square, LANES, band + done, BAND_PITCH);
    }
}

INLINE void sum_down(const Strip& strip, const Bundle& bundle, const Window& window, int y, int rows, Real* summed,
                     Real* columns) {
    const Layout& layout = strip.work.structure.layouts[SOURCE];
    const Axis& axis = strip.work.pass.grids[bundle.grid].y;
    const size_t pitch = row_pitch(window.samples);
    for (int r = 0; r < rows; ++r) {
        const Byte* top =
            sample_at(bundle.channel, strip.frame, window.left * strip.work.pass.interleave, axis.start[y + r]);
#ifdef WITH_AVX2
        const bool bytes = layout.type == UINT8 && window.stride == 1 && window.samples >= DOWN_VECTORS * LANES;
        if (bytes && r + DOWN_ROWS <= rows && overlap_enough(axis, y + r)) {
            const bool wide = strip.work.with_avx512 && window.samples >= avx512::DOWN_WIDTH;
            (wide ? avx512::sum_four_rows : sum_four_rows)(axis, y + r, top, bundle.channel.row_stride, window.samples,
                                                           summed + r * pitch, pitch);
            r += DOWN_ROWS - 1;
            continue;
        }
#endif
        const Real* weights = static_cast<const Real*>(axis.weights) + size_t(y + r) * axis.taps;
        sum_rows(layout.type, {top, window.stride, bundle.channel.row_stride, layout.shift, weights, axis.taps},
                 window.samples, summed + r * pitch);
    }
    for (int x = 0; x < window.samples; x += LANES) transpose(summed + x, pitch, columns + size_t(x) * LANES, LANES);
}

void convert_separable(Strip& strip) {
    const Arguments& pass = strip.work.pass;
    Bundle bundles[MAX_COMPONENTS];
    Window windows[MAX_COMPONENTS];
    Real* columns[MAX_COMPONENTS];
    const int bundle_count = find_bundles(strip.work, bundles);
    int widest = 0;
    for (int b = 0; b < bundle_count; ++b) {
        windows[b] = window_of(pass, bundles[b], sample_bytes(strip.work.structure.layouts[SOURCE].type));
        columns[b] = strip.arena.take<Real>(LANES * row_pitch(windows[b].samples));
        widest = larger(widest, windows[b].samples);
    }
    Real* summed = strip.arena.take<Real>(LANES * row_pitch(widest));
    Real* bands = strip.arena.take<Real>(MAX_COMPONENTS * LANES * BAND_PITCH);

    for (int y = strip.top; y < strip.bottom; y += LANES) {
        const int rows = smaller(LANES, strip.bottom - y);
        const int sampled = y + rows > pass.picture.top && y < pass.picture.bottom ? bundle_count : 0;  // else all fill
        for (int b = 0; b < sampled; ++b) sum_down(strip, bundles[b], windows[b], y, rows, summed, columns[b]);
        for (int x = 0; x < pass.width; x += BAND_WIDTH) {
            const int count = smaller(BAND_WIDTH, pass.width - x);
            for (int b = 0; b < sampled; ++b) {
                for (int slot = 0; slot < bundles[b].slots; ++slot) {
                    const int c = bundles[b].components[slot];
                    if (c < 0) continue;
                    (pass.interleave > 1 ? sum_across<true> : sum_across<false>)(pass.grids[bundles[b].grid].x,
                                                                                 windows[b], columns[b] + slot * LANES,
                                                                                 x, count,
                                                                                 bands + c * LANES * BAND_PITCH);
                }
            }
            for (int r = 0; r < rows; ++r) strip.finish(bands + r * BAND_PITCH, LANES * BAND_PITCH, x, y + r, count);
        }
    }
}

}  // namespace
