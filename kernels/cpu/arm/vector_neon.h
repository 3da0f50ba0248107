// Vector operations on four floats, with the NEON instructions that every 64-bit Arm processor has.
#pragma once

#include <arm_neon.h>

#include "../generic/vector_types.h"

namespace {

constexpr Ints LANE_NUMBERS = {0, 1, 2, 3};

// Returns the same bits as another type of vector.
template <class To, class From>
INLINE To as(From value) {
    return reinterpret_cast<To>(value);
}

INLINE Reals multiply_add(Reals a, Reals b, Reals c) { return vfmaq_f32(c, a, b); }
INLINE Doubles multiply_add(Doubles a, Doubles b, Doubles c) { return vfmaq_f64(c, a, b); }
INLINE double multiply_add(double a, double b, double c) { return __builtin_fma(a, b, c); }
INLINE Reals square_root(Reals value) { return vsqrtq_f32(value); }
INLINE Reals floor_of(Reals value) { return vrndmq_f32(value); }
INLINE Doubles floor_of(Doubles value) { return vrndmq_f64(value); }
INLINE bool any_lane(Ints condition) { return vmaxvq_u32(as<uint32x4_t>(condition)) != 0; }

// No NEON minimum or maximum treats NaN and -0 as `greater_of` and `lesser_of` must, so those stay comparisons. But two
// of them in this order agree with `clamp_to`. The first makes a signalling NaN quiet. The second then prefers +0, both
// to that NaN and to -0.
INLINE Reals clamp_to(Reals value, Real limit) { return vmaxnmq_f32(vminq_f32(value, vdupq_n_f32(limit)), Reals{}); }

// Picks bytes by their indices. An index of 16 or more gives zero.
INLINE Ints shuffle_bytes(uint8x16_t value, Ints bytes) { return as<Ints>(vqtbl1q_u8(value, as<uint8x16_t>(bytes))); }
INLINE Ints permute(Ints value, Ints lanes) {
    return shuffle_bytes(as<uint8x16_t>(value), lanes * 0x04040404 + 0x03020100);
}

// Returns elements first .. first + 3 of a vector whose elements have E bytes. Each is zero-extended.
template <int E>
INLINE Ints widen(uint8x16_t elements, int first) {
    if constexpr (E == 4) return as<Ints>(elements);
    else return shuffle_bytes(elements, ((LANE_NUMBERS + first) * E * 0x01010101 + 0x03020100) | int(~0u << 8 * E));
}

// These two convert two vectors of doubles, and join the results in one vector.
INLINE Floats joined_floats(Doubles low, Doubles high) { return vcvt_high_f32_f64(vcvt_f32_f64(low), high); }
INLINE Ints joined_ints(Doubles low, Doubles high) {
    return vqmovn_high_s64(vqmovn_s64(vcvtq_s64_f64(low)), vcvtq_s64_f64(high));
}

// Interleaves the lanes of two vectors. `even` receives the first half of the result, and `odd` the second.
template <class Vector>
INLINE void zip(Vector& even, Vector& odd) {
    const Vector low = SHUFFLE(even, odd, 0, 4, 1, 5);
    odd = SHUFFLE(even, odd, 2, 6, 3, 7);
    even = low;
}

// Loads LANES adjacent elements of E bytes, and zero-extends each.
template <int E>
INLINE Ints load_elements(const Byte* from) {
    if constexpr (E == 1) return widen<1>(as<uint8x16_t>(vdupq_n_u32(load<uint32_t>(from))), 0);
    if constexpr (E == 2) return as<Ints>(vmovl_u16(load<uint16x4_t>(from)));
    if constexpr (E == 3) return widen<3>(vcombine_u8(vld1_u8(from), vcreate_u8(load<uint32_t>(from + 8))), 0);
    if constexpr (E == 4) return load<Ints>(from);
}

// Stores the low E bytes of each lane, with no gaps between them.
template <int E>
INLINE void store_elements(Byte* into, Ints elements) {
    constexpr Ints LOW_BYTES[] = {{0x0c080400}, {0x05040100, 0x0d0c0908}, {0x04020100, 0x09080605, 0x0e0d0c0a}};
    if constexpr (E < 4) elements = shuffle_bytes(as<uint8x16_t>(elements), LOW_BYTES[E - 1]);
    if constexpr (E == 4) store(into, elements);
    if constexpr (E == 2 || E == 3) store(into, vget_low_s32(elements));
    if constexpr (E == 1 || E == 3) store(into + 4 * (E - 1), elements[E - 1]);
}

// Transposes a square of 4 x 4 floats. The pitches are in floats.
INLINE void transpose(const float* from, size_t from_pitch, float* into, size_t into_pitch) {
    Reals rows[4];
    UNROLL for (int r = 0; r < 4; ++r) rows[r] = load(from + r * from_pitch);
    zip(rows[0], rows[2]);
    zip(rows[1], rows[3]);
    zip(rows[0], rows[1]);
    zip(rows[2], rows[3]);
    UNROLL for (int r = 0; r < 4; ++r) store(into + r * into_pitch, rows[r]);
}

}  // namespace
