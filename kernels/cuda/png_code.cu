// The second part of PNG on the GPU. It converts scanlines to tokens, and builds each band's Huffman code from a sample
// of them.

INLINE unsigned trailing_ones(unsigned long long bits) {
    const unsigned long long ones = bits & ~(bits + 1);
    return __popc(static_cast<unsigned>(ones)) + __popc(static_cast<unsigned>(ones >> 32));
}

// Finds the tokens of one tile. A run is cut into matches of LONGEST_MATCH bytes. If that would leave too few bytes for
// the last match, the one before it is made shorter. Each match is sent at its last byte. So a thread must know where
// its first run began, but not where its last run will end.
KERNEL __launch_bounds__(THREADS) find_tokens(const Launch launch) {
    Shared& shared = shared_tile[0];
    const BandView view(launch);
    if (blockIdx.x >= view.tile_count) return;
    Tile& tile = view.tiles[blockIdx.x];
    const unsigned thread = threadIdx.x, index = blockIdx.x * THREADS + thread, start = index * PIECE_BYTES;
    const auto repeats_of = [&](unsigned piece) -> unsigned long long {
        return piece < view.tile_count * THREADS ? view.tiles[piece / THREADS].repeats[piece % THREADS] : 0;
    };
    const unsigned repeats = tile.repeats[thread];

    // `carried` is the number of repeats that come directly before this piece.
    const unsigned from_tiles =
        shared.scanner.greatest(thread < blockIdx.x ? view.tiles[thread].repeats_from : 0).total;
    const unsigned from_pieces = shared.scanner.greatest(~repeats ? start + PIECE_BYTES - __clz(~repeats) : 0).before;
    const unsigned carried = start - larger(from_tiles, from_pieces);

    constexpr unsigned BEHIND = SHORTEST_RUN - 1;
    const unsigned long long ahead = repeats | repeats_of(index + 1) << 32;
    const unsigned long long around = ahead << BEHIND | repeats_of(index - 1) >> (32 - BEHIND);
    unsigned long long run_starts = around, runs = 0;
    UNROLL for (unsigned n = 1; n < SHORTEST_RUN; ++n) run_starts &= around >> n;
    UNROLL for (unsigned n = 0; n < SHORTEST_RUN; ++n) runs |= run_starts << n;
    const unsigned in_runs = static_cast<unsigned>(runs >> BEHIND);

    unsigned char* bytes = reinterpret_cast<unsigned char*>(&tile.pieces[thread]);
    unsigned matches = in_runs & ~static_cast<unsigned>(ahead >> 1);
    for (unsigned ends = matches; ends; ends &= ends - 1) {
        const unsigned last = trailing_ones(~ends), non_repeats = ~repeats << (31 - last);
        const unsigned run = non_repeats ? __clz(non_repeats) : carried + last + 1;
        bytes[last] = larger((run - 1) % LONGEST_MATCH + 1, SHORTEST_MATCH) - SHORTEST_MATCH;
    }
    // Only a run that began before this piece is long enough to be cut in it.
    const unsigned run = carried + trailing_ones(ahead), whole = carried - carried % LONGEST_MATCH;
    if (run > whole + LONGEST_MATCH) {
        const unsigned cut = smaller(whole + LONGEST_MATCH, run - SHORTEST_MATCH), last = cut - carried - 1;
        if (last < PIECE_BYTES) bytes[last] = cut - whole - SHORTEST_MATCH, matches |= 1u << last;
    }

    const unsigned tokens = (view.inside(start) & ~in_runs) | matches;
    tile.tokens[thread] = tokens, tile.matches[thread] = matches;
    const unsigned symbols = shared.scanner.sum(__popc(tokens) + __popc(matches)).total;
    if (thread == 0) tile.symbols = symbols;
}

// Adds one tile's sampled symbols to the counts of its band. It samples the same symbols as the CPU.
KERNEL __launch_bounds__(THREADS) count_symbols(const Launch launch) {
    Shared& shared = shared_tile[0];
    const BandView view(launch);
    if (blockIdx.x >= view.tile_count) return;
    const unsigned thread = threadIdx.x;
    const Tokens tokens(view.tiles[blockIdx.x]);
    for (unsigned token = thread; token < TOKENS; token += THREADS) shared.token_counts[token] = 0;

    const unsigned tile_symbols = thread < view.tile_count ? view.tiles[thread].symbols : 0;
    const unsigned period = sample_period(shared.scanner.sum(tile_symbols).total);
    const unsigned earlier = shared.scanner.sum(thread < blockIdx.x ? tile_symbols : 0).total;
    unsigned phase = (earlier + shared.scanner.sum(__popc(tokens.sent) + __popc(tokens.matches)).before) % period;
    UNROLL for (unsigned i = 0; i < PIECE_BYTES; ++i) {
        if (tokens.is_sent(i) && phase < SAMPLE) atomicAdd(&shared.token_counts[tokens.at(i)], 1);
        phase += tokens.is_sent(i) + (tokens.matches >> i & 1);
        phase = smaller(phase, phase - period);
    }
    __syncthreads();

    for (unsigned token = thread; token < TOKENS; token += THREADS) {
        if (const unsigned count = shared.token_counts[token]) {
            const unsigned symbol = token < MATCH_TOKEN ? token : match_of(token - MATCH_TOKEN + SHORTEST_MATCH).symbol;
            atomicAdd(&view.band.counts[symbol], count);
        }
    }
}

// Builds the Huffman code for N counts. Every thread of the block must call this. Only the tree, which has a few
// hundred nodes, is built by a single thread.
template <unsigned N>
INLINE void make_code(Shared& shared, const unsigned* counts, unsigned longest, Tree<N>& tree, Code<N>& code) {
    unsigned* const unsorted = shared.coding.unsorted;
    unsigned counted = 0;
    for (unsigned symbol = threadIdx.x; symbol < N; symbol += THREADS) {
        unsorted[symbol] = leaf_of(symbol, counts[symbol]);
        counted += counts[symbol];
    }
    const unsigned total = shared.scanner.sum(counted).total;
    for (unsigned symbol = threadIdx.x; symbol < N; symbol += THREADS) {
        unsigned rank = 0;
        for (unsigned other = 0; other < N; ++other) rank += unsorted[other] < unsorted[symbol];
        tree.leaves[rank] = unsorted[symbol];
    }
    __syncthreads();
    if (threadIdx.x == 0) tree.build(total, longest);
    __syncthreads();
    for (unsigned i = threadIdx.x; i < N; i += THREADS) code.lengths[symbol_of(tree.leaves[i])] = tree.depth(i);
    __syncthreads();
    // Read as a binary fraction, a code is the sum of 2^-length over the codes before it, by length and then by symbol.
    for (unsigned symbol = threadIdx.x; symbol < N; symbol += THREADS) {
        const unsigned length = code.lengths[symbol];
        unsigned fraction = 0, reversed = 0;
        for (unsigned other = 0; other < N; ++other) {
            if (code.lengths[other] < length + (other < symbol)) fraction += 0x10000 >> code.lengths[other];
        }
        UNROLL for (unsigned bit = 0; bit < LONGEST_CODE; ++bit) reversed |= (fraction >> (15 - bit) & 1) << bit;
        code.bits[symbol] = reversed;
    }
    __syncthreads();
}

// Builds a band's code, its header, and the code of each token. There is one block for each band.
KERNEL __launch_bounds__(THREADS) build_code(const Launch launch) {
    Shared& shared = shared_tile[0];
    auto& coding = shared.coding;
    Band& band = BandView(launch).band;
    const unsigned thread = threadIdx.x;
    if (thread < HEADER_ALPHABET) coding.length_counts[thread] = 0;
    make_code(shared, band.counts, LONGEST_CODE, coding.tree, coding.code);
    for (unsigned symbol = thread; symbol < ALPHABET; symbol += THREADS) {
        atomicAdd(&coding.length_counts[coding.code.lengths[symbol]], 1);
    }
    __syncthreads();
    make_code(shared, coding.length_counts, LONGEST_HEADER_CODE, coding.header_tree, coding.header_code);

    for (unsigned token = thread; token < TOKENS; token += THREADS) {
        const Match match = token < MATCH_TOKEN ? Match{token, {}} : match_of(token - MATCH_TOKEN + SHORTEST_MATCH);
        band.codes[token] = PackedField::of(coding.code.of(match.symbol), match.rest);
    }
    const auto field = [&](unsigned index) {
        return index < HEADER_FIELDS ? header_field(index, coding.code, coding.header_code) : Field{};
    };
    const PackedField fields = band.header[thread] = PackedField::of(field(2 * thread), field(2 * thread + 1));
    const unsigned header_bits = shared.scanner.sum(fields.length()).total;
    if (thread == 0) {
        band.end_of_block = PackedField::of(coding.code.of(END_OF_BLOCK), {0, STORED_BLOCK_BITS});
        band.bits = header_bits + band.end_of_block.length();
    }
}
