// The first part of PNG on the GPU. It converts pixels to scanlines with the Paeth filter, and computes each tile's
// part of Adler-32.

constexpr unsigned PAETH = 4;  // Each scanline starts with this number of its filter.

INLINE int distance(int a, int b) { return a > b ? a - b : b - a; }

// Returns the neighbour that is nearest to left + above - corner. A tie goes to `left`, and then to `above`.
INLINE unsigned paeth_predictor(int left, int above, int corner) {
    const int to_left = distance(above, corner), to_above = distance(left, corner);
    const int to_corner = distance(left + above, 2 * corner);
    return to_left <= to_above && to_left <= to_corner ? left : to_above <= to_corner ? above : corner;
}

INLINE const unsigned char* pixel_row(const Launch& launch, unsigned y) {
    return launch.pixels + static_cast<unsigned long long>(blockIdx.z * launch.height + y) * launch.row_bytes;
}

// Returns one byte of scanline y. Column 0 is the number of the filter.
INLINE unsigned filtered_byte(const Launch& launch, unsigned y, unsigned column) {
    if (column == 0) return PAETH;
    const unsigned char* at = pixel_row(launch, y) + ((column - 1) ^ launch.swap);
    const bool has_left = column > launch.pixel_bytes;
    const unsigned left = has_left ? *(at - launch.pixel_bytes) : 0, above = y ? *(at - launch.row_bytes) : 0;
    const unsigned corner = has_left && y ? *(at - launch.row_bytes - launch.pixel_bytes) : 0;
    return (*at - paeth_predictor(left, above, corner)) & 255;
}

// Returns the four bytes at any address, in PNG's byte order. It reads the two aligned words that hold them.
INLINE unsigned word_at(const Launch& launch, const unsigned char* at) {
    const unsigned offset = reinterpret_cast<unsigned long long>(at) % 4;
    const unsigned* aligned = reinterpret_cast<const unsigned*>(at - offset);
    return __byte_perm(aligned[0], aligned[1], (0x3210 + offset * 0x1111) ^ launch.swap * 0x1111);
}

// Returns the four filtered bytes that start at byte `place` of the band. Bytes past its end are zero.
INLINE unsigned filtered_word(const Launch& launch, const BandView& view, unsigned place) {
    if (place >= view.bytes) return 0;
    const unsigned line_bytes = launch.row_bytes + 1;
    unsigned y = view.top + place / line_bytes, column = place % line_bytes, word = 0;
    if (column > launch.pixel_bytes && column + 8 <= line_bytes) {
        const unsigned char* at = pixel_row(launch, y) + (column - 1);
        const unsigned current = word_at(launch, at), left = word_at(launch, at - launch.pixel_bytes);
        const unsigned above = y ? word_at(launch, at - launch.row_bytes) : 0;
        const unsigned corner = y ? word_at(launch, at - launch.row_bytes - launch.pixel_bytes) : 0;
        UNROLL for (unsigned shift = 0; shift < 32; shift += 8) {
            const unsigned predicted =
                paeth_predictor(left >> shift & 255, above >> shift & 255, corner >> shift & 255);
            word |= ((current >> shift) - predicted & 255) << shift;
        }
        return word;
    }
    // Near either end of a row, the bytes are filtered one at a time.
    for (unsigned i = 0; i < 4 && place + i < view.bytes; ++i) {
        word |= filtered_byte(launch, y, column) << 8 * i;
        if (++column == line_bytes) column = 0, ++y;
    }
    return word;
}

// Filters one tile, and marks the bytes that repeat the one before. It also clears the band's counts.
KERNEL __launch_bounds__(THREADS) filter_rows(const Launch launch) {
    Shared& shared = shared_tile[0];
    const BandView view(launch);
    if (blockIdx.x >= view.tile_count) return;
    Tile& tile = view.tiles[blockIdx.x];
    const unsigned thread = threadIdx.x, tile_start = blockIdx.x * TILE_BYTES, line_bytes = launch.row_bytes + 1;
    for (unsigned symbol = thread; symbol < ALPHABET && blockIdx.x == 0; symbol += THREADS) {
        view.band.counts[symbol] = 0;
    }

    // Neighbouring threads filter neighbouring words. Each then takes its own piece from shared memory.
    for (unsigned i = thread; i < TILE_WORDS; i += THREADS) {
        const unsigned word = filtered_word(launch, view, tile_start + 4 * i);
        tile.pieces[i / PIECE_WORDS].words[i % PIECE_WORDS] = shared.filtered[i + i / PIECE_WORDS] = word;
    }
    __syncthreads();
    Piece piece;
    UNROLL for (unsigned w = 0; w < PIECE_WORDS; ++w) piece.words[w] = shared.filtered[thread * (PIECE_WORDS + 1) + w];

    const unsigned start = tile_start + thread * PIECE_BYTES;
    unsigned previous = ~0u;  // The band's first byte is never a repeat.
    if (thread) {
        previous = shared.filtered[thread * (PIECE_WORDS + 1) - 2] >> 24;
    } else if (start) {
        previous = filtered_byte(launch, view.top + (start - 1) / line_bytes, (start - 1) % line_bytes);
    }
    unsigned repeats = 0, sum = 0, sum_of_sums = 0;
    UNROLL for (unsigned i = 0; i < PIECE_BYTES; ++i) {
        const unsigned byte = piece.byte(i);
        repeats |= static_cast<unsigned>(byte == previous) << i;
        sum += byte, sum_of_sums += sum, previous = byte;
    }
    tile.repeats[thread] = repeats &= view.inside(start);

    // Adler-32's second sum counts each byte once for every byte from it to the end of the frame.
    const unsigned after =
        ((launch.height - view.top) * line_bytes - start + ADLER_MODULUS - PIECE_BYTES) % ADLER_MODULUS;
    const unsigned weighted_sum = (after * sum + sum_of_sums) % ADLER_MODULUS;
    const unsigned tile_sum = shared.scanner.sum(sum).total, tile_weighted_sum = shared.scanner.sum(weighted_sum).total;
    const unsigned repeats_from = shared.scanner.greatest(~repeats ? start + PIECE_BYTES - __clz(~repeats) : 0).total;
    if (thread == 0) tile.sum = tile_sum, tile.weighted_sum = tile_weighted_sum, tile.repeats_from = repeats_from;
}

// Copies the filtered rows from which the host chooses how to compress a frame. The grid is (part of a row, row of the
// sample, frame).
KERNEL __launch_bounds__(THREADS) copy_sample(const Launch launch) {
    const unsigned line_bytes = launch.row_bytes + 1, column = blockIdx.x * THREADS + threadIdx.x;
    if (column >= line_bytes) return;
    const unsigned y = launch.first_sample_row + blockIdx.y * launch.sample_row_stride;
    const BandView view(launch, y / launch.band_rows);
    const unsigned place = (y - view.top) * line_bytes + column;
    const auto* bytes = reinterpret_cast<const unsigned char*>(view.tiles[place / TILE_BYTES].pieces);
    const unsigned long long row = blockIdx.z * launch.sample_rows + blockIdx.y;
    launch.samples[row * line_bytes + column] = bytes[place % TILE_BYTES];
}
