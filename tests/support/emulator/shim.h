// The small part of CUDA C++ that the kernels use, for the host compiler. They must not use anything that is not here.
#pragma once

struct Dim3 {
    unsigned x, y, z;
};

extern Dim3 threadIdx, blockIdx, blockDim;
void __syncthreads();
void emulated_fault(const char* message);

#define __device__
#define __global__
#define __forceinline__ inline
#define __launch_bounds__(...)

// `extern __shared__ Real shared_tile[];` becomes a declaration of the runtime's pointer to the block's memory.
#define __shared__
#define shared_tile (*emulated_shared)

#define memcpy __builtin_memcpy
inline float fmaf(float a, float b, float c) { return __builtin_fmaf(a, b, c); }
inline double fma(double a, double b, double c) { return __builtin_fma(a, b, c); }
inline float sqrtf(float value) { return __builtin_sqrtf(value); }
inline float floorf(float value) { return __builtin_floorf(value); }
inline double floor(double value) { return __builtin_floor(value); }
inline int __float_as_int(float value) { return __builtin_bit_cast(int, value); }
inline float __int_as_float(int bits) { return __builtin_bit_cast(float, bits); }
inline int __double2loint(double value) { return static_cast<int>(__builtin_bit_cast(long long, value)); }

inline int __popc(unsigned bits) { return __builtin_popcount(bits); }
inline int __clz(unsigned bits) { return bits ? __builtin_clz(bits) : 32; }

// One thread runs at a time, so plain arithmetic is atomic.
inline unsigned atomicAdd(unsigned* address, unsigned value) { return (*address += value) - value; }
inline unsigned atomicOr(unsigned* address, unsigned value) {
    const unsigned before = *address;
    *address |= value;
    return before;
}

// Each nibble of `selector` picks one of the eight bytes of (low, high).
inline unsigned __byte_perm(unsigned low, unsigned high, unsigned selector) {
    const unsigned long long bytes = static_cast<unsigned long long>(high) << 32 | low;
    unsigned result = 0;
    for (int i = 0; i < 4; ++i) result |= unsigned(bytes >> 8 * (selector >> 4 * i & 7) & 255) << 8 * i;
    return result;
}

#ifndef EMULATOR_RUNTIME
// -fsanitize=alignment calls this. The host allows a misaligned access, but a GPU does not.
extern "C" __attribute__((visibility("hidden"))) void __ubsan_handle_type_mismatch_v1(void*, void*) {
    emulated_fault("misaligned address");
}
#endif
