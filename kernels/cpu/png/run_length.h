// The two inner loops of deflate.h. One converts bytes to symbols, and the other converts symbols to bits.
#pragma once

#include "../generic/primitives.h"
#include "symbols.h"

#ifdef WITH_AVX2
#include <immintrin.h>
#elif defined(WITH_NEON)
#include "../arm/run_length_neon.h"
#endif

namespace {

#ifndef WITH_NEON

// Returns a bit for each of the 64 bytes from `start`, which is set if that byte equals the one before it. The bit is
// clear for the very first byte, and for any byte past the last.
INLINE uint64_t repeat_mask(const Byte* bytes, size_t count, size_t start) {
    uint64_t mask = 0;
    if (start == 0 || start + 64 > count) {
        for (size_t i = start + !start; i < start + 64 && i < count; ++i) {
            mask |= uint64_t(bytes[i] == bytes[i - 1]) << (i - start);
        }
        return mask;
    }
#ifdef WITH_AVX2
    UNROLL for (int i = 0; i < 64; i += 32) {
        const __m256i same = _mm256_cmpeq_epi8(load<__m256i>(bytes + start + i), load<__m256i>(bytes + start + i - 1));
        mask |= uint64_t(unsigned(_mm256_movemask_epi8(same))) << i;
    }
#else
    typedef Byte Eight __attribute__((vector_size(8)));
    UNROLL for (int i = 0; i < 64; i += 8) {
        const auto same = load<Eight>(bytes + start + i) == load<Eight>(bytes + start + i - 1);
        mask |= (load<uint64_t>(&same) & 0x8040201008040201) * 0x0101010101010101 >> 56 << i;
    }
#endif
    return mask;
}

// Writes two positions for each run: where it starts, and where fewer than SHORTEST_RUN of its bytes are left. Returns
// the end of what it wrote.
INLINE uint32_t* find_edges(const Byte* bytes, size_t count, uint32_t* edges) {
    uint64_t here = repeat_mask(bytes, count, 0), carried = 0;
    for (size_t start = 0; start < count; start += 64) {
        const uint64_t after = repeat_mask(bytes, count, start + 64);
        uint64_t inside = here;
        UNROLL for (unsigned n = 1; n < SHORTEST_RUN; ++n) inside &= here >> n | after << (64 - n);
        uint64_t changes = inside ^ (inside << 1 | carried);
        // This writes eight edges at a time, even if there are fewer, because a processor cannot predict their number.
        uint32_t* const end = edges + __builtin_popcountll(changes);
        do {
            UNROLL for (int n = 0; n < 8; ++n, changes &= changes - 1) {
                *edges++ = uint32_t(start + __builtin_ctzll(changes | 1ull << 63));
            }
        } while (changes);
        edges = end, here = after, carried = inside >> 63;
    }
    return edges;
}

#endif

// Converts `count` bytes to symbols, and returns the number of symbols. `edges` is scratch memory for count / 2
// + 8 positions.
size_t find_symbols(const Byte* __restrict bytes, size_t count, uint32_t* edges, Symbol* __restrict symbols) {
    Symbol* next = symbols;
    size_t done = 0;
    const auto literals = [&](size_t end) {
        if (end + SYMBOL_SLACK <= count) {
#ifdef WITH_NEON
            widen_literals(bytes + done, bytes + end, next);
#else
            for (size_t i = 0; i < end - done; i += SYMBOL_SLACK) {
                for (size_t n = 0; n < SYMBOL_SLACK; ++n) next[i + n] = bytes[done + i + n];
            }
#endif
        } else {
            for (size_t i = 0; i < end - done; ++i) next[i] = bytes[done + i];
        }
        next += end - done;
    };
    const auto run = [&](size_t length) {
        *next++ = Symbol(RUN_CODE + length), *next++ = Symbol(RUN_EXTRA_BITS + length);
    };
    for (const uint32_t* end = find_edges(bytes, count, edges); edges < end; edges += 2) {
        literals(edges[0]);
        done = edges[1] + SHORTEST_RUN - 1;
        size_t length = done - edges[0];
        while (length > LONGEST_MATCH) {
            const size_t piece = smaller(LONGEST_MATCH, int(length - SHORTEST_MATCH));
            run(piece), length -= piece;
        }
        run(length);
    }
    literals(count);
    return next - symbols;
}

// Appends the codes of `count` symbols to `writer`.
void write_symbols(const Symbol* symbols, size_t count, const Codes& codes, BitWriter& writer) {
    BitWriter local_writer = writer;
    const auto write = [&](size_t first, size_t end) {
        uint64_t bits = 0;
        unsigned length = 0;
        UNROLL for (size_t i = first; i < end; ++i) {
            bits |= uint64_t(codes.bits[symbols[i]]) << length;
            length += codes.lengths[symbols[i]];
        }
        put_bits(local_writer, bits, length);
    };
    size_t i = 0;
#ifdef WITH_NEON
    i = write_symbol_blocks(symbols, count, codes, local_writer);
#endif
    for (; i + 4 <= count; i += 4) write(i, i + 4);
    write(i, count);
    writer = local_writer;
}

}  // namespace
