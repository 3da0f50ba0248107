// The NEON parts of png/run_length.h.
#pragma once

#include <arm_acle.h>
#include <arm_neon.h>

#include "../generic/primitives.h"
#include "../png/symbols.h"

namespace {

// Returns a bit for each of 64 bytes, which is set if that byte equals the one before it. The last lane of `last` holds
// the byte before the first, and receives the last byte.
INLINE uint64_t repeats_among_64(const Byte* bytes, uint8x16_t& last) {
    // The load gives each lane four adjacent bytes, whose bits are then gathered in both halves of that lane.
    const uint8x16x4_t fours = vld4q_u8(bytes);
    const uint8x16_t before = vextq_u8(last, fours.val[3], 15);
    last = fours.val[3];
    const auto same = [&](int i) { return vceqq_u8(fours.val[i], i ? fours.val[i - 1] : before); };
    const uint8x16_t bits = vsriq_n_u8(vsriq_n_u8(same(3), same(2), 1), vsriq_n_u8(same(1), same(0), 1), 2);
    const uint8x8_t mask = vshrn_n_u16(vreinterpretq_u16_u8(vsriq_n_u8(bits, bits, 4)), 4);
    return vget_lane_u64(vreinterpret_u64_u8(mask), 0);
}

// Moves a mask N bytes on, and fills its start from the mask of the 64 bytes before. GCC would use two instructions.
template <int N>
INLINE uint64_t delayed(uint64_t mask, uint64_t before) {
    uint64_t result;
    asm("extr %0, %1, %2, %3" : "=r"(result) : "r"(mask), "r"(before), "i"(64 - N));
    return result;
}

// Writes two positions for each run: where it starts, and where fewer than SHORTEST_RUN of its bytes are left. Returns
// the end of what it wrote.
INLINE uint32_t* find_edges(const Byte* bytes, size_t count, uint32_t* edges) {
    static_assert(SHORTEST_RUN == 5);
    if (count == 0) return edges;
    // These masks mark the bytes that end at least one, two and five repeats. The masks of the block before are kept.
    uint64_t old_ones = 0, old_twos = 0, old_fives = 0;
    const auto add_edges = [&](uint64_t ones, size_t start) {
        const uint64_t twos = ones & delayed<1>(ones, old_ones);
        const uint64_t fives = twos & delayed<2>(twos, old_twos) & delayed<4>(ones, old_ones);
        // Arm counts only leading zeros.
        for (uint64_t changes = __rbitll(fives ^ delayed<1>(fives, old_fives)); changes;) {
            const int place = __builtin_clzll(changes);
            *edges++ = uint32_t(start - (SHORTEST_RUN - 1) + place);
            changes &= ~0ull >> 1 >> place;
        }
        old_ones = ones, old_twos = twos, old_fives = fives;
    };
    uint8x16_t last = vdupq_n_u8(Byte(~bytes[0]));
    const size_t whole = count / 64 * 64;
    for (size_t start = 0; start < whole; start += 64) add_edges(repeats_among_64(bytes + start, last), start);
    // The last block is never full, so it ends any run that is still open.
    Byte rest[64] = {};
    memcpy(rest, bytes + whole, count - whole);
    add_edges(repeats_among_64(rest, last) & ((1ull << (count - whole)) - 1), whole);
    return edges;
}

// Writes each byte before `end` as a symbol. It may read and write up to SYMBOL_SLACK more.
INLINE void widen_literals(const Byte* from, const Byte* end, Symbol* into) {
    static_assert(SYMBOL_SLACK == 32);
    do {
        const uint8x16x2_t bytes = vld1q_u8_x2(from);
        vst1q_u16_x4(into, {vmovl_u8(vget_low_u8(bytes.val[0])), vmovl_high_u8(bytes.val[0]),
                            vmovl_u8(vget_low_u8(bytes.val[1])), vmovl_high_u8(bytes.val[1])});
        from += SYMBOL_SLACK, into += SYMBOL_SLACK;
    } while (from < end);
}

// The codes of two groups of eight symbols. Each group's codes are joined, with the first in the lowest bits.
struct JoinedCodes {
    uint64x2_t bits, lengths;
};

// Joins 16 codes, given their low bytes, their high bytes and their lengths. The bits of a group mean nothing if its
// length is 64 or more.
INLINE JoinedCodes join_codes(uint8x16_t low, uint8x16_t high, uint8x16_t lengths) {
    // Each round joins pairs in lanes that are twice as wide. A shift reads only the low byte of its lane, which
    // holds the length of the first of the pair.
    const uint16x8_t even = vreinterpretq_u16_u8(vtrn1q_u8(low, high));
    const uint16x8_t odd = vreinterpretq_u16_u8(vtrn2q_u8(low, high));
    const uint16x8_t scale = vshlq_u16(vdupq_n_u16(1), vreinterpretq_s16_u8(lengths));
    const uint32x4_t twos[] = {vmlal_u16(vmovl_u16(vget_low_u16(even)), vget_low_u16(odd), vget_low_u16(scale)),
                               vmlal_high_u16(vmovl_high_u16(even), odd, scale)};
    const uint16x8_t two_lengths = vpaddlq_u8(lengths);

    const uint32x4_t even_twos = vuzp1q_u32(twos[0], twos[1]), odd_twos = vuzp2q_u32(twos[0], twos[1]);
    const uint32x4_t two_scale = vshlq_u32(vdupq_n_u32(1), vreinterpretq_s32_u16(two_lengths));
    const uint64x2_t fours[] = {
        vmlal_u32(vmovl_u32(vget_low_u32(even_twos)), vget_low_u32(odd_twos), vget_low_u32(two_scale)),
        vmlal_high_u32(vmovl_high_u32(even_twos), odd_twos, two_scale)};
    const uint32x4_t four_lengths = vpaddlq_u16(two_lengths);

    const uint64x2_t shifted = vshlq_u64(vuzp2q_u64(fours[0], fours[1]), vreinterpretq_s64_u32(four_lengths));
    return {vuzp1q_u64(fours[0], fours[1]) | shifted, vpaddlq_u32(four_lengths)};
}

// Returns a table for the 64 symbols symbol_at(index). Part 0 has the low eight bits of a code. Part 1 has four more
// bits and the length, or 0 for a longer code.
template <class SymbolAt>
INLINE uint8x16x4_t code_table(const Codes& codes, int part, SymbolAt symbol_at) {
    Byte table[64];
    for (unsigned index = 0; index < 64; ++index) {
        const unsigned bits = codes.bits[symbol_at(index)], length = codes.lengths[symbol_at(index)];
        table[index] = Byte(part == 0 ? bits : length <= 12 ? length << 4 | bits >> 8 : 0);
    }
    return vld1q_u8_x4(table);
}

// Appends the codes of symbols, 16 at a time, and returns how many symbols it took.
//
// Tables in registers hold the codes of the symbols that camera pictures mostly have: the differences from -32 to 31,
// and both symbols of a short match. A group of eight that has any other symbol is written from memory.
INLINE size_t write_symbol_blocks(const Symbol* symbols, size_t count, const Codes& codes, BitWriter& writer) {
    const auto literal_at = [](unsigned index) { return Byte(index - 32); };
    const auto match_at = [](unsigned index) { return 256 * (1 + index % 2) + SHORTEST_RUN + index / 2; };
    const uint8x16x4_t literals_0 = code_table(codes, 0, literal_at), literals_1 = code_table(codes, 1, literal_at);
    const uint8x16x4_t matches_0 = code_table(codes, 0, match_at), matches_1 = code_table(codes, 1, match_at);
    // A shift by one of these reads only the length, which is in the low bits.
    uint64_t codes_and_lengths[SYMBOLS];
    for (unsigned s = 0; s < SYMBOLS; ++s) codes_and_lengths[s] = uint64_t(codes.bits[s]) << 32 | codes.lengths[s];
    const auto write_four = [&](const Symbol* four) {
        uint64_t bits = 0, lengths = 0;
        UNROLL for (int i = 3; i >= 0; --i) {
            const uint64_t entry = codes_and_lengths[four[i]];
            bits = bits << (entry & 63) | entry >> 32, lengths += entry;
        }
        put_bits(writer, bits, unsigned(lengths));
    };

    const Symbol* const end = symbols + count / 16 * 16;
    for (const Symbol* block = symbols; block < end; block += 16) {
        // The high byte of a symbol is 0 for a literal. An index of 64 or more finds nothing in a table.
        const uint8x16x2_t bytes = vld2q_u8(reinterpret_cast<const Byte*>(block));
        const uint8x16_t low = bytes.val[0], high = bytes.val[1], excess = low - SHORTEST_RUN;
        const uint8x16_t as_literal = vqaddq_u8(low + 32, high << 6);
        const uint8x16_t as_match = vqaddq_u8(vqaddq_u8(excess, excess), vqtbl1q_u8(uint8x16_t{64, 0, 1, 64}, high));
        const uint8x16_t part_0 = vqtbx4q_u8(vqtbl4q_u8(literals_0, as_literal), matches_0, as_match);
        const uint8x16_t part_1 = vqtbx4q_u8(vqtbl4q_u8(literals_1, as_literal), matches_1, as_match);
        // A symbol that was not found makes its group too long.
        const uint8x16_t lengths = vqtbl1q_u8(uint8x16_t{64, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12}, part_1 >> 4);
        const JoinedCodes joined = join_codes(part_0, part_1 & 15, lengths);
        UNROLL for (int group = 0; group < 2; ++group) {
            if (__builtin_expect(joined.lengths[group] <= 56, true)) {
                put_bits(writer, joined.bits[group], unsigned(joined.lengths[group]));
            } else {
                write_four(block + 8 * group), write_four(block + 8 * group + 4);
            }
        }
    }
    return end - symbols;
}

}  // namespace
