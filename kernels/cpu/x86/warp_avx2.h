// The AVX2 loops of the warp sampler, for component groups whose pixels are adjacent in memory.
#pragma once

#include <immintrin.h>

#include "../generic/read.h"
#include "../generic/scratch.h"
#include "../generic/vector.h"
#include "../generic/warp_points.h"

namespace {

// Loads two 32-bit words at each lane's byte offset. Plain loads are faster here than two gathers.
template <class Offsets>
INLINE void load_pairs(const Byte* origin, Offsets offsets, Ints* words) {
    const auto pair = [&](int lane) { return _mm256_set1_epi64x(load<long long>(origin + offsets[lane])); };
    const auto four = [&](int lane) {
        return ints(_mm256_blend_epi32(_mm256_blend_epi32(pair(lane), pair(lane + 1), 0xcc),
                                       _mm256_blend_epi32(pair(lane + 4), pair(lane + 5), 0xcc), 0xf0));
    };
    const Ints low = four(0), high = four(2);
    words[0] = SHUFFLE(low, high, 0, 2, 8, 10, 4, 6, 12, 14);
    words[1] = SHUFFLE(low, high, 1, 3, 9, 11, 5, 7, 13, 15);
}

// For each lane, the bytes of Pixels adjacent pixels. They are loaded with as few gathers as possible.
template <int T, int Period, int Pixels>
struct Gathered {
    static constexpr int SIZE = SAMPLE_BYTES<T>, WORDS = (Pixels * Period * SIZE + 3) / 4;
    Ints words[WORDS];

    // Reads the pixels that start at `column`. A word that would pass the end of the row is read from an earlier
    // address, and is then shifted.
    INLINE void read(const WarpSource& source, Ints column, Ints row_offset) {
        if constexpr (WORDS % 2 == 0) {
            const Ints first = column * (Period * SIZE);
            if (!any_lane(first > source.row_bytes - 4 * WORDS)) return read_pairs(source.origin, row_offset + first);
        }
        UNROLL for (int w = 0; w < WORDS; ++w) {
            const Ints wanted = column * (Period * SIZE) + 4 * w;
            const Ints clamped = wanted < source.row_bytes - 4 ? wanted : splat<Ints>(source.row_bytes - 4);
            const __m256i word =
                _mm256_i32gather_epi32(reinterpret_cast<const int*>(source.origin), raw(row_offset + clamped), 1);
            words[w] = ints(_mm256_srlv_epi32(word, raw((wanted - clamped) * 8)));
        }
    }

    INLINE void read_pairs(const Byte* origin, Ints offsets) {
        alignas(32) volatile int at[LANES];  // Going through memory is faster than extracting the lanes.
        *reinterpret_cast<volatile Ints*>(at) = offsets;
        UNROLL for (int w = 0; w < WORDS; w += 2) load_pairs(origin + 4 * w, at, words + w);
    }

    INLINE Reals sample(const WarpSource& source, int pixel, int slot) const {
        const int at = (pixel * Period + slot) * SIZE;
        const Words word = reinterpret_cast<Words>(words[at / 4]) >> 8 * (at % 4) & ~0u >> 8 * (4 - SIZE);
        return value_of<T>(reinterpret_cast<Ints>(word), source.shift);
    }
};

// Interpolates `count` outputs of a group that has Period samples in each pixel.
template <int T, int Taps, int Period>
void warp_gathering(const WarpSource source, const SourcePoints* points, int count) {
    for_each_footprint<Taps>(source, points, count, [&](int x, const auto& across, const auto& down) {
        const auto interpolate_slots = [&](auto sample) {
            UNROLL for (int slot = 0; slot < Period; ++slot) {
                if (!source.rows[slot]) continue;
                store(source.rows[slot] + x,
                      interpolate(across, down, [&](int i, int j) { return sample(i, j, slot); }));
            }
        };
        const Ints offsets =
            down.index[Taps / 2] * int(source.row_stride) + across.index[0] * int(source.column_stride);
        UNROLL for (int lane = 0; lane < LANES; lane += 4) {
            prefetch(source.origin + offsets[lane], 1, source.prefetch_distance);
        }
        if (Taps == 1 || !across.crosses_border) {
            Gathered<T, Period, Taps> rows[Taps];
            UNROLL for (int j = 0; j < Taps; ++j) {
                rows[j].read(source, across.index[0], down.index[j] * int(source.row_stride));
            }
            interpolate_slots([&](int i, int j, int slot) { return rows[j].sample(source, i, slot); });
        } else {
            Gathered<T, Period, 1> pixels[Taps * Taps];
            for (int n = 0; n < Taps * Taps; ++n) {
                pixels[n].read(source, across.index[n % Taps], down.index[n / Taps] * int(source.row_stride));
            }
            interpolate_slots([&](int i, int j, int slot) { return pixels[j * Taps + i].sample(source, 0, slot); });
        }
    });
}

// Interpolates `count` outputs of a bilinear warp of packed bytes, whose taps all lie well inside the picture.
// Such points need no border rule, coverage or clamping. One load reads two adjacent pixels.
template <int Period, bool Projective>
void warp_inside(const WarpSource source, const Warp warp, int left, int y, int count) {
    Doubles x = {};
    UNROLL for (int i = 0; i < LANES / 2; ++i) x[i] = left + i;
    alignas(32) int offsets[CHUNK];
    alignas(32) float fractions[2][CHUNK];
    for (int i = 0; i < count; i += LANES, x += LANES) {
        const Doubles next = x + LANES / 2;
        const auto along = [&](int r) {
            if (!Projective) return split(matrix_row_at(warp, r, x, y), matrix_row_at(warp, r, next, y));
            const auto at = [&](Doubles xs) {
                return matrix_row_at(warp, r, xs, y) * (1.0 / matrix_row_at(warp, 2, xs, y));
            };
            return split(at(x), at(next));
        };
        const Coordinate<Reals, Ints> across = along(0), down = along(1);
        store(offsets + i, down.whole * int(source.row_stride) + across.whole * Period);
        store(fractions[0] + i, across.fraction);
        store(fractions[1] + i, down.fraction);
    }
    for (int i = 0; i < count; i += LANES) {
        UNROLL for (int lane = 0; lane < LANES; lane += 4) {
            prefetch(source.origin + offsets[i + lane], 1, source.prefetch_distance);
        }
        // For each of the two rows, this holds each point's first four bytes and its next four.
        Ints words[2][2];
        UNROLL for (int j = 0; j < 2; ++j) load_pairs(source.origin + j * source.row_stride, offsets + i, words[j]);
        const auto footprint = [&](int axis) {
            const Reals after = load(fractions[axis] + i);
            return Footprint<2, Reals, Ints>{{}, {1.0f - after, after}, false};
        };
        UNROLL for (int slot = 0; slot < Period; ++slot) {
            if (!source.rows[slot]) continue;
            store(source.rows[slot] + i, interpolate(footprint(0), footprint(1), [&](int pixel, int j) {
                      const int at = pixel * Period + slot;
                      const Words word = reinterpret_cast<Words>(words[j][at / 4]);
                      if (at % 4 == 0 || at % 4 == 3) {
                          return to_real(reinterpret_cast<Ints>(at % 4 ? word >> 24 : word & 0xff));
                      }
                      return to_real(
                          shuffle_bytes(raw(words[j][at / 4]), ((LANE_NUMBERS & 3) * 4 + at % 4) | int(0x80808000)));
                  }));
        }
    }
}

// Returns whether `count` outputs from `left` are far enough in front of the horizon that the rounding errors of their
// points are much less than 2^-6 of a sample. No term of a sum may be more than 2^20 times the smallest denominator.
INLINE bool is_well_conditioned(const Warp& warp, int left, int y, int count) {
    double terms = 0;
    for (const double* m = warp.matrix; m < warp.matrix + 9; m += 3) {
        terms += __builtin_fabs(m[0]) * (left + count) + __builtin_fabs(m[1]) * y + __builtin_fabs(m[2]);
    }
    const auto is_large = [&](int x) { return matrix_row_at(warp, 2, double(x), y) > 0x1p-20 * terms; };
    return terms > 0x1p-500 && is_large(left) && is_large(left + count);
}

// Finds the whole vectors that `warp_inside` can make, among `count` outputs from `left`. They are first .. end - 1,
// counted from `left`. Along an output row the source point moves in a straight line, so it is enough to test
// the two ends.
INLINE void find_inside(const WarpSource& source, const Warp& warp, int left, int y, int count, int& first, int& end) {
    first = end = 0;
    if (warp.projective && !is_well_conditioned(warp, left, y, count)) return;
    // Rounding keeps the points of an affine warp in order, but may move those of a projective warp a little.
    const double margin = warp.projective ? 0x1p-6 : 0;
    const auto is_inside = [&](int x) {
        const Point<double> point = source_point(warp, double(left + x), y);
        const double right = point.x + margin, bottom = point.y + margin;
        return point.x >= margin && right * source.column_stride <= source.row_bytes - 8 && point.y >= margin &&
               bottom < source.grid.y.samples - 1 && right < source.grid.x.samples - 1;
    };
    end = count / LANES * LANES;
    while (first < end && !is_inside(first)) first += LANES;
    while (first < end && !is_inside(end - 1)) end -= LANES;
}

}  // namespace
