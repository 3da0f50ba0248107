// The warp sampler. It finds the source points of a chunk, and then interpolates each component group at those points.
#pragma once

#include "read.h"
#include "scratch.h"
#include "strip.h"
#include "vector.h"
#include "warp_points.h"
#ifdef WITH_AVX2
#include "../x86/warp_avx2.h"
#endif

namespace {

// Interpolates `count` outputs. It loads one sample at a time, so it works with any strides.
template <int T, int Taps>
void warp_any_strides(const WarpSource source, const SourcePoints* points, int count) {
    for_each_footprint<Taps>(source, points, count, [&](int x, const auto& across, const auto& down) {
        for (int slot = 0; slot < MAX_COMPONENTS; ++slot) {
            if (!source.rows[slot]) continue;
            const Byte* origin = source.origin + slot * SAMPLE_BYTES<T>;
            store(source.rows[slot] + x, interpolate(across, down, [&](int i, int j) {
                      Ints elements = {};
                      for (int lane = 0; lane < LANES; ++lane) {
                          elements[lane] =
                              load_element<SAMPLE_BYTES<T>>(origin + down.index[j][lane] * source.row_stride +
                                                            across.index[i][lane] * source.column_stride);
                      }
                      return value_of<T>(elements, source.shift);
                  }));
        }
    });
}

typedef void (*WarpLoop)(WarpSource, const SourcePoints*, int);

// Returns the fastest loop that can interpolate this group.
INLINE WarpLoop choose_warp_loop(int type, int taps, [[maybe_unused]] int period,
                                 [[maybe_unused]] const WarpSource& source) {
    WarpLoop loop = nullptr;
    with_constant<UINT8, UINT16, FLOAT32>(type, [&](auto T) {
        with_constant<1, 2, 4>(taps, [&](auto Taps) {
            constexpr int TYPE = decltype(T)::value, TAPS = Taps.value;
            loop = warp_any_strides<TYPE, TAPS>;
#ifdef WITH_AVX2
            const long long extent = magnitude(source.row_stride) * source.grid.y.samples + source.row_bytes;
            if (source.row_bytes < 4 || extent > 0x7fffffff) return;  // A gather's offsets have only 32 bits.
            with_constant<1, 2, 3, 4>(period, [&](auto P) { loop = warp_gathering<TYPE, TAPS, P.value>; });
#endif
        });
    });
    return loop;
}

// Returns the distance in bytes from a source point to the point four output rows below it. A processor's own
// prefetcher cannot predict a diagonal walk through the rows. This ignores perspective, which can only cost time.
INLINE long long prefetch_distance_of(const Warp& warp, const Grid& grid, const Channel& channel) {
    const auto along = [&](int row, const Axis& axis, long long stride) {
        const double pixels = 4 * warp.matrix[3 * row + 1] / (warp.projective ? warp.matrix[8] : 1);
        const bool near = pixels > -axis.samples && pixels < axis.samples;
        return near ? static_cast<long long>(pixels) / (1 << axis.shift) * stride : 0;
    };
    return along(0, grid.x, channel.column_stride) + along(1, grid.y, channel.row_stride);
}

void convert_warp(Strip& strip) {
    const Work& work = strip.work;
    const Layout& layout = work.structure.layouts[SOURCE];
    Real* rows = strip.arena.take<Real>(MAX_COMPONENTS * CHUNK_PITCH);
    SourcePoints* points = strip.arena.take<SourcePoints>(CHUNK_VECTORS);

    ComponentGroup groups[MAX_COMPONENTS];
    WarpSource sources[MAX_COMPONENTS];
    WarpLoop loops[MAX_COMPONENTS];
    const int group_count = find_groups(work, groups);
    for (int b = 0; b < group_count; ++b) {
        const ComponentGroup& group = groups[b];
        const Channel& channel = group.channel;
        const Grid& grid = work.pass.grids[group.grid];
        const int row_bytes = ((grid.x.samples - 1) * group.period + group.slots) * sample_bytes(layout.type);
        sources[b] = {sample_at(channel, strip.frame, 0, 0),
                      channel.column_stride,
                      channel.row_stride,
                      layout.shift,
                      row_bytes,
                      grid,
                      work.pass.warp.border,
                      work.pass.warp.cubic[group.grid],
                      prefetch_distance_of(work.pass.warp, grid, channel),
                      {}};
        for (int slot = 0; slot < group.slots; ++slot) {
            if (group.components[slot] >= 0) sources[b].rows[slot] = rows + group.components[slot] * CHUNK_PITCH;
        }
        loops[b] = choose_warp_loop(layout.type, work.structure.warp_taps[group.grid], group.period, sources[b]);
    }

#ifdef WITH_AVX2
    void (*inside)(WarpSource, Warp, int, int, int) = nullptr;
    const Grid& grid = sources[0].grid;
    if (group_count == 1 && layout.type == UINT8 && !grid.x.shift && !grid.y.shift) {
        with_constant<1, 3, 4>(groups[0].period, [&](auto P) {
            if (loops[0] != warp_gathering<UINT8, 2, P.value>) return;
            inside = work.pass.warp.projective ? warp_inside<P.value, true> : warp_inside<P.value, false>;
        });
    }
#endif

    // The inner loop goes down the strip, so that a rotated picture's lines are used again while they are in the cache.
    for (int x = 0; x < work.pass.width; x += CHUNK) {
        const int count = smaller(CHUNK, work.pass.width - x);
        for (int y = strip.top; y < strip.bottom; ++y) {
            const auto warp_general = [&](int from, int end) {
                if (from == end) return;
                find_points(work, x + from, y, end - from, points, strip.coverage());
                for (int b = 0; b < group_count; ++b) loops[b](sources[b], points, end - from);
                strip.apply_steps_and_write(rows, CHUNK_PITCH, x + from, y, end - from);
            };
            int first = 0, end = 0;
#ifdef WITH_AVX2
            if (inside) find_inside(sources[0], work.pass.warp, x, y, count, first, end);
            if (first < end) {
                inside(sources[0], work.pass.warp, x + first, y, end - first);
                strip.apply_steps_and_write(rows, CHUNK_PITCH, x + first, y, end - first, true);
            }
#endif
            warp_general(0, first < end ? first : count);
            warp_general(first < end ? end : count, count);
        }
    }
}

}  // namespace
