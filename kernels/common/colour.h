// The steps that convert between colour spaces. Their numbers come from gpuconv/planning/colour_steps.py. If a step has
// a fitted curve, its numbers start with those of the curve, and the comments below name the ones that follow.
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

// Returns the binary logarithm of a positive number, to about the precision of a float.
template <class F>
INLINE F logarithm(F value) {
    // The value is 2^exponent * (1 + t), where 1 + t lies between the square roots of 1/2 and 2.
    const auto exponent = (bits_of(value) - 0x3f3504f3) >> 23;
    const F t = from_bits(bits_of(value) - exponent * (1 << 23)) - splat<F>(1.0f);
    constexpr float TERMS[] = {0.123109684f,  -0.20586188f, 0.216078226f,  -0.239169881f, 0.287903261f,
                               -0.360693268f, 0.480910753f, -0.721347468f, 1.442695f};
    F sum = splat<F>(TERMS[0]);
    UNROLL for (int term = 1; term < 9; ++term) sum = multiply_add(sum, t, splat<F>(TERMS[term]));
    return multiply_add(sum, t, from_bits(exponent + 0x4b400000) - splat<F>(ROUNDER));
}

// Returns `base` to the power `exponent`, to about the precision of a float. A base below 1e-30 counts as 1e-30.
template <class F>
INLINE F power(F base, F exponent) {
    // The result is 2^whole * 2^t, where t lies between -1/2 and 1/2.
    const F scaled = greater_of(exponent * logarithm(greater_of(base, splat<F>(1e-30f))), splat<F>(-125.0f));
    const F whole = scaled + splat<F>(ROUNDER), t = scaled - (whole - splat<F>(ROUNDER));
    constexpr float TERMS[] = {
        0.000154531629f, 0.00133908634f, 0.00961808256f, 0.0555035711f, 0.240226508f, 0.693147188f, 1.0f};
    F sum = splat<F>(TERMS[0]);
    UNROLL for (int term = 1; term < 7; ++term) sum = multiply_add(sum, t, splat<F>(TERMS[term]));
    return sum * from_bits((bits_of(whole) - 0x4b400000 + 127) << 23);
}

// Applies a transfer function that has no fitted curve (POWER, FROM_PQ or TO_PQ) to one value.
template <int K, class F>
INLINE F exact_transfer(const Real* numbers, F value) {
    const auto number = [&](int index) { return splat<F>(numbers[index]); };
    const F x = clamp_to(value * number(0), 1);  // The first number scales the input to 0..1.
    if constexpr (K == POWER) {
        // The others are the end of a linear segment and its slope, and then a, b, c and e of c * (a * x + b)^e.
        return x > number(1) ? number(5) * power(multiply_add(x, number(3), number(4)), number(6)) : x * number(2);
    } else if constexpr (K == FROM_PQ) {
        // The others are the light of full scale, and ln 2 / m2, 1 - c1, c3 and 1 / m1 of SMPTE ST 2084. There,
        // c2 - c3 equals 1 - c1. The root x^(1 / m2) is close to 1, so a series gives its distance from 1 instead.
        const F z = logarithm(greater_of(x, splat<F>(1e-7f))) * number(2);
        F series = splat<F>(1.0f);
        UNROLL for (int n = 6; n > 1; --n) series = multiply_add(series * splat<F>(1.0f / n), z, splat<F>(1.0f));
        const F distance = -z * series;
        return number(1) * power((number(3) - distance) / multiply_add(distance, number(4), number(3)), number(5));
    } else {
        // The others are white, and m1, m2, c1, c2 and c3 of SMPTE ST 2084.
        const F root = power(x, number(2));
        const F ratio = multiply_add(root, number(5), number(4)) / multiply_add(root, number(6), splat<F>(1.0f));
        return power(ratio, number(3)) * number(1);
    }
}

// Converts a pixel's display light to HLG. The numbers are a factor that makes the display's peak 1, white, the weights
// of R, G and B in luminance, 1 / gamma - 1, then a * ln 2, b and c of BT.2100, and the end of the square root segment.
template <class F>
INLINE void encode_hlg(const Real* numbers, F (&pixel)[MAX_COMPONENTS]) {
    const auto number = [&](int index) { return splat<F>(numbers[index]); };
    UNROLL for (int c = 0; c < 3; ++c) pixel[c] = clamp_to(pixel[c] * number(0), 1);
    const F luminance = multiply_add(pixel[2], number(4), multiply_add(pixel[1], number(3), pixel[0] * number(2)));
    const F gain = power(luminance, number(5));
    UNROLL for (int c = 0; c < 3; ++c) {
        const F scene = clamp_to(pixel[c] * gain, 1);
        const F inner = multiply_add(greater_of(scene, number(9)), splat<F>(12.0f), -number(7));
        const F upper = multiply_add(logarithm(inner), number(6), number(8));
        pixel[c] = (scene > number(9) ? upper : square_root(scene * splat<F>(3.0f))) * number(1);
    }
}

// Applies a transfer function that has a fitted curve (PQ, HLG, SRGB or LINEARISE) to each value on its own.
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
    } else if constexpr (K == LINEARISE) {
        // The numbers are 1 / white, the end of the linear segment, and its slope.
        F roots[N];
        UNROLL for (int i = 0; i < N; ++i) roots[i] = square_root(values[i] = clamp_to(values[i] * number(0), 1));
        evaluate_curve(numbers, roots, fitted);
        UNROLL for (int i = 0; i < N; ++i) values[i] = values[i] * (values[i] > number(1) ? fitted[i] : number(2));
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

// Applies a step of StepKind K to the red, green and blue of N pixels.
template <int K, int N, class F>
INLINE void apply_colour_step(const Real* numbers, F (*pixels)[MAX_COMPONENTS]) {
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
    } else if constexpr (K == TO_HLG) {
        UNROLL for (int i = 0; i < N; ++i) encode_hlg(numbers, pixels[i]);
    } else if constexpr (K == POWER || K == FROM_PQ || K == TO_PQ) {
        UNROLL for (int i = 0; i < 3 * N; ++i) pixels[i / 3][i % 3] = exact_transfer<K>(numbers, pixels[i / 3][i % 3]);
    } else {
        F values[3 * N];
        UNROLL for (int i = 0; i < 3 * N; ++i) values[i] = pixels[i / 3][i % 3];
        apply_transfer<K>(numbers, values);
        UNROLL for (int i = 0; i < 3 * N; ++i) pixels[i / 3][i % 3] = values[i];
    }
}
