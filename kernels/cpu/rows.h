// The two ends of every pass: bytes into rows of floats, and rows of floats through the steps into
// bytes. Included by loops.cpp.
//
// Scratch rows are padded to whole vectors. Planes are not, so the last vector of a row goes through
// a copy.

// Floats in a scratch row: room for a spare vector at each end, and an odd number of cache lines so
// that neighbouring rows do not compete for one cache set.
INLINE size_t row_pitch(int samples) { return size_t((samples + 2 * LANES + 15) / 16 | 1) * 16; }

INLINE unsigned char* row_of(const Plane& plane, size_t frame, int y) {
    return plane.data + static_cast<long long>(frame) * plane.frame_stride + y * plane.row_stride;
}

// Source rows to be summed into one.
struct Stack {
    const unsigned char* top;
    long long stride;
    const float* weights;
    int taps;
};

template <int N, class Load>
INLINE void sum_vectors(const Stack& stack, Load load_vector, float* into) {
    Floats sums[N];
    weighted_sums(
        stack.taps, [&](int, int tap) { return splat<Floats>(stack.weights[tap]); },
        [&](int n, int tap) { return load_vector(stack.top + tap * stack.stride, n); }, sums);
    UNROLL for (int n = 0; n < N; ++n) store(into + n * LANES, sums[n]);
}

template <int Step>
void sum_rows_of(const Stack stack, int offset, int samples, float* into) {
    constexpr int BATCH = 8;  // enough independent sums to hide the latency of a multiply-add
    int x = 0;
    const auto whole = [&](const unsigned char* row, int n) {
        return load_bytes<Step>(row + (x + n * LANES) * Step, offset);
    };
    for (; x + BATCH * LANES <= samples; x += BATCH * LANES) sum_vectors<BATCH>(stack, whole, into + x);
    for (; x + LANES <= samples; x += LANES) sum_vectors<1>(stack, whole, into + x);
    if (x == samples) return;
    if (x > 0) {
        x = samples - LANES;  // sums some columns again
        sum_vectors<1>(stack, whole, into + x);
        return;
    }
    const auto partial = [&](const unsigned char* row, int) {
        unsigned char copy[LANES * Step] = {};
        memcpy(copy, row, size_t(samples) * Step);
        return load_bytes<Step>(copy, offset);
    };
    sum_vectors<1>(stack, partial, into);
}

INLINE void sum_rows(const Stack& stack, const Component& component, int samples, float* into) {
    (component.step == 1 ? sum_rows_of<1> : sum_rows_of<2>)(stack, component.offset, samples, into);
}

template <int Step>
void finish_row_of(const Structure& structure, const Values values, const float* row, size_t component_pitch, int width,
                   unsigned char* into) {
    const int step_count = structure.step_count;
    int shifts[Step];
    UNROLL for (int c = 0; c < Step; ++c) shifts[c] = 8 * structure.result.components[c].offset;
    for (int x = 0; x < width; x += LANES) {
        Floats pixel[MAX_COMPONENTS] = {load(row + x), load(row + component_pitch + x),
                                        load(row + 2 * component_pitch + x), splat<Floats>(values.white)};
        for (int s = 0; s < step_count; ++s) apply_step(structure.steps[s], values, pixel);
        Ints words = {};
        UNROLL for (int c = 0; c < Step; ++c) words |= (round_to_byte(pixel[c]) & 255) << shifts[c];
        if (x + LANES <= width) {
            store_bytes<Step>(into + x * Step, words);
        } else {
            unsigned char copy[LANES * Step];
            store_bytes<Step>(copy, words);
            memcpy(into + x * Step, copy, size_t(width - x) * Step);
        }
    }
}

// Runs the steps and the writer over output row y. Its components are `component_pitch` floats apart.
INLINE void finish_row(const Structure& structure, const Arguments& pass, size_t frame, int y, const float* row,
                       size_t component_pitch) {
    (structure.result.count == 3 ? finish_row_of<3> : finish_row_of<4>)(structure, pass.values, row, component_pitch,
                                                                        pass.width, row_of(pass.result[0], frame, y));
}
