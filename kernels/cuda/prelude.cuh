// What common/ asks of a target, and the launch arguments.
//
// gpuconv/backends/cuda/source.py joins these files into one text, because CuPy's cache does not see
// changes in included files. It also defines REAL, PASS_STRUCTURE and the block shapes.

#define INLINE __device__ __forceinline__
#define UNROLL _Pragma("unroll")

using Real = REAL;

INLINE float fused(float a, float b, float c) { return fmaf(a, b, c); }
INLINE double fused(double a, double b, double c) { return fma(a, b, c); }
INLINE float root_of(float value) { return sqrtf(value); }
INLINE int bits_of(float value) { return __float_as_int(value); }
INLINE int bits_of(double value) { return __double2loint(value); }
INLINE float from_bits(int bits) { return __int_as_float(bits); }
INLINE float floor_of(float value) { return floorf(value); }
INLINE double floor_of(double value) { return floor(value); }
INLINE int to_int(float value) { return static_cast<int>(value); }
INLINE Real to_real(int value) { return static_cast<Real>(value); }
INLINE bool any_lane(bool condition) { return condition; }

constexpr Structure PASS = PASS_STRUCTURE;

struct Launch {
    Arguments pass;
    // For each role: whether it lies as its Layout says, with every row aligned for the widest access.
    int wide[ROLES];
    // The separable sampler keeps vertical sums in a tile of `tile_rows` rows. A row holds each source
    // component in turn, `spans[grid]` sums apiece.
    int spans[GRIDS];
    int tile_rows;
    int first_row;  // for a tile in global memory: the output row at which it starts
    Real* tile;
    Real numbers[MAX_STEPS][STEP_NUMBERS];
};

template <int N>
struct Index {
    static constexpr int value = N;
};

// Calls body(Index<0>{}) .. body(Index<Count - 1>{}), so that the body can index PASS at compile time.
template <int Count, class Body>
INLINE void for_each_index(Body body) {
    if constexpr (Count > 0) {
        for_each_index<Count - 1>(body);
        body(Index<Count - 1>{});
    }
}

INLINE int smaller(int a, int b) { return a < b ? a : b; }
INLINE int larger(int a, int b) { return a > b ? a : b; }

// Calls body(Index<wide>{}, x, y) for this thread's patch of Width x PATCH pixels, if it has one. `Whole` is the host's
// word that every patch is wide. Such a kernel has no narrow form, which would take twice the registers.
template <int Width, bool Whole, class Body>
INLINE void at_patch(const Launch& launch, Body body) {
    const Arguments& pass = launch.pass;
    const int x = (blockIdx.x * BLOCK_WIDTH + threadIdx.x) * Width;
    const int y = (blockIdx.y * DIRECT_BLOCK_HEIGHT + threadIdx.y) * PATCH;
    const bool wide = Whole || launch.wide[SOURCE] & launch.wide[RESULT] & launch.wide[SECOND] & launch.wide[SHARES];
    if (wide && x + Width <= pass.width && y + PATCH <= pass.height) {
        body(Index<true>{}, x, y);
    } else if (!Whole && x < pass.width && y < pass.height) {
        body(Index<false>{}, x, y);
    }
}
