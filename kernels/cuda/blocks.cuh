// Loads and stores one block of a packed format, for unpack.cu and pack.cu.

// The bytes of a block, in little-endian words.
template <int Bytes>
struct Block {
    static constexpr int WORD_BYTES = word_bytes(Bytes);
    unsigned words[(Bytes + 3) / 4] = {};

    // Returns whether a block at this address can be moved with accesses that are wider than a byte.
    static INLINE bool is_aligned(const void* address) {
        return (Bytes == 2 || Bytes % 4 == 0) && low_bits_of(address) % WORD_BYTES == 0;
    }

    INLINE void load(const unsigned char* from) {
        if (!is_aligned(from)) {
            UNROLL for (int b = 0; b < Bytes; ++b) words[b / 4] |= unsigned(from[b]) << 8 * (b % 4);
        } else if constexpr (Bytes % 4 == 0) {
            const Words<Bytes> loaded = *reinterpret_cast<const Words<Bytes>*>(from);
            UNROLL for (int w = 0; w < Bytes / 4; ++w) words[w] = loaded.words[w];
        } else {
            words[0] = *reinterpret_cast<const unsigned short*>(from);
        }
    }

    INLINE void store(unsigned char* into) const {
        if (!is_aligned(into)) {
            UNROLL for (int b = 0; b < Bytes; ++b) into[b] = static_cast<unsigned char>(words[b / 4] >> 8 * (b % 4));
        } else if constexpr (Bytes % 4 == 0) {
            Words<Bytes> stored;
            UNROLL for (int w = 0; w < Bytes / 4; ++w) stored.words[w] = words[w];
            *reinterpret_cast<Words<Bytes>*>(into) = stored;
        } else {
            *reinterpret_cast<unsigned short*>(into) = static_cast<unsigned short>(words[0]);
        }
    }

    // No run of bits crosses from one word to the next.
    INLINE int bits_at(int start, int bits) const { return words[start / 32] >> start % 32 & ((1 << bits) - 1); }
};

INLINE unsigned char* block_at(const Channel& channel, int frame, int block, int y) {
    return channel.data + frame * channel.frame_stride + y * channel.row_stride + block * channel.column_stride;
}
