// The rules of gpuconv's deflate stream (RFC 1951), which the CPU and the GPU must follow alike.
//
// The only matches are runs of one byte. Filtered camera pictures have few other matches that pay, so this packs them
// as well as a quick search does, in a fraction of the time. Each band of rows is one block, with a Huffman code of its
// own that is made from a sample of its symbols.
#ifndef GPUCONV_DEFLATE_H
#define GPUCONV_DEFLATE_H

#ifndef __device__
#define __device__
#endif

namespace deflate {

constexpr unsigned SHORTEST_MATCH = 3, LONGEST_MATCH = 258;
constexpr unsigned SHORTEST_RUN = 5;  // fewer repeated bytes are cheaper as literals

constexpr unsigned END_OF_BLOCK = 256, FIRST_LENGTH_SYMBOL = 257, ALPHABET = 286;
constexpr unsigned LONGEST_CODE = 14;  // so that four codes, and what is left of a byte, fit 64 bits
// The header gives the length of each code, in a second Huffman code.
constexpr unsigned HEADER_ALPHABET = 19, LONGEST_HEADER_CODE = 7;

// Counting every symbol would take the CPU as long as writing it, so only the first SAMPLE symbols of each period are
// counted. A match takes two places in this numbering, and is counted by the first. The period is prime, so that it
// does not follow the rows.
constexpr unsigned SAMPLE = 32, SAMPLE_PERIOD = 251, FEWEST_SAMPLED = 16384;

__device__ constexpr unsigned sample_period(unsigned symbols) {
    return symbols < FEWEST_SAMPLED ? SAMPLE : SAMPLE_PERIOD;
}

// Some bits, which are sent from the least significant one.
struct Field {
    unsigned bits, length;
};

// A match is sent as the Huffman code of `symbol`, and then `rest`: the extra bits of its length, and its distance.
struct Match {
    unsigned symbol;
    Field rest;
};

__device__ constexpr Match match_of(unsigned length) {
    constexpr unsigned DISTANCE_BITS = 1;  // a zero, which is the code of distance 1
    if (length == LONGEST_MATCH) return {ALPHABET - 1, {0, DISTANCE_BITS}};
    const unsigned excess = length - SHORTEST_MATCH;
    unsigned extra = 0;
    while (excess >> extra >= 8) ++extra;
    return {FIRST_LENGTH_SYMBOL + 4 * extra + (excess >> extra), {excess & ((1 << extra) - 1), extra + DISTANCE_BITS}};
}

// A symbol and its count. Sorting these orders the symbols by count, and equal counts by symbol.
// A block has fewer than 2^23 sampled symbols.
__device__ constexpr unsigned leaf_of(unsigned symbol, unsigned count) { return count << 9 | symbol; }
__device__ constexpr unsigned symbol_of(unsigned leaf) { return leaf & 511; }
__device__ constexpr unsigned count_of(unsigned leaf) { return leaf >> 9; }

// A Huffman tree in which each of N symbols has a leaf, whether or not it was counted.
template <unsigned N>
struct Tree {
    unsigned leaves[N];                 // the caller fills these, in rising order
    unsigned weights[N - 1];            // of the inner nodes, in the order in which they are made
    unsigned short parents[2 * N - 2];  // of the leaves and then the inner nodes, but for the root

    // `total` is the sum of the counts. No code will have more than `longest` bits.
    __device__ void build(unsigned total, unsigned longest) {
        // Taking the rarest symbols for commoner than they are flattens the tree. The first leaf is the deepest.
        for (unsigned min_weight = (total >> longest) + 1;; min_weight += min_weight / 2 + 1) {
            join(min_weight);
            if (depth(0) <= longest) return;
        }
    }

    // The length of the code of leaves[index].
    __device__ unsigned depth(unsigned index) const {
        unsigned length = 0;
        for (; index != 2 * N - 2; ++length) index = parents[index];
        return length;
    }

  private:
    // Leaves and inner nodes each come in order of weight, so the lightest of all leads one of those two queues.
    __device__ void join(unsigned min_weight) {
        constexpr unsigned NONE = ~0u;
        const auto weight_of = [&](unsigned leaf) {
            return leaf == N ? NONE : count_of(leaves[leaf]) > min_weight ? count_of(leaves[leaf]) : min_weight;
        };
        unsigned leaf = 0, node = 0;
        for (unsigned parent = 0; parent < N - 1; ++parent) {
            unsigned sum = 0;
            for (int child = 0; child < 2; ++child) {
                const unsigned leaf_weight = weight_of(leaf), node_weight = node == parent ? NONE : weights[node];
                const bool is_leaf = leaf_weight <= node_weight;
                sum += is_leaf ? leaf_weight : node_weight;
                parents[is_leaf ? leaf : N + node] = static_cast<unsigned short>(N + parent);
                leaf += is_leaf, node += !is_leaf;
            }
            weights[parent] = sum;
        }
    }
};

// The bits are reversed, because deflate sends a code from its top bit.
template <unsigned N>
struct Code {
    unsigned short bits[N];
    unsigned char lengths[N];

    __device__ Field of(unsigned symbol) const { return {bits[symbol], lengths[symbol]}; }
};

constexpr unsigned DISTANCES = 2;  // of one bit each, since a decoder may refuse a code with a gap. One is used.
constexpr unsigned HEADER_FIELDS = 1 + HEADER_ALPHABET + ALPHABET + DISTANCES;

// One of the fields with which a block starts. None has more than 17 bits.
__device__ inline Field header_field(unsigned index, const Code<ALPHABET>& code, const Code<HEADER_ALPHABET>& header) {
    if (index == 0) {
        constexpr unsigned NOT_LAST_WITH_OWN_CODE = 0b100;
        constexpr unsigned SIZES =
            (ALPHABET - FIRST_LENGTH_SYMBOL) | (DISTANCES - 1) << 5 | (HEADER_ALPHABET - 4) << 10;
        return {NOT_LAST_WITH_OWN_CODE | SIZES << 3, 17};
    }
    if (index <= HEADER_ALPHABET) {
        // The standard's order is 16, 17, 18, 0, and then outwards from 8: 8, 7, 9, 6 ... 1, 15.
        const unsigned length = index < 4 ? 15 + index : index == 4 ? 0 : index % 2 ? (11 + index) / 2 : 10 - index / 2;
        return {header.lengths[length], 3};
    }
    const unsigned symbol = index - 1 - HEADER_ALPHABET;
    return header.of(symbol < ALPHABET ? code.lengths[symbol] : 1);
}

// After END_OF_BLOCK comes an empty stored block, so that a band ends on a byte: three zero bits, zeros up to the next
// byte, and then this.
constexpr unsigned STORED_BLOCK_BITS = 3, EMPTY_STORED_BLOCK = 0xffff0000;

}  // namespace deflate

#endif
