// Declares AVX-512 (BW and VBMI) versions of the innermost loops of the most common passes. The AVX2 loops call them,
// and still do all the other work.
#pragma once

#include <cstddef>

#include "../../common/pass.h"

namespace avx512 {

// Two output rows of a conversion from 4:2:0 to RGB, and the source rows that they read.
struct Yuv420Rows {
    const unsigned char* lumas[2];
    // For U and for V, these are the chroma row nearest to the first output row, and its neighbour.
    const unsigned char* chromas[2][2];
    unsigned char* outputs[2];
    // Each output row takes this many quarters of the second chroma row.
    int neighbour_quarters[2];
};

// Converts 8-bit 4:2:0 to packed RGB. It holds the values that are the same for every row.
class Yuv420ToRgb {
  public:
    // If chroma is `interpolated`, `matrix` must take it in sixteenths. An odd pixel takes `after` quarters of the next
    // chroma sample. `samples` counts the chroma samples from that of the first pixel to the end of the row, and they
    // lie `stride` bytes apart. `order` lists the channels of an output pixel in memory order.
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

// Packed 8-bit pixels that lie `period` bytes apart. `slots` gives the byte of each component within a pixel.
struct PackedRgb {
    int period, slots[3];
};

// Converts a row of `width` pixels to 8-bit luma.
void rgb_to_luma_row(const float* matrix, PackedRgb pixels, const unsigned char* from, int width, unsigned char* into);

// A filter that downsamples by two. It has `rows` x `columns` taps, with weights in eighths.
struct Downsampling {
    PackedRgb pixels;
    int rows, columns, down[4], across[4];
    long long row_stride;
};

// Downsamples to `count` outputs, and writes their two chroma channels to `first` and `second`. If `second` is null,
// the two are interleaved in `first`. `matrix` must take sums in 64ths.
void downsample_to_chroma_row(const float* matrix, const Downsampling& downsampling, const unsigned char* from,
                              int count, unsigned char* first, unsigned char* second);

constexpr int JOINT_WIDTH = 96;

// This is `sum_four_rows` of vertical_sums.h. `samples` must be at least JOINT_WIDTH.
void sum_four_rows(const Axis& axis, int y, const unsigned char* top, long long row_stride, int samples, float* into,
                   size_t pitch);

}  // namespace avx512
