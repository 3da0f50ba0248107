// The separable sampler, which resizes with tap tables. The vertical sums go into a tile that has the source's width
// and the output's height. The horizontal sums, the steps and the writer then work from that tile.
//
// `tiled` does all of this in one launch, with a small tile in shared memory. When a ratio is too extreme for that,
// `columns` fills a tile of whole rows in global memory, and `rows` does the rest. gpuconv/backends/cuda/tiles.py
// chooses the tile.

constexpr int COMPONENTS = PASS.layouts[SOURCE].count;

template <int C>
constexpr int GRID_OF = PASS.layouts[SOURCE].components[C].grid;

INLINE int interleave_of(const Arguments& pass) {
    constexpr bool interleaved = PASS.interleaved;
    return interleaved ? pass.interleave : 1;
}

// Returns where component C starts in a row of the tile.
template <int C>
INLINE int tile_offset(const Launch& launch) {
    int offset = 0;
    for_each_index<C>([&](auto index) { offset += launch.spans[GRID_OF<decltype(index)::value>]; });
    return offset;
}

// The components of one grid are summed together, so that they share their weights. Those of one plane also share their
// loads. This returns how many components before c are on grid g. For c = COMPONENTS, that is all of the grid's.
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

// Computes the same sums as `weighted_sums`, but with one copy of the loop over taps, which compiles faster. The
// weights are indexed by [tap][output]. Each call of take_next(samples) must give the N samples of the next tap.
template <int N, class TakeNext>
INLINE void sum_taps(const Axis& axis, int output, int outputs, TakeNext take_next, Real (&sums)[N]) {
    const Real* next_weight = static_cast<const Real*>(axis.weights) + output;
    Real weight = 0, samples[N] = {}, block[N], compensation[N] = {};
    const auto weight_of = [&](int n, int) {
        if (n == 0) weight = *next_weight, next_weight += outputs;
        return weight;
    };
    const auto sample_of = [&](int n, int) {
        if (n == 0) take_next(samples);
        return samples[n];
    };
    // Without this, each sum would occupy a register through the whole kernel.
    UNROLL for (int n = 0; n < N; ++n) sums[n] = 0;
    ROLLED for (int first = 0; first < axis.taps; first += TAP_BLOCK) {
        sum_block(first, smaller(first + TAP_BLOCK, axis.taps), weight_of, sample_of, block);
        if (first == 0) {
            UNROLL for (int n = 0; n < N; ++n) sums[n] = block[n];
        } else {
            add_block(block, sums, compensation);
        }
    }
}

// Computes the vertical sums of source columns x .. x + N - 1 for output row y. `sums` gets N for each component.
template <int G, int A, int N>
INLINE void sum_run(const Arguments& pass, int frame, int x, int y, Real (&sums)[RANK<G> * N]) {
    const Axis& axis = pass.grids[G].y;
    const int top = axis.start[y];
    long long below = 0;
    const auto take_next = [&](Real* samples) {
        Run<SOURCE, G, N> run;
        run.template load<A>(pass, frame, x, x, top, below++);
        for_each_component<SOURCE, G>([&](auto index) {
            constexpr int c = decltype(index)::value;
            UNROLL for (int i = 0; i < N; ++i) samples[RANK<G, c> * N + i] = run.template sample<c>(i);
        });
    };
    sum_taps(axis, y, pass.height, take_next, sums);
}

// Returns whether a run for output row y may read past the ends of its source rows. It may if other rows of the plane
// lie directly before and after them in memory.
template <int G>
INLINE bool has_rows_at_ends(const Launch& launch, int y, int length) {
    const Axis& axis = launch.pass.grids[G].y;
    bool adjoin = launch.access[SOURCE] != STRIDED && length >= 2 * RUN;
    for_each_leader<SOURCE, G>([&](auto index) {
        constexpr int c = decltype(index)::value;
        adjoin &= launch.pass.channels[SOURCE][c].row_stride == length * Row<SOURCE, c, true>::STRIDE;
    });
    return adjoin && axis.start[y] > 0 && axis.start[y] + axis.taps < axis.samples;
}

// Stores the sums of a run, starting with sum `first` and wrapping around. The runs of adjacent threads are four banks
// apart, so threads that are eight apart would use the same bank if they all started with sum 0.
INLINE void store_sums(const Real* sums, unsigned first, Real* into) {
    static_assert(RUN == 4, "The code below can only rotate four sums.");
    Real rotated_by_one[RUN];
    UNROLL for (int i = 0; i < RUN; ++i) rotated_by_one[i] = first & 1 ? sums[(i + 1) % RUN] : sums[i];
    UNROLL for (int i = 0; i < RUN; ++i) {
        into[(first + i) % RUN] = first & 2 ? rotated_by_one[(i + 2) % RUN] : rotated_by_one[i];
    }
}

// Computes and stores the vertical sums of one run. `into` is the run's position in a row of the tile, before each
// component's offset is added. See `store_sums` for `first`.
template <int G>
INLINE void sum_columns(const Launch& launch, int frame, int x, int y, Real* into, unsigned first = 0) {
    const int length = launch.pass.grids[G].x.samples * interleave_of(launch.pass);
    Real sums[RANK<G> * RUN];
    if (launch.access[SOURCE] == ALIGNED && x + RUN <= length) {
        sum_run<G, ALIGNED, RUN>(launch.pass, frame, x, y, sums);
    } else if (Run<SOURCE, G, RUN>::can_load_words(launch, x, length) || has_rows_at_ends<G>(launch, y, length)) {
        sum_run<G, PACKED, RUN>(launch.pass, frame, x, y, sums);
    } else {
        // This sums one column at a time. The registers for a whole strided run would halve the threads that fit
        // on an SM.
        ROLLED for (int i = 0; i < smaller(RUN, length - x); ++i) {
            Real column[RANK<G>];
            sum_run<G, STRIDED, 1>(launch.pass, frame, x + i, y, column);
            for_each_component<SOURCE, G>([&](auto index) {
                constexpr int c = decltype(index)::value;
                into[tile_offset<c>(launch) + i] = column[RANK<G, c>];
            });
        }
        return;
    }
    for_each_component<SOURCE, G>([&](auto index) {
        constexpr int c = decltype(index)::value;
        store_sums(sums + RANK<G, c> * RUN, first, into + tile_offset<c>(launch));
    });
}

// Computes the horizontal sums of output column x from a row of the tile. That row starts at
// source column origins[grid].
INLINE void sum_horizontally(const Launch& launch, int x, const Real* tile_row, const int (&origins)[GRIDS],
                             Real (&pixel)[MAX_COMPONENTS]) {
    const Arguments& pass = launch.pass;
    const int interleave = interleave_of(pass);
    const int output = x / interleave, outputs = pass.width / interleave;
    for_each_grid([&](auto grid) {
        constexpr int g = decltype(grid)::value;
        const Axis& axis = pass.grids[g].x;
        const int column = (axis.start[output] - output) * interleave + x;
        const Real* next[RANK<g>];
        for_each_component<SOURCE, g>([&](auto index) {
            constexpr int c = decltype(index)::value;
            next[RANK<g, c>] = tile_row + tile_offset<c>(launch) + (column - origins[g]);
        });
        Real sums[RANK<g>];
        const auto take_next = [&](Real* samples) {
            UNROLL for (int n = 0; n < RANK<g>; ++n) samples[n] = *next[n], next[n] += interleave;
        };
        sum_taps(axis, output, outputs, take_next, sums);
        for_each_component<SOURCE, g>([&](auto index) {
            constexpr int c = decltype(index)::value;
            pixel[c] = sums[RANK<g, c>];
        });
    });
}

constexpr int PIXEL_BYTES = COMPONENTS * SAMPLE_BYTES<PASS.layouts[SOURCE].type>;
// This many blocks must fit on an SM, which limits a thread's registers. Without this number, the assembler may spill
// registers in order to fit four.
constexpr int TILED_BLOCKS = sizeof(Real) == 8 || COMPONENTS == MAX_COMPONENTS || PIXEL_BYTES > 8 ? 2 : 3;

// In the horizontal sums, threadIdx.y chooses a column, and threadIdx.x and threadIdx.z choose a row. So the host
// decides how many rows a CUDA warp spans. That number and the pitch keep the threads of a warp on different banks.
extern "C" __global__ void __launch_bounds__(TILE_THREADS, TILED_BLOCKS) tiled(const Launch launch) {
    const Arguments& pass = launch.pass;
    const int frame = blockIdx.z;
    const int left = blockIdx.x * launch.tile_columns;
    const int right = smaller(left + launch.tile_columns, pass.width) - 1;
    const int top = blockIdx.y * launch.tile_rows;
    const int rows = smaller(launch.tile_rows, pass.height - top);
    const int interleave = interleave_of(pass);
    const unsigned thread = thread_in_block();

    int origins[GRIDS] = {};
    for_each_grid([&](auto grid) {
        constexpr int g = decltype(grid)::value;
        const Axis& axis = pass.grids[g].x;
        const int origin = origins[g] = axis.start[left / interleave] * interleave / RUN * RUN;
        const unsigned runs = ((axis.start[right / interleave] + axis.taps) * interleave - origin + RUN - 1) / RUN;
        for (unsigned i = thread; i < rows * runs; i += threads_in_block()) {
            const int row = i / runs, column = (i - row * runs) * RUN, place = row * launch.pitch + column;
            sum_columns<g>(launch, frame, origin + column, top + row, shared_tile + place, thread / 8 - place);
        }
    });
    __syncthreads();

    ROLLED for (int x = left + threadIdx.y; x <= right; x += blockDim.y) {
        ROLLED for (int row = threadIdx.z * blockDim.x + threadIdx.x; row < rows; row += blockDim.z * blockDim.x) {
            Real pixel[1][MAX_COMPONENTS];
            sum_horizontally(launch, x, shared_tile + row * launch.pitch, origins, pixel[0]);
            apply_steps_and_write(launch, frame, left, top, x, top + row, pixel);
        }
    }
    if (stages_pixels(launch)) write_staged(launch, frame, left, top, launch.tile_columns, rows);
}

// The two kernels below take one frame, and `tile_rows` of its rows.

extern "C" __global__ void __launch_bounds__(TILE_THREADS, 2) columns(const Launch launch) {
    const int x = (blockIdx.x * blockDim.x + threadIdx.x) * RUN;
    const int row = blockIdx.y * blockDim.y + threadIdx.y;
    if (row >= launch.tile_rows) return;
    Real* tile_row = launch.tile + row * launch.pitch;
    for_each_grid([&](auto grid) {
        constexpr int g = decltype(grid)::value;
        if (x < launch.spans[g]) sum_columns<g>(launch, 0, x, launch.first_row + row, tile_row + x);
    });
}

extern "C" __global__ void __launch_bounds__(TILE_THREADS) rows(const Launch launch) {
    const int left = blockIdx.x * blockDim.x, x = left + threadIdx.x;
    const int first = blockIdx.y * blockDim.y, row = first + threadIdx.y, top = launch.first_row + first;
    if (x < launch.pass.width && row < launch.tile_rows) {
        const int origins[GRIDS] = {};
        Real pixel[1][MAX_COMPONENTS];
        sum_horizontally(launch, x, launch.tile + row * launch.pitch, origins, pixel[0]);
        apply_steps_and_write(launch, 0, left, top, x, top + threadIdx.y, pixel);
    }
    const int height = smaller(blockDim.y, launch.tile_rows - first);
    if (stages_pixels(launch)) write_staged(launch, 0, left, top, blockDim.x, height);
}
