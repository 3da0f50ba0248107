// NEON's structure loads and stores, which separate and interleave the channels of pixels, and the narrowing that makes
// a vector of samples for them.
#pragma once

#include <arm_neon.h>

#include "../generic/vector.h"

namespace {

// A vector holds this many samples of Size bytes.
template <int Size>
constexpr int BLOCK = 16 / Size;

// Each of Count channels of a block of pixels has its own vector.
template <int Count>
struct Channels {
    uint8x16_t vectors[Count];
};

template <int Count, class Loaded>
INLINE Channels<Count> channels_of(Loaded loaded) {
    Channels<Count> channels;
    UNROLL for (int c = 0; c < Count; ++c) channels.vectors[c] = as<uint8x16_t>(loaded.val[c]);
    return channels;
}

template <class Stored, int Count>
INLINE Stored stored_as(const Channels<Count>& channels) {
    Stored stored;
    UNROLL for (int c = 0; c < Count; ++c) stored.val[c] = as<decltype(+stored.val[0])>(channels.vectors[c]);
    return stored;
}

// Loads BLOCK<Size> pixels of Count interleaved samples of Size bytes. These instructions need no alignment.
template <int Size, int Count>
INLINE Channels<Count> load_channels(const Byte* from) {
    [[maybe_unused]] const auto* halves = reinterpret_cast<const uint16_t*>(from);
    [[maybe_unused]] const auto* words = reinterpret_cast<const uint32_t*>(from);
    if constexpr (Count == 1) return {vld1q_u8(from)};
    if constexpr (Count == 2 && Size == 1) return channels_of<2>(vld2q_u8(from));
    if constexpr (Count == 3 && Size == 1) return channels_of<3>(vld3q_u8(from));
    if constexpr (Count == 4 && Size == 1) return channels_of<4>(vld4q_u8(from));
    if constexpr (Count == 2 && Size == 2) return channels_of<2>(vld2q_u16(halves));
    if constexpr (Count == 3 && Size == 2) return channels_of<3>(vld3q_u16(halves));
    if constexpr (Count == 4 && Size == 2) return channels_of<4>(vld4q_u16(halves));
    if constexpr (Count == 2 && Size == 4) return channels_of<2>(vld2q_u32(words));
    if constexpr (Count == 3 && Size == 4) return channels_of<3>(vld3q_u32(words));
    if constexpr (Count == 4 && Size == 4) return channels_of<4>(vld4q_u32(words));
}

// Stores the pixels that `load_channels` would load.
template <int Size, int Count>
INLINE void store_channels(Byte* into, const Channels<Count>& channels) {
    [[maybe_unused]] auto* halves = reinterpret_cast<uint16_t*>(into);
    [[maybe_unused]] auto* words = reinterpret_cast<uint32_t*>(into);
    if constexpr (Count == 1) vst1q_u8(into, channels.vectors[0]);
    if constexpr (Count == 2 && Size == 1) vst2q_u8(into, stored_as<uint8x16x2_t>(channels));
    if constexpr (Count == 3 && Size == 1) vst3q_u8(into, stored_as<uint8x16x3_t>(channels));
    if constexpr (Count == 4 && Size == 1) vst4q_u8(into, stored_as<uint8x16x4_t>(channels));
    if constexpr (Count == 2 && Size == 2) vst2q_u16(halves, stored_as<uint16x8x2_t>(channels));
    if constexpr (Count == 3 && Size == 2) vst3q_u16(halves, stored_as<uint16x8x3_t>(channels));
    if constexpr (Count == 4 && Size == 2) vst4q_u16(halves, stored_as<uint16x8x4_t>(channels));
    if constexpr (Count == 2 && Size == 4) vst2q_u32(words, stored_as<uint32x4x2_t>(channels));
    if constexpr (Count == 3 && Size == 4) vst3q_u32(words, stored_as<uint32x4x3_t>(channels));
    if constexpr (Count == 4 && Size == 4) vst4q_u32(words, stored_as<uint32x4x4_t>(channels));
}

// Gives the bytes that `quantise<UINT8>` gives. The conversion rounds ties to even, and makes NaN and negative numbers
// zero. It and both narrowings saturate.
INLINE uint8x16_t saturated_bytes(const Reals (&values)[4]) {
    const auto halves = [](Reals low, Reals high) {
        return vqmovn_high_u32(vqmovn_u32(vcvtnq_u32_f32(low)), vcvtnq_u32_f32(high));
    };
    return vqmovn_high_u16(vqmovn_u16(halves(values[0], values[1])), halves(values[2], values[3]));
}

// Joins the low halves of the lanes of two vectors.
INLINE uint16x8_t low_halves(Ints low, Ints high) { return vuzp1q_u16(as<uint16x8_t>(low), as<uint16x8_t>(high)); }

}  // namespace
