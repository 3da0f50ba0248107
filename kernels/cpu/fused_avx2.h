// The hottest pass in one loop: subsampled YUV through the matrix to packed bytes. Included by loops.cpp.
//
// Chroma is upsampled in 16-bit integers, in sixteenths, which is as exact as `towards`. The matrix takes
// the factor back out; a power of two changes no rounding, so the bytes are those of the general loop.

INLINE bool fits_fused(const Structure& structure) {
    const Component* source = structure.source.components;
    return structure.sampler == DIRECT && structure.step_count == 1 && structure.steps[0] == MATRIX &&
           source[0].step == 1 && structure.across[source[0].grid].shift == 0 &&
           structure.down[source[0].grid].shift == 0 && source[1].grid == source[2].grid &&
           structure.across[source[1].grid].shift == 1;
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

// What is the same for every vector of a pass.
struct FusedConstants {
    Values values;
    __m256i shares;  // of the two chroma samples that each pixel reads, in quarters
    __m256i order;   // from four of each channel in turn, as packing leaves them, to pixels
};

INLINE FusedConstants fused_constants(const Structure& structure, Values values) {
    for (auto& row : values.matrix) {
        row[1] /= 16;
        row[2] /= 16;
    }
    const Upsampling& across = structure.across[structure.source.components[1].grid];
    const int even = across.before | (4 - across.before) << 16, odd = (4 - across.after) | across.after << 16;
    int first_pixel = 0;
    for (int c = 0; c < structure.result.count; ++c) first_pixel |= 4 * c << 8 * structure.result.components[c].offset;
    return {values, _mm256_setr_epi32(even, odd, even, odd, even, odd, even, odd),
            reinterpret_cast<__m256i>(Ints{0, 1, 2, 3, 0, 1, 2, 3} * 0x01010101 + first_pixel)};
}

// The eight pixels that `samples[0..3]` serve.
INLINE Floats double_chroma(const short* samples, __m256i shares) {
    // Of samples -1 .. 4, pixel i multiplies and adds the pair that starts at (i + 1) / 2.
    const __m256i pairs = _mm256_setr_epi8(0, 1, 2, 3, 2, 3, 4, 5, 2, 3, 4, 5, 4, 5, 6, 7,  //
                                           4, 5, 6, 7, 6, 7, 8, 9, 6, 7, 8, 9, 8, 9, 10, 11);
    const __m256i both = _mm256_broadcastsi128_si256(_mm_loadu_si128(reinterpret_cast<const __m128i*>(samples - 1)));
    return _mm256_cvtepi32_ps(_mm256_madd_epi16(_mm256_shuffle_epi8(both, pairs), shares));
}

// N vectors, stage by stage, so that their long chains of dependent instructions overlap.
template <int Step, int N>
INLINE void fused_vectors(const FusedConstants& constants, const unsigned char* luma, const short* u, const short* v,
                          unsigned char* into) {
    Floats pixels[N][MAX_COMPONENTS];
    UNROLL for (int n = 0; n < N; ++n) pixels[n][1] = double_chroma(u + n * LANES / 2, constants.shares);
    UNROLL for (int n = 0; n < N; ++n) pixels[n][2] = double_chroma(v + n * LANES / 2, constants.shares);
    UNROLL for (int n = 0; n < N; ++n) pixels[n][0] = load_bytes<1>(luma + n * LANES, 0);
    // The conversion rounds to even, and the packs saturate. A colour matrix stays far inside 32 bits.
    __m256i rounded[N][3];
    UNROLL for (int n = 0; n < N; ++n) {
        apply_step(MATRIX, constants.values, pixels[n]);
        UNROLL for (int c = 0; c < 3; ++c) rounded[n][c] = _mm256_cvtps_epi32(pixels[n][c]);
    }
    UNROLL for (int n = 0; n < N; ++n) {
        const __m256i bytes = _mm256_packus_epi16(_mm256_packs_epi32(rounded[n][0], rounded[n][1]),
                                                  _mm256_packs_epi32(rounded[n][2], _mm256_set1_epi32(255)));
        store_bytes<Step>(into + n * LANES * Step, reinterpret_cast<Ints>(_mm256_shuffle_epi8(bytes, constants.order)));
    }
}

template <int Step>
void fused_row(const FusedConstants constants, const unsigned char* luma, const short* u, const short* v, size_t width,
               unsigned char* into) {
    constexpr int BATCH = 3;
    size_t x = 0;
    for (; x + BATCH * LANES <= width; x += BATCH * LANES) {
        fused_vectors<Step, BATCH>(constants, luma + x, u + x / 2, v + x / 2, into + x * Step);
    }
    for (; x < width; x += LANES) {
        const size_t count = width - x < LANES ? width - x : LANES;
        unsigned char lumas[LANES] = {}, pixels[LANES * Step];
        memcpy(lumas, luma + x, count);
        fused_vectors<Step, 1>(constants, lumas, u + x / 2, v + x / 2, pixels);
        memcpy(into + x * Step, pixels, count * Step);
    }
}

void convert_fused(const Structure& structure, const Arguments& pass, size_t frame, int top, int bottom,
                   float* scratch) {
    const FusedConstants constants = fused_constants(structure, pass.values);
    short* lines[2] = {reinterpret_cast<short*>(scratch + LANES),
                       reinterpret_cast<short*>(scratch + LANES + row_pitch(pass.width))};
    const Component* source = structure.source.components;
    for (int y = top; y < bottom; ++y) {
        for (int i = 0; i < 2; ++i) {
            const Component& component = source[1 + i];
            (component.step == 1 ? mix_chroma_rows<1>
                                 : mix_chroma_rows<2>)(rows_under(structure, pass, component, frame, y),
                                                       component.offset, pass.grids[component.grid].x.samples,
                                                       lines[i]);
        }
        (structure.result.count == 3 ? fused_row<3>
                                     : fused_row<4>)(constants, row_of(pass.source[source[0].plane], frame, y),
                                                     lines[0], lines[1], pass.width, row_of(pass.result[0], frame, y));
    }
}
