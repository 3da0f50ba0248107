// Converts rows of Reals to samples, and writes them to the result.
#pragma once

#include "orient.h"
#include "read.h"
#include "scratch.h"
#include "vector.h"
#ifdef WITH_AVX2
#include "../x86/write_avx2.h"
#endif

namespace {

// From Count vectors of one channel each to Count vectors of the channels in turn.
template <int Count>
INLINE void interleave(Ints (&vectors)[Count]) {
    if constexpr (Count == 2) {
        zip(vectors[0], vectors[1]);
    } else if constexpr (Count == 3) {
        // Three is its own inverse modulo LANES, so one permutation puts a channel's samples in their lanes.
        Ints spread[3];
        UNROLL for (int c = 0; c < 3; ++c) spread[c] = permute(vectors[c], 3 * (LANE_NUMBERS - c) & (LANES - 1));
        UNROLL for (int v = 0; v < 3; ++v) {
            const Ints channel = (LANE_NUMBERS + v * LANES) % 3;
            vectors[v] = channel == 0 ? spread[0] : channel == 1 ? spread[1] : spread[2];
        }
    } else if constexpr (Count == 4) {
        zip(vectors[0], vectors[2]);
        zip(vectors[1], vectors[3]);
        zip(vectors[0], vectors[1]);
        zip(vectors[2], vectors[3]);
    }
}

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

// Writes Count channels in turn, densely.
template <int T, int Count>
void write_pixels(const ChannelRows rows, int pixels, Real max_code, int shift, Byte* into) {
    constexpr int E = Count * SAMPLE_BYTES<T>;
    int x = 0;
#ifdef WITH_AVX2
    if constexpr (T == UINT8) x = write_bytes<Count>(rows.channels, pixels, into);
#endif
    for (; x + LANES <= pixels; x += LANES) write_vector<T, Count>(rows.channels, x, max_code, shift, into + x * E);
    if (x < pixels) {
        Byte copy[LANES * E];
        write_vector<T, Count>(rows.channels, x, max_code, shift, copy);
        memcpy(into + x * E, copy, size_t(pixels - x) * E);
    }
}

// How the result lies: either all its channels side by side in one element, or each in a plane of its own.
struct Packing {
    int planes;
    int count;  // channels in an element
    int element_bytes;
    int order[MAX_COMPONENTS];  // plane p has channels order[p * count] onwards, in memory order
};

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

INLINE const Channel& plane_of(const Work& work, const Packing& packing, int plane) {
    return work.pass.channels[RESULT][packing.order[plane * packing.count]];
}

INLINE Placement placement(const Work& work, const Packing& packing, int plane, size_t frame, int top, const Byte* from,
                           long long from_pitch) {
    const Channel& channel = plane_of(work, packing, plane);
    const Layout& layout = work.structure.layouts[RESULT];
    const int stride = layout.components[0].stride;
    const bool owns_gaps = channel.column_stride == stride && stride > layout.count * sample_bytes(layout.type);
    return {from, from_pitch, sample_at(channel, frame, 0, top), channel.column_stride, channel.row_stride, owns_gaps};
}

// The rows of one strip. Those of a plane that is not dense are staged, and placed once the strip is done.
class Writer {
  public:
    const Packing packing;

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
        choose(Constant<INT32>{});
#else
        with_constant<UINT8, INT8, UINT16, INT16, FLOAT16, FLOAT32>(work.structure.layouts[RESULT].type, choose);
#endif
    }

    INLINE Byte* row(int plane, int y) const { return rows_[plane] + (y - top_) * pitches_[plane]; }

    INLINE void write(Real* const (&channels)[MAX_COMPONENTS], int x, int y, int pixels) const {
        for (int p = 0; p < packing.planes; ++p) {
            ChannelRows rows = {};
            for (int c = 0; c < packing.count; ++c) rows.channels[c] = channels[packing.order[p * packing.count + c]];
            write_(rows, pixels, work_.pass.max_code, work_.structure.layouts[RESULT].shift,
                   row(p, y) + size_t(x) * packing.element_bytes);
        }
    }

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
    void (*write_)(ChannelRows, int, Real, int, Byte*) = nullptr;
};

}  // namespace
