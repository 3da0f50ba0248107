// The checks that the module makes before a loop runs. The loops themselves trust their arguments.
#pragma once

#include <Python.h>

#include <stdexcept>

#include "loops.h"

// Samples of one component along an axis. Arrays are flattened, so it is more than a picture's side.
constexpr int MAX_SAMPLES = 1 << 28;

inline void require(bool condition, const char* message) {
    if (!condition) throw std::invalid_argument(message);
}

inline bool within(long long value, long long low, long long high) { return low <= value && value <= high; }

inline bool in_float64(const Structure& structure) { return structure.layouts[SOURCE].type == INT32; }

inline void check_structure(const Structure& structure) {
    require(within(structure.sampler, DIRECT, WARP), "unknown sampler");
    for (int role = 0; role < ROLES; ++role) {
        const Layout& layout = structure.layouts[role];
        require(within(layout.count, role <= RESULT, role == SHARES ? 2 : MAX_COMPONENTS),
                "wrong number of components");
        if (layout.count == 0) continue;
        const bool readable = role == RESULT || layout.type != FLOAT16;
        const bool fits = role == SHARES ? layout.type == FLOAT32 || !in_float64(structure) : true;
        const bool precise = (layout.type == INT32) == (in_float64(structure) && role != SHARES);
        require(within(layout.type, UINT8, FLOAT32) && readable && fits && precise && within(layout.shift, 0, 8),
                "the loops do not take this type");
        for (int c = 0; c < layout.count; ++c) require(within(layout.components[c].grid, 0, GRIDS - 1), "unknown grid");
    }
    require(within(structure.step_count, 0, MAX_STEPS), "too many steps");
    for (int s = 0; s < structure.step_count; ++s) {
        const Step& step = structure.steps[s];
        require(within(step.kind, SCALE, SRGB) && within(step.count, 1, MAX_COMPONENTS), "unknown step");
        require(step.kind < PQ || !in_float64(structure), "a tone map does not take this type");
    }
    if (structure.sampler != WARP) return;
    const int type = structure.layouts[SOURCE].type;
    require(type == UINT8 || type == UINT16 || type == FLOAT32, "a warp does not take this type");
    for (const int taps : structure.warp_taps) require(taps == 1 || taps == 2 || taps == 4, "unknown warp filter");
}

inline void check_arguments(const Structure& structure, const Arguments& pass) {
    require(within(pass.width, 1, MAX_SAMPLES) && within(pass.height, 1, MAX_SAMPLES), "the size is past the limits");
    const bool interleaves = structure.sampler == SEPARABLE && structure.layouts[SOURCE].count == 1;
    require(within(pass.interleave, 1, interleaves ? MAX_SAMPLES : 1) && pass.width % pass.interleave == 0,
            "the channels do not divide the row");
    for (const Box& box : {pass.picture, pass.overlay}) {
        for (const int edge : {box.left, box.top, box.right, box.bottom}) {
            require(within(edge, -MAX_SAMPLES, MAX_SAMPLES), "a box is past the limits");
        }
    }
    require(within(pass.warp.border, BORDER_FILL, BORDER_MIRROR), "unknown border");
}

inline void check_axis(int sampler, const Axis& axis, const Upsampling& upsampling, int outputs, int interleave) {
    require(within(axis.samples, 1, MAX_SAMPLES / interleave), "a plane is past the limits");
    if (sampler == DIRECT) {
        require(within(upsampling.shift, 0, 1) && within(upsampling.before, 0, 4 * upsampling.shift) &&
                    within(upsampling.after, 0, 4 * upsampling.shift),
                "unknown upsampling");
        require(within(axis.origin, 0, axis.samples - ((outputs + upsampling.shift) >> upsampling.shift)),
                "a plane does not cover the output");
    } else if (sampler == SEPARABLE) {
        for (int i = 0; i < outputs; ++i) {
            require(within(axis.start[i], i ? axis.start[i - 1] : 0, axis.samples - axis.taps),
                    "a tap lies outside its plane");
        }
    } else {
        require(within(axis.shift, 0, 2) && axis.offset >= -4 && axis.offset <= 4, "unknown subsampling");
    }
}

// The lowest and the highest offset that some strides reach. No product of these overflows 128 bits.
struct Extent {
    __int128 low = 0, high = 0;

    void add(long long count, long long stride) { (stride < 0 ? low : high) += __int128(count - 1) * stride; }
};

// An array's memory, held for as long as this lives.
class ArrayBuffer {
  public:
    ArrayBuffer() = default;
    ArrayBuffer(const ArrayBuffer&) = delete;
    ~ArrayBuffer() { PyBuffer_Release(&view_); }

    bool acquire(PyObject* array, bool writable) {
        if (view_.obj) return true;
        if (PyObject_GetBuffer(array, &view_, PyBUF_STRIDES | (writable ? PyBUF_WRITABLE : 0)) != 0) return false;
        for (int axis = 0; axis < view_.ndim; ++axis) extent_.add(view_.shape[axis], view_.strides[axis]);
        extent_.high += view_.itemsize;
        return true;
    }

    // Where a channel starts, once all its samples are known to lie between the array's first and last bytes.
    unsigned char* start_of(long long offset, const Extent& samples, int sample_bytes) const {
        require(view_.len > 0 && offset + samples.low >= extent_.low &&
                    offset + samples.high + sample_bytes <= extent_.high,
                "a plane lies outside its array");
        return static_cast<unsigned char*>(view_.buf) + offset;
    }

  private:
    Py_buffer view_ = {};
    Extent extent_;
};
