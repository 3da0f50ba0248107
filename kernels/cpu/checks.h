// The checks that the module makes before a loop runs. The loops themselves trust their arguments.
#pragma once

#include <Python.h>

#include <stdexcept>

#include "loops.h"

// The most samples of one component along an axis. Arrays are flattened, so this is more than the side of any picture.
constexpr int MAX_SAMPLES = 1 << 28;

// Throws std::invalid_argument, which Python sees as ValueError, unless the condition holds.
inline void require(bool condition, const char* message) {
    if (!condition) throw std::invalid_argument(message);
}

inline bool within(long long value, long long low, long long high) { return low <= value && value <= high; }

inline bool is_wide_integer(int type) { return type == INT32 || type == UINT32; }

// Returns whether the pass computes in float64, which it does for 32-bit integer samples.
inline bool in_float64(const Structure& structure) { return is_wide_integer(structure.layouts[SOURCE].type); }

// Checks the blocks of an UNPACK or a PACK pass.
inline void check_blocks(const Structure& structure) {
    const Blocks& blocks = structure.blocks;
    const bool packs = structure.sampler == PACK;
    const int components = structure.layouts[SOURCE].count;
    require(within(blocks.bytes, 2, 16), "A block must have 2 to 16 bytes.");
    require(!packs || (components == 3 && 16 % blocks.bytes == 0 && structure.layouts[RESULT].count == 1),
            "Packing needs three components, and one channel of blocks that divide 16 bytes.");
    const auto fits = [&](int start, int bits) {
        return within(bits, 1, 16 - start % 8) && within(start, 0, 8 * blocks.bytes - bits);
    };
    for (int c = 0; c < components; ++c) {
        require(within(blocks.samples[c], 1, MAX_BLOCK_SAMPLES) &&
                    (packs ? 16 / blocks.bytes * blocks.samples[c] <= 8 : blocks.samples[c] == blocks.samples[0]),
                "A block has too many or too few samples of a component.");
        for (int s = 0; s < blocks.samples[c]; ++s) {
            const Field& field = blocks.fields[c][s];
            require(fits(field.start, field.bits) && (!field.low_bits || fits(field.low_start, field.low_bits)) &&
                        field.bits + field.low_bits <= 16,
                    "A sample must lie inside its block, and within two bytes.");
        }
    }
}

inline void check_structure(const Structure& structure) {
    require(within(structure.sampler, DIRECT, WARP) ||
                (within(structure.sampler, UNPACK, PACK) && !in_float64(structure)),
            "The sampler must be direct, separable or warp, or else unpack, demosaic or pack without int32.");
    for (int role = 0; role < ROLES; ++role) {
        const Layout& layout = structure.layouts[role];
        require(within(layout.count, role <= RESULT, role == SHARES ? 2 : MAX_COMPONENTS),
                "A layout has too many or too few components for its role.");
        if (layout.count == 0) continue;
        const bool readable = role == RESULT || layout.type != FLOAT16;
        const bool fits = role == SHARES ? layout.type == FLOAT32 || !in_float64(structure) : true;
        const bool precise = is_wide_integer(layout.type) == (in_float64(structure) && role != SHARES);
        require(within(layout.type, UINT8, UINT32) && readable && fits && precise && within(layout.shift, 0, 8),
                "The CPU loops do not support a layout's sample type or shift in this role.");
        for (int c = 0; c < layout.count; ++c) {
            require(within(layout.components[c].grid, 0, GRIDS - 1), "A component's grid must be 0 or 1.");
        }
    }
    require(within(structure.step_count, 0, MAX_STEPS), "The number of steps must be from 0 to MAX_STEPS.");
    for (int s = 0; s < structure.step_count; ++s) {
        const Step& step = structure.steps[s];
        require(within(step.kind, SCALE, TO_HLG) && within(step.count, 1, MAX_COMPONENTS),
                "A step must be of a known kind, and must change 1 to 4 channels.");
        require(step.kind < PQ || !in_float64(structure), "A change of colour space does not support int32.");
    }
    if (structure.sampler == UNPACK || structure.sampler == PACK) check_blocks(structure);
    if (structure.sampler != WARP) return;
    const int type = structure.layouts[SOURCE].type;
    require(type == UINT8 || type == UINT16 || type == FLOAT32,
            "A warp needs samples of type uint8, uint16 or float32.");
    for (const int taps : structure.warp_taps) {
        require(taps == 1 || taps == 2 || taps == 4, "A warp filter must have 1, 2 or 4 taps.");
    }
}

inline void check_arguments(const Structure& structure, const Arguments& pass) {
    require(within(pass.width, 1, MAX_SAMPLES) && within(pass.height, 1, MAX_SAMPLES),
            "The output's width and height must be from 1 to 2^28.");
    const bool interleaves = structure.sampler == SEPARABLE && structure.layouts[SOURCE].count == 1;
    require(within(pass.interleave, 1, interleaves ? MAX_SAMPLES : 1) && pass.width % pass.interleave == 0,
            "Interleaved channels need the separable sampler, one component, and a width that they divide.");
    for (const Box& box : {pass.picture, pass.overlay}) {
        for (const int edge : {box.left, box.top, box.right, box.bottom}) {
            require(within(edge, -MAX_SAMPLES, MAX_SAMPLES),
                    "The edges of the picture and of the overlay must be from -2^28 to 2^28.");
        }
    }
    require(structure.sampler != DEMOSAIC || (pass.width > 1 && pass.height > 1 && within(pass.mosaic.red_x, 0, 1) &&
                                              within(pass.mosaic.red_y, 0, 1)),
            "Demosaicing needs at least 2x2 pixels, of which one must be red.");
    require(structure.sampler != PACK ||
                (pass.grids[0].y.samples == pass.height && pass.grids[1].y.samples == pass.height),
            "Packing needs a source row for each row of the result.");
    require(within(pass.warp.border, BORDER_FILL, BORDER_MIRROR), "The border must be fill, clamp, repeat or mirror.");
}

// Checks that the `outputs` outputs along an axis read only samples that exist.
inline void check_axis(int sampler, const Axis& axis, const Upsampling& upsampling, int outputs, int interleave) {
    require(within(axis.samples, 1, MAX_SAMPLES / interleave), "A plane must have 1 to 2^28 samples along each axis.");
    if (sampler == DIRECT || sampler == UNPACK || sampler == DEMOSAIC) {
        require(within(upsampling.shift, 0, 1) && within(upsampling.before, 0, 4 * upsampling.shift) &&
                    within(upsampling.after, 0, 4 * upsampling.shift),
                "Upsampling needs a shift of 0 or 1, and may take at most 4 * shift quarters of a neighbour.");
        require(sampler == DIRECT || upsampling.shift == 0, "Only the direct sampler upsamples.");
        require(within(axis.origin, 0, axis.samples - ((outputs + upsampling.shift) >> upsampling.shift)),
                "A source plane is too small to cover the output.");
    } else if (sampler == SEPARABLE) {
        for (int i = 0; i < outputs; ++i) {
            require(within(axis.start[i], i ? axis.start[i - 1] : 0, axis.samples - axis.taps),
                    "A tap lies outside its plane, or the starts of the taps decrease.");
        }
    } else {
        require(within(axis.shift, 0, 2) && axis.offset >= -4 && axis.offset <= 4,
                "A warp's grid needs a shift from 0 to 2, and an offset from -4 to 4.");
    }
}

// The lowest and the highest byte offset that some strides reach. No product of a count and a stride
// overflows 128 bits.
struct Extent {
    __int128 low = 0, high = 0;

    void add(long long count, long long stride) { (stride < 0 ? low : high) += __int128(count - 1) * stride; }
};

// The memory of a Python array. It stays valid for as long as this object exists.
class ArrayBuffer {
  public:
    ArrayBuffer() = default;
    ArrayBuffer(const ArrayBuffer&) = delete;
    ~ArrayBuffer() { PyBuffer_Release(&view_); }

    // Takes the array's buffer, unless this already has it. On failure it returns false, with a Python error set.
    bool acquire(PyObject* array, bool writable) {
        if (view_.obj) return true;
        if (PyObject_GetBuffer(array, &view_, PyBUF_STRIDES | (writable ? PyBUF_WRITABLE : 0)) != 0) return false;
        for (int axis = 0; axis < view_.ndim; ++axis) extent_.add(view_.shape[axis], view_.strides[axis]);
        extent_.high += view_.itemsize;
        return true;
    }

    // Returns the address at which a channel starts. It first checks that all the channel's samples lie between the
    // array's first and last bytes.
    unsigned char* start_of(long long offset, const Extent& samples, int sample_bytes) const {
        require(view_.len > 0 && offset + samples.low >= extent_.low &&
                    offset + samples.high + sample_bytes <= extent_.high,
                "A plane lies outside its array.");
        return static_cast<unsigned char*>(view_.buf) + offset;
    }

  private:
    Py_buffer view_ = {};
    Extent extent_;
};
