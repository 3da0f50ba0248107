// The last part of PNG on the GPU. It converts tokens to IDAT chunks: one for each band, and one for the end of the
// stream. There are no gaps between the chunks of a frame. The host fills in their CRCs.

// These bytes are written here as little-endian numbers.
constexpr unsigned IDAT = 0x54414449, ZLIB_HEADER = 0x0178, LAST_BLOCK = 0x0003;
// Besides its data, a chunk has a length, a type and a CRC.
constexpr unsigned CHUNK_OVERHEAD = 12;
constexpr unsigned LAST_CHUNK_BYTES = 6;

// Fills in the code of each byte of this thread's piece, and returns their total length in bits. The code is empty
// where no token is sent.
INLINE unsigned look_up_codes(Shared& shared, const BandView& view, PackedField (&codes)[PIECE_BYTES]) {
    const Tokens tokens(view.tiles[blockIdx.x]);
    for (unsigned token = threadIdx.x; token < TOKENS; token += THREADS) {
        shared.writing.codes[token] = view.band.codes[token];
    }
    __syncthreads();
    unsigned bits = 0;
    UNROLL for (unsigned i = 0; i < PIECE_BYTES; ++i) {
        codes[i] = tokens.is_sent(i) ? shared.writing.codes[tokens.at(i)] : PackedField{};
        bits += codes[i].length();
    }
    return bits;
}

// Counts the bits of one tile's codes, and adds them to those of its band.
KERNEL __launch_bounds__(THREADS) measure_tiles(const Launch launch) {
    Shared& shared = shared_tile[0];
    const BandView view(launch);
    if (blockIdx.x >= view.tile_count) return;
    PackedField codes[PIECE_BYTES];
    const unsigned bits = shared.scanner.sum(look_up_codes(shared, view, codes)).total;
    if (threadIdx.x == 0) {
        view.tiles[blockIdx.x].bits = bits;
        atomicAdd(&view.band.bits, bits);
    }
}

INLINE unsigned* frame_output(const Launch& launch) {
    return launch.chunks + static_cast<unsigned long long>(blockIdx.z) * launch.capacity;
}

// Returns the length in bytes of the data in a band's chunk.
INLINE unsigned data_bytes(const Launch& launch, unsigned band) {
    return (band == 0 ? 2 : 0) + (BandView(launch, band).band.bits + 7) / 8 + 4;
}

INLINE unsigned big_endian(unsigned number) { return __byte_perm(number, 0, 0x0123); }

// Writes up to 32 bits, starting at `first_bit`. The words must have been cleared.
INLINE void put_bits(unsigned* words, unsigned first_bit, unsigned bits) {
    const unsigned long long shifted = static_cast<unsigned long long>(bits) << first_bit % 32;
    if (const unsigned low = static_cast<unsigned>(shifted)) atomicOr(words + first_bit / 32, low);
    if (const unsigned high = static_cast<unsigned>(shifted >> 32)) atomicOr(words + first_bit / 32 + 1, high);
}

// Clears every word that holds any of the bits first_bit .. end_bit - 1. The threads of the block share the work.
INLINE void clear_bits(unsigned* words, unsigned first_bit, unsigned end_bit) {
    for (unsigned i = first_bit / 32 + threadIdx.x; i <= (end_bit - 1) / 32; i += THREADS) words[i] = 0;
}

// Returns the Adler-32 of a frame's scanlines, from the sums of its tiles.
INLINE unsigned adler32(const Launch& launch, Scanner& scanner) {
    unsigned sum = 0, weighted_sum = 0;
    for (unsigned i = threadIdx.x; i < launch.frame_bands * launch.band_tiles; i += THREADS) {
        const BandView view(launch, i / launch.band_tiles);
        if (const unsigned tile = i % launch.band_tiles; tile < view.tile_count) {
            sum = (sum + view.tiles[tile].sum) % ADLER_MODULUS;
            weighted_sum = (weighted_sum + view.tiles[tile].weighted_sum) % ADLER_MODULUS;
        }
    }
    const unsigned low = (1 + scanner.sum(sum).total) % ADLER_MODULUS, bytes = launch.height * (launch.row_bytes + 1);
    return (bytes + scanner.sum(weighted_sum).total) % ADLER_MODULUS << 16 | low;
}

// Writes all of a band's chunk except its tokens, tells each tile where its bits go, and clears the words that two
// tiles share. There is one block for each band. Two bands never write to the same word, because a CRC
// lies between them.
KERNEL __launch_bounds__(THREADS) place_chunks(const Launch launch) {
    Scanner& scanner = shared_tile[0].scanner;
    const BandView view(launch);
    const unsigned thread = threadIdx.x, length = data_bytes(launch, blockIdx.y);
    const bool is_first = blockIdx.y == 0, is_last = blockIdx.y == launch.frame_bands - 1;
    unsigned earlier = 0;
    for (unsigned band = thread; band < blockIdx.y; band += THREADS) {
        earlier += data_bytes(launch, band) + CHUNK_OVERHEAD;
    }
    const unsigned start = scanner.sum(earlier).total;

    // The positions below are in bits, and count from the start of `words`.
    unsigned* const words = frame_output(launch) + start / 4;
    const PackedField fields = view.band.header[thread];
    const ScanResult header = scanner.sum(fields.length());
    const ScanResult tiles = scanner.sum(thread < view.tile_count ? view.tiles[thread].bits : 0);
    const unsigned chunk_at = 8 * (start % 4), header_at = chunk_at + 64 + (is_first ? 16 : 0);
    const unsigned tokens_at = header_at + header.total, tokens_end = tokens_at + tiles.total;
    const unsigned data_end = chunk_at + 64 + 8 * length, last_chunk_at = data_end + 32;

    if (thread < view.tile_count) {
        view.tiles[thread].first_bit = tokens_at + tiles.before;
        words[(tokens_at + tiles.before) / 32] = 0;
    }
    clear_bits(words, chunk_at, tokens_at);
    clear_bits(words, tokens_end, is_last ? last_chunk_at + 8 * (CHUNK_OVERHEAD + LAST_CHUNK_BYTES) : data_end);
    const unsigned checksum = is_last ? adler32(launch, scanner) : 0;
    __syncthreads();

    put_bits(words, header_at + header.before, fields.bits());
    if (thread) return;
    view.band.first_word = start / 4;
    put_bits(words, chunk_at, big_endian(length));
    put_bits(words, chunk_at + 32, IDAT);
    if (is_first) put_bits(words, chunk_at + 64, ZLIB_HEADER);
    put_bits(words, tokens_end, view.band.end_of_block.bits());
    put_bits(words, data_end - 32, EMPTY_STORED_BLOCK);
    if (!is_last) return;
    put_bits(words, last_chunk_at, big_endian(LAST_CHUNK_BYTES));
    put_bits(words, last_chunk_at + 32, IDAT);
    put_bits(words, last_chunk_at + 64, LAST_BLOCK);
    put_bits(words, last_chunk_at + 80, big_endian(checksum));
    launch.sizes[blockIdx.z] = start + length + LAST_CHUNK_BYTES + 2 * CHUNK_OVERHEAD;
}

// Writes the codes of one tile. The block joins them in shared memory, and then stores adjacent whole words.
KERNEL __launch_bounds__(THREADS) write_tokens(const Launch launch) {
    Shared& shared = shared_tile[0];
    const BandView view(launch);
    if (blockIdx.x >= view.tile_count) return;
    const Tile& tile = view.tiles[blockIdx.x];
    const unsigned first_bit = tile.first_bit % 32, end_bit = first_bit + tile.bits;
    unsigned* const joined = shared.writing.words;
    clear_bits(joined, first_bit, end_bit);

    PackedField codes[PIECE_BYTES];
    const unsigned at = first_bit + shared.scanner.sum(look_up_codes(shared, view, codes)).before;
    unsigned long long pending = 0;
    unsigned word = at / 32, count = at % 32;
    UNROLL for (unsigned i = 0; i < PIECE_BYTES; ++i) {
        pending |= static_cast<unsigned long long>(codes[i].bits()) << count;
        count += codes[i].length();
        if (count >= 32) {
            atomicOr(joined + word++, static_cast<unsigned>(pending));
            pending >>= 32, count -= 32;
        }
    }
    if (pending) atomicOr(joined + word, static_cast<unsigned>(pending));
    __syncthreads();

    unsigned* const words = frame_output(launch) + view.band.first_word + tile.first_bit / 32;
    for (unsigned i = threadIdx.x; 32 * i < end_bit; i += THREADS) {
        if (i == 0 || 32 * (i + 1) > end_bit) {
            atomicOr(words + i, joined[i]);
        } else {
            words[i] = joined[i];
        }
    }
}
