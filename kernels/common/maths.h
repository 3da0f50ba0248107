// Rounding and summing. With steps.h, colour.h and warp.h, this is every operation that can round, in the one order
// that both backends follow.
//
// F is `Real` on the GPU and a vector of them on the CPU; I is likewise `int`. Whoever includes this first defines
//     Real                   float, or double for 32-bit integer samples
//     INLINE, UNROLL         how to inline a function and unroll a loop
//     multiply_add(a, b, c)  a * b + c, rounded once
//     square_root(f)         the square root, correctly rounded
//     bits_of(f)             the low 32 bits of f, as an I
//     from_bits(i)           the float with those bits
// Both compilers are told never to contract a product and a sum themselves, and both processors
// flush subnormal floats to zero.

// Returns `value` in every lane.
template <class F, class Number>
INLINE F splat(Number value) {
    return value - F{};  // Adding zero would change -0 into +0.
}

// These two return `b` if `a` is NaN or the two are equal. A target may overload them with an instruction that agrees.
template <class F>
INLINE F greater_of(F a, F b) {
    return a > b ? a : b;
}

template <class F>
INLINE F lesser_of(F a, F b) {
    return a < b ? a : b;
}

// Clamps a value to 0 .. limit. NaN and -0 both give +0.
template <class F>
INLINE F clamp_to(F value, Real limit) {
    return lesser_of(greater_of(value, F{}), splat<F>(limit));
}

// At this magnitude the last bit of a Real is worth 1. So adding it rounds to nearest, with ties to even, and leaves
// the integer in the low bits, in two's complement. A GPU adds eight times as fast as it converts.
constexpr Real ROUNDER = Real(sizeof(Real) == 4 ? 0x1.8p23 : 0x1.8p52);

// Returns the bits of a float32 result. There is only one zero and one NaN, and there are no subnormals.
template <class F>
INLINE auto float32_bits(F value) {
    using I = decltype(bits_of(value));
    return value == value ? bits_of(value + F{}) : splat<I>(0x7fc00000);
}

// Returns the bits of the nearest float16, with ties to even.
template <class F>
INLINE auto float16_bits(F value) {
    using I = decltype(bits_of(value));
    const I single = float32_bits(value);
    const F size = from_bits(single & 0x7fffffff);
    const I bits = bits_of(clamp_to(size, 65536));
    // Next to 0.5 the last bit of a float32 is worth 2^-24, as it is in a subnormal float16.
    const I subnormal = bits_of(size + splat<F>(0.5f)) - 0x3f000000;
    const I normal = (bits - (112 << 23) + 0xfff + (bits >> 13 & 1)) >> 13;
    const I half = (size < splat<F>(0x1p-14f) ? subnormal : normal) | (single >> 16 & 0x8000);
    return value == value ? half : splat<I>(0x7e00);
}

// Returns the sample of type T for a value, in the low bytes of the result. The other bytes are undefined. Only UINT16
// uses `max_code`, where it saturates, and `shift`, the number of unused bits below the sample.
template <int T, class F>
INLINE auto quantise(F value, Real max_code, int shift) {
    if constexpr (T == FLOAT32) {
        return float32_bits(value);
    } else if constexpr (T == FLOAT16) {
        return float16_bits(value);
    } else if constexpr (T == UINT8) {
        return bits_of(clamp_to(value, 255) + splat<F>(ROUNDER));
    } else if constexpr (T == UINT16) {
        return (bits_of(clamp_to(value, max_code) + splat<F>(ROUNDER)) & 0xffff) << shift;
    } else if constexpr (T == UINT32) {
        return bits_of(clamp_to(value, Real(4294967295.0)) + splat<F>(ROUNDER));
    } else {
        const F high = splat<F>(Real(T == INT8 ? 127 : T == INT16 ? 32767 : 2147483647)), low = -1 - high;
        const F number = value == value ? value : F{};
        const F floored = number > low ? number : low;
        return bits_of((floored < high ? floored : high) + splat<F>(ROUNDER));
    }
}

// Moves `sample` by 0 to 4 quarters of the way to `neighbour`. This is exact for integer samples, even when it is
// applied twice, so a fast path may use integers instead.
template <class F>
INLINE F interpolate_quarters(F sample, F neighbour, int quarters) {
    if (quarters == 0) return sample;
    const Real share = Real(0.25) * Real(quarters);
    return multiply_add(neighbour, splat<F>(share), sample * splat<F>(1 - share));
}

constexpr int TAP_BLOCK = 32;

#ifndef UNROLL_TAPS  // A target may say how far to unroll a loop over taps.
#define UNROLL_TAPS
#endif

// Computes N independent sums over taps first .. end - 1, in that order.
template <class F, int N, class Weight, class Sample>
INLINE void sum_block(int first, int end, Weight weight, Sample sample, F (&sums)[N]) {
    UNROLL for (int n = 0; n < N; ++n) sums[n] = weight(n, first) * sample(n, first);
    UNROLL_TAPS
    for (int tap = first + 1; tap < end; ++tap) {
        UNROLL for (int n = 0; n < N; ++n) sums[n] = multiply_add(weight(n, tap), sample(n, tap), sums[n]);
    }
}

// Adds a block's sums to `sums`. `compensation` is what the additions so far have rounded away.
template <class F, int N>
INLINE void add_block(const F (&block)[N], F (&sums)[N], F (&compensation)[N]) {
    UNROLL for (int n = 0; n < N; ++n) {
        const F term = block[n] - compensation[n];
        const F total = sums[n] + term;
        compensation[n] = (total - sums[n]) - term;
        sums[n] = total;
    }
}

// Computes N independent sums of weight(n, tap) * sample(n, tap). One running float32 sum drifts over hundreds of taps,
// so the taps are added in blocks, and the blocks are added with Kahan's compensation.
template <class F, int N, class Weight, class Sample>
INLINE void weighted_sums(int taps, Weight weight, Sample sample, F (&sums)[N]) {
    sum_block(0, taps < TAP_BLOCK ? taps : TAP_BLOCK, weight, sample, sums);
    if (taps <= TAP_BLOCK) return;
    F compensation[N] = {};
    for (int first = TAP_BLOCK; first < taps; first += TAP_BLOCK) {
        F block[N];
        sum_block(first, taps < first + TAP_BLOCK ? taps : first + TAP_BLOCK, weight, sample, block);
        add_block(block, sums, compensation);
    }
}
