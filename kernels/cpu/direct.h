// The direct sampler: no resize, a chunk of a row at a time. Included by loops.cpp.

// The source row under output row y, and the quarters that it takes of the row beside that.
struct RowPair {
    const Byte* own;
    const Byte* neighbour;
    int quarters;
};

INLINE RowPair rows_under(const Strip& strip, int c, int y) {
    const int g = strip.work.structure.layouts[SOURCE].components[c].grid;
    const Upsampling& down = strip.work.structure.down[g];
    const Axis& axis = strip.work.pass.grids[g].y;
    const Channel& channel = strip.work.pass.channels[SOURCE][c];
    const int own = axis.origin + (y >> down.shift);
    const int neighbour = y % 2 == 0 ? larger(own - 1, 0) : smaller(own + 1, axis.samples - 1);
    return {sample_at(channel, strip.frame, 0, own), sample_at(channel, strip.frame, 0, neighbour),
            y % 2 == 0 ? down.before : down.after};
}

// `line` has one more sample at each end.
INLINE void double_across(const Upsampling across, const Real* line, int samples, Real* into) {
    for (int j = 0; j < samples; j += LANES) {
        const Reals own = load(line + j);
        Reals even = towards(own, load(line + j - 1), across.before);
        Reals odd = towards(own, load(line + j + 1), across.after);
        zip(even, odd);
        store(into + 2 * j, even);
        store(into + 2 * j + LANES, odd);
    }
}

INLINE void sample_chunk(const Strip& strip, int c, int x, int y, int count, Real* line, Real* into) {
    const Layout& layout = strip.work.structure.layouts[SOURCE];
    const Upsampling& across = strip.work.structure.across[layout.components[c].grid];
    const Axis& axis = strip.work.pass.grids[layout.components[c].grid].x;
    const long long stride = strip.work.pass.channels[SOURCE][c].column_stride;
    const RowPair rows = rows_under(strip, c, y);
    const Real share = Real(0.25) * Real(rows.quarters), weights[] = {1 - share, share};
    const auto read = [&](int left, int right, Real* row) {
        const Stack stack = {rows.own + left * stride,          stride, rows.neighbour - rows.own, layout.shift,
                             rows.quarters ? weights : nullptr, 2};
        sum_rows(layout.type, stack, right - left, row);
    };
    if (across.shift == 0) return read(axis.origin + x, axis.origin + x + count, into);
    const int first = axis.origin + x / 2, samples = (count + 1) / 2;
    const int left = larger(first - 1, 0), right = smaller(first + samples + 1, axis.samples);
    read(left, right, line + (left - first));
    if (left == first) line[-1] = line[0];
    if (right == first + samples) line[samples] = line[samples - 1];
    double_across(across, line, samples, into);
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
            strip.finish(rows, CHUNK_PITCH, x, y, count);
        }
    }
}

// Whether the result's elements lie ready, in dense rows of the source.
INLINE bool only_moves(const Work& work) {
    const Structure& structure = work.structure;
    const Layout &source = structure.layouts[SOURCE], &result = structure.layouts[RESULT];
    if (structure.sampler != DIRECT || structure.step_count > 0 || source.count != result.count) return false;
    if (source.type != result.type || source.type == FLOAT32 || source.shift || result.shift) return false;
    if (source.type == UINT16 && work.pass.top != 65535) return false;
    const Packing packing = packing_of(work);
    for (int i = 0; i < source.count; ++i) {
        const int slot = i % packing.count, g = source.components[i].grid;
        const Channel& channel = work.pass.channels[SOURCE][packing.order[i]];
        const Channel& first = work.pass.channels[SOURCE][packing.order[i - slot]];
        if (g != source.components[0].grid || structure.across[g].shift || structure.down[g].shift) return false;
        if (channel.column_stride != packing.element_bytes || !same_strides(channel, first)) return false;
        if (bytes_after(channel, first) != slot * sample_bytes(source.type)) return false;
    }
    return true;
}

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
