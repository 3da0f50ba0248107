// Reads samples into rows of Reals. It can sum several source rows with weights as it does so.
//
// Scratch rows are padded to whole vectors. Planes are not, so the last vector of a row overlaps the one before it.
#pragma once

#include "vector.h"
#ifdef WITH_NEON
#include "../arm/read_neon.h"
#endif

namespace {

// Calls body(Constant<type>{}) if this precision can read samples of that Type.
template <class Body>
INLINE void with_readable_type(int type, Body body) {
#ifdef GPUCONV_DOUBLE
    with_constant<INT32, UINT32, FLOAT32>(type, body);
#else
    with_constant<UINT8, INT8, UINT16, INT16, FLOAT32>(type, body);
#endif
}

INLINE Byte* sample_at(const Channel& channel, size_t frame, int x, int y) {
    return channel.data + static_cast<long long>(frame) * channel.frame_stride + y * channel.row_stride +
           x * channel.column_stride;
}

INLINE bool same_strides(const Channel& a, const Channel& b) {
    return a.column_stride == b.column_stride && a.row_stride == b.row_stride && a.frame_stride == b.frame_stride;
}

// Returns how many bytes after `first` a channel starts. The two may be in different arrays, whose pointers cannot be
// subtracted in C++.
INLINE long long bytes_after(const Channel& channel, const Channel& first) {
    return static_cast<long long>(reinterpret_cast<size_t>(channel.data) - reinterpret_cast<size_t>(first.data));
}

// Converts zero-extended samples of type T to their values. `shift` is the number of unused bits below a UINT16.
template <int T>
INLINE Reals value_of(Ints element, int shift) {
    if constexpr (T == FLOAT32) return __builtin_convertvector(from_bits(element), Reals);
    if constexpr (T == UINT16) return to_real(element >> shift);
    if constexpr (T == INT8) return to_real((element ^ 0x80) - 0x80);
    if constexpr (T == INT16) return to_real((element ^ 0x8000) - 0x8000);
    if constexpr (T == UINT32) return to_real(element ^ (-0x7fffffff - 1)) + Real(0x1p31);
    return to_real(element);
}

// The `taps` source rows that are summed into one row. If `weights` is null, the top row is read as it is. The strides
// are in bytes.
struct SourceRows {
    const Byte* top;
    long long column_stride;
    long long row_stride;
    int shift;
    const Real* weights;
    int taps;
    // With weights, the rows that lie this many bytes further on are prefetched, for the next call.
    long long prefetch_distance = 0;
};

// Sums N adjacent vectors of columns, starting at `top`.
template <int T, int N, class Load>
INLINE void sum_vectors(const SourceRows& source, const Byte* top, long long stride, Load load_vector, Real* into) {
    const auto sample = [&](int n, int tap) {
        const Byte* from = top + tap * source.row_stride + n * LANES * stride;
        if (N > 1 && n * LANES * SAMPLE_BYTES<T> % CACHE_LINE == 0) prefetch(from, 1, source.prefetch_distance);
        return value_of<T>(load_vector(from), source.shift);
    };
    Reals sums[N];
    if (source.weights) {
        weighted_sums(source.taps, [&](int, int tap) { return splat<Reals>(source.weights[tap]); }, sample, sums);
        UNROLL for (int n = 0; n < N; ++n) store(into + n * LANES, sums[n]);
    } else {
        UNROLL for (int n = 0; n < N; ++n) store(into + n * LANES, sample(n, 0));
    }
}

// Sums a row of at least LANES samples, Vectors vectors at a time. That must be enough independent sums to hide the
// latency of a multiply-add.
template <int T, int Vectors, class Load>
INLINE void sum_whole_vectors(const SourceRows& source, long long stride, Load load_vector, int samples, Real* into) {
    int x = 0;
    for (; x + Vectors * LANES <= samples; x += Vectors * LANES) {
        if (!source.weights) prefetch(source.top + x * stride, Vectors * LANES * SAMPLE_BYTES<T>);
        sum_vectors<T, Vectors>(source, source.top + x * stride, stride, load_vector, into + x);
    }
    for (; x < samples; x += LANES) {
        const int left = smaller(x, samples - LANES);
        sum_vectors<T, 1>(source, source.top + left * stride, stride, load_vector, into + left);
    }
}

// Writes the sums of `samples` columns to `into`, with the fastest load that suits the column stride.
template <int T>
void sum_rows_of(const SourceRows& given, int samples, Real* into) {
    const SourceRows source = given;
    constexpr int SIZE = SAMPLE_BYTES<T>;
    const long long stride = source.column_stride;
    const auto first_lanes = [=](int lanes) {
        return [=](const Byte* from) {
            Ints elements = {};
            UNROLL for (int i = 0; i < LANES; ++i) elements[i] = i < lanes ? load_element<SIZE>(from + i * stride) : 0;
            return elements;
        };
    };
    if (samples < LANES) return sum_vectors<T, 1>(source, source.top, stride, first_lanes(samples), into);
#ifdef WITH_NEON
    const auto value = [shift = source.shift](Ints elements) { return value_of<T>(elements, shift); };
    if (sum_rows_in_blocks<T>(source, value, samples, into)) return;
#endif
    if (stride == SIZE) {
        return sum_whole_vectors<T, 8>(
            source, SIZE, [](const Byte* at) { return load_elements<SIZE>(at); }, samples, into);
    }
#ifdef WITH_AVX2
    if constexpr (SIZE == 1) {
        if (stride == 2) return sum_whole_vectors<T, 4>(source, 2, StridedLoader<1, 8>(2), samples, into);
    }
    if constexpr (SIZE <= 2) {
        if (stride == 3 || stride == 4) {
            return sum_whole_vectors<T, 4>(source, stride, StridedLoader<SIZE, 16>(int(stride)), samples, into);
        }
    }
#endif
    sum_whole_vectors<T, 2>(source, stride, first_lanes(LANES), samples, into);
}

INLINE void sum_rows(int type, const SourceRows& source, int samples, Real* into) {
    with_readable_type(type, [&](auto T) { sum_rows_of<T.value>(source, samples, into); });
}

// Source components that are interleaved along a row, and so can be read together. Examples are packed RGB and the
// chroma of NV12. Any other component is a group by itself. A slot is the place of one sample within a pixel.
struct ComponentGroup {
    // This is the channel of the first slot.
    Channel channel;
    int grid;
    // This is the number of samples from one pixel to the next. It is 0 unless the stride is 1 to 4 whole samples.
    int period;
    // This counts the slots up to the last one that holds a component.
    int slots;
    // This is the component in each slot, or -1 for an empty slot.
    int components[MAX_COMPONENTS];
};

// Sorts the source's components into groups, and returns the number of groups.
INLINE int find_groups(const Work& work, ComponentGroup (&groups)[MAX_COMPONENTS]) {
    const Layout& layout = work.structure.layouts[SOURCE];
    const Channel* channels = work.pass.channels[SOURCE];
    const int size = sample_bytes(layout.type);
    bool assigned[MAX_COMPONENTS] = {};
    for (int count = 0;; ++count) {
        int first = -1;
        for (int c = 0; c < layout.count; ++c) {
            if (!assigned[c] && (first < 0 || bytes_after(channels[c], channels[first]) < 0)) first = c;
        }
        if (first < 0) return count;
        const long long stride = channels[first].column_stride;
        const int period = stride > 0 && stride <= MAX_COMPONENTS * size && stride % size == 0 ? int(stride / size) : 0;
        ComponentGroup& group =
            groups[count] = {channels[first], layout.components[first].grid, period, 1, {first, -1, -1, -1}};
        assigned[first] = true;
        for (int c = 0; c < layout.count; ++c) {
            const long long offset = bytes_after(channels[c], group.channel), slot = offset / size;
            if (assigned[c] || offset % size != 0 || slot >= period || group.components[slot] >= 0) continue;
            if (layout.components[c].grid != group.grid || !same_strides(channels[c], group.channel)) continue;
            assigned[c] = true;
            group.components[slot] = c;
            group.slots = larger(group.slots, int(slot) + 1);
        }
    }
}

}  // namespace
