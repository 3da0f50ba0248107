// The separable sampler. Vertical sums go into a tile, at the source's width and the output's height;
// horizontal sums, the steps and the writer then run from that tile.
//
// `tiled` does both in one launch, with a tile of BLOCK_WIDTH output columns in shared memory. When a
// ratio is too extreme for that, `columns` fills a tile of whole rows in global memory, and `rows`
// finishes it.

constexpr int COMPONENTS = PASS.layouts[SOURCE].count;

template <int C>
constexpr int GRID_OF = PASS.layouts[SOURCE].components[C].grid;

INLINE int interleave_of(const Arguments& pass) {
    constexpr bool interleaved = PASS.interleaved;
    return interleaved ? pass.interleave : 1;
}

// Where component C starts in a row of the tile. For C = COMPONENTS, the row's length.
template <int C>
INLINE int tile_offset(const Launch& launch) {
    int offset = 0;
    for_each_index<C>([&](auto index) { offset += launch.spans[GRID_OF<decltype(index)::value>]; });
    return offset;
}

// Components of one grid are summed together, so that they share their weights, and those of one plane their loads.
// This is component c's place among those of its grid; for c = COMPONENTS, how many grid g has.
__device__ constexpr int rank_in_grid(Layout layout, int g, int c) {
    int rank = 0;
    for (int before = 0; before < c; ++before) rank += layout.components[before].grid == g;
    return rank;
}

template <int G, int C = COMPONENTS>
constexpr int RANK = rank_in_grid(PASS.layouts[SOURCE], G, C);

// Calls body(Index<g>{}) for each grid that has components.
template <class Body>
INLINE void for_each_grid(Body body) {
    for_each_index<GRIDS>([&](auto g) {
        if constexpr (RANK<decltype(g)::value> > 0) body(g);
    });
}

// Calls body(Index<c>{}) for each component of grid G.
template <int G, class Body>
INLINE void for_each_of(Body body) {
    for_each_index<COMPONENTS>([&](auto c) {
        if constexpr (GRID_OF<decltype(c)::value> == G) body(c);
    });
}

// The vertical sums for output row y of source columns x .. x + RUN - 1, or if not `Wide` of column x alone.
// `into` is their place in a row of the tile, less each component's offset.
template <int G, bool Wide>
INLINE void sum_run(const Launch& launch, int frame, int x, int y, Real* into) {
    constexpr int N = Wide ? RUN : 1;
    const Arguments& pass = launch.pass;
    const Axis& axis = pass.grids[G].y;
    const int top = axis.start[y];
    Real sums[RANK<G> * N];
    weighted_sums(
        axis.taps, [&](int, int tap) { return static_cast<const Real*>(axis.weights)[tap * pass.height + y]; },
        [&](int n, int tap) {
            Real runs[RANK<G> * N];  // loaded once for all n, after the compiler merges the copies
            for_each_of<G>([&](auto index) {
                constexpr int c = decltype(index)::value;
                Row<SOURCE, c, Wide>(pass, frame, top)
                    .below(tap)
                    .template load_run<N>(x, x + N - 1, runs + RANK<G, c> * N);
            });
            return runs[n];
        },
        sums);
    for_each_of<G>([&](auto index) {
        constexpr int c = decltype(index)::value;
        UNROLL for (int n = 0; n < N; ++n) into[tile_offset<c>(launch) + n] = sums[RANK<G, c> * N + n];
    });
}

template <int G>
INLINE void sum_columns(const Launch& launch, int frame, int x, int y, Real* into) {
    const int columns = launch.pass.grids[G].x.samples * interleave_of(launch.pass);
    if (launch.wide[SOURCE] && x + RUN <= columns) {
        sum_run<G, true>(launch, frame, x, y, into);
    } else {
        // One at a time: the registers of a whole narrow run would halve the threads that an SM can hold.
        _Pragma("unroll 1") for (int n = 0; n < RUN; ++n) {
            sum_run<G, false>(launch, frame, smaller(x + n, columns - 1), y, into + n);
        }
    }
}

// Makes output (x, y) from its row of the tile, which starts at source column origins[grid].
INLINE void sum_across(const Launch& launch, int frame, int x, int y, const Real* tile_row,
                       const int (&origins)[GRIDS]) {
    const Arguments& pass = launch.pass;
    const int interleave = interleave_of(pass);
    const int output = x / interleave, outputs = pass.width / interleave;
    Real pixel[1][MAX_COMPONENTS];
    for_each_grid([&](auto grid) {
        constexpr int g = decltype(grid)::value;
        const Axis& axis = pass.grids[g].x;
        const int column = (axis.start[output] - output) * interleave + x;
        const Real* firsts[RANK<g>];
        for_each_of<g>([&](auto index) {
            constexpr int c = decltype(index)::value;
            firsts[RANK<g, c>] = tile_row + tile_offset<c>(launch) + (column - origins[g]);
        });
        Real sums[RANK<g>];
        weighted_sums(
            axis.taps, [&](int, int tap) { return static_cast<const Real*>(axis.weights)[tap * outputs + output]; },
            [&](int n, int tap) { return firsts[n][tap * interleave]; }, sums);
        for_each_of<g>([&](auto index) {
            constexpr int c = decltype(index)::value;
            pixel[0][c] = sums[RANK<g, c>];
        });
    });
    finish_pixel(launch, frame, x, y, pixel);
}

// Blocks to fit on an SM. Left to choose, with 0, the assembler aims at four, and for doubles it may spill to get
// there.
constexpr int TILED_BLOCKS = sizeof(Real) == 8 ? 2 : 0;

extern "C" __global__ void __launch_bounds__(BLOCK_WIDTH* TILE_BLOCK_HEIGHT, TILED_BLOCKS) tiled(const Launch launch) {
    extern __shared__ Real shared_tile[];
    const Arguments& pass = launch.pass;
    const int frame = blockIdx.z;
    const int left = blockIdx.x * BLOCK_WIDTH;
    const int right = smaller(left + BLOCK_WIDTH, pass.width) - 1;
    const int top = blockIdx.y * launch.tile_rows;
    const int rows = smaller(launch.tile_rows, pass.height - top);
    const int pitch = tile_offset<COMPONENTS>(launch);
    const int interleave = interleave_of(pass);

    int origins[GRIDS] = {};
    for_each_grid([&](auto grid) {
        constexpr int g = decltype(grid)::value;
        const Axis& axis = pass.grids[g].x;
        const int origin = origins[g] = axis.start[left / interleave] * interleave / RUN * RUN;
        const int runs = ((axis.start[right / interleave] + axis.taps) * interleave - origin + RUN - 1) / RUN;
        for (int i = threadIdx.y * BLOCK_WIDTH + threadIdx.x; i < rows * runs; i += BLOCK_WIDTH * TILE_BLOCK_HEIGHT) {
            const int row = i / runs;
            const int column = (i - row * runs) * RUN;
            sum_columns<g>(launch, frame, origin + column, top + row, shared_tile + row * pitch + column);
        }
    });
    __syncthreads();

    const int x = left + threadIdx.x;
    if (x > right) return;
    for (int row = threadIdx.y; row < rows; row += TILE_BLOCK_HEIGHT) {
        sum_across(launch, frame, x, top + row, shared_tile + row * pitch, origins);
    }
}

// The two kernels below take one frame, and `tile_rows` of its rows.

extern "C" __global__ void __launch_bounds__(BLOCK_WIDTH* TILE_BLOCK_HEIGHT) columns(const Launch launch) {
    const int x = (blockIdx.x * BLOCK_WIDTH + threadIdx.x) * RUN;
    const int row = blockIdx.y * TILE_BLOCK_HEIGHT + threadIdx.y;
    if (row >= launch.tile_rows) return;
    Real* tile_row = launch.tile + row * tile_offset<COMPONENTS>(launch);
    for_each_grid([&](auto grid) {
        constexpr int g = decltype(grid)::value;
        if (x < launch.spans[g]) sum_columns<g>(launch, 0, x, launch.first_row + row, tile_row + x);
    });
}

extern "C" __global__ void __launch_bounds__(BLOCK_WIDTH* TILE_BLOCK_HEIGHT) rows(const Launch launch) {
    const int x = blockIdx.x * BLOCK_WIDTH + threadIdx.x;
    const int row = blockIdx.y * TILE_BLOCK_HEIGHT + threadIdx.y;
    if (x >= launch.pass.width || row >= launch.tile_rows) return;
    const int origins[GRIDS] = {};
    sum_across(launch, 0, x, launch.first_row + row, launch.tile + row * tile_offset<COMPONENTS>(launch), origins);
}
