// What a pass is made of:  sampler -> per-pixel steps -> writer.
//
// NVRTC has no standard headers, so nothing in common/ includes any.
// gpuconv/backends/abi.py mirrors these structs, and a test holds the two together.
#ifndef GPUCONV_PASS_H
#define GPUCONV_PASS_H

constexpr int MAX_COMPONENTS = 4;
constexpr int MAX_STEPS = 18;
constexpr int STEP_NUMBERS = 12;
constexpr int GRIDS = 2;  // a pass samples components of at most two resolutions
constexpr int ROLES = 5;
constexpr int MAX_BLOCK_SAMPLES = 6;

// Only CUDA has RGB_TO_YUV420, which converts RGB to 4:2:0 and downsamples the chroma.
// UNPACK and DEMOSAIC make one output for each pixel of the source. PACK is a whole pass of its own: see `Blocks`.
enum Sampler { DIRECT, SEPARABLE, WARP, RGB_TO_YUV420, UNPACK, DEMOSAIC, PACK };
// clang-format off
enum StepKind {
    SCALE, MATRIX, CLAMP, PREMULTIPLY, UNPREMULTIPLY, FLATTEN, FILL, MIX, MASK, WEIGH, OVERLAY,
    PQ, HLG, GAMMA, ROLL_OFF, SRGB, LINEARISE, POWER, FROM_PQ, TO_PQ, TO_HLG  // These are in colour.h.
};
// clang-format on
enum Type { UINT8, INT8, UINT16, INT16, INT32, FLOAT16, FLOAT32, UINT32 };
enum Border { BORDER_FILL, BORDER_CLAMP, BORDER_REPEAT, BORDER_MIRROR };

// The pictures that a pass touches. Only SOURCE is resampled. SECOND (of a blend) and SHARES (a mask, or
// two weights) have the result's size, and OVERLAID that of `Arguments::overlay`.
enum Role { SOURCE, RESULT, SECOND, SHARES, OVERLAID };

static constexpr int sample_bytes(int type) {
    return type == UINT8 || type == INT8 ? 1 : type == INT32 || type == UINT32 || type == FLOAT32 ? 4 : 2;
}

template <int T>
constexpr int SAMPLE_BYTES = sample_bytes(T);

// Where a component lies when nothing is rotated or strided: sample x of a row is at byte `x * stride + offset` of its
// plane. CUDA's wide accesses rely on that, and the host says at each launch whether it holds.
struct Component {
    int plane;
    int offset;
    int stride;
    int grid;
};

// The components of one role. They all have the same Type.
struct Layout {
    int count;  // the number of components
    int type;
    int shift;  // unused bits below a 16-bit sample
    Component components[MAX_COMPONENTS];
};

// How the direct sampler spreads a grid over one axis. With shift 1, sample j serves two pixels,
// and each takes some quarters of the neighbour on its own side:
//
//     samples      j-1        j        j+1
//     pixels             2j     2j+1
//                   `before'     `after'
struct Upsampling {
    int shift;
    int before;
    int after;
};

// One per-pixel step. Its numbers are passed in separately.
struct Step {
    int kind;
    int count;  // The step changes this many channels, from the first.
};

// One sample in a block: `bits` bits from bit `start`. If it is split, `low_bits` more follow below them.
struct Field {
    int start;
    int bits;
    int low_start;
    int low_bits;
};

// The blocks of a format whose samples share bytes. They are the source of UNPACK and the result of PACK, and the
// column stride of such a Channel is from one block to the next. The width of a PACK pass counts blocks, and its only
// step can be SCALE.
struct Blocks {
    int bytes;
    int ones;                     // PACK sets these bits in the first four bytes of each block.
    int samples[MAX_COMPONENTS];  // how many samples of each component a block has
    Field fields[MAX_COMPONENTS][MAX_BLOCK_SAMPLES];
};

// The part of a pass that CUDA compiles in. The CPU reads it at run time.
struct Structure {
    int sampler;
    Layout layouts[ROLES];
    Upsampling across[GRIDS];
    Upsampling down[GRIDS];
    int warp_taps[GRIDS];  // along each axis: 1, 2 or 4
    int interleaved;       // whether `Arguments::interleave` may be more than 1
    int step_count;
    Step steps[MAX_STEPS];
    Blocks blocks;
};

// Where one component really lies. Strides are in bytes; their signs and order give the eight orientations.
struct Channel {
    unsigned char* data;
    long long column_stride;
    long long row_stride;
    long long frame_stride;
};

// How a sampler reads one grid along one axis.
struct Axis {
    // Separable: output i sums samples start[i] .. start[i] + taps - 1. Every one of them lies inside
    // the plane, and `start` never decreases.
    const int* start;
    const void* weights;  // These are Reals, indexed by [output][tap] on the CPU and [tap][output] on CUDA.
    int taps;
    int samples;
    int origin;  // direct: the sample under the first output
    // Warp: the point x of the full-resolution grid is at (x + offset) / 2^shift on this one.
    int shift;
    float offset;
};

// How the source's components of one resolution reach the output.
struct Grid {
    Axis x;
    Axis y;
};

// The pixels left <= x < right, top <= y < bottom. It may reach outside the result.
struct Box {
    int left;
    int top;
    int right;
    int bottom;
};

// The geometry of a warp, which is an affine or projective transform.
struct Warp {
    double matrix[9];  // It maps the output to grid 0. Pixel centres are at whole numbers.
    int projective;    // If this is 0, the last row of the matrix is 0, 0, 1.
    int border;
    float cubic[GRIDS];  // the parameter a of Keys' cubic filter
};

// The order and the levels of a Bayer frame.
struct Mosaic {
    int red_x;  // The pixel (red_x, red_y) is red. Both are 0 or 1.
    int red_y;
    float black;
    float white;
    float gains[3];  // for red, green and blue
};

// The part of a pass that is passed in at run time, on both backends.
struct Arguments {
    Channel channels[ROLES][MAX_COMPONENTS];
    Grid grids[GRIDS];
    Warp warp;
    // Outside this box, a FILL step gives the fill colour. A warp computes its own coverage instead.
    Box picture;
    Box overlay;
    int width;  // the width of the output, in samples of one component
    int height;
    // Separable: a row of the only component holds this many interleaved channels, and each is resampled on its own.
    // `width` counts the samples of all of them, but the tap tables count pixels.
    int interleave;
    float opaque;    // the fourth channel of a source that has none
    float max_code;  // where an unsigned 16-bit result saturates
    Mosaic mosaic;
};

#endif
