// Copies finished pixels to their places in the result, which may be mirrored, rotated, or interleaved with the samples
// of another pass.
#pragma once

#include "vector.h"
#ifdef WITH_AVX2
#include "../x86/write_avx2.h"
#elif defined(WITH_NEON)
#include "../arm/write_neon.h"
#endif

namespace {

// Contiguous rows of elements, and where they go. An element is a packed pixel, or one sample of a plane. The pitch and
// the strides are in bytes.
struct Placement {
    const Byte* from;
    long long from_pitch;
    Byte* into;
    long long column_stride;
    long long row_stride;
    // This is true if the bytes between the elements also belong to this conversion, so that they may be read and
    // written back.
    bool owns_gaps;
};

// Copies the elements of a rectangle one at a time. Each has E bytes.
template <int E>
INLINE void place_one_by_one(const Placement& at, int left, int right, int top, int bottom) {
    for (int y = top; y < bottom; ++y) {
        const Byte* from = at.from + y * at.from_pitch;
        Byte* into = at.into + y * at.row_stride;
        for (int x = left; x < right; ++x) memcpy(into + x * at.column_stride, from + x * E, E);
    }
}

// Copies a row. The C library's copy is slow to start when the row is not in the cache.
INLINE void copy_row(const Byte* from, size_t bytes, Byte* into) {
    size_t at = 0;
#ifdef WITH_NEON
    at = copy_blocks(from, bytes, into);
#endif
    for (; at + CACHE_LINE <= bytes; at += CACHE_LINE) {
        prefetch(from + at), prefetch(into + at);
        UNROLL for (size_t part = at; part < at + CACHE_LINE; part += sizeof(Words)) {
            store(into + part, load<Words>(from + part));
        }
    }
    memmove(into + at, from + at, bytes - at);
}

// Writes each byte to the low byte of a Word, and keeps the other bytes of that Word.
template <class Word>
INLINE void merge_row(const Byte* __restrict from, int width, Byte* __restrict into) {
    for (int x = 0; x < width - 1; ++x) {
        store(into + x * sizeof(Word), Word((load<Word>(into + x * sizeof(Word)) & ~0xffu) | from[x]));
    }
    into[(width - 1) * sizeof(Word)] = from[width - 1];
}

// Prefetches for a rotation, which neither reads nor writes in an order that the processor can foresee. While `columns`
// columns from x are placed, this fetches the result's rows for later columns, and a share of the next source rows.
template <int E>
INLINE void prefetch_rotated(const Placement& at, int x, int columns, int rows) {
    const long long bytes = static_cast<long long>(rows) * E, start = at.row_stride < 0 ? E - bytes : 0;
    for (int column = x + 16; column < x + 16 + columns; ++column) {
        prefetch(at.into, bytes + CACHE_LINE - 1, column * at.column_stride + start);
    }
    prefetch(at.from, columns * bytes, rows * at.from_pitch + x * bytes);
}

#ifdef WITH_AVX2

// Places whole blocks of columns of a rotated result, which must have at least 32 rows. Returns how many columns.
INLINE int rotate_bytes(const Placement& at, int width, int rows) {
    int x = 0;
    for (; x + 16 <= width; x += 16) {
        prefetch_rotated<1>(at, x, 16, rows);
        for (int next = 0; next < rows; next += 32) {
            const int y = smaller(next, rows - 32) + (at.row_stride > 0 ? 0 : 31);
            transpose_bytes(at.from + y * at.from_pitch + x, at.row_stride * at.from_pitch,
                            at.into + x * at.column_stride + y * at.row_stride, at.column_stride);
        }
    }
    return x;
}

#endif
#if defined(WITH_AVX2) || defined(WITH_NEON)

// Places a square of LANES x LANES elements of a rotated result, starting at column x of row y.
template <int E>
INLINE void rotate_square(const Placement& at, int x, int y) {
    const int direction = at.row_stride > 0 ? 1 : -1, first = direction > 0 ? y : y + LANES - 1;
    alignas(32) float square[LANES * LANES], rotated[LANES * LANES];
    UNROLL for (int r = 0; r < LANES; ++r) {
        store(square + r * LANES, load_elements<E>(at.from + (first + r * direction) * at.from_pitch + x * E));
    }
    transpose(square, LANES, rotated, LANES);
    UNROLL for (int c = 0; c < LANES; ++c) {
        store_elements<E>(at.into + (x + c) * at.column_stride + first * at.row_stride,
                          load<Ints>(rotated + c * LANES));
    }
}

#endif

// Places `rows` rows of `width` elements of E bytes.
template <int E>
void place_elements(const Placement at, int width, int rows) {
    if (magnitude(at.row_stride) < magnitude(at.column_stride)) {
        // The result is rotated. This order finishes each of its rows in one visit.
        int x = 0;
#ifdef WITH_AVX2
        if (E == 1 && magnitude(at.row_stride) == 1 && rows >= 32) x = rotate_bytes(at, width, rows);
#endif
        for (; x < width; x += LANES) {
            prefetch_rotated<E>(at, x, LANES, rows);
            int y = 0;
#if defined(WITH_AVX2) || defined(WITH_NEON)
            if constexpr (E <= 4) {
                if (magnitude(at.row_stride) == E && x + LANES <= width) {
                    for (; y + LANES <= rows; y += LANES) rotate_square<E>(at, x, y);
                }
            }
#endif
            place_one_by_one<E>(at, x, smaller(x + LANES, width), y, rows);
        }
        return;
    }
    if (at.column_stride == E && at.row_stride == at.from_pitch && at.row_stride == static_cast<long long>(width) * E) {
        memmove(at.into, at.from, size_t(at.row_stride) * rows);  // For a whole strip, the C library's copy is fastest.
        return;
    }
    for (int y = 0; y < rows; ++y) {
        const Byte* from = at.from + y * at.from_pitch;
        Byte* into = at.into + y * at.row_stride;
        if (at.column_stride == E) {
            copy_row(from, size_t(width) * E, into);
        } else if (E == 1 && at.owns_gaps && at.column_stride == 2) {
            merge_row<unsigned short>(from, width, into);
        } else if (E == 1 && at.owns_gaps && at.column_stride == 4) {
            merge_row<unsigned>(from, width, into);
        } else {
            int x = 0;
#ifdef WITH_AVX2
            if constexpr (E <= 4) {
                const Byte* next_row = into + (y + 1 < rows ? at.row_stride : 0) + (width - 1) * at.column_stride;
                if (at.column_stride == -E) x = mirror_row<E>(from, width, into, next_row);
            }
#elif defined(WITH_NEON)
            if constexpr (E <= 4) x = at.column_stride == -E ? mirror_row<E>(from, width, into) : 0;
#endif
            place_one_by_one<E>(at, x, width, y, y + 1);
        }
    }
}

INLINE void place(int element_bytes, const Placement& at, int width, int rows) {
    with_constant<1, 2, 3, 4, 6, 8, 12, 16>(element_bytes, [&](auto E) { place_elements<E.value>(at, width, rows); });
}

}  // namespace
