// The work that follows every sampler: reading the operands, applying the steps, and calling the writer.

INLINE bool contains(const Box& box, int x, int y) {
    return box.left <= x && x < box.right && box.top <= y && y < box.bottom;
}

// Calls take(i, c, sample) for each component c of pixels x .. x + N - 1, in a role that has the result's size.
template <int R, int N, bool Aligned, class Take>
INLINE void load_operand(const Launch& launch, int frame, int x, int y, Take take) {
    Run<R, 0, N> run;
    if constexpr (Aligned || N == 1) {
        run.template load<Aligned ? ALIGNED : STRIDED>(launch.pass, frame, x, x, y);
    } else if (run.can_load_words(launch, x, launch.pass.width)) {
        run.template load<PACKED>(launch.pass, frame, x, x, y);
    } else {
        run.template load<STRIDED>(launch.pass, frame, x, launch.pass.width - 1, y);
    }
    for_each_component<R, 0>([&](auto index) {
        constexpr int c = decltype(index)::value;
        UNROLL for (int i = 0; i < N; ++i) take(i, c, run.template sample<c>(i));
    });
}

// Applies all the steps to pixels x .. x + N - 1 of row y. `pixels` holds the source's components at first, and the
// result's channels afterwards. Only a warp passes `coverage`.
template <int N, bool AlignedOperands>
INLINE void apply_steps(const Launch& launch, int frame, int x, int y, Real (&pixels)[N][MAX_COMPONENTS],
                        Real coverage = 1) {
    const Arguments& pass = launch.pass;
    Operands<Real> operands[N] = {};
    load_operand<SECOND, N, AlignedOperands>(launch, frame, x, y,
                                             [&](int i, int c, Real s) { operands[i].second[c] = s; });
    load_operand<SHARES, N, AlignedOperands>(launch, frame, x, y,
                                             [&](int i, int c, Real s) { operands[i].shares[c] = s; });
    UNROLL for (int i = 0; i < N; ++i) {
        for_each_index<PASS.layouts[OVERLAID].count>([&](auto index) {
            constexpr int c = decltype(index)::value;
            if (contains(pass.overlay, x + i, y)) {
                const Row<OVERLAID, c, false> row(pass, frame, y - pass.overlay.top);
                operands[i].overlaid[c] = row.load(x + i - pass.overlay.left);
            }
        });
        constexpr bool warps = PASS.sampler == WARP;
        operands[i].coverage = warps ? coverage : contains(pass.picture, x + i, y) ? 1 : 0;
        constexpr int source_channels = PASS.layouts[SOURCE].count;
        UNROLL for (int c = source_channels; c < MAX_COMPONENTS; ++c) pixels[i][c] = c == 3 ? pass.opaque : 0;
        for_each_index<PASS.step_count>([&](auto index) {
            constexpr int s = decltype(index)::value;
            apply_step<PASS.steps[s].kind, PASS.steps[s].count>(launch.numbers[s], pixels[i], operands[i]);
        });
    }
}

// Returns whether a sampler whose threads make one pixel at a time stages its results. It does, unless each sample is a
// whole word in its own plane. Adjacent threads can then store adjacent words, so the host decides.
INLINE bool stages_pixels(const Launch& launch) {
    constexpr bool planes_of_words = Row<RESULT, 0, false>::SIZE == 4 && Row<RESULT, 0, false>::STRIDE == 4;
    return !planes_of_words || launch.staged;
}

// Applies the steps to pixel (x, y), and then stages or writes it. The block's first pixel is (left, top).
INLINE void apply_steps_and_write(const Launch& launch, int frame, int left, int top, int x, int y,
                                  Real (&pixel)[1][MAX_COMPONENTS], Real coverage = 1) {
    apply_steps<1, false>(launch, frame, x, y, pixel, coverage);
    if (stages_pixels(launch)) return stage_run<1>(launch, x - left, y - top, pixel);
    for_each_component<RESULT, 0>([&](auto index) {
        constexpr int c = decltype(index)::value;
        using Output = Row<RESULT, c, false>;
        Output::write(Output(launch.pass, frame, y).sample_at(x), result_sample<c>(launch.pass, pixel[0]));
    });
}
