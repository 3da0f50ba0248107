// What every conversion kernel starts with: the functions that common/ needs from a target, and the launch argument.
//
// gpuconv/backends/cuda/source.py joins the files of a kernel into one text, in a fixed order, because CuPy's cache
// does not see changes in included files. It also defines REAL, PASS_STRUCTURE and the block shapes.

#define INLINE __device__ __forceinline__
#define UNROLL _Pragma("unroll")
#define UNROLL_TAPS _Pragma("unroll 4")
#define ROLLED _Pragma("unroll 1")

using Real = REAL;

INLINE float multiply_add(float a, float b, float c) { return fmaf(a, b, c); }
INLINE double multiply_add(double a, double b, double c) { return fma(a, b, c); }
INLINE float square_root(float value) { return sqrtf(value); }
INLINE int bits_of(float value) { return __float_as_int(value); }
INLINE int bits_of(double value) { return __double2loint(value); }
INLINE float from_bits(int bits) { return __int_as_float(bits); }
INLINE float floor_of(float value) { return floorf(value); }
INLINE double floor_of(double value) { return floor(value); }
INLINE int to_int(float value) { return static_cast<int>(value); }
INLINE Real to_real(int value) { return static_cast<Real>(value); }
INLINE bool any_lane(bool condition) { return condition; }

// The structure that this kernel is compiled for.
constexpr Structure PASS = PASS_STRUCTURE;

// How the samples of a role lie in memory. The host decides this for each role separately, at each launch.
enum Access {
    STRIDED,  // They may lie anywhere. Only the strides of each Channel say where.
    PACKED,   // They lie as the Layout says, in rows that may start at any sample.
    ALIGNED   // They are PACKED, and every run that a thread takes starts on a multiple of `word_bytes`.
};

// Where a block keeps one component of its results in shared memory. All three are in bytes. See write.cuh.
struct Staging {
    int origin;  // the offset of the block's first pixel
    int stride;  // the distance between pixels of a row of the result, which is negative if the result is mirrored
    int pitch;   // the distance between rows of the result
};

// The one argument of every conversion kernel. gpuconv/backends/cuda/source.py mirrors it.
struct Launch {
    Arguments pass;
    int access[ROLES];
    int staged;      // whether results go through shared memory
    int transposed;  // whether the result's rows are the pass's columns
    Staging stage[MAX_COMPONENTS];
    // The separable sampler keeps the vertical sums for `tile_columns` x `tile_rows` outputs in a tile. A row of the
    // tile holds each source component in turn, with `spans[grid]` sums for each, and is padded to `pitch` sums.
    int spans[GRIDS];
    int pitch;
    int tile_columns;
    int tile_rows;
    int first_row;  // A tile in global memory starts at this output row.
    Real* tile;
    Real numbers[MAX_STEPS][STEP_NUMBERS];
};

extern __shared__ Real shared_tile[];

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

INLINE void exchange(int& a, int& b) {
    const int before = a;
    a = b;
    b = before;
}

INLINE int thread_in_block() { return (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x; }
INLINE int threads_in_block() { return blockDim.x * blockDim.y * blockDim.z; }
