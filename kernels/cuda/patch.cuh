// The parts that direct.cu and rgb_to_yuv420.cu share. In both, a thread converts a patch of pixels that is
// PATCH rows high.

// The source samples of grid G under a patch. It includes a border of one sample on each side where the structure needs
// one. Outside the plane, the sample at the edge is repeated.
template <int G, int Columns, int Rows>
struct Window {
    static constexpr bool LEFT = PASS.across[G].before, RIGHT = PASS.across[G].after;
    static constexpr int FIRST_ROW = PASS.down[G].before ? -1 : 0, LAST_ROW = PASS.down[G].after ? Rows : Rows - 1;

    const Grid& grid;
    int left, top;
    Run<SOURCE, G, Columns> runs[Rows + 2];
    Real borders[Rows + 2][MAX_COMPONENTS][2];

    // (x, y) is the position of the patch, in samples of this grid.
    INLINE Window(const Arguments& pass, int x, int y)
        : grid(pass.grids[G]), left(grid.x.origin + x), top(grid.y.origin + y) {}

    INLINE bool can_load_words(const Launch& launch) const {
        return Run<SOURCE, G, Columns>::can_load_words(launch, left, grid.x.samples);
    }

    // Loads the samples with Access A. ALIGNED also needs a patch that lies wholly inside the picture.
    template <int A>
    INLINE void load(const Arguments& pass, int frame) {
        const int last_column = grid.x.samples - 1, last_row = grid.y.samples - 1;
        UNROLL for (int r = FIRST_ROW; r <= LAST_ROW; ++r) {
            const int y = r < 0 ? larger(top - 1, 0) : A == ALIGNED && r < Rows ? top + r : smaller(top + r, last_row);
            runs[r + 1].template load<A>(pass, frame, left, last_column, y);
            for_each_component<SOURCE, G>([&](auto index) {
                constexpr int c = decltype(index)::value;
                const Row<SOURCE, c, A != STRIDED> row(pass, frame, y);
                if constexpr (LEFT) borders[r + 1][c][0] = row.load(larger(left - 1, 0));
                if constexpr (RIGHT) borders[r + 1][c][1] = row.load(smaller(left + Columns, last_column));
            });
        }
    }

    // Returns column i of row r of component C, where -1 is the border. A border that is not in use gives zero.
    template <int C>
    INLINE Real sample(int i, int r) const {
        if (r < FIRST_ROW || r > LAST_ROW) return 0;
        if (i < 0) return LEFT ? borders[r + 1][C][0] : 0;
        if (i == Columns) return RIGHT ? borders[r + 1][C][1] : 0;
        return runs[r + 1].template sample<C>(i);
    }
};

// Loads the windows of a patch. With `Whole`, the host guarantees that every patch is whole and that the source is
// ALIGNED. Otherwise one branch chooses for all the loads, so that they are in flight together.
template <bool Whole, class... Windows>
INLINE void load_windows(const Launch& launch, int frame, Windows&... windows) {
    if constexpr (Whole) {
        (windows.template load<ALIGNED>(launch.pass, frame), ...);
    } else if ((windows.can_load_words(launch) & ...)) {
        (windows.template load<PACKED>(launch.pass, frame), ...);
    } else {
        (windows.template load<STRIDED>(launch.pass, frame), ...);
    }
}

// Writes row r of this thread's patch, which is at (x, y). On grid 1, the patch has half the width and height.
template <bool Staged, int G = 0, int N>
INLINE void write_patch_row(const Launch& launch, int x, int y, int r, const Real (&pixels)[N][MAX_COMPONENTS]) {
    if constexpr (Staged) {
        stage_run<N, G>(launch, threadIdx.x * N, threadIdx.y * (PATCH >> G) + r, pixels);
    } else {
        store_run<N, G>(launch.pass, blockIdx.z, x >> G, (y >> G) + r, pixels);
    }
}

// Calls convert(x, y) for this thread's patch, if it has one. It then writes whatever the block has staged.
template <int Width, bool Staged, class Convert>
INLINE void convert_own_patch(const Launch& launch, Convert convert) {
    const int width = blockDim.x * Width, height = blockDim.y * PATCH;
    const int left = blockIdx.x * width, top = blockIdx.y * height;
    const int x = left + threadIdx.x * Width, y = top + threadIdx.y * PATCH;
    if (x < launch.pass.width && y < launch.pass.height) convert(x, y);
    if constexpr (Staged) write_staged(launch, blockIdx.z, left, top, width, height);
}
