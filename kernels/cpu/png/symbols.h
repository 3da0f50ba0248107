// The types that deflate.h and run_length.h share: symbols, their codes, and a writer of bits.
//
// Symbols are the stage between bytes and deflate's bits. A literal byte is its own symbol, and a match is two symbols.
#pragma once

#include <cstddef>
#include <cstdint>

#include "../../common/deflate.h"

using deflate::LONGEST_MATCH, deflate::SHORTEST_MATCH, deflate::SHORTEST_RUN;

typedef uint16_t Symbol;

// The symbol RUN_CODE + length stands for a match's Huffman code. RUN_EXTRA_BITS + length stands for the bits that
// follow that code.
constexpr unsigned RUN_CODE = 256, RUN_EXTRA_BITS = RUN_CODE + LONGEST_MATCH + 1,
                   SYMBOLS = RUN_EXTRA_BITS + LONGEST_MATCH + 1;
constexpr size_t SYMBOL_SLACK = 32;  // This many symbols may be written past the last one.

// The bits to send for each symbol, and how many there are.
struct Codes {
    uint16_t bits[SYMBOLS];
    uint8_t lengths[SYMBOLS];
};

// Writes bits, starting with the least significant one. It stores whole words, so its buffer needs 8 spare bytes.
struct BitWriter {
    unsigned char* next;
    uint64_t pending;
    unsigned count;
};

// Appends `length` bits. `length` must be at most 56.
static inline void put_bits(BitWriter& writer, uint64_t bits, unsigned length) {
    writer.pending |= bits << writer.count;
    writer.count += length;
    __builtin_memcpy(writer.next, &writer.pending, sizeof writer.pending);
    writer.next += writer.count / 8;
    writer.pending >>= writer.count & ~7u;
    writer.count &= 7;
}
