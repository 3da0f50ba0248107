// The loops that avx512.h declares. CMake compiles only this unit for AVX-512. It uses no standard template, for the
// reason given in loops.cpp.
//
// The last vector of a row is read and written under a mask. Byte permutations do all the sorting of channels.
#include "avx512.h"

#include <immintrin.h>
#include <string.h>

#include "../generic/vector.h"
#include "vertical_sums.h"

namespace {

// Returns the bytes from the start of a pixel to the end of its last component.
INLINE int used_pixel_bytes(const avx512::PackedRgb& pixels) {
    return larger(pixels.slots[0], larger(pixels.slots[1], pixels.slots[2])) + 1;
}

// Does the work of `downsample_to_chroma_row`, for Rows vertical taps and Pairs pairs of horizontal taps.
template <int Rows, int Pairs>
void downsample_row(const float* step_numbers, const avx512::Downsampling downsampling, const Byte* top, int count,
                    Byte* first, Byte* second) {
    float matrix[STEP_NUMBERS];
    memcpy(matrix, step_numbers, sizeof matrix);
    const long long period = downsampling.pixels.period, row_stride = downsampling.row_stride;
    const auto pair = [&](int c) {
        return (2 * LANE_NUMBERS * int(period) + downsampling.pixels.slots[c]) * 0x0101 + (int(period) << 8);
    };
    const __m512i red_green = raw(pair(0) | pair(1) << 16), blue = raw(pair(2));
    __m512i weights[Rows][Pairs][2];
    UNROLL for (int n = 0; n < Rows * Pairs; ++n) {
        const int r = n / Pairs, p = n % Pairs,
                  both = downsampling.down[r] * (downsampling.across[2 * p] | downsampling.across[2 * p + 1] << 8);
        weights[r][p][0] = _mm512_set1_epi16(short(both)), weights[r][p][1] = _mm512_set1_epi32(both);
    }
    // Packing leaves four samples of U and four of V in each 128-bit quarter of the vector.
    Byte sorting[64] = {};
    for (int i = 0; i < 2 * LANES; ++i) {
        const int output = second ? i % LANES : i / 2, c = second ? i / LANES : i % 2;
        sorting[i] = Byte(output / 4 * 16 + 4 * c + output % 4);
    }
    const __m512i order = load<__m512i>(sorting);
    const long long length =
        (2ll * (count - 1) + downsampling.columns - 1) * period + used_pixel_bytes(downsampling.pixels);

    const auto vector = [&](long long x, auto whole) __attribute__((always_inline)) {
        constexpr bool WHOLE = decltype(whole)::value;
        // The luma pass has just read this strip into the cache, so the memory bus is free to prefetch the next strip.
        prefetch(top + 2 * x * period, 2 * CACHE_LINE, 32 * row_stride);
        __m512i sums[2] = {};
        UNROLL for (int n = 0; n < Rows * Pairs; ++n) {
            const int r = n / Pairs, p = n % Pairs;
            const long long at = 2 * (x + p) * period;
            const Byte* from = top + r * row_stride + at;
            const __m512i low = load_bytes<WHOLE>(from, length - at),
                          high = load_bytes<WHOLE>(from + 64, length - at - 64);
            UNROLL for (int i = 0; i < 2; ++i) {
                const __m512i pairs = _mm512_permutex2var_epi8(low, i ? blue : red_green, high);
                sums[i] = _mm512_add_epi16(sums[i], _mm512_maddubs_epi16(pairs, weights[r][p][i]));
            }
        }
        const Ints both = reinterpret_cast<Ints>(sums[0]);
        Reals pixel[MAX_COMPONENTS] = {to_real(raw(both & 0xffff)), to_real(raw(both >> 16)), to_real(sums[1])};
        apply_step<MATRIX, 2>(matrix, pixel, Operands<Reals>{});
        const __m512i words = _mm512_packs_epi32(rounded(pixel[0]), rounded(pixel[1]));
        const __m512i bytes = _mm512_maskz_permutexvar_epi8(~0ull, order, _mm512_packus_epi16(words, words));
        const long long outputs = WHOLE ? LANES : smaller(LANES, int(count - x));
        if (!second) return store_bytes<WHOLE>(first + 2 * x, bytes, 2 * outputs);
        store_bytes<WHOLE>(first + x, bytes, outputs);
        store_bytes<WHOLE>(second + x, _mm512_maskz_shuffle_i32x4(0xffff, bytes, bytes, 1), outputs);
    };
    long long x = 0;
    for (; x + LANES <= count && 2 * (x + Pairs - 1) * period + 128 <= length; x += LANES) vector(x, Constant<true>{});
    for (; x < count; x += LANES) vector(x, Constant<false>{});
}

}  // namespace

namespace avx512 {

Yuv420ToRgb::Yuv420ToRgb(const float* matrix, bool interpolated, int after, int width, int samples, int stride,
                         int pixel_bytes, const int* order)
    : interpolated_(interpolated),
      after_(after),
      width_(width),
      samples_(samples),
      stride_(stride),
      pixel_bytes_(pixel_bytes) {
    memcpy(matrix_, matrix, sizeof matrix_);
    // Packing leaves R and G in one vector, and B and A in another. In each 128-bit quarter, a channel has four even
    // pixels and then four odd ones.
    memset(output_indices_, 0, sizeof output_indices_);
    for (int slot = 0; slot < pixel_bytes; ++slot) {
        const int channel = order[slot] / 2 * 64 + order[slot] % 2 * 8;
        UNROLL for (int pixel = 0; pixel < 2 * LANES; ++pixel) {
            output_indices_[pixel * pixel_bytes + slot] =
                Byte(channel + pixel / 8 * 16 + pixel % 2 * 4 + pixel % 8 / 2);
        }
    }
}

// This converts one row after the other. AVX-512 needs half the instructions of AVX2, so memory is the limit, and
// memory serves a single stream best.
void Yuv420ToRgb::convert(const Yuv420Rows& rows) const {
    with_constant<3, 4>(pixel_bytes_, [&](auto PixelBytes) {
        with_constant<1, 2>(stride_, [&](auto Stride) {
            constexpr int PIXEL_BYTES = decltype(PixelBytes)::value;
            for (int r = 0; r < 1 + (rows.outputs[0] != rows.outputs[1]); ++r) {
                interpolated_ ? convert_row<true, PIXEL_BYTES, Stride.value>(rows, r)
                              : convert_row<false, PIXEL_BYTES, Stride.value>(rows, r);
            }
        });
    });
}

template <bool Interpolated, int PixelBytes, int Stride>
void Yuv420ToRgb::convert_row(const Yuv420Rows rows, int r) const {
    const long long width = width_, samples = samples_, stride = Stride;
    // One load of this many bytes holds the chroma of a vector.
    constexpr int WINDOW = Interpolated && Stride == 2 ? 64 : Interpolated || Stride == 2 ? 32 : 16;
    const Byte* const row = rows.lumas[r];
    Byte* const into = rows.outputs[r];
    Reals numbers[STEP_NUMBERS];
    UNROLL for (int i = 0; i < STEP_NUMBERS; ++i) numbers[i] = splat<Reals>(matrix_[i]);
    const __m512i output_indices[] = {load<__m512i>(output_indices_), load<__m512i>(output_indices_ + 64)};
    const __m512i across[] = {_mm512_set1_epi32(4), _mm512_set1_epi32((4 - after_) | after_ << 16)};
    const __m512i down = _mm512_set1_epi16(short((4 - rows.neighbour_quarters[r]) | rows.neighbour_quarters[r] << 8));
    // These indices select a lane's sample in both chroma rows, and then the next sample in both rows. The last sample
    // of the row stands in for any that would come after it.
    const auto corner_indices = [&](int last) {
        const auto byte_of = [&](Ints sample) { return (sample < last ? sample : splat<Ints>(last)) * int(stride); };
        return (byte_of(LANE_NUMBERS) | byte_of(LANE_NUMBERS + 1) << 16) * 0x0101 + 0x40004000;
    };

    const auto vector = [&](long long x, Ints byte_indices, auto whole) __attribute__((always_inline)) {
        constexpr bool WHOLE = decltype(whole)::value;
        const long long first = x / 2 * stride, remaining = (samples - 1) * stride + 1 - first;
        prefetch(into + PixelBytes * x, 2 * PixelBytes * LANES);
        __m512i corners[2];
        UNROLL for (int c = 0; c < 2; ++c) {
            const auto read = [&](int row) {
                return load_bytes<WHOLE, WINDOW>(rows.chromas[c][row] + first, remaining);
            };
            corners[c] = Interpolated
                             ? _mm512_maddubs_epi16(_mm512_permutex2var_epi8(read(0), raw(byte_indices), read(1)), down)
                             : _mm512_maskz_permutexvar_epi8(LOW_BYTES, raw(byte_indices), read(0));
        }
        const __m512i lumas = load_bytes<WHOLE, 32>(row + x, width - x);
        __m512i values[2][3];
        UNROLL for (int odd = 0; odd < 2; ++odd) {
            const auto chroma = [&](int c) {
                return to_real(Interpolated ? _mm512_madd_epi16(corners[c], across[odd]) : corners[c]);
            };
            const Reals luma = select_bytes_as_reals(lumas, 2 * LANE_NUMBERS + odd), u = chroma(0), v = chroma(1);
            const Reals terms[] = {multiply_add(numbers[2], v, numbers[3]),
                                   multiply_add(numbers[6], v, multiply_add(numbers[5], u, numbers[7])),
                                   multiply_add(numbers[9], u, numbers[11])};
            UNROLL for (int c = 0; c < 3; ++c) values[odd][c] = rounded(multiply_add(numbers[0], luma, terms[c]));
        }
        const auto words = [&](int c) { return _mm512_packs_epi32(values[0][c], values[1][c]); };
        const __m512i red_green = _mm512_packus_epi16(words(0), words(1));
        const __m512i blue_alpha = _mm512_packus_epi16(words(2), _mm512_set1_epi16(255));
        const long long bytes = PixelBytes * (WHOLE ? 2 * LANES : smaller(2 * LANES, int(width - x)));
        UNROLL for (int i = 0; i < 2; ++i) {
            const __m512i pixels = _mm512_permutex2var_epi8(red_green, output_indices[i], blue_alpha);
            store_bytes<WHOLE>(into + PixelBytes * x + 64 * i, pixels, bytes - 64 * i);
        }
    };
    const Ints regular = corner_indices(LANES);
    long long x = 0;
    for (; x + 2 * LANES <= width && x / 2 * stride + WINDOW - 1 <= (samples - 1) * stride; x += 2 * LANES)
        vector(x, regular, Constant<true>{});
    for (; x < width; x += 2 * LANES)
        vector(x, corner_indices(smaller(LANES, int(samples - 1 - x / 2))), Constant<false>{});
}

void rgb_to_luma_row(const float* step_numbers, const PackedRgb pixels, const Byte* row, int width, Byte* into) {
    float matrix[STEP_NUMBERS];
    memcpy(matrix, step_numbers, sizeof matrix);
    const long long period = pixels.period, length = (width - 1) * period + used_pixel_bytes(pixels);
    const auto vectors = [&](long long x, auto whole) __attribute__((always_inline)) {
        constexpr bool WHOLE = decltype(whole)::value;
        prefetch(row + x * period, 4 * CACHE_LINE);
        __m512i values[4];
        UNROLL for (int n = 0; n < 4; ++n) {
            const long long at = (x + n * LANES) * period;
            const __m512i bytes = load_bytes<WHOLE>(row + at, length - at);
            Reals pixel[MAX_COMPONENTS];
            UNROLL for (int c = 0; c < 3; ++c) {
                pixel[c] = select_bytes_as_reals(bytes, LANE_NUMBERS * int(period) + pixels.slots[c]);
            }
            apply_step<MATRIX, 1>(matrix, pixel, Operands<Reals>{});
            values[n] = rounded(pixel[0]);
        }
        const __m512i bytes =
            _mm512_packus_epi16(_mm512_packs_epi32(values[0], values[1]), _mm512_packs_epi32(values[2], values[3]));
        const Ints to_row = (LANE_NUMBERS & 3) * 4 + (LANE_NUMBERS >> 2);
        store_bytes<WHOLE>(into + x, _mm512_maskz_permutexvar_epi32(0xffff, raw(to_row), bytes),
                           WHOLE ? 64 : width - x);
    };
    long long x = 0;
    for (; x + 4 * LANES <= width && (x + 3 * LANES) * period + 64 <= length; x += 4 * LANES)
        vectors(x, Constant<true>{});
    for (; x < width; x += 4 * LANES) vectors(x, Constant<false>{});
}

void downsample_to_chroma_row(const float* matrix, const Downsampling& downsampling, const Byte* from, int count,
                              Byte* first, Byte* second) {
    with_constant<1, 2, 3, 4>(downsampling.rows, [&](auto Rows) {
        (downsampling.columns > 2 ? downsample_row<Rows.value, 2>
                                  : downsample_row<Rows.value, 1>)(matrix, downsampling, from, count, first, second);
    });
}

void sum_four_rows(const Axis& axis, int y, const Byte* top, long long row_stride, int samples, float* into,
                   size_t pitch) {
    ::sum_four_rows(axis, y, top, row_stride, samples, into, pitch);
}

}  // namespace avx512
