// Converts rows of Reals to samples, and writes them to the result.
#pragma once

#include "orient.h"
#include "read.h"
#include "scratch.h"
#include "vector.h"
#ifdef WITH_AVX2
#include "../x86/write_avx2.h"
#elif defined(WITH_NEON)
#include "../arm/write_neon.h"
#endif

namespace {

// Takes Count vectors of one channel each, and replaces them with Count vectors of interleaved channels.
template <int Count>
INLINE void interleave(Ints (&vectors)[Count]) {
    if constexpr (Count == 2) {
        zip(vectors[0], vectors[1]);
    } else if constexpr (Count == 3) {
        // Three is its own inverse modulo LANES, so one permutation puts all of a channel's samples in the right lanes.
        Ints spread[3];
        UNROLL for (int c = 0; c < 3; ++c) spread[c] = permute(vectors[c], 3 * (LANE_NUMBERS - c) & (LANES - 1));
        UNROLL for (int v = 0; v < 3; ++v) {
            const Ints channel = (LANE_NUMBERS + v * LANES) % 3;
            vectors[v] = channel == 0 ? spread[0] : channel == 1 ? spread[1] : spread[2];
        }
    } else if constexpr (Count == 4) {
#ifdef WITH_AVX2
        return interleave_four(vectors);
#endif
        zip(vectors[0], vectors[2]);
        zip(vectors[1], vectors[3]);
        zip(vectors[0], vectors[1]);
        zip(vectors[2], vectors[3]);
    }
}

// Writes LANES pixels of Count interleaved channels of type T, starting with pixel x of `channels`.
template <int T, int Count>
INLINE void write_vector(const Real* const (&channels)[MAX_COMPONENTS], int x, Real max_code, int shift, Byte* into) {
    constexpr int SIZE = SAMPLE_BYTES<T>;
    Ints samples[Count];
    UNROLL for (int c = 0; c < Count; ++c) {
        const Reals value = load(channels[c] + x);
#ifdef WITH_AVX2
        if constexpr (T == FLOAT16) {
            samples[c] = float16_bits_f16c(value);
            continue;
        }
#endif
        samples[c] = quantise<T>(value, max_code, shift);
    }
    if constexpr (Count > 1 && Count * SIZE <= 4) {
        Words words = {};
        UNROLL for (int c = 0; c < Count; ++c) {
            words |= (reinterpret_cast<Words>(samples[c]) & ((1u << 8 * SIZE) - 1)) << 8 * SIZE * c;
        }
        store_elements<Count * SIZE>(into, reinterpret_cast<Ints>(words));
    } else {
        interleave(samples);
        UNROLL for (int v = 0; v < Count; ++v) store_elements<SIZE>(into + v * LANES * SIZE, samples[v]);
    }
}

struct ChannelRows {
    const Real* channels[MAX_COMPONENTS];
};

// Writes a row of pixels of Count interleaved channels of type T, with no gaps between the pixels.
template <int T, int Count>
void write_pixels(const ChannelRows& given, int pixels, Real max_code, int shift, Byte* into) {
    const ChannelRows rows = given;
    constexpr int E = Count * SAMPLE_BYTES<T>;
    int x = 0;
#ifdef WITH_AVX2
    if constexpr (T == UINT8) x = write_bytes<Count>(rows.channels, pixels, into);
#elif defined(WITH_NEON)
    x = int(write_blocks<T, Count>(rows.channels, pixels, max_code, shift, into));
#endif
    for (; x + LANES <= pixels; x += LANES) {
        prefetch(into + x * E, LANES * E, 4096);
        write_vector<T, Count>(rows.channels, x, max_code, shift, into + x * E);
    }
    if (x < pixels) {
        Byte copy[LANES * E];
        write_vector<T, Count>(rows.channels, x, max_code, shift, copy);
        memcpy(into + x * E, copy, size_t(pixels - x) * E);
    }
}

// How the result lies in memory. Either one element holds all the channels of a pixel, or each channel has
// its own plane.
struct Packing {
    int planes;
    int count;  // An element has this many channels.
    int element_bytes;
    // This lists the channels in memory order. Those of plane p start at order[p * count].
    int order[MAX_COMPONENTS];
};

// Finds the result's packing from the addresses and strides of its channels.
INLINE Packing packing_of(const Work& work) {
    const Layout& layout = work.structure.layouts[RESULT];
    const Channel* channels = work.pass.channels[RESULT];
    const int size = sample_bytes(layout.type);
    int first = 0;
    for (int c = 1; c < layout.count; ++c) first = bytes_after(channels[c], channels[first]) < 0 ? c : first;
    Packing packed = {1, layout.count, layout.count * size, {}};
    int filled = 0;
    for (int slot = 0; slot < layout.count; ++slot) {
        for (int c = 0; c < layout.count; ++c) {
            if (bytes_after(channels[c], channels[first]) == slot * size &&
                same_strides(channels[c], channels[first])) {
                packed.order[slot] = c;
                ++filled;
                break;
            }
        }
    }
    return filled == layout.count ? packed : Packing{layout.count, 1, size, {0, 1, 2, 3}};
}

// Returns the channel that comes first in a plane of the result.
INLINE const Channel& plane_of(const Work& work, const Packing& packing, int plane) {
    return work.pass.channels[RESULT][packing.order[plane * packing.count]];
}

// Describes how the contiguous rows at `from` go to a plane of the result, starting at its row `top`.
INLINE Placement placement(const Work& work, const Packing& packing, int plane, size_t frame, int top, const Byte* from,
                           long long from_pitch) {
    const Channel& channel = plane_of(work, packing, plane);
    const Layout& layout = work.structure.layouts[RESULT];
    const int stride = layout.components[0].stride;
    const bool owns_gaps = channel.column_stride == stride && stride > layout.count * sample_bytes(layout.type);
    return {from, from_pitch, sample_at(channel, frame, 0, top), channel.column_stride, channel.row_stride, owns_gaps};
}

// Writes the rows of one strip. If the elements of a plane are not contiguous, its rows are staged in scratch memory,
// and `flush` places them when the strip is done.
class Writer {
  public:
    const Packing packing;

    // Returns the bytes in a staged row of a plane, or 0 if the plane is written directly.
    static INLINE size_t staged_pitch(const Work& work, const Packing& packing, int plane) {
        const bool dense = plane_of(work, packing, plane).column_stride == packing.element_bytes;
        return dense ? 0 : round_to_odd_lines(size_t(work.pass.width) * packing.element_bytes);
    }

    INLINE Writer(const Work& work, size_t frame, int top, int bottom, Arena& arena)
        : packing(packing_of(work)), work_(work), frame_(frame), top_(top), bottom_(bottom) {
        for (int p = 0; p < packing.planes; ++p) {
            const Channel& channel = plane_of(work, packing, p);
            const size_t staged = staged_pitch(work, packing, p);
            rows_[p] = staged ? arena.take<Byte>(staged * (bottom - top)) : sample_at(channel, frame, 0, top);
            pitches_[p] = staged ? static_cast<long long>(staged) : channel.row_stride;
        }
        const auto choose = [&](auto T) {
            with_constant<1, 2, 3, 4>(packing.count, [&](auto Count) { write_ = write_pixels<T.value, Count.value>; });
        };
#ifdef GPUCONV_DOUBLE
        with_constant<INT32, UINT32>(work.structure.layouts[RESULT].type, choose);
#else
        with_constant<UINT8, INT8, UINT16, INT16, FLOAT16, FLOAT32>(work.structure.layouts[RESULT].type, choose);
#endif
    }

    // Returns where to write the contiguous elements of output row y.
    INLINE Byte* row(int plane, int y) const { return rows_[plane] + (y - top_) * pitches_[plane]; }

    // Writes pixels x .. x + pixels - 1 of output row y.
    INLINE void write(Real* const (&channels)[MAX_COMPONENTS], int x, int y, int pixels) const {
        for (int p = 0; p < packing.planes; ++p) {
            ChannelRows rows = {};
            for (int c = 0; c < packing.count; ++c) rows.channels[c] = channels[packing.order[p * packing.count + c]];
            write_(rows, pixels, work_.pass.max_code, work_.structure.layouts[RESULT].shift,
                   row(p, y) + size_t(x) * packing.element_bytes);
        }
    }

    // Copies the staged rows to the result.
    INLINE void flush() const {
        for (int p = 0; p < packing.planes; ++p) {
            if (!staged_pitch(work_, packing, p)) continue;
            place(packing.element_bytes, placement(work_, packing, p, frame_, top_, rows_[p], pitches_[p]),
                  work_.pass.width, bottom_ - top_);
        }
    }

  private:
    const Work& work_;
    const size_t frame_;
    const int top_, bottom_;
    Byte* rows_[MAX_COMPONENTS] = {};
    long long pitches_[MAX_COMPONENTS] = {};
    void (*write_)(const ChannelRows&, int, Real, int, Byte*) = nullptr;
};

}  // namespace
