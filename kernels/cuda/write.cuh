// Writing results.
//
// Where rows are aligned and not turned, a thread stores its own words. Otherwise a block stages its results: it puts
// them in shared memory as they will lie in the result, turned and mirrored, and then copies each row out in aligned
// words. gpuconv/backends/cuda/stage.py lays that memory out.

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

// Whether a pass writes every byte of the group that holds component c. Luma and chroma of packed 4:2:2 are written by
// different passes, so neither may store a whole word.
__device__ constexpr bool fills_group(Layout layout, int c) {
    int bytes = 0;
    for (int other = 0; other < layout.count; ++other) {
        if (lie_together(layout.components[other], layout.components[c])) bytes += sample_bytes(layout.type);
    }
    return bytes == layout.components[c].step;
}

template <int C>
constexpr bool FILLS_GROUP = fills_group(PASS.layouts[RESULT], C);

template <int C>
INLINE unsigned result_sample(const Arguments& pass, const Real (&pixel)[MAX_COMPONENTS]) {
    using Into = Row<RESULT, C, true>;
    return sample_of<Into::TYPE>(pixel[C], pass.top, Into::SHIFT);
}

// The groups that component C leads, for N pixels.
template <int C, int N>
INLINE auto pack_groups(const Arguments& pass, const Real (*pixels)[MAX_COMPONENTS]) {
    using Into = Row<RESULT, C, true>;
    constexpr int each = Into::STEP / Into::SIZE;
    unsigned samples[N * each];
    for_each_index<PASS.layouts[RESULT].count>([&](auto index) {
        constexpr int c = decltype(index)::value, place = Row<RESULT, c, true>::OFFSET / Into::SIZE;
        if constexpr (LEADER<RESULT, c> == C) {
            UNROLL for (int i = 0; i < N; ++i) samples[i * each + place] = result_sample<c>(pass, pixels[i]);
        }
    });
    Words<N * Into::STEP> run;
    UNROLL for (int w = 0; w < N * Into::STEP / 4; ++w) run.words[w] =
        pack_word<Into::SIZE>(samples + w * 4 / Into::SIZE);
    return run;
}

// Stores pixels x .. x + N - 1 of row y of an ALIGNED result. Only the halving sampler has components on grid 1.
template <int N, int G = 0>
INLINE void store_run(const Arguments& pass, int frame, int x, int y, const Real (&pixels)[N][MAX_COMPONENTS]) {
    for_each_component<RESULT, G>([&](auto index) {
        constexpr int c = decltype(index)::value;
        using Into = Row<RESULT, c, true>;
        const Into row(pass, frame, y);
        if constexpr (!FILLS_GROUP<c> || N * Into::STEP % 4 != 0) {
            UNROLL for (int i = 0; i < N; ++i) Into::write(row.sample_at(x + i), result_sample<c>(pass, pixels[i]));
        } else if constexpr (LEADER<RESULT, c> == c) {
            *reinterpret_cast<Words<N * Into::STEP>*>(row.group_at(x)) = pack_groups<c, N>(pass, pixels);
        }
    });
}

INLINE unsigned char* staged_at(const Staging& stage, int x, int y) {
    return reinterpret_cast<unsigned char*>(shared_tile) +
           (stage.origin + x * stage.column_stride + y * stage.row_stride);
}

// Stages pixels x .. x + N - 1 of row y, both counted from the block's first pixel.
template <int N, int G = 0>
INLINE void stage_run(const Launch& launch, int x, int y, const Real (&pixels)[N][MAX_COMPONENTS]) {
    for_each_component<RESULT, G>([&](auto index) {
        constexpr int c = decltype(index)::value;
        using Into = Row<RESULT, c, true>;
        UNROLL for (int i = 0; i < N; ++i) {
            unsigned char* group = staged_at(launch.stage[LEADER<RESULT, c>], x + i, y);
            if constexpr (!FILLS_GROUP<c> || Into::STEP % 4 != 0) {
                Into::write(group + Into::OFFSET, result_sample<c>(launch.pass, pixels[i]));
            } else if constexpr (LEADER<RESULT, c> == c) {
                const Words<Into::STEP> packed = pack_groups<c, 1>(launch.pass, pixels + i);
                UNROLL for (int w = 0; w < Into::STEP / 4; ++w) {
                    reinterpret_cast<unsigned*>(group)[w] = packed.words[w];
                }
            }
        }
    });
}

template <int Bytes>
INLINE void copy_words(unsigned char* into, const unsigned char* from) {
    Words<Bytes> run;
    load_unaligned<Bytes>(from, run.words);
    *reinterpret_cast<Words<Bytes>*>(into) = run;
}

// Copies a staged row to any address. COPIERS threads do this together, and each has its own `copier` number.
// Each of the four parts at the ends has at most three pieces, so one thread can take each piece:
//
//     0     lead    head             tail    end   length
//     | bytes | words | 16-byte pieces | words | bytes |
INLINE void copy_row(unsigned char* into, const unsigned char* from, int length, int copier) {
    static_assert(COPIERS == 8, "four threads take the start of a row, and four its end");
    const unsigned to_boundary = -low_bits_of(into);
    const int lead = smaller(to_boundary % 4, length), end = lead + ((length - lead) & -4);
    const int head = smaller(to_boundary % 16, end), tail = head + ((end - head) & -16);
    _Pragma("unroll 1") for (int at = head + 16 * copier; at < tail; at += 16 * COPIERS) {
        copy_words<16>(into + at, from + at);
    }
    if (tail - head == length) return;
    const bool at_start = copier < 4;
    const int word = (at_start ? lead : tail) + copier % 4 * 4, byte = (at_start ? 0 : end) + copier % 4;
    if (word < (at_start ? head : end)) copy_words<4>(into + word, from + word);
    if (byte < (at_start ? lead : length)) into[byte] = from[byte];
}

// Copies the block's staged pixels to the result. They are `width` x `height` from (left, top), as far as the result
// reaches. Every thread of the block must call this.
INLINE void write_staged(const Launch& launch, int frame, int left, int top, int width, int height) {
    __syncthreads();
    const Arguments& pass = launch.pass;
    const unsigned thread = thread_in_block(), teams = static_cast<unsigned>(threads_in_block()) / COPIERS;
    const int copier = thread % COPIERS;
    const bool transposed = launch.transposed, packed = launch.access[RESULT] != STRIDED;
    width = smaller(width, pass.width - left), height = smaller(height, pass.height - top);
    for_each_index<PASS.layouts[RESULT].count>([&](auto index) {
        constexpr int c = decltype(index)::value, g = PASS.layouts[RESULT].components[c].grid;
        using Into = Row<RESULT, c, false>;
        const bool as_words = FILLS_GROUP<c> && packed;
        if (as_words && LEADER<RESULT, c> != c) return;

        // From here on, rows and columns are the result's own. Its columns may run backwards.
        const Channel& channel = pass.channels[RESULT][c];
        const Staging& stage = launch.stage[LEADER<RESULT, c>];
        const int rows = ((transposed ? width : height) + g) >> g, columns = ((transposed ? height : width) + g) >> g;
        const long long row_stride = transposed ? channel.column_stride : channel.row_stride;
        const long long column_stride = transposed ? channel.row_stride : channel.column_stride;
        const int staged_row_stride = transposed ? stage.column_stride : stage.row_stride;
        const int staged_column_stride = transposed ? stage.row_stride : stage.column_stride;
        unsigned char* corner = Into(pass, frame, top >> g).sample_at(left >> g);
        const int start = smaller(0, (columns - 1) * staged_column_stride);
        _Pragma("unroll 1") for (int row = thread / COPIERS; row < rows; row += teams) {
            unsigned char* into = corner + row * row_stride;
            const unsigned char* from = staged_at(stage, 0, 0) + row * staged_row_stride;
            if (as_words) {
                copy_row(into + (start - Into::OFFSET), from + start, columns * Into::STEP, copier);
                continue;
            }
            _Pragma("unroll 1") for (int column = copier; column < columns; column += COPIERS) {
                Into::write(into + column * column_stride,
                            Into::read(from + column * staged_column_stride + Into::OFFSET));
            }
        }
    });
}
