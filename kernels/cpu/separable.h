// The separable sampler, LANES output rows at a time. Included by loops.cpp.
//
// Vertical sums run along the rows. The band is then transposed, so that a vector holds one column and
// the horizontal sums are broadcast-and-multiply too, with their taps in the GPU's order.

INLINE int widest_source(const Arguments& pass) { return larger(pass.grids[0].x.samples, pass.grids[1].x.samples); }

// `columns` holds a vector for each source column. `band` gets LANES rows of `width` sums.
void sum_across(const Axis axis, const float* columns, int width, float* band, size_t pitch) {
    for (int x = 0; x < width; x += LANES) {
        const float* firsts[LANES];
        const float* weights[LANES];
        UNROLL for (int n = 0; n < LANES; ++n) {
            const int output = smaller(x + n, width - 1);
            firsts[n] = columns + size_t(axis.start[output]) * LANES;
            weights[n] = axis.weights + size_t(output) * axis.taps;
        }
        // Four sums at a time, so that their eight pointers stay in registers.
        alignas(64) float square[LANES * LANES];
        UNROLL for (int first = 0; first < LANES; first += 4) {
            Floats sums[4];
            weighted_sums(
                axis.taps, [&](int n, int tap) { return splat<Floats>(weights[first + n][tap]); },
                [&](int n, int tap) { return load(firsts[first + n] + size_t(tap) * LANES); }, sums);
            UNROLL for (int n = 0; n < 4; ++n) store(square + (first + n) * LANES, sums[n]);
        }
        transpose(square, LANES, band + x, pitch);
    }
}

void convert_separable(const Structure& structure, const Arguments& pass, size_t frame, int top, int bottom,
                       float* scratch) {
    const size_t source_pitch = row_pitch(widest_source(pass));
    const size_t pitch = row_pitch(pass.width);
    float* summed = scratch;
    float* columns = summed + LANES * source_pitch;
    float* bands = columns + LANES * source_pitch;
    for (int y = top; y < bottom; y += LANES) {
        const int rows = smaller(LANES, bottom - y);
        for (int c = 0; c < structure.source.count; ++c) {
            const Component& component = structure.source.components[c];
            const Plane& plane = pass.source[component.plane];
            const Grid& grid = pass.grids[component.grid];
            for (int r = 0; r < rows; ++r) {
                const Stack stack = {row_of(plane, frame, grid.y.start[y + r]), plane.row_stride,
                                     grid.y.weights + size_t(y + r) * grid.y.taps, grid.y.taps};
                sum_rows(stack, component, grid.x.samples, summed + r * source_pitch);
            }
            for (int x = 0; x < grid.x.samples; x += LANES)
                transpose(summed + x, source_pitch, columns + x * LANES, LANES);
            sum_across(grid.x, columns, pass.width, bands + c * LANES * pitch, pitch);
        }
        for (int r = 0; r < rows; ++r) finish_row(structure, pass, frame, y + r, bands + r * pitch, LANES * pitch);
    }
}
