// The separable sampler. Vertical sums go into a tile, at the source's width and the output's height;
// horizontal sums, the steps and the writer then run from that tile.
//
// `tiled` does both in one launch, with a tile of BLOCK_WIDTH output columns in shared memory. When a
// ratio is too extreme for that, `columns` fills a tile of whole rows in global memory, and `rows`
// finishes it.

// Where component C starts in a row of the tile. For C = the number of components, the row's length.
template <int C>
INLINE int tile_offset(const Launch& launch) {
    int offset = 0;
    for_each_index<C>([&](auto index) {
        constexpr int grid = PASS.source.components[decltype(index)::value].grid;
        offset += launch.spans[grid];
    });
    return offset;
}

// The vertical sums for output row y of source columns x .. x + RUN - 1.
template <int C, bool Wide>
INLINE void sum_run(const Arguments& pass, int frame, int x, int y, float* into) {
    constexpr Component component = PASS.source.components[C];
    const Plane& plane = pass.source[component.plane];
    const Grid& grid = pass.grids[component.grid];
    const unsigned char* top = row_of(plane, frame, grid.y.start[y]);
    float sums[RUN];
    weighted_sums(
        grid.y.taps, [&](int, int tap) { return grid.y.weights[tap * pass.height + y]; },
        [&](int n, int tap) {
            float run[RUN];  // loaded once for all n, after the compiler merges the copies
            load_run<C, RUN, Wide>(top + tap * plane.row_stride, x, grid.x.samples - 1, run);
            return run[n];
        },
        sums);
    UNROLL for (int n = 0; n < RUN; ++n) into[n] = sums[n];
}

template <int C>
INLINE void sum_columns(const Launch& launch, int frame, int x, int y, float* into) {
    constexpr int grid = PASS.source.components[C].grid;
    if (launch.wide_source && x + RUN <= launch.pass.grids[grid].x.samples) {
        sum_run<C, true>(launch.pass, frame, x, y, into);
    } else {
        sum_run<C, false>(launch.pass, frame, x, y, into);
    }
}

// Finishes output pixel (x, y) from its row of the tile, which starts at source column origins[grid].
INLINE void finish_pixel(const Launch& launch, int frame, int x, int y, const float* tile_row,
                         const int (&origins)[GRIDS]) {
    const Arguments& pass = launch.pass;
    float pixels[1][MAX_COMPONENTS];
    for_each_index<PASS.source.count>([&](auto index) {
        constexpr int c = decltype(index)::value;
        constexpr int grid = PASS.source.components[c].grid;
        const Axis& axis = pass.grids[grid].x;
        const float* first = tile_row + tile_offset<c>(launch) + (axis.start[x] - origins[grid]);
        float sum[1];
        weighted_sums(
            axis.taps, [&](int, int tap) { return axis.weights[tap * pass.width + x]; },
            [&](int, int tap) { return first[tap]; }, sum);
        pixels[0][c] = sum[0];
    });
    apply_steps(pass.values, pixels[0]);
    unsigned char* row = row_of(pass.result[0], frame, y);
    if (launch.wide_result) {
        store_run<1, true>(row, x, pass.width, pixels);
    } else {
        store_run<1, false>(row, x, pass.width, pixels);
    }
}

extern "C" __global__ void __launch_bounds__(BLOCK_WIDTH* TILE_BLOCK_HEIGHT) tiled(const Launch launch) {
    extern __shared__ float shared_tile[];
    const Arguments& pass = launch.pass;
    const int frame = blockIdx.z;
    const int left = blockIdx.x * BLOCK_WIDTH;
    const int right = smaller(left + BLOCK_WIDTH, pass.width) - 1;
    const int top = blockIdx.y * launch.tile_rows;
    const int rows = smaller(launch.tile_rows, pass.height - top);
    const int pitch = tile_offset<PASS.source.count>(launch);

    int origins[GRIDS] = {};
    for_each_index<PASS.source.count>([&](auto index) {
        constexpr int c = decltype(index)::value;
        constexpr int grid = PASS.source.components[c].grid;
        const Axis& axis = pass.grids[grid].x;
        origins[grid] = axis.start[left] / RUN * RUN;
        const int runs = (axis.start[right] + axis.taps - origins[grid] + RUN - 1) / RUN;
        float* tile = shared_tile + tile_offset<c>(launch);
        for (int i = threadIdx.y * BLOCK_WIDTH + threadIdx.x; i < rows * runs; i += BLOCK_WIDTH * TILE_BLOCK_HEIGHT) {
            const int row = i / runs;
            const int column = (i - row * runs) * RUN;
            sum_columns<c>(launch, frame, origins[grid] + column, top + row, tile + row * pitch + column);
        }
    });
    __syncthreads();

    const int x = left + threadIdx.x;
    if (x > right) return;
    for (int row = threadIdx.y; row < rows; row += TILE_BLOCK_HEIGHT) {
        finish_pixel(launch, frame, x, top + row, shared_tile + row * pitch, origins);
    }
}

// The two kernels below take one frame, and `tile_rows` of its rows.

extern "C" __global__ void __launch_bounds__(BLOCK_WIDTH* TILE_BLOCK_HEIGHT) columns(const Launch launch) {
    const int x = (blockIdx.x * BLOCK_WIDTH + threadIdx.x) * RUN;
    const int row = blockIdx.y * TILE_BLOCK_HEIGHT + threadIdx.y;
    if (row >= launch.tile_rows) return;
    float* tile_row = launch.tile + row * tile_offset<PASS.source.count>(launch);
    for_each_index<PASS.source.count>([&](auto index) {
        constexpr int c = decltype(index)::value;
        constexpr int grid = PASS.source.components[c].grid;
        if (x < launch.spans[grid]) {
            sum_columns<c>(launch, 0, x, launch.first_row + row, tile_row + tile_offset<c>(launch) + x);
        }
    });
}

extern "C" __global__ void __launch_bounds__(BLOCK_WIDTH* TILE_BLOCK_HEIGHT) rows(const Launch launch) {
    const int x = blockIdx.x * BLOCK_WIDTH + threadIdx.x;
    const int row = blockIdx.y * TILE_BLOCK_HEIGHT + threadIdx.y;
    if (x >= launch.pass.width || row >= launch.tile_rows) return;
    const int origins[GRIDS] = {};
    const float* tile_row = launch.tile + row * tile_offset<PASS.source.count>(launch);
    finish_pixel(launch, 0, x, launch.first_row + row, tile_row, origins);
}
