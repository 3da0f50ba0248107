// What common/maths.h asks of a target, and the launch arguments.
//
// gpuconv/backends/cuda/source.py joins these files into one text, because CuPy's cache does not see
// changes in included files. It also defines PASS_STRUCTURE and the block shapes.

#define INLINE __device__ __forceinline__
#define UNROLL _Pragma("unroll")

INLINE float fused(float a, float b, float c) { return fmaf(a, b, c); }
INLINE unsigned bits_of(float value) { return __float_as_uint(value); }

constexpr Structure PASS = PASS_STRUCTURE;

struct Launch {
    Arguments pass;
    int wide_source;  // whether every row is aligned for the widest access that a kernel makes
    int wide_result;
    // The separable sampler keeps vertical sums in a tile of `tile_rows` rows. A row holds each source
    // component in turn, `spans[grid]` floats apiece.
    int spans[GRIDS];
    int tile_rows;
    int first_row;  // for a tile in global memory: the output row at which it starts
    float* tile;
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

INLINE unsigned char* row_of(const Plane& plane, int frame, int y) {
    return plane.data + frame * plane.frame_stride + y * plane.row_stride;
}
