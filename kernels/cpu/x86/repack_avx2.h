// Runs passes that change no value as byte shuffles. Examples are RGB to BGRA, I420 to NV12, and I010 to P010.
//
// A block is a few elements of a result plane, and has at most 16 bytes. Its bytes are picked from up to four loads of
// 16 bytes. Each load advances by a fixed amount from one block to the next. One vector makes two blocks.
#pragma once

#include <immintrin.h>

#include "../generic/direct.h"
#include "../generic/read.h"
#include "../generic/strip.h"
#include "../generic/vector.h"
#include "../generic/write.h"

namespace {

constexpr int BLOCK_BYTES = 16;
// Four loads are enough, because a block has at most 16 bytes and a source pixel has at most four samples.
constexpr int MAX_LOADS = 4;

// Returns whether this loop can run the pass.
INLINE bool matches_repack(const Work& work) {
    const Structure& structure = work.structure;
    const Layout& source = structure.layouts[SOURCE];
    if (structure.step_count > 0 || source.type != structure.layouts[RESULT].type) return false;
    if (!reads_one_to_one(work) || (source.type != UINT8 && source.type != UINT16)) return false;
    ComponentGroup groups[MAX_COMPONENTS];
    for (int b = 0, count = find_groups(work, groups); b < count; ++b) {
        if (groups[b].period == 0) return false;
    }
    return true;
}

// One of the loads of a block. All distances are in bytes.
struct BlockLoad {
    const Byte* top;  // This is the address for the first block of the strip's first row.
    long long row_stride;
    long long advance;
    long long bytes;  // This counts from `top` to the end of the row's last sample.
    Byte byte_indices[BLOCK_BYTES];
};

// How to make the blocks of one result plane.
struct Shuffle {
    int load_count;
    BlockLoad loads[MAX_LOADS];
    Byte constant[BLOCK_BYTES];  // This holds the alpha, if the source has none.
    long long advance, bytes;    // These are the sizes of a block and of a row of the result.
    long long whole_blocks;      // So many blocks touch no byte past the last sample of a row.
    // A 16-bit sample is shifted down, limited to `max_code`, and shifted up.
    int shift_down, max_code, shift_up;
};

INLINE Shuffle plan_shuffle(const Strip& strip, int plane) {
    const Work& work = strip.work;
    const Layout &source = work.structure.layouts[SOURCE], &result = work.structure.layouts[RESULT];
    const Packing& packing = strip.writer.packing;
    const int size = sample_bytes(source.type), element = packing.element_bytes;
    const int pixels = BLOCK_BYTES / (packing.count == 3 ? 4 * size : element);
    Shuffle shuffle = {};
    shuffle.advance = pixels * element;
    shuffle.bytes = static_cast<long long>(work.pass.width) * element;
    shuffle.shift_down = source.shift, shuffle.max_code = int(work.pass.max_code), shuffle.shift_up = result.shift;

    // Calls body(byte of the block, its pixel, its byte within the sample) for each byte that channel c fills.
    const auto for_each_byte = [&](int c, auto body) {
        for (int slot = 0; slot < packing.count; ++slot) {
            if (packing.order[plane * packing.count + slot] != c) continue;
            for (int pixel = 0; pixel < pixels; ++pixel) {
                for (int byte = 0; byte < size; ++byte) body(pixel * element + slot * size + byte, pixel, byte);
            }
        }
    };
    if (source.count < 4) {
        const Reals opaque = splat<Reals>(work.pass.opaque);
        const Ints alpha =
            size == 1 ? quantise<UINT8>(opaque, 0, 0) : quantise<UINT16>(opaque, work.pass.max_code, result.shift);
        for_each_byte(3, [&](int at, int, int byte) { shuffle.constant[at] = Byte(alpha[0] >> 8 * byte); });
    }
    ComponentGroup groups[MAX_COMPONENTS];
    for (int b = 0, count = find_groups(work, groups); b < count; ++b) {
        const ComponentGroup& group = groups[b];
        const Grid& grid = work.pass.grids[group.grid];
        const Byte* top = sample_at(group.channel, strip.frame, grid.x.origin, grid.y.origin + strip.top);
        const long long stride = group.channel.column_stride,
                        bytes = (work.pass.width - 1) * stride + group.slots * size;
        const int first = shuffle.load_count;
        for (int slot = 0; slot < group.slots; ++slot) {
            for_each_byte(group.components[slot], [&](int at, int pixel, int byte) {
                const int offset = int(pixel * stride) + slot * size + byte, number = first + offset / BLOCK_BYTES;
                for (; shuffle.load_count <= number; ++shuffle.load_count) {
                    const int start = (shuffle.load_count - first) * BLOCK_BYTES;
                    BlockLoad& added = shuffle.loads[shuffle.load_count];
                    added = {top + start, group.channel.row_stride, pixels * stride, bytes - start, {}};
                    memset(added.byte_indices, 0x80, BLOCK_BYTES);
                }
                shuffle.loads[number].byte_indices[at] = Byte(offset % BLOCK_BYTES);
            });
        }
    }
    const auto within = [](long long bytes, long long advance) { return (bytes + advance - BLOCK_BYTES) / advance; };
    shuffle.whole_blocks = within(shuffle.bytes, shuffle.advance);
    for (int k = 0; k < shuffle.load_count; ++k) {
        const long long blocks = within(shuffle.loads[k].bytes, shuffle.loads[k].advance);
        if (blocks < shuffle.whole_blocks) shuffle.whole_blocks = blocks;
    }
    return shuffle;
}

// Writes rows top .. bottom - 1 of one result plane.
template <int Loads, bool SixteenBits>
void shuffle_rows(const Shuffle& planned, const Strip& strip, int plane, int top, int bottom) {
    const Shuffle shuffle = planned;  // With a copy, the compiler knows that the stores cannot change it.
    const __m256i constant = in_both_halves(shuffle.constant), max_code = _mm256_set1_epi16(short(shuffle.max_code));
    const __m128i shift_down = _mm_cvtsi32_si128(shuffle.shift_down), shift_up = _mm_cvtsi32_si128(shuffle.shift_up);
    __m256i byte_indices[MAX_LOADS];
    UNROLL for (int k = 0; k < Loads; ++k) byte_indices[k] = in_both_halves(shuffle.loads[k].byte_indices);
    const auto two_blocks = [&](auto read) {
        __m256i shuffled = {};
        UNROLL for (int k = 0; k < Loads; ++k) {
            shuffled |= _mm256_shuffle_epi8(read(k, shuffle.loads[k].advance), byte_indices[k]);
        }
        if (SixteenBits) {
            shuffled = _mm256_sll_epi16(_mm256_min_epu16(_mm256_srl_epi16(shuffled, shift_down), max_code), shift_up);
        }
        return shuffled | constant;
    };
    for (int y = top; y < bottom; ++y) {
        const Byte* from[MAX_LOADS];
        UNROLL for (int k = 0; k < Loads; ++k) {
            from[k] = shuffle.loads[k].top + (y - strip.top) * shuffle.loads[k].row_stride;
        }
        Byte* into = strip.writer.row(plane, y);
        long long block = 0;
        for (; block + 2 <= shuffle.whole_blocks; block += 2, into += 2 * shuffle.advance) {
            const __m256i shuffled = two_blocks([&](int k, long long advance) {
                if (k % 2 == 0) prefetch(from[k], 1, shuffle.loads[k].row_stride);
                from[k] += 2 * advance;
                return load_halves(from[k] - 2 * advance, from[k] - advance);
            });
            prefetch(into);
            if (shuffle.advance == BLOCK_BYTES) {
                store(into, shuffled);
                continue;
            }
            store(into, _mm256_castsi256_si128(shuffled));
            store(into + shuffle.advance, _mm256_extracti128_si256(shuffled, 1));
        }
        for (long long i = 0; (block + i) * shuffle.advance < shuffle.bytes; ++i) {
            const __m256i shuffled = two_blocks([&](int k, long long advance) {
                const long long remaining = shuffle.loads[k].bytes - (block + i) * advance;
                if (remaining >= BLOCK_BYTES) return in_both_halves(from[k] + i * advance);
                Byte copy[BLOCK_BYTES] = {};
                if (remaining > 0) memcpy(copy, from[k] + i * advance, remaining);
                return in_both_halves(copy);
            });
            const long long remaining = shuffle.bytes - (block + i) * shuffle.advance;
            memcpy(into + i * shuffle.advance, &shuffled, remaining < BLOCK_BYTES ? remaining : BLOCK_BYTES);
        }
    }
}

void convert_repack(Strip& strip) {
    const bool sixteen_bits = strip.work.structure.layouts[SOURCE].type == UINT16;
    const int planes = strip.writer.packing.planes;
    Shuffle shuffles[MAX_COMPONENTS];
    for (int plane = 0; plane < planes; ++plane) shuffles[plane] = plan_shuffle(strip, plane);
    // Several planes take each source row in turn, so that reading and writing keep the memory busy together.
    const int rows = planes > 1 ? 1 : strip.bottom - strip.top;
    for (int y = strip.top; y < strip.bottom; y += rows) {
        for (int plane = 0; plane < planes; ++plane) {
            with_constant<0, 1, 2, 3, 4>(shuffles[plane].load_count, [&](auto Loads) {
                const auto loop = sixteen_bits ? shuffle_rows<Loads.value, true> : shuffle_rows<Loads.value, false>;
                loop(shuffles[plane], strip, plane, y, y + rows);
            });
        }
    }
}

}  // namespace
