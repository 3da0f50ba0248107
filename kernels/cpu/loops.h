// The interface between the Python module and the loops, which are compiled once for each instruction
// set and precision.
#pragma once

#include <cstddef>

#include "../common/pass.h"
#include "png/symbols.h"

constexpr size_t CACHE_LINE = 64;

// One pass, with the addresses of the arrays of one call.
struct Work {
    Structure structure;
    Arguments pass;
    const void* numbers;  // This points to Real[MAX_STEPS][STEP_NUMBERS].
    bool with_avx512;     // If this is true, the AVX2 loops may call those of x86/avx512.h.
};

// A loop that runs two passes as one, on output rows top .. bottom - 1 of one frame.
struct JoinedLoop {
    const char* name;
    void (*convert)(const Work* two_works, size_t frame, int top, int bottom);
};

// The entry points for one instruction set and precision.
struct Loops {
    // Returns the name of the loop that runs this work.
    const char* (*loop_name)(const Work&);
    // Returns the scratch memory that one thread needs for strips of `rows` rows.
    size_t (*scratch_bytes)(const Work&, int rows);
    // Converts output rows top .. bottom - 1 of one frame. `scratch` must be aligned to a cache line.
    void (*convert)(const Work&, size_t frame, int top, int bottom, unsigned char* scratch);
    // Returns the loop that runs both of two independent passes. Its members are null if there is none.
    JoinedLoop (*joined_loop)(const Work* two_works);
    // Applies PNG's Paeth filter to one row.
    void (*paeth)(const unsigned char* row, const unsigned char* above, size_t bytes, size_t pixel_bytes,
                  unsigned char* filtered);
    // These two are the inner loops of png/deflate.h. See png/run_length.h.
    size_t (*find_symbols)(const unsigned char* bytes, size_t count, uint32_t* edges, Symbol* symbols);
    void (*write_symbols)(const Symbol* symbols, size_t count, const Codes&, BitWriter&);
};

extern const Loops portable_float_loops, portable_double_loops;
extern const Loops avx2_float_loops, avx2_double_loops;
extern const Loops neon_float_loops;
