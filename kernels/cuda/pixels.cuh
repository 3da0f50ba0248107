// Reading runs of samples, applying the steps and writing runs of pixels.
//
// A wide access moves a whole run in aligned words. It needs a run that lies inside its row, and a row
// that starts on a multiple of `word_bytes`; the narrow forms need nothing.

// The widest access that divides a run.
__device__ constexpr int word_bytes(int run_bytes) {
    return run_bytes % 16 == 0 ? 16 : run_bytes % 8 == 0 ? 8 : run_bytes % 4 == 0 ? 4 : run_bytes % 2 == 0 ? 2 : 1;
}

template <int Bytes>
struct alignas(word_bytes(Bytes)) Words {
    unsigned words[Bytes / 4];
};

// Byte `index` of a word, as a float: put under the exponent of 2^23, which is then taken away.
INLINE float byte_value(unsigned word, int index) {
    return __uint_as_float(__byte_perm(word, bits_of(ROUNDER), 0x7440 + index)) - ROUNDER;
}

template <int C>
INLINE float load_sample(const unsigned char* row, int x) {
    constexpr Component component = PASS.source.components[C];
    return byte_value(row[x * component.step + component.offset], 0);
}

// Samples x .. x + N - 1 of component C, where N divides x. The narrow form repeats sample `last`.
template <int C, int N, bool Wide>
INLINE void load_run(const unsigned char* row, int x, int last, float* samples) {
    constexpr Component component = PASS.source.components[C];
    constexpr int bytes = N * component.step;
    if constexpr (Wide && bytes % 4 == 0) {
        const Words<bytes> run = *reinterpret_cast<const Words<bytes>*>(row + x * component.step);
        UNROLL for (int i = 0; i < N; ++i) {
            const int at = i * component.step + component.offset;
            samples[i] = byte_value(run.words[at / 4], at % 4);
        }
    } else if constexpr (Wide && bytes == 2) {
        const unsigned run = *reinterpret_cast<const unsigned short*>(row + x * component.step);
        UNROLL for (int i = 0; i < N; ++i) samples[i] = byte_value(run, i * component.step + component.offset);
    } else {
        UNROLL for (int i = 0; i < N; ++i) samples[i] = load_sample<C>(row, smaller(x + i, last));
    }
}

// Takes a pixel's source components, and leaves its output channels.
INLINE void apply_steps(const Values& values, float (&pixel)[MAX_COMPONENTS]) {
    constexpr int given = PASS.source.count;
    if constexpr (given < MAX_COMPONENTS) pixel[MAX_COMPONENTS - 1] = values.white;
    for_each_index<PASS.step_count>([&](auto index) {
        constexpr int step = PASS.steps[decltype(index)::value];
        apply_step(step, values, pixel);
    });
}

// Pixels x .. x + N - 1 of a packed row, where N divides x. The narrow form stops at `width`.
template <int N, bool Wide>
INLINE void store_run(unsigned char* row, int x, int width, const float (&pixels)[N][MAX_COMPONENTS]) {
    constexpr int step = PASS.result.components[0].step;
    unsigned low_bytes[N * step];
    for_each_index<PASS.result.count>([&](auto index) {
        constexpr int c = decltype(index)::value;
        constexpr int offset = PASS.result.components[c].offset;
        UNROLL for (int i = 0; i < N; ++i) low_bytes[i * step + offset] = round_to_byte(pixels[i][c]);
    });
    if constexpr (Wide && N * step % 4 == 0) {
        Words<N * step> run;
        UNROLL for (int w = 0; w < N * step / 4; ++w) {
            const unsigned low = __byte_perm(low_bytes[4 * w], low_bytes[4 * w + 1], 0x0040);
            const unsigned high = __byte_perm(low_bytes[4 * w + 2], low_bytes[4 * w + 3], 0x0040);
            run.words[w] = __byte_perm(low, high, 0x5410);
        }
        *reinterpret_cast<Words<N * step>*>(row + x * step) = run;
    } else {
        UNROLL for (int at = 0; at < N * step; ++at) {
            if (x + at / step < width) row[x * step + at] = static_cast<unsigned char>(low_bytes[at]);
        }
    }
}
