// What the PNG kernels share: their working memory, their arguments, and a scan over the threads of a block.
//
// A frame's scanlines are cut into the CPU's bands, a band into tiles, and a tile into pieces of 32 bytes. A block
// takes a tile or a band, and a thread takes a piece, so that one word has a bit for each of its bytes. The grid is
// (tile, band, frame). Each kernel leaves what the next needs in global memory, and no block waits for another.
//
// gpuconv/backends/cuda/png.py joins the sources into one text. It defines THREADS, and the sizes that are checked
// here.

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

struct Tile {
    // The filtered bytes. Later, the last byte of each match is replaced by the low byte of its token.
    Piece pieces[THREADS];
    unsigned repeats[THREADS];  // the bytes that equal the one before
    unsigned tokens[THREADS];   // the bytes at which a token is sent
    unsigned matches[THREADS];  // those of them whose token is a match
    unsigned repeats_from;      // the place in the band after this tile's last byte that is no repeat, or 0
    unsigned sum;               // this tile's part of the two sums of Adler-32
    unsigned weighted_sum;
    unsigned symbols;
    unsigned bits;
    unsigned first_bit;  // counted from the start of `Band::first_word`
};

// A Field in one word.
struct PackedField {
    unsigned word;

    static INLINE PackedField of(Field first, Field second = {}) {
        return {first.bits | second.bits << first.length | (first.length + second.length) << 24};
    }
    INLINE unsigned bits() const { return word & 0xffffff; }
    INLINE unsigned length() const { return word >> 24; }
};

struct Band {
    unsigned counts[ALPHABET];
    PackedField codes[TOKENS];
    PackedField header[THREADS];  // two fields in each
    PackedField end_of_block;
    unsigned bits;        // of the header, the tokens and the end of the block
    unsigned first_word;  // the word of the frame's output in which this band's chunk starts
};

static_assert(sizeof(Tile) == TILE_SIZE && sizeof(Band) == BAND_SIZE);
static_assert(2 * THREADS >= HEADER_FIELDS);

struct Launch {
    const unsigned char* pixels;  // packed frames, from a multiple of 4 bytes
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
    unsigned band_tiles;  // at most THREADS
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

    // The bits of the piece that starts at `start` whose bytes lie inside the band.
    INLINE unsigned inside(unsigned start) const {
        return start + PIECE_BYTES <= bytes ? ~0u : start < bytes ? (1u << (bytes - start)) - 1 : 0;
    }
};

struct ScanResult {
    unsigned before;  // over the threads before this one
    unsigned total;
};

// Every thread of the block must make each call. A call is also a barrier.
struct Scanner {
    unsigned rows[2][THREADS];

    INLINE ScanResult sum(unsigned value) {
        return scan(value, [](unsigned a, unsigned b) { return a + b; });
    }
    INLINE ScanResult greatest(unsigned value) {
        return scan(value, [](unsigned a, unsigned b) { return larger(a, b); });
    }

  private:
    // Each step joins four partial results, so 256 threads take four steps.
    template <class Join>
    INLINE ScanResult scan(unsigned value, Join join) {
        const unsigned thread = threadIdx.x;
        unsigned row = 0;
        __syncthreads();  // the last call's results may still be being read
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

// A piece with its tokens, once they have been found.
struct Tokens {
    Piece piece;
    unsigned sent;
    unsigned matches;

    INLINE explicit Tokens(const Tile& tile)
        : piece(tile.pieces[threadIdx.x]), sent(tile.tokens[threadIdx.x]), matches(tile.matches[threadIdx.x]) {}

    INLINE bool is_sent(unsigned i) const { return sent >> i & 1; }
    INLINE unsigned at(unsigned i) const { return piece.byte(i) + (matches >> i & 1) * MATCH_TOKEN; }
};

// The bits of a 14-bit code for every byte, of a match that ends in the first byte, and of a start inside a word.
constexpr unsigned MAX_TILE_WORDS = TILE_BYTES * LONGEST_CODE / 32 + 2;

// Each kernel uses one member of the union.
struct Shared {
    Scanner scanner;
    union {
        unsigned filtered[THREADS * (PIECE_WORDS + 1)];  // a spare word after each piece spreads them over the banks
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
