// The per-pixel steps. Each step has its own numbers, which come from gpuconv/planning/steps.py and already include any
// change of units. "White" is the value of full intensity, or of full opacity, in the current units.

// The values that a step may read besides the pixel itself.
template <class F>
struct Operands {
    F second[MAX_COMPONENTS];
    F shares[2];
    F overlaid[MAX_COMPONENTS];  // These are all zero outside the overlay.
    F coverage;                  // This is the share of the pixel that the picture covers, from 0 to 1.
};

// Returns the weighted sum of `a` and `b`. It is exactly `a` when the shares are 1 and 0.
template <class F>
INLINE F mix(F a, F first_share, F b, F second_share) {
    return multiply_add(b, second_share, a * first_share);
}

template <class F>
struct Shares {
    F first_share, second_share;
};

// Returns the shares of the two pictures in a WEIGH step, given their weights at this pixel.
template <class F>
INLINE Shares<F> shares_from_weights(const Real* numbers, F first, F second) {
    const F inverse = splat<F>(Real(1)) / (first + second + splat<F>(numbers[1]));
    return {first * inverse, second * inverse * splat<F>(numbers[0])};
}

// Applies a step of StepKind K to the first Count channels of a pixel.
template <int K, int Count, class F>
INLINE void apply_step(const Real* numbers, F (&pixel)[MAX_COMPONENTS], const Operands<F>& operands) {
    const auto number = [&](int index) { return splat<F>(numbers[index]); };
    const F one = splat<F>(Real(1));
    if constexpr (K == SCALE) {
        // The numbers are four factors and then four biases.
        UNROLL for (int c = 0; c < Count; ++c) pixel[c] = multiply_add(pixel[c], number(c), number(4 + c));
    } else if constexpr (K == MATRIX) {
        // The numbers are three coefficients and a bias for each channel.
        const F first = pixel[0], second = pixel[1], third = pixel[2];
        // Chroma comes first, so that pixels which share it can share that part of the sum.
        UNROLL for (int c = 0; c < Count && c < 3; ++c) {
            F sum = multiply_add(number(4 * c + 1), second, number(4 * c + 3));
            sum = multiply_add(number(4 * c + 2), third, sum);
            pixel[c] = multiply_add(number(4 * c), first, sum);
        }
    } else if constexpr (K == CLAMP) {
        // The number is white.
        UNROLL for (int c = 0; c < Count; ++c) pixel[c] = clamp_to(pixel[c], numbers[0]);
    } else if constexpr (K == PREMULTIPLY) {
        // The number is 1 / white.
        const F alpha = pixel[3] * number(0);
        UNROLL for (int c = 0; c < Count; ++c) pixel[c] = pixel[c] * alpha;
    } else if constexpr (K == UNPREMULTIPLY) {
        // The numbers are white, and the smallest alpha that still has a colour.
        const F gain = pixel[3] >= number(1) ? number(0) / pixel[3] : F{};
        UNROLL for (int c = 0; c < Count; ++c) pixel[c] = pixel[c] * gain;
    } else if constexpr (K == FLATTEN) {
        // The numbers are the four channels of the fill colour, and 1 / white.
        const F alpha = pixel[3] * number(4);
        UNROLL for (int c = 0; c < Count; ++c) pixel[c] = mix(pixel[c], alpha, number(c), one - alpha);
    } else if constexpr (K == FILL) {
        // The numbers are the four channels of the fill colour. A pixel with no coverage may hold any value.
        UNROLL for (int c = 0; c < Count; ++c) {
            pixel[c] =
                mix(operands.coverage > F{} ? pixel[c] : F{}, operands.coverage, number(c), one - operands.coverage);
        }
    } else if constexpr (K == MIX) {
        // The numbers are the shares of the pixel and of the second picture.
        UNROLL for (int c = 0; c < Count; ++c) pixel[c] = mix(pixel[c], number(0), operands.second[c], number(1));
    } else if constexpr (K == MASK) {
        // The numbers are the gain of the second picture, and 1 / the mask's white.
        const F share = operands.shares[0] * number(1);
        UNROLL for (int c = 0; c < Count; ++c) {
            pixel[c] = mix(pixel[c], one - share, operands.second[c], share * number(0));
        }
    } else if constexpr (K == WEIGH) {
        // The numbers are the gain of the second picture, and a small term that keeps the sum of the weights from zero.
        const Shares<F> shares = shares_from_weights(numbers, operands.shares[0], operands.shares[1]);
        UNROLL for (int c = 0; c < Count; ++c) {
            pixel[c] = mix(pixel[c], shares.first_share, operands.second[c], shares.second_share);
        }
    } else if constexpr (K == OVERLAY) {
        // The numbers are the gain of the overlay, its opacity divided by its white, and the pixel's white.
        const F alpha = operands.overlaid[3] * number(1);
        F share = alpha;
        if constexpr (Count == 4) {
            pixel[3] = mix(pixel[3], one - alpha, number(2), alpha);
            share = pixel[3] > F{} ? alpha * number(2) / pixel[3] : F{};
        }
        UNROLL for (int c = 0; c < Count && c < 3; ++c) {
            pixel[c] = mix(pixel[c], one - share, operands.overlaid[c], share * number(0));
        }
    } else {
        apply_colour_step<K, 1>(numbers, &pixel);
    }
}
