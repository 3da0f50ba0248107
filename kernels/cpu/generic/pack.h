// Writes a format whose samples share bytes. It makes a group of blocks at a time, which is 16 bytes long.
#pragma once

#include "read.h"
#include "scratch.h"
#include "shorts.h"

namespace {

constexpr int PACKED_COMPONENTS = 3;
constexpr int GROUPS_PER_CHUNK = CHUNK / 8;

// Puts the codes of one component in their places in a group. It shifts each code within its two bytes with a
// multiplication, and then moves those bytes. No two samples of a component share a byte.
struct CodeWriter {
    SixteenBytes indices = {}, used = {};
    EightShorts factors = {}, max_code = {};
    int per_group = 0;

    CodeWriter() = default;

    INLINE CodeWriter(const Blocks& blocks, int component) : per_group(16 / blocks.bytes * blocks.samples[component]) {
        for (int lane = 0; lane < per_group; ++lane) {
            const Field& field = blocks.fields[component][lane % blocks.samples[component]];
            const int start = lane / blocks.samples[component] * 8 * blocks.bytes + field.start;
            factors[lane] = static_cast<unsigned short>(1 << start % 8);
            max_code[lane] = static_cast<unsigned short>((1 << field.bits) - 1);
            for (int byte = start / 8; 8 * byte < start + field.bits; ++byte) {
                indices[byte] = Byte(2 * lane + byte - start / 8);
                used[byte] = 0xff;
            }
        }
    }

    // Reads eight codes, of which the first `per_group` count.
    INLINE SixteenBytes operator()(const Byte* from) const {
        const EightShorts codes = load<EightShorts>(from);
        return pick_bytes(SixteenBytes((codes < max_code ? codes : max_code) * factors), indices) & used;
    }
};

// Returns the codes of samples x .. x + count - 1 of one component, as 16-bit words. They are zero beyond the picture,
// and eight more can be read after them. `line` and `staged` are scratch memory.
INLINE const Byte* codes_to_pack(const Work& work, size_t frame, int c, int x, int y, int count, Real* line,
                                 Byte* staged) {
    const Layout& layout = work.structure.layouts[SOURCE];
    const Channel& channel = work.pass.channels[SOURCE][c];
    const Real* scale = work.structure.step_count ? static_cast<const Real*>(work.numbers) : nullptr;
    const int remaining = work.pass.grids[layout.components[c].grid].x.samples - x;
    const int present = larger(smaller(count, remaining), 0);
    if (present > 0) {
        const Byte* from = sample_at(channel, frame, x, y);
        if (!scale && layout.type == UINT16 && layout.shift == 0 && channel.column_stride == 2) {
            if (count + 8 <= remaining) return from;
            memcpy(staged, from, 2 * size_t(present));
        } else {
            const int bits = work.structure.blocks.fields[c][0].bits;
            sum_rows(layout.type, {from, channel.column_stride, 0, layout.shift, nullptr, 1}, present, line);
            for (int i = 0; i < present; i += LANES) {
                store_elements<2>(staged + 2 * i, field_code(load(line + i), scale, c, bits));
            }
        }
    }
    memset(staged + 2 * present, 0, 2 * size_t(count + 8 - present));
    return staged;
}

// Writes rows top .. bottom - 1. The width of the pass is in blocks.
void pack_rows(const Work& work, size_t frame, int top, int bottom, Byte* scratch) {
    const Blocks& blocks = work.structure.blocks;
    const Channel& result = work.pass.channels[RESULT][0];
    const int group_blocks = 16 / blocks.bytes;
    const CodeWriter writers[PACKED_COMPONENTS] = {{blocks, 0}, {blocks, 1}, {blocks, 2}};
    SixteenBytes ones = {};
    for (int byte = 0; byte < 16; ++byte) {
        ones[byte] = byte % blocks.bytes < 4 ? Byte(unsigned(blocks.ones) >> 8 * (byte % blocks.bytes)) : 0;
    }
    Arena arena(scratch);
    Real* line = arena.take<Real>(CHUNK_PITCH);
    Byte* staged_codes = arena.take<Byte>(PACKED_COMPONENTS * 2 * CHUNK_PITCH);
    Byte* staged_blocks = arena.take<Byte>(16 * GROUPS_PER_CHUNK);
    for (int y = top; y < bottom; ++y) {
        for (int first = 0; first < work.pass.width; first += GROUPS_PER_CHUNK * group_blocks) {
            const int count = smaller(GROUPS_PER_CHUNK * group_blocks, work.pass.width - first);
            const int groups = (count + group_blocks - 1) / group_blocks;
            const Byte* codes[PACKED_COMPONENTS];
            for (int c = 0; c < PACKED_COMPONENTS; ++c) {
                codes[c] = codes_to_pack(work, frame, c, first * blocks.samples[c], y, groups * writers[c].per_group,
                                         line, staged_codes + c * 2 * CHUNK_PITCH);
            }
            const bool in_place = result.column_stride == blocks.bytes && count % group_blocks == 0;
            Byte* into = in_place ? sample_at(result, frame, first, y) : staged_blocks;
            for (int g = 0; g < groups; ++g) {
                SixteenBytes group = ones;
                UNROLL for (int c = 0; c < PACKED_COMPONENTS; ++c) {
                    group |= writers[c](codes[c] + 2 * g * writers[c].per_group);
                }
                store(into + 16 * g, group);
            }
            for (int b = 0; !in_place && b < count; ++b) {
                memcpy(sample_at(result, frame, first + b, y), into + b * blocks.bytes, size_t(blocks.bytes));
            }
        }
    }
}

}  // namespace
