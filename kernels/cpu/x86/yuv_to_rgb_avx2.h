// Converts YUV with horizontally subsampled chroma to packed 8-bit RGB. One loop does the upsampling, the matrix and
// the packing.
//
// One vector of chroma serves a vector of even pixels and a vector of odd pixels. If chroma is not interpolated
// horizontally, the two also share the chroma terms of the matrix.
#pragma once

#include <immintrin.h>

#include "../generic/direct.h"
#include "../generic/read.h"
#include "../generic/strip.h"
#include "../generic/vector.h"
#include "../generic/write.h"

namespace {

constexpr int FUSED_PIXELS = 2 * LANES;

INLINE bool fits_fused(const Work& work) {
    const Structure& structure = work.structure;
    const Layout &source = structure.layouts[SOURCE], &result = structure.layouts[RESULT];
    const int luma = source.components[0].grid, chroma = source.components[1].grid;
    const long long stride = work.pass.channels[SOURCE][0].column_stride;
    const float* matrix = static_cast<const float*>(work.numbers);
    const Packing packing = packing_of(work);
    const bool green_between =
        packing.order[0] == 3 ? packing.order[2] == 1 : packing.order[1] == 1 && packing.order[2] != 3;
    return structure.sampler == DIRECT && structure.step_count == 1 && structure.steps[0].kind == MATRIX &&
           matrix[1] == 0 && matrix[10] == 0 && matrix[4] == matrix[0] && matrix[8] == matrix[0] &&
           structure.steps[0].count == 3 && source.count == 3 && result.type == UINT8 && packing.count >= 3 &&
           green_between && work.pass.opaque == 255 && (source.type == UINT8 || source.type == UINT16) &&
           (stride == 2 || stride == sample_bytes(source.type)) && structure.across[luma].shift == 0 &&
           structure.down[luma].shift == 0 && source.components[2].grid == chroma &&
           structure.across[chroma].shift == 1;
}

// What is the same for every vector of a pass.
struct FusedConstants {
    float matrix[STEP_NUMBERS];
    Upsampling across;
    long long luma_stride, luma_pitch;
    long long upper;  // where the load starts that ends with the last luma sample
    int luma_shift;
    Ints luma_picks[2];  // even pixels, odd pixels
    Ints pairings[2];    // from packed R and B, and from G and A, to a pair of them for each pixel, in memory order
};

INLINE FusedConstants fused_constants(const Strip& strip) {
    const Layout& source = strip.work.structure.layouts[SOURCE];
    const int size = sample_bytes(source.type), stride = int(strip.work.pass.channels[SOURCE][0].column_stride);
    FusedConstants constants;
    memcpy(constants.matrix, strip.work.numbers, sizeof constants.matrix);
    constants.across = strip.work.structure.across[source.components[1].grid];
    constants.luma_stride = stride;
    constants.luma_pitch = strip.work.pass.channels[SOURCE][0].row_stride;
    constants.upper = (FUSED_PIXELS - 1) * stride + size - 16;
    constants.luma_shift = source.shift;
    const int* order = strip.writer.packing.order;
    for (int i = 0; i < 2; ++i) {
        const Ints first = (2 * LANE_NUMBERS + i) * stride - ((LANE_NUMBERS > 3) & int(constants.upper));
        constants.luma_picks[i] = (first * 0x0101 + 0x0100) | int(0x80808080u << 8 * size);
        const int leader = order[order[0] % 2 == i ? 0 : 1];
        constants.pairings[i] = (LANE_NUMBERS & 3) * 0x01010101 + (leader == i ? 0x0c040800 : 0x040c0008);
    }
    return constants;
}

// How a pixel lies: RGB or BGR, and those with alpha after them or before.
enum FusedOrder { THREE_BYTES, ALPHA_LAST, ALPHA_FIRST };

INLINE int fused_order(const Packing& packing) {
    return packing.count == 3 ? THREE_BYTES : packing.order[0] == 3 ? ALPHA_FIRST : ALPHA_LAST;
}

// Chroma's part of the MATRIX step, less its two products that are zero.
struct Tint {
    Reals of[3];
};

INLINE Tint tint_of(const float* matrix, Reals u, Reals v) {
    const auto number = [&](int index) { return splat<Reals>(matrix[index]); };
    return {{fused(number(2), v, number(3)), fused(number(6), v, fused(number(5), u, number(7))),
             fused(number(9), u, number(11))}};
}

// From even and odd pixels to pixels of four bytes. Each half of the first vector gets the first four of that half.
template <int Order>
INLINE void tinted(const FusedConstants& constants, const Reals (&luma)[2], const Tint& even, const Tint& odd,
                   __m256i (&fours)[2]) {
    // The conversion rounds to even, and the packs saturate. A colour matrix stays far inside 32 bits.
    const Reals gain = splat<Reals>(constants.matrix[0]);
    const auto words = [&](int c) {
        return _mm256_packs_epi32(_mm256_cvtps_epi32(fused(gain, luma[0], even.of[c])),
                                  _mm256_cvtps_epi32(fused(gain, luma[1], odd.of[c])));
    };
    const __m256i pairs[] = {
        raw(pick_bytes(_mm256_packus_epi16(words(0), words(2)), constants.pairings[0])),
        raw(pick_bytes(_mm256_packus_epi16(words(1), _mm256_set1_epi16(255)), constants.pairings[1]))};
    fours[0] = _mm256_unpacklo_epi8(pairs[Order == ALPHA_FIRST], pairs[Order != ALPHA_FIRST]);
    fours[1] = _mm256_unpackhi_epi8(pairs[Order == ALPHA_FIRST], pairs[Order != ALPHA_FIRST]);
}

// Sides is how many of a pair of pixels take any of a neighbour: none, the odd one, or both.
// Pixels of three bytes are followed by four of junk.
template <int Order, int Sides, bool Shifted>
INLINE void fused_pixels(const FusedConstants& constants, const Byte* from, const Real* u, const Real* v, Byte* into) {
    const __m256i bytes = load_halves(from, from + constants.upper);
    Reals luma[2];
    Tint tints[2];
    UNROLL for (int odd = 0; odd < 2; ++odd) {
        const auto chroma = [&](const Real* line) {
            if (Sides + odd < 2) return load(line);
            const Real share = Real(0.25) * Real(odd ? constants.across.after : constants.across.before);
            return mix(load(line), splat<Reals>(1 - share), load(line + 2 * odd - 1), splat<Reals>(share));
        };
        const Ints samples = pick_bytes(bytes, constants.luma_picks[odd]);
        luma[odd] = to_real(Shifted ? samples >> constants.luma_shift : samples);
        tints[odd] = tint_of(constants.matrix, chroma(u), chroma(v));
    }
    __m256i fours[2];  // pixels 0 .. 3 and 8 .. 11, then 4 .. 7 and 12 .. 15
    tinted<Order>(constants, luma, tints[0], tints[1], fours);
    if constexpr (Order == THREE_BYTES) {
        UNROLL for (int i = 0; i < 2; ++i) fours[i] = raw(pick_bytes(fours[i], LOW_BYTES[2]));
        UNROLL for (int i = 0; i < 2; ++i) store(into + 12 * i, _mm256_castsi256_si128(fours[i]));
        UNROLL for (int i = 0; i < 2; ++i) store(into + 24 + 12 * i, _mm256_extracti128_si256(fours[i], 1));
    } else {
        store(into, _mm256_permute2x128_si256(fours[0], fours[1], 0x20));
        store(into + 32, _mm256_permute2x128_si256(fours[0], fours[1], 0x31));
    }
}

template <int Order, int Sides, bool Shifted>
void fused_row(const FusedConstants constants, const Byte* luma, const Real* u, const Real* v, size_t width,
               Byte* into) {
    constexpr size_t STEP = Order == THREE_BYTES ? 3 : 4;
    const size_t stride = constants.luma_stride;
    size_t x = 0;
    for (; x + FUSED_PIXELS + (STEP == 3 ? 2 : 0) <= width; x += FUSED_PIXELS) {
        fetch_ahead(luma + x * stride, 1, constants.luma_pitch);
        fetch_ahead(into + x * STEP);
        fused_pixels<Order, Sides, Shifted>(constants, luma + x * stride, u + x / 2, v + x / 2, into + x * STEP);
    }
    for (; x < width; x += FUSED_PIXELS) {
        const size_t count = width - x < FUSED_PIXELS ? width - x : FUSED_PIXELS;
        Byte lumas[2 * FUSED_PIXELS] = {}, pixels[4 * FUSED_PIXELS];
        memcpy(lumas, luma + x * stride, constants.upper + 16 - (FUSED_PIXELS - count) * stride);
        fused_pixels<Order, Sides, Shifted>(constants, lumas, u + x / 2, v + x / 2, pixels);
        memcpy(into + x * STEP, pixels, count * STEP);
    }
}

// Eight-bit U and V that lie Stride apart in one plane, read together as `read_line` would read each.
template <int Stride, bool Mixed>
void read_pairs(const RowPair rows, size_t samples, Real* first, Real* second) {
    // The upper half is loaded so as to end with the last sample.
    constexpr int gap = Stride / 2, upper = 7 * Stride + gap + 1 - 16;
    const Ints picks =
        (LANE_NUMBERS * Stride - ((LANE_NUMBERS > 3) & upper)) * 0x00010001 + (gap << 16) + int(0x80008000);
    const __m256i keep = _mm256_set1_epi16(short(4 - rows.quarters)), share = _mm256_set1_epi16(short(rows.quarters));
    for (size_t next = 0; next < samples; next += LANES) {
        const size_t x = next < samples - LANES ? next : samples - LANES;
        const auto read = [&](const Byte* row) {
            const Byte* from = row + x * Stride;
            return raw(pick_bytes(Stride == 2 ? in_both_halves(from) : load_halves(from, from + upper), picks));
        };
        __m256i pairs = read(rows.own);
        if (Mixed)
            pairs = _mm256_add_epi16(_mm256_mullo_epi16(pairs, keep), _mm256_mullo_epi16(read(rows.neighbour), share));
        const Reals own = to_real(ints(pairs) & 0xffff), other = to_real(ints(pairs) >> 16);
        store(first + x, Mixed ? own * 0.25f : own);
        store(second + x, Mixed ? other * 0.25f : other);
    }
}

INLINE void read_chroma(const Strip& strip, int y, Real* const (&lines)[2]) {
    const Layout& layout = strip.work.structure.layouts[SOURCE];
    const Channel* channels = strip.work.pass.channels[SOURCE] + 1;
    const Axis& axis = strip.work.pass.grids[layout.components[1].grid].x;
    const long long stride = channels[0].column_stride, gap = bytes_after(channels[1], channels[0]);
    const int width = strip.work.pass.width, samples = (width + 1) / 2;
    const int left = larger(axis.origin - 1, 0), right = smaller(axis.origin + samples + 1, axis.samples);
    const bool paired =
        (stride == 2 || stride == 4) && 2 * magnitude(gap) == stride && same_strides(channels[0], channels[1]);
    if (!paired || layout.type != UINT8 || right - left < LANES) {
        for (int i = 0; i < 2; ++i) read_line(strip, 1 + i, 0, y, width, lines[i]);
        return;
    }
    const int first = gap < 0;
    RowPair rows = rows_under(strip, 1 + first, y);
    rows.own += left * stride, rows.neighbour += left * stride;
    const auto read = stride == 2 ? (rows.quarters ? read_pairs<2, true> : read_pairs<2, false>)
                                  : (rows.quarters ? read_pairs<4, true> : read_pairs<4, false>);
    read(rows, right - left, lines[first] + (left - axis.origin), lines[1 - first] + (left - axis.origin));
    for (Real* line : lines) {
        if (left == axis.origin) line[-1] = line[0];
        if (right == axis.origin + samples) line[samples] = line[samples - 1];
    }
}

void convert_fused(Strip& strip) {
    const Arguments& pass = strip.work.pass;
    const FusedConstants constants = fused_constants(strip);
    auto loop = fused_row<ALPHA_LAST, 0, false>;
    with_constant<THREE_BYTES, ALPHA_LAST, ALPHA_FIRST>(fused_order(strip.writer.packing), [&](auto Order) {
        with_constant<0, 1, 2>(constants.across.before ? 2 : constants.across.after != 0, [&](auto Sides) {
            constexpr int ORDER = decltype(Order)::value;
            loop = constants.luma_shift ? fused_row<ORDER, Sides.value, true> : fused_row<ORDER, Sides.value, false>;
        });
    });
    const int luma_origin = pass.grids[strip.work.structure.layouts[SOURCE].components[0].grid].x.origin;
    Real* lines[2];
    for (Real*& line : lines) line = strip.arena.take<Real>(row_pitch(pass.width / 2 + LANES)) + LANES;
    const Upsampling& down = strip.work.structure.down[strip.work.structure.layouts[SOURCE].components[1].grid];
    const bool rows_share = down.shift && !down.before && !down.after;
    for (int y = strip.top; y < strip.bottom; ++y) {
        if (y == strip.top || y % 2 == 0 || !rows_share) read_chroma(strip, y, lines);
        const Byte* luma = rows_under(strip, 0, y).own + luma_origin * constants.luma_stride;
        loop(constants, luma, lines[0], lines[1], pass.width, strip.writer.row(0, y));
    }
}

}  // namespace
