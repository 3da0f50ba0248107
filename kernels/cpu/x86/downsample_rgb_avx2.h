// Downsamples packed 8-bit RGB by two, as the chroma pass from RGB to subsampled YUV does.
//
// This is a special case of the separable sampler, in which the taps of each output start two pixels after those of the
// output before. If the weights are whole eighths, every sum is exact, so integers give the same values as floats.
// Outputs at the edges have other weights, and use floats.
#pragma once

#include <immintrin.h>

#include "../generic/read.h"
#include "../generic/scratch.h"
#include "../generic/strip.h"
#include "../generic/vector.h"
#include "../generic/write.h"
#include "avx512.h"
#include "packed_rgb.h"

namespace {

constexpr int DOWNSAMPLE_TAPS = 4;
// The luma pass has just read this strip into the cache, so the memory bus is free to prefetch the next strip.
constexpr int PREFETCH_ROWS = 32;

// Returns whether an output's weights are whole eighths that add up to 1. If so, `eighths` holds them.
INLINE bool find_eighths(const Axis& axis, int output, int (&eighths)[DOWNSAMPLE_TAPS]) {
    const Real* weights = static_cast<const Real*>(axis.weights) + size_t(output) * axis.taps;
    int total = 0;
    for (int tap = 0; tap < DOWNSAMPLE_TAPS; ++tap) {
        const Real scaled = tap < axis.taps ? 8 * weights[tap] : 0;
        if (!(scaled >= 0 && scaled <= 8) || scaled != Real(int(scaled))) return false;
        total += eighths[tap] = int(scaled);
    }
    return total == 8;
}

// Returns whether this loop can run the pass. It looks at the taps in the middle of the picture.
INLINE bool matches_downsample_rgb(const Work& work) {
    ComponentGroup group;
    if (work.structure.sampler != SEPARABLE || work.pass.width < 4 * LANES || !is_packed_rgb(work, group)) return false;
    const Grid& grid = work.pass.grids[group.grid];
    const int middle = work.pass.width / 2;
    int eighths[DOWNSAMPLE_TAPS];
    return grid.x.taps <= DOWNSAMPLE_TAPS && grid.y.taps <= DOWNSAMPLE_TAPS && find_eighths(grid.x, middle, eighths) &&
           grid.x.start[middle + 1] == grid.x.start[middle] + 2 && find_eighths(grid.y, work.pass.height / 2, eighths);
}

// Downsamples the rows of one strip. An output is "regular" if it has the same weights as the middle output, and its
// taps start where a spacing of two pixels puts them.
class Downsampler {
  public:
    INLINE explicit Downsampler(const Strip& strip) : strip_(strip) {
        is_packed_rgb(strip.work, group_);
        grid_ = strip.work.pass.grids[group_.grid];
        const Axis& axis = grid_.x;
        const int width = strip.work.pass.width, middle = width / 2;
        find_eighths(axis, middle, across_);
        const Real* weights = static_cast<const Real*>(axis.weights);
        const auto is_regular = [&](int x) {
            bool same = axis.start[x] == axis.start[middle] + 2 * (x - middle);
            for (int t = 0; t < axis.taps; ++t) same &= weights[x * axis.taps + t] == weights[middle * axis.taps + t];
            return same;
        };
        for (left_ = 0; !is_regular(left_);) ++left_;
        for (right_ = width; !is_regular(right_ - 1);) --right_;
        int uneven = memcmp(weights + left_ * axis.taps, weights + (left_ + 1) * axis.taps,
                            sizeof(Real) * (right_ - left_ - 1) * axis.taps);
        for (int x = left_ + 1; x < right_; ++x) uneven |= axis.start[x] - axis.start[x - 1] - 2;
        if (uneven) right_ = left_;
        regular_end_ = right_;
        // Two outputs share a load of 16 bytes, which must end within the row's samples.
        const long long row_bytes = (axis.samples - 1ll) * group_.period + group_.slots;
        const int last_pair = axis.taps > 2 ? 2 : 0;
        while (right_ - left_ >= 2 && (axis.start[right_ - 2] + last_pair) * 1ll * group_.period + 16 > row_bytes)
            --right_;
    }

    // Writes outputs x .. x + count - 1 of row y to `rows`, with one row for each component.
    INLINE void sample(int x, int y, int count, Real* rows) const {
        int down[DOWNSAMPLE_TAPS];
        int left = larger(x, left_), right = smaller(x + count, right_);
        if (right - left >= LANES && find_eighths(grid_.y, y, down)) {
            sum_integers(left, y, right - left, down, [=](int at, Reals(&pixel)[MAX_COMPONENTS]) {
                UNROLL for (int c = 0; c < 3; ++c) store(rows + c * CHUNK_PITCH + (at - x), pixel[c] * (1 / 64.0f));
            });
        } else {
            left = right = x;
        }
        for (int i = x; i < left; ++i) sum_floats(i, y, rows + (i - x));
        for (int i = right; i < x + count; ++i) sum_floats(i, y, rows + (i - x));
    }

    // Converts and writes all of row y in the usual case: the only step is a matrix, and the result is 8-bit U and V,
    // either planar or interleaved. In any other case it does nothing and returns false. `rows` is scratch memory.
    INLINE bool to_chroma(int y, Real* rows) const {
        const Structure& structure = strip_.work.structure;
        const Layout& result = structure.layouts[RESULT];
        int down[DOWNSAMPLE_TAPS];
        if (structure.step_count != 1 || structure.steps[0].kind != MATRIX || structure.steps[0].count != 2 ||
            result.type != UINT8 || result.count != 2 || right_ - left_ < LANES || !find_eighths(grid_.y, y, down)) {
            return false;
        }
        const int width = strip_.work.pass.width, right = strip_.work.with_avx512 ? regular_end_ : right_;
        if (left_ > CHUNK || width - right > CHUNK) return false;
        const Packing& packing = strip_.writer.packing;
        const float* step_numbers = static_cast<const float*>(strip_.work.numbers);
        // This matrix has its rows in the result's memory order, and takes sums in 64ths.
        float matrix[STEP_NUMBERS] = {};
        for (int i = 0; i < 8; ++i) {
            matrix[i] = step_numbers[4 * packing.order[i / 4] + i % 4] * (i % 4 < 3 ? 1 / 64.0f : 1);
        }
        const bool paired = packing.planes == 1;
        Byte *first = strip_.writer.row(0, y), *second = strip_.writer.row(packing.planes - 1, y);
        const Ints byte_indices = paired ? Ints{0x05010400, 0x07030602, 0, 0, 0x05010400, 0x07030602} : Ints{};
        const auto write = [=](int x, Reals(&pixel)[MAX_COMPONENTS]) {
            apply_step<MATRIX, 2>(matrix, pixel, Operands<Reals>{});
            const __m256i words = _mm256_packs_epi32(_mm256_cvtps_epi32(pixel[0]), _mm256_cvtps_epi32(pixel[1]));
            const __m256i bytes = _mm256_packus_epi16(words, words);
            if (paired) {
                store(first + 2 * x,
                      _mm256_castsi256_si128(_mm256_permute4x64_epi64(raw(shuffle_bytes(bytes, byte_indices)), 8)));
            } else {
                const __m128i planes = _mm256_castsi256_si128(raw(permute(ints(bytes), TO_ROW)));
                _mm_storeu_si64(first + x, planes);
                _mm_storeh_pi(reinterpret_cast<__m64*>(second + x), _mm_castsi128_ps(planes));
            }
        };
        if (strip_.work.with_avx512) {
            avx512::Downsampling downsampling = {packed_rgb_of(group_),    grid_.y.taps, grid_.x.taps, {}, {},
                                                 group_.channel.row_stride};
            memcpy(downsampling.down, down, sizeof down), memcpy(downsampling.across, across_, sizeof across_);
            const Byte* top = sample_at(group_.channel, strip_.frame, grid_.x.start[left_], grid_.y.start[y]);
            avx512::downsample_to_chroma_row(matrix, downsampling, top, right - left_, first + (1 + paired) * left_,
                                             paired ? nullptr : second + left_);
        } else {
            sum_integers(left_, y, right_ - left_, down, write);
        }
        for (int end = 0; end < 2; ++end) {
            const int from = end ? right : 0, count = end ? width - from : left_;
            for (int i = 0; i < count; ++i) sum_floats(from + i, y, rows + i);
            if (count) strip_.apply_steps_and_write(rows, CHUNK_PITCH, from, y, count);
        }
        return true;
    }

  private:
    // Calls take(x, pixel) for each vector of regular outputs. The sums in `pixel` are in 64ths.
    template <class Take>
    INLINE void sum_integers(int left, int y, int count, const int (&down)[DOWNSAMPLE_TAPS], Take take) const {
        with_constant<1, 2, 3, 4>(grid_.y.taps, [&](auto Rows) {
            with_constant<3, 4>(group_.period, [&](auto Period) {
                constexpr int ROWS = decltype(Rows)::value;
                if (grid_.x.taps > 2) return sum_rows_and_pairs<ROWS, 2, Period.value>(left, y, count, down, take);
                sum_rows_and_pairs<ROWS, 1, Period.value>(left, y, count, down, take);
            });
        });
    }

    // Does the work of `sum_integers`, for Rows vertical taps and Pairs pairs of horizontal taps.
    template <int Rows, int Pairs, int Period, class Take>
    void sum_rows_and_pairs(int left, int y, int count, const int (&down)[DOWNSAMPLE_TAPS], const Take take) const {
        const Byte* top = sample_at(group_.channel, strip_.frame, grid_.x.start[left], grid_.y.start[y]);
        constexpr long long period = Period;
        const long long row_stride = group_.channel.row_stride;
        // Each half becomes the bytes RR GG BB 00 of one pair of pixels, followed by those of the next pair.
        const auto pair = [&](int c) { return slot_of(group_, c) * 0x0101 + (int(period) << 8); };
        const Ints byte_indices =
            ((LANE_NUMBERS & 1) ? splat<Ints>(pair(2) | int(0x80800000)) : splat<Ints>(pair(0) | pair(1) << 16)) +
            (LANE_NUMBERS & 2) * int(period) * 0x01010101;
        __m256i weights[Rows][Pairs];
        UNROLL for (int r = 0; r < Rows; ++r) {
            UNROLL for (int p = 0; p < Pairs; ++p) {
                weights[r][p] = _mm256_set1_epi16(short(down[r] * (across_[2 * p] | across_[2 * p + 1] << 8)));
            }
        }
        for (int next = 0; next < count; next += LANES) {
            const int x = smaller(next, count - LANES);
            prefetch(top + 2 * x * period, 1, PREFETCH_ROWS * row_stride);
            __m256i sums[2] = {};  // The first holds outputs 0, 1, 4 and 5. The second holds 2, 3, 6 and 7.
            UNROLL for (int r = 0; r < Rows; ++r) {
                UNROLL for (int n = 0; n < 2 * Pairs; ++n) {
                    const Byte* from = top + r * row_stride + (2 * x + n % 2 * 4 + n / 2 * 2) * period;
                    const __m256i pairs = raw(shuffle_bytes(load_halves(from, from + 8 * period), byte_indices));
                    sums[n % 2] = _mm256_add_epi16(sums[n % 2], _mm256_maddubs_epi16(pairs, weights[r][n / 2]));
                }
            }
            const Ints red_green = SHUFFLE(ints(sums[0]), ints(sums[1]), 0, 2, 8, 10, 4, 6, 12, 14);
            const Ints blue = SHUFFLE(ints(sums[0]), ints(sums[1]), 1, 3, 9, 11, 5, 7, 13, 15);
            Reals pixel[MAX_COMPONENTS] = {to_real(red_green & 0xffff), to_real(red_green >> 16), to_real(blue)};
            take(left + x, pixel);
        }
    }

    // Computes one output in the same way as the separable sampler, with a lane for each component.
    void sum_floats(int x, int y, Real* into) const {
        const Channel* channels = strip_.work.pass.channels[SOURCE];
        const auto weight_of = [](const Axis& axis, int output) {
            const Real* weights = static_cast<const Real*>(axis.weights) + size_t(output) * axis.taps;
            return [=](int, int tap) { return splat<Reals>(weights[tap]); };
        };
        const auto column = [&](int, int i) {
            const auto pixel = [&](int, int j) {
                const auto component = [&](int c) {
                    return *sample_at(channels[c], strip_.frame, grid_.x.start[x] + i, grid_.y.start[y] + j);
                };
                return to_real(Ints{component(0), component(1), component(2)});
            };
            Reals sum[1];
            sum_block(0, grid_.y.taps, weight_of(grid_.y, y), pixel, sum);
            return sum[0];
        };
        Reals sum[1];
        sum_block(0, grid_.x.taps, weight_of(grid_.x, x), column, sum);
        UNROLL for (int c = 0; c < 3; ++c) into[c * CHUNK_PITCH] = sum[0][c];
    }

    const Strip& strip_;
    ComponentGroup group_;
    Grid grid_;
    int across_[DOWNSAMPLE_TAPS];
    int left_, right_;  // AVX2 can sum outputs left_ .. right_ - 1 in integers.
    int regular_end_;   // AVX-512 can go on to here, because it can mask its loads.
};

void convert_downsample_rgb(Strip& strip) {
    const Downsampler downsampler(strip);
    const int width = strip.work.pass.width;
    Real* rows = strip.arena.take<Real>(MAX_COMPONENTS * CHUNK_PITCH);
    for (int y = strip.top; y < strip.bottom; ++y) {
        if (downsampler.to_chroma(y, rows)) continue;
        for (int x = 0; x < width; x += CHUNK) {
            const int count = smaller(CHUNK, width - x);
            downsampler.sample(x, y, count, rows);
            strip.apply_steps_and_write(rows, CHUNK_PITCH, x, y, count);
        }
    }
}

}  // namespace
