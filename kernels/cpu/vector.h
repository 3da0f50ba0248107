// Vectors for one instruction set, and what common/maths.h asks of a target. Included by loops.cpp.

#define INLINE inline __attribute__((always_inline))
#define UNROLL _Pragma("GCC unroll 16")

#ifdef GPUCONV_AVX2
constexpr int LANES = 8;
#else
constexpr int LANES = 4;
#endif

typedef float Floats __attribute__((vector_size(4 * LANES)));
typedef int Ints __attribute__((vector_size(4 * LANES)));

#ifdef __clang__
#define SHUFFLE(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define SHUFFLE(a, b, ...) __builtin_shuffle(a, b, Ints{__VA_ARGS__})
#endif

INLINE int smaller(int a, int b) { return a < b ? a : b; }
INLINE int larger(int a, int b) { return a > b ? a : b; }
INLINE Ints bits_of(Floats value) { return reinterpret_cast<Ints>(value); }

INLINE Floats load(const float* from) {
    Floats value;
    memcpy(&value, from, sizeof value);
    return value;
}

INLINE void store(float* into, Floats value) { memcpy(into, &value, sizeof value); }

#ifdef GPUCONV_AVX2

INLINE Floats fused(Floats a, Floats b, Floats c) { return _mm256_fmadd_ps(a, b, c); }

// Byte `offset` of each of LANES groups of Step bytes.
template <int Step>
INLINE Floats load_bytes(const unsigned char* groups, int offset) {
    const __m128i* from = reinterpret_cast<const __m128i*>(groups);
    if constexpr (Step == 1) return _mm256_cvtepi32_ps(_mm256_cvtepu8_epi32(_mm_loadu_si64(from)));
    // A shuffle index with its top bit set gives zero.
    const Ints pick = Ints{0, 1, 2, 3, 4, 5, 6, 7} * Step + (offset - 256);
    const __m256i both = _mm256_broadcastsi128_si256(_mm_loadu_si128(from));
    return _mm256_cvtepi32_ps(_mm256_shuffle_epi8(both, reinterpret_cast<__m256i>(pick)));
}

// The low Step bytes of each word, back to back.
template <int Step>
INLINE void store_bytes(unsigned char* into, Ints words) {
    if constexpr (Step == 4) {
        memcpy(into, &words, sizeof words);
    } else {
        const __m128i pick = _mm_setr_epi8(0, 1, 2, 4, 5, 6, 8, 9, 10, 12, 13, 14, -1, -1, -1, -1);
        const __m256i halves = _mm256_shuffle_epi8(reinterpret_cast<__m256i>(words), _mm256_broadcastsi128_si256(pick));
        const __m256i packed = _mm256_permutevar8x32_epi32(halves, _mm256_setr_epi32(0, 1, 2, 4, 5, 6, 3, 7));
        _mm_storeu_si128(reinterpret_cast<__m128i*>(into), _mm256_castsi256_si128(packed));
        _mm_storeu_si64(into + 16, _mm256_extracti128_si256(packed, 1));
    }
}

INLINE void interleave(Floats even, Floats odd, float* into) {
    store(into, SHUFFLE(even, odd, 0, 8, 1, 9, 2, 10, 3, 11));
    store(into + LANES, SHUFFLE(even, odd, 4, 12, 5, 13, 6, 14, 7, 15));
}

// Transposes a square of floats. The loads pair the halves of rows, which leaves two rounds of shuffles.
INLINE void transpose(const float* from, size_t from_pitch, float* into, size_t into_pitch) {
    UNROLL for (int half = 0; half < 2; ++half) {
        __m256 rows[4];
        UNROLL for (int r = 0; r < 4; ++r) {
            const float* low = from + r * from_pitch + 4 * half;
            rows[r] =
                _mm256_insertf128_ps(_mm256_castps128_ps256(_mm_loadu_ps(low)), _mm_loadu_ps(low + 4 * from_pitch), 1);
        }
        const __m256 a = _mm256_unpacklo_ps(rows[0], rows[1]), b = _mm256_unpacklo_ps(rows[2], rows[3]);
        const __m256 c = _mm256_unpackhi_ps(rows[0], rows[1]), d = _mm256_unpackhi_ps(rows[2], rows[3]);
        float* first = into + 4 * half * into_pitch;
        store(first, _mm256_shuffle_ps(a, b, 0x44));
        store(first + into_pitch, _mm256_shuffle_ps(a, b, 0xee));
        store(first + 2 * into_pitch, _mm256_shuffle_ps(c, d, 0x44));
        store(first + 3 * into_pitch, _mm256_shuffle_ps(c, d, 0xee));
    }
}

#else

// One instruction on Arm. An x86 without FMA calls the C library, which is slow but rounds alike.
INLINE Floats fused(Floats a, Floats b, Floats c) {
    Floats result;
    UNROLL for (int i = 0; i < LANES; ++i) result[i] = __builtin_fmaf(a[i], b[i], c[i]);
    return result;
}

template <int Step>
INLINE Floats load_bytes(const unsigned char* groups, int offset) {
    const unsigned char* from = groups + offset;
    return __builtin_convertvector((Ints{from[0], from[Step], from[2 * Step], from[3 * Step]}), Floats);
}

template <int Step>
INLINE void store_bytes(unsigned char* into, Ints words) {
    UNROLL for (int i = 0; i < LANES * Step; ++i) into[i] =
        static_cast<unsigned char>(words[i / Step] >> (8 * (i % Step)));
}

INLINE void interleave(Floats even, Floats odd, float* into) {
    store(into, SHUFFLE(even, odd, 0, 4, 1, 5));
    store(into + LANES, SHUFFLE(even, odd, 2, 6, 3, 7));
}

INLINE void transpose(const float* from, size_t from_pitch, float* into, size_t into_pitch) {
    Floats rows[4];
    UNROLL for (int r = 0; r < 4; ++r) rows[r] = load(from + r * from_pitch);
    const Floats a = SHUFFLE(rows[0], rows[1], 0, 4, 1, 5), b = SHUFFLE(rows[2], rows[3], 0, 4, 1, 5);
    const Floats c = SHUFFLE(rows[0], rows[1], 2, 6, 3, 7), d = SHUFFLE(rows[2], rows[3], 2, 6, 3, 7);
    store(into, SHUFFLE(a, b, 0, 1, 4, 5));
    store(into + into_pitch, SHUFFLE(a, b, 2, 3, 6, 7));
    store(into + 2 * into_pitch, SHUFFLE(c, d, 0, 1, 4, 5));
    store(into + 3 * into_pitch, SHUFFLE(c, d, 2, 3, 6, 7));
}

#endif
