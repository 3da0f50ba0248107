// Every operation that can round, in the one order that both backends follow.
//
// F is `float` on the GPU and a vector of floats on the CPU. Whoever includes this file first defines
//     INLINE, UNROLL     how to inline a function and unroll a loop
//     fused(a, b, c)     a * b + c, rounded once
//     bits_of(f)         the bits of f, as an integer
// Both compilers are told never to contract a product and a sum themselves, and both processors
// flush subnormals to zero.

template <class F>
INLINE F splat(float value) {
    return value - F{};  // `+` would turn -0 into +0
}

// NaN and -0 both give +0.
template <class F>
INLINE F clamp_to(F value, float top) {
    const F low = value > F{} ? value : F{};
    return low < splat<F>(top) ? low : splat<F>(top);
}

// At 2^23 a float's last place is worth 1, so adding that rounds to nearest, ties to even, and leaves
// the integer in the low bits. A GPU adds eight times as fast as it converts.
constexpr float ROUNDER = 8388608.0f;

// The rounded and saturated sample is the low byte of the result.
template <class F>
INLINE auto round_to_byte(F value) {
    return bits_of(clamp_to(value, 255.0f) + splat<F>(ROUNDER));
}

// Exact for integer samples, even when applied twice, so a fast path may use integers instead.
template <class F>
INLINE F towards(F sample, F neighbour, int quarters) {
    if (quarters == 0) return sample;
    const float share = 0.25f * float(quarters);
    return fused(neighbour, splat<F>(share), sample * splat<F>(1.0f - share));
}

constexpr int TAP_BLOCK = 32;

template <class F, int N, class Weight, class Sample>
INLINE void sum_block(int first, int end, Weight weight, Sample sample, F (&sums)[N]) {
    UNROLL for (int n = 0; n < N; ++n) sums[n] = weight(n, first) * sample(n, first);
    for (int tap = first + 1; tap < end; ++tap) {
        UNROLL for (int n = 0; n < N; ++n) sums[n] = fused(weight(n, tap), sample(n, tap), sums[n]);
    }
}

// N independent sums of weight(n, tap) * sample(n, tap). One running float32 sum drifts over hundreds
// of taps, so they are added in blocks, and the blocks with Kahan's compensation.
template <class F, int N, class Weight, class Sample>
INLINE void weighted_sums(int taps, Weight weight, Sample sample, F (&sums)[N]) {
    sum_block(0, taps < TAP_BLOCK ? taps : TAP_BLOCK, weight, sample, sums);
    if (taps <= TAP_BLOCK) return;
    F lost[N] = {};
    for (int first = TAP_BLOCK; first < taps; first += TAP_BLOCK) {
        F block[N];
        sum_block(first, taps < first + TAP_BLOCK ? taps : first + TAP_BLOCK, weight, sample, block);
        UNROLL for (int n = 0; n < N; ++n) {
            const F term = block[n] - lost[n];
            const F total = sums[n] + term;
            lost[n] = (total - sums[n]) - term;
            sums[n] = total;
        }
    }
}

template <class F>
INLINE void apply_step(int step, const Values& values, F (&pixel)[MAX_COMPONENTS]) {
    if (step == MATRIX) {
        const F first = pixel[0], second = pixel[1], third = pixel[2];
        // Chroma comes first, so that pixels which share it can share that part of the sum.
        UNROLL for (int c = 0; c < 3; ++c) {
            F sum = fused(splat<F>(values.matrix[c][1]), second, splat<F>(values.matrix[c][3]));
            sum = fused(splat<F>(values.matrix[c][2]), third, sum);
            pixel[c] = fused(splat<F>(values.matrix[c][0]), first, sum);
        }
    } else if (step == CLAMP) {
        UNROLL for (int c = 0; c < MAX_COMPONENTS; ++c) pixel[c] = clamp_to(pixel[c], values.white);
    } else if (step == MIX) {
        UNROLL for (int c = 0; c < MAX_COMPONENTS; ++c) {
            pixel[c] = fused(pixel[c], splat<F>(values.mix_keep), splat<F>(values.mix_add[c]));
        }
    }
}
