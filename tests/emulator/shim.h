// The little of CUDA C++ that the kernels use, for the host compiler. Whatever is not here, they may not use.
#pragma once

struct Dim3 {
    unsigned x, y, z;
};

extern Dim3 threadIdx, blockIdx;
void __syncthreads();
void emulated_fault(const char* message);

#define __device__
#define __global__
#define __forceinline__ inline
#define __launch_bounds__(threads)

// `extern __shared__ float shared_tile[];` becomes a declaration of this pointer.
extern "C" float (*emulated_shared)[];
#define __shared__
#define shared_tile (*emulated_shared)

inline float fmaf(float a, float b, float c) { return __builtin_fmaf(a, b, c); }
inline unsigned __float_as_uint(float value) { return __builtin_bit_cast(unsigned, value); }
inline float __uint_as_float(unsigned bits) { return __builtin_bit_cast(float, bits); }

// Each nibble of `selector` picks one of the eight bytes of (low, high).
inline unsigned __byte_perm(unsigned low, unsigned high, unsigned selector) {
    const unsigned long long bytes = static_cast<unsigned long long>(high) << 32 | low;
    unsigned result = 0;
    for (int i = 0; i < 4; ++i) result |= unsigned(bytes >> 8 * (selector >> 4 * i & 7) & 255) << 8 * i;
    return result;
}

#ifndef EMULATOR_RUNTIME
// -fsanitize=alignment calls this. The host forgives a misaligned access; a GPU does not.
extern "C" __attribute__((visibility("hidden"))) void __ubsan_handle_type_mismatch_v1(void*, void*) {
    emulated_fault("misaligned address");
}
#endif
