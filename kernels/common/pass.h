// What a pass is made of:  sampler -> per-pixel steps -> writer.
//
// NVRTC has no standard headers, so nothing in common/ includes any.
// gpuconv/backends/abi.py mirrors these structs, and a test holds the two together.
#ifndef GPUCONV_PASS_H
#define GPUCONV_PASS_H

constexpr int MAX_COMPONENTS = 4;
constexpr int MAX_STEPS = 8;
constexpr int GRIDS = 2;  // 0: components at full resolution, 1: subsampled ones

enum Sampler { DIRECT, SEPARABLE };
enum Step { MATRIX, CLAMP, MIX };

// Sample x of a row is the byte at `x * step + offset`.
struct Component {
    int plane;
    int offset;
    int step;
    int grid;
};

struct Layout {
    int count;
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

// The part of a pass that CUDA compiles in. The CPU reads it at run time.
struct Structure {
    int sampler;
    Layout source;
    Layout result;
    Upsampling across[GRIDS];
    Upsampling down[GRIDS];
    int step_count;
    int steps[MAX_STEPS];
};

// The numbers that the steps use, in the output's units: 0..255 for 8 bits.
struct Values {
    float matrix[3][4];  // three coefficients and a bias for each channel
    float white;
    float mix_keep;
    float mix_add[MAX_COMPONENTS];
};

// Strides are in bytes.
struct Plane {
    unsigned char* data;
    long long row_stride;
    long long frame_stride;
};

// For the separable sampler, output i sums samples start[i] .. start[i] + taps - 1. Every one of
// them lies inside the plane, and `start` never decreases.
struct Axis {
    const int* start;
    const float* weights;  // CPU: [output][tap]. CUDA: [tap][output].
    int taps;
    int samples;
};

struct Grid {
    Axis x;
    Axis y;
};

struct Arguments {
    Plane source[MAX_COMPONENTS];
    Plane result[MAX_COMPONENTS];
    Grid grids[GRIDS];
    Values values;
    int width;  // of the output
    int height;
};

#endif
