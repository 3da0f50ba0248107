// Deflates one band of rows on the CPU, by the rules of common/deflate.h.
#pragma once

#include <algorithm>
#include <array>
#include <numeric>

#include "../loops.h"
#include "symbols.h"

namespace deflate {

// Returns the 16 bits in the opposite order.
inline unsigned reversed(uint16_t value) {
    unsigned bits = __builtin_bswap16(value);
    bits = (bits & 0x0f0f) << 4 | (bits >> 4 & 0x0f0f);
    bits = (bits & 0x3333) << 2 | (bits >> 2 & 0x3333);
    return (bits & 0x5555) << 1 | (bits >> 1 & 0x5555);
}

// Builds the Huffman code for these counts. No code has more than `longest` bits.
template <unsigned N>
Code<N> code_for(const std::array<uint32_t, N>& counts, unsigned longest) {
    Tree<N> tree;
    for (unsigned symbol = 0; symbol < N; ++symbol) tree.leaves[symbol] = leaf_of(symbol, counts[symbol]);
    std::sort(tree.leaves, tree.leaves + N);
    tree.build(std::accumulate(counts.begin(), counts.end(), 0u), longest);
    Code<N> code;
    for (unsigned i = 0; i < N; ++i) code.lengths[symbol_of(tree.leaves[i])] = uint8_t(tree.depth(i));

    // The codes of one length are consecutive numbers, in the order of their symbols.
    unsigned next[16] = {};
    for (const unsigned length : code.lengths) next[length + 1] += 2;
    for (unsigned length = 2; length < 16; ++length) next[length] += 2 * next[length - 1];
    for (unsigned symbol = 0; symbol < N; ++symbol) {
        const unsigned length = code.lengths[symbol];
        code.bits[symbol] = uint16_t(reversed(uint16_t(next[length]++)) >> (16 - length));
    }
    return code;
}

// Counts a sample of the symbols, and returns the counts in deflate's alphabet.
inline std::array<uint32_t, ALPHABET> count_sampled_symbols(const Symbol* symbols, size_t count) {
    // There are two tables, so that a repeated symbol need not wait for the last update of its own count.
    uint32_t seen[2][SYMBOLS] = {};
    const size_t period = sample_period(unsigned(count));
    for (size_t first = 0; first < count; first += period) {
        if (first + SAMPLE <= count) {
#pragma GCC unroll 32
            for (size_t i = 0; i < SAMPLE; ++i) ++seen[i % 2][symbols[first + i]];
        } else {
            for (size_t i = first; i < count; ++i) ++seen[0][symbols[i]];
        }
    }
    std::array<uint32_t, ALPHABET> counts = {};
    for (unsigned symbol = 0; symbol < RUN_CODE; ++symbol) counts[symbol] = seen[0][symbol] + seen[1][symbol];
    for (unsigned length = SHORTEST_MATCH; length <= LONGEST_MATCH; ++length) {
        counts[match_of(length).symbol] += seen[0][RUN_CODE + length] + seen[1][RUN_CODE + length];
    }
    return counts;
}

inline void put_field(BitWriter& writer, Field field) { put_bits(writer, field.bits, field.length); }

inline void write_header(const Code<ALPHABET>& code, BitWriter& writer) {
    std::array<uint32_t, HEADER_ALPHABET> counts = {};
    for (const unsigned length : code.lengths) ++counts[length];
    const auto header = code_for<HEADER_ALPHABET>(counts, LONGEST_HEADER_CODE);
    for (unsigned index = 0; index < HEADER_FIELDS; ++index) put_field(writer, header_field(index, code, header));
}

// Converts a code for deflate's alphabet to a table that a Symbol can index.
inline Codes codes_of(const Code<ALPHABET>& code) {
    Codes codes = {};
    const auto set = [&](unsigned symbol, Field field) {
        codes.bits[symbol] = uint16_t(field.bits), codes.lengths[symbol] = uint8_t(field.length);
    };
    for (unsigned byte = 0; byte < RUN_CODE; ++byte) set(byte, code.of(byte));
    for (unsigned length = SHORTEST_MATCH; length <= LONGEST_MATCH; ++length) {
        const Match match = match_of(length);
        set(RUN_CODE + length, code.of(match.symbol));
        set(RUN_EXTRA_BITS + length, match.rest);
    }
    return codes;
}

// With at most this many bytes in a block, the counts of the sampled symbols fit `leaf_of`.
constexpr size_t MAX_BYTES = 60 << 20;

// The scratch memory starts with the edges of the runs, which the output later overwrites. Each of those needs less
// than two bytes for each input byte, plus a small constant. The symbols come after them.
constexpr size_t symbols_offset(size_t count) { return (2 * count + 1024) / CACHE_LINE * CACHE_LINE; }
constexpr size_t scratch_bytes(size_t count) { return symbols_offset(count) + (count + SYMBOL_SLACK) * sizeof(Symbol); }

// Writes deflate blocks to the start of `scratch`, and returns their length in bytes. They end on a byte boundary, and
// none is marked as the last block.
inline size_t compress(const Loops& loops, const unsigned char* bytes, size_t count, unsigned char* scratch) {
    Symbol* symbols = reinterpret_cast<Symbol*>(scratch + symbols_offset(count));
    const size_t symbol_count = loops.find_symbols(bytes, count, reinterpret_cast<uint32_t*>(scratch), symbols);
    const auto code = code_for<ALPHABET>(count_sampled_symbols(symbols, symbol_count), LONGEST_CODE);
    BitWriter writer = {scratch, 0, 0};
    write_header(code, writer);
    loops.write_symbols(symbols, symbol_count, codes_of(code), writer);
    put_field(writer, code.of(END_OF_BLOCK));
    put_bits(writer, 0, STORED_BLOCK_BITS);
    put_bits(writer, 0, -writer.count & 7);
    put_bits(writer, EMPTY_STORED_BLOCK, 32);
    return writer.next - scratch;
}

}  // namespace deflate
