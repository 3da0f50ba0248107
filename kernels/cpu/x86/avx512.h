// Declares AVX-512 (BW and VBMI) versions of the innermost loops of the most common passes. The AVX2 loops call them,
// and still do all the other work.
#pragma once

#include <cstddef>

#include "../../common/pass.h"

namespace avx512 {

// Two rows of the twin loop.
struct Yuv420Rows {
    const unsigned char* lumas[2];
    const unsigned char* chromas[2][2];  // U and V, in the first row's own row of chroma and in its neighbour
    unsigned char* outputs[2];
    int neighbour_quarters[2];  // the quarters that each row takes of the second row of chroma
};

// What is the same for every row of it.
class Yuv420ToRgb {
  public:
    // `matrix` takes chroma in sixteenths if it is `mixed`. `samples` are those from the first pixel's to the row's
    // end.
    Yuv420ToRgb(const float* matrix, bool interpolated, int after, int width, int samples, int stride, int pixel_bytes,
                const int* order);
    void convert(const Yuv420Rows& rows) const;

  private:
    template <bool Interpolated, int PixelBytes, int Stride>
    void convert_row(Yuv420Rows rows, int r) const;

    alignas(64) unsigned char output_indices_[128];
    float matrix_[STEP_NUMBERS];
    bool interpolated_;
    int after_, width_, samples_, stride_, pixel_bytes_;
};

// Packed 8-bit pixels, `period` bytes apart, with the components at these bytes of each.
struct PackedRgb {
    int period, slots[3];
};

void rgb_to_luma_row(const float* matrix, PackedRgb pixels, const unsigned char* from, int width, unsigned char* into);

// U and V of `count` outputs, from pixels that are halved with weights in eighths. Without `second`, they are paired.
// The matrix takes sums in 64ths.
struct Downsampling {
    PackedRgb pixels;
    int rows, columns, down[4], across[4];
    long long row_stride;
};
void downsample_to_chroma_row(const float* matrix, const Downsampling& downsampling, const unsigned char* from,
                              int count, unsigned char* first, unsigned char* second);

constexpr int JOINT_WIDTH = 96;
void sum_four_rows(const Axis& axis, int y, const unsigned char* top, long long row_stride, int samples, float* into,
                   size_t pitch);

}  // namespace avx512
