// The sampler for Bayer frames. It goes down a strip one chunk of columns at a time, and keeps the last five rows of
// the source with two more pixels at each end. Plain 8-bit frames have a loop of their own, in 16-bit integers.
#pragma once

#include "read.h"
#include "shorts.h"
#include "strip.h"

namespace {

constexpr int FILTER_ROWS = 5;

// For each row y of a strip, calls convert(rows, y) with the five lines around it. read(y, line) fills a line.
template <class Line, class Read, class Convert>
INLINE void for_each_five_rows(const Strip& strip, Line* lines, size_t pitch, Read read, Convert convert) {
    Line* rows[FILTER_ROWS];
    for (int r = 0; r < FILTER_ROWS; ++r) rows[r] = lines + r * pitch;
    for (int y = strip.top - 2; y < strip.bottom + 2; ++y) {
        Line* oldest = rows[0];
        UNROLL for (int r = 0; r + 1 < FILTER_ROWS; ++r) rows[r] = rows[r + 1];
        read(reflected(y, strip.work.pass.height), rows[FILTER_ROWS - 1] = oldest);
        if (y >= strip.top + 2) convert(rows, y - 2);
    }
}

// Fills `line` with the levels of pixels x - 2 .. x + count + 1 of row y, where x is even.
INLINE void read_levels(const Strip& strip, int x, int y, int count, Real* line) {
    const Arguments& pass = strip.work.pass;
    const Layout& layout = strip.work.structure.layouts[SOURCE];
    const Channel& channel = pass.channels[SOURCE][0];
    const Mosaic mosaic = pass.mosaic;
    const int first = x - 2, end = x + count + 2, left = larger(first, 0), right = smaller(end, pass.width);
    const Byte* from = sample_at(channel, strip.frame, left, y);
    sum_rows(layout.type, {from, channel.column_stride, 0, layout.shift, nullptr, 1}, right - left, line + (left - first));
    for (int i = first; i < left; ++i) line[i - first] = line[reflected(i, pass.width) - first];
    for (int i = right; i < end; ++i) line[i - first] = line[reflected(i, pass.width) - first];
    const Reals gains = (LANE_NUMBERS & 1) ? splat<Reals>(gain_at(mosaic, 1, y)) : splat<Reals>(gain_at(mosaic, 0, y));
    for (int i = 0; i < count + 4; i += LANES) store(line + i, sensor_level(mosaic, load(line + i), gains));
}

void convert_demosaic(Strip& strip) {
    const Mosaic mosaic = strip.work.pass.mosaic;
    Real* pixels = strip.arena.take<Real>(MAX_COMPONENTS * CHUNK_PITCH);
    Real* lines = strip.arena.take<Real>(FILTER_ROWS * CHUNK_PITCH);
    for (int x = 0; x < strip.work.pass.width; x += CHUNK) {
        const int count = smaller(CHUNK, strip.work.pass.width - x);
        const auto read = [&](int y, Real* line) { read_levels(strip, x, y, count, line); };
        for_each_five_rows(strip, lines, CHUNK_PITCH, read, [&](Real* const* lines, int y) {
            const Real* const rows[] = {lines[0], lines[1], lines[2], lines[3], lines[4]};
            const bool is_red_row = (y & 1) == mosaic.red_y;
            const Ints is_green = (LANE_NUMBERS & 1) == (mosaic.red_x ^ is_red_row);
            Real* own = pixels + (is_red_row ? 0 : 2) * CHUNK_PITCH;
            Real* other = pixels + (is_red_row ? 2 : 0) * CHUNK_PITCH;
            for (int i = 0; i < count; i += LANES) {
                const Neighbours<Reals> around([&](int dx, int dy) { return load(rows[2 + dy] + i + 2 + dx); });
                const RowColours<Reals> a = around.at_green(), b = around.at_red_or_blue();
                store(own + i, from_sixteenths(mosaic, is_green ? a.own : b.own));
                store(pixels + CHUNK_PITCH + i, from_sixteenths(mosaic, is_green ? a.green : b.green));
                store(other + i, from_sixteenths(mosaic, is_green ? a.other : b.other));
            }
            strip.apply_steps_and_write(pixels, CHUNK_PITCH, x, y, count);
        });
    }
}

// A line of the loop for bytes holds the even pixels of a chunk, and then the odd ones. Each half has a margin of one
// vector on both sides.
constexpr int BYTE_CHUNK = 2048;
constexpr int HALF_LINE = BYTE_CHUNK / 2 + 2 * SHORT_LANES;

// Returns where a line holds pixel i of its chunk, which may be -2 or -1.
constexpr int place_in_line(int i) { return (i & 1) * HALF_LINE + SHORT_LANES + (i >> 1); }

INLINE bool matches_demosaic_bytes(const Work& work) {
    const Mosaic& mosaic = work.pass.mosaic;
    return work.structure.sampler == DEMOSAIC && work.structure.layouts[SOURCE].type == UINT8 && mosaic.black == 0 &&
           mosaic.white == 255 && mosaic.gains[0] == 1 && mosaic.gains[1] == 1 && mosaic.gains[2] == 1 &&
           work.pass.channels[SOURCE][0].column_stride == 1 && byte_order_of(work) != OTHER_ORDER &&
           only_scales_to_bytes(work, 255);
}

// Fills `line` with pixels x - 2 .. x + count + 1 of a row of the source.
INLINE void split_bytes(const Byte* row, int width, int x, int count, short* line) {
    int i = 0;
    for (; i + 2 * SHORT_LANES <= count; i += 2 * SHORT_LANES) {
        prefetch(row + x + i);
        const Shorts pairs = load<Shorts>(row + x + i);
        store(line + place_in_line(0) + i / 2, pairs & 255);
        store(line + place_in_line(1) + i / 2, pairs >> 8);
    }
    for (; i < count + 2; ++i) line[place_in_line(i)] = row[reflected(x + i, width)];
    for (i = -2; i < 0; ++i) line[place_in_line(i)] = row[reflected(x + i, width)];
}

// Rounds to the nearest byte, with ties to even. A negative sum is in two's complement.
INLINE Shorts byte_from_sixteenths(Shorts sixteenths) {
    const SignedShorts rounded = SignedShorts(sixteenths + 7 + (sixteenths >> 4 & 1)) >> 4;
    const SignedShorts positive = rounded > 0 ? rounded : SignedShorts{}, white = SignedShorts{} + 255;
    return Shorts(positive < white ? positive : white);
}

// Makes `count` pixels of a row. GreenAt is the parity of its green pixels. With OwnFirst, the row's own colour comes
// first in the result.
template <int Order, int GreenAt, bool OwnFirst>
void demosaic_byte_row(short* const* lines, int count, Byte* into) {
    constexpr int E = pixel_bytes_of(Order);
    const short* const rows[] = {lines[0], lines[1], lines[2], lines[3], lines[4]};
    const auto pixels_of = [&](int pair, int parity) __attribute__((always_inline)) {
        const Neighbours<Shorts> around(
            [&](int dx, int dy) { return load<Shorts>(rows[2 + dy] + pair + place_in_line(parity + dx)); });
        const RowColours<Shorts> colours = parity == GreenAt ? around.at_green() : around.at_red_or_blue();
        const Shorts own = parity == GreenAt ? byte_from_sixteenths(colours.own) : around.centre;
        const Shorts green = parity == GreenAt ? around.centre : byte_from_sixteenths(colours.green);
        const Shorts other = byte_from_sixteenths(colours.other);
        return joined_bytes<Order>(OwnFirst ? own : other, green, OwnFirst ? other : own);
    };
    for (int i = 0; i < count; i += 2 * SHORT_LANES) {
        PixelHalves even = pixels_of(i / 2, 0), odd = pixels_of(i / 2, 1);
        zip_shorts(even.low, odd.low);
        zip_shorts(even.high, odd.high);
        Byte last[2 * SHORT_LANES * E];
        const bool is_whole = i + 2 * SHORT_LANES <= count;
        Byte* at = is_whole ? into + E * i : last;
        prefetch(at, sizeof last);
        store_pixels<E>(at, even);
        store_pixels<E>(at + E * SHORT_LANES, odd);
        if (!is_whole) memcpy(into + E * i, last, size_t(E * (count - i)));
    }
}

void convert_demosaic_bytes(Strip& strip) {
    static_assert(FILTER_ROWS * 2 * HALF_LINE * sizeof(short) < 20 * CHUNK_PITCH * sizeof(Real), "See scratch_bytes.");
    const Arguments& pass = strip.work.pass;
    const int order = byte_order_of(strip.work);
    void (*convert_row[2])(short* const*, int, Byte*) = {};  // These are for the even rows and the odd rows.
    for (int y = 0; y < 2; ++y) {
        const bool is_red_row = y == pass.mosaic.red_y;
        const bool own_first = is_red_row == (first_colour_of(strip.writer.packing) == 0);
        with_constant<ONLY_COLOURS, ENDS_IN_ALPHA, STARTS_WITH_ALPHA>(order, [&](auto Order) {
            with_constant<0, 1>(pass.mosaic.red_x ^ is_red_row, [&](auto GreenAt) {
                constexpr int o = decltype(Order)::value, g = decltype(GreenAt)::value;
                convert_row[y] = own_first ? demosaic_byte_row<o, g, true> : demosaic_byte_row<o, g, false>;
            });
        });
    }
    short* lines = strip.arena.take<short>(FILTER_ROWS * 2 * HALF_LINE);
    for (int x = 0; x < pass.width; x += BYTE_CHUNK) {
        const int count = smaller(BYTE_CHUNK, pass.width - x);
        const auto read = [&](int y, short* line) {
            split_bytes(sample_at(pass.channels[SOURCE][0], strip.frame, 0, y), pass.width, x, count, line);
        };
        for_each_five_rows(strip, lines, 2 * HALF_LINE, read, [&](short* const* rows, int y) {
            convert_row[y & 1](rows, count, strip.writer.row(0, y) + size_t(x) * pixel_bytes_of(order));
        });
    }
}

}  // namespace
