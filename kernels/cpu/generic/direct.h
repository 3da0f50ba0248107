// The direct sampler, which upsamples chroma but does not resize. It converts one chunk of a row at a time.
#pragma once

#include "orient.h"
#include "read.h"
#include "scratch.h"
#include "strip.h"
#include "vector.h"
#include "write.h"

namespace {

// The source row nearest to an output row, and the adjacent row of which the output takes `quarters` quarters.
struct UpsamplingRows {
    const Byte* nearest;
    const Byte* neighbour;
    int quarters;
};

// Returns the rows of source component c that output row y reads.
INLINE UpsamplingRows source_rows_for(const Strip& strip, int c, int y) {
    const int g = strip.work.structure.layouts[SOURCE].components[c].grid;
    const Upsampling& down = strip.work.structure.down[g];
    const Axis& axis = strip.work.pass.grids[g].y;
    const Channel& channel = strip.work.pass.channels[SOURCE][c];
    const int nearest = axis.origin + (y >> down.shift);
    const int neighbour = y % 2 == 0 ? larger(nearest - 1, 0) : smaller(nearest + 1, axis.samples - 1);
    return {sample_at(channel, strip.frame, 0, nearest), sample_at(channel, strip.frame, 0, neighbour),
            y % 2 == 0 ? down.before : down.after};
}

// Makes two outputs from each of `samples` samples. `line` must have one more sample at each end.
INLINE void upsample_horizontally(const Upsampling across, const Real* line, int samples, Real* into) {
    for (int j = 0; j < samples; j += LANES) {
        const Reals nearest = load(line + j);
        Reals even = interpolate_quarters(nearest, load(line + j - 1), across.before);
        Reals odd = interpolate_quarters(nearest, load(line + j + 1), across.after);
        zip(even, odd);
        store(into + 2 * j, even);
        store(into + 2 * j + LANES, odd);
    }
}

// Reads the samples of component c for outputs x .. x + count - 1 of row y, and upsamples them vertically. If each
// sample serves two outputs, `line` also gets the sample before the first and the sample after the last.
INLINE void read_line(const Strip& strip, int c, int x, int y, int count, Real* line) {
    const Layout& layout = strip.work.structure.layouts[SOURCE];
    const int shift = strip.work.structure.across[layout.components[c].grid].shift;
    const Axis& axis = strip.work.pass.grids[layout.components[c].grid].x;
    const long long stride = strip.work.pass.channels[SOURCE][c].column_stride;
    const UpsamplingRows rows = source_rows_for(strip, c, y);
    const Real share = Real(0.25) * Real(rows.quarters), weights[] = {1 - share, share};
    const int first = axis.origin + (x >> shift), samples = (count + shift) >> shift;
    const int left = larger(first - shift, 0), right = smaller(first + samples + shift, axis.samples);
    const SourceRows source = {rows.nearest + left * stride,      stride, rows.neighbour - rows.nearest, layout.shift,
                               rows.quarters ? weights : nullptr, 2};
    sum_rows(layout.type, source, right - left, line + (left - first));
    if (shift && left == first) line[-1] = line[0];
    if (shift && right == first + samples) line[samples] = line[samples - 1];
}

// Writes component c of outputs x .. x + count - 1 of row y to `into`. `line` is scratch memory.
INLINE void sample_chunk(const Strip& strip, int c, int x, int y, int count, Real* line, Real* into) {
    const Upsampling& across = strip.work.structure.across[strip.work.structure.layouts[SOURCE].components[c].grid];
    read_line(strip, c, x, y, count, across.shift ? line : into);
    if (across.shift) upsample_horizontally(across, line, (count + 1) / 2, into);
}

void convert_direct(Strip& strip) {
    const int width = strip.work.pass.width;
    Real* rows = strip.arena.take<Real>(MAX_COMPONENTS * CHUNK_PITCH);
    Real* line = strip.arena.take<Real>(CHUNK_PITCH) + LANES;
    for (int y = strip.top; y < strip.bottom; ++y) {
        for (int x = 0; x < width; x += CHUNK) {
            const int count = smaller(CHUNK, width - x);
            for (int c = 0; c < strip.work.structure.layouts[SOURCE].count; ++c) {
                sample_chunk(strip, c, x, y, count, line, rows + c * CHUNK_PITCH);
            }
            strip.apply_steps_and_write(rows, CHUNK_PITCH, x, y, count);
        }
    }
}

// Returns whether each output takes one unchanged sample of each component.
INLINE bool reads_one_to_one(const Work& work) {
    const Structure& structure = work.structure;
    const Layout& source = structure.layouts[SOURCE];
    const int g = source.components[0].grid;
    for (int c = 1; c < source.count; ++c) {
        if (source.components[c].grid != g) return false;
    }
    return structure.sampler == DIRECT && structure.across[g].shift == 0 && structure.down[g].shift == 0;
}

// Returns whether contiguous rows of the source already hold the result's elements, so that copying them is enough.
INLINE bool only_moves(const Work& work) {
    const Structure& structure = work.structure;
    const Layout &source = structure.layouts[SOURCE], &result = structure.layouts[RESULT];
    if (!reads_one_to_one(work) || structure.step_count > 0 || source.count != result.count) return false;
    if (source.type != result.type || source.type == FLOAT32 || source.shift || result.shift) return false;
    if (source.type == UINT16 && work.pass.max_code != 65535) return false;
    const Packing packing = packing_of(work);
    for (int i = 0; i < source.count; ++i) {
        const int slot = i % packing.count;
        const Channel& channel = work.pass.channels[SOURCE][packing.order[i]];
        const Channel& first = work.pass.channels[SOURCE][packing.order[i - slot]];
        if (channel.column_stride != packing.element_bytes || !same_strides(channel, first)) return false;
        if (bytes_after(channel, first) != slot * sample_bytes(source.type)) return false;
    }
    return true;
}

// Copies output rows top .. bottom - 1 of a pass for which `only_moves` is true.
void move_elements(const Work& work, size_t frame, int top, int bottom) {
    const Packing packing = packing_of(work);
    const Grid& grid = work.pass.grids[work.structure.layouts[SOURCE].components[0].grid];
    for (int p = 0; p < packing.planes; ++p) {
        const Channel& channel = work.pass.channels[SOURCE][packing.order[p * packing.count]];
        const Byte* from = sample_at(channel, frame, grid.x.origin, grid.y.origin + top);
        place(packing.element_bytes, placement(work, packing, p, frame, top, from, channel.row_stride), work.pass.width,
              bottom - top);
    }
}

}  // namespace
