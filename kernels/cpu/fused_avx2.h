// The hottest pass in one loop: subsampled YUV through the matrix to packed bytes. Included by loops.cpp.
//
// Chroma is upsampled in 16-bit integers, in sixteenths, which is as exact as `towards`. The matrix takes
// the factor back out; a power of two changes no rounding, so the bytes are those of the general loop.

INLINE bool fits_fused(const Structure& structure) {
    const Component* source = structure.source.components;
    return structure.sampler == DIRECT && structure.step_count == 1 && structure.steps[0] == MATRIX &&
           source[0].step == 1 && structure.across[source[0].grid].shift == 0 && structure.down[source[0].grid].shift == 0 &&
           source[1].grid == source[2].grid && structure.across[source[1].grid].shift == 1;
}

// One chroma row in quarters, with its edge samples repeated at -1 and at `samples`.
template <int Step>
void mix_chroma_rows(const RowPair rows, int offset, int samples, short* __restrict into) {
    const unsigned char* own = rows.own + offset;
    const unsigned char* neighbour = rows.neighbour + offset;
    const short share = short(rows.quarters), keep = short(4 - rows.quarters);
    if (share == 0) {
        for (int j = 0; j < samples; ++j) into[j] = short(own[j * Step] * 4);
    } else {
        for (int j = 0; j < samples; ++j) into[j] = short(own[j * Step] * keep + neighbour[j * Step] * share);
    }
    into[-1] = into[0];
    into[samples] = into[samples - 1];
}

template <int Step>
void fused_row(const Structure& structure, const Values values, const unsigned char* luma, const short* u, const short* v,
               int width, unsigned char* into) {
    // Of the samples j-1 .. j+4, pixel i multiplies and adds the pair that starts at (i + 1) / 2.
    const __m256i pairs = _mm256_setr_epi8(0, 1, 2, 3, 2, 3, 4, 5, 2, 3, 4, 5, 4, 5, 6, 7,  //
                                           4, 5, 6, 7, 6, 7, 8, 9, 6, 7, 8, 9, 8, 9, 10, 11);
    const Upsampling& across = structure.across[structure.source.components[1].grid];
    const int even = across.before | (4 - across.before) << 16, odd = (4 - across.after) | across.after << 16;
    const __m256i shares = _mm256_setr_epi32(even, odd, even, odd, even, odd, even, odd);
    const auto chroma = [&](const short* line, int x) -> Floats {
        const __m256i both = _mm256_broadcastsi128_si256(_mm_loadu_si128(reinterpret_cast<const __m128i*>(line + x / 2 - 1)));
        return _mm256_cvtepi32_ps(_mm256_madd_epi16(_mm256_shuffle_epi8(both, pairs), shares));
    };

    // Packing leaves each half as four of channel 0, four of channel 1, and so on.
    int first_pixel = 0;
    UNROLL for (int c = 0; c < Step; ++c) first_pixel |= 4 * c << 8 * structure.result.components[c].offset;
    const __m256i order = reinterpret_cast<__m256i>(Ints{0, 1, 2, 3, 0, 1, 2, 3} * 0x01010101 + first_pixel);
    const __m256i opaque = _mm256_cvtps_epi32(splat<Floats>(values.white));

    const auto convert = [&](const unsigned char* lumas, int x, unsigned char* pixels) __attribute__((always_inline)) {
        Floats pixel[MAX_COMPONENTS] = {load_bytes<1>(lumas, 0), chroma(u, x), chroma(v, x)};
        apply_step(MATRIX, values, pixel);
        // Rounds to even, and the packs saturate. A colour matrix stays far inside 32 bits.
        const __m256i first = _mm256_packs_epi32(_mm256_cvtps_epi32(pixel[0]), _mm256_cvtps_epi32(pixel[1]));
        const __m256i second = _mm256_packs_epi32(_mm256_cvtps_epi32(pixel[2]), opaque);
        store_bytes<Step>(pixels, reinterpret_cast<Ints>(_mm256_shuffle_epi8(_mm256_packus_epi16(first, second), order)));
    };
    int x = 0;
    _Pragma("GCC unroll 2") for (; x + LANES <= width; x += LANES) convert(luma + x, x, into + x * Step);
    if (x < width) {
        unsigned char lumas[LANES] = {}, pixels[LANES * Step];
        memcpy(lumas, luma + x, size_t(width - x));
        convert(lumas, x, pixels);
        memcpy(into + x * Step, pixels, size_t(width - x) * Step);
    }
}

void convert_fused(const Structure& structure, const Arguments& pass, size_t frame, int top, int bottom, float* scratch) {
    Values values = pass.values;
    for (auto& row : values.matrix) {
        row[1] /= 16;
        row[2] /= 16;
    }
    short* lines[2] = {reinterpret_cast<short*>(scratch + LANES), reinterpret_cast<short*>(scratch + LANES + row_pitch(pass.width))};
    const Component* source = structure.source.components;
    for (int y = top; y < bottom; ++y) {
        for (int i = 0; i < 2; ++i) {
            const Component& component = source[1 + i];
            (component.step == 1 ? mix_chroma_rows<1> : mix_chroma_rows<2>)(
                rows_under(structure, pass, component, frame, y), component.offset, pass.grids[component.grid].x.samples, lines[i]);
        }
        (structure.result.count == 3 ? fused_row<3> : fused_row<4>)(structure, values, row_of(pass.source[source[0].plane], frame, y),
                                                                    lines[0], lines[1], pass.width, row_of(pass.result[0], frame, y));
    }
}
