// The interface between the Python module and the loops, which are compiled once for each instruction set and
// precision.
#pragma once

#include <cstddef>

#include "../common/pass.h"
#include "png/symbols.h"

constexpr size_t CACHE_LINE = 64;

struct Work {
    Structure structure;
    Arguments pass;
    const void* numbers;  // Real[MAX_STEPS][STEP_NUMBERS]
    bool with_avx512;     // whether the AVX2 loops may hand rows to those of avx512.h
};

struct Loops {
    // Which loop serves this work.
    const char* (*loop_name)(const Work&);
    // How much scratch one thread needs for strips of so many rows.
    size_t (*scratch_bytes)(const Work&, int rows);
    // Converts output rows top .. bottom - 1 of one frame. `scratch` is aligned to a cache line.
    void (*convert)(const Work&, size_t frame, int top, int bottom, unsigned char* scratch);
    // Writes one row under PNG's Paeth filter.
    void (*paeth)(const unsigned char* row, const unsigned char* above, size_t bytes, size_t pixel_bytes,
                  unsigned char* filtered);
    // For deflate.h.
    size_t (*find_symbols)(const unsigned char* bytes, size_t count, uint32_t* edges, Symbol* symbols);
    void (*write_symbols)(const Symbol* symbols, size_t count, const Codes&, BitWriter&);
};

extern const Loops portable_float_loops, portable_double_loops;
extern const Loops avx2_float_loops, avx2_double_loops;
