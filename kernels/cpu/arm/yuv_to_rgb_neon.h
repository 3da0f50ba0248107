// Converts 8-bit YUV with horizontally subsampled chroma to packed 8-bit RGB. One loop does the upsampling, the matrix
// and the packing.
//
// Interpolated chroma is an exact integer number of sixteenths, so it is computed in 16-bit lanes. The matrix has the
// order of operations of the MATRIX step.
#pragma once

#include <arm_neon.h>

#include "../generic/direct.h"
#include "../generic/read.h"
#include "../generic/shorts.h"
#include "../generic/strip.h"
#include "../generic/vector.h"
#include "../generic/write.h"
#include "structures_neon.h"

namespace {

constexpr int YUV_PIXELS = BLOCK<1>;

// Returns whether every result of a matrix fits in 16 bits, for any three bytes.
INLINE bool fits_16_bits(const Real* matrix) {
    for (const Real* row = matrix; row < matrix + 12; row += 4) {
        const auto size = [&](int i) { return __builtin_fabsf(row[i]); };
        if (!(255 * (size(0) + size(1) + size(2)) + size(3) < 32000)) return false;
    }
    return true;
}

// Returns whether this loop can run the pass. The strides must be those of I420, NV12 or YUYV.
INLINE bool matches_yuv_to_rgb(const Work& work) {
    const Structure& structure = work.structure;
    const Layout& source = structure.layouts[SOURCE];
    if (structure.sampler != DIRECT || structure.step_count != 1 || structure.steps[0].kind != MATRIX ||
        structure.steps[0].count != 3 || source.count != 3 || source.type != UINT8) {
        return false;
    }
    const int luma = source.components[0].grid, chroma = source.components[1].grid;
    const Channel* channels = work.pass.channels[SOURCE];
    const long long stride = channels[1].column_stride;
    return byte_order_of(work) != OTHER_ORDER && work.pass.opaque == 255 &&
           (stride == 1 || stride == 2 || stride == 4) && channels[0].column_stride == (stride == 4 ? 2 : 1) &&
           channels[2].column_stride == stride && source.components[2].grid == chroma &&
           structure.across[luma].shift == 0 && structure.down[luma].shift == 0 &&
           structure.across[chroma].shift == 1 && structure.across[chroma].before == 0 &&
           fits_16_bits(static_cast<const Real*>(work.numbers));
}

// What one output row reads.
struct YuvRow {
    const Byte* luma;
    // For U and for V, these are the nearest row and its neighbour.
    const Byte* chromas[2][2];
    // The output takes this many quarters of the neighbouring row. Odd pixels take `after` quarters of the next sample.
    int quarters, after;
    // These are the rows of the matrix, in the order of the colours in memory.
    Reals matrix[3];
};

// Loads eight bytes that lie Stride bytes apart. It also reads the gap after the last one.
template <int Stride>
INLINE uint8x8_t load_chroma(const Byte* from) {
    if constexpr (Stride == 1) return vld1_u8(from);
    if constexpr (Stride == 2) return vld2_u8(from).val[0];
    if constexpr (Stride == 4) return vld4_u8(from).val[0];
}

// The pixels of a block are in four vectors: the even and the odd ones of the first eight, and then those of the rest.
// This reads one chroma component for them, from the sample that is `at` bytes into its rows.
template <int Stride, bool Interpolated>
INLINE void read_chroma_block(const YuvRow& row, const Byte* const (&rows)[2], size_t at, Reals (&values)[4]) {
    if constexpr (Interpolated) {
        const auto quarters_at = [&](size_t i) {
            const uint16x8_t nearest = vmull_u8(load_chroma<Stride>(rows[0] + i), vdup_n_u8(4 - row.quarters));
            return vmlal_u8(nearest, load_chroma<Stride>(rows[1] + i), vdup_n_u8(row.quarters));
        };
        const uint16x8_t even = quarters_at(at);
        const uint16x8_t odd = vmlaq_n_u16(vmulq_n_u16(even, 4 - row.after), quarters_at(at + Stride), row.after);
        values[0] = vcvtq_n_f32_u32(vmovl_u16(vget_low_u16(even)), 2);
        values[1] = vcvtq_n_f32_u32(vmovl_u16(vget_low_u16(odd)), 4);
        values[2] = vcvtq_n_f32_u32(vmovl_high_u16(even), 2);
        values[3] = vcvtq_n_f32_u32(vmovl_high_u16(odd), 4);
    } else {
        const uint16x8_t samples = vmovl_u8(load_chroma<Stride>(rows[0] + at));
        values[0] = values[1] = vcvtq_f32_u32(vmovl_u16(vget_low_u16(samples)));
        values[2] = values[3] = vcvtq_f32_u32(vmovl_high_u16(samples));
    }
}

// Converts whole blocks of YUV_PIXELS pixels. The rows must go on for one more pixel, and two more chroma samples.
template <int Order, int Stride, bool Interpolated>
void yuv_to_rgb_blocks(const YuvRow& given, size_t blocks, Byte* into) {
    constexpr int COUNT = pixel_bytes_of(Order), LUMA_STRIDE = Stride == 4 ? 2 : 1;
    YuvRow row = given;  // With a copy, the compiler knows that the stores below cannot change it.
    for (size_t block = 0; block < blocks; ++block) {
        Reals y[4], u[4], v[4];
        const uint8x16_t luma = load_channels<1, LUMA_STRIDE>(row.luma + block * YUV_PIXELS * LUMA_STRIDE).vectors[0];
        UNROLL for (int i = 0; i < 4; ++i) {
            y[i] = to_real(shuffle_bytes(luma, (2 * LANE_NUMBERS + i % 2 + i / 2 * 8) | ~0xff));
        }
        read_chroma_block<Stride, Interpolated>(row, row.chromas[0], block * YUV_PIXELS / 2 * Stride, u);
        read_chroma_block<Stride, Interpolated>(row, row.chromas[1], block * YUV_PIXELS / 2 * Stride, v);

        Channels<COUNT> pixels;
        if constexpr (COUNT == 4) pixels.vectors[Order == STARTS_WITH_ALPHA ? 0 : 3] = vdupq_n_u8(255);
        UNROLL for (int c = 0; c < 3; ++c) {
            // Without this, GCC gives each of the twelve numbers its own register, and runs out of them.
            asm("" : "+w"(row.matrix[c]));
            const Reals numbers = row.matrix[c];
            // The conversion rounds ties to even, and the narrowing saturates.
            const auto rounded = [&](int i) {
                Reals sum = vfmaq_laneq_f32(vdupq_laneq_f32(numbers, 3), u[i], numbers, 1);
                sum = vfmaq_laneq_f32(sum, v[i], numbers, 2);
                return as<int16x8_t>(vcvtnq_s32_f32(vfmaq_laneq_f32(sum, y[i], numbers, 0)));
            };
            pixels.vectors[c + (Order == STARTS_WITH_ALPHA)] =
                vqmovun_high_s16(vqmovun_s16(vtrn1q_s16(rounded(0), rounded(1))), vtrn1q_s16(rounded(2), rounded(3)));
        }
        store_channels<1>(into + block * YUV_PIXELS * COUNT, pixels);
    }
}

typedef void (*YuvLoop)(const YuvRow&, size_t, Byte*);

INLINE YuvLoop choose_yuv_loop(int order, int stride, bool interpolated) {
    YuvLoop loop = nullptr;
    with_constant<ONLY_COLOURS, ENDS_IN_ALPHA, STARTS_WITH_ALPHA>(order, [&](auto Order) {
        with_constant<1, 2, 4>(stride, [&](auto Stride) {
            constexpr int ORDER = decltype(Order)::value;
            loop = interpolated ? yuv_to_rgb_blocks<ORDER, Stride.value, true>
                                : yuv_to_rgb_blocks<ORDER, Stride.value, false>;
        });
    });
    return loop;
}

void convert_yuv_to_rgb(Strip& strip) {
    const Work& work = strip.work;
    const Layout& source = work.structure.layouts[SOURCE];
    const Packing& packing = strip.writer.packing;
    const int chroma = source.components[1].grid, order = byte_order_of(work), width = work.pass.width;
    const Axis &luma_axis = work.pass.grids[source.components[0].grid].x, &axis = work.pass.grids[chroma].x;
    const int luma_stride = int(work.pass.channels[SOURCE][0].column_stride);
    const int stride = int(work.pass.channels[SOURCE][1].column_stride);

    YuvRow row = {};
    row.after = work.structure.across[chroma].after;
    const Real* matrix = static_cast<const Real*>(work.numbers);
    for (int c = 0; c < 3; ++c) row.matrix[c] = load(matrix + 4 * packing.order[c + (order == STARTS_WITH_ALPHA)]);
    const bool interpolated = row.after || work.structure.down[chroma].before || work.structure.down[chroma].after;
    const YuvLoop loop = choose_yuv_loop(order, stride, interpolated), planar = choose_yuv_loop(order, 1, interpolated);

    // The last pixels of a row, which fill at most two blocks, go through planar copies. Those repeat the last chroma
    // sample, and so no byte outside the row is read or written.
    const int samples = axis.samples - axis.origin;
    const int blocks = smaller(width - 1, 2 * samples - 4) / YUV_PIXELS;
    const int done = blocks * YUV_PIXELS, rest = width - done;
    Byte luma[2 * YUV_PIXELS] = {}, chromas[2][2][YUV_PIXELS + 1] = {}, pixels[2 * YUV_PIXELS * 4];
    YuvRow copy = row;
    copy.luma = luma;
    for (int i = 0; i < 4; ++i) copy.chromas[i / 2][i % 2] = chromas[i / 2][i % 2];

    for (int y = strip.top; y < strip.bottom; ++y) {
        row.luma = source_rows_for(strip, 0, y).nearest + luma_axis.origin * luma_stride;
        for (int c = 0; c < 2; ++c) {
            const UpsamplingRows rows = source_rows_for(strip, 1 + c, y);
            row.chromas[c][0] = rows.nearest + axis.origin * stride;
            row.chromas[c][1] = rows.neighbour + axis.origin * stride;
            copy.quarters = row.quarters = rows.quarters;
        }
        Byte* into = strip.writer.row(0, y);
        loop(row, blocks, into);

        for (int x = 0; x < rest; ++x) luma[x] = row.luma[(done + x) * luma_stride];
        for (int x = 0; x <= rest / 2; ++x) {
            const int at = smaller(done / 2 + x, samples - 1) * stride;
            UNROLL for (int i = 0; i < 4; ++i) chromas[i / 2][i % 2][x] = row.chromas[i / 2][i % 2][at];
        }
        planar(copy, (rest + YUV_PIXELS - 1) / YUV_PIXELS, pixels);
        memcpy(into + done * packing.count, pixels, size_t(rest) * packing.count);
    }
}

}  // namespace
