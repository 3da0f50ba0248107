// What follows every sampler: the operands, the steps and the writer.

INLINE bool contains(const Box& box, int x, int y) {
    return box.left <= x && x < box.right && box.top <= y && y < box.bottom;
}

// Calls take(i, c, sample) for pixels x .. x + N - 1 of a role that has the result's size.
template <int R, int N, bool Wide, class Take>
INLINE void load_operand(const Arguments& pass, int frame, int x, int y, Take take) {
    for_each_index<PASS.layouts[R].count>([&](auto index) {
        constexpr int c = decltype(index)::value;
        Real run[N];
        Row<R, c, Wide>(pass, frame, y).template load_run<N>(x, pass.width - 1, run);
        UNROLL for (int i = 0; i < N; ++i) take(i, c, run[i]);
    });
}

// Takes the source's components of pixels x .. x + N - 1 of row y. Only a warp gives `coverage`.
template <int N, bool WideOperands>
INLINE void apply_steps(const Launch& launch, int frame, int x, int y, Real (&pixels)[N][MAX_COMPONENTS],
                        Real coverage = 1) {
    const Arguments& pass = launch.pass;
    Operands<Real> with[N] = {};
    load_operand<SECOND, N, WideOperands>(pass, frame, x, y, [&](int i, int c, Real s) { with[i].second[c] = s; });
    load_operand<SHARES, N, WideOperands>(pass, frame, x, y, [&](int i, int c, Real s) { with[i].shares[c] = s; });
    UNROLL for (int i = 0; i < N; ++i) {
        for_each_index<PASS.layouts[OVERLAID].count>([&](auto index) {
            constexpr int c = decltype(index)::value;
            if (contains(pass.overlay, x + i, y)) {
                const Row<OVERLAID, c, false> row(pass, frame, y - pass.overlay.top);
                with[i].overlaid[c] = row.load(x + i - pass.overlay.left);
            }
        });
        constexpr bool warps = PASS.sampler == WARP;
        with[i].coverage = warps ? coverage : contains(pass.picture, x + i, y) ? 1 : 0;
        constexpr int given = PASS.layouts[SOURCE].count;
        UNROLL for (int c = given; c < MAX_COMPONENTS; ++c) pixels[i][c] = c == 3 ? pass.opaque : 0;
        for_each_index<PASS.step_count>([&](auto index) {
            constexpr int s = decltype(index)::value;
            apply_step<PASS.steps[s].kind, PASS.steps[s].count>(launch.numbers[s], pixels[i], with[i]);
        });
    }
}

// For the samplers whose threads make one pixel at a time.
INLINE void finish_pixel(const Launch& launch, int frame, int x, int y, Real (&pixel)[1][MAX_COMPONENTS],
                         Real coverage = 1) {
    apply_steps<1, false>(launch, frame, x, y, pixel, coverage);
    if (launch.wide[RESULT]) {
        store_run<1, true>(launch.pass, frame, x, y, pixel);
    } else {
        store_run<1, false>(launch.pass, frame, x, y, pixel);
    }
}
