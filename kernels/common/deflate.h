// The rules of gpuconv's deflate stream (RFC 1951), which both the CPU and the GPU must follow.
//
// The only matches are runs of one byte. Filtered camera pictures have few other useful matches, so this compresses
// them as well as a quick search does, in a fraction of the time. Each band of rows is one block. It has its own
// Huffman code, which is built from a sample of its symbols.
#ifndef GPUCONV_DEFLATE_H
#define GPUCONV_DEFLATE_H

#ifndef __device__
#define __device__
#endif

namespace deflate {

constexpr unsigned SHORTEST_MATCH = 3, LONGEST_MATCH = 258;
constexpr unsigned SHORTEST_RUN = 5;  // Fewer repeated bytes than this are cheaper as literals.

constexpr unsigned END_OF_BLOCK = 256, FIRST_LENGTH_SYMBOL = 257, ALPHABET = 286;
// With this limit in bits, four codes and the unfinished part of a byte fit in 64 bits.
constexpr unsigned LONGEST_CODE = 14;
// The header gives the length of each code, in a second Huffman code.
constexpr unsigned HEADER_ALPHABET = 19, LONGEST_HEADER_CODE = 7;

// Counting every symbol would take the CPU as long as writing it, so only the first SAMPLE symbols of each period are
// counted. A match takes two places in this numbering, and is counted at the first. The period is prime, so that it
// does not line up with the rows.
constexpr unsigned SAMPLE = 32, SAMPLE_PERIOD = 251, FEWEST_SAMPLED = 16384;

// Returns the period for a block of this many symbols. In a small block, every symbol is counted.
__device__ constexpr unsigned sample_period(unsigned symbols) {
    return symbols < FEWEST_SAMPLED ? SAMPLE : SAMPLE_PERIOD;
}

// A field of `length` bits, which are sent starting with the least significant one.
struct Field {
    unsigned bits, length;
};

// A match is sent as the Huffman code of `symbol` and then `rest`, which holds the extra bits of its length and the
// code of its distance.
struct Match {
    unsigned symbol;
    Field rest;
};

// Returns how to send a match of `length` bytes at distance 1.
__device__ constexpr Match match_of(unsigned length) {
    constexpr unsigned DISTANCE_BITS = 1;  // The code of distance 1 is a single zero bit.
    if (length == LONGEST_MATCH) return {ALPHABET - 1, {0, DISTANCE_BITS}};
    const unsigned excess = length - SHORTEST_MATCH;
    unsigned extra = 0;
    while (excess >> extra >= 8) ++extra;
    return {FIRST_LENGTH_SYMBOL + 4 * extra + (excess >> extra), {excess & ((1 << extra) - 1), extra + DISTANCE_BITS}};
}

// A leaf holds a symbol and its count in one word. Sorting leaves orders the symbols by count, and those with equal
// counts by symbol. A block must have fewer than 2^23 sampled symbols.
__device__ constexpr unsigned leaf_of(unsigned symbol, unsigned count) { return count << 9 | symbol; }
__device__ constexpr unsigned symbol_of(unsigned leaf) { return leaf & 511; }
__device__ constexpr unsigned count_of(unsigned leaf) { return leaf >> 9; }

// A Huffman tree in which each of N symbols has a leaf, whether or not it was counted.
template <unsigned N>
struct Tree {
    // The caller fills these in, in ascending order.
    unsigned leaves[N];
    // These are the weights of the inner nodes, in the order in which the nodes are made.
    unsigned weights[N - 1];
    // These are the parents of the leaves and then of the inner nodes. The root has none.
    unsigned short parents[2 * N - 2];

    // Builds the tree so that no code has more than `longest` bits. `total` is the sum of the counts.
    __device__ void build(unsigned total, unsigned longest) {
        // Raising the weights of the rarest symbols makes the tree flatter. The first leaf is the deepest.
        for (unsigned min_weight = (total >> longest) + 1;; min_weight += min_weight / 2 + 1) {
            join(min_weight);
            if (depth(0) <= longest) return;
        }
    }

    // Returns the length in bits of the code of leaves[index].
    __device__ unsigned depth(unsigned index) const {
        unsigned length = 0;
        for (; index != 2 * N - 2; ++length) index = parents[index];
        return length;
    }

  private:
    // Joins the two lightest nodes until only the root is left. No leaf weighs less than `min_weight`. The leaves and
    // the inner nodes are each in order of weight, so the lightest node is at the front of one of those two queues.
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

// The Huffman codes of N symbols. The bits are reversed, because deflate sends a code starting with its top bit.
template <unsigned N>
struct Code {
    unsigned short bits[N];
    unsigned char lengths[N];

    __device__ Field of(unsigned symbol) const { return {bits[symbol], lengths[symbol]}; }
};

// Only one distance code is used. There are two, of one bit each, because a decoder may refuse an incomplete code.
constexpr unsigned DISTANCES = 2;
constexpr unsigned HEADER_FIELDS = 1 + HEADER_ALPHABET + ALPHABET + DISTANCES;

// Returns one of the HEADER_FIELDS fields with which a block starts. No field has more than 17 bits.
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

// An empty stored block follows END_OF_BLOCK, so that a band ends on a byte boundary. It consists of three zero bits,
// zeros up to the next byte, and then EMPTY_STORED_BLOCK.
constexpr unsigned STORED_BLOCK_BITS = 3, EMPTY_STORED_BLOCK = 0xffff0000;

}  // namespace deflate

#endif
