// Converts values to samples, and writes them to the result.
//
// If the rows are aligned and not rotated, each thread stores its own words. Otherwise a block stages its results. It
// puts them in shared memory as they will lie in the result, already rotated and mirrored, and then copies each row out
// in aligned words. gpuconv/backends/cuda/tiles.py lays out that memory.

// Packs the low Size bytes of 4 / Size samples into one word.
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

// Returns whether every value comes from a colour matrix on integer samples. Such a value is never NaN, and its
// magnitude is far below ROUNDER.
__device__ constexpr bool has_bounded_values(Structure structure) {
    const int type = structure.layouts[SOURCE].type;
    return (type == UINT8 || type == UINT16) && structure.step_count == 1 && structure.steps[0].kind == MATRIX;
}

// Gives the same sample as `quantise`. A bounded value for a byte is rounded first, and is then clamped as an integer,
// which some cards do in one instruction.
template <int T>
INLINE unsigned quantise_sample(Real value, Real max_code, int shift) {
    constexpr bool bounded = T == UINT8 && has_bounded_values(PASS);
    if constexpr (bounded) return larger(smaller(bits_of(value + ROUNDER) - bits_of(ROUNDER), 255), 0);
    return static_cast<unsigned>(quantise<T>(value, max_code, shift));
}

// Returns whether a pass writes every byte of the group that holds component c. The luma and the chroma of packed 4:2:2
// are written by different passes, so neither may store a whole word.
__device__ constexpr bool fills_group(Layout layout, int c) {
    int bytes = 0;
    for (int other = 0; other < layout.count; ++other) {
        if (lie_together(layout.components[other], layout.components[c])) bytes += sample_bytes(layout.type);
    }
    return bytes == layout.components[c].stride;
}

template <int C>
constexpr bool FILLS_GROUP = fills_group(PASS.layouts[RESULT], C);

template <int C>
INLINE unsigned result_sample(const Arguments& pass, const Real (&pixel)[MAX_COMPONENTS]) {
    using Output = Row<RESULT, C, true>;
    return quantise_sample<Output::TYPE>(pixel[C], pass.max_code, Output::SHIFT);
}

// Returns the packed words of the groups that component C leads, for N pixels.
template <int C, int N>
INLINE auto pack_groups(const Arguments& pass, const Real (*pixels)[MAX_COMPONENTS]) {
    using Output = Row<RESULT, C, true>;
    constexpr int group_samples = Output::STRIDE / Output::SIZE;
    unsigned samples[N * group_samples];
    for_each_index<PASS.layouts[RESULT].count>([&](auto index) {
        constexpr int c = decltype(index)::value, place = Row<RESULT, c, true>::OFFSET / Output::SIZE;
        if constexpr (LEADER<RESULT, c> == C) {
            UNROLL for (int i = 0; i < N; ++i) samples[i * group_samples + place] = result_sample<c>(pass, pixels[i]);
        }
    });
    Words<N * Output::STRIDE> run;
    UNROLL for (int w = 0; w < N * Output::STRIDE / 4; ++w) {
        run.words[w] = pack_word<Output::SIZE>(samples + w * 4 / Output::SIZE);
    }
    return run;
}

// Stores pixels x .. x + N - 1 of row y of an ALIGNED result. Only rgb_to_yuv420.cu has result components on grid 1.
template <int N, int G = 0>
INLINE void store_run(const Arguments& pass, int frame, int x, int y, const Real (&pixels)[N][MAX_COMPONENTS]) {
    for_each_component<RESULT, G>([&](auto index) {
        constexpr int c = decltype(index)::value;
        using Output = Row<RESULT, c, true>;
        const Output row(pass, frame, y);
        if constexpr (!FILLS_GROUP<c> || N * Output::STRIDE % 4 != 0) {
            UNROLL for (int i = 0; i < N; ++i) Output::write(row.sample_at(x + i), result_sample<c>(pass, pixels[i]));
        } else if constexpr (LEADER<RESULT, c> == c) {
            *reinterpret_cast<Words<N * Output::STRIDE>*>(row.group_at(x)) = pack_groups<c, N>(pass, pixels);
        }
    });
}

INLINE unsigned char* shared_bytes() { return reinterpret_cast<unsigned char*>(shared_tile); }

// Stages pixels x .. x + N - 1 of row y. Both x and y count from the block's first pixel.
template <int N, int G = 0>
INLINE void stage_run(const Launch& launch, int x, int y, const Real (&pixels)[N][MAX_COMPONENTS]) {
    for_each_component<RESULT, G>([&](auto index) {
        constexpr int c = decltype(index)::value;
        using Output = Row<RESULT, c, true>;
        const Staging& stage = launch.stage[LEADER<RESULT, c>];
        const int across = launch.transposed ? stage.pitch : stage.stride,
                  down = launch.transposed ? stage.stride : stage.pitch;
        UNROLL for (int i = 0; i < N; ++i) {
            unsigned char* group = shared_bytes() + (stage.origin + (x + i) * across + y * down);
            if constexpr (!FILLS_GROUP<c> || Output::STRIDE % 4 != 0) {
                Output::write(group + Output::OFFSET, result_sample<c>(launch.pass, pixels[i]));
            } else if constexpr (LEADER<RESULT, c> == c) {
                const Words<Output::STRIDE> packed = pack_groups<c, 1>(launch.pass, pixels + i);
                UNROLL for (int w = 0; w < Output::STRIDE / 4; ++w) {
                    reinterpret_cast<unsigned*>(group)[w] = packed.words[w];
                }
            }
        }
    });
}

// Copies a staged row of `length` bytes, from byte `from` of shared memory to any address. COPIERS threads do this
// together, and each has its own `copier` number.
//
//     0     head                    tail   length
//     | bytes | aligned 16-byte pieces | bytes |
INLINE void copy_row(unsigned char* into, int from, int length, int copier) {
    const int head = smaller(-low_bits_of(into) % 16, length), tail = head + ((length - head) & -16);
    const unsigned skipped = (from + head) & 3;
    const unsigned* words = reinterpret_cast<const unsigned*>(shared_bytes() + ((from + head) & -4)) + 4 * copier;
    Words<16>* piece = reinterpret_cast<Words<16>*>(into + head) + copier;
    ROLLED for (int at = head + 16 * copier; at < tail; at += 16 * COPIERS, words += 4 * COPIERS, piece += COPIERS) {
        Words<16> run;
        load_shifted<16>(words, skipped, run.words);
        *piece = run;
    }
    if (tail - head == length) return;
    UNROLL for (int first = 0; first < 16; first += COPIERS) {
        const int at = first + copier;
        if (at < head) into[at] = shared_bytes()[from + at];
        if (tail + at < length) (into + tail)[at] = shared_bytes()[from + tail + at];
    }
}

// Copies the block's staged pixels to the result. They are the `width` x `height` pixels from (left, top), cut off at
// the edges of the result. Every thread of the block must call this.
INLINE void write_staged(const Launch& launch, int frame, int left, int top, int width, int height) {
    __syncthreads();
    const Arguments& pass = launch.pass;
    const unsigned thread = thread_in_block(), teams = static_cast<unsigned>(threads_in_block()) / COPIERS;
    const int team = thread / COPIERS, copier = thread % COPIERS;
    width = smaller(width, pass.width - left), height = smaller(height, pass.height - top);
    // From here on, rows and columns are those of the result. Both may run backwards.
    if (launch.transposed) exchange(left, top), exchange(width, height);
    for_each_index<PASS.layouts[RESULT].count>([&](auto index) {
        constexpr int c = decltype(index)::value, g = PASS.layouts[RESULT].components[c].grid;
        using Output = Row<RESULT, c, false>;
        const Channel& channel = pass.channels[RESULT][c];
        const Staging& stage = launch.stage[LEADER<RESULT, c>];
        const int rows = (height + g) >> g, columns = (width + g) >> g;
        const long long row_stride = launch.transposed ? channel.column_stride : channel.row_stride;
        unsigned char* data = channel.data + static_cast<unsigned>(frame) * channel.frame_stride;
        if (!FILLS_GROUP<c> || launch.access[RESULT] == STRIDED) {
            const long long column_stride = launch.transposed ? channel.row_stride : channel.column_stride;
            ROLLED for (int row = team; row < rows; row += teams) {
                ROLLED for (int column = copier; column < columns; column += COPIERS) {
                    const int from = stage.origin + row * stage.pitch + column * stage.stride + Output::OFFSET;
                    unsigned char* into =
                        data + ((top >> g) + row) * row_stride + ((left >> g) + column) * column_stride;
                    Output::write(into, Output::read(shared_bytes() + from));
                }
            }
        } else if constexpr (LEADER<RESULT, c> == c) {
            const int start = smaller(0, (columns - 1) * stage.stride), stride = static_cast<int>(row_stride);
            data += (left >> g) * stage.stride + start - Output::OFFSET;
            ROLLED for (int row = team; row < rows; row += teams) {
                unsigned char* into = data + static_cast<long long>((top >> g) + row) * stride;
                copy_row(into, stage.origin + start + row * stage.pitch, columns * Output::STRIDE, copier);
            }
        }
    });
}
