// The sampler for formats whose samples share bytes. It takes up to eight samples of a component from 16 bytes at once.
#pragma once

#include "read.h"
#include "shorts.h"
#include "strip.h"

namespace {

// Finds one run of bits for each of eight samples. It picks the two bytes that hold the run, and shifts the run to
// their top with a multiplication, which can differ from lane to lane. One shift then takes all the runs down.
struct RunReader {
    SixteenBytes indices = {};
    EightShorts factors = {};
    int bits = 0;

    INLINE void add(int lane, int start, int count) {
        indices[2 * lane] = Byte(start / 8);
        indices[2 * lane + 1] = Byte(start / 8 + 1);
        factors[lane] = static_cast<unsigned short>(1 << (16 - count - start % 8));
        bits = count;
    }

    INLINE EightShorts operator()(SixteenBytes bytes) const {
        return EightShorts(pick_bytes(bytes, indices)) * factors >> (16 - bits);
    }
};

// Reads the codes of one component. A group is as many whole blocks as fit in 16 bytes and have at most eight samples.
class CodeReader {
  public:
    CodeReader() = default;

    INLINE CodeReader(const Blocks& blocks, int component)
        : block_bytes_(blocks.bytes),
          per_block_(blocks.samples[component]),
          group_blocks_(smaller(8 / per_block_, 16 / block_bytes_)) {
        for (int lane = 0; lane < group_blocks_ * per_block_; ++lane) {
            const Field& field = blocks.fields[component][lane % per_block_];
            const int block_start = lane / per_block_ * 8 * block_bytes_;
            high_.add(lane, block_start + field.start, field.bits);
            if (field.low_bits) low_.add(lane, block_start + field.low_start, field.low_bits);
        }
    }

    // Writes `count` codes of 16 bits, starting with the block at `from`. The blocks are `stride` bytes apart.
    INLINE void read(const Byte* from, long long stride, int count, Byte* into) const {
        const RunReader high = high_, low = low_;
        if (low.bits) {
            read_groups(from, stride, count, into, [=](SixteenBytes b) { return high(b) << low.bits | low(b); });
        } else if (high.bits < 8) {
            read_groups(from, stride, count, into, [=](SixteenBytes b) { return widened(high(b), high.bits); });
        } else {
            read_groups(from, stride, count, into, high);
        }
    }

  private:
    template <class Codes>
    INLINE void read_groups(const Byte* from, long long stride, int count, Byte* into, Codes codes) const {
        const int per_group = group_blocks_ * per_block_, group_bytes = group_blocks_ * block_bytes_;
        // While this many samples remain, 16 bytes can be loaded and eight codes can be stored.
        const int margin = larger(8, (15 / block_bytes_) * per_block_ + 1);
        int x = 0;
        if (stride == block_bytes_) {
            for (; x + margin <= count; x += per_group, from += group_bytes) {
                prefetch(from);
                store(into + 2 * x, codes(load<SixteenBytes>(from)));
            }
        }
        for (long long block = 0; x < count; x += per_group) {
            const int samples = smaller(per_group, count - x);
            Byte group[16] = {};
            for (int b = 0; b * per_block_ < samples; ++b) {
                memcpy(group + b * block_bytes_, from + block++ * stride, size_t(block_bytes_));
            }
            const EightShorts last = codes(load<SixteenBytes>(group));
            memcpy(into + 2 * x, &last, 2 * size_t(samples));
        }
    }

    int block_bytes_ = 0, per_block_ = 0, group_blocks_ = 0;
    RunReader high_, low_;
};

// Returns whether the result is planes of 16-bit words that take the codes as they are.
INLINE bool stores_codes(const Strip& strip) {
    const Structure& structure = strip.work.structure;
    const Layout& result = structure.layouts[RESULT];
    const Field& field = structure.blocks.fields[0][0];
    return structure.step_count == 0 && result.type == UINT16 && result.shift == 0 &&
           result.count == structure.layouts[SOURCE].count && strip.writer.packing.count == 1 && field.bits >= 8 &&
           strip.work.pass.max_code >= float((1 << (field.bits + field.low_bits)) - 1);
}

// Reads one field of `count` adjacent words of four bytes, where `count` is at least LANES.
INLINE void read_field_of_words(const Byte* from, const Field field, int count, Real* into) {
    for (int x = 0; x < count; x += LANES) {
        const int left = smaller(x, count - LANES);
        prefetch(from + 4 * left);
        store(into + left, to_real(load_elements<4>(from + 4 * left) >> field.start & ((1 << field.bits) - 1)));
    }
}

void convert_unpack(Strip& strip) {
    const Blocks& blocks = strip.work.structure.blocks;
    const Channel& source = strip.work.pass.channels[SOURCE][0];
    const int width = strip.work.pass.width, components = strip.work.structure.layouts[SOURCE].count;
    CodeReader readers[MAX_COMPONENTS];
    for (int c = 0; c < components; ++c) readers[c] = CodeReader(blocks, c);
    if (stores_codes(strip)) {
        for (int y = strip.top; y < strip.bottom; ++y) {
            for (int c = 0; c < components; ++c) {
                readers[c].read(sample_at(source, strip.frame, 0, y), source.column_stride, width,
                                strip.writer.row(c, y));
            }
        }
        return;
    }
    const int chunk = CHUNK - CHUNK % (8 * blocks.samples[0]);
    const bool has_words = blocks.bytes == 4 && blocks.samples[0] == 1 && source.column_stride == 4;
    Real* rows = strip.arena.take<Real>(MAX_COMPONENTS * CHUNK_PITCH);
    Byte* codes = strip.arena.take<Byte>(2 * CHUNK);
    for (int y = strip.top; y < strip.bottom; ++y) {
        for (int x = 0; x < width; x += chunk) {
            const int count = smaller(chunk, width - x);
            const Byte* from = sample_at(source, strip.frame, x / blocks.samples[0], y);
            for (int c = 0; c < components; ++c) {
                const Field& field = blocks.fields[c][0];
                if (has_words && count >= LANES && field.bits >= 8 && !field.low_bits) {
                    read_field_of_words(from, field, count, rows + c * CHUNK_PITCH);
                    continue;
                }
                readers[c].read(from, source.column_stride, count, codes);
                sum_rows(UINT16, {codes, 2, 0, 0, nullptr, 1}, count, rows + c * CHUNK_PITCH);
            }
            strip.apply_steps_and_write(rows, CHUNK_PITCH, x, y, count);
        }
    }
}

}  // namespace
