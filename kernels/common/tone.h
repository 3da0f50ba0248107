// The steps of a tone map. Their numbers come from gpuconv/planning/tone.py. Each step's numbers start with those of a
// fitted curve, and the comments below name the ones that follow.
//
// Each function takes N pixels, and does one operation for all of them before the next. Otherwise a CPU would wait for
// each long chain of dependent operations in turn.

constexpr int CURVE_TERMS = 8;
// A curve's numbers are a centre, and then the coefficients of a polynomial in the distance from that centre.
constexpr int CURVE_NUMBERS = 1 + CURVE_TERMS;

// Evaluates the fitted curve at N values, by Horner's rule.
template <int N, class F>
INLINE void evaluate_curve(const Real* numbers, const F (&at)[N], F (&sums)[N]) {
    F distances[N];
    UNROLL for (int i = 0; i < N; ++i) {
        distances[i] = at[i] - splat<F>(numbers[0]);
        sums[i] = splat<F>(numbers[CURVE_TERMS]);
    }
    UNROLL for (int term = CURVE_TERMS - 1; term > 0; --term) {
        UNROLL for (int i = 0; i < N; ++i) sums[i] = multiply_add(sums[i], distances[i], splat<F>(numbers[term]));
    }
}

// Applies a transfer function (PQ, HLG or SRGB), which changes each channel on its own.
template <int K, int N, class F>
INLINE void apply_transfer(const Real* numbers, F (&values)[N]) {
    const auto number = [&](int index) { return splat<F>(numbers[CURVE_NUMBERS + index]); };
    F fitted[N];
    if constexpr (K == SRGB) {
        // The numbers are the end of the linear segment, its slope, and white.
        F roots[N];
        UNROLL for (int i = 0; i < N; ++i) roots[i] = square_root(values[i] = clamp_to(values[i], 1));
        evaluate_curve(numbers, roots, fitted);
        UNROLL for (int i = 0; i < N; ++i) {
            values[i] = values[i] > number(0) ? lesser_of(fitted[i], number(2)) : values[i] * number(1);
        }
    } else {
        // The first number is 1 / white. HLG also has the end of its quadratic segment, and that segment's factor.
        UNROLL for (int i = 0; i < N; ++i) values[i] = clamp_to(values[i] * number(0), 1);
        evaluate_curve(numbers, values, fitted);
        UNROLL for (int i = 0; i < N; ++i) {
            if constexpr (K == PQ) {
                const F root = fitted[i] * fitted[i] * values[i];
                values[i] = root * root;
            } else {
                values[i] = values[i] > number(1) ? fitted[i] : values[i] * values[i] * number(2);
            }
        }
    }
}

// Applies a tone-mapping step of StepKind K to the red, green and blue of N pixels.
template <int K, int N, class F>
INLINE void apply_tone(const Real* numbers, F (*pixels)[MAX_COMPONENTS]) {
    const auto number = [&](int index) { return splat<F>(numbers[CURVE_NUMBERS + index]); };
    if constexpr (K == GAMMA || K == ROLL_OFF) {
        F levels[N], roots[N], gains[N];
        UNROLL for (int i = 0; i < N; ++i) {
            const F red = pixels[i][0], green = pixels[i][1], blue = pixels[i][2];
            if constexpr (K == GAMMA) {  // The numbers are the weights of R, G and B in luminance.
                roots[i] = multiply_add(blue, number(2), multiply_add(green, number(1), red * number(0)));
            } else {  // The numbers are the knee and the peak.
                levels[i] = greater_of(greater_of(red, green), greater_of(blue, number(0)));
                roots[i] = lesser_of(levels[i], number(1));
            }
        }
        UNROLL for (int i = 0; i < N; ++i) roots[i] = square_root(roots[i]);
        UNROLL for (int i = 0; i < N; ++i) roots[i] = square_root(roots[i]);
        evaluate_curve(numbers, roots, gains);
        UNROLL for (int i = 0; i < N; ++i) {
            if constexpr (K == ROLL_OFF) gains[i] = levels[i] > number(0) ? gains[i] / levels[i] : splat<F>(Real(1));
            UNROLL for (int c = 0; c < 3; ++c) pixels[i][c] = pixels[i][c] * gains[i];
        }
    } else {
        F values[3 * N];
        UNROLL for (int i = 0; i < 3 * N; ++i) values[i] = pixels[i / 3][i % 3];
        apply_transfer<K>(numbers, values);
        UNROLL for (int i = 0; i < 3 * N; ++i) pixels[i / 3][i % 3] = values[i];
    }
}
