// Finds samples in memory, and reads runs of them. A run is a few adjacent samples of a row.
//
// There are three ways to read a run, each named after the Access that it needs. All three give the same words, so the
// code that uses the words is shared. Every sample is aligned to its own size.

// Returns the size in bytes of the widest memory access that divides a run.
__device__ constexpr int word_bytes(int run_bytes) {
    return run_bytes % 16 == 0 ? 16 : run_bytes % 8 == 0 ? 8 : run_bytes % 4 == 0 ? 4 : run_bytes % 2 == 0 ? 2 : 1;
}

template <int Bytes>
struct alignas(word_bytes(Bytes)) Words {
    unsigned words[Bytes / 4];
};

INLINE unsigned low_bits_of(const void* address) {
    return static_cast<unsigned>(reinterpret_cast<unsigned long long>(address));
}

// Reads `Bytes` bytes that start `skipped` bytes into an aligned word. It loads the aligned words that cover them.
template <int Bytes>
INLINE void load_shifted(const unsigned* from, unsigned skipped, unsigned* words) {
    constexpr int count = (Bytes + 3) / 4;
    unsigned covering[count + 1];
    UNROLL for (int w = 0; w < count; ++w) covering[w] = from[w];
    covering[count] = skipped > 4 * count - Bytes ? from[count] : 0;
    UNROLL for (int w = 0; w < count; ++w) {
        words[w] = __byte_perm(covering[w], covering[w + 1], 0x3210 + 0x1111 * skipped);
    }
}

// Reads `Bytes` bytes from an address that is a multiple of `Unit`. It may touch three more bytes on either side.
template <int Bytes, int Unit>
INLINE void load_unaligned(const unsigned char* at, unsigned* words) {
    if constexpr (Unit == 4) {
        UNROLL for (int w = 0; w < Bytes / 4; ++w) words[w] = reinterpret_cast<const unsigned*>(at)[w];
    } else {
        const unsigned skipped = low_bits_of(at) % 4;
        load_shifted<Bytes>(reinterpret_cast<const unsigned*>(at - skipped), skipped, words);
    }
}

// Returns whether `load_unaligned` stays inside a row of `length` samples when it reads samples x .. x + count - 1.
INLINE bool is_away_from_ends(int x, int count, int length) { return x >= 3 && x + count + 3 <= length; }

__device__ constexpr bool lie_together(Component a, Component b) { return a.plane == b.plane && a.grid == b.grid; }

// Components of the same plane and grid are interleaved in groups, with one group for each pixel. Their leader is the
// one with the lowest number. This returns the leader of component c.
__device__ constexpr int leader_of(Layout layout, int c) {
    int leader = 0;
    while (!lie_together(layout.components[leader], layout.components[c])) ++leader;
    return leader;
}

template <int R, int C>
constexpr int LEADER = leader_of(PASS.layouts[R], C);

// Calls body(Index<c>{}) for each component of role R on grid G.
template <int R, int G, class Body>
INLINE void for_each_component(Body body) {
    for_each_index<PASS.layouts[R].count>([&](auto c) {
        if constexpr (PASS.layouts[R].components[decltype(c)::value].grid == G) body(c);
    });
}

// Calls body(Index<c>{}) for each leader of role R on grid G.
template <int R, int G, class Body>
INLINE void for_each_leader(Body body) {
    for_each_component<R, G>([&](auto c) {
        if constexpr (LEADER<R, decltype(c)::value> == decltype(c)::value) body(c);
    });
}

// One row of component C of role R. `Packed` means that the role is PACKED or ALIGNED.
template <int R, int C, bool Packed>
struct Row {
    static constexpr int TYPE = PASS.layouts[R].type, SHIFT = PASS.layouts[R].shift, SIZE = SAMPLE_BYTES<TYPE>;
    static constexpr int STRIDE = PASS.layouts[R].components[C].stride, OFFSET = PASS.layouts[R].components[C].offset;
    // In a packed role, all the components of a group use the leader's channel, so that they share one address.
    static constexpr int CHANNEL = Packed ? LEADER<R, C> : C;
    static constexpr int CHANNEL_OFFSET = PASS.layouts[R].components[CHANNEL].offset;

    const Channel& channel;
    unsigned char* data;  // This is the row's first sample in `channel`.

    // Finds row y + below. In a loop that counts `below` upwards, each new address costs only an addition.
    INLINE Row(const Arguments& pass, unsigned frame, int y, long long below = 0)
        : channel(pass.channels[R][CHANNEL]),
          data(channel.data + frame * channel.frame_stride + row_offset(y) + below * channel.row_stride) {}

    // Returns the bytes in `rows` rows. The stride of a packed row fits 32 bits, so this takes one instruction and not
    // four. It needs the memcpy: after a cast, the compiler would still multiply all 64 bits.
    INLINE long long row_offset(int rows) const {
        int low;
        memcpy(&low, &channel.row_stride, sizeof low);
        return rows * (Packed ? low : channel.row_stride);
    }

    INLINE unsigned char* group_at(int x) const { return data - CHANNEL_OFFSET + static_cast<unsigned>(x * STRIDE); }
    INLINE unsigned char* sample_at(int x) const {
        return Packed ? group_at(x) + OFFSET : data + x * channel.column_stride;
    }

    // Returns the value of the sample at byte `at` of a word. An unsigned sample is put in the low bits of the float
    // 2^23, and 2^23 is then subtracted, which is faster than a conversion. The constant is the first operand so that
    // it stays in one register.
    static INLINE Real value_of(unsigned word, int at) {
        if constexpr (TYPE == UINT8) {
            return from_bits(__byte_perm(0x4b000000, word, 0x3004 + at)) - 0x1p23f;
        } else if constexpr (TYPE == UINT16) {
            return from_bits((word >> 8 * at & 0xffff) >> SHIFT | 0x4b000000) - 0x1p23f;
        } else if constexpr (TYPE == FLOAT32) {
            return from_bits(word);
        } else if constexpr (TYPE == UINT32) {
            return static_cast<Real>(word);
        } else {
            return to_real(static_cast<int>(word << 8 * (4 - SIZE - at)) >> 8 * (4 - SIZE));
        }
    }

    static INLINE unsigned read(const unsigned char* at) {
        if constexpr (SIZE == 1) return *at;
        if constexpr (SIZE == 2) return *reinterpret_cast<const unsigned short*>(at);
        if constexpr (SIZE == 4) return *reinterpret_cast<const unsigned*>(at);
    }

    static INLINE void write(unsigned char* at, unsigned sample) {
        if constexpr (SIZE == 1) *at = static_cast<unsigned char>(sample);
        if constexpr (SIZE == 2) *reinterpret_cast<unsigned short*>(at) = static_cast<unsigned short>(sample);
        if constexpr (SIZE == 4) *reinterpret_cast<unsigned*>(at) = sample;
    }

    INLINE Real load(int x) const { return value_of(read(sample_at(x)), 0); }
};

// N adjacent samples of each component of role R on grid G. They are kept packed, as their Layout describes.
template <int R, int G, int N>
struct Run {
    // The first index is the leader. The compiler drops the words that are not used.
    unsigned words[MAX_COMPONENTS][N * MAX_COMPONENTS];

    // Returns whether the run at x can be read as PACKED, in a row of `length` samples.
    static INLINE bool can_load_words(const Launch& launch, int x, int length) {
        bool exact = launch.access[R] == ALIGNED;  // Whole aligned words need no spare bytes on either side.
        for_each_leader<R, G>([&](auto c) {
            constexpr int bytes = N * Row<R, decltype(c)::value, true>::STRIDE;
            exact &= bytes < 4 || bytes % 4 == 0;
        });
        return exact ? x + N <= length : launch.access[R] != STRIDED && is_away_from_ends(x, N, length);
    }

    // Reads the groups that component C leads, one sample at a time. Sample i comes from column `column(i)` of row
    // y + below.
    template <int C, bool Packed, class Column>
    INLINE void gather(const Arguments& pass, unsigned frame, Column column, int y, long long below = 0) {
        UNROLL for (int w = 0; w < N * MAX_COMPONENTS; ++w) words[C][w] = 0;
        for_each_component<R, G>([&](auto index) {
            constexpr int c = decltype(index)::value;
            if constexpr (LEADER<R, c> == C) {
                using Input = Row<R, c, Packed>;
                const Input row(pass, frame, y, below);
                UNROLL for (int i = 0; i < N; ++i) {
                    const int at = i * Input::STRIDE + Input::OFFSET;
                    words[C][at / 4] |= Input::read(row.sample_at(column(i))) << at % 4 * 8;
                }
            }
        });
    }

    // Reads samples x .. x + N - 1 of row y + below, with Access A. STRIDED repeats sample `last` for any after it. The
    // other two need a run that lies inside the row, and PACKED also needs `can_load_words`.
    template <int A>
    INLINE void load(const Arguments& pass, unsigned frame, int x, int last, int y, long long below = 0) {
        for_each_leader<R, G>([&](auto index) {
            constexpr int c = decltype(index)::value;
            using Input = Row<R, c, true>;
            constexpr int bytes = N * Input::STRIDE;
            const unsigned char* at = Input(pass, frame, y, below).group_at(x);
            if constexpr (A == STRIDED) {
                gather<c, false>(pass, frame, [&](int i) { return smaller(x + i, last); }, y, below);
            } else if constexpr (A == PACKED && bytes >= 4) {
                load_unaligned<bytes, Input::SIZE>(at, words[c]);
            } else if constexpr (A == ALIGNED && bytes == 2) {
                words[c][0] = *reinterpret_cast<const unsigned short*>(at);
            } else if constexpr (A == ALIGNED && bytes % 4 == 0) {
                const Words<bytes> run = *reinterpret_cast<const Words<bytes>*>(at);
                UNROLL for (int w = 0; w < bytes / 4; ++w) words[c][w] = run.words[w];
            } else {
                gather<c, true>(pass, frame, [&](int i) { return x + i; }, y, below);
            }
        });
    }

    // Returns the value of sample i of component C.
    template <int C>
    INLINE Real sample(int i) const {
        using Input = Row<R, C, true>;
        const int at = i * Input::STRIDE + Input::OFFSET;
        return Input::value_of(words[LEADER<R, C>][at / 4], at % 4);
    }
};
