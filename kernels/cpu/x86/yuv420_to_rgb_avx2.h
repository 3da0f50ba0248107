// Converts 8-bit 4:2:0 YUV to packed 8-bit RGB. This is the most common pass, and a special case of yuv_to_rgb_avx2.h.
//
// The loop makes two output rows at a time. They either lie between the same two chroma rows, or share one. It reads
// chroma straight from its planes. Interpolated chroma is an exact integer number of sixteenths, and the matrix removes
// that power of two exactly.
#pragma once

#include <immintrin.h>

#include "../generic/direct.h"
#include "../generic/read.h"
#include "../generic/strip.h"
#include "../generic/vector.h"
#include "../generic/write.h"
#include "avx512.h"
#include "yuv_to_rgb_avx2.h"

namespace {

INLINE bool matches_yuv420_to_rgb(const Work& work) {
    if (!matches_yuv_to_rgb(work)) return false;
    const Layout& source = work.structure.layouts[SOURCE];
    const Channel* channels = work.pass.channels[SOURCE];
    const int chroma = source.components[1].grid;
    const long long stride = channels[1].column_stride;
    return source.type == UINT8 && channels[0].column_stride == 1 && (stride == 1 || stride == 2) &&
           same_strides(channels[1], channels[2]) && work.structure.down[chroma].shift == 1 &&
           work.structure.across[chroma].before == 0 && work.pass.width % 2 == 0 && work.pass.width >= 2 * YUV_PIXELS;
}

using avx512::Yuv420Rows;

// Each lane holds this pair of pixels, so that `add_luma_and_pack` gives the pixels in order.
constexpr Ints PAIR_OF_LANE = {0, 1, 4, 5, 2, 3, 6, 7};

// The byte offsets of the two 16-byte loads that hold a vector's chroma.
struct ChromaWindow {
    long long low, high;
    // These indices move each pair's chroma sample to byte 0 of its lane, and the next sample to byte 2.
    Ints byte_indices;
};

// Returns the window of the vector that starts at chroma sample `first`. It includes nothing past the
// row's last sample.
INLINE ChromaWindow chroma_window(int first, int samples, int stride) {
    const int last_load = (samples - 1) * stride - 15;
    const int low = smaller(first * stride, last_load), high = smaller((first + 2 * (stride - 1)) * stride, last_load);
    const auto byte_of = [&](Ints sample) {
        return (sample < samples ? sample : splat<Ints>(samples - 1)) * stride - (LANE_NUMBERS > 3 ? high : low);
    };
    return {low, high, byte_of(first + PAIR_OF_LANE) | byte_of(first + 1 + PAIR_OF_LANE) << 16 | int(0x80008000)};
}

// The weights of the chroma interpolation, in quarters.
struct ChromaWeights {
    // `down` has the weights of each output row. `across` has those of the even pixels and of the odd pixels.
    __m256i down[2], across[2];
};

// Converts YUV_PIXELS pixels of both rows, starting at x. With pixels of three bytes, this writes four undefined bytes
// after the last pixel, unless `Last` is true.
template <int Order, int Stride, bool Interpolated, bool Last>
INLINE void yuv420_to_rgb_pixels(const YuvConstants& constants, const Yuv420Rows& rows, const ChromaWeights& weights,
                                 size_t x, const ChromaWindow& window) {
    // For U and for V, a lane holds its sample in both chroma rows, and then the next sample in both rows.
    Ints corners[2];
    UNROLL for (int c = 0; c < 2; ++c) {
        const auto read = [&](const Byte* row) {
            return Stride == 1 ? in_both_halves(row + window.low) : load_halves(row + window.low, row + window.high);
        };
        corners[c] = shuffle_bytes(read(rows.chromas[c][0]),
                                   Interpolated ? window.byte_indices : window.byte_indices | 0x800000);
        if (Interpolated) corners[c] |= shuffle_bytes(read(rows.chromas[c][1]), window.byte_indices << 8 | 0x80);
    }
    UNROLL for (int r = 0; r < 2; ++r) {
        const __m256i bytes = in_both_halves(rows.lumas[r] + x);
        Reals luma[2];
        ChromaTerms terms[2];
        UNROLL for (int odd = 0; odd < 2; ++odd) {
            const auto chroma = [&](int c) {
                if (!Interpolated) return to_real(corners[c]);
                const __m256i columns = _mm256_maddubs_epi16(raw(corners[c]), weights.down[r]);
                return to_real(ints(_mm256_madd_epi16(columns, weights.across[odd])));
            };
            luma[odd] = to_real(shuffle_bytes(bytes, (2 * PAIR_OF_LANE + odd) | int(0x80808000)));
            terms[odd] = chroma_terms(constants.matrix, chroma(0), chroma(1));
        }
        __m256i pixels[2];
        add_luma_and_pack<Order>(constants, luma, terms[0], terms[1], pixels);
        UNROLL for (int i = 0; i < 2; ++i) {
            if constexpr (Order != THREE_BYTES) {
                store(rows.outputs[r] + 4 * x + 32 * i, pixels[i]);
            } else if constexpr (Last) {
                store_elements<3>(rows.outputs[r] + 3 * x + 24 * i, ints(pixels[i]));
            } else {
                const __m256i halves = raw(shuffle_bytes(pixels[i], LOW_BYTES[2]));
                store(rows.outputs[r] + 3 * x + 24 * i, _mm256_castsi256_si128(halves));
                store(rows.outputs[r] + 3 * x + 24 * i + 12, _mm256_extracti128_si256(halves, 1));
            }
        }
    }
}

// Converts two rows. `samples` counts the chroma samples from that of the first pixel to the end of the row.
template <int Order, int Stride, bool Interpolated>
void yuv420_to_rgb_rows(const YuvConstants constants, const Yuv420Rows rows, int width, int samples,
                        long long chroma_pitch) {
    const long long pitch = rows.outputs[1] - rows.outputs[0];
    constexpr size_t PIXEL_BYTES = Order == THREE_BYTES ? 3 : 4;
    ChromaWeights weights;
    UNROLL for (int i = 0; i < 2; ++i) {
        const int after = i * constants.across.after;
        weights.down[i] = _mm256_set1_epi16(short((4 - rows.neighbour_quarters[i]) | rows.neighbour_quarters[i] << 8));
        weights.across[i] = _mm256_set1_epi32((4 - after) | after << 16);
    }
    const size_t regular = (width - (Stride == 1 ? 16 : 8)) / YUV_PIXELS * YUV_PIXELS;
    const Ints byte_indices = chroma_window(0, 2 * YUV_PIXELS, Stride).byte_indices;
    for (size_t x = 0; x < regular; x += YUV_PIXELS) {
        // The next two rows are prefetched as one stream, which memory serves faster than two streams.
        prefetch(rows.lumas[0] + 2 * x, 1, 2 * constants.luma_pitch);
        prefetch(rows.outputs[0] + 2 * PIXEL_BYTES * x, 2 * PIXEL_BYTES * YUV_PIXELS, 2 * pitch);
        const long long first = x / 2 * Stride;
        UNROLL for (int c = 0; c < 3 - Stride; ++c) {
            prefetch(rows.chromas[c][Interpolated] + first, 1, 2 * chroma_pitch);
        }
        yuv420_to_rgb_pixels<Order, Stride, Interpolated, false>(constants, rows, weights, x,
                                                                 {first, first + 4 * (Stride - 1), byte_indices});
    }
    // The last vectors need their own windows, and the very last one overlaps the one before it.
    for (int next = int(regular); next < width; next += YUV_PIXELS) {
        const int x = smaller(next, width - YUV_PIXELS);
        yuv420_to_rgb_pixels<Order, Stride, Interpolated, true>(constants, rows, weights, x,
                                                                chroma_window(x / 2, samples, Stride));
    }
}

// Calls convert(rows) for each pair of rows in the strip. A row that has no partner is paired with itself.
template <class Convert>
INLINE void for_each_row_pair(const Strip& strip, Convert convert) {
    const Arguments& pass = strip.work.pass;
    const Layout& source = strip.work.structure.layouts[SOURCE];
    const Upsampling& down = strip.work.structure.down[source.components[1].grid];
    const bool between = down.before || down.after;
    const auto left = [&](int c) {
        return pass.grids[source.components[c].grid].x.origin * pass.channels[SOURCE][c].column_stride;
    };
    Yuv420Rows rows;
    for (int y = strip.top, partner; y < strip.bottom; y = partner + 1) {
        partner = y + (y % 2 == between && y + 1 < strip.bottom);
        UNROLL for (int i = 0; i < 2; ++i) {
            const UpsamplingRows chroma = source_rows_for(strip, 1 + i, y);
            rows.chromas[i][0] = chroma.nearest + left(1), rows.chromas[i][1] = chroma.neighbour + left(1);
            rows.lumas[i] = source_rows_for(strip, 0, i ? partner : y).nearest + left(0);
            rows.outputs[i] = strip.writer.row(0, i ? partner : y);
            rows.neighbour_quarters[i] = i && between && partner > y ? 4 - down.before : chroma.quarters;
        }
        convert(rows);
    }
}

void convert_yuv420_to_rgb(Strip& strip) {
    const int chroma = strip.work.structure.layouts[SOURCE].components[1].grid;
    const Upsampling& down = strip.work.structure.down[chroma];
    const Axis& axis = strip.work.pass.grids[chroma].x;
    const Packing& packing = strip.writer.packing;
    const int width = strip.work.pass.width, samples = axis.samples - axis.origin;
    const int stride = int(strip.work.pass.channels[SOURCE][1].column_stride);
    YuvConstants constants = yuv_constants(strip);
    const bool interpolated = down.before || down.after || constants.across.after;
    constexpr int CHROMA_COEFFICIENTS[] = {2, 5, 6, 9};
    for (const int index : CHROMA_COEFFICIENTS) constants.matrix[index] *= interpolated ? 0.0625f : 1;
    if (strip.work.with_avx512) {
        const avx512::Yuv420ToRgb loop(constants.matrix, interpolated, constants.across.after, width, samples, stride,
                                       packing.count, packing.order);
        return for_each_row_pair(strip, [&](const Yuv420Rows& rows) { loop.convert(rows); });
    }
    auto loop = yuv420_to_rgb_rows<ALPHA_LAST, 1, false>;
    with_constant<THREE_BYTES, ALPHA_LAST, ALPHA_FIRST>(pixel_order(packing), [&](auto Order) {
        with_constant<1, 2>(stride, [&](auto Stride) {
            constexpr int ORDER = decltype(Order)::value;
            loop = interpolated ? yuv420_to_rgb_rows<ORDER, Stride.value, true>
                                : yuv420_to_rgb_rows<ORDER, Stride.value, false>;
        });
    });
    const long long pitch = strip.work.pass.channels[SOURCE][1].row_stride;
    for_each_row_pair(strip, [&](const Yuv420Rows& rows) { loop(constants, rows, width, samples, pitch); });
}

}  // namespace
