// The direct sampler: no resize, a row at a time. Included by loops.cpp.

// The source row under output row y, and the quarters that it takes of the row beside that.
struct RowPair {
    const unsigned char* own;
    const unsigned char* neighbour;
    int quarters;
};

INLINE RowPair rows_under(const Structure& structure, const Arguments& pass, const Component& component, size_t frame,
                          int y) {
    const Upsampling& down = structure.down[component.grid];
    const Plane& plane = pass.source[component.plane];
    const int own = y >> down.shift;
    const int neighbour = y % 2 == 0 ? larger(own - 1, 0) : smaller(own + 1, pass.grids[component.grid].y.samples - 1);
    return {row_of(plane, frame, own), row_of(plane, frame, neighbour), y % 2 == 0 ? down.before : down.after};
}

// `line` has room for one more sample at each end.
INLINE void double_across(const Upsampling across, float* line, int samples, float* into) {
    line[-1] = line[0];
    line[samples] = line[samples - 1];
    for (int j = 0; j < samples; j += LANES) {
        const Floats own = load(line + j);
        interleave(towards(own, load(line + j - 1), across.before), towards(own, load(line + j + 1), across.after),
                   into + 2 * j);
    }
}

void convert_direct(const Structure& structure, const Arguments& pass, size_t frame, int top, int bottom,
                    float* scratch) {
    const size_t pitch = row_pitch(pass.width);
    float* line = scratch + structure.source.count * pitch + LANES;
    for (int y = top; y < bottom; ++y) {
        for (int c = 0; c < structure.source.count; ++c) {
            const Component& component = structure.source.components[c];
            const Upsampling& across = structure.across[component.grid];
            const int samples = pass.grids[component.grid].x.samples;
            const RowPair rows = rows_under(structure, pass, component, frame, y);
            const float share = 0.25f * float(rows.quarters);
            const float weights[] = {1.0f - share, share};
            float* row = scratch + c * pitch;
            sum_rows({rows.own, rows.neighbour - rows.own, weights, rows.quarters ? 2 : 1}, component, samples,
                     across.shift ? line : row);
            if (across.shift) double_across(across, line, samples, row);
        }
        finish_row(structure, pass, frame, y, scratch, pitch);
    }
}
