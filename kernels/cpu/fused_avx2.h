// The hottest pass in one loop: subsampled YUV through the matrix to packed bytes. Included by loops.cpp.
//
// Chroma is upsampled in 16-bit integers, in sixteenths, which is as exact as `towards`. The matrix takes
// the factor back out; a power of two changes no rounding, so the bytes are those of the general loop.

INLINE bool fits_fused(const Work& work) {
    const Structure& structure = work.structure;
    const Layout &source = structure.layouts[SOURCE], &result = structure.layouts[RESULT];
    const Channel* channels = work.pass.channels[SOURCE];
    const int luma = source.components[0].grid, chroma = source.components[1].grid;
    const long long stride = channels[1].column_stride;
    return structure.sampler == DIRECT && structure.step_count == 1 && structure.steps[0].kind == MATRIX &&
           structure.steps[0].count == 3 && source.type == UINT8 && source.count == 3 && result.type == UINT8 &&
           packing_of(work).count >= 3 && work.pass.opaque == 255 &&
           (channels[0].column_stride == 1 || channels[0].column_stride == 2) &&
           (stride == 1 || stride == 2 || stride == 4) && channels[2].column_stride == stride &&
           structure.across[luma].shift == 0 && structure.down[luma].shift == 0 &&
           source.components[2].grid == chroma && structure.across[chroma].shift == 1;
}

// Samples left .. right - 1 of one chroma row, in quarters, with the first and the last repeated beyond them.
template <int Step>
void mix_chroma_rows(const RowPair rows, int left, int right, short* __restrict into) {
    const Byte *own = rows.own + left * Step, *neighbour = rows.neighbour + left * Step;
    const short share = short(rows.quarters), keep = short(4 - rows.quarters);
    const int samples = right - left;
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
    float matrix[STEP_NUMBERS];
    __m256i shares;  // of the two chroma samples that each pixel reads, in quarters
    Ints order;      // from four of each channel in turn, as packing leaves them, to pixels
};

INLINE FusedConstants fused_constants(const Strip& strip) {
    FusedConstants constants;
    for (int i = 0; i < STEP_NUMBERS; ++i) {
        constants.matrix[i] = static_cast<const float*>(strip.work.numbers)[i] / (i % 4 == 1 || i % 4 == 2 ? 16 : 1);
    }
    const Structure& structure = strip.work.structure;
    const Upsampling& across = structure.across[structure.layouts[SOURCE].components[1].grid];
    const int even = across.before | (4 - across.before) << 16, odd = (4 - across.after) | across.after << 16;
    constants.shares = _mm256_setr_epi32(even, odd, even, odd, even, odd, even, odd);
    int first_pixel = 0;
    for (int slot = 0; slot < strip.writer.packing.count; ++slot) {
        first_pixel |= 4 * strip.writer.packing.order[slot] << 8 * slot;
    }
    constants.order = (LANE_NUMBERS & 3) * 0x01010101 + first_pixel;
    return constants;
}

// The eight pixels that `samples[0..3]` serve.
INLINE Reals double_chroma(const short* samples, __m256i shares) {
    // Of samples -1 .. 4, pixel i multiplies and adds the pair that starts at (i + 1) / 2.
    const Ints pairs = (LANE_NUMBERS + 1) / 2 * 0x02020202 + 0x03020100;
    const __m256i both = _mm256_broadcastsi128_si256(load<__m128i>(samples - 1));
    return _mm256_cvtepi32_ps(_mm256_madd_epi16(raw(pick_bytes(both, pairs)), shares));
}

// N vectors, stage by stage, so that their long chains of dependent instructions overlap.
template <int Step, int N>
INLINE void fused_vectors(const FusedConstants& constants, const Byte* luma, const short* u, const short* v, Byte* into) {
    Reals pixels[N][MAX_COMPONENTS];
    UNROLL for (int n = 0; n < N; ++n) pixels[n][1] = double_chroma(u + n * LANES / 2, constants.shares);
    UNROLL for (int n = 0; n < N; ++n) pixels[n][2] = double_chroma(v + n * LANES / 2, constants.shares);
    UNROLL for (int n = 0; n < N; ++n) pixels[n][0] = to_real(load_elements<1>(luma + n * LANES));
    // The conversion rounds to even, and the packs saturate. A colour matrix stays far inside 32 bits.
    __m256i rounded[N][3];
    UNROLL for (int n = 0; n < N; ++n) {
        apply_step<MATRIX, 3>(constants.matrix, pixels[n], Operands<Reals>{});
        UNROLL for (int c = 0; c < 3; ++c) rounded[n][c] = _mm256_cvtps_epi32(pixels[n][c]);
    }
    UNROLL for (int n = 0; n < N; ++n) {
        const __m256i bytes = pack_bytes(rounded[n][0], rounded[n][1], rounded[n][2], _mm256_set1_epi32(255));
        store_elements<Step>(into + n * LANES * Step, pick_bytes(bytes, constants.order));
    }
}

template <int Step>
void fused_row(const FusedConstants constants, const Byte* luma, const short* u, const short* v, size_t width,
               Byte* into) {
    constexpr int BATCH = 3;
    size_t x = 0;
    for (; x + BATCH * LANES <= width; x += BATCH * LANES) {
        fused_vectors<Step, BATCH>(constants, luma + x, u + x / 2, v + x / 2, into + x * Step);
    }
    for (; x < width; x += LANES) {
        const size_t count = width - x < LANES ? width - x : LANES;
        Byte lumas[LANES] = {}, pixels[LANES * Step];
        memcpy(lumas, luma + x, count);
        fused_vectors<Step, 1>(constants, lumas, u + x / 2, v + x / 2, pixels);
        memcpy(into + x * Step, pixels, count * Step);
    }
}

INLINE const Byte* every_other_byte(const Byte* __restrict from, int count, Byte* __restrict into) {
    for (int x = 0; x < count; ++x) into[x] = from[2 * x];
    return into;
}

void convert_fused(Strip& strip) {
    const Arguments& pass = strip.work.pass;
    const Component* components = strip.work.structure.layouts[SOURCE].components;
    const FusedConstants constants = fused_constants(strip);
    const Axis& chroma = pass.grids[components[1].grid].x;
    const int left = larger(chroma.origin - 1, 0);
    const int right = smaller(chroma.origin + (pass.width + 1) / 2 + 1, chroma.samples);
    short* lines[2];
    for (short*& line : lines) line = strip.arena.take<short>(pass.width / 2 + 8 * LANES) + 2 * LANES;
    Byte* lumas = strip.arena.take<Byte>(pass.width);
    const long long luma_stride = pass.channels[SOURCE][0].column_stride;
    for (int y = strip.top; y < strip.bottom; ++y) {
        for (int i = 0; i < 2; ++i) {
            with_constant<1, 2, 4>(int(pass.channels[SOURCE][1].column_stride), [&](auto Step) {
                mix_chroma_rows<Step.value>(rows_under(strip, 1 + i, y), left, right, lines[i] + (left - chroma.origin));
            });
        }
        const Byte* luma = rows_under(strip, 0, y).own + pass.grids[components[0].grid].x.origin * luma_stride;
        if (luma_stride == 2) luma = every_other_byte(luma, pass.width, lumas);
        (strip.writer.packing.count == 3 ? fused_row<3> : fused_row<4>)(constants, luma, lines[0], lines[1], pass.width,
                                                                        strip.writer.row(0, y));
    }
}
