// The warp sampler. A thread makes WARP_PIXELS pixels of one row, a block's width apart, so that it computes the row's
// part of their source points only once. Adjacent threads share their taps through the cache.
//
// Consumer cards run float64 at 1/64 of their float32 speed, and that includes conversions and comparisons. So a point
// is split with integer instructions wherever they can give the same bits.

INLINE long long all_bits_of(double value) {
    long long bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

INLINE int high_bits_of(double value) { return static_cast<int>(all_bits_of(value) >> 32); }

// Converts a whole number to an int. The result is meaningless if the magnitude is more than MAX_COORDINATE.
INLINE int int_of_whole(double whole) {
    const unsigned high = high_bits_of(whole), shift = 1023 + 30 - (high >> 20 & 0x7ff);
    const unsigned significand = 1u << 30 | (static_cast<unsigned>(all_bits_of(whole) >> 22) & 0x3fffffff);
    const int magnitude = significand >> (shift < 31 ? shift : 31);
    return high >> 31 ? -magnitude : magnitude;
}

// Rounds a number from 0 to 1 to the nearest float, with ties to even. A number that is too small for a normal float
// becomes zero or subnormal, and arithmetic treats a subnormal as zero.
INLINE float float_of_fraction(double fraction) {
    constexpr int dropped = 52 - 23;
    constexpr unsigned long long rebias = (1023ull - 127) << 52, under_half = (1 << (dropped - 1)) - 1;
    const unsigned long long bits = all_bits_of(fraction);
    const long long rounded = bits + (under_half - rebias) + (bits >> dropped & 1);
    return from_bits(rounded < 0 ? 0 : static_cast<int>(rounded >> dropped));
}

// Clamps a position to MAX_COORDINATE as `source_point` does, with NaN going to the low end. It then splits the
// position into a whole number and a fraction.
INLINE Coordinate<float, int> split(double position) {
    static_assert(MAX_COORDINATE == 0x1p30, "The code below assumes this value.");
    const int high = high_bits_of(position);
    const double whole = floor_of(position);
    const Coordinate<float, int> near = {int_of_whole(whole), float_of_fraction(position - whole)};
    // Selecting a value, and not branching, stops the compiler from repeating float64 instructions in each branch.
    const bool is_far = (high & 0x7fffffff) >= (1023 + 30) << 20;
    // This is true if the position is negative or NaN.
    const bool is_low = static_cast<unsigned long long>(all_bits_of(position)) > 0x7ffull << 52;
    const int farthest = is_low ? -(1 << 30) : 1 << 30;
    return {is_far ? farthest : near.whole, is_far ? 0 : near.fraction};
}

// Returns whether a point lies between two samples of an axis. Its coverage along that axis is then 1.
INLINE bool is_between_samples(Coordinate<float, int> at, const Axis& axis) {
    return static_cast<unsigned>(at.whole) < axis.samples - 1u;
}

// Interpolates the components of grid G at the point (x, y).
template <int G>
INLINE void sample_grid(const Launch& launch, int frame, Coordinate<float, int> x, Coordinate<float, int> y,
                        float (&pixel)[MAX_COMPONENTS]) {
    constexpr int taps = PASS.warp_taps[G];
    const Arguments& pass = launch.pass;
    const auto across = footprint_along<taps>(x, pass.grids[G].x, pass.warp.border, pass.warp.cubic[G]);
    const auto down = footprint_along<taps>(y, pass.grids[G].y, pass.warp.border, pass.warp.cubic[G]);
    Run<SOURCE, G, taps> runs[taps];
    if (launch.access[SOURCE] != STRIDED && !across.crosses_border &&
        is_away_from_ends(across.index[0], taps, pass.grids[G].x.samples)) {
        UNROLL for (int j = 0; j < taps; ++j) {
            runs[j].template load<PACKED>(pass, frame, across.index[0], 0, down.index[j]);
        }
    } else {
        const auto column = [&](int i) { return across.index[i]; };
        for_each_leader<SOURCE, G>([&](auto c) {
            UNROLL for (int j = 0; j < taps; ++j) {
                runs[j].template gather<decltype(c)::value, false>(pass, frame, column, down.index[j]);
            }
        });
    }
    for_each_component<SOURCE, G>([&](auto index) {
        constexpr int c = decltype(index)::value;
        pixel[c] = interpolate(across, down, [&](int i, int j) { return runs[j].template sample<c>(i); });
    });
}

template <bool Projective>
INLINE void warp_pixels(const Launch& launch) {
    const Arguments& pass = launch.pass;
    const int width = blockDim.x * WARP_PIXELS, left = blockIdx.x * width, top = blockIdx.y * blockDim.y;
    const int y = top + threadIdx.y, end = y < pass.height ? smaller(left + width, pass.width) : 0;
    int x = left + threadIdx.x;
    const double row = y;
    ROLLED for (; x < end; x += blockDim.x) {
        const double column = x;
        const Point<double> point = Projective ? source_point(pass.warp, column, row)
                                               : Point<double>{matrix_row_at(pass.warp, 0, column, row),
                                                               matrix_row_at(pass.warp, 1, column, row), 1};
        const Coordinate<float, int> at_x = split(point.x), at_y = split(point.y);
        constexpr bool nearest = PASS.warp_taps[0] == 1;
        const float in_front = high_bits_of(point.in_front) ? 1.0f : 0.0f;
        const bool is_inside = is_between_samples(at_x, pass.grids[0].x) && is_between_samples(at_y, pass.grids[0].y);
        const float coverage = is_inside ? in_front : coverage_at(pass, at_x, at_y, in_front, nearest);
        float pixel[1][MAX_COMPONENTS] = {};
        if (coverage > 0) {
            for_each_index<GRIDS>(
                [&](auto g) { sample_grid<decltype(g)::value>(launch, blockIdx.z, at_x, at_y, pixel[0]); });
        }
        apply_steps_and_write(launch, blockIdx.z, left, top, x, y, pixel, coverage);
    }
    if (stages_pixels(launch)) write_staged(launch, blockIdx.z, left, top, width, blockDim.y);
}

extern "C" __global__ void __launch_bounds__(WARP_THREADS) affine(const Launch launch) { warp_pixels<false>(launch); }

extern "C" __global__ void __launch_bounds__(WARP_THREADS) projective(const Launch launch) {
    warp_pixels<true>(launch);
}
