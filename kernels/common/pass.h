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

enum Sampler { DIRECT, SEPARABLE, WARP, HALVING };  // only CUDA has the last
// clang-format off
enum StepKind {
    SCALE, MATRIX, CLAMP, PREMULTIPLY, UNPREMULTIPLY, FLATTEN, FILL, MIX, MASK, WEIGH, OVERLAY,
    PQ, HLG, GAMMA, ROLL_OFF, SRGB  // of a tone map
};
// clang-format on
enum Type { UINT8, INT8, UINT16, INT16, INT32, FLOAT16, FLOAT32 };
enum Border { BORDER_FILL, BORDER_CLAMP, BORDER_REPEAT, BORDER_MIRROR };

// The pictures that a pass touches. Only SOURCE is resampled. SECOND (of a blend) and SHARES (a mask, or
// two weights) have the result's size, and OVERLAID that of `Arguments::overlay`.
enum Role { SOURCE, RESULT, SECOND, SHARES, OVERLAID };

static constexpr int sample_bytes(int type) {
    return type == UINT8 || type == INT8 ? 1 : type == INT32 || type == FLOAT32 ? 4 : 2;
}

template <int T>
constexpr int SAMPLE_BYTES = sample_bytes(T);

// How a component lies when nothing is turned or strided: sample x of a row is at byte `x * stride + offset`
// of its plane. CUDA's wide accesses count on that, and the host says at each launch whether it holds.
struct Component {
    int plane;
    int offset;
    int stride;
    int grid;
};

struct Layout {
    int count;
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

struct Step {
    int kind;
    int count;  // it changes the first so many channels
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
};

// Where one component really lies. Strides are in bytes; their signs and order give the eight orientations.
struct Channel {
    unsigned char* data;
    long long column_stride;
    long long row_stride;
    long long frame_stride;
};

struct Axis {
    // Separable: output i sums samples start[i] .. start[i] + taps - 1. Every one of them lies inside
    // the plane, and `start` never decreases.
    const int* start;
    const void* weights;  // of type Real. CPU: [output][tap]. CUDA: [tap][output].
    int taps;
    int samples;
    int origin;  // direct: the sample under the first output
    // Warp: the point x of the full-resolution grid is at (x + offset) / 2^shift on this one.
    int shift;
    float offset;
};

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

struct Warp {
    double matrix[9];  // from the output to grid 0, with centres at whole numbers
    int projective;    // if not, the last row is 0, 0, 1
    int border;
    float cubic[GRIDS];  // Keys' a
};

struct Arguments {
    Channel channels[ROLES][MAX_COMPONENTS];
    Grid grids[GRIDS];
    Warp warp;
    Box picture;  // outside it, a FILL step gives the fill; a warp has its own coverage
    Box overlay;
    int width;  // of the output, in samples of one component
    int height;
    // Separable: a row of the one component holds so many channels in turn, each resampled on its own.
    // `width` counts them all; the tap tables count pixels.
    int interleave;
    float opaque;    // the fourth channel of a source that has none
    float max_code;  // where an unsigned 16-bit result saturates
};

#endif
