// Finds where the outputs of a warp lie in the source, and which samples they read.
#pragma once

#include "scratch.h"
#include "vector.h"

namespace {

#include "../../common/warp.h"

struct Spot {
    Coordinate<Reals, Ints> x, y;
    Reals coverage;
};

constexpr int CHUNK_SPOTS = CHUNK / LANES;

INLINE Coordinate<Reals, Ints> split(Doubles low, Doubles high) {
    const Doubles low_whole = floor_of(low), high_whole = floor_of(high);
    return {joined_ints(low_whole, high_whole), joined_floats(low - low_whole, high - high_whole)};
}

void find_spots(const Work& work, int left, int y, int count, Spot* __restrict spots, Real* __restrict coverage) {
    const Arguments& pass = work.pass;
    const Warp warp = pass.warp;
    const bool nearest = work.structure.warp_taps[0] == 1;
    Doubles x = {};
    UNROLL for (int i = 0; i < LANES / 2; ++i) x[i] = left + i;
    for (int i = 0; i < count; i += LANES, x += LANES) {
        const Point<Doubles> low = source_point(warp, x, y), high = source_point(warp, x + LANES / 2, y);
        Spot& spot = spots[i / LANES];
        spot.x = split(low.x, high.x);
        spot.y = split(low.y, high.y);
        spot.coverage = coverage_at(pass, spot.x, spot.y, joined_floats(low.ahead, high.ahead), nearest);
        store(coverage + i, spot.coverage);
    }
}

// One bundle of one frame, and a row for each of its slots (null for one that holds no component).
struct Warped {
    const Byte* origin;
    long long column_stride;
    long long row_stride;
    int shift;
    int row_bytes;  // from the first sample of a row to the end of its last
    Grid grid;
    int border;
    float cubic;
    long long ahead;  // roughly where a point will be, some output rows further down
    Real* rows[MAX_COMPONENTS];
};

// Calls body(x, across, down) for each vector of the chunk that shows any of the picture.
template <int Taps, class Body>
INLINE void for_each_reach(const Warped& source, const Spot* spots, int count, Body body) {
    for (int x = 0; x < count; x += LANES) {
        const Spot& spot = spots[x / LANES];
        if (!any_lane(spot.coverage > 0)) continue;
        body(x, reach_along<Taps>(spot.x, source.grid.x, source.border, source.cubic),
             reach_along<Taps>(spot.y, source.grid.y, source.border, source.cubic));
    }
}

}  // namespace
