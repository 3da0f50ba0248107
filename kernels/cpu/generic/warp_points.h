// Finds where the outputs of a warp lie in the source, and which samples they read.
#pragma once

#include "scratch.h"
#include "vector.h"

namespace {

#include "../../common/warp.h"

// The source points of one vector of outputs.
struct SourcePoints {
    Coordinate<Reals, Ints> x, y;
    Reals coverage;
};

constexpr int CHUNK_VECTORS = CHUNK / LANES;

// Splits LANES positions, which come as two vectors of doubles, into whole numbers and fractions.
INLINE Coordinate<Reals, Ints> split(Doubles low, Doubles high) {
    const Doubles low_whole = floor_of(low), high_whole = floor_of(high);
    return {joined_ints(low_whole, high_whole), joined_floats(low - low_whole, high - high_whole)};
}

// Finds the source points and the coverage of outputs left .. left + count - 1 of row y.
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

// One component group of one source frame, and the rows that receive its interpolated values.
struct WarpSource {
    const Byte* origin;
    long long column_stride;
    long long row_stride;
    int shift;
    // This counts from the first sample of a row to the end of its last sample.
    int row_bytes;
    Grid grid;
    int border;
    float cubic;
    // This is roughly the distance in bytes from a point to the point a few output rows below it.
    long long prefetch_distance;
    // There is a row for each slot. It is null if the slot holds no component.
    Real* rows[MAX_COMPONENTS];
};

// Calls body(x, across, down), with the two footprints, for each vector of the chunk that shows any of the picture.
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
