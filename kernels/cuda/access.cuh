// Reading and writing runs of samples.
//
// A wide access moves a whole run in aligned words. It needs a run that lies inside its row, a picture
// that lies as its Layout says, and a row that starts on a multiple of `word_bytes`. The narrow forms
// follow each channel's strides, and need only that a sample is aligned to its own size.

// The widest access that divides a run.
__device__ constexpr int word_bytes(int run_bytes) {
    return run_bytes % 16 == 0 ? 16 : run_bytes % 8 == 0 ? 8 : run_bytes % 4 == 0 ? 4 : run_bytes % 2 == 0 ? 2 : 1;
}

template <int Bytes>
struct alignas(word_bytes(Bytes)) Words {
    unsigned words[Bytes / 4];
};

// The first component in the plane of component c.
__device__ constexpr int leader_of(Layout layout, int c) {
    int leader = 0;
    while (layout.components[leader].plane != layout.components[c].plane) ++leader;
    return leader;
}

__device__ constexpr int components_beside(Layout layout, int c) {
    int count = 0;
    for (int other = 0; other < layout.count; ++other) {
        count += layout.components[other].plane == layout.components[c].plane;
    }
    return count;
}

// One row of component C of role R.
template <int R, int C, bool Wide>
struct Row {
    static constexpr int TYPE = PASS.layouts[R].type, SHIFT = PASS.layouts[R].shift, SIZE = SAMPLE_BYTES<TYPE>;
    static constexpr int STEP = PASS.layouts[R].components[C].step, OFFSET = PASS.layouts[R].components[C].offset;
    // Components of one plane find it through the same channel, so that the compiler merges their loads.
    static constexpr int CHANNEL = Wide ? leader_of(PASS.layouts[R], C) : C;
    static constexpr int CHANNEL_OFFSET = PASS.layouts[R].components[CHANNEL].offset;

    const Channel& channel;
    unsigned char* data;  // the first sample of `channel`

    INLINE Row(const Arguments& pass, int frame, int y)
        : channel(pass.channels[R][CHANNEL]), data(channel.data + frame * channel.frame_stride + down(y)) {}

    // A wide row's stride fits 32 bits, which makes this one instruction in place of four. After a cast, and not a
    // copy, the compiler would still multiply all 64.
    INLINE long long down(int rows) const {
        int low;
        memcpy(&low, &channel.row_stride, sizeof low);
        return rows * (Wide ? low : channel.row_stride);
    }

    INLINE Row below(int rows) const {
        Row row = *this;
        row.data += down(rows);
        return row;
    }

    INLINE unsigned char* group_at(int x) const { return data - CHANNEL_OFFSET + static_cast<unsigned>(x * STEP); }
    INLINE unsigned char* sample_at(int x) const {
        return Wide ? group_at(x) + OFFSET : data + x * channel.column_stride;
    }

    // The sample at byte `at` of a word. An unsigned one is put under the exponent of 2^23, which is then
    // taken away: that is quicker than a conversion.
    static INLINE Real value_of(unsigned word, int at) {
        if constexpr (TYPE == UINT8) {
            return from_bits(__byte_perm(word, 0x4b000000, 0x7440 + at)) - 0x1p23f;
        } else if constexpr (TYPE == UINT16) {
            return from_bits((word >> 8 * at & 0xffff) >> SHIFT | 0x4b000000) - 0x1p23f;
        } else if constexpr (TYPE == FLOAT32) {
            return from_bits(word);
        } else {
            return to_real(static_cast<int>(word << 8 * (4 - SIZE - at)) >> 8 * (4 - SIZE));
        }
    }

    INLINE Real load(int x) const {
        const unsigned char* at = sample_at(x);
        if constexpr (SIZE == 1) return value_of(*at, 0);
        if constexpr (SIZE == 2) return value_of(*reinterpret_cast<const unsigned short*>(at), 0);
        if constexpr (SIZE == 4) return value_of(*reinterpret_cast<const unsigned*>(at), 0);
    }

    // Samples x .. x + N - 1. The narrow form repeats sample `last`.
    template <int N>
    INLINE void load_run(int x, int last, Real* samples) const {
        if constexpr (Wide && N * STEP % 4 == 0) {
            const Words<N * STEP> run = *reinterpret_cast<const Words<N * STEP>*>(group_at(x));
            UNROLL for (int i = 0; i < N; ++i) {
                const int at = i * STEP + OFFSET;
                samples[i] = value_of(run.words[at / 4], at % 4);
            }
        } else if constexpr (Wide && N * STEP == 2) {
            const unsigned run = *reinterpret_cast<const unsigned short*>(group_at(x));
            UNROLL for (int i = 0; i < N; ++i) samples[i] = value_of(run, i * STEP + OFFSET);
        } else {
            UNROLL for (int i = 0; i < N; ++i) samples[i] = load(smaller(x + i, last));
        }
    }

    INLINE void store(int x, unsigned sample) const {
        unsigned char* at = sample_at(x);
        if constexpr (SIZE == 1) *at = static_cast<unsigned char>(sample);
        if constexpr (SIZE == 2) *reinterpret_cast<unsigned short*>(at) = static_cast<unsigned short>(sample);
        if constexpr (SIZE == 4) *reinterpret_cast<unsigned*>(at) = sample;
    }
};

// One word from the low bytes of as many samples as it holds.
template <int Size>
INLINE unsigned pack_word(const unsigned* samples) {
    if constexpr (Size == 1) {
        const unsigned low = __byte_perm(samples[0], samples[1], 0x0040);
        const unsigned high = __byte_perm(samples[2], samples[3], 0x0040);
        return __byte_perm(low, high, 0x5410);
    } else if constexpr (Size == 2) {
        return __byte_perm(samples[0], samples[1], 0x5410);
    } else {
        return samples[0];
    }
}

// Whether every value is a colour matrix of integer samples, and so is a number far below ROUNDER.
__device__ constexpr bool is_tame(Structure structure) {
    const int type = structure.layouts[SOURCE].type;
    return (type == UINT8 || type == UINT16) && structure.step_count == 1 && structure.steps[0].kind == MATRIX;
}

// As `stored`. A tame byte is clamped after it is rounded, as an integer, which some cards do in one instruction.
template <int T>
INLINE unsigned sample_of(Real value, Real top, int shift) {
    constexpr bool tame = T == UINT8 && is_tame(PASS);
    if constexpr (tame) return larger(smaller(bits_of(value + ROUNDER) - bits_of(ROUNDER), 255), 0);
    return static_cast<unsigned>(stored<T>(value, top, shift));
}

// Pixels x .. x + N - 1 of row y, where N divides x. The narrow form stops at the row's end.
// Only the halving sampler has components on grid 1, which is half as wide.
template <int N, bool Wide, int G = 0>
INLINE void store_run(const Arguments& pass, int frame, int x, int y, const Real (&pixels)[N][MAX_COMPONENTS]) {
    for_each_index<PASS.layouts[RESULT].count>([&](auto index) {
        constexpr int c = decltype(index)::value;
        using Into = Row<RESULT, c, Wide>;
        const Into row(pass, frame, y);
        const auto sample = [&](int i, int channel) {
            return sample_of<Into::TYPE>(pixels[i][channel], pass.top, Into::SHIFT);
        };
        // Luma and chroma of packed 4:2:2 are written by different passes, and neither owns a whole word.
        constexpr int beside = components_beside(PASS.layouts[RESULT], c);
        if constexpr (PASS.layouts[RESULT].components[c].grid != G) {
            return;
        } else if constexpr (!Wide || beside * Into::SIZE != Into::STEP || N * Into::STEP % 4 != 0) {
            UNROLL for (int i = 0; i < N; ++i) {
                if (Wide || (x + i) << G < pass.width) row.store(x + i, sample(i, c));
            }
        } else if constexpr (Into::CHANNEL == c) {
            unsigned samples[N * beside];
            for_each_index<PASS.layouts[RESULT].count>([&](auto other) {
                constexpr int channel = decltype(other)::value;
                using Beside = Row<RESULT, channel, Wide>;
                if constexpr (Beside::CHANNEL == c) {
                    UNROLL for (int i = 0; i < N; ++i) {
                        samples[i * beside + Beside::OFFSET / Beside::SIZE] = sample(i, channel);
                    }
                }
            });
            Words<N * Into::STEP> run;
            UNROLL for (int w = 0; w < N * Into::STEP / 4; ++w) {
                run.words[w] = pack_word<Into::SIZE>(samples + w * 4 / Into::SIZE);
            }
            *reinterpret_cast<Words<N * Into::STEP>*>(row.group_at(x)) = run;
        }
    });
}
