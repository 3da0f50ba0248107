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

INLINE bool fits_twin(const Work& work) {
    if (!fits_fused(work)) return false;
    const Layout& source = work.structure.layouts[SOURCE];
    const Channel* channels = work.pass.channels[SOURCE];
    const int chroma = source.components[1].grid;
    const long long stride = channels[1].column_stride;
    return source.type == UINT8 && channels[0].column_stride == 1 && (stride == 1 || stride == 2) &&
           same_strides(channels[1], channels[2]) && work.structure.down[chroma].shift == 1 &&
           work.structure.across[chroma].before == 0 && work.pass.width % 2 == 0 && work.pass.width >= 2 * FUSED_PIXELS;
}

using avx512::Twin;

// The pair of pixels that each lane holds, so that the pixels come out of `tinted` in their order.
constexpr Ints TWIN_PAIRS = {0, 1, 4, 5, 2, 3, 6, 7};

// The two loads of 16 bytes that hold a vector's chroma, and where in them each pair's sample and the next one are.
struct ChromaWindow {
    long long low, high;
    Ints picks;  // to bytes 0 and 2 of a lane
};

// For the vector that starts at sample `first`. It reads nothing past the row's last sample.
INLINE ChromaWindow chroma_window(int first, int samples, int stride) {
    const int latest = (samples - 1) * stride - 15;
    const int low = smaller(first * stride, latest), high = smaller((first + 2 * (stride - 1)) * stride, latest);
    const auto byte_of = [&](Ints sample) {
        return (sample < samples ? sample : splat<Ints>(samples - 1)) * stride - (LANE_NUMBERS > 3 ? high : low);
    };
    return {low, high, byte_of(first + TWIN_PAIRS) | byte_of(first + 1 + TWIN_PAIRS) << 16 | int(0x80008000)};
}

struct TwinWeights {
    __m256i down[2], across[2];  // for each row; for even pixels and odd ones
};

// Without `Last`, pixels of three bytes are followed by four of junk.
template <int Order, int Stride, bool Mixed, bool Last>
INLINE void twin_pixels(const FusedConstants& constants, const Twin& rows, const TwinWeights& weights, size_t x,
                        const ChromaWindow& window) {
    Ints corners[2];  // of U and of V: the sample in each of the two rows, and then the next one
    UNROLL for (int c = 0; c < 2; ++c) {
        const auto read = [&](const Byte* row) {
            return Stride == 1 ? in_both_halves(row + window.low) : load_halves(row + window.low, row + window.high);
        };
        corners[c] = pick_bytes(read(rows.chromas[c][0]), Mixed ? window.picks : window.picks | 0x800000);
        if (Mixed) corners[c] |= pick_bytes(read(rows.chromas[c][1]), window.picks << 8 | 0x80);
    }
    UNROLL for (int r = 0; r < 2; ++r) {
        const __m256i bytes = in_both_halves(rows.lumas[r] + x);
        Reals luma[2];
        Tint tints[2];
        UNROLL for (int odd = 0; odd < 2; ++odd) {
            const auto chroma = [&](int c) {
                if (!Mixed) return to_real(corners[c]);
                const __m256i columns = _mm256_maddubs_epi16(raw(corners[c]), weights.down[r]);
                return to_real(ints(_mm256_madd_epi16(columns, weights.across[odd])));
            };
            luma[odd] = to_real(pick_bytes(bytes, (2 * TWIN_PAIRS + odd) | int(0x80808000)));
            tints[odd] = tint_of(constants.matrix, chroma(0), chroma(1));
        }
        __m256i eights[2];
        tinted<Order>(constants, luma, tints[0], tints[1], eights);
        UNROLL for (int i = 0; i < 2; ++i) {
            if constexpr (Order != THREE_BYTES) {
                store(rows.intos[r] + 4 * x + 32 * i, eights[i]);
            } else if constexpr (Last) {
                store_elements<3>(rows.intos[r] + 3 * x + 24 * i, ints(eights[i]));
            } else {
                const __m256i halves = raw(pick_bytes(eights[i], LOW_BYTES[2]));
                store(rows.intos[r] + 3 * x + 24 * i, _mm256_castsi256_si128(halves));
                store(rows.intos[r] + 3 * x + 24 * i + 12, _mm256_extracti128_si256(halves, 1));
            }
        }
    }
}

// `samples` are those of chroma from the first pixel's to the row's end.
template <int Order, int Stride, bool Mixed>
void twin_rows(const FusedConstants constants, const Twin rows, int width, int samples, long long chroma_pitch) {
    const long long pitch = rows.intos[1] - rows.intos[0];
    constexpr size_t STEP = Order == THREE_BYTES ? 3 : 4;
    TwinWeights weights;
    UNROLL for (int i = 0; i < 2; ++i) {
        const int after = i * constants.across.after;
        weights.down[i] = _mm256_set1_epi16(short((4 - rows.others[i]) | rows.others[i] << 8));
        weights.across[i] = _mm256_set1_epi32((4 - after) | after << 16);
    }
    const size_t regular = (width - (Stride == 1 ? 16 : 8)) / FUSED_PIXELS * FUSED_PIXELS;
    const Ints picks = chroma_window(0, 2 * FUSED_PIXELS, Stride).picks;
    for (size_t x = 0; x < regular; x += FUSED_PIXELS) {
        // The next two rows are fetched as one run, which memory serves more quickly than two.
        fetch_ahead(rows.lumas[0] + 2 * x, 1, 2 * constants.luma_pitch);
        fetch_ahead(rows.intos[0] + 2 * STEP * x, 2 * STEP * FUSED_PIXELS, 2 * pitch);
        const long long first = x / 2 * Stride;
        UNROLL for (int c = 0; c < 3 - Stride; ++c) fetch_ahead(rows.chromas[c][Mixed] + first, 1, 2 * chroma_pitch);
        twin_pixels<Order, Stride, Mixed, false>(constants, rows, weights, x, {first, first + 4 * (Stride - 1), picks});
    }
    // The last vectors have windows of their own, and the very last overlaps the one before.
    for (int next = int(regular); next < width; next += FUSED_PIXELS) {
        const int x = smaller(next, width - FUSED_PIXELS);
        twin_pixels<Order, Stride, Mixed, true>(constants, rows, weights, x, chroma_window(x / 2, samples, Stride));
    }
}

// Calls convert(rows) for each two rows of the strip. A row that has no partner is given twice.
template <class Convert>
INLINE void for_each_twin(const Strip& strip, Convert convert) {
    const Arguments& pass = strip.work.pass;
    const Layout& source = strip.work.structure.layouts[SOURCE];
    const Upsampling& down = strip.work.structure.down[source.components[1].grid];
    const bool between = down.before || down.after;
    const auto left = [&](int c) {
        return pass.grids[source.components[c].grid].x.origin * pass.channels[SOURCE][c].column_stride;
    };
    Twin rows;
    for (int y = strip.top, partner; y < strip.bottom; y = partner + 1) {
        partner = y + (y % 2 == between && y + 1 < strip.bottom);
        UNROLL for (int i = 0; i < 2; ++i) {
            const RowPair chroma = rows_under(strip, 1 + i, y);
            rows.chromas[i][0] = chroma.own + left(1), rows.chromas[i][1] = chroma.neighbour + left(1);
            rows.lumas[i] = rows_under(strip, 0, i ? partner : y).own + left(0);
            rows.intos[i] = strip.writer.row(0, i ? partner : y);
            rows.others[i] = i && between && partner > y ? 4 - down.before : chroma.quarters;
        }
        convert(rows);
    }
}

void convert_twin(Strip& strip) {
    const int chroma = strip.work.structure.layouts[SOURCE].components[1].grid;
    const Upsampling& down = strip.work.structure.down[chroma];
    const Axis& axis = strip.work.pass.grids[chroma].x;
    const Packing& packing = strip.writer.packing;
    const int width = strip.work.pass.width, samples = axis.samples - axis.origin;
    const int stride = int(strip.work.pass.channels[SOURCE][1].column_stride);
    FusedConstants constants = fused_constants(strip);
    const bool mixed = down.before || down.after || constants.across.after;
    constexpr int OF_CHROMA[] = {2, 5, 6, 9};
    for (const int index : OF_CHROMA) constants.matrix[index] *= mixed ? 0.0625f : 1;
    if (strip.work.with_avx512) {
        const avx512::TwinLoop loop(constants.matrix, mixed, constants.across.after, width, samples, stride,
                                    packing.count, packing.order);
        return for_each_twin(strip, [&](const Twin& rows) { loop.convert(rows); });
    }
    auto loop = twin_rows<ALPHA_LAST, 1, false>;
    with_constant<THREE_BYTES, ALPHA_LAST, ALPHA_FIRST>(fused_order(packing), [&](auto Order) {
        with_constant<1, 2>(stride, [&](auto Stride) {
            constexpr int ORDER = decltype(Order)::value;
            loop = mixed ? twin_rows<ORDER, Stride.value, true> : twin_rows<ORDER, Stride.value, false>;
        });
    });
    const long long pitch = strip.work.pass.channels[SOURCE][1].row_stride;
    for_each_twin(strip, [&](const Twin& rows) { loop(constants, rows, width, samples, pitch); });
}

}  // namespace
