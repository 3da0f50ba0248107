// Two dense rows of bytes mixed into a third, as `add_weighted` mixes 8-bit pictures. Included by loops.cpp.

constexpr int MIX_BYTES = 4 * LANES;

INLINE bool fits_mix(const Work& work) {
    const Structure& structure = work.structure;
    const auto is_bytes = [&](int role) {
        const Layout& layout = structure.layouts[role];
        return layout.count == 1 && layout.type == UINT8 && work.pass.channels[role][0].column_stride == 1;
    };
    return structure.step_count == 1 && structure.steps[0].kind == MIX && is_plain_read(work) && is_bytes(SOURCE) &&
           is_bytes(SECOND) && is_bytes(RESULT);
}

INLINE __m256i mix_bytes(const float* numbers, const Byte* first, const Byte* second) {
    __m256i rounded[4];
    UNROLL for (int n = 0; n < 4; ++n) {
        Reals pixel[MAX_COMPONENTS] = {bytes_as_reals(first + n * LANES)};
        Operands<Reals> with = {};
        with.second[0] = bytes_as_reals(second + n * LANES);
        apply_step<MIX, 1>(numbers, pixel, with);
        rounded[n] = _mm256_cvtps_epi32(pixel[0]);  // the shares are from 0 to 1
    }
    return raw(permute(ints(pack_bytes(rounded[0], rounded[1], rounded[2], rounded[3])), TO_ROW));
}

// The result may be either input, so no byte is made twice.
void convert_mix(Strip& strip) {
    const Arguments& pass = strip.work.pass;
    const Grid& grid = pass.grids[strip.work.structure.layouts[SOURCE].components[0].grid];
    float numbers[STEP_NUMBERS];
    memcpy(numbers, strip.work.numbers, sizeof numbers);
    const size_t rest = pass.width % MIX_BYTES, whole = pass.width - rest;
    for (int y = strip.top; y < strip.bottom; ++y) {
        const Byte* first = sample_at(pass.channels[SOURCE][0], strip.frame, grid.x.origin, grid.y.origin + y);
        const Byte* second = sample_at(pass.channels[SECOND][0], strip.frame, 0, y);
        Byte* into = strip.writer.row(0, y);
        for (size_t x = 0; x < whole; x += MIX_BYTES) {
            fetch_ahead(first + x), fetch_ahead(second + x), fetch_ahead(into + x);
            store(into + x, mix_bytes(numbers, first + x, second + x));
        }
        Byte ends[2][MIX_BYTES] = {};
        memcpy(ends[0], first + whole, rest);
        memcpy(ends[1], second + whole, rest);
        const __m256i end = mix_bytes(numbers, ends[0], ends[1]);
        memcpy(into + whole, &end, rest);
    }
}
