// PNG's Paeth filter, written in byte arithmetic that compilers can vectorise.
#pragma once

#include "../generic/primitives.h"
#ifdef WITH_NEON
#include "../arm/paeth_neon.h"
#endif

namespace {

INLINE Byte min_byte(Byte a, Byte b) { return a < b ? a : b; }
INLINE Byte max_byte(Byte a, Byte b) { return a > b ? a : b; }
INLINE Byte distance(Byte a, Byte b) { return Byte(max_byte(a, b) - min_byte(a, b)); }

// Returns the neighbour that is nearest to left + above - corner. A tie goes to `left`, and then to `above`.
INLINE Byte paeth_predictor(Byte left, Byte above, Byte corner) {
    const Byte to_left = distance(above, corner);
    const Byte to_above = distance(left, corner);
    // If `left` and `above` are on the same side of `corner`, the corner's distance is the sum of the other two. It
    // then cannot win, so 255 gives the same answer.
    const Byte one_side = (left >= corner) == (above >= corner) ? 255 : 0;
    const Byte to_corner = distance(to_left, to_above) | one_side;
    const Byte other = to_above <= to_corner ? above : corner;
    return to_left <= min_byte(to_above, to_corner) ? left : other;
}

// Filters a row of `bytes` bytes. `above` is the unfiltered row before it.
void paeth_row(const Byte* row, const Byte* above, size_t bytes, size_t pixel_bytes, Byte* __restrict filtered) {
    for (size_t i = 0; i < pixel_bytes; ++i) filtered[i] = Byte(row[i] - above[i]);
    size_t done = pixel_bytes;
#ifdef WITH_NEON
    done = paeth_blocks(row, above, bytes, pixel_bytes, filtered);
#endif
    for (size_t i = done; i < bytes; ++i) {
        filtered[i] = Byte(row[i] - paeth_predictor(row[i - pixel_bytes], above[i], above[i - pixel_bytes]));
    }
}

}  // namespace
