// Repacks between planar 4:2:2 and YUYV or one of its other orders.
//
// The plan has a pass for luma and a pass for chroma, which would each go through the whole packed picture. This loop
// runs the two passes as one.
#pragma once

#include <immintrin.h>

#include "../generic/direct.h"
#include "../generic/read.h"
#include "../generic/vector.h"

namespace {

constexpr int PACKED_422_PIXELS = 32;

// The Y, U and V of the source or of the result. Each starts at the first sample that the passes use.
struct Yuv422 {
    Channel channels[3];

    INLINE Yuv422(const Work* works, int role) {
        for (int c = 0; c < 3; ++c) {
            const Work& work = works[c > 0];
            const Grid& grid = work.pass.grids[work.structure.layouts[SOURCE].components[0].grid];
            channels[c] = work.pass.channels[role][c / 2];
            if (role == SOURCE) channels[c].data = sample_at(channels[c], 0, grid.x.origin, grid.y.origin);
        }
    }

    INLINE bool is_planar() const {
        return channels[0].column_stride == 1 && channels[1].column_stride == 1 && channels[2].column_stride == 1;
    }

    // If the samples are packed, this returns the byte of component c in the four bytes of a pair of pixels.
    INLINE long long offset(int c) const {
        const bool chroma_first =
            bytes_after(channels[1], channels[0]) < 0 || bytes_after(channels[2], channels[0]) < 0;
        return bytes_after(channels[c], channels[0]) + chroma_first;
    }

    INLINE bool is_packed() const {
        Channel luma_pairs = channels[0];
        luma_pairs.column_stride *= 2;
        const long long first = 1 - offset(0), u = offset(1), v = offset(2);
        return luma_pairs.column_stride == 4 && same_strides(luma_pairs, channels[1]) &&
               same_strides(luma_pairs, channels[2]) &&
               ((u == first && v == first + 2) || (v == first && u == first + 2));
    }
};

// Returns whether this loop can run these two passes.
INLINE bool matches_packed_422(const Work* works) {
    for (int p = 0; p < 2; ++p) {
        const Structure& structure = works[p].structure;
        const Layout &source = structure.layouts[SOURCE], &result = structure.layouts[RESULT];
        if (structure.step_count > 0 || !reads_one_to_one(works[p])) return false;
        if (source.type != UINT8 || result.type != UINT8 || source.count != p + 1 || result.count != p + 1)
            return false;
    }
    const Arguments &luma = works[0].pass, &chroma = works[1].pass;
    if (luma.width != 2 * chroma.width || luma.height != chroma.height || luma.width < PACKED_422_PIXELS) return false;
    const Yuv422 source(works, SOURCE), result(works, RESULT);
    return (source.is_packed() && result.is_planar()) || (source.is_planar() && result.is_packed());
}

template <bool Packs>
void repack_422(const Yuv422 packed, const Yuv422 planar, size_t frame, int width, int top, int bottom) {
    // These byte indices go between eight packed pixels, and their eight Y, four U and four V.
    Byte indices[16];
    for (int planar_byte = 0; planar_byte < 16; ++planar_byte) {
        const int c = planar_byte < 8 ? 0 : planar_byte / 4 - 1;
        const int packed_byte = int(packed.offset(c)) + (c ? planar_byte % 4 * 4 : planar_byte * 2);
        indices[Packs ? packed_byte : planar_byte] = Byte(Packs ? planar_byte : packed_byte);
    }
    const __m256i byte_indices = in_both_halves(indices);
    for (int y = top; y < bottom; ++y) {
        Byte* const pixels = sample_at(packed.channels[0], frame, 0, y) - packed.offset(0);
        Byte* rows[3];
        UNROLL for (int c = 0; c < 3; ++c) rows[c] = sample_at(planar.channels[c], frame, 0, y);
        for (int next = 0; next < width; next += PACKED_422_PIXELS) {
            const size_t x = smaller(next, width - PACKED_422_PIXELS);
            Byte *at = pixels + 2 * x, *luma = rows[0] + x, *u = rows[1] + x / 2, *v = rows[2] + x / 2;
            prefetch(at), prefetch(luma), prefetch(u, 1, 1024), prefetch(v, 1, 1024);
            if constexpr (Packs) {
                const __m256i lumas = _mm256_permute4x64_epi64(load<__m256i>(luma), 0xd8);
                const __m256i chromas = raw(permute(ints(load_halves(u, v)), Ints{0, 4, 2, 6, 1, 5, 3, 7}));
                store(at, _mm256_shuffle_epi8(_mm256_unpacklo_epi64(lumas, chromas), byte_indices));
                store(at + 32, _mm256_shuffle_epi8(_mm256_unpackhi_epi64(lumas, chromas), byte_indices));
            } else {
                const __m256i first = _mm256_shuffle_epi8(load<__m256i>(at), byte_indices);
                const __m256i second = _mm256_shuffle_epi8(load<__m256i>(at + 32), byte_indices);
                const __m256i chromas =
                    raw(permute(ints(_mm256_unpackhi_epi64(first, second)), Ints{0, 4, 2, 6, 1, 5, 3, 7}));
                store(luma, _mm256_permute4x64_epi64(_mm256_unpacklo_epi64(first, second), 0xd8));
                store(u, _mm256_castsi256_si128(chromas));
                store(v, _mm256_extracti128_si256(chromas, 1));
            }
        }
    }
}

void convert_packed_422(const Work* works, size_t frame, int top, int bottom) {
    const Yuv422 source(works, SOURCE), result(works, RESULT);
    if (source.is_planar()) return repack_422<true>(result, source, frame, works[0].pass.width, top, bottom);
    repack_422<false>(source, result, frame, works[0].pass.width, top, bottom);
}

}  // namespace
