// Vectors of 16-bit integers, for the loops that unpack, pack and demosaic. Their arithmetic is exact, and has twice
// the lanes of floats.
#pragma once

#include "strip.h"
#include "vector.h"

namespace {

#include "../../common/demosaic.h"
#include "../../common/packing.h"

constexpr int SHORT_LANES = 2 * LANES;

typedef unsigned short Shorts __attribute__((vector_size(2 * SHORT_LANES)));
typedef short SignedShorts __attribute__((vector_size(2 * SHORT_LANES)));
// Bytes can be picked by run-time indices only within 16 bytes, so these two have that size on every processor.
typedef Byte SixteenBytes __attribute__((vector_size(16)));
typedef unsigned short EightShorts __attribute__((vector_size(16)));

#ifdef __clang__
#define SHUFFLE_SHORTS(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define SHUFFLE_SHORTS(a, b, ...) __builtin_shuffle(a, b, Shorts{__VA_ARGS__})
#endif

// Picks bytes by their indices, of which only the low four bits count.
INLINE SixteenBytes pick_bytes(SixteenBytes bytes, SixteenBytes indices) {
#ifdef __clang__
    SixteenBytes picked = {};
    UNROLL for (int i = 0; i < 16; ++i) picked[i] = bytes[indices[i] & 15];
    return picked;
#else
    return __builtin_shuffle(bytes, indices);
#endif
}

// Interleaves the lanes of two vectors. `even` receives the first half of the result, and `odd` the second.
INLINE void zip_shorts(Shorts& even, Shorts& odd) {
#ifdef WITH_AVX2
    const Shorts first = SHUFFLE_SHORTS(even, odd, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
    odd = SHUFFLE_SHORTS(even, odd, 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31);
#else
    const Shorts first = SHUFFLE_SHORTS(even, odd, 0, 8, 1, 9, 2, 10, 3, 11);
    odd = SHUFFLE_SHORTS(even, odd, 4, 12, 5, 13, 6, 14, 7, 15);
#endif
    even = first;
}

// SHORT_LANES pixels of two to four bytes. `low` has the first two bytes of each, and `high` any others.
struct PixelHalves {
    Shorts low, high;
};

template <int E>
INLINE PixelHalves load_pixels(const Byte* from) {
    if constexpr (E == 2) return {load<Shorts>(from), Shorts{}};
    const Shorts a = Shorts(load_elements<E>(from)), b = Shorts(load_elements<E>(from + E * LANES));
#ifdef WITH_AVX2
    return {SHUFFLE_SHORTS(a, b, 0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30),
            SHUFFLE_SHORTS(a, b, 1, 3, 5, 7, 9, 11, 13, 15, 17, 19, 21, 23, 25, 27, 29, 31)};
#else
    return {SHUFFLE_SHORTS(a, b, 0, 2, 4, 6, 8, 10, 12, 14), SHUFFLE_SHORTS(a, b, 1, 3, 5, 7, 9, 11, 13, 15)};
#endif
}

template <int E>
INLINE void store_pixels(Byte* into, PixelHalves pixels) {
    if constexpr (E == 2) return store(into, pixels.low);
    zip_shorts(pixels.low, pixels.high);
    store_elements<E>(into, Ints(pixels.low));
    store_elements<E>(into + E * LANES, Ints(pixels.high));
}

// How a result of 8-bit RGB lies in memory, if green is between red and blue, and any alpha is at one end.
enum ByteOrder { OTHER_ORDER, ONLY_COLOURS, ENDS_IN_ALPHA, STARTS_WITH_ALPHA };

constexpr int pixel_bytes_of(int order) { return order == ONLY_COLOURS ? 3 : 4; }

INLINE ByteOrder byte_order_of(const Work& work) {
    const Packing packing = packing_of(work);
    if (work.structure.layouts[RESULT].type != UINT8 || packing.count < 3) return OTHER_ORDER;
    if (packing.order[0] == 3) return packing.order[2] == 1 ? STARTS_WITH_ALPHA : OTHER_ORDER;
    if (packing.order[1] != 1 || packing.order[2] == 3) return OTHER_ORDER;
    return packing.count == 3 ? ONLY_COLOURS : ENDS_IN_ALPHA;
}

// Returns the channel, red or blue, that comes first in a result that has a ByteOrder.
INLINE int first_colour_of(const Packing& packing) { return packing.order[packing.order[0] == 3]; }

// Joins 8-bit codes into opaque pixels.
template <int Order>
INLINE PixelHalves joined_bytes(Shorts first, Shorts green, Shorts last) {
    if constexpr (Order == STARTS_WITH_ALPHA) return {first << 8 | 0xff, green | last << 8};
    return {first | green << 8, Order == ENDS_IN_ALPHA ? last | 0xff00 : last};
}

// Returns whether all that the steps do is to take codes of 0 .. white to 0 .. 255, and make any alpha opaque.
INLINE bool only_scales_to_bytes(const Work& work, int white) {
    const Structure& structure = work.structure;
    if (work.pass.opaque != float(white) || structure.step_count != (white != 255)) return false;
    if (white == 255) return true;
    const Real* numbers = static_cast<const Real*>(work.numbers);
    const int count = structure.layouts[RESULT].count;
    for (int c = 0; c < count; ++c) {
        if (numbers[c] != Real(255.0 / white) || numbers[4 + c] != 0) return false;
    }
    return structure.steps[0].kind == SCALE && structure.steps[0].count == count;
}

}  // namespace
