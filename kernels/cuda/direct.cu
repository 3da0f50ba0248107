// The direct sampler: no resize. A thread converts a square patch, so that a warp reads and writes
// whole cache lines and a chroma sample is loaded once for all the pixels that it serves.

// Pixel i of a patch along one axis, from `samples`, which has a neighbour before index 0 and after the last.
template <int Shift, int Before, int After, class Samples>
INLINE Real upsample(int i, Samples samples) {
    const int j = i >> Shift;
    if constexpr (Shift == 0)
        return samples(j);
    else
        return i % 2 == 0 ? towards(samples(j), samples(j - 1), Before) : towards(samples(j), samples(j + 1), After);
}

template <int C, bool Wide>
INLINE void sample_patch(const Arguments& pass, int frame, int x, int y, Real (&patch)[PATCH][PATCH][MAX_COMPONENTS]) {
    constexpr int g = PASS.layouts[SOURCE].components[C].grid;
    constexpr Upsampling across = PASS.across[g];
    constexpr Upsampling down = PASS.down[g];
    constexpr int columns = PATCH >> across.shift;
    constexpr int rows = PATCH >> down.shift;
    const Grid& grid = pass.grids[g];
    const int left = grid.x.origin + (x >> across.shift);
    const int top = grid.y.origin + (y >> down.shift);
    const int last_column = grid.x.samples - 1;
    const int last_row = grid.y.samples - 1;

    // The patch's samples with a border of one. The compiler drops the loads whose weight is zero.
    Real samples[rows + 2][columns + 2];
    UNROLL for (int r = 0; r < rows + 2; ++r) {
        const int at = r == 0 ? larger(top - 1, 0) : Wide && r <= rows ? top + r - 1 : smaller(top + r - 1, last_row);
        const Row<SOURCE, C, Wide> row(pass, frame, at);
        samples[r][0] = row.load(larger(left - 1, 0));
        row.template load_run<columns>(left, last_column, &samples[r][1]);
        samples[r][columns + 1] = row.load(smaller(left + columns, last_column));
    }
    UNROLL for (int r = 0; r < PATCH; ++r) {
        Real line[columns + 2];
        UNROLL for (int i = 0; i < columns + 2; ++i) {
            line[i] = upsample<down.shift, down.before, down.after>(r, [&](int j) { return samples[j + 1][i]; });
        }
        UNROLL for (int i = 0; i < PATCH; ++i) {
            patch[r][i][C] = upsample<across.shift, across.before, across.after>(i, [&](int j) { return line[j + 1]; });
        }
    }
}

template <bool Wide>
INLINE void convert_patch(const Launch& launch, int frame, int x, int y) {
    const Arguments& pass = launch.pass;
    Real patch[PATCH][PATCH][MAX_COMPONENTS];
    for_each_index<PASS.layouts[SOURCE].count>(
        [&](auto index) { sample_patch<decltype(index)::value, Wide>(pass, frame, x, y, patch); });
    UNROLL for (int r = 0; r < PATCH; ++r) {
        if (!Wide && y + r >= pass.height) break;
        apply_steps<PATCH, Wide>(launch, frame, x, y + r, patch[r]);
        store_run<PATCH, Wide>(pass, frame, x, y + r, patch[r]);
    }
}

extern "C" __global__ void __launch_bounds__(BLOCK_WIDTH* DIRECT_BLOCK_HEIGHT) direct(const Launch launch) {
    at_patch<PATCH, false>(
        launch, [&](auto wide, int x, int y) { convert_patch<decltype(wide)::value>(launch, blockIdx.z, x, y); });
}

extern "C" __global__ void __launch_bounds__(BLOCK_WIDTH* DIRECT_BLOCK_HEIGHT) direct_whole(const Launch launch) {
    at_patch<PATCH, true>(launch, [&](auto, int x, int y) { convert_patch<true>(launch, blockIdx.z, x, y); });
}
