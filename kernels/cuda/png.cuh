// The parts that the PNG kernels share: their working memory, their argument, and a scan over the threads of a block.
//
// A frame's scanlines are cut into the same bands as on the CPU. A band is cut into tiles, and a tile into pieces of 32
// bytes. A block takes a tile or a band. A thread takes a piece, so that one word can hold a bit for each of its bytes.
// The grid is (tile, band, frame). Each kernel leaves what the next one needs in global memory, and no block
// waits for another.
//
// gpuconv/backends/cuda/png.py joins the files into one text. It defines THREADS, and the sizes that are checked here.

#define INLINE __device__ __forceinline__
#define UNROLL _Pragma("unroll")
#define KERNEL extern "C" __global__ void

using namespace deflate;

constexpr unsigned PIECE_BYTES = 32, PIECE_WORDS = PIECE_BYTES / 4;
constexpr unsigned TILE_BYTES = THREADS * PIECE_BYTES, TILE_WORDS = TILE_BYTES / 4;
// A token is a literal byte, or MATCH_TOKEN plus the amount by which a match is longer than the shortest.
constexpr unsigned MATCH_TOKEN = 256, TOKENS = 512;
constexpr unsigned ADLER_MODULUS = 65521;

struct alignas(16) Piece {
    unsigned words[PIECE_WORDS];

    INLINE unsigned byte(unsigned i) const { return words[i / 4] >> 8 * (i % 4) & 255; }
};

// The working memory of one tile. `repeats`, `tokens` and `matches` have a bit for each byte.
struct Tile {
    // These are the filtered bytes. Later, the last byte of each match is replaced by the low byte of its token.
    Piece pieces[THREADS];
    unsigned repeats[THREADS];  // the bytes that equal the one before
    unsigned tokens[THREADS];   // the bytes at which a token is sent
    unsigned matches[THREADS];  // the bytes at which the token of a match is sent
    unsigned repeats_from;      // the position in the band after this tile's last byte that is not a repeat, or 0
    unsigned sum;               // this tile's part of the two sums of Adler-32
    unsigned weighted_sum;
    unsigned symbols;    // the number of symbols, in which a match counts twice
    unsigned bits;       // the total length of the codes of the tokens
    unsigned first_bit;  // where those codes start, counted from the start of `Band::first_word`
};

// A Field in one word, with its bits in the low 24 bits and its length above them.
struct PackedField {
    unsigned word;

    // Joins two fields into one.
    static INLINE PackedField of(Field first, Field second = {}) {
        return {first.bits | second.bits << first.length | (first.length + second.length) << 24};
    }
    INLINE unsigned bits() const { return word & 0xffffff; }
    INLINE unsigned length() const { return word >> 24; }
};

// The working memory of one band.
struct Band {
    unsigned counts[ALPHABET];
    PackedField codes[TOKENS];
    PackedField header[THREADS];  // Each of these holds two fields.
    PackedField end_of_block;
    unsigned bits;        // the total length of the header, the tokens and the end of the block
    unsigned first_word;  // the word of the frame's output in which this band's chunk starts
};

static_assert(sizeof(Tile) == TILE_SIZE && sizeof(Band) == BAND_SIZE);
static_assert(2 * THREADS >= HEADER_FIELDS);

// The one argument of every PNG kernel. gpuconv/backends/cuda/png.py mirrors it.
struct Launch {
    const unsigned char* pixels;  // packed frames, which start on a multiple of 4 bytes
    Tile* tiles;
    Band* bands;
    unsigned char* samples;  // for each frame, the filtered rows from which the host chooses how to compress it
    unsigned* chunks;        // for each frame, `capacity` words for its IDAT chunks
    unsigned* sizes;         // for each frame, the number of bytes of those chunks
    unsigned row_bytes;
    unsigned pixel_bytes;
    unsigned swap;  // 1 for 16-bit samples, whose two bytes PNG stores in the other order
    unsigned height;
    unsigned band_rows;
    unsigned frame_bands;
    unsigned band_tiles;  // the tiles in a full band, which are at most THREADS
    unsigned first_sample_row;
    unsigned sample_row_stride;
    unsigned sample_rows;
    unsigned capacity;
};

INLINE unsigned smaller(unsigned a, unsigned b) { return a < b ? a : b; }
INLINE unsigned larger(unsigned a, unsigned b) { return a > b ? a : b; }

// One band of this block's frame.
struct BandView {
    Band& band;
    Tile* tiles;
    unsigned top;  // its first row
    unsigned bytes;
    unsigned tile_count;

    INLINE BandView(const Launch& launch, unsigned index = blockIdx.y)
        : band(launch.bands[blockIdx.z * launch.frame_bands + index]),
          tiles(launch.tiles + (blockIdx.z * launch.frame_bands + index) * launch.band_tiles),
          top(index * launch.band_rows),
          bytes(smaller(launch.band_rows, launch.height - top) * (launch.row_bytes + 1)),
          tile_count((bytes + TILE_BYTES - 1) / TILE_BYTES) {}

    // Returns a bit for each byte of the piece at `start`, which is set if the byte lies inside the band.
    INLINE unsigned inside(unsigned start) const {
        return start + PIECE_BYTES <= bytes ? ~0u : start < bytes ? (1u << (bytes - start)) - 1 : 0;
    }
};

struct ScanResult {
    unsigned before;  // the result over the threads before this one
    unsigned total;   // the result over all the threads
};

// Computes prefix sums and prefix maxima over the threads of a block. Every thread of the block must make each call. A
// call is also a barrier.
struct Scanner {
    unsigned rows[2][THREADS];

    INLINE ScanResult sum(unsigned value) {
        return scan(value, [](unsigned a, unsigned b) { return a + b; });
    }
    INLINE ScanResult greatest(unsigned value) {
        return scan(value, [](unsigned a, unsigned b) { return larger(a, b); });
    }

  private:
    // Each round combines four partial results, so 256 threads need four rounds.
    template <class Join>
    INLINE ScanResult scan(unsigned value, Join join) {
        const unsigned thread = threadIdx.x;
        unsigned row = 0;
        __syncthreads();  // Other threads may still be reading the results of the last call.
        rows[row][thread] = value;
        UNROLL for (unsigned stride = 1; stride < THREADS; stride *= 4) {
            __syncthreads();
            UNROLL for (unsigned back = stride; back < 4 * stride; back += stride) {
                if (thread >= back) value = join(value, rows[row][thread - back]);
            }
            rows[row ^= 1][thread] = value;
        }
        __syncthreads();
        return {thread ? rows[row][thread - 1] : 0, rows[row][THREADS - 1]};
    }
};

// This thread's piece with its tokens, once `find_tokens` has found them.
struct Tokens {
    Piece piece;
    unsigned sent;
    unsigned matches;

    INLINE explicit Tokens(const Tile& tile)
        : piece(tile.pieces[threadIdx.x]), sent(tile.tokens[threadIdx.x]), matches(tile.matches[threadIdx.x]) {}

    INLINE bool is_sent(unsigned i) const { return sent >> i & 1; }
    INLINE unsigned at(unsigned i) const { return piece.byte(i) + (matches >> i & 1) * MATCH_TOKEN; }
};

// This has room for a 14-bit code for every byte, for a match that ends in the first byte, and for a start in the
// middle of a word.
constexpr unsigned MAX_TILE_WORDS = TILE_BYTES * LONGEST_CODE / 32 + 2;

// The shared memory of a block. Each kernel uses one member of the union.
struct Shared {
    Scanner scanner;
    union {
        // A spare word after each piece spreads the pieces over the banks.
        unsigned filtered[THREADS * (PIECE_WORDS + 1)];
        unsigned token_counts[TOKENS];
        struct {
            unsigned unsorted[ALPHABET];
            unsigned length_counts[HEADER_ALPHABET];
            Tree<ALPHABET> tree;
            Tree<HEADER_ALPHABET> header_tree;
            Code<ALPHABET> code;
            Code<HEADER_ALPHABET> header_code;
        } coding;
        struct {
            PackedField codes[TOKENS];
            unsigned words[MAX_TILE_WORDS];
        } writing;
    };
};

static_assert(sizeof(Shared) <= SHARED_SIZE);

extern __shared__ Shared shared_tile[];
