// Finds where the outputs of a warp lie in the source, and which samples they read.
#pragma once

#include "scratch.h"
#include "vector.h"

namespace {

#include "../../common/warp.h"

struct SourcePoints {
    Coordinate<Reals, Ints> x, y;
    Reals coverage;
};

constexpr int CHUNK_VECTORS = CHUNK / LANES;

INLINE Coordinate<Reals, Ints> split(Doubles low, Doubles high) {
    const Doubles low_whole = floor_of(low), high_whole = floor_of(high);
    return {joined_ints(low_whole, high_whole), joined_floats(low - low_whole, high - high_whole)};
}

void find_points(const Work& work, int left, int y, int count, SourcePoints* __restrict points,
                 Real* __restrict coverage) {
    const Arguments& pass = work.pass;
    const Warp warp = pass.warp;
    const bool nearest = work.structure.warp_taps[0] == 1;
    Doubles x = {};
    UNROLL for (int i = 0; i < LANES / 2; ++i) x[i] = left + i;
    for (int i = 0; i < count; i += LANES, x += LANES) {
        const Point<Doubles> low = source_point(warp, x, y), high = source_point(warp, x + LANES / 2, y);
        SourcePoints& point = points[i / LANES];
        point.x = split(low.x, high.x);
        point.y = split(low.y, high.y);
        point.coverage = coverage_at(pass, point.x, point.y, joined_floats(low.in_front, high.in_front), nearest);
        store(coverage + i, point.coverage);
    }
}

// One bundle of one frame, and a row for each of its slots (null for one that holds no component).
struct WarpSource {
    const Byte* origin;
    long long column_stride;
    long long row_stride;
    int shift;
    int row_bytes;  // from the first sample of a row to the end of its last
    Grid grid;
    int border;
    float cubic;
    long long prefetch_distance;  // roughly where a point will be, some output rows further down
    Real* rows[MAX_COMPONENTS];
};

// Calls body(x, across, down) for each vector of the chunk that shows any of the picture.
template <int Taps, class Body>
INLINE void for_each_footprint(const WarpSource& source, const SourcePoints* points, int count, Body body) {
    for (int x = 0; x < count; x += LANES) {
        const SourcePoints& point = points[x / LANES];
        if (!any_lane(point.coverage > 0)) continue;
        body(x, footprint_along<Taps>(point.x, source.grid.x, source.border, source.cubic),
             footprint_along<Taps>(point.y, source.grid.y, source.border, source.cubic));
    }
}

}  // namespace
