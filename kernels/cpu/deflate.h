// Deflate (RFC 1951) whose only matches are runs of one byte. Filtered camera pictures have few others that pay, so
// it packs them as well as a quick search for matches does, in a fraction of the time. Included by module.cpp.
#pragma once

#include <algorithm>
#include <array>
#include <numeric>

#include "loops.h"

namespace deflate {

constexpr unsigned END_OF_BLOCK = 256, FIRST_LENGTH_CODE = 257, ALPHABET = 286;
constexpr unsigned LENGTH_ALPHABET = 19, LONGEST_LENGTH_CODE = 7;
constexpr unsigned LENGTH_ORDER[LENGTH_ALPHABET] = {16, 17, 18, 0, 8, 7, 9, 6, 10, 5, 11, 4, 12, 3, 13, 2, 14, 1, 15};
// Counting every symbol would take as long as writing it. The period is prime, so that it follows no row's.
constexpr size_t SAMPLE = 32, SAMPLE_PERIOD = 251, FEWEST_SAMPLED = 16384;

// A Huffman code in which every symbol has a place, whether or not it was counted.
template <size_t N>
struct Huffman {
    std::array<uint8_t, N> lengths;
    std::array<uint16_t, N> bits;

    Huffman(const std::array<uint32_t, N>& counts, unsigned longest) {
        std::array<uint64_t, N> sorted;
        for (size_t i = 0; i < N; ++i) sorted[i] = uint64_t(counts[i]) << 16 | i;
        std::sort(sorted.begin(), sorted.end());
        // Taking the rarest for commoner than they are flattens the tree.
        uint64_t least = (std::accumulate(counts.begin(), counts.end(), uint64_t(0)) >> longest) + 1;
        while (find_lengths(sorted, least) > longest) least += least / 2 + 1;
        number();
    }

    void put(BitWriter& writer, size_t symbol) const { put_bits(writer, bits[symbol], lengths[symbol]); }

  private:
    // Leaves and the nodes above them each come in order of weight, so the two lightest lead those two queues.
    unsigned find_lengths(const std::array<uint64_t, N>& sorted, uint64_t least) {
        constexpr size_t ROOT = 2 * N - 2;
        uint64_t weights[ROOT + 1] = {};
        size_t parents[ROOT], leaf = 0, node = N;
        for (size_t i = 0; i < N; ++i) weights[i] = std::max(sorted[i] >> 16, least);
        for (size_t made = N; made <= ROOT; ++made) {
            for (int child = 0; child < 2; ++child) {
                const size_t taken = leaf < N && (node == made || weights[leaf] <= weights[node]) ? leaf++ : node++;
                weights[made] += weights[taken];
                parents[taken] = made;
            }
        }
        uint8_t depths[ROOT + 1] = {};
        for (size_t i = ROOT; i-- > 0;) depths[i] = depths[parents[i]] + 1;
        for (size_t i = 0; i < N; ++i) lengths[sorted[i] & 0xffff] = depths[i];
        return *std::max_element(lengths.begin(), lengths.end());
    }

    // Codes count up within each length, and are sent from their top bit.
    void number() {
        unsigned next[16] = {};
        for (const unsigned length : lengths) next[length + 1] += 2;
        for (unsigned length = 2; length < 16; ++length) next[length] += 2 * next[length - 1];
        for (size_t i = 0; i < N; ++i) {
            unsigned reversed = 0;
            for (unsigned code = next[lengths[i]]++, n = 0; n < lengths[i]; ++n, code >>= 1) {
                reversed = reversed << 1 | (code & 1);
            }
            bits[i] = uint16_t(reversed);
        }
    }
};

// A match's length is one of the alphabet's symbols, and then some plain bits.
struct Length {
    unsigned symbol, extra_bits, extra;
};

constexpr Length length_of(unsigned length) {
    if (length == LONGEST_MATCH) return {ALPHABET - 1, 0, 0};
    const unsigned beyond = length - SHORTEST_MATCH, extra_bits = beyond < 8 ? 0 : 29 - __builtin_clz(beyond);
    return {FIRST_LENGTH_CODE + 4 * extra_bits + (beyond >> extra_bits), extra_bits, beyond & ((1 << extra_bits) - 1)};
}

inline std::array<uint32_t, ALPHABET> count_some(const Symbol* symbols, size_t count) {
    uint32_t seen[2][SYMBOLS] = {};  // two, so that a repeated symbol need not wait for its own count
    const size_t period = count < FEWEST_SAMPLED ? SAMPLE : SAMPLE_PERIOD;
    for (size_t first = 0; first < count; first += period) {
        for (size_t i = first; i < std::min(first + SAMPLE, count); ++i) ++seen[i % 2][symbols[i]];
    }
    std::array<uint32_t, ALPHABET> counts = {};
    for (unsigned symbol = 0; symbol < RUN_CODE; ++symbol) counts[symbol] = seen[0][symbol] + seen[1][symbol];
    for (unsigned length = SHORTEST_MATCH; length <= LONGEST_MATCH; ++length) {
        counts[length_of(length).symbol] += seen[0][RUN_CODE + length] + seen[1][RUN_CODE + length];
    }
    return counts;
}

// There are two distances, of one bit each, since a decoder may refuse a code with a gap. Only the first is used.
inline void write_header(const Huffman<ALPHABET>& code, BitWriter& writer) {
    std::array<uint32_t, LENGTH_ALPHABET> counts = {};
    for (const unsigned length : code.lengths) ++counts[length];
    const Huffman<LENGTH_ALPHABET> of_lengths(counts, LONGEST_LENGTH_CODE);
    put_bits(writer, 0b100, 3);  // not the last block; a code of its own
    put_bits(writer, ALPHABET - FIRST_LENGTH_CODE, 5);
    put_bits(writer, 2 - 1, 5);
    put_bits(writer, LENGTH_ALPHABET - 4, 4);
    for (const unsigned length : LENGTH_ORDER) put_bits(writer, of_lengths.lengths[length], 3);
    for (const unsigned length : code.lengths) of_lengths.put(writer, length);
    for (int distance = 0; distance < 2; ++distance) of_lengths.put(writer, 1);
}

inline Codes codes_of(const Huffman<ALPHABET>& code) {
    Codes codes = {};
    const auto set = [&](unsigned symbol, unsigned bits, unsigned length) {
        codes.bits[symbol] = uint16_t(bits), codes.lengths[symbol] = uint8_t(length);
    };
    for (unsigned byte = 0; byte < RUN_CODE; ++byte) set(byte, code.bits[byte], code.lengths[byte]);
    for (unsigned length = SHORTEST_MATCH; length <= LONGEST_MATCH; ++length) {
        const Length parts = length_of(length);
        set(RUN_CODE + length, code.bits[parts.symbol], code.lengths[parts.symbol]);
        set(RUN_REST + length, parts.extra, parts.extra_bits + 1);  // and the distance's zero
    }
    return codes;
}

// The edges come first, and the output takes their place. Either needs under two bytes for each one, and a little.
constexpr size_t symbols_at(size_t count) { return (2 * count + 1024) / CACHE_LINE * CACHE_LINE; }
constexpr size_t scratch_bytes(size_t count) { return symbols_at(count) + (count + SYMBOL_SLACK) * sizeof(Symbol); }

// Leaves blocks at the start of `scratch`, and gives their length. They end on a byte, and none is the last.
inline size_t pack(const Loops& loops, const unsigned char* bytes, size_t count, unsigned char* scratch) {
    Symbol* symbols = reinterpret_cast<Symbol*>(scratch + symbols_at(count));
    const size_t found = loops.find_symbols(bytes, count, reinterpret_cast<uint32_t*>(scratch), symbols);
    const Huffman<ALPHABET> code(count_some(symbols, found), LONGEST_CODE);
    BitWriter writer = {scratch, 0, 0};
    write_header(code, writer);
    loops.write_symbols(symbols, found, codes_of(code), writer);
    code.put(writer, END_OF_BLOCK);
    put_bits(writer, 0, 3);  // an empty stored block, whose length starts on a byte
    put_bits(writer, 0, -writer.count & 7);
    put_bits(writer, 0xffff0000, 32);
    return writer.next - scratch;
}

}  // namespace deflate
