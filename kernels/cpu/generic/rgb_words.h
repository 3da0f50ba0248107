// Converts between 8-bit RGB and the formats that hold a pixel in one word: 5:6:5 in two bytes, and 10:10:10 in four.
//
// No code of one depth lies near a tie at another, so these integers are the ones that the general loops round to.
#pragma once

#include "read.h"
#include "shorts.h"
#include "strip.h"

namespace {

// The codes of the colour that comes first in memory, of green, and of the colour that comes last.
struct ThreeCodes {
    Shorts first, green, last;

    INLINE ThreeCodes reversed_if(bool reverses) const { return reverses ? ThreeCodes{last, green, first} : *this; }
};

// Returns the 8-bit codes of pixels that are words of W bytes.
template <int W>
INLINE ThreeCodes bytes_from_words(PixelHalves words) {
    const Shorts low = words.low, high = words.high;
    if constexpr (W == 2) return {widened(low & 31, 5), widened(low >> 5 & 63, 6), widened(low >> 11, 5)};
    const auto narrowed = [](Shorts code) { return (code + 2 - ((code * 3 + 1023) >> 10)) >> 2; };
    return {narrowed(low & 1023), narrowed(low >> 10 | (high & 15) << 6), narrowed(high >> 4 & 1023)};
}

// Returns the words of W bytes for 8-bit codes.
template <int W>
INLINE PixelHalves words_from_bytes(ThreeCodes codes) {
    if constexpr (W == 2) {
        const Shorts first = codes.first * 249 + 1014, green = codes.green * 253 + 505, last = codes.last * 249 + 1014;
        return {first >> 11 | (green >> 5 & 0x7e0) | (last & 0xf800), Shorts{}};
    }
    const auto deepened = [](Shorts code) { return code * 4 + ((code * 3 + 129) >> 8); };
    const Shorts green = deepened(codes.green);
    return {deepened(codes.first) | green << 10, green >> 6 | deepened(codes.last) << 4 | 0xc000};
}

// Converts a row from pixels of In bytes to pixels of Out bytes. The last source pixel may lack `missing` bytes.
template <int In, int Out, class Convert>
INLINE void convert_pixel_row(const Byte* from, int missing, int width, Byte* into, Convert convert) {
    size_t x = 0;
    for (; x + SHORT_LANES + (missing > 0) <= size_t(width); x += SHORT_LANES) {
        prefetch(from + In * x);
        prefetch(into + Out * x);
        store_pixels<Out>(into + Out * x, convert(load_pixels<In>(from + In * x)));
    }
    if (x == size_t(width)) return;
    Byte source[In * SHORT_LANES] = {}, result[Out * SHORT_LANES];
    memcpy(source, from + In * x, (width - x) * In - missing);
    store_pixels<Out>(result, convert(load_pixels<In>(source)));
    memcpy(into + Out * x, result, (width - x) * Out);
}

// Returns whether the blocks are one of the two kinds of word, with red at either end.
INLINE bool is_rgb_word(const Blocks& blocks) {
    const int outer = blocks.bytes == 2 ? 5 : 10, inner = blocks.bytes == 2 ? 6 : 10;
    const Field &red = blocks.fields[0][0], &green = blocks.fields[1][0], &blue = blocks.fields[2][0];
    for (int c = 0; c < 3; ++c) {
        if (blocks.samples[c] != 1 || blocks.fields[c][0].low_bits) return false;
    }
    return (blocks.bytes == 2 || blocks.bytes == 4) && red.bits == outer && blue.bits == outer && green.bits == inner &&
           green.start == outer && smaller(red.start, blue.start) == 0 && red.start + blue.start == outer + inner;
}

// Returns the channel, red or blue, in the low bits of a word.
INLINE int first_colour_of(const Blocks& blocks) { return blocks.fields[0][0].start == 0 ? 0 : 2; }

INLINE bool matches_unpack_rgb(const Work& work) {
    const Blocks& blocks = work.structure.blocks;
    return work.structure.sampler == UNPACK && is_rgb_word(blocks) && byte_order_of(work) != OTHER_ORDER &&
           work.pass.channels[SOURCE][0].column_stride == blocks.bytes &&
           only_scales_to_bytes(work, blocks.bytes == 2 ? 255 : 1023);
}

template <int W, int Order, bool Reverses>
void unpack_rgb_row(const Byte* from, int width, Byte* into) {
    convert_pixel_row<W, pixel_bytes_of(Order)>(from, 0, width, into, [](PixelHalves words) {
        const ThreeCodes codes = bytes_from_words<W>(words).reversed_if(Reverses);
        return joined_bytes<Order>(codes.first, codes.green, codes.last);
    });
}

void convert_unpack_rgb(Strip& strip) {
    const Work& work = strip.work;
    const bool reverses = first_colour_of(work.structure.blocks) != first_colour_of(strip.writer.packing);
    with_constant<2, 4>(work.structure.blocks.bytes, [&](auto W) {
        with_constant<ONLY_COLOURS, ENDS_IN_ALPHA, STARTS_WITH_ALPHA>(byte_order_of(work), [&](auto Order) {
            constexpr int w = decltype(W)::value, order = decltype(Order)::value;
            const auto convert_row = reverses ? unpack_rgb_row<w, order, true> : unpack_rgb_row<w, order, false>;
            for (int y = strip.top; y < strip.bottom; ++y) {
                convert_row(sample_at(work.pass.channels[SOURCE][0], strip.frame, 0, y), work.pass.width,
                            strip.writer.row(0, y));
            }
        });
    });
}

INLINE bool matches_pack_rgb(const Work& work) {
    const Structure& structure = work.structure;
    const Blocks& blocks = structure.blocks;
    if (!is_rgb_word(blocks) || structure.layouts[SOURCE].type != UINT8 || structure.step_count != 1) return false;
    const Real* numbers = static_cast<const Real*>(work.numbers);
    for (int c = 0; c < 3; ++c) {
        if (numbers[c] != Real(((1 << blocks.fields[c][0].bits) - 1) / 255.0) || numbers[4 + c] != 0) return false;
    }
    ComponentGroup groups[MAX_COMPONENTS];
    return find_groups(work, groups) == 1 && groups[0].slots == 3 && groups[0].components[1] == 1 &&
           work.pass.grids[groups[0].grid].x.samples == work.pass.width &&
           work.pass.channels[RESULT][0].column_stride == blocks.bytes &&
           unsigned(blocks.ones) == (blocks.bytes == 2 ? 0 : 0xc0000000);
}

template <int E, int W, bool Reverses>
void pack_rgb_row(const Byte* from, int width, Byte* into) {
    convert_pixel_row<E, W>(from, E - 3, width, into, [](PixelHalves bytes) {
        return words_from_bytes<W>(ThreeCodes{bytes.low & 255, bytes.low >> 8, bytes.high & 255}.reversed_if(Reverses));
    });
}

void pack_rgb_rows(const Work& work, size_t frame, int top, int bottom) {
    ComponentGroup groups[MAX_COMPONENTS];
    find_groups(work, groups);
    const bool reverses = first_colour_of(work.structure.blocks) != groups[0].components[0];
    with_constant<3, 4>(groups[0].period, [&](auto E) {
        with_constant<2, 4>(work.structure.blocks.bytes, [&](auto W) {
            constexpr int e = decltype(E)::value, w = decltype(W)::value;
            const auto convert_row = reverses ? pack_rgb_row<e, w, true> : pack_rgb_row<e, w, false>;
            for (int y = top; y < bottom; ++y) {
                convert_row(sample_at(groups[0].channel, frame, 0, y), work.pass.width,
                            sample_at(work.pass.channels[RESULT][0], frame, 0, y));
            }
        });
    });
}

}  // namespace
