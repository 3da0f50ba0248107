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

constexpr int YUV_PIXELS = 2 * LANES;

// Returns whether this loop can run the pass. The matrix must have the usual form: the same luma gain for all three
// channels, no U in red, and no V in blue.
INLINE bool matches_yuv_to_rgb(const Work& work) {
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

// The values that are the same for every vector of a pass.
struct YuvConstants {
    float matrix[STEP_NUMBERS];
    Upsampling across;
    long long luma_stride, luma_pitch;
    // The second load of luma starts at this byte, so that it ends with the vector's last luma sample.
    long long high_offset;
    int luma_shift;
    // These byte indices select the luma of the even pixels, and that of the odd pixels.
    Ints luma_indices[2];
    // These byte indices sort packed R and B, and packed G and A, into a pair for each pixel, in memory order.
    Ints pair_indices[2];
};

INLINE YuvConstants yuv_constants(const Strip& strip) {
    const Layout& source = strip.work.structure.layouts[SOURCE];
    const int size = sample_bytes(source.type), stride = int(strip.work.pass.channels[SOURCE][0].column_stride);
    YuvConstants constants;
    memcpy(constants.matrix, strip.work.numbers, sizeof constants.matrix);
    constants.across = strip.work.structure.across[source.components[1].grid];
    constants.luma_stride = stride;
    constants.luma_pitch = strip.work.pass.channels[SOURCE][0].row_stride;
    constants.high_offset = (YUV_PIXELS - 1) * stride + size - 16;
    constants.luma_shift = source.shift;
    const int* order = strip.writer.packing.order;
    for (int i = 0; i < 2; ++i) {
        const Ints first = (2 * LANE_NUMBERS + i) * stride - ((LANE_NUMBERS > 3) & int(constants.high_offset));
        constants.luma_indices[i] = (first * 0x0101 + 0x0100) | int(0x80808080u << 8 * size);
        const int leader = order[order[0] % 2 == i ? 0 : 1];
        constants.pair_indices[i] = (LANE_NUMBERS & 3) * 0x01010101 + (leader == i ? 0x0c040800 : 0x040c0008);
    }
    return constants;
}

// The layout of an output pixel. It is RGB or BGR, with no alpha, with alpha last, or with alpha first.
enum PixelOrder { THREE_BYTES, ALPHA_LAST, ALPHA_FIRST };

INLINE int pixel_order(const Packing& packing) {
    return packing.count == 3 ? THREE_BYTES : packing.order[0] == 3 ? ALPHA_FIRST : ALPHA_LAST;
}

// The terms of the MATRIX step that do not depend on luma, for R, G and B. The two products that are zero are left out.
struct ChromaTerms {
    Reals channels[3];
};

INLINE ChromaTerms chroma_terms(const float* matrix, Reals u, Reals v) {
    const auto number = [&](int index) { return splat<Reals>(matrix[index]); };
    return {{multiply_add(number(2), v, number(3)), multiply_add(number(6), v, multiply_add(number(5), u, number(7))),
             multiply_add(number(9), u, number(11))}};
}

// Adds luma to the chroma terms of the even and the odd pixels, and packs the sums into pixels of four bytes. Each half
// of the inputs holds eight pixels. That half of quads[0] gets the first four, and that of quads[1] the others.
template <int Order>
INLINE void add_luma_and_pack(const YuvConstants& constants, const Reals (&luma)[2], const ChromaTerms& even,
                              const ChromaTerms& odd, __m256i (&quads)[2]) {
    // The conversion rounds ties to even, and the packs saturate. The results of a colour matrix easily fit 32 bits.
    const Reals gain = splat<Reals>(constants.matrix[0]);
    const auto words = [&](int c) {
        return _mm256_packs_epi32(_mm256_cvtps_epi32(multiply_add(gain, luma[0], even.channels[c])),
                                  _mm256_cvtps_epi32(multiply_add(gain, luma[1], odd.channels[c])));
    };
    const __m256i pairs[] = {
        raw(shuffle_bytes(_mm256_packus_epi16(words(0), words(2)), constants.pair_indices[0])),
        raw(shuffle_bytes(_mm256_packus_epi16(words(1), _mm256_set1_epi16(255)), constants.pair_indices[1]))};
    quads[0] = _mm256_unpacklo_epi8(pairs[Order == ALPHA_FIRST], pairs[Order != ALPHA_FIRST]);
    quads[1] = _mm256_unpackhi_epi8(pairs[Order == ALPHA_FIRST], pairs[Order != ALPHA_FIRST]);
}

// Converts YUV_PIXELS pixels. InterpolatedPixels says how many of each pair of pixels take part of a neighbouring
// chroma sample: none, the odd one, or both. `chroma_at(c, n)` gives a vector of U or V that starts n samples after the
// first pixel's. With pixels of three bytes, this writes four undefined bytes after the last pixel.
template <int Order, int InterpolatedPixels, bool Shifted, class Chroma>
INLINE void yuv_to_rgb_pixels(const YuvConstants& constants, const Byte* from, Chroma chroma_at, Byte* into) {
    const __m256i bytes = load_halves(from, from + constants.high_offset);
    Reals luma[2];
    ChromaTerms terms[2];
    UNROLL for (int odd = 0; odd < 2; ++odd) {
        const auto chroma = [&](int c) {
            if (InterpolatedPixels + odd < 2) return chroma_at(c, 0);
            const Real share = Real(0.25) * Real(odd ? constants.across.after : constants.across.before);
            return mix(chroma_at(c, 0), splat<Reals>(1 - share), chroma_at(c, 2 * odd - 1), splat<Reals>(share));
        };
        const Ints samples = shuffle_bytes(bytes, constants.luma_indices[odd]);
        luma[odd] = to_real(Shifted ? samples >> constants.luma_shift : samples);
        terms[odd] = chroma_terms(constants.matrix, chroma(0), chroma(1));
    }
    // The first vector holds pixels 0 .. 3 and 8 .. 11. The second holds pixels 4 .. 7 and 12 .. 15.
    __m256i quads[2];
    add_luma_and_pack<Order>(constants, luma, terms[0], terms[1], quads);
    if constexpr (Order == THREE_BYTES) {
        UNROLL for (int i = 0; i < 2; ++i) quads[i] = raw(shuffle_bytes(quads[i], LOW_BYTES[2]));
        UNROLL for (int i = 0; i < 2; ++i) store(into + 12 * i, _mm256_castsi256_si128(quads[i]));
        UNROLL for (int i = 0; i < 2; ++i) store(into + 24 + 12 * i, _mm256_extracti128_si256(quads[i], 1));
    } else {
        store(into, _mm256_permute2x128_si256(quads[0], quads[1], 0x20));
        store(into + 32, _mm256_permute2x128_si256(quads[0], quads[1], 0x31));
    }
}

// Converts one row. The last pixels go through copies, so that no byte outside the row is read or written.
template <int Order, int InterpolatedPixels, bool Shifted>
void yuv_to_rgb_row(const YuvConstants constants, const Byte* luma, const Real* u, const Real* v, size_t width,
                    Byte* into) {
    constexpr size_t PIXEL_BYTES = Order == THREE_BYTES ? 3 : 4;
    const size_t stride = constants.luma_stride;
    size_t x = 0;
    const auto chroma_at = [&](int c, int n) { return load((c ? v : u) + x / 2 + n); };
    for (; x + YUV_PIXELS + (PIXEL_BYTES == 3 ? 2 : 0) <= width; x += YUV_PIXELS) {
        prefetch(luma + x * stride, 1, constants.luma_pitch);
        prefetch(into + x * PIXEL_BYTES);
        yuv_to_rgb_pixels<Order, InterpolatedPixels, Shifted>(constants, luma + x * stride, chroma_at,
                                                              into + x * PIXEL_BYTES);
    }
    for (; x < width; x += YUV_PIXELS) {
        const size_t count = width - x < YUV_PIXELS ? width - x : YUV_PIXELS;
        Byte lumas[2 * YUV_PIXELS] = {}, pixels[4 * YUV_PIXELS];
        memcpy(lumas, luma + x * stride, constants.high_offset + 16 - (YUV_PIXELS - count) * stride);
        yuv_to_rgb_pixels<Order, InterpolatedPixels, Shifted>(constants, lumas, chroma_at, pixels);
        memcpy(into + x * PIXEL_BYTES, pixels, count * PIXEL_BYTES);
    }
}

// Converts a row whose chroma is not interpolated to pixels of four bytes, and reads that chroma straight from the
// source. It is either bytes that alternate at a distance of two, as in YUYV, or planes of 16-bit words. The width must
// be even, and at least YUV_PIXELS.
template <int Order, int ChromaBytes>
void yuv_to_rgb_nearest(const YuvConstants constants, const Byte* luma, const Byte* u, const Byte* v, int width,
                        Byte* into) {
    const Byte* pairs = u < v ? u : v;
    // The load of the high half ends with the last chroma sample.
    const Ints first_indices = (4 * LANE_NUMBERS - ((LANE_NUMBERS > 3) & 15)) | int(0x80808000);
    const Ints byte_indices[] = {first_indices + (u < v ? 0 : 2), first_indices + (u < v ? 2 : 0)};
    for (int next = 0; next < width; next += YUV_PIXELS) {
        const size_t x = smaller(next, width - YUV_PIXELS);
        prefetch(luma + 2 * x), prefetch(into + 4 * x, 1, 4096);
        if (ChromaBytes == 2) prefetch(u + x), prefetch(v + x);
        const auto chroma_at = [&](int c, int) {
            if (ChromaBytes == 2) return to_real(load_elements<2>((c ? v : u) + x));
            return to_real(shuffle_bytes(load_halves(pairs + 2 * x, pairs + 2 * x + 15), byte_indices[c]));
        };
        yuv_to_rgb_pixels<Order, 0, false>(constants, luma + 2 * x, chroma_at, into + 4 * x);
    }
}

// Reads 8-bit U and V that are interleaved in one plane, with Stride bytes from one pair to the next. It gives the
// values that `read_line` would give for each.
template <int Stride, bool Interpolated>
void read_chroma_pairs(const UpsamplingRows rows, size_t samples, Real* first, Real* second) {
    // The load of the high half ends with the last sample.
    constexpr int gap = Stride / 2, high_offset = 7 * Stride + gap + 1 - 16;
    const Ints byte_indices =
        (LANE_NUMBERS * Stride - ((LANE_NUMBERS > 3) & high_offset)) * 0x00010001 + (gap << 16) + int(0x80008000);
    const __m256i nearest_share = _mm256_set1_epi16(short(4 - rows.quarters)),
                  share = _mm256_set1_epi16(short(rows.quarters));
    for (size_t next = 0; next < samples; next += LANES) {
        const size_t x = next < samples - LANES ? next : samples - LANES;
        const auto read = [&](const Byte* row) {
            const Byte* from = row + x * Stride;
            return raw(shuffle_bytes(Stride == 2 ? in_both_halves(from) : load_halves(from, from + high_offset),
                                     byte_indices));
        };
        __m256i pairs = read(rows.nearest);
        if (Interpolated) {
            pairs = _mm256_add_epi16(_mm256_mullo_epi16(pairs, nearest_share),
                                     _mm256_mullo_epi16(read(rows.neighbour), share));
        }
        const Reals low = to_real(ints(pairs) & 0xffff), high = to_real(ints(pairs) >> 16);
        store(first + x, Interpolated ? low * 0.25f : low);
        store(second + x, Interpolated ? high * 0.25f : high);
    }
}

// Reads the U and V for output row y into `lines`, with one more sample at each end.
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
    UpsamplingRows rows = source_rows_for(strip, 1 + first, y);
    rows.nearest += left * stride, rows.neighbour += left * stride;
    const auto read = stride == 2 ? (rows.quarters ? read_chroma_pairs<2, true> : read_chroma_pairs<2, false>)
                                  : (rows.quarters ? read_chroma_pairs<4, true> : read_chroma_pairs<4, false>);
    read(rows, right - left, lines[first] + (left - axis.origin), lines[1 - first] + (left - axis.origin));
    for (Real* line : lines) {
        if (left == axis.origin) line[-1] = line[0];
        if (right == axis.origin + samples) line[samples] = line[samples - 1];
    }
}

// Converts the strip with `yuv_to_rgb_nearest` if that suits it, and returns whether it did.
INLINE bool convert_with_nearest_chroma(const Strip& strip, const YuvConstants& constants) {
    const Layout& source = strip.work.structure.layouts[SOURCE];
    const Channel* channels = strip.work.pass.channels[SOURCE];
    const Upsampling& down = strip.work.structure.down[source.components[1].grid];
    const int size = sample_bytes(source.type), width = strip.work.pass.width,
              order = pixel_order(strip.writer.packing);
    if (constants.across.before || constants.across.after || down.before || down.after || source.shift) return false;
    if (constants.luma_stride != 2 || width < YUV_PIXELS || width % 2 || order == THREE_BYTES) return false;
    if (channels[1].column_stride * size != 4 || !same_strides(channels[1], channels[2])) return false;
    if (size == 1 && magnitude(bytes_after(channels[2], channels[1])) != 2) return false;
    auto loop = yuv_to_rgb_nearest<ALPHA_LAST, 1>;
    with_constant<ALPHA_LAST, ALPHA_FIRST>(order, [&](auto Order) {
        loop = size == 1 ? yuv_to_rgb_nearest<Order.value, 1> : yuv_to_rgb_nearest<Order.value, 2>;
    });
    for (int y = strip.top; y < strip.bottom; ++y) {
        const auto row = [&](int c) {
            const int origin = strip.work.pass.grids[source.components[c].grid].x.origin;
            return source_rows_for(strip, c, y).nearest + origin * channels[c].column_stride;
        };
        loop(constants, row(0), row(1), row(2), width, strip.writer.row(0, y));
    }
    return true;
}

void convert_yuv_to_rgb(Strip& strip) {
    const Arguments& pass = strip.work.pass;
    const YuvConstants constants = yuv_constants(strip);
    if (convert_with_nearest_chroma(strip, constants)) return;
    auto loop = yuv_to_rgb_row<ALPHA_LAST, 0, false>;
    with_constant<THREE_BYTES, ALPHA_LAST, ALPHA_FIRST>(pixel_order(strip.writer.packing), [&](auto Order) {
        with_constant<0, 1, 2>(constants.across.before ? 2 : constants.across.after != 0, [&](auto InterpolatedPixels) {
            constexpr int ORDER = decltype(Order)::value;
            loop = constants.luma_shift ? yuv_to_rgb_row<ORDER, InterpolatedPixels.value, true>
                                        : yuv_to_rgb_row<ORDER, InterpolatedPixels.value, false>;
        });
    });
    const int luma_origin = pass.grids[strip.work.structure.layouts[SOURCE].components[0].grid].x.origin;
    Real* lines[2];
    for (Real*& line : lines) line = strip.arena.take<Real>(row_pitch(pass.width / 2 + LANES)) + LANES;
    const Upsampling& down = strip.work.structure.down[strip.work.structure.layouts[SOURCE].components[1].grid];
    const bool rows_share = down.shift && !down.before && !down.after;
    for (int y = strip.top; y < strip.bottom; ++y) {
        if (y == strip.top || y % 2 == 0 || !rows_share) read_chroma(strip, y, lines);
        const Byte* luma = source_rows_for(strip, 0, y).nearest + luma_origin * constants.luma_stride;
        loop(constants, luma, lines[0], lines[1], pass.width, strip.writer.row(0, y));
    }
}

}  // namespace
