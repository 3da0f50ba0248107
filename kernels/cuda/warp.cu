// The warp sampler: a thread for each output pixel. Neighbours share their taps through the cache.

INLINE Coordinate<float, int> split(double position) {
    const double whole = floor_of(position);
    return {static_cast<int>(whole), static_cast<float>(position - whole)};
}

template <int G, bool Wide>
INLINE void sample_grid(const Arguments& pass, int frame, Coordinate<float, int> x, Coordinate<float, int> y,
                        float (&pixel)[MAX_COMPONENTS]) {
    constexpr int taps = PASS.warp_taps[G];
    const auto across = reach_along<taps>(x, pass.grids[G].x, pass.warp.border, pass.warp.cubic[G]);
    const auto down = reach_along<taps>(y, pass.grids[G].y, pass.warp.border, pass.warp.cubic[G]);
    for_each_index<PASS.layouts[SOURCE].count>([&](auto index) {
        constexpr int c = decltype(index)::value;
        if constexpr (PASS.layouts[SOURCE].components[c].grid == G) {
            pixel[c] = interpolate(across, down, [&](int i, int j) {
                return Row<SOURCE, c, Wide>(pass, frame, down.index[j]).load(across.index[i]);
            });
        }
    });
}

extern "C" __global__ void __launch_bounds__(BLOCK_WIDTH* TILE_BLOCK_HEIGHT) warp(const Launch launch) {
    const Arguments& pass = launch.pass;
    const int x = blockIdx.x * BLOCK_WIDTH + threadIdx.x;
    const int y = blockIdx.y * TILE_BLOCK_HEIGHT + threadIdx.y;
    if (x >= pass.width || y >= pass.height) return;
    const Point<double> point = source_point(pass.warp, static_cast<double>(x), static_cast<double>(y));
    const Coordinate<float, int> at_x = split(point.x), at_y = split(point.y);
    constexpr bool nearest = PASS.warp_taps[0] == 1;
    const float coverage = coverage_at(pass, at_x, at_y, static_cast<float>(point.ahead), nearest);
    float pixel[1][MAX_COMPONENTS] = {};
    if (coverage > 0) {
        for_each_index<GRIDS>([&](auto index) {
            constexpr int g = decltype(index)::value;
            if (launch.wide[SOURCE]) return sample_grid<g, true>(pass, blockIdx.z, at_x, at_y, pixel[0]);
            sample_grid<g, false>(pass, blockIdx.z, at_x, at_y, pixel[0]);
        });
    }
    finish_pixel(launch, blockIdx.z, x, y, pixel, coverage);
}
